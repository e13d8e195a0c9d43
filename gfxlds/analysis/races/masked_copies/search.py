"""Follows an element backwards through control flow, from each use to the kernel's start."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from itertools import count
from types import MappingProxyType
from typing import NamedTuple, cast

from xdsl.ir import Operation

from gfxlds.analysis.ir.memdesc import memdesc_of, origins
from gfxlds.analysis.races.loops import Loop, LoopNest
from gfxlds.analysis.races.masked_copies.elements import Hider
from gfxlds.analysis.races.masked_copies.flows import Flows, lds_accesses_of
from gfxlds.analysis.races.masked_copies.leads import Cell, Fate, Lead, Tracer
from gfxlds.analysis.races.masked_copies.loops import counters_of, reaches_iteration
from gfxlds.analysis.races.masked_copies.places import Places
from gfxlds.analysis.races.search import OutOfBudget
from gfxlds.analysis.symbolic import terms
from gfxlds.analysis.symbolic.program import (
    Allocate,
    Assign,
    Assume,
    Block,
    Execute,
    Havoc,
    Program,
    Statement,
)
from gfxlds.analysis.symbolic.semantics import shape_of
from gfxlds.analysis.symbolic.solver import Solver, Undecided
from gfxlds.analysis.symbolic.terms import Role, Symbol, Term, conjunction, constant, negation

_MAX_QUERIES = 1500
_MAX_STEPS = 100_000
_MAX_ROUNDS = 16
"""The most iterations of one loop through which a witness is sought."""
_VALUE_ROUNDS = 3
"""How many iterations an accumulator is followed exactly: enough for a pipeline's epilogue."""

_Rounds = Mapping[tuple[Loop, object], tuple[int, Term]]
"""For a loop and a subject, how often a lead has passed the header, and its last condition."""


class _Task(NamedTuple):
    """A lead that holds after the first few statements of a block."""

    block: Block
    statements_left: int
    lead: Lead
    rounds: _Rounds = MappingProxyType({})
    iterations_back: int = 0
    """How many iterations of any loop the lead has gone back."""
    arm: Block | None = None
    """The successor that the lead comes from, if the branch's condition is still to be added."""


class Search:
    """A search for uses of what the copies in `masked` skip, for the inputs that meet `premise`.

    If `is_strict`, it finds only uses that do happen. Otherwise it misses none.
    """

    def __init__(
        self,
        program: Program,
        flows: Flows,
        masked: Collection[Operation],
        premise: Term,
        is_strict: bool,
    ) -> None:
        self._entry, self._is_strict = program.entry, is_strict
        self._solver = Solver()
        self._solver.require(premise)
        self._hider, self._places = Hider(), Places(program)
        self._tracer = Tracer(flows, self._places, masked, self._can_hold, is_strict)
        self._seen: dict[object, list[Term]] = defaultdict(list)
        self._arms: dict[object, set[Block]] = defaultdict(set)
        self._pending: list[tuple[tuple[int, int, int], _Task]] = []
        self._serial_numbers = count()
        self._order = {block: number for number, block in enumerate(program.blocks)}
        self._carried = flows.carried
        self._sources: dict[Block, list[Block]] = defaultdict(list)
        self._groups = {program.entry: program.entry}
        """For each block, the first block of the group of warps that runs it."""
        self._executions: list[tuple[Block, int, Execute]] = []
        for block in program.blocks:
            for follower in block.followers:
                self._sources[follower].append(block)
                is_worker = follower not in block.successors
                self._groups[follower] = follower if is_worker else self._groups[block]
            numbered = enumerate(block.statements)
            self._executions += [
                (block, n, execution) for n, execution in numbered if isinstance(execution, Execute)
            ]
        self._loops = LoopNest(program).by_header
        self._counters = {loop: counters_of(loop) for loop in self._loops.values()}

    def leads(self) -> Iterator[Lead]:
        """Yield the uses of old data, each with its condition on the inputs.

        Those that need the fewest iterations come first.
        """
        for block, index, execution in self._executions:
            for lead in self._tracer.uses(execution):
                self._add_with_other_writers(_Task(block, index, lead))
        for _ in range(_MAX_STEPS):
            if not self._pending:
                return
            task = heapq.heappop(self._pending)[-1]
            block, left, lead = task.block, task.statements_left, task.lead
            if task.arm:
                self._take_branch(task)
            elif left:
                add = self._add if isinstance(lead.subject, Cell) else self._add_with_other_writers
                for earlier in self._before(block.statements[left - 1], lead):
                    add(task._replace(statements_left=left - 1, lead=earlier))
            elif block is not self._entry:
                self._leave(task)
            elif lead.subject is None and self._can_hold(lead.condition):
                yield lead
        raise OutOfBudget

    def _add(self, task: _Task) -> None:
        # Later blocks go first, so that the leads from both arms meet at a branch.
        if task.lead.condition.value != 0:
            rank = task.iterations_back, -self._order[task.block], next(self._serial_numbers)
            heapq.heappush(self._pending, (rank, task))

    def _can_hold(self, *conditions: Term) -> bool:
        if conjunction(*conditions).value == 0:
            return False
        if self._solver.queries > _MAX_QUERIES:
            raise OutOfBudget
        with suppress(Undecided):
            return self._solver.model(conditions) is not None
        return True

    def _before(self, statement: Statement, lead: Lead) -> Iterator[Lead]:
        """Yield what a lead that holds after a statement becomes before it."""
        subject, condition = lead.subject, lead.condition
        match statement:
            case Execute():
                yield from self._tracer.before(statement, lead)
            case Assume():
                yield lead.where(statement.condition)
            case Assign(values):
                numbers = {name: self._places.number(term) for name, term in values.items()}
                yield lead._replace(condition=terms.substitute(condition, numbers))
            case Havoc(symbol) if symbol not in condition.symbols or symbol.data in self._carried:
                yield lead
            case Havoc(symbol) if self._is_strict and shape_of(symbol.data):
                return
            case Havoc(symbol, example) if self._is_strict:
                # A witness cannot choose a value that has no example, so either guess must do.
                guesses = [example] if example else [constant(0), constant(1)]
                cases = (terms.substitute(condition, {symbol: guess}) for guess in guesses)
                yield lead._replace(condition=conjunction(*cases))
            case Havoc(symbol):
                yield lead._replace(condition=self._hider.hide(condition, [symbol], statement))
            case Allocate() if isinstance(subject, Cell) and statement.origin is subject.buffer:
                if subject.fate is not Fate.UNTOUCHED:
                    yield lead._replace(subject=None, may_be_cancelled=False)
            case _:
                yield lead

    def _leave(self, task: _Task) -> None:
        """Carry a lead from the start of a block to the ends of those before it."""
        block, sources = task.block, self._sources[task.block]
        loop = self._loops.get(block)
        if loop:
            task = self._at_header(loop, task)
        lead = task.lead
        if len(sources) > 1 and not self._is_new(block, lead):
            return
        if loop and lead.subject is None:
            reached = reaches_iteration(loop, self._counters[loop], lead.condition)
            if reached is not None:  # so the earlier iterations need not be followed
                sources = [loop.entry]
                lead = lead._replace(condition=self._hider.hide(reached, [loop.iteration], loop))
        for source in sources:
            earlier = task._replace(block=source, statements_left=len(source.statements), lead=lead)
            if loop and source is loop.entry:
                rounds = {key: last for key, last in task.rounds.items() if key[0] is not loop}
                earlier = _with_value(earlier, loop.iteration, constant(0))._replace(rounds=rounds)
            elif loop:
                earlier = _with_value(earlier, loop.iteration, loop.iteration + 1)._replace(
                    iterations_back=task.iterations_back + 1
                )
            elif source.condition:
                self._arms[source, lead.subject, lead.condition, lead.may_be_cancelled].add(block)
                earlier = earlier._replace(arm=block)
            self._add(earlier)

    def _at_header(self, loop: Loop, task: _Task) -> _Task:
        """Return a task with each counter in its condition replaced by the counter's value.

        After a few iterations, only the conjuncts that stay the same are kept, so the search ends.
        """
        lead = task.lead
        condition = terms.substitute(lead.condition, self._counters[loop])
        passes, last = task.rounds.get((loop, lead.subject), (0, condition))
        if self._is_strict and passes > _MAX_ROUNDS:
            condition = constant(0)
        elif not self._is_strict and passes >= _exact_iterations(lead):
            condition = conjunction(*(_conjuncts(condition) & _conjuncts(last)))
        rounds = {**task.rounds, (loop, lead.subject): (passes + 1, condition)}
        return task._replace(lead=lead._replace(condition=condition), rounds=rounds)

    def _take_branch(self, task: _Task) -> None:
        """Add a branch's condition to a lead, unless the same lead came from the other arm."""
        block, lead = task.block, task.lead
        if len(self._arms[block, lead.subject, lead.condition, lead.may_be_cancelled]) == 1:
            taken = cast(Term, block.condition)
            lead = lead.where(taken if task.arm is block.successors[0] else negation(taken))
        if self._is_new((block, "end"), lead):
            self._add(task._replace(lead=lead, arm=None))

    def _is_new(self, point: object, lead: Lead) -> bool:
        """Return whether a lead covers a case that no other has covered at this point."""
        seen = self._seen[point, lead.subject, lead.may_be_cancelled]
        parts = _conjuncts(lead.condition)
        if any(_conjuncts(condition) <= parts for condition in seen):
            return False
        if point in self._loops and not self._can_hold(lead.condition, *map(negation, seen)):
            return False
        seen.append(lead.condition)
        return True

    def _add_with_other_writers(self, task: _Task) -> None:
        """Add a task, and if it starts at a load, one for each write there by another partition.

        Which iteration of the writer a load follows is not known, so only the inputs relate them.
        """
        cell = task.lead.subject
        if not isinstance(cell, Cell):
            self._add(task)
            return
        writers = [
            (block, index, execution)
            for block, index, execution in self._executions
            if self._groups[block] is not self._groups[task.block] and _writes(execution.op, cell)
        ]
        if self._is_strict and writers:
            return
        self._add(task)
        parts = _conjuncts(task.lead.condition)
        fixed = (part for part in parts if not part.has(Role.VARIABLE, Role.UNKNOWN, Role.BUFFER))
        lead = task.lead._replace(condition=conjunction(*fixed))
        for block, index, execution in writers:
            for earlier in self._tracer.before(execution, lead):
                if earlier.subject != cell:
                    subject = None if isinstance(earlier.subject, Cell) else earlier.subject
                    self._add(_Task(block, index, earlier._replace(subject=subject)))


def _with_value(task: _Task, symbol: Symbol, value: Term) -> _Task:
    condition = terms.substitute(task.lead.condition, {symbol: value})
    return task._replace(lead=task.lead._replace(condition=condition))


def _writes(op: Operation, cell: Cell) -> bool:
    written = (memdesc for effect, memdesc in lds_accesses_of(op) if effect.kind != "read")
    return any(cell.buffer in origins(memdesc) for memdesc in written)


def _exact_iterations(lead: Lead) -> int:
    """Return for how many iterations a lead is followed exactly. Its write may be a ring away."""
    if not isinstance(lead.subject, Cell):
        return _VALUE_ROUNDS
    memdesc = memdesc_of(lead.subject.buffer)
    is_ring = len(memdesc.shape) > memdesc.encoding.rank
    return (memdesc.shape[0] if is_ring else 1) + 2


def _conjuncts(condition: Term) -> set[Term]:
    return set(terms.conjuncts(condition))
