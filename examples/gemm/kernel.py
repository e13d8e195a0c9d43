"""The GEMM of AMD's LDS article, in Gluon: C[M, N] = A[M, K] @ B[K, N], all row-major fp16.

One kernel serves every form, since they differ only in their layouts.
"""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.amd import gfx1250
from triton.experimental.gluon.language.amd.gfx1250 import PartitionedSharedLayout, tdm

BLOCK = gl.constexpr(128)


@gluon.jit
def gemm(a, b, c, M, N, K, MMA: gl.constexpr, A_SHARED: gl.constexpr, B_SHARED: gl.constexpr):
    """M, N and K are multiples of BLOCK. TDM fills one slot of a ring while the other is read."""
    row = gl.program_id(0) * BLOCK
    column = gl.program_id(1) * BLOCK
    a_blocks = tdm.make_tensor_descriptor(a, [M, K], [K, 1], [BLOCK, BLOCK], A_SHARED)
    b_blocks = tdm.make_tensor_descriptor(b, [K, N], [N, 1], [BLOCK, BLOCK], B_SHARED)
    a_ring = gl.allocate_shared_memory(gl.float16, [2, BLOCK, BLOCK], A_SHARED)
    b_ring = gl.allocate_shared_memory(gl.float16, [2, BLOCK, BLOCK], B_SHARED)
    tdm.async_load(a_blocks, [row, 0], a_ring.index(0))
    tdm.async_load(b_blocks, [0, column], b_ring.index(0))

    acc = gl.zeros([BLOCK, BLOCK], gl.float32, MMA)
    for step in range(K // BLOCK):
        ahead = (step + 1) * BLOCK
        tdm.async_load(a_blocks, [row, ahead], a_ring.index((step + 1) % 2), pred=ahead < K)
        tdm.async_load(b_blocks, [ahead, column], b_ring.index((step + 1) % 2), pred=ahead < K)
        tdm.async_wait(2)
        a_tile = a_ring.index(step % 2).load(gl.DotOperandLayout(0, MMA, 8))
        b_tile = b_ring.index(step % 2).load(gl.DotOperandLayout(1, MMA, 8))
        acc = gfx1250.wmma(a_tile, b_tile, acc)

    rows = row + gl.arange(0, BLOCK, gl.SliceLayout(1, MMA))
    columns = column + gl.arange(0, BLOCK, gl.SliceLayout(0, MMA))
    gl.store(c + rows[:, None] * N + columns[None, :], acc.to(gl.float16))


def wmma(warps, registers=()):
    """The bases of a ctaLayout count 16x16 tiles of C."""
    return gl.amd.AMDWMMALayout(3, True, warps, list(registers), [16, 16, 32])


def padded(interval, pad, shape):
    return gl.PaddedSharedLayout.with_identity_for([[interval, pad]], shape, [1, 0])


STANDARD = wmma(warps=[[0, 1], [1, 0]])
SWIZZLED = wmma(warps=[[2, 1], [1, 0]], registers=[[2, 0]])
COARSE = wmma(warps=[[2, 4], [1, 0]], registers=[[0, 1], [0, 2], [2, 0]])

A_WHOLE = padded(128, 8, [128, 128])
B_WHOLE = padded(128, 16, [128, 128])
# The arguments are partitions, groups, the dimension that is cut, and the layout of one piece.
A_IN_4_PIECES = PartitionedSharedLayout(2, 2, 0, padded(128, 8, [32, 128]))
B_IN_8_PIECES = PartitionedSharedLayout(2, 4, 1, padded(128, 16, [128, 16]))
B_IN_2_PIECES = PartitionedSharedLayout(2, 1, 1, padded(64, 16, [128, 64]))


def form(mma, a_shared, b_shared):
    """The kernel's arguments and Triton's options, as `gfxlds.compile_kernel` takes them."""
    pointers = dict.fromkeys(["a", "b", "c"], "*fp16")
    return pointers | {"MMA": mma, "A_SHARED": a_shared, "B_SHARED": b_shared}, {"num_warps": 4}


FORMS = {
    "standard": form(STANDARD, A_WHOLE, B_WHOLE),
    "swizzle_only": form(SWIZZLED, A_WHOLE, B_WHOLE),
    "swizzled": form(SWIZZLED, A_IN_4_PIECES, B_IN_8_PIECES),
    "coarse": form(COARSE, A_IN_4_PIECES, B_IN_2_PIECES),
}
