"""Decides whether two different warps can touch one address in a store and a load.

The equation of the addresses is solved by substitution. For an update in place that leaves the
same warp on both sides, and for different tiles it leaves a number that cannot be zero.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from math import gcd, inf

from msgspec import Struct

from gfxlds.analysis.races.global_memory.accesses import Access
from gfxlds.analysis.races.global_memory.pairs import Pair
from gfxlds.analysis.races.global_memory.steps import queue_of_access
from gfxlds.analysis.races.global_memory.strides import Case, equal_cases
from gfxlds.analysis.races.happens_before.trace import Queue
from gfxlds.analysis.symbolic import ranges, terms
from gfxlds.analysis.symbolic.ranges import Range
from gfxlds.analysis.symbolic.terms import Role, Symbol, Term, constant


class Overlap(Struct, frozen=True, eq=False, dict=True):
    """An element of a pair's store, and one of its load.

    In `load`, the symbols that may have changed since the store are renamed by `pair.renamed`.
    """

    pair: Pair
    store: Access
    load: Access

    @property
    def includes_own_warp(self) -> bool:
        """Whether a warp may race with itself. A load is in order only with a plain store."""
        is_plain = queue_of_access(self.store.op) is Queue.GLOBAL_STORE
        return not is_plain or queue_of_access(self.load.op) is Queue.TENSOR

    @cached_property
    def cases(self) -> list[Case]:
        """The ways in which the elements may race, without those that are plainly impossible."""
        store, load = self.store, self.load
        masks = terms.conjunction(store.mask, load.mask)
        is_foreign = constant(1)
        if self.pair.is_across_workgroups:
            is_foreign = terms.negation(terms.equal(store.workgroup, load.workgroup))
        elif not (self.pair.is_concurrent or self.includes_own_warp):
            is_foreign = terms.negation(terms.equal(store.warp, load.warp))
        narrowest = min(store.width_bytes, load.width_bytes)
        written, read = (_any_piece(access, narrowest) for access in (store, load))
        cases = (
            Case(zeros, terms.conjunction(condition, masks, is_foreign))
            for zeros, condition in equal_cases(written, read, terms.conjuncts(masks))
        )
        return [case for case in cases if not _is_impossible(case, load.position)]

    @property
    def condition(self) -> Term:
        """A condition that holds whenever the two elements race."""
        is_equal = terms.disjunction(*(case.term for case in self.cases))
        return terms.conjunction(self.pair.condition, is_equal)

    @property
    def has_same_loaded_indices(self) -> Term:
        """The condition that the addresses do not meet through different entries of index tables.

        Such entries are mostly distinct, as in a page table, but gfxlds cannot know that. A race
        that needs two of them to lead to one element is neither ruled out nor called a failure.
        """
        ours, theirs = _loaded_indices(self.store.address), _loaded_indices(self.load.address)
        if set(ours) <= set(theirs) or set(theirs) <= set(ours):
            return constant(1)
        return terms.conjunction(*(_is_among(entry, theirs) for entry in ours))


def _loaded_indices(address: Term) -> list[Term]:
    return [part for part in terms.subterms([address]) if part.operator is terms.LOAD]


def _is_among(entry: Term, others: Sequence[Term]) -> Term:
    indices = (other.operands[0] for other in others if other.data is entry.data)
    return terms.disjunction(*(terms.equal(entry.operands[0], index) for index in indices))


def are_apart(store: Access, load: Access, changing: Mapping[Symbol, Term]) -> bool:
    """Return whether two accesses cover different ranges from one base. This test is quick."""
    (base, ours), (other_base, theirs) = store.extent, load.extent
    if base is not other_base or any(symbol in changing for symbol in base.symbols):
        return False
    return ours.stop <= theirs.start or theirs.stop <= ours.start


def _any_piece(access: Access, piece_bytes: int) -> Term:
    """Return the address of any piece of an element."""
    if access.width_bytes == piece_bytes:
        return access.address
    pieces = Range(0, access.width_bytes // piece_bytes - 1)
    return access.address + Symbol(Role.VARIABLE, "piece", pieces) * piece_bytes


def _is_impossible(case: Case, unknowns: Sequence[Symbol]) -> bool:
    """Return whether a case is shown not to hold, by solving its equations for `unknowns`."""
    pending, condition = list(case.zeros), case.condition
    while pending and condition.value != 0:
        zero, facts = _without_common_factor(pending.pop()), _bounds_in(condition)
        if ranges.is_zero(terms.range_of(zero, facts, {})).value == 0:
            return True
        if digits := _digits(zero, facts):
            pending += digits
        elif solution := _solved(zero, unknowns):
            in_range = (terms.within(value, symbol.range) for symbol, value in solution.items())
            condition = terms.conjunction(terms.substitute(condition, solution), *in_range)
            pending = [terms.substitute(other, solution) for other in pending]
        else:
            condition = terms.conjunction(condition, terms.equal(zero, 0))
    return condition.value == 0


def _without_common_factor(zero: Term) -> Term:
    parts, offset = terms.summands(zero)
    common = gcd(offset, *(factor for _, factor in parts)) or 1
    return terms.linear(((part, factor // common) for part, factor in parts), offset // common)


def _digits(zero: Term, facts: Mapping[Term, Range]) -> Sequence[Term]:
    """Split `base * high + low == 0` into `high == 0` and `low == 0`, if `low` is small enough."""
    parts, offset = terms.summands(zero)
    parts.sort(key=lambda pair: abs(pair[1]))
    for count in range(1, len(parts)):
        base = gcd(*(factor for _, factor in parts[count:]))
        low = terms.linear(parts[:count], offset)
        known = terms.range_of(low, facts, {})
        if known.high - known.low == inf:
            break
        multiples = ranges.between(known.low, known.high, base)
        if multiples.low > multiples.high:
            return [constant(1)]
        if multiples.value is not None:
            return [low - multiples.value, zero - low + multiples.value]
    return ()


def _solved(zero: Term, unknowns: Iterable[Symbol]) -> dict[Symbol, Term]:
    """Return the value of one of `unknowns` for which a term is zero, if there is a formula."""
    factors = dict(terms.summands(zero)[0])
    for symbol in unknowns:
        if factors.get(symbol) in (1, -1):
            value = symbol - zero * factors[symbol]
            if symbol not in value.symbols:
                return {symbol: value}
    return {}


def _bounds_in(condition: Term) -> dict[Term, Range]:
    """Return the ranges that a condition's inequalities give to the terms that they add up."""
    facts: dict[Term, Range] = {}
    for part in terms.conjuncts(condition):
        test = part.operands[0] if part.operator is terms.NOT else part
        if test.operator is not terms.IS_NATURAL:
            continue
        natural = test.operands[0] if test is part else -test.operands[0] - 1
        for term, factor in terms.summands(natural)[0]:
            if abs(factor) == 1 and (most := (natural - term * factor).range.high) != inf:
                bound = Range(-most, inf) if factor == 1 else Range(-inf, most)
                facts[term] = ranges.meet(facts.get(term, term.range), bound) or term.range
    return facts
