"""Two versions of a kernel, side by side."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from gfxlds.report.diff import DiffData, Pair, totals
from gfxlds.report.lds_map import MapBuffer
from gfxlds.report.records import AccessRow
from gfxlds.report.terminal.page import DEFAULT_WIDTH, Page, Part, Span
from gfxlds.report.terminal.tables import conflicts
from gfxlds.report.terminal.wording import (
    ASSUMED,
    BAD,
    GOOD,
    SEVERITY_STYLES,
    add_basis,
    figure,
    issued_briefly,
    short_op,
)
from gfxlds.support.diagnostics import Diagnostic
from gfxlds.support.phrases import numbered

_Row = TypeVar("_Row", AccessRow, MapBuffer)
_TOTALS = {
    "hot_loop_cycles": ("hot loop, modelled cycles", BAD),
    "hot_loop_worst_cycles": ("  through the worst ring slots", BAD),
    "hot_loop_ideal_cycles": ("  ideal", ""),
    "lds_bytes": ("LDS, B", BAD),
    "workgroups_per_wgp": ("workgroups on a WGP", GOOD),
}
"""Each figure's label, and the style of a rise in it."""


def diff_page(diff: DiffData, width: int = DEFAULT_WIDTH) -> Page:
    page = Page(width)
    page.say(diff.before.file, label=Span("before  ", "bold"))
    page.say(diff.after.file, label=Span("after   ", "bold"))
    page.gap()
    before, after = totals(diff.before), totals(diff.after)
    add_comparison(page, ((name, before[k], after[k], rise) for k, (name, rise) in _TOTALS.items()))
    if not diff.changed:
        page.gap()
        page.say("No buffer, access or finding differs.")
    if rows := list(_changes(diff.buffers, _buffer_cells)):
        page.heading("Buffers that differ", "in bytes")
        page.table(("buffer", "", ">line", "offsets", ">size"), rows)
    if rows := list(_changes(diff.accesses, _access_cells)):
        page.heading("Accesses that differ")
        headers = ("access", "", ">line", "instructions", ">cycles ", ">ideal", "conflicts")
        page.table(headers, rows)
    _add_findings(page, "Findings that are gone", diff.fixed)
    _add_findings(page, "New findings", diff.introduced)
    rows = (*diff.before.accesses, *diff.after.accesses)
    add_basis(page, diff.after.optimize, (each for row in rows for each in row.assumptions))
    return page


def add_comparison(page: Page, rows: Iterable[tuple[str, int | None, int | None, str]]) -> None:
    """Each row is a label, the figure before and after, and the style of a rise."""
    cells = [(name, figure(a), figure(b), _change(a, b, rise)) for name, a, b, rise in rows]
    page.table(("", ">before", ">after", ">change"), cells)


def _change(before: int | None, after: int | None, rise: str) -> Span:
    if before is None or after is None or before == after:
        return Span("")
    fall = {GOOD: BAD, BAD: GOOD}.get(rise, "")
    return Span(f"{after - before:+,}", rise if after > before else fall)


def _changes(
    pairs: Sequence[Pair[_Row]], cells: Callable[[_Row], tuple[Part, ...]]
) -> Iterator[tuple[Part, ...]]:
    for pair in pairs:
        label = None
        for side, row in (("before", pair.before), ("after", pair.after)):
            if row and pair.changed:
                own = f"{short_op(row.op)} {row.name or ''}".strip().removeprefix("alloc ")
                alone = "removed" if pair.after is None else "added" if pair.before is None else ""
                yield "" if own == label else own, alone or side, str(row.line), *cells(row)
                label = own


def _buffer_cells(buffer: MapBuffer) -> tuple[Part, ...]:
    siblings = f"{len(buffer.offsets)} x " * (len(buffer.offsets) > 1)
    return " ".join(map(figure, buffer.offsets)), f"{siblings}{buffer.bytes:,}"


def _access_cells(row: AccessRow) -> tuple[Part, ...]:
    cycles = figure(row.cycles) + (ASSUMED if row.assumptions else " ")
    return issued_briefly(row.instructions) or "-", cycles, figure(row.ideal_cycles), conflicts(row)


def _add_findings(page: Page, title: str, found: Sequence[Diagnostic]) -> None:
    lines: dict[tuple[str, str], list[int]] = {}
    for each in found:
        lines.setdefault((each.severity, each.code), []).append(each.line)
    if lines:
        page.heading(title)
    for (severity, code), numbers in lines.items():
        label = Span(f"{severity}: ", SEVERITY_STYLES[severity])
        page.say(f"{code} on {numbered('line', sorted(set(numbers)))}", indent=2, label=label)
