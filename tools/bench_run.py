"""Time and peak memory of `gfxlds.run` on fp16 GEMMs, and how the time grows with the grid.

    python -m tools.bench_run [NAME ...]

Each run has a fresh process. Its time includes importing gfxlds, parsing and lowering, and its
result is checked against numpy.
"""

import argparse
import multiprocessing
import resource
import sys
import time
from pathlib import Path

import numpy as np

CORE = Path(__file__).parent.parent / "tests" / "corpus" / "core"
KERNELS = (
    "blog_gemm_standard_padded",
    "blog_gemm_swizzled_partitioned",
    "matmul_nn_fp16",
    "naive_gemm_no_padding",
    "naive_gemm_small_pad_interval",
    "naive_gemm_wrong_order",
)
"""All take a, b, c, M, N and K, and compute a block of 128 x 128."""
BLOCK = 128
SIZE = 512
GRIDS = ((2, 2), (4, 4), (8, 8), (16, 16))


def measure(name: str, grid: tuple[int, int]) -> tuple[float, float]:
    """Seconds and peak MiB for one GEMM with K = SIZE."""
    rng = np.random.default_rng(0)
    m, n = BLOCK * grid[0], BLOCK * grid[1]
    a, b = (rng.integers(-2, 3, shape).astype(np.float16) for shape in ((m, SIZE), (SIZE, n)))
    c = np.zeros((m, n), np.float16)

    start = time.perf_counter()
    import gfxlds

    gfxlds.run(CORE / f"{name}.ttgir", grid, [a, b, c, m, n, SIZE])
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b.astype(np.float32))
    return seconds, peak / (2**20 if sys.platform == "darwin" else 2**10)


def measure_alone(name: str, grid: tuple[int, int]) -> tuple[float, float]:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(measure, (name, grid))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.bench_run", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"from: {', '.join(KERNELS)}")
    names = parser.parse_args().names or KERNELS
    if unknown := set(names) - set(KERNELS):
        parser.error(f"not a kernel of this benchmark: {', '.join(sorted(unknown))}")

    print(f"{SIZE} x {SIZE} x {SIZE}\n{'kernel':32}{'seconds':>9}{'peak MiB':>10}")
    for name in names:
        seconds, peak_mib = measure_alone(name, (SIZE // BLOCK, SIZE // BLOCK))
        print(f"{name:32}{seconds:9.2f}{peak_mib:10.0f}", flush=True)

    print(f"\n{names[0]}, K = {SIZE}\nprograms  seconds  peak MiB  ms per added program")
    previous = None
    for grid in GRIDS:
        programs, (seconds, peak_mib) = grid[0] * grid[1], measure_alone(names[0], grid)
        slope = (
            f"{1e3 * (seconds - previous[1]) / (programs - previous[0]):.1f}" if previous else ""
        )
        print(f"{programs:8}{seconds:9.2f}{peak_mib:10.0f}{slope:>22}", flush=True)
        previous = programs, seconds


if __name__ == "__main__":
    main()
