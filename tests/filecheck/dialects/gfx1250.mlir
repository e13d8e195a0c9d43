// RUN: gfxlds-opt %s --no-locations | FileCheck %s
// RUN: gfxlds-opt %s --print-op-generic | gfxlds-opt --no-locations | FileCheck %s

#regs = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
// CHECK-LABEL: @every_form
tt.func @every_form(%x: tensor<32x64xf16, #regs>) {
  // CHECK-NEXT: %lane = gfx1250.lane_id
  %lane = gfx1250.lane_id
  // CHECK-NEXT: %warp = gfx1250.warp_id
  %warp = gfx1250.warp_id
  // CHECK-NEXT: %group = gfx1250.workgroup_id
  %group = gfx1250.workgroup_id
  // CHECK-NEXT: %frame = gfx1250.frame_base
  %frame = gfx1250.frame_base
  // CHECK-NEXT: %base = gfx1250.s_mov_b32 4096
  %base = gfx1250.s_mov_b32 4096
  // CHECK-NEXT: %row = gfx1250.s_lshl_b32 %warp, 9 : i32
  %row = gfx1250.s_lshl_b32 %warp, 9 : i32
  // CHECK-NEXT: %column = gfx1250.v_lshlrev_b32 4, %lane : !gfx1250.vgpr<1>
  %column = gfx1250.v_lshlrev_b32 4, %lane : !gfx1250.vgpr<1>
  // CHECK-NEXT: %at = gfx1250.v_add_nc_u32 %row, %column : i32, !gfx1250.vgpr<1>
  %at = gfx1250.v_add_nc_u32 %row, %column : i32, !gfx1250.vgpr<1>
  // CHECK-NEXT: %both = gfx1250.s_pack %base, %frame
  %both = gfx1250.s_pack %base, %frame
  // CHECK-NEXT: %parts:2 = gfx1250.s_unpack %both : !gfx1250.sgpr<2>
  %parts:2 = gfx1250.s_unpack %both : !gfx1250.sgpr<2>
  // CHECK-NEXT: gfx1250.lds_reserve offset:4096 size:2048
  gfx1250.lds_reserve offset:4096 size:2048
  // CHECK-NEXT: %data:2 = gfx1250.from_tensor %x elements:8 registers:[1, 2, 4, 8] : tensor<32x64xf16, #regs> -> !gfx1250.vgpr<4>
  %data:2 = gfx1250.from_tensor %x elements:8 registers:[1, 2, 4, 8] : tensor<32x64xf16, #regs> -> !gfx1250.vgpr<4>
  // CHECK-NEXT: gfx1250.ds_store_b128 %at, %data#1 offset:65535
  gfx1250.ds_store_b128 %at, %data#1 offset:65535
  // CHECK-NEXT: gfx1250.s_barrier
  gfx1250.s_barrier
  // CHECK-NEXT: %wide = gfx1250.ds_load_tr16_b128 %at offset:64
  %wide = gfx1250.ds_load_tr16_b128 %at offset:64
  // CHECK-NEXT: %pair = gfx1250.ds_load_2addr_b64 %at offset0:1 offset1:255
  %pair = gfx1250.ds_load_2addr_b64 %at offset0:1 offset1:255
  // CHECK-NEXT: %word = gfx1250.ds_load_u8 %at offset:0
  %word = gfx1250.ds_load_u8 %at offset:0
  // CHECK-NEXT: gfx1250.ds_store_2addr_stride64_b32 %at, %word, %lane offset0:0 offset1:3
  gfx1250.ds_store_2addr_stride64_b32 %at, %word, %lane offset0:0 offset1:3
  // CHECK-NEXT: gfx1250.s_wait_dscnt 0
  gfx1250.s_wait_dscnt 0
  // CHECK-NEXT: %y = gfx1250.to_tensor %wide, %pair elements:8 registers:[1, 2, 4, 8] : !gfx1250.vgpr<4> -> tensor<32x64xf16, #regs>
  %y = gfx1250.to_tensor %wide, %pair elements:8 registers:[1, 2, 4, 8] : !gfx1250.vgpr<4> -> tensor<32x64xf16, #regs>
  tt.return
}
