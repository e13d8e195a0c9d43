"""The state of a run, and the loop that executes a block.

A warp group of one program runs as a generator, which yields a `Pause`
when another warp group should have a turn.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple, TypeVar

import numpy as np
from xdsl.ir import Block, Operation, SSAValue

from gfxlds.dialects.common import position_of
from gfxlds.execution.runtime.poison import PoisonTracker
from gfxlds.execution.runtime.races import RaceDetector
from gfxlds.execution.runtime.totals import Meter, source_line
from gfxlds.execution.runtime.tracing import GlobalUse, TraceWriter
from gfxlds.execution.simulator.faults import Blocked, Fault
from gfxlds.execution.simulator.global_memory import GlobalMemory
from gfxlds.execution.simulator.machine import Machine
from gfxlds.execution.simulator.warps import Warps
from gfxlds.support.diagnostics import Diagnostic, KernelFault


class Pause(NamedTuple):
    ops: tuple[Operation, ...]
    """Where each paused warp group is."""
    stuck: bool
    """Nothing will happen until another warp group changes memory."""
    polling: bool
    """That warp group may belong to another program."""


_T = TypeVar("_T")
Running = Generator[Pause, None, _T]


class Form(Enum):
    """How a step's function is called."""

    PURE = auto()
    """With the operand values."""
    EFFECT = auto()
    """With the op and the warp group."""
    CONTROL = auto()
    """Likewise, and it is a generator that returns a list of results."""
    COMBINING = auto()
    """As CONTROL, but it computes with its operands rather than pass them on."""
    MACHINE = auto()
    """As a handler of the simulator."""
    FUSED = auto()
    """With the warp group and the operand values. It gives None to have its parts taken instead."""


class Step(NamedTuple):
    op: Operation
    form: Form
    function: Callable[..., Any]
    operands: tuple[SSAValue, ...]
    results: tuple[SSAValue, ...]
    prelude: Callable[[WarpGroup], None] | None
    """What the op does to LDS, or to the order of accesses, without being lowered."""
    parts: Sequence[Step] = ()


@dataclass(frozen=True)
class Code:
    """A kernel made ready to run."""

    steps: dict[Block, list[Step]]
    """Each block without its terminator."""
    sizes: dict[Block, int]
    """What each block counts towards the step limit."""
    callees: dict[Operation, Operation]
    elementwise: set[Block]
    """The blocks that, though written for scalars, can be run on whole arrays."""


@dataclass(eq=False)
class Run:
    """What the programs of a grid share."""

    code: Code
    grid: tuple[int, ...]
    memory: GlobalMemory
    meter: Meter
    races: RaceDetector
    step_limit: int
    machine_steps: int = 0
    polls: int = 0
    """Atomic and volatile reads so far: the ways to watch another program."""

    @property
    def changes(self) -> int:
        """Stays the same for as long as nothing happens that could release a waiting warp group."""
        return self.memory.version + self.machine_steps


@dataclass(eq=False)
class Program:
    """One point of the grid: a workgroup, or a cluster of them in lockstep."""

    id: tuple[int, ...]
    machine: Machine
    poison: PoisonTracker
    steps: int = 0
    writers: list[TraceWriter] = field(default_factory=list[TraceWriter])
    """One for each warp group, the kernel's own first."""
    global_uses: list[GlobalUse] = field(default_factory=list[GlobalUse])

    def fault(self, op: Operation, fault: Fault, notes: Sequence[str] = ()) -> KernelFault:
        origin = f", at {source}" if (source := source_line(op)) else ""
        notes = (f"in program {self.id}{origin}", *notes)
        return KernelFault(
            Diagnostic("error", fault.code, fault.message, position_of(op), fault.fix, notes)
        )


class WarpGroup:
    def __init__(self, run: Run, program: Program, warps: Warps, first_warp: int = 0) -> None:
        self.run = run
        self.program = program
        self.warps = warps
        self.values: dict[SSAValue, Any] = {}
        self.first_warp = first_warp
        self.trace = warps.tracer = TraceWriter(
            run.races.table, warps.count, run.memory, program.global_uses
        )
        self.trace.strand.is_cut = True
        program.writers.append(self.trace)

    def __getitem__(self, value: SSAValue | None) -> Any:
        """The current value of an operand; None for an optional one that is absent."""
        return None if value is None else self.values[value]

    def all(self, values: Sequence[SSAValue]) -> list[Any]:
        return [self.values[value] for value in values]

    def execute(self, block: Block, arguments: Sequence[Any]) -> Running[Operation]:
        """Run a block up to its terminator, and return that."""
        code = self.run.code
        self.values.update(zip(block.args, arguments))
        self.program.steps += code.sizes[block]
        self.run.meter.entered[block] += 1
        yield from self._take(code.steps[block])
        assert block.last_op is not None
        return block.last_op

    def _take(self, steps: Sequence[Step]) -> Running[None]:
        values, poison, pure = self.values, self.program.poison, Form.PURE
        for op, form, function, operands, results, prelude, parts in steps:
            given = map(values.__getitem__, operands)
            if form is pure and len(results) == 1 and not (prelude or poison.faults):
                try:  # most steps are such, so they take a short cut
                    values[results[0]] = function(*given)
                except Fault as fault:
                    raise self.program.fault(op, fault) from None
                continue
            given = list(given)
            poisoned_by = (
                poison.among(given) if poison.faults and form is not Form.CONTROL else None
            )
            try:
                if prelude:
                    prelude(self)
                if form is Form.FUSED:
                    if poisoned_by or (found := function(self, given)) is None:
                        yield from self._take(parts)
                        continue
                elif form is Form.MACHINE:
                    found = yield from self._simulate(op, function, given)
                elif form is Form.CONTROL or form is Form.COMBINING:
                    found = yield from function(op, self)
                else:
                    found = function(*given) if form is Form.PURE else self._affect(op, function)
                    found = [found] if len(results) == 1 else found or ()
            except Fault as fault:
                located = poisoned_by or self.program.fault(op, fault)
                if fault.code != "lds-never-written":
                    raise located from None
                found = poison.stand_in(op, located, self.warps)
            values.update(zip(results, found))
            if poisoned_by:
                poison.follow(op, poisoned_by, values, self.warps)

    def _affect(self, op: Operation, function: Callable[..., Any]) -> Any:
        found = function(op, self)
        self.trace.touch_global(op)
        self.run.meter.charge_global_bytes(op)
        return found

    def _simulate(
        self, op: Operation, handler: Callable[..., Any], operands: list[Any]
    ) -> Running[Sequence[Any]]:
        while True:
            try:
                found = handler(self.program.machine, op, operands, self.warps)
            except Blocked:
                self.run.meter.charge_global_bytes(op)
                yield Pause((op,), stuck=True, polling=False)
            else:
                self.run.machine_steps += 1
                self.run.meter.charge_global_bytes(op)
                return found

    def warps_where(self, condition: Any) -> int:
        """As a mask. A warp takes a branch if any of its lanes does."""
        taken = self.program.machine.per_lane(condition, self.warps)[0].any(axis=1)
        return sum(1 << warp for warp in np.flatnonzero(taken).tolist())

    def end(self) -> None:
        self.trace.flush()
        self.trace.strand.is_cut = False

    def require_steps(self, more: int = 0) -> None:
        """Fault if the program has passed its step limit, or must do so within `more` steps."""
        if self.program.steps + more > self.run.step_limit:
            raise Fault(
                "step-limit",
                f"this loop takes the program past the step limit of {self.run.step_limit} ops",
                "if the loop does end, raise step_limit",
            )


def merged(pauses: Sequence[Pause]) -> Pause:
    return Pause(
        tuple(op for pause in pauses for op in pause.ops),
        stuck=all(pause.stuck for pause in pauses),
        polling=any(pause.polling for pause in pauses),
    )
