// RUN: gfxlds-opt %s -p cse,dce,allocate-lds --no-locations | FileCheck %s
// RUN: gfxlds-opt %s --cse --dce --allocate-lds --no-locations | FileCheck %s
// RUN: not gfxlds-opt %s -p licm 2>&1 | FileCheck %s --check-prefix=REFUSED

// REFUSED: xDSL's pass licm is not known to work on TTGIR; its cse and dce do

#regs = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
#shared = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
!tile = tensor<128xf32, #regs>
!pointers = tensor<128x!tt.ptr<f32>, #regs>
!buffer = !ttg.memdesc<128xf32, #shared, #ttg.shared_memory, mutable>

// CHECK-LABEL: @loads_merge_only_with_nothing_between
// CHECK-NEXT: %first = ttg.local_load
// CHECK-NEXT: ttg.barrier local
// CHECK-NEXT: %after_barrier = ttg.local_load
// CHECK-NEXT: ttg.async_wait
// CHECK-NEXT: %after_wait = ttg.local_load
// CHECK-NEXT: ttg.local_store %first,
// CHECK-NEXT: %after_store = ttg.local_load
// CHECK-NEXT: future.op %first, %after_barrier, %after_wait, %after_store
// CHECK-NEXT: %after_unknown = ttg.local_load
tt.func private @loads_merge_only_with_nothing_between(%buffer: !buffer) -> !tile {
  %first = ttg.local_load %buffer : !buffer -> !tile
  %again = ttg.local_load %buffer : !buffer -> !tile
  ttg.barrier local
  %after_barrier = ttg.local_load %buffer : !buffer -> !tile
  %token = ttg.async_wait {num = 0 : i32}
  %after_wait = ttg.local_load %buffer : !buffer -> !tile
  ttg.local_store %again, %buffer : !tile -> !buffer
  %after_store = ttg.local_load %buffer : !buffer -> !tile
  future.op %first, %after_barrier, %after_wait, %after_store
  %after_unknown = ttg.local_load %buffer : !buffer -> !tile
  tt.return %after_unknown : !tile
}

// CHECK-LABEL: @effects_stay
// CHECK-NEXT: %a = ttg.local_alloc {allocation.offset
// CHECK-NEXT: %b = ttg.local_alloc {allocation.offset
// CHECK-NEXT: ttg.async_copy_global_to_local %p, %a
// CHECK-NEXT: ttg.async_copy_global_to_local %p, %b
// CHECK-NEXT: ttg.async_commit_group
// CHECK-NEXT: ttg.async_commit_group
// CHECK-NEXT: %volatile = tt.load
// CHECK-NEXT: %zero = arith.constant dense<0.0
// CHECK-NEXT: %minus_zero = arith.constant dense<-0.0
// CHECK-NEXT: tt.atomic_rmw fadd, relaxed, gpu, %p, %zero
// CHECK-NEXT: tt.atomic_rmw fadd, relaxed, gpu, %p, %minus_zero
// CHECK-NEXT: ttg.local_dealloc %a
// CHECK-NEXT: tt.return
tt.func @effects_stay(%p: !pointers) {
  %a = ttg.local_alloc : () -> !buffer
  %b = ttg.local_alloc : () -> !buffer
  %unused = ttg.local_alloc : () -> !buffer
  %0 = ttg.async_copy_global_to_local %p, %a : !pointers -> !buffer
  %1 = ttg.async_copy_global_to_local %p, %b : !pointers -> !buffer
  %2 = ttg.async_commit_group
  %3 = ttg.async_commit_group
  %plain = tt.load %p : !pointers
  %volatile = tt.load %p {isVolatile = true} : !pointers
  %zero = arith.constant dense<0.0> : !tile
  %minus_zero = arith.constant dense<-0.0> : !tile
  %4 = tt.atomic_rmw fadd, relaxed, gpu, %p, %zero : (!pointers, !tile) -> !tile
  %5 = tt.atomic_rmw fadd, relaxed, gpu, %p, %minus_zero : (!pointers, !tile) -> !tile
  ttg.local_dealloc %a : !buffer
  tt.return
}
