// RUN: gfxlds-opt %s --split-input-file --verify-diagnostics

// A view must name its source's bytes.

#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#xored = #ttg.swizzled_shared<{vec = 8, perPhase = 1, maxPhase = 8, order = [1, 0]}>
#smem = #ttg.shared_memory
!ring = !ttg.memdesc<2x32x64xf16, #plain, #smem, mutable>
tt.func @f(%n: i32, %r: !ring) {
  // expected-error @+1 {{the result must have the source's encoding}}
  %0 = ttg.memdesc_index %r[%n] : !ring -> !ttg.memdesc<32x64xf16, #xored, #smem, mutable>
  tt.return
}

// -----

#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#smem = #ttg.shared_memory
!half = !ttg.memdesc<16x64xf16, #plain, #smem, mutable, 32x64>
!ring = !ttg.memdesc<2x32x64xf16, #plain, #smem, mutable>
tt.func @f(%n: i32, %r: !ring) {
  // expected-error @+1 {{the result must have the shape 32x64, not 16x64}}
  %0 = ttg.memdesc_index %r[%n] : !ring -> !half
  tt.return
}

// -----

#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#smem = #ttg.shared_memory
!half = !ttg.memdesc<16x64xf16, #plain, #smem, mutable, 32x64>
tt.func @f(%n: i32, %halves: !ttg.memdesc<2x16x64xf16, #plain, #smem, mutable, 2x32x64>) {
  // expected-error @+1 {{a slot cannot be taken from a slice of the tile}}
  %0 = ttg.memdesc_index %halves[%n] : !ttg.memdesc<2x16x64xf16, #plain, #smem, mutable, 2x32x64> -> !half
  tt.return
}

// -----

#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#smem = #ttg.shared_memory
!ring = !ttg.memdesc<2x32x64xf16, #plain, #smem, mutable>
tt.func @f(%n: i32, %r: !ring) {
  // expected-error @+1 {{ttg.memdesc_index: the result cannot be a slice}}
  %0 = ttg.memdesc_index %r[%n] : !ring -> !ttg.memdesc<32x64xf16, #plain, #smem, mutable, 64x64>
  tt.return
}

// -----

#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#smem = #ttg.shared_memory
!buffer = !ttg.memdesc<32x64xf16, #plain, #smem, mutable>
!half = !ttg.memdesc<16x64xf16, #plain, #smem, mutable, 32x64>
tt.func @f(%b: !buffer) {
  // expected-error @+1 {{the offsets and the result must have the source's rank}}
  %0 = ttg.memdesc_subslice %b[0] : !buffer -> !half
  tt.return
}

// -----

#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#smem = #ttg.shared_memory
!buffer = !ttg.memdesc<32x64xf16, #plain, #smem, mutable>
tt.func @f(%b: !buffer) {
  // expected-error @+1 {{the result's type must end in the allocation's shape, 32x64}}
  %0 = ttg.memdesc_subslice %b[0, 0] : !buffer -> !ttg.memdesc<16x64xf16, #plain, #smem, mutable>
  tt.return
}

// -----

#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#smem = #ttg.shared_memory
!buffer = !ttg.memdesc<32x64xf16, #plain, #smem, mutable>
!half = !ttg.memdesc<16x64xf16, #plain, #smem, mutable, 32x64>
tt.func @f(%b: !buffer) {
  // expected-error @+1 {{the slice leaves the source in dimension 0}}
  %0 = ttg.memdesc_subslice %b[32, 0] : !buffer -> !half
  tt.return
}

// -----

#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#smem = #ttg.shared_memory
!buffer = !ttg.memdesc<32x64xf16, #plain, #smem, mutable>
!half = !ttg.memdesc<16x64xf16, #plain, #smem, mutable, 32x64>
tt.func @f(%b: !buffer) {
  // expected-error @+1 {{the offset 8 must be a multiple of the slice's size, 16}}
  %0 = ttg.memdesc_subslice %b[8, 0] : !buffer -> !half
  tt.return
}

// -----

#xored = #ttg.swizzled_shared<{vec = 8, perPhase = 1, maxPhase = 8, order = [1, 0]}>
#smem = #ttg.shared_memory
tt.func @f(%xored: !ttg.memdesc<32x64xf16, #xored, #smem, mutable>) {
  // expected-error @+1 {{the slice cuts through the swizzle: dimension 0 needs a size above 4}}
  %0 = ttg.memdesc_subslice %xored[4, 0] : !ttg.memdesc<32x64xf16, #xored, #smem, mutable> -> !ttg.memdesc<4x64xf16, #xored, #smem, mutable, 32x64>
  tt.return
}

// -----

#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#smem = #ttg.shared_memory
!buffer = !ttg.memdesc<32x64xf16, #plain, #smem, mutable>
tt.func @f(%b: !buffer) {
  // expected-error @+1 {{the result's encoding must name the source's bytes, as #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0, 1]}> does}}
  %0 = ttg.memdesc_trans %b {order = array<i32: 1, 0>} : !buffer -> !ttg.memdesc<64x32xf16, #plain, #smem, mutable>
  tt.return
}

// -----

#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#flat = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
#smem = #ttg.shared_memory
!buffer = !ttg.memdesc<32x64xf16, #plain, #smem, mutable>
tt.func @f(%b: !buffer) {
  // expected-error @+1 {{a reshape must keep the number of elements}}
  %0 = ttg.memdesc_reshape %b : !buffer -> !ttg.memdesc<1024xf16, #flat, #smem, mutable>
  tt.return
}

// -----

#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#flat = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
#smem = #ttg.shared_memory
!half = !ttg.memdesc<16x64xf16, #plain, #smem, mutable, 32x64>
tt.func @f(%h: !half) {
  // expected-error @+1 {{a slice cannot be reshaped}}
  %0 = ttg.memdesc_reshape %h : !half -> !ttg.memdesc<1024xf16, #flat, #smem, mutable>
  tt.return
}

// -----

#flat = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
#padded = #ttg.padded_shared<[64:+8] {order = [1, 0], shape = [32, 64]}>
#smem = #ttg.shared_memory
tt.func @f(%padded: !ttg.memdesc<32x64xf16, #padded, #smem, mutable>) {
  // expected-error @+1 {{the result's encoding must name the source's bytes, as #ttg.padded_shared<[64:+8]}}
  %0 = ttg.memdesc_reshape %padded : !ttg.memdesc<32x64xf16, #padded, #smem, mutable> -> !ttg.memdesc<2048xf16, #flat, #smem, mutable>
  tt.return
}

// -----

#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#flat = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
#split = #ttg.partitioned_shared<{numPartitions = 2, numGroups = 1, partitionDim = 0, partitionLayout = #plain}>
#smem = #ttg.shared_memory
tt.func @f(%split: !ttg.memdesc<32x64xf16, #split, #smem, mutable>) {
  // expected-error @+1 {{the result must keep each element's partition and offset}}
  %0 = ttg.memdesc_reshape %split : !ttg.memdesc<32x64xf16, #split, #smem, mutable> -> !ttg.memdesc<2048xf16, #flat, #smem, mutable>
  tt.return
}

// -----

#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#split = #ttg.partitioned_shared<{numPartitions = 2, numGroups = 1, partitionDim = 0, partitionLayout = #plain}>
#smem = #ttg.shared_memory
!buffer = !ttg.memdesc<32x64xf16, #plain, #smem, mutable>
tt.func @f(%b: !buffer) {
  // expected-error @+1 {{partitioned buffers cannot be reinterpreted}}
  %0 = ttg.memdesc_reinterpret %b : !buffer -> !ttg.memdesc<32x64xf16, #split, #smem, mutable>
  tt.return
}

// -----

#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#smem = #ttg.shared_memory
!buffer = !ttg.memdesc<32x64xf16, #plain, #smem, mutable>
tt.func @f(%b: !buffer) {
  // expected-error @+1 {{both or neither must be mutable}}
  %0 = ttg.memdesc_reinterpret %b : !buffer -> !ttg.memdesc<32x64xf16, #plain, #smem>
  tt.return
}

// -----

#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#smem = #ttg.shared_memory
!buffer = !ttg.memdesc<32x64xf16, #plain, #smem, mutable>
!half = !ttg.memdesc<16x64xf16, #plain, #smem, mutable, 32x64>
tt.func @f(%b: !buffer) {
  // expected-error @+1 {{ttg.memdesc_reinterpret: the result cannot be a slice}}
  %0 = ttg.memdesc_reinterpret %b : !buffer -> !half
  tt.return
}

// -----

#flat = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
#padded = #ttg.padded_shared<[64:+8] {order = [1, 0], shape = [32, 64]}>
#smem = #ttg.shared_memory
tt.func @f(%part: !ttg.memdesc<16x64xf16, #padded, #smem, mutable, 32x64>) {
  // expected-error @+1 {{a padded slice cannot be reinterpreted}}
  %0 = ttg.memdesc_reinterpret %part : !ttg.memdesc<16x64xf16, #padded, #smem, mutable, 32x64> -> !ttg.memdesc<64xi8, #flat, #smem, mutable>
  tt.return
}

// -----

#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#padded = #ttg.padded_shared<[64:+8] {order = [1, 0], shape = [32, 64]}>
#smem = #ttg.shared_memory
!buffer = !ttg.memdesc<32x64xf16, #plain, #smem, mutable>
tt.func @f(%b: !buffer) {
  // expected-error @+1 {{the source and the result must have the same padding, counted in bytes}}
  %0 = ttg.memdesc_reinterpret %b : !buffer -> !ttg.memdesc<32x64xf16, #padded, #smem, mutable>
  tt.return
}

// -----

#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#smem = #ttg.shared_memory
!buffer = !ttg.memdesc<32x64xf16, #plain, #smem, mutable>
!half = !ttg.memdesc<16x64xf16, #plain, #smem, mutable, 32x64>
tt.func @f(%h: !half) {
  // expected-error @+1 {{the result takes 4096 bytes, but the source has 2048 in one piece}}
  %0 = ttg.memdesc_reinterpret %h : !half -> !buffer
  tt.return
}

// -----

#padded = #ttg.padded_shared<[64:+8] {order = [0], shape = [64]}>
#smem = #ttg.shared_memory
tt.func @f(%ring: !ttg.memdesc<4x64xf16, #padded, #smem>) {
  // expected-error @+1 {{a padded ring cannot be sliced}}
  %0 = ttg.memdesc_subslice %ring[2, 0] : !ttg.memdesc<4x64xf16, #padded, #smem> -> !ttg.memdesc<2x64xf16, #padded, #smem, 4x64>
  tt.return
}
