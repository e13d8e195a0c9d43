"""TDM and asynchronous copies: what they move, and how a cluster shares it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from gfxlds.report.records import AccessRow, CopyRow, ReportData
from gfxlds.report.terminal.page import Page, Part, Span
from gfxlds.report.terminal.tables import identity, repeats
from gfxlds.report.terminal.wording import FAIR, QUIET, figure
from gfxlds.support.phrases import counted, issued, numbered, shape_text


def add_copies(page: Page, report: ReportData, everything: bool) -> None:
    rows = [row for row in report.accesses if row.copies]
    runs = repeats(rows, lambda row: row.line if everything else repr(row.copies))
    if not runs:
        return
    unpriced = {each.kind for row in rows if row.cycles is None for each in row.copies}
    whose = "their" if "async_load" in unpriced else "TDM's"
    aside = f"; {whose} LDS cycles are not modelled" * bool(unpriced)
    page.heading("Copies", f"the global side{aside}")
    headers = ("line", ">src", "copy", ">issues", ">bytes", "warp's tile", ">row, B", ">line use")
    page.table(headers, (_cells(run, copy, report) for run in runs for copy in run[0].copies))
    if report.workgroups > 1:
        page.heading(f"Cluster of {report.workgroups} workgroups", "a mask has a bit for each")
        headers = ("line", ">src", "copy", "each gets", "multicast masks", ">saved, B")
        page.table(headers, (_shares(run, copy, report) for run in runs for copy in run[0].copies))


def add_copy_details(page: Page, copy: CopyRow) -> None:
    page.heading("The global side", copy.kind)
    for label, text in _details(copy):
        page.say(text, indent=2, label=Span(f"{label:9}", QUIET))


def _details(copy: CopyRow) -> Iterator[tuple[str, str]]:
    yield "Block", f"{shape_text(copy.workgroup_shape)} for one workgroup, {copy.bytes:,} B"
    issues = issued(copy.instructions)
    movers = f"each of {numbered('warp', copy.warps)}" if len(copy.warps) > 1 else "one warp"
    yield "Split", f"{movers} issues {issues}; one instruction moves {shape_text(copy.tile_shape)}"
    advice = "; a longer innermost dimension would waste less" * (copy.cache_line_use < 1)
    rows = f"{copy.row_bytes:,} contiguous bytes, which use {copy.cache_line_use:.0%}"
    yield "Rows", f"{rows} of each cache line{advice}"
    if copy.multicast_masks:
        recipients = counted(copy.multicast_masks[0].bit_count(), "workgroup")
        saving = f"which saves the cluster {copy.multicast_saved_bytes:,} B"
        yield "Cluster", f"each read reaches {recipients} ({_masks(copy)}), {saving}"


def _cells(run: Sequence[AccessRow], copy: CopyRow, report: ReportData) -> tuple[Part, ...]:
    return (
        *identity(run, report),
        figure(sum(copy.instructions.values())),
        figure(copy.bytes),
        shape_text(copy.tile_shape),
        figure(copy.row_bytes),
        Span(f"{copy.cache_line_use:.0%}", FAIR if copy.cache_line_use < 1 else ""),
    )


def _shares(run: Sequence[AccessRow], copy: CopyRow, report: ReportData) -> tuple[Part, ...]:
    shares = shape_text(copy.workgroup_shape), _masks(copy) or "none"
    return *identity(run, report), *shares, figure(copy.multicast_saved_bytes)


def _masks(copy: CopyRow) -> str:
    digits = len(copy.multicast_masks)
    return " ".join(f"{mask:0{digits}b}" for mask in dict.fromkeys(copy.multicast_masks))
