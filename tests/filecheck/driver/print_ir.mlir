// RUN: gfxlds-opt %s -p cse,allocate-lds --mlir-print-ir-before-all -o /dev/null 2>&1 | FileCheck %s --check-prefix=ALL
// ALL: IR Dump Before cse
// ALL: IR Dump Before allocate-lds
// ALL-NOT: ttg.shared
// ALL-NOT: IR Dump

// RUN: gfxlds-opt %s -p lds-pipeline -mlir-print-ir-after=allocate-lds,lower-to-isa --mlir-print-ir-before lower-to-isa -o /dev/null 2>&1 | FileCheck %s
// CHECK-NOT: IR Dump Before
// CHECK: IR Dump After allocate-lds
// CHECK-NEXT: ttg.shared = 0
// CHECK-NOT: IR Dump After
// CHECK: IR Dump Before lower-to-isa
// CHECK: IR Dump After lower-to-isa

// RUN: gfxlds-opt --show-dialects | FileCheck %s --check-prefix=DIALECTS
// DIALECTS: Available Dialects: amdg,arith,builtin,{{.*}}gfx950,{{.*}}tt,ttg

tt.func @empty() {
  tt.return
}
