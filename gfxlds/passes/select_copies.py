"""The part of select-lds-instructions for copies, waits, mbarriers and indexed accesses."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from xdsl.dialects.builtin import StringAttr, i32
from xdsl.ir import Operation, SSAValue

from gfxlds.analysis import access_findings, choices, copies, waits
from gfxlds.analysis.contiguity import Contiguity
from gfxlds.analysis.first_iteration import FirstIteration
from gfxlds.analysis.routes import memdesc_of, pointees_of
from gfxlds.diagnostics import Diagnostic, emit
from gfxlds.dialects import amdg, ttg
from gfxlds.dialects.attributes import integer_attr
from gfxlds.dialects.common import position_of
from gfxlds.dialects.encodings import SharedEncodingAttr
from gfxlds.dialects.gfx1250.lanes import MAX_ARRIVALS
from gfxlds.layout.linear import LayoutError
from gfxlds.selection.plan import Rejection
from gfxlds.target import Target
from gfxlds.transfer import tdm_checks
from gfxlds.transfer.indexed import indexed_problems
from gfxlds.transfer.lanes import async_problems, plan_async
from gfxlds.transfer.problem import Problem, first_error
from gfxlds.transfer.tdm import plan_tdm, split_as_triton


def select_copies(ops: Iterable[Operation], first: FirstIteration, target: Target) -> None:
    """Record what each op becomes, and emit what is wrong with it."""
    selector = _Selector(first, target)
    pending: list[copies.WaitOp] = []
    for op in ops:
        if isinstance(op, copies.WaitOp):
            pending.append(op)
        elif op.name in _NAMES:
            selector.select(op)
    # A wait in a loop counts copies that come after it in the text.
    for wait in pending:
        selector.count(wait)


_NAMES = frozenset(
    kind.name
    for kind in (
        *(copies.TdmOp | copies.AsyncOp | copies.IndexedOp | copies.BarrierOp).__args__,
        amdg.LocalLoadPackedTransposedOp,
        amdg.BufferLoadToLocalOp,
    )
)


class _Selector:
    def __init__(self, first: FirstIteration, target: Target) -> None:
        self.first, self.target, self.contiguity = first, target, Contiguity()
        self.tensor_counts: dict[Operation, int] = {}
        self.async_counts: dict[Operation, int] = {}

    def select(self, op: Operation) -> None:
        for stale in (choices.NOT_ANALYSED, choices.ISSUES):
            op.attributes.pop(stale, None)
        try:
            problems = list(dict.fromkeys(self._choose(op)))
        except LayoutError as error:
            op.attributes[choices.NOT_ANALYSED] = StringAttr(str(error))
            emit(access_findings.unreachable(op, error))
            return
        if error := first_error(problems):
            op.attributes[choices.NOT_ANALYSED] = StringAttr(error.message)
        for each in problems:
            emit(Diagnostic(each.severity, each.code, each.message, position_of(op), each.fix))

    def _choose(self, op: Operation) -> Iterator[Problem]:
        if isinstance(op, copies.TdmOp):
            yield from self._tdm(op)
        elif isinstance(op, copies.AsyncOp):
            yield from self._async(op)
        elif isinstance(op, copies.IndexedOp):
            yield from self._indexed(op)
        elif isinstance(op, amdg.LocalLoadPackedTransposedOp):
            yield from self._repack(op)
        elif isinstance(op, copies.BarrierOp):
            choices.record(op, 1, copies.BARRIER_MNEMONICS[type(op)])
            if isinstance(op, amdg.InitBarrierOp) and op.count.value.data > MAX_ARRIVALS:
                message = f"an mbarrier counts at most {MAX_ARRIVALS} arrivals"
                yield Problem(
                    "barrier-count", message, "let each thread arrive with a smaller count"
                )
        else:
            message = f"{self.target.name} has no buffer load to LDS"
            yield Problem("unsupported-op", message, "use async_copy.global_to_shared, or TDM")

    def _tdm(self, op: copies.TdmOp) -> list[Problem]:
        members = copies.tdm_members(op)
        problems: list[Problem] = []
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
                problems.append(Problem("tdm-fusion", message, "give each its own", "warning"))
        if first_error(problems):
            count = split_as_triton(members[0].copy).count
        else:
            plans = [plan_tdm(member.copy) for member in members]
            count, signals = max(plan.count for plan in plans), copies.signalled_barrier(op)
            for plan in plans:
                problems += tdm_checks.plan_problems(plan, signals is not None, self.target)
        self.tensor_counts[op] = count
        choices.record(op, count, members[0].copy.mnemonic)
        return problems

    def _may_be_offset(self, memdesc: SSAValue) -> bool:
        """A subslice that comes from outside the module may be any."""
        pointees = pointees_of(memdesc, self.first)
        return any(each.view.origin or not each.allocation for each in pointees)

    def _async(self, op: copies.AsyncOp) -> Sequence[Problem]:
        copy = replace(copies.async_copy(op), contiguity=copies.contiguity_of(op, self.contiguity))
        problems = async_problems(copy, self.target)
        if not first_error(problems):
            chosen = plan_async(copy, self.target)
            choices.record(op, chosen.count, chosen.mnemonic, chosen.plan)
            # A warp that only repeats another may skip the copy, so no wait can count on it.
            self.async_counts[op] = 0 if copy.idle_bits("warp") else chosen.count
        return problems

    def _indexed(self, op: copies.IndexedOp) -> Iterator[Problem]:
        choices.record(op, copies.indexed_plan(op).count, copies.indexed_mnemonic(op, self.target))
        return indexed_problems(memdesc_of(op.operands[0]))

    def _repack(self, op: amdg.LocalLoadPackedTransposedOp) -> Iterator[Problem]:
        plan = copies.repack_plan(op, self.target)
        if isinstance(plan, Rejection):
            yield Problem(
                "fp4-repack-layout",
                f"only {plan.mnemonic} can repack 4-bit numbers, and {plan.reason}",
                "make the packed dimension contiguous in LDS, 8 bytes at a time, "
                "and load into a WMMA operand with k_width=16",
            )
            return
        choices.record(op, plan.count, plan.instruction.mnemonic, plan)
        views = [pointee.view for pointee in pointees_of(op.src, self.first)]
        for diagnostic in access_findings.of_plan(op, plan, views):
            emit(diagnostic)

    def count(self, wait: copies.WaitOp) -> None:
        count = min(max(self._outstanding(wait), 0), self.target.max_wait_count)
        wait.attributes[choices.OUTSTANDING] = integer_attr(count, i32)

    def _outstanding(self, wait: copies.WaitOp) -> int:
        match wait:
            case amdg.AsyncWaitOp():
                return wait.num_inst.value.data
            case amdg.AsyncTDMIntrinsicWaitOp():
                return wait.count.value.data
            case amdg.AsyncTDMWaitOp():
                counts, is_unit = self.tensor_counts, self.tensor_counts.__contains__
                units = wait.num.value.data
            case ttg.AsyncWaitOp():
                counts, is_unit = self.async_counts, _is_commit
                # The oldest group that may be pending began at the commit before its own.
                units = wait.num.value.data + 1
        if wait.operands:
            return waits.after_tokens(wait, tuple(wait.operands), counts)
        return waits.after_last(wait, units, counts, is_unit, self.target.max_wait_count)


def _is_commit(op: Operation) -> bool:
    return op.name == "ttg.async_commit_group"
