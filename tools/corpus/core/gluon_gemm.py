"""Gluon GEMMs for gfx1250. C[M, N] = A[M, K] @ B[K, N]; sizes are multiples of the block."""
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.amd import gfx1250 as hw
from triton.experimental.gluon.language.amd.gfx1250 import PartitionedSharedLayout, async_copy, mbarrier, tdm

from ..common import WARPS_2X2, WARPS_4X2, padded, plain, tile_offsets, wmma, write_tile


@gluon.jit
def gemm_tdm(a, b, c, M, N, K, BM: gl.constexpr, BN: gl.constexpr, BK: gl.constexpr, DEPTH: gl.constexpr,
             MMA: gl.constexpr, SA: gl.constexpr, SB: gl.constexpr, ACC: gl.constexpr):
    """A ring of DEPTH buffers per operand, filled by TDM."""
    m0 = gl.program_id(0) * BM
    n0 = gl.program_id(1) * BN
    a_src = tdm.make_tensor_descriptor(a, [M, K], [K, 1], [BM, BK], SA)
    b_src = tdm.make_tensor_descriptor(b, [K, N], [N, 1], [BK, BN], SB)
    a_ring = gl.allocate_shared_memory(a.dtype.element_ty, [DEPTH, BM, BK], SA)
    b_ring = gl.allocate_shared_memory(b.dtype.element_ty, [DEPTH, BK, BN], SB)
    for s in gl.static_range(DEPTH - 1):
        tdm.async_load(a_src, [m0, s * BK], a_ring.index(s))
        tdm.async_load(b_src, [s * BK, n0], b_ring.index(s))
    acc = gl.zeros([BM, BN], ACC, MMA)
    steps = K // BK
    for step in range(steps):
        ahead = step + DEPTH - 1
        tdm.async_load(a_src, [m0, ahead * BK], a_ring.index(ahead % DEPTH), pred=ahead < steps)
        tdm.async_load(b_src, [ahead * BK, n0], b_ring.index(ahead % DEPTH), pred=ahead < steps)
        tdm.async_wait(2 * (DEPTH - 1))
        lhs = a_ring.index(step % DEPTH).load(gl.DotOperandLayout(0, MMA, 8))
        rhs = b_ring.index(step % DEPTH).load(gl.DotOperandLayout(1, MMA, 8))
        acc = hw.wmma(lhs, rhs, acc)
    write_tile(c, m0, n0, N, acc)


@gluon.jit
def gemm_staged(a, b, c, M, N, K, BM: gl.constexpr, BN: gl.constexpr, BK: gl.constexpr,
                MMA: gl.constexpr, SA: gl.constexpr, SB: gl.constexpr):
    """No asynchrony: global memory to registers to LDS to registers."""
    COPY: gl.constexpr = gl.BlockedLayout([1, 8], [4, 8], [gl.num_warps(), 1], [1, 0])
    m0 = gl.program_id(0) * BM
    n0 = gl.program_id(1) * BN
    a_tile = gl.allocate_shared_memory(a.dtype.element_ty, [BM, BK], SA)
    b_tile = gl.allocate_shared_memory(b.dtype.element_ty, [BK, BN], SB)
    acc = gl.zeros([BM, BN], gl.float32, MMA)
    for k0 in range(0, K, BK):
        a_tile.store(hw.buffer_load(a, tile_offsets(m0, k0, K, BM, BK, COPY)))
        b_tile.store(hw.buffer_load(b, tile_offsets(k0, n0, N, BK, BN, COPY)))
        lhs = a_tile.load(gl.DotOperandLayout(0, MMA, 8))
        rhs = b_tile.load(gl.DotOperandLayout(1, MMA, 8))
        acc = hw.wmma(lhs, rhs, acc)
    write_tile(c, m0, n0, N, gl.convert_layout(acc.to(c.dtype.element_ty), COPY))


@gluon.jit
def gemm_async_copy(a, b, c, M, N, K, BM: gl.constexpr, BN: gl.constexpr, BK: gl.constexpr,
                    MMA: gl.constexpr, SA: gl.constexpr, SB: gl.constexpr):
    """Per-lane asynchronous copies, which unlike TDM can write an XOR-swizzled layout."""
    COPY_A: gl.constexpr = gl.BlockedLayout([1, 8], [4, 8], [gl.num_warps(), 1], [1, 0])
    COPY_B: gl.constexpr = gl.BlockedLayout([1, 8], [2, 16], [gl.num_warps(), 1], [1, 0])
    m0 = gl.program_id(0) * BM
    n0 = gl.program_id(1) * BN
    a_at = a + tile_offsets(m0, 0, K, BM, BK, COPY_A)
    b_at = b + tile_offsets(0, n0, N, BK, BN, COPY_B)
    a_ring = gl.allocate_shared_memory(a.dtype.element_ty, [2, BM, BK], SA)
    b_ring = gl.allocate_shared_memory(b.dtype.element_ty, [2, BK, BN], SB)
    async_copy.global_to_shared(a_ring.index(0), a_at)
    async_copy.global_to_shared(b_ring.index(0), b_at)
    async_copy.commit_group()
    acc = gl.zeros([BM, BN], gl.float32, MMA)
    steps = K // BK
    for step in range(steps):
        a_at += BK
        b_at += BK * N
        async_copy.global_to_shared(a_ring.index((step + 1) % 2), a_at, mask=step + 1 < steps)
        async_copy.global_to_shared(b_ring.index((step + 1) % 2), b_at, mask=step + 1 < steps)
        async_copy.commit_group()
        async_copy.wait_group(1)
        lhs = a_ring.index(step % 2).load(gl.DotOperandLayout(0, MMA, 8))
        rhs = b_ring.index(step % 2).load(gl.DotOperandLayout(1, MMA, 8))
        acc = hw.wmma(lhs, rhs, acc)
    async_copy.wait_group(0)
    write_tile(c, m0, n0, N, acc)


@gluon.jit
def gemm_subslice(a, bt, c, M, N, K, BM: gl.constexpr, BN: gl.constexpr, BK: gl.constexpr, STRIP: gl.constexpr,
                  MMA: gl.constexpr, SA: gl.constexpr, SB: gl.constexpr, SC: gl.constexpr):
    """B is stored as [N, K]. A deep K block is read in strips; C leaves through LDS."""
    m0 = gl.program_id(0) * BM
    n0 = gl.program_id(1) * BN
    a_src = tdm.make_tensor_descriptor(a, [M, K], [K, 1], [BM, BK], SA)
    b_src = tdm.make_tensor_descriptor(bt, [N, K], [K, 1], [BN, BK], SB)
    a_ring = gl.allocate_shared_memory(a.dtype.element_ty, [2, BM, BK], SA)
    b_ring = gl.allocate_shared_memory(bt.dtype.element_ty, [2, BN, BK], SB)
    tdm.async_load(a_src, [m0, 0], a_ring.index(0))
    tdm.async_load(b_src, [n0, 0], b_ring.index(0))
    acc = gl.zeros([BM, BN], gl.float32, MMA)
    for step in range(K // BK):
        tdm.async_load(a_src, [m0, (step + 1) * BK], a_ring.index((step + 1) % 2))
        tdm.async_load(b_src, [n0, (step + 1) * BK], b_ring.index((step + 1) % 2))
        tdm.async_wait(2)
        for k0 in gl.static_range(0, BK, STRIP):
            lhs = a_ring.index(step % 2).slice(k0, STRIP, 1).load(gl.DotOperandLayout(0, MMA, 8))
            rhs = b_ring.index(step % 2).slice(k0, STRIP, 1).permute([1, 0]).load(gl.DotOperandLayout(1, MMA, 8))
            acc = hw.wmma(lhs, rhs, acc)
    tdm.async_wait(0)
    c_tile = gl.allocate_shared_memory(c.dtype.element_ty, [BM, BN], SC, acc.to(c.dtype.element_ty))
    tdm.async_store(tdm.make_tensor_descriptor(c, [M, N], [N, 1], [BM, BN], SC), [m0, n0], c_tile)
    tdm.async_wait(0)


@gluon.jit
def gemm_mx(a, b, a_scale, b_scale, c, M, N, K, BM: gl.constexpr, BN: gl.constexpr, BK: gl.constexpr,
            FORMAT: gl.constexpr, PACK: gl.constexpr, MMA: gl.constexpr, OPERAND_MMA: gl.constexpr,
            SA: gl.constexpr, SB: gl.constexpr, SS: gl.constexpr):
    """Microscaled GEMM: PACK values per byte along K and one E8M0 scale per 32 values."""
    KB: gl.constexpr = BK // PACK
    KS: gl.constexpr = BK // 32
    LHS: gl.constexpr = gl.DotOperandLayout(0, OPERAND_MMA, 16)
    RHS: gl.constexpr = gl.DotOperandLayout(1, OPERAND_MMA, 16)
    m0 = gl.program_id(0) * BM
    n0 = gl.program_id(1) * BN
    a_src = tdm.make_tensor_descriptor(a, [M, K // PACK], [K // PACK, 1], [BM, KB], SA)
    b_src = tdm.make_tensor_descriptor(b, [K // PACK, N], [N, 1], [KB, BN], SB)
    sa_src = tdm.make_tensor_descriptor(a_scale, [M, K // 32], [K // 32, 1], [BM, KS], SS)
    sb_src = tdm.make_tensor_descriptor(b_scale, [N, K // 32], [K // 32, 1], [BN, KS], SS)
    a_ring = gl.allocate_shared_memory(a.dtype.element_ty, [2, BM, KB], SA)
    b_ring = gl.allocate_shared_memory(b.dtype.element_ty, [2, KB, BN], SB)
    sa_ring = gl.allocate_shared_memory(gl.uint8, [2, BM, KS], SS)
    sb_ring = gl.allocate_shared_memory(gl.uint8, [2, BN, KS], SS)
    acc = gl.zeros([BM, BN], gl.float32, MMA)
    for step in range(K // BK + 1):
        tdm.async_load(a_src, [m0, step * KB], a_ring.index(step % 2))
        tdm.async_load(b_src, [step * KB, n0], b_ring.index(step % 2))
        tdm.async_load(sa_src, [m0, step * KS], sa_ring.index(step % 2))
        tdm.async_load(sb_src, [n0, step * KS], sb_ring.index(step % 2))
        if step > 0:
            tdm.async_wait(4)
            ready = (step - 1) % 2
            lhs = a_ring.index(ready).load(LHS)
            rhs = b_ring.index(ready).load(RHS)
            lhs_scale = sa_ring.index(ready).load(hw.get_wmma_scale_layout(LHS, [BM, KS]))
            rhs_scale = sb_ring.index(ready).load(hw.get_wmma_scale_layout(RHS, [BN, KS]))
            acc = hw.wmma_scaled(lhs, lhs_scale, FORMAT, rhs, rhs_scale, FORMAT, acc)
    tdm.async_wait(0)
    write_tile(c, m0, n0, N, acc)


@gluon.jit
def gemm_warp_pipelined(a, b, c, M, N, K, BM: gl.constexpr, BN: gl.constexpr, BK: gl.constexpr,
                        MMA: gl.constexpr, SA: gl.constexpr, SB: gl.constexpr):
    """Eight warps in two groups that alternate between the memory stage and the math stage."""
    m0 = gl.program_id(0) * BM
    n0 = gl.program_id(1) * BN
    a_src = tdm.make_tensor_descriptor(a, [M, K], [K, 1], [BM, BK], SA)
    b_src = tdm.make_tensor_descriptor(b, [K, N], [N, 1], [BK, BN], SB)
    a_ring = gl.allocate_shared_memory(a.dtype.element_ty, [3, BM, BK], SA)
    b_ring = gl.allocate_shared_memory(b.dtype.element_ty, [3, BK, BN], SB)
    for s in gl.static_range(2):
        tdm.async_load(a_src, [m0, s * BK], a_ring.index(s))
        tdm.async_load(b_src, [s * BK, n0], b_ring.index(s))
    acc = gl.zeros([BM, BN], gl.float32, MMA)
    tdm.async_wait(2)
    for step in range(K // BK):
        with gl.amd.warp_pipeline_stage("memory", priority=1):
            lhs = a_ring.index(step % 3).load(gl.DotOperandLayout(0, MMA, 8))
            rhs = b_ring.index(step % 3).load(gl.DotOperandLayout(1, MMA, 8))
            tdm.async_load(a_src, [m0, (step + 2) * BK], a_ring.index((step + 2) % 3))
            tdm.async_load(b_src, [(step + 2) * BK, n0], b_ring.index((step + 2) % 3))
        tdm.async_wait(2)
        with gl.amd.warp_pipeline_stage("math", priority=0):
            acc = hw.wmma(lhs, rhs, acc)
    tdm.async_wait(0)
    write_tile(c, m0, n0, N, acc)


@gluon.jit
def fill_ring(a_src, b_src, a_ring, b_ring, filled, drained, m0, n0, steps):
    DEPTH: gl.constexpr = a_ring.shape[0]
    BK: gl.constexpr = a_ring.shape[2]
    for step in range(steps):
        slot = step % DEPTH
        mbarrier.wait(drained.index(slot), (step // DEPTH + 1) % 2)
        tdm.async_load(a_src, [m0, step * BK], a_ring.index(slot))
        tdm.async_load(b_src, [step * BK, n0], b_ring.index(slot), mbarrier=filled.index(slot))


@gluon.jit
def drain_ring(c, N, a_ring, b_ring, filled, drained, m0, n0, steps, MMA: gl.constexpr):
    DEPTH: gl.constexpr = a_ring.shape[0]
    acc = gl.zeros([a_ring.shape[1], b_ring.shape[2]], gl.float32, MMA)
    for step in range(steps):
        slot = step % DEPTH
        mbarrier.wait(filled.index(slot), (step // DEPTH) % 2)
        lhs = a_ring.index(slot).load(gl.DotOperandLayout(0, MMA, 8))
        rhs = b_ring.index(slot).load(gl.DotOperandLayout(1, MMA, 8))
        acc = hw.wmma(lhs, rhs, acc)
        mbarrier.arrive(drained.index(slot))
    write_tile(c, m0, n0, N, acc)


@gluon.jit
def gemm_specialized(a, b, c, M, N, K, BM: gl.constexpr, BN: gl.constexpr, BK: gl.constexpr, DEPTH: gl.constexpr,
                     MMA: gl.constexpr, SA: gl.constexpr, SB: gl.constexpr):
    """Four producer warps and four consumer warps that meet at mbarriers."""
    m0 = gl.program_id(0) * BM
    n0 = gl.program_id(1) * BN
    a_src = tdm.make_tensor_descriptor(a, [M, K], [K, 1], [BM, BK], SA)
    b_src = tdm.make_tensor_descriptor(b, [K, N], [N, 1], [BK, BN], SB)
    a_ring = gl.allocate_shared_memory(a.dtype.element_ty, [DEPTH, BM, BK], SA)
    b_ring = gl.allocate_shared_memory(b.dtype.element_ty, [DEPTH, BK, BN], SB)
    filled = gl.allocate_shared_memory(gl.int64, [DEPTH, 1], mbarrier.MBarrierLayout())
    drained = gl.allocate_shared_memory(gl.int64, [DEPTH, 1], mbarrier.MBarrierLayout())
    for s in gl.static_range(DEPTH):
        mbarrier.init(filled.index(s), 4)
        mbarrier.init(drained.index(s), 4 * 32)
    steps = K // BK
    gl.warp_specialize([
        (drain_ring, (c, N, a_ring, b_ring, filled, drained, m0, n0, steps, MMA)),
        (fill_ring, (a_src, b_src, a_ring, b_ring, filled, drained, m0, n0, steps)),
    ], [4])


F16 = dict(a="*fp16", b="*fp16", c="*fp16")
BF16 = dict(a="*bf16", b="*bf16", c="*bf16")
TILE = dict(BM=128, BN=128, BK=64, MMA=wmma(WARPS_2X2))
RING = dict(F16, **TILE, DEPTH=2, ACC=gl.float32)
# The blog's operands are 128x128 in fp16: 32 KiB each, single-buffered.
BLOG = dict(RING, BK=128, DEPTH=1)
BLOG_PLAIN = dict(SA=padded(128, 8, [128, 128]), SB=padded(128, 16, [128, 128]))
BLOG_A = PartitionedSharedLayout(2, 2, 0, padded(128, 8, [32, 128]))
SWIZZLED_CTA = wmma([[2, 1], [1, 0]], [[2, 0]])
COARSE_CTA = wmma([[2, 4], [1, 0]], [[0, 1], [0, 2], [2, 0]])
MX = dict(a_scale="*u8", b_scale="*u8", c="*bf16", BM=128, BN=128, BK=256, MMA=wmma(WARPS_2X2, k=128))
W4 = dict(num_warps=4)

CASES = {
    "blog_gemm_standard_padded": (gemm_tdm, dict(BLOG, **BLOG_PLAIN), W4),
    "blog_gemm_swizzled_unpartitioned": (gemm_tdm, dict(BLOG, **BLOG_PLAIN, MMA=SWIZZLED_CTA), W4),
    "blog_gemm_swizzled_partitioned": (gemm_tdm, dict(
        BLOG, MMA=SWIZZLED_CTA, SA=BLOG_A, SB=PartitionedSharedLayout(2, 4, 1, padded(128, 16, [128, 16]))), W4),
    "blog_gemm_coarse_partitioned": (gemm_tdm, dict(
        BLOG, MMA=COARSE_CTA, SA=BLOG_A, SB=PartitionedSharedLayout(2, 1, 1, padded(64, 16, [128, 64]))), W4),
    "naive_gemm_no_padding": (gemm_tdm, dict(RING, SA=plain(), SB=plain()), W4),
    "naive_gemm_small_pad_interval": (gemm_staged, dict(
        F16, **TILE, SA=padded(4, 4, [128, 64]), SB=padded(4, 4, [64, 128])), W4),
    "naive_gemm_wrong_order": (gemm_staged, dict(
        F16, **TILE, SA=padded(128, 8, [128, 64], (0, 1)), SB=padded(64, 8, [64, 128], (0, 1))), W4),
    "gemm_int8_triple_buffered": (gemm_tdm, dict(
        a="*i8", b="*i8", c="*i32", BM=128, BN=128, BK=128, DEPTH=3, ACC=gl.int32, MMA=wmma(WARPS_2X2, k=64),
        SA=padded(128, 16, [128, 128]), SB=padded(128, 16, [128, 128])), W4),
    "gemm_async_copy_swizzled": (gemm_async_copy, dict(
        BF16, **TILE, SA=gl.SwizzledSharedLayout(8, 2, 8, [1, 0]), SB=gl.SwizzledSharedLayout(16, 1, 8, [1, 0])), W4),
    "gemm_subslice_nt": (gemm_subslice, dict(
        {"bt" if k == "b" else k: v for k, v in BF16.items()}, BM=128, BN=128, BK=128, STRIP=32, MMA=wmma(WARPS_2X2),
        SA=padded(128, 8, [128, 128]), SB=padded(128, 8, [128, 128]), SC=padded(128, 8, [128, 128])), W4),
    "gemm_mxfp8": (gemm_mx, dict(
        MX, a="*fp8e4nv", b="*fp8e4nv", FORMAT="e4m3", PACK=1, OPERAND_MMA=wmma(WARPS_2X2, k=128),
        SA=padded(256, 16, [128, 256]), SB=padded(128, 16, [256, 128]), SS=padded(256, 16, [128, 8])), W4),
    "gemm_mxfp4": (gemm_mx, dict(
        MX, a="*u8", b="*u8", FORMAT="e2m1", PACK=2, OPERAND_MMA=wmma(WARPS_2X2, k=64),
        SA=padded(128, 16, [128, 128]), SB=padded(128, 16, [128, 128]), SS=plain()), W4),
    "gemm_warp_pipelined": (gemm_warp_pipelined, dict(
        F16, BM=256, BN=256, BK=64, MMA=wmma(WARPS_4X2),
        SA=padded(64, 8, [256, 64]), SB=padded(256, 16, [64, 256])), dict(num_warps=8)),
    "gemm_warp_specialized_mbarrier": (gemm_specialized, dict(
        BF16, **TILE, DEPTH=4, SA=padded(64, 8, [128, 64]), SB=padded(128, 16, [64, 128])), W4),
}
