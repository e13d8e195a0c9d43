"""Chooses the instruction for each load and store."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Operation

from gfxlds.analysis.findings import access_findings
from gfxlds.analysis.ir import choices
from gfxlds.analysis.ir.choices import NOT_ANALYSED
from gfxlds.analysis.ir.workload import require_bounded_work
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.triton.events import LdsEvent
from gfxlds.dialects import ttg
from gfxlds.dialects.effects import Mechanism, mechanism_of
from gfxlds.layout.linear import LayoutError
from gfxlds.layout.memdesc import View
from gfxlds.passes.base import LdsPass
from gfxlds.passes.requirements import require_sound_offsets
from gfxlds.passes.select_copies import select_copies
from gfxlds.selection.plan import Plan
from gfxlds.selection.triton import select, select_plain
from gfxlds.support.diagnostics import emit


@dataclass(frozen=True)
class SelectLdsInstructions(LdsPass):
    """Give each access the DS instruction that Triton gives it, with the reasons against others."""

    name = "select-lds-instructions"

    transposed_loads: bool = True
    """Allow the ds_load_tr instructions."""
    optimize: bool = False
    """Choose by modelled cycles among all legal plans, and never a misaligned transposed load."""

    def run(self, kernel: LdsKernel) -> None:
        require_sound_offsets(kernel)
        require_bounded_work(kernel.ops)
        for each in kernel.ops:
            if mechanism_of(each) is Mechanism.DS or type(each) is ttg.ConvertLayoutOp:
                self._select(each, kernel)
            for diagnostic in access_findings.of_op(each):
                emit(diagnostic)
        select_copies(kernel)

    def _select(self, op: Operation, kernel: LdsKernel) -> None:
        op.attributes.pop(NOT_ANALYSED, None)
        try:
            for event in kernel.events_of(op):
                views = [location.view for location in event.locations]
                plan, name = self._plan(event, views), choices.attribute_for(event.direction)
                event.plan = plan
                choices.record(op, plan.count, plan.instruction.mnemonic, plan, name)
                for diagnostic in access_findings.of_plan(op, plan, views):
                    emit(diagnostic)
        except LayoutError as error:
            op.attributes[NOT_ANALYSED] = StringAttr(str(error))
            emit(access_findings.unreachable(op, error))

    def _plan(self, event: LdsEvent, views: Sequence[View]) -> Plan:
        if self.optimize:
            from gfxlds.selection.optimize import select_best

            return select_best(event.access, views, event.target, self.transposed_loads)
        if event.staging:
            return select_plain(event.access, event.target)
        return select(event.access, event.target, self.transposed_loads)
