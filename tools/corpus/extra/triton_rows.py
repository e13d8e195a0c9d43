"""Plain Triton kernels that sort, reduce, scan, shuffle and synchronise."""

import triton
import triton.language as tl
from triton.language.extra import libdevice

from .triton_dense import tile


@triton.jit
def top_k(x, best, ROWS: tl.constexpr, COLS: tl.constexpr, K: tl.constexpr):
    tl.store(tile(best, ROWS, K), tl.topk(tl.load(tile(x, ROWS, COLS)), K))


@triton.jit
def spin_lock(x, total, lock, N: tl.constexpr):
    """Programs add their rows to `total` one at a time."""
    i = tl.arange(0, N)
    mine = tl.load(x + tl.program_id(0) * N + i)
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.store(total + i, tl.load(total + i) + mine)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)


@triton.jit
def merge_moments(mean_a, m2_a, n_a, mean_b, m2_b, n_b):
    n = n_a + n_b
    delta = mean_b - mean_a
    return mean_a + delta * n_b / n, m2_a + m2_b + delta * delta * n_a * n_b / n, n


@triton.jit
def row_statistics(x, means, variances, peaks, ROWS: tl.constexpr, COLS: tl.constexpr):
    data = tl.load(tile(x, ROWS, COLS))
    zero = tl.zeros_like(data)
    mean, m2, n = tl.reduce((data, zero, zero + 1), 1, merge_moments)
    row = tl.arange(0, ROWS)
    tl.store(means + row, mean)
    tl.store(variances + row, m2 / n)
    tl.store(peaks + row, tl.argmax(data, 1))


@triton.jit
def summed_area(x, y, ROWS: tl.constexpr, COLS: tl.constexpr):
    """Sums downwards, then from the right."""
    down = tl.cumsum(tl.load(tile(x, ROWS, COLS)), 0)
    tl.store(tile(y, ROWS, COLS), tl.cumsum(down, 1, reverse=True))


@triton.jit
def take_along(x, index, y, ROWS: tl.constexpr, COLS: tl.constexpr, PICKS: tl.constexpr):
    picked = tl.gather(tl.load(tile(x, ROWS, COLS)), tl.load(tile(index, PICKS, COLS)), 0)
    tl.store(tile(y, PICKS, COLS), picked)


@triton.jit
def tickets(bins, counters, places, peak, seen, N: tl.constexpr):
    """Each item learns its place in its bin; each program, the largest bin met before it."""
    i = tl.program_id(0) * N + tl.arange(0, N)
    mine = tl.load(bins + i)
    tl.store(places + i, tl.atomic_add(counters + mine, 1))
    tl.store(seen + tl.program_id(0), tl.atomic_max(peak, tl.max(mine)))


@triton.jit
def rotary(x, angles, y, halves, N: tl.constexpr):
    i = tl.arange(0, N)
    real, imag = tl.split(tl.load(tile(x, N, 2)))
    angle = tl.load(angles + i)
    cos, sin = tl.cos(angle), tl.sin(angle)
    tl.store(tile(y, N, 2), tl.join(real * cos - imag * sin, real * sin + imag * cos))
    tl.store(halves + tl.arange(0, 2 * N), tl.cat(real, imag))


@triton.jit
def dropout(x, y, seed, rate, N: tl.constexpr):
    i = tl.program_id(0) * N + tl.arange(0, N)
    tl.store(y + i, tl.where(tl.rand(seed, i) > rate, tl.load(x + i) / (1 - rate), 0.0))


@triton.jit
def checked_log(x, y, N: tl.constexpr):
    i = tl.arange(0, N)
    data = tl.load(x + i)
    tl.device_assert(data > 0, "x must be positive")
    tl.device_print("smallest", tl.min(data))
    tl.store(y + i, libdevice.tanh(tl.log(data)) + libdevice.pow(data, 0.25) + tl.erf(data))


@triton.jit
def chained_sum(x, totals, ready, N: tl.constexpr):
    """Each program waits for the one after it, so they cannot simply run in order."""
    me = tl.program_id(0)
    total = tl.sum(tl.load(x + me * N + tl.arange(0, N)))
    if me + 1 < tl.num_programs(0):
        tl.atomic_poll(ready + me + 1, 1)
        total += tl.load(totals + me + 1)
    tl.store(totals + me, total)
    tl.debug_barrier()
    tl.atomic_store(ready + me, 1)


@triton.jit
def collatz_step(n):
    if n % 2 == 0:
        return n // 2
    return 3 * n + 1


@triton.jit
def integer_mix(x, y, out, N: tl.constexpr):
    """Signed and unsigned arithmetic that wraps, truncates and shifts."""
    i = tl.arange(0, N)
    a, b = tl.load(x + i), tl.load(y + i)
    ua, ub = a.to(tl.uint32), b.to(tl.uint32)
    tl.store(out + i, a * b + a // b - a % b)
    tl.store(out + N + i, ua // ub + ua % ub + tl.umulhi(ua, ub))
    tl.store(out + 2 * N + i, (a >> (b & 31)) ^ (ua >> (ub & 31)).to(tl.int32) ^ (a << (b & 31)))
    tl.store(out + 3 * N + i, a.to(tl.int8).to(tl.int32) + a.to(tl.uint8) + (ua < ub) - (a < b))
    tl.store(out + 4 * N + i, tl.map_elementwise(collatz_step, a))


W4 = dict(num_warps=4)

CASES = {
    "topk_rows": (top_k, dict(x="*fp32", best="*fp32", ROWS=2, COLS=256, K=8), W4),
    "spin_lock_sum": (spin_lock, dict(x="*fp32", total="*fp32", lock="*i32", N=256), W4),
    "welford_argmax_fp64": (
        row_statistics,
        dict(x="*fp64", means="*fp64", variances="*fp64", peaks="*i32", ROWS=8, COLS=512),
        W4,
    ),
    "scan_2d_reverse": (summed_area, dict(x="*i32", y="*i32", ROWS=32, COLS=256), W4),
    "gather_rows": (
        take_along,
        dict(x="*fp16", index="*i32", y="*fp16", ROWS=64, COLS=32, PICKS=16),
        W4,
    ),
    "atomic_tickets": (
        tickets,
        dict(bins="*i32", counters="*i32", places="*i32", peak="*i32", seen="*i32", N=64),
        W4,
    ),
    "rotary_join_split": (
        rotary,
        dict(x="*fp32", angles="*fp32", y="*fp32", halves="*fp32", N=512),
        W4,
    ),
    "dropout_philox": (dropout, dict(x="*fp32", y="*fp32", seed="i32?", rate="fp32", N=512), W4),
    "print_assert_libdevice": (
        checked_log,
        dict(x="*fp32", y="*fp32", N=256),
        dict(W4, debug=True, sanitize_overflow=False),
    ),
    "chained_sum_poll": (chained_sum, dict(x="*i64", totals="*i64", ready="*i32", N=512), W4),
    "integer_mix": (integer_mix, dict(x="*i32<2G", y="*i32<2G", out="*i32<2G", N=256), W4),
}
