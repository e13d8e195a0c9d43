"""Orders the configs of an autotuned kernel, with no clock."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import inf, prod
from typing import NamedTuple

from gfxlds.analysis.performance.bounds import dots_of
from gfxlds.dialects.common import position_of
from gfxlds.report.build import Report


class Ranking(NamedTuple):
    order: list[int]
    unit: str
    scores: list[float | None]


def _multiply_adds(report: Report) -> float:
    """In millions. Work that several warps repeat counts once."""
    here = {row.line for row in report.dots if row.loop_line == _hot_line(report)}
    dots = dots_of(report.analysed.kernel).items()
    each = (w.count * prod(w.shape) / w.copies for op, w in dots if position_of(op).line in here)
    return sum(each) * report.warps / 1e6


def _hot_line(report: Report) -> int | None:
    return report.hot_loop.line if report.hot_loop else None


_WORK: dict[str, Callable[[Report], float]] = {
    "million multiply-adds": _multiply_adds,
    "KiB of global memory": lambda r: r.hot_loop.global_bytes / 1024 if r.hot_loop else 0,
    "iteration": lambda report: 1,
}


def rank(reports: Sequence[Report | None]) -> Ranking:
    """Those that fit first, then those that do not spill, then by the hot loop's score.

    An iteration of a larger block does more, so the score is divided by the first kind of work that
    they all do. None stands for a config that has no report.
    """
    looping = [report for report in reports if report and report.hot_loop]
    shared = (name for name, work in _WORK.items() if looping and all(map(work, looping)))
    unit = next(shared, "iteration")
    scores = [
        report.hot_loop.score / _WORK[unit](report) if report and report.hot_loop else None
        for report in reports
    ]

    def merit(index: int) -> tuple[float, ...]:
        if not (report := reports[index]):
            return (inf,)
        # Dots that bypass LDS have no score, and that does not make them the best.
        score = inf if scores[index] is None and report.dots else scores[index]
        return not report.fits, report.has_errors, bool(report.registers.spills), score or 0

    return Ranking(sorted(range(len(reports)), key=merit), unit, scores)
