#rows = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#acc = #ttg.amd_wmma<{version = 3, isTranspose = true, ctaLayout = {warp = [[0, 1], [1, 0]]}, instrShape = [16, 16, 32]}>
#rhs = #ttg.dot_op<{opIdx = 1, parent = #acc, kWidth = 8}>
#lds = #ttg.padded_shared<[32:+4] {order = [1, 0], shape = [32, 64]}>
#smem = #ttg.shared_memory
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32, ttg.shared = 4600 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
  tt.func public @tr_misaligned(%src: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %dst: !tt.ptr<f16> {tt.divisibility = 16 : i32}) attributes {noinline = false} {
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
    %buf = ttg.local_alloc %data {allocation.offset = 0 : i32, gfx1250.store = #gfx1250.plan<2 x ds_store_b128, registers = [1, 2, 4, 8]>} : (tensor<32x64xf16, #rows>) -> !ttg.memdesc<32x64xf16, #lds, #smem, mutable>
    %got = ttg.local_load %buf {gfx1250.load = #gfx1250.plan<4 x ds_load_tr16_b128, registers = [1, 2, 4, 8, 16]>} : !ttg.memdesc<32x64xf16, #lds, #smem, mutable> -> tensor<32x64xf16, #rhs>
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
