// RUN: ROUNDTRIP
// RUN: FileCheck %s < %t.generic

#line = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
!floats = tensor<128xf32, #line>
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
  tt.func @math(%x: !floats, %i: i32) {
    %absf = math.absf %x : !floats
    %ceil = math.ceil %x : !floats
    %floor = math.floor %x : !floats
    %round = math.round %x : !floats
    %roundeven = math.roundeven %x : !floats
    %trunc = math.trunc %x : !floats
    %sqrt = math.sqrt %x : !floats
    %rsqrt = math.rsqrt %x : !floats
    %cbrt = math.cbrt %x : !floats
    %exp = math.exp %x : !floats
    %exp2 = math.exp2 %x : !floats
    %expm1 = math.expm1 %x : !floats
    %log = math.log %x : !floats
    %log2 = math.log2 %x : !floats
    %log10 = math.log10 %x : !floats
    %log1p = math.log1p %x : !floats
    %sin = math.sin %x : !floats
    %cos = math.cos %x : !floats
    %tan = math.tan %x : !floats
    %sinh = math.sinh %x : !floats
    %cosh = math.cosh %x : !floats
    %tanh = math.tanh %x : !floats
    %asin = math.asin %x : !floats
    %acos = math.acos %x : !floats
    %atan = math.atan %x : !floats
    %erf = math.erf %x : !floats
    %erfc = math.erfc %x : !floats
    %powf = math.powf %x, %x : !floats
    %atan2 = math.atan2 %x, %x : !floats
    %copysign = math.copysign %x, %x : !floats
    %absi = math.absi %i : i32
    %ctlz = math.ctlz %i : i32
    %cttz = math.cttz %i : i32
    %ctpop = math.ctpop %i : i32
    // CHECK: "math.fma"(%x, %x, %x) <{fastmath = #arith.fastmath<fast>}>
    %fma = math.fma %x, %x, %x fastmath<fast> : !floats
    tt.return
  }
}
