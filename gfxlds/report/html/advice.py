"""The reasons and fixes of `explain`, for the accesses that lose the most cycles.

Each fix is checked by analysing the whole kernel again, so only a few accesses are explained. That
keeps the time to make the page linear in the kernel's size.
"""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gfxlds.report.findings import ranked_findings, weighted_loss
from gfxlds.report.html.outline import Outline, Section
from gfxlds.report.records import AccessRow, Explainer, ReportData
from gfxlds.support.codes import SLOW_ACCESSES
from gfxlds.support.escapes import one_line

MAX_EXPLAINED = 4
_MAX_OPS = 1000
"""The limit on the accesses explained times the kernel's ops. One is explained in any case."""
_FIXABLE = SLOW_ACCESSES - {"partition-conflict"}
"""The findings that one new layout can fix. A partition conflict needs the tuner."""


class Advice(NamedTuple):
    """What the page says about how to speed up one access."""

    sections: Sequence[Section] | None
    """The text of `explain`, or None if the access is beyond the limit."""
    command: str
    """The command, or else the Python call, that explains the access in full."""


def advice_by_line(report: ReportData) -> dict[int, Advice]:
    """Return advice on the costliest fixable access of each finding, by its line in the dump."""
    explainer = report.explainer
    if explainer is None:
        return {}
    limit = min(max(_MAX_OPS // len(report.analysed.kernel.ops), 1), MAX_EXPLAINED)
    advice: dict[int, Advice] = {}
    for row in sorted(_fixable_accesses(report), key=weighted_loss, reverse=True):
        sections = None
        if len(advice) < limit:
            outline = Outline()
            explainer.add_advice(outline, report, row.line, explainer.transposed_loads)
            sections = outline.sections
        advice[row.line] = Advice(sections, one_line(_command(report, explainer, row.line)))
    return advice


def _fixable_accesses(report: ReportData) -> Iterator[AccessRow]:
    lines = {found.line for found in report.diagnostics if found.code in _FIXABLE and found.fix}
    for group in ranked_findings(report, with_remarks=True):
        if rows := [row for row in group.accesses if row.line in lines]:
            yield max(rows, key=weighted_loss)


def _command(report: ReportData, explainer: Explainer, line: int) -> str:
    if not explainer.inputs:
        keywords = [
            ", optimize=True" if report.optimize else "",
            "" if explainer.transposed_loads else ", transposed_loads=False",
            f", triton={explainer.triton!r}" if explainer.triton else "",
        ]
        return f"print(gfxlds.explain(source, {line}{''.join(keywords)}))"
    words = ["gfxlds", "explain", *explainer.inputs, "--line", str(line)]
    for alias, encoding in explainer.overrides.items():
        words += ["--set", f"{alias}={encoding}"]
    if report.optimize:
        words.append("--optimize")
    if not explainer.transposed_loads:
        words.append("--no-transposed-loads")
    if explainer.triton:
        words += ["--triton", explainer.triton]
    return shlex.join(words)
