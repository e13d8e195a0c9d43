"""Data structures that store a set of buffers or pieces as the bits of one int.

One bitwise operation then handles all members at once, which keeps large problems fast.
"""

from __future__ import annotations

import operator
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import accumulate

from gfxlds.allocation.problem import Buffer, ConcurrentRegion


def members(bits: int) -> Iterator[int]:
    """Yield the positions of the set bits of `bits`, lowest first."""
    while bits:
        lowest = bits & -bits
        yield lowest.bit_length() - 1
        bits ^= lowest


class Intervals:
    """An index of half-open intervals, for finding those that overlap a given interval."""

    def __init__(self, starts: Sequence[int], ends: Sequence[int]) -> None:
        self._starts, self._first_to_start = self._index(starts)
        self._ends, self._first_to_end = self._index(ends)

    @staticmethod
    def _index(points: Sequence[int]) -> tuple[list[int], list[int]]:
        """Return the interval endpoints `points` in sorted order, and a list of bitsets.

        Bitset k holds the indices in `points` of the k lowest endpoints.
        """
        order = sorted(range(len(points)), key=points.__getitem__)
        return sorted(points), list(accumulate((1 << i for i in order), operator.or_, initial=0))

    def overlapping(self, start: int, end: int) -> int:
        """Return the bitset of the intervals that overlap `[start, end)`."""
        started = self._first_to_start[bisect_left(self._starts, end)]
        ended = self._first_to_end[bisect_right(self._ends, start)]
        return started & ~ended


class InterferenceGraph:
    """The graph that joins two buffers if they may not share bytes."""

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
        """Return the bitset of the buffers that may not share bytes with buffer `index`."""
        buffer = self._buffers[index]
        interference = self.lifetimes.overlapping(buffer.start, buffer.end)
        if buffer.strand:
            interference |= self._in_fork[buffer.strand.fork] & ~self._in_region[buffer.strand]
        return interference & ~(1 << index)


class Multiset:
    """A multiset of small integers, to which all members of a bitset can be added at once.

    The counts are bit-sliced: the k-th int in `_planes` holds bit k of every member's count.
    """

    def __init__(self) -> None:
        self._planes: list[int] = []

    def add(self, bits: int) -> None:
        """Add to the multiset one occurrence of each integer whose bit is set in `bits`."""
        carry = bits
        for k, plane in enumerate(self._planes):
            self._planes[k] = plane ^ carry
            carry &= plane
            if not carry:
                return
        self._planes.append(carry)

    def remove(self, bits: int) -> None:
        """Subtract 1 from the counter of each member of `bits`."""
        borrow = bits
        for k, plane in enumerate(self._planes):
            self._planes[k] = plane ^ borrow
            borrow &= ~plane
            if not borrow:
                return

    def present(self) -> int:
        """Return the bitset of the members whose counter is not zero."""
        return reduce(operator.or_, self._planes, 0)
