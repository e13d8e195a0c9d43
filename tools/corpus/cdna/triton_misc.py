"""Plain Triton kernels with no dot. All of their LDS is scratch that the TTGIR does not name."""

import triton
import triton.language as tl


@triton.jit
def softmax(x, y, cols, BLOCK: tl.constexpr):
    col = tl.arange(0, BLOCK)
    where = tl.program_id(0) * cols + col
    row = tl.load(x + where, mask=col < cols, other=float("-inf")).to(tl.float32)
    grown = tl.exp(row - tl.max(row))
    tl.store(y + where, grown / tl.sum(grown), mask=col < cols)


@triton.jit
def layernorm(x, y, gain, bias, inv_std, eps, ROWS: tl.constexpr, COLS: tl.constexpr):
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    col = tl.arange(0, COLS)
    where = row[:, None] * COLS + col[None, :]
    data = tl.load(x + where).to(tl.float32)
    centred = data - tl.sum(data, 1, keep_dims=True) / COLS
    factor = tl.rsqrt(tl.sum(centred * centred, 1) / COLS + eps)
    tl.store(inv_std + row, factor)
    tl.store(
        y + where,
        centred * factor[:, None] * tl.load(gain + col)[None, :] + tl.load(bias + col)[None, :],
    )


@triton.jit
def transpose(x, y, M, N, BM: tl.constexpr, BN: tl.constexpr):
    m = tl.program_id(0) * BM + tl.arange(0, BM)
    n = tl.program_id(1) * BN + tl.arange(0, BN)
    tl.store(y + n[:, None] * M + m[None, :], tl.load(x + m[:, None] * N + n[None, :]).T)


@triton.jit
def cumsum(x, y, count, BLOCK: tl.constexpr):
    carry = 0.0
    for first in range(0, count, BLOCK):
        i = first + tl.arange(0, BLOCK)
        chunk = tl.load(x + i, mask=i < count, other=0.0)
        tl.store(y + i, carry + tl.cumsum(chunk, 0), mask=i < count)
        carry += tl.sum(chunk)


@triton.jit
def histogram(x, counts, count, BLOCK: tl.constexpr, BINS: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(
        counts + tl.arange(0, BINS),
        tl.histogram(tl.load(x + i, mask=i < count), BINS, mask=i < count),
    )


@triton.jit(noinline=True)
def squared_norm(x, row):
    data = tl.load(x + row * 2048 + tl.arange(0, 2048))
    return tl.sum(data * data)


@triton.jit
def norm_ratio(x, y, out):
    row = tl.program_id(0)
    tl.store(out + row, tl.sqrt(squared_norm(x, row) / squared_norm(y, row)))


@triton.jit
def power_iteration(matrix, vector, tolerance, limit, N: tl.constexpr):
    i = tl.arange(0, N)
    a = tl.load(matrix + i[:, None] * N + i[None, :])
    x = tl.load(vector + i)
    change = float("inf")
    rounds = 0
    while (change > tolerance) & (rounds < limit):
        y = tl.sum(a * x[None, :], 1)
        y *= tl.rsqrt(tl.sum(y * y))
        change = tl.max(tl.abs(y - x))
        x = y
        rounds += 1
    tl.store(vector + i, x)


CASES = {
    "gfx950/transpose_fp32": (
        transpose,
        dict(x="*fp32<2G", y="*fp32<2G", BM=64, BN=128),
        dict(num_warps=4),
    ),
    "gfx950/cumsum_blocks": (
        cumsum,
        dict(x="*fp32", y="*fp32", count="i32?", BLOCK=1024),
        dict(num_warps=4),
    ),
    "gfx942/layernorm_rows": (
        layernorm,
        dict(
            x="*bf16",
            y="*bf16",
            gain="*fp32",
            bias="*fp32",
            inv_std="*fp32",
            eps="fp32",
            ROWS=4,
            COLS=1024,
        ),
        dict(num_warps=4),
    ),
    "gfx942/histogram_32_bins": (
        histogram,
        dict(x="*i32", counts="*i32", BLOCK=2048, BINS=32),
        dict(num_warps=4),
    ),
}
