// RUN: gfxlds-opt %s --allocate-lds --select-lds-instructions --split-input-file --verify-diagnostics

#mma = #ttg.amd_wmma<{version = 3, isTranspose = true, ctaLayout = {warp = [[0, 1], [1, 0]]}, instrShape = [16, 16, 32]}>
#b = #ttg.dot_op<{opIdx = 1, parent = #mma, kWidth = 8}>
#odd = #ttg.padded_shared<[32:+4] {order = [1, 0], shape = [32, 64]}>
#smem = #ttg.shared_memory
tt.func @transposed(%tile: !ttg.memdesc<32x64xf16, #odd, #smem, mutable>) -> tensor<32x64xf16, #b> {
  // expected-warning @+1 {{Triton emits a misaligned ds_load_tr16_b128}}
  %0 = ttg.local_load %tile : !ttg.memdesc<32x64xf16, #odd, #smem, mutable> -> tensor<32x64xf16, #b>
  tt.return %0 : tensor<32x64xf16, #b>
}

// -----

#regs = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#odd = #ttg.padded_shared<[32:+4] {order = [1, 0], shape = [32, 64]}>
#smem = #ttg.shared_memory
tt.func @plain(%tile: !ttg.memdesc<32x64xf16, #odd, #smem, mutable>) -> tensor<32x64xf16, #regs> {
  // expected-warning @+1 {{pad by a multiple of 8 elements: [32:+8]}}
  %0 = ttg.local_load %tile : !ttg.memdesc<32x64xf16, #odd, #smem, mutable> -> tensor<32x64xf16, #regs>
  tt.return %0 : tensor<32x64xf16, #regs>
}

// -----

#whole = #ttg.padded_shared<[64:+8] {order = [1, 0], shape = [32, 64]}>
#split = #ttg.partitioned_shared<{numPartitions = 2, numGroups = 1, partitionDim = 0, partitionLayout = #whole}>
#smem = #ttg.shared_memory
tt.func @piece_shaped_as_the_tile() {
  // expected-warning @+1 {{larger than one piece, [16, 64], so this buffer takes 2 times the LDS}}
  %tile = ttg.local_alloc : () -> !ttg.memdesc<32x64xf16, #split, #smem, mutable>
  ttg.local_dealloc %tile : !ttg.memdesc<32x64xf16, #split, #smem, mutable>
  tt.return
}

// -----

#regs = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0], CGALayout = [[0, 1]]}>
#by_rows = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0], CGALayout = [[1, 0]]}>
#smem = #ttg.shared_memory
module attributes {"ttg.num-ctas" = 2 : i32, "ttg.num-warps" = 4 : i32} {
tt.func @remote(%tile: !ttg.memdesc<32x64xf16, #by_rows, #smem, mutable>) -> tensor<32x64xf16, #regs> {
  // expected-error @+1 {{lie in another workgroup's LDS}}
  %0 = ttg.local_load %tile : !ttg.memdesc<32x64xf16, #by_rows, #smem, mutable> -> tensor<32x64xf16, #regs>
  tt.return %0 : tensor<32x64xf16, #regs>
}
}

// -----

#regs = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#padded = #ttg.padded_shared<[64:+8] {order = [1, 0], shape = [32, 64]}>
#smem = #ttg.shared_memory
tt.func @unused(%tile: !ttg.memdesc<32x64xf16, #padded, #smem, mutable>) {
  // expected-remark @+1 {{Triton removes it before it allocates LDS}}
  %0 = ttg.local_load %tile : !ttg.memdesc<32x64xf16, #padded, #smem, mutable> -> tensor<32x64xf16, #regs>
  tt.return
}

// -----

#piece = #ttg.padded_shared<[64:+1] {order = [1, 0], shape = [16, 64]}>
#split = #ttg.partitioned_shared<{numPartitions = 2, numGroups = 4, partitionDim = 0, partitionLayout = #piece}>
#smem = #ttg.shared_memory
tt.func @rounded_down() {
  // expected-warning @+1 {{8316 bytes, but its elements take 8318}}
  %tile = ttg.local_alloc : () -> !ttg.memdesc<128x64xf16, #split, #smem, mutable>
  ttg.local_dealloc %tile : !ttg.memdesc<128x64xf16, #split, #smem, mutable>
  tt.return
}
