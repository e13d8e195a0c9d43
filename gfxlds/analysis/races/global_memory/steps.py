"""The steps of the happens-before model that concern global memory."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from itertools import filterfalse
from typing import NamedTuple

from xdsl.ir import Operation

from gfxlds.analysis.ir.global_accesses import is_copy_from_lds, is_plain_load, is_plain_store
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.membar.barriers import Barriers
from gfxlds.analysis.races.happens_before.steps import SpecializeBoundary
from gfxlds.analysis.races.happens_before.trace import (
    BarrierStep,
    ClusterArrive,
    ClusterWait,
    MemoryAccess,
    Mode,
    Queue,
    Step,
    Wait,
)
from gfxlds.analysis.races.op_steps import Operands, OpSteps
from gfxlds.analysis.symbolic.program import Execute, Program
from gfxlds.analysis.triton import copies
from gfxlds.dialects import amdg


class Fence(NamedTuple):
    """A wait for everything in some queues and then a barrier, added just before or after an op."""

    op: Operation
    queues: tuple[Queue, ...]
    is_after: bool = False
    joins_cluster: bool = False
    """Whether an arrive and a wait at the cluster barrier follow."""

    @property
    def steps(self) -> list[Step]:
        steps: list[Step] = [Wait(self.op, self.queues, 0), BarrierStep(self.op)]
        if self.joins_cluster:
            return [*steps, ClusterArrive(self.op), ClusterWait(self.op)]
        return steps


def queue_of_access(op: Operation) -> Queue:
    """Return the queue in which a global load, store or copy waits to finish."""
    if is_plain_load(op) or is_plain_store(op):
        return Queue.GLOBAL if is_plain_load(op) else Queue.GLOBAL_STORE
    if isinstance(op, copies.TdmOp):
        return Queue.TENSOR
    return Queue.ASYNC_STORE if is_copy_from_lds(op) else Queue.ASYNC_LOAD


class GlobalSteps(OpSteps):
    """A kernel's steps, with every wait for global stores, some `fences`, and some `accesses`.

    The barriers in `without` are left out. Each is named by its op and its cause.
    """

    def __init__(
        self,
        kernel: LdsKernel,
        barriers: Barriers,
        fences: Sequence[Fence] = (),
        accesses: Iterable[MemoryAccess] = (),
        without: Collection[tuple[Operation, str]] = (),
    ) -> None:
        super().__init__(kernel, barriers)
        self._accesses = {access.op: access for access in accesses}
        self._without = without
        self._added: dict[tuple[Operation, bool], list[Step]] = {}
        for fence in fences:
            self._added.setdefault((fence.op, fence.is_after), []).extend(fence.steps)
        self._boundaries = [op for op in kernel.ops if isinstance(op, SpecializeBoundary)]
        others = (*self._accesses, *self._boundaries, *(fence.op for fence in fences))
        self.watched = dict.fromkeys(others, ()) | self.watched
        self._store_wait = Wait(kernel.module, (Queue.GLOBAL_STORE,), 0)

    def has_skew(self, program: Program) -> bool:
        """Return whether some warps may run a barrier behind the others, as in a warp pipeline."""
        placed = (*self._barriers.before.values(), *self._barriers.after.values())
        if any(barrier.half for barriers in placed for barrier in barriers):
            return True
        executions = (s for s in program.statements if isinstance(s, Execute))
        in_some_warps = (s.op for s in executions if s.active.value is None)
        return any(isinstance(op, amdg.CondBarrierOp) for op in self.watched) or any(
            op in self._barriers.after or BarrierStep in map(type, self.ordering_at(op))
            for op in in_some_warps
        )

    def at(self, op: Operation, values: Operands, frame_bytes: int, warps: int) -> Sequence[Step]:
        steps = self._with_store_waits(super().at(op, values, frame_bytes, warps))
        if op in self._boundaries:
            steps.append(self._store_wait)
        if access := self._accesses.get(op):
            # A copy's global side follows its LDS side, and precedes its signal to an mbarrier.
            ends = (n + 1 for n, step in enumerate(steps) if type(step) is MemoryAccess)
            steps.insert(next(ends, len(steps)), access)
        return [*self._added.get((op, False), ()), *steps]

    def _steps_after(self, op: Operation, warps: int) -> Sequence[Step]:
        steps = self._with_store_waits(super()._steps_after(op, warps))
        return [*steps, *self._added.get((op, True), ())]

    def ordering_at(self, op: Operation) -> list[Step]:
        """Return the waits, barriers and copies before an op and in it, whatever its operands."""
        before = self._barriers.before.get(op, ())
        steps: list[Step] = [BarrierStep(barrier.op, cause=barrier.cause) for barrier in before]
        if op in self._stepping:
            ordering = (Wait, BarrierStep, ClusterArrive, ClusterWait)
            steps += (step for step in self.fixed(op, 0) if isinstance(step, ordering))
        if isinstance(op, amdg.InitBarrierOp):
            steps.append(BarrierStep(op, cause="inside"))
        elif isinstance(op, SpecializeBoundary):
            steps += self._store_wait, BarrierStep(op)
        counts = self._maker.counts
        if count := counts.tensor.get(op) or counts.asynchronous.get(op):
            steps.append(MemoryAccess(op, queue_of_access(op), Mode.READ, None, count))
        return [*self._added.get((op, False), ()), *self._with_store_waits(steps)]

    def _with_store_waits(self, steps: Iterable[Step]) -> list[Step]:
        """Leave out the removed barriers, and wait for stores at the others if the chip does."""
        result: list[Step] = []
        for step in filterfalse(self._is_removed, steps):
            if type(step) is BarrierStep and self._kernel.target.barriers_order_global_stores:
                result.append(self._store_wait)
            result.append(step)
        return result

    def _is_removed(self, step: Step) -> bool:
        if type(step) is BarrierStep:
            return (step.op, step.cause) in self._without
        # A written barrier takes its own wait for global stores with it.
        is_store_wait = type(step) is Wait and step.queues == (Queue.GLOBAL_STORE,)
        return is_store_wait and (step.op, "written") in self._without
