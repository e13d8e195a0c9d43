#blocked = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#shared = #ttg.padded_shared<[64:+8] {order = [1, 0], shape = [32, 64]}>
#shared1 = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
#smem = #ttg.shared_memory
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32, ttg.shared = 4600 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32, "ttg.total-num-warps" = 4 : i32} {
  tt.func public @signalled(%src: !tt.ptr<f16> {tt.divisibility = 16 : i32} loc(#loc1), %dst: !tt.ptr<f16> {tt.divisibility = 16 : i32} loc(#loc2), %steps: i32 loc(#loc3)) attributes {noinline = false} {
    %cst = arith.constant dense<64> : tensor<32x1xi32, #blocked>
    %cst_0 = arith.constant dense<2.000000e+00> : tensor<32x64xf16, #blocked>
    %c2_i32 = arith.constant 2 : i32
    %c1_i32 = arith.constant 1 : i32
    %c0_i32 = arith.constant 0 : i32
    %c1_i64 = arith.constant 1 : i64
    %c64_i64 = arith.constant 64 : i64
    %c64_i32 = arith.constant 64 : i32
    %c32_i32 = arith.constant 32 : i32
    %origin = arith.muli %steps, %c32_i32 : i32 loc(#loc5)
    %origin_1 = tt.make_tensor_descriptor %src, [%origin, %c64_i32], [%c64_i64, %c1_i64] : <f16>, <32x64xf16, #shared> loc(#loc7)
    %block = ttg.local_alloc {allocation.offset = 0 : i32} : () -> !ttg.memdesc<32x64xf16, #shared, #smem, mutable> loc(#loc9)
    %arrived = ttg.local_alloc {allocation.offset = 4592 : i32} : () -> !ttg.memdesc<1xi64, #shared1, #smem, mutable> loc(#loc11)
    amdg.init_barrier %arrived, 4 {gfx1250.issues = #gfx1250.plan<1 x ds_store_b64, registers = []>} : !ttg.memdesc<1xi64, #shared1, #smem, mutable> loc(#loc12)
    scf.for %step = %c0_i32 to %steps step %c1_i32  : i32 {
      %0 = arith.muli %step, %c32_i32 : i32 loc(#loc13)
      %1 = amdg.update_tensor_descriptor %origin_1 add_offsets = [%0, %c0_i32] pred = %c1_i32 {clamp_bounds} : !tt.tensordesc<32x64xf16, #shared> loc(#loc14)
      %2 = amdg.async_tdm_copy_global_to_local %1 into %block, barrier = %arrived {gfx1250.issues = #gfx1250.plan<1 x tensor_load_to_lds, registers = []>} : !tt.tensordesc<32x64xf16, #shared>, !ttg.memdesc<1xi64, #shared1, #smem, mutable> -> !ttg.memdesc<32x64xf16, #shared, #smem, mutable> loc(#loc14)
      %3 = arith.remsi %step, %c2_i32 : i32 loc(#loc15)
      amdg.wait_barrier %arrived, %3 {gfx1250.issues = #gfx1250.plan<1 x ds_load_b64, registers = []>} : !ttg.memdesc<1xi64, #shared1, #smem, mutable> loc(#loc16)
      %4 = ttg.local_load %block {gfx1250.load = #gfx1250.plan<2 x ds_load_b128, registers = [1, 2, 4, 8], ds_load_tr16_b128 = "it needs 8 lanes on consecutive offsets: lane=1 maps to [8], but must map to [1]">} : !ttg.memdesc<32x64xf16, #shared, #smem, mutable> -> tensor<32x64xf16, #blocked> loc(#loc17)
      %5 = arith.mulf %4, %cst_0 : tensor<32x64xf16, #blocked> loc(#loc17)
      %rows = tt.make_range {end = 32 : i32, start = 0 : i32} : tensor<32xi32, #ttg.slice<{dim = 1, parent = #blocked}>> loc(#loc24)
      %rows_2 = tt.splat %0 : i32 -> tensor<32xi32, #ttg.slice<{dim = 1, parent = #blocked}>> loc(#loc27)
      %rows_3 = arith.addi %rows_2, %rows : tensor<32xi32, #ttg.slice<{dim = 1, parent = #blocked}>> loc(#loc27)
      %cols = tt.make_range {end = 64 : i32, start = 0 : i32} : tensor<64xi32, #ttg.slice<{dim = 0, parent = #blocked}>> loc(#loc30)
      %where = tt.expand_dims %rows_3 {axis = 1 : i32} : tensor<32xi32, #ttg.slice<{dim = 1, parent = #blocked}>> -> tensor<32x1xi32, #blocked> loc(#loc32)
      %where_4 = arith.muli %where, %cst : tensor<32x1xi32, #blocked> loc(#loc32)
      %where_5 = tt.expand_dims %cols {axis = 0 : i32} : tensor<64xi32, #ttg.slice<{dim = 0, parent = #blocked}>> -> tensor<1x64xi32, #blocked> loc(#loc34)
      %where_6 = tt.broadcast %where_4 : tensor<32x1xi32, #blocked> -> tensor<32x64xi32, #blocked> loc(#loc32)
      %where_7 = tt.broadcast %where_5 : tensor<1x64xi32, #blocked> -> tensor<32x64xi32, #blocked> loc(#loc32)
      %where_8 = arith.addi %where_6, %where_7 : tensor<32x64xi32, #blocked> loc(#loc32)
      %6 = tt.splat %dst : !tt.ptr<f16> -> tensor<32x64x!tt.ptr<f16>, #blocked> loc(#loc36)
      %7 = tt.addptr %6, %where_8 : tensor<32x64x!tt.ptr<f16>, #blocked>, tensor<32x64xi32, #blocked> loc(#loc36)
      tt.store %7, %5 : tensor<32x64x!tt.ptr<f16>, #blocked> loc(#loc38)
    } loc(#loc39)
    tt.return loc(#loc)
  } loc(#loc)
}
#loc = loc("gluon_tdm.py":90:1)
#loc1 = loc("src"(#loc))
#loc2 = loc("dst"(#loc))
#loc3 = loc("steps"(#loc))
#loc4 = loc("gluon_tdm.py":92:47)
#loc5 = loc("origin"(#loc4))
#loc6 = loc("gluon_tdm.py":92:14)
#loc7 = loc("origin"(#loc6))
#loc8 = loc("gluon_tdm.py":93:13)
#loc9 = loc("block"(#loc8))
#loc10 = loc("gluon_tdm.py":94:15)
#loc11 = loc("arrived"(#loc10))
#loc12 = loc("gluon_tdm.py":95:5)
#loc13 = loc("gluon_tdm.py":97:33)
#loc14 = loc("gluon_tdm.py":97:9)
#loc15 = loc("gluon_tdm.py":98:32)
#loc16 = loc("gluon_tdm.py":98:9)
#loc17 = loc("gluon_tdm.py":99:43)
#loc18 = loc("common.py":24:19)
#loc19 = loc("rows"(#loc18))
#loc20 = loc("common.py":31:13)
#loc21 = loc("where"(#loc20))
#loc22 = loc("gluon_tdm.py":99:9)
#loc23 = loc(callsite(#loc21 at #loc22))
#loc24 = loc(callsite(#loc19 at #loc23))
#loc25 = loc("common.py":24:12)
#loc26 = loc("rows"(#loc25))
#loc27 = loc(callsite(#loc26 at #loc23))
#loc28 = loc("common.py":25:19)
#loc29 = loc("cols"(#loc28))
#loc30 = loc(callsite(#loc29 at #loc23))
#loc31 = loc("common.py":26:12)
#loc32 = loc(callsite(#loc31 at #loc23))
#loc33 = loc("common.py":26:36)
#loc34 = loc(callsite(#loc33 at #loc23))
#loc35 = loc("common.py":32:14)
#loc36 = loc(callsite(#loc35 at #loc22))
#loc37 = loc("common.py":32:5)
#loc38 = loc(callsite(#loc37 at #loc22))
#loc39 = loc("gluon_tdm.py":96:5)
