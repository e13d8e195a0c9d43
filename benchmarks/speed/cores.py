"""The commands that use every core, each timed as a whole by the wall clock.

    python -m benchmarks.speed.cores [--checkout FOLDER] [--jobs N] [--size N] [ROW ...]

Each function times the gfxlds in `checkout`, on inputs that are made from this one's kernels. If
`jobs` is None, `--jobs` is left out, which suits a release that lacks it. `capture` and `tune` need
the `oracle` extra.
"""

from __future__ import annotations

import argparse
import compileall
import json
import os
import subprocess
import sys
import time
from itertools import cycle, islice, product
from pathlib import Path
from tempfile import TemporaryDirectory

from tools.corpus import ROOT, dumps

_AUTOTUNED = """
import torch
import triton

configs = [
    triton.Config(dict(BM=rows, BN=columns, BK=depth), num_warps=warps, num_stages=stages)
    for rows, columns, depth, warps, stages in {configs}
]
a, b, c = (torch.zeros(256, 256, dtype=torch.float16, device="cuda") for _ in range(3))
grid = lambda meta: (256 // meta["BM"], 256 // meta["BN"])
triton.autotune(configs, ["K"])(matmul)[grid](a, b, c, 256, 256, 256, False, False)
"""


def report_seconds(jobs: int | None, checkout: Path = ROOT, size: int = 1000) -> float:
    """Time `report` on a folder of `size` dumps, which are the core of the corpus, repeated."""
    with TemporaryDirectory() as name:
        for number, dump in enumerate(islice(cycle(dumps("core")), size)):
            Path(name, f"{number:04}_{dump.name}").write_bytes(dump.read_bytes())
        seconds, printed = _timed(checkout, Path(name), "report", jobs, ".")
    _require(f"{size - 1:04}_" in printed, "report has no row for the last dump")
    return seconds


def capture_seconds(jobs: int | None, checkout: Path = ROOT, size: int = 110) -> float:
    """Time `capture` of a `triton.jit` GEMM with `size` autotune configs, of at most 162."""
    every = list(product((64, 128, 256), (64, 128, 256), (32, 64, 128), (4, 8), (1, 2, 3)))
    configs = [every[number * len(every) // size] for number in range(size)]
    kernels = (ROOT / "tools/corpus/core/triton_matmul.py").read_text()
    with TemporaryDirectory() as name:
        Path(name, "main.py").write_text(kernels + _AUTOTUNED.format(configs=configs))
        seconds, _ = _timed(checkout, Path(name), "capture", jobs, "main.py")
        saved = len(list(Path(name, "captured").glob("*.ttgir")))
    _require(saved == size, f"capture saved {saved} kernels of {size}")
    return seconds


def tune_seconds(jobs: int | None, checkout: Path = ROOT, size: int = 40) -> float:
    """Time `tune --build` on the README's GEMM, with its loop unrolled into `size` steps."""
    rolled = (ROOT / "examples/naive_gemm.py").read_text()
    unrolled = rolled.replace("in range(steps)", f"in gl.static_range({size})")
    _require(unrolled != rolled, "the example's loop has changed")
    with TemporaryDirectory() as name:
        Path(name, "gemm.py").write_text(unrolled)
        _timed(ROOT, Path(name), "dump", None, "gemm.py", "-o", "gemm.ttgir")
        seconds, printed = _timed(
            checkout, Path(name), "tune", jobs, "gemm.ttgir", "--build", "--json"
        )
    tuning = json.loads(printed)
    _require(tuning["changes"] and not tuning["not_built"], "tune built no better layouts")
    return seconds


def _timed(
    checkout: Path, folder: Path, command: str, jobs: int | None, *arguments: str
) -> tuple[float, str]:
    """Run a command of gfxlds in a folder, and return its seconds and its output."""
    compileall.compile_dir(Path(checkout, "gfxlds"), quiet=1)  # as installing it does
    options = [] if jobs is None else [f"--jobs={jobs}"]
    paths = [str(Path(checkout).resolve()), os.environ.get("PYTHONPATH")]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, paths))}
    start = time.perf_counter()
    child = subprocess.run(
        [sys.executable, "-m", "gfxlds", command, *options, *arguments],
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
    )
    seconds = time.perf_counter() - start
    _require(child.returncode == 0, f"{command} exited with {child.returncode}:\n{child.stderr}")
    return seconds, child.stdout


def _require(holds: object, complaint: str) -> None:
    if not holds:
        raise SystemExit(complaint)


ROWS = {"report": report_seconds, "capture": capture_seconds, "tune": tune_seconds}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--checkout", type=Path, default=ROOT)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--size", type=int)
    given = parser.parse_args()
    if unknown := [row for row in given.rows if row not in ROWS]:
        parser.error(f"there is no row {unknown[0]}")
    sizes = [given.size] if given.size else []
    for row in given.rows or ROWS:
        print(f"{row}: {ROWS[row](given.jobs, given.checkout, *sizes):.1f} s", flush=True)
