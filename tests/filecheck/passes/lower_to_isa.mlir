// RUN: gfxlds-opt %s -p lds-pipeline --no-locations | FileCheck %s
// Printing and parsing between the passes changes nothing.
// RUN: gfxlds-opt %s --allocate-lds | gfxlds-opt --select-lds-instructions | gfxlds-opt --insert-lds-barriers | gfxlds-opt --lower-to-isa | gfxlds-opt --print-op-generic | gfxlds-opt --no-locations | FileCheck %s
// RUN: gfxlds-opt %s -p lds-pipeline | FileCheck %s --check-prefix=GONE
// The file has an unknown op.
// RUN: gfxlds verify %s --allow-unknown

// GONE-NOT: ttg.local_
// GONE-NOT: ttg.memdesc_
// GONE-DAG: = loc("kernel.py":7:3)

#regs = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#padded = #ttg.padded_shared<[64:+8] {order = [1, 0], shape = [32, 64]}>
#smem = #ttg.shared_memory
#piece = #ttg.padded_shared<[64:+8] {order = [1, 0], shape = [4, 64]}>
#split = #ttg.partitioned_shared<{numPartitions = 2, numGroups = 4, partitionDim = 0, partitionLayout = #piece}>
#uneven = #ttg.padded_shared<[4096:+8] {order = [1, 0], shape = [32, 64]}>
#columns = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0, 1]}>
#across = #ttg.blocked<{sizePerThread = [8, 1], threadsPerWarp = [4, 8], warpsPerCTA = [1, 4], order = [0, 1]}>
#flat = #ttg.shared_linear<{offset = [[0, 1], [0, 2], [0, 4], [0, 8], [0, 16], [0, 32], [0, 64], [1, 0], [2, 0], [4, 0], [8, 0]]}, alignment = 16>
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
  // Rows 16 to 31 are one immediate away: 16 rows of 64 + 8 elements.
  // CHECK-LABEL: @store_then_load
  // CHECK: gfx1250.lane_id
  // CHECK: gfx1250.lds_reserve offset:0 size:4592
  // CHECK-NEXT: %[[DATA:.*]]:2 = gfx1250.from_tensor %x elements:8 registers:[1, 2, 4, 8]
  // CHECK-NEXT: gfx1250.ds_store_b128 %[[AT:.*]], %[[DATA]]#0 offset:0
  // CHECK-NEXT: gfx1250.ds_store_b128 %[[AT]], %[[DATA]]#1 offset:2304
  // CHECK-NEXT: gfx1250.s_wait_dscnt 0
  // CHECK-NEXT: gfx1250.s_barrier
  // CHECK-NEXT: %[[LOW:.*]] = gfx1250.ds_load_b128 %[[AT]] offset:0
  // CHECK-NEXT: %[[HIGH:.*]] = gfx1250.ds_load_b128 %[[AT]] offset:2304
  // CHECK-NEXT: gfx1250.s_wait_dscnt 0
  // CHECK-NEXT: %[[Y:.*]] = gfx1250.to_tensor %[[LOW]], %[[HIGH]]
  // CHECK-NEXT: tt.return %[[Y]]
  tt.func @store_then_load(%x: tensor<32x64xf16, #regs>) -> tensor<32x64xf16, #regs> {
    %tile = ttg.local_alloc %x : (tensor<32x64xf16, #regs>) -> !ttg.memdesc<32x64xf16, #padded, #smem, mutable>
    %y = ttg.local_load %tile : !ttg.memdesc<32x64xf16, #padded, #smem, mutable> -> tensor<32x64xf16, #regs> loc("kernel.py":7:3)
    ttg.local_dealloc %tile : !ttg.memdesc<32x64xf16, #padded, #smem, mutable>
    tt.return %y : tensor<32x64xf16, #regs>
  }

  // In the loop, one multiplication and one addition serve every store.
  // CHECK-LABEL: @ring
  // CHECK: scf.for %[[SLOT:.*]] = %c0
  // CHECK-NEXT: %[[STEP:.*]] = gfx1250.s_mul_i32 %[[SLOT]], 4608
  // CHECK-NEXT: %[[AT:.*]] = gfx1250.v_add_nc_u32 %[[STEP]],
  // CHECK-NEXT: gfx1250.s_barrier
  // CHECK-NEXT: gfx1250.from_tensor
  // CHECK-COUNT-2: gfx1250.ds_store_b128 %[[AT]],
  // CHECK-NOT: gfx1250.{{ds|v}}_
  tt.func @ring(%x: tensor<32x64xf16, #regs>, %n: i32) {
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %c2 = arith.constant 2 : i32
    %slots = arith.minsi %n, %c2 : i32
    %ring = ttg.local_alloc : () -> !ttg.memdesc<3x32x64xf16, #padded, #smem, mutable>
    scf.for %i = %c0 to %slots step %c1 : i32 {
      %tile = ttg.memdesc_index %ring[%i] : !ttg.memdesc<3x32x64xf16, #padded, #smem, mutable> -> !ttg.memdesc<32x64xf16, #padded, #smem, mutable>
      ttg.local_store %x, %tile : tensor<32x64xf16, #regs> -> !ttg.memdesc<32x64xf16, #padded, #smem, mutable>
    }
    tt.return
  }

  // The warp picks its base pointer once, ahead of the loop.
  // CHECK-LABEL: @partitioned_ring
  // CHECK: gfx1250.s_lshl_b32 %{{.*}}, 16
  // CHECK: scf.for %[[SLOT:.*]] = %c0
  // CHECK-NEXT: %[[STEP:.*]] = gfx1250.s_mul_i32 %[[SLOT]], 2304
  // CHECK-NEXT: gfx1250.v_add_nc_u32 %[[STEP]],
  // CHECK-NOT: gfx1250.v_
  tt.func @partitioned_ring(%x: tensor<32x64xf16, #regs>, %n: i32) {
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %c2 = arith.constant 2 : i32
    %slots = arith.minsi %n, %c2 : i32
    %ring = ttg.local_alloc : () -> !ttg.memdesc<2x32x64xf16, #split, #smem, mutable>
    scf.for %i = %c0 to %slots step %c1 : i32 {
      %tile = ttg.memdesc_index %ring[%i] : !ttg.memdesc<2x32x64xf16, #split, #smem, mutable> -> !ttg.memdesc<32x64xf16, #split, #smem, mutable>
      ttg.local_store %x, %tile : tensor<32x64xf16, #regs> -> !ttg.memdesc<32x64xf16, #split, #smem, mutable>
    }
    tt.return
  }

  // A pad follows every second slot, so the stride is not a constant.
  // CHECK-LABEL: @uneven_ring
  // CHECK: %[[ELEMENTS:.*]] = gfx1250.s_lshl_b32 %slot, 11
  // CHECK-NEXT: gfx1250.s_lshr_b32 %[[ELEMENTS]], 12
  tt.func @uneven_ring(%x: tensor<32x64xf16, #regs>, %slot: i32) {
    %slots = arith.constant 3 : i32
    %in_range = arith.cmpi slt, %slot, %slots : i32
    llvm.intr.assume %in_range : i1
    %ring = ttg.local_alloc : () -> !ttg.memdesc<3x32x64xf16, #uneven, #smem, mutable>
    %tile = ttg.memdesc_index %ring[%slot] : !ttg.memdesc<3x32x64xf16, #uneven, #smem, mutable> -> !ttg.memdesc<32x64xf16, #uneven, #smem, mutable>
    ttg.local_store %x, %tile : tensor<32x64xf16, #regs> -> !ttg.memdesc<32x64xf16, #uneven, #smem, mutable>
    tt.return
  }

  // CHECK-LABEL: @subslice
  // CHECK: gfx1250.ds_store_b128 {{.*}} offset:2304
  // CHECK-NOT: gfx1250.ds_store
  tt.func @subslice(%x: tensor<16x64xf16, #regs>) {
    %tile = ttg.local_alloc : () -> !ttg.memdesc<32x64xf16, #padded, #smem, mutable>
    %lower = ttg.memdesc_subslice %tile[16, 0] : !ttg.memdesc<32x64xf16, #padded, #smem, mutable> -> !ttg.memdesc<16x64xf16, #padded, #smem, mutable, 32x64>
    ttg.local_store %x, %lower : tensor<16x64xf16, #regs> -> !ttg.memdesc<16x64xf16, #padded, #smem, mutable, 32x64>
    tt.return
  }

  // Renaming views cost nothing; reinterpreting a slice moves its origin into the base.
  // CHECK-LABEL: @renaming_views
  // CHECK: %[[MOVED:.*]] = gfx1250.v_add_nc_u32 2048,
  // CHECK: gfx1250.to_tensor {{.*}} -> tensor<64x32xf16
  // CHECK: gfx1250.to_tensor {{.*}} -> tensor<16x128xf16
  // CHECK: gfx1250.ds_load_b128 %[[MOVED]] offset:0
  // CHECK-NEXT: gfx1250.ds_load_b128 %[[MOVED]] offset:16
  // CHECK-NOT: gfx1250.ds_load
  tt.func @renaming_views() -> (tensor<64x32xf16, #across>, tensor<16x128xf16, #regs>, tensor<16x32xi32, #regs>) {
    %tile = ttg.local_alloc : () -> !ttg.memdesc<32x64xf16, #plain, #smem, mutable>
    %turned = ttg.memdesc_trans %tile {order = array<i32: 1, 0>} : !ttg.memdesc<32x64xf16, #plain, #smem, mutable> -> !ttg.memdesc<64x32xf16, #columns, #smem, mutable>
    %wide = ttg.memdesc_reshape %tile : !ttg.memdesc<32x64xf16, #plain, #smem, mutable> -> !ttg.memdesc<16x128xf16, #flat, #smem, mutable>
    %lower = ttg.memdesc_subslice %tile[16, 0] : !ttg.memdesc<32x64xf16, #plain, #smem, mutable> -> !ttg.memdesc<16x64xf16, #plain, #smem, mutable, 32x64>
    %words = ttg.memdesc_reinterpret %lower : !ttg.memdesc<16x64xf16, #plain, #smem, mutable, 32x64> -> !ttg.memdesc<16x32xi32, #plain, #smem, mutable>
    %0 = ttg.local_load %turned : !ttg.memdesc<64x32xf16, #columns, #smem, mutable> -> tensor<64x32xf16, #across>
    %1 = ttg.local_load %wide : !ttg.memdesc<16x128xf16, #flat, #smem, mutable> -> tensor<16x128xf16, #regs>
    %2 = ttg.local_load %words : !ttg.memdesc<16x32xi32, #plain, #smem, mutable> -> tensor<16x32xi32, #regs>
    tt.return %0, %1, %2 : tensor<64x32xf16, #across>, tensor<16x128xf16, #regs>, tensor<16x32xi32, #regs>
  }

  // A memdesc crosses control flow as its base pointer and, for a slice, its origin.
  // CHECK-LABEL: @carried_and_selected
  // CHECK: %[[PICKED:.*]] = arith.select %c, {{.*}} : !gfx1250.sgpr<2>
  // CHECK: scf.for {{.*}} iter_args(%[[NOW:[a-z_0-9]*]] = {{.*}}) -> (!gfx1250.sgpr<2>, !gfx1250.sgpr<2>)
  // CHECK: gfx1250.s_unpack %[[NOW]]
  // CHECK: gfx1250.ds_store_b128
  tt.func @carried_and_selected(%x: tensor<16x64xf16, #regs>, %c: i1, %n: i32) {
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %one = ttg.local_alloc : () -> !ttg.memdesc<32x64xf16, #padded, #smem, mutable>
    %other = ttg.local_alloc : () -> !ttg.memdesc<32x64xf16, #padded, #smem, mutable>
    %upper = ttg.memdesc_subslice %one[0, 0] : !ttg.memdesc<32x64xf16, #padded, #smem, mutable> -> !ttg.memdesc<16x64xf16, #padded, #smem, mutable, 32x64>
    %lower = ttg.memdesc_subslice %other[16, 0] : !ttg.memdesc<32x64xf16, #padded, #smem, mutable> -> !ttg.memdesc<16x64xf16, #padded, #smem, mutable, 32x64>
    %picked = arith.select %c, %upper, %lower : !ttg.memdesc<16x64xf16, #padded, #smem, mutable, 32x64>
    %last:2 = scf.for %i = %c0 to %n step %c1 iter_args(%now = %picked, %next = %lower) -> (!ttg.memdesc<16x64xf16, #padded, #smem, mutable, 32x64>, !ttg.memdesc<16x64xf16, #padded, #smem, mutable, 32x64>) : i32 {
      ttg.local_store %x, %now : tensor<16x64xf16, #regs> -> !ttg.memdesc<16x64xf16, #padded, #smem, mutable, 32x64>
      scf.yield %next, %now : !ttg.memdesc<16x64xf16, #padded, #smem, mutable, 32x64>, !ttg.memdesc<16x64xf16, #padded, #smem, mutable, 32x64>
    }
    tt.return
  }

  // CHECK-LABEL: @callee
  // CHECK-SAME: %given: !gfx1250.sgpr<1>
  // CHECK: gfx1250.frame_base
  tt.func private @callee(%x: tensor<32x64xf16, #regs>, %given: !ttg.memdesc<32x64xf16, #padded, #smem, mutable>) attributes {noinline = true} {
    %own = ttg.local_alloc %x : (tensor<32x64xf16, #regs>) -> !ttg.memdesc<32x64xf16, #padded, #smem, mutable>
    %y = ttg.local_load %own : !ttg.memdesc<32x64xf16, #padded, #smem, mutable> -> tensor<32x64xf16, #regs>
    ttg.local_store %y, %given : tensor<32x64xf16, #regs> -> !ttg.memdesc<32x64xf16, #padded, #smem, mutable>
    tt.return
  }

  // CHECK-LABEL: @caller
  // CHECK: %[[TILE:.*]] = gfx1250.s_pack
  // CHECK: tt.call @callee(%x, %[[TILE]])
  tt.func @caller(%x: tensor<32x64xf16, #regs>) {
    %tile = ttg.local_alloc : () -> !ttg.memdesc<32x64xf16, #padded, #smem, mutable>
    tt.call @callee(%x, %tile) : (tensor<32x64xf16, #regs>, !ttg.memdesc<32x64xf16, #padded, #smem, mutable>) -> ()
    tt.return
  }

  // CHECK-LABEL: @conversion
  // CHECK: gfx1250.lds_reserve
  // CHECK: gfx1250.ds_store_
  // CHECK: gfx1250.s_barrier
  // CHECK-NEXT: gfx1250.ds_load_
  // CHECK-NOT: ttg.convert_layout
  tt.func @conversion(%x: tensor<32x64xf16, #regs>) -> tensor<32x64xf16, #across> {
    %y = ttg.convert_layout %x : tensor<32x64xf16, #regs> -> tensor<32x64xf16, #across>
    tt.return %y : tensor<32x64xf16, #across>
  }

  // CHECK-LABEL: @unknown_user
  // CHECK: %[[TILE:.*]] = gfx1250.cast {{.*}} : !gfx1250.sgpr<1> -> !ttg.memdesc
  // CHECK-NEXT: "ttg.future_op"(%[[TILE]])
  tt.func @unknown_user() {
    %tile = ttg.local_alloc : () -> !ttg.memdesc<32x64xf16, #padded, #smem, mutable>
    "ttg.future_op"(%tile) : (!ttg.memdesc<32x64xf16, #padded, #smem, mutable>) -> ()
    tt.return
  }
}
