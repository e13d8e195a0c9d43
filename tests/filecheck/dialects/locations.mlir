// RUN: gfxlds-opt %s --print-op-generic | gfxlds-opt | FileCheck %s
// RUN: gfxlds-opt %s --no-locations | FileCheck %s --check-prefix=BARE

// BARE-NOT: loc(
module attributes {"ttg.num-warps" = 4 : i32} {
  // CHECK: tt.func @located(%n: i32 loc([[ARGUMENT:#loc[0-9]*]]))
  tt.func @located(%n: i32 loc("n"("größe.py":1:2))) {
    // CHECK: arith.addi {{.*}} loc([[CALLED:#loc[0-9]*]])
    %a = arith.addi %n, %n : i32 loc(callsite(#inner at "C:\\k.py":7:3 to 8:1))
    // CHECK: arith.muli {{.*}} loc([[FUSED:#loc[0-9]*]])
    %b = arith.muli %n, %n : i32 loc(fused<"cse">[#inner, unknown])
    // CHECK: scf.while
    // CHECK: } attributes {tt.flatten} loc([[INNER:#loc[0-9]*]])
    scf.while : () -> () {
      %stop = arith.constant false
      scf.condition(%stop)
    } do {
      scf.yield
    } attributes {tt.flatten} loc(#inner)
    tt.return
  }
}
#inner = loc("lib.py":40:5)

// CHECK: [[PLACE:#loc[0-9]*]] = loc("gr\C3\B6\C3\9Fe.py":1:2)
// CHECK: [[ARGUMENT]] = loc("n"([[PLACE]]))
// CHECK: [[INNER]] = loc("lib.py":40:5)
// CHECK: [[CALLER:#loc[0-9]*]] = loc("C:\\k.py":7:3)
// CHECK: [[CALLED]] = loc(callsite([[INNER]] at [[CALLER]]))
// CHECK: [[FUSED]] = loc(fused<"cse">{{.}}[[INNER]],
