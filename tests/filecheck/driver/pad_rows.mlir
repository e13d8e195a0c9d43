// The pass of examples/own_pipeline.py, as a plugin.
// RUN: gfxlds-opt %s --load-pass-plugin %S/../../../examples/own_pipeline.py --pad-rows='pad-bytes=32' --verify-diagnostics | FileCheck %s
// RUN: gfxlds-opt %s --load-pass-plugin %S/../../../examples/own_pipeline.py -p pad-rows,cse,lds-pipeline --verify-diagnostics | FileCheck %s --check-prefix=LOWERED

// CHECK-DAG: #[[ROWS:.+]] = #ttg.padded_shared<[64:+16] {order = [1, 0], shape = [32, 64]}>
// CHECK-DAG: #[[COLUMNS:.+]] = #ttg.padded_shared<[64:+16] {order = [0, 1], shape = [64, 32]}>
#rows = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#columns = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0, 1]}>
#smem = #ttg.shared_memory
!ring = !ttg.memdesc<2x32x64xf16, #rows, #smem, mutable>
!slot = !ttg.memdesc<32x64xf16, #rows, #smem, mutable>

// Two slots of 32 rows, each of 128 + 16 bytes, less the last pad.
// LOWERED: ttg.shared = 9200
tt.func @ring(%i: i32) {
  // CHECK: ttg.local_alloc : () -> !ttg.memdesc<2x32x64xf16, #[[ROWS]],
  %ring = ttg.local_alloc : () -> !ring
  // CHECK: ttg.memdesc_index {{.*}} -> !ttg.memdesc<32x64xf16, #[[ROWS]],
  %slot = ttg.memdesc_index %ring[%i] : !ring -> !slot
  // CHECK: ttg.memdesc_trans {{.*}} -> !ttg.memdesc<64x32xf16, #[[COLUMNS]],
  %view = ttg.memdesc_trans %slot {order = array<i32: 1, 0>} : !slot -> !ttg.memdesc<64x32xf16, #columns, #smem, mutable>
  ttg.local_dealloc %ring : !ring
  tt.return
}

// CHECK: tt.func @tied_to_an_argument
tt.func @tied_to_an_argument(%flag: i1, %given: !slot) {
  // CHECK-NEXT: ttg.local_alloc : () -> !slot
  // expected-warning @+1 {{tile cannot take this encoding: it is tied to an argument of the kernel}}
  %tile = ttg.local_alloc : () -> !slot
  %either = arith.select %flag, %tile, %given : !slot
  ttg.local_dealloc %either : !slot
  tt.return
}
