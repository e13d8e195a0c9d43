"""`gfxlds.run`, with its race check, beside Triton's interpreter on the same problems.

    python -m benchmarks.run [--repeats N] [--checkout FOLDER] [NAME ...]

Each run has a fresh process with one BLAS thread, and its result is checked against numpy. The
figure is the least CPU time of the repeats, without imports. gfxlds's includes parsing and
lowering. The interpreter cannot run Gluon, so a Gluon GEMM stands beside the `triton.jit` one
with the same tile. This needs Triton and torch.

`run_seconds`, `interpreter_seconds`, `large_gemm_seconds` and `small_launch` each give one figure.
Where they take a `checkout`, it is the folder of the gfxlds to time, which is this one by default.
"""

import argparse
import gc
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from tools.corpus import CORPUS

ROOT = Path(__file__).resolve().parents[1]
LARGE_SIZE = 4096
SIZE = 1024


class Problem(NamedTuple):
    grid: tuple[int, ...]
    args: list[Any]
    output: np.ndarray
    expected: np.ndarray
    tolerance: float


def gemm(size: int = SIZE, columns: int = SIZE) -> Problem:
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-2, 3, (size, width)).astype(np.float16) for width in (size, columns))
    c = np.zeros_like(b)
    product = a.astype(np.float32) @ b.astype(np.float32)
    return Problem((size // 128, columns // 128), [a, b, c, size, columns, size], c, product, 0)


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


def simulated(dump: Path, problem: Problem, checkout: str) -> Callable[[], object]:
    sys.path.insert(0, checkout)
    gfxlds = import_module("gfxlds")
    if Path(str(gfxlds.__file__)).parents[1] != Path(checkout):
        raise SystemExit(f"{checkout} is not the gfxlds that was imported, {gfxlds.__file__}")
    import_module("gfxlds.execution.runtime")
    return partial(gfxlds.run, dump, problem.grid, problem.args)


def interpreted(name: str, problem: Problem) -> Callable[[], object]:
    os.environ["TRITON_INTERPRET"] = "1"
    torch = import_module("torch")
    module = {"matmul": "matmul", "blog": "attention", "softmax": "misc"}[name.split("_")[0]]
    kernel, arguments, _ = import_module(f"tools.corpus.core.triton_{module}").CASES[name]
    constants = {key: value for key, value in arguments.items() if not isinstance(value, str)}
    args = [torch.from_numpy(a) if isinstance(a, np.ndarray) else a for a in problem.args]
    return partial(kernel[problem.grid], *args, **constants)


def print_seconds(name: str, checkout: str | None, columns: int | None = None) -> None:
    """Run one problem in this process, and print its CPU time. No checkout means Triton's."""
    if columns:
        problem, dump = gemm(LARGE_SIZE, columns), CORPUS / "cdna" / "gfx950" / f"{name}.ttgir"
    else:
        problem, dump = CASES[name][0](), CORPUS / "core" / f"{name}.ttgir"
    launch = simulated(dump, problem, checkout) if checkout else interpreted(name, problem)
    gc.collect()  # or the launch would pay for a collection that the imports made due
    start = time.process_time()
    launch()
    seconds = time.process_time() - start
    np.testing.assert_allclose(problem.output, problem.expected, rtol=0, atol=problem.tolerance)
    print(seconds)


def _output(arguments: list[str], folder: Path | str, **variables: str) -> str:
    """Return what a fresh Python, with one BLAS thread, prints."""
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"} | variables
    command = [sys.executable, *arguments]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{' '.join(command)} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def _least_seconds(repeats: int, *arguments: str | int | None) -> float:
    code = f"from benchmarks.run import print_seconds; print_seconds(*{arguments!r})"
    return min(float(_output(["-c", code], ROOT)) for _ in range(repeats))


def run_seconds(name: str, checkout: Path = ROOT, repeats: int = 3) -> float:
    """Return the CPU time of `gfxlds.run` on one of `CASES`."""
    return _least_seconds(repeats, name, str(checkout.resolve()))


@cache
def interpreter_seconds(name: str, repeats: int = 3) -> float:
    """Return the CPU time of Triton's interpreter on one of `CASES`."""
    return _least_seconds(repeats, CASES[name][1], None)


def large_gemm_seconds(checkout: Path = ROOT, columns: int = LARGE_SIZE) -> float:
    """Return the CPU time of `gfxlds.run` on a 4096x4096x4096 GEMM for gfx950.

    With fewer `columns`, a multiple of 128, it runs that part of the product.
    """
    return _least_seconds(1, "matmul_nn_fp16", str(checkout.resolve()), columns)


class SmallLaunch(NamedTuple):
    """The cost of a launch that copies 4 KB, between tensors of 4 KB and between ones of 256 MB."""

    small_seconds: float
    large_seconds: float
    large_extra_bytes: int
    """How far the launches on the large tensors raise the process's peak memory."""


def small_launch(how: Literal["numpy", "torch", "capture"], checkout: Path = ROOT) -> SmallLaunch:
    """Time that launch through `gfxlds.run` on arrays or tensors, or under `gfxlds capture`."""
    with tempfile.TemporaryDirectory() as folder:
        figures = Path(folder, "figures.json")
        script = [str(ROOT / "benchmarks" / "small_launch.py"), how, str(figures)]
        if how == "capture":
            script = ["-m", "gfxlds", "capture", "--run", "--target", "gfx950", *script]
        _output(script, folder, PYTHONPATH=str(checkout.resolve()))
        return SmallLaunch(*json.loads(figures.read_text()))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.run", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"from: {', '.join(CASES)}")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--checkout", type=Path, default=ROOT, help="the gfxlds to time")
    options = parser.parse_args()
    if unknown := set(options.names) - set(CASES):
        parser.error(f"not a kernel of this benchmark: {', '.join(sorted(unknown))}")

    print(f"{'CPU seconds':32}{'gfxlds':>8}{'interpreter':>13}{'ratio':>8}")
    for name in options.names or CASES:
        ours = run_seconds(name, options.checkout, options.repeats)
        theirs = interpreter_seconds(CASES[name][1], options.repeats)
        print(f"{name:32}{ours:8.2f}{theirs:13.2f}{theirs / ours:7.1f}x", flush=True)


if __name__ == "__main__":
    main()
