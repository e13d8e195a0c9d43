"""The state of a kernel launch on the CPU, and the interpreter loop that executes a block.

A warp group is the warps of one program, or of one `warp_specialize` partition. Each runs as a
generator, which yields a `Pause` to let the other groups run.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple, TypeVar

import numpy as np
from msgspec import Struct, field
from xdsl.ir import Block, Operation, SSAValue

from gfxlds.dialects.common import position_of
from gfxlds.execution.runtime.global_races import GlobalUse
from gfxlds.execution.runtime.poison import POISON_CODES, MaskedCopies, PoisonTracker
from gfxlds.execution.runtime.races import RaceDetector, TraceWriter
from gfxlds.execution.runtime.totals import Meter
from gfxlds.execution.simulator.faults import Blocked, Fault
from gfxlds.execution.simulator.global_memory import GlobalMemory
from gfxlds.execution.simulator.machine import Machine, Warps
from gfxlds.support.diagnostics import Diagnostic, KernelFault


class Pause(NamedTuple):
    """What a group of warps yields to the scheduler when it stops to let other warps run."""

    ops: tuple[Operation, ...]
    """The op at which each paused warp group stands."""
    stuck: bool
    """Whether the paused warps cannot make progress until other warps change memory."""
    polling: bool
    """Whether the paused warps poll global memory, and so may be waiting for another program."""


_T = TypeVar("_T")
Running = Generator[Pause, None, _T]


class Convention(Enum):
    """The calling convention of the Python function that executes an op."""

    PURE = auto()
    """The Python function that executes the op is called with just the operand values."""
    EFFECT = auto()
    """The op's function is called with the warp group that executes it."""
    CONTROL = auto()
    """The Python function that executes the op is a generator, so the warps can pause.

    It is called with the op and the warp group, and returns the op's results.
    """
    COMBINING = auto()
    """The calling convention of ops, such as a reduce, that compute with a region.

    As for CONTROL, the function that executes the op is a generator, and takes the op and the warp
    group. But poison in its operands passes to its results.
    """
    MACHINE = auto()
    """The function simulates an instruction, and takes (machine, op, operand values, warps)."""
    FUSED = auto()
    """The op's function executes several instructions at once, by replaying their effect.

    It takes the warp group and the operand values. If it returns None, the instructions in
    `PreparedOp.parts` are run one by one instead.
    """


# The interpreter's loop uses these, since an enum's members are slow to look up.
_PURE, _EFFECT, _CONTROL = Convention.PURE, Convention.EFFECT, Convention.CONTROL
_MACHINE, _FUSED = Convention.MACHINE, Convention.FUSED


def keys_of(values: Iterable[SSAValue]) -> tuple[int, ...]:
    """Return the keys under which a warp group holds these values.

    A value's id serves as its key, because hashing the value itself would call Python code.
    """
    return tuple(map(id, values))


class PreparedOp(NamedTuple):
    """An op, with the function that executes it."""

    op: Operation
    convention: Convention
    function: Callable[..., Any]
    operands: tuple[int, ...]
    results: tuple[int, ...]
    """The keys of its operands and results in `WarpGroup.values`."""
    prelude: Callable[[WarpGroup], None] | None
    """A function to call before the op executes, if any.

    It checks the range of buffer offsets, and records for the race check what no instruction
    records, such as a barrier that was not lowered.
    """
    parts: Sequence[PreparedOp] = ()
    """The individual instructions, if this entry executes several as one; otherwise empty."""


class PreparedKernel(Struct, frozen=True):
    """A kernel in which each op has been paired with the Python function that executes it."""

    steps: dict[Block, list[PreparedOp]]
    """The ops of each block with the functions that execute them, without the terminator."""
    sizes: dict[Block, int]
    """The number of ops in each block, counted against a program's limit on executed ops."""
    callees: dict[Operation, Operation]
    first_warps: dict[Operation, Sequence[int]]
    """The first warp of each worker partition of each `warp_specialize`."""
    elementwise: set[Block]
    """The blocks that, though written for scalars, can be run on whole arrays."""
    invariant: list[PreparedOp]
    """The ops that give the same results throughout a launch, and so are in no block's steps."""


class LaunchState(Struct, eq=False):
    """The state that all the programs of a grid share."""

    code: PreparedKernel
    grid: tuple[int, ...]
    programs: int
    """How many programs of the grid run."""
    memory: GlobalMemory
    meter: Meter
    races: RaceDetector
    masked_copies: MaskedCopies
    step_limit: int
    invariants: dict[int, Any] = field(default_factory=dict[int, Any])
    """The kernel's arguments, and the results of `PreparedKernel.invariant`."""
    machine_steps: int = 0
    polls: int = 0
    """The number of atomic and volatile global reads so far.

    A loop that makes such reads may be waiting for another program.
    """

    @property
    def changes(self) -> int:
        """A count that rises whenever something happens that could release a waiting warp group."""
        return self.memory.version + self.machine_steps


class ProgramInstance(Struct, eq=False):
    """One point of the grid: a workgroup, or a cluster of them in lockstep."""

    id: tuple[int, ...]
    machine: Machine
    poison: PoisonTracker
    steps: int = 0
    writers: list[TraceWriter] = field(default_factory=list[TraceWriter])
    """The recorder of each warp group's trace, for the race check.

    The first is that of the program's own warps. Those of `warp_specialize` workers follow.
    """
    global_uses: list[GlobalUse] = field(default_factory=list[GlobalUse])

    def fault(self, op: Operation, fault: Fault, notes: Sequence[str] = ()) -> KernelFault:
        notes = (f"in program {self.id}", *notes)
        return KernelFault(
            Diagnostic("error", fault.code, fault.message, position_of(op), fault.fix, notes)
        )


class WarpGroup:
    """An interpreter for the warps of one program, or of one `warp_specialize` partition."""

    def __init__(
        self, run: LaunchState, program: ProgramInstance, warps: Warps, first_warp: int = 0
    ) -> None:
        self.run = run
        self.program = program
        self.warps = warps
        self.values = run.invariants.copy()
        self.first_warp = first_warp
        self.trace = warps.tracer = TraceWriter(
            run.races.table, warps.count, run.memory, program.global_uses
        )
        self.trace.warp_trace.is_cut = True
        program.writers.append(self.trace)

    def __getitem__(self, value: SSAValue | None) -> Any:
        """Return the current value of an operand, or None for an absent optional one."""
        return None if value is None else self.values[id(value)]

    def all(self, values: Sequence[SSAValue]) -> list[Any]:
        return [self.values[id(value)] for value in values]

    def execute(self, block: Block, arguments: Sequence[Any]) -> Running[Operation]:
        """Run a block up to its terminator, and return the terminator."""
        code = self.run.code
        self.values.update(zip(map(id, block.args), arguments))
        self.program.steps += code.sizes[block]
        self.run.meter.entered[block] += 1
        yield from self._run_steps(code.steps[block])
        assert block.last_op is not None
        return block.last_op

    def _run_steps(self, steps: Sequence[PreparedOp]) -> Running[None]:
        values, poison, run = self.values, self.program.poison, self.run
        value_of, poisoned = values.__getitem__, poison.poisoned
        for op, convention, function, operands, results, prelude, parts in steps:
            if convention is _PURE and len(results) == 1 and not (prelude or poisoned):
                try:  # the fast path, which most steps take
                    if len(operands) == 2:
                        values[results[0]] = function(values[operands[0]], values[operands[1]])
                    else:
                        values[results[0]] = function(*map(value_of, operands))
                except Fault as fault:
                    raise self.program.fault(op, fault) from None
                continue
            inputs = [*map(value_of, operands)]
            poisoned_by = (
                poison.fault_of(inputs) if poisoned and convention is not _CONTROL else None
            )
            try:
                if prelude:
                    prelude(self)
                if convention is _FUSED:
                    if poisoned_by or (outputs := function(self, inputs)) is None:
                        yield from self._run_steps(parts)
                        continue
                elif convention is _MACHINE:
                    while (outputs := self._simulate(op, function, inputs)) is None:
                        yield Pause((op,), stuck=True, polling=False)
                elif convention is _EFFECT:
                    outputs = function(self)
                    self.trace.touch_global(op)
                    run.meter.charge_global_bytes(op)
                    outputs = [outputs] if len(results) == 1 else outputs or ()
                elif convention is _PURE:
                    outputs = function(*inputs)
                    outputs = [outputs] if len(results) == 1 else outputs or ()
                else:
                    outputs = yield from function(op, self)
            except Fault as fault:
                located = poisoned_by or self.program.fault(op, fault)
                if fault.code not in POISON_CODES:
                    raise located from None
                outputs = poison.poisoned_results(op, inputs, located, self.warps)
            if results:
                values.update(zip(results, outputs))
            if poisoned_by:
                poison.follow(op, function, inputs, poisoned_by, self.__getitem__, self.warps)

    def _simulate(
        self, op: Operation, handler: Callable[..., Any], operands: list[Any]
    ) -> Sequence[Any] | None:
        """Execute an instruction and return its results, or None if it has to wait."""
        try:
            outputs = handler(self.program.machine, op, operands, self.warps)
            self.run.machine_steps += 1
        except Blocked:
            outputs = None
        self.run.meter.charge_global_bytes(op)
        return outputs

    def warps_where(self, condition: Any) -> int:
        """Return the mask of the warps in which `condition` holds for any lane."""
        taken = self.program.machine.per_lane(condition, self.warps)[0].any(axis=1)
        return sum(1 << warp for warp in np.flatnonzero(taken).tolist())

    def end(self) -> None:
        self.trace.flush()
        self.trace.warp_trace.is_cut = False

    def require_steps(self, more: int = 0) -> None:
        """Raise `Fault` if the ops executed so far, plus `more`, exceed the program's limit."""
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
