"""The report's tables: the LDS map, the accesses, the loops and the barriers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence

from gfxlds.report.lds_map import LdsMap, MapBuffer
from gfxlds.report.records import AccessRow, BarrierRow, LoopRow, ReportData
from gfxlds.report.terminal.page import Page, Part, Span
from gfxlds.report.terminal.wording import (
    ASSUMED,
    FAIR,
    NAME,
    QUIET,
    figure,
    issued_briefly,
    short_op,
    source_place,
    times_ideal,
)
from gfxlds.support.phrases import counted, issued, numbered
from gfxlds.support.source_files import base_name
from gfxlds.target import TARGETS

_BAR_CELLS = 16
_GAP_CAUSES = {
    "alignment": "alignment",
    "partition": "keeping partitions apart",
    "placement": "placement",
}


def add_lds_map(page: Page, report: ReportData) -> None:
    lds_map = report.lds_map
    if not lds_map.lds_bytes:
        return
    is_split = TARGETS[report.target].partitions > 1
    page.heading("LDS map", "in bytes" + "; P is the 64 KiB partition" * is_split)
    headers = (">line", "buffer", ">offset", ">size", ">padding", "P", "live", "?")
    buffers = (*lds_map.buffers, *lds_map.reserved)
    page.table(headers, (row for each in buffers for row in _buffer_rows(each, lds_map, is_split)))
    page.say(" ".join(_lds_facts(lds_map, report.unit)), indent=2)


def add_accesses(page: Page, report: ReportData, everything: bool) -> None:
    priced = [row for row in report.accesses if row.cycles is not None]
    if priced:
        page.heading("Accesses", f"one execution{_source_legend(report)}")
        headers = ("line", ">src", "access", "each warp issues", ">cycles ", ">ideal", "conflicts")
        runs = repeats(priced, lambda row: row.line if everything else _figures(row))
        page.table(headers, ((*identity(run, report), *_figures(run[0])) for run in runs))
        for sentence in _issue_facts(report):
            page.say(sentence, indent=2)


def _issue_facts(report: ReportData) -> Iterator[str]:
    totals = report.ds_instructions
    paired: dict[str, list[int]] = {}
    for row in report.accesses:
        if row.likely_instructions != row.instructions:
            paired.setdefault(issued(row.likely_instructions), []).append(row.line)
    for likely, lines in paired.items():
        yield f"LLVM is likely to pair those of {numbered('line', lines)} into {likely}."
    if totals.likely and totals.likely != totals.selected:
        yield (
            f"A workgroup is then likely to issue {totals.likely:,} DS instructions in all, "
            f"not {totals.selected:,}."
        )
    if totals.in_assembly:
        yield f"The build's assembly holds {issued(totals.in_assembly)}."


def add_unmodelled(page: Page, report: ReportData, everything: bool) -> None:
    if unknown := [row for row in report.accesses if row.not_analysed and not row.copies]:
        page.heading("Not modelled", "these use LDS, and are in no total of cycles")
        runs = repeats(unknown, lambda row: row.line if everything else row.not_analysed)
        rows = ((*identity(run, report), run[0].not_analysed or "") for run in runs)
        page.table(("line", ">src", "access", "why"), rows)


def add_barriers(page: Page, report: ReportData, everything: bool) -> None:
    """Those outside loops cost little, so they are only counted."""
    shown = [row for row in report.barriers if everything or row.loop_line]
    runs: dict[Hashable, list[BarrierRow]] = {}
    for row in shown:
        origin = (
            row.line if everything or not row.source_file else (row.source_file, row.source_line)
        )
        runs.setdefault((origin, row.loop_line, row.causes, row.needed), []).append(row)
    if runs:
        page.heading("Barriers", "as Triton places them" + ", in loops" * (not everything))
        rows = (_barrier_row(run) for run in runs.values())
        page.table(("line", "op", ">count", "needed", "why"), rows)


def _barrier_row(run: Sequence[BarrierRow]) -> tuple[Part, ...]:
    row = run[0]
    needed = {True: Span("yes"), False: Span("no", FAIR), None: Span("?", QUIET)}[row.needed]
    line = f"{row.line}{f' x{len(run)}' * (len(run) > 1)}"
    return line, short_op(row.op), figure(sum(each.count for each in run)), needed, row.reason


def add_loops(page: Page, report: ReportData) -> None:
    loops = [loop for loop in report.loops if loop.score]
    if not any(loop.line for loop in loops):
        return
    page.heading("Loops", "cycles of one iteration, without the loops inside it")
    headers = (">line", "loop", ">trips", ">LDS ", "?>worst", "?>ideal", ">matrix", ">floor")
    headers += ("set by", ">barriers", "?>global B")
    page.table(headers, (_loop_row(loop, report) for loop in loops))


def repeats(
    rows: Sequence[AccessRow], figures: Callable[[AccessRow], Hashable]
) -> list[list[AccessRow]]:
    """The rows that come from one source line, in one loop, and would read the same."""
    runs: dict[Hashable, list[AccessRow]] = {}
    for row in rows:
        origin = (row.source_file, row.source_line) if row.source_file else row.line
        runs.setdefault((origin, row.op, row.name, row.loop_line, figures(row)), []).append(row)
    return list(runs.values())


def identity(run: Sequence[AccessRow], report: ReportData) -> tuple[Part, Part, Part]:
    """The cells that say which ops a row is about."""
    row = run[0]
    is_main = row.source_file is not None and row.source_file == _main_file(report)
    source = str(row.source_line) if is_main else source_place(row.source_file, row.source_line)
    op = short_op(row.op).replace("alloc", "store")
    return f"{row.line}{f' x{len(run)}' * (len(run) > 1)}", source, f"{op} {row.name or ''}".strip()


def _source_legend(report: ReportData) -> str:
    return f"; src is a line of {base_name(file)}" if (file := _main_file(report)) else ""


def conflicts(row: AccessRow) -> Span:
    found = [f"{row.bank_conflict.degree}-way"] if row.bank_conflict else []
    if any(slot.partition_conflict for slot in row.slots):
        found.append("partition")
    return Span(" ".join(found), FAIR)


def _main_file(report: ReportData) -> str | None:
    return next((row.source_file for row in report.accesses if row.source_file), None)


def _figures(row: AccessRow) -> tuple[Part, ...]:
    cycles = figure(row.cycles)
    if row.worst_cycles != row.cycles:
        cycles += f"-{figure(row.worst_cycles)}"
    cycles += ASSUMED if row.assumptions else " "
    style = times_ideal(row.worst_cycles, row.ideal_cycles).style
    return (
        issued_briefly(row.instructions),
        Span(cycles, style),
        figure(row.ideal_cycles),
        conflicts(row),
    )


def _buffer_rows(buffer: MapBuffer, lds_map: LdsMap, is_split: bool) -> Iterator[tuple[Part, ...]]:
    """One row for each sibling. A called function's buffers lie where its first call puts them."""
    life = buffer.lifetime
    live = "-".join(map(str, dict.fromkeys((life.first_line, life.last_line))))
    if buffer.op == "ttg.local_alloc":
        name = Span(buffer.name or "(unnamed)", NAME if buffer.name else "")
    else:
        name = Span(f"({'warp states' if buffer.kind == 'warp-states' else short_op(buffer.op)})")
    for index, (offset, partitions) in enumerate(zip(buffer.offsets, buffer.partitions)):
        start = offset + min(buffer.frame_offsets, default=0)
        yield (
            "" if index else str(buffer.line),
            "" if index else name,
            figure(start),
            figure(buffer.bytes),
            figure(buffer.padding_bytes) if buffer.padding_bytes > 0 else "",
            ("-".join(map(str, dict.fromkeys(partitions[:1] + partitions[-1:]))) or "-") * is_split,
            "" if index else live,
            Span(_bar(start, buffer.bytes, lds_map.lds_bytes), "cyan"),
        )


def _bar(offset_bytes: int, size_bytes: int, total_bytes: int) -> str:
    first = min(round(offset_bytes * _BAR_CELLS / total_bytes), _BAR_CELLS - 1)
    end = max(round((offset_bytes + size_bytes) * _BAR_CELLS / total_bytes), first + 1)
    return "".join("#" if first <= cell < end else "." for cell in range(_BAR_CELLS))


def _lds_facts(lds_map: LdsMap, unit: str) -> Iterator[str]:
    if peak := lds_map.peak:
        yield f"At most {peak.bytes:,} B are live at once, at line {peak.line}."
    causes = Counter[str]()
    for gap in lds_map.gaps:
        causes[gap.cause] += gap.bytes
    if causes:
        parts = (f"{size:,} B to {_GAP_CAUSES[cause]}" for cause, size in causes.most_common())
        yield f"Gaps lose {', '.join(parts)}."
    if lds_map.lower_bound_bytes < lds_map.lds_bytes:
        yield f"No placement takes less than {lds_map.lower_bound_bytes:,} B."
    occupancy = lds_map.occupancy
    if occupancy.bytes_over_next and occupancy.workgroups_per_wgp:
        more = counted(occupancy.workgroups_per_wgp + 1, "workgroup")
        yield f"With {occupancy.bytes_over_next:,} B less, {more} would fit on a {unit}."


def _loop_row(loop: LoopRow, report: ReportData) -> tuple[Part, ...]:
    rows = [row for row in report.accesses if row.loop_line == loop.line and row.cycles]
    place = source_place(loop.source_file, loop.source_line) or numbered("depth", [loop.depth])
    name = f"{'  ' * (loop.depth - 1)}{place}" if loop.line else "outside loops"
    mark = ASSUMED if any(row.assumptions for row in rows) else " "
    return (
        str(loop.line or ""),
        Span(f"{name} (hot)", "bold") if loop == report.hot_loop else Span(name),
        Span("?", QUIET) if loop.trips is None else figure(loop.trips) if loop.line else "",
        Span(figure(loop.cycles) + mark, times_ideal(loop.cycles, loop.ideal_cycles).style),
        figure(loop.worst_cycles) if loop.worst_cycles != loop.cycles else "",
        figure(loop.ideal_cycles),
        figure(loop.matrix_cycles) if loop.matrix_cycles else "",
        figure(loop.bound_cycles) if loop.bound_cycles else "",
        loop.limited_by or "",
        figure(loop.barriers),
        figure(loop.global_bytes) if loop.global_bytes else "",
    )
