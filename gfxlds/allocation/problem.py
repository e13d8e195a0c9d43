"""The allocator's input and output, and a lower bound on the LDS that an input needs."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from msgspec import Struct


class ConcurrentRegion(NamedTuple):
    """One of several regions that run at the same time, as in a `warp_specialize` op.

    `fork` identifies the op, and `region` numbers its regions.
    """

    fork: int
    region: int


class Buffer(Struct, frozen=True):
    """A request for LDS bytes that are live from time `start` until just before time `end`."""

    size_bytes: int
    start: int
    end: int
    alignment_bytes: int = 16
    siblings: int = 1
    """The number of separately placed pieces in the buffer, each `size_bytes` long.

    It is above 1 only for a partitioned buffer. No two of the pieces may touch the same physical
    partition.
    """
    strand: ConcurrentRegion | None = None
    """The concurrent region that the buffer belongs to, if any.

    Buffers in different regions of one fork never share bytes, whatever their lifetimes.
    """
    name: str = ""


Placement = tuple[tuple[int, ...], ...]
"""The allocator's result: for each buffer, the byte offset of each of its pieces.

A partitioned buffer has one piece (sibling) for each logical partition. Any other buffer has one.
"""


class Piece(NamedTuple):
    """A part of a buffer that gets its own offset: a partition's share, or the whole buffer.

    `buffer` indexes the problem's buffers, and `sibling` numbers the parts of that buffer.
    """

    buffer: int
    sibling: int


class Problem(Struct, frozen=True):
    """The buffers of one function, and the size of a physical partition.

    Among buffers of equal size, earlier ones are placed first.
    """

    buffers: tuple[Buffer, ...]
    partition_bytes: int
    separates_whole_pieces: bool = True
    """Whether no two pieces of a buffer may touch one partition. If not, none may start in one."""

    def pieces(self) -> list[Piece]:
        """Return the separately placed pieces of all the buffers, largest first."""
        buffers = self.buffers
        order = sorted(range(len(buffers)), key=lambda index: -buffers[index].size_bytes)
        return [Piece(index, k) for index in order for k in range(buffers[index].siblings)]

    def placement(self, offsets: Iterable[tuple[Piece, int]]) -> Placement:
        """Build a placement from (piece, offset) pairs."""
        gathered = [[0] * buffer.siblings for buffer in self.buffers]
        for piece, offset in offsets:
            gathered[piece.buffer][piece.sibling] = offset
        return tuple(map(tuple, gathered))

    def height_bytes(self, placement: Placement) -> int:
        """Return the LDS bytes that a placement takes, up to the end of its highest piece."""
        pairs = zip(self.buffers, placement)
        tops = (max(offsets) + buffer.size_bytes for buffer, offsets in pairs)
        return max(tops, default=0)


def align_up(offset: int, alignment: int) -> int:
    return offset + -offset % alignment


def partitions_touched(offset_bytes: int, size_bytes: int, partition_bytes: int) -> range:
    """Return the numbers of the physical partitions that a range of bytes touches."""
    last_byte = offset_bytes + max(size_bytes, 1) - 1
    return range(offset_bytes // partition_bytes, last_byte // partition_bytes + 1)


class Peak(NamedTuple):
    """A set of buffers that are live together, with their total size and the time."""

    size_bytes: int
    time: int
    buffers: tuple[int, ...]
    """The buffers' indices in the problem."""


def live_peak(problem: Problem) -> Peak:
    """Return the buffers that are live when the most bytes are in use."""
    return _heaviest(problem, lambda buffer: buffer.size_bytes * buffer.siblings)


def lower_bound_bytes(problem: Problem) -> int:
    """Return a lower bound on the LDS bytes that any valid placement takes."""
    most_siblings = max((buffer.siblings for buffer in problem.buffers), default=1)
    return max(_bound_above(problem, boundary) for boundary in range(most_siblings))


def _bound_above(problem: Problem, boundary: int) -> int:
    """Return a lower bound on LDS size from the bytes that must lie above a given address.

    The address is the start of physical partition number `boundary`. The pieces of a partitioned
    buffer need different partitions, so only a few can start below it, and the rest must lie above.
    """
    floor_bytes = boundary * problem.partition_bytes

    def bytes_above(buffer: Buffer) -> int:
        apart_bytes = buffer.size_bytes if problem.separates_whole_pieces else 1
        stride_bytes = align_up(max(apart_bytes, 1), problem.partition_bytes)
        bottoms = range(0, buffer.siblings * stride_bytes, stride_bytes)
        size = buffer.size_bytes
        return sum(min(size, max(bottom + size - floor_bytes, 0)) for bottom in bottoms)

    stacked_bytes = _heaviest(problem, bytes_above).size_bytes
    return floor_bytes + stacked_bytes if stacked_bytes else 0


def _heaviest(problem: Problem, weight: Callable[[Buffer], int]) -> Peak:
    """Return the set of simultaneously live buffers that has the greatest total weight."""
    buffers = problem.buffers
    weights = [weight(buffer) for buffer in buffers]

    def peak_of(indices: Sequence[int]) -> Peak:
        changes: Counter[int] = Counter()
        for index in indices:
            changes[buffers[index].start] += weights[index]
            changes[buffers[index].end] -= weights[index]
        total = peak_total = peak_time = 0
        for time in sorted(changes):
            total += changes[time]
            if total > peak_total:
                peak_total, peak_time = total, time
        live = tuple(i for i in indices if buffers[i].start <= peak_time < buffers[i].end)
        return Peak(peak_total, peak_time, live)

    regions: defaultdict[ConcurrentRegion | None, list[int]] = defaultdict(list)
    for index, buffer in enumerate(buffers):
        regions[buffer.strand].append(index)
    forks: defaultdict[int, list[Peak]] = defaultdict(list)
    for region, indices in regions.items():
        if region:
            forks[region.fork].append(peak_of(indices))

    best = peak_of(range(len(buffers)))
    # The regions of a fork run concurrently, so each may be at its own peak at the same moment.
    outside_forks = regions.get(None, ())
    for peaks in forks.values():
        first = min(peak.time for peak in peaks)
        last = max(peak.time for peak in peaks)
        live = [i for i in outside_forks if buffers[i].start <= first and last < buffers[i].end]
        live += [index for peak in peaks for index in peak.buffers]
        total = sum(weights[index] for index in live)
        if total > best.size_bytes:
            best = Peak(total, first, tuple(sorted(live)))
    return best
