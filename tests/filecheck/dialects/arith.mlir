// RUN: ROUNDTRIP
// RUN: FileCheck %s < %t.generic

#line = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
!ints = tensor<128xi32, #line>
!floats = tensor<128xf32, #line>
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
  tt.func @constants() {
    %true = arith.constant true
    %index = arith.constant -1 : index
    %least = arith.constant -9223372036854775808 : i64
    %third = arith.constant 3.3333333333333331e-01 : f64
    %tiny = arith.constant 5.960464e-08 : f16
    %nan = arith.constant 0x7FC0 : bf16
    %fp8 = arith.constant dense<4.480000e+02> : tensor<128xf8E4M3FN, #line>
    // CHECK: %minus_infinity = "arith.constant"() <{value = dense<0xFF800000> : !floats}>
    %minus_infinity = arith.constant dense<0xFF800000> : !floats
    %listed = arith.constant dense<[[1, 2], [3, -4]]> : tensor<2x2xi8>
    %hinted = arith.constant {tt.divisibility = 16 : i32} dense<32> : !ints
    tt.return
  }
  tt.func @integers(%a: !ints, %b: !ints, %flag: i1) {
    %addi = arith.addi %a, %b : !ints
    %subi = arith.subi %a, %b : !ints
    %muli = arith.muli %a, %b : !ints
    %shli = arith.shli %a, %b : !ints
    %divsi = arith.divsi %a, %b : !ints
    %divui = arith.divui %a, %b : !ints
    %shrsi = arith.shrsi %a, %b : !ints
    %shrui = arith.shrui %a, %b : !ints
    %remsi = arith.remsi %a, %b : !ints
    %remui = arith.remui %a, %b : !ints
    %ceildivsi = arith.ceildivsi %a, %b : !ints
    %ceildivui = arith.ceildivui %a, %b : !ints
    %floordivsi = arith.floordivsi %a, %b : !ints
    %andi = arith.andi %a, %b : !ints
    %ori = arith.ori %a, %b : !ints
    %xori = arith.xori %a, %b : !ints
    %minsi = arith.minsi %a, %b : !ints
    %minui = arith.minui %a, %b : !ints
    %maxsi = arith.maxsi %a, %b : !ints
    %maxui = arith.maxui %a, %b : !ints
    // CHECK: %nsw = "arith.addi"(%a, %b) <{overflowFlags = #arith.overflow<nsw, nuw>}>
    %nsw = arith.addi %a, %b overflow<nsw, nuw> : !ints
    %low, %high = arith.mului_extended %a, %b : !ints
    %signed:2 = arith.mulsi_extended %a, %b : !ints
    %exact = arith.divsi %a, %b exact : !ints
    // CHECK: %less = "arith.cmpi"(%a, %b) <{predicate = 6 : i64}> : (!ints, !ints) -> tensor<128xi1, #line>
    %less = arith.cmpi ult, %a, %b : !ints
    %each = arith.select %less, %a, %b : tensor<128xi1, #line>, !ints
    %whole = arith.select %flag, %a, %b : !ints
    tt.return
  }
  tt.func @floats(%a: !floats, %b: !floats) {
    %addf = arith.addf %a, %b : !floats
    %subf = arith.subf %a, %b : !floats
    %mulf = arith.mulf %a, %b : !floats
    %divf = arith.divf %a, %b : !floats
    %remf = arith.remf %a, %b : !floats
    %minimumf = arith.minimumf %a, %b : !floats
    %maximumf = arith.maximumf %a, %b : !floats
    %minnumf = arith.minnumf %a, %b : !floats
    %maxnumf = arith.maxnumf %a, %b : !floats
    %negf = arith.negf %a fastmath<nnan, ninf> : !floats
    %unordered = arith.cmpf uno, %a, %b : !floats
    tt.return
  }
  tt.func @casts(%i: i32, %f: f32) {
    %extsi = arith.extsi %i : i32 to i64
    %extui = arith.extui %i nneg : i32 to i64
    %trunci = arith.trunci %i overflow<nsw> : i32 to i1
    %extf = arith.extf %f : f32 to f64
    %truncf = arith.truncf %f toward_zero : f32 to bf16
    %bitcast = arith.bitcast %i : i32 to f32
    %sitofp = arith.sitofp %i : i32 to f32
    %uitofp = arith.uitofp %i : i32 to f32
    %fptosi = arith.fptosi %f : f32 to i8
    %fptoui = arith.fptoui %f : f32 to i8
    %index_cast = arith.index_cast %i : i32 to index
    %index_castui = arith.index_castui %i : i32 to index
    tt.return
  }
}
