"""Builds the steps of a trace that follow from an op alone, whatever its operands' values."""

from __future__ import annotations

from collections.abc import Iterator
from typing import cast

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Operation, SSAValue

from gfxlds.analysis.ir import flow
from gfxlds.analysis.ir.decisions import (
    INSERTED,
    is_dropped,
    offsets_of,
    outstanding,
    recorded_size_bytes,
)
from gfxlds.analysis.ir.memdesc import allocated_bytes, buffer_offsets, memdesc_of
from gfxlds.analysis.ir.warp_roles import is_stage
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.membar.barriers import drains, fences_of, has_pingpong_barrier
from gfxlds.analysis.races.happens_before.trace import (
    BarrierStep,
    ClusterArrive,
    ClusterWait,
    Commit,
    Consume,
    MemoryAccess,
    Mode,
    Queue,
    Reserve,
    Step,
    Wait,
)
from gfxlds.analysis.triton.events import LdsEvent
from gfxlds.analysis.triton.wait_counts import WaitCounts, stated_count
from gfxlds.dialects import amdg, scf, tt, ttg
from gfxlds.dialects.common import num_warps
from gfxlds.dialects.effects import effects_of
from gfxlds.dialects.intrinsics import GpuBarrierOp, SBarrierOp
from gfxlds.dialects.traits import MovesBits, is_a, must_be_kept
from gfxlds.layout import gf2
from gfxlds.layout.footprint import Coset, Footprint
from gfxlds.layout.memdesc import View
from gfxlds.scratch import ScratchAccess
from gfxlds.selection.access import Access
from gfxlds.target import Target

MODES = {"read": Mode.READ, "write": Mode.WRITE, "init": Mode.WRITE}
"""Whether each kind of LDS effect reads or writes. Any kind not listed is atomic."""
MBARRIER_BYTES = 8
_QUEUES_OF_COUNTER = {"async": (Queue.ASYNC_LOAD, Queue.ASYNC_STORE), "tensor": (Queue.TENSOR,)}
_GLOBAL_FENCES = 0b110
"""The bits of a `ttg.barrier`'s address spaces that stand for global reads and writes."""
SpecializeBoundary = ttg.WarpSpecializeOp | ttg.WarpYieldOp | ttg.WarpReturnOp
_FencedInEveryWarp = (
    tt.AtomicLoadOp | tt.AtomicStoreOp | amdg.BufferAtomicRMWOp | amdg.BufferAtomicCASOp
)
"""The atomics whose fences every warp executes. The others' are in the warps that take part."""


def orders_global_stores(op: Operation, target: Target) -> bool:
    """Return whether, after the barriers of `op`, each warp sees the others' earlier global stores.

    `op` is a barrier, an op with barriers inside, or the start or end of a `warp_specialize`. An
    mbarrier is not a barrier in this sense: an arrive does not wait for global stores.
    """
    if target.barriers_order_global_stores:
        return not isinstance(op, amdg.CondBarrierOp)  # not relied on, as some warps skip it
    if isinstance(op, ttg.BarrierOp):
        return bool(op.addrSpace.value.data & _GLOBAL_FENCES)
    if isinstance(op, _FencedInEveryWarp):
        _, acquires = fences_of(op)
        return acquires  # a release waits for the stores only after its barrier
    return isinstance(op, GpuBarrierOp | SpecializeBoundary)


class StepMaker:
    """Builds the race check's trace steps for a kernel's ops.

    LDS allocation and instruction selection must have run.
    """

    def __init__(self, kernel: LdsKernel) -> None:
        self.kernel, self.counts = kernel, WaitCounts(kernel.all_lds_ops, kernel.target)
        self._cosets: dict[Access, Coset] = {}
        self._footprints: dict[object, Footprint] = {}

    def fixed(self, op: Operation, frame_bytes: int) -> list[Step]:
        """Return the trace steps of an op, if they do not depend on its operands' values.

        That holds for waits, barriers, allocations and accesses to scratch. For any other op the
        list is empty. The start of a `warp_specialize`, and the terminator of each of its regions,
        have the steps that come before the `Fork` and the `Join`.
        """
        if isinstance(op, ttg.LocalAllocOp):
            return [] if is_dropped(op) else [_reserve(op, frame_bytes)]
        events = self.kernel.events_of(op) if effects_of(type(op)) else []
        kind = events[0].kind if events else None
        if kind == "wait":
            return [self._wait(events[0])]
        if kind == "commit":
            return [Commit(op)] if self.kernel.target.marks_commits else []
        if kind == "barrier":
            inserted = op.attributes.get(INSERTED)
            cause = inserted.data if isinstance(inserted, StringAttr) else "written"
            return self.barrier(op, drains(op), cause)
        if isinstance(op, amdg.ClusterBarrierArriveOp):
            return [ClusterArrive(op)]
        if isinstance(op, amdg.ClusterBarrierWaitOp):
            return [ClusterWait(op)]
        if isinstance(op, amdg.MemoryCounterWaitOp):
            return list(self._counter_waits(op))
        if has_pingpong_barrier(op):
            return self.barrier(op, drains=False, cause="ping-pong")
        fences_before, fences_after = fences_of(op)
        steps = self.barrier(op, cause="ordering") if fences_before else []
        if fences_before and isinstance(op, _FencedInEveryWarp):
            steps.append(_store_wait(op))
        if events and events[-1].scratch:
            steps += self._scratch_steps(events[-1], frame_bytes)
        elif fences_after:
            steps += self.barrier(op, cause="ordering")
        if isinstance(op, SpecializeBoundary):
            steps.append(_store_wait(op))
        return steps

    def barrier(self, op: Operation, drains: bool = True, cause: str = "written") -> list[Step]:
        """Return the step of one of `op`'s barriers, after a wait if it orders global stores."""
        waits = [_store_wait(op)] if orders_global_stores(op, self.kernel.target) else []
        return [*waits, BarrierStep(op, drains, cause)]

    def lanes(
        self, access: Access, view: View, span: tuple[int, int], idle_bits: int = 0
    ) -> Footprint:
        """Return the LDS bytes that each warp touches in an access.

        A warp whose id has any of `idle_bits` set touches none, since it would only move the same
        data as another warp.
        """

        def by_warp() -> list[int]:
            cvt = access.cvt
            if access not in self._cosets:
                steps = cvt.columns("register") + cvt.columns("lane")
                self._cosets[access] = Coset(
                    steps, access.offset_bits, access.element_bits // 8, access.padding
                )
            firsts = enumerate(gf2.images(cvt.columns("warp")))
            coset = self._cosets[access]
            return [
                0 if warp & idle_bits else coset.at(view.bases_bytes, view.origin ^ first)
                for warp, first in firsts
            ]

        key = access, view, span, idle_bits
        return self._footprints.setdefault(key, Footprint(*span, by_warp))

    def _wait(self, event: LdsEvent) -> Wait:
        op, target = event.op, self.kernel.target
        if target.marks_commits and isinstance(op, ttg.AsyncWaitOp):
            groups = max(stated_count(op), 0)
            return Wait(op, (Queue.ASYNC_LOAD,), groups, in_groups=True)
        queues = _QUEUES_OF_COUNTER[cast(str, event.counter)]
        return Wait(op, queues, outstanding(op))

    def _counter_waits(self, op: amdg.MemoryCounterWaitOp) -> Iterator[Step]:
        if op.ds is not None and op.ds.value.data == 0:
            yield Wait(op, (Queue.DS,), 0)
        if op.store is not None and op.store.value.data == 0:
            yield _store_wait(op)
        # Direct loads share their counter with every other load.
        is_direct = self.kernel.target.async_copy == "direct"
        if is_direct and op.load is not None and op.load.value.data == 0:
            yield Wait(op, (Queue.ASYNC_LOAD,), 0)

    def _scratch_steps(self, event: LdsEvent, frame_bytes: int) -> Iterator[Step]:
        op = event.op
        start = frame_bytes + sum(offsets_of(op))
        span = start, start + recorded_size_bytes(op)
        barrier = self.barrier(op, cause="inside")
        for use in event.steps or [ScratchAccess("write")]:
            if use is None:
                yield from barrier
                continue
            footprint = Footprint.span(*span, num_warps(op))
            if use.access:
                view = View((start + use.start_bytes,))
                footprint = self.lanes(use.access, view, span, use.idle_warp_bits)
            yield MemoryAccess(op, Queue.DS, MODES.get(use.kind, Mode.ATOMIC), footprint)


def consumers(kernel: LdsKernel) -> dict[Operation, list[Consume]]:
    """Return, for each op that uses an LDS load's result, trace steps that await it.

    Using the result shows that the load has finished. The map is empty if every barrier of the
    kernel waits for DS accesses anyway, since the steps would then change nothing.
    """
    steps_by_user: dict[Operation, list[Consume]] = {}
    if not any(
        isinstance(op, SBarrierOp | amdg.CondBarrierOp) or (op.regions and is_stage(op))
        for op in kernel.ops
    ):
        return steps_by_user
    for event in kernel.events:
        if event.kind == "read" and event.tensor and not event.counter:
            step = Consume(event.op)
            for user in _consuming_ops(event.tensor):
                steps_by_user.setdefault(user, []).append(step)
    return steps_by_user


def queue_of(event: LdsEvent) -> Queue:
    if event.counter == "async":
        return Queue.ASYNC_STORE if event.kind == "read" else Queue.ASYNC_LOAD
    return Queue.TENSOR if event.counter else Queue.DS


def mbarrier_access(
    op: Operation, address: int, queue: Queue, kind: str, warps: int
) -> MemoryAccess:
    """Return the LDS access that an mbarrier op makes to the mbarrier's own bytes.

    An initialisation is made by one warp only.
    """
    span = address, address + MBARRIER_BYTES
    footprint = Footprint.span(*span, 1 if kind == "init" else warps)
    instructions = 1 if queue is Queue.ASYNC_LOAD else 0
    return MemoryAccess(op, queue, MODES.get(kind, Mode.ATOMIC), footprint, instructions)


def _store_wait(op: Operation) -> Wait:
    return Wait(op, (Queue.GLOBAL_STORE,), 0)


def _consuming_ops(tensor: SSAValue) -> Iterator[Operation]:
    """Yield the ops that must wait for a loaded tensor's data.

    An op that only rearranges the data may compile to nothing, so its users are yielded instead.
    """
    values = [tensor]
    for value in values:
        for use in value.uses:
            user, parent = use.operation, use.operation.parent_op()
            if is_a(user, MovesBits) and not recorded_size_bytes(user):
                values += user.results
            elif isinstance(user, scf.YieldOp) and isinstance(parent, scf.ExecuteRegionOp):
                values.append(parent.results[use.index])
            elif not flow.only_carries(user) and (
                must_be_kept(user) or any(result.first_use for result in user.results)
            ):
                yield user


def _reserve(alloc: ttg.LocalAllocOp, frame_bytes: int) -> Reserve:
    memdesc = memdesc_of(alloc.result)
    size = max(allocated_bytes(alloc), memdesc.needed_bytes)
    spans = (range(frame_bytes + at, frame_bytes + at + size) for at in buffer_offsets(alloc))
    is_ring = len(memdesc.shape) > memdesc.encoding.rank
    slot_bytes = memdesc.byte_offset(memdesc.slot_elements) if is_ring else 0
    return Reserve(alloc, tuple(spans), slot_bytes)
