#rows = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#acc = #ttg.amd_wmma<{version = 3, isTranspose = true, ctaLayout = {warp = [[0, 1], [1, 0]]}, instrShape = [16, 16, 32]}>
#rhs = #ttg.dot_op<{opIdx = 1, parent = #acc, kWidth = 8}>
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32, ttg.shared = 4600 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
  tt.func public @tr_misaligned(%src: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %dst: !tt.ptr<f16> {tt.divisibility = 16 : i32}) attributes {noinline = false} {
    %0 = gfx1250.lane_id
    %1 = gfx1250.v_lshlrev_b32 3, %0 : !gfx1250.vgpr<1>
    %2 = gfx1250.warp_id
    %3 = gfx1250.s_lshl_b32 %2, 8 : i32
    %4 = gfx1250.v_xor_b32 %3, %1 : i32, !gfx1250.vgpr<1>
    %5 = gfx1250.v_lshrrev_b32 5, %4 : !gfx1250.vgpr<1>
    %6 = gfx1250.v_lshlrev_b32 3, %5 : !gfx1250.vgpr<1>
    %7 = gfx1250.v_lshlrev_b32 1, %4 : !gfx1250.vgpr<1>
    %8 = gfx1250.v_add_nc_u32 %7, %6 : !gfx1250.vgpr<1>, !gfx1250.vgpr<1>
    %9 = gfx1250.v_and_b32 7, %0 : !gfx1250.vgpr<1>
    %10 = gfx1250.v_lshlrev_b32 6, %9 : !gfx1250.vgpr<1>
    %11 = gfx1250.v_and_b32 8, %0 : !gfx1250.vgpr<1>
    %12 = gfx1250.v_and_b32 16, %0 : !gfx1250.vgpr<1>
    %13 = gfx1250.v_lshlrev_b32 5, %12 : !gfx1250.vgpr<1>
    %14 = gfx1250.v_xor_b32 %10, %11 : !gfx1250.vgpr<1>, !gfx1250.vgpr<1>
    %15 = gfx1250.v_xor_b32 %14, %13 : !gfx1250.vgpr<1>, !gfx1250.vgpr<1>
    %16 = gfx1250.s_and_b32 %2, 1 : i32
    %17 = gfx1250.s_lshl_b32 %16, 4 : i32
    %18 = gfx1250.v_xor_b32 %17, %15 : i32, !gfx1250.vgpr<1>
    %19 = gfx1250.v_lshrrev_b32 5, %18 : !gfx1250.vgpr<1>
    %20 = gfx1250.v_lshlrev_b32 3, %19 : !gfx1250.vgpr<1>
    %21 = gfx1250.v_lshlrev_b32 1, %18 : !gfx1250.vgpr<1>
    %22 = gfx1250.v_add_nc_u32 %21, %20 : !gfx1250.vgpr<1>, !gfx1250.vgpr<1>
    %in_r = tt.make_range {end = 32 : i32, start = 0 : i32} : tensor<32xi32, #ttg.slice<{dim = 1, parent = #rows}>>
    %in_c = tt.make_range {end = 64 : i32, start = 0 : i32} : tensor<64xi32, #ttg.slice<{dim = 0, parent = #rows}>>
    %in_r2 = tt.expand_dims %in_r {axis = 1 : i32} : tensor<32xi32, #ttg.slice<{dim = 1, parent = #rows}>> -> tensor<32x1xi32, #rows>
    %in_c2 = tt.expand_dims %in_c {axis = 0 : i32} : tensor<64xi32, #ttg.slice<{dim = 0, parent = #rows}>> -> tensor<1x64xi32, #rows>
    %in_rb = tt.broadcast %in_r2 : tensor<32x1xi32, #rows> -> tensor<32x64xi32, #rows>
    %in_cb = tt.broadcast %in_c2 : tensor<1x64xi32, #rows> -> tensor<32x64xi32, #rows>
    %in_w = arith.constant dense<64> : tensor<32x64xi32, #rows>
    %in_m = arith.muli %in_rb, %in_w : tensor<32x64xi32, #rows>
    %in_i = arith.addi %in_m, %in_cb : tensor<32x64xi32, #rows>
    %in_b = tt.splat %src : !tt.ptr<f16> -> tensor<32x64x!tt.ptr<f16>, #rows>
    %in = tt.addptr %in_b, %in_i : tensor<32x64x!tt.ptr<f16>, #rows>, tensor<32x64xi32, #rows>
    %data = tt.load %in : tensor<32x64x!tt.ptr<f16>, #rows>
    gfx1250.lds_reserve offset:0 size:4600
    %23:2 = gfx1250.from_tensor %data elements:8 registers:[1, 2, 4, 8] : tensor<32x64xf16, #rows> -> !gfx1250.vgpr<4>
    gfx1250.ds_store_b128 %8, %23#0 offset:0
    gfx1250.ds_store_b128 %8, %23#1 offset:2304
    gfx1250.s_wait_dscnt 0
    %24 = gfx1250.ds_load_tr16_b128 %22 offset:0
    %25 = gfx1250.ds_load_tr16_b128 %22 offset:2304
    %26 = gfx1250.ds_load_tr16_b128 %22 offset:72
    %27 = gfx1250.ds_load_tr16_b128 %22 offset:2376
    gfx1250.s_wait_dscnt 0
    %got = gfx1250.to_tensor %24, %25, %26, %27 elements:8 registers:[1, 2, 4, 8, 16] : !gfx1250.vgpr<4> -> tensor<32x64xf16, #rhs>
    %out_r = tt.make_range {end = 32 : i32, start = 0 : i32} : tensor<32xi32, #ttg.slice<{dim = 1, parent = #rhs}>>
    %out_c = tt.make_range {end = 64 : i32, start = 0 : i32} : tensor<64xi32, #ttg.slice<{dim = 0, parent = #rhs}>>
    %out_r2 = tt.expand_dims %out_r {axis = 1 : i32} : tensor<32xi32, #ttg.slice<{dim = 1, parent = #rhs}>> -> tensor<32x1xi32, #rhs>
    %out_c2 = tt.expand_dims %out_c {axis = 0 : i32} : tensor<64xi32, #ttg.slice<{dim = 0, parent = #rhs}>> -> tensor<1x64xi32, #rhs>
    %out_rb = tt.broadcast %out_r2 : tensor<32x1xi32, #rhs> -> tensor<32x64xi32, #rhs>
    %out_cb = tt.broadcast %out_c2 : tensor<1x64xi32, #rhs> -> tensor<32x64xi32, #rhs>
    %out_w = arith.constant dense<64> : tensor<32x64xi32, #rhs>
    %out_m = arith.muli %out_rb, %out_w : tensor<32x64xi32, #rhs>
    %out_i = arith.addi %out_m, %out_cb : tensor<32x64xi32, #rhs>
    %out_b = tt.splat %dst : !tt.ptr<f16> -> tensor<32x64x!tt.ptr<f16>, #rhs>
    %out = tt.addptr %out_b, %out_i : tensor<32x64x!tt.ptr<f16>, #rhs>, tensor<32x64xi32, #rhs>
    tt.store %out, %got : tensor<32x64x!tt.ptr<f16>, #rhs>
    tt.return
  }
}
