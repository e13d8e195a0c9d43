"""Plain Triton kernels whose LDS is mostly scratch, in awkward shapes and element types."""

import triton
import triton.language as tl

from .triton_dense import tile


@triton.jit
def sort_columns(x, y, ROWS: tl.constexpr, COLS: tl.constexpr):
    tl.store(tile(y, COLS, ROWS), tl.sort(tl.load(tile(x, ROWS, COLS)).T, descending=True))


@triton.jit
def cube(base, A: tl.constexpr, B: tl.constexpr, C: tl.constexpr):
    return base + tl.reshape(tl.arange(0, A * B * C), (A, B, C))


@triton.jit
def rotate_axes(x, y, A: tl.constexpr, B: tl.constexpr, C: tl.constexpr):
    a, b, c = tl.arange(0, A), tl.arange(0, B), tl.arange(0, C)
    data = tl.load(x + (a[:, None, None] * B + b[None, :, None]) * C + c[None, None, :])
    where = (c[:, None, None] * A + a[None, :, None]) * B + b[None, None, :]
    tl.store(y + where, tl.permute(data, (2, 0, 1)))


@triton.jit
def pool(x, peaks, sums, A: tl.constexpr, B: tl.constexpr, C: tl.constexpr):
    data = tl.load(cube(x, A, B, C))
    tl.store(tile(peaks, A, C), tl.max(data, 1))
    tl.store(tile(sums, B, C), tl.sum(data.to(tl.float32), 0))


@triton.jit
def compose(gain_a, bias_a, gain_b, bias_b):
    return gain_a * gain_b, bias_a * gain_b + bias_b


@triton.jit
def recurrence(gains, biases, y, ROWS: tl.constexpr, COLS: tl.constexpr):
    """y[t] = gains[t] * y[t - 1] + biases[t], along each row."""
    pair = tl.load(tile(gains, ROWS, COLS)), tl.load(tile(biases, ROWS, COLS))
    _, state = tl.associative_scan(pair, 1, compose)
    tl.store(tile(y, ROWS, COLS), state)


@triton.jit
def quantize(x, y, scales, ROWS: tl.constexpr, COLS: tl.constexpr):
    """fp8 with one scale per column, written transposed."""
    data = tl.load(tile(x, ROWS, COLS)).to(tl.float32)
    scale = tl.div_rn(tl.max(tl.abs(data), 0), 448.0)
    tl.store(scales + tl.arange(0, COLS), scale)
    scaled = tl.clamp(tl.div_rn(data, scale[None, :]), -448.0, 448.0)
    tl.store(tile(y, COLS, ROWS), scaled.to(tl.float8e4nv).T)


@triton.jit
def cross_entropy(logits, labels, losses, classes, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    row = tl.arange(0, ROWS)
    peak = tl.full([ROWS], float("-inf"), tl.float32)
    total = tl.zeros([ROWS], tl.float32)
    for first in range(0, classes, BLOCK):
        col = first + tl.arange(0, BLOCK)[None, :]
        data = tl.load(logits + row[:, None] * classes + col, col < classes, float("-inf"))
        new_peak = tl.maximum(peak, tl.max(data, 1))
        total = total * tl.exp(peak - new_peak) + tl.sum(tl.exp(data - new_peak[:, None]), 1)
        peak = new_peak
    wanted = tl.load(logits + row * classes + tl.load(labels + row))
    tl.store(losses + row, peak + tl.log(total) - wanted)


@triton.jit
def compact(x, kept, count, N: tl.constexpr):
    data = tl.load(x + tl.program_id(0) * N + tl.arange(0, N))
    keep = (data > 0).to(tl.int32)
    first = tl.atomic_add(count, tl.sum(keep))
    tl.store(kept + first + tl.cumsum(keep, 0) - 1, data, mask=data > 0)


@triton.jit
def ranks(x, y, N: tl.constexpr, BINS: tl.constexpr):
    """How many keys are smaller than each key."""
    i = tl.arange(0, N)
    keys = tl.load(x + i).to(tl.int32)
    counts = tl.histogram(keys, BINS)
    tl.store(y + i, tl.gather(tl.cumsum(counts, 0) - counts, keys, 0))


@triton.jit
def nearest(points, centres, owners, N: tl.constexpr, K: tl.constexpr, D: tl.constexpr):
    p, c = tl.load(tile(points, N, D)), tl.load(tile(centres, K, D))
    distance = tl.sum(c.to(tl.float32) * c, 1)[None, :] - 2 * tl.dot(p, c.T)
    tl.store(owners + tl.arange(0, N), tl.argmin(distance, 1))


@triton.jit
def causal_attention(q, k, v, o, B: tl.constexpr, D: tl.constexpr):
    block = tl.program_id(0)
    i = tl.arange(0, B)
    query = tl.load(tile(q + block * B * D, B, D))
    total = tl.zeros([B], tl.float32)
    out = tl.zeros([B, D], tl.float32)
    for n in range(block + 1):
        weights = tl.exp(tl.dot(query, tl.load(tile(k + n * B * D, B, D)).T))
        weights = tl.where((block * B + i)[:, None] >= (n * B + i)[None, :], weights, 0.0)
        total += tl.sum(weights, 1)
        out = tl.dot(weights.to(query.dtype), tl.load(tile(v + n * B * D, B, D)), out)
    tl.store(tile(o + block * B * D, B, D), out / total[:, None])


@triton.jit
def mask_summary(x, flipped, parity, any_set, ROWS: tl.constexpr, COLS: tl.constexpr):
    data = tl.load(tile(x, ROWS, COLS))
    tl.store(tile(flipped, COLS, ROWS), (data > 100).T)
    tl.store(parity + tl.arange(0, COLS), tl.xor_sum(data, 0))
    tl.store(any_set + tl.arange(0, COLS), tl.reduce_or(data > 120, 0))


@triton.jit(noinline=True)
def transposed_total(x, y):
    data = tl.load(tile(x, 32, 64))
    tl.store(tile(y, 64, 32), data.T)
    return tl.sum(data)


@triton.jit(noinline=True)
def total_and_peak(x, y):
    return transposed_total(x, y), tl.max(tl.load(x + tl.arange(0, 2048)))


@triton.jit
def nested_calls(x, y, out, a, c, K):
    """The calls' frames lie beside the live buffers of a pipelined dot."""
    acc = tl.zeros((32, 32), tl.float32)
    for k in range(K):
        block = tl.load(tile(a + k * 1024, 32, 32))
        acc = tl.dot(block, block, acc)
        total, peak = total_and_peak(x, y)
        tl.store(out + k, total + peak)
    tl.store(tile(c, 32, 32), acc)


@triton.jit
def branch_on_data(x, y, mode, N: tl.constexpr):
    data = tl.load(tile(x, N, N))
    if mode == 0:
        data = tl.cumprod(data, 0)
    elif mode == 1:
        data = data - tl.min(data, 0, keep_dims=True)
    else:
        data = tl.flip(data, 0) + data.T
    tl.store(tile(y, N, N), data)


@triton.jit
def swap_slots(slots, values, previous, claims, claimed, ROWS: tl.constexpr, COLS: tl.constexpr):
    old = tl.atomic_xchg(tile(slots, ROWS, COLS), tl.load(tile(values, ROWS, COLS)))
    tl.store(tile(previous, COLS, ROWS), old.T)
    i = tl.arange(0, 32)
    tl.store(claimed + i, tl.atomic_cas(claims + i, tl.zeros_like(i), i))


@triton.jit
def embedding_rows(table, ids, targets, out, rows, N: tl.constexpr, D: tl.constexpr):
    source = tl.make_tensor_descriptor(table, [rows, D], [D, 1], [1, D])
    target = tl.make_tensor_descriptor(out, [rows, D], [D, 1], [1, D])
    found = source.gather(tl.load(ids + tl.arange(0, N)), 0)
    centred = found - tl.max(found, 0, keep_dims=True)
    target.scatter(centred.to(found.dtype), tl.load(targets + tl.arange(0, N)), 0)


@triton.jit
def int4_matmul(a, packed, c, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    """B is [N, K] in signed 4-bit pairs."""
    pairs = tl.load(tile(packed, N, K // 2))
    weights = tl.interleave((pairs << 4) >> 4, pairs >> 4).to(tl.int8)
    tl.store(tile(c, M, N), tl.dot(tl.load(tile(a, M, K)), weights.T, out_dtype=tl.int32))


@triton.jit
def cluster_norm(x, y, ROWS: tl.constexpr, COLS: tl.constexpr):
    data = tl.load(tile(x, ROWS, COLS))
    tl.store(tile(y, ROWS, COLS), data * tl.rsqrt(tl.sum(data * data, 1, keep_dims=True)))


def warps(count):
    return dict(num_warps=count)


def pointers(dtype, *names):
    return dict.fromkeys(names, f"*{dtype}")


CASES = {
    "sort_columns_i16": (sort_columns, dict(pointers("i16", "x", "y"), ROWS=64, COLS=16), warps(4)),
    "permute_3d_i8": (rotate_axes, dict(pointers("i8", "x", "y"), A=8, B=32, C=64), warps(8)),
    "permute_3d_fp64": (rotate_axes, dict(pointers("fp64", "x", "y"), A=4, B=16, C=32), warps(2)),
    "pool_3d": (
        pool,
        dict(pointers("bf16", "x", "peaks"), sums="*fp32", A=8, B=16, C=32),
        warps(8),
    ),
    "linear_recurrence": (
        recurrence,
        dict(gains="*fp32", biases="*fp64", y="*fp64", ROWS=4, COLS=1024),
        warps(4),
    ),
    "quantize_fp8": (
        quantize,
        dict(x="*bf16", y="*fp8e4nv", scales="*fp32", ROWS=128, COLS=64),
        warps(4),
    ),
    "cross_entropy": (
        cross_entropy,
        dict(
            pointers("fp32", "logits", "losses"), labels="*i64", classes="i32?", ROWS=4, BLOCK=512
        ),
        warps(16),
    ),
    "stream_compaction": (
        compact,
        dict(pointers("fp16", "x", "kept"), count="*i32", N=2048),
        warps(4),
    ),
    "counting_ranks": (ranks, dict(x="*u8", y="*i32", N=1024, BINS=16), warps(4)),
    "nearest_centre": (
        nearest,
        dict(pointers("fp16", "points", "centres"), owners="*i32", N=32, K=128, D=32),
        warps(4),
    ),
    "causal_attention": (
        causal_attention,
        dict(pointers("bf16", "q", "k", "v", "o"), B=32, D=64),
        warps(4),
    ),
    "mask_summary_i1": (
        mask_summary,
        dict(
            pointers("i8", "x", "parity"), **pointers("i1", "flipped", "any_set"), ROWS=128, COLS=32
        ),
        warps(4),
    ),
    "nested_calls": (
        nested_calls,
        dict(pointers("fp32", "x", "y", "out", "c"), a="*fp16", K="i32?"),
        warps(4),
    ),
    "branch_on_data": (
        branch_on_data,
        dict(pointers("fp32", "x", "y"), mode="i32?", N=32),
        warps(4),
    ),
    "atomic_swap_slots": (
        swap_slots,
        dict(
            pointers("i64", "slots", "values", "previous"),
            **pointers("i32", "claims", "claimed"),
            ROWS=4,
            COLS=16,
        ),
        warps(8),
    ),
    "descriptor_gather_scatter": (
        embedding_rows,
        dict(pointers("fp16", "table", "out"), **pointers("i32", "ids", "targets"), N=32, D=64),
        warps(4),
    ),
    "matmul_int4_weights": (
        int4_matmul,
        dict(pointers("i8", "a", "packed"), c="*i32", M=32, N=64, K=128),
        warps(4),
    ),
    "cluster_row_norm": (
        cluster_norm,
        dict(pointers("fp32", "x", "y"), ROWS=4, COLS=2048),
        dict(warps(4), num_ctas=2),
    ),
}
