"""The table of speeds in docs/evidence.md, as ratios that are measured in one run.

    python -m benchmarks.table [--baseline COMMIT] [--quick]

It needs Triton, torch, the git history and a machine at rest. It takes about ten minutes, or about
three with --quick, which makes the large jobs smaller.
"""

from __future__ import annotations

import argparse
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean

from benchmarks import run
from benchmarks.speed import cold, cores, warm
from gfxlds.support.pool import usable_cores
from tools.corpus import ROOT

Row = tuple[str, str]
"""A job, and its figure."""


def against_triton() -> Iterator[Row]:
    # A child process starts with its parent's peak memory, so this comes first.
    ours, theirs = cold.best_of(9)
    figure = (
        f"{theirs.seconds / ours.seconds:.1f}x, in {ours.bytes / theirs.bytes:.0%} of the memory"
    )
    yield "A cold `gfxlds report`, against a cold `triton.compile`", figure
    triton = warm.best_seconds("triton_compile", rounds=2)
    for name in "compile", "analyze":
        times = warm.best_seconds(f"gfxlds_{name}", rounds=3)
        ratio = geometric_mean(triton[kernel] / seconds for kernel, seconds in times.items())
        yield f"`gfxlds.{name}`, against `triton.compile`", f"{ratio:.0f}x"
    problems = {"matmul_nn_fp16": "a 1024^3 GEMM", "blog_attention_fwd_d256": "attention"}
    for name, title in (problems | {"softmax_rows": "softmax"}).items():
        ratio = run.interpreter_seconds(name) / run.run_seconds(name)
        yield f"`run` of {title}, against Triton's interpreter", f"{ratio:.1f}x"


def against_baseline(baseline: Path, commit: str, shrink: int) -> Iterator[Row]:
    columns = run.LARGE_SIZE // shrink
    ratio = run.large_gemm_seconds(baseline, columns) / run.large_gemm_seconds(ROOT, columns)
    yield f"`run` of a 4096x{columns}x4096 GEMM for gfx950, against {commit}", f"{ratio:.1f}x"
    steps = 40 // shrink
    ratio = cores.tune_seconds(None, baseline, steps) / cores.tune_seconds(None, ROOT, steps)
    yield f"`tune --build` of {steps} unrolled steps, against {commit}", f"{ratio:.1f}x"


def against_itself(shrink: int) -> Iterator[Row]:
    launch = run.small_launch("capture")
    ratio, extra_mib = launch.large_seconds / launch.small_seconds, launch.large_extra_bytes >> 20
    figure = f"{ratio:.1f} times the time, and {extra_mib} MiB more"
    yield "A launch that touches 4 KB of two 256 MB tensors, against small tensors", figure
    jobs = usable_cores()
    for title, measure, size in (
        ("`report` of {:,} dumps", cores.report_seconds, 1000 // shrink),
        ("`capture` of {:,} autotune configs", cores.capture_seconds, 110 // shrink),
    ):
        ratio = measure(1, ROOT, size) / measure(jobs, ROOT, size)
        yield f"{title.format(size)} on {jobs} cores, against one", f"{ratio:.2f}x"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--baseline", default="32a9eb0", metavar="COMMIT")
    parser.add_argument("--quick", action="store_true")
    options = parser.parse_args()
    shrink = 4 if options.quick else 1
    with tempfile.TemporaryDirectory() as baseline:
        command = ["git", "archive", options.baseline, "gfxlds"]
        archive = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout
        subprocess.run(["tar", "-x", "-C", baseline], input=archive, check=True)
        print("| Job | Speed |\n|---|--:|")
        for rows in (
            against_triton(),
            against_baseline(Path(baseline), options.baseline, shrink),
            against_itself(shrink),
        ):
            for job, figure in rows:
                print(f"| {job} | {figure} |", flush=True)


if __name__ == "__main__":
    main()
