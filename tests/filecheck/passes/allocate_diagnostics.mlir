// RUN: gfxlds-opt %s --split-input-file --allocate-lds --verify-diagnostics

#shared = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
!M = !ttg.memdesc<256xi32, #shared, #ttg.shared_memory, mutable>
tt.func private @helper() {
  %a = ttg.local_alloc : () -> !M
  ttg.local_dealloc %a : !M
  tt.return
}
tt.func @kernel() {
  // expected-warning @+1 {{Triton would inline a copy of @helper here}}
  tt.call @helper() : () -> ()
  // expected-warning @+1 {{[call-not-inlined]}}
  tt.call @helper() : () -> ()
  tt.return
}

// -----

#shared = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
!M = !ttg.memdesc<256xi32, #shared, #ttg.shared_memory, mutable>
tt.func private @make() -> !M attributes {noinline = true} {
  %a = ttg.local_alloc : () -> !M
  tt.return %a : !M
}
tt.func @kernel() {
  // expected-error @+1 {{its LDS is reused as soon as it returns [buffer-outlives-call]}}
  %a = tt.call @make() : () -> !M
  ttg.local_dealloc %a : !M
  tt.return
}

// -----

tt.func @kernel(%i: index) {
  // expected-error @+1 {{a worker partition cannot capture a value of type index}}
  ttg.warp_specialize(%i)
  default {
    ttg.warp_yield
  }
  partition0(%j: index) num_warps(1) {
    "future.use"(%j) : (index) -> ()
    ttg.warp_return
  } : (index) -> ()
  tt.return
}

// -----

#shared = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
#split = #ttg.partitioned_shared<{numPartitions = 8, numGroups = 1, partitionDim = 0, partitionLayout = #shared}>
!M = !ttg.memdesc<1024xi8, #split, #ttg.shared_memory, mutable>
tt.func @kernel() {
  // expected-error @+1 {{each partition of a buffer needs a 64 KiB partition to itself}}
  %a = ttg.local_alloc : () -> !M
  ttg.local_dealloc %a : !M
  tt.return
}

// -----

#shared = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
#split = #ttg.partitioned_shared<{numPartitions = 2, numGroups = 1, partitionDim = 0, partitionLayout = #shared}>
!Ring = !ttg.memdesc<31x8192xi8, #shared, #ttg.shared_memory, mutable>
!Split = !ttg.memdesc<32768xi8, #split, #ttg.shared_memory, mutable>
tt.func @kernel() {
  // expected-error @+1 {{The live bytes would fit, and the rest is lost between buffers}}
  %a = ttg.local_alloc : () -> !Ring loc("stages"("gemm.py":7:4))
  %b = ttg.local_alloc : () -> !Split
  ttg.local_dealloc %a : !Ring
  ttg.local_dealloc %b : !Split
  tt.return
}
