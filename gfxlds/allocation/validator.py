"""A check that a placement follows the rules, independent of how the placement was found.

The rules concern pairs of buffers. Sorting brings together the only pairs that can break a rule, so
a large kernel does not pay for every pair.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from itertools import pairwise
from typing import NamedTuple

from gfxlds.allocation.problem import Buffer, Placement, Problem


class InvalidPlacement(Exception):
    """An error raised when a placement breaks a rule. The message names the buffers."""


class _Extent(NamedTuple):
    """The byte range `[low, high)` of one piece of a buffer, with the buffer's index and name."""

    low: int
    high: int
    number: int
    name: str

    def __str__(self) -> str:
        return f"{self.name} at [{self.low}, {self.high})"


_Placed = list[tuple[Buffer, _Extent]]


def validate(problem: Problem, placement: Placement) -> None:
    """Raise InvalidPlacement unless every buffer has its own bytes for as long as it lives."""
    if [len(offsets) for offsets in placement] != [b.siblings for b in problem.buffers]:
        raise InvalidPlacement("there is not exactly one offset for each sibling of each buffer")
    placed: _Placed = []
    for number, (buffer, offsets) in enumerate(zip(problem.buffers, placement)):
        name = buffer.name or f"buffer {number}"
        extents = [_Extent(low, low + buffer.size_bytes, number, name) for low in sorted(offsets)]
        _check_buffer(buffer, extents, problem)
        placed += [(buffer, extent) for extent in extents if buffer.size_bytes]
    _check_lifetimes(placed)
    _check_regions(placed)


def _check_buffer(buffer: Buffer, extents: list[_Extent], problem: Problem) -> None:
    """Check that a buffer's pieces are aligned and lie in different physical partitions."""
    for extent in extents:
        if extent.low < 0 or extent.low % buffer.alignment_bytes:
            raise InvalidPlacement(f"{extent} is not aligned to {buffer.alignment_bytes} B in LDS")
    for lower, upper in pairwise(extents):
        last = lower.high - 1 if problem.separates_whole_pieces else lower.low
        if last // problem.partition_bytes >= upper.low // problem.partition_bytes:
            raise InvalidPlacement(f"siblings {lower} and {upper} share a partition")


def _check_lifetimes(placed: _Placed) -> None:
    """Check that no two buffers overlap while both are live, by sweeping through time.

    The live extents are disjoint and sorted, so a new extent is compared only with its neighbours.
    """
    ends = [(buffer.end, False, extent) for buffer, extent in placed]
    starts = [(buffer.start, True, extent) for buffer, extent in placed]
    live: list[_Extent] = []
    for time, is_start, extent in sorted(ends + starts):
        index = bisect_left(live, extent)
        if not is_start:
            del live[index]
            continue
        for other in live[max(index - 1, 0) : index + 1]:
            if other.low < extent.high and extent.low < other.high:
                raise InvalidPlacement(f"{other} and {extent} overlap at time {time}")
        live.insert(index, extent)


def _check_regions(placed: _Placed) -> None:
    """Check that buffers of different `warp_specialize` regions never share bytes.

    Those regions run concurrently. The check visits byte ranges in address order, and remembers for
    each region only the range that ends highest.
    """
    highest: defaultdict[int, dict[int, _Extent]] = defaultdict(dict)
    for extent, (fork, region) in sorted((e, b.strand) for b, e in placed if b.strand):
        for other_region, other in highest[fork].items():
            if other_region != region and other.high > extent.low:
                raise InvalidPlacement(f"{other} and {extent} overlap in concurrent regions")
        if extent.high > highest[fork].setdefault(region, extent).high:
            highest[fork][region] = extent
