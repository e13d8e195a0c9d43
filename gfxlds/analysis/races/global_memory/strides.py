"""When two addresses are equal, given that the rows of an array do not overlap.

Any array overlaps itself if its strides are small enough. So in `row * stride + column`, where the
stride is an argument, the column is assumed to be less than the stride. Two such addresses are
then equal only if their rows are, and their columns. Two things weaken the assumption:

- A negative column reaches into the row before.
- If a mask compares the column with the stride, the mask alone says how far the column goes.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from itertools import product
from math import gcd
from typing import NamedTuple

from gfxlds.analysis.symbolic import terms
from gfxlds.analysis.symbolic.terms import Role, Symbol, Term, constant


class Case(NamedTuple):
    """One way in which two addresses are equal: some terms are zero, and a condition holds."""

    zeros: tuple[Term, ...]
    condition: Term

    @property
    def term(self) -> Term:
        return terms.conjunction(self.condition, *(terms.equal(zero, 0) for zero in self.zeros))


class _Rows(NamedTuple):
    """An address as the sum of each stride times its index, and a column."""

    indices: Mapping[Term, Term]
    column: Term


def equal_cases(one: Term, other: Term, masks: Sequence[Term]) -> list[Case]:
    """Return the cases in which two addresses are equal. `masks` are conditions that hold."""
    ours, theirs = _split([one, other])
    cases: list[Case] = []
    indices = {
        stride: (ours.indices.get(stride, constant(0)), theirs.indices.get(stride, constant(0)))
        for stride in {**ours.indices, **theirs.indices}
        if ours.indices.get(stride) is not theirs.indices.get(stride)
    }
    for carried_stride, rows in [(None, 0), *product(indices, (1, -1))]:
        column, condition, shifted = ours.column, constant(1), dict(indices)
        if carried_stride is not None:
            # Our column counts from the start of the row before or after.
            our_index, their_index = indices[carried_stride]
            unit = gcd(*_numbers_in(our_index), *_numbers_in(their_index))
            shifted[carried_stride] = our_index - rows * unit, their_index
            column += carried_stride * (rows * unit)
            low, high = map(_offset, (ours.column, theirs.column)[::rows])
            if not any(_compares(mask, carried_stride, (low, high)) for mask in masks):
                condition = terms.conjunction(terms.less(low, 0), terms.at_least(high, 0))
        if condition.value != 0:
            for parts in product(*(equal_cases(*pair, masks) for pair in shifted.values())):
                zeros = (column - theirs.column, *(zero for part in parts for zero in part.zeros))
                conditions = (part.condition for part in parts)
                cases.append(Case(zeros, terms.conjunction(condition, *conditions)))
    return cases


def natural_strides(addresses: Sequence[Term]) -> Iterator[Term]:
    """Yield conditions under which each stride steps past the addresses within a row.

    A later argument is taken to be the smaller stride, as in a row-major array.
    """
    for indices, column in _split(addresses):
        extent = _offset(column)
        for stride in sorted(indices, key=_last_argument, reverse=True):
            yield terms.less(extent, stride * gcd(*_numbers_in(indices[stride])))
            extent += stride * indices[stride]


def _last_argument(stride: Term) -> int:
    return max((symbol.data.index for symbol in stride.symbols), default=0)


def _split(addresses: Sequence[Term]) -> list[_Rows]:
    """Split two addresses by the strides for which the assumption says when they are equal."""
    products = [_factors(part) for address in addresses for part, _ in terms.summands(address)[0]]
    uses = Counter(factor for factors in products for factor in dict.fromkeys(factors))
    strides = [factor for factor, _ in uses.most_common() if _is_stride(factor, products)]
    split = [_split_by(address, strides) for address in addresses]
    fewer, more = sorted(split, key=lambda rows: len(rows.indices))
    if fewer.indices.keys() == more.indices.keys():
        return split
    # An address with no row is in row 0, unless it views the array in another way.
    is_in_row = _offset(fewer.column).range.high <= _offset(more.column).range.high
    if is_in_row and fewer.indices.keys() <= more.indices.keys():
        return split
    shared = [stride for stride in strides if all(stride in rows.indices for rows in split)]
    return [_split_by(address, shared) for address in addresses]


def _split_by(address: Term, strides: Sequence[Term]) -> _Rows:
    """Give each part of an address to the first of `strides` that is a factor of it."""
    parts, offset = terms.summands(address)
    by_stride: dict[Term | None, list[tuple[Term, int]]] = defaultdict(list)
    for part, number in parts:
        factors = _factors(part)
        stride = next((stride for stride in strides if stride in factors), None)
        if stride is not None:
            factors.remove(stride)
        by_stride[stride].append((reduce(terms.multiply, factors, constant(1)), number))
    indices = {stride: terms.linear(parts) for stride, parts in by_stride.items() if stride}
    return _Rows(indices, terms.linear(by_stride[None], offset))


def _factors(term: Term) -> list[Term]:
    if term.operator is not terms.PRODUCT:
        return [term]
    return sorted(
        (factor for side in term.operands for factor in _factors(side)), key=terms.serial_of
    )


def _is_stride(factor: Term, products: Iterable[Collection[Term]]) -> bool:
    """Return whether a factor is an argument that multiplies an index, or is named a stride."""
    if not _is_fixed(factor):
        return False
    if isinstance(factor, Symbol) and "stride" in factor.name.lower():
        return True
    return any(factor in factors and not all(map(_is_fixed, factors)) for factors in products)


def _is_fixed(term: Term) -> bool:
    return all(symbol.role is Role.ARGUMENT for symbol in term.symbols)


def _offset(column: Term) -> Term:
    """Return a column without the address of its array."""
    parts, offset = terms.summands(column)
    return terms.linear((pair for pair in parts if not pair[0].has(Role.ARRAY)), offset)


def _numbers_in(term: Term) -> list[int]:
    parts, offset = terms.summands(term)
    return [offset, *(number for _, number in parts)]


def _compares(mask: Term, stride: Term, columns: Iterable[Term]) -> bool:
    varying = {symbol for column in columns for symbol in column.symbols if not _is_fixed(symbol)}
    return stride in terms.subterms([mask]) and not varying.isdisjoint(mask.symbols)
