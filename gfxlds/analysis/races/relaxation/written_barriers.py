"""Finds the barriers that the kernel's author wrote, and that can be deleted.

Triton places its own barriers around the written ones. So a written barrier is needless if the
kernel without it, with Triton's barriers placed afresh, is still proved.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence

from msgspec import Struct
from xdsl.ir import Operation

from gfxlds.analysis.ir.control_flow import Loop
from gfxlds.analysis.ir.decisions import INSERTED
from gfxlds.analysis.ir.warp_roles import is_stage
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.membar.barriers import LOCAL_FENCE, Barriers, drains
from gfxlds.analysis.membar.counts import barriers_by_loop
from gfxlds.analysis.membar.membar import place_barriers
from gfxlds.analysis.races.calls import call_text, is_from_jit, place_of
from gfxlds.analysis.races.happens_before.trace import BarrierStep, Consume, SetActiveWarps, Step
from gfxlds.analysis.races.relaxation.global_order import ordering_barriers
from gfxlds.analysis.races.relaxation.variants import Changes, Variants
from gfxlds.dialects import amdg, ttg
from gfxlds.dialects.common import num_warps, position_of, source_of
from gfxlds.dialects.intrinsics import SBarrierOp, SchedBarrierOp, SchedGroupBarrierOp, SetPrioOp
from gfxlds.support.diagnostics import Diagnostic
from gfxlds.support.phrases import counted

_MAX_SINGLE_TRIALS = 16
"""The most calls that are tried one by one. Each trial takes as long as the whole race check."""
_SCHEDULING = (amdg.CondBarrierOp, SBarrierOp, SetPrioOp, SchedBarrierOp, SchedGroupBarrierOp)
_PLACED = ("hazard", "wait")
"""The causes of the barriers that move when a written one is deleted."""

BarrierCall = tuple[Operation, ...]
"""The barrier ops that one call in the source makes, as in a helper or an unrolled loop."""


class Deletion(Struct, frozen=True):
    """Some written barriers that can all be deleted, and what that saves."""

    calls: Sequence[BarrierCall]
    placed: Barriers
    """The barriers of the kernel without them."""
    before: Counter[Loop | None]
    """The number of barriers in one iteration of each loop, and outside all loops."""
    after: Counter[Loop | None]

    @property
    def ops(self) -> set[Operation]:
        return {op for call in self.calls for op in call}


def written_barriers(barriers: Barriers) -> list[BarrierCall]:
    """Return the calls by which the author asks for a barrier."""
    calls: dict[Hashable, dict[Operation, None]] = defaultdict(dict)
    for op in (barrier.op for barrier in barriers.all if barrier.cause == "written"):
        if INSERTED in op.attributes:  # Triton's barriers can no longer be placed afresh
            return []
        is_local = isinstance(op, ttg.BarrierOp) and op.addrSpace.value.data == LOCAL_FENCE
        if drains(op) and not (is_local and is_from_jit(op)):  # Triton's schedules add those
            source = source_of(op)
            calls[(source.file, source.line, source.column) if source.file else op][op] = None
    return [tuple(ops) for ops in calls.values()]


def delete_barriers(kernel: LdsKernel, barriers: Barriers, variants: Variants) -> Deletion | None:
    """Delete from `variants` the written barriers that can go, if the kernel then has fewer."""
    calls = written_barriers(barriers)
    if not calls or _has_schedule(kernel, variants):
        return None
    ordering = ordering_barriers(kernel, [barrier.op for barrier in barriers.all])
    calls = [call for call in calls if ordering.isdisjoint(call)]
    before = barriers_by_loop(kernel, barriers)

    def attempt(chosen: Sequence[BarrierCall]) -> Deletion | None:
        placed = place_barriers(kernel, without={op for call in chosen for op in call})
        deletion = Deletion(chosen, placed, before, barriers_by_loop(kernel, placed))
        # One of Triton's barriers that disappears may have ordered global memory too.
        keeps_order = ordering <= {barrier.op for barrier in placed.all}
        is_no_worse = keeps_order and deletion.after <= before
        return deletion if is_no_worse and variants.try_afresh(changes(deletion), False) else None

    def changes(deletion: Deletion) -> Changes:
        return _moved_barriers(variants, deletion.ops, deletion.placed)

    best = attempt(calls) if calls else None
    if not best and len(calls) > 1:
        calls.sort(key=lambda call: -sum(map(kernel.executions, call)))
        for call in calls[:_MAX_SINGLE_TRIALS]:
            best = attempt([*(best.calls if best else ()), call]) or best
    return best if best and best.after < before and variants.try_afresh(changes(best)) else None


def _has_schedule(kernel: LdsKernel, variants: Variants) -> bool:
    """Return whether barriers may be there to time the warps, or to keep some of them behind."""
    if any(isinstance(op, _SCHEDULING) or (op.regions and is_stage(op)) for op in kernel.ops):
        return True
    for edge in variants.edges:
        is_for_some = False
        for step in edge.steps:
            if type(step) is SetActiveWarps:
                is_for_some = step.warps.bit_count() < num_warps(step.op)
            elif type(step) is BarrierStep and is_for_some:
                return True
    return False


def _moved_barriers(
    variants: Variants, deleted: Collection[Operation], placed: Barriers
) -> Changes:
    """Return the changes that delete some barrier ops, and move Triton's to `placed`."""
    changes: dict[Step, Sequence[Step]] = {}
    started: set[Step] = set()
    for edge in variants.edges:
        previous: Operation | None = None
        for step in edge.steps:
            if step.op in deleted or (type(step) is BarrierStep and step.cause in _PLACED):
                changes[step] = ()
            elif type(step) not in (Consume, SetActiveWarps):
                if step.op is not previous:
                    started.add(step)
                previous = step.op
    for step in started:
        # Only a wait has a barrier after it, and a wait is one step.
        before, after = (
            [BarrierStep(step.op, cause=barrier.cause) for barrier in side.get(step.op, ())]
            for side in (placed.before, placed.after)
        )
        if before or after:
            changes[step] = [*before, *variants.steps_for(step), *after]
    return changes


def deletable_barriers(kernel: LdsKernel, deletion: Deletion) -> Iterator[Diagnostic]:
    """Yield a finding for each call. It is a warning if the call's loop then has fewer barriers."""
    for call in deletion.calls:
        op = max(call, key=kernel.executions)
        loop = kernel.loop_of(op)
        before, after = deletion.before[loop], deletion.after[loop]
        where = "each iteration of its loop" if loop else "the code outside loops"
        is_saved_here = after < before
        if not is_saved_here:
            where, before, after = "the kernel", deletion.before.total(), deletion.after.total()
        others = len(deletion.calls) - 1
        without = f"it and {counted(others, 'other needless one')}" if others else "it"
        message = (
            f"this barrier is needless, as Triton's own barriers are enough: without {without}, "
            f"{where} has {counted(after, 'barrier')}, not {before}"
        )
        text = "`tl.debug_barrier()`" if is_from_jit(op) else call_text(op)
        fix = f"{place_of(op)}: delete {text}"
        severity = "warning" if loop and is_saved_here else "remark"
        yield Diagnostic(severity, "needless-barrier", message, position_of(op), fix)
