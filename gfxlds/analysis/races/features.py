"""The quantities whose ranges make up a loop invariant.

They are taken from the kernel: the two sides of each comparison, and the differences between
counters. Which ones are chosen decides only what can be proved, and never whether a proof is right.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from itertools import combinations
from math import gcd, inf, lcm
from typing import NamedTuple

from gfxlds.analysis.races.control import Automaton
from gfxlds.analysis.symbolic import ranges, terms
from gfxlds.analysis.symbolic.program import Assign, Block
from gfxlds.analysis.symbolic.ranges import Range
from gfxlds.analysis.symbolic.terms import Role, Symbol, Term, constant

_MAX_FILLED_STEPS = 10
_EARLY_ITERATIONS = 3
_SHIFTS = (-1, 1, 2)
"""The other iterations for which a condition on a loaded value or a symbolic step is tracked."""
_MAX_COUNTERS = 12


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
        self._counters = _find_counters(automaton)
        steps = (counter.step.value for counter in self._counters.values() if counter.step)
        periods = (demand.period for demand in automaton.demands.values())
        divisions = (term for term in automaton.integers if term.operator is terms.REMAINDER)
        moduli = (term.operands[1].value for term in divisions)
        sizes = (len(demand.cuts) + 1 for demand in automaton.demands.values() if demand.cuts)
        self._period = lcm(*filter(None, steps)) * lcm(2, *periods, *filter(None, moduli), *sizes)
        self._cuts: dict[Term, set[int]] = defaultdict(set)
        for term in automaton.integers:
            self._add_features_of(term)
        for counter in self._counters.values():
            step = abs(counter.step.value or 1) if counter.step else 1
            laps = range(-_EARLY_ITERATIONS * step + 1, _EARLY_ITERATIONS * step + 1, step)
            self._add(counter.variable - counter.first, [0, 1, *laps])
        self.at = cache(self._features_at)

    def _add(self, term: Term, cuts: Collection[int] = ()) -> None:
        parts, offset = terms.summands(term)
        if parts:
            sign = 1 if parts[0][1] > 0 else -1
            shifted = (cut - offset for cut in cuts)
            self._cuts[(term - offset) * sign].update(c if sign > 0 else 1 - c for c in shifted)

    def _add_features_of(self, term: Term) -> None:
        if term.operator is terms.AND or (isinstance(term, Symbol) and term.has(Role.VARIABLE)):
            self._add(term, [0, 1])
        if term.operator not in (terms.IS_NATURAL, terms.IS_ZERO):
            return
        side = term.operands[0]
        cuts = [0] if term.operator is terms.IS_NATURAL else [0, 1]
        self._add(side, cuts)
        for symbol in sorted(side.symbols & self._counters.keys(), key=terms.serial_of):
            _, first, step = self._counters[symbol]
            change = self._change_in(side, symbol)
            near = [cut + shift * (change or 1) for cut in cuts for shift in (-1, 0, 1)]
            self._add(side, near)
            self._add(terms.substitute(side, {symbol: first}), [*near, *(2 * cut for cut in near)])
            if step and change is None:
                for shift in _SHIFTS:
                    self._add(terms.substitute(side, {symbol: symbol + step * shift}), cuts)

    def _change_in(self, term: Term, counter: Symbol) -> int | None:
        """Return what an iteration of a counter's loop adds to a term, if that is a constant."""
        step = self._counters[counter].step
        return step and (terms.substitute(term, {counter: counter + step}) - term).value

    def _features_at(self, blocks: tuple[Block, ...]) -> Sequence[Feature]:
        """Return the features that mean something while the groups of warps are at `blocks`."""
        live = frozenset[Symbol]().union(*(self._program.live_in[block] for block in blocks))
        loops = {loop for block in blocks for loop in block.loops}
        counters = [
            c for c in self._counters.values() if c.variable in live or c.variable.data in loops
        ]
        usable = live.union(counter.variable for counter in counters)

        def is_usable(term: Term) -> bool:
            changing = (s for s in term.symbols if s.role in (Role.VARIABLE, Role.UNKNOWN))
            return usable.issuperset(changing) and not live.isdisjoint(term.symbols)

        cuts = {
            term: self._filled(term, self._cuts[term]) for term in self._cuts if is_usable(term)
        }
        others = (s for s in live if s.role is Role.VARIABLE and s not in self._counters)
        counters += (_Counter(s, s, None) for s in sorted(others, key=terms.serial_of))
        numbers = [c for c in counters if c.variable in live and c.variable.range != ranges.BOOLEAN]
        for pair in combinations(numbers[:_MAX_COUNTERS], 2):
            for difference in filter(is_usable, _differences(*pair)):
                cuts.setdefault(difference, ())
        return [Feature(term, cuts[term], self._period) for term in cuts]

    def _filled(self, term: Term, cuts: Collection[int]) -> tuple[int, ...]:
        """Return a feature's cuts, with one for each iteration between them if they are close."""
        changes = (self._change_in(term, s) for s in term.symbols if s in self._counters)
        step = max((abs(change or 1) for change in changes), default=1)
        if cuts and max(cuts) - min(cuts) <= _MAX_FILLED_STEPS * step:
            cuts = {*cuts, *range(min(cuts), max(cuts), step)}
        return tuple(sorted(cuts))


def _find_counters(automaton: Automaton) -> dict[Symbol, _Counter]:
    assigned: dict[Symbol, list[Term]] = defaultdict(list)
    for statement in automaton.program.statements:  # the first assignment enters the loop
        if isinstance(statement, Assign) and statement.is_carried:
            for variable, value in statement.integers.items():
                assigned[variable].append(value)
    counters: dict[Symbol, _Counter] = {}
    for variable, (first, *later) in assigned.items():
        step, *others = {value - variable for value in later} or {constant(0)}
        is_fixed = not others and not any(
            symbol.role is Role.UNKNOWN or symbol.data is variable.data for symbol in step.symbols
        )
        is_merged = any(s.role is Role.VARIABLE and s.data is None for s in step.symbols)
        counters[variable] = _Counter(variable, first, step if is_fixed and not is_merged else None)
    return counters


def _differences(one: _Counter, other: _Counter) -> Iterator[Term]:
    """Yield the combinations of two variables that stay constant if they advance together."""
    plain = one.variable - other.variable
    our_step, their_step = (
        c.step if c.step and c.step.value != 0 else constant(1) for c in (one, other)
    )
    if our_step is their_step:
        yield plain
        if our_step.value is None:
            yield from (plain + our_step, plain - our_step)
        our_step = their_step = constant(1)
    scaled = (one.variable - one.first) * their_step - (other.variable - other.first) * our_step
    yield scaled - terms.summands(scaled)[1]
