"""A finite automaton whose paths include every execution of one group of warps.

A state is a point in the program, with what is known there: where each live memdesc points, and
the class of each counter (see `demands`). An edge carries the trace steps of some statements.
Where a statement needs a value that is not known, there is one edge for each possibility, with
the condition under which it is taken. Some paths may be impossible.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple

from msgspec import Struct, field
from xdsl.ir import Operation, SSAValue

from gfxlds.analysis.ir.memdesc import MAX_SLOTS, ring_size
from gfxlds.analysis.races.demands import FLAG, NOTHING, Demand, demands_on_operands, find_demands
from gfxlds.analysis.races.happens_before.trace import Fork, Join, Step, WarpTrace
from gfxlds.analysis.races.op_steps import Operands, OpSteps, Phase, Pointer, uses_buffers
from gfxlds.analysis.races.questions import PHASE, Questions, demands_in_memdesc, questions_of
from gfxlds.analysis.symbolic import ranges, terms
from gfxlds.analysis.symbolic.program import (
    Allocate,
    Assign,
    Assume,
    Block,
    Execute,
    Finish,
    Gather,
    Havoc,
    Program,
    Spawn,
    Statement,
    Unsupported,
    used_by,
)
from gfxlds.analysis.symbolic.ranges import Range
from gfxlds.analysis.symbolic.terms import Role, Symbol, Term, constant
from gfxlds.dialects import ttg

_MAX_EDGE_STEPS = 32
"""Edges are kept short, so that a change to one barrier or wait is cheap to check again."""
_MAX_CASES = 128
_WHY_BY_LANE = "its buffer, slot or phase differs from lane to lane"


class BadIndex(NamedTuple):
    """An access through a ring index that is out of range."""

    op: Operation
    allocation: Operation | None
    position: Term
    slots: int


class Masked(NamedTuple):
    """A copy that is taken to be on, though its mask may leave out some elements."""

    op: Operation
    mask: Term


class State(Struct, eq=False):
    block: Block
    index: int
    """The number of the block's statements that have run."""
    facts: Mapping[Term, Range]
    pointers: Mapping[Symbol, Pointer | None]
    edges: Sequence[Edge] | None = None


class Edge(Struct, eq=False):
    block: Block
    guard: Term
    """The condition under which the edge is taken. A state's edges cover every case."""
    actions: list[Assume | Assign | Havoc | Masked] = field(default_factory=list)
    """What happens to the integers along the edge."""
    steps: list[Step] = field(default_factory=list[Step])
    target: State | None = None
    """The next state, or None at the end of the program or at a `problem`."""
    problem: BadIndex | Unsupported | None = None
    workers: Sequence[State] = ()
    ends_segment: bool = True
    """Whether the edge leads to a loop's header, or to the start or end of a group of warps."""


class _Split(Exception):
    """Raised when a walk can go on only by guessing the class of a term."""

    def __init__(self, term: Term, demand: Demand) -> None:
        self.term, self.demand = term, demand


class _Stuck(Exception):
    def __init__(self, problem: BadIndex | Unsupported | None) -> None:
        self.problem = problem


class Automaton:
    """The states and edges of a program, which are built as they are asked for.

    If `is_precise`, it also follows the copies' masks, and the counters that conditions test. That
    is worth the extra states only if a solver then removes the impossible paths.
    """

    def __init__(self, program: Program, steps: OpSteps, is_precise: bool) -> None:
        self.program = program
        self.steps = steps
        self.is_precise = is_precise
        self.questions = cache(lambda statement: questions_of(statement, is_precise))
        self.demands = self._find_demands()
        self._states: dict[object, State] = {}
        self._last_uses = cache(self._find_last_uses)
        self.fork = cache(_fork_step)
        self.join = cache(Join)
        self.start = self.state_at(program.entry, 0, {}, {})

    def _find_demands(self) -> dict[Term, Demand]:
        statements = list(self.program.statements)
        wanted = (demand for statement in statements for demand in self._demands_of(statement))
        conditions = [term for statement in statements for term in self._conditions_of(statement)]
        if self.is_precise:
            branches = (block for block in self.program.blocks if not block.is_header)
            conditions += (block.condition for block in branches if block.condition)
        return find_demands(self.program, wanted, conditions)

    def _conditions_of(self, statement: Statement) -> list[Term]:
        asked = self.questions(statement) if isinstance(statement, Execute | Finish) else ()
        return [condition for questions in asked for condition in questions.conditions]

    def _demands_of(self, statement: Statement) -> Iterator[tuple[Term, Demand]]:
        if isinstance(statement, Execute):
            for questions in self.questions(statement):
                yield from questions.demands()
        elif isinstance(statement, Assign):
            for variable, value in statement.values.items():
                if variable.role is Role.BUFFER:
                    yield from demands_in_memdesc(value)

    @cached_property
    def integers(self) -> list[Term]:
        """Every integer and condition that the automaton's edges depend on."""
        roots: list[Term] = []
        for block in self.program.blocks:
            roots += [block.condition] if block.condition else []
            for statement in block.statements:
                roots += self._integers_of(statement)
        return [term for term in terms.subterms(roots) if not term.has(Role.COORDINATE, Role.WARP)]

    def _integers_of(self, statement: Statement) -> list[Term]:
        asked = [term for term, _ in self._demands_of(statement)] + self._conditions_of(statement)
        if isinstance(statement, Assume | Assign):
            asked += (term for term in used_by(statement) if not term.has(Role.BUFFER))
        return asked

    def edges(self, state: State) -> Sequence[Edge]:
        if state.edges is None:
            walk = _Walk(self, state, constant(1), state.facts)
            split = walk.run()
            walks = [walk]
            if split and walk.index == state.index:
                known = walk.range_of(split.term)
                walks = [
                    _Walk(
                        self,
                        state,
                        terms.within(split.term, part),
                        {**state.facts, split.term: part},
                    )
                    for part in split.demand.classes_in(known)
                ]
                for walk in walks:
                    walk.run()
            state.edges = [walk.edge for walk in walks if walk.is_possible]
        return state.edges

    def state_at(
        self,
        block: Block,
        index: int,
        facts: Mapping[Term, Range],
        pointers: Mapping[Symbol, Pointer | None],
        keeps_all: bool = False,
    ) -> State:
        """Return the state at a point of the program, without the facts that no longer matter."""
        if not keeps_all:
            live = self.program.live_in[block] if index == 0 else self._live_within(block, index)
            facts = {term: known for term, known in facts.items() if self._matters(term, live)}
            pointers = {buffer: pointer for buffer, pointer in pointers.items() if buffer in live}
        key = block, index, frozenset(facts.items()), frozenset(pointers.items())
        if key not in self._states:
            self._states[key] = State(block, index, facts, pointers)
        return self._states[key]

    def _matters(self, term: Term, live: _Live) -> bool:
        """Return whether to keep a fact.

        The outcomes of comparisons are kept only within a block, since their combinations would
        multiply the states. The solver recovers those that a proof needs.
        """
        is_tracked = term.has(Role.VARIABLE) if isinstance(term, Symbol) else False
        if is_tracked or self.demands.get(term, NOTHING).period > 1:
            return all(symbol in live for symbol in term.symbols)
        return isinstance(live, _LiveWithin) and live.is_used_later(term)

    def _live_within(self, block: Block, index: int) -> _LiveWithin:
        return _LiveWithin(*self._last_uses(block), index)

    def _find_last_uses(self, block: Block) -> tuple[dict[Term, int], frozenset[Symbol]]:
        last_uses: dict[Term, int] = {}
        for index, statement in enumerate(block.statements):
            used = terms.subterms([*self._integers_of(statement), *used_by(statement)])
            last_uses.update(dict.fromkeys(used, index))
        if block.condition:
            last_uses.update(
                dict.fromkeys(terms.subterms([block.condition]), len(block.statements))
            )
        live_after = (self.program.live_in[follower] for follower in block.followers)
        return last_uses, frozenset[Symbol]().union(*live_after)


class _LiveWithin(Struct, frozen=True):
    """The symbols that may be used after the first `index` statements of a block."""

    last_uses: Mapping[Term, int]
    live_after: frozenset[Symbol]
    index: int

    def is_used_later(self, term: Term) -> bool:
        return self.last_uses.get(term, -1) >= self.index

    def __contains__(self, symbol: Symbol) -> bool:
        return symbol in self.live_after or self.is_used_later(symbol)


_Live = frozenset[Symbol] | _LiveWithin


def _fork_step(op: ttg.WarpSpecializeOp) -> Fork:
    return Fork(op, tuple(map(WarpTrace, op.partitionNumWarps.get_values())))


class _Walk:
    """Builds one edge, by running statements until the block ends or a value must be guessed."""

    def __init__(
        self, automaton: Automaton, start: State, guard: Term, facts: Mapping[Term, Range]
    ) -> None:
        self._automaton = automaton
        self._start = start
        self._facts = dict(facts)
        self._pointers = dict(start.pointers)
        self._computed: dict[Term, Range] = {}
        self.index = start.index
        self.edge = Edge(start.block, guard)
        self.is_possible = guard.value != 0

    def run(self) -> _Split | None:
        """Finish the edge. Return the guess that is needed next, if that is why it ended."""
        block, edge = self._start.block, self.edge
        try:
            while self.index < len(block.statements):
                if len(edge.steps) >= _MAX_EDGE_STEPS:
                    return self._pause()
                self._run(block.statements[self.index])
                self.index += 1
            self._leave(block)
        except _Split as split:
            self._pause()
            return split
        except _Stuck as stuck:
            edge.problem = stuck.problem
            self.is_possible &= stuck.problem is not None
        return None

    def _pause(self) -> None:
        is_deciding = self.index == self._start.index
        self.edge.ends_segment = False
        self.edge.target = self._automaton.state_at(
            self._start.block, self.index, self._facts, self._pointers, keeps_all=is_deciding
        )

    def _leave(self, block: Block) -> None:
        if not block.successors:
            return
        is_second = block.condition is not None and not self._holds(block.condition)
        target = block.successors[is_second]
        self.edge.target = self._automaton.state_at(target, 0, self._facts, self._pointers)
        last = block.statements[-1] if block.statements else None
        self.edge.ends_segment = target.is_header or isinstance(last, Spawn | Gather)

    def _run(self, statement: Statement) -> None:
        automaton, edge = self._automaton, self.edge
        match statement:
            case Execute():
                self._execute(statement)
            case Finish():
                running = [q for q in automaton.questions(statement) if self._holds(q.active)]
                warps = sum(questions.warps for questions in running)
                edge.steps += automaton.steps.after(statement.op, warps)
            case Assume():
                if self.range_of(statement.condition).value == 0:
                    raise _Stuck(None)
                edge.actions.append(statement)
            case Assign():
                self._assign(statement)
            case Havoc():
                self._forget([statement.symbol])
                edge.actions.append(statement)
            case Allocate(symbol, origin, frame_bytes):
                self._pointers[symbol] = automaton.steps.pointer_to(origin, frame_bytes)
            case Spawn():
                edge.steps.append(automaton.fork(statement.op))
                known = self._facts, self._pointers
                edge.workers = [automaton.state_at(entry, 0, *known) for entry in statement.workers]
            case Gather():
                edge.steps.append(automaton.join(statement.op))
            case Unsupported():
                raise _Stuck(statement)

    def _execute(self, statement: Execute) -> None:
        # Everything is decided before anything is added, since a guess restarts the statement.
        op = statement.op
        running = [q for q in self._automaton.questions(statement) if self._holds(q.active)]
        answers = [(questions, self._answer(op, questions)) for questions in running]
        for questions, values in answers:
            steps = self._automaton.steps.at(op, values, statement.frame_bytes, questions.warps)
            self.edge.steps += steps
            if uses_buffers(op, values):
                self.edge.actions += (Masked(op, mask) for mask in questions.masks)

    def _answer(self, op: Operation, questions: Questions) -> Operands:
        if any(term.has(Role.COORDINATE) for term, _ in questions.demands()):
            raise _Stuck(Unsupported(op, _WHY_BY_LANE))
        values: dict[SSAValue, Any] = {
            value: self._holds(on) for value, on in questions.switches.items()
        }
        for value, phase in questions.phases.items():
            if_even, if_odd = (self._index(parity, PHASE, 2) for parity in phase.parities)
            values[value] = Phase((if_even, if_odd), phase.arrival)
        for value, memdesc in questions.memdescs.items():
            pointer = values[value] = self._pointer(memdesc)
            if pointer is None:
                raise _Stuck(Unsupported(op, "its buffer is not known"))
            if pointer.bad_index and uses_buffers(op, values):
                raise _Stuck(BadIndex(op, pointer.allocation, *pointer.bad_index))
        return values

    def _assign(self, statement: Assign) -> None:
        facts: dict[Term, Range] = {}
        pointers: dict[Symbol, Pointer | None] = {}
        for variable, value in statement.values.items():
            if variable.role is Role.BUFFER:
                pointers[variable] = self._pointer(value)
            elif demand := self._automaton.demands.get(variable):
                known = ranges.meet(self._refined(value, demand), variable.range) or variable.range
                if demand.open_in(known) == NOTHING:
                    facts[variable] = demand.class_of(known)
        self._forget(statement.values)
        self._facts |= facts
        self._pointers |= pointers
        self.edge.actions.append(statement)

    def _forget(self, symbols: Iterable[Symbol]) -> None:
        stale = set(symbols)
        self._facts = {t: known for t, known in self._facts.items() if stale.isdisjoint(t.symbols)}
        self._computed = {}

    def range_of(self, term: Term) -> Range:
        return terms.range_of(term, self._facts, self._computed) if self._facts else term.range

    def _holds(self, condition: Term) -> bool:
        if (value := self.range_of(condition).value) is None:
            raise _Split(condition, FLAG)
        return bool(value)

    def _index(self, term: Term, demand: Demand, size: int) -> int:
        """Return an index, or `size` if it is out of range."""
        known = self._refined(term, demand)
        if demand.open_in(known) != NOTHING:
            raise _Split(term, demand)
        return known.residue if 0 <= known.low < size else size

    def _refined(self, term: Term, demand: Demand) -> Range:
        """Return a term's range, after asking for every guess that helps to meet a demand on it.

        The guesses are about the innermost terms, so that other terms can share them.
        """
        known = self.range_of(term)
        if (demand := demand.open_in(known)) == NOTHING:
            return known
        needs = list(demands_on_operands(term, demand))
        if term.operator is terms.SELECT:
            self._refined(*needs[0])
            needs = [needs[1 if self._holds(term.operands[0]) else 2]]
        for operand, need in needs:
            self._refined(operand, need)
        if demand.count_in(known) <= _MAX_CASES:
            raise _Split(term, demand)
        return known

    def _pointer(self, memdesc: Term) -> Pointer | None:
        if isinstance(memdesc, Symbol):
            return self._pointers[memdesc]
        if memdesc.operator is terms.SELECT:
            condition, if_true, if_false = memdesc.operands
            return self._pointer(if_true if self._holds(condition) else if_false)
        source, *indices = memdesc.operands
        pointer, op = self._pointer(source), memdesc.data
        if pointer is None or not indices:
            return pointer and pointer.through(op)
        size = ring_size(op)
        slot = self._index(indices[0], Demand.for_index(size), size)
        if size > MAX_SLOTS and slot < size and self.range_of(indices[0]).value is None:
            raise _Stuck(Unsupported(op, f"it picks among more than {MAX_SLOTS} slots"))
        return pointer.through(op, slot) if slot < size else pointer.past_ring(op, indices[0])
