"""A whole kernel's DS loads and stores, as the profiler's `SQ_INSTS_LDS` would count them."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Operation

from gfxlds.analysis.findings.checks import KernelChecks
from gfxlds.analysis.ir.calls import calls_to
from gfxlds.analysis.ir.loops import constant_trips
from gfxlds.dialects import scf, tt, ttg
from gfxlds.dialects.common import num_warps
from gfxlds.report.records import AccessRow, DsTotals

_RUN_ONCE = (scf.ExecuteRegionOp, ttg.WarpSpecializeOp, ttg.WarpSpecializePartitionsOp)


def ds_totals(checks: KernelChecks, rows: Sequence[AccessRow]) -> DsTotals:
    selected = likely = 0
    in_assembly = checks.registers.ds_instructions
    for row in rows:
        counts = [
            sum(count for name, count in each.items() if name.startswith("ds_"))
            for each in (row.instructions, row.likely_instructions)
        ]
        if row.copies and not any(counts):
            continue
        # What a masked copy stores depends on its mask.
        op = None if row.not_analysed or row.copies else row.operation
        if op is None or (times := _executions(op)) is None:
            return DsTotals(selected=None, likely=None, in_assembly=in_assembly)
        selected += counts[0] * times * num_warps(op)
        likely += counts[1] * times * num_warps(op)
    return DsTotals(selected=selected, likely=likely, in_assembly=in_assembly)


def _executions(op: Operation) -> int | None:
    """None where it depends on a branch, a caller or a run-time bound."""
    times = 1
    while (outer := op.parent_op()) and op.parent and op.parent.parent:
        if len(op.parent.parent.blocks) > 1:
            return None
        if isinstance(outer, tt.FuncOp):
            return None if calls_to(outer) else times
        if (trips := 1 if isinstance(outer, _RUN_ONCE) else constant_trips(outer)) is None:
            return None
        op, times = outer, times * trips
    return None
