// RUN: ROUNDTRIP
// RUN: FileCheck %s < %t.generic

#rows = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#columns = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0, 1]}>
#single = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
#whole = #ttg.linear<{register = [[1], [2], [4], [8], [16]], lane = [[0], [0], [0], [0], [0]], warp = [[0], [0]], block = []}>
#wide = #ttg.blocked<{sizePerThread = [1, 16], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#squares = #ttg.blocked<{sizePerThread = [2, 2], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#turned = #ttg.linear<{register = [[1, 0], [0, 1]], lane = [[0, 2], [0, 4], [0, 8], [2, 0], [4, 0]], warp = [[8, 0], [16, 0]], block = []}>
#scales = #ttg.linear<{register = [[16, 0]], lane = [[0, 0], [0, 1], [0, 2], [1, 0], [2, 0]], warp = [[4, 0], [8, 0]], block = []}>
#mma = #ttg.amd_wmma<{version = 3, isTranspose = true, ctaLayout = {warp = [[0, 1], [1, 0]]}, instrShape = [16, 16, 32]}>
#lhs = #ttg.dot_op<{opIdx = 0, parent = #mma, kWidth = 16}>
#smem = #ttg.shared_memory
!tile = tensor<32x64xf32, #rows>
!offsets = tensor<32x64xi32, #rows>
!bytes = tensor<32x64xi8, #rows>
!desc = !tt.tensordesc<32x64xf32, #plain>
!buffer = !ttg.memdesc<32x64xf32, #plain, #smem, mutable>
!barrier = !ttg.memdesc<1xi64, #single, #smem, mutable>
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32, "ttg.threads-per-warp" = 32 : i32} {
  tt.func @buffers(%p: !tt.ptr<f32>, %at: !offsets, %x: !tile, %m: tensor<32x64xi1, #rows>, %n: i32, %buffer: !buffer, %each: tensor<32x64x!tt.ptr<f32>, #rows>) {
    // CHECK: "amdg.buffer_load"(%p, %at, %n, %m, %x) <{contiguity = 4 : i32, operandSegmentSizes = array<i32: 1, 1, 1, 1, 1>}>
    %y = amdg.buffer_load %p[%at], %m, %x stride = %n {contiguity = 4 : i32} : !tt.ptr<f32> -> !tile
    amdg.buffer_store %x, %p[%at], %m : !tt.ptr<f32> -> !tile
    %old = amdg.buffer_atomic_rmw fadd, relaxed, gpu, %x, %p[%at], %m : !tt.ptr<f32> -> !tile
    %swapped = amdg.buffer_atomic_cas acq_rel, gpu, %x, %y, %p[%at] stride = %n : !tt.ptr<f32> -> !tile
    %in = amdg.buffer_load_to_local %p[%at] mask = %m other = %x stride = %n cachePolicy = #tt.cache_policy<cache_modifier = cg, eviction_policy = evict_normal> into %buffer : !tt.ptr<f32>[!offsets] !tile -> <32x64xf32, #plain, #smem, mutable>
    %out = amdg.async_copy_local_to_global %buffer, %each mask %m : !buffer -> tensor<32x64x!tt.ptr<f32>, #rows>
    %done = amdg.async_wait %out {num_inst = 0 : i32}
    tt.return
  }
  tt.func @tdm(%desc: !desc, %buffer: !buffer, %bar: !barrier, %n: i32, %rows: tensor<32xi32, #whole>, %flag: i1) {
    %moved = amdg.update_tensor_descriptor %desc add_offsets = [%n, %n] pred = %n {clamp_bounds} : !desc
    // CHECK: "amdg.update_tensor_descriptor"(%desc, %n, %n) <{operandSegmentSizes = array<i32: 1, 0, 2, 0>}>
    %bounded = amdg.update_tensor_descriptor %desc set_bounds = [%n, %n] : !desc
    %load = amdg.async_tdm_copy_global_to_local %moved into %buffer, barrier = %bar {warp_used_hint = 3 : i32} : !desc, !barrier -> !buffer
    %fused = amdg.async_tdm_fused_copy_global_to_local %desc, %moved into %buffer, %buffer {warp_used_hints = array<i32: 3, 12>} : !desc, !desc -> !buffer, !buffer
    %store = amdg.async_tdm_copy_local_to_global %desc from %buffer : !buffer -> !desc
    %gather = amdg.async_tdm_gather %desc[%rows] to %buffer : tensor<32xi32, #whole>, !buffer -> !desc
    %scatter = amdg.async_tdm_scatter %desc[%rows] from %buffer, barrier = %bar : tensor<32xi32, #whole>, !buffer, !barrier -> !desc
    amdg.tdm_prefetch %desc[%n, %n], %flag, speculative = true : !desc
    %ops = amdg.async_tdm_wait %load, %store {num = 1 : i32}
    %instructions = amdg.async_tdm_intrinsic_wait {count = 0 : i32}
    tt.return
  }
  tt.func @synchronization(%bar: !barrier, %flag: i1) {
    amdg.init_barrier %bar, 4 : !barrier
    %phase = amdg.arrive_barrier %bar, 1 : !barrier -> i32
    amdg.wait_barrier %bar, %phase : !barrier
    amdg.async_copy_mbarrier_arrive %bar : !barrier
    amdg.cond_barrier %flag
    tt.return
  }
  tt.func @registers(%x: !tile, %squares: tensor<32x16xf16, #squares>, %packed: !ttg.memdesc<32x128xi8, #columns, #smem>) {
    %half = amdg.extract_slice %x [16, 0] : !tile to tensor<16x64xf32, #rows>
    %twice = amdg.concat %half, %half : tensor<16x64xf32, #rows>, tensor<16x64xf32, #rows> -> !tile
    %turned = amdg.in_thread_transpose %squares : tensor<32x16xf16, #squares> -> tensor<32x16xf16, #turned>
    %repacked = amdg.local_load_packed_transposed %packed : !ttg.memdesc<32x128xi8, #columns, #smem> -> tensor<64x64xi8, #lhs>
    tt.return
  }
  tt.func @scaled(%fp4: !bytes, %scale: tensor<32x4xi8, #scales>, %each: tensor<32x128xi8, #wide>) {
    %from4 = amdg.scaled_upcast_fp4 %fp4 scale %each {axis = 1 : i32} : !bytes, tensor<32x128xi8, #wide> -> tensor<32x128xbf16, #wide>
    %to4 = amdg.scaled_downcast_fp4 %from4 scale %scale {axis = 1 : i32} : tensor<32x128xbf16, #wide>, tensor<32x4xi8, #scales> -> !bytes
    %to8 = amdg.scaled_downcast_fp8 %from4 scale %scale {axis = 1 : i32} : tensor<32x128xbf16, #wide>, tensor<32x4xi8, #scales> -> tensor<32x128xf8E4M3FN, #wide>
    %from8 = amdg.scaled_upcast_fp8 %to8 scale %each : tensor<32x128xf8E4M3FN, #wide>, tensor<32x128xi8, #wide> -> tensor<32x128xbf16, #wide>
    tt.return
  }
}
