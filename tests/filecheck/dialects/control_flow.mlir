// RUN: ROUNDTRIP
// RUN: FileCheck %s < %t.generic

module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
  tt.func @structured(%n: i32, %x: f32, %flag: i1, %which: index) {
    // CHECK: %sums:2 = "scf.for"(%n, %n, %n, %x, %n) <{unsignedCmp}> ({
    %sums:2 = scf.for unsigned %i = %n to %n step %n iter_args(%a = %x, %b = %n) -> (f32, i32)  : i32 {
      scf.yield %a, %i : f32, i32
    } {tt.num_stages = 3 : i32}
    scf.for %i = %which to %which step %which {
      // CHECK: "scf.if"(%flag) ({
      // CHECK-NEXT: "scf.yield"()
      scf.if %flag {
      }
    }
    %chosen = scf.if %flag -> (f32) {
      scf.yield %x : f32
    } else {
      scf.yield %sums#0 : f32
    }
    %last = scf.while (%count = %n) : (i32) -> f32 {
      scf.condition(%flag) %x : f32
    } do {
    ^bb0(%passed: f32):
      scf.yield %n : i32
    } attributes {tt.flatten}
    %staged = scf.execute_region -> f32 no_inline {
      scf.yield %x : f32
    } {triton.warp_pipeline.stage = "memory"}
    %switched = scf.index_switch %which -> i32
    case 2 {
      scf.yield %n : i32
    }
    default {
      scf.yield %sums#1 : i32
    }
    tt.return
  }
  // The blocks do not stand in the order that they run in.
  tt.func @branches(%n: i32, %flag: i1) -> i32 {
    cf.assert %flag, "must hold"
    cf.br ^bb2(%n : i32)
  ^bb1:
    tt.return %twice : i32
  ^bb2(%count: i32):
    %twice = arith.addi %count, %count : i32
    // CHECK: "cf.cond_br"(%flag, %twice) [^bb2, ^bb3] <{branch_weights = array<i32: 9, 1>, operandSegmentSizes = array<i32: 1, 1, 0>}>
    cf.cond_br %flag weights([9, 1]), ^bb2(%twice : i32), ^bb3
  ^bb3:
    cf.switch %n : i32, [
      default: ^bb1,
      4: ^bb2(%n : i32),
      -1: ^bb1
    ]
  }
  tt.func private @pair(%p: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %n: i32) -> (i32, i32 {tt.note}) attributes {noinline = true} {
    tt.return %n, %n : i32, i32
  }
  tt.func public @"gr\C3\B6\C3\9Fe"(%p: !tt.ptr<f16>, %n: i32) {
    %first, %second = tt.call @pair(%p, %n) : (!tt.ptr<f16>, i32) -> (i32, i32)
    tt.return
  }
}
