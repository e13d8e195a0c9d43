// RUN: gfxlds-opt %s --split-input-file --verify-diagnostics --allocate-lds --select-lds-instructions
// What Triton 3.9.0 refuses, or aborts on, though it would have a meaning.

!x = tensor<32x32xf32, #ttg.generic_linear<{register = [[1, 0], [2, 0], [4, 0]], lane = [[0, 1], [0, 2], [0, 4], [0, 8], [0, 16]], warp = [[8, 1], [16, 0]], block = []}>>
!y = !ttg.memdesc<32x32xf32, #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>, #ttg.shared_memory, mutable>
tt.func @f(%x: !x) {
  // expected-error @+1 {{allocate with no source, and use ttg.local_store}}
  %y = ttg.local_alloc %x : (!x) -> !y
  tt.return
}

// -----

!x = tensor<32x32xf32, #ttg.generic_linear<{register = [[1, 0], [2, 0], [4, 0], [4, 0]], lane = [[0, 1], [0, 2], [0, 4], [0, 8], [0, 16]], warp = [[8, 1], [16, 0]], block = []}>>
!m = !ttg.memdesc<32x32xf32, #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>, #ttg.shared_memory, mutable>
tt.func @f(%x: !x, %m: !m) {
  // expected-error @+1 {{has one register basis twice}}
  ttg.local_store %x, %m : !x -> !m
  tt.return
}

// -----

!x = tensor<32x32xf32, #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>>
!i = tensor<32x32xi32, #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>>
!m = !ttg.memdesc<32x32xf32, #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>, #ttg.shared_memory, mutable>
tt.func @f(%x: !x, %i: !i, %m: !m) {
  // expected-error @+1 {{cannot compile 'max' on f32}}
  %y = ttg.local_atomic_scatter_rmw max, %m[%i], %x {axis = 0 : i32} : (!m, !x, !i) -> !x
  tt.return
}

// -----

!p = tensor<32x32x!tt.ptr<f32>, #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>>
!m = !ttg.memdesc<32x32xf32, #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>, #ttg.shared_memory, mutable>
tt.func @f(%p: !p, %m: !m) {
  // expected-error @+1 {{the contiguity must be a power of two}}
  %t = ttg.async_copy_global_to_local %p, %m {contiguity = 3 : i32} : !p -> !m
  tt.return
}

// -----

!m = !ttg.memdesc<16x64xi8, #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>, #ttg.shared_memory, mutable>
!y = tensor<32x32xi8, #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>>
tt.func @f(%m: !m) {
  // expected-error @+1 {{the result must have a dot_op encoding}}
  %y = amdg.local_load_packed_transposed %m : !m -> !y
  tt.return
}

// -----

!m = !ttg.memdesc<32x32xf32, #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>, #ttg.shared_memory, mutable>
!y = !ttg.memdesc<32x32xf32, #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0, 1]}>, #ttg.shared_memory>
tt.func @f(%m: !m) {
  // expected-error @+1 {{both or neither must be mutable}}
  %y = ttg.memdesc_trans %m {order = array<i32: 1, 0>} : !m -> !y
  tt.return
}

// -----

!m = !ttg.memdesc<16x32xf32, #ttg.amd_rotating_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>, #ttg.shared_memory, mutable, 32x32>
!y = !ttg.memdesc<32x16xf32, #ttg.amd_rotating_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0, 1]}>, #ttg.shared_memory, mutable, 32x32>
tt.func @f(%m: !m) {
  // expected-error @+1 {{aborts on transposing a slice}}
  %y = ttg.memdesc_trans %m {order = array<i32: 1, 0>} : !m -> !y
  tt.return
}

// -----

!m = !ttg.memdesc<2x32x32xf32, #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>, #ttg.shared_memory, mutable, 2x2x32x32>
!y = !ttg.memdesc<32x32xf32, #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>, #ttg.shared_memory, mutable>
tt.func @f(%m: !m, %c: i32) {
  // expected-error @+1 {{the ring and its allocation must have one rank}}
  %y = ttg.memdesc_index %m[%c] : !m -> !y
  tt.return
}

// -----

!m = !ttg.memdesc<2x32x32x!tt.ptr<f16>, #ttg.padded_shared<[32:+8] {order = [1, 0], shape = [32, 32]}>, #ttg.shared_memory, mutable>
!y = !ttg.memdesc<32x32x!tt.ptr<f16>, #ttg.padded_shared<[32:+8] {order = [1, 0], shape = [32, 32]}>, #ttg.shared_memory, mutable>
tt.func @f(%m: !m, %c: i32) {
  // expected-error @+1 {{aborts on a padded ring of pointers}}
  %y = ttg.memdesc_index %m[%c] : !m -> !y
  tt.return
}

// -----

!m = !ttg.memdesc<64x32xf32, #ttg.partitioned_shared<{numPartitions = 2, numGroups = 1, partitionDim = 0, partitionLayout = #ttg.padded_shared<[32:+8] {order = [1, 0], shape = [32, 32]}>}>, #ttg.shared_memory, mutable>
tt.func @f(%m: !m) {
  // expected-error @+1 {{both partitioned and padded}}
  %y = ttg.memdesc_reshape %m : !m -> !m
  tt.return
}

// -----

!m = !ttg.memdesc<32x32xf32, #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>, #ttg.shared_memory, mutable>
!y = !ttg.memdesc<16x32x!tt.ptr<f16>, #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>, #ttg.shared_memory, mutable>
tt.func @f(%m: !m) {
  // expected-error @+1 {{aborts on reinterpreting from or to pointers}}
  %y = ttg.memdesc_reinterpret %m : !m -> !y
  tt.return
}

// -----

!m = !ttg.memdesc<32x32xf32, #ttg.padded_shared<[32:+8, 64:+8] {order = [1, 0], shape = [32, 32]}>, #ttg.shared_memory, mutable>
!y = !ttg.memdesc<32x32xi32, #ttg.padded_shared<[64:+8, 32:+8] {order = [1, 0], shape = [32, 32]}>, #ttg.shared_memory, mutable>
tt.func @f(%m: !m) {
  // expected-error @+1 {{counted in bytes, in order}}
  %y = ttg.memdesc_reinterpret %m : !m -> !y
  tt.return
}

// -----

!m = !ttg.memdesc<16x32xf32, #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0], CGALayout = [[1, 0]]}>, #ttg.shared_memory, mutable, 32x32>
!y = !ttg.memdesc<16x32xf32, #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0], CGALayout = [[1, 0]]}>, #ttg.shared_memory, mutable>
tt.func @f(%m: !m) {
  // expected-error @+1 {{leaves out some workgroups' shares}}
  %y = ttg.memdesc_reinterpret %m : !m -> !y
  tt.return
}

// -----

!d = !tt.tensordesc<32x32xi64, #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>>
!m = !ttg.memdesc<32x32x!tt.ptr<f16>, #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>, #ttg.shared_memory, mutable>
tt.func @f(%d: !d, %m: !m) {
  // expected-error @+1 {{aborts on a TDM copy of pointers}}
  %t = amdg.async_tdm_copy_global_to_local %d into %m : !d -> !m
  tt.return
}

// -----

!d = !tt.tensordesc<3x32xf32, #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>>
!m = !ttg.memdesc<32x32xf32, #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>, #ttg.shared_memory, mutable>
tt.func @f(%d: !d, %m: !m) {
  // expected-error @+1 {{each dimension of the block must be a power of two}}
  %t = amdg.async_tdm_copy_global_to_local %d into %m : !d -> !m
  tt.return
}

// -----

!d = !tt.tensordesc<16x32xf32, #ttg.partitioned_shared<{numPartitions = 2, numGroups = 1, partitionDim = 0, partitionLayout = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>}>>
!m = !ttg.memdesc<32x32xf32, #ttg.partitioned_shared<{numPartitions = 2, numGroups = 1, partitionDim = 0, partitionLayout = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>}>, #ttg.shared_memory, mutable>
tt.func @f(%d: !d, %m: !m) {
  // expected-error @+1 {{a block must fill a buffer that is split}}
  %t = amdg.async_tdm_copy_global_to_local %d into %m : !d -> !m
  tt.return
}

// -----

!d = !tt.tensordesc<1x32x32xf32, #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>>
!m = !ttg.memdesc<32x32xf32, #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>, #ttg.shared_memory, mutable>
tt.func @f(%d: !d, %m: !m) {
  // expected-error @+1 {{the descriptor's layout must have its rank, 3}}
  %t = amdg.async_tdm_copy_global_to_local %d into %m : !d -> !m
  tt.return
}

// -----

!d = !tt.tensordesc<32x32xf32, #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>>
tt.func @f(%d: !d) {
  // expected-error @+1 {{give add_offsets, set_bounds or pred}}
  %e = amdg.update_tensor_descriptor %d : !d
  tt.return
}

// -----

!b = !ttg.memdesc<1xi64, #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>, #ttg.shared_memory, mutable, 2>
tt.func @f(%b: !b) {
  // expected-error @+1 {{that is no slice}}
  amdg.init_barrier %b, 1 : !b
  tt.return
}

// -----

tt.func @f() {
  // expected-error @+1 {{there is no cluster}}
  amdg.cluster_barrier_arrive
  tt.return
}

// -----

!p = tensor<32x32x!tt.ptr<i64>, #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>>
!m = !ttg.memdesc<32x32xi64, #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>, #ttg.shared_memory, mutable>
tt.func @f(%p: !p, %m: !m) {
  // expected-error @+1 {{contiguity = 4 asks for 32 bytes a lane}}
  %t = ttg.async_copy_global_to_local %p, %m {contiguity = 4 : i32} : !p -> !m
  tt.return
}

// -----

!d = !tt.tensordesc<16x64xf32, #ttg.padded_shared<[32:+8] {order = [1, 0], shape = [32, 32]}>>
!m = !ttg.memdesc<32x32xf32, #ttg.padded_shared<[32:+8] {order = [1, 0], shape = [32, 32]}>, #ttg.shared_memory, mutable>
tt.func @f(%d: !d, %m: !m) {
  // expected-error @+1 {{its layout is for a [32, 32] tile, but its block is [16, 64]}}
  %t = amdg.async_tdm_copy_global_to_local %d into %m : !d -> !m
  tt.return
}

// -----

// expected-error @+1 {{cannot have an offset basis of zero}}
#e = #ttg.padded_shared<[4:+4] {offset = [[1], [0]], block = []}>

// -----

// expected-error @+1 {{whose workgroups interleave}}
!m = !ttg.memdesc<4xf32, #ttg.padded_shared<[4:+4] {offset = [[2]], block = [[1]]}>, #ttg.shared_memory, mutable>

// -----

// expected-error @+1 {{takes a kWidth in [4, 8, 16]}}
#e = #ttg.dot_op<{opIdx = 0, parent = #ttg.amd_wmma<{version = 2, isTranspose = true, ctaLayout = {warp = [[0, 1], [1, 0]]}}>, kWidth = 2}>

// -----

// expected-error @+1 {{has no pointer to a pointer}}
!p = !tt.ptr<!tt.ptr<f16>>
