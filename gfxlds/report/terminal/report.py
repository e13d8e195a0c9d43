"""The report of one kernel: the verdict, the findings that matter most, and then the tables."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from gfxlds.report.findings import FindingGroup, excess_cycles, ranked_findings
from gfxlds.report.records import ReportData
from gfxlds.report.terminal import tables
from gfxlds.report.terminal.copies import add_copies
from gfxlds.report.terminal.page import DEFAULT_WIDTH, Page, Part, Span
from gfxlds.report.terminal.quoting import add_source_line
from gfxlds.report.terminal.wording import (
    ASSUMED,
    BAD,
    FAIR,
    GOOD,
    NAME,
    QUIET,
    SEVERITY_STYLES,
    add_basis,
    add_diagnostic,
    source_place,
    times_ideal,
)
from gfxlds.support.codes import RACES
from gfxlds.support.phrases import counted, numbered

_SPELT_OUT = 3
"""How many groups of warnings are given in full. Errors and races always are."""


def report_page(report: ReportData, width: int = DEFAULT_WIDTH, everything: bool = False) -> Page:
    """`everything` spells out each finding, remarks too, and gives each repeat a row."""
    page, groups = Page(width), ranked_findings(report, with_remarks=everything)
    add_title(page, report)
    page.gap()
    for label, parts in (
        ("LDS", _fit(report)),
        ("Hot loop", _speed(report)),
        ("Races", _races(report)),
        ("Findings", _tally(report, everything)),
        ("Caution", _caution(report)),
    ):
        if said := list(parts):
            page.say(*said, indent=2, label=Span(f"{label:10}", "bold"))
    _add_findings(page, report, groups, everything)
    tables.add_lds_map(page, report)
    tables.add_accesses(page, report, everything)
    tables.add_loops(page, report)
    tables.add_barriers(page, report, everything)
    add_copies(page, report, everything)
    tables.add_unmodelled(page, report, everything)
    add_basis(page, report.optimize, (each for row in report.accesses for each in row.assumptions))
    return page


def add_title(page: Page, report: ReportData) -> None:
    cluster = f" in each of {report.workgroups} workgroups" if report.workgroups > 1 else ""
    launch = f"{report.target}, {counted(report.warps, 'warp')}{cluster}"
    kernel = report.kernel or "The module"
    page.say(Span(kernel, NAME), f" in {report.file}", Span(f" ({launch})", QUIET))


def is_assumed(report: ReportData) -> bool:
    """Whether the hot loop's cycles rest on an assumption."""
    hot = report.hot_loop
    return bool(hot) and any(
        row.assumptions for row in report.accesses if row.loop_line == hot.line
    )


def _fit(report: ReportData) -> Iterator[Part]:
    used, capacity = report.lds_bytes, report.lds_map.capacity_bytes
    occupancy = report.lds_map.occupancy
    if not report.fits:
        yield Span("does not fit", BAD)
        yield f": {used:,} of {capacity:,} B, which is {used - capacity:,} B too many"
    elif not used:
        yield Span("none is used", GOOD)
    else:
        yield Span("fits", GOOD)
        yield f": {used:,} of {capacity:,} B, with room for "
        yield f"{counted(occupancy.workgroups_per_wgp, 'workgroup')} on a WGP"
    if report.optimize and used:
        yield " (optimized: headroom that a Triton build does not get)"


def _speed(report: ReportData) -> Iterator[Part]:
    if (hot := report.hot_loop) is None:
        yield "none: no load, store or conversion has modelled cycles"
        return
    ratio, mark = times_ideal(hot.cycles, hot.ideal_cycles), ASSUMED * is_assumed(report)
    if hot.line is None:
        yield "none. Outside loops, "
    if hot.cycles <= hot.ideal_cycles:
        yield Span("ideal", GOOD)
        yield f": {hot.cycles:,}{mark} modelled cycles"
    else:
        yield Span(f"{ratio.text} ideal", ratio.style)
        yield f": {hot.cycles:,}{mark} modelled cycles where {hot.ideal_cycles:,} would do"
    if hot.line is not None:
        place = source_place(hot.source_file, hot.source_line) or f"line {hot.line}"
        yield f", in each iteration at {place}"
    if hot.worst_cycles > hot.cycles:
        yield Span(f"; {hot.worst_cycles:,} through the worst ring slots", FAIR)


def _races(report: ReportData) -> Iterator[Part]:
    if found := [each.line for each in report.diagnostics if each.code in RACES]:
        yield Span(f"{len(found)} found", BAD)
        yield f", on {numbered('line', sorted(set(found)))}"
    elif report.barriers:
        yield Span("none found", GOOD)
    else:
        return
    if report.unchecked:
        lines = numbered("line", sorted({each.line for each in report.unchecked}))
        yield Span(f"; {lines} not fully checked", FAIR)
        yield ": `gfxlds verify` says why"


def _tally(report: ReportData, everything: bool) -> Iterator[Part]:
    counts = Counter(each.severity for each in report.diagnostics)
    if not counts:
        yield Span("none", GOOD)
    for index, severity in enumerate(filter(counts.__contains__, SEVERITY_STYLES)):
        yield ", " * bool(index)
        yield Span(counted(counts[severity], severity), SEVERITY_STYLES[severity])
    if counts["remark"] and not everything:
        yield Span(" (--all shows remarks)", QUIET)


def _caution(report: ReportData) -> Iterator[Part]:
    if not report.complete:
        yield Span("incomplete", FAIR)
        is_early = any(each.code == "early-stage" for each in report.diagnostics)
        cause = (
            "this is not the final TTGIR" if is_early else "an op that uses LDS is not understood"
        )
        yield f": {cause}, so the true figures may be higher"
    elif hot := report.hot_loop:
        rows = (row for row in report.accesses if row.loop_line == hot.line)
        if left_out := [row.line for row in rows if row.not_analysed and not row.copies]:
            yield f"those cycles leave out {numbered('line', left_out)}: see Not modelled"


def _add_findings(
    page: Page, report: ReportData, groups: Sequence[FindingGroup], everything: bool
) -> None:
    errors = sum(
        each.severity == "error" or each.code in RACES
        for each in (g.diagnostics[0] for g in groups)
    )
    in_full = len(groups) if everything else max(_SPELT_OUT, errors)
    if groups:
        page.heading("Findings", "by source line, the most at stake first")
    for rank, group in enumerate(groups[:in_full], 1):
        page.gap()
        label = f"{rank:3}. "
        page.say(*_subject(group), *_stake(group), label=label)
        place = group.source_file, group.source_line
        add_source_line(page, report.file, *place, next(iter(group.names), None), len(label))
        for diagnostic in group.diagnostics:
            add_diagnostic(page, diagnostic, len(label))
    if len(groups) > in_full:
        page.gap()
        for rank, group in enumerate(groups[in_full:], in_full + 1):
            codes = ", ".join(dict.fromkeys(each.code for each in group.diagnostics))
            page.say(
                *_subject(group), *_stake(group), Span(f" [{codes}]", QUIET), label=f"{rank:3}. "
            )
        page.say(Span("--all spells these out too.", QUIET), indent=5)


def _subject(group: FindingGroup) -> Iterator[Part]:
    in_dump = numbered("line", group.lines)
    if group.names:
        yield Span(", ".join(group.names), NAME)
        yield " at "
    if group.source_file:
        yield Span(source_place(group.source_file, group.source_line), "bold")
        yield Span(f" (dump {in_dump})", QUIET)
    else:
        yield Span(in_dump, "bold")


def _stake(group: FindingGroup) -> Iterator[Part]:
    """A source line may have been peeled or pipelined out of its loop: the dearest place counts."""
    if not group.accesses:
        return
    loop_line = group.accesses[0].loop_line
    rows = [row for row in group.accesses if row.loop_line == loop_line]
    if lost := sum(map(excess_cycles, rows)):
        mark = ASSUMED * any(row.assumptions for row in rows)
        yield f": loses {lost:,}{mark} cycle{'s' * (lost != 1)}"
        yield " an iteration" if loop_line else ", once"
