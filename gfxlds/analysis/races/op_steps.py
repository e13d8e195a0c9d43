"""The trace steps that each op adds, given the buffers, predicates and phases that it has."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple, cast

from msgspec import Struct
from xdsl.dialects.builtin import TensorType
from xdsl.ir import BlockArgument, Operation, Region, SSAValue

from gfxlds.analysis.ir.call_graph import enclosing_ops
from gfxlds.analysis.ir.decisions import is_dropped, why_not_analysed
from gfxlds.analysis.ir.memdesc import allocated_view, memdesc_of, ring_size, through_view
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.membar.barriers import Barrier, Barriers, fences_of, has_pingpong_barrier
from gfxlds.analysis.races.happens_before.schedule import Subsets
from gfxlds.analysis.races.happens_before.steps import (
    MODES,
    StepMaker,
    consumers,
    mbarrier_access,
    queue_of,
)
from gfxlds.analysis.races.happens_before.trace import (
    Arrive,
    BarrierStep,
    Init,
    MemoryAccess,
    Mode,
    Poll,
    Queue,
    SetActiveWarps,
    Step,
    Wait,
)
from gfxlds.analysis.symbolic.terms import Term
from gfxlds.analysis.triton import copies
from gfxlds.analysis.triton.events import LdsEvent
from gfxlds.dialects import amdg, tt, ttg
from gfxlds.dialects.common import num_warps
from gfxlds.dialects.effects import Mechanism, effects_of, mechanism_of
from gfxlds.dialects.ttg.specialization import WarpSpecializePartitionsOp
from gfxlds.layout import gf2
from gfxlds.layout.footprint import Coset, Footprint, view_bytes, view_span
from gfxlds.layout.memdesc import View
from gfxlds.support.structs import replace
from gfxlds.transfer.tdm import TdmCopy, plan_tdm

_ORDERING_OPS = (amdg.ClusterBarrierArriveOp, amdg.ClusterBarrierWaitOp, amdg.MemoryCounterWaitOp)
"""The ops that add steps to a trace although they declare no effect on LDS."""

Operands = Mapping[SSAValue, Any]
"""The values of an op's `step_operands`.

A memdesc's is a `Pointer`, and a phase's is a `Phase`. A mask's, a predicate's or a descriptor's
says whether it turns the op on.
"""


class Pointer(Struct, frozen=True):
    """Where a memdesc points."""

    allocation: Operation | None
    view: View
    bad_index: tuple[Term, int] | None = None
    """The ring index and the ring's size, if the index is out of range."""

    def through(self, op: Operation, slot: int = 0) -> Pointer:
        return replace(self, view=through_view(self.view, op, slot))

    def past_ring(self, op: Operation, index: Term) -> Pointer:
        return replace(self, bad_index=(index, ring_size(op)))


class Phase(NamedTuple):
    """The parity that a wait on an mbarrier is given. The fields are those of `Poll`."""

    parities: tuple[int, int]
    arrival: Operation | None = None


def step_operands(op: Operation) -> list[SSAValue]:
    """Return the values that decide which steps an op adds to a trace, such as its memdesc."""
    descriptors = ttg.MemDescType | tt.TensorDescType
    values = [operand for operand in op.operands if isinstance(operand.type, descriptors)]
    if isinstance(op, amdg.WaitBarrierOp | amdg.CondBarrierOp):
        values.append(op.operands[-1])
    elif isinstance(op, ttg.LocalAllocOp):
        values.append(op.result)
    elif mechanism_of(op) is Mechanism.ASYNC and (mask := copies.mask_of(op)):
        values.append(mask)
    return values


def uses_buffers(op: Operation, values: Operands) -> bool:
    """Return whether an op touches LDS. A copy that is switched off may not."""
    return not _is_switched_off(values) or copies.fills_zeros(op) or bool(copies.fill_value(op))


class OpSteps:
    """Makes the steps of a kernel's ops, and of the barriers around them.

    Each op in `fences` is taken to wait for every copy, and to be a barrier. Steps compare by
    identity, so each is made only once.
    """

    def __init__(
        self, kernel: LdsKernel, barriers: Barriers, fences: Sequence[Operation] = ()
    ) -> None:
        self._kernel = kernel
        self._barriers = barriers
        self._fences = set(fences)
        self._maker = StepMaker(kernel)
        self.consumers = consumers(kernel)
        self._stepping = dict.fromkeys(filter(self._has_steps, kernel.ops))
        others = (*self.consumers, *barriers.before, *barriers.after, *fences)
        self.watched: dict[Operation, Sequence[SSAValue]] = dict.fromkeys(others, ())
        """The ops that add steps, each with the values that decide them."""
        self.watched |= {op: step_operands(op) for op in self._stepping}
        self.waits = [op for op in self._stepping if isinstance(op, copies.WaitOp)]
        self.subsets: set[tuple[int, int]] = set()
        """Each group and mask of warps that take some step alone, among the steps made so far."""
        self._tdm_footprints: dict[object, Footprint] = {}
        self._made: dict[object, Sequence[Step]] = {}
        self._marker = cache(SetActiveWarps)
        self.fixed = cache(self._maker.fixed)
        self.after = cache(self._steps_after)

    def __bool__(self) -> bool:
        return bool(self._stepping)

    def subsets_by_group(self) -> Subsets:
        groups = {group for group, _ in self.subsets}
        return {group: [mask for n, mask in self.subsets if n == group] for group in groups}

    def pointer_to(self, origin: SSAValue, frame_bytes: int) -> Pointer | None:
        """Return where a memdesc that is no view points, or None if that is not known.

        A kernel's argument gets made-up addresses, which overlap no other buffer's.
        """
        if isinstance(origin.owner, ttg.LocalAllocOp):
            return Pointer(origin.owner, allocated_view(origin.owner, frame_bytes))
        if not isinstance(origin, BlockArgument) or not isinstance(
            origin.block.parent_op(), tt.FuncOp
        ):
            return None
        size = self._kernel.target.lds_bytes
        start = size * (1 + 2 * origin.index)
        return Pointer(None, View.apart(memdesc_of(origin).partitions, size, size, start))

    def at(self, op: Operation, values: Operands, frame_bytes: int, warps: int) -> Sequence[Step]:
        """Return the steps that the warps in the mask `warps` take before an op and in it."""
        key = op, frame_bytes, warps, *values.values()
        if key not in self._made:
            steps = self._taken_by(warps, op, self.consumers.get(op, ()))
            for barrier in self._barriers.before.get(op, ()):
                steps += self._barrier_steps(barrier, warps)
            if op in self._fences:
                steps += self._taken_by(warps, op, [Wait(op, tuple(Queue), 0), BarrierStep(op)])
            if op in self._stepping:
                steps += self._own_steps(op, values, frame_bytes, warps)
            self._made[key] = steps
        return self._made[key]

    def _steps_after(self, op: Operation, warps: int) -> Sequence[Step]:
        barriers = self._barriers.after.get(op, ())
        return [step for barrier in barriers for step in self._barrier_steps(barrier, warps)]

    def _has_steps(self, op: Operation) -> bool:
        if op in self._barriers.removed:
            return False
        if not effects_of(type(op)):
            return isinstance(op, _ORDERING_OPS) or any(fences_of(op)) or has_pingpong_barrier(op)
        counts_commits = self._kernel.target.marks_commits
        events = self._kernel.events_of(op)
        has_events = any(counts_commits or event.kind != "commit" for event in events)
        is_needed = has_events or isinstance(op, ttg.LocalAllocOp) or any(fences_of(op))
        return is_needed and not is_dropped(op)

    def _barrier_steps(self, barrier: Barrier, warps: int) -> list[Step]:
        early = (1 << self._kernel.target.simds) - 1
        warps &= {None: -1, "early": early, "late": ~early}[barrier.half]
        step = BarrierStep(barrier.op, barrier.drains, barrier.cause)
        return self._taken_by(warps, barrier.site, [step])

    def _taken_by(self, warps: int, op: Operation, steps: Sequence[Step]) -> list[Step]:
        """Return `steps`, between markers that leave out the op's warps that are not in `warps`."""
        if not steps or not warps:
            return []
        everyone = (1 << num_warps(op)) - 1
        if warps == everyone:
            return list(steps)
        self.subsets.add((_group_of(op), warps))
        return [self._marker(op, warps), *steps, self._marker(op, everyone)]

    def _own_steps(
        self, op: Operation, values: Operands, frame_bytes: int, warps: int
    ) -> list[Step]:
        fixed = self.fixed(op, frame_bytes)
        if isinstance(op, amdg.CondBarrierOp):
            return self._taken_by(warps if values[op.pred] else 0, op, fixed)
        event = next((event for event in self._kernel.events_of(op) if event.memdesc), None)
        if event is None:
            return self._taken_by(warps, op, fixed)
        if event.mechanism is Mechanism.TDM:
            return self._tdm_steps(cast(copies.TdmOp, op), values, warps)
        pointer = values[cast(SSAValue, event.memdesc)]
        if event.mechanism is Mechanism.MBARRIER:
            accesses = self._mbarrier_steps(event, pointer.view.bases_bytes[0], values)
        else:
            accesses = self._lane_steps(event, pointer, values)
        steps = [*fixed, *accesses] if isinstance(op, ttg.LocalAllocOp) else [*accesses, *fixed]
        return self._taken_by(warps, op, steps)

    def _lane_steps(self, event: LdsEvent, pointer: Pointer, values: Operands) -> Iterator[Step]:
        op = event.op
        mode = MODES.get(event.kind, Mode.ATOMIC)
        footprint, buffers = self._footprint(event, pointer.view), _buffers_of(pointer)
        count = self._maker.counts.asynchronous.get(op, 0)
        is_off = _is_switched_off(values) and not copies.fills_zeros(op)
        if is_off and copies.is_branched_round(op):
            count = 0
        yield MemoryAccess(op, queue_of(event), mode, None if is_off else footprint, count, buffers)
        if is_off and copies.fill_value(op):
            yield MemoryAccess(op, Queue.DS, mode, footprint, 0, buffers)

    def _footprint(self, event: LdsEvent, view: View) -> Footprint:
        memdesc = memdesc_of(cast(SSAValue, event.memdesc))
        span = view_span(memdesc, view)
        if not event.has_lanes or why_not_analysed(event.op):
            return Footprint(*span, lambda: [view_bytes(memdesc, view)] * num_warps(event.op))
        if event.mechanism is Mechanism.ASYNC:
            copy = event.async_plan.copy
            return self._maker.lanes(copy.access, view, span, copy.idle_bits("warp"))
        return self._maker.lanes(event.plan.access, view, span)

    def _mbarrier_steps(self, event: LdsEvent, address: int, values: Operands) -> Iterator[Step]:
        op, queue = event.op, queue_of(event)
        lanes = self._kernel.target.lanes
        yield mbarrier_access(op, address, queue, event.kind, num_warps(op))
        match op:
            case amdg.InitBarrierOp():
                yield Init(op, address, op.count.value.data)
                yield BarrierStep(op, cause="inside")
            case amdg.WaitBarrierOp():
                yield Poll(op, address, *values[op.phase])
            case amdg.ArriveBarrierOp():
                yield Arrive(op, address, lanes * op.count.value.data, queue)
            case _:
                yield Arrive(op, address, lanes, queue)

    def _tdm_steps(self, op: copies.TdmOp, values: Operands, warps: int) -> list[Step]:
        # A copy whose predicate is off moves nothing and signals nothing, but is still counted.
        members = copies.tdm_members(op)
        count = self._maker.counts.tensor.get(op, 0)
        is_planned = not why_not_analysed(op)
        accesses: list[Step] = []
        for member in members:
            pointer = values[member.memdesc]
            is_on = values[member.descriptor]
            tile = self._tdm_footprint(member.copy, pointer.view, is_planned) if is_on else None
            mode = Mode.WRITE if member.copy.is_load else Mode.READ
            accesses.append(MemoryAccess(op, Queue.TENSOR, mode, tile, count, _buffers_of(pointer)))
            count = 0  # the first member counts for the whole op
        steps = self._taken_by(warps, op, accesses)
        barrier = copies.signalled_barrier(op)
        if barrier and values[members[0].descriptor]:
            address = values[barrier].view.bases_bytes[0]
            moving = plan_tdm(members[0].copy).active_warps if is_planned else range(num_warps(op))
            access = mbarrier_access(op, address, Queue.TENSOR, "signal", num_warps(op))
            signal = access, Arrive(op, address, 1, Queue.TENSOR)
            steps += self._taken_by(warps & sum(1 << warp for warp in moving), op, signal)
        return steps

    def _tdm_footprint(self, copy: TdmCopy, view: View, is_planned: bool) -> Footprint:
        memdesc = copy.memdesc

        def bytes_by_warp() -> list[int]:
            if not is_planned:
                return [view_bytes(memdesc, view)] * copy.warps
            plan = plan_tdm(copy)
            split = plan.split
            bases = map(plan.place, split.tile + split.issue)
            bits = gf2.log2(memdesc.slot_elements)
            tile = Coset(bases, bits, memdesc.element_bytes, memdesc.padding)
            starts = gf2.images(list(map(plan.place, split.warp)))
            masks = [0] * copy.warps
            for warp in plan.active_warps:
                start = view.origin ^ starts[warp ^ split.first_warp]
                masks[warp] = tile.at(view.bases_bytes, start)
            return masks

        key = id(memdesc), copy.warps, copy.warp_hint, copy.block_shape, copy.rows, view, is_planned
        footprint = Footprint(*view_span(memdesc, view), bytes_by_warp)
        return self._tdm_footprints.setdefault(key, footprint)


def _group_of(op: Operation) -> int:
    """Return 0 if the default warps run an op, and n if the nth worker partition does."""
    for inner, outer in pairwise(enclosing_ops(op)):
        if isinstance(outer, WarpSpecializePartitionsOp):
            return 1 + outer.regions.index(cast(Region, inner.parent_region()))
    return 0


def _is_switched_off(values: Operands) -> bool:
    """Return whether a copy's mask or predicate is off for all of its elements."""
    types = TensorType, tt.TensorDescType
    switches = [value for operand, value in values.items() if isinstance(operand.type, types)]
    return bool(switches) and all(switch == 0 for switch in switches)


def _buffers_of(pointer: Pointer) -> tuple[Operation, ...]:
    return (pointer.allocation,) if pointer.allocation else ()
