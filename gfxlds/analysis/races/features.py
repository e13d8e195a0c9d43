"""The quantities whose ranges make up a loop invariant.

They are taken from the kernel: what each condition compares, and the differences between counters.
Which ones are chosen decides only what can be proved, and never whether a proof is right.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from itertools import combinations
from math import gcd, inf, lcm
from typing import NamedTuple

from gfxlds.analysis.races.control import Automaton
from gfxlds.analysis.races.demands import NOTHING, Demand, demands_on_operands
from gfxlds.analysis.symbolic import ranges, terms
from gfxlds.analysis.symbolic.program import Assign, Block
from gfxlds.analysis.symbolic.ranges import Range
from gfxlds.analysis.symbolic.terms import Role, Symbol, Term, constant

_MAX_FILLED_STEPS = 10
_EARLY_ITERATIONS = 3
_SHIFTS = (-1, 1, 2)
"""The other iterations for which a condition on a loaded value is tracked."""
_MAX_COUNTERS = 12
_COMPARISONS = (terms.IS_NATURAL, terms.IS_ZERO)


class Feature(NamedTuple):
    term: Term
    cuts: tuple[int, ...]
    """The only bounds that its range may have, apart from being one number, as in a `Demand`."""
    period: int
    """Its range's stride divides this."""

    def widened(self, known: Range | None, value: int) -> Range:
        """Return a range that includes `known` and `value`, from a finite set of ranges."""
        point = ranges.exactly(value)
        if known is None or known.includes(point):
            return known or point
        both = ranges.join(known, point)
        low = max((cut for cut in self.cuts if cut <= both.low), default=-inf)
        high = min((cut - 1 for cut in self.cuts if cut > both.high), default=inf)
        return ranges.between(low, high, gcd(both.stride, self.period), value)


class _Counter(NamedTuple):
    """A variable that a loop carries."""

    variable: Symbol
    first: Term
    step: Term | None
    """What each iteration adds to it, if that is always the same."""


class Features:
    """The features of one program."""

    def __init__(self, automaton: Automaton) -> None:
        self._program = automaton.program
        self.cyclic = _cyclic_variables(automaton)
        """The variables that only pick slots and phases. The automaton's facts say all of them."""
        counters = _find_counters(automaton)
        self._counters = {key: counters[key] for key in counters if key not in self.cyclic}
        self._period = _common_period(automaton, counters.values())
        self._cuts: dict[Term, set[int]] = defaultdict(set)
        for term in automaton.integers:
            if self.cyclic.isdisjoint(term.symbols):
                self._add_features_of(term, automaton.demands)
        for counter in self._counters.values():
            step = abs(counter.step.value or 1) if counter.step else 1
            laps = range(-_EARLY_ITERATIONS * step + 1, _EARLY_ITERATIONS * step + 1, step)
            is_symbolic = counter.step is not None and counter.step.value is None
            self._add(counter.variable - counter.first, [0, 1, *(() if is_symbolic else laps)])
        self.at = cache(self._features_at)

    def _add(self, term: Term, cuts: Collection[int] = ()) -> None:
        parts, offset = terms.summands(term)
        if parts:
            sign = 1 if parts[0][1] > 0 else -1
            shifted = (cut - offset for cut in cuts)
            self._cuts[(term - offset) * sign].update(c if sign > 0 else 1 - c for c in shifted)

    def _add_features_of(self, term: Term, demands: Mapping[Term, Demand]) -> None:
        if _follows_from_facts(term, demands):
            return
        if term.operator in _COMPARISONS:
            cuts = [0] if term.operator is terms.IS_NATURAL else [0, 1]
            self._add_in_each_iteration(term.operands[0], cuts)
        demand = demands.get(term, NOTHING)
        if term.range == ranges.BOOLEAN and term.operator not in (terms.NOT, terms.IS_NATURAL):
            self._add_in_each_iteration(term, [1])
        elif isinstance(term, Symbol) and term.role is Role.VARIABLE:
            self._add(term, [0, 1])
        elif demand.period > 1 and not any(demands_on_operands(term, demand)):
            self._add_in_each_iteration(term, [])

    def _add_in_each_iteration(self, term: Term, cuts: Sequence[int]) -> None:
        """Add a term, and what it was or will be in the first iteration and in nearby ones."""
        self._add(term, cuts)
        counters = term.symbols & self._counters.keys()
        innermost = max(counters, key=terms.serial_of).data if counters else None
        for symbol in sorted((s for s in counters if s.data is innermost), key=terms.serial_of):
            _, first, step = self._counters[symbol]
            change = self._change_in(term, symbol)
            unit = 0 if step and step.value is None else change or 1
            near = [cut + shift * unit for cut in cuts for shift in (-1, 0, 1)]
            self._add(term, near)
            self._add(terms.substitute(term, {symbol: first}), [*near, *(2 * cut for cut in near)])
            if step and change is None:
                for shift in _SHIFTS if step.value is not None else _SHIFTS[:1]:
                    self._add(terms.substitute(term, {symbol: symbol + step * shift}), cuts)

    def _change_in(self, term: Term, counter: Symbol) -> int | None:
        """Return what an iteration of a counter's loop adds to a term, if that is a constant."""
        step = self._counters[counter].step
        return step and (terms.substitute(term, {counter: counter + step}) - term).value

    def _features_at(self, blocks: tuple[Block, ...]) -> Sequence[Feature]:
        """Return the features that mean something while the groups of warps are at `blocks`."""
        live = frozenset[Symbol]().union(*(self._program.live_in[block] for block in blocks))
        live -= self.cyclic
        loops = {loop for block in blocks for loop in block.loops}
        usable = live.union(variable for variable in self._counters if variable.data in loops)

        def is_usable(term: Term) -> bool:
            changing = (s for s in term.symbols if s.role in (Role.VARIABLE, Role.UNKNOWN))
            return usable.issuperset(changing) and not live.isdisjoint(term.symbols)

        cuts = {
            term: self._filled(term, self._cuts[term]) for term in filter(is_usable, self._cuts)
        }
        variables = (s for s in live if s.role is Role.VARIABLE and s.range != ranges.BOOLEAN)
        counters = [
            self._counters.get(variable, _Counter(variable, constant(0), None))
            for variable in sorted(variables, key=terms.serial_of)
        ]
        features = {term: Feature(term, cuts[term], self._period) for term in cuts}
        for one, other in combinations(counters[:_MAX_COUNTERS], 2):
            period = self._period if one.variable.data is other.variable.data else 1
            for difference in filter(is_usable, _differences(one, other)):
                features.setdefault(difference, Feature(difference, (), period))
        return list(features.values())

    def _filled(self, term: Term, cuts: Collection[int]) -> tuple[int, ...]:
        """Return a feature's cuts, with one for each iteration between them if they are close."""
        changes = (self._change_in(term, s) for s in term.symbols if s in self._counters)
        step = max((abs(change or 1) for change in changes), default=1)
        if cuts and max(cuts) - min(cuts) <= _MAX_FILLED_STEPS * step:
            cuts = {*cuts, *range(min(cuts), max(cuts), step)}
        return tuple(sorted(cuts))


def _assignments(automaton: Automaton) -> Iterator[tuple[Symbol, Term]]:
    """Yield each variable with each value that it is given. A loop's first values come first."""
    for statement in automaton.program.statements:
        if isinstance(statement, Assign):
            yield from statement.integers.items()


def _follows_from_facts(term: Term, demands: Mapping[Term, Demand]) -> bool:
    """Return whether a term is a remainder or a test of sign that the automaton itself tracks."""
    if not term.operands or demands.get(term.operands[0], NOTHING).period == 1:
        return False
    if term.operator is terms.REMAINDER:
        return (term.operands[1].value or 0) > 0
    parts, offset = terms.summands(term.operands[0])
    return term.operator is terms.IS_NATURAL and offset >= 0 and all(part[1] > 0 for part in parts)


def _cyclic_variables(automaton: Automaton) -> frozenset[Symbol]:
    """Return the variables that count from a constant, and matter only modulo a period."""
    others: set[Symbol] = set()
    for term in automaton.integers:
        if term.operator in (terms.SUM, terms.SELECT, terms.NOT, terms.AND):
            continue
        is_tracked = automaton.demands.get(term, NOTHING).period > 1
        is_linear = isinstance(term, Symbol) or (
            term.operator is terms.QUOTIENT and term.operands[1].value
        )
        if not (is_tracked and is_linear) and not _follows_from_facts(term, automaton.demands):
            others |= term.symbols
    assignments = list(_assignments(automaton))
    cyclic = {variable for variable, _ in assignments} - others
    while linked := {
        symbol
        for variable, value in assignments
        if not cyclic.issuperset(value.symbols | {variable})
        for symbol in (value.symbols | {variable}) & cyclic
    }:
        cyclic -= linked
    return frozenset(cyclic)


def _find_counters(automaton: Automaton) -> dict[Symbol, _Counter]:
    assigned: dict[Symbol, list[Term]] = defaultdict(list)
    for variable, value in _assignments(automaton):
        if variable.data is not None:
            assigned[variable].append(value)
    counters: dict[Symbol, _Counter] = {}
    for variable, (first, *later) in assigned.items():
        step, *others = {value - variable for value in later} or {constant(0)}
        changing = (s for s in step.symbols if s.role in (Role.VARIABLE, Role.UNKNOWN))
        is_fixed = not others and all(
            s in assigned and s.data is not variable.data for s in changing
        )
        counters[variable] = _Counter(variable, first, step if is_fixed else None)
    return counters


def _common_period(automaton: Automaton, counters: Collection[_Counter]) -> int:
    """Return a multiple of every period with which anything in the program may repeat."""
    steps = (counter.step.value for counter in counters if counter.step)
    divisions = (term for term in automaton.integers if term.operator is terms.REMAINDER)
    moduli = (term.operands[1].value for term in divisions)
    demands = automaton.demands.values()
    periods = (demand.period for demand in demands)
    ring_sizes = (max(demand.cuts) for demand in demands if demand.cuts and max(demand.cuts) <= 16)
    return lcm(*filter(None, steps)) * lcm(2, *periods, *filter(None, (*moduli, *ring_sizes)))


def _differences(one: _Counter, other: _Counter) -> Iterator[Term]:
    """Yield the combinations of two variables that stay constant if they advance together."""
    plain = one.variable - other.variable
    steps = [c.step if c.step and c.step.value != 0 else constant(1) for c in (one, other)]
    if steps[0] is steps[1]:
        yield plain
        if steps[0].value is None:
            yield from (plain + steps[0], plain - steps[0])
        steps = [constant(1)] * 2
    is_linear = all(step.value is not None for step in steps)
    if is_linear or one.variable.data is other.variable.data:
        scaled = (one.variable - one.first) * steps[1] - (other.variable - other.first) * steps[0]
        yield scaled - terms.summands(scaled)[1]
