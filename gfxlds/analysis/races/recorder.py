"""Writes down the steps of the ops that the interpreter reaches."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import cast

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation, SSAValue

from gfxlds.analysis.ir import offsets
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.membar.own import fences_of, meets_halfway
from gfxlds.analysis.membar.records import Barrier, Barriers
from gfxlds.analysis.races.accesses import AccessMaker, Pointer, is_switched_off
from gfxlds.analysis.races.happens_before.faults import Moment, Stray
from gfxlds.analysis.races.happens_before.steps import StepMaker, consumers, queue_of
from gfxlds.analysis.races.happens_before.trace import (
    Join,
    Meet,
    Mode,
    Only,
    Step,
    Strand,
    Touch,
)
from gfxlds.analysis.races.scalars import Cases, Value
from gfxlds.analysis.triton import copies
from gfxlds.analysis.triton.events import LdsEvent
from gfxlds.dialects import amdg, ttg
from gfxlds.dialects.effects import Mechanism, effects_of

DEPENDS = "depends on loaded data, or on other values that are not known"
_WITHOUT_EFFECTS = (
    amdg.ClusterBarrierArriveOp,
    amdg.ClusterBarrierWaitOp,
    amdg.MemoryCounterWaitOp,
)


@dataclass
class Tracing:
    """One execution."""

    trace: Strand
    guess: bool = True
    """What is taken for a condition that is not known."""
    guessed: set[Operation] = field(default_factory=set[Operation])
    trips: dict[Operation, int] = field(default_factory=dict[Operation, int])
    """The most iterations that each loop ran at a stretch."""
    strays: list[Stray] = field(default_factory=list[Stray])
    unknown: dict[Operation, str] = field(default_factory=dict[Operation, str])
    """What could not be followed."""
    work: int = 0


class Cut(Exception):
    """The trace cannot go on."""


class Recorder:
    def __init__(self, kernel: LdsKernel, barriers: Barriers) -> None:
        self.kernel, self.barriers, self._maker = kernel, barriers, StepMaker(kernel)
        self._accesses, self.consumers = AccessMaker(self._maker), consumers(kernel)
        self.actors = dict.fromkeys(filter(self._takes_steps, kernel.ops))
        self._fixed, self._only = cache(self._maker.fixed), cache(Only)
        self._meet, self.join = cache(Meet), cache(Join)
        self.start(1, True)

    def start(self, warps: int, guess: bool) -> Tracing:
        self.strand, self.active, self.frame_bytes = Strand(warps), (1 << warps) - 1, 0
        self.now = Tracing(self.strand, guess)
        return self.now

    def guess(self, op: Operation, what: str) -> bool:
        self.now.unknown[op] = f"{what} {DEPENDS}"
        self.now.guessed.add(op)
        return self.now.guess

    def warps_where(self, condition: Cases, holds: bool = True) -> int:
        """A warp takes a branch if any of its lanes does."""
        lanes = self.kernel.target.lanes
        chosen = (thread for thread, value in enumerate(condition.values) if bool(value) is holds)
        return self.active & sum({1 << thread // lanes for thread in chosen})

    def narrow(self, op: Operation, warps: int) -> None:
        self.active = warps
        self.strand.steps.append(self._only(op, warps))

    def meet(self, barrier: Barrier) -> None:
        step, early = (
            self._meet(barrier.op, barrier.drains, barrier.cause),
            (1 << self.kernel.target.simds) - 1,
        )
        self.strand.steps += self._among(
            {None: -1, "early": early, "late": ~early}[barrier.half], step
        )

    def actor(
        self, op: Operation, operands: Sequence[SSAValue]
    ) -> Callable[[tuple[Value, ...]], None]:
        """Given the values of its steering operands, it takes the op's steps."""
        known: dict[object, list[Step]] = {}

        def act(values: tuple[Value, ...]) -> None:
            if (steps := known.get(key := (values, self.frame_bytes, self.active))) is None:
                given = dict(zip(operands, values))
                is_plain = self._settle(op, given)
                steps = self._steps(op, given)
                if is_plain:
                    known[key] = steps
            self.strand.steps += steps

        return act

    def _takes_steps(self, op: Operation) -> bool:
        if op in self.barriers.removed:
            return False
        if not effects_of(type(op)):
            return isinstance(op, _WITHOUT_EFFECTS) or any(fences_of(op)) or meets_halfway(op)
        has_groups = self.kernel.target.marks_commits
        events = [each for each in self.kernel.events_of(op) if has_groups or each.kind != "commit"]
        is_needed = bool(events) or isinstance(op, ttg.LocalAllocOp) or any(fences_of(op))
        return is_needed and not offsets.is_dropped(op)

    def _among(self, warps: int, step: Step) -> list[Step]:
        if not self.active & ~warps:
            return [step]
        return [self._only(step.op, self.active & warps), step, self._only(step.op, self.active)]

    def _steps(self, op: Operation, values: dict[SSAValue, Value]) -> list[Step]:
        fixed = self._fixed(op, self.frame_bytes)
        if isinstance(op, amdg.CondBarrierOp):
            pred = values[op.pred]
            return self._among(
                self.warps_where(pred) if type(pred) is Cases else -bool(pred), *fixed
            )
        moves = self._accesses.steps(op, values, self.active)
        return [*fixed, *moves] if isinstance(op, ttg.LocalAllocOp) else [*moves, *fixed]

    def _settle(self, op: Operation, values: dict[SSAValue, Value]) -> bool:
        """Replace each value that no step can be made from. Gives whether there was none."""
        is_plain = True
        for operand, value in values.items():
            if isinstance(operand.type, ttg.MemDescType | TensorType) or type(value) is int:
                continue
            is_by_thread = type(value) is Cases and value.arrival is None
            if isinstance(op, amdg.WaitBarrierOp):
                if value is None or is_by_thread:
                    self._give_up(op, "its phase")
            elif not (is_by_thread and isinstance(op, amdg.CondBarrierOp)):
                values[operand], is_plain = int(self.guess(op, "its predicate")), False
        for event in self.kernel.events_of(op):
            if event.memdesc and not self._is_usable(event, values):
                values[event.memdesc], is_plain = None, False
        return is_plain

    def _is_usable(self, event: LdsEvent, values: dict[SSAValue, Value]) -> bool:
        """Whether the event's memdesc is known, and within its ring."""
        op, value = event.op, values[cast(SSAValue, event.memdesc)]
        is_mbarrier = event.mechanism is Mechanism.MBARRIER
        if value is None or (type(value) is Cases and (value.arrival or not event.has_lanes)):
            if is_mbarrier:
                self._give_up(op, "its mbarrier")
            self.now.unknown[op] = f"its buffer or slot {DEPENDS}"
            return False
        pointers: Sequence[Pointer] = value.values if isinstance(value, Cases) else (value,)
        if not (pointer := next((each for each in pointers if each.stray), None)):
            return True
        if is_switched_off(values) and not copies.fills_zeros(op):
            return False
        moment = Moment(self.strand, len(self.strand.steps))
        self.now.strays.append(Stray(moment, pointer.allocation or op, *pointer.stray))
        self.strand.steps.append(Touch(op, queue_of(event), Mode.READ, None))
        if is_mbarrier:
            raise Cut
        return False

    def _give_up(self, op: Operation, what: str) -> None:
        self.now.unknown[op] = f"{what} {DEPENDS}, so nothing after it is checked"
        raise Cut
