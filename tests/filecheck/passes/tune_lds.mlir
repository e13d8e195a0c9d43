// RUN: gfxlds-opt %S/../../../examples/naive_gemm.ttgir --tune-lds='only=a_ring' --triton 3.8 | FileCheck %s
// CHECK: #[[PADDED:.+]] = #ttg.padded_shared
// CHECK: gfxlds.triton = "3.8
// CHECK: tt.make_tensor_descriptor %a{{.*}}128x64xf16, #[[PADDED]]>
// CHECK: %a_ring = ttg.local_alloc : () -> !ttg.memdesc<2x128x64xf16, #[[PADDED]],
// CHECK: %b_ring = ttg.local_alloc : () -> !ttg.memdesc<2x64x128xf16, #shared,

// RUN: gfxlds-opt %S/../../../examples/naive_gemm.ttgir -p tune-lds,lds-pipeline | FileCheck %s --check-prefix=LOWERED
// LOWERED: gfx1250.ds_load_tr16_b128
