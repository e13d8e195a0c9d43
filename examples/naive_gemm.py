"""A double-buffered Gluon GEMM whose LDS layouts nobody has thought about.

The README frees it of bank conflicts. `gfxlds report examples/naive_gemm.py --kernel gemm`
compiles it for gfx1250 with no GPU; naive_gemm.ttgir is what that gives.
"""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.amd.gfx1250 import tdm, wmma

# Layouts: paste what `gfxlds tune` prints over the next three lines.
acc_layout = gl.amd.AMDWMMALayout(3, True, [[0, 1], [1, 0]], [], [16, 16, 32])
a_ring_layout = gl.SwizzledSharedLayout(1, 1, 1, [1, 0])
b_ring_layout = gl.SwizzledSharedLayout(1, 1, 1, [1, 0])

F16_POINTER = gl.pointer_type(gl.float16)


@gluon.jit
def gemm(
    a: F16_POINTER,
    b: F16_POINTER,
    c: F16_POINTER,
    M,
    N,
    K,
    BM: gl.constexpr = 128,
    BN: gl.constexpr = 128,
    BK: gl.constexpr = 64,
    MMA: gl.constexpr = acc_layout,
    SA: gl.constexpr = a_ring_layout,
    SB: gl.constexpr = b_ring_layout,
):
    """C[M, N] = A[M, K] @ B[K, N], where each size is a multiple of its block."""
    m0 = gl.program_id(0) * BM
    n0 = gl.program_id(1) * BN
    a_src = tdm.make_tensor_descriptor(a, [M, K], [K, 1], [BM, BK], SA)
    b_src = tdm.make_tensor_descriptor(b, [K, N], [N, 1], [BK, BN], SB)
    a_ring = gl.allocate_shared_memory(gl.float16, [2, BM, BK], SA)
    b_ring = gl.allocate_shared_memory(gl.float16, [2, BK, BN], SB)
    tdm.async_load(a_src, [m0, 0], a_ring.index(0))
    tdm.async_load(b_src, [0, n0], b_ring.index(0))
    acc = gl.zeros([BM, BN], gl.float32, MMA)
    steps = K // BK
    for step in range(steps):
        ahead, more = step + 1, (step + 1 < steps).to(gl.int32)
        tdm.async_load(a_src, [m0, ahead * BK], a_ring.index(ahead % 2), pred=more)
        tdm.async_load(b_src, [ahead * BK, n0], b_ring.index(ahead % 2), pred=more)
        tdm.async_wait(2)
        lhs = a_ring.index(step % 2).load(gl.DotOperandLayout(0, MMA, 8))
        rhs = b_ring.index(step % 2).load(gl.DotOperandLayout(1, MMA, 8))
        acc = wmma(lhs, rhs, acc)
    rows = m0 + gl.arange(0, BM, gl.SliceLayout(1, MMA))
    columns = n0 + gl.arange(0, BN, gl.SliceLayout(0, MMA))
    gl.store(c + rows[:, None] * N + columns[None, :], acc.to(gl.float16))


if __name__ == "__main__":
    import torch

    a = torch.randn(256, 512, dtype=torch.float16, device="cuda")
    b = torch.randn(512, 256, dtype=torch.float16, device="cuda")
    c = torch.empty(256, 256, dtype=torch.float16, device="cuda")
    gemm[(2, 2)](a, b, c, 256, 256, 512)
    torch.testing.assert_close(c, a @ b, atol=0.01, rtol=0.01)
    print("the product is right")
