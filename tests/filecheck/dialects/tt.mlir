// RUN: ROUNDTRIP
// RUN: FileCheck %s < %t.generic

#line = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
#rows = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#mma = #ttg.amd_wmma<{version = 3, isTranspose = true, ctaLayout = {warp = [[0, 1], [1, 0]]}, instrShape = [16, 16, 32]}>
#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#pairs = #ttg.blocked<{sizePerThread = [1, 2], threadsPerWarp = [32, 1], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [8, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1]}>
#down = #ttg.slice<{dim = 1, parent = #rows}>
#lhs = #ttg.dot_op<{opIdx = 0, parent = #mma, kWidth = 8}>
#rhs = #ttg.dot_op<{opIdx = 1, parent = #mma, kWidth = 8}>
!ints = tensor<128xi32, #line>
!mask = tensor<128xi1, #line>
!pointers = tensor<128x!tt.ptr<i32>, #line>
!tile = tensor<32x64xf32, #rows>
!desc = !tt.tensordesc<32x64xf32, #plain>
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
  tt.func @memory(%p: !pointers, %x: !ints, %m: !mask, %one: !tt.ptr<i32>, %n: i32, %ns: i64, %table: !tt.ptr<i32, "constant">) {
    %moved = tt.addptr %p, %x : !pointers, !ints
    // CHECK: "tt.load"(%p, %m, %x) <{isVolatile = true, operandSegmentSizes = array<i32: 1, 1, 1>}> : (!pointers, !mask, !ints) -> !ints
    %loaded = tt.load %p, %m, %x {isVolatile = true} : !pointers
    %scalar = tt.load %one {cachePolicy = #tt.cache_policy<cache_modifier = cg, eviction_policy = evict_last>} : !tt.ptr<i32>
    tt.store %p, %x, %m : !pointers
    %acquired = tt.atomic_load acquire, gpu, %p, %m : (!pointers, !mask) -> !ints
    tt.atomic_store release, sys, %p, %x : !pointers
    %seen = tt.atomic_poll acquire, gpu, %one, %n timeout %ns : !tt.ptr<i32>, i32 -> i1
    // CHECK: "tt.atomic_rmw"(%p, %x, %m) <{atomic_rmw_op = 10 : i32, scope = 2 : i32, sem = 4 : i32}>
    %old = tt.atomic_rmw exch, acq_rel, cta, %p, %x, %m : (!pointers, !ints, !mask) -> !ints
    %swapped = tt.atomic_cas relaxed, gpu, %one, %n, %n : (!tt.ptr<i32>, i32, i32) -> i32
    tt.return
  }
  tt.func @descriptors(%base: !tt.ptr<f32>, %n: i32, %stride: i64, %row: !tt.tensordesc<1x64xf32>, %picks: tensor<32xi32, #down>) {
    %desc = tt.make_tensor_descriptor %base, [%n, %n], [%stride, %stride] {padding = 2 : i32} : <f32>, <32x64xf32, #plain>
    %tile = tt.descriptor_load %desc[%n, %n] : !desc -> !tile
    tt.descriptor_store %desc[%n, %n], %tile : !desc, !tile
    tt.descriptor_reduce add, %desc[%n, %n], %tile : !desc, !tile
    %picked = tt.descriptor_gather %row[%picks, %n] : (!tt.tensordesc<1x64xf32>, tensor<32xi32, #down>, i32) -> !tile
    tt.descriptor_scatter %row[%picks, %n], %picked : !tt.tensordesc<1x64xf32>, tensor<32xi32, #down>, i32, !tile
    tt.return
  }
  tt.func @elementwise(%f: f32, %i: i32, %address: i64, %x: !ints, %m: !mask) {
    %pointer = tt.int_to_ptr %address : i64 -> !tt.ptr<f32>
    %number = tt.ptr_to_int %pointer : !tt.ptr<f32> -> i64
    %bits = tt.bitcast %f : f32 -> i32
    %small = tt.fp_to_fp %f, rounding = rtz : f32 -> f8E5M2
    %clamped = tt.clampf %f, %f, %f, propagateNan = all : f32
    %root = tt.precise_sqrt %f : f32
    %precise = tt.precise_divf %f, %f : f32
    %rough = tt.approx_divf %f, %f : f32
    %high = tt.mulhiui %i, %i : i32
    %tanh = tt.extern_elementwise %f {libname = "", libpath = "", pure = true, symbol = "__ocml_tanh_f32"} : (f32) -> f32
    %asm:2 = tt.elementwise_inline_asm "v_mov $0, $2\0A" {constraints = "=v,=v,v", packed_element = 1 : i32, pure = true} %x : !ints -> !ints, !ints
    %id = tt.get_program_id y : i32
    %programs = tt.get_num_programs z : i32
    tt.grid_dependency_wait
    tt.grid_dependency_launch_dependents
    tt.print "http://not a comment" {hex = false, isSigned = array<i32>}
    tt.print " x: " {hex = true, isSigned = array<i32: 1, 0>} : %x, %f : !ints, f32
    tt.assert %m, "in range" : !mask
    tt.return
  }
  tt.func @shapes(%i: i32, %one: tensor<1xi32, #line>, %column: tensor<32xf32, #down>) {
    %range = tt.make_range {end = 192 : i32, start = 64 : i32} : !ints
    %splat = tt.splat %i : i32 -> !ints
    %only = tt.unsplat %one : tensor<1xi32, #line>
    %expanded = tt.expand_dims %column {axis = 1 : i32} : tensor<32xf32, #down> -> tensor<32x1xf32, #rows>
    %tile = tt.broadcast %expanded : tensor<32x1xf32, #rows> -> !tile
    %flat = tt.reshape %tile allow_reorder efficient_layout : !tile -> tensor<2048xf32, #line>
    %turned = tt.trans %tile {order = array<i32: 1, 0>} : !tile -> tensor<64x32xf32, #columns>
    %both = tt.cat %range, %splat : !ints -> tensor<256xi32, #line>
    %pairs = tt.join %range, %splat : !ints -> tensor<128x2xi32, #pairs>
    %left, %right = tt.split %pairs : tensor<128x2xi32, #pairs> -> !ints
    tt.return
  }
  tt.func @collective(%tile: !tile, %x: !ints, %m: !mask, %a: tensor<32x32xf16, #lhs>, %b: tensor<32x32xf16, #rhs>, %c: tensor<32x32xf32, #mma>) {
    %d = tt.dot %a, %b, %c, inputPrecision = tf32 : tensor<32x32xf16, #lhs> * tensor<32x32xf16, #rhs> -> tensor<32x32xf32, #mma>
    %sums = "tt.reduce"(%tile) <{axis = 1 : i32}> ({
    ^bb0(%u: f32, %v: f32):
      tt.reduce.return %u : f32
    }) : (!tile) -> tensor<32xf32, #down>
    %running = "tt.scan"(%x) <{axis = 0 : i32, reverse = true}> ({
    ^bb0(%u: i32, %v: i32):
      tt.scan.return %v : i32
    }) : (!ints) -> !ints
    %mapped = "tt.map_elementwise"(%x) <{pack = 1 : i32}> ({
    ^bb0(%u: i32):
      tt.map_elementwise.return %u : i32
    }) : (!ints) -> !ints
    %bins = tt.histogram %x, %m : !ints -> tensor<256xi32, #line>
    %found = tt.gather %bins[%x] {axis = 0 : i32} : (tensor<256xi32, #line>, !ints) -> !ints
    tt.return
  }
  tt.func @scaled(%a: tensor<32x64xi8, #rows>, %b: tensor<128x64xf8E5M2, #rows>, %scale: tensor<32x4xi8, #rows>, %c: !tile) {
    // CHECK: "tt.dot_scaled"(%a, %b, %c, %scale) <{a_elem_type = 4 : i32, b_elem_type = 1 : i32, fastMath = false, operandSegmentSizes = array<i32: 1, 1, 1, 1, 0>}>
    %d = tt.dot_scaled %a scale %scale, %b, %c lhs = e2m1 rhs = e5m2 {fastMath = false} : tensor<32x64xi8, #rows>, tensor<32x4xi8, #rows> * tensor<128x64xf8E5M2, #rows> -> !tile
    tt.return
  }
}
