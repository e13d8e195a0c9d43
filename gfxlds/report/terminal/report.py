"""The text of one kernel's report: its verdict, its most important findings, and its tables."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from gfxlds.report.findings import FindingGroup, excess_cycles, ranked_findings
from gfxlds.report.records import ReportData
from gfxlds.report.terminal import speed, tables
from gfxlds.report.terminal.page import DEFAULT_WIDTH, Page, Part, Span
from gfxlds.report.terminal.prefetch import describe_prefetch
from gfxlds.report.terminal.quoting import add_source_line
from gfxlds.report.terminal.wording import (
    BAD,
    FAIR,
    GOOD,
    NAME,
    QUIET,
    SEVERITY_STYLES,
    accesses_in,
    add_diagnostic,
    add_footer,
    add_key,
    assumption_mark,
    format_location,
    format_places,
    format_ratio,
)
from gfxlds.support.codes import RACES
from gfxlds.support.phrases import counted, numbered

_GROUPS_IN_FULL = 3
"""How many source lines have their findings shown in full, rather than in one line.

Errors and races are shown in full even beyond this limit.
"""
_OCCUPANCY_LIMITS = {"lds": "LDS", "registers": "registers", "warps": "wave slots"}


def report_page(report: ReportData, width: int = DEFAULT_WIDTH, show_all: bool = False) -> Page:
    """Return the page that `gfxlds report` prints.

    `show_all` is `--all`: it shows every finding and remark in full, and merges no table rows.
    """
    page = Page(width)
    add_report(page, report, show_all)
    groups = ranked_findings(report, with_remarks=show_all)
    add_key(page, groups[0].diagnostics[0].code if groups else None)
    return page


def add_report(page: Page, report: ReportData, show_all: bool) -> None:
    """Add a whole report to a page.

    The HTML page is built from this too, and expects the title first and the footer last.
    """
    add_title(page, report)
    _add_verdict(page, report, show_all)
    _add_findings(page, report, show_all)
    tables.add_lds_map(page, report)
    tables.add_accesses(page, report, show_all)
    tables.add_loops(page, report)
    tables.add_barriers(page, report, show_all)
    tables.add_copies(page, report, show_all)
    tables.add_unmodelled(page, report, show_all)
    assumptions = (assumption for row in report.accesses for assumption in row.assumptions)
    add_footer(page, report.optimize, [report.triton], assumptions)


def add_title(page: Page, report: ReportData) -> None:
    """Add the line that names the kernel, its file, its target and its number of warps."""
    cluster = f" in each of {report.workgroups} workgroups" if report.workgroups > 1 else ""
    launch = f"{report.target}, {counted(report.warps, 'warp')}{cluster}"
    kernel = report.kernel or "The module"
    page.paragraph(Span(kernel, NAME), f" in {report.file}", Span(f" ({launch})", QUIET))


def _add_verdict(page: Page, report: ReportData, show_all: bool) -> None:
    """Add the labelled lines that summarise a report. A line with no text is left out."""
    lines = {
        "Limit": speed.describe_limit(report),
        "Conflicts": speed.describe_conflicts(report),
        "Change": speed.describe_best_change(report),
        "Launch": speed.describe_launch(report),
        "LDS": _describe_fit(report),
        "Registers": _describe_registers(report),
        "Hot loop": _describe_hot_loop(report),
        "Prefetch": describe_prefetch(report),
        "Races": _describe_races(report),
        "Findings": _describe_counts(report, show_all),
        "Remark": _describe_partition_remarks(report, show_all),
        "Caution": _describe_omissions(report),
    }
    page.blank_line()
    for label, line in lines.items():
        if parts := list(line):
            page.paragraph(*parts, indent=2, label=Span(f"{label:11}", "bold"))


def _describe_fit(report: ReportData) -> Iterator[Part]:
    """Yield the text that says whether the kernel fits in LDS, and at what occupancy."""
    used = report.required_lds_bytes
    capacity = report.lds_map.capacity_bytes
    occupancy = report.lds_map.occupancy
    if not report.fits:
        yield Span("does not fit", BAD)
        yield f": {used:,} of {capacity:,} B, which is {used - capacity:,} B too many"
    elif not used:
        yield Span("none is used", GOOD)
    else:
        yield Span("fits", GOOD)
        yield f": {used:,} of {capacity:,} B, with room for "
        yield f"{counted(occupancy.workgroups_per_wgp, 'workgroup')} on a {report.unit}"
        yield f", limited by {_OCCUPANCY_LIMITS[occupancy.limited_by]}"
    if used != report.lds_bytes:
        yield Span(f" (Triton's own total; gfxlds predicts {report.lds_bytes:,} B)", FAIR)
    if report.optimize and used:
        yield " (with --optimize; a Triton build does not get this placement)"


def _describe_registers(report: ReportData) -> Iterator[Part]:
    registers = report.registers
    if registers.spills is None:
        yield f"about {registers.vgprs:,} VGPRs"
        yield Span(f" (estimated; {registers.why_estimated or '--build asks Triton'})", QUIET)
    else:
        yield f"{registers.vgprs:,} VGPRs in Triton's build, "
        yield Span(counted(registers.spills, "spill"), BAD) if registers.spills else "no spills"
    if registers.waves_per_eu:
        yield f"; waves_per_eu={registers.waves_per_eu} fixes the waves on a SIMD"


def _describe_hot_loop(report: ReportData) -> Iterator[Part]:
    """Yield the text that compares the hot loop's LDS cycles with the ideal."""
    hot = report.hot_loop
    if hot is None:
        yield "none: no load, store or conversion has modelled cycles"
        return
    mark = assumption_mark(accesses_in(hot, report))
    if hot.line is None:
        yield "none runs. Outside loops, " if report.loops[1:] else "none. Outside loops, "
    if not hot.cycles:
        estimated = f"about {hot.other_lds_cycles:,} LDS cycles, estimated"
        yield estimated if hot.other_lds_cycles else "no LDS work"
    elif hot.cycles <= hot.ideal_cycles:
        yield Span("ideal", GOOD)
        yield f": {hot.cycles:,}{mark} modelled cycles"
    else:
        ratio = format_ratio(hot.cycles, hot.ideal_cycles)
        yield Span(f"{ratio.text} ideal", ratio.style)
        yield f": {hot.cycles:,}{mark} modelled cycles where {hot.ideal_cycles:,} would do"
    if hot.line is not None:
        location = format_location(hot.source_file, hot.source_line) or f"line {hot.line}"
        yield f", in each iteration at {location}"
    if hot.worst_cycles > hot.cycles:
        yield Span(f"; {hot.worst_cycles:,} with the slowest ring slots", FAIR)


def _describe_races(report: ReportData) -> Iterator[Part]:
    races = [diagnostic for diagnostic in report.diagnostics if diagnostic.code in RACES]
    if races:
        yield Span(f"{len(races)} found", BAD)
        yield f", {format_places(races)}"
    elif report.synchronisation == "conditional":
        yield Span(f"safe if {' and '.join(report.conditions)}", FAIR)
    elif report.synchronisation != "proved":
        yield Span("undecided" if report.unchecked else "found", FAIR)
    elif report.barriers:
        yield Span("none found", GOOD)
        is_qualified = any(diagnostic.code == "precondition" for diagnostic in report.diagnostics)
        yield ": proved for every input"
        yield f" with {' and '.join(report.assumptions)}" if report.assumptions else ""
        yield ", unless the problem is empty" if is_qualified else ""
    if report.unchecked:
        lines = numbered("line", sorted({gap.line for gap in report.unchecked}))
        yield Span(f"; {lines} not checked", FAIR)
        yield ": `gfxlds verify` says why"


def _describe_counts(report: ReportData, show_all: bool) -> Iterator[Part]:
    """Yield the text that counts the report's errors, warnings and remarks."""
    counts = Counter(diagnostic.severity for diagnostic in report.diagnostics)
    if not counts:
        yield Span("none", GOOD)
    severities = [severity for severity in ("error", "warning", "remark") if severity in counts]
    for severity in severities:
        if severity != severities[0]:
            yield ", "
        yield Span(counted(counts[severity], severity), SEVERITY_STYLES[severity])
    if counts["remark"] and not show_all:
        yield Span(" (--all shows remarks)", QUIET)


def _describe_partition_remarks(report: ReportData, show_all: bool) -> Iterator[Part]:
    """Yield a note that lists the lines whose partition conflicts are only remarks.

    The note is left out under `--all`, which shows the remarks themselves. Conflicts in Triton's
    own scratch buffers are not listed, since the user cannot fix them.
    """
    remarks = [
        diagnostic
        for diagnostic in report.diagnostics
        if diagnostic.code == "partition-conflict"
        and diagnostic.severity == "remark"
        and diagnostic.fix
    ]
    if remarks and not show_all:
        yield f"partition conflicts {format_places(remarks)}, where LDS is not the limit"


def _describe_omissions(report: ReportData) -> Iterator[Part]:
    """Yield the text that warns of ops which the report's figures leave out."""
    if not report.complete:
        yield Span("incomplete", FAIR)
        if any(diagnostic.code == "early-stage" for diagnostic in report.diagnostics):
            cause = "this is not the final TTGIR"
        else:
            cause = "an op that uses LDS is not understood"
        yield f": {cause}, so the true figures may be higher"
    elif hot := report.hot_loop:
        left_out = [row.line for row in accesses_in(hot, report) if tables.is_unmodelled(row)]
        if left_out:
            yield f"those cycles leave out {numbered('line', left_out)}: see Not modelled"


def _add_findings(page: Page, report: ReportData, show_all: bool) -> None:
    """Add the ranked findings: the first few in full, and the others in one line each."""
    groups = ranked_findings(report, with_remarks=show_all)
    if not groups:
        return
    most_urgent = (group.diagnostics[0] for group in groups)
    serious_count = sum(
        diagnostic.severity == "error" or diagnostic.code in RACES for diagnostic in most_urgent
    )
    full_count = len(groups) if show_all else max(_GROUPS_IN_FULL, serious_count)
    page.heading("Findings", "by source line, the most serious first")
    for rank, group in enumerate(groups[:full_count], 1):
        page.blank_line(about=group.lines)
        label = f"{rank:3}. "
        indent = len(label)
        page.paragraph(*_describe_location(group), _describe_loss(group), label=label)
        variable = group.names[0] if group.names else None
        add_source_line(page, report.file, group.source_file, group.source_line, variable, indent)
        for diagnostic in group.diagnostics:
            add_diagnostic(page, diagnostic, indent)
    if len(groups) > full_count:
        page.blank_line()
        for rank, group in enumerate(groups[full_count:], full_count + 1):
            codes = ", ".join(dict.fromkeys(diagnostic.code for diagnostic in group.diagnostics))
            parts = [*_describe_location(group), _describe_loss(group), Span(f" [{codes}]", QUIET)]
            page.paragraph(*parts, label=f"{rank:3}. ")
        page.paragraph(Span("--all shows these in full.", QUIET), indent=5)


def _describe_location(group: FindingGroup) -> Iterator[Part]:
    dump_lines = numbered("line", group.lines)
    if group.names:
        yield Span(", ".join(group.names), NAME)
        yield " at "
    if group.source_file:
        yield Span(format_location(group.source_file, group.source_line), "bold")
        yield Span(f" (dump {dump_lines})", QUIET)
    else:
        yield Span(dump_lines, "bold")


def _describe_loss(group: FindingGroup) -> str:
    """Return text that says how many cycles above the ideal a source line's accesses take.

    Return "" if there are none. Peeling and pipelining can leave copies of a source line outside
    its loop, so only the accesses in the same loop as the most expensive one are counted.
    """
    if not group.accesses:
        return ""
    loop_line = group.accesses[0].loop_line
    rows = [row for row in group.accesses if row.loop_line == loop_line]
    lost_cycles = sum(map(excess_cycles, rows))
    if not lost_cycles:
        return ""
    noun = "cycle" if lost_cycles == 1 else "cycles"
    how_often = " an iteration" if loop_line else ", once"
    return f": loses {lost_cycles:,}{assumption_mark(rows)} {noun}{how_often}"
