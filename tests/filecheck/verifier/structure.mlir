// RUN: gfxlds-opt %s --split-input-file --verify-diagnostics

// Functions, blocks and regions.

// expected-error @+1 {{arith.constant cannot stand outside a function}}
%0 = arith.constant 0 : i32

// -----

tt.func @outer() {
  // expected-error @+1 {{tt.func cannot stand inside a function}}
  tt.func @inner() { tt.return }
  tt.return
}

// -----

// expected-error @+1 {{a module must hold one block}}
"builtin.module"() ({}) : () -> ()

// -----

tt.func @f() { tt.return }
// expected-error @+1 {{the function @f is defined twice}}
tt.func @f() { tt.return }

// -----

tt.func @f() {
  // expected-error @+1 {{there is no function @g}}
  tt.call @g() : () -> ()
  tt.return
}

// -----

tt.func @g(%n: i32) { tt.return }
tt.func @f() {
  // expected-error @+1 {{@g takes (i32) and gives ()}}
  tt.call @g() : () -> ()
  tt.return
}

// -----

// expected-error @+1 {{@f calls itself, so its LDS has no fixed size}}
tt.func @f() {
  tt.call @f() : () -> ()
  tt.return
}

// -----

// expected-error @+1 {{tt.func: a function without a body must be private}}
tt.func @f() {}

// -----

// expected-error @+1 {{tt.func: a block must end with tt.return, but is empty}}
tt.func @f(%n: i32) {}

// -----

tt.func @f() {
  // expected-error @+1 {{this block must end with tt.return, not gpu.barrier}}
  gpu.barrier
}

// -----

tt.func @f() -> i32 {
  // expected-error @+1 {{tt.return: must pass (i32), not ()}}
  tt.return
}

// -----

// expected-error @+1 {{the visibility must be public, private or nested}}
"tt.func"() <{sym_name = "f", sym_visibility = "secret", function_type = () -> ()}> ({ tt.return }) : () -> ()

// -----

// expected-error @+1 {{one dictionary of attributes for each argument or result}}
"tt.func"() <{sym_name = "f", arg_attrs = [{}], function_type = () -> ()}> ({ tt.return }) : () -> ()

// -----

tt.func @f() {
  // expected-error @+1 {{tt.return must be the last op of its block}}
  tt.return
  tt.return
}

// -----

tt.func @f(%n: i32) {
  // expected-error @+1 {{%late is not defined on every path to this use of it}}
  %early = arith.addi %late, %n : i32
  %late = arith.addi %n, %n : i32
  tt.return
}

// -----

tt.func @f(%c: i1) {
  cf.cond_br %c, ^then, ^join
  ^then:
  %sometimes = arith.constant 0 : i32
  cf.br ^join
  ^join:
  // expected-error @+1 {{%sometimes is not defined on every path to this use of it}}
  %0 = arith.addi %sometimes, %sometimes : i32
  tt.return
}

// -----

tt.func @f(%n: i32) {
  ttg.warp_specialize()
  default {
    ttg.warp_yield
  }
  partition0() num_warps(1) {
    // expected-error @+1 {{%n is not defined on every path to this use of it}}
    %0 = arith.addi %n, %n : i32
    ttg.warp_return
  } : () -> ()
  tt.return
}

// -----

tt.func @f() {
  scf.execute_region {
  ^entry:
    // expected-error @+1 {{a branch cannot go to a region's first block}}
    cf.br ^entry
  }
  tt.return
}

// -----

tt.func @f() {
  // expected-error @+1 {{cf.br: the values passed must be (i32), not ()}}
  cf.br ^next
  ^next(%0: i32):
  tt.return
}

// -----

tt.func @f(%c: i1) {
  // expected-error @+1 {{the values passed if true must be (), not (i1)}}
  cf.cond_br %c, ^next(%c : i1), ^next
  ^next:
  tt.return
}

// -----

tt.func @f(%c: i1) {
  // expected-error @+1 {{the values passed if false must be (), not (i1)}}
  cf.cond_br %c, ^next, ^next(%c : i1)
  ^next:
  tt.return
}

// -----

tt.func @f(%f: f32) {
  // expected-error @+1 {{the flag must be an integer}}
  cf.switch %f : f32, [default: ^next]
  tt.return
}

// -----

tt.func @f(%n: i32) {
  // expected-error @+1 {{cf.switch: the values passed must be (), not (i32)}}
  cf.switch %n : i32, [default: ^next, 1: ^next(%n : i32)]
  ^next:
  tt.return
}

// -----

tt.func @f(%n: i32) {
  // expected-error @+1 {{each case must have one value, one block and one segment of the operands}}
  "cf.switch"(%n) [^next, ^next] <{case_operand_segments = array<i32>, operandSegmentSizes = array<i32: 1, 0, 0>}> : (i32) -> ()
  ^next:
  tt.return
}

// -----

tt.func @f(%w: index) {
  // expected-error @+1 {{each case must have one region}}
  "scf.index_switch"(%w) <{cases = array<i64: 1>}> ({ scf.yield }) : (index) -> ()
  tt.return
}

// -----

tt.func @f(%n: i32, %f: f32) {
  %0 = scf.for %i = %n to %n step %n iter_args(%sum = %n) -> (i32) : i32 {
    // expected-error @+1 {{scf.yield: must pass (i32), not (f32)}}
    scf.yield %f : f32
  }
  tt.return
}

// -----

tt.func @f(%n: i32) {
  // expected-error @+1 {{the initial values must be (f32), not (i32)}}
  %0 = "scf.for"(%n, %n, %n, %n) ({}) : (i32, i32, i32, i32) -> f32
  tt.return
}

// -----

tt.func @f(%n: i32) {
  // expected-error @+1 {{the region's arguments must be (i32), not ()}}
  "scf.for"(%n, %n, %n) ({ scf.yield }) : (i32, i32, i32) -> ()
  tt.return
}

// -----

tt.func @f(%n: i32, %c: i1) {
  // expected-error @+1 {{scf.if: a region must not be empty}}
  %0 = scf.if %c -> i32 { scf.yield %n : i32 }
  tt.return
}

// -----

tt.func @f(%c: i1) {
  // expected-error @+1 {{each region must be a single block}}
  scf.if %c { cf.br ^next ^next: }
  tt.return
}

// -----

tt.func @f() {
  // expected-error @+1 {{this block must end with scf.condition, not scf.yield}}
  scf.while : () -> () { scf.yield } do { scf.yield }
  tt.return
}

// -----

tt.func @f(%c: i1) {
  // expected-error @+1 {{the number of regions must be 2}}
  "scf.if"(%c) : (i1) -> ()
  tt.return
}

// -----

tt.func @f(%n: i32) {
  // expected-error @+1 {{Expected 1 successor, but got 2}}
  "cf.br"(%n) [^next, ^next] : (i32) -> ()
  ^next:
  tt.return
}

// -----

tt.func @f(%n: i32) {
  // expected-error @+1 {{1 operands do not fit the op's (lhs, rhs)}}
  %0 = "arith.divsi"(%n) : (i32) -> i32
  tt.return
}

// -----

tt.func @f(%p: !tt.ptr<i32>) {
  // expected-error @+1 {{1 operands do not fit the op's (ptr, mask, other)}}
  %0 = "tt.load"(%p) <{operandSegmentSizes = array<i32: 1, 1, 0>}> : (!tt.ptr<i32>) -> i32
  tt.return
}

// -----

tt.func @f() {
  // expected-error @+1 {{the attribute 'num' is missing}}
  ttg.async_wait
  tt.return
}

// -----

tt.func @f() {
  // expected-error @+1 {{'num' must be an i32 integer, not 0 : i64}}
  ttg.async_wait {num = 0}
  tt.return
}

// -----

tt.func @f(%n: i32, %f: f32) {
  // expected-error @+1 {{'rhs' must be i32 to match 'result', not f32}}
  %0 = "arith.divsi"(%n, %f) : (i32, f32) -> i32
  tt.return
}

// -----

tt.func @f() {
  // expected-error @+1 {{each warp count must be a power of two}}
  ttg.warp_specialize() default { ttg.warp_yield } partition0() num_warps(3) { ttg.warp_return } : () -> ()
  tt.return
}

// -----

tt.func @f() {
  // expected-error @+1 {{each partition must have one warp count, and one first warp if any has}}
  ttg.warp_specialize() attributes {warpGroupStartIds = array<i32: 4>} default { ttg.warp_yield } : () -> ()
  tt.return
}

// -----

tt.func @f() {
  // expected-error @+1 {{the second region must hold one ttg.warp_specialize.partitions and nothing else}}
  "ttg.warp_specialize"() <{partitionNumWarps = array<i32>}> ({ ttg.warp_yield }, {}) : () -> ()
  tt.return
}

// -----

tt.func @f() {
  ttg.warp_specialize()
  default {
    // expected-error @+1 {{it cannot be nested in another}}
    ttg.warp_specialize() default { ttg.warp_yield } : () -> ()
    ttg.warp_yield
  } : () -> ()
  tt.return
}
