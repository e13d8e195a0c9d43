"""A `triton.jit` GEMM for a few rows of activations. With three stages it overflows gfx942's LDS.

    gfxlds tune examples/skinny_gemm.py --kernel gemm --target gfx942 --arg num_stages=3 \\
        --arg 'x,w,y=*bf16' --arg N=8192 --arg K=4096 --grid 64 --launch-options
"""

import triton
import triton.language as tl


@triton.jit
def gemm(x, w, y, N, K, BM: tl.constexpr = 16, BN: tl.constexpr = 128, BK: tl.constexpr = 128):
    rows = tl.arange(0, BM)
    columns = tl.program_id(0) * BN + tl.arange(0, BN)
    ks = tl.arange(0, BK)
    total = tl.zeros([BM, BN], tl.float32)
    for start in range(0, K, BK):
        left = tl.load(x + rows[:, None] * K + start + ks[None, :])
        right = tl.load(w + columns[None, :] * K + start + ks[:, None])
        total = tl.dot(left, right, total)
    tl.store(y + rows[:, None] * N + columns[None, :], total.to(tl.bfloat16))
