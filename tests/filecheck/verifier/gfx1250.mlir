// RUN: gfxlds-opt %s --split-input-file --verify-diagnostics

#regs = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
tt.func @f(%v: !gfx1250.vgpr<1>, %s: i32, %x: tensor<32x64xf16, #regs>) {
  // expected-error @+1 {{offset must be from 0 to 65535}}
  %0 = gfx1250.ds_load_b32 %v offset:65536
  tt.return
}

// -----

#regs = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
tt.func @f(%v: !gfx1250.vgpr<1>, %s: i32, %x: tensor<32x64xf16, #regs>) {
  // expected-error @+1 {{offset0 and offset1 must be from 0 to 255}}
  %0 = gfx1250.ds_load_2addr_b32 %v offset0:0 offset1:256
  tt.return
}

// -----

#regs = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
tt.func @f(%v: !gfx1250.vgpr<1>, %s: i32, %x: tensor<32x64xf16, #regs>) {
  // expected-error @+1 {{gives !gfx1250.vgpr<4>}}
  %0 = "gfx1250.ds_load_b128"(%v) <{offsets = #gfx1250.numbers<0>}> : (!gfx1250.vgpr<1>) -> !gfx1250.vgpr<1>
  tt.return
}

// -----

#regs = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
tt.func @f(%v: !gfx1250.vgpr<1>, %s: i32, %x: tensor<32x64xf16, #regs>) {
  // expected-error @+1 {{stores !gfx1250.vgpr<1>}}
  gfx1250.ds_store_b32 %v, %v, %v offset:0
  tt.return
}

// -----

#regs = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
tt.func @f(%v: !gfx1250.vgpr<1>, %s: i32, %x: tensor<32x64xf16, #regs>) {
  // expected-error @+1 {{the count must be from 0 to 63}}
  gfx1250.s_wait_dscnt 64
  tt.return
}

// -----

#regs = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
tt.func @f(%v: !gfx1250.vgpr<1>, %s: i32, %x: tensor<32x64xf16, #regs>) {
  // expected-error @+1 {{takes 2 sources}}
  %0 = gfx1250.s_mul_i32 %s : i32
  tt.return
}

// -----

#regs = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
tt.func @f(%v: !gfx1250.vgpr<1>, %s: i32, %x: tensor<32x64xf16, #regs>) {
  // expected-error @+1 {{a literal must fit in 32 bits}}
  %0 = gfx1250.s_mov_b32 4294967296
  tt.return
}

// -----

#regs = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
tt.func @f(%v: !gfx1250.vgpr<1>, %s: i32, %x: tensor<32x64xf16, #regs>) {
  // expected-error @+1 {{works on i32 and gives i32}}
  %0 = gfx1250.s_and_b32 %v, 1 : !gfx1250.vgpr<1>
  tt.return
}

// -----

#regs = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
tt.func @f(%v: !gfx1250.vgpr<1>, %s: i32, %x: tensor<32x64xf16, #regs>) {
  // expected-error @+1 {{one SGPR for each operand}}
  %0 = "gfx1250.s_pack"(%s) : (i32) -> !gfx1250.sgpr<2>
  tt.return
}

// -----

#regs = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
tt.func @f(%v: !gfx1250.vgpr<1>, %s: i32, %x: tensor<32x64xf16, #regs>) {
  // expected-error @+1 {{8 elements take !gfx1250.vgpr<4>}}
  %0 = gfx1250.to_tensor %v elements:8 registers:[1, 2, 4, 0] : !gfx1250.vgpr<1> -> tensor<32x64xf16, #regs>
  tt.return
}

// -----

#regs = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
tt.func @f(%v: !gfx1250.vgpr<1>, %s: i32, %x: tensor<32x64xf16, #regs>) {
  // expected-error @+1 {{registers must map 16 numbers to ones below 2}}
  %0 = gfx1250.to_tensor %v elements:2 registers:[1, 2, 0, 0] : !gfx1250.vgpr<1> -> tensor<32x64xf16, #regs>
  tt.return
}
