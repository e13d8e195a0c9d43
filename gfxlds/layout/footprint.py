"""Sets of LDS bytes, as Python integers with one bit for each byte."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

from gfxlds.layout import gf2
from gfxlds.layout.memdesc import MemDesc
from gfxlds.layout.shared import Padding, padded_offset
from gfxlds.layout.view import View

_MOST_BYTES = 1 << 24
"""Far past any LDS. Beyond it, footprints are compared by their spans."""


class Clash(NamedTuple):
    """Two warps, one of each footprint, and the span of the bytes that both touch."""

    first_warp: int
    second_warp: int
    start: int
    end: int


class Footprint:
    """The bytes that each warp touches. They are worked out only if the spans leave a doubt."""

    __slots__ = ("_by_warp", "_clashes", "_find", "end", "start")

    def __init__(self, start: int, end: int, by_warp: Callable[[], Sequence[int]]) -> None:
        self.start, self.end, self._find = start, end, by_warp
        self._by_warp: Sequence[int] | None = None
        self._clashes: dict[tuple[Footprint, int, int, bool], Clash | None] = {}

    @staticmethod
    def span(start: int, end: int, warps: int = 1) -> Footprint:
        """Any warp may touch any of these bytes."""
        return Footprint(start, end, lambda: [byte_run(start, end)] * warps)

    @property
    def by_warp(self) -> Sequence[int]:
        if self._by_warp is None:
            self._by_warp = self._find()
        return self._by_warp

    def clash(
        self, other: Footprint, ours: int = 1, theirs: int = 1, between_warps: bool = False
    ) -> Clash | None:
        """Among these masks of warps. `between_warps` overlooks a warp's meeting with itself."""
        if self.end <= other.start or other.end <= self.start:
            return None
        if max(self.end, other.end) > _MOST_BYTES:
            return Clash(0, 0, max(self.start, other.start), min(self.end, other.end))
        if (key := (other, ours, theirs, between_warps)) not in self._clashes:
            self._clashes[key] = _first_clash(
                self.by_warp, other.by_warp, ours, theirs, between_warps
            )
        return self._clashes[key]


def _first_clash(
    first: Sequence[int], second: Sequence[int], ours: int, theirs: int, between_warps: bool
) -> Clash | None:
    seconds = [(warp, held) for warp, held in enumerate(second) if theirs >> warp & 1]
    anywhere = gf2.support(held for _, held in seconds)
    for warp, held in enumerate(first):
        for other, wanted in seconds if ours >> warp & 1 and held & anywhere else ():
            if (warp != other or not between_warps) and (both := held & wanted):
                return Clash(warp, other, gf2.log2(both & -both), both.bit_length())
    return None


def byte_run(start: int, end: int) -> int:
    return (1 << end) - (1 << start)


class Coset:
    """The bytes of the elements whose places are `origin` XOR any sum of some steps."""

    def __init__(
        self, steps: Iterable[int], offset_bits: int, element_bytes: int, padding: Padding = ()
    ) -> None:
        self._offset_bits, self._size, self._padding = offset_bits, element_bytes, padding
        basis = gf2.reduced_echelon(steps)
        self._within = [step for step in basis if not step >> offset_bits]
        self._across = gf2.images(basis[len(self._within) :])
        self._reach = list(accumulate(self._within, operator.or_, initial=0))
        self._known: dict[tuple[int, int], int] = {(0, 0): byte_run(0, element_bytes)}

    def at(self, bases_bytes: Sequence[int], origin: int) -> int:
        places = (divmod(origin ^ step, 1 << self._offset_bits) for step in self._across)
        level = len(self._within)
        return gf2.support(self._bytes(level, at) << bases_bytes[part] for part, at in places)

    def _bytes(self, level: int, offset: int) -> int:
        """Under the first `level` steps. Bits that they leave alone only shift the set."""
        low = offset & self._reach[level]
        if (key := (level, low)) not in self._known:
            other = low ^ self._within[level - 1]
            self._known[key] = self._bytes(level - 1, low) | self._bytes(level - 1, other)
        return self._known[key] << padded_offset(offset ^ low, self._padding) * self._size


def view_span(memdesc: MemDesc, view: View) -> tuple[int, int]:
    """From its first base pointer to the end of its last slot."""
    return min(view.bases_bytes), max(view.bases_bytes) + memdesc.needed_bytes


def view_bytes(memdesc: MemDesc, view: View) -> int:
    """Of every element that one workgroup holds."""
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
