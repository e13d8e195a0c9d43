"""How the time and memory of every function and pass grow with a kernel ten times as large."""

from __future__ import annotations

import gc
import json
import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial

import gfxlds
from benchmarks.speed import scaling
from benchmarks.speed.explain import unrolled
from gfxlds.execution.assembly import listing
from gfxlds.passes.pipeline import all_passes, deciding_passes, run_passes
from gfxlds.report.html import render
from tools.generators.rings import ring_kernel

Job = Callable[[str], Callable[[], object]]
"""Prepares some work on a kernel's text, and returns it. Only the work is timed."""


def pipeline(steps: int) -> str:
    step = "wait 0; fill (i+{0}+1)%2; read (i+{0})%2"
    return ring_kernel(f"fill 0; for; {'; '.join(map(step.format, range(steps)))}; end; wait 0")


def loops(count: int) -> str:
    return ring_kernel(
        "; ".join(["fill 0; for; wait 0; read i%2; fill (i+1)%2; end; wait 0"] * count)
    )


KERNELS: dict[str, Callable[[int], str]] = {
    "one buffer": scaling.ops,
    "buffers in turn": scaling.buffers_in_turn,
    "buffers at once": scaling.buffers_at_once,
    "conflicts": unrolled,
    "unrolled pipeline": lambda size: pipeline(size + 1),
    "loops": lambda size: loops(size // 4),
}


def _on_report(work: Callable[[gfxlds.Report], object]) -> Job:
    return lambda text: partial(work, gfxlds.analyze(text))


def _explain(text: str) -> Callable[[], object]:
    line = gfxlds.analyze(text).accesses[-1].line
    return lambda: str(gfxlds.explain(text, line))


def _asm(text: str) -> Callable[[], object]:
    kernel, _ = run_passes(gfxlds.parse(text), deciding_passes())
    return lambda: str(listing(kernel.module))


def _pass(number: int, text: str) -> Callable[[], object]:
    passes, module = all_passes(), gfxlds.parse(text)
    run_passes(module, passes[:number])
    return partial(run_passes, module, [passes[number]])


JOBS: dict[str, Job] = {
    "parse": lambda text: partial(gfxlds.parse, text),
    "print_module": lambda text: partial(gfxlds.print_module, gfxlds.parse(text)),
    **{lds_pass.name: partial(_pass, number) for number, lds_pass in enumerate(all_passes())},
    "compile": lambda text: partial(gfxlds.compile, text),
    "compile, optimized": lambda text: partial(gfxlds.compile, text, True),
    "analyze": lambda text: partial(gfxlds.analyze, text),
    "report as text": _on_report(str),
    "report as JSON": _on_report(lambda report: json.dumps(report.to_dict())),
    "report as HTML": _on_report(render),
    "estimate": _on_report(lambda report: gfxlds.estimate(report, 64)),
    "explain": _explain,
    "diff": lambda text: lambda: str(gfxlds.diff(text, text)),
    "verify": lambda text: partial(gfxlds.verify, text),
    "asm": _asm,
    "tune, not built": lambda text: lambda: str(gfxlds.tune(text, build=False)),
}


def seconds(job: Job, text: str) -> float:
    work = job(text)
    gc.collect()
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def peak_bytes(job: Job, text: str) -> int:
    work = job(text)
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def table(measure: Callable[[Job, str], float], size: int = 20) -> Iterator[str]:
    """Yield the lines of a table: each job's cost on a large kernel, over that on a small one."""
    texts = [(make(size), make(10 * size)) for make in KERNELS.values()]
    yield f"| | {' | '.join(KERNELS)} |"
    yield f"|---|{'--:|' * len(KERNELS)}"
    for name, job in JOBS.items():
        cells = []
        for small, large in texts:
            least = min(measure(job, small) for _ in range(2))  # the first pays for imports
            cells.append(f"{measure(job, large) / least:.0f}x")
        yield f"| {name} | {' | '.join(cells)} |"
