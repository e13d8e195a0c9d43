"""The text of `gfxlds diff`, which sets two versions of a kernel side by side."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from gfxlds.report.diff import DiffData, Pair, RowT, totals
from gfxlds.report.lds_map import MapBuffer
from gfxlds.report.records import AccessRow, BarrierRow, LoopRow, ReportData, WaitRow
from gfxlds.report.terminal.page import DEFAULT_WIDTH, Page, Part, Span
from gfxlds.report.terminal.tables import conflicts_cell
from gfxlds.report.terminal.wording import (
    BAD,
    GOOD,
    SEVERITY_STYLES,
    add_footer,
    add_key,
    format_cycles,
    format_instructions,
    format_number,
    format_places,
    short_op_name,
)
from gfxlds.support.diagnostics import Diagnostic

TOTALS = {
    "hot_loop_cycles": ("hot loop, modelled cycles", BAD),
    "hot_loop_worst_cycles": ("  in the worst-case iteration", BAD),
    "hot_loop_ideal_cycles": ("  ideal", ""),
    "hot_loop_matrix_cycles": ("  matrix cycles", BAD),
    "hot_loop_vector_cycles": ("  vector cycles", BAD),
    "hot_loop_barriers": ("  barriers", BAD),
    "hot_loop_score": ("  all together, estimated", BAD),
    "hot_loop_trips": ("  trips", ""),
    "launch_cycles": ("launch, estimated cycles", BAD),
    "lds_bytes": ("LDS, B", BAD),
    "workgroups_per_wgp": ("workgroups on a {unit}", GOOD),
    "vgprs": ("VGPRs, {source}", BAD),
    "spills": ("spills", BAD),
}
"""How a diff shows each whole-kernel figure, such as the LDS size or the VGPR count.

Each key of `report.diff.totals` maps to a row label and to the text style for an increase.
"""
_VERDICTS = {
    "proved": "none, proved for every input",
    "conditional": "none if the sizes are large enough",
    "failed": "found",
    "unknown": "undecided",
}
_REGISTER_SOURCES = {"build": "built", "estimate": "estimated"}
_OPPOSITE_STYLES = {GOOD: BAD, BAD: GOOD, "": ""}


def diff_page(diff: DiffData, width: int = DEFAULT_WIDTH) -> Page:
    """Return the page that `gfxlds diff` prints."""
    page = Page(width)
    for label, report in (("before  ", diff.before), ("after   ", diff.after)):
        target = f" ({report.target})" if diff.before.target != diff.after.target else ""
        triton = f" ({report.triton})" if diff.before.predicts != diff.after.predicts else ""
        page.paragraph(report.file, target, triton, label=Span(label, "bold"))
    page.blank_line()
    add_comparison(page, diff.before, diff.after, TOTALS)
    if not diff.changed:
        page.blank_line()
        page.paragraph("No buffer, access or finding differs, nor any barrier, wait or loop.")
    if rows := _changed_rows(diff.buffers, _buffer_cells):
        page.heading("Buffers that differ", "in bytes")
        page.table(("buffer", "", ">line", "offsets", ">size"), rows)
    if rows := _changed_rows(diff.accesses, _access_cells):
        page.heading("Accesses that differ")
        headers = ("access", "", ">line", "instructions", ">cycles ", ">ideal", "conflicts")
        page.table(headers, rows)
    if rows := _changed_rows(diff.loops, _loop_cells):
        page.heading("Loops that differ", "cycles of one iteration")
        page.table(("", "", ">line", ">trips", ">estimate", "limit", ">barriers"), rows)
    if rows := _changed_rows(diff.waits, _wait_cells):
        page.heading("Waits that differ")
        page.table(("wait", "", ">line", ">count", ">instructions left in flight"), rows)
    if rows := _changed_rows(diff.barriers, _barrier_cells):
        page.heading("Barriers that differ")
        page.table(("op", "", ">line", ">count", "why"), rows)
    verdicts = [_VERDICTS[report.synchronisation] for report in (diff.before, diff.after)]
    if verdicts[0] != verdicts[1] or diff.after.synchronisation == "unknown":
        page.heading("Races")
        page.paragraph(f"Before: {verdicts[0]}. After: {verdicts[1]}.")
    _add_findings(page, "Findings that are gone", diff.fixed)
    _add_findings(page, "New findings", diff.introduced)
    accesses = (*diff.before.accesses, *diff.after.accesses)
    assumptions = (assumption for row in accesses for assumption in row.assumptions)
    add_footer(page, diff.after.optimize, (diff.before.triton, diff.after.triton), assumptions)
    add_key(page, diff.introduced[0].code if diff.introduced else None)
    return page


def add_comparison(page: Page, before: ReportData, after: ReportData, keys: Iterable[str]) -> None:
    """Add a table that compares whole-kernel figures, such as LDS size, of two reports.

    `keys` picks the figures from `TOTALS`. A figure that is 0 or unknown in both reports is left
    out, except that the spill count is shown whenever `after` has one.
    """
    sources = (_REGISTER_SOURCES[report.registers.source] for report in (before, after))
    source = " then ".join(dict.fromkeys(sources))
    old_totals = totals(before)
    new_totals = totals(after)
    rows: list[tuple[Part, ...]] = []
    for key in keys:
        old, new = old_totals[key], new_totals[key]
        if old or new or (key == "spills" and new is not None):
            template, increase_style = TOTALS[key]
            label = template.format(unit=after.unit, source=source)
            change = _change_cell(old, new, increase_style)
            rows.append((label, format_number(old), format_number(new), change))
    page.table(("", ">before", ">after", ">change"), rows)


def _change_cell(before: int | None, after: int | None, increase_style: str) -> Span:
    if before is None or after is None or before == after:
        return Span("")
    style = increase_style if after > before else _OPPOSITE_STYLES[increase_style]
    return Span(f"{after - before:+,}", style)


def _changed_rows(
    pairs: Sequence[Pair[RowT]], cells_of: Callable[[RowT], tuple[Part, ...]]
) -> list[tuple[Part, ...]]:
    """Return the table rows for the (before, after) pairs that differ.

    A changed item gets a "before" row and an "after" row. An added or removed item gets one row.
    """

    def table_row(label: str, side: str, row: RowT) -> tuple[Part, ...]:
        return label, side, str(row.line or ""), *cells_of(row)

    rows: list[tuple[Part, ...]] = []
    for pair in pairs:
        if not pair.changed:
            continue
        old, new = pair.before, pair.after
        if old and new:
            new_label = "" if _label_of(new) == _label_of(old) else _label_of(new)
            rows.append(table_row(_label_of(old), "before", old))
            rows.append(table_row(new_label, "after", new))
        elif old:
            rows.append(table_row(_label_of(old), "removed", old))
        elif new:
            rows.append(table_row(_label_of(new), "added", new))
    return rows


def _label_of(row: AccessRow | MapBuffer | BarrierRow | WaitRow | LoopRow) -> str:
    if isinstance(row, LoopRow):
        return "loop" if row.line else "outside loops"
    name = row.name if isinstance(row, AccessRow | MapBuffer) else None
    return f"{short_op_name(row.op)} {name or ''}".strip().removeprefix("alloc ")


def _buffer_cells(buffer: MapBuffer) -> tuple[Part, ...]:
    siblings = f"{len(buffer.offsets)} x " if len(buffer.offsets) > 1 else ""
    return " ".join(map(format_number, buffer.offsets)), f"{siblings}{buffer.bytes:,}"


def _access_cells(row: AccessRow) -> tuple[Part, ...]:
    return (
        format_instructions(row.instructions) or "-",
        format_cycles(row.cycles, [row]),
        format_number(row.ideal_cycles),
        conflicts_cell(row),
    )


def _loop_cells(loop: LoopRow) -> tuple[Part, ...]:
    return (
        format_number(loop.trips),
        format_number(loop.score),
        loop.limited_by or "",
        format_number(loop.barriers),
    )


def _wait_cells(wait: WaitRow) -> tuple[Part, ...]:
    return format_number(wait.count), format_number(wait.outstanding)


def _barrier_cells(barrier: BarrierRow) -> tuple[Part, ...]:
    return format_number(barrier.count), barrier.reason


def _add_findings(page: Page, title: str, diagnostics: Sequence[Diagnostic]) -> None:
    """Add a section that lists each diagnostic code with the lines on which it occurs."""
    by_code: dict[tuple[str, str], list[Diagnostic]] = {}
    for diagnostic in diagnostics:
        by_code.setdefault((diagnostic.severity, diagnostic.code), []).append(diagnostic)
    if by_code:
        page.heading(title)
    for (severity, code), found in by_code.items():
        label = Span(f"{severity}: ", SEVERITY_STYLES[severity])
        page.paragraph(f"{code} {format_places(found)}", indent=2, label=label)
