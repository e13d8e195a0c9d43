"""Chooses the instruction for each load and store."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from gfxlds.analysis import access_findings
from gfxlds.analysis.accesses import ACCESS_OPS, accesses_of
from gfxlds.analysis.choices import NOT_ANALYSED
from gfxlds.analysis.first_iteration import FirstIteration
from gfxlds.analysis.workload import require_bounded_work
from gfxlds.diagnostics import emit
from gfxlds.dialects import tt
from gfxlds.layout.linear import LayoutError
from gfxlds.passes.requirements import admit, require_sound_offsets
from gfxlds.passes.select_copies import select_copies
from gfxlds.selection.triton import select, select_plain
from gfxlds.target import GFX1250


@dataclass(frozen=True)
class SelectLdsInstructions(ModulePass):
    """Give each access the DS instruction that Triton gives it, with the reasons against others."""

    name = "select-lds-instructions"

    transposed_loads: bool = True
    """Allow the ds_load_tr instructions."""
    optimize: bool = False
    """Choose by modelled cycles among all legal plans, and never a misaligned transposed load."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        first, ops = FirstIteration(), admit(op)
        require_sound_offsets(op, ops)
        require_bounded_work(ops)
        for each in ops:
            if each.name in ACCESS_OPS:
                self._select(each, first)
            elif each.name == "ttg.memdesc_index":
                for diagnostic in access_findings.of_slot(each):
                    emit(diagnostic)
            elif isinstance(each, tt.ReduceOp | tt.ScanOp):
                for diagnostic in access_findings.of_collective(each):
                    emit(diagnostic)
        select_copies(ops, first, GFX1250)

    def _select(self, op: Operation, first: FirstIteration) -> None:
        op.attributes.pop(NOT_ANALYSED, None)
        try:
            for each in accesses_of(op):
                views = [pointee.view for pointee in each.pointees(first)]
                if self.optimize:
                    from gfxlds.selection.optimize import select_best

                    plan = select_best(each.access, views, GFX1250, self.transposed_loads)
                elif each.staging:
                    plan = select_plain(each.access, GFX1250)
                else:
                    plan = select(each.access, GFX1250, self.transposed_loads)
                each.record(plan)
                for diagnostic in access_findings.of_plan(op, plan, views):
                    emit(diagnostic)
        except LayoutError as error:
            op.attributes[NOT_ANALYSED] = StringAttr(str(error))
            emit(access_findings.unreachable(op, error))
        for diagnostic in access_findings.of_op(op):
            emit(diagnostic)
