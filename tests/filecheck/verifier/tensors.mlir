// RUN: gfxlds-opt %s --split-input-file --verify-diagnostics

// Ops on scalars and tensors.

tt.func @f(%f: f32) {
  // expected-error @+1 {{'result' must be an integer, or a tensor of such, not f32}}
  %0 = arith.addi %f, %f : f32
  tt.return
}

// -----

tt.func @f() {
  // expected-error @+1 {{the value and the result differ in type}}
  %0 = "arith.constant"() <{value = 1 : i32}> : () -> i64
  tt.return
}

// -----

#line = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
#runs = #ttg.blocked<{sizePerThread = [4], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
!ints = tensor<128xi32, #line>
tt.func @f(%x: !ints, %m: tensor<128xi1, #runs>) {
  // expected-error @+1 {{the condition must be i1, or have the result's shape and encoding}}
  %0 = arith.select %m, %x, %x : tensor<128xi1, #runs>, !ints
  tt.return
}

// -----

tt.func @f(%n: i32) {
  // expected-error @+1 {{the source must be a float}}
  %0 = arith.extf %n : i32 to f64
  tt.return
}

// -----

tt.func @f(%n: i32) {
  // expected-error @+1 {{the result must be a float}}
  %0 = arith.sitofp %n : i32 to i64
  tt.return
}

// -----

tt.func @f(%n: i32) {
  // expected-error @+1 {{the result must be wider than the source}}
  %0 = arith.extsi %n : i32 to i16
  tt.return
}

// -----

tt.func @f(%n: i32) {
  // expected-error @+1 {{only index casts convert an index}}
  %0 = arith.index_cast %n : i32 to i64
  tt.return
}

// -----

#line = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
#runs = #ttg.blocked<{sizePerThread = [4], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
!ints = tensor<128xi32, #line>
tt.func @f(%x: !ints) {
  // expected-error @+1 {{a cast must keep the shape and the encoding}}
  %0 = arith.extsi %x : !ints to tensor<128xi64, #runs>
  tt.return
}

// -----

tt.func @f(%n: i32) {
  // expected-error @+1 {{tt.bitcast: the result must be as wide as the source}}
  %0 = tt.bitcast %n : i32 -> f16
  tt.return
}

// -----

#line = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
!pointers = tensor<128x!tt.ptr<i32>, #line>
tt.func @f(%n: i32, %ps: !pointers) {
  // expected-error @+1 {{the offsets must have the pointers' shape and encoding}}
  %0 = tt.addptr %ps, %n : !pointers, i32
  tt.return
}

// -----

tt.func @f(%n: i32, %p: !tt.ptr<i32>) {
  // expected-error @+1 {{'other' needs a mask}}
  %0 = "tt.load"(%p, %n) <{operandSegmentSizes = array<i32: 1, 0, 1>}> : (!tt.ptr<i32>, i32) -> i32
  tt.return
}

// -----

tt.func @f(%bare: tensor<4x!tt.ptr<i32>>) {
  // expected-error @+1 {{an atomic on a tensor needs an encoding}}
  %0 = tt.atomic_load relaxed, gpu, %bare : (tensor<4x!tt.ptr<i32>>) -> tensor<4xi32>
  tt.return
}

// -----

tt.func @f(%n: i32, %p: !tt.ptr<i32>, %l: i64) {
  // expected-error @+1 {{there must be one size and stride for each of the block's 2 dimensions}}
  %0 = tt.make_tensor_descriptor %p, [%n], [%l] : <i32>, <8x8xi32>
  tt.return
}

// -----

tt.func @f(%n: i32, %p: !tt.ptr<i32>, %l: i64) {
  // expected-error @+1 {{the base must point to the descriptor's element type}}
  %0 = tt.make_tensor_descriptor %p, [%n], [%l] : <i32>, <8xf32>
  tt.return
}

// -----

#rows = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
!places = tensor<32x64xi32, #rows>
!desc = !tt.tensordesc<32x64xf16, #plain>
tt.func @f(%n: i32, %d: !desc) {
  // expected-error @+1 {{the tensor must have the shape and the element type of the descriptor's block}}
  %0 = tt.descriptor_load %d[%n, %n] : !desc -> !places
  tt.return
}

// -----

#line = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
tt.func @f() {
  // expected-error @+1 {{a range must be a tensor of i32}}
  %0 = tt.make_range {start = 0 : i32, end = 128 : i32} : tensor<128xi64, #line>
  tt.return
}

// -----

#line = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
!ints = tensor<128xi32, #line>
tt.func @f() {
  // expected-error @+1 {{the result must have the shape 64, not 128}}
  %0 = tt.make_range {start = 0 : i32, end = 64 : i32} : !ints
  tt.return
}

// -----

#line = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
!ints = tensor<128xi32, #line>
tt.func @f(%x: !ints) {
  // expected-error @+1 {{the tensor must have one element}}
  %0 = tt.unsplat %x : !ints
  tt.return
}

// -----

#line = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
#rows = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
!ints = tensor<128xi32, #line>
tt.func @f(%x: !ints) {
  // expected-error @+1 {{axis 2 is outside the rank 2}}
  %0 = tt.expand_dims %x {axis = 2 : i32} : !ints -> tensor<128x1xi32, #rows>
  tt.return
}

// -----

#line = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
!ints = tensor<128xi32, #line>
tt.func @f(%x: !ints) {
  // expected-error @+1 {{only dimensions of size 1 can be broadcast}}
  %0 = tt.broadcast %x : !ints -> tensor<256xi32, #line>
  tt.return
}

// -----

#line = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
#rows = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
!ints = tensor<128xi32, #line>
!places = tensor<32x64xi32, #rows>
tt.func @f(%x: !ints) {
  // expected-error @+1 {{a reshape must keep the number of elements}}
  %0 = tt.reshape %x : !ints -> !places
  tt.return
}

// -----

#rows = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
!tile = tensor<32x64xf16, #rows>
tt.func @f(%t: !tile) {
  // expected-error @+1 {{the order [0, 0] must be a permutation of the 2 dimensions}}
  %0 = tt.trans %t {order = array<i32: 0, 0>} : !tile -> !tile
  tt.return
}

// -----

#line = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
!ints = tensor<128xi32, #line>
tt.func @f(%x: !ints) {
  // expected-error @+1 {{the result must have the elements of both operands}}
  %0 = tt.cat %x, %x : !ints -> !ints
  tt.return
}

// -----

#line = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
!ints = tensor<128xi32, #line>
tt.func @f(%x: !ints) {
  // expected-error @+1 {{the result must have the shape 128x2, not 128}}
  %0 = tt.join %x, %x : !ints -> !ints
  tt.return
}

// -----

#rows = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
!tile = tensor<32x64xf16, #rows>
!places = tensor<32x64xi32, #rows>
tt.func @f(%t: !tile) {
  // expected-error @+1 {{the element types must agree, but are f16 and i32}}
  %0 = ttg.convert_layout %t : !tile -> !places
  tt.return
}

// -----

#line = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
!ints = tensor<128xi32, #line>
tt.func @f(%bare: tensor<128xi32>) {
  // expected-error @+1 {{'src' must be a tensor of numbers or pointers that has an encoding}}
  %0 = ttg.convert_layout %bare : tensor<128xi32> -> !ints
  tt.return
}

// -----

#line = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
!ints = tensor<128xi32, #line>
tt.func @f(%x: !ints) {
  // expected-error @+1 {{the matrices must all have rank 2 or all rank 3}}
  %0 = tt.dot %x, %x, %x : !ints * !ints -> !ints
  tt.return
}

// -----

#rows = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
!tile = tensor<32x64xf16, #rows>
tt.func @f(%t: !tile) {
  // expected-error @+1 {{32x64 times 32x64 does not give 32x64}}
  %0 = tt.dot %t, %t, %t : !tile * !tile -> !tile
  tt.return
}

// -----

#line = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
!ints = tensor<128xi32, #line>
tt.func @f(%x: !ints) {
  // expected-error @+1 {{each operand must have its result}}
  "tt.reduce"(%x) <{axis = 0 : i32}> ({
  ^bb0(%u: i32, %v: i32):
    tt.reduce.return %u : i32
  }) : (!ints) -> ()
  tt.return
}

// -----

#line = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
!ints = tensor<128xi32, #line>
tt.func @f(%x: !ints) {
  // expected-error @+1 {{each result must be its operand without the axis}}
  %0 = "tt.reduce"(%x) <{axis = 0 : i32}> ({
  ^bb0(%u: i32, %v: i32):
    tt.reduce.return %u : i32
  }) : (!ints) -> !ints
  tt.return
}

// -----

#line = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
#rows = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
!ints = tensor<128xi32, #line>
!places = tensor<32x64xi32, #rows>
tt.func @f(%x: !ints, %at: !places) {
  // expected-error @+1 {{the tensors must all have the same shape and encoding}}
  %0:2 = "tt.reduce"(%x, %at) <{axis = 0 : i32}> ({
  ^bb0(%u: i32, %v: i32):
    tt.reduce.return %u : i32
  }) : (!ints, !places) -> (i32, i32)
  tt.return
}

// -----

#line = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
!ints = tensor<128xi32, #line>
tt.func @f(%x: !ints) {
  // expected-error @+1 {{the results must be}}
  %0 = "tt.scan"(%x) <{axis = 0 : i32, reverse = false}> ({
  ^bb0(%u: i32, %v: i32):
    tt.scan.return %u : i32
  }) : (!ints) -> i32
  tt.return
}

// -----

#line = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
!ints = tensor<128xi32, #line>
tt.func @f(%x: !ints) {
  // expected-error @+1 {{the region must take 'pack' elements of each operand}}
  %0 = "tt.map_elementwise"(%x) <{pack = 1 : i32}> ({
  ^bb0(%u: i32, %v: i32):
    tt.map_elementwise.return %u : i32
  }) : (!ints) -> !ints
  tt.return
}

// -----

#line = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
#rows = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
!ints = tensor<128xi32, #line>
!places = tensor<32x64xi32, #rows>
tt.func @f(%x: !ints) {
  // expected-error @+1 {{the bins must have rank 1}}
  %0 = tt.histogram %x : !ints -> !places
  tt.return
}

// -----

#line = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
#rows = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
!ints = tensor<128xi32, #line>
!places = tensor<32x64xi32, #rows>
tt.func @f(%x: !ints, %at: !places) {
  // expected-error @+1 {{the indices must have the source's rank, and exceed its shape only along the axis}}
  %0 = tt.gather %x[%at] {axis = 0 : i32} : (!ints, !places) -> !places
  tt.return
}

// -----

#line = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
#runs = #ttg.blocked<{sizePerThread = [4], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
!ints = tensor<128xi32, #line>
tt.func @f(%x: !ints) {
  // expected-error @+1 {{the result must have the shape and encoding of the indices}}
  %0 = tt.gather %x[%x] {axis = 0 : i32} : (!ints, !ints) -> tensor<128xi32, #runs>
  tt.return
}

// -----

tt.func @f() {
  // expected-error @+1 {{unknown address space}}
  "ttg.barrier"() <{addrSpace = 32 : i32}> : () -> ()
  tt.return
}

// -----

#rows = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
!tile = tensor<32x64xf16, #rows>
!places = tensor<32x64xi32, #rows>
tt.func @f(%p: !tt.ptr<i32>, %at: !places) {
  // expected-error @+1 {{the pointer must point to f16}}
  %0 = amdg.buffer_load %p[%at] : !tt.ptr<i32> -> !tile
  tt.return
}

// -----

#line = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
!ints = tensor<128xi32, #line>
tt.func @f(%p: !tt.ptr<i32>, %x: !ints) {
  // expected-error @+1 {{amdg.buffer_load: 'other' needs a mask}}
  %0 = "amdg.buffer_load"(%p, %x, %x) <{operandSegmentSizes = array<i32: 1, 1, 0, 0, 1>}> : (!tt.ptr<i32>, !ints, !ints) -> !ints
  tt.return
}

// -----

#line = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
!ints = tensor<128xi32, #line>
tt.func @f(%x: !ints) {
  // expected-error @+1 {{the slice must lie inside the source}}
  %0 = amdg.extract_slice %x [128] : !ints to !ints
  tt.return
}

// -----

#line = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
#rows = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
!ints = tensor<128xi32, #line>
!places = tensor<32x64xi32, #rows>
tt.func @f(%x: !ints, %at: !places) {
  // expected-error @+1 {{the sources must have one type}}
  %0 = amdg.concat %x, %at : !ints, !places -> !ints
  tt.return
}

// -----

#line = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
!ints = tensor<128xi32, #line>
tt.func @f(%x: !ints) {
  // expected-error @+1 {{the sources must tile the result}}
  %0 = amdg.concat %x, %x : !ints, !ints -> !ints
  tt.return
}

// -----

#rows = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
!tile = tensor<32x64xf16, #rows>
tt.func @f(%t: !tile) {
  // expected-error @+1 {{the input and the output must hold the same numbers}}
  %0 = amdg.scaled_upcast_fp4 %t scale %t {axis = 1 : i32} : !tile, !tile -> !tile
  tt.return
}
