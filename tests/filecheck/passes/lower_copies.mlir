// RUN: gfxlds-opt %s -p lds-pipeline --no-locations | FileCheck %s
// RUN: gfxlds-opt %s -p lds-pipeline --print-op-generic | gfxlds-opt --no-locations | FileCheck %s
// RUN: gfxlds-opt %s --allocate-lds --select-lds-instructions | gfxlds-opt --lower-to-isa --no-locations | FileCheck %s
// RUN: gfxlds-opt %s --allocate-lds | not gfxlds-opt --lower-to-isa 2>&1 | FileCheck %s --check-prefix=UNSELECTED

// UNSELECTED: run select-lds-instructions first

#regs = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#rows = #ttg.slice<{dim = 1, parent = #ttg.blocked<{sizePerThread = [16, 1], threadsPerWarp = [1, 32], warpsPerCTA = [4, 1], order = [1, 0]}>}>
#padded = #ttg.padded_shared<[64:+8] {order = [1, 0], shape = [64, 64]}>
#pieces = #ttg.partitioned_shared<{numPartitions = 2, numGroups = 4, partitionDim = 0, partitionLayout = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>}>
!tile = !ttg.memdesc<64x64xf16, #padded, #ttg.shared_memory, mutable>
!left = !ttg.memdesc<64x32xf16, #padded, #ttg.shared_memory, mutable, 64x64>
!pieces = !ttg.memdesc<64x64xf16, #pieces, #ttg.shared_memory, mutable>
!barrier = !ttg.memdesc<1xi64, #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>, #ttg.shared_memory, mutable>
!counts = !ttg.memdesc<4x64xi32, #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>, #ttg.shared_memory, mutable>
!desc = !tt.tensordesc<64x64xf16, #padded>
!pointers = tensor<64x64x!tt.ptr<f16>, #regs>

// Eight pieces on four warps take two instructions, and the wait counts both.
// CHECK-LABEL: @pieces
// CHECK-NOT: barrier:
// CHECK: gfx1250.tensor_load_to_lds
// CHECK: gfx1250.describe_tile {{.*}} shape:[8, 64] barrier:
// CHECK-NEXT: gfx1250.tensor_load_to_lds
// CHECK-NEXT: gfx1250.s_wait_tensorcnt 2
tt.func @pieces(%d: !tt.tensordesc<64x64xf16, #pieces>, %m: !pieces, %b: !barrier) {
  %0 = amdg.async_tdm_copy_global_to_local %d into %m, barrier = %b : !tt.tensordesc<64x64xf16, #pieces>, !barrier -> !pieces
  %1 = amdg.async_tdm_wait {num = 1 : i32}
  tt.return
}

// The pad rule also skips the other half of each row.
// CHECK-LABEL: @half_rows
// CHECK: gfx1250.describe_tile {{.*}} shape:[16, 32] pad:[64, 80]
// CHECK-NEXT: gfx1250.tensor_load_to_lds
// CHECK-NEXT: tt.return
tt.func @half_rows(%d: !tt.tensordesc<64x32xf16, #padded>, %m: !tile) {
  %right = ttg.memdesc_subslice %m[0, 32] : !tile -> !left
  %0 = amdg.async_tdm_copy_global_to_local %d into %right : !tt.tensordesc<64x32xf16, #padded> -> !left
  tt.return
}

// CHECK-LABEL: @fused
// CHECK: %[[FIRST:.*]] = gfx1250.describe_tile {{.*}} shape:[32, 64] pad:[128, 16] idle:
// CHECK: %[[SECOND:.*]] = gfx1250.describe_tile {{.*}} shape:[32, 64] pad:[128, 16] idle:
// CHECK-NEXT: gfx1250.tensor_load_to_lds %[[FIRST]], %[[SECOND]]
// CHECK-NEXT: tt.return
tt.func @fused(%d: !desc, %a: !tile, %b: !tile) {
  %0 = amdg.async_tdm_fused_copy_global_to_local %d, %d into %a, %b {warp_used_hints = array<i32: 3, 12>} : !desc, !desc -> !tile, !tile
  tt.return
}

// Sixteen rows a warp, eight 32-bit indices an instruction.
// CHECK-LABEL: @scatter
// CHECK: shape:[8, 64] pad:[128, 16] rows:%{{.*}} index_bits:32
// CHECK-COUNT-2: gfx1250.tensor_store_from_lds
// CHECK-NOT: gfx1250.tensor_store_from_lds
tt.func @scatter(%d: !desc, %rows: tensor<64xi32, #rows>, %m: !tile) {
  %0 = amdg.async_tdm_scatter %d[%rows] from %m : tensor<64xi32, #rows>, !tile -> !desc
  tt.return
}

// CHECK-LABEL: @async
// CHECK-COUNT-4: gfx1250.global_load_async_to_lds_b128
// CHECK-NOT: gfx1250.global_load_async_to_lds
// CHECK-COUNT-4: gfx1250.ds_store_b128
// CHECK-NOT: gfx1250.ds_store
// CHECK: gfx1250.s_wait_asynccnt 4
// CHECK-COUNT-8: gfx1250.global_store_async_from_lds_b64
// CHECK-NOT: gfx1250.global_store_async_from_lds
tt.func @async(%p: !pointers, %on: tensor<64x64xi1, #regs>, %x: tensor<64x64xf16, #regs>, %m: !tile) {
  %0 = ttg.async_copy_global_to_local %p, %m mask %on other %x {contiguity = 8 : i32} : !pointers -> !tile
  %1 = ttg.async_commit_group tokens %0
  %2 = ttg.async_wait {num = 1 : i32}
  %3 = amdg.async_copy_local_to_global %m, %p {contiguity = 4 : i32} : !tile -> !pointers
  tt.return
}

// CHECK-LABEL: @barrier
// CHECK: %[[STATE:.*]] = gfx1250.v_mov_b64 12884901891
// CHECK: gfx1250.ds_store_b64 %{{.*}}, %[[STATE]]
// CHECK: gfx1250.ds_atomic_async_barrier_arrive_b64
// CHECK: %[[PARITY:.*]] = gfx1250.ds_atomic_barrier_arrive_rtn_b64 %{{.*}}, 2
// CHECK: gfx1250.poll_barrier %{{.*}}, %[[PARITY]]
tt.func @barrier(%b: !barrier) {
  amdg.init_barrier %b, 4 : !barrier
  amdg.async_copy_mbarrier_arrive %b : !barrier
  %0 = amdg.arrive_barrier %b, 2 : !barrier -> i32
  amdg.wait_barrier %b, %0 : !barrier
  tt.return
}

// An update whose old value goes unused does not return it.
// CHECK-LABEL: @atomic
// CHECK: gfx1250.bounded %{{.*}} below:4
// CHECK-COUNT-8: gfx1250.ds_max_u32
// CHECK-NOT: gfx1250.ds_max
tt.func @atomic(%i: tensor<16x64xi32, #regs>, %m: !counts) {
  %0 = ttg.local_atomic_scatter_rmw umax, %m[%i], %i {axis = 0 : i32} : (!counts, tensor<16x64xi32, #regs>, tensor<16x64xi32, #regs>) -> tensor<16x64xi32, #regs>
  tt.return
}
