"""Finds inputs that lead to a suspect, and keeps them only if a run on them has a fault."""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import count, islice
from typing import NamedTuple

from gfxlds.analysis.ir.integers import width
from gfxlds.analysis.races.control import Automaton, Edge, Masked
from gfxlds.analysis.races.happens_before.witness import describe, identity, moments_of
from gfxlds.analysis.races.invariants import Lead
from gfxlds.analysis.races.replay import MAX_EDGES, Run, replay
from gfxlds.analysis.races.search import Graph, Node, Suspect
from gfxlds.analysis.symbolic import terms
from gfxlds.analysis.symbolic.choosing import choose_witness
from gfxlds.analysis.symbolic.program import Assign, Assume, Havoc
from gfxlds.analysis.symbolic.semantics import first_element
from gfxlds.analysis.symbolic.solver import Model, Solver, Undecided
from gfxlds.analysis.symbolic.terms import Role, Symbol, Term, constant
from gfxlds.dialects.common import name_of, position_of
from gfxlds.support.witnesses import Witness

_MAX_PATHS = 3000
_MAX_QUERIES = 300
_MAX_VISITS = 2
"""How often a search goes through one node with the same values, by different paths."""
_MAX_WITNESSES = 3
_SHORT_RUN = 5_000


class _Path(NamedTuple):
    """A path from the start of the kernel, with the variables as terms over the inputs."""

    node: Node
    length: int
    values: Mapping[Symbol, Term]
    added: Mapping[Term, Term]
    """What atomics have added to each loaded element."""
    conditions: tuple[Term, ...]
    wishes: tuple[Term, ...]
    """The conditions under which the path's masked copies do move their bytes."""
    model: Model | None


class CounterexampleFinder:
    """Looks for runs with a fault, among the inputs that meet `assumed`."""

    def __init__(self, automaton: Automaton, assumed: Term) -> None:
        self._automaton = automaton
        self._assumed = assumed
        self._inputs = automaton.program.inputs
        statements = list(automaton.program.statements)
        promises = (
            statement.condition for statement in statements if isinstance(statement, Assume)
        )
        self._promises = [term for term in promises if not term.has(Role.VARIABLE, Role.UNKNOWN)]
        self._arguments = {s for s in automaton.program.symbols if s.role is Role.ARGUMENT}
        self._solver: Solver | None = None
        self.doubts: list[Suspect] = []
        """The faults that depend on a result which a witness has no way to choose."""

    def near(self, lead: Lead, solver: Solver) -> Run | None:
        """Try the inputs for which the invariants let a suspect be reached.

        This is quick even if the fault comes only after thousands of iterations.
        """
        mentioned = [*self._automaton.integers, *self._arguments, self._assumed]
        masks = (action.mask for action in lead.edge.actions if isinstance(action, Masked))
        wishes = [*self._promises, *_wishes(masks)]
        witness = choose_witness(solver, self._inputs, [lead.condition], wishes, mentioned)
        run = witness and self._confirmed(witness)
        return run if run and not run.partly_masked else None

    def along(self, graph: Graph, lead: Lead, least: int = 0) -> Run | None:
        """Try the paths of a graph that lead to a suspect, shortest first.

        The inputs are made at least `least` where they can be, so that the run goes on for longer.
        """
        if self._solver is None:
            self._solver = Solver(is_exact=True)
            self._solver.require(self._assumed)
        statements = self._automaton.program.statements
        has_guesses = any(isinstance(s, Havoc) and not s.example for s in statements)
        symbols = [term for term in self._automaton.integers if isinstance(term, Symbol)]
        for guess in (0, 1) if has_guesses else (0,):
            for path in islice(self._paths(self._solver, graph, lead, guess), _MAX_WITNESSES):
                wishes = [*self._promises, *path.wishes]
                parts = terms.subterms([*path.conditions, *symbols]) if least else ()
                numbers = (t for t in parts if t.operator is terms.LOAD or t in self._arguments)
                wishes += (terms.at_least(number, least) for number in numbers)
                witness = choose_witness(
                    self._solver,
                    self._inputs,
                    path.conditions,
                    wishes,
                    [*symbols, *self._arguments, self._assumed],
                )
                if run := witness and self._confirmed(witness):
                    return run
                if self.doubts:
                    return None
        return None

    def _confirmed(self, witness: Witness) -> Run | None:
        """Return the run of a witness if it has a fault, whatever the unknown results are."""
        if not self._meets_assumptions(witness):
            return None
        # Most faults come early, and the rest of the run may be endless.
        for max_edges in (_SHORT_RUN, MAX_EDGES):
            run = replay(self._automaton, witness, max_edges=max_edges)
            if run.breaks_assumption:
                return None
            if run.faults or not any(part.is_cut for part in (run.trace, *run.trace.workers)):
                break
        if run.guessed:
            self._keep_certain_faults(run, max_edges)
        return run if run.faults else None

    def _keep_certain_faults(self, run: Run, max_edges: int) -> None:
        """Drop the faults of a run that may depend on a result which it had to guess."""
        other = replay(self._automaton, run.witness, 1, max_edges)
        source, *more = {*run.guessed, *other.guessed}
        is_one_flag = not more and all(width(result.type) == 1 for result in source.results)
        # With one flag both outcomes were tried. Otherwise only what precedes a guess is certain.
        reference = other if is_one_flag else replay(self._automaton, run.witness, None, max_edges)
        certain = set(map(identity, reference.faults))
        doubtful = run if run.faults else other
        if doubtful.faults and certain.isdisjoint(map(identity, run.faults)):
            self.doubts.append(_doubt_of(doubtful))
        run.faults = [fault for fault in run.faults if identity(fault) in certain]

    def _meets_assumptions(self, witness: Witness) -> bool:
        # The solver of `near` knows only simple facts about products.
        return bool(terms.evaluate(self._assumed, {}, partial(self._inputs.read, witness)))

    def _paths(self, solver: Solver, graph: Graph, lead: Lead, guess: int) -> Iterator[_Path]:
        """Yield the feasible paths to a suspect, by an A* search."""
        distances = _distances_to(lead.node, graph)
        serial, visits = count(), Counter[object]()
        start = _Path(next(iter(graph)), 0, {}, {}, (), (), None)
        heap = [(0, 0, next(serial), start)]
        last_query = solver.queries + _MAX_QUERIES
        for _ in range(_MAX_PATHS):
            if not heap or solver.queries > last_query:
                return
            *_, path = heapq.heappop(heap)
            if path.node == lead.node and (
                last := _extended(solver, path, lead.edge, path.node, guess)
            ):
                yield last
            for edge, node in graph[path.node].items():
                if node in distances and (longer := _extended(solver, path, edge, node, guess)):
                    key = node, *longer.values.values()
                    visits[key] += 1
                    if visits[key] <= _MAX_VISITS:
                        estimate = longer.length + distances[node]
                        heapq.heappush(heap, (estimate, -longer.length, next(serial), longer))


def _extended(solver: Solver, path: _Path, edge: Edge, node: Node, guess: int) -> _Path | None:
    """Return a path with one more edge, or None if no input takes it."""
    values, added = dict(path.values), dict(path.added)
    new = [terms.substitute(edge.guard, values)]
    if new[0].value == 0:
        return None
    masks: list[Term] = []
    for action in edge.actions:
        if isinstance(action, Assume):
            new.append(terms.substitute(action.condition, values))
        elif isinstance(action, Assign):
            values |= {key: terms.substitute(new, values) for key, new in action.integers.items()}
        elif isinstance(action, Masked):
            masks.append(terms.substitute(action.mask, values))
        elif action.example is None:
            values[action.symbol] = constant(guess)
        else:
            example = terms.substitute(action.example, values)
            values[action.symbol] = example + added.get(example, 0)
            if action.increment is not None:
                added[example] = terms.substitute(action.increment, values) + added.get(example, 0)
    condition, model = terms.conjunction(*new), path.model
    conditions = path.conditions if condition.value == 1 else (*path.conditions, condition)
    if condition.value != 1 and not (model and model.value(condition)):
        model = None
        with suppress(Undecided):
            model = solver.model(conditions) if condition.value != 0 else None
        if model is None:
            return None
    wishes = (*path.wishes, *_wishes(masks))
    return _Path(node, path.length + 1, values, added, conditions, wishes, model)


def _doubt_of(run: Run) -> Suspect:
    fault, source = run.faults[0], run.guessed[0]
    where = f"the {name_of(source)} of line {position_of(source).line}"
    reason = (
        f"if the data makes {where} give a certain result, {describe(fault, run.trace).message}"
    )
    return Suspect(moments_of(fault)[0].step.op, reason)


def _wishes(masks: Iterable[Term]) -> Sequence[Term]:
    """Return the conditions that each mask is on everywhere, or at least in its first element."""
    return [wish(mask) for mask in masks for wish in (terms.for_every_element, first_element)]


def _distances_to(goal: Node, graph: Graph) -> dict[Node, int]:
    sources: dict[Node, list[Node]] = defaultdict(list)
    for node, edges in graph.items():
        for target in edges.values():
            sources[target].append(node)
    distances, pending = {goal: 0}, [goal]
    for node in pending:
        for source in sources[node]:
            if source not in distances:
                distances[source] = distances[node] + 1
                pending.append(source)
    return distances
