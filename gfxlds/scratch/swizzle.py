"""The scratch layout through which one register layout becomes another.

An LDS offset has three parts, from low bits to high: the *vector* that one instruction moves,
the *bank* within a row of all banks, and the *row*. Choosing a layout is choosing a basis of the
tensor's index space for each part:

- The vector takes index bits that both layouts keep in registers, so both sides move it whole.
- Lanes that are serviced together must differ in bank. So no sum of row bases may be a step
  that a lane group takes, when storing or when loading.
- A row basis that both layouts keep in registers needs no LDS at all: the tensor is cut along
  it, and the pieces go through the same bytes in successive *rounds*.

Many layouts meet these rules. Each free choice below is the one that Triton 3.9.0 makes, since
it decides both the size and the addresses.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, zip_longest

from gfxlds.layout import gf2
from gfxlds.scratch.bases import PackedBases, Vectors, nonzero
from gfxlds.target import Target

_MOST_BANKS_TO_WIDEN = 32
"""With more, a wider access has larger lane groups than the swizzle was chosen for."""


@dataclass(frozen=True, slots=True)
class Swizzle:
    """With the source's block bases, these are a basis of the index space."""

    offset: Vectors
    """The index of the element at offset 1, 2, 4, ..."""
    round: Vectors
    """The index of the first element of round 1, 2, 4, ..."""


def choose_swizzle(
    source: PackedBases, result: PackedBases, element_bits: int, target: Target
) -> Swizzle:
    index_bits = source.index_bits
    block = nonzero(source.block)  # Each workgroup stores into its own LDS.
    vector, widened = _vector(source, result, element_bits, target)

    row_elements = 8 * target.banks * target.bank_bytes // element_bits
    # A lane group is as many lanes as fill one row, each taking at least a bank.
    group_bits = gf2.log2(min(row_elements >> len(vector), target.banks))
    stored, loaded = source.lane[:group_bits], result.lane[:group_bits]
    widest = target.plain("load")[0]
    if element_bits << len(vector) == 8 * widest.bytes:  # its groups may be scattered
        loaded = tuple(gf2.apply(result.lane, step) for step in widest.banking.steps)
    storing, loading = (nonzero(vector + block + lanes) for lanes in (stored, loaded))
    row_bits = index_bits.bit_count() - len(block) - gf2.log2(row_elements)
    rows = _avoiding(storing, loading, index_bits)[: max(row_bits, 0)]
    banks = _complement(vector + rows + block, index_bits)
    if target.banks <= _MOST_BANKS_TO_WIDEN and element_bits << len(vector) < 8 * widest.bytes:
        banks = _widening(banks, (widened,) if widened else (result, source))

    rounds = tuple(row for row in rows if row in source.register and row in result.register)
    return Swizzle(vector + banks + tuple(row for row in rows if row not in rounds), rounds)


def _vector(
    source: PackedBases, result: PackedBases, element_bits: int, target: Target
) -> tuple[Vectors, PackedBases | None]:
    """The bases of the lowest offset bits: the widest access, and at least a bank if possible.

    Where they had to be padded to a bank, also the side whose accesses that widens.
    """
    widest_bytes = max(instruction.bytes for instruction in target.instructions)
    shared = _intersection(source.register, result.register)
    taken = gf2.Span(source.block)
    vector = _take(shared, taken, 8 * widest_bytes // element_bits)
    bank_elements = 8 * target.bank_bytes // element_bits >> len(vector)
    if bank_elements < 2:
        return vector, None
    widened, fillers = _bank_fillers(source, result, vector)
    return vector + _take(fillers, taken, bank_elements), widened


def _widening(banks: Vectors, sides: Iterable[PackedBases]) -> Vectors:
    """The registers of one side come first, next to the vector, which widens its accesses."""
    first = max(([bank for bank in banks if bank in side.register] for side in sides), key=len)
    return (*first, *(bank for bank in banks if bank not in first))


def _bank_fillers(
    source: PackedBases, result: PackedBases, vector: Vectors
) -> tuple[PackedBases, Iterable[int]]:
    """The side that gains, and bases for the rest of a bank, best first.

    Warps never conflict, so each basis is some warp's.
    """
    source_warps, result_warps = nonzero(source.warp), nonzero(result.warp)
    # These are registers of one side, whose accesses they widen.
    wider_loads, wider_stores = (
        _intersection(tuple(basis for basis in registers if basis not in vector), warps)
        for registers, warps in ((result.register, source_warps), (source.register, result_warps))
    )
    wider = min(wider_loads, wider_stores, key=lambda bases: (-len(bases), min(bases, default=0)))
    return result if wider == wider_loads else source, chain(
        wider,
        _intersection(source_warps, result_warps),
        *zip_longest(source_warps, result_warps, fillvalue=0),
    )


def _take(candidates: Iterable[int], taken: gf2.Span, elements: int) -> Vectors:
    """The first candidates that are new to `taken`, up to as many as span `elements`."""
    chosen: list[int] = []
    for candidate in candidates:
        if 2 << len(chosen) > elements:
            break
        if taken.add(candidate):
            chosen.append(candidate)
    return tuple(chosen)


def _avoiding(first: Vectors, second: Vectors, index_bits: int) -> Vectors:
    """A basis of a largest space that meets the spans of `first` and `second` only in zero.

    What lies outside both will do. So will the sum of a vector that only the first has and one
    that only the second has: that sum is the XOR of a swizzle.
    """
    unshared = _complement(_intersection(first, second), index_bits)
    only_first, only_second = _intersection(unshared, first), _intersection(unshared, second)
    sums = tuple(a ^ b for a, b in zip(only_first, only_second))
    return _complement(first + second, index_bits) + sums


def _complement(vectors: Vectors, index_bits: int) -> Vectors:
    """The single bits, ascending, that extend the span of `vectors` to all of `index_bits`."""
    by_lowest_bit: dict[int, int] = {}
    for vector in vectors:
        while (lowest := vector & -vector) in by_lowest_bit:
            vector ^= by_lowest_bit[lowest]
        if vector:
            by_lowest_bit[lowest] = vector
    missing = index_bits & ~sum(by_lowest_bit)
    return tuple([bit for bit in gf2.units(missing.bit_length()) if bit & missing])


def _intersection(first: Vectors, second: Vectors) -> Vectors:
    """A basis of what both span: single bits in the order of `first`, anything else ascending."""
    if sum(map(int.bit_count, first + second)) == len(first + second):
        return tuple([vector for vector in first if vector in second])
    # Zassenhaus: eliminate the high half of (u, u) and (w, 0); the low halves left over are shared.
    width = gf2.support(first + second).bit_length()
    rows = gf2.reduced_echelon([u << width | u for u in first] + [w << width for w in second])
    return tuple(row for row in rows if row >> width == 0)
