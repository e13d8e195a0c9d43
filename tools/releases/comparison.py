"""Finds the figures in which gfxlds and the installed Triton differ, for one module."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from gfxlds.analysis.ir.decisions import ISSUES, is_dropped, outstanding, recorded_choice
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.membar.membar import place_barriers
from gfxlds.analysis.triton.copies import WaitOp
from gfxlds.api import apply_passes
from gfxlds.dialects.common import position_of
from gfxlds.dialects.effects import Mechanism, mechanism_of
from gfxlds.passes.pipeline import deciding_passes
from gfxlds.report.lds_map import build_lds_map
from gfxlds.report.rows import access_rows, dot_rows
from tools.cdna.comparison import COUNTED, tritons
from tools.oracle import call

FIGURES = ("lds_bytes", "offsets", "instructions", "barriers", "dots", "waits", "errors")
Figures = dict[str, Any]
"""The total of LDS, and for each other figure a sorted list of [line, value]."""


@cache
def installed_version() -> str:
    return call("tools.releases.questions:version")


def tritons_figures(text: str) -> Figures:
    """Return Triton's figures for a module. Raises TritonRefused if it does not compile it."""
    answer = call("tools.releases.questions:answer", text)
    figures = tritons(answer)
    figures["instructions"] += [[row["line"], row["instructions"]] for row in answer["copies"]]
    figures["waits"] = [[int(line), count] for line, count in answer["waits"].items()]
    return figures


def our_figures(kernel: LdsKernel) -> Figures:
    lds_map = build_lds_map(kernel)
    barriers = Counter(position_of(barrier.op).line for barrier in place_barriers(kernel).all)
    waits = [op for op in kernel.all_lds_ops if isinstance(op, WaitOp)]
    return {
        "lds_bytes": lds_map.lds_bytes,
        "offsets": sorted([row.line, list(row.offsets)] for row in lds_map.buffers),
        "instructions": _by_line(_instructions(kernel)),
        "barriers": sorted(map(list, barriers.items())),
        "dots": [[row.line, row.instructions] for row in dot_rows(kernel)],
        "waits": [[position_of(op).line, outstanding(op)] for op in waits],
    }


def differences(
    text: str, figures_of: Callable[[str], Figures] = tritons_figures
) -> dict[str, tuple[Any, Any]]:
    """Return gfxlds's value and Triton's for each figure that differs, without the equal rows."""
    actual = figures_of(text)
    kernel, diagnostics = apply_passes(text, deciding_passes(), installed_version())
    predicted = our_figures(kernel)
    errors = [finding for finding in diagnostics if finding.severity == "error"]
    # Triton notices an overflow only at a launch.
    predicted["errors"] = [[e.line, e.code] for e in errors if e.code != "lds-overflow"]
    actual["errors"] = []  # since Triton has compiled it
    actual["instructions"] = _by_line(actual["instructions"])
    if not kernel.executes_barriers:  # LLVM removes them after the oracle has counted them
        actual["barriers"] = []
    # Triton leaves some waits for LLVM to count.
    counts, limit = dict(actual["waits"]), kernel.target.max_wait_count
    predicted["waits"] = [row for row in predicted["waits"] if row[0] in counts]
    actual["waits"] = [[line, min(counts[line], limit)] for line, _ in predicted["waits"]]
    return {
        figure: _unequal(predicted[figure], actual[figure])
        for figure in FIGURES
        if predicted[figure] != actual[figure]
    }


def _instructions(kernel: LdsKernel) -> Iterable[tuple[int, dict[str, int]]]:
    for row in access_rows(kernel):
        op = row.operation
        if is_dropped(op):
            continue
        instructions = dict(row.instructions) if row.op in COUNTED else {}
        if mechanism_of(op) in (Mechanism.ASYNC, Mechanism.TDM) and ISSUES in op.attributes:
            choice = recorded_choice(op)
            instructions[choice.mnemonic] = choice.count
        yield row.line, instructions


def _by_line(rows: Iterable[Any]) -> list[Any]:
    lines: dict[int, Counter[str]] = {}
    for line, instructions in rows:
        lines.setdefault(line, Counter()).update(instructions)
    return [[line, dict(lines[line])] for line in sorted(lines) if lines[line]]


def _unequal(predicted: Any, actual: Any) -> tuple[Any, Any]:
    if not isinstance(predicted, list):
        return predicted, actual
    return (
        [row for row in predicted if row not in actual],
        [row for row in actual if row not in predicted],
    )
