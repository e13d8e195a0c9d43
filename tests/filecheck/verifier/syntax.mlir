// RUN: gfxlds-opt %s --split-input-file --verify-diagnostics

// Text that cannot be read.

tt.func @f(%n: i32) {
  // expected-error @+1 {{expected ',', but found '%n' [syntax]}}
  %0 = arith.addi %n %n : i32
  tt.return
}

// -----

tt.func @f(%n: i32) {
  // expected-error @+1 {{expected a type, but found 'i'}}
  %0 = arith.addi %n, %n : i
  tt.return
}

// -----

tt.func @f(%n: i32) {
  // expected-error @+1 {{expected one of eq, ne, slt}}
  %0 = arith.cmpi less, %n, %n : i32
  tt.return
}

// -----

#line = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
tt.func @f() {
  // expected-error @+1 {{expected 'x' after a dimension}}
  %0 = ub.poison : tensor<64, #line>
  tt.return
}

// -----

tt.func @f(%n: i32) {
  // expected-error @+1 {{there is no op named 'addi'}}
  %0 = addi %n, %n : i32
  tt.return
}

// -----

tt.func @f() {
  // expected-error @+1 {{there is no op named 'gfx1250.nothing'}}
  gfx1250.nothing
  tt.return
}

// -----

tt.func @f(%c: i1) {
  // expected-error @+1 {{the string has no closing quote}}
  tt.assert %c, "no end : i1
  tt.return
}

// -----

tt.func @f(%c: i1) {
  // expected-error @+1 {{the string has an unknown escape}}
  tt.assert %c, "\q" : i1
  tt.return
}

// -----

tt.func @f() {
  // expected-error @+1 {{the attribute 'a' is given twice}}
  gpu.barrier {a, a}
  tt.return
}

// -----

tt.func @f() {
  // expected-error @+1 {{the alias #missing is not defined}}
  %0 = ub.poison : tensor<64xi32, #missing>
  tt.return
}

// -----

// expected-error @+1 {{the alias #a is defined twice}}
#a = 1
#a = 2

// -----

#a = [#b]
// expected-error @+1 {{the alias #a is defined in terms of itself}}
#b = [#a]

// -----

#smem = #ttg.shared_memory
tt.func @f() {
  // expected-error @+1 {{#smem is not a location}}
  gpu.barrier loc(#smem)
  tt.return
}

// -----

tt.func @f() {
  // expected-error @+1 {{expected a location, but found '12'}}
  gpu.barrier loc(12)
  tt.return
}

// -----

tt.func @f() {
  // expected-error @+1 {{300 is not a value of the type i8}}
  %0 = arith.constant 300 : i8
  tt.return
}

// -----

#line = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
!ints = tensor<128xi32, #line>
tt.func @f() {
  // expected-error @+1 {{1.5 is not a value of the type i32}}
  %0 = arith.constant dense<1.5> : !ints
  tt.return
}

// -----

tt.func @f() {
  // expected-error @+1 {{0x12345 is not a value of the type f16}}
  %0 = arith.constant 0x12345 : f16
  tt.return
}

// -----

tt.func @f() {
  // expected-error @+1 {{expected a number or dense<...>}}
  %0 = arith.constant "one"
  tt.return
}

// -----

tt.func @f() {
  // expected-error @+1 {{dense<...> must have a tensor type}}
  %0 = arith.constant dense<1> : i32
  tt.return
}

// -----

#line = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
!ints = tensor<128xi32, #line>
tt.func @f() {
  // expected-error @+1 {{the elements of dense<...> do not have the shape of its type}}
  %0 = arith.constant dense<[1, 2]> : !ints
  tt.return
}

// -----

#line = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
!ints = tensor<128xi32, #line>
tt.func @f() {
  // expected-error @+1 {{the rows of dense<...> must have one length}}
  %0 = arith.constant dense<[[1], [2, 3]]> : !ints
  tt.return
}

// -----

tt.func @f() {
  // expected-error @+1 {{an array's elements must be integers}}
  gpu.barrier {a = array<f32: 1.0>}
  tt.return
}

// -----

tt.func @f(%n: i32) {
  // expected-error @+1 {{%missing is not defined}}
  %0 = arith.addi %missing, %n : i32
  tt.return
}

// -----

tt.func @f(%n: i32) {
  // expected-error @+1 {{%n is defined twice}}
  %n = arith.constant 0 : i32
  tt.return
}

// -----

tt.func @f(%n: i32) {
  // expected-error @+1 {{%n has no result #1}}
  %0 = arith.addi %n#1, %n : i32
  tt.return
}

// -----

tt.func @f(%n: i32, %f: f32) {
  // expected-error @+1 {{%f has the type f32, but is used as i32}}
  %0 = arith.addi %n, %f : i32
  tt.return
}

// -----

tt.func @f() {
  // expected-error @+1 {{the op has 1 results, but 2 are named}}
  %0:2 = arith.constant 0 : i32
  tt.return
}

// -----

tt.func @f() {
  // expected-error @+1 {{a name must stand for at least one result}}
  %0:0 = gpu.barrier
  tt.return
}

// -----

tt.func @f(%n: i32) {
  // expected-error @+1 {{'args' has 2 values, but 1 types}}
  tt.print "" {hex = false, isSigned = array<i32>} : %n, %n : i32
  tt.return
}

// -----

#rows = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#smem = #ttg.shared_memory
!tile = tensor<32x64xf16, #rows>
!buffer = !ttg.memdesc<32x64xf16, #plain, #smem, mutable>
tt.func @f() {
  // expected-error @+1 {{'src' has 0 values, but 1 types}}
  %0 = ttg.local_alloc : (!tile) -> !buffer
  tt.return
}

// -----

tt.func @f() {
  // expected-error @+1 {{^exit is not defined in this region}}
  cf.br ^exit
  tt.return
}

// -----

tt.func @f() {
  cf.br ^again
  ^again:
  cf.br ^again
  // expected-error @+1 {{^again is defined twice}}
  ^again:
  tt.return
}

// -----

tt.func @f() {
  // expected-error @+1 {{cf.leap is not an op that gfxlds knows, and has successors [unknown-op]}}
  cf.leap ^exit
  ^exit:
  tt.return
}

// -----

tt.func @f() {
  // expected-error @+1 {{cf.jump is not an op that gfxlds knows, and has successors}}
  "cf.jump"() [^exit] : () -> ()
  ^exit:
  tt.return
}

// -----

tt.func @f(%n: i32) {
  // expected-error @+1 {{unexpected ']' in tt.future}}
  tt.future (%n]
  tt.return
}

// -----

#line = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
!ints = tensor<128xi32, #line>
tt.func @f(%n: !ints) {
  // expected-error @+1 {{the file ends too early: expected an op, a block or '}', but found the end}}
  tt.return

// -----

// expected-error @+1 {{this '<' is never closed}}
#plan = #future.plan<1

// -----

// expected-error @+1 {{unexpected character ';'}}
tt.func ;

// -----

// expected-error @+1 {{the string has no closing quote}}
tt.func @"name() {}

// -----

// expected-error @+1 {{a function without a body must be private}}
tt.func @f(i32)
