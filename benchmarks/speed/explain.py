"""`explain` beside `report`, on a kernel of many unrolled steps."""

from __future__ import annotations

import time
from collections.abc import Callable

import gfxlds
from tools.generators.small import COLUMNS, ROWS, TILE, kernel


def unrolled(steps: int) -> str:
    """Each step fills a buffer of its own, and reads it back across the rows."""
    tile, last = TILE.replace("#padded", "#plain"), f"%y{steps - 1}"
    body = [
        f"%t{n} = ttg.local_alloc %x : ({ROWS}) -> {tile}\n"
        f"%v{n} = ttg.local_load %t{n} : {tile} -> {COLUMNS}\n"
        f"%y{n} = arith.addf %v{n}, %{f'y{n - 1}' if n else 'v0'} : {COLUMNS}"
        for n in range(steps)
    ]
    return kernel("\n".join([*body, f"%y = arith.negf {last} : {COLUMNS}"]), COLUMNS)


def _best_seconds(work: Callable[[], object], rounds: int) -> float:
    def seconds() -> float:
        start = time.perf_counter()
        str(work())
        return time.perf_counter() - start

    return min(seconds() for _ in range(rounds))


def explain_and_report_seconds(steps: int, rounds: int) -> tuple[float, float]:
    text = unrolled(steps)
    line = gfxlds.analyze(text).accesses[steps + 1].line
    explaining = _best_seconds(lambda: gfxlds.explain(text, line), rounds)
    return explaining, _best_seconds(lambda: gfxlds.analyze(text), rounds)
