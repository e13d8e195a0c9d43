"""Compares two reports, by matching their rows and diagnostics."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from operator import attrgetter

from gfxlds.dialects.common import position_on_line
from gfxlds.report.diff import DiffData, Pair, RowT
from gfxlds.report.ranking import comparable_costs
from gfxlds.report.records import AccessRow, BarrierRow, ReportData, WaitRow
from gfxlds.support.codes import RACES
from gfxlds.support.diagnostics import Diagnostic, Position

_SAFETY = {*RACES, "precondition"}
_LEAST_RISE = 1.005


class Diff(DiffData):
    """The differences between two versions of a kernel. `str(diff)` is `gfxlds diff`'s text."""

    def __str__(self) -> str:
        from gfxlds.report.terminal.diff import diff_page

        return str(diff_page(self))


def diff_reports(before: ReportData, after: ReportData) -> Diff:
    """Return the differences between the reports of two versions of a kernel."""
    by_name_then_op = [attrgetter("op", "name"), attrgetter("op")]
    placement = attrgetter("offsets", "bytes")
    wait_counts = attrgetter("count", "outstanding")
    loop_totals = attrgetter("trips", "score", "limited_by", "barriers")
    buffers = _pair_rows(before.buffers, after.buffers, by_name_then_op, placement)
    accesses = _pair_rows(before.accesses, after.accesses, by_name_then_op, _access_cost)
    matched_lines = [
        (pair.before.line, pair.after.line)
        for pair in (*buffers, *accesses)
        if pair.before and pair.after
    ]
    fixed = _diagnostics_only_in(before, after, dict(matched_lines))
    if after.synchronisation != "proved":  # a race that is not shown may still be there
        fixed = (diagnostic for diagnostic in fixed if diagnostic.code not in _SAFETY)
    introduced = _diagnostics_only_in(after, before, {new: old for old, new in matched_lines})
    return Diff(
        before,
        after,
        buffers,
        accesses,
        fixed=tuple(fixed),
        introduced=(*introduced, *_check_score(before, after)),
        barriers=_pair_rows(before.barriers, after.barriers, [_sync_key], attrgetter("count")),
        waits=_pair_rows(before.waits, after.waits, [_sync_key], wait_counts),
        loops=_pair_rows(before.loops, after.loops, [attrgetter("depth")], loop_totals),
    )


def _check_score(before: ReportData, after: ReportData) -> Iterator[Diagnostic]:
    """Yield a `score-rises` remark if `after` is estimated to take longer for the same work.

    The severity is only "remark", so that `--fail-on` ignores it unless given this code.
    """
    unit, (old, new) = comparable_costs([before, after])
    if new > old * _LEAST_RISE:
        figures = (f"{cycles:,.0f}" if old >= 100 else f"{cycles:.3g}" for cycles in (old, new))
        message = f"the estimated cycles per {unit} rise from {' to '.join(figures)}"
        line = after.hot_loop.line if after.hot_loop else None
        source = position_on_line(after.analysed.kernel.module, line or 1).source
        position = Position(after.file, line or 1, 1, source)
        yield Diagnostic("remark", "score-rises", message, position)


def _pair_rows(
    before: Sequence[RowT],
    after: Sequence[RowT],
    keys: Sequence[Callable[[RowT], Hashable]],
    figures: Callable[[RowT], Hashable],
) -> tuple[Pair[RowT], ...]:
    """Match two lists of rows by `keys`, and mark as changed the pairs whose `figures` differ."""
    return tuple(
        Pair(old, new, changed=old is None or new is None or figures(old) != figures(new))
        for old, new in _align(before, after, keys)
    )


def _align(
    before: Sequence[RowT], after: Sequence[RowT], keys: Sequence[Callable[[RowT], Hashable]]
) -> Iterator[tuple[RowT | None, RowT | None]]:
    """Pair the rows of two reports as a diff would, with None for a missing partner.

    `keys` are functions of a row, tried in order. Rows are matched by the first key, and each
    stretch of rows that stays unmatched is then matched by the next.
    """
    if not keys:
        yield from ((row, None) for row in before)
        yield from ((None, row) for row in after)
        return
    key, *other_keys = keys
    matcher = SequenceMatcher(a=list(map(key, before)), b=list(map(key, after)), autojunk=False)
    for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        old_rows = before[old_start:old_end]
        new_rows = after[new_start:new_end]
        if tag == "equal":
            yield from zip(old_rows, new_rows)
        else:
            yield from _align(old_rows, new_rows, other_keys)


def _access_cost(row: AccessRow) -> Hashable:
    cycles = row.bank_cycles, row.cycles, row.worst_cycles, row.ideal_cycles
    return tuple(row.instructions.items()), cycles


def _sync_key(row: BarrierRow | WaitRow) -> Hashable:
    """Return the key that pairs a barrier or wait with its counterpart in another report.

    The key is the op, and whether it is in a loop.
    """
    return row.op, row.loop_line is None


def _diagnostics_only_in(
    report: ReportData, other: ReportData, line_in_other: Mapping[int, int]
) -> Iterator[Diagnostic]:
    """Yield the diagnostics of `report` that `other` does not have.

    A diagnostic about a buffer or an access is matched by its code and its line, and
    `line_in_other` maps such lines of `report` to those of `other`. Any other diagnostic is matched
    by its code alone.
    """
    row_lines = _row_lines(report)
    other_row_lines = _row_lines(other)
    other_keys = {
        (diagnostic.code, diagnostic.line if diagnostic.line in other_row_lines else 0)
        for diagnostic in other.diagnostics
    }
    for diagnostic in report.diagnostics:
        # The kernel as a whole overflows, whichever buffer is now the largest.
        if diagnostic.code == "lds-overflow" and not other.fits:
            continue
        # Without a build of the other kernel, its spills are unknown.
        if diagnostic.code == "register-spill" and other.registers.spills is None:
            continue
        line = line_in_other.get(diagnostic.line) if diagnostic.line in row_lines else 0
        if (diagnostic.code, line) not in other_keys:
            yield diagnostic


def _row_lines(report: ReportData) -> set[int]:
    return {row.line for row in (*report.buffers, *report.accesses)}
