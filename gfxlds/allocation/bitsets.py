"""Sets of pieces as the bits of an int, so that one operation asks about all of them."""

from __future__ import annotations

import operator
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import accumulate

from gfxlds.allocation.problem import Buffer, ConcurrentRegion


def members(bits: int) -> Iterator[int]:
    """The set's members, lowest first."""
    while bits:
        lowest = bits & -bits
        yield lowest.bit_length() - 1
        bits ^= lowest


class Intervals:
    """Half-open intervals, indexed to say which of them overlap another."""

    def __init__(self, starts: Sequence[int], ends: Sequence[int]) -> None:
        self._starts, self._first_to_start = self._index(starts)
        self._ends, self._first_to_end = self._index(ends)

    @staticmethod
    def _index(points: Sequence[int]) -> tuple[list[int], list[int]]:
        order = sorted(range(len(points)), key=points.__getitem__)
        return sorted(points), list(accumulate((1 << i for i in order), operator.or_, initial=0))

    def overlapping(self, start: int, end: int) -> int:
        begun = self._first_to_start[bisect_left(self._starts, end)]
        over = self._first_to_end[bisect_right(self._ends, start)]
        return begun & ~over


class InterferenceGraph:
    """Which of some buffers may not share bytes with which."""

    def __init__(self, buffers: Sequence[Buffer]) -> None:
        self._buffers = buffers
        self.lifetimes = Intervals([b.start for b in buffers], [b.end for b in buffers])
        self._in_fork: defaultdict[int, int] = defaultdict(int)
        self._in_region: defaultdict[ConcurrentRegion, int] = defaultdict(int)
        for index, buffer in enumerate(buffers):
            if buffer.strand:
                self._in_fork[buffer.strand.fork] |= 1 << index
                self._in_region[buffer.strand] |= 1 << index

    def of(self, index: int) -> int:
        buffer = self._buffers[index]
        interference = self.lifetimes.overlapping(buffer.start, buffer.end)
        if buffer.strand:
            interference |= self._in_fork[buffer.strand.fork] & ~self._in_region[buffer.strand]
        return interference & ~(1 << index)


class Multiset:
    """A count for each member, in binary: plane k holds bit k of every count."""

    def __init__(self) -> None:
        self._planes: list[int] = []

    def add(self, bits: int) -> None:
        for k, plane in enumerate(self._planes):
            self._planes[k], bits = plane ^ bits, plane & bits
            if not bits:
                return
        self._planes.append(bits)

    def remove(self, bits: int) -> None:
        for k, plane in enumerate(self._planes):
            self._planes[k], bits = plane ^ bits, bits & ~plane
            if not bits:
                return

    def present(self) -> int:
        return reduce(operator.or_, self._planes, 0)
