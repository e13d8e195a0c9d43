"""Matches the rows and findings of two reports."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import zip_longest
from operator import attrgetter

from gfxlds.report.diff import DiffData, Pair, Row
from gfxlds.report.lds_map import MapBuffer
from gfxlds.report.records import AccessRow, BarrierRow, LoopRow, ReportData, WaitRow
from gfxlds.support.diagnostics import Diagnostic, Position

_op, _name, _count = attrgetter("op"), attrgetter("op", "name"), attrgetter("count")


class Diff(DiffData):
    """What differs between two versions of a kernel. `str` gives the command's text."""

    def __str__(self) -> str:
        from gfxlds.report.terminal.diff import diff_page

        return str(diff_page(self))


def diff_reports(before: ReportData, after: ReportData) -> Diff:
    buffers = tuple(_pairs(before.buffers, after.buffers, _placement, _name, _op))
    accesses = tuple(_pairs(before.accesses, after.accesses, _price, _name, _op))
    moves = [(p.before.line, p.after.line) for p in (*buffers, *accesses) if p.before and p.after]
    introduced = _unmatched(after, before, {new: old for old, new in moves})
    return Diff(
        before,
        after,
        buffers,
        accesses,
        fixed=tuple(_unmatched(before, after, dict(moves))),
        introduced=(*introduced, *_rise_in_score(before, after)),
        barriers=tuple(_pairs(before.barriers, after.barriers, _count, _role)),
        waits=tuple(_pairs(before.waits, after.waits, attrgetter("count", "outstanding"), _role)),
        loops=tuple(_pairs(before.loops, after.loops, _bound, attrgetter("depth"))),
    )


def _rise_in_score(before: ReportData, after: ReportData) -> Iterator[Diagnostic]:
    """A remark, so that only those who name it fail on it."""
    old, new = before.hot_loop, after.hot_loop
    if new and new.score > (was := old.score if old else 0):
        message = f"the hot loop's score rises from {was:,} to {new.score:,}"
        yield Diagnostic("remark", "score-rises", message, Position(after.file, new.line or 1, 1))


def _pairs(
    before: Sequence[Row],
    after: Sequence[Row],
    figures: Callable[[Row], Hashable],
    *keys: Callable[[Row], Hashable],
) -> Iterator[Pair[Row]]:
    for old, new in _aligned(before, after, keys):
        yield Pair(old, new, old is None or new is None or figures(old) != figures(new))


def _aligned(
    before: Sequence[Row], after: Sequence[Row], keys: Sequence[Callable[[Row], Hashable]]
) -> Iterator[tuple[Row | None, Row | None]]:
    """Match by the first key, and what lies between those matches by the next."""
    if not keys:
        yield from zip_longest(before, ())
        yield from zip_longest((), after)
        return
    matcher = SequenceMatcher(None, [*map(keys[0], before)], [*map(keys[0], after)], False)
    for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        old, new = before[old_start:old_end], after[new_start:new_end]
        yield from zip(old, new) if tag == "equal" else _aligned(old, new, keys[1:])


def _placement(buffer: MapBuffer) -> Hashable:
    return buffer.offsets, buffer.bytes


def _price(row: AccessRow) -> Hashable:
    cycles = row.bank_cycles, row.cycles, row.worst_cycles, row.ideal_cycles
    return tuple(row.instructions.items()), cycles


def _bound(loop: LoopRow) -> Hashable:
    return loop.trips, loop.bound_cycles, loop.limited_by, loop.barriers


def _role(row: BarrierRow | WaitRow) -> Hashable:
    return row.op, row.loop_line is None


def _unmatched(own: ReportData, other: ReportData, moves: dict[int, int]) -> Iterator[Diagnostic]:
    """A diagnostic about no buffer or access is matched by its code alone."""
    own_lines, other_lines = (
        {row.line for row in (*report.buffers, *report.accesses)} for report in (own, other)
    )
    theirs = {(d.code, d.line if d.line in other_lines else 0) for d in other.diagnostics}
    for each in own.diagnostics:
        # The kernel as a whole overflows, whichever buffer is now the largest.
        if each.code == "lds-overflow" and not other.fits:
            continue
        if each.code == "register-spill" and other.registers.spills is None:  # it was not built
            continue
        if (each.code, moves.get(each.line) if each.line in own_lines else 0) not in theirs:
            yield each
