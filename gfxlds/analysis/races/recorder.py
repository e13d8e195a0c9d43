"""Turns the ops that the interpreter executes into a trace of accesses, waits and barriers."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import cast

from xdsl.dialects.builtin import TensorType
from xdsl.ir import BlockArgument, Operation, Region, SSAValue

from gfxlds.analysis.ir.decisions import is_dropped, why_not_analysed
from gfxlds.analysis.ir.memdesc import allocated_view, memdesc_of, ring_size, through_view
from gfxlds.analysis.ir.scalars import Cases, Value
from gfxlds.analysis.ir.warp_roles import first_warps
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.membar.barriers import Barrier, Barriers, fences_of, has_pingpong_barrier
from gfxlds.analysis.races.happens_before.faults import Moment, OutOfBounds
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
    Fork,
    Init,
    Iterations,
    Join,
    MemoryAccess,
    Mode,
    Poll,
    Queue,
    SetActiveWarps,
    Step,
    WarpTrace,
)
from gfxlds.analysis.triton import copies
from gfxlds.analysis.triton.events import LdsEvent
from gfxlds.dialects import amdg, tt, ttg
from gfxlds.dialects.common import num_warps
from gfxlds.dialects.effects import Mechanism, effects_of
from gfxlds.layout import gf2
from gfxlds.layout.footprint import Coset, Footprint, view_bytes, view_span
from gfxlds.layout.memdesc import View
from gfxlds.transfer.tdm import TdmCopy, plan_tdm

_UNKNOWN = "depends on loaded data, or on other values that are not known"
_ORDERING_OPS = (amdg.ClusterBarrierArriveOp, amdg.ClusterBarrierWaitOp, amdg.MemoryCounterWaitOp)
"""The ops that add steps to a trace although they declare no effect on LDS."""

_Operands = dict[SSAValue, Value]
"""The values of the operands that decide what an op adds to the race check's trace.

A memdesc whose value is None touches no bytes.
"""


@dataclass
class Execution:
    """The result of interpreting a kernel once for the race check.

    It holds the trace, the loops' trip counts, and the ops whose unknown conditions had to be
    guessed.
    """

    trace: WarpTrace
    guess: bool = True
    """The boolean assumed for each branch condition or predicate that cannot be evaluated."""
    guessed_ops: set[Operation] = field(default_factory=set[Operation])
    trips: dict[Operation, int] = field(default_factory=dict[Operation, int])
    """The largest trip count that each loop had."""
    out_of_bounds: list[OutOfBounds] = field(default_factory=list[OutOfBounds])
    unknown: dict[Operation, str] = field(default_factory=dict[Operation, str])
    """The ops that depend on values that the interpreter does not know, each with the reason."""
    work: int = 0


class TraceCut(Exception):
    """Raised to stop tracing when the work limit is reached or a needed value is unknown."""


@dataclass(frozen=True, eq=False, slots=True)
class Pointer:
    """The interpreter's value of a memdesc. Pointers are cached, and compare by identity."""

    allocation: Operation | None
    view: View
    bad_index: tuple[int, int] | None = None
    """The (index, ring size) if this memdesc came from an out-of-range ring index."""


def view_pointer(op: Operation, source: Pointer | None, slot: Value = 0) -> Pointer | None:
    """Return where a memdesc view op's result points if its operand points at `source`.

    `slot` is the ring index of a `memdesc_index`. Return None if either is unknown.
    """
    if source is None or type(slot) is not int:
        return None
    if not 0 <= slot < ring_size(op):
        return replace(source, bad_index=(slot, ring_size(op)))
    return replace(source, view=through_view(source.view, op, slot))


class Recorder:
    """Builds the trace of an execution, from the ops and loops that the interpreter reports."""

    def __init__(self, kernel: LdsKernel, barriers: Barriers) -> None:
        self.kernel = kernel
        self._barriers = barriers
        maker = StepMaker(kernel)
        self._accesses = _AccessSteps(maker)
        self._consumers = consumers(kernel)
        self.stepping_ops = dict.fromkeys(filter(self._has_steps, kernel.ops))
        """The ops that themselves add a step, such as an LDS access or a wait, to a trace."""
        self.watched_ops = [*self.stepping_ops, *self._consumers, *barriers.before, *barriers.after]
        """The ops that the interpreter must report when it reaches them."""
        # Steps and pointers compare by identity, so each is made only once.
        self._fixed_steps = cache(maker.fixed)
        self._active_step = cache(SetActiveWarps)
        self._barrier_step = cache(BarrierStep)
        self._join_step = cache(Join)
        self._first_warps = cache(first_warps)
        self.argument = cache(self._argument_value)
        self.allocation = cache(_allocation_pointer)
        self.start(1, True)

    def start(self, warps: int, guess: bool) -> Execution:
        """Begin recording the trace of a new execution by `warps` warps.

        `guess` is the value assumed for each condition that is not known. The trace counts as
        incomplete until `finish` is called.
        """
        self._switch_to(WarpTrace(warps, is_cut=True), first_warp=0)
        self.frame_bytes = 0
        self.execution = Execution(self._trace, guess)
        return self.execution

    def finish(self) -> None:
        self._trace.is_cut = False

    def _switch_to(self, trace: WarpTrace, first_warp: int) -> None:
        self._trace = trace
        self.first_warp = first_warp
        self.warps = trace.warps
        self.active_warps = (1 << trace.warps) - 1

    def fork(self, op: ttg.WarpSpecializeOp, run: Callable[[Region], object]) -> None:
        """Record a trace for each worker partition, by calling `run` on its region."""
        parent, active = self._trace, self.active_warps
        workers = tuple(WarpTrace(size, is_cut=True) for size in op.partitionNumWarps.get_values())
        parent.steps.append(Fork(op, workers))
        for region, worker, first in zip(op.partitions.regions, workers, self._first_warps(op)):
            self._switch_to(worker, first)
            worker.iterations = parent.iterations
            with suppress(TraceCut):
                run(region)
                self.finish()
        self._switch_to(parent, first_warp=0)
        self.active_warps = active

    def join(self, op: ttg.WarpSpecializeOp) -> None:
        self._trace.steps.append(self._join_step(op))

    @property
    def iterations(self) -> Iterations:
        return self._trace.iterations

    def enter_loop(self, loop: Operation) -> Iterations:
        """Record that `loop` is reached, and return the enclosing loops' current iterations."""
        self.execution.trips.setdefault(loop, 0)
        return self._trace.iterations

    def begin_iteration(self, loop: Operation, number: int, outer: Iterations) -> None:
        trips = self.execution.trips
        trips[loop] = max(trips.get(loop, 0), number + 1)
        self._trace.iterations = (*outer, (loop, number))

    def leave_loop(self, outer: Iterations) -> None:
        self._trace.iterations = outer

    def guess(self, op: Operation, what: str) -> bool:
        """Record that `op` depends on an unknown value, and return the boolean assumed for it.

        `what` names the value in the message, as in "its condition".
        """
        self.execution.unknown[op] = f"{what} {_UNKNOWN}"
        self.execution.guessed_ops.add(op)
        return self.execution.guess

    def warps_where(self, condition: Cases, holds: bool = True) -> int:
        """Return the mask of the active warps in which any lane's condition equals `holds`."""
        lanes = self.kernel.target.lanes
        threads = (thread for thread, value in enumerate(condition.values) if bool(value) is holds)
        return self.active_warps & sum({1 << thread // lanes for thread in threads})

    def set_active_warps(self, op: Operation, warps: int) -> None:
        self.active_warps = warps
        self._trace.steps.append(self._active_step(op, warps))

    def actions_before(self, op: Operation) -> Iterator[Callable[[], None]]:
        """Yield callbacks that add to the trace the steps that come just before `op`.

        These are the waits for the LDS loads whose results it uses, and the barriers inserted
        before it.
        """
        if consumed := self._consumers.get(op):
            yield lambda: self._trace.steps.extend(consumed)
        for barrier in self._barriers.before.get(op, ()):
            yield partial(self._record_barrier, barrier)

    def actions_after(self, op: Operation) -> Iterator[Callable[[], None]]:
        """Yield the functions that record the barriers after `op`."""
        for barrier in self._barriers.after.get(op, ()):
            yield partial(self._record_barrier, barrier)

    def step_recorder(
        self, op: Operation, operands: Sequence[SSAValue]
    ) -> Callable[[tuple[Value, ...]], None]:
        """Return a function that adds the accesses and waits of `op` to the trace.

        The function takes the values that `operands` have in one execution of the op.
        """
        cached: dict[object, list[Step]] = {}

        def record(values: tuple[Value, ...]) -> None:
            key = values, self.frame_bytes, self.active_warps
            if (steps := cached.get(key)) is None:
                by_operand = dict(zip(operands, values))
                replaced_any = self._replace_unusable(op, by_operand)
                steps = self._steps_of(op, by_operand)
                if not replaced_any:
                    cached[key] = steps
            self._trace.steps += steps

        return record

    def _argument_value(self, argument: BlockArgument) -> Value:
        """Return the interpreter's value for an argument of the kernel, or None if unknown.

        A memdesc gets made-up addresses that overlap neither another argument's nor the kernel's
        own buffers.
        """
        if isinstance(argument.type, ttg.MemDescType):
            size = self.kernel.target.lds_bytes
            start = size * (1 + 2 * argument.index)
            return Pointer(None, View.apart(memdesc_of(argument).partitions, size, size, start))
        return 1 if isinstance(argument.type, tt.TensorDescType) else None

    def _has_steps(self, op: Operation) -> bool:
        if op in self._barriers.removed:
            return False
        if not effects_of(type(op)):
            return isinstance(op, _ORDERING_OPS) or any(fences_of(op)) or has_pingpong_barrier(op)
        counts_commits = self.kernel.target.marks_commits
        events = self.kernel.events_of(op)
        has_events = any(counts_commits or event.kind != "commit" for event in events)
        is_needed = has_events or isinstance(op, ttg.LocalAllocOp) or any(fences_of(op))
        return is_needed and not is_dropped(op)

    def _record_barrier(self, barrier: Barrier) -> None:
        early = (1 << self.kernel.target.simds) - 1
        warps = {None: -1, "early": early, "late": ~early}[barrier.half]
        step = self._barrier_step(barrier.op, barrier.drains, barrier.cause)
        self._trace.steps += self._taken_by(warps, step)

    def _taken_by(self, warps: int, step: Step) -> list[Step]:
        """Return the trace steps that restrict `step` to the active warps in the mask `warps`.

        If other warps are active too, `step` is wrapped in markers that deactivate them and then
        restore them.
        """
        active = self.active_warps
        if not active & ~warps:
            return [step]
        narrow = self._active_step(step.op, active & warps)
        return [narrow, step, self._active_step(step.op, active)]

    def _steps_of(self, op: Operation, values: _Operands) -> list[Step]:
        fixed = self._fixed_steps(op, self.frame_bytes)
        if isinstance(op, amdg.CondBarrierOp):
            predicate = values[op.pred]
            if type(predicate) is Cases:
                return self._taken_by(self.warps_where(predicate), *fixed)
            return self._taken_by(self.active_warps if predicate else 0, *fixed)
        accesses = list(self._accesses.steps(op, values, self.active_warps))
        return [*fixed, *accesses] if isinstance(op, ttg.LocalAllocOp) else [*accesses, *fixed]

    def _replace_unusable(self, op: Operation, values: _Operands) -> bool:
        """Replace unknown or invalid operand values in place, and return whether any were.

        An unknown predicate becomes a guess, and an unknown or out-of-range memdesc becomes None.
        If an mbarrier or its phase is unknown, tracing stops.
        """
        replaced_any = False
        for operand, value in values.items():
            if isinstance(operand.type, ttg.MemDescType | TensorType) or type(value) is int:
                continue
            differs_by_thread = type(value) is Cases and value.arrival is None
            if isinstance(op, amdg.WaitBarrierOp):
                if value is None or differs_by_thread:
                    self._give_up(op, "its phase")
            elif not (differs_by_thread and isinstance(op, amdg.CondBarrierOp)):
                values[operand] = int(self.guess(op, "its predicate"))
                replaced_any = True
        for event in self.kernel.events_of(op):
            if event.memdesc and not self._check_memdesc(event, values):
                values[event.memdesc] = None
                replaced_any = True
        return replaced_any

    def _check_memdesc(self, event: LdsEvent, values: _Operands) -> bool:
        """Return whether an event's memdesc is known and in range. If not, record why."""
        op = event.op
        value = values[cast(SSAValue, event.memdesc)]
        is_mbarrier = event.mechanism is Mechanism.MBARRIER
        if value is None or (type(value) is Cases and (value.arrival or not event.has_lanes)):
            if is_mbarrier:
                self._give_up(op, "its mbarrier")
            self.execution.unknown[op] = f"its buffer or slot {_UNKNOWN}"
            return False
        pointers: Sequence[Pointer] = value.values if isinstance(value, Cases) else (value,)
        bad = next((pointer for pointer in pointers if pointer.bad_index), None)
        if bad is None:
            return True
        if _is_switched_off(values) and not copies.fills_zeros(op):
            return False
        moment = Moment(self._trace, len(self._trace.steps))
        self.execution.out_of_bounds.append(
            OutOfBounds(moment, bad.allocation or op, *bad.bad_index)
        )
        self._trace.steps.append(MemoryAccess(op, queue_of(event), Mode.READ, None))
        if is_mbarrier:
            raise TraceCut
        return False

    def _give_up(self, op: Operation, what: str) -> None:
        self.execution.unknown[op] = f"{what} {_UNKNOWN}, so nothing after it is checked"
        raise TraceCut


class _AccessSteps:
    """Makes the trace steps of an op that accesses a memdesc, given the memdesc's address."""

    def __init__(self, maker: StepMaker) -> None:
        self._maker = maker
        self._kernel = maker.kernel
        self._tdm_footprints: dict[object, Footprint] = {}

    def steps(self, op: Operation, values: _Operands, active_warps: int) -> Iterator[Step]:
        event = next((event for event in self._kernel.events_of(op) if event.memdesc), None)
        if event is None:
            return iter(())
        if event.mechanism is Mechanism.TDM:
            return self._tdm_steps(cast(copies.TdmOp, op), values, active_warps)
        pointer = values[cast(SSAValue, event.memdesc)]
        if event.mechanism is Mechanism.MBARRIER:
            return self._mbarrier_steps(event, pointer.view.bases_bytes[0], values)
        return self._lane_steps(event, pointer, values)

    def _lane_steps(self, event: LdsEvent, pointer: Value, values: _Operands) -> Iterator[Step]:
        op = event.op
        mode = MODES.get(event.kind, Mode.ATOMIC)
        footprint = None if pointer is None else self._footprint(event, pointer)
        buffers = _buffers_of(pointer)
        count = self._maker.counts.asynchronous.get(op, 0)
        is_off = _is_switched_off(values) and not copies.fills_zeros(op)
        yield MemoryAccess(op, queue_of(event), mode, None if is_off else footprint, count, buffers)
        if is_off and copies.fill_value(op):
            yield MemoryAccess(op, Queue.DS, mode, footprint, 0, buffers)

    def _footprint(self, event: LdsEvent, pointer: Pointer | Cases) -> Footprint:
        if isinstance(pointer, Cases):
            first_lanes = pointer.values[:: self._kernel.target.lanes]
            parts = [self._footprint(event, of_warp) for of_warp in first_lanes]
            start, end = min(part.start for part in parts), max(part.end for part in parts)
            return Footprint(start, end, lambda: [p.by_warp[warp] for warp, p in enumerate(parts)])
        memdesc, view = memdesc_of(cast(SSAValue, event.memdesc)), pointer.view
        span = view_span(memdesc, view)
        if not event.has_lanes or why_not_analysed(event.op):
            return Footprint(*span, lambda: [view_bytes(memdesc, view)] * num_warps(event.op))
        if event.mechanism is Mechanism.ASYNC:
            copy = event.async_plan.copy
            return self._maker.lanes(copy.access, view, span, copy.idle_bits("warp"))
        return self._maker.lanes(event.plan.access, view, span)

    def _mbarrier_steps(self, event: LdsEvent, address: int, values: _Operands) -> Iterator[Step]:
        op, queue = event.op, queue_of(event)
        lanes = self._kernel.target.lanes
        yield mbarrier_access(op, address, queue, event.kind, num_warps(op))
        match op:
            case amdg.InitBarrierOp():
                yield Init(op, address, op.count.value.data)
                yield BarrierStep(op, cause="inside")
            case amdg.WaitBarrierOp() if isinstance(phase := values[op.phase], Cases):
                yield Poll(op, address, (phase.values[0], phase.values[1]), phase.arrival)
            case amdg.WaitBarrierOp():
                yield Poll(op, address, (values[op.phase],) * 2)
            case amdg.ArriveBarrierOp():
                yield Arrive(op, address, lanes * op.count.value.data, queue)
            case _:
                yield Arrive(op, address, lanes, queue)

    def _tdm_steps(self, op: copies.TdmOp, values: _Operands, active_warps: int) -> Iterator[Step]:
        # A copy whose predicate is off moves nothing and signals nothing, but is still counted.
        members = copies.tdm_members(op)
        count = self._maker.counts.tensor.get(op, 0)
        is_planned = not why_not_analysed(op)
        for member in members:
            pointer = values[member.memdesc] if values[member.descriptor] else None
            tile = self._tdm_footprint(member.copy, pointer.view, is_planned) if pointer else None
            mode = Mode.WRITE if member.copy.is_load else Mode.READ
            yield MemoryAccess(op, Queue.TENSOR, mode, tile, count, _buffers_of(pointer))
            count = 0  # the first member counts for the whole op
        barrier = copies.signalled_barrier(op)
        if barrier and values[members[0].descriptor]:
            address = values[barrier].view.bases_bytes[0]
            warps = num_warps(op)
            moving = plan_tdm(members[0].copy).active_warps if is_planned else range(warps)
            yield SetActiveWarps(op, active_warps & sum(1 << warp for warp in moving))
            yield mbarrier_access(op, address, Queue.TENSOR, "signal", warps)
            yield Arrive(op, address, 1, Queue.TENSOR)
            yield SetActiveWarps(op, active_warps)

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


def _allocation_pointer(alloc: Operation, frame_bytes: int) -> Pointer:
    return Pointer(alloc, allocated_view(alloc, frame_bytes))


def _is_switched_off(values: _Operands) -> bool:
    """Return whether a copy's mask or predicate is off for all of its elements."""
    types = TensorType, tt.TensorDescType
    switches = [value for operand, value in values.items() if isinstance(operand.type, types)]
    return bool(switches) and all(switch == 0 for switch in switches)


def _buffers_of(pointer: Value) -> tuple[Operation, ...]:
    return (pointer.allocation,) if isinstance(pointer, Pointer) and pointer.allocation else ()
