// RUN: ROUNDTRIP
// RUN: FileCheck %s < %t.generic

#rows = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#mma = #ttg.amd_wmma<{version = 3, isTranspose = true, ctaLayout = {warp = [[0, 1], [1, 0]]}, instrShape = [16, 16, 32]}>
#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#turned = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0, 1]}>
#flat = #ttg.shared_linear<{offset = [[1], [2], [4], [8], [16], [32], [64], [128], [256], [512], [1024]]}, alignment = 16>
#split = #ttg.partitioned_shared<{numPartitions = 2, numGroups = 2, partitionDim = 0, partitionLayout = #plain}>
#wide = #ttg.blocked<{sizePerThread = [1, 16], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#smem = #ttg.shared_memory
!tile = tensor<32x64xf16, #rows>
!places = tensor<32x64xi32, #rows>
!mask = tensor<32x64xi1, #rows>
!buffer = !ttg.memdesc<32x64xf16, #plain, #smem, mutable>
!ring = !ttg.memdesc<3x32x64xf16, #plain, #smem, mutable>
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
  tt.func @memory(%x: !tile, %at: !places, %m: !mask, %p: tensor<32x64x!tt.ptr<f16>, #rows>) {
    %fixed = ttg.local_alloc %x {alignment = 128 : i32} : (!tile) -> !ttg.memdesc<32x64xf16, #plain, #smem>
    %buffer = ttg.local_alloc : () -> !buffer
    ttg.local_store %x, %buffer : !tile -> !buffer
    // CHECK: "ttg.async_copy_global_to_local"(%p, %buffer, %x) <{contiguity = 8 : i32, operandSegmentSizes = array<i32: 1, 1, 0, 1>}>
    %copy = ttg.async_copy_global_to_local %p, %buffer other %x {contiguity = 8 : i32} : tensor<32x64x!tt.ptr<f16>, #rows> -> <32x64xf16, #plain, #smem, mutable>
    %empty = ttg.async_commit_group
    %group = ttg.async_commit_group tokens %copy, %empty
    %done = ttg.async_wait %group {num = 0 : i32}
    %y = ttg.local_load %buffer token %done : !buffer -> !tile
    %picked = ttg.local_gather %buffer[%at] {axis = 0 : i32} : !buffer, !places -> !tile
    ttg.local_scatter %buffer[%at], %x token %done {axis = 1 : i32} : !buffer, !places, !tile
    %old = ttg.local_atomic_scatter_rmw fadd, %buffer[%at], %x, %m {axis = 0 : i32} : (!buffer, !tile, !places, !mask) -> !tile
    ttg.local_dealloc %buffer : !buffer
    tt.return
  }
  tt.func @views(%ring: !ring, %i: i32, %bands: !ttg.memdesc<64x64xf16, #split, #smem>) {
    %two = ttg.memdesc_subslice %ring[1, 0, 0] : !ring -> !ttg.memdesc<2x32x64xf16, #plain, #smem, mutable, 3x32x64>
    %slot = ttg.memdesc_index %ring[%i] : !ring -> !buffer
    // CHECK: "ttg.memdesc_subslice"(%slot) <{offsets = array<i32: 16, 0>}>
    %half = ttg.memdesc_subslice %slot[16, 0] : !buffer -> !ttg.memdesc<16x64xf16, #plain, #smem, mutable, 32x64>
    %turned = ttg.memdesc_trans %slot {order = array<i32: 1, 0>} : !buffer -> !ttg.memdesc<64x32xf16, #turned, #smem, mutable>
    %flat = ttg.memdesc_reshape %slot : !buffer -> !ttg.memdesc<2048xf16, #flat, #smem, mutable>
    %wider = ttg.memdesc_reshape %bands : !ttg.memdesc<64x64xf16, #split, #smem> -> !ttg.memdesc<32x128xf16, #split, #smem>
    %words = ttg.memdesc_reinterpret %slot : !buffer -> !ttg.memdesc<32x32xi32, #plain, #smem, mutable>
    tt.return
  }
  tt.func @registers(%x: !tile, %packed: tensor<32x64xi8, #rows>, %i: i32, %buffer: !buffer) {
    %moved = ttg.convert_layout %x : !tile -> tensor<32x64xf16, #mma>
    %unpacked = ttg.fp4_to_fp %packed {axis = 1 : i32} : tensor<32x64xi8, #rows> -> tensor<32x128xbf16, #wide>
    // CHECK: "ttg.barrier"() <{addrSpace = 5 : i32}>
    ttg.barrier local|global_write
    ttg.barrier none
    ttg.barrier all
    %warp = ttg.warp_id
    %scratch = ttg.global_scratch_alloc {alignment = 8 : i32, nbytes = 64 : i32} : !tt.ptr<i8>
    %live = ttg.predicate_stage %i, %i, %i maxStage 2 stage 1 : i32 -> i1
    %word = ttg.inline_asm "ds_load_b32 $0, $1" {constraints = "=v,v", pure = false} %buffer : (!buffer) -> i32
    %masked = "ttg.mask"(%live) ({
      ttg.mask.return %i : i32
    }) : (i1) -> i32
    tt.return
  }
  tt.func @specialized(%buffer: !buffer, %n: i32) {
    // CHECK: "ttg.warp_specialize"() <{partitionNumWarps = array<i32: 1, 2>, requestedRegisters = array<i32: 24, 40>}>
    // CHECK: "ttg.warp_specialize.partitions"(%buffer) ({
    %result = ttg.warp_specialize(%buffer) attributes {requestedRegisters = array<i32: 24, 40>}
    default {
      ttg.warp_yield %n : i32
    }
    partition0(%own: !buffer) num_warps(1) {
      ttg.warp_return
    }
    partition1(%own: !buffer) num_warps(2) {
      ttg.warp_return
    } : (!buffer) -> i32
    tt.return
  }
}
