"""Finds the loads that each store may reach with nothing to order them.

This is a forward dataflow analysis. Its facts are called *tokens*, and have nothing to do with
`!ttg.async.token`. A token follows the store along every path, until waits and barriers have
ordered it. A path that goes back to the header of a loop around the store reaches a later
iteration. The load then gets new symbols for all that the loop changes.
"""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache, cached_property
from math import inf
from typing import NamedTuple, TypeVar

from msgspec import Struct, field
from xdsl.ir import Operation

from gfxlds.analysis.races.global_memory.loops import Loops
from gfxlds.analysis.races.global_memory.steps import GlobalSteps, queue_of_access
from gfxlds.analysis.races.happens_before.trace import (
    BarrierStep,
    ClusterArrive,
    ClusterWait,
    MemoryAccess,
    Queue,
    Step,
    Wait,
)
from gfxlds.analysis.races.loops import Loop
from gfxlds.analysis.symbolic import terms
from gfxlds.analysis.symbolic.program import (
    Assign,
    Assume,
    Block,
    Execute,
    Finish,
    Gather,
    Program,
    Spawn,
    Statement,
)
from gfxlds.analysis.symbolic.ranges import between
from gfxlds.analysis.symbolic.terms import Role, Symbol, Term, constant
from gfxlds.dialects.common import num_warps

_MAX_COUNT = 64
"""No wait has a larger count."""
_Place = TypeVar("_Place")


class Token(NamedTuple):
    """How far the ordering of a store has come. A token with no queue is never ordered."""

    queue: Queue | None
    later: int = 0
    """The instructions that have entered the queue since the store."""
    is_finished: bool = False
    cluster_steps: tuple[type[Step], ...] = ()
    """What must still follow a barrier, if the store is to be ordered for other workgroups."""
    is_past_barrier: bool = False

    def after(self, step: Step, counts_barriers: bool) -> Token | None:
        """Return the token after a step, or None if that orders the store."""
        if self.is_past_barrier and type(step) is self.cluster_steps[0]:
            left = self.cluster_steps[1:]
            return self._replace(cluster_steps=left) if left else None
        if self.is_finished:
            if type(step) is BarrierStep and counts_barriers:
                return self._replace(is_past_barrier=True) if self.cluster_steps else None
        elif type(step) is MemoryAccess and step.queue is self.queue:
            return self._replace(later=min(self.later + step.instructions, _MAX_COUNT))
        elif type(step) is Wait and self.queue in step.queues and step.outstanding <= self.later:
            return self._replace(later=0, is_finished=True)
        return self


Tokens = Mapping[Token, Term]
"""The tokens that may be at some point, each with a condition that holds if it is."""


class Pair(Struct, frozen=True, eq=False):
    """A store and a load that may be unordered, but only if `condition` holds."""

    store: Execute
    load: Execute
    condition: Term
    renamed: Mapping[Symbol, Term]
    """The load's values of the symbols that may have changed since the store."""
    is_concurrent: bool = False
    """Whether they are in different partitions of a `warp_specialize`, and so in either order."""
    is_across_workgroups: bool = False


class _Reached(Struct):
    """The accesses and the back edges at which tokens arrive."""

    accesses: dict[Execute, Tokens] = field(default_factory=dict[Execute, Tokens])
    back_edges: dict[Loop, Tokens] = field(default_factory=dict[Loop, Tokens])
    renamed: Mapping[Symbol, Term] = field(default_factory=dict[Symbol, Term])
    """The values there of the symbols that may have changed since the store."""


class PairFinder:
    """Follows the stores among `accesses` through a program, whose ops take `steps`."""

    def __init__(
        self, program: Program, loops: Loops, steps: GlobalSteps, accesses: Collection[Operation]
    ) -> None:
        self._program = program
        self._loops = loops
        self._steps_at = cache(steps.ordering_at)
        self._steps = steps
        # Warps that run a barrier behind are left to the prover.
        self._counts_barriers = not steps.has_skew(program)
        self._order = {block: number for number, block in enumerate(program.blocks)}
        self._places = {
            statement: (block, index)
            for block in program.blocks
            for index, statement in enumerate(block.statements)
            if isinstance(statement, Execute) and statement.op in accesses
        }
        self.accesses = list(self._places)
        self._after_iteration = cache(self._find_after_iteration)

    def pairs(
        self, store: Execute, loads: Collection[Execute], is_across_workgroups: bool
    ) -> Iterator[Pair]:
        """Yield a pair for each way in which one of `loads` may be unordered with a store."""
        if store not in self._conditions:
            return
        block, index = self._places[store]
        cluster_steps = (ClusterArrive, ClusterWait) if is_across_workgroups else ()
        token = Token(queue_of_access(store.op), cluster_steps=cluster_steps)
        around = self._loops.around[block]
        stages = [self._follow(block, index + 1, {token: self._conditions[store]})]
        for loop in reversed(around):
            if any(loop in stage.back_edges for stage in stages):
                stages.append(self._in_later_iterations(loop, stages))
        for stage in stages:
            for load, tokens in stage.accesses.items():
                if load in loads:
                    condition = _any(list(tokens.values()))
                    yield Pair(store, load, condition, stage.renamed, False, is_across_workgroups)
        for load in loads:
            if load in self._conditions and self._are_concurrent(store, load):
                renamed = _fresh(around[0].symbols if around else ())
                at_load = terms.substitute(self._conditions[load], renamed)
                condition = terms.conjunction(self._conditions[store], at_load)
                yield Pair(store, load, condition, renamed, True, is_across_workgroups)

    @cached_property
    def _conditions(self) -> dict[Execute, Term]:
        """For each access, a condition that holds whenever it runs."""
        token = Token(None)
        reached = self._follow(self._program.entry, 0, {token: constant(1)}, enters_workers=True)
        return {access: tokens[token] for access, tokens in reached.accesses.items()}

    def _in_later_iterations(self, loop: Loop, stages: Sequence[_Reached]) -> _Reached:
        """Follow the tokens that some earlier stages have brought to a loop's back edge."""
        firsts = (token for stage in stages for token in stage.back_edges.get(loop, ()))
        distances = {first: self._distances(loop, first) for first in firsts}
        farthest = max(far for found in distances.values() for _, far in found.values())
        distance: Term = constant(1)
        if farthest > 1:
            distance += Symbol(Role.VARIABLE, "distance", between(0, farthest - 1))
        renamed = _fresh(loop.symbols) | {loop.iteration: loop.iteration + distance}
        arriving: Tokens = {}
        for stage in stages:
            progress = self._loops.progress(loop, stage.renamed, renamed, distance)
            arriving = _merged(arriving, _given(stage.back_edges.get(loop, {}), progress))
        reached = _Reached(renamed=renamed)
        for first, before in arriving.items():
            for token, visits in distances[first].items():
                known = terms.conjunction(before, terms.within(distance, between(*visits)))
                found = self._follow(loop.header, 0, {token: constant(1)})
                _add(reached.accesses, found.accesses, known, renamed)
                _add(reached.back_edges, found.back_edges, known, renamed)
        return reached

    def _distances(self, loop: Loop, first: Token) -> dict[Token, tuple[int, float]]:
        """Return the tokens that `first` may become at a loop's header, and after how many visits.

        Each has the least and the greatest number of visits, counting that of `first` as 1.
        """
        rounds = [frozenset([first])]
        while (later := self._after_iterations(loop, rounds[-1])) not in rounds:
            rounds.append(later)
        recurring = frozenset[Token]().union(*rounds[rounds.index(later) :])
        distances: dict[Token, tuple[int, float]] = {}
        for number, tokens in enumerate(rounds, 1):
            for token in sorted(tokens, key=repr):
                near, _ = distances.get(token, (number, 0))
                distances[token] = near, inf if token in recurring else number
        return distances

    def _after_iterations(self, loop: Loop, tokens: Collection[Token]) -> frozenset[Token]:
        return frozenset[Token]().union(*(self._after_iteration(loop, token) for token in tokens))

    def _find_after_iteration(self, loop: Loop, token: Token) -> frozenset[Token]:
        if token.queue is None:
            return frozenset([token])
        reached = self._follow(loop.header, 0, {token: constant(1)}, within=loop)
        return frozenset(reached.back_edges.get(loop, ()))

    def _follow(
        self,
        start: Block,
        index: int,
        tokens: Tokens,
        within: Loop | None = None,
        enters_workers: bool = False,
    ) -> _Reached:
        """Follow tokens forwards from a statement, as far as the back edges of the loops around."""
        reached = _Reached()
        arriving: dict[Block, list[Tokens]] = defaultdict(list, {start: [tokens]})
        pending = [self._order[start]]
        while pending:
            block = self._program.blocks[heapq.heappop(pending)]
            tokens = _merged(*arriving[block])
            if block.is_header and block is not start:
                tokens = self._at_header(self._loops.by_header[block], tokens)
            for statement in block.statements[index if block is start else 0 :]:
                if not (tokens := self._after(statement, tokens)):
                    break
                if isinstance(statement, Execute) and statement in self._places:
                    reached.accesses[statement] = tokens
            for follower in block.followers if enters_workers else block.successors:
                passed = tokens
                if block.condition:
                    holds = self._loops.rewritten(block.condition)
                    is_first = follower is block.successors[0]
                    passed = _given(tokens, holds if is_first else terms.negation(holds))
                if not passed or (within and within not in self._loops.around[follower]):
                    continue
                if self._order[follower] <= self._order[block]:
                    loop = self._loops.by_header[follower]
                    reached.back_edges[loop] = _merged(reached.back_edges.get(loop, {}), passed)
                    continue
                if follower not in arriving:
                    heapq.heappush(pending, self._order[follower])
                arriving[follower].append(passed)
        return reached

    def _at_header(self, loop: Loop, entering: Tokens) -> Tokens:
        """Return the tokens at the start of any iteration of a loop, given those at its entry."""
        found = [
            _given({token: condition}, terms.within(loop.iteration + 1, between(*visits)))
            for first, condition in entering.items()
            for token, visits in self._distances(loop, first).items()
        ]
        return _given(_merged(*found), self._loops.invariant(loop))

    def _after(self, statement: Statement, tokens: Tokens) -> Tokens:
        match statement:
            case Assume(condition):
                return _given(tokens, self._loops.rewritten(condition))
            case Assign(integers=integers, is_carried=False):
                equalities = map(terms.equal, integers, integers.values())
                return _given(tokens, self._loops.rewritten(terms.conjunction(*equalities)))
            case Execute(op, active=active) if active.value == 1:
                return self._after_steps(self._steps_at(op), tokens)
            case Finish(op, active) if active.value == 1:
                return self._after_steps(self._steps.after(op, (1 << num_warps(op)) - 1), tokens)
            case _:
                return tokens

    def _after_steps(self, steps: Sequence[Step], tokens: Tokens) -> Tokens:
        for step in steps:
            changed = ((old.after(step, self._counts_barriers), old) for old in tokens)
            tokens = _merged(*({new: tokens[old]} for new, old in changed if new))
        return tokens

    def _are_concurrent(self, store: Execute, load: Execute) -> bool:
        """Return whether a token cannot follow a store to a load, as other warps run that."""
        ours, theirs = (self._partitions[self._places[access][0]] for access in (store, load))
        if queue_of_access(store.op) is Queue.GLOBAL_STORE:
            return ours.spawn is theirs.spawn and ours.worker is not theirs.worker
        # A copy may outlast its partition.
        return ours.worker is not theirs.worker or bool(ours.worker and ours.worker.loops)

    @cached_property
    def _partitions(self) -> dict[Block, _Partition]:
        partitions = {self._program.entry: _Partition()}
        for block in self._program.blocks:
            last = block.statements[-1] if block.statements else None
            partition = _Partition() if isinstance(last, Gather) else partitions[block]
            if isinstance(last, Spawn):
                partition = _Partition(last)
                partitions |= {worker: _Partition(last, worker) for worker in last.workers}
            partitions |= dict.fromkeys(block.successors, partition)
        return partitions


class _Partition(NamedTuple):
    """The `warp_specialize` around a block, if any, and the first block of its worker, if any."""

    spawn: Spawn | None = None
    worker: Block | None = None


def _fresh(symbols: Collection[Symbol]) -> dict[Symbol, Term]:
    return {
        symbol: Symbol(symbol.role, f"later {symbol.name}", symbol.range, symbol.data)
        for symbol in sorted(symbols, key=terms.serial_of)
    }


def _add(
    totals: dict[_Place, Tokens],
    found: Mapping[_Place, Tokens],
    known: Term,
    renamed: Mapping[Symbol, Term],
) -> None:
    """Add to `totals` the tokens `found` in a later iteration, in which `known` holds."""
    for place, tokens in found.items():
        later = {token: terms.substitute(holds, renamed) for token, holds in tokens.items()}
        if later := _given(later, known):
            totals[place] = _merged(totals.get(place, {}), later)


def _given(tokens: Tokens, condition: Term) -> Tokens:
    """Return the tokens that may remain if a condition holds."""
    narrowed = ((token, terms.conjunction(known, condition)) for token, known in tokens.items())
    return {token: known for token, known in narrowed if known.value != 0}


def _merged(*arriving: Tokens) -> Tokens:
    if len(arriving) == 1:
        return arriving[0]
    conditions: dict[Token, list[Term]] = defaultdict(list)
    for tokens in arriving:
        for token, condition in tokens.items():
            conditions[token].append(condition)
    return {token: _any(alternatives) for token, alternatives in conditions.items()}


def _any(conditions: Sequence[Term]) -> Term:
    """Return a disjunction, with the parts that all the conditions share taken out of it."""
    if len(conditions) == 1:
        return conditions[0]
    parts = [set(terms.conjuncts(condition)) for condition in conditions]
    shared = parts[0].intersection(*parts)
    alternatives = (terms.conjunction(*own - shared) for own in parts)
    return terms.conjunction(*shared, terms.disjunction(*alternatives))
