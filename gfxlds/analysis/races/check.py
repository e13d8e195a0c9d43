"""The race check, which traces a kernel for sample arguments and reports the faults.

Each race, deadlock or bad access becomes an error, a warning, or a note that an op could not be
fully checked.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from gfxlds.analysis.ir import flow
from gfxlds.analysis.ir.call_graph import calls_to
from gfxlds.analysis.ir.memdesc import memdesc_of
from gfxlds.analysis.ir.scalars import UndefinedBehaviour
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.membar.barriers import Barriers
from gfxlds.analysis.races.happens_before.faults import Hang, OrderingFault, misplaced_accesses
from gfxlds.analysis.races.happens_before.schedule import play
from gfxlds.analysis.races.happens_before.trace import (
    BarrierStep,
    Consume,
    MemoryAccess,
    Step,
    WarpTrace,
)
from gfxlds.analysis.races.happens_before.witness import describe, identity, moments_of
from gfxlds.analysis.races.inputs import Arguments, input_values, within_grid
from gfxlds.analysis.races.interpreter import Interpreter
from gfxlds.analysis.races.recorder import Execution, Recorder
from gfxlds.analysis.races.scenarios import MAX_BASES, Scenarios
from gfxlds.dialects import amdg, tt, ttg
from gfxlds.dialects.common import OpaqueOp, name_of, position_of
from gfxlds.dialects.effects import effects_of
from gfxlds.dialects.tt.memory import OrderedOp
from gfxlds.dialects.types import PointerType, element_of
from gfxlds.support.diagnostics import Diagnostic, Unchecked

BUDGET = 600_000
"""The limit on the race check's work for one kernel.

Work is the sum of ops interpreted, trace steps replayed and pairs of accesses compared.
"""
_SAMPLED = "it gives a trip count, for which only sample values were tried"
_MAX_DEPTH = 16
_MAX_FAULTS = 256
_ORDERING_WORDS = re.compile(r"wait|barrier|fence|sync")

_Faults = dict[object, list[OrderingFault]]
"""The faults of a trace, grouped by their kind and the ops involved."""


class SyncFinding(NamedTuple):
    """A race, deadlock or bad access that the race check reports.

    It is an error, or only a warning if a precondition on the kernel's arguments would rule it out.
    """

    diagnostic: Diagnostic
    op: Operation
    other: Operation | None
    fault: OrderingFault
    trace: WarpTrace
    """The trace that shows the fault."""
    arguments: str


@dataclass
class Synchronisation:
    """The result of the race check."""

    findings: list[SyncFinding] = field(default_factory=list[SyncFinding])
    unchecked: dict[Operation, str] = field(default_factory=dict[Operation, str])
    trips: dict[Operation, set[int]] = field(default_factory=dict[Operation, set[int]])
    """The trip counts with which each loop was traced."""
    traces: list[WarpTrace] = field(default_factory=list[WarpTrace])
    """The distinct traces that were checked."""
    arguments: dict[WarpTrace, str] = field(default_factory=dict[WarpTrace, str])
    """For each trace, the first kernel argument values that produced it, as text."""
    is_exhaustive: bool = True
    """Whether the traces cover every way in which the kernel can synchronise.

    Only then is it safe to remove a barrier that no trace needs.
    """

    @property
    def gaps(self) -> list[Unchecked]:
        """The ops that were not fully checked, in order of line."""
        reasons = self.unchecked.items()
        gaps = (Unchecked(position_of(op).line, name_of(op), reason) for op, reason in reasons)
        return sorted(gaps, key=lambda gap: gap.line)


class _Sample(NamedTuple):
    """The outcome of checking a function for one choice of arguments."""

    arguments: Arguments
    execution: Execution
    faults: _Faults
    trace: WarpTrace
    """The trace in which the races and other errors in `faults` were found.

    It may be an earlier sample's, if that had the same steps as `execution.trace`.
    """
    changes_index: bool
    """Whether this sample was made to try another value of a ring-buffer index.

    Its arguments are then the first sample's, except for an input that the index is computed from.
    """


def check_synchronisation(kernel: LdsKernel, barriers: Barriers) -> Synchronisation:
    """Look for races, deadlocks and ring indices out of range in each of a module's kernels."""
    result = Synchronisation()
    recorder = Recorder(kernel, barriers)
    if not recorder.stepping_ops:
        return result
    allocs = (op for op in recorder.stepping_ops if isinstance(op, ttg.LocalAllocOp))
    buffers = (memdesc_of(alloc.result) for alloc in allocs)
    ring_sizes = (buffer.slots for buffer in buffers if buffer.slot_elements > 1)  # not mbarriers
    depth = min(max([2, *ring_sizes]), _MAX_DEPTH)
    checker = _Checker(Interpreter(recorder, depth + 1), depth, result)
    for function in kernel.ops:
        if isinstance(function, tt.FuncOp) and function.body.blocks and not calls_to(function):
            checker.check(function)
    is_cut = checker.work > BUDGET or any(trace.is_cut for trace in result.traces)
    if not is_cut and not result.findings:
        reached = _reached_ops(result.traces)
        for op in recorder.stepping_ops:
            if op not in reached:
                result.unchecked.setdefault(op, "no arguments were found for which it runs")
    result.unchecked |= _global_hazards(kernel)
    _defer_to_unknown_ops(kernel, result)
    if result.findings or set(result.unchecked.values()) - {_SAMPLED}:
        result.is_exhaustive = False
    return result


def _reached_ops(traces: Sequence[WarpTrace]) -> set[Operation]:
    groups = (group for trace in traces for group in (trace, *trace.workers))
    steps = {step for group in groups for step in group.steps}
    return {step.op for step in steps if _shows_op_runs(step)}


def _shows_op_runs(step: Step) -> bool:
    if type(step) is MemoryAccess:
        return step.footprint is not None
    return type(step) is not Consume and not (type(step) is BarrierStep and step.cause == "hazard")


class _Checker:
    """Checks functions one by one, within a shared budget, and adds what it finds to `result`."""

    def __init__(self, interpreter: Interpreter, depth: int, result: Synchronisation) -> None:
        self._interpreter = interpreter
        self._depth = depth
        self._result = result
        self._played: dict[object, tuple[_Faults, WarpTrace]] = {}
        self.work = 0

    def check(self, function: Operation) -> None:
        result = self._result
        count_trips = partial(self._count_trips, function)
        scenarios = Scenarios(function, self._interpreter.slice, self._depth, count_trips)
        samples: list[_Sample] = []
        for arguments, changes_index in _distinct_arguments(scenarios):
            with suppress(UndefinedBehaviour):
                samples.append(self._sample(function, arguments, changes_index))
            if self.work > BUDGET:
                result.unchecked[function] = (
                    f"synchronisation is checked only in part: it takes more than {BUDGET:,} steps"
                )
                break
        if not samples:
            result.unchecked[function] = "no arguments were found that meet its assumptions"
        elif not scenarios.is_complete:
            reason = f"only {MAX_BASES} combinations of its conditions were tried"
            result.unchecked[function] = reason
        for source in scenarios.inputs.values():
            if source.op and source.is_loaded:
                result.unchecked[source.op] = _SAMPLED
        result.is_exhaustive &= scenarios.is_exhaustive
        for key in dict.fromkeys(key for sample in samples for key in sample.faults):
            result.findings.append(self._finding(key, samples))

    def _count_trips(self, function: Operation, loop: Operation, arguments: Arguments) -> int:
        """Return a loop's trip count, found by interpreting `function` on `arguments`.

        If the interpreter reaches its limit on work, return the iterations counted so far.
        """
        max_work = min(BUDGET - self.work, 64 * len(self._interpreter.slice.ops))
        try:
            execution = self._interpreter.run(function, input_values(arguments), True, max_work)
        except UndefinedBehaviour:
            return 0
        self.work += execution.work
        return execution.trips.get(loop, 0)

    def _sample(self, function: Operation, arguments: Arguments, changes_index: bool) -> _Sample:
        """Check a function for one choice of arguments.

        If some branch conditions are unknown, trace it twice, guessing true and then false. A fault
        that only one guess shows is listed as unchecked, not reported. It is still reported if
        there is just one unknown condition, which merely decides whether the faulty op runs.
        """
        first = self._play(function, arguments, True, changes_index)
        if not first.execution.guessed_ops:
            return first
        second = self._play(function, arguments, False, changes_index)
        is_single = len(first.execution.guessed_ops | second.execution.guessed_ops) == 1
        kept: list[_Sample] = []
        for sample, other in ((first, second), (second, first)):
            faults = dict(sample.faults)
            reached = _reached_ops([other.trace])
            for key in (key for key in sample.faults if key not in other.faults):
                fault = faults[key][0]
                ops = [moment.step.op for moment in moments_of(fault)]
                if not is_single or isinstance(fault, Hang) or not reached.isdisjoint(ops):
                    message = describe(faults.pop(key), sample.trace).message
                    self._result.unchecked[ops[0]] = f"for some loaded data, {message}"
            kept.append(sample._replace(faults=faults))
        return max(kept, key=lambda sample: (len(sample.faults), sample.execution.work))

    def _play(
        self, function: Operation, arguments: Arguments, guess: bool, changes_index: bool
    ) -> _Sample:
        """Trace a function for one choice of arguments, and find its races and other faults.

        The other faults include deadlocks and out-of-bounds accesses. If an identical trace was
        checked before, its faults are reused. `guess` is the value assumed for each unknown
        condition. `changes_index` says that the arguments differ from the first sample's only in an
        input that feeds a ring index.
        """
        result = self._result
        remaining = BUDGET - self.work
        execution = self._interpreter.run(function, input_values(arguments), guess, remaining // 2)
        self.work += execution.work
        if execution.work > remaining // 2:  # it was cut short, which uses up the budget
            self.work += execution.work
        result.unchecked = execution.unknown | result.unchecked
        for loop, trips in execution.trips.items():
            result.trips.setdefault(loop, set()).add(trips)
        trace = execution.trace
        if (key := trace.key) not in self._played:
            outcome = play(trace, max_faults=_MAX_FAULTS, max_work=remaining)
            self.work += outcome.work
            faults: _Faults = {}
            for fault in (*execution.out_of_bounds, *misplaced_accesses(trace), *outcome.faults):
                faults.setdefault(identity(fault), []).append(fault)
            if not outcome.is_complete:
                result.unchecked.setdefault(function, "its mbarriers allow too many orders")
            self._played[key] = faults, trace
            result.traces.append(trace)
            result.arguments[trace] = _format_arguments(arguments)
        return _Sample(arguments, execution, *self._played[key], changes_index)

    def _finding(self, key: object, samples: Sequence[_Sample]) -> SyncFinding:
        faulty = [sample for sample in samples if key in sample.faults]
        precondition = self._precondition(faulty, samples[0])
        # The witness is the shortest ordinary run, or the longest that breaks the precondition.
        ordinary = [s for s in faulty if not self._short_loops(s) and not s.changes_index]
        choose = max if precondition else min
        witness = choose(ordinary or faulty, key=lambda sample: sample.execution.work)
        faults = [fault for sample in (witness, *faulty) for fault in sample.faults[key]]
        diagnostic = describe(faults, witness.trace)
        if arguments := _format_arguments(witness.arguments):
            diagnostic = replace(diagnostic, notes=(*diagnostic.notes, f"with {arguments}"))
        if precondition:
            message = f"{precondition}; otherwise {diagnostic.message}"
            diagnostic = replace(diagnostic, severity="warning", message=message)
        op, *others = (moment.step.op for moment in moments_of(faults[0]))
        other = others[0] if others else None
        return SyncFinding(diagnostic, op, other, faults[0], witness.trace, arguments)

    def _precondition(self, faulty: Sequence[_Sample], base: _Sample) -> str | None:
        """Return a condition on the kernel's arguments that would rule out a fault, or None.

        An example is "the loop on line 40 must run at least 2 times".
        """
        if all(sample.changes_index for sample in faulty):
            return " and ".join(
                f"{source.name} must not be {number}"
                for source, number in faulty[0].arguments.items()
                if number != base.arguments[source]
            )
        faulty = [sample for sample in faulty if not sample.changes_index]
        for loop in self._short_loops(faulty[0]):
            if all(loop in self._short_loops(sample) for sample in faulty):
                least = max(sample.execution.trips.get(loop, 0) for sample in faulty) + 1
                times = "once" if least == 1 else f"{least} times"
                return f"the loop on line {position_of(loop).line} must run at least {times}"
        return None

    def _short_loops(self, sample: _Sample) -> list[Operation]:
        """Return the loops that ran too few times in a sample to fill a software pipeline.

        A loop counts only if it ran more times in another sample.
        """
        outer, trips = self._interpreter.slice.outer_loops, sample.execution.trips
        return [
            loop
            for loop, counts in self._result.trips.items()
            if trips.get(loop, 0) < min(1 if loop in outer else self._depth, max(counts))
        ]


def _format_arguments(arguments: Arguments) -> str:
    return ", ".join(f"{source.name} = {value}" for source, value in arguments.items())


def _distinct_arguments(scenarios: Scenarios) -> Iterator[tuple[Arguments, bool]]:
    """Yield each distinct set of sample arguments for the race check, with a flag.

    The flag is true for a variant of the first sample that changes just one input, where that input
    feeds a ring index, an mbarrier phase or a switch.
    """
    seen: set[tuple[int, ...]] = set()
    ordinary = ((arguments, False) for arguments in scenarios)
    first = next(ordinary)
    for chosen, changes_index in chain([first], ordinary, scenarios.with_other_indices(first[0])):
        arguments = within_grid(chosen)
        if (key := tuple(arguments.values())) not in seen:
            seen.add(key)
            yield arguments, changes_index


def _defer_to_unknown_ops(kernel: LdsKernel, result: Synchronisation) -> None:
    """List races and deadlocks as unchecked if an unrecognised op might prevent them.

    Such an op, or inline assembly, may be the wait or barrier that seems to be missing.
    """
    unknown = [*kernel.unknown_users, *filter(_may_synchronise, kernel.ops)]
    if not unknown:
        return
    result.is_exhaustive = False
    caveat = f"unless line {position_of(unknown[0]).line} orders them, "
    for finding in result.findings:
        if finding.other or finding.diagnostic.code == "deadlock":
            result.unchecked[finding.op] = caveat + finding.diagnostic.message
    result.findings = [finding for finding in result.findings if finding.op not in result.unchecked]


def _may_synchronise(op: Operation) -> bool:
    if isinstance(op, tt.ElementwiseInlineAsmOp | ttg.InlineAsmOp):
        return bool(_ORDERING_WORDS.search(op.asm_string.data))
    if type(op) is not OpaqueOp:
        return False
    pieces = (op.op_name.data, *(op.text.pieces if op.text else ()))
    return any(isinstance(piece, str) and _ORDERING_WORDS.search(piece) for piece in pieces)


def _global_hazards(kernel: LdsKernel) -> dict[Operation, str]:
    """Return the ops that read a global array that an async copy writes, each with a note.

    The race check cannot tell whether the copy finishes first, since it traces only LDS.
    """
    stores = {array: op for op in copy_stores(kernel) for array in arrays_of(op)}
    hazards: dict[Operation, str] = {}
    for op in filter(_reads_global_memory, kernel.ops) if stores else ():
        for store in (stores[array] for array in arrays_of(op) if array in stores):
            hazards[op] = (
                f"it reads an array that the copy of line {position_of(store).line} writes; "
                "only `run` can tell whether that is finished first"
            )
    return hazards


def copy_stores(kernel: LdsKernel) -> list[Operation]:
    """Return the asynchronous copies from LDS to global memory."""
    return [event.op for event in kernel.events if event.counter and event.kind == "read"]


def _reads_global_memory(op: Operation) -> bool:
    effect = next(iter(effects_of(type(op))), None)
    is_copy_in = effect is not None and effect.kind == "write" and effect.counter is not None
    return is_copy_in or isinstance(op, tt.LoadOp | amdg.BufferLoadOp | OrderedOp)


def arrays_of(op: Operation) -> list[SSAValue]:
    """Return the kernel arguments that an op's global addresses come from."""
    addresses = flow.backward_slice(
        filter(_is_address, op.operands), lambda value: filter(_is_address, _operands_of(value))
    )
    return [address for address in addresses if not _operands_of(address)]


def _operands_of(value: SSAValue) -> Sequence[SSAValue]:
    owner = value.owner
    return flow.sources(value) or (owner.operands if isinstance(owner, Operation) else ())


def _is_address(value: SSAValue) -> bool:
    is_pointer = isinstance(element_of(value.type), PointerType)
    return is_pointer or isinstance(value.type, tt.TensorDescType)
