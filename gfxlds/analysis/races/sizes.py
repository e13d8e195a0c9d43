"""The arguments that give a problem's size, and how large they must be to avoid a fault."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Collection, Iterator

from gfxlds.analysis.races.control import Automaton
from gfxlds.analysis.races.replay import Run, replay
from gfxlds.analysis.symbolic import ranges, terms
from gfxlds.analysis.symbolic.program import Assign, Block, Execute, Program
from gfxlds.analysis.symbolic.terms import Role, Symbol, Term, constant
from gfxlds.support.structs import replace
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
    conditions = (*_entry_conditions(program).values(), *_mask_bounds(program))
    sizes = {argument for condition in conditions for argument in _sizes_in(condition)}
    return sorted(sizes, key=lambda argument: argument.data.index)


def has_other_work(program: Program, run: Run, empty: Collection[Symbol]) -> bool:
    """Return whether a run whose sizes `empty` are 0 still runs a loop over another size.

    The problem is then not empty, as when only a prefix is. A loop around an empty one does not
    count, and nor does one over the same sizes as that.
    """
    sizes = {block: _sizes_in(condition) for block, condition in _entry_conditions(program).items()}
    around = {loop for block in sizes if not sizes[block].isdisjoint(empty) for loop in block.loops}
    explained = {size for block in sizes if block.loops[-1] in around for size in sizes[block]}
    return any(run.trips.get(block.loops[-1]) and sizes[block] - explained for block in sizes)


def _sizes_in(condition: Term) -> set[Symbol]:
    return {
        argument
        for part in terms.conjuncts(condition)
        for argument in _numbers_in(part)
        if terms.substitute(part, {argument: constant(0)}).value == 0
    }


def _mask_bounds(program: Program) -> Iterator[Term]:
    """Yield the condition under which each bound in a mask holds for any element."""
    for statement in program.statements:
        for term in statement.values.values() if isinstance(statement, Execute) else ():
            bounds = (bound for bound in terms.conjuncts(term) if bound.has(Role.COORDINATE))
            yield from map(terms.for_some_element, bounds)


def _entry_conditions(program: Program) -> dict[Block, Term]:
    """Return, for each loop's header, the condition under which the loop runs at all."""
    firsts: dict[Symbol, Term] = {}
    for statement in program.statements:
        if isinstance(statement, Assign) and statement.is_carried:
            firsts = {**statement.values, **firsts}
    conditions: dict[Block, Term] = {}
    for block in program.blocks:
        if block.is_header and block.condition:
            own = {key: first for key, first in firsts.items() if key.data is block.loops[-1]}
            conditions[block] = terms.substitute(block.condition, own)
    return conditions


def _numbers_in(term: Term) -> set[Symbol]:
    """Return the integer arguments in a term, except those that only divide or select."""
    if isinstance(term, Symbol):
        is_number = term.role is Role.ARGUMENT and term.range != ranges.BOOLEAN
        return {term} if is_number else set()
    if term.operator is terms.LOAD:
        return set()
    if term.operator in (terms.QUOTIENT, terms.REMAINDER):
        return _numbers_in(term.operands[0])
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
