"""The verdict on a kernel's loads of what it has stored to global memory."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from xdsl.ir import Operation

from gfxlds.analysis.ir.arrays import read_back_arrays
from gfxlds.analysis.ir.global_accesses import is_plain_store
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.membar.barriers import Barriers
from gfxlds.analysis.races.calls import gluon_barrier, is_from_jit, place_of
from gfxlds.analysis.races.findings import SyncFinding, finding_for, unless_ordered_by
from gfxlds.analysis.races.global_memory.steps import Fence, queue_of_access
from gfxlds.analysis.races.happens_before.faults import Race
from gfxlds.analysis.races.happens_before.trace import Queue
from gfxlds.analysis.races.happens_before.witness import describe
from gfxlds.analysis.races.replay import Run
from gfxlds.analysis.races.search import OutOfBudget
from gfxlds.analysis.symbolic import terms
from gfxlds.analysis.symbolic.inputs import Inputs
from gfxlds.analysis.symbolic.program import Unsupported
from gfxlds.analysis.symbolic.terms import Symbol, Term
from gfxlds.dialects import amdg
from gfxlds.dialects.common import position_of

if TYPE_CHECKING:
    from gfxlds.analysis.races.global_memory.overlap import Overlap

_MAX_WITNESSES = 16
_MAX_SMALL_SIZE = 4096
"""A race counts as one of small sizes only if a size this large rules it out."""
_WAITS = {
    Queue.GLOBAL_STORE: "",
    Queue.TENSOR: "`tdm.async_wait(0)` and ",
    Queue.ASYNC_STORE: "`async_copy.commit_group()`, `async_copy.wait_group(0)` and ",
}
_BETWEEN_PARTITIONS = (
    "an mbarrier orders a store for another partition only if the store has finished before the "
    "arrive: {barrier} waits for plain stores"
)


class GlobalCheck:
    """Proves that no warp of a kernel loads what another may still be storing.

    The results are fields like those of `Synchronisation`. Each of `unknown_ops` may be the wait or
    the barrier that seems to be missing.
    """

    def __init__(
        self,
        kernel: LdsKernel,
        barriers: Barriers,
        inputs: Inputs,
        assumed: Sequence[Term],
        unknown_ops: Sequence[Operation],
    ) -> None:
        self.failures: list[SyncFinding] = []
        self.conditions: list[str] = []
        self.small_faults: list[SyncFinding] = []
        self.warnings: list[SyncFinding] = []
        self.unchecked: dict[Operation, str] = {}
        self._kernel = kernel
        self._fences = [Fence(op, tuple(Queue)) for op in unknown_ops]
        self._witnesses_left = _MAX_WITNESSES
        self._arrays = read_back_arrays(kernel.ops)
        if not self._arrays:
            return
        from gfxlds.analysis.races.global_memory.search import OverlapSearch

        self._search = OverlapSearch(kernel, barriers, inputs, self._arrays, unknown_ops)
        self._search.assumed += assumed
        try:
            self._decide(unknown_ops)
        except OutOfBudget:
            reason = "it has more pairs of global stores and loads than the prover's budget allows"
            self.unchecked[inputs.function] = reason

    def is_proved_without(self, barriers: Collection[tuple[Operation, str]]) -> bool:
        """Return whether a proved kernel stays so without some barriers, named by op and cause."""
        try:
            return not self._arrays or self._search.finds_none_without(barriers)
        except OutOfBudget:
            return False

    def _decide(self, unknown_ops: Sequence[Operation]) -> None:
        search = self._search
        for statement in search.program.statements:
            if isinstance(statement, Unsupported):
                self.unchecked[statement.op] = statement.reason
                return
        while self._record_a_race():
            pass
        if self.failures:
            return
        if unknown_ops:
            caveat = unless_ordered_by(unknown_ops)
            for overlap in search.open_overlaps([]):
                self.unchecked.setdefault(overlap.load.op, f"{caveat}, {_may_race(overlap)}")
        elif search.in_empty_problems:
            self._warn_of_empty_problem(search.in_empty_problems[0])

    def _record_a_race(self) -> bool:
        """Record the next race and return true, or else fill in `unchecked`."""
        blamed = {failure.op for failure in self.failures}
        reasons: dict[Operation, str] = {}
        for overlap in self._search.open_overlaps(self._fences):
            if overlap.load.op in blamed:
                continue
            if found := self._find_race(overlap, self._search.premise()):
                self._record(overlap, *found)
                return True
            reasons.setdefault(overlap.load.op, self._why_unchecked(overlap))
        self.unchecked |= reasons
        return False

    def _record(self, overlap: Overlap, run: Run, race: Race) -> None:
        """Record a race, and rule it out, so that others with the same cause are not reported."""
        fence = self._fix_for(overlap)
        bound = self._least_safe_size(overlap)
        conditions = [f"{bound[0].name} >= {bound[1]}"] if bound else []
        finding = finding_for(run, race, _describe_fix(fence) if fence else None, (), conditions)
        if overlap.pair.is_concurrent and not fence:
            note = _BETWEEN_PARTITIONS.format(barrier=gluon_barrier(finding.op))
            finding = finding.changed(notes=(*finding.diagnostic.notes, note))
        if bound:
            self._search.assumed.append(terms.at_least(*bound))
            self.conditions += conditions
            self.small_faults.append(finding)
        else:
            self.failures.append(finding)
            self._fences += [fence] if fence else []

    def _warn_of_empty_problem(self, overlap: Overlap) -> None:
        if found := self._find_race(overlap, self._search.premise(allows_empty=True)):
            run, race = found
            empty = (size for size in self._search.sizes if not run.witness.arguments[size.name])
            conditions = [f"{size.name} >= 1" for size in empty]
            fix = describe(race, run.trace).fix
            self.warnings.append(finding_for(run, race, fix, (), conditions, "warning"))

    def _find_race(self, overlap: Overlap, premise: Term) -> tuple[Run, Race] | None:
        """Return a run in which an overlap is a race, if one is found within the budget."""
        from gfxlds.analysis.races.global_memory.witnesses import find_race

        self._witnesses_left -= 1
        if self._witnesses_left < 0 or overlap.pair.is_across_workgroups:
            return None
        return find_race(self._search, overlap, premise, self._fences)

    def _why_unchecked(self, overlap: Overlap) -> str:
        if overlap.pair.is_across_workgroups:
            needed = f"{gluon_barrier(overlap.store.op)}, `cluster.arrive()` and `cluster.wait()`"
            return f"{_may_race(overlap)} in another workgroup, which needs {needed} between them"
        if not self._search.is_possible(overlap, overlap.has_same_loaded_indices):
            return f"{_may_race(overlap)}, if two loaded indices lead to one element"
        return f"{_may_race(overlap)}: this could be neither ruled out nor shown with any input"

    def _least_safe_size(self, overlap: Overlap) -> tuple[Symbol, int] | None:
        """Return a size argument, and the value from which on it rules an overlap out."""
        for size in self._search.sizes:

            def is_safe(least: int, size: Symbol = size) -> bool:
                return not self._search.is_possible(overlap, terms.at_least(size, least))

            is_allowed = self._search.can_hold(terms.at_least(size, _MAX_SMALL_SIZE))
            if is_allowed and is_safe(_MAX_SMALL_SIZE):
                values = range(0, _MAX_SMALL_SIZE + size.range.stride, size.range.stride)
                return size, values[bisect_left(values, True, hi=len(values) - 1, key=is_safe)]
        return None

    def _fix_for(self, overlap: Overlap) -> Fence | None:
        """Return a barrier with which the two ops of an overlap are proved not to race."""
        store, load = overlap.store.op, overlap.load.op
        queues = (Queue.GLOBAL_STORE, queue_of_access(store))
        arrivals = [op for op in self._kernel.ops if isinstance(op, amdg.ClusterBarrierArriveOp)]
        candidates = [Fence(op, queues) for op in (load, *arrivals)]
        candidates.append(Fence(store, queues, is_after=True))
        candidates.sort(key=lambda fence: self._kernel.executions(fence.op))
        for fence in candidates:
            if not any(self._search.open_overlaps([*self._fences, fence], only=(store, load))):
                return fence
        return None


def _may_race(overlap: Overlap) -> str:
    return f"it may use global memory that line {position_of(overlap.store.op).line} is writing"


def _describe_fix(fence: Fence) -> str:
    where = "before this store" if is_plain_store(fence.op) else "before this load"
    if fence.is_after:
        where = "after this store"
    elif isinstance(fence.op, amdg.ClusterBarrierArriveOp):
        where = "before `cluster.arrive()`"
    barrier = "`tl.debug_barrier()`" if is_from_jit(fence.op) else gluon_barrier(fence.op)
    return f"{place_of(fence.op)}: add {_WAITS[fence.queues[-1]]}{barrier} {where}"
