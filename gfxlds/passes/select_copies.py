"""The part of select-lds-instructions for copies, waits, mbarriers and indexed accesses."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from xdsl.dialects.builtin import StringAttr, i32
from xdsl.ir import Operation, SSAValue

from gfxlds.analysis.findings import access_findings
from gfxlds.analysis.ir import choices
from gfxlds.analysis.ir.points_to import locations_of, memdesc_of
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.triton import copies
from gfxlds.analysis.triton import wait_counts as waits
from gfxlds.analysis.triton.axis_info import Contiguity
from gfxlds.analysis.triton.axis_info_rules import integers
from gfxlds.dialects import amdg
from gfxlds.dialects.attributes import integer_attr
from gfxlds.dialects.common import position_of
from gfxlds.dialects.effects import Mechanism, mechanism_of, sides_of
from gfxlds.dialects.encodings import SharedEncodingAttr
from gfxlds.layout.linear import LayoutError
from gfxlds.selection.plan import Rejection
from gfxlds.support.diagnostics import Diagnostic, emit
from gfxlds.target.copies import MAX_ARRIVALS
from gfxlds.transfer import Finding, first_error, tdm_checks
from gfxlds.transfer.async_copy import AsyncCopy, async_problems, hint_problems, plan_async
from gfxlds.transfer.indexed import indexed_problems
from gfxlds.transfer.tdm import plan_tdm, split_as_triton


def select_copies(kernel: LdsKernel) -> None:
    """Record what each op becomes, and emit what is wrong with it."""
    selector, reachable = _Selector(kernel), set(kernel.lds_ops)
    for op in kernel.all_lds_ops:
        if mechanism_of(op) in selector.rules:
            found = selector.select(op)
            for diagnostic in found if op in reachable else ():
                emit(diagnostic)
    # A wait in a loop counts copies that come after it in the text.
    counts = waits.WaitCounts(kernel.all_lds_ops, kernel.target)
    for op in kernel.all_lds_ops:
        if isinstance(op, copies.WaitOp):
            op.attributes[choices.OUTSTANDING] = integer_attr(counts.outstanding(op), i32)


class _Selector:
    def __init__(self, kernel: LdsKernel) -> None:
        self.kernel, self.target, self.contiguity = kernel, kernel.target, Contiguity()
        self.rules: dict[Mechanism | None, Callable[[Any], Iterable[Finding]]] = {
            Mechanism.TDM: self._tdm,
            Mechanism.ASYNC: self._async,
            Mechanism.INDEXED: self._indexed,
            Mechanism.PACKED: self._repack,
            Mechanism.MBARRIER: self._mbarrier,
        }

    def select(self, op: Operation) -> list[Diagnostic]:
        for stale in (choices.NOT_ANALYSED, choices.ISSUES):
            op.attributes.pop(stale, None)
        try:
            problems = list(dict.fromkeys(self.rules[mechanism_of(op)](op)))
        except LayoutError as error:
            op.attributes[choices.NOT_ANALYSED] = StringAttr(str(error))
            return [access_findings.unreachable(op, error)]
        if error := first_error(problems):
            op.attributes[choices.NOT_ANALYSED] = StringAttr(error.message)
        return [
            Diagnostic(
                problem.severity, problem.code, problem.message, position_of(op), problem.fix
            )
            for problem in problems
        ]

    def _mbarrier(self, op: Operation) -> Iterator[Finding]:
        (event,) = self.kernel.events_of(op)
        choices.record(op, 1, dict(self.target.mbarrier_mnemonics)[event.kind])
        if isinstance(op, amdg.InitBarrierOp) and op.count.value.data > MAX_ARRIVALS:
            message = f"an mbarrier counts at most {MAX_ARRIVALS} arrivals"
            yield Finding("barrier-count", message, "let each thread arrive with a smaller count")

    def _tdm(self, op: copies.TdmOp) -> list[Finding]:
        members = copies.tdm_members(op)
        problems: list[Finding] = []
        for member in members:
            copy, described = member.copy, member.descriptor.type.encoding
            is_offset = copy.memdesc.is_subslice and self._may_be_offset(member.memdesc)
            problems += tdm_checks.tdm_problems(copy, is_offset)
            encoding = described.data if isinstance(described, SharedEncodingAttr) else None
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
            count, signals = max(plan.count for plan in plans), copies.signalled_barrier(op)
            for plan in plans:
                problems += tdm_checks.plan_problems(plan, signals is not None, self.target)
        choices.record(op, count, members[0].copy.mnemonic)
        return problems

    def _may_be_offset(self, memdesc: SSAValue) -> bool:
        """A subslice that comes from outside the module may be any."""
        locations = locations_of(memdesc, self.kernel.first)
        return any(each.view.origin or not each.allocation for each in locations)

    def _async(self, op: Operation) -> Sequence[Finding]:
        if isinstance(op, amdg.BufferLoadToLocalOp) and self.target.async_copy != "direct":
            message = f"{self.target.name} has no buffer load to LDS"
            return [Finding("unsupported-op", message, "use async_copy.global_to_shared, or TDM")]
        copy = replace(copies.async_copy(op), contiguity=copies.contiguity_of(op, self.contiguity))
        if copy.memdesc.is_subslice:
            copy = replace(copy, is_offset=self._may_be_offset(sides_of(op)[1]))
        hint = max([1, *integers(op.properties.get("contiguity"))])
        problems = [self._blaming_mask(op, copy, p) for p in async_problems(copy, self.target)]
        problems += () if first_error(problems) else hint_problems(copy, hint, self.target)
        if not first_error(problems):
            chosen = plan_async(copy, self.target)
            choices.record(op, chosen.count, chosen.mnemonic, chosen.plan)
            if chosen.direct:
                problems += chosen.direct.overheads(copy.is_buffer, bool(copies.fill_value(op)))
        return problems

    def _blaming_mask(self, op: Operation, copy: AsyncCopy, problem: Finding) -> Finding:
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

    def _indexed(self, op: copies.IndexedOp) -> Iterator[Finding]:
        choices.record(op, copies.indexed_plan(op).count, copies.indexed_mnemonic(op, self.target))
        return indexed_problems(memdesc_of(op.operands[0]))

    def _repack(self, op: Operation) -> Iterator[Finding]:
        plan = copies.repack_plan(op, self.target)
        if isinstance(plan, Rejection):
            yield Finding(
                "fp4-repack-layout",
                f"only {plan.mnemonic} can repack 4-bit numbers, and {plan.reason}",
                "make the packed dimension contiguous in LDS, 8 bytes at a time, "
                "and load into a dot operand with k_width=16",
            )
            return
        choices.record(op, plan.count, plan.instruction.mnemonic, plan)
        views = [location.view for location in self.kernel.events_of(op)[0].locations]
        for diagnostic in access_findings.of_plan(op, plan, views):
            emit(diagnostic)
