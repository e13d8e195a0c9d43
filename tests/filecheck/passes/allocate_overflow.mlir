// RUN: not gfxlds-opt %s --allocate-lds 2>&1 | FileCheck %s

#shared = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
#split = #ttg.partitioned_shared<{numPartitions = 2, numGroups = 1, partitionDim = 0, partitionLayout = #shared}>
!Ring = !ttg.memdesc<4x65536xi8, #shared, #ttg.shared_memory, mutable>
!Split = !ttg.memdesc<131072xi8, #split, #ttg.shared_memory, mutable>

tt.func @kernel() {
  // CHECK: :14:3: error: @kernel needs 393216 B of LDS, 65536 B more than the 327680 B that a workgroup can have [lds-overflow]
  // CHECK-NEXT: note: at the peak, 393216 B are live:
  // CHECK-NEXT: note: 262144 B: ttg.local_alloc at line 14 (stages)
  // CHECK-NEXT: note: 2 x 65536 B: ttg.local_alloc at line 15
  // CHECK-NEXT: fix: a ring of 3 slots in place of 4 fits, in 327,680 B
  %a = ttg.local_alloc : () -> !Ring loc("stages"("gemm.py":7:4))
  %b = ttg.local_alloc : () -> !Split
  ttg.local_dealloc %a : !Ring
  ttg.local_dealloc %b : !Split
  tt.return
}
