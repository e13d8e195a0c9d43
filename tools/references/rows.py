"""References for the kernels that reduce, scan, sort and synchronise."""

import math

import numpy as np

from tools.references.attention import softmax
from tools.references.launch import (
    BF16,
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

I32 = np.int32


@reference("softmax_rows")
def softmax_rows(rng):
    x = normal(rng, (3, 3008), F16)
    args = {"x": x, "y": blank(x.shape, F16), "cols": 3008}
    return Launch((3,), args, {"y": softmax(wide(x))}, 1e-3)


@reference("layernorm_rows")
def layernorm(rng):
    x, (gain, bias) = normal(rng, (8, 1024), BF16, 3), normal(rng, (2, 1024))
    inv_std = 1 / np.sqrt(wide(x).var(1) + 1e-3)
    y = (wide(x) - wide(x).mean(1, keepdims=True)) * inv_std[:, None] * gain + bias
    args = {"x": x, "y": blank(x.shape, BF16), "gain": gain, "bias": bias}
    return Launch(
        (2,), args | {"inv_std": blank(8), "eps": 1e-3}, {"y": y, "inv_std": inv_std}, 4e-3
    )


@reference("cumsum_blocks")
def cumsum(rng):
    x = small(rng, 2500, F32)
    return Launch((1,), {"x": x, "y": blank(2500), "count": 2500}, {"y": x.cumsum()})


@reference("histogram_256_bins")
def histogram(rng, bins=256):
    x = rng.integers(0, bins, 5008).astype(I32)
    args = {"x": x, "counts": np.zeros(bins, I32), "count": 5008}
    return Launch((3,), args, {"counts": np.bincount(x, minlength=bins)})


@reference("noinline_call")
def norm_ratio(rng):
    x, y = normal(rng, (2, 3, 2048))
    ratio = np.linalg.norm(wide(x), axis=1) / np.linalg.norm(wide(y), axis=1)
    return Launch((3,), {"x": x, "y": y, "out": blank(3)}, {"out": ratio}, 1e-6)


@reference("while_power_iteration")
def power_iteration(rng):
    half = rng.random((64, 64)).astype(F32)
    matrix = half + half.T
    args = {"matrix": matrix, "vector": np.ones(64, F32), "tolerance": 1e-6, "limit": 100}
    return Launch((1,), args, {"vector": np.abs(np.linalg.eigh(wide(matrix))[1][:, -1])}, 1e-5)


@reference("topk_rows")
def top_k(rng):
    x = normal(rng, (2, 256))
    return Launch((1,), {"x": x, "best": blank((2, 8))}, {"best": -np.sort(-x)[:, :8]})


@reference("spin_lock_sum")
def spin_lock(rng):
    x = small(rng, (5, 256), F32)
    args = {"x": x, "total": np.zeros(256, F32), "lock": np.zeros(1, I32)}
    return Launch((5,), args, {"total": x.sum(0), "lock": 0})


@reference("welford_argmax_fp64")
def statistics(rng):
    x = normal(rng, (8, 512), F64)
    x[3, [100, 300]] = 9  # a tie goes to the first
    args = {"x": x, "means": blank(8, F64), "variances": blank(8, F64), "peaks": blank(8, I32)}
    expected = {"means": x.mean(1), "variances": x.var(1), "peaks": x.argmax(1)}
    return Launch((1,), args, expected, 1e-13)


@reference("scan_2d_reverse")
def summed_area(rng):
    x = small(rng, (32, 256), I32, 1000)
    expected = x.cumsum(0)[:, ::-1].cumsum(1)[:, ::-1]
    return Launch((1,), {"x": x, "y": blank(x.shape, I32)}, {"y": expected})


@reference("gather_rows")
def gather(rng):
    x, index = normal(rng, (64, 32), F16), rng.integers(0, 64, (16, 32)).astype(I32)
    args = {"x": x, "index": index, "y": blank((16, 32), F16)}
    return Launch((1,), args, {"y": x[index, np.arange(32)]})


@reference("atomic_tickets")
def tickets(rng):
    """Hardware may serve these atomics in any order; a run takes programs and elements in turn."""
    bins = rng.integers(0, [[5], [9], [7]], (3, 64)).astype(I32).ravel()
    args = {"bins": bins, "counters": np.zeros(9, I32), "places": blank(192, I32)}
    args |= {"peak": I32([-1]), "seen": blank(3, I32)}
    expected = {
        "counters": np.bincount(bins),
        "places": [np.count_nonzero(bins[:i] == bins[i]) for i in range(192)],
        "seen": [-1, 4, 8],
    }
    return Launch((3,), args, expected)


@reference("rotary_join_split")
def rotary(rng):
    x, angles = normal(rng, (512, 2)), normal(rng, 512)
    turned = (wide(x[:, 0]) + 1j * x[:, 1]) * np.exp(1j * wide(angles))
    args = {"x": x, "angles": angles, "y": blank(x.shape), "halves": blank((2, 512))}
    return Launch((1,), args, {"y": np.stack([turned.real, turned.imag], 1), "halves": x.T}, 1e-6)


def philox(key, counter):
    """The first word of Philox4x32-10 (Salmon et al., 2011)."""
    words, keys = [counter, 0, 0, 0], [key, 0]
    for _ in range(10):
        high0, low0 = divmod(0xD2511F53 * words[0], 2**32)
        high2, low2 = divmod(0xCD9E8D57 * words[2], 2**32)
        words = [high2 ^ words[1] ^ keys[0], low2, high0 ^ words[3] ^ keys[1], low0]
        keys = [(keys[0] + 0x9E3779B9) % 2**32, (keys[1] + 0xBB67AE85) % 2**32]
    return words[0]


@reference("dropout_philox")
def dropout(rng):
    x = normal(rng, 1024)
    words = np.array([philox(123, i) for i in range(1024)])
    uniform = np.minimum(words, 2**32 - 1 - words) / 2**31
    args = {"x": x, "y": blank(1024), "seed": 123, "rate": 0.5}
    return Launch((2,), args, {"y": np.where(uniform > 0.5, 2 * x, 0)})


@reference("print_assert_libdevice")
def checked_log(rng):
    x = (rng.random(256) * 3 + 0.5).astype(F32)
    expected = [math.tanh(math.log(each)) + each**0.25 + math.erf(each) for each in x.tolist()]
    return Launch((1,), {"x": x, "y": blank(256)}, {"y": expected}, 1e-6)


@reference("chained_sum_poll")
def chained_sum(rng):
    x = rng.integers(-(2**50), 2**50, (6, 512))
    args = {"x": x, "totals": blank(6, np.int64), "ready": np.zeros(6, I32)}
    return Launch((6,), args, {"totals": x.sum(1)[::-1].cumsum()[::-1]})


@reference("integer_mix")
def integer_mix(rng):
    x, y = rng.integers(-(2**31), 2**31, (2, 256)).astype(I32)
    y[:128] >>= 20

    def quotient(a, b):
        return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)

    def column(a, b):
        ua, ub, shift = a % 2**32, b % 2**32, b % 32
        return [
            a * b + quotient(a, b) - (a - quotient(a, b) * b),
            ua // ub + ua % ub + ua * ub // 2**32,
            (a >> shift) ^ (ua >> shift) ^ (a << shift),
            (a + 128) % 256 - 128 + a % 256 + (ua < ub) - (a < b),
            3 * a + 1 if a % 2 else a // 2,
        ]

    expected = [[value % 2**32 for value in column(a, b)] for a, b in zip(x.tolist(), y.tolist())]
    return Launch(
        (1,), {"x": x, "y": y, "out": blank((5, 256), I32)}, {"out": np.array(expected).T}
    )
