// Flags and pipelines are two spellings of the same thing.
// RUN: gfxlds-opt --allocate-lds --select-lds-instructions='transposed-loads=false' %s > %t
// RUN: gfxlds-opt -p 'allocate-lds, select-lds-instructions{transposed-loads=false}' < %s | diff - %t
// RUN: FileCheck %s --check-prefix=DECIDED < %t

// RUN: gfxlds-opt %s -p lds-pipeline --print-ir-after-all --timing -o /dev/null 2>&1 | FileCheck %s

// DECIDED: ttg.local_alloc {allocation.offset = 0 : i32}

// CHECK: IR Dump After allocate-lds
// CHECK: IR Dump After select-lds-instructions
// CHECK: ttg.local_store
// CHECK: IR Dump After lower-to-isa
// CHECK-NOT: ttg.local_store
// CHECK: ms parse
// CHECK: ms lower-to-isa
// CHECK: ms total

#line = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
#flat = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
!buffer = !ttg.memdesc<128xf32, #flat, #ttg.shared_memory, mutable>
tt.func @fill(%x: tensor<128xf32, #line>) {
  %buffer = ttg.local_alloc : () -> !buffer
  ttg.local_store %x, %buffer : tensor<128xf32, #line> -> !buffer
  tt.return
}
