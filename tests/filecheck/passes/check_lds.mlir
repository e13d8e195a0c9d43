// RUN: gfxlds-opt %s --split-input-file --allocate-lds --select-lds-instructions --check-lds --verify-diagnostics

#columns = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [32, 1], warpsPerCTA = [1, 1], order = [0, 1]}>
#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
!tile = !ttg.memdesc<32x64xf32, #plain, #ttg.shared_memory, mutable>
tt.func @bank_conflict() -> tensor<32x64xf32, #columns> {
  %tile = ttg.local_alloc : () -> !tile
  // expected-warning @below {{16-way bank conflict}}
  %y = ttg.local_load %tile : !tile -> tensor<32x64xf32, #columns>
  tt.return %y : tensor<32x64xf32, #columns>
}

// -----

#rows = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [1, 32], warpsPerCTA = [1, 1], order = [1, 0]}>
#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
!tile = !ttg.memdesc<8x32xf16, #plain, #ttg.shared_memory, mutable>
tt.func @narrow(%x: tensor<8x32xf16, #rows>) {
  %tile = ttg.local_alloc : () -> !tile
  // expected-warning @below {{each warp issues 8 ds_store_b16}}
  ttg.local_store %x, %tile : tensor<8x32xf16, #rows> -> !tile
  // expected-warning @below {{is not an op that gfxlds knows}}
  "other.touch"(%tile) : (!tile) -> ()
  tt.return
}
