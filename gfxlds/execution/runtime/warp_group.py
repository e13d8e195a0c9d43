"""The state of a kernel launch on the CPU, and the interpreter loop that executes a block.

A warp group is the warps of one program, or of one `warp_specialize` partition. Each runs as a
generator, which yields a `Pause` to let the other groups run.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple, TypeVar

import numpy as np
from xdsl.dialects import arith
from xdsl.ir import Block, Operation, SSAValue

from gfxlds.dialects import tt
from gfxlds.dialects.common import position_of
from gfxlds.dialects.gfx1250.ds import DsLoadOp, DsStoreOp
from gfxlds.execution.runtime.races import GlobalUse, RaceDetector, TraceWriter
from gfxlds.execution.runtime.totals import Meter, source_line
from gfxlds.execution.simulator.faults import Blocked, Fault
from gfxlds.execution.simulator.global_memory import GlobalMemory
from gfxlds.execution.simulator.instructions import DS_OPS, invalidate_store
from gfxlds.execution.simulator.machine import Machine, Vgprs, Warps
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
    """The op's handler is called with the op and the warp group that executes it."""
    CONTROL = auto()
    """The Python function that executes the op is a generator, so the warps can pause.

    It is called with the op and the warp group, and returns the op's results.
    """
    COMBINING = auto()
    """The calling convention of ops, such as a reduce, that compute with a region.

    As for CONTROL, the function that executes the op is a generator, and takes the op and the warp
    group. But if an operand was loaded from uninitialised LDS, the results count as undefined too.
    """
    MACHINE = auto()
    """The function simulates an instruction, and takes (machine, op, operand values, warps)."""
    FUSED = auto()
    """The op's function executes several instructions at once, by replaying their effect.

    It takes the warp group and the operand values. If it returns None, the instructions in
    `PreparedOp.parts` are run one by one instead.
    """


class PreparedOp(NamedTuple):
    """An op, with the function that executes it."""

    op: Operation
    convention: Convention
    function: Callable[..., Any]
    operands: tuple[SSAValue, ...]
    results: tuple[SSAValue, ...]
    prelude: Callable[[WarpGroup], None] | None
    """A function to call before the op executes, if any.

    It checks the range of buffer offsets, and records for the race check what no instruction
    records, such as a barrier that was not lowered.
    """
    parts: Sequence[PreparedOp] = ()
    """The individual instructions, if this entry executes several as one; otherwise empty."""


@dataclass(frozen=True)
class PreparedKernel:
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


@dataclass(eq=False)
class LaunchState:
    """The state that all the programs of a grid share."""

    code: PreparedKernel
    grid: tuple[int, ...]
    memory: GlobalMemory
    meter: Meter
    races: RaceDetector
    step_limit: int
    machine_steps: int = 0
    polls: int = 0
    """The number of atomic and volatile global reads so far.

    A loop that makes such reads may be waiting for another program.
    """

    @property
    def changes(self) -> int:
        """A count that rises whenever something happens that could release a waiting warp group."""
        return self.memory.version + self.machine_steps


@dataclass(eq=False)
class ProgramInstance:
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
        origin = f", at {source}" if (source := source_line(op)) else ""
        notes = (f"in program {self.id}{origin}", *notes)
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
        self.values: dict[SSAValue, Any] = {}
        self.first_warp = first_warp
        self.trace = warps.tracer = TraceWriter(
            run.races.table, warps.count, run.memory, program.global_uses
        )
        self.trace.warp_trace.is_cut = True
        program.writers.append(self.trace)

    def __getitem__(self, value: SSAValue | None) -> Any:
        """Return the current value of an operand, or None for an absent optional one."""
        return None if value is None else self.values[value]

    def all(self, values: Sequence[SSAValue]) -> list[Any]:
        return [self.values[value] for value in values]

    def execute(self, block: Block, arguments: Sequence[Any]) -> Running[Operation]:
        """Run a block up to its terminator, and return the terminator."""
        code = self.run.code
        self.values.update(zip(block.args, arguments))
        self.program.steps += code.sizes[block]
        self.run.meter.entered[block] += 1
        yield from self._run_steps(code.steps[block])
        assert block.last_op is not None
        return block.last_op

    def _run_steps(self, steps: Sequence[PreparedOp]) -> Running[None]:
        values, poison, pure = self.values, self.program.poison, Convention.PURE
        for op, convention, function, operands, results, prelude, parts in steps:
            inputs = map(values.__getitem__, operands)
            if convention is pure and len(results) == 1 and not (prelude or poison.faults):
                try:  # the fast path, which most steps take
                    values[results[0]] = function(*inputs)
                except Fault as fault:
                    raise self.program.fault(op, fault) from None
                continue
            inputs = list(inputs)
            poisoned_by = (
                poison.fault_of(inputs)
                if poison.faults and convention is not Convention.CONTROL
                else None
            )
            try:
                if prelude:
                    prelude(self)
                if convention is Convention.FUSED:
                    if poisoned_by or (outputs := function(self, inputs)) is None:
                        yield from self._run_steps(parts)
                        continue
                elif convention is Convention.MACHINE:
                    outputs = yield from self._simulate(op, function, inputs)
                elif convention is Convention.CONTROL or convention is Convention.COMBINING:
                    outputs = yield from function(op, self)
                else:
                    outputs = (
                        function(*inputs)
                        if convention is Convention.PURE
                        else self._run_effect(op, function)
                    )
                    outputs = [outputs] if len(results) == 1 else outputs or ()
            except Fault as fault:
                located = poisoned_by or self.program.fault(op, fault)
                if fault.code != "lds-never-written":
                    raise located from None
                outputs = poison.poisoned_results(op, located, self.warps)
            values.update(zip(results, outputs))
            if poisoned_by:
                poison.follow(op, poisoned_by, values, self.warps)

    def _run_effect(self, op: Operation, function: Callable[..., Any]) -> Any:
        outputs = function(op, self)
        self.trace.touch_global(op)
        self.run.meter.charge_global_bytes(op)
        return outputs

    def _simulate(
        self, op: Operation, handler: Callable[..., Any], operands: list[Any]
    ) -> Running[Sequence[Any]]:
        while True:
            try:
                outputs = handler(self.program.machine, op, operands, self.warps)
            except Blocked:
                self.run.meter.charge_global_bytes(op)
                yield Pause((op,), stuck=True, polling=False)
            else:
                self.run.machine_steps += 1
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


class PoisonTracker:
    """Tracks the values loaded from uninitialised LDS (poison), and faults if one is used.

    A pipelined loop with fewer iterations than stages loads such values and then discards them, so
    the load alone is not an error. Values are tracked by the identity of their numpy arrays, so
    they stay poisoned through loops, branches and calls.
    """

    def __init__(self, machine: Machine) -> None:
        self.faults: dict[int, KernelFault] = {}
        """The fault to raise for each poisoned array, by the array's id."""
        self._machine = machine
        self._stored: KernelFault | None = None
        self._bytes_moved = 0

    def poisoned_results(self, op: Operation, fault: KernelFault, warps: Warps) -> list[Any]:
        """Return stand-in results for a DS load of uninitialised LDS, marked as undefined.

        `fault` is raised if they are later used. For any other kind of op, it is raised at once.
        """
        # Bytes that a poisoned value was stored in count as never written: blame the first read.
        fault = self._stored or fault
        if not isinstance(op, DsLoadOp):
            raise fault from None
        warps.counters[self._machine.target.isa.ds_counter].issue()
        zeros = Vgprs(self._machine.cells_of(0, 4, warps).copy())
        self._add(zeros, fault)
        return [zeros]

    def fault_of(self, operands: Sequence[Any]) -> KernelFault | None:
        """Return the error for using an operand read from uninitialised LDS, or None.

        The error is not raised yet, since the value may be discarded. If there is one, the caller
        must pass it to `follow` after executing the op.
        """
        self._bytes_moved = self._global_bytes()
        return next(
            filter(None, (self.faults.get(id(_array(operand))) for operand in operands)), None
        )

    def follow(
        self, op: Operation, fault: KernelFault, values: dict[Any, Any], warps: Warps
    ) -> None:
        """Mark the results of an op as undefined, because an operand came from uninitialised LDS.

        Raise `fault` instead if the op made observable use of the operand, as by a global memory
        access.
        """
        operands, results = ([values[v] for v in side] for side in (op.operands, op.results))
        mask = values.get(getattr(op, "mask", None))
        if self._global_bytes() != self._bytes_moved or self.fault_of([mask]):
            raise fault
        if isinstance(op, DsStoreOp):
            invalidate_store(self._machine, op, operands, warps)
            self._stored = fault
        elif not _is_contained(op, results):
            raise fault
        elif not (isinstance(op, arith.AndIOp) and self._has_clean_zero(operands)):
            for result in results:
                if not any(result is operand for operand in operands):
                    self._add(result, fault)

    def _has_clean_zero(self, operands: Sequence[Any]) -> bool:
        return any(not self.fault_of([operand]) and not operand.any() for operand in operands)

    def _add(self, value: Any, fault: KernelFault) -> None:
        key = id(_array(value))
        self.faults[key] = fault
        weakref.finalize(_array(value), self.faults.pop, key, None)

    def _global_bytes(self) -> int:
        return self._machine.memory.bytes_read + self._machine.memory.bytes_written


def _array(value: Any) -> Any:
    return value.cells if isinstance(value, Vgprs) else value


def _is_contained(op: Operation, results: Sequence[Any]) -> bool:
    """Return whether an op may take an undefined operand without raising a fault yet.

    It may if it only produces arrays, which can be marked as undefined in turn, and some later op
    reads them. A scalar result does not qualify, because it could steer control flow.
    """
    if isinstance(op, DS_OPS | tt.PrintOp | tt.AssertOp):
        return isinstance(op, DsLoadOp)
    is_read = not results or any(result.first_use for result in op.results)
    arrays = map(_array, results)
    return is_read and all(isinstance(array, np.ndarray) and array.ndim for array in arrays)
