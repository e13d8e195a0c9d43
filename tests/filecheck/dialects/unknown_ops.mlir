// RUN: ROUNDTRIP
// RUN: FileCheck %s < %t.generic

// What gfxlds does not know is carried along untouched, with its operands and aliases alive.
#rows = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#only_here = #ttg.swizzled_shared<{vec = 8, perPhase = 1, maxPhase = 8, order = [1, 0]}>
#plan = #future.plan<{layout = #rows, note = "a > b"}>
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32} {
  tt.func @unknown(%n: i32, %handle: !future.handle<4>) {
    %x, %flag = ttg.future_load fast %n[%handle] {plan = #plan, text = "100% {loc("} : i32 -> (tensor<32x64xf16, #rows>, i1)
    // The first typed use tells the type of a result.
    // CHECK: "arith.select"(%flag, %x, %x) : (i1, tensor<32x64xf16, #rows>, tensor<32x64xf16, #rows>)
    %y = arith.select %flag, %x, %x : tensor<32x64xf16, #rows>
    %unused:2 = amdg.future_hint <#only_here>
    // CHECK: amdg.future_use %unused#1{{$}}
    amdg.future_use %unused#1
    // CHECK: "tt.future"(%n) <{mode = 2 : i32}> {extra} : (i32) -> i64
    %wide = "tt.future"(%n) <{mode = 2 : i32}> {extra} : (i32) -> i64
    // CHECK: "use"(%n) : (i32) -> ()
    "use"(%n) : (i32) -> ()
    // Regions stay text, with their own values and blocks.
    // CHECK: scf.forall (%i) in (4) {
    // CHECK-NEXT: %inner = arith.index_cast %i : index to i32
    scf.forall (%i) in (4) {
      %inner = arith.index_cast %i : index to i32
    }
    "tt.future_region"(%n) ({
    ^bb0(%a: i32):
      "tt.future_end"(%a, %y) : (i32, tensor<32x64xf16, #rows>) -> ()
    }) : (i32) -> ()
    tt.return
  }
  tt.func private @declared(i32 {tt.divisibility = 16 : i32}, f32) -> i32
}
