"""Whole processes, from start to exit."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

_TRITON = """
import sys, triton
from triton.backends.compiler import GPUTarget
triton.compile(sys.argv[1], target=GPUTarget("hip", "gfx1250", 32))
"""


def gfxlds_report(dump: Path) -> tuple[float, int]:
    return _measure([sys.executable, "-m", "gfxlds", "report", str(dump)])


def triton_compile(dump: Path) -> tuple[float, int]:
    return _measure([sys.executable, "-c", _TRITON, str(dump)])


def _measure(command: list[str]) -> tuple[float, int]:
    """Seconds, and the peak resident bytes."""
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
    return elapsed, usage.ru_maxrss * 1024
