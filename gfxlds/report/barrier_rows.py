"""The report's rows of barriers: one for each line that causes any."""

from __future__ import annotations

from collections.abc import Sequence

from gfxlds.analysis.findings.checks import KernelChecks
from gfxlds.analysis.membar.records import Barrier, Hazard
from gfxlds.dialects.common import name_of, position_of, source_of
from gfxlds.report.records import BarrierRow

_VERBS = {False: "reads", True: "writes"}
_REASONS = {
    "wait": "after a wait, so that each warp sees the copies that the others awaited",
    "written": "the kernel asks for it",
    "inside": "between the steps of the op's own use of LDS",
    "ping-pong": "halfway through the dot, where the two halves of the warps change roles",
    "ordering": "the op orders the workgroup's accesses to global memory",
    "trap": "once the assertion has failed, before the trap",
    "pipeline": "a warp pipeline: one between stages, and those that set and undo the skew",
}


def barrier_rows(checks: KernelChecks) -> list[BarrierRow]:
    """In line order."""
    by_line: dict[int, list[Barrier]] = {}
    for barrier in checks.barriers.every:
        by_line.setdefault(position_of(barrier.op).line, []).append(barrier)
    return [_row(checks, line, by_line[line]) for line in sorted(by_line)]


def _row(checks: KernelChecks, line: int, barriers: Sequence[Barrier]) -> BarrierRow:
    op, source = barriers[0].op, source_of(barriers[0].op)
    needs = {checks.needs.get((each.op, each.cause)) for each in barriers}
    hazard = next((each.hazard for each in barriers if each.hazard), None)
    reasons = (_hazard_reason(b.hazard) if b.hazard else _REASONS[b.cause] for b in barriers)
    loop = checks.kernel.loop_of(barriers[0].site)
    return BarrierRow(
        line=line,
        op=name_of(op),
        count=len(barriers),
        reason="; ".join(dict.fromkeys(reasons)),
        needed=True if True in needs else None if None in needs else False,
        causes=tuple(dict.fromkeys(each.cause for each in barriers)),
        earlier_line=position_of(hazard.earlier).line if hazard else None,
        bytes=(hazard.start, hazard.end) if hazard else None,
        source_file=source.file,
        source_line=source.line,
        loop_line=position_of(loop.head).line if loop else None,
    )


def _hazard_reason(hazard: Hazard) -> str:
    when = " in an earlier iteration" * hazard.is_carried
    return (
        f"it {_VERBS[hazard.later_writes]} bytes {hazard.start} to {hazard.end - 1}, which the "
        f"{name_of(hazard.earlier)} of line {position_of(hazard.earlier).line} "
        f"{_VERBS[hazard.earlier_writes]}{when}"
    )
