// RUN: gfxlds-opt %s -p lds-pipeline --no-locations | FileCheck %s

// Which loads of a WMMA operand are transposed. The counts are Triton 3.9.0's.

#k32 = #ttg.amd_wmma<{version = 3, isTranspose = true, ctaLayout = {warp = [[0, 1], [1, 0]]}, instrShape = [16, 16, 32]}>
#k64 = #ttg.amd_wmma<{version = 3, isTranspose = true, ctaLayout = {warp = [[0, 1], [1, 0]]}, instrShape = [16, 16, 64]}>
#k128 = #ttg.amd_wmma<{version = 3, isTranspose = true, ctaLayout = {warp = [[0, 1], [1, 0]]}, instrShape = [16, 16, 128]}>
#a16 = #ttg.dot_op<{opIdx = 0, parent = #k32, kWidth = 8}>
#b16 = #ttg.dot_op<{opIdx = 1, parent = #k32, kWidth = 8}>
#a8 = #ttg.dot_op<{opIdx = 0, parent = #k128, kWidth = 16}>
#b8 = #ttg.dot_op<{opIdx = 1, parent = #k64, kWidth = 8}>
#rows = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#columns = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0, 1]}>
#wide_pad = #ttg.padded_shared<[512:+16] {order = [0, 1], shape = [128, 64]}>
#narrow_pad = #ttg.padded_shared<[1:+4] {order = [0, 1], shape = [128, 64]}>
#smem = #ttg.shared_memory
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
  // CHECK-LABEL: @f16_a_m_contiguous
  // CHECK-COUNT-16: gfx1250.ds_load_tr16_b128 %
  // CHECK-NOT: gfx1250.ds_load
  tt.func public @f16_a_m_contiguous(%tile: !ttg.memdesc<128x64xf16, #columns, #smem, mutable>, %out: tensor<128x64x!tt.ptr<f16>, #a16>) {
    %0 = ttg.local_load %tile : !ttg.memdesc<128x64xf16, #columns, #smem, mutable> -> tensor<128x64xf16, #a16>
    tt.store %out, %0 : tensor<128x64x!tt.ptr<f16>, #a16>
    tt.return
  }

  // CHECK-LABEL: @f16_b_n_contiguous
  // CHECK-COUNT-16: gfx1250.ds_load_tr16_b128 %
  // CHECK-NOT: gfx1250.ds_load
  tt.func public @f16_b_n_contiguous(%tile: !ttg.memdesc<64x128xf16, #rows, #smem, mutable>, %out: tensor<64x128x!tt.ptr<f16>, #b16>) {
    %0 = ttg.local_load %tile : !ttg.memdesc<64x128xf16, #rows, #smem, mutable> -> tensor<64x128xf16, #b16>
    tt.store %out, %0 : tensor<64x128x!tt.ptr<f16>, #b16>
    tt.return
  }

  // CHECK-LABEL: @f16_a_k_contiguous
  // CHECK-COUNT-16: gfx1250.ds_load_b128 %
  // CHECK-NOT: gfx1250.ds_load
  tt.func public @f16_a_k_contiguous(%tile: !ttg.memdesc<128x64xf16, #rows, #smem, mutable>, %out: tensor<128x64x!tt.ptr<f16>, #a16>) {
    %0 = ttg.local_load %tile : !ttg.memdesc<128x64xf16, #rows, #smem, mutable> -> tensor<128x64xf16, #a16>
    tt.store %out, %0 : tensor<128x64x!tt.ptr<f16>, #a16>
    tt.return
  }

  // The instruction's K is twice the tile's, and Triton loads the copies too.
  // CHECK-LABEL: @i8_a_m_contiguous
  // CHECK-COUNT-32: gfx1250.ds_load_tr8_b64 %
  // CHECK-NOT: gfx1250.ds_load
  tt.func public @i8_a_m_contiguous(%tile: !ttg.memdesc<128x64xi8, #columns, #smem, mutable>, %out: tensor<128x64x!tt.ptr<i8>, #a8>) {
    %0 = ttg.local_load %tile : !ttg.memdesc<128x64xi8, #columns, #smem, mutable> -> tensor<128x64xi8, #a8>
    tt.store %out, %0 : tensor<128x64x!tt.ptr<i8>, #a8>
    tt.return
  }

  // CHECK-LABEL: @i8_b_n_contiguous
  // CHECK-COUNT-16: gfx1250.ds_load_tr8_b64 %
  // CHECK-NOT: gfx1250.ds_load
  tt.func public @i8_b_n_contiguous(%tile: !ttg.memdesc<64x128xi8, #rows, #smem, mutable>, %out: tensor<64x128x!tt.ptr<i8>, #b8>) {
    %0 = ttg.local_load %tile : !ttg.memdesc<64x128xi8, #rows, #smem, mutable> -> tensor<64x128xi8, #b8>
    tt.store %out, %0 : tensor<64x128x!tt.ptr<i8>, #b8>
    tt.return
  }

  // CHECK-LABEL: @i8_a_k_contiguous
  // CHECK-COUNT-8: gfx1250.ds_load_b128 %
  // CHECK-NOT: gfx1250.ds_load
  tt.func public @i8_a_k_contiguous(%tile: !ttg.memdesc<128x64xi8, #rows, #smem, mutable>, %out: tensor<128x64x!tt.ptr<i8>, #a8>) {
    %0 = ttg.local_load %tile : !ttg.memdesc<128x64xi8, #rows, #smem, mutable> -> tensor<128x64xi8, #a8>
    tt.store %out, %0 : tensor<128x64x!tt.ptr<i8>, #a8>
    tt.return
  }

  // CHECK-LABEL: @i8_b_k_contiguous
  // CHECK-COUNT-16: gfx1250.ds_load_b64 %
  // CHECK-NOT: gfx1250.ds_load
  tt.func public @i8_b_k_contiguous(%tile: !ttg.memdesc<64x128xi8, #columns, #smem, mutable>, %out: tensor<64x128x!tt.ptr<i8>, #b8>) {
    %0 = ttg.local_load %tile : !ttg.memdesc<64x128xi8, #columns, #smem, mutable> -> tensor<64x128xi8, #b8>
    tt.store %out, %0 : tensor<64x128x!tt.ptr<i8>, #b8>
    tt.return
  }

  // CHECK-LABEL: @pad_beyond_a_read
  // CHECK-COUNT-16: gfx1250.ds_load_tr16_b128 %
  // CHECK-NOT: gfx1250.ds_load
  tt.func public @pad_beyond_a_read(%tile: !ttg.memdesc<128x64xf16, #wide_pad, #smem, mutable>, %out: tensor<128x64x!tt.ptr<f16>, #a16>) {
    %0 = ttg.local_load %tile : !ttg.memdesc<128x64xf16, #wide_pad, #smem, mutable> -> tensor<128x64xf16, #a16>
    tt.store %out, %0 : tensor<128x64x!tt.ptr<f16>, #a16>
    tt.return
  }

  // CHECK-LABEL: @pad_inside_a_read
  // CHECK-COUNT-128: gfx1250.ds_load_u16 %
  // CHECK-NOT: gfx1250.ds_load
  tt.func public @pad_inside_a_read(%tile: !ttg.memdesc<128x64xf16, #narrow_pad, #smem, mutable>, %out: tensor<128x64x!tt.ptr<f16>, #a16>) {
    %0 = ttg.local_load %tile : !ttg.memdesc<128x64xf16, #narrow_pad, #smem, mutable> -> tensor<128x64xf16, #a16>
    tt.store %out, %0 : tensor<128x64x!tt.ptr<f16>, #a16>
    tt.return
  }
}
