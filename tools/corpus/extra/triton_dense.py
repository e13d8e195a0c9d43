"""Plain Triton kernels built round a dot."""

import triton
import triton.language as tl


@triton.jit
def conv3x3(image, weights, out, H, W, C: tl.constexpr, F: tl.constexpr, PIXELS: tl.constexpr):
    """Implicit GEMM: image [H, W, C], weights [3, 3, C, F], zero padding."""
    pixel = tl.program_id(0) * PIXELS + tl.arange(0, PIXELS)
    c = tl.arange(0, C)
    f = tl.arange(0, F)
    acc = tl.zeros((PIXELS, F), tl.float32)
    for tap in range(9):
        y = pixel // W + tap // 3 - 1
        x = pixel % W + tap % 3 - 1
        inside = (y >= 0) & (y < H) & (x >= 0) & (x < W)
        patch = tl.load(image + ((y * W + x) * C)[:, None] + c, mask=inside[:, None], other=0.0)
        acc = tl.dot(patch, tl.load(weights + (tap * C + c)[:, None] * F + f), acc)
    tl.store(out + pixel[:, None] * F + f, tl.maximum(acc, 0.0), mask=(pixel < H * W)[:, None])


@triton.jit
def moe(x, experts, out, tokens, owners, count, K, N: tl.constexpr, B: tl.constexpr):
    """Each block of routed tokens meets one expert; a block with no expert returns early."""
    expert = tl.load(owners + tl.program_id(0))
    if expert < 0:
        return
    token = tl.load(tokens + tl.program_id(0) * B + tl.arange(0, B))[:, None]
    n = tl.arange(0, N)
    acc = tl.zeros((B, N), tl.float32)
    for k0 in range(0, K, B):
        k = k0 + tl.arange(0, B)
        rows = tl.load(x + token * K + k, mask=token < count, other=0.0)
        acc = tl.dot(rows, tl.load(experts + (expert.to(tl.int64) * K + k)[:, None] * N + n), acc)
    tl.store(out + token * N + n, acc * tl.sigmoid(acc), mask=token < count)


@triton.jit
def persistent(a, b, c, M, N, K, B: tl.constexpr):
    i = tl.arange(0, B)
    tiles = (M // B) * (N // B)
    for tile in tl.range(tl.program_id(0), tiles, tl.num_programs(0), flatten=True):
        m = (tile // (N // B) * B + i)[:, None]
        n = (tile % (N // B) * B + i)[None, :]
        acc = tl.zeros((B, B), tl.float32)
        for k0 in range(0, K, B):
            lhs = tl.load(a + m * K + k0 + i[None, :])
            acc = tl.dot(lhs, tl.load(b + (k0 + i)[:, None] * N + n), acc)
        tl.store(c + m * N + n, acc)


@triton.jit
def small_matmul(a, b, c, K, B: tl.constexpr):
    i = tl.arange(0, B)
    acc = tl.zeros((B, B), c.dtype.element_ty)
    for k0 in range(0, K, B):
        lhs = tl.load(a + i[:, None] * K + k0 + i)
        rhs = tl.load(b + (k0 + i)[:, None] * B + i)
        acc = tl.dot(lhs, rhs, acc, input_precision="ieee", out_dtype=acc.dtype)
    tl.store(c + i[:, None] * B + i, acc)


@triton.jit
def tile(base, ROWS: tl.constexpr, COLS: tl.constexpr):
    return base + tl.arange(0, ROWS)[:, None] * COLS + tl.arange(0, COLS)


@triton.jit
def scaled_fp8_fp4(a, a_scale, b, b_scale, c, B: tl.constexpr, K: tl.constexpr):
    lhs, lhs_scale = tl.load(tile(a, B, K)), tl.load(tile(a_scale, B, K // 32))
    rhs, rhs_scale = tl.load(tile(b, K // 2, B)), tl.load(tile(b_scale, B, K // 32))
    tl.store(tile(c, B, B), tl.dot_scaled(lhs, lhs_scale, "e5m2", rhs, rhs_scale, "e2m1"))


@triton.jit
def scaled_bf16_fp4(a, b, b_scale, c, B: tl.constexpr, K: tl.constexpr):
    """No instruction takes this pair, so the compiler widens the weights first."""
    rhs, rhs_scale = tl.load(tile(b, K // 2, B)), tl.load(tile(b_scale, B, K // 32))
    product = tl.dot_scaled(tl.load(tile(a, B, K)), None, "bf16", rhs, rhs_scale, "e2m1")
    tl.store(tile(c, B, B), product)


@triton.jit
def host_descriptors(a, b, c, K):
    m0 = tl.program_id(0) * c.block_shape[0]
    n0 = tl.program_id(1) * c.block_shape[1]
    acc = tl.zeros(c.block_shape, tl.float32)
    for k0 in range(0, K, a.block_shape[1]):
        acc = tl.dot(a.load([m0, k0]), b.load([n0, k0]).T, acc)
    c.store([m0, n0], acc)


def abc(operand, result):
    return dict(a=operand, b=operand, c=result)


W4 = dict(num_warps=4)
FP4_WEIGHTS = dict(b="*u8", b_scale="*u8", c="*fp32", B=64, K=128)

CASES = {
    "conv3x3_relu": (
        conv3x3,
        dict(
            image="*fp16", weights="*fp16", out="*fp16", H="i32?", W="i32?", C=32, F=64, PIXELS=64
        ),
        W4,
    ),
    "moe_gather_early_return": (
        moe,
        dict(x="*bf16", experts="*bf16", out="*bf16", tokens="*i32", owners="*i32", N=64, B=32),
        W4,
    ),
    "matmul_persistent": (persistent, dict(abc("*fp16<2G", "*fp32<2G"), B=64), W4),
    "matmul_fp64": (small_matmul, dict(abc("*fp64", "*fp64"), B=16), dict(num_warps=2)),
    "dot_scaled_fp8_fp4": (scaled_fp8_fp4, dict(FP4_WEIGHTS, a="*fp8e5", a_scale="*u8"), W4),
    "dot_scaled_bf16_fp4": (scaled_bf16_fp4, dict(FP4_WEIGHTS, a="*bf16"), W4),
    "matmul_host_descriptors": (
        host_descriptors,
        dict(a="tensordesc<fp16[64,32]>", b="tensordesc<fp16[32,32]>", c="tensordesc<fp32[64,32]>"),
        W4,
    ),
}
