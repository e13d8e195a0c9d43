// RUN: not gfxlds-opt %s -split-input-file > %t 2> %t.errors
// RUN: cat %t.errors %t | FileCheck %s

// A bad part stops no other, and its line is the line in the whole file.
// CHECK: split_input.mlir:20:17: error: %missing is not defined
// CHECK: tt.func @first
// CHECK: {{^// -----$}}
// CHECK-NOT: @second
// CHECK: tt.func @third

// -----

tt.func @first() {
  // -----// A comment that only starts like a separator is none.
  tt.return
}

// -----
tt.func @second() {
  tt.assert     %missing, "" : i1
  tt.return
}

// -----

tt.func @third() {
  tt.return
}
