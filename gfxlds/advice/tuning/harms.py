"""In what ways a result is worse than the kernel that it came from."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from gfxlds.advice.tuning.baseline import Baseline
from gfxlds.advice.tuning.finalists import Result
from gfxlds.analysis.triton import copies
from gfxlds.dialects.common import position_of
from gfxlds.report.records import LoopRow
from gfxlds.support.diagnostics import Diagnostic
from gfxlds.support.phrases import counted

Kind = Literal["unsafe", "cycles", "spill", "score", "workgroup", "barrier", "rows", "queue"]
COSTLY = frozenset[Kind]({"workgroup", "barrier", "rows", "queue"})
"""What a much better score may buy."""

UNSAFE = frozenset({"misaligned-transposed-load", "buffer-too-small", "conversion-aborts-triton"})
"""Warnings that mean a wrong or missing binary, and so count as errors here."""
_RACES = frozenset(
    {
        "lds-race",
        "lds-copy-not-awaited",
        "lds-copy-still-reading",
        "lds-buffers-overlap",
        "deadlock",
    }
)


class Harm(NamedTuple):
    kind: Kind
    sentence: str


def faults(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    return [each for each in diagnostics if each.severity == "error" or each.code in UNSAFE]


def harms(original: Result, result: Result, baseline: Baseline) -> list[Harm]:
    """All that the two reports show. Proofs are dearer, and are for the winner alone."""
    return [
        *_unsafe(original, result),
        *_registers(original, result, baseline),
        *_loops(original, result),
        *_queue(original, result),
        *_rows(original, result, baseline.target.cache_line_bytes),
    ]


def _unsafe(original: Result, result: Result) -> Iterator[Harm]:
    def findings(each: Result) -> Counter[tuple[str, int | None]]:
        found = each.report.diagnostics
        races = ((d.code, each.input_lines.get(d.line)) for d in found if d.code in _RACES)
        return Counter([*races, *((d.code, None) for d in faults(found))])

    def unchecked(each: Result) -> set[int | None]:
        return {each.input_lines.get(gap.line) for gap in each.report.unchecked}

    for code, line in findings(result) - findings(original):
        yield Harm("unsafe", f"It has a new {code}{f' on line {line}' if line else ''}.")
    if unchecked(result) - unchecked(original):
        yield Harm("unsafe", "Less of its synchronisation can be checked.")
    if result.build_error:
        yield Harm("unsafe", f"{result.build_error}.")


def _registers(original: Result, result: Result, baseline: Baseline) -> Iterator[Harm]:
    before, after = original.report, result.report
    old, new = (each.lds_map.occupancy.workgroups_per_wgp for each in (before, after))
    old_spills, new_spills = before.registers.spills, after.registers.spills
    more = f"about {counted(baseline.more_vgprs(result.trial), 'more VGPR')}"
    if old_spills is not None and new_spills is not None:
        if new_spills > old_spills:
            yield Harm("spill", f"It spills {new_spills:,} VGPRs, up from {old_spills:,}.")
    elif baseline.may_spill(result.trial):
        need = f", and needs {more}" if baseline.more_vgprs(result.trial) > 0 else ""
        yield Harm("spill", f"It may spill: it is near the limit of VGPRs{need}.")
    if new < old:
        fall = f"from {old} to {counted(new, 'workgroup')} on a {after.unit}"
        yield Harm("workgroup", f"Occupancy falls {fall}.")
    elif new_spills is None and baseline.workgroups_of(result.trial) < baseline.workgroups:
        yield Harm("workgroup", "It may lose a workgroup, which only a build can tell.")


def _loops(original: Result, result: Result) -> Iterator[Harm]:
    """Those as deep as the hot one, since the kernel's arguments decide which runs most."""
    old_hot, new_hot = original.report.hot_loop, result.report.hot_loop
    before = {loop.line: loop for loop in original.report.loops}
    pairs = {
        (line := result.input_lines.get(loop.line)): (before.get(line), loop)
        for loop in result.report.loops
        if loop.depth >= (old_hot.depth if old_hot else 0)
    }
    for line, (old, new) in pairs.items():
        is_hot = old is not None and old is old_hot
        name = "the hot loop" if is_hot else f"the loop on line {line}"
        yield from _loop(name if line else "the kernel", old, new, is_hot)
    if old_hot and new_hot and result.input_lines.get(new_hot.line) != old_hot.line:
        yield from _loop("the hot loop", old_hot, new_hot, is_hot=True)


def _loop(name: str, old: LoopRow | None, new: LoopRow, is_hot: bool) -> Iterator[Harm]:
    kinds: tuple[tuple[Kind, str, str], ...] = (
        ("cycles" if is_hot else "score", "cycles", "LDS cycles"),
        ("score", "score", "points of score"),
        ("barrier", "barriers", "barriers"),
    )
    for kind, field, noun in kinds:
        if (now := getattr(new, field)) > (was := getattr(old, field, 0)):
            yield Harm(kind, f"{name.capitalize()} has {now:,} {noun}, up from {was:,}.")


def _queue(original: Result, result: Result) -> Iterator[Harm]:
    old, new = ({d.code for d in each.report.diagnostics} for each in (original, result))
    if "tdm-in-flight" in new - old:
        yield Harm("queue", "It needs more tensor instructions in flight than a wave can have.")


def _rows(original: Result, result: Result, line_bytes: int) -> Iterator[Harm]:
    for (old, new), line in narrowed_rows(original, result).items():
        if new < line_bytes:
            rows = f"rows of {new} bytes, down from {old}"
            yield Harm("rows", f"The copy on line {line} moves {rows}: less than a cache line.")


def narrowed_rows(original: Result, result: Result) -> dict[tuple[int, int], int]:
    """For each old and shorter new length of TDM's rows, in bytes, the first line that has it."""
    return {
        (old.row_bytes, new.row_bytes): position_of(op).line
        for op, row in reversed(original.rows.items())
        if isinstance(op, copies.TdmOp) and op in result.rows
        for old, new in zip(row.copies, result.rows[op].copies)
        if new.row_bytes < old.row_bytes
    }
