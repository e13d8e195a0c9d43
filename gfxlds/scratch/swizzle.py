"""Chooses the LDS layout of the scratch buffer that a `convert_layout` stores to and loads from.

An LDS offset has three parts, from low bits to high: the *vector* that one instruction moves,
the *bank* within a row of all banks, and the *row*. Choosing a layout is choosing a basis of the
tensor's index space for each part:

- The vector takes index bits that both layouts keep in registers, so the store and the load
  can each move it in one instruction.
- Lanes that are serviced together must differ in bank. So the indices of two such lanes, when
  storing or when loading, must never differ only by a sum of row bases.
- A row basis that both layouts keep in registers needs no LDS at all: the tensor is cut along
  it, and the pieces go through the same bytes in successive *rounds*.

Many layouts meet these rules. Each free choice below is the one that Triton makes, since it
decides both the size and the addresses. Older releases have a simpler picture of the banks, so
their layouts may have conflicts.
"""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain, zip_longest
from typing import NamedTuple

from msgspec import Struct

from gfxlds.layout import gf2
from gfxlds.layout.linear import LinearLayout
from gfxlds.target import Target

Vectors = tuple[int, ...]

_MAX_BANKS_TO_WIDEN = 32
"""Scratch is reordered for wider accesses only if LDS has at most this many banks.

With more banks, the wider instruction would serve more lanes at once than the swizzle was chosen to
keep free of conflicts.
"""
_GENERIC_BANKS = 32
"""The banks for which a release chooses the swizzle if it does not know the chip's."""


class PackedBases(NamedTuple):
    """The bases of a register layout, each with its tensor coordinates packed in one int.

    Zero (broadcast) register bases are left out.
    """

    register: Vectors
    lane: Vectors
    warp: Vectors
    block: Vectors

    @staticmethod
    def of(layout: LinearLayout) -> PackedBases:
        register, lane, warp, block = map(layout.columns, PackedBases._fields)
        return PackedBases(nonzero(register), lane, warp, block)

    @property
    def bases(self) -> Vectors:
        return self.register + self.lane + self.warp + self.block

    @property
    def threads(self) -> tuple[Vectors, Vectors, Vectors]:
        """The layout's bases for the inputs that identify a thread: lane, warp and block."""
        return self.lane, self.warp, self.block

    @property
    def index_bits(self) -> int:
        """The bitwise OR of all the bases: the bits of a packed coordinate that can vary."""
        return gf2.support(self.bases)

    @property
    def is_permutation(self) -> bool:
        """Whether the nonzero bases are all single bits, and all different."""
        bases = nonzero(self.bases)
        return all(map(gf2.is_power_of_two, bases)) and len(set(bases)) == len(bases)


def nonzero(vectors: Vectors) -> Vectors:
    return tuple(filter(None, vectors))


def stored_bits(element_bits: int) -> int:
    """Return the width of an element in scratch: a power of two, and at least a byte."""
    return max(8, 1 << (element_bits - 1).bit_length())


class Swizzle(Struct, frozen=True):
    """The layout of a conversion's scratch buffer, as bases over the tensor's elements.

    Each basis has its tensor coordinates packed in one int. Together, the nonzero ones are a
    basis of the tensor's index space.
    """

    offset: Vectors
    """The tensor element at each of the scratch offsets 1, 2, 4, ...

    Each is given by its coordinates, packed in one int.
    """
    round: Vectors
    """The first tensor element, as packed coordinates, of each of the rounds 1, 2, 4, ...

    Each round moves one part of the tensor through the same scratch bytes.
    """
    block: Vectors
    """The first tensor element in the scratch of each of the workgroups 1, 2, 4, ..."""


def choose_swizzle(
    source: PackedBases, result: PackedBases, element_bits: int, target: Target
) -> Swizzle:
    """Return the scratch layout that Triton uses to convert `source` to `result`."""
    index_bits = source.index_bits
    # Each workgroup stores into its own LDS, where an older release leaves room for the others.
    is_split = target.triton.splits_scratch_in_cluster
    shares = source.block if is_split else (0,) * len(source.block)
    block = nonzero(shares)
    vector, widened = _vector_bases(source, result, element_bits, target)
    vector_bits = element_bits << len(vector)

    bank_count = target.banks if target.triton.swizzles_for_chip else _GENERIC_BANKS
    row_elements = 8 * bank_count * target.bank_bytes // element_bits
    storing, loading = (
        nonzero(vector + block + tuple(gf2.apply(side.lane, lane) for lane in group))
        for side, group in zip((source, result), _lane_groups(vector_bits, target))
    )
    row_bits = index_bits.bit_count() - len(block) - gf2.log2(row_elements)
    rows = _rows(storing, loading, index_bits, max(row_bits, 0))
    banks = _complement(vector + rows + block, index_bits)
    may_widen = bank_count <= _MAX_BANKS_TO_WIDEN or target.triton.widens_on_any_banks
    if may_widen and vector_bits < 8 * target.plain("load")[0].bytes:
        banks = _registers_first(banks, (widened,) if widened else (result, source))

    rounds = tuple(row for row in rows if row in source.register and row in result.register)
    offset = vector + banks + tuple(row for row in rows if row not in rounds)
    return Swizzle(offset, rounds, shares)


def _lane_groups(vector_bits: int, target: Target) -> tuple[Vectors, Vectors]:
    """Return the lanes that Triton takes to be served together in a store, and in a load.

    Each group is given by a basis of its lane ids. It has as many lanes as fill one row of banks.
    """
    banks_per_lane = max(vector_bits // (8 * target.bank_bytes), 1)
    if not target.triton.swizzles_for_chip:
        share_of_warp = gf2.units(gf2.log2(target.lanes // banks_per_lane))
        return share_of_warp, share_of_warp
    consecutive = gf2.units(gf2.log2(min(target.banks // banks_per_lane, target.lanes)))
    widest = target.plain("load")[0]
    if vector_bits < 8 * widest.bytes:
        return consecutive, consecutive
    assumed = dict(target.triton.assumed_load_groups)
    return consecutive, assumed.get(target.banks, widest.banking.steps)


def _vector_bases(
    source: PackedBases, result: PackedBases, element_bits: int, target: Target
) -> tuple[Vectors, PackedBases | None]:
    """Return the bases of the lowest scratch offset bits, which one instruction moves.

    They are the register bases common to both layouts, up to the width of the widest instruction.
    If those fill less than a bank, more are added, which may allow wider stores from `source` or
    wider loads into `result`. The second result says which of these two layouts the added bases
    were chosen for, and is None if the bank was already full.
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


def _registers_first(banks: Vectors, sides: Iterable[PackedBases]) -> Vectors:
    """Reorder the bases that select a bank, so that one layout's register bases come first.

    This lets that layout use wider instructions. The layout is whichever of `sides` has the most
    register bases among `banks`.
    """
    first = max(([bank for bank in banks if bank in side.register] for side in sides), key=len)
    return (*first, *(bank for bank in banks if bank not in first))


def _bank_fillers(
    source: PackedBases, result: PackedBases, vector: Vectors
) -> tuple[PackedBases, Iterable[int]]:
    """Propose bases for the scratch offset bits that lie above `vector` within one bank.

    `source` and `result` are a conversion's two register layouts, and `vector` holds the bases of
    the elements that one instruction moves together. Return the layout whose accesses the proposed
    bases may widen, and those bases, best first. Each is a warp basis of one of the layouts,
    because different warps never have bank conflicts with each other.
    """
    source_warps, result_warps = nonzero(source.warp), nonzero(result.warp)
    # These are registers of one side, whose accesses they widen.
    wider_loads, wider_stores = (
        _intersection(tuple(basis for basis in registers if basis not in vector), warps)
        for registers, warps in ((result.register, source_warps), (source.register, result_warps))
    )
    wider = min(wider_loads, wider_stores, key=lambda bases: (-len(bases), min(bases, default=0)))
    widened = result if wider == wider_loads else source
    return widened, chain(
        wider,
        _intersection(source_warps, result_warps),
        *zip_longest(source_warps, result_warps, fillvalue=0),
    )


def _take(candidates: Iterable[int], taken: gf2.Span, elements: int) -> Vectors:
    """Return the first candidates that are independent of `taken`, and add them to it.

    At most log2(`elements`) candidates are taken.
    """
    chosen: list[int] = []
    for candidate in candidates:
        if 2 << len(chosen) > elements:
            break
        if taken.add(candidate):
            chosen.append(candidate)
    return tuple(chosen)


def _rows(first: Vectors, second: Vectors, index_bits: int, count: int) -> Vectors:
    """Return up to `count` row bases, whose span meets neither input's span if that is possible.

    The best are the vectors outside the joint span of `first` and `second`. Next come sums of a
    vector that only `first` spans and one that only `second` spans. These sums are what make the
    scratch layout an XOR swizzle. If there are too few, some sums give way to their two terms,
    which conflict.
    """
    outside = _complement(first + second, index_bits)
    unshared = _complement(_intersection(first, second), index_bits)
    fewer, more = sorted((_intersection(unshared, side) for side in (first, second)), key=len)
    split = min(max(count - len(outside) - len(fewer), 0), len(fewer))
    sums = tuple(a ^ b for a, b in zip(fewer[split:], more[split:]))
    return (outside + sums + fewer[:split] + more[:split])[:count]


def _complement(vectors: Vectors, index_bits: int) -> Vectors:
    """Return the single bits, ascending, that extend the span of `vectors` to all `index_bits`."""
    by_lowest_bit: dict[int, int] = {}
    for vector in vectors:
        while (lowest := vector & -vector) in by_lowest_bit:
            vector ^= by_lowest_bit[lowest]
        if vector:
            by_lowest_bit[lowest] = vector
    missing = index_bits & ~sum(by_lowest_bit)
    return tuple([bit for bit in gf2.units(missing.bit_length()) if bit & missing])


def _intersection(first: Vectors, second: Vectors) -> Vectors:
    """Return a basis of the intersection of the spans of `first` and `second`.

    If all the vectors are single bits, the basis keeps the order of `first`. Otherwise it ascends.
    """
    if sum(map(int.bit_count, first + second)) == len(first + second):
        return tuple([vector for vector in first if vector in second])
    # Zassenhaus: eliminate the high half of (u, u) and (w, 0); the low halves left over are shared.
    width = gf2.support(first + second).bit_length()
    rows = gf2.reduced_echelon([u << width | u for u in first] + [w << width for w in second])
    return tuple(row for row in rows if row >> width == 0)
