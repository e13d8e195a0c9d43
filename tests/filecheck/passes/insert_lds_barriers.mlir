// RUN: gfxlds-opt %s --allocate-lds --insert-lds-barriers --no-locations | FileCheck %s
// A second run finds nothing to add.
// RUN: gfxlds-opt %s --allocate-lds --insert-lds-barriers | gfxlds-opt --insert-lds-barriers --no-locations | FileCheck %s

#rows = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [8], order = [0]}>
#flat = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
!tile = !ttg.memdesc<256xi32, #flat, #ttg.shared_memory, mutable>
!data = tensor<256xi32, #rows>
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 8 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
  // CHECK-LABEL: @hazard_and_wait
  // CHECK: ttg.local_store
  // CHECK-NEXT: ttg.barrier local {gfx1250.cause = "hazard"}
  // CHECK-NEXT: ttg.local_store
  // CHECK-NEXT: ttg.async_wait
  // CHECK-NEXT: ttg.barrier local {gfx1250.cause = "wait"}
  // CHECK-NEXT: ttg.local_store
  tt.func public @hazard_and_wait(%x: !data) {
    %m = ttg.local_alloc : () -> !tile
    ttg.local_store %x, %m : !data -> !tile
    ttg.local_store %x, %m : !data -> !tile
    %done = ttg.async_wait {num = 0 : i32}
    ttg.local_store %x, %m : !data -> !tile
    tt.return
  }

  // The later half of the warps falls one barrier behind, and catches up after the loop.
  // CHECK-LABEL: @pipeline
  // CHECK: ttg.barrier local {gfx1250.cause = "pipeline"}
  // CHECK: arith.cmpi sge
  // CHECK-NEXT: amdg.cond_barrier
  // CHECK-NEXT: scf.for
  // CHECK: rocdl.s.barrier
  // CHECK: rocdl.s.barrier
  // CHECK: arith.cmpi slt
  // CHECK-NEXT: amdg.cond_barrier
  tt.func public @pipeline(%p: !tt.ptr<i32>, %n: i32) {
    %one = arith.constant 1 : i32
    scf.for %i = %one to %n step %one : i32 {
      scf.execute_region no_inline {
        tt.store %p, %i : !tt.ptr<i32>
        scf.yield
      } {triton.warp_pipeline.stage = "first"}
      scf.execute_region no_inline {
        tt.store %p, %n : !tt.ptr<i32>
        scf.yield
      } {triton.warp_pipeline.stage = "second"}
    } {triton.warp_pipeline.pipelined_for}
    tt.return
  }
}
