"""References for the kernels of tools/corpus/extra/triton_scratch.py."""

import numpy as np

from tools.references.attention import scores, softmax
from tools.references.launch import (
    BF16,
    E4M3,
    F16,
    F32,
    F64,
    Launch,
    blank,
    normal,
    reference,
    small,
    wide,
)

I8, I32, I64 = np.int8, np.int32, np.int64


def from_x(x, tolerance=0, dtypes=(), **expected):
    """One program that reads `x` and fills each of `expected`, in x's type unless listed."""
    dtypes = dict(dtypes)
    outputs = {name: blank(np.shape(v), dtypes.get(name, x.dtype)) for name, v in expected.items()}
    return Launch((1,), {"x": x} | outputs, expected, tolerance)


@reference("sort_columns_i16")
def sort_columns(rng):
    x = small(rng, (64, 16), np.int16, 30000)
    return from_x(x, y=np.sort(x.T)[:, ::-1])


@reference("permute_3d_i8", shape=(8, 32, 64), dtype=I8)
@reference("permute_3d_fp64", shape=(4, 16, 32), dtype=F64)
def rotate_axes(rng, shape, dtype):
    x = normal(rng, shape, dtype, 20)
    return from_x(x, y=x.transpose(2, 0, 1))


@reference("pool_3d")
def pool(rng):
    x = small(rng, (8, 16, 32), BF16, 100)
    return from_x(x, 0, {"sums": F32}, peaks=wide(x).max(1), sums=wide(x).sum(0))


@reference("linear_recurrence")
def recurrence(rng):
    gains, biases = rng.random((4, 1024)).astype(F32), normal(rng, (4, 1024), F64)
    y = biases.copy()
    for t in range(1, 1024):
        y[:, t] += gains[:, t] * y[:, t - 1]
    return Launch(
        (1,), {"gains": gains, "biases": biases, "y": blank(y.shape, F64)}, {"y": y}, 1e-6
    )


@reference("quantize_fp8")
def quantize(rng):
    x = normal(rng, (128, 64), BF16)
    scales = np.abs(x.astype(F32)).max(0) / F32(448)
    return from_x(x, 0, {"y": E4M3, "scales": F32}, y=(x.astype(F32) / scales).T, scales=scales)


@reference("cross_entropy")
def cross_entropy(rng):
    logits, labels = normal(rng, (4, 1300)), rng.integers(0, 1300, 4)
    args = {"logits": logits, "labels": labels, "losses": blank(4), "classes": 1300}
    return Launch((1,), args, {"losses": -np.log(softmax(wide(logits))[range(4), labels])}, 1e-6)


@reference("stream_compaction")
def compact(rng):
    x = normal(rng, 4096, F16)
    kept = x[x > 0]
    args = {"x": x, "kept": blank(kept.shape, F16), "count": np.zeros(1, I32)}
    return Launch((2,), args, {"kept": kept, "count": kept.size})


@reference("counting_ranks")
def ranks(rng):
    x = rng.integers(0, 16, 1024).astype(np.uint8)
    return from_x(x, 0, {"y": I32}, y=(x[None, :] < x[:, None]).sum(1))


@reference("nearest_centre")
def nearest(rng):
    points, centres = small(rng, (32, 32), F16), small(rng, (128, 32), F16)
    distances = ((wide(points)[:, None] - centres) ** 2).sum(2)
    args = {"points": points, "centres": centres, "owners": blank(32, I32)}
    return Launch((1,), args, {"owners": distances.argmin(1)})


@reference("causal_attention")
def causal(rng):
    q, k, v = normal(rng, (3, 96, 64), BF16, 0.5)
    weights = softmax(np.where(np.tri(96), scores(q, k), -np.inf))
    args = {"q": q, "k": k, "v": v, "o": blank(q.shape, BF16)}
    return Launch((3,), args, {"o": weights @ wide(v)}, 1e-2)


@reference("mask_summary_i1")
def mask_summary(rng):
    x = small(rng, (128, 32), I8, 122)
    return from_x(x, flipped=(x > 100).T, parity=np.bitwise_xor.reduce(x), any_set=(x > 120).any(0))


@reference("nested_calls")
def nested_calls(rng):
    x, a = small(rng, (32, 64), F32, 100), small(rng, (3, 32, 32), F16)
    case = from_x(x, y=x.T, out=[x.sum() + x.max()] * 3, c=(wide(a) @ wide(a)).sum(0))
    return Launch((1,), case.args | {"a": a, "K": 3}, case.expected)


@reference("branch_on_data")
def branch(rng):
    x = normal(rng, (32, 32))
    case = from_x(x, y=x[::-1] + x.T)
    return Launch((1,), case.args | {"mode": 2}, case.expected)


@reference("atomic_swap_slots")
def swap_slots(rng):
    slots, values = rng.integers(-(2**60), 2**60, (2, 4, 16))
    claims = rng.integers(0, 2, 32).astype(I32) * 99
    args = {"slots": slots, "values": values, "previous": blank((16, 4), I64)}
    args |= {"claims": claims, "claimed": blank(32, I32)}
    expected = {"slots": values, "previous": slots.T.copy(), "claimed": claims.copy()}
    return Launch((1,), args, expected | {"claims": np.where(claims, claims, np.arange(32))})


@reference("descriptor_gather_scatter")
def embedding_rows(rng):
    table, expected = small(rng, (96, 64), F16, 100), blank((96, 64), F16)
    ids, targets = (rng.permutation(96)[:32].astype(I32) for _ in range(2))
    expected[targets] = table[ids] - table[ids].max(0)
    args = {"table": table, "ids": ids, "targets": targets, "out": blank((96, 64), F16), "rows": 96}
    return Launch((1,), args, {"out": expected})


@reference("matmul_int4_weights")
def int4_weights(rng):
    a, b = small(rng, (32, 128), I8, 127), small(rng, (64, 128), I8, 7)
    args = {"a": a, "packed": b[:, ::2] & 15 | b[:, 1::2] << 4, "c": blank((32, 64), I32)}
    return Launch((1,), args, {"c": wide(a) @ wide(b).T})


@reference("cluster_row_norm")
def row_norm(rng):
    x = normal(rng, (4, 2048))
    return from_x(x, 1e-6, y=x / np.linalg.norm(wide(x), axis=1, keepdims=True))
