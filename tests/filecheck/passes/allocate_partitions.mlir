// RUN: gfxlds-opt %s --split-input-file --allocate-lds | FileCheck %s
// RUN: gfxlds-opt %s --split-input-file --allocate-lds=optimize=true --verify-diagnostics \
// RUN:   | FileCheck %s --check-prefix=TIGHT

#shared = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
#split = #ttg.partitioned_shared<{numPartitions = 2, numGroups = 1, partitionDim = 0, partitionLayout = #shared}>
!Ring = !ttg.memdesc<7x8192xi8, #shared, #ttg.shared_memory, mutable>
!Split = !ttg.memdesc<32768xi8, #split, #ttg.shared_memory, mutable>

// Triton's first sibling straddles two partitions, which pushes the second into a third.
// CHECK: ttg.shared = 147456 : i32
// TIGHT: ttg.shared = 90112 : i32
// expected-remark @+1 {{this placement takes 90112 B of LDS and Triton's takes 147456 B; none can take less than 90112 B}}
tt.func @straddle() {
  // CHECK: allocation.offset = 0 : i32
  %a = ttg.local_alloc : () -> !Ring
  // CHECK: allocation.offset = [57344 : i32, 131072 : i32]
  %b = ttg.local_alloc : () -> !Split
  ttg.local_dealloc %a : !Ring
  ttg.local_dealloc %b : !Split
  tt.return
}

// -----

#piece = #ttg.padded_shared<[64:+1] {order = [1, 0], shape = [16, 64]}>
#split = #ttg.partitioned_shared<{numPartitions = 2, numGroups = 4, partitionDim = 0, partitionLayout = #piece}>
!Split = !ttg.memdesc<128x64xf16, #split, #ttg.shared_memory, mutable>

// Triton rounds each sibling down to 8316 B, which leaves its last element outside.
// CHECK: ttg.shared = 73852 : i32
// TIGHT: ttg.shared = 73854 : i32
tt.func @rounded_down() {
  // CHECK: {allocation.offset = [0 : i32, 65536 : i32]}
  // TIGHT: {allocation.offset = [0 : i32, 65536 : i32], allocation.size = 8318 : i32}
  %a = ttg.local_alloc : () -> !Split
  ttg.local_dealloc %a : !Split
  tt.return
}
