// RUN: gfxlds-opt %s --split-input-file -p allocate-lds,select-lds-instructions,check-lds --verify-diagnostics --remarks \
// RUN:   | FileCheck %s

// Four warps read their own rows from one partition, so the ports take turns.
#rows = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [1, 32], warpsPerCTA = [4, 1], order = [1, 0]}>
#lds = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
!Rows = !ttg.memdesc<4x8192xf16, #lds, #ttg.shared_memory, mutable>
// CHECK: ttg.shared = 65536 : i32
tt.func @plain() -> tensor<4x8192xf16, #rows> {
  %rows = ttg.local_alloc : () -> !Rows
  // CHECK: #gfx1250.plan<32 x ds_load_b128,
  // expected-warning @below {{[partition-conflict]}}
  %data = ttg.local_load %rows : !Rows -> tensor<4x8192xf16, #rows>
  tt.return %data : tensor<4x8192xf16, #rows>
}

// -----

// The same loads have no conflict if the rows alternate between partitions, for 32 KiB more.
#rows = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [1, 32], warpsPerCTA = [4, 1], order = [1, 0]}>
#piece = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#lds = #ttg.partitioned_shared<{numPartitions = 2, numGroups = 2, partitionDim = 0, partitionLayout = #piece}>
!Rows = !ttg.memdesc<4x8192xf16, #lds, #ttg.shared_memory, mutable>
// CHECK: ttg.shared = 98304 : i32
tt.func @partitioned() -> tensor<4x8192xf16, #rows> {
  %rows = ttg.local_alloc : () -> !Rows
  // CHECK: #gfx1250.plan<32 x ds_load_b128,
  %data = ttg.local_load %rows : !Rows -> tensor<4x8192xf16, #rows>
  tt.return %data : tensor<4x8192xf16, #rows>
}
