"""The arguments that give a problem's size, and how large they must be to avoid a fault."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace

from gfxlds.analysis.races.control import Automaton
from gfxlds.analysis.races.replay import Run, replay
from gfxlds.analysis.symbolic import ranges, terms
from gfxlds.analysis.symbolic.program import Assign, Execute, Program
from gfxlds.analysis.symbolic.terms import Role, Symbol, Term, constant
from gfxlds.support.witnesses import Witness

MAX_SMALL_TRIPS = 16
"""A fault counts as one of small sizes only if loops this long no longer have it."""
_MAX_DOUBLINGS = 20
_MAX_EDGES = 20_000
_EXAMPLE_TRIPS = 6


def size_arguments(program: Program) -> list[Symbol]:
    """Return the arguments that empty a loop or a mask when they are 0, whatever the others are.

    A flag that merely selects a bound is not a size.
    """
    sizes = {
        argument
        for condition in _conditions_for_work(program)
        for argument in _numbers_in(condition)
        if terms.substitute(condition, {argument: constant(0)}).value == 0
    }
    return sorted(sizes, key=lambda argument: argument.data.index)


def _conditions_for_work(program: Program) -> Iterator[Term]:
    """Yield the condition under which each loop runs at all, and each bound of a mask holds."""
    firsts: dict[Symbol, Term] = {}
    for statement in program.statements:
        if isinstance(statement, Assign) and statement.is_carried:
            firsts = {**statement.values, **firsts}
        elif isinstance(statement, Execute):
            masks = (term for term in statement.values.values() if term.has(Role.COORDINATE))
            bounds = (bound for mask in masks for bound in terms.conjuncts(mask))
            yield from (
                terms.for_some_element(bound) for bound in bounds if bound.has(Role.COORDINATE)
            )
    for block in program.blocks:
        if block.is_header and block.condition:
            own = {
                variable: first
                for variable, first in firsts.items()
                if variable.data is block.loops[-1]
            }
            yield from terms.conjuncts(terms.substitute(block.condition, own))


def _numbers_in(term: Term) -> set[Symbol]:
    """Return the integer arguments in a term, except those that only decide a select."""
    if isinstance(term, Symbol):
        is_number = term.role is Role.ARGUMENT and term.range != ranges.BOOLEAN
        return {term} if is_number else set()
    if term.operator is terms.LOAD:
        return set()
    operands = term.operands[1:] if term.operator is terms.SELECT else term.operands
    return set[Symbol]().union(*map(_numbers_in, operands))


def least_safe_size(automaton: Automaton, run: Run, size: Symbol) -> int | None:
    """Return the value of `size` from which on a faulty run seems to have no fault.

    This is a guess from a few runs, which must still be proved. Return None if the fault does not
    go away while the loops are short.
    """
    stride = size.range.stride
    start = run.witness.arguments.get(size.name, 0)

    def run_with(steps: int) -> Run:
        arguments = {**run.witness.arguments, size.name: start + steps * stride}
        return replay(automaton, replace(run.witness, arguments=arguments), max_edges=_MAX_EDGES)

    for doublings in range(_MAX_DOUBLINGS):
        larger = run_with(1 << doublings)
        if larger.trace.is_cut and not larger.faults and not larger.breaks_assumption:
            return None
        if not larger.faults and not larger.breaks_assumption:
            steps = bisect_left(range(1 << doublings), True, key=lambda n: not run_with(n).faults)
            comes_back = any(run_with(steps + more).faults for more in (1, 2, 3))
            return None if comes_back else start + steps * stride
        if _most_trips(larger, run) > MAX_SMALL_TRIPS:
            return None
    return None


def _most_trips(run: Run, before: Run) -> int:
    """Return the largest trip count that a run has and the run `before` does not."""
    changed = (trips for loop, trips in run.trips.items() if trips != before.trips.get(loop))
    return max(changed, default=0)


def example_run(automaton: Automaton) -> Run:
    """Return a run whose loops are just long enough to fill a pipeline, to show or to measure."""
    program = automaton.program
    arguments = [symbol for symbol in program.symbols if symbol.role is Role.ARGUMENT]
    arguments.sort(key=lambda argument: argument.data.index)
    arrays = sorted({term.data.name for term in automaton.integers if term.operator is terms.LOAD})
    runs: list[Run] = []
    for doublings in range(_MAX_DOUBLINGS if arguments or arrays else 1):
        values = {
            a.name: int(min(max(1 << doublings, a.range.stride), a.range.high)) for a in arguments
        }
        witness = Witness(values, fills=dict.fromkeys(arrays, 1 << doublings))
        runs.append(replay(automaton, witness, max_edges=_MAX_EDGES // 10))
        if _most_trips(runs[-1], runs[0]) >= _EXAMPLE_TRIPS or (
            not runs[-1].trips and runs[-1].trace.steps and doublings > 10
        ):
            break
    return max(runs, key=lambda run: (not run.trace.is_cut, len(run.trace.steps)))
