"""The steps that follow from an op's text alone, whatever values it is given."""

from __future__ import annotations

from collections.abc import Iterator
from typing import cast

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Operation, SSAValue

from gfxlds.analysis.ir import choices, flow, offsets
from gfxlds.analysis.ir.points_to import allocated_bytes, buffer_offsets, memdesc_of
from gfxlds.analysis.ir.warp_roles import is_stage
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.membar.own import drains, fences_of, meets_halfway
from gfxlds.analysis.races.happens_before.trace import (
    ClusterArrive,
    ClusterWait,
    Commit,
    Consume,
    Meet,
    Mode,
    Queue,
    Reserve,
    Step,
    Touch,
    Wait,
)
from gfxlds.analysis.triton.cfg.effects import has_effect
from gfxlds.analysis.triton.events import LdsEvent
from gfxlds.analysis.triton.wait_counts import WaitCounts, stated_count
from gfxlds.dialects import amdg, rocdl, scf, ttg
from gfxlds.dialects.common import num_warps
from gfxlds.dialects.effects import effects_of
from gfxlds.layout import gf2
from gfxlds.layout.footprint import Coset, Footprint
from gfxlds.layout.memdesc import View
from gfxlds.scratch import ScratchAccess
from gfxlds.selection.access import Access

MODES = {"read": Mode.READ, "write": Mode.WRITE, "init": Mode.WRITE}
"""By the kind of effect. All others are atomic."""
MBARRIER_BYTES = 8
_COUNTED = {"async": (Queue.ASYNC_LOAD, Queue.ASYNC_STORE), "tensor": (Queue.TENSOR,)}
_RENAMING = frozenset(
    """
    tt.trans tt.reshape tt.bitcast tt.broadcast tt.expand_dims tt.join tt.split tt.cat
    arith.bitcast amdg.extract_slice amdg.concat ttg.convert_layout
    """.split()  # noqa: SIM905
)
"""Ops that may need no instruction, and so need not wait for their operands."""


class StepMaker:
    """Allocation and selection must have run."""

    def __init__(self, kernel: LdsKernel) -> None:
        self.kernel, self.counts = kernel, WaitCounts(kernel.all_lds_ops, kernel.target)
        self._cosets: dict[Access, Coset] = {}
        self._footprints: dict[object, Footprint] = {}

    def fixed(self, op: Operation, frame_bytes: int) -> list[Step]:
        """Those of a wait, a barrier, a new buffer or a use of scratch. Others have none."""
        events = self.kernel.events_of(op) if effects_of(type(op)) else []
        if isinstance(op, ttg.LocalAllocOp):
            return [] if offsets.is_dropped(op) else [_reserve(op, frame_bytes)]
        if events and events[0].kind == "wait":
            return [self._wait(events[0])]
        if events and events[0].kind == "commit":
            return [Commit(op)] if self.kernel.target.marks_commits else []
        if events and events[0].kind == "barrier":
            cause = op.attributes.get(choices.INSERTED)
            return [
                Meet(op, drains(op), cause.data if isinstance(cause, StringAttr) else "written")
            ]
        if isinstance(op, amdg.ClusterBarrierArriveOp | amdg.ClusterBarrierWaitOp):
            return [
                ClusterWait(op) if isinstance(op, amdg.ClusterBarrierWaitOp) else ClusterArrive(op)
            ]
        if isinstance(op, amdg.MemoryCounterWaitOp):
            return list(self._counter_waits(op))
        if meets_halfway(op):
            return [Meet(op, False, "ping-pong")]
        inner = (
            list(self._through_scratch(events[-1], frame_bytes))
            if events and events[-1].scratch
            else []
        )
        leads, trails = fences_of(op)
        fence = Meet(op, cause="ordering")
        return [*[fence] * leads, *inner, *[fence] * (trails and not inner)]

    def lanes(
        self, access: Access, view: View, span: tuple[int, int], idle_bits: int = 0
    ) -> Footprint:
        """What each warp touches. One with any of `idle_bits` in its id touches nothing."""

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

        return self._footprints.setdefault(
            (access, view, span, idle_bits), Footprint(*span, by_warp)
        )

    def _wait(self, event: LdsEvent) -> Wait:
        op = event.op
        if self.kernel.target.marks_commits and isinstance(op, ttg.AsyncWaitOp):
            groups = max(stated_count(op), 0)
            fewer = tuple(range(min(groups, self.kernel.target.max_wait_count)))
            return Wait(op, (Queue.ASYNC_LOAD,), groups, fewer, in_groups=True)
        lower = range(
            0 if op.operands else min(stated_count(op), self.kernel.target.max_wait_count)
        )
        stricter = tuple(self.counts.outstanding(op, count) for count in lower)
        return Wait(op, _COUNTED[cast(str, event.counter)], choices.outstanding(op), stricter)

    def _counter_waits(self, op: amdg.MemoryCounterWaitOp) -> Iterator[Step]:
        if op.ds is not None and op.ds.value.data == 0:
            yield Wait(op, (Queue.DS,), 0)
        # Direct loads share their counter with every other load.
        if (
            self.kernel.target.async_copy == "direct"
            and op.load is not None
            and op.load.value.data == 0
        ):
            yield Wait(op, (Queue.ASYNC_LOAD,), 0)

    def _through_scratch(self, event: LdsEvent, frame_bytes: int) -> Iterator[Step]:
        op, start = event.op, frame_bytes + sum(offsets.offsets_of(event.op))
        span, meet = (start, start + offsets.recorded_size_bytes(op)), Meet(op, cause="inside")
        for each in event.steps or [ScratchAccess("write")]:
            if each is None:
                yield meet
                continue
            footprint = Footprint.span(*span, num_warps(op))
            if each.access:
                footprint = self.lanes(each.access, View((start + each.start_bytes,)), span)
            yield Touch(op, Queue.DS, MODES.get(each.kind, Mode.ATOMIC), footprint)


def consumers(kernel: LdsKernel) -> dict[Operation, list[Consume]]:
    """The ops that must wait for the data of a load. It matters only past a bare barrier."""
    found: dict[Operation, list[Consume]] = {}
    if not any(
        isinstance(op, rocdl.SBarrierOp | amdg.CondBarrierOp) or (op.regions and is_stage(op))
        for op in kernel.ops
    ):
        return found
    for event in kernel.events:
        if event.kind == "read" and event.tensor and not event.counter:
            step = Consume(event.op)
            for user in _users(event.tensor):
                found.setdefault(user, []).append(step)
    return found


def queue_of(event: LdsEvent) -> Queue:
    if event.counter == "async":
        return Queue.ASYNC_STORE if event.kind == "read" else Queue.ASYNC_LOAD
    return Queue.TENSOR if event.counter else Queue.DS


def mbarrier_access(op: Operation, address: int, queue: Queue, kind: str, warps: int) -> Touch:
    """One thread initialises an mbarrier."""
    span = address, address + MBARRIER_BYTES
    footprint = Footprint.span(*span, 1 if kind == "init" else warps)
    return Touch(op, queue, MODES.get(kind, Mode.ATOMIC), footprint, int(queue is Queue.ASYNC_LOAD))


def _users(tensor: SSAValue) -> Iterator[Operation]:
    values = [tensor]
    for value in values:
        for use in value.uses:
            user, parent = use.operation, use.operation.parent_op()
            if user.name in _RENAMING and not offsets.recorded_size_bytes(user):
                values += user.results
            elif isinstance(user, scf.YieldOp) and isinstance(parent, scf.ExecuteRegionOp):
                values.append(parent.results[use.index])
            elif not flow.only_carries(user) and (
                has_effect(user) or any(r.first_use for r in user.results)
            ):
                yield user


def _reserve(alloc: ttg.LocalAllocOp, frame_bytes: int) -> Reserve:
    memdesc = memdesc_of(alloc.result)
    size = max(allocated_bytes(alloc), memdesc.needed_bytes)
    spans = (range(frame_bytes + at, frame_bytes + at + size) for at in buffer_offsets(alloc))
    is_ring = len(memdesc.shape) > memdesc.encoding.rank
    return Reserve(alloc, tuple(spans), memdesc.byte_offset(memdesc.slot_elements) * is_ring)
