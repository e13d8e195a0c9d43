"""Seconds per corpus kernel for one tool, in a process that has not seen that kernel.

    python -m benchmarks.speed.warm TOOL

The process first runs the tool on other kernels, so that imports are not timed.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable

from tools.corpus import CORPUS

WARM_UP = ("conv3x3_relu", "moe_gather_early_return", "tdm_mbarrier", "lds_atomics")


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def gfxlds_compile(text: str) -> float:
    import gfxlds

    return seconds(lambda: gfxlds.compile(text))


def gfxlds_analyze(text: str) -> float:
    import gfxlds

    return seconds(lambda: gfxlds.analyze(text))


def triton_compile(text: str) -> float:
    from tools.oracle.compiling import compile_seconds

    return compile_seconds(text, time.perf_counter)


def triton_lower(text: str) -> float:
    """Its passes up to the LLVM dialect. Its parser is left out, though gfxlds's is timed."""
    from tools.oracle import questions

    module = questions.parse(text)
    return seconds(lambda: questions.run_lowering(questions.run_allocator(module)))


TOOLS = {f.__name__: f for f in (gfxlds_compile, gfxlds_analyze, triton_compile, triton_lower)}


def best_seconds(tool: str, rounds: int) -> dict[str, float]:
    """Return each kernel's least time over some rounds, each of which is a fresh process."""
    command = [sys.executable, "-m", "benchmarks.speed.warm", tool]
    runs = [
        json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))
        for _ in range(rounds)
    ]
    return {kernel: min(times[kernel] for times in runs) for kernel in runs[0]}


if __name__ == "__main__":
    tool = TOOLS[sys.argv[1]]
    for name in WARM_UP:
        tool((CORPUS / "extra" / f"{name}.ttgir").read_text())
    paths = sorted((CORPUS / "core").glob("*.ttgir"))
    print(json.dumps({path.stem: tool(path.read_text()) for path in paths}), flush=True)
    os._exit(0)  # Triton's bindings print leak warnings at a normal exit
