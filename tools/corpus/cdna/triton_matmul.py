"""Plain Triton matrix products: the compiler picks every layout."""

import triton
import triton.language as tl


@triton.jit
def matmul(
    a,
    b,
    c,
    M,
    N,
    K,
    TRANS_A: tl.constexpr,
    TRANS_B: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
):
    m = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    n = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    acc = tl.zeros((BM, BN), tl.float32)
    for k0 in range(0, K, BK):
        ka = k0 + tl.arange(0, BK)[None, :]
        kb = k0 + tl.arange(0, BK)[:, None]
        lhs = tl.load(
            a + (ka * M + m if TRANS_A else m * K + ka), mask=(m < M) & (ka < K), other=0.0
        )
        rhs = tl.load(
            b + (n * K + kb if TRANS_B else kb * N + n), mask=(n < N) & (kb < K), other=0.0
        )
        acc = tl.dot(lhs, rhs, acc)
    tl.store(c + m * N + n, acc.to(c.dtype.element_ty), mask=(m < M) & (n < N))


@triton.jit
def matmul_descriptor(a, b, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    m0 = tl.program_id(0) * BM
    n0 = tl.program_id(1) * BN
    lhs = tl.make_tensor_descriptor(a, [M, K], [K, 1], [BM, BK])
    rhs = tl.make_tensor_descriptor(b, [K, N], [N, 1], [BK, BN])
    acc = tl.zeros((BM, BN), tl.float32)
    for k0 in range(0, K, BK):
        acc = tl.dot(lhs.load([m0, k0]), rhs.load([k0, n0]), acc)
    tl.make_tensor_descriptor(c, [M, N], [N, 1], [BM, BN]).store(
        [m0, n0], acc.to(c.dtype.element_ty)
    )


@triton.jit
def matmul_batched(
    a, b, c, K, BATCH: tl.constexpr, M: tl.constexpr, N: tl.constexpr, BK: tl.constexpr
):
    item = tl.program_id(0) * BATCH + tl.arange(0, BATCH)[:, None, None]
    m = tl.arange(0, M)[None, :, None]
    n = tl.arange(0, N)[None, None, :]
    acc = tl.zeros((BATCH, M, N), tl.float32)
    for k0 in range(0, K, BK):
        k = k0 + tl.arange(0, BK)
        lhs = tl.load(a + (item * M + m) * K + k[None, None, :])
        rhs = tl.load(b + (item * K + k[None, :, None]) * N + n)
        acc = tl.dot(lhs, rhs, acc)
    tl.store(c + (item * M + m) * N + n, acc.to(c.dtype.element_ty))


@triton.jit
def matmul_split_k(
    a, b, c, N, K, SPLITS: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr
):
    m = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    n = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    acc = tl.zeros((BM, BN), tl.float32)
    for k0 in range(tl.program_id(2) * BK, K, SPLITS * BK):
        k = k0 + tl.arange(0, BK)
        acc = tl.dot(tl.load(a + m * K + k[None, :]), tl.load(b + k[:, None] * N + n), acc)
    tl.atomic_add(c + m * N + n, acc, sem="relaxed")


def abc(operand, result):
    return dict(a=operand, b=operand, c=result)


def tiles(trans_a, trans_b, m, n, k):
    return dict(TRANS_A=trans_a, TRANS_B=trans_b, BM=m, BN=n, BK=k)


HALF = abc("*fp16<2G", "*fp16<2G")
CASES = {
    "gfx950/matmul_nn_fp16": (
        matmul,
        HALF | tiles(False, False, 128, 128, 64),
        dict(num_warps=4, num_stages=2),
    ),
    "gfx950/matmul_nt_bf16_pointers": (
        matmul,
        abc("*bf16", "*bf16") | tiles(False, True, 256, 128, 64),
        dict(num_warps=8, num_stages=3, matrix_instr_nonkdim=16),
    ),
    "gfx950/matmul_tn_fp8": (
        matmul,
        abc("*fp8e4nv<2G", "*fp16<2G") | tiles(True, False, 128, 128, 128),
        dict(num_warps=4, num_stages=2),
    ),
    "gfx950/matmul_batched_3d_no_async": (
        matmul_batched,
        dict(abc("*fp16", "*fp32"), BATCH=4, M=32, N=32, BK=32),
        dict(num_warps=4, num_stages=2, use_async_copy=False),
    ),
    "gfx942/matmul_nn_fp16": (
        matmul,
        HALF | tiles(False, False, 128, 128, 64),
        dict(num_warps=4, num_stages=2),
    ),
    "gfx942/matmul_nt_bf16_kpack2": (
        matmul,
        abc("*bf16<2G", "*bf16<2G") | tiles(False, True, 256, 256, 64),
        dict(num_warps=8, num_stages=2, matrix_instr_nonkdim=16, kpack=2),
    ),
    "gfx942/matmul_tn_fp8_one_stage": (
        matmul,
        abc("*fp8e4b8", "*fp16") | tiles(True, False, 64, 64, 128),
        dict(num_warps=2, num_stages=1),
    ),
    "gfx942/matmul_split_k_async": (
        matmul_split_k,
        dict(abc("*bf16<2G", "*fp32<2G"), SPLITS=8, BM=32, BN=64, BK=128),
        dict(num_warps=2, num_stages=2, use_async_copy=True),
    ),
}
