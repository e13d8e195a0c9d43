// RUN: gfxlds-opt %s --split-input-file -p allocate-lds,select-lds-instructions,check-lds --verify-diagnostics --remarks

// Warps 0 and 1 are on different SIMD pairs, and read the same rows of A.
#mma = #ttg.amd_wmma<{version = 3, isTranspose = true, ctaLayout = {warp = [[0, 1], [1, 0]]}, instrShape = [16, 16, 32]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #mma, kWidth = 8}>
#lds = #ttg.padded_shared<[128:+8] {order = [1, 0], shape = [64, 128]}>
!A = !ttg.memdesc<64x128xf16, #lds, #ttg.shared_memory, mutable>
tt.func @standard() -> tensor<64x128xf16, #a> {
  %tile = ttg.local_alloc : () -> !A
  // expected-warning @below {{The ctaLayout is at fault}}
  %a = ttg.local_load %tile : !A -> tensor<64x128xf16, #a>
  tt.return %a : tensor<64x128xf16, #a>
}

// -----

// The swizzle gives them different rows, which still lie in one partition.
#mma = #ttg.amd_wmma<{version = 3, isTranspose = true, ctaLayout = {register = [[2, 0]], warp = [[2, 1], [1, 0]]}, instrShape = [16, 16, 32]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #mma, kWidth = 8}>
#lds = #ttg.padded_shared<[128:+8] {order = [1, 0], shape = [64, 128]}>
!A = !ttg.memdesc<64x128xf16, #lds, #ttg.shared_memory, mutable>
tt.func @swizzle_only() -> tensor<64x128xf16, #a> {
  %tile = ttg.local_alloc : () -> !A
  // expected-warning @below {{The placement is at fault}}
  %a = ttg.local_load %tile : !A -> tensor<64x128xf16, #a>
  tt.return %a : tensor<64x128xf16, #a>
}

// -----

// Partitioning the rows as well leaves no conflict.
#mma = #ttg.amd_wmma<{version = 3, isTranspose = true, ctaLayout = {register = [[2, 0]], warp = [[2, 1], [1, 0]]}, instrShape = [16, 16, 32]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #mma, kWidth = 8}>
#piece = #ttg.padded_shared<[128:+8] {order = [1, 0], shape = [32, 128]}>
#lds = #ttg.partitioned_shared<{numPartitions = 2, numGroups = 1, partitionDim = 0, partitionLayout = #piece}>
!A = !ttg.memdesc<64x128xf16, #lds, #ttg.shared_memory, mutable>
tt.func @swizzled_and_partitioned() -> tensor<64x128xf16, #a> {
  %tile = ttg.local_alloc : () -> !A
  %a = ttg.local_load %tile : !A -> tensor<64x128xf16, #a>
  tt.return %a : tensor<64x128xf16, #a>
}
