"""The `select-lds-instructions` pass, which records each LDS op's instruction as an attribute."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Operation, SSAValue

from gfxlds.analysis.findings import access_findings
from gfxlds.analysis.ir.decisions import (
    ISSUES,
    NOT_ANALYSED,
    attribute_for,
    record_choice,
)
from gfxlds.analysis.ir.memdesc import locations_of, memdesc_of
from gfxlds.analysis.ir.workload import require_bounded_work
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.triton import copies
from gfxlds.analysis.triton import wait_counts as waits
from gfxlds.analysis.triton.attributes import integers_in
from gfxlds.analysis.triton.axis_info import AxisInfoAnalysis
from gfxlds.analysis.triton.events import LdsEvent
from gfxlds.dialects import amdg, ttg
from gfxlds.dialects.common import position_of
from gfxlds.dialects.effects import Mechanism, mechanism_of, sides_of
from gfxlds.dialects.encodings import SharedEncodingAttr
from gfxlds.layout.linear import LayoutError
from gfxlds.layout.memdesc import View
from gfxlds.passes.base import LdsPass
from gfxlds.passes.requirements import require_sound_offsets
from gfxlds.selection.plan import Plan, Rejection
from gfxlds.selection.triton import select, select_plain
from gfxlds.support.diagnostics import Diagnostic, emit
from gfxlds.support.structs import replace
from gfxlds.target.copies import MAX_ARRIVALS
from gfxlds.transfer import Finding, first_error, tdm_checks
from gfxlds.transfer.async_copy import AsyncCopy, async_problems, hint_problems, plan_async
from gfxlds.transfer.indexed import indexed_problems
from gfxlds.transfer.tdm import plan_tdm, split_as_triton


@dataclass(frozen=True)
class SelectLdsInstructions(LdsPass):
    """Record on each LDS access the instruction that Triton would select for it.

    The reasons why other instructions were rejected are recorded too.
    """

    name = "select-lds-instructions"

    transposed_loads: bool = True
    """Allow the ds_load_tr instructions."""
    optimize: bool = False
    """Select the legal instruction with the fewest modelled cycles, not Triton's choice.

    A misaligned transposed load does not count as legal.
    """

    def run(self, kernel: LdsKernel) -> None:
        require_sound_offsets(kernel)
        require_bounded_work(kernel.ops)
        for op in kernel.ops:
            if mechanism_of(op) is Mechanism.DS or type(op) is ttg.ConvertLayoutOp:
                self._select(op, kernel)
            for diagnostic in access_findings.check_op(op):
                emit(diagnostic)
        _select_copies(kernel)

    def _select(self, op: Operation, kernel: LdsKernel) -> None:
        op.attributes.pop(NOT_ANALYSED, None)
        try:
            for event in kernel.events_of(op):
                views = [location.view for location in event.locations]
                plan = event.plan = self._plan(event, views)
                name = attribute_for(event.direction)
                record_choice(op, plan.count, plan.instruction.mnemonic, plan, name)
                for diagnostic in access_findings.check_alignment(op, plan, views):
                    emit(diagnostic)
                if not self.optimize:  # else the plan is not Triton's
                    for diagnostic in access_findings.check_addresses(op, plan, kernel.target):
                        emit(diagnostic)
        except LayoutError as error:
            op.attributes[NOT_ANALYSED] = StringAttr(str(error))
            emit(access_findings.unreachable_elements(op, error))

    def _plan(self, event: LdsEvent, views: Sequence[View]) -> Plan:
        if self.optimize:
            from gfxlds.selection.optimize import select_best

            return select_best(event.access, views, event.target, self.transposed_loads)
        if event.staging:
            return select_plain(event.access, event.target)
        return select(event.access, event.target, self.transposed_loads)


def _select_copies(kernel: LdsKernel) -> None:
    """Select the instructions of copies, mbarrier ops and other special LDS accesses.

    Also record on each wait how many copy instructions it leaves in flight.
    """
    selector = _CopySelector(kernel)
    reachable = set(kernel.lds_ops)
    for op in kernel.all_lds_ops:
        if mechanism_of(op) in selector.rules:
            for diagnostic in selector.select(op):
                if op in reachable:
                    emit(diagnostic)
    # A wait in a loop counts copies that come after it in the text.
    waits.record_wait_counts(kernel.all_lds_ops, kernel.target)


class _CopySelector:
    """Selects and checks the instructions of LDS ops other than plain loads and stores."""

    def __init__(self, kernel: LdsKernel) -> None:
        self.kernel, self.target = kernel, kernel.target
        self.contiguity = AxisInfoAnalysis()
        self.rules: dict[Mechanism | None, Callable[[Any], Iterable[Finding]]] = {
            Mechanism.TDM: self._select_tdm,
            Mechanism.ASYNC: self._select_async,
            Mechanism.INDEXED: self._select_indexed,
            Mechanism.PACKED: self._select_repack,
            Mechanism.MBARRIER: self._select_mbarrier,
        }

    def select(self, op: Operation) -> list[Diagnostic]:
        for stale in (NOT_ANALYSED, ISSUES):
            op.attributes.pop(stale, None)
        try:
            problems = list(dict.fromkeys(self.rules[mechanism_of(op)](op)))
        except LayoutError as error:
            op.attributes[NOT_ANALYSED] = StringAttr(str(error))
            return [access_findings.unreachable_elements(op, error)]
        if error := first_error(problems):
            op.attributes[NOT_ANALYSED] = StringAttr(error.message)
        position = position_of(op)
        return [
            Diagnostic(problem.severity, problem.code, problem.message, position, problem.fix)
            for problem in problems
        ]

    def _select_mbarrier(self, op: Operation) -> Iterator[Finding]:
        (event,) = self.kernel.events_of(op)
        record_choice(op, 1, dict(self.target.mbarrier_mnemonics)[event.kind])
        if isinstance(op, amdg.InitBarrierOp) and op.count.value.data > MAX_ARRIVALS:
            message = f"an mbarrier counts at most {MAX_ARRIVALS} arrivals"
            yield Finding("barrier-count", message, "let each thread arrive with a smaller count")

    def _select_tdm(self, op: copies.TdmOp) -> list[Finding]:
        members = copies.tdm_members(op)
        problems: list[Finding] = []
        for member in members:
            copy, described = member.copy, member.descriptor.type.encoding
            is_offset = copy.memdesc.is_subslice and self._may_be_offset(member.memdesc)
            problems += tdm_checks.tdm_problems(copy, is_offset)
            encoding = described.data if isinstance(described, SharedEncodingAttr) else None
            if encoding or self.target.triton.descriptors_need_layouts:
                problems += tdm_checks.descriptor_problems(encoding, copy)
        if isinstance(op, amdg.AsyncTDMFusedCopyGlobalToLocalOp):
            problems += tdm_checks.fusion_problems([member.copy for member in members])
            if len({member.memdesc for member in members}) < len(members):
                message = "two of these fused copies write one buffer, in no fixed order"
                problems.append(Finding("tdm-fusion", message, "give each its own", "warning"))
        if first_error(problems):
            count = split_as_triton(members[0].copy).count
        else:
            plans = [plan_tdm(member.copy) for member in members]
            count = max(plan.count for plan in plans)
            signals = copies.signalled_barrier(op) is not None
            for plan in plans:
                problems += tdm_checks.plan_problems(plan, signals, self.target)
        record_choice(op, count, members[0].copy.mnemonic)
        return problems

    def _may_be_offset(self, memdesc: SSAValue) -> bool:
        """Return whether a subslice may start after the first element of its buffer.

        This is assumed if the buffer is unknown, as it is for a function argument.
        """
        locations = locations_of(memdesc, self.kernel.evaluator)
        return any(location.view.origin or not location.allocation for location in locations)

    def _select_async(self, op: Operation) -> Sequence[Finding]:
        if isinstance(op, amdg.BufferLoadToLocalOp) and self.target.async_copy != "direct":
            message = f"{self.target.name} has no buffer load to LDS"
            return [Finding("unsupported-op", message, "use async_copy.global_to_shared, or TDM")]
        copy = replace(copies.async_copy(op), contiguity=copies.contiguity_of(op, self.contiguity))
        if copy.memdesc.is_subslice:
            copy = replace(copy, is_offset=self._may_be_offset(sides_of(op)[1]))
        hint = max([1, *integers_in(op.properties.get("contiguity"))])
        problems = [
            self._blame_mask(op, copy, problem) for problem in async_problems(copy, self.target)
        ]
        if not first_error(problems):
            problems += hint_problems(copy, hint, self.target)
        if not first_error(problems):
            chosen = plan_async(copy, self.target)
            record_choice(op, chosen.count, chosen.mnemonic, chosen.plan)
            if chosen.direct:
                problems += chosen.direct.overheads(copy.is_buffer, bool(copies.fill_value(op)))
            if copies.loses_other(op):
                message = f"{self.target.triton} does not write this load's `other` to LDS"
                fix = "leave out `other`, which gives zeros, or use `global_load_to_shared`"
                problems.append(Finding("direct-load-other", message, fix, "warning"))
        return problems

    def _blame_mask(self, op: Operation, copy: AsyncCopy, problem: Finding) -> Finding:
        """Reword the finding about a copy that is too narrow, if its mask alone is the cause."""
        if problem.code != "async-copy-narrow":
            return problem
        unmasked = replace(copy, contiguity=copies.contiguity_of(op, self.contiguity, False))
        if any(other.code == problem.code for other in async_problems(unmasked, self.target)):
            return problem
        size = copy.memdesc.element_bytes
        return Finding(
            problem.code,
            f"the mask limits this copy to {copy.contiguity * size} bytes a lane, which is too "
            f"narrow; its pointers would allow {unmasked.contiguity * size}",
            f"make the mask's bound a multiple of {unmasked.contiguity} elements, "
            "or load the ragged tail through registers",
        )

    def _select_indexed(self, op: copies.IndexedOp) -> Iterator[Finding]:
        record_choice(op, copies.indexed_plan(op).count, copies.indexed_mnemonic(op, self.target))
        return indexed_problems(memdesc_of(op.operands[0]))

    def _select_repack(self, op: Operation) -> Iterator[Finding]:
        plan = copies.repack_plan(op, self.target)
        if isinstance(plan, Rejection):
            yield Finding(
                "fp4-repack-layout",
                f"only {plan.mnemonic} can repack 4-bit numbers, and {plan.reason}",
                "make the packed dimension contiguous in LDS, 8 bytes at a time, "
                "and load into a dot operand with k_width=16",
            )
            return
        record_choice(op, plan.count, plan.instruction.mnemonic, plan)
        views = [location.view for location in self.kernel.events_of(op)[0].locations]
        for diagnostic in access_findings.check_alignment(op, plan, views):
            emit(diagnostic)
