"""Follows leads backwards through a program's control flow, from each use to the kernel's start."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from xdsl.ir import Operation

from gfxlds.analysis.ir.memdesc import memdesc_of, origins
from gfxlds.analysis.races.masked_copies.elements import Hider
from gfxlds.analysis.races.masked_copies.flows import Flows, accesses_of
from gfxlds.analysis.races.masked_copies.leads import Cell, Fate, Lead, Tracer
from gfxlds.analysis.races.masked_copies.loops import CountedLoop
from gfxlds.analysis.races.masked_copies.places import Places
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
from gfxlds.analysis.symbolic.solver import Solver, Undecided
from gfxlds.analysis.symbolic.terms import Role, Term, conjunction, constant, negation

_MAX_QUERIES = 1500
_MAX_STEPS = 300_000
_MAX_ROUNDS = 24
"""The most iterations of one loop through which a witness is sought."""

_Rounds = Mapping[tuple[CountedLoop, object], tuple[int, Term]]
"""For a loop and a subject, how often a lead has passed the header, and its last condition."""


class OutOfBudget(Exception):
    pass


class _Task(NamedTuple):
    """A lead that holds after the first few statements of a block."""

    block: Block
    statements_left: int
    lead: Lead
    rounds: _Rounds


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
        self._sources: dict[Block, list[Block]] = defaultdict(list)
        self._groups = {program.entry: program.entry}
        """For each block, the first block of the group of warps that runs it."""
        self._runs: list[tuple[Block, int, Execute]] = []
        for block in program.blocks:
            for follower in block.followers:
                self._sources[follower].append(block)
                is_worker = follower not in block.successors
                self._groups[follower] = follower if is_worker else self._groups[block]
            numbered = enumerate(block.statements)
            self._runs += [(block, n, run) for n, run in numbered if isinstance(run, Execute)]
        self._loops = {
            block: CountedLoop(program, block, sources[0], sources[1:])
            for block, sources in self._sources.items()
            if block.is_header
        }

    def leads(self) -> Iterator[Lead]:
        """Yield the uses of old data, nearest first, each with its condition on the inputs."""
        pending: deque[_Task] = deque()
        for block, index, run in self._runs:
            for lead in self._tracer.uses(run):
                pending += self._with_handovers(_Task(block, index, lead, {}))
        for _ in range(_MAX_STEPS):
            if not pending:
                return
            block, index, lead, rounds = pending.popleft()
            if lead.condition.value == 0:
                continue
            if index:
                for earlier in self._before(block.statements[index - 1], lead):
                    task = _Task(block, index - 1, earlier, rounds)
                    pending += (
                        [task] if isinstance(lead.subject, Cell) else self._with_handovers(task)
                    )
            elif block is not self._entry:
                pending += self._leave(block, lead, rounds)
            elif lead.subject is None and self._can_hold(lead.condition):
                yield lead
        raise OutOfBudget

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

    def _leave(self, block: Block, lead: Lead, rounds: _Rounds) -> Iterator[_Task]:
        """Carry a lead from the start of a block to the ends of those before it."""
        sources, loop = self._sources[block], self._loops.get(block)
        if loop:
            condition = terms.substitute(lead.condition, loop.counters)
            count, last = rounds.get((loop, lead.subject), (0, condition))
            if self._is_strict and count > _MAX_ROUNDS:
                return
            if not self._is_strict and count >= _patience(lead):
                # Dropping what keeps changing makes the search end.
                condition = conjunction(*(_parts(condition) & _parts(last)))
            rounds = {**rounds, (loop, lead.subject): (count + 1, condition)}
            lead = lead._replace(condition=condition)
        if len(sources) > 1 and not self._is_new(block, lead):
            return
        if loop and lead.subject is None and (reached := loop.is_reached(lead.condition)):
            sources = [loop.entry]
            lead = lead._replace(condition=self._hider.hide(reached, [loop.trip], loop))
        for source in sources:
            earlier, kept = lead, rounds
            if loop:
                trip = constant(0) if source is loop.entry else loop.trip + 1
                earlier = lead._replace(
                    condition=terms.substitute(lead.condition, {loop.trip: trip})
                )
            if loop and source is loop.entry:
                kept = {key: passes for key, passes in rounds.items() if key[0] is not loop}
            if taken := source.condition:
                earlier = earlier.where(taken if block is source.successors[0] else negation(taken))
            yield _Task(source, len(source.statements), earlier, kept)

    def _is_new(self, block: Block, lead: Lead) -> bool:
        """Return whether a lead covers a case that no other has covered at this block."""
        seen = self._seen[block, lead.subject, lead.may_be_cancelled]
        parts = _parts(lead.condition)
        if any(_parts(condition) <= parts for condition in seen):
            return False
        if block.is_header and not self._can_hold(lead.condition, *map(negation, seen)):
            return False
        seen.append(lead.condition)
        return True

    def _with_handovers(self, task: _Task) -> Iterator[_Task]:
        """Yield a task, and if it starts at a load, one for each write there by another partition.

        Which iteration of the writer a load follows is not known, so only the inputs relate them.
        """
        cell = task.lead.subject
        if not isinstance(cell, Cell):
            yield task
            return
        writers = [
            (block, index, run)
            for block, index, run in self._runs
            if self._groups[block] is not self._groups[task.block] and _writes(run.op, cell)
        ]
        if self._is_strict and writers:
            return
        yield task
        parts = _parts(task.lead.condition)
        fixed = (part for part in parts if not part.has(Role.VARIABLE, Role.UNKNOWN, Role.BUFFER))
        lead = task.lead._replace(condition=conjunction(*fixed))
        for block, index, run in writers:
            for earlier in self._tracer.before(run, lead):
                if earlier.subject != cell:
                    subject = None if isinstance(earlier.subject, Cell) else earlier.subject
                    yield _Task(block, index, earlier._replace(subject=subject), {})


def _writes(op: Operation, cell: Cell) -> bool:
    written = (memdesc for effect, memdesc in accesses_of(op) if effect.kind != "read")
    return any(cell.buffer in origins(memdesc) for memdesc in written)


def _patience(lead: Lead) -> int:
    """Return for how many iterations a lead is followed exactly. Its write may be a ring away."""
    if not isinstance(lead.subject, Cell):
        return 1
    memdesc = memdesc_of(lead.subject.buffer)
    is_ring = len(memdesc.shape) > memdesc.encoding.rank
    return (memdesc.shape[0] if is_ring else 1) + 2


def _parts(condition: Term) -> set[Term]:
    return set(condition.operands) if condition.operator is terms.AND else {condition}
