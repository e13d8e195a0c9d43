"""The tables of the text report: the LDS map, accesses, loops, barriers and copies."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence

from gfxlds.report.lds_map import LdsMap, MapBuffer
from gfxlds.report.records import AccessRow, BarrierRow, CopyRow, LoopRow, ReportData
from gfxlds.report.terminal.page import Page, Part, Span
from gfxlds.report.terminal.wording import (
    FAIR,
    NAME,
    QUIET,
    access_name,
    accesses_in,
    format_conflicts,
    format_cycles,
    format_instructions,
    format_location,
    format_number,
    format_ratio,
    short_op_name,
)
from gfxlds.support.phrases import counted, issued, numbered, shape_text
from gfxlds.support.source_files import base_name
from gfxlds.target import TARGETS

_BAR_WIDTH = 16
_GAP_CAUSES = {
    "alignment": "alignment",
    "partition": "keeping partitions apart",
    "placement": "placement",
}
_NEEDED_CELLS = {True: Span("yes"), False: Span("no", FAIR), None: Span("?", QUIET)}


def add_lds_map(page: Page, report: ReportData) -> None:
    """Add the table of LDS buffers, and a note on peak usage, unused gaps and occupancy."""
    lds_map = report.lds_map
    if not lds_map.lds_bytes:
        return
    has_partitions = TARGETS[report.target].partitions > 1
    partition = "P is the 64 KiB partition; " if has_partitions else ""
    page.heading("LDS map", f"in bytes; {partition}live is a range of dump lines")
    rows: list[tuple[Part, ...]] = []
    for buffer in (*lds_map.buffers, *lds_map.reserved):
        rows += _buffer_rows(buffer, lds_map.lds_bytes, has_partitions)
    page.table((">line", "buffer", ">offset", ">size", ">padding", "P", "live", "?"), rows)
    page.paragraph(" ".join(_lds_map_notes(lds_map, report.unit)), indent=2)


def _buffer_rows(
    buffer: MapBuffer, lds_bytes: int, has_partitions: bool
) -> Iterator[tuple[Part, ...]]:
    """Yield a buffer's table rows: one, or one for each part of a partitioned buffer.

    A called function's buffers are shown at the lowest offset that any call gives them.
    """
    if buffer.kind == "explicit":
        name = Span(buffer.name, NAME) if buffer.name else Span("(unnamed)")
    elif buffer.kind == "warp-states":
        name = Span("(warp states)")
    else:
        name = Span(f"({short_op_name(buffer.op)})")
    live_lines = _format_range(buffer.lifetime.first_line, buffer.lifetime.last_line)
    for sibling, (offset, partitions) in enumerate(zip(buffer.offsets, buffer.partitions)):
        is_first = sibling == 0
        start = offset + min(buffer.frame_offsets, default=0)
        partition_range = _format_range(partitions[0], partitions[-1]) if partitions else "-"
        yield (
            str(buffer.line) if is_first else "",
            name if is_first else "",
            format_number(start),
            format_number(buffer.bytes),
            _blank_if_zero(buffer.padding_bytes),
            partition_range if has_partitions else "",
            live_lines if is_first else "",
            Span(_draw_bar(start, buffer.bytes, lds_bytes), "cyan"),
        )


def _draw_bar(offset_bytes: int, size_bytes: int, total_bytes: int) -> str:
    """Return a bar such as `....####........`, showing where a buffer lies in the used LDS."""
    first = min(round(offset_bytes * _BAR_WIDTH / total_bytes), _BAR_WIDTH - 1)
    end = max(round((offset_bytes + size_bytes) * _BAR_WIDTH / total_bytes), first + 1)
    return "".join("#" if first <= cell < end else "." for cell in range(_BAR_WIDTH))


def _lds_map_notes(lds_map: LdsMap, unit: str) -> Iterator[str]:
    if peak := lds_map.peak:
        yield f"At most {peak.bytes:,} B are live at once, at line {peak.line}."
    gap_bytes = Counter[str]()
    for gap in lds_map.gaps:
        gap_bytes[gap.cause] += gap.bytes
    if gap_bytes:
        losses = (f"{size:,} B on {_GAP_CAUSES[cause]}" for cause, size in gap_bytes.most_common())
        yield f"Gaps waste {', '.join(losses)}."
    if lds_map.lower_bound_bytes < lds_map.lds_bytes:
        yield f"No placement takes less than {lds_map.lower_bound_bytes:,} B."
    occupancy = lds_map.occupancy
    if occupancy.bytes_over_next and occupancy.workgroups_per_wgp:
        workgroups = counted(occupancy.workgroups_per_wgp + 1, "workgroup")
        yield f"With {occupancy.bytes_over_next:,} B less, {workgroups} would fit on a {unit}."


def add_accesses(page: Page, report: ReportData, show_all: bool) -> None:
    """Add the table of the accesses that have modelled cycles."""
    priced = [row for row in report.accesses if row.cycles is not None]
    if not priced:
        return
    main_file = _main_source_file(report)
    legend = f"; line is in the dump, and src in {base_name(main_file)}" if main_file else ""
    page.heading("Accesses", f"one execution{legend}")
    headers = ("line", ">src", "access", "each warp issues", ">cycles ", ">ideal", "conflicts")
    groups = _group_repeats(priced, _cost_cells, show_all)
    page.table(headers, ((*_op_cells(group, report), *_cost_cells(group[0])) for group in groups))
    for note in _instruction_notes(report):
        page.paragraph(note, indent=2)


def _cost_cells(row: AccessRow) -> tuple[Part, ...]:
    cycles = format_cycles(row.worst_cycles, [row])
    if row.cycles != row.worst_cycles:
        cycles = f"{format_number(row.cycles)}-{cycles}"
    return (
        format_instructions(row.instructions),
        Span(cycles, format_ratio(row.worst_cycles, row.ideal_cycles).style),
        format_number(row.ideal_cycles),
        conflicts_cell(row),
    )


def conflicts_cell(row: AccessRow) -> Span:
    """Return the table cell that names an access's bank and partition conflicts."""
    degree = row.bank_conflict.degree if row.bank_conflict else 1
    return format_conflicts(degree, any(slot.partition_conflict for slot in row.slots))


def _instruction_notes(report: ReportData) -> Iterator[str]:
    """Yield the notes that go under the table of accesses.

    They say which loads or stores LLVM is likely to merge in pairs, and which DS instructions
    Triton's assembly contains.
    """
    lines_by_result: dict[str, list[int]] = {}
    for row in report.accesses:
        if row.likely_instructions != row.instructions:
            lines_by_result.setdefault(issued(row.likely_instructions), []).append(row.line)
    for result, lines in lines_by_result.items():
        yield f"LLVM is likely to pair those of {numbered('line', lines)} into {result}."
    totals = report.ds_instructions
    if totals.likely and totals.likely != totals.selected:
        yield (
            f"A workgroup is then likely to issue {totals.likely:,} DS instructions in all, "
            f"not {totals.selected:,}."
        )
    if totals.in_assembly:
        yield f"The build's assembly holds {issued(totals.in_assembly)}."


def add_loops(page: Page, report: ReportData) -> None:
    """Add the table of each loop's cycles, unless no loop has cycles or barriers."""
    loops = [loop for loop in report.loops if loop.score]
    if not any(loop.line for loop in loops):
        return
    page.heading("Loops", 'cycles of one iteration, without inner loops; "in all" is estimated')
    headers = (">line", "loop", ">trips", ">LDS ", "?>worst", "?>ideal", ">matrix", ">vector")
    headers += (">in all", "limit", "?>barriers", "?>global B")
    page.table(headers, (_loop_cells(loop, report) for loop in loops))


def _loop_cells(loop: LoopRow, report: ReportData) -> tuple[Part, ...]:
    if loop.line:
        location = format_location(loop.source_file, loop.source_line) or f"depth {loop.depth}"
        name = "  " * (loop.depth - 1) + location
        trips = Span("?", QUIET) if loop.trips is None else format_number(loop.trips)
    else:
        name = "outside loops"
        trips = ""
    cycles = format_cycles(loop.cycles, accesses_in(loop, report))
    return (
        str(loop.line or ""),
        Span(f"{name} (hot)", "bold") if loop == report.hot_loop else name,
        trips,
        Span(cycles, format_ratio(loop.cycles, loop.ideal_cycles).style),
        format_number(loop.worst_cycles) if loop.worst_cycles != loop.cycles else "",
        format_number(loop.ideal_cycles),
        _blank_if_zero(loop.matrix_cycles),
        _blank_if_zero(loop.vector_cycles),
        _blank_if_zero(loop.score),
        loop.limited_by or "",
        format_number(loop.barriers),
        _blank_if_zero(loop.global_bytes),
    )


def add_barriers(page: Page, report: ReportData, show_all: bool) -> None:
    """Add the table of barriers.

    Barriers outside loops cost little, so they are listed only if `show_all` is set.
    """
    groups: dict[Hashable, list[BarrierRow]] = {}
    for row in report.barriers:
        if show_all or row.loop_line:
            origin = row.line if show_all else _origin_of(row)
            groups.setdefault((origin, row.loop_line, row.causes, row.needed), []).append(row)
    if groups:
        scope = "" if show_all else ", in loops"
        page.heading("Barriers", f"as Triton places them{scope}")
        page.table(("line", "op", ">count", "needed", "why"), map(_barrier_cells, groups.values()))


def _barrier_cells(group: Sequence[BarrierRow]) -> tuple[Part, ...]:
    first = group[0]
    return (
        _line_cell(group),
        short_op_name(first.op),
        format_number(sum(row.count for row in group)),
        _NEEDED_CELLS[first.needed],
        first.reason,
    )


def add_copies(page: Page, report: ReportData, show_all: bool) -> None:
    """Add the table of TDM and async copies and, for a cluster, the table of their multicasts."""
    rows = [row for row in report.accesses if row.copies]
    if not rows:
        return
    groups = _group_repeats(rows, lambda row: repr(row.copies), show_all)
    entries = [(_op_cells(group, report), copy) for group in groups for copy in group[0].copies]
    aside = "global memory traffic"
    unpriced_kinds = {copy.kind for row in rows if row.cycles is None for copy in row.copies}
    if unpriced_kinds:
        whose = "their" if "async_load" in unpriced_kinds else "TDM's"
        aside += f"; {whose} LDS cycles are not modelled"
    page.heading("Copies", aside)
    headers = (
        "line",
        ">src",
        "copy",
        ">issues",
        ">bytes",
        "warp's tile",
        ">row, B",
        ">cache line use",
    )
    page.table(headers, ((*op_cells, *_copy_cells(copy)) for op_cells, copy in entries))
    if report.workgroups > 1:
        page.heading(f"Cluster of {report.workgroups} workgroups", "a mask has a bit per workgroup")
        headers = ("line", ">src", "copy", "each gets", "multicast masks", ">saved, B")
        page.table(headers, ((*op_cells, *_multicast_cells(copy)) for op_cells, copy in entries))


def _copy_cells(copy: CopyRow) -> tuple[Part, ...]:
    return (
        format_number(sum(copy.instructions.values())),
        format_number(copy.bytes),
        shape_text(copy.tile_shape),
        format_number(copy.row_bytes),
        Span(f"{copy.cache_line_use:.0%}", FAIR if copy.cache_line_use < 1 else ""),
    )


def _multicast_cells(copy: CopyRow) -> tuple[Part, ...]:
    return (
        shape_text(copy.workgroup_shape),
        _format_masks(copy) or "none",
        format_number(copy.multicast_saved_bytes),
    )


def _format_masks(copy: CopyRow) -> str:
    digits = len(copy.multicast_masks)
    return " ".join(f"{mask:0{digits}b}" for mask in dict.fromkeys(copy.multicast_masks))


def add_copy_details(page: Page, copy: CopyRow) -> None:
    """Add the section in which `gfxlds explain` describes a copy's global-memory traffic."""

    def add_line(label: str, text: str) -> None:
        page.paragraph(text, indent=2, label=Span(f"{label:9}", QUIET))

    page.heading("Global memory traffic", copy.kind)
    add_line("Block", f"{shape_text(copy.workgroup_shape)} for one workgroup, {copy.bytes:,} B")
    warps = f"each of {numbered('warp', copy.warps)}" if len(copy.warps) > 1 else "one warp"
    tile = shape_text(copy.tile_shape)
    add_line("Split", f"{warps} issues {issued(copy.instructions)}; one instruction moves {tile}")
    advice = "; a longer innermost dimension would waste less" if copy.cache_line_use < 1 else ""
    rows = f"{copy.row_bytes:,} contiguous bytes, which use {copy.cache_line_use:.0%}"
    add_line("Rows", f"{rows} of each cache line{advice}")
    if copy.multicast_masks:
        recipients = counted(copy.multicast_masks[0].bit_count(), "workgroup")
        saving = f"which saves the cluster {copy.multicast_saved_bytes:,} B"
        add_line("Cluster", f"each read reaches {recipients} ({_format_masks(copy)}), {saving}")


def add_unmodelled(page: Page, report: ReportData, show_all: bool) -> None:
    """Add the table of the ops that use LDS but have no modelled cycles."""
    unmodelled = [row for row in report.accesses if is_unmodelled(row)]
    if unmodelled:
        page.heading("Not modelled", "these use LDS, and are in no total of cycles")
        groups = _group_repeats(unmodelled, lambda row: row.not_analysed, show_all)
        rows = ((*_op_cells(group, report), group[0].not_analysed or "") for group in groups)
        page.table(("line", ">src", "access", "why"), rows)


def is_unmodelled(row: AccessRow) -> bool:
    """Return whether an access belongs in the table of ops whose cycles are not modelled.

    TDM and async copies never do, since they have a table of their own.
    """
    return bool(row.not_analysed) and not row.copies


def _group_repeats(
    rows: Sequence[AccessRow], contents: Callable[[AccessRow], Hashable], show_all: bool
) -> list[list[AccessRow]]:
    """Group repeats of an access, such as unrolled ones, so that each group takes one row.

    Repeats have the same source line, op, variable, loop and `contents(row)`. With `show_all`,
    accesses on different lines of the TTGIR are kept apart.
    """
    groups: dict[Hashable, list[AccessRow]] = {}
    for row in rows:
        detail = row.line if show_all else contents(row)
        key = _origin_of(row), row.op, row.name, row.loop_line, detail
        groups.setdefault(key, []).append(row)
    return list(groups.values())


def _origin_of(row: AccessRow | BarrierRow) -> Hashable:
    """Return a row's source file and line, or its dump line if it has no source location."""
    return (row.source_file, row.source_line) if row.source_file else row.line


def _op_cells(group: Sequence[AccessRow], report: ReportData) -> tuple[Part, Part, Part]:
    """Return the cells that identify a group of accesses: dump line, source line and name."""
    first = group[0]
    if first.source_file and first.source_file == _main_source_file(report):
        source = str(first.source_line)
    else:
        source = format_location(first.source_file, first.source_line)
    return _line_cell(group), source, access_name(first)


def _line_cell(group: Sequence[AccessRow | BarrierRow]) -> str:
    """Return a table cell with the TTGIR line number of a group's first row.

    If the group has several rows, their count follows, as in `50 x4`.
    """
    return f"{group[0].line} x{len(group)}" if len(group) > 1 else str(group[0].line)


def _main_source_file(report: ReportData) -> str | None:
    """Return the first access's source file, whose lines the tables give without a file name."""
    return next((row.source_file for row in report.accesses if row.source_file), None)


def _format_range(first: int, last: int) -> str:
    return str(first) if first == last else f"{first}-{last}"


def _blank_if_zero(number: int) -> str:
    return format_number(number) if number else ""
