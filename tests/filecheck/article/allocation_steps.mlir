// RUN: gfxlds-opt %examples/article/allocation.ttgir --allocate-lds=trace=true --remarks -o %t 2>&1 | FileCheck %s
// RUN: FileCheck %s --check-prefix=RESULT < %t
// RUN: gfxlds-opt %examples/article/allocation.ttgir --allocate-lds --remarks 2>&1 | FileCheck %s --check-prefix=QUIET
// RUN: gfxlds-opt %examples/article/allocation.ttgir --triton 3.8 --allocate-lds=trace=true --remarks -o %t 2>&1 \
// RUN:   | FileCheck %s --check-prefix=LIFT

// The allocator raises its search to the next partition once both first parts are placed.

// CHECK: step 1: place part 0 of %A at offset 0 (16384 B, in partition 0)
// CHECK: step 2: place part 0 of %B at offset 16384 (16384 B, in partition 0)
// CHECK: step 3: raise the free slot from offset 32768 to 65536
// CHECK: step 4: place part 1 of %A at offset 65536 (16384 B, in partition 1)
// CHECK: step 5: place part 1 of %B at offset 81920 (16384 B, in partition 1)
// CHECK-NOT: step 6

// RESULT: %A = ttg.local_alloc {allocation.offset = [0 : i32, 65536 : i32]}
// RESULT: %B = ttg.local_alloc {allocation.offset = [16384 : i32, 81920 : i32]}

// Triton 3.8 leaves it to the second stage to move the parts apart.
// LIFT: lift part 1 of %A to offset 65536 (16384 B, in partition 1), clear of part 0 of %A (stage 2)

// QUIET-NOT: allocation-step
// QUIET: tt.func
