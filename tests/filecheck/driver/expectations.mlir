// RUN: gfxlds-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{there is no op named 'below'}}
below

// -----

above
// expected-error @above {{there is no op named 'above'}}

// -----

here // expected-error-re {{no op named '{{[a-z]+}}' [syntax]}}

// -----

tt.func @warned() {
  // expected-warning @+2 {{#loc7 is not defined}}
  // expected-note @+1 {{copy the #loc lines}}
  tt.return loc(#loc7)
}
