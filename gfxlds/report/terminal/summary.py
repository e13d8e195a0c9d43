"""The table that summarises many kernels, with one row for each."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from pathlib import PurePath
from typing import NamedTuple

from gfxlds.report.findings import ranked_findings
from gfxlds.report.records import ReportData
from gfxlds.report.terminal.names import short_names
from gfxlds.report.terminal.page import Page, Part, Span, as_span
from gfxlds.report.terminal.wording import (
    ASSUMED,
    BAD,
    FAIR,
    SEVERITY_STYLES,
    accesses_in,
    add_footer,
    add_key,
    format_cycles,
    format_number,
    format_ratio,
)
from gfxlds.support.diagnostics import Diagnostic
from gfxlds.support.phrases import counted
from gfxlds.target.prediction import Prediction

_LONGEST_FOLDER = 24
"""The length above which a folder's name is taken to be a Triton cache hash, and is shortened."""
_HASH_CHARACTERS = 8
_NO_HOT_LOOP = ("- ", "-")
"""The summary table's hot-loop cells for a kernel that has no hot loop."""


class SummaryRow(NamedTuple):
    cells: tuple[Part, ...]
    triton: Prediction


def summary_row(report: ReportData) -> SummaryRow:
    """Return one kernel's row in the summary table.

    A caller that summarises many kernels can keep the rows and discard each report.
    """
    is_exact = report.complete or report.triton_lds_bytes is not None
    lds_bytes = format_number(report.required_lds_bytes) + ("" if is_exact else "+")
    loop_cells = _NO_HOT_LOOP
    if hot := report.hot_loop:
        cycles = format_cycles(hot.cycles, accesses_in(hot, report))
        loop_cells = cycles, format_ratio(hot.cycles, hot.ideal_cycles)
    estimate = report.estimate
    limit, lost = (estimate.limited_by, f"{estimate.conflict_share:.0%}") if report.fits else "--"
    finding = Span("")
    if report.synchronisation == "unknown":
        finding = Span("races undecided", FAIR)
    if (groups := ranked_findings(report)) and (report.has_errors or not finding.text):
        most_urgent = groups[0].diagnostics[0]
        finding = Span(most_urgent.code, SEVERITY_STYLES[most_urgent.severity])
    cells = Span(lds_bytes, "" if report.fits else BAD), *loop_cells, lost, limit, finding
    return SummaryRow(cells, report.triton)


def summary_page(rows: Mapping[str, SummaryRow | Diagnostic], optimize: bool, width: int) -> Page:
    """Return the page that `gfxlds report` prints for several files.

    `rows` maps each file to its `summary_row`, or to the error that kept it from being read.
    """
    predictions = [row.triton for row in rows.values() if isinstance(row, SummaryRow)]
    is_mixed = len({(triton.release, triton.is_guess) for triton in predictions}) > 1
    table: list[tuple[Part, ...]] = []
    for label, row in zip(_unique_labels(list(rows)), rows.values()):
        if isinstance(row, Diagnostic):
            table.append((label, "-", *_NO_HOT_LOOP, "-", "", Span(f"not read: {row.code}", BAD)))
        elif is_mixed:
            version = row.triton.release.version + ("?" if row.triton.is_guess else "")
            table.append((f"{label} ({version})", *row.cells))
        else:
            table.append((label, *row.cells))
    page = Page(width)
    headers = (
        "kernel (Triton; ? is a guess)" if is_mixed else "kernel",
        ">LDS, B",
        ">cycles ",
        ">ratio",
        ">lost",
        "limit",
        "first finding",
    )
    page.table(headers, table, indent=0)
    page.blank_line()
    unread = sum(isinstance(row, Diagnostic) for row in rows.values())
    page.paragraph(
        counted(len(rows) - unread, "kernel"),
        f", and {counted(unread, 'file')} that could not be read" if unread else "",
        ". Cycles, and their ratio to the ideal, are for one iteration of the hot loop. "
        '"lost" is the estimated share of the launch that LDS conflicts cost, and "limit" names '
        "the busiest hardware unit. "
        "Pass one file for its full report, or --all for every warning.",
    )
    has_assumptions = any(ASSUMED in str(cycles) for _, _, cycles, *_ in table)
    assumptions = ["see each kernel's own report"] if has_assumptions else []
    add_footer(page, optimize, predictions, assumptions)
    add_key(page, "CODE" if any(as_span(row[-1]).text for row in table) else None)
    return page


def _unique_labels(files: list[str]) -> list[str]:
    """Return a short label for each file that tells it apart from the others.

    The label is the shortened stem if that is unique, else `folder/stem`, else the whole path.
    """
    paths = [PurePath(file) for file in files]
    stems = short_names(path.stem for path in paths)
    candidates = [_label_candidates(path, stems[path.stem]) for path in paths]
    uses = Counter(label for labels in candidates for label in set(labels))
    return [
        next((label for label in labels if uses[label] == 1), labels[-1]) for labels in candidates
    ]


def _label_candidates(path: PurePath, stem: str) -> tuple[str, str, str]:
    folder = path.parent.name
    if len(folder) > _LONGEST_FOLDER:
        folder = folder[:_HASH_CHARACTERS]
    return stem, f"{folder}/{stem}", str(path)
