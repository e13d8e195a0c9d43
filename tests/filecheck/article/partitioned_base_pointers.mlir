// RUN: gfxlds-opt %s -p lds-pipeline --no-locations | FileCheck %s

// A partitioned buffer has one address register for each partition, and each load picks its
// register at compile time.

#k32 = #ttg.amd_wmma<{version = 3, isTranspose = true, ctaLayout = {warp = [[0, 1], [1, 0]]}, instrShape = [16, 16, 32]}>
#a16 = #ttg.dot_op<{opIdx = 0, parent = #k32, kWidth = 8}>
#top = #ttg.padded_shared<[512:+16] {order = [0, 1], shape = [64, 64]}>
#left = #ttg.padded_shared<[512:+16] {order = [0, 1], shape = [128, 32]}>
#split_m = #ttg.partitioned_shared<{numPartitions = 2, numGroups = 1, partitionDim = 0, partitionLayout = #top}>
#split_k = #ttg.partitioned_shared<{numPartitions = 2, numGroups = 1, partitionDim = 1, partitionLayout = #left}>
#smem = #ttg.shared_memory
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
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
