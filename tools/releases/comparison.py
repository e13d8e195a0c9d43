"""Finds the figures in which gfxlds and the installed Triton differ, for one module."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from operator import itemgetter
from typing import Any

import gfxlds
from gfxlds.analysis.ir.decisions import outstanding
from gfxlds.dialects.common import position_of
from tools.cdna.comparison import ours, tritons
from tools.oracle import call

FIGURES = ("lds_bytes", "offsets", "instructions", "barriers", "dots", "waits")
_OTHER_COPIES = (
    *("amdg.async_copy_local_to_global", "amdg.async_tdm_gather", "amdg.async_tdm_scatter"),
    *("amdg.async_tdm_copy_global_to_local", "amdg.async_tdm_copy_local_to_global"),
    "amdg.async_tdm_fused_copy_global_to_local",
)


@cache
def installed_version() -> str:
    return call("tools.releases.questions:version")


def tritons_figures(text: str) -> dict[str, Any]:
    """Return Triton's figures for a module. Raises TritonRefused if it does not compile it."""
    answer = call("tools.releases.questions:answer", text)
    figures = tritons(answer)
    figures["instructions"] += [[row["line"], row["instructions"]] for row in answer["copies"]]
    figures["waits"] = [[int(line), count] for line, count in answer["waits"].items()]
    return figures


def differences(
    text: str, figures_of: Callable[[str], dict[str, Any]] = tritons_figures
) -> dict[str, tuple[Any, Any]]:
    """Return gfxlds's value and Triton's for each figure that differs, without the equal rows."""
    theirs = figures_of(text)
    report = gfxlds.analyze(text, triton=installed_version())
    if report.warps == 1:  # the oracle counts before LLVM, which removes a lone warp's barriers
        theirs = theirs | {"barriers": []}
    predicted = ours(report)
    predicted["instructions"] += [
        [row.line, row.instructions] for row in report.accesses if row.op in _OTHER_COPIES
    ]
    for figures in (predicted, theirs):
        figures["instructions"].sort(key=itemgetter(0))
    predicted["waits"], theirs["waits"] = _waits(report, dict(theirs["waits"]))
    return {
        figure: _unequal(predicted[figure], theirs[figure])
        for figure in FIGURES
        if predicted[figure] != theirs[figure]
    }


def _waits(report: gfxlds.Report, counts: dict[int, int]) -> tuple[list[Any], list[Any]]:
    """Return each side's count for the waits that Triton counts. It leaves some to LLVM."""
    kernel = report.analysed.kernel
    waits = {position_of(op).line: op for op in kernel.ops if op.name.endswith("_wait")}
    lines = sorted(waits.keys() & counts.keys())
    limit = kernel.target.max_wait_count
    predicted = [[line, outstanding(waits[line])] for line in lines]
    return predicted, [[line, min(counts[line], limit)] for line in lines]


def _unequal(predicted: Any, actual: Any) -> tuple[Any, Any]:
    if not isinstance(predicted, list):
        return predicted, actual
    return (
        [row for row in predicted if row not in actual],
        [row for row in actual if row not in predicted],
    )
