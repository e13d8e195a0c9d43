// RUN: gfxlds-opt %s --select-lds-instructions | gfxlds-opt | FileCheck %s
// RUN: gfxlds-opt %s --select-lds-instructions=optimize=true | FileCheck %s --check-prefix=BEST

#regs = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#padded = #ttg.padded_shared<[64:+8] {order = [1, 0], shape = [32, 64]}>
#smem = #ttg.shared_memory
#mma = #ttg.amd_wmma<{version = 3, isTranspose = true, ctaLayout = {warp = [[0, 1], [1, 0]]}, instrShape = [16, 16, 32]}>
#b = #ttg.dot_op<{opIdx = 1, parent = #mma, kWidth = 8}>
#odd = #ttg.padded_shared<[32:+4] {order = [1, 0], shape = [32, 64]}>
#narrow = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [1, 32], warpsPerCTA = [4, 1], order = [1, 0]}>

// CHECK-LABEL: @transposed
// CHECK: gfx1250.load = #gfx1250.plan<4 x ds_load_tr16_b128, registers = [1, 2, 4, 8, 16]>
tt.func @transposed(%tile: !ttg.memdesc<32x64xf16, #padded, #smem, mutable>) -> tensor<32x64xf16, #b> {
  %0 = ttg.local_load %tile : !ttg.memdesc<32x64xf16, #padded, #smem, mutable> -> tensor<32x64xf16, #b>
  tt.return %0 : tensor<32x64xf16, #b>
}

// CHECK-LABEL: @each_rejection_has_its_reason
// CHECK: #gfx1250.plan<2 x ds_load_b128,
// CHECK-SAME: ds_load_tr16_b128 = "it needs 8 lanes on consecutive offsets: lane=1 maps to [8], but must map to [1]"
tt.func @each_rejection_has_its_reason(%tile: !ttg.memdesc<32x64xf16, #padded, #smem, mutable>) -> tensor<32x64xf16, #regs> {
  %0 = ttg.local_load %tile : !ttg.memdesc<32x64xf16, #padded, #smem, mutable> -> tensor<32x64xf16, #regs>
  tt.return %0 : tensor<32x64xf16, #regs>
}

// CHECK-LABEL: @misaligned
// CHECK: #gfx1250.plan<4 x ds_load_tr16_b128
// BEST-LABEL: @misaligned
// BEST: #gfx1250.plan<32 x ds_load_u16,
// BEST-SAME: ds_load_tr16_b128 = "not every address is a multiple of 16 bytes"
tt.func @misaligned(%tile: !ttg.memdesc<32x64xf16, #odd, #smem, mutable>) -> tensor<32x64xf16, #b> {
  %0 = ttg.local_load %tile : !ttg.memdesc<32x64xf16, #odd, #smem, mutable> -> tensor<32x64xf16, #b>
  tt.return %0 : tensor<32x64xf16, #b>
}

// CHECK-LABEL: @pairs
// CHECK: #gfx1250.plan<16 x ds_load_b32
// BEST-LABEL: @pairs
// BEST: #gfx1250.plan<8 x ds_load_2addr_b32
tt.func @pairs(%tile: !ttg.memdesc<32x64xf32, #plain, #smem, mutable>) -> tensor<32x64xf32, #narrow> {
  %0 = ttg.local_load %tile : !ttg.memdesc<32x64xf32, #plain, #smem, mutable> -> tensor<32x64xf32, #narrow>
  tt.return %0 : tensor<32x64xf32, #narrow>
}
