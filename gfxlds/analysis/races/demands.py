"""How exactly the prover must know each integer, to know the ring slots and phases.

To know `(i + 1) % 3`, it is enough to know `i` modulo 3. So a loop's counter needs only finitely
many values, however long the loop runs. A demand affects only how often the prover has to guess
both ways. It is never a source of unsoundness.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from math import gcd, inf, lcm
from typing import NamedTuple

from gfxlds.analysis.ir.memdesc import MAX_SLOTS
from gfxlds.analysis.symbolic import ranges, terms
from gfxlds.analysis.symbolic.program import Assign, Program
from gfxlds.analysis.symbolic.ranges import Range
from gfxlds.analysis.symbolic.terms import Role, Term

_MAX_RESIDUES = 1024
_MAX_CHEAP_RESIDUES = 16
_MAX_CUTS = 40
_LOWEST_CUT = -2
_MAX_EXACT_VALUES = 16
"""A variable is tracked exactly between its lowest and highest cut, if they are this close."""


class Demand(NamedTuple):
    """A division of the integers into classes: by remainder, and at some cuts.

    A cut at c parts the numbers below c from the others.
    """

    period: int = 1
    cuts: frozenset[int] = frozenset()

    @staticmethod
    def for_index(size: int) -> Demand:
        """Return the demand that tells apart each index below `size`, and those out of range.

        Of a ring with very many slots, it tells only whether the index is in range.
        """
        return Demand(1, frozenset(range(size + 1) if size <= MAX_SLOTS else (0, size)))

    def open_in(self, known: Range) -> Demand:
        """Return the part of this demand that a range leaves open. It is `NOTHING` if none."""
        cuts = frozenset(cut for cut in self.cuts if known.low < cut <= known.high)
        return Demand(self.period if known.stride % self.period else 1, cuts)

    def class_of(self, known: Range) -> Range:
        """Return the class that includes a range, which must leave nothing open."""
        low = max((cut for cut in self.cuts if cut <= known.low), default=-inf)
        high = min((cut - 1 for cut in self.cuts if cut > known.high), default=inf)
        return ranges.between(low, high, self.period, known.residue)

    def count_in(self, known: Range) -> int:
        """Return an upper bound on the number of classes that a range has members of."""
        return self.period // gcd(self.period, known.stride) * (len(self.cuts) + 1)

    def classes_in(self, known: Range) -> Iterator[Range]:
        """Yield the part of a range that lies in each class."""
        step = gcd(self.period, known.stride)
        for low, end in pairwise([-inf, *sorted(self.cuts), inf]):
            for residue in range(known.residue % step, self.period, step):
                members = ranges.between(low, end - 1, self.period, residue)
                if members.low <= members.high and (part := ranges.meet(known, members)):
                    yield part


NOTHING = Demand()
FLAG = Demand(1, frozenset([1]))
_SIGN = frozenset([0])


def demands_on_operands(term: Term, demand: Demand) -> Iterator[tuple[Term, Demand]]:
    """Yield what should be known of a term's operands, to meet a demand on the term."""
    kind, operands = term.operator, term.operands
    if kind is terms.SUM:
        yield from _demands_on_summands(term, demand)
    elif kind is terms.SELECT:
        yield from zip(operands, (FLAG, demand, demand))
    elif kind in (terms.NOT, terms.AND):
        yield from ((operand, FLAG) for operand in operands)
    elif kind in (terms.IS_NATURAL, terms.IS_ZERO):
        yield operands[0], Demand(1, _SIGN if kind is terms.IS_NATURAL else _SIGN | {1})
    elif kind is terms.PRODUCT:
        yield from ((part, Demand(demand.period, demand.cuts and _SIGN)) for part in operands)
    elif kind in (terms.REMAINDER, terms.QUOTIENT) and (divisor := operands[1].value or 0) > 0:
        if kind is terms.REMAINDER:
            period = divisor if demand.cuts or divisor % demand.period else demand.period
            passed = Demand(period)
        else:
            period = demand.period * divisor if demand.period > 1 else 1
            passed = Demand(period, frozenset(cut * divisor for cut in demand.cuts))
        # A quotient of inputs, such as a count of tiles, has fewer classes than they have.
        is_useful = kind is terms.REMAINDER or term.has(Role.VARIABLE)
        if is_useful and Demand(period).count_in(operands[0].range) <= _MAX_RESIDUES:
            yield operands[0], passed


def _demands_on_summands(term: Term, demand: Demand) -> Iterator[tuple[Term, Demand]]:
    parts, offset = terms.summands(term)
    is_comparison = len({factor > 0 for _, factor in parts}) > 1
    for part, factor in parts:
        shifted = () if is_comparison else (cut - offset for cut in demand.cuts)
        cuts = {-(-cut // factor) if factor > 0 else cut // factor + 1 for cut in shifted}
        if cuts and len(parts) > 1:
            cuts.add(0)
        yield part, Demand(demand.period // gcd(demand.period, factor), frozenset(cuts))


def find_demands(
    program: Program, wanted: Iterable[tuple[Term, Demand]], conditions: Iterable[Term]
) -> dict[Term, Demand]:
    """Return the demand on each term that the `wanted` ones are computed from, in any iteration.

    The terms in `conditions` get demands too, but only cheap ones, as a solver can decide them.
    """
    assigned: dict[Term, list[Term]] = defaultdict(list)
    for statement in program.statements:
        if isinstance(statement, Assign):
            for variable, value in statement.values.items():
                assigned[variable].append(value)
    demands: dict[Term, Demand] = {}
    _propagate(demands, list(wanted), assigned, _MAX_RESIDUES)
    _propagate(demands, [(term, FLAG) for term in conditions], assigned, _MAX_CHEAP_RESIDUES)
    return demands


def _propagate(
    demands: dict[Term, Demand],
    pending: list[tuple[Term, Demand]],
    assigned: Mapping[Term, Sequence[Term]],
    max_residues: int,
) -> None:
    while pending:
        term, demand = pending.pop()
        before = demands.get(term, NOTHING)
        demand = _combined(before, demand.open_in(term.range), term, max_residues)
        if demand == before:
            continue
        demands[term] = demand
        pending += demands_on_operands(term, demand)
        for value in assigned.get(term, ()):
            # Following `i = i + 1` or `i = i // 2` back would ask for more at every turn.
            is_recurrence = term in value.symbols and not _has_choice(value)
            pending.append((value, Demand() if is_recurrence else demand))
            if is_recurrence and term not in (step := value - term).symbols:
                pending.append((step, Demand(demand.period, demand.cuts and _SIGN)))


def _has_choice(term: Term) -> bool:
    kinds = (terms.SELECT, terms.REMAINDER)
    return any(part.operator in kinds for part in terms.subterms([term]))


def _combined(old: Demand, new: Demand, term: Term, max_residues: int) -> Demand:
    """Return a demand that includes two others, as far as the limits allow."""
    period, cuts = lcm(old.period, new.period), old.cuts | new.cuts
    if Demand(period).count_in(term.range) > max_residues:
        period = old.period
    if cuts and term.operator is terms.SYMBOL and term.has(Role.VARIABLE):
        # A counter that is followed back through its increments would get ever lower cuts.
        cuts = frozenset(cut if cut >= _LOWEST_CUT else 0 for cut in cuts)
        lowest = min(cuts) if term.range.low == -inf else int(term.range.low) + 1
        if max(cuts) - lowest <= _MAX_EXACT_VALUES:
            cuts |= frozenset(range(lowest, max(cuts)))
    return Demand(period, cuts if len(cuts) <= max(_MAX_CUTS, len(new.cuts)) else old.cuts)
