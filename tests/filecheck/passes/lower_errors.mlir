// RUN: gfxlds-opt %s --lower-to-isa --split-input-file --verify-diagnostics

#regs = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#padded = #ttg.padded_shared<[64:+8] {order = [1, 0], shape = [32, 64]}>
#smem = #ttg.shared_memory
tt.func @not_allocated() {
  // expected-error @+1 {{run allocate-lds first}}
  %tile = ttg.local_alloc : () -> !ttg.memdesc<32x64xf16, #padded, #smem, mutable>
  tt.return
}

// -----

#regs = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#padded = #ttg.padded_shared<[64:+8] {order = [1, 0], shape = [32, 64]}>
#smem = #ttg.shared_memory
tt.func @not_selected(%tile: !ttg.memdesc<32x64xf16, #padded, #smem, mutable>) -> tensor<32x64xf16, #regs> {
  // expected-error @+1 {{run select-lds-instructions first}}
  %0 = ttg.local_load %tile : !ttg.memdesc<32x64xf16, #padded, #smem, mutable> -> tensor<32x64xf16, #regs>
  tt.return %0 : tensor<32x64xf16, #regs>
}

// -----

#regs = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#padded = #ttg.padded_shared<[64:+8] {order = [1, 0], shape = [32, 64]}>
#smem = #ttg.shared_memory
tt.func @stale(%tile: !ttg.memdesc<32x64xf16, #padded, #smem, mutable>) -> tensor<32x64xf16, #regs> {
  // expected-error @+1 {{the recorded plan cannot use ds_load_tr16_b128}}
  %0 = ttg.local_load %tile {gfx1250.load = #gfx1250.plan<2 x ds_load_tr16_b128, registers = [1, 2, 4, 8]>} : !ttg.memdesc<32x64xf16, #padded, #smem, mutable> -> tensor<32x64xf16, #regs>
  tt.return %0 : tensor<32x64xf16, #regs>
}

// -----

#regs = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#padded = #ttg.padded_shared<[64:+8] {order = [1, 0], shape = [32, 64]}>
#smem = #ttg.shared_memory
tt.func @stale(%tile: !ttg.memdesc<32x64xf16, #padded, #smem, mutable>) -> tensor<32x64xf16, #regs> {
  // expected-error @+1 {{its registers do not cover the tensor's}}
  %0 = ttg.local_load %tile {gfx1250.load = #gfx1250.plan<1 x ds_load_b128, registers = [1, 2, 4]>} : !ttg.memdesc<32x64xf16, #padded, #smem, mutable> -> tensor<32x64xf16, #regs>
  tt.return %0 : tensor<32x64xf16, #regs>
}

// -----

#regs = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#padded = #ttg.padded_shared<[64:+8] {order = [1, 0], shape = [32, 64]}>
#smem = #ttg.shared_memory
tt.func @stale(%tile: !ttg.memdesc<32x64xf16, #padded, #smem, mutable>) -> tensor<32x64xf16, #regs> {
  // expected-error @+1 {{gfx1250 has no such load}}
  %0 = ttg.local_load %tile {gfx1250.load = #gfx1250.plan<2 x ds_store_b128, registers = [1, 2, 4, 8]>} : !ttg.memdesc<32x64xf16, #padded, #smem, mutable> -> tensor<32x64xf16, #regs>
  tt.return %0 : tensor<32x64xf16, #regs>
}
