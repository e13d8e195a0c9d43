// RUN: gfxlds-opt %s -p lds-pipeline --no-locations | FileCheck %s
// RUN: gfxlds-opt %s --allocate-lds --select-lds-instructions=transposed-loads=false --lower-to-isa --no-locations | FileCheck %s --check-prefix=OFF

// Which loads are transposed. The counts are Triton 3.9.0's; a differential test asks it again.

// OFF-LABEL: @f16_a_m_contiguous
// OFF-COUNT-128: gfx1250.ds_load_u16
// OFF-NOT: gfx1250.ds_load
// OFF-LABEL: @f16_b_n_contiguous
// OFF-NOT: gfx1250.ds_load_tr

#k32 = #ttg.amd_wmma<{version = 3, isTranspose = true, ctaLayout = {warp = [[0, 1], [1, 0]]}, instrShape = [16, 16, 32]}>
#k64 = #ttg.amd_wmma<{version = 3, isTranspose = true, ctaLayout = {warp = [[0, 1], [1, 0]]}, instrShape = [16, 16, 64]}>
#k128 = #ttg.amd_wmma<{version = 3, isTranspose = true, ctaLayout = {warp = [[0, 1], [1, 0]]}, instrShape = [16, 16, 128]}>
#a16 = #ttg.dot_op<{opIdx = 0, parent = #k32, kWidth = 8}>
#b16 = #ttg.dot_op<{opIdx = 1, parent = #k32, kWidth = 8}>
#a8 = #ttg.dot_op<{opIdx = 0, parent = #k128, kWidth = 16}>
#b8 = #ttg.dot_op<{opIdx = 1, parent = #k64, kWidth = 8}>
#in_order = #ttg.linear<{register = [[0, 1], [0, 2], [0, 4], [0, 8], [32, 0]], lane = [[1, 0], [2, 0], [4, 0], [8, 0], [16, 0]], warp = [[0, 0], [0, 0]], block = []}>
#scrambled = #ttg.linear<{register = [[0, 8], [16, 0], [0, 1], [32, 0], [0, 2]], lane = [[1, 0], [2, 0], [4, 0], [0, 4], [8, 0]], warp = [[0, 0], [0, 0]], block = []}>
#swapped = #ttg.linear<{register = [[0, 1], [0, 2], [0, 4], [0, 8], [32, 0]], lane = [[1, 0], [4, 0], [2, 0], [8, 0], [16, 0]], warp = [[0, 0], [0, 0]], block = []}>
#rows = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#columns = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0, 1]}>
#wide_pad = #ttg.padded_shared<[512:+16] {order = [0, 1], shape = [128, 64]}>
#narrow_pad = #ttg.padded_shared<[1:+4] {order = [0, 1], shape = [128, 64]}>
#top = #ttg.padded_shared<[512:+16] {order = [0, 1], shape = [64, 64]}>
#left = #ttg.padded_shared<[512:+16] {order = [0, 1], shape = [128, 32]}>
#split_m = #ttg.partitioned_shared<{numPartitions = 2, numGroups = 1, partitionDim = 0, partitionLayout = #top}>
#split_k = #ttg.partitioned_shared<{numPartitions = 2, numGroups = 1, partitionDim = 1, partitionLayout = #left}>
#smem = #ttg.shared_memory
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
  // CHECK-LABEL: @f16_a_m_contiguous
  // CHECK-COUNT-16: gfx1250.ds_load_tr16_b128 %
  // CHECK-NOT: gfx1250.ds_load
  tt.func public @f16_a_m_contiguous(%tile: !ttg.memdesc<128x64xf16, #columns, #smem, mutable>, %out: tensor<128x64x!tt.ptr<f16>, #a16>) {
    %0 = ttg.local_load %tile : !ttg.memdesc<128x64xf16, #columns, #smem, mutable> -> tensor<128x64xf16, #a16>
    tt.store %out, %0 : tensor<128x64x!tt.ptr<f16>, #a16>
    tt.return
  }

  // CHECK-LABEL: @f16_b_n_contiguous
  // CHECK-COUNT-16: gfx1250.ds_load_tr16_b128 %
  // CHECK-NOT: gfx1250.ds_load
  tt.func public @f16_b_n_contiguous(%tile: !ttg.memdesc<64x128xf16, #rows, #smem, mutable>, %out: tensor<64x128x!tt.ptr<f16>, #b16>) {
    %0 = ttg.local_load %tile : !ttg.memdesc<64x128xf16, #rows, #smem, mutable> -> tensor<64x128xf16, #b16>
    tt.store %out, %0 : tensor<64x128x!tt.ptr<f16>, #b16>
    tt.return
  }

  // CHECK-LABEL: @f16_a_k_contiguous
  // CHECK-COUNT-16: gfx1250.ds_load_b128 %
  // CHECK-NOT: gfx1250.ds_load
  tt.func public @f16_a_k_contiguous(%tile: !ttg.memdesc<128x64xf16, #rows, #smem, mutable>, %out: tensor<128x64x!tt.ptr<f16>, #a16>) {
    %0 = ttg.local_load %tile : !ttg.memdesc<128x64xf16, #rows, #smem, mutable> -> tensor<128x64xf16, #a16>
    tt.store %out, %0 : tensor<128x64x!tt.ptr<f16>, #a16>
    tt.return
  }

  // The instruction's K is twice the tile's, and Triton loads the copies too.
  // CHECK-LABEL: @i8_a_m_contiguous
  // CHECK-COUNT-32: gfx1250.ds_load_tr8_b64 %
  // CHECK-NOT: gfx1250.ds_load
  tt.func public @i8_a_m_contiguous(%tile: !ttg.memdesc<128x64xi8, #columns, #smem, mutable>, %out: tensor<128x64x!tt.ptr<i8>, #a8>) {
    %0 = ttg.local_load %tile : !ttg.memdesc<128x64xi8, #columns, #smem, mutable> -> tensor<128x64xi8, #a8>
    tt.store %out, %0 : tensor<128x64x!tt.ptr<i8>, #a8>
    tt.return
  }

  // CHECK-LABEL: @i8_b_n_contiguous
  // CHECK-COUNT-16: gfx1250.ds_load_tr8_b64 %
  // CHECK-NOT: gfx1250.ds_load
  tt.func public @i8_b_n_contiguous(%tile: !ttg.memdesc<64x128xi8, #rows, #smem, mutable>, %out: tensor<64x128x!tt.ptr<i8>, #b8>) {
    %0 = ttg.local_load %tile : !ttg.memdesc<64x128xi8, #rows, #smem, mutable> -> tensor<64x128xi8, #b8>
    tt.store %out, %0 : tensor<64x128x!tt.ptr<i8>, #b8>
    tt.return
  }

  // CHECK-LABEL: @i8_a_k_contiguous
  // CHECK-COUNT-8: gfx1250.ds_load_b128 %
  // CHECK-NOT: gfx1250.ds_load
  tt.func public @i8_a_k_contiguous(%tile: !ttg.memdesc<128x64xi8, #rows, #smem, mutable>, %out: tensor<128x64x!tt.ptr<i8>, #a8>) {
    %0 = ttg.local_load %tile : !ttg.memdesc<128x64xi8, #rows, #smem, mutable> -> tensor<128x64xi8, #a8>
    tt.store %out, %0 : tensor<128x64x!tt.ptr<i8>, #a8>
    tt.return
  }

  // CHECK-LABEL: @i8_b_k_contiguous
  // CHECK-COUNT-16: gfx1250.ds_load_b64 %
  // CHECK-NOT: gfx1250.ds_load
  tt.func public @i8_b_k_contiguous(%tile: !ttg.memdesc<64x128xi8, #columns, #smem, mutable>, %out: tensor<64x128x!tt.ptr<i8>, #b8>) {
    %0 = ttg.local_load %tile : !ttg.memdesc<64x128xi8, #columns, #smem, mutable> -> tensor<64x128xi8, #b8>
    tt.store %out, %0 : tensor<64x128x!tt.ptr<i8>, #b8>
    tt.return
  }

  // CHECK-LABEL: @lanes_in_order
  // CHECK-COUNT-4: gfx1250.ds_load_tr16_b128 %
  // CHECK-NOT: gfx1250.ds_load
  tt.func public @lanes_in_order(%tile: !ttg.memdesc<64x16xbf16, #columns, #smem, mutable>, %out: tensor<64x16x!tt.ptr<bf16>, #in_order>) {
    %0 = ttg.local_load %tile : !ttg.memdesc<64x16xbf16, #columns, #smem, mutable> -> tensor<64x16xbf16, #in_order>
    tt.store %out, %0 : tensor<64x16x!tt.ptr<bf16>, #in_order>
    tt.return
  }

  // Only the first three lane bases are constrained.
  // CHECK-LABEL: @later_bases_scrambled
  // CHECK-COUNT-4: gfx1250.ds_load_tr16_b128 %
  // CHECK-NOT: gfx1250.ds_load
  tt.func public @later_bases_scrambled(%tile: !ttg.memdesc<64x16xbf16, #columns, #smem, mutable>, %out: tensor<64x16x!tt.ptr<bf16>, #scrambled>) {
    %0 = ttg.local_load %tile : !ttg.memdesc<64x16xbf16, #columns, #smem, mutable> -> tensor<64x16xbf16, #scrambled>
    tt.store %out, %0 : tensor<64x16x!tt.ptr<bf16>, #scrambled>
    tt.return
  }

  // CHECK-LABEL: @lane_bases_swapped
  // CHECK-COUNT-32: gfx1250.ds_load_u16 %
  // CHECK-NOT: gfx1250.ds_load
  tt.func public @lane_bases_swapped(%tile: !ttg.memdesc<64x16xbf16, #columns, #smem, mutable>, %out: tensor<64x16x!tt.ptr<bf16>, #swapped>) {
    %0 = ttg.local_load %tile : !ttg.memdesc<64x16xbf16, #columns, #smem, mutable> -> tensor<64x16xbf16, #swapped>
    tt.store %out, %0 : tensor<64x16x!tt.ptr<bf16>, #swapped>
    tt.return
  }

  // CHECK-LABEL: @pad_beyond_a_read
  // CHECK-COUNT-16: gfx1250.ds_load_tr16_b128 %
  // CHECK-NOT: gfx1250.ds_load
  tt.func public @pad_beyond_a_read(%tile: !ttg.memdesc<128x64xf16, #wide_pad, #smem, mutable>, %out: tensor<128x64x!tt.ptr<f16>, #a16>) {
    %0 = ttg.local_load %tile : !ttg.memdesc<128x64xf16, #wide_pad, #smem, mutable> -> tensor<128x64xf16, #a16>
    tt.store %out, %0 : tensor<128x64x!tt.ptr<f16>, #a16>
    tt.return
  }

  // CHECK-LABEL: @pad_inside_a_read
  // CHECK-COUNT-128: gfx1250.ds_load_u16 %
  // CHECK-NOT: gfx1250.ds_load
  tt.func public @pad_inside_a_read(%tile: !ttg.memdesc<128x64xf16, #narrow_pad, #smem, mutable>, %out: tensor<128x64x!tt.ptr<f16>, #a16>) {
    %0 = ttg.local_load %tile : !ttg.memdesc<128x64xf16, #narrow_pad, #smem, mutable> -> tensor<128x64xf16, #a16>
    tt.store %out, %0 : tensor<128x64x!tt.ptr<f16>, #a16>
    tt.return
  }

  // CHECK-LABEL: @partitioned_along_m
  // CHECK: %[[BASE:.*]]:2 = gfx1250.s_unpack
  // CHECK-DAG: %[[P0:.*]] = gfx1250.v_add_nc_u32 %[[BASE]]#0,
  // CHECK-DAG: %[[P1:.*]] = gfx1250.v_add_nc_u32 %[[BASE]]#1,
  // CHECK: gfx1250.ds_load_tr16_b128 %[[P0]] offset
  // CHECK-NEXT: gfx1250.ds_load_tr16_b128 %[[P0]] offset
  // CHECK-NEXT: gfx1250.ds_load_tr16_b128 %[[P0]] offset
  // CHECK-NEXT: gfx1250.ds_load_tr16_b128 %[[P0]] offset
  // CHECK-NEXT: gfx1250.ds_load_tr16_b128 %[[P0]] offset
  // CHECK-NEXT: gfx1250.ds_load_tr16_b128 %[[P0]] offset
  // CHECK-NEXT: gfx1250.ds_load_tr16_b128 %[[P0]] offset
  // CHECK-NEXT: gfx1250.ds_load_tr16_b128 %[[P0]] offset
  // CHECK-NEXT: gfx1250.ds_load_tr16_b128 %[[P1]] offset
  // CHECK-NEXT: gfx1250.ds_load_tr16_b128 %[[P1]] offset
  // CHECK-NEXT: gfx1250.ds_load_tr16_b128 %[[P1]] offset
  // CHECK-NEXT: gfx1250.ds_load_tr16_b128 %[[P1]] offset
  // CHECK-NEXT: gfx1250.ds_load_tr16_b128 %[[P1]] offset
  // CHECK-NEXT: gfx1250.ds_load_tr16_b128 %[[P1]] offset
  // CHECK-NEXT: gfx1250.ds_load_tr16_b128 %[[P1]] offset
  // CHECK-NEXT: gfx1250.ds_load_tr16_b128 %[[P1]] offset
  // CHECK-NOT: gfx1250.ds_load
  tt.func public @partitioned_along_m(%tile: !ttg.memdesc<128x64xf16, #split_m, #smem, mutable>, %out: tensor<128x64x!tt.ptr<f16>, #a16>) {
    %0 = ttg.local_load %tile : !ttg.memdesc<128x64xf16, #split_m, #smem, mutable> -> tensor<128x64xf16, #a16>
    tt.store %out, %0 : tensor<128x64x!tt.ptr<f16>, #a16>
    tt.return
  }

  // CHECK-LABEL: @partitioned_along_k
  // CHECK: %[[BASE:.*]]:2 = gfx1250.s_unpack
  // CHECK-DAG: %[[P0:.*]] = gfx1250.v_add_nc_u32 %[[BASE]]#0,
  // CHECK-DAG: %[[P1:.*]] = gfx1250.v_add_nc_u32 %[[BASE]]#1,
  // CHECK: gfx1250.ds_load_tr16_b128 %[[P0]] offset
  // CHECK-NEXT: gfx1250.ds_load_tr16_b128 %[[P0]] offset
  // CHECK-NEXT: gfx1250.ds_load_tr16_b128 %[[P1]] offset
  // CHECK-NEXT: gfx1250.ds_load_tr16_b128 %[[P1]] offset
  // CHECK-NEXT: gfx1250.ds_load_tr16_b128 %[[P0]] offset
  // CHECK-NEXT: gfx1250.ds_load_tr16_b128 %[[P0]] offset
  // CHECK-NEXT: gfx1250.ds_load_tr16_b128 %[[P1]] offset
  // CHECK-NEXT: gfx1250.ds_load_tr16_b128 %[[P1]] offset
  // CHECK-NEXT: gfx1250.ds_load_tr16_b128 %[[P0]] offset
  // CHECK-NEXT: gfx1250.ds_load_tr16_b128 %[[P0]] offset
  // CHECK-NEXT: gfx1250.ds_load_tr16_b128 %[[P1]] offset
  // CHECK-NEXT: gfx1250.ds_load_tr16_b128 %[[P1]] offset
  // CHECK-NEXT: gfx1250.ds_load_tr16_b128 %[[P0]] offset
  // CHECK-NEXT: gfx1250.ds_load_tr16_b128 %[[P0]] offset
  // CHECK-NEXT: gfx1250.ds_load_tr16_b128 %[[P1]] offset
  // CHECK-NEXT: gfx1250.ds_load_tr16_b128 %[[P1]] offset
  // CHECK-NOT: gfx1250.ds_load
  tt.func public @partitioned_along_k(%tile: !ttg.memdesc<128x64xf16, #split_k, #smem, mutable>, %out: tensor<128x64x!tt.ptr<f16>, #a16>) {
    %0 = ttg.local_load %tile : !ttg.memdesc<128x64xf16, #split_k, #smem, mutable> -> tensor<128x64xf16, #a16>
    tt.store %out, %0 : tensor<128x64x!tt.ptr<f16>, #a16>
    tt.return
  }
}
