// RUN: ROUNDTRIP
// RUN: FileCheck %s < %t.generic

// CHECK-DAG: instrShape = [32, 32, 16], isTransposed = true}>
#plain = #ttg.amd_mfma<{version = 4, warpsPerCTA = [2, 2], instrShape = [32, 32, 16], isTransposed = true}>
// CHECK-DAG: isTransposed = false, tilesPerWarp = [2, 1]}>
#tiled = #ttg.amd_mfma<{version = 4, warpsPerCTA = [1, 4], instrShape = [16, 16, 32], isTransposed = false, tilesPerWarp = [2, 1]}>
// CHECK-DAG: isTransposed = true, elementBitWidth = 64}>
#batched = #ttg.amd_mfma<{version = 3, warpsPerCTA = [4, 1, 1], instrShape = [16, 16, 4], isTransposed = true, elementBitWidth = 64}>
// CHECK-DAG: instrShape = [4, 64, 64]
#thin = #ttg.amd_mfma<{version = 3, warpsPerCTA = [1, 4], instrShape = [4, 64, 64], isTransposed = false}>
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx950", "ttg.threads-per-warp" = 64 : i32} {
  tt.func @every_form(%plain: tensor<64x64xf32, #plain>, %row: tensor<64xf32, #ttg.slice<{dim = 0, parent = #tiled}>>, %batched: tensor<4x16x16xf64, #batched>, %operand: tensor<64x256xf16, #ttg.dot_op<{opIdx = 1, parent = #thin, kWidth = 4}>>) {
    tt.return
  }
}
