// RUN: gfxlds-opt %examples/article/scrambled.ttgir --select-lds-instructions | FileCheck %s --check-prefix=SCRAMBLED
// RUN: gfxlds-opt %examples/article/invalid.ttgir --select-lds-instructions | FileCheck %s --check-prefix=INVALID

// A transposed load fixes the first three lane bases, and lets the others come in any order.

// SCRAMBLED: #gfx1250.plan<1 x ds_load_tr16_b128,

// INVALID: #gfx1250.plan<8 x ds_load_u16,
// INVALID-SAME: ds_load_tr16_b128 = "{{[^"]*}}lane=2 maps to [4], but must map to [2]"
