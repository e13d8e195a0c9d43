"""Time and peak memory of `gfxlds.run` on fp16 GEMMs, and how the time grows with the grid.

    python -m tools.bench_run [NAME ...]

Each run has a fresh process. Its time includes importing gfxlds, parsing and lowering, and its
result is checked against numpy. Growth is shown in CPU time, which other work disturbs least.
"""

import argparse
import multiprocessing
import resource
import sys
import time
from typing import NamedTuple

import numpy as np

from tools.corpus import CORPUS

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


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mib: float

    def __str__(self) -> str:
        return f"{self.seconds:9.2f}{self.cpu_seconds:13.2f}{self.peak_mib:10.0f}"


def measure(name: str, grid: tuple[int, int]) -> Usage:
    """One GEMM with K = SIZE."""
    rng = np.random.default_rng(0)
    m, n = BLOCK * grid[0], BLOCK * grid[1]
    a, b = (rng.integers(-2, 3, shape).astype(np.float16) for shape in ((m, SIZE), (SIZE, n)))
    c = np.zeros((m, n), np.float16)

    start, cpu_start = time.perf_counter(), time.process_time()
    import gfxlds

    gfxlds.run(CORPUS / "core" / f"{name}.ttgir", grid, [a, b, c, m, n, SIZE])
    seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b.astype(np.float32))
    return Usage(seconds, cpu_seconds, peak / (2**20 if sys.platform == "darwin" else 2**10))


def measure_alone(name: str, grid: tuple[int, int]) -> Usage:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(measure, (name, grid))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.bench_run", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"from: {', '.join(KERNELS)}")
    names = parser.parse_args().names or KERNELS
    if unknown := set(names) - set(KERNELS):
        parser.error(f"not a kernel of this benchmark: {', '.join(sorted(unknown))}")

    heads = "  seconds  CPU seconds  peak MiB"
    print(f"{f'{SIZE} x {SIZE} x {SIZE}':32}{heads}")
    for name in names:
        print(f"{name:32}{measure_alone(name, (SIZE // BLOCK, SIZE // BLOCK))}", flush=True)

    print(f"\n{names[0]}, K = {SIZE}\nprograms{heads}  ms per added program")
    last = None
    for grid in GRIDS:
        programs, usage = grid[0] * grid[1], measure_alone(names[0], grid)
        slope = f"{1e3 * (usage.cpu_seconds - last[1]) / (programs - last[0]):.1f}" if last else ""
        print(f"{programs:8}{usage}{slope:>22}", flush=True)
        last = programs, usage.cpu_seconds


if __name__ == "__main__":
    main()
