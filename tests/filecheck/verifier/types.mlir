// RUN: gfxlds-opt %s --split-input-file --verify-diagnostics

// A type must fit its encoding, and the encoding must fit the launch.

#rows = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
// expected-error @+1 {{the encoding has rank 2, but the shape has rank 1}}
tt.func @f(%value: tensor<64xf16, #rows>) { tt.return }

// -----

#line = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
// expected-error @+1 {{each dimension of a tensor must be a power of two}}
tt.func @f(%value: tensor<96xf16, #line>) { tt.return }

// -----

#flat = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
// expected-error @+1 {{a tensor's encoding must be a register encoding}}
tt.func @f(%value: tensor<64xf16, #flat>) { tt.return }

// -----

#line = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
// expected-error @+1 {{a tensor's element must be one of Triton's numbers or a pointer, not i7}}
tt.func @f(%value: tensor<64xi7, #line>) { tt.return }

// -----

#line = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
// expected-error @+1 {{the shape 0 has an empty dimension}}
tt.func @f(%value: tensor<0xf16, #line>) { tt.return }

// -----

// expected-error @+1 {{an integer type must have at least one bit}}
tt.func @f(%value: i0) { tt.return }
#unused = #ttg.shared_memory

// -----

#line = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
!ints = tensor<128xi32, #line>
// expected-error @+1 {{a pointer's target must be one of Triton's numbers or a pointer}}
tt.func @f(%value: !tt.ptr<!ints>) { tt.return }

// -----

// expected-error @+1 {{the address space must be one of global, descriptor, constant}}
tt.func @f(%value: !tt.ptr<f16, "lds">) { tt.return }

// -----

// expected-error @+1 {{a descriptor's block must have at least one dimension}}
tt.func @f(%value: !tt.tensordesc<f16>) { tt.return }

// -----

#line = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
// expected-error @+1 {{a descriptor's encoding must be a shared encoding}}
tt.func @f(%value: !tt.tensordesc<64xf16, #line>) { tt.return }

// -----

#line = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
#smem = #ttg.shared_memory
// expected-error @+1 {{a memdesc's encoding must be a shared encoding}}
tt.func @f(%value: !ttg.memdesc<64xf16, #line, #smem, mutable>) { tt.return }

// -----

#flat = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
// expected-error @+1 {{a memdesc's memory space must be #ttg.shared_memory}}
tt.func @f(%value: !ttg.memdesc<64xf16, #flat, #flat>) { tt.return }

// -----

#flat = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
#smem = #ttg.shared_memory
// expected-error @+1 {{a memdesc's elements must be whole bytes}}
tt.func @f(%value: !ttg.memdesc<64xi1, #flat, #smem, mutable>) { tt.return }

// -----

#flat = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
#smem = #ttg.shared_memory
// expected-error @+1 {{the encoding has rank 1, so the shape must have rank 1 or 2}}
tt.func @f(%value: !ttg.memdesc<2x2x64xf16, #flat, #smem, mutable>) { tt.return }

// -----

#flat = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
#smem = #ttg.shared_memory
// expected-error @+1 {{each dimension of a tile must be a power of two}}
tt.func @f(%value: !ttg.memdesc<48xf16, #flat, #smem, mutable>) { tt.return }

// -----

#flat = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
#smem = #ttg.shared_memory
// expected-error @+1 {{the shape [64] exceeds its allocation [32]}}
tt.func @f(%value: !ttg.memdesc<64xf16, #flat, #smem, mutable, 32>) { tt.return }

// -----

#padded = #ttg.padded_shared<[64:+8] {order = [1, 0], shape = [32, 64]}>
#smem = #ttg.shared_memory
// expected-error @+1 {{the encoding lays out a [32, 64] tile, but the memdesc's is [64, 64]}}
tt.func @f(%value: !ttg.memdesc<64x64xf16, #padded, #smem, mutable>) { tt.return }

// -----

#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#split = #ttg.partitioned_shared<{numPartitions = 2, numGroups = 1, partitionDim = 0, partitionLayout = #plain}>
#smem = #ttg.shared_memory
// expected-error @+1 {{too few for 2 pieces}}
tt.func @f(%value: !ttg.memdesc<1x64xf16, #split, #smem, mutable>) { tt.return }

// -----

#line = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
!ints = tensor<128xi32, #line>
module attributes {"ttg.num-warps" = 8 : i32} {
  // expected-error @+1 {{is for 4 warps, but here there are 8}}
  tt.func @f(%value: !ints) { tt.return }
}

// -----

#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#smem = #ttg.shared_memory
!buffer = !ttg.memdesc<32x64xf16, #plain, #smem, mutable>
module attributes {"ttg.num-ctas" = 2 : i32} {
  // expected-error @+1 {{is for 1 workgroups, but here there are 2}}
  tt.func @f(%value: !buffer) { tt.return }
}

// -----

// expected-error @+1 {{is for 64 lanes, but here there are 32}}
tt.func @f(%value: tensor<64xf16, #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [64], warpsPerCTA = [4], order = [0]}>>) { tt.return }

// -----

#line = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
!ints = tensor<128xi32, #line>
tt.func @f() {
  ttg.warp_specialize()
  default {
    ttg.warp_yield
  }
  partition0() num_warps(2) {
    // expected-error @+1 {{is for 4 warps, but here there are 2}}
    %range = tt.make_range {start = 0 : i32, end = 128 : i32} : !ints
    ttg.warp_return
  } : () -> ()
  tt.return
}

// -----

// expected-error @+1 {{ttg.num-warps must be a power of two, not 3 : i32}}
module attributes {"ttg.num-warps" = 3 : i32} {}
