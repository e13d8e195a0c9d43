"""Plays a kernel's traces, and sorts what they show into failures, warnings and the unchecked."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, repeat
from typing import NamedTuple, cast

from xdsl.ir import Operation

from gfxlds.analysis.ir.calls import calls_to
from gfxlds.analysis.ir.points_to import memdesc_of
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.membar.records import Barriers
from gfxlds.analysis.races.happens_before.faults import Hang, OrderingFault
from gfxlds.analysis.races.happens_before.ownership import misplaced
from gfxlds.analysis.races.happens_before.schedule import play
from gfxlds.analysis.races.happens_before.trace import Consume, Meet, Step, Strand, Touch
from gfxlds.analysis.races.happens_before.witness import describe, identity, moments_of
from gfxlds.analysis.races.inputs import Arguments, given_values, within_grid
from gfxlds.analysis.races.interpreter import Interpreter
from gfxlds.analysis.races.limits import global_hazards, unknown_orderers
from gfxlds.analysis.races.recorder import Recorder, Tracing
from gfxlds.analysis.races.scalars import Undefined
from gfxlds.analysis.races.scenarios import MOST_BASES, Scenarios
from gfxlds.dialects import tt, ttg
from gfxlds.dialects.common import name_of, position_of
from gfxlds.support.diagnostics import Diagnostic, Unchecked

BUDGET = 600_000
"""For one kernel: the ops executed, the steps played and the pairs of accesses compared."""
_SAMPLED = "it gives a trip count, for which only sample values were tried"
_MOST_SLOTS = 16
_MOST_FAULTS = 256


class SyncFinding(NamedTuple):
    """Its diagnostic is an error, or a warning that states a precondition."""

    diagnostic: Diagnostic
    op: Operation
    other: Operation | None
    fault: OrderingFault
    trace: Strand
    """The one that shows the fault."""
    arguments: str


@dataclass
class Synchronisation:
    findings: list[SyncFinding] = field(default_factory=list[SyncFinding])
    unchecked: dict[Operation, str] = field(default_factory=dict[Operation, str])
    trips: dict[Operation, set[int]] = field(default_factory=dict[Operation, set[int]])
    """The trip counts with which each loop was traced."""
    traces: list[Strand] = field(default_factory=list[Strand])
    """Those that differ."""
    arguments: dict[Strand, str] = field(default_factory=dict[Strand, str])
    """In words, the first that led to each of them."""
    is_exhaustive: bool = True
    """Whether a barrier that none of the traces needs is never needed."""

    @property
    def gaps(self) -> list[Unchecked]:
        found = (
            Unchecked(position_of(op).line, name_of(op), why) for op, why in self.unchecked.items()
        )
        return sorted(found, key=lambda each: each.line)


class _Scenario(NamedTuple):
    arguments: Arguments
    tracing: Tracing
    faults: dict[object, list[OrderingFault]]
    """By `identity`."""
    trace: Strand
    """The one that was played, which takes the same steps."""
    is_indexed: bool


def check_synchronisation(kernel: LdsKernel, barriers: Barriers) -> Synchronisation:
    result, recorder = Synchronisation(), Recorder(kernel, barriers)
    if not recorder.actors:
        return result
    buffers = (memdesc_of(op.result) for op in recorder.actors if isinstance(op, ttg.LocalAllocOp))
    rings = (each.slots for each in buffers if each.slot_elements > 1)  # and not of mbarriers
    depth = min(max([2, *rings]), _MOST_SLOTS)
    checker = _Checker(Interpreter(recorder, depth + 1), depth, result)
    for function in kernel.ops:
        if isinstance(function, tt.FuncOp) and function.body.blocks and not calls_to(function):
            checker.check(function)
    reached = _reached(result.traces)
    if (
        checker.work <= BUDGET
        and not result.findings
        and not any(each.is_cut for each in result.traces)
    ):
        for op in (each for each in recorder.actors if each not in reached):
            result.unchecked.setdefault(op, "no arguments were found for which it runs")
    result.unchecked |= global_hazards(kernel)
    _defer_to_unknown_ops(kernel, result)
    result.is_exhaustive &= not (set(result.unchecked.values()) - {_SAMPLED} or result.findings)
    return result


def _reached(traces: Sequence[Strand]) -> set[Operation]:
    steps = {step for trace in traces for each in (trace, *trace.workers) for step in each.steps}
    return {step.op for step in steps if _is_effective(step)}


def _is_effective(step: Step) -> bool:
    if type(step) is Touch:
        return step.footprint is not None
    return type(step) is not Consume and not (type(step) is Meet and step.cause == "hazard")


def _defer_to_unknown_ops(kernel: LdsKernel, result: Synchronisation) -> None:
    """An op that gfxlds cannot read may be the wait or the barrier that seems to be missing."""
    if unknown := unknown_orderers(kernel):
        result.is_exhaustive = False
        excuse = f"unless line {position_of(unknown[0]).line} orders them, "
        for each in (
            found for found in result.findings if found.other or found.diagnostic.code == "deadlock"
        ):
            result.unchecked[each.op] = excuse + each.diagnostic.message
        result.findings = [each for each in result.findings if each.op not in result.unchecked]


class _Checker:
    def __init__(self, interpreter: Interpreter, depth: int, result: Synchronisation) -> None:
        self._interpreter, self._depth, self._result = interpreter, depth, result
        self._played: dict[object, tuple[dict[object, list[OrderingFault]], Strand]] = {}
        self.work = 0

    def check(self, function: Operation) -> None:
        result, measure = self._result, partial(self._measure, function)
        scenarios = Scenarios(function, self._interpreter.slice, self._depth, measure)
        ran: list[_Scenario] = []
        for arguments, is_indexed in _distinct(scenarios):
            with suppress(Undefined):
                ran.append(self._run(function, arguments, is_indexed))
            if self.work > BUDGET:
                result.unchecked[function] = (
                    f"synchronisation is checked only in part: it takes more than {BUDGET:,} steps"
                )
                break
        if not ran:
            result.unchecked[function] = "no arguments were found that meet its assumptions"
        elif not scenarios.is_complete:
            result.unchecked[function] = (
                f"only {MOST_BASES} combinations of its conditions were tried"
            )
        for source in (each for each in scenarios.inputs.values() if each.op and each.is_loaded):
            result.unchecked[cast(Operation, source.op)] = _SAMPLED
        result.is_exhaustive &= scenarios.is_exhaustive
        for key in dict.fromkeys(key for each in ran for key in each.faults):
            result.findings.append(self._finding(key, ran))

    def _measure(self, function: Operation, loop: Operation, arguments: Arguments) -> int:
        """A loop that is cut short counts as endless."""
        most = min(BUDGET - self.work, 64 * len(self._interpreter.slice.ops))
        try:
            tracing = self._interpreter.trace(function, given_values(arguments), True, most)
        except Undefined:
            return 0
        self.work += tracing.work
        return tracing.trips.get(loop, 0)

    def _run(self, function: Operation, arguments: Arguments, is_indexed: bool) -> _Scenario:
        """Where a condition is not known, a fault counts only if no guess avoids it.

        A lone condition that only decides whether the op runs at all avoids nothing.
        """
        first = self._play(function, arguments, True, is_indexed)
        if not first.tracing.guessed:
            return first
        second = self._play(function, arguments, False, is_indexed)
        is_lone = len(first.tracing.guessed | second.tracing.guessed) == 1
        kept: list[_Scenario] = []
        for one, other in ((first, second), (second, first)):
            faults, reached = dict(one.faults), _reached([other.trace])
            for key in one.faults.keys() - other.faults.keys():
                ops = [each.step.op for each in moments_of(faults[key][0])]
                if not is_lone or isinstance(faults[key][0], Hang) or not reached.isdisjoint(ops):
                    message = describe(faults.pop(key), one.trace).message
                    self._result.unchecked[ops[0]] = f"for some loaded data, {message}"
            kept.append(one._replace(faults=faults))
        return max(kept, key=lambda each: (len(each.faults), each.tracing.work))

    def _play(
        self, function: Operation, arguments: Arguments, guess: bool, is_indexed: bool
    ) -> _Scenario:
        result, room = self._result, BUDGET - self.work
        tracing = self._interpreter.trace(function, given_values(arguments), guess, room // 2)
        self.work += tracing.work * (1 + (tracing.work > room // 2))
        result.unchecked = tracing.unknown | result.unchecked
        for loop, trips in tracing.trips.items():
            result.trips.setdefault(loop, set()).add(trips)
        if (key := tracing.trace.key) not in self._played:
            trace, faults = tracing.trace, dict[object, list[OrderingFault]]()
            outcome = play(trace, most_faults=_MOST_FAULTS, most_work=room)
            self.work += outcome.work
            for each in (*tracing.strays, *misplaced(trace), *outcome.faults):
                faults.setdefault(identity(each), []).append(each)
            if not outcome.is_complete:
                result.unchecked.setdefault(function, "its mbarriers allow too many orders")
            self._played[key] = faults, trace
            result.traces.append(trace)
            result.arguments[trace] = _in_words(arguments)
        return _Scenario(arguments, tracing, *self._played[key], is_indexed)

    def _finding(self, key: object, ran: Sequence[_Scenario]) -> SyncFinding:
        showing = [each for each in ran if key in each.faults]
        precondition = self._precondition(showing, ran)
        # The shortest witness that is no special case.
        usual = [
            each for each in showing if not self._short_loops(each, ran) and not each.is_indexed
        ] or showing
        witness = (max if precondition else min)(usual, key=lambda each: each.tracing.work)
        faults = [*witness.faults[key], *(fault for each in showing for fault in each.faults[key])]
        diagnostic = describe(faults, witness.trace)
        values = _in_words(witness.arguments)
        notes = (*diagnostic.notes, *[f"with {values}"] * bool(values))
        diagnostic = replace(diagnostic, notes=notes)
        if precondition:
            diagnostic = replace(
                diagnostic,
                severity="warning",
                message=f"{precondition}; otherwise {diagnostic.message}",
            )
        op, *others = (each.step.op for each in moments_of(faults[0]))
        return SyncFinding(
            diagnostic, op, next(iter(others), None), faults[0], witness.trace, values
        )

    def _precondition(self, showing: Sequence[_Scenario], ran: Sequence[_Scenario]) -> str | None:
        """What a caller can promise, so as to rule the fault out."""
        if all(each.is_indexed for each in showing):
            changed = [(s, n) for s, n in showing[0].arguments.items() if n != ran[0].arguments[s]]
            return " and ".join(f"{source.name} must not be {n}" for source, n in changed)
        showing = [each for each in showing if not each.is_indexed]
        for loop in self._short_loops(showing[0], ran):
            if all(loop in self._short_loops(each, ran) for each in showing):
                least = max(each.tracing.trips.get(loop, 0) for each in showing) + 1
                times = "once" if least == 1 else f"{least} times"
                return f"the loop on line {position_of(loop).line} must run at least {times}"
        return None

    def _short_loops(self, scenario: _Scenario, ran: Sequence[_Scenario]) -> list[Operation]:
        """Those that ran fewer times than a pipeline is deep, and can run more."""
        outer, trips = self._interpreter.slice.outer_loops, scenario.tracing.trips
        return [
            loop
            for loop, counts in self._result.trips.items()
            if trips.get(loop, 0) < min(1 if loop in outer else self._depth, max(counts))
        ]


def _in_words(arguments: Arguments) -> str:
    return ", ".join(f"{source.name} = {value}" for source, value in arguments.items())


def _distinct(scenarios: Scenarios) -> Iterator[tuple[Arguments, bool]]:
    """Each with whether it differs from the first only in an input that serves as an index."""
    seen: set[tuple[int, ...]] = set()
    base = next(usual := iter(scenarios))
    others = scenarios.with_other_indices(base)
    for arguments, is_indexed in chain([(base, False)], zip(usual, repeat(False)), others):
        arguments = within_grid(arguments)
        if (key := tuple(arguments.values())) not in seen:
            seen.add(key)
            yield arguments, is_indexed
