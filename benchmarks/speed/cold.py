"""Whole processes, from start to exit."""

from __future__ import annotations

import compileall
import os
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple

from tools.corpus import ROOT, dump

_TRITON = """
import sys, triton
from triton.backends.compiler import GPUTarget
triton.compile(sys.argv[1], target=GPUTarget("hip", "gfx1250", 32))
"""


class Cost(NamedTuple):
    seconds: float
    bytes: int
    """The peak of resident memory."""


def best_of(rounds: int) -> tuple[Cost, Cost]:
    """Return the least cost of `gfxlds report` and of `triton.compile`, on the article's GEMM."""
    compileall.compile_dir(ROOT / "gfxlds", quiet=1)  # as installing it does
    path = str(dump("blog_gemm_standard_padded"))
    commands = (
        [sys.executable, "-m", "gfxlds", "report", path],
        [sys.executable, "-c", _TRITON, path],
    )
    ours, theirs = zip(*([_measure(command) for command in commands] for _ in range(rounds)))
    return min(ours), min(theirs)


def _measure(command: list[str]) -> Cost:
    with tempfile.TemporaryDirectory() as cache:
        quiet = subprocess.DEVNULL
        environment = os.environ | {"TRITON_CACHE_DIR": cache}
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=quiet, stderr=quiet, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        elapsed = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"{command} exited with {process.returncode}")
    return Cost(elapsed, usage.ru_maxrss * 1024)
