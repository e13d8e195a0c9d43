// RUN: ROUNDTRIP
// RUN: FileCheck %s < %t.generic

// A cluster of two workgroups, so that every encoding shows its bases for them.
#blocked = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0], CGALayout = [[1, 0]]}>
#linear = #ttg.linear<{register = [[0, 1]], lane = [[0, 2], [0, 4], [1, 0], [2, 0], [4, 0]], warp = [[0, 0], [8, 0]], block = [[16, 0]]}>
#generic = #ttg.generic_linear<{register = [[0, 1], [16, 0]], lane = [[0, 2], [0, 4], [1, 0], [2, 0], [4, 0]], warp = [[16, 8], [8, 0]], block = [[0, 0]]}>
#mma = #ttg.amd_wmma<{version = 3, isTranspose = true, ctaLayout = {register = [[2, 0]], warp = [[2, 1], [1, 0]]}, CGALayout = [[0, 0]], instrShape = [16, 16, 32]}>
// Triton leaves out the rank of a batched encoding, but cannot read it back without.
#batched = #ttg.amd_wmma<{version = 3, isTranspose = false, ctaLayout = {warp = [[1, 0, 0], [2, 0, 0]]}, CGALayout = [[0, 0, 0]], instrShape = [16, 16, 32], rank = 3}>
#swizzled = #ttg.swizzled_shared<{vec = 8, perPhase = 2, maxPhase = 8, order = [1, 0], CGALayout = [[0, 0]]}>
#rotating = #ttg.amd_rotating_shared<{vec = 4, perPhase = 1, maxPhase = 4, order = [0, 1], CGALayout = [[0, 0]]}>
#padded = #ttg.padded_shared<[16:+8, 256:+16] {offset = [[0, 1], [0, 2], [0, 4], [0, 8], [0, 16], [0, 32], [1, 0], [2, 0], [4, 0], [8, 0]], block = [[16, 0]]}>
#permuted = #ttg.padded_shared<[4:+1] {offset = [[0, 1], [2, 0], [1, 0]], block = [[0, 0]]}>
#xored = #ttg.shared_linear<{offset = [[0, 1], [1, 1], [2, 0]], block = [[0, 0]]}, alignment = 32>
#partitioned = #ttg.partitioned_shared<{numPartitions = 2, numGroups = 2, partitionDim = 0, partitionLayout = #swizzled}>
#smem = #ttg.shared_memory
module attributes {"ttg.num-ctas" = 2 : i32, "ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
  tt.func @registers(%a: tensor<32x64xf16, #blocked>, %b: tensor<32x8xf16, #linear>, %c: tensor<32x16xf16, #generic>, %d: tensor<64x32xf32, #mma>, %e: tensor<4x16x16xf32, #batched>) {
    tt.return
  }
  // CHECK: tensor<32xi32, #ttg.slice<{dim = 1, parent = #blocked}>>, tensor<64x32xf16, #ttg.dot_op<{opIdx = 0, parent = #mma, kWidth = 8}>>
  tt.func @derived(%a: tensor<32xi32, #ttg.slice<{dim = 1, parent = #blocked}>>, %b: tensor<64x32xf16, #ttg.dot_op<{opIdx = 0, parent = #mma, kWidth = 8}>>) {
    tt.return
  }
  tt.func @shared(%a: !ttg.memdesc<32x64xf16, #swizzled, #smem>, %b: !ttg.memdesc<32x64xf16, #rotating, #smem>, %c: !ttg.memdesc<32x64xf16, #padded, #smem>) {
    amdg.cluster_barrier_arrive
    amdg.cluster_barrier_wait
    tt.return
  }
  tt.func @spelt_out(%a: !ttg.memdesc<4x2xf16, #permuted, #smem>, %b: !ttg.memdesc<4x2xf16, #xored, #smem>, %c: !ttg.memdesc<64x64xf16, #partitioned, #smem>) {
    tt.return
  }
}
