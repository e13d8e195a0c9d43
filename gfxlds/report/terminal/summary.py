"""Many kernels, a row each."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from pathlib import PurePath

from gfxlds.report.findings import ranked_findings
from gfxlds.report.records import ReportData
from gfxlds.report.terminal.page import Page, Part, Span
from gfxlds.report.terminal.verdict import is_assumed
from gfxlds.report.terminal.wording import (
    ASSUMED,
    BAD,
    SEVERITY_STYLES,
    add_basis,
    figure,
    times_ideal,
)
from gfxlds.support.diagnostics import Diagnostic
from gfxlds.support.phrases import counted

_HASH_CHARACTERS = 8
_LONGEST_FOLDER = 24
"""Longer names are taken for the hashes that Triton gives its folders."""


def summary_row(report: ReportData) -> tuple[Part, ...]:
    """All that the table needs, so that the report itself need not be kept."""
    hot, groups = report.hot_loop, ranked_findings(report)
    if groups:
        first = groups[0].diagnostics[0]
        finding = Span(first.code, SEVERITY_STYLES[first.severity])
    else:
        finding = Span("")
    return (
        Span(figure(report.lds_bytes) + "+" * (not report.complete), "" if report.fits else BAD),
        figure(hot and hot.cycles) + (ASSUMED if is_assumed(report) else " "),
        times_ideal(hot.cycles, hot.ideal_cycles) if hot else "-",
        hot.limited_by or "" if hot else "",
        finding,
    )


def summary_page(
    rows: Mapping[str, tuple[Part, ...] | Diagnostic], optimize: bool, width: int
) -> Page:
    """`rows` has each file's `summary_row`, or why it could not be read."""
    page, labels = Page(width), _labels(list(rows))
    cells = [
        ("-", "- ", "-", "", Span(f"not read: {row.code}", BAD))
        if isinstance(row, Diagnostic)
        else row
        for row in rows.values()
    ]
    headers = ("kernel", ">LDS, B", ">cycles ", ">ratio", "floor", "first finding")
    page.table(headers, ((label, *row) for label, row in zip(labels, cells)), indent=0)
    page.gap()
    unread = sum(isinstance(row, Diagnostic) for row in rows.values())
    page.say(
        counted(len(rows) - unread, "kernel"),
        f", and {counted(unread, 'file')} that could not be read" * bool(unread),
        ". Cycles, and their ratio to the ideal, are for one iteration of the hot loop; "
        "floor is the unit that sets its floor. "
        "Pass one file for its full report, or --all for every warning.",
    )
    assumed = any(ASSUMED in str(row[1]) for row in cells)
    add_basis(page, optimize, ["the kernel's own report says what"] * assumed)
    return page


def _labels(files: list[str]) -> list[str]:
    """The shortest of stem, folder/stem and whole path that tells a file from the others."""

    def in_folder(path: PurePath) -> str:
        folder = path.parent.name
        return (
            f"{folder[:_HASH_CHARACTERS] if len(folder) > _LONGEST_FOLDER else folder}/{path.stem}"
        )

    choices = [(path.stem, in_folder(path), str(path)) for path in map(PurePath, files)]
    uses = Counter(label for each in choices for label in set(each))
    return [next((label for label in each if uses[label] == 1), each[-1]) for each in choices]
