"""`gfxlds.run`, with its race check, beside Triton's interpreter on the same problems.

    python -m benchmarks.run [--repeats N] [NAME ...]

Each run has a fresh process with one BLAS thread, and its result is checked against numpy. The
figure is the least CPU time of the repeats, without imports. gfxlds's includes parsing and
lowering. The interpreter cannot run Gluon, so a Gluon GEMM stands beside the `triton.jit` one
with the same tile. This needs Triton and torch.
"""

import argparse
import multiprocessing
import os
import time
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from tools.corpus import CORPUS

SIZE = 1024


class Problem(NamedTuple):
    grid: tuple[int, ...]
    args: list[Any]
    output: np.ndarray
    expected: np.ndarray
    tolerance: float


Runner = Callable[[str, Problem], Callable[[], object]]


def gemm() -> Problem:
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-2, 3, (SIZE, SIZE)).astype(np.float16) for _ in range(2))
    c = np.zeros_like(a)
    product = a.astype(np.float32) @ b.astype(np.float32)
    return Problem((SIZE // 128, SIZE // 128), [a, b, c, SIZE, SIZE, SIZE], c, product, 0)


def attention() -> Problem:
    """Four heads of SIZE x 256."""
    rng, scale = np.random.default_rng(0), 1 / 16
    q, k, v = (rng.standard_normal((4, SIZE, 256)).astype(np.float16) for _ in range(3))
    out, totals = np.zeros_like(q), np.zeros((4, SIZE), np.float32)
    weights = np.exp2(q.astype(np.float32) @ k.astype(np.float32).swapaxes(1, 2) * scale)
    expected = weights / weights.sum(-1, keepdims=True) @ v.astype(np.float32)
    return Problem((SIZE // 128, 4), [q, k, v, out, totals, SIZE, scale], out, expected, 1e-2)


def softmax() -> Problem:
    x = np.random.default_rng(0).standard_normal((4 * SIZE, 4000)).astype(np.float16)
    y, grown = np.zeros_like(x), np.exp(x.astype(np.float32))
    return Problem((len(x),), [x, y, 4000], y, grown / grown.sum(1, keepdims=True), 1e-4)


CASES = {
    "matmul_nn_fp16": (gemm, "matmul_nn_fp16"),
    "blog_gemm_standard_padded": (gemm, "matmul_nn_fp16"),
    "blog_gemm_swizzled_partitioned": (gemm, "matmul_nn_fp16"),
    "naive_gemm_no_padding": (gemm, "matmul_nn_fp16"),
    "naive_gemm_wrong_order": (gemm, "matmul_nn_fp16"),
    "blog_attention_fwd_d256": (attention, "blog_attention_fwd_d256"),
    "softmax_rows": (softmax, "softmax_rows"),
}
"""Each dump's problem, and the corpus kernel that the interpreter runs beside it."""


def simulated(name: str, problem: Problem) -> Callable[[], object]:
    import gfxlds
    import gfxlds.execution.runtime

    return partial(gfxlds.run, CORPUS / "core" / f"{name}.ttgir", problem.grid, problem.args)


def interpreted(name: str, problem: Problem) -> Callable[[], object]:
    os.environ["TRITON_INTERPRET"] = "1"
    torch = import_module("torch")
    module = {"matmul": "matmul", "blog": "attention", "softmax": "misc"}[name.split("_")[0]]
    kernel, arguments, _ = import_module(f"tools.corpus.core.triton_{module}").CASES[name]
    constants = {key: value for key, value in arguments.items() if not isinstance(value, str)}
    args = [torch.from_numpy(a) if isinstance(a, np.ndarray) else a for a in problem.args]
    return partial(kernel[problem.grid], *args, **constants)


def cpu_seconds(runner: Runner, name: str) -> float:
    problem = CASES[name][0]()
    launch = runner(name, problem)
    start = time.process_time()
    launch()
    seconds = time.process_time() - start
    np.testing.assert_allclose(problem.output, problem.expected, rtol=0, atol=problem.tolerance)
    return seconds


@cache
def least_seconds(runner: Runner, name: str, repeats: int) -> float:
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        return min(pool.apply(cpu_seconds, (runner, name)) for _ in range(repeats))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.run", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"from: {', '.join(CASES)}")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.names) - set(CASES):
        parser.error(f"not a kernel of this benchmark: {', '.join(sorted(unknown))}")
    os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

    print(f"{'CPU seconds':32}{'gfxlds':>8}{'interpreter':>13}{'ratio':>8}")
    for name in options.names or CASES:
        ours = least_seconds(simulated, name, options.repeats)
        theirs = least_seconds(interpreted, CASES[name][1], options.repeats)
        print(f"{name:32}{ours:8.2f}{theirs:13.2f}{theirs / ours:7.1f}x", flush=True)


if __name__ == "__main__":
    main()
