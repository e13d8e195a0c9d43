// RUN: gfxlds-opt %s --allocate-lds --select-lds-instructions --split-input-file --verify-diagnostics

#lds = #ttg.padded_shared<[1024:+8] {order = [1, 0], shape = [128, 64]}>
!tile = !ttg.memdesc<128x64xf16, #lds, #ttg.shared_memory, mutable>
!desc = !tt.tensordesc<128x64xf16, #lds>
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32} {
  tt.func @long_interval(%d: !desc, %m: !tile) {
    // expected-error @+1 {{from 8 to 1024 bytes, but this one is 2048 [tdm-pad-interval]}}
    %0 = amdg.async_tdm_copy_global_to_local %d into %m : !desc -> !tile
    tt.return
  }
}

// -----

#lds = #ttg.padded_shared<[64:+512] {order = [1, 0], shape = [32, 64]}>
!tile = !ttg.memdesc<32x64xf16, #lds, #ttg.shared_memory, mutable>
!desc = !tt.tensordesc<32x64xf16, #lds>
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32} {
  tt.func @large_pad(%d: !desc, %m: !tile) {
    // expected-error @+1 {{1024, which Triton silently encodes as 512 [tdm-pad-amount]}}
    %0 = amdg.async_tdm_copy_global_to_local %d into %m : !desc -> !tile
    tt.return
  }
}

// -----

#lds = #ttg.padded_shared<[64:+1] {order = [1, 0], shape = [32, 64]}>
!tile = !ttg.memdesc<32x64xf16, #lds, #ttg.shared_memory, mutable>
!desc = !tt.tensordesc<32x64xf16, #lds>
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32} {
  tt.func @small_pad(%d: !desc, %m: !tile) {
    // expected-error @+1 {{set the pad to 2 elements}}
    %0 = amdg.async_tdm_copy_global_to_local %d into %m : !desc -> !tile
    tt.return
  }
}

// -----

#lds = #ttg.padded_shared<[64:+8, 256:+8] {order = [1, 0], shape = [32, 64]}>
!tile = !ttg.memdesc<32x64xf16, #lds, #ttg.shared_memory, mutable>
!desc = !tt.tensordesc<32x64xf16, #lds>
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32} {
  tt.func @two_pads(%d: !desc, %m: !tile) {
    // expected-error @+1 {{has 2 [tdm-two-pads]}}
    %0 = amdg.async_tdm_copy_global_to_local %d into %m : !desc -> !tile
    tt.return
  }
}

// -----

#lds = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 8, order = [1, 0]}>
!tile = !ttg.memdesc<32x64xf16, #lds, #ttg.shared_memory, mutable>
!desc = !tt.tensordesc<32x64xf16, #lds>
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32} {
  tt.func @swizzle(%d: !desc, %m: !tile) {
    // expected-error @+1 {{maxPhase = 8 [tdm-swizzle]}}
    %0 = amdg.async_tdm_copy_global_to_local %d into %m : !desc -> !tile
    tt.return
  }
}

// -----

#lds = #ttg.padded_shared<[32:+8] {order = [0, 1], shape = [32, 64]}>
!tile = !ttg.memdesc<32x64xf16, #lds, #ttg.shared_memory, mutable>
!desc = !tt.tensordesc<32x64xf16, #lds>
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32} {
  tt.func @column_major(%d: !desc, %m: !tile) {
    // expected-error @+1 {{its order is [0, 1] [tdm-not-row-major]}}
    %0 = amdg.async_tdm_copy_global_to_local %d into %m : !desc -> !tile
    tt.return
  }
}

// -----

#lds = #ttg.padded_shared<[32:+8] {order = [1, 0], shape = [32, 64]}>
!tile = !ttg.memdesc<32x64xf16, #lds, #ttg.shared_memory, mutable>
!desc = !tt.tensordesc<32x64xf16, #lds>
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32} {
  tt.func @pad_inside_a_stored_row(%d: !desc, %m: !tile) {
    // expected-error @+1 {{rows have 64 elements and the pad interval is 32 [tdm-pad-row]}}
    %0 = amdg.async_tdm_copy_local_to_global %d from %m : !tile -> !desc
    tt.return
  }
}

// -----

#lds = #ttg.partitioned_shared<{numPartitions = 2, numGroups = 1, partitionDim = 0, partitionLayout = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>}>
!tile = !ttg.memdesc<32x64xf16, #lds, #ttg.shared_memory, mutable>
!desc = !tt.tensordesc<32x64xf16, #lds>
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32} {
  tt.func @partitioned_store(%d: !desc, %m: !tile) {
    // expected-error @+1 {{a TDM store cannot use a partitioned buffer}}
    %0 = amdg.async_tdm_copy_local_to_global %d from %m : !tile -> !desc
    tt.return
  }
}

// -----

#lds = #ttg.partitioned_shared<{numPartitions = 2, numGroups = 1, partitionDim = 0, partitionLayout = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>}>
#regs = #ttg.blocked<{sizePerThread = [8, 1], threadsPerWarp = [1, 32], warpsPerCTA = [4, 1], order = [1, 0]}>
!tile = !ttg.memdesc<32x64xf16, #lds, #ttg.shared_memory, mutable>
!desc = !tt.tensordesc<32x64xf16, #lds>
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32} {
  tt.func @partitioned_gather(%d: !desc, %r: tensor<32xi32, #ttg.slice<{dim = 1, parent = #regs}>>, %m: !tile) {
    // expected-error @+1 {{a TDM gather cannot use a partitioned buffer}}
    %0 = amdg.async_tdm_gather %d[%r] to %m : tensor<32xi32, #ttg.slice<{dim = 1, parent = #regs}>>, !tile -> !desc
    tt.return
  }
}

// -----

#lds = #ttg.partitioned_shared<{numPartitions = 2, numGroups = 1, partitionDim = 0, partitionLayout = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>}>
!tile = !ttg.memdesc<32x64xf16, #lds, #ttg.shared_memory, mutable>
!desc = !tt.tensordesc<32x64xf16, #lds>
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 1 : i32} {
  tt.func @one_warp(%d: !desc, %m: !tile) {
    // expected-error @+1 {{a warp for each of the 2 partitions}}
    %0 = amdg.async_tdm_copy_global_to_local %d into %m : !desc -> !tile
    tt.return
  }
}

// -----

#lds = #ttg.partitioned_shared<{numPartitions = 2, numGroups = 1, partitionDim = 1, partitionLayout = #ttg.padded_shared<[64:+8] {order = [1, 0], shape = [32, 64]}>}>
!tile = !ttg.memdesc<32x64xf16, #lds, #ttg.shared_memory, mutable>
!desc = !tt.tensordesc<32x64xf16, #lds>
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32} {
  tt.func @piece_as_large_as_the_tile(%d: !desc, %m: !tile) {
    // expected-error @+1 {{give partitionLayout the shape [32, 32]}}
    %0 = amdg.async_tdm_copy_global_to_local %d into %m : !desc -> !tile
    tt.return
  }
}

// -----

#lds = #ttg.partitioned_shared<{numPartitions = 2, numGroups = 2, partitionDim = 1, partitionLayout = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>}>
!tile = !ttg.memdesc<32x64xf16, #lds, #ttg.shared_memory, mutable>
!desc = !tt.tensordesc<32x64xf16, #lds>
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32} {
  tt.func @narrow_pieces(%d: !desc, %m: !tile) {
    // expected-remark @+1 {{rows to 32 bytes, which is 25% of a 128-byte cache line}}
    %0 = amdg.async_tdm_copy_global_to_local %d into %m : !desc -> !tile
    tt.return
  }
}

// -----

#lds = #ttg.padded_shared<[64:+8] {order = [1, 0], shape = [64, 64]}>
!tile = !ttg.memdesc<32x64xf16, #lds, #ttg.shared_memory, mutable, 64x64>
!desc = !tt.tensordesc<32x64xf16, #lds>
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32} {
  tt.func @subslice(%d: !desc, %m: !tile) {
    // expected-warning @+1 {{[tdm-subslice]}}
    %0 = amdg.async_tdm_copy_global_to_local %d into %m : !desc -> !tile
    tt.return
  }
}

// -----

#lds = #ttg.padded_shared<[64:+8] {order = [1, 0], shape = [32, 64]}>
!tile = !ttg.memdesc<32x64xf16, #lds, #ttg.shared_memory, mutable>
!desc = !tt.tensordesc<32x64xf16, #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>>
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32} {
  tt.func @other_layout(%d: !desc, %m: !tile) {
    // expected-error @+1 {{[tdm-layout-mismatch]}}
    %0 = amdg.async_tdm_copy_global_to_local %d into %m : !desc -> !tile
    tt.return
  }
}

// -----

#lds = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
!tile = !ttg.memdesc<1x65536xi8, #lds, #ttg.shared_memory, mutable>
!desc = !tt.tensordesc<1x65536xi8, #lds>
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32} {
  tt.func @too_long(%d: !desc, %m: !tile) {
    // expected-error @+1 {{at most 65535 long}}
    %0 = amdg.async_tdm_copy_global_to_local %d into %m : !desc -> !tile
    tt.return
  }
}

// -----

#lds = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
!tile = !ttg.memdesc<32x64xf16, #lds, #ttg.shared_memory, mutable>
!desc = !tt.tensordesc<32x64xf16, #lds>
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32} {
  tt.func @irregular_hint(%d: !desc, %m: !tile) {
    // expected-error @+1 {{0b110 must name all the warps whose ids agree in some bits [tdm-warp-hint]}}
    %0 = amdg.async_tdm_copy_global_to_local %d into %m {warp_used_hint = 6 : i32} : !desc -> !tile
    tt.return
  }
}

// -----

#lds = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
!tile = !ttg.memdesc<32x64xf16, #lds, #ttg.shared_memory, mutable>
!desc = !tt.tensordesc<32x64xf16, #lds>
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32} {
  tt.func @shared_warp(%d: !desc, %m: !tile) {
    // expected-error @+2 {{two fused copies [tdm-fusion]}}
    // expected-warning @+1 {{write one buffer, in no fixed order [tdm-fusion]}}
    %0 = amdg.async_tdm_fused_copy_global_to_local %d, %d into %m, %m {warp_used_hints = array<i32: 3, 5>} : !desc, !desc -> !tile, !tile
    tt.return
  }
}

// -----

#lds = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#regs = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
!tile = !ttg.memdesc<32x64xf16, #lds, #ttg.shared_memory, mutable>
!desc = !tt.tensordesc<32x64xf16, #lds>
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32} {
  tt.func @indices_across_lanes(%d: !desc, %r: tensor<32xi32, #ttg.slice<{dim = 1, parent = #regs}>>, %m: !tile) {
    // expected-error @+1 {{[tdm-row-indices]}}
    %0 = amdg.async_tdm_scatter %d[%r] from %m : tensor<32xi32, #ttg.slice<{dim = 1, parent = #regs}>>, !tile -> !desc
    tt.return
  }
}

// -----

#lds = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0], CGALayout = [[0, 0]]}>
#regs = #ttg.blocked<{sizePerThread = [8, 1], threadsPerWarp = [1, 32], warpsPerCTA = [4, 1], order = [1, 0], CGALayout = [[0, 0]]}>
!tile = !ttg.memdesc<32x64xf16, #lds, #ttg.shared_memory, mutable>
!desc = !tt.tensordesc<32x64xf16, #lds>
module attributes {"ttg.num-ctas" = 2 : i32, "ttg.num-warps" = 4 : i32} {
  tt.func @scatter_in_a_cluster(%d: !desc, %r: tensor<32xi32, #ttg.slice<{dim = 1, parent = #regs}>>, %m: !tile) {
    // expected-error @+1 {{[tdm-cluster]}}
    %0 = amdg.async_tdm_scatter %d[%r] from %m : tensor<32xi32, #ttg.slice<{dim = 1, parent = #regs}>>, !tile -> !desc
    tt.return
  }
}

// -----

#lds = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0], CGALayout = [[0, 0], [0, 0], [0, 0]]}>
!tile = !ttg.memdesc<32x64xf16, #lds, #ttg.shared_memory, mutable>
!desc = !tt.tensordesc<32x64xf16, #lds>
module attributes {"ttg.num-ctas" = 8 : i32, "ttg.num-warps" = 4 : i32} {
  tt.func @eight_sharers(%d: !desc, %m: !tile) {
    // expected-remark @+1 {{so it is read 2 times [multicast-split]}}
    %0 = amdg.async_tdm_copy_global_to_local %d into %m : !desc -> !tile
    tt.return
  }
}

// -----

#lds = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
!tile = !ttg.memdesc<1x2xf32, #lds, #ttg.shared_memory, mutable>
!desc = !tt.tensordesc<1x2xf32, #lds>
!barrier = !ttg.memdesc<1xi64, #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>, #ttg.shared_memory, mutable>
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32} {
  tt.func @idle_warps(%d: !desc, %b: !barrier, %m: !tile) {
    // expected-warning @+1 {{only 2 of the 4 warps move a tile}}
    %0 = amdg.async_tdm_copy_global_to_local %d into %m, barrier = %b : !desc, !barrier -> !tile
    tt.return
  }
}

// -----

#lds = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
!tile = !ttg.memdesc<32x64xf16, #lds, #ttg.shared_memory, mutable>
!barrier = !ttg.memdesc<1xi64, #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>, #ttg.shared_memory, mutable>
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32} {
  tt.func @many_arrivals(%b: !barrier, %m: !tile) {
    // expected-error @+1 {{[barrier-count]}}
    amdg.init_barrier %b, 70000 : !barrier
    tt.return
  }
}

// -----

#lds = #ttg.partitioned_shared<{numPartitions = 2, numGroups = 1, partitionDim = 0, partitionLayout = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>}>
#regs = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
!tile = !ttg.memdesc<32x64xf16, #lds, #ttg.shared_memory, mutable>
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32} {
  tt.func @partitioned_copy(%p: tensor<32x64x!tt.ptr<f16>, #regs>, %m: !tile) {
    // expected-error @+1 {{[async-copy-partitioned]}}
    %0 = ttg.async_copy_global_to_local %p, %m {contiguity = 8 : i32} : tensor<32x64x!tt.ptr<f16>, #regs> -> !tile
    tt.return
  }
}

// -----

#lds = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#regs = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
!tile = !ttg.memdesc<32x64xf16, #lds, #ttg.shared_memory, mutable>
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32} {
  tt.func @unproved_alignment(%p: tensor<32x64x!tt.ptr<f16>, #regs>, %m: !tile) {
    // expected-error @+1 {{hold together for only 2 bytes [async-copy-narrow]}}
    %0 = ttg.async_copy_global_to_local %p, %m {contiguity = 1 : i32} : tensor<32x64x!tt.ptr<f16>, #regs> -> !tile
    tt.return
  }
}

// -----

#lds = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0], CGALayout = [[0, 1]]}>
#regs = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0], CGALayout = [[1, 0]]}>
!tile = !ttg.memdesc<32x64xf16, #lds, #ttg.shared_memory, mutable>
module attributes {"ttg.num-ctas" = 2 : i32, "ttg.num-warps" = 4 : i32} {
  tt.func @split_differently(%p: tensor<32x64x!tt.ptr<f16>, #regs>, %m: !tile) {
    // expected-error @+1 {{[async-copy-cluster]}}
    %0 = ttg.async_copy_global_to_local %p, %m {contiguity = 8 : i32} : tensor<32x64x!tt.ptr<f16>, #regs> -> !tile
    tt.return
  }
}

// -----

#lds = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#regs = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
!tile = !ttg.memdesc<32x64xf16, #lds, #ttg.shared_memory, mutable>
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32} {
  tt.func @buffer_load(%p: !tt.ptr<f16>, %i: tensor<32x64xi32, #regs>, %m: !tile) {
    // expected-error @+1 {{[unsupported-op]}}
    %0 = amdg.buffer_load_to_local %p[%i] into %m : !tt.ptr<f16>[tensor<32x64xi32, #regs>] -> !tile
    tt.return
  }
}

// -----

#lds = #ttg.partitioned_shared<{numPartitions = 2, numGroups = 1, partitionDim = 0, partitionLayout = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>}>
#regs = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
!tile = !ttg.memdesc<32x64xi32, #lds, #ttg.shared_memory, mutable>
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32} {
  tt.func @partitioned_scatter(%i: tensor<32x64xi32, #regs>, %m: !tile) {
    // expected-error @+1 {{[indexed-partitioned]}}
    ttg.local_scatter %m[%i], %i {axis = 0 : i32} : !tile, tensor<32x64xi32, #regs>, tensor<32x64xi32, #regs>
    tt.return
  }
}

// -----

#lds = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#regs = #ttg.amd_wmma<{version = 3, isTranspose = true, ctaLayout = {warp = [[0, 1], [1, 0]]}, instrShape = [16, 16, 64]}>
!tile = !ttg.memdesc<32x128xi8, #lds, #ttg.shared_memory, mutable>
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32} {
  tt.func @packed_along_k(%m: !tile) {
    // expected-error @+1 {{[fp4-repack-layout]}}
    %0 = amdg.local_load_packed_transposed %m : !tile -> tensor<64x64xi8, #ttg.dot_op<{opIdx = 0, parent = #regs, kWidth = 16}>>
    tt.return
  }
}
