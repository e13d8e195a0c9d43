// RUN: gfxlds-opt %corpus/core/blog_attention_fwd_d256.ttgir --select-lds-instructions | FileCheck %s --check-prefix=ON
// RUN: gfxlds-opt %corpus/core/blog_attention_fwd_d256.ttgir --select-lds-instructions=transposed-loads=false \
// RUN:   | FileCheck %s --check-prefix=OFF

// Attention's load of V takes eight times the instructions without transposed loads.

// ON: ttg.local_load %out{{.*}}#gfx1250.plan<128 x ds_load_tr16_b128,
// OFF: ttg.local_load %out{{.*}}#gfx1250.plan<1024 x ds_load_u16,
