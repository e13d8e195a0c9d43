"""Runs a kernel's automaton on given inputs, and returns the trace and the faults of that run."""

from __future__ import annotations

from contextlib import suppress
from functools import cache, cached_property

from msgspec import Struct, field
from xdsl.ir import Operation

from gfxlds.analysis.races.control import Automaton, BadIndex, Edge, Masked, State
from gfxlds.analysis.races.happens_before.faults import (
    Moment,
    OrderingFault,
    OutOfBounds,
    Race,
    misplaced_accesses,
)
from gfxlds.analysis.races.happens_before.schedule import play
from gfxlds.analysis.races.happens_before.trace import (
    Fork,
    Iterations,
    MemoryAccess,
    Mode,
    Queue,
    WarpTrace,
)
from gfxlds.analysis.symbolic import terms
from gfxlds.analysis.symbolic.program import Assign, Assume, Block, Havoc
from gfxlds.analysis.symbolic.terms import Role, Symbol, Term
from gfxlds.dialects.common import num_warps
from gfxlds.support.structs import replace
from gfxlds.support.witnesses import Witness

MAX_EDGES = 400_000
"""A longer run is cut off. It is about as long as `run` allows by default."""
_MAX_FAULTS = 32


class Run(Struct, eq=False, dict=True):
    """One execution of a kernel's synchronisation."""

    witness: Witness
    trace: WarpTrace
    trips: dict[Operation, int] = field(default_factory=dict[Operation, int])
    """The largest trip count that each loop had."""
    bad_indices: list[OutOfBounds] = field(default_factory=list[OutOfBounds])
    partly_masked: set[Operation] = field(default_factory=set[Operation])
    guessed: list[Operation] = field(default_factory=list[Operation])
    """The ops whose results were used, though a witness has no way to choose them."""
    breaks_assumption: bool = False

    @cached_property
    def faults(self) -> list[OrderingFault]:
        """The run's faults. Two masked copies do not count as racing, as they may share no byte."""
        found = [*misplaced_accesses(self.trace), *play(self.trace, _MAX_FAULTS).faults]
        return [*self.bad_indices, *(fault for fault in found if not self._may_be_masked(fault))]

    def _may_be_masked(self, fault: OrderingFault) -> bool:
        if not isinstance(fault, Race):
            return False
        ops = fault.earlier.step.op, fault.later.step.op
        return ops[0] is not ops[1] and self.partly_masked.issuperset(ops)


def replay(
    automaton: Automaton, witness: Witness, guess: int | None = 0, max_edges: int = MAX_EDGES
) -> Run:
    """Return the run of the program that `witness` names.

    An input that it does not give is 0. The result of an op that has no formula is `guess`. If that
    is None, each group's trace is cut off where it first needs such a result.
    """
    replayer = _Replayer(automaton, witness, guess, max_edges)
    replayer.follow(automaton.start, replayer.run.trace, ())
    fills = dict.fromkeys(replayer.arrays_read, 0) | dict(witness.fills)
    replayer.run.witness = replace(witness, fills=fills)
    return replayer.run


class _NeedsGuess(Exception):
    pass


class _Replayer:
    def __init__(
        self, automaton: Automaton, witness: Witness, guess: int | None, max_edges: int
    ) -> None:
        self._automaton = automaton
        self._witness = witness
        self._guess = guess
        self._edges_left = max_edges
        self._inputs = automaton.program.inputs
        self.run = Run(witness, WarpTrace(num_warps(self._inputs.function), is_cut=True))
        self.arrays_read: dict[str, None] = {}
        self._values: dict[Term, int] = {}
        self._everywhere = cache(terms.for_every_element)
        self._added: dict[tuple[Symbol, int], int] = {}
        """What the kernel's atomics have added to each element of an array."""

    def follow(self, state: State | None, trace: WarpTrace, iterations: Iterations) -> None:
        """Append to `trace` the steps from a state to the end of its group's program."""
        with suppress(_NeedsGuess):
            self._follow(state, trace, iterations)

    def _follow(self, state: State | None, trace: WarpTrace, iterations: Iterations) -> None:
        while state is not None and self._edges_left > 0:
            self._edges_left -= 1
            edges = self._automaton.edges(state)
            edge = next((edge for edge in edges if self._value(edge.guard)), None)
            if edge is None or not self._act(edge):
                self.run.breaks_assumption = True
                return
            trace.steps += edge.steps
            if edge.problem:
                self._note_problem(edge, trace)
                return
            if edge.workers:
                self._fork(edge, trace, iterations)
            state = edge.target
            if state and state.index == 0 and (state.block.is_header or iterations):
                iterations = self._enter(state.block, trace, iterations, edge)
        trace.is_cut = state is not None

    def _enter(self, block: Block, trace: WarpTrace, before: Iterations, edge: Edge) -> Iterations:
        """Record the iterations of the loops around a block, and return them."""
        numbers = dict(before)
        if block.is_header and edge.ends_segment:
            loop = block.loops[-1]
            numbers[loop] = numbers.get(loop, -1) + 1
            self.run.trips[loop] = max(self.run.trips.get(loop, 0), numbers[loop])
        now = tuple((loop, numbers.get(loop, 0)) for loop in block.loops)
        if now != before:
            trace.iterations = now
        return now

    def _act(self, edge: Edge) -> bool:
        """Carry out an edge's actions. Return whether its assumptions hold."""
        for action in edge.actions:
            match action:
                case Assume(condition) if not self._value(condition):
                    return False
                case Assign():
                    self._values |= {key: self._value(new) for key, new in action.integers.items()}
                case Havoc():
                    self._havoc(action)
                case Masked(op, mask) if not self._value(self._everywhere(mask)):
                    self.run.partly_masked.add(op)
                case _:
                    pass
        return True

    def _havoc(self, action: Havoc) -> None:
        if action.example is None:
            self._values.pop(action.symbol, None)
            return
        self._values[action.symbol] = self._value(action.example)
        if action.increment is not None:
            element = action.example.data, self._value(action.example.operands[0])
            self._added[element] = self._added.get(element, 0) + self._value(action.increment)

    def _fork(self, edge: Edge, trace: WarpTrace, iterations: Iterations) -> None:
        fork = trace.steps[-1]
        assert isinstance(fork, Fork)
        workers = tuple(WarpTrace(worker.warps, is_cut=True) for worker in fork.workers)
        trace.steps[-1] = Fork(fork.op, workers)
        # Each group gets its own share of the limit, so that all are cut off at a similar point.
        left = self._edges_left
        for state, worker in zip(edge.workers, workers):
            worker.iterations = iterations
            self._edges_left = left
            self.follow(state, worker, iterations)
        self._edges_left = left

    def _note_problem(self, edge: Edge, trace: WarpTrace) -> None:
        if isinstance(problem := edge.problem, BadIndex):
            moment = Moment(trace, len(trace.steps))
            trace.steps.append(MemoryAccess(problem.op, Queue.DS, Mode.READ, None))
            slot = self._value(problem.position)
            allocation = problem.allocation or problem.op
            self.run.bad_indices.append(OutOfBounds(moment, allocation, slot, problem.slots))

    def _value(self, term: Term) -> int:
        return terms.evaluate(term, {}, self._read)

    def _read(self, term: Term, *operands: int) -> int:
        if term in self._values:
            return self._values[term]
        if term.operator is terms.ELEMENT:
            return operands[0]
        if term.has(Role.UNKNOWN) and isinstance(term, Symbol):
            owner = term.data.owner
            self.run.guessed.append(owner if isinstance(owner, Operation) else owner.parent_op())
            if self._guess is None:
                raise _NeedsGuess
            return self._guess
        given = self._inputs.read(self._witness, term, *operands)
        if term.operator is not terms.LOAD:
            return given
        self.arrays_read[term.data.name] = None
        return given + self._added.get((term.data, operands[0]), 0)
