// RUN: gfxlds-opt %s --split-input-file --verify-diagnostics

// Ops that allocate, read and write LDS.

#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#smem = #ttg.shared_memory
!half = !ttg.memdesc<16x64xf16, #plain, #smem, mutable, 32x64>
tt.func @f() {
  // expected-error @+1 {{an allocation cannot be a slice of a larger one}}
  %0 = ttg.local_alloc : () -> !half
  tt.return
}

// -----

#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#smem = #ttg.shared_memory
!buffer = !ttg.memdesc<32x64xf16, #plain, #smem, mutable>
tt.func @f() {
  // expected-error @+1 {{the alignment must be a power of two}}
  %0 = ttg.local_alloc {alignment = 24 : i32} : () -> !buffer
  tt.return
}

// -----

#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#smem = #ttg.shared_memory
tt.func @f() {
  // expected-error @+1 {{an allocation without a source must be mutable}}
  %0 = ttg.local_alloc : () -> !ttg.memdesc<32x64xf16, #plain, #smem>
  tt.return
}

// -----

#rows = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#smem = #ttg.shared_memory
!tile = tensor<32x64xf16, #rows>
!half = !ttg.memdesc<16x64xf16, #plain, #smem, mutable, 32x64>
tt.func @f(%h: !half) {
  // expected-error @+1 {{the tensor must have the shape 16x64, not 32x64}}
  %0 = ttg.local_load %h : !half -> !tile
  tt.return
}

// -----

#rows = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#smem = #ttg.shared_memory
!places = tensor<32x64xi32, #rows>
!buffer = !ttg.memdesc<32x64xf16, #plain, #smem, mutable>
tt.func @f(%at: !places, %b: !buffer) {
  // expected-error @+1 {{the element types must agree, but are i32 and f16}}
  ttg.local_store %at, %b : !places -> !buffer
  tt.return
}

// -----

#rows = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#smem = #ttg.shared_memory
!tile = tensor<32x64xf16, #rows>
tt.func @f(%t: !tile) {
  %0 = ttg.local_alloc %t : (!tile) -> !ttg.memdesc<32x64xf16, #plain, #smem>
  // expected-error @+1 {{'dst' must be a mutable memdesc}}
  ttg.local_store %t, %0 : !tile -> !ttg.memdesc<32x64xf16, #plain, #smem>
  tt.return
}

// -----

#rows = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#flat = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
#smem = #ttg.shared_memory
!tile = tensor<32x64xf16, #rows>
tt.func @f(%slots: !ttg.memdesc<32x64xf16, #flat, #smem, mutable>) {
  // expected-error @+1 {{the memdesc must have its encoding's rank: take one slot with ttg.memdesc_index}}
  %0 = ttg.local_load %slots : !ttg.memdesc<32x64xf16, #flat, #smem, mutable> -> !tile
  tt.return
}

// -----

#rows = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#smem = #ttg.shared_memory
!tile = tensor<32x64xf16, #rows>
!places = tensor<32x64xi32, #rows>
!buffer = !ttg.memdesc<32x64xf16, #plain, #smem, mutable>
tt.func @f(%at: !places, %b: !buffer) {
  // expected-error @+1 {{axis 2 is outside the rank 2}}
  %0 = ttg.local_gather %b[%at] {axis = 2 : i32} : !buffer, !places -> !tile
  tt.return
}

// -----

#line = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#smem = #ttg.shared_memory
!buffer = !ttg.memdesc<32x64xf16, #plain, #smem, mutable>
!pointers = tensor<128x!tt.ptr<i32>, #line>
tt.func @f(%b: !buffer, %ps: !pointers) {
  // expected-error @+1 {{the pointer must point to f16}}
  %0 = ttg.async_copy_global_to_local %ps, %b : !pointers -> !buffer
  tt.return
}

// -----

#rows = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#smem = #ttg.shared_memory
!places = tensor<32x64xi32, #rows>
!buffer = !ttg.memdesc<32x64xf16, #plain, #smem, mutable>
tt.func @f(%at: !places, %b: !buffer, %base: !tt.ptr<f16>) {
  // expected-error @+1 {{'other' must have the offsets' shape and encoding}}
  %0 = amdg.buffer_load_to_local %base[%at] other = %at into %b : !tt.ptr<f16>[!places] !places -> !buffer
  tt.return
}

// -----

#line = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
#flat = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
#smem = #ttg.shared_memory
tt.func @f(%bytes: !ttg.memdesc<128xi8, #flat, #smem, mutable>) {
  // expected-error @+1 {{both must have one rank, of at least 2}}
  %0 = amdg.local_load_packed_transposed %bytes : !ttg.memdesc<128xi8, #flat, #smem, mutable> -> tensor<128xi8, #line>
  tt.return
}

// -----

#rows = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#smem = #ttg.shared_memory
tt.func @f(%bytes: !ttg.memdesc<32x64xi8, #plain, #smem, mutable>) {
  // expected-error @+1 {{the result must double one of the last two dimensions and halve the other}}
  %0 = amdg.local_load_packed_transposed %bytes : !ttg.memdesc<32x64xi8, #plain, #smem, mutable> -> tensor<32x64xi8, #rows>
  tt.return
}

// -----

#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#smem = #ttg.shared_memory
!buffer = !ttg.memdesc<32x64xf16, #plain, #smem, mutable>
tt.func @f(%b: !buffer) {
  // expected-error @+1 {{'alloc' must be a memdesc of one i64}}
  amdg.init_barrier %b, 1 : !buffer
  tt.return
}

// -----

#flat = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
#smem = #ttg.shared_memory
!barrier = !ttg.memdesc<1xi64, #flat, #smem, mutable>
tt.func @f(%bar: !barrier) {
  // expected-error @+1 {{the count must be at least 1}}
  amdg.init_barrier %bar, 0 : !barrier
  tt.return
}

// -----

#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
!desc = !tt.tensordesc<32x64xf16, #plain>
tt.func @f(%n: i32, %d: !desc) {
  // expected-error @+1 {{there must be one offset for each of the block's 2 dimensions}}
  %0 = amdg.update_tensor_descriptor %d add_offsets = [%n] : !desc
  tt.return
}

// -----

#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
!desc = !tt.tensordesc<32x64xf16, #plain>
tt.func @f(%n: i32, %d: !desc) {
  // expected-error @+1 {{clamp_bounds needs add_offsets, and excludes set_bounds}}
  %0 = amdg.update_tensor_descriptor %d pred = %n {clamp_bounds} : !desc
  tt.return
}

// -----

#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#smem = #ttg.shared_memory
!half = !ttg.memdesc<16x64xf16, #plain, #smem, mutable, 32x64>
!desc = !tt.tensordesc<32x64xf16, #plain>
tt.func @f(%h: !half, %d: !desc) {
  // expected-error @+1 {{a 32x64 block does not fill a 16x64 memdesc}}
  %0 = amdg.async_tdm_copy_global_to_local %d into %h : !desc -> !half
  tt.return
}

// -----

#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#flat = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
#smem = #ttg.shared_memory
!desc = !tt.tensordesc<32x64xf16, #plain>
!barrier = !ttg.memdesc<1xi64, #flat, #smem, mutable>
tt.func @f(%d: !desc, %bar: !barrier) {
  // expected-error @+1 {{the descriptor's elements must be as wide as the memdesc's}}
  %0 = amdg.async_tdm_copy_local_to_global %d from %bar : !barrier -> !desc
  tt.return
}

// -----

#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#smem = #ttg.shared_memory
!buffer = !ttg.memdesc<32x64xf16, #plain, #smem, mutable>
!desc = !tt.tensordesc<32x64xf16, #plain>
tt.func @f(%b: !buffer, %d: !desc) {
  // expected-error @+1 {{each copy must have one entry in warp_used_hints}}
  %0 = amdg.async_tdm_fused_copy_global_to_local %d, %d into %b, %b {warp_used_hints = array<i32: 3>} : !desc, !desc -> !buffer, !buffer
  tt.return
}

// -----

#rows = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#smem = #ttg.shared_memory
!places = tensor<32x64xi32, #rows>
!buffer = !ttg.memdesc<32x64xf16, #plain, #smem, mutable>
!desc = !tt.tensordesc<32x64xf16, #plain>
tt.func @f(%at: !places, %b: !buffer, %d: !desc) {
  // expected-error @+1 {{rows are picked from a descriptor of rank 2 by indices of rank 1}}
  %0 = amdg.async_tdm_gather %d[%at] to %b : !places, !buffer -> !desc
  tt.return
}

// -----

#line = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#smem = #ttg.shared_memory
!ints = tensor<128xi32, #line>
!buffer = !ttg.memdesc<32x64xf16, #plain, #smem, mutable>
!desc = !tt.tensordesc<32x64xf16, #plain>
tt.func @f(%x: !ints, %b: !buffer, %d: !desc) {
  // expected-error @+1 {{the memdesc must have the shape 128x64, not 32x64}}
  %0 = amdg.async_tdm_scatter %d[%x] from %b : !ints, !buffer -> !desc
  tt.return
}
