"""The report of one kernel: the verdict, the findings that matter most, and then the tables."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from gfxlds.report.findings import FindingGroup, excess_cycles, ranked_findings
from gfxlds.report.records import ReportData
from gfxlds.report.terminal import tables
from gfxlds.report.terminal.copies import add_copies
from gfxlds.report.terminal.page import DEFAULT_WIDTH, Page, Part, Span
from gfxlds.report.terminal.quoting import add_source_line
from gfxlds.report.terminal.verdict import verdict
from gfxlds.report.terminal.wording import (
    ASSUMED,
    NAME,
    QUIET,
    add_basis,
    add_diagnostic,
    source_place,
)
from gfxlds.support.codes import RACES
from gfxlds.support.phrases import counted, numbered

_SPELT_OUT = 3
"""How many groups of warnings are given in full. Errors and races always are."""


def report_page(report: ReportData, width: int = DEFAULT_WIDTH, everything: bool = False) -> Page:
    """`everything` spells out each finding, remarks too, and gives each repeat a row."""
    add_report(page := Page(width), report, everything)
    return page


def add_report(page: Page, report: ReportData, everything: bool) -> None:
    """The HTML page gets its words here too. It needs the title first, and the basis last."""
    groups = ranked_findings(report, with_remarks=everything)
    add_title(page, report)
    page.gap()
    for label, said in verdict(report, everything):
        page.say(*said, indent=2, label=Span(f"{label:11}", "bold"))
    _add_findings(page, report, groups, everything)
    tables.add_lds_map(page, report)
    tables.add_accesses(page, report, everything)
    tables.add_loops(page, report)
    tables.add_barriers(page, report, everything)
    add_copies(page, report, everything)
    tables.add_unmodelled(page, report, everything)
    add_basis(page, report.optimize, (each for row in report.accesses for each in row.assumptions))


def add_title(page: Page, report: ReportData) -> None:
    cluster = f" in each of {report.workgroups} workgroups" if report.workgroups > 1 else ""
    launch = f"{report.target}, {counted(report.warps, 'warp')}{cluster}"
    kernel = report.kernel or "The module"
    page.say(Span(kernel, NAME), f" in {report.file}", Span(f" ({launch})", QUIET))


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
        page.gap(about=group.lines)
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
