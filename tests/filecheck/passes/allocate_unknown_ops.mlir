// RUN: gfxlds-opt %s --allocate-lds --no-locations | FileCheck %s

#shared = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
#blocked = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
!Big = !ttg.memdesc<512xi32, #shared, #ttg.shared_memory, mutable>
!Small = !ttg.memdesc<256xi32, #shared, #ttg.shared_memory, mutable>

// What an unknown op makes of a memdesc may be a view of it, though its type is never given.
tt.func @kept_by_unknown_ops() {
  // CHECK: ttg.local_alloc {{.*}}allocation.offset = 0 : i32
  %a = ttg.local_alloc : () -> !Big
  %handle = future.wrap %a
  // CHECK: ttg.local_alloc {{.*}}allocation.offset = 2048 : i32
  %b = ttg.local_alloc : () -> !Small
  future.use %b
  future.use %handle
  tt.return
}
