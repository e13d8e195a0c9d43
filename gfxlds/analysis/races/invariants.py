"""Explores a state space with a solver, which removes the edges that no input can take.

Each node at a loop's header gets an invariant: a range for each of its `Feature`s. From such a node
to the next ones there is no loop, so the paths are described exactly. The solver is asked for an
execution of them that ends outside the next node's invariant, which is then widened to include it.
When it finds none anywhere, the invariants are inductive, and the graph has every real path.
"""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import count, starmap
from typing import NamedTuple

from gfxlds.analysis.races.control import Edge
from gfxlds.analysis.races.features import Feature, Features
from gfxlds.analysis.races.search import Node, StateSpace, Suspect
from gfxlds.analysis.symbolic import ranges, terms
from gfxlds.analysis.symbolic.program import Assign, Assume, Block
from gfxlds.analysis.symbolic.ranges import Range
from gfxlds.analysis.symbolic.solver import Solver, Undecided
from gfxlds.analysis.symbolic.terms import Role, Symbol, Term, constant

_MAX_CONJUNCTS = 6


class Lead(NamedTuple):
    """A suspect that the invariants do not rule out."""

    suspect: Suspect
    node: Node
    edge: Edge
    condition: Term
    """What must hold in the solver's current scope for the edge to be taken."""


class InvariantSearch:
    """Finds the invariants of a state space, for inputs that meet `assumed`."""

    def __init__(self, space: StateSpace, assumed: Term, is_exact: bool = False) -> None:
        self._space = space
        self.solver = Solver(is_exact)
        self.solver.require(assumed)
        self._features = Features(space.automaton)
        self._order = {block: n for n, block in enumerate(space.automaton.program.blocks)}
        self._invariants: dict[Node, Sequence[Range]] = {}
        self._known = constant(1)
        """What holds at the node whose paths are being followed."""
        # Nodes that differ only in their slots and snapshots ask the same questions.
        self._possible: dict[tuple[Term, Term], bool] = {}
        self._widened: dict[object, Sequence[Range] | None] = {}
        self._flag_for = cache(lambda condition: Symbol(Role.UNKNOWN, "reached", ranges.BOOLEAN))
        self._formula = cache(partial(_formula_of, self._features.cyclic))
        self._within = cache(terms.within)
        self._on_arrival = cache(_term_on_arrival)

    def leads(self) -> Iterator[Lead]:
        """Explore the space, and yield each suspect that may be reached.

        If there is none, the kernel is proved.
        """
        pending = _Worklist(self._order)
        pending.add(self._space.start)
        while pending:
            node = pending.pop()
            with self.solver.scope():
                self._known = self._known_at(node)
                self.solver.require(self._known)
                arrivals: dict[tuple[Node, Block], list[Term]] = defaultdict(list)
                yield from self._follow_paths(node, arrivals)
                for (target, header), ways in arrivals.items():
                    if target.state and self._widen(target, header, terms.disjunction(*ways)):
                        pending.add(target)

    def _features_of(self, node: Node) -> Sequence[Feature]:
        return self._features.at(tuple(state.block for state in node.states if state))

    def _known_at(self, node: Node) -> Term:
        facts = [fact for state in node.states if state for fact in state.facts.items()]
        facts = [fact for fact in facts if fact[0] not in self._features.cyclic]
        features = (feature.term for feature in self._features_of(node))
        facts += zip(features, self._invariants.get(node, ()))
        return terms.conjunction(*(self._within(*fact) for fact in facts))

    def _follow_paths(
        self, start: Node, arrivals: dict[tuple[Node, Block], list[Term]]
    ) -> Iterator[Lead]:
        """Follow the paths from a node to the next headers, and add how each may be reached."""
        space = self._space
        ways: dict[Node, list[Term]] = defaultdict(list, {start: [constant(1)]})
        pending = _Worklist(self._order)
        pending.add(start)
        while pending:
            node = pending.pop()
            reached = self._shortened(terms.disjunction(*ways.pop(node)))
            for edge in space.edges(node):
                taken = terms.conjunction(reached, self._formula(edge))
                is_known = edge in space.graph[node] or edge.guard.value == 1
                if not is_known and not self._is_possible(taken):
                    continue
                target = space.follow(node, edge)
                if isinstance(target, Suspect):
                    if self._is_possible(taken):
                        yield Lead(target, node, edge, taken)
                elif edge.ends_segment:
                    arrivals[target, edge.block].append(taken)
                else:
                    ways[target].append(taken)
                    pending.add(target)

    def _shortened(self, condition: Term) -> Term:
        """Return a condition, or a new flag that implies it, so that conditions stay small."""
        if condition.depth <= _MAX_CONJUNCTS and len(condition.operands) <= _MAX_CONJUNCTS:
            return condition
        flag = self._flag_for(condition)
        self.solver.require(terms.disjunction(terms.negation(flag), condition))
        return flag

    def _is_possible(self, condition: Term) -> bool:
        if condition.value is not None:
            return bool(condition.value)
        key = self._known, condition
        if key not in self._possible:
            try:
                self._possible[key] = self.solver.can_hold([condition])
            except Undecided:
                self._possible[key] = True
        return self._possible[key]

    def _widen(self, node: Node, last_block: Block, reached: Term) -> bool:
        """Widen a node's invariant until it holds whenever `reached` does. Return if it changed."""
        features, before = self._features_of(node), self._invariants.get(node)
        key = self._known, reached, last_block, id(features), before
        if key not in self._widened:
            arriving = [self._on_arrival(feature.term, last_block) for feature in features]
            self._widened[key] = self._including(features, before, arriving, reached)
        if (after := self._widened[key]) is not None:
            self._invariants[node] = after
        return after != before

    def _including(
        self,
        features: Sequence[Feature],
        known: Sequence[Range] | None,
        arriving: Sequence[Term],
        reached: Term,
    ) -> Sequence[Range] | None:
        """Return ranges that include `known`, and the values of `arriving` if `reached` holds."""
        while True:
            holds = constant(0)
            if known is not None:
                holds = terms.conjunction(*map(self._within, arriving, known))
            if holds.value == 1:
                return known
            try:
                model = self.solver.model([reached, terms.negation(holds)])
            except Undecided:
                return (ranges.ANY,) * len(features)
            if model is None:
                return known
            olds = known or [None] * len(features)
            known = tuple(map(Feature.widened, features, olds, map(model.value, arriving)))


def _formula_of(ignored: frozenset[Symbol], edge: Edge) -> Term:
    """Return what holds if an edge is taken. A loop's variables keep their old values in it."""
    conditions = [edge.guard]
    for action in edge.actions:
        if isinstance(action, Assume):
            conditions.append(action.condition)
        elif isinstance(action, Assign) and not action.is_carried:
            assigned = (pair for pair in action.integers.items() if pair[0] not in ignored)
            conditions += starmap(terms.equal, assigned)
    return terms.conjunction(*conditions)


def _term_on_arrival(term: Term, last_block: Block) -> Term:
    """Return the value that a term has at the header to which a block jumps."""
    last = last_block.statements[-1] if last_block.statements else None
    if isinstance(last, Assign) and last.is_carried:
        return terms.substitute(term, last.integers)
    return term


class _Worklist:
    """A set of nodes that gives out first the one that is earliest in the program."""

    def __init__(self, order: dict[Block, int]) -> None:
        self._order = order
        self._heap: list[tuple[tuple[int, ...], Node]] = []
        self._members: set[Node] = set()
        self._serial = count()

    def add(self, node: Node) -> None:
        if node not in self._members:
            self._members.add(node)
            ended = len(self._order)
            place = sum(self._order[state.block] if state else ended for state in node.states)
            within = (node.state.index, len(node.state.facts)) if node.state else (0, 0)
            heapq.heappush(self._heap, ((place, *within, next(self._serial)), node))

    def pop(self) -> Node:
        _, node = heapq.heappop(self._heap)
        self._members.remove(node)
        return node

    def __bool__(self) -> bool:
        return bool(self._heap)
