"""What no placement can beat."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from gfxlds.allocation.problem import Buffer, ConcurrentRegion, Problem, align_up


class Peak(NamedTuple):
    """Buffers that all need their bytes at once, by their index in the problem."""

    size_bytes: int
    time: int
    buffers: tuple[int, ...]


def live_peak(problem: Problem) -> Peak:
    """The moment at which the most bytes are in use."""
    return _heaviest(problem, lambda buffer: buffer.size_bytes * buffer.siblings)


def lower_bound_bytes(problem: Problem) -> int:
    """No valid placement takes less LDS than this."""
    most_siblings = max((buffer.siblings for buffer in problem.buffers), default=1)
    return max(_bound_above(problem, boundary) for boundary in range(most_siblings))


def _bound_above(problem: Problem, boundary: int) -> int:
    """Only so many siblings can start below a partition boundary; the rest stack above it."""
    floor_bytes = boundary * problem.partition_bytes

    def bytes_above(buffer: Buffer) -> int:
        stride_bytes = align_up(max(buffer.size_bytes, 1), problem.partition_bytes)
        bottoms = range(0, buffer.siblings * stride_bytes, stride_bytes)
        size = buffer.size_bytes
        return sum(min(size, max(bottom + size - floor_bytes, 0)) for bottom in bottoms)

    stacked_bytes = _heaviest(problem, bytes_above).size_bytes
    return floor_bytes + stacked_bytes if stacked_bytes else 0


def _heaviest(problem: Problem, weight: Callable[[Buffer], int]) -> Peak:
    """The heaviest moment. The regions of a fork may all be at their own peaks together."""
    weights = [weight(buffer) for buffer in problem.buffers]

    def peak_of(indices: Iterable[int]) -> Peak:
        chosen = [(index, problem.buffers[index]) for index in indices]
        changes: Counter[int] = Counter()
        for index, buffer in chosen:
            changes[buffer.start] += weights[index]
            changes[buffer.end] -= weights[index]
        total = most = when = 0
        for time in sorted(changes):
            total += changes[time]
            if total > most:
                most, when = total, time
        return Peak(most, when, tuple(i for i, b in chosen if b.start <= when < b.end))

    regions: defaultdict[ConcurrentRegion | None, list[int]] = defaultdict(list)
    for index, buffer in enumerate(problem.buffers):
        regions[buffer.strand].append(index)
    forks: defaultdict[int, list[Peak]] = defaultdict(list)
    for region, indices in regions.items():
        if region:
            forks[region.fork].append(peak_of(indices))

    best = peak_of(range(len(weights)))
    for peaks in forks.values():
        first, last = min(peak.time for peak in peaks), max(peak.time for peak in peaks)
        buffers = problem.buffers
        together = [i for i in regions.get(None, ()) if buffers[i].start <= first]
        together = [i for i in together if last < buffers[i].end]
        together += [index for peak in peaks for index in peak.buffers]
        total = sum(weights[index] for index in together)
        if total > best.size_bytes:
            best = Peak(total, first, tuple(sorted(together)))
    return best
