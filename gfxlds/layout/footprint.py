"""The LDS bytes that accesses touch, as byte sets: integers with one bit for each byte."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

from gfxlds.layout import gf2
from gfxlds.layout.memdesc import MemDesc, View
from gfxlds.layout.shared import Padding, padded_offset

_MAX_EXACT_BYTES = 1 << 24
"""The address above which accesses are compared by their ranges, not byte by byte.

It is far beyond the size of any LDS.
"""


class WarpOverlap(NamedTuple):
    """An overlap between two LDS accesses: a warp of each, and the byte range that both touch."""

    first_warp: int
    second_warp: int
    start: int
    end: int


class Footprint:
    """The bytes that each warp touches in one access, all within `[start, end)`.

    The exact byte sets are computed only when the ranges of two footprints overlap.
    """

    __slots__ = ("_by_warp", "_compute", "_overlaps", "end", "start")

    def __init__(self, start: int, end: int, by_warp: Callable[[], Sequence[int]]) -> None:
        self.start = start
        self.end = end
        self._compute = by_warp
        self._by_warp: Sequence[int] | None = None
        self._overlaps: dict[tuple[Footprint, int, int, bool], WarpOverlap | None] = {}

    @staticmethod
    def span(start: int, end: int, warps: int = 1) -> Footprint:
        """Return the footprint in which every warp may touch every byte of `[start, end)`."""
        return Footprint(start, end, lambda: [byte_run(start, end)] * warps)

    @property
    def by_warp(self) -> Sequence[int]:
        """The bytes that each warp touches, as an int with one bit for each byte."""
        if self._by_warp is None:
            self._by_warp = self._compute()
        return self._by_warp

    def overlap(
        self, other: Footprint, ours: int = 1, theirs: int = 1, between_warps: bool = False
    ) -> WarpOverlap | None:
        """Return the first pair of warps, one from each footprint, that touch a common byte.

        `ours` and `theirs` are masks of the warps to consider. With `between_warps`, a warp is not
        compared with itself.
        """
        if self.end <= other.start or other.end <= self.start:
            return None
        if max(self.end, other.end) > _MAX_EXACT_BYTES:
            return WarpOverlap(0, 0, max(self.start, other.start), min(self.end, other.end))
        key = (other, ours, theirs, between_warps)
        if key not in self._overlaps:
            self._overlaps[key] = _first_overlap(
                self.by_warp, other.by_warp, ours, theirs, between_warps
            )
        return self._overlaps[key]


def _first_overlap(
    first: Sequence[int], second: Sequence[int], ours: int, theirs: int, between_warps: bool
) -> WarpOverlap | None:
    their_warps = [(warp, touched) for warp, touched in enumerate(second) if theirs >> warp & 1]
    all_their_bytes = gf2.support(touched for _, touched in their_warps)
    for warp, our_bytes in enumerate(first):
        if not (ours >> warp & 1 and our_bytes & all_their_bytes):
            continue
        for other, their_bytes in their_warps:
            if between_warps and warp == other:
                continue
            if common := our_bytes & their_bytes:
                start = gf2.log2(gf2.lowest_bit(common))
                return WarpOverlap(warp, other, start, common.bit_length())
    return None


def byte_run(start: int, end: int) -> int:
    """Return the set of the bytes in `[start, end)`, as an int with one bit for each byte."""
    return (1 << end) - (1 << start)


class Coset:
    """A set of LDS elements whose offsets are an origin XORed with any subset of `steps`.

    Offsets count elements before padding, with the logical partition in the bits above
    `offset_bits`. The elements that a warp accesses, and those of a subslice, have this form.
    """

    def __init__(
        self, steps: Iterable[int], offset_bits: int, element_bytes: int, padding: Padding = ()
    ) -> None:
        self._offset_bits = offset_bits
        self._element_bytes = element_bytes
        self._padding = padding
        basis = gf2.reduced_echelon(steps)
        self._offset_steps = [step for step in basis if not step >> offset_bits]
        self._partition_moves = gf2.images(basis[len(self._offset_steps) :])
        # Entry k has the offset bits that the first k steps can change.
        self._changed_bits = list(accumulate(self._offset_steps, operator.or_, initial=0))
        self._cache: dict[tuple[int, int], int] = {(0, 0): byte_run(0, element_bytes)}

    def at(self, bases_bytes: Sequence[int], origin: int) -> int:
        """Return the LDS bytes that the elements occupy, as an int with one bit for each byte.

        `bases_bytes` has each partition's base address, and `origin` is XORed into every element's
        offset.
        """
        touched = 0
        for move in self._partition_moves:
            partition, offset = divmod(origin ^ move, 1 << self._offset_bits)
            touched |= self._bytes(len(self._offset_steps), offset) << bases_bytes[partition]
        return touched

    def _bytes(self, count: int, offset: int) -> int:
        """Return the LDS bytes that a set of elements occupies, as one bit for each byte.

        The elements' offsets are `offset` XORed with each subset of this coset's first `count`
        basis vectors.
        """
        # The bits that these steps never change only shift the set, so they stay out of the key.
        low = offset & self._changed_bits[count]
        key = (count, low)
        if key not in self._cache:
            flipped = low ^ self._offset_steps[count - 1]
            self._cache[key] = self._bytes(count - 1, low) | self._bytes(count - 1, flipped)
        return self._cache[key] << padded_offset(offset ^ low, self._padding) * self._element_bytes


def view_span(memdesc: MemDesc, view: View) -> tuple[int, int]:
    """Return the range of bytes from a view's lowest base address to the end of its last slot."""
    return min(view.bases_bytes), max(view.bases_bytes) + memdesc.needed_bytes


def view_bytes(memdesc: MemDesc, view: View) -> int:
    """Return the set of LDS bytes that a memdesc view occupies in one workgroup.

    The set is an int with one bit for each byte.
    """
    rank = memdesc.encoding.rank
    if not (memdesc.is_subslice or memdesc.padding):
        return gf2.support(byte_run(at, at + memdesc.needed_bytes) for at in view.bases_bytes)
    steps = [
        memdesc.place_along(dim, step) or 0
        for dim, size in enumerate(memdesc.shape[-rank:])
        for step in gf2.units(gf2.log2(size))
    ]
    tile = Coset(steps, gf2.log2(memdesc.slot_elements), memdesc.element_bytes, memdesc.padding)
    slots = (view.advanced(memdesc, slot) for slot in range(memdesc.slots))
    return gf2.support(tile.at(slot.bases_bytes, view.origin) for slot in slots)
