"""Two versions of a kernel, side by side."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence

from gfxlds.report.diff import DiffData, Pair, Row, totals
from gfxlds.report.lds_map import MapBuffer
from gfxlds.report.records import AccessRow, BarrierRow, LoopRow, ReportData, WaitRow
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

TOTALS = {
    "hot_loop_cycles": ("hot loop, modelled cycles", BAD),
    "hot_loop_worst_cycles": ("  through the worst ring slots", BAD),
    "hot_loop_ideal_cycles": ("  ideal", ""),
    "hot_loop_matrix_cycles": ("  matrix cycles", BAD),
    "hot_loop_bound_cycles": ("  floor", BAD),
    "hot_loop_barriers": ("  barriers", BAD),
    "hot_loop_score": ("  score", BAD),
    "hot_loop_trips": ("  trips", ""),
    "lds_bytes": ("LDS, B", BAD),
    "workgroups_per_wgp": ("workgroups on a {unit}", GOOD),
    "vgprs": ("VGPRs, {source}", BAD),
    "spills": ("spills", BAD),
}
"""Each figure's label, and the style of a rise in it."""
_SOURCES = {"build": "built", "estimate": "estimated"}


def diff_page(diff: DiffData, width: int = DEFAULT_WIDTH) -> Page:
    page = Page(width)
    for label, side in (("before  ", diff.before), ("after   ", diff.after)):
        chip = f" ({side.target})" * (diff.before.target != diff.after.target)
        page.say(side.file, chip, label=Span(label, "bold"))
    page.gap()
    add_comparison(page, diff.before, diff.after, TOTALS)
    if not diff.changed:
        page.gap()
        page.say("No buffer, access or finding differs, nor any barrier, wait or loop.")
    if rows := list(_changes(diff.buffers, _buffer_cells)):
        page.heading("Buffers that differ", "in bytes")
        page.table(("buffer", "", ">line", "offsets", ">size"), rows)
    if rows := list(_changes(diff.accesses, _access_cells)):
        page.heading("Accesses that differ")
        headers = ("access", "", ">line", "instructions", ">cycles ", ">ideal", "conflicts")
        page.table(headers, rows)
    if rows := list(_changes(diff.loops, _loop_cells)):
        page.heading("Loops that differ", "cycles of one iteration")
        page.table(("", "", ">line", ">trips", ">floor", "set by", ">barriers"), rows)
    if rows := list(_changes(diff.waits, _wait_cells)):
        page.heading("Waits that differ")
        page.table(("wait", "", ">line", ">count", ">instructions left in flight"), rows)
    if rows := list(_changes(diff.barriers, _barrier_cells)):
        page.heading("Barriers that differ")
        page.table(("op", "", ">line", ">count", "why"), rows)
    _add_findings(page, "Findings that are gone", diff.fixed)
    _add_findings(page, "New findings", diff.introduced)
    rows = (*diff.before.accesses, *diff.after.accesses)
    add_basis(page, diff.after.optimize, (each for row in rows for each in row.assumptions))
    return page


def add_comparison(page: Page, before: ReportData, after: ReportData, keys: Iterable[str]) -> None:
    """A row for each of these totals, unless it is 0 or unknown on both sides."""
    sources = (_SOURCES[each.registers.source] for each in (before, after))
    words = {"unit": after.unit, "source": " then ".join(dict.fromkeys(sources))}
    old, new = totals(before), totals(after)
    cells = [
        (
            label.format(**words),
            figure(old[key]),
            figure(new[key]),
            _change(old[key], new[key], rise),
        )
        for key in keys
        for label, rise in [TOTALS[key]]
        if old[key] or new[key] or (key == "spills" and new[key] is not None)
    ]
    page.table(("", ">before", ">after", ">change"), cells)


def _change(before: int | None, after: int | None, rise: str) -> Span:
    if before is None or after is None or before == after:
        return Span("")
    fall = {GOOD: BAD, BAD: GOOD}.get(rise, "")
    return Span(f"{after - before:+,}", rise if after > before else fall)


def _changes(
    pairs: Sequence[Pair[Row]], cells: Callable[[Row], tuple[Part, ...]]
) -> Iterator[tuple[Part, ...]]:
    for pair in pairs:
        label = None
        for side, row in (("before", pair.before), ("after", pair.after)):
            if row and pair.changed:
                own = _label(row)
                alone = "removed" if pair.after is None else "added" if pair.before is None else ""
                yield "" if own == label else own, alone or side, str(row.line or ""), *cells(row)
                label = own


def _buffer_cells(buffer: MapBuffer) -> tuple[Part, ...]:
    siblings = f"{len(buffer.offsets)} x " * (len(buffer.offsets) > 1)
    return " ".join(map(figure, buffer.offsets)), f"{siblings}{buffer.bytes:,}"


def _access_cells(row: AccessRow) -> tuple[Part, ...]:
    cycles = figure(row.cycles) + (ASSUMED if row.assumptions else " ")
    return issued_briefly(row.instructions) or "-", cycles, figure(row.ideal_cycles), conflicts(row)


def _loop_cells(loop: LoopRow) -> tuple[Part, ...]:
    return (
        figure(loop.trips),
        figure(loop.bound_cycles),
        loop.limited_by or "",
        figure(loop.barriers),
    )


def _wait_cells(wait: WaitRow) -> tuple[Part, ...]:
    return figure(wait.count), figure(wait.outstanding)


def _barrier_cells(barrier: BarrierRow) -> tuple[Part, ...]:
    return figure(barrier.count), barrier.reason


def _label(row: AccessRow | MapBuffer | BarrierRow | WaitRow | LoopRow) -> str:
    if isinstance(row, LoopRow):
        return "loop" if row.line else "outside loops"
    name = row.name if isinstance(row, AccessRow | MapBuffer) else None
    return f"{short_op(row.op)} {name or ''}".strip().removeprefix("alloc ")


def _add_findings(page: Page, title: str, found: Sequence[Diagnostic]) -> None:
    lines: dict[tuple[str, str], list[int]] = {}
    for each in found:
        lines.setdefault((each.severity, each.code), []).append(each.line)
    if lines:
        page.heading(title)
    for (severity, code), numbers in lines.items():
        label = Span(f"{severity}: ", SEVERITY_STYLES[severity])
        page.say(f"{code} on {numbered('line', sorted(set(numbers)))}", indent=2, label=label)
