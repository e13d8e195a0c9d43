"""A placement problem and its solution."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple


class ConcurrentRegion(NamedTuple):
    """One of the regions that a fork runs at the same time, such as a warp group's code."""

    fork: int
    region: int


@dataclass(frozen=True, slots=True)
class Buffer:
    """Bytes that are needed from time `start` up to, but not including, time `end`."""

    size_bytes: int
    start: int
    end: int
    alignment_bytes: int = 16
    siblings: int = 1
    """How many pieces of `size_bytes` there are. No two may touch one physical partition."""
    strand: ConcurrentRegion | None = None
    """Buffers in different regions of one fork never share bytes, whatever their times."""
    name: str = ""


Placement = tuple[tuple[int, ...], ...]
"""For each buffer, the byte offset of each sibling."""


class Piece(NamedTuple):
    """One sibling of one buffer: what gets an offset."""

    buffer: int
    sibling: int


@dataclass(frozen=True, slots=True)
class Problem:
    """The buffers of one function. Among buffers of equal size, earlier ones are placed first."""

    buffers: tuple[Buffer, ...]
    partition_bytes: int

    def pieces(self) -> list[Piece]:
        """Every piece, largest first."""
        buffers = self.buffers
        order = sorted(range(len(buffers)), key=lambda index: -buffers[index].size_bytes)
        return [Piece(index, k) for index in order for k in range(buffers[index].siblings)]

    def placement(self, offsets: Iterable[tuple[Piece, int]]) -> Placement:
        """Gather the offsets of pieces by buffer."""
        gathered = [[0] * buffer.siblings for buffer in self.buffers]
        for piece, offset in offsets:
            gathered[piece.buffer][piece.sibling] = offset
        return tuple(map(tuple, gathered))

    def height_bytes(self, placement: Placement) -> int:
        """The LDS that a placement takes."""
        tops = (max(at) + buffer.size_bytes for buffer, at in zip(self.buffers, placement))
        return max(tops, default=0)


def align_up(offset: int, alignment: int) -> int:
    return offset + -offset % alignment


def partitions_touched(offset_bytes: int, size_bytes: int, partition_bytes: int) -> range:
    last_byte = offset_bytes + max(size_bytes, 1) - 1
    return range(offset_bytes // partition_bytes, last_byte // partition_bytes + 1)
