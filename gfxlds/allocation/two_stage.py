"""Triton's placement: fill free slots from the bottom, then lift what still clashes.

It descends from Gergov's "Algorithms for Compile-Time Memory Optimization" (SODA 1999), with the
rule added that siblings lie in different physical partitions. Every tie is broken as Triton
3.9.0 breaks it, since the aim is its offsets and not good ones: `search` finds those.
"""

from __future__ import annotations

import heapq
import itertools
import operator
from dataclasses import dataclass
from functools import reduce
from typing import Literal, NamedTuple

from gfxlds.allocation.bitsets import InterferenceGraph, Intervals, Multiset, members
from gfxlds.allocation.problem import (
    Piece,
    Placement,
    Problem,
    align_up,
    partitions_touched,
)


class Slot(NamedTuple):
    """The bytes from an offset upwards, offered for a span of time."""

    offset_bytes: int
    start: int
    end: int


@dataclass(frozen=True, slots=True)
class Step:
    """One decision. Stage 1 will `place` a piece in a slot, `raise` the slot past the partitions
    of siblings, or `close` it for want of a taker. Stage 2 will `lift` a piece over its clashes.
    """

    action: Literal["place", "raise", "close", "lift"]
    offset_bytes: int
    """Where the piece or the slot is afterwards."""
    piece: Piece | None = None
    slot: Slot | None = None
    open_slots: tuple[Slot, ...] = ()
    """Those left afterwards, in the order that they will be tried."""
    clashes: tuple[Piece, ...] = ()

    @property
    def stage(self) -> int:
        return 2 if self.action == "lift" else 1


def place(problem: Problem) -> Placement:
    """The offsets that Triton gives."""
    return _Placer(problem, steps=None).run()


def trace(problem: Problem) -> list[Step]:
    """The decisions by which `place` reaches its result."""
    steps: list[Step] = []
    _Placer(problem, steps).run()
    return steps


class _OpenSlots:
    """Slots, lowest first and then oldest first."""

    def __init__(self, lifetimes: Intervals) -> None:
        self._lifetimes = lifetimes
        self._heap: list[tuple[int, int, Slot]] = []
        self._ages = itertools.count()
        self._overlapped = Multiset()

    def open(self, slot: Slot) -> None:
        heapq.heappush(self._heap, (slot.offset_bytes, next(self._ages), slot))
        self._overlapped.add(self._lifetimes.overlapping(slot.start, slot.end))

    def take_lowest(self) -> tuple[Slot, int]:
        """The next slot, and the pieces whose lifetimes overlap it and no other."""
        slot = heapq.heappop(self._heap)[2]
        overlapped = self._lifetimes.overlapping(slot.start, slot.end)
        self._overlapped.remove(overlapped)
        return slot, overlapped & ~self._overlapped.present()

    def in_order(self) -> tuple[Slot, ...]:
        return tuple(slot for _, _, slot in sorted(self._heap))


class _Placer:
    """Pieces are numbered largest first, so the lowest member of a set is the preferred one."""

    def __init__(self, problem: Problem, steps: list[Step] | None) -> None:
        self.problem = problem
        self.steps = steps
        self.pieces = problem.pieces()
        self.buffers = [problem.buffers[piece.buffer] for piece in self.pieces]
        self.interference = InterferenceGraph(self.buffers)
        self.offsets = [0] * len(self.pieces)
        self.unplaced = (1 << len(self.pieces)) - 1

    def run(self) -> Placement:
        if self.pieces:
            self.fill_slots()
        # Each round leaves the first piece that has a clash where it is, and lifts its clashes
        # above it. Pieces only rise, so the rounds end.
        moved = (1 << len(self.pieces)) - 1
        while clashes := self.find_clashes(moved):
            moved = self.lift(clashes)
        return self.problem.placement(zip(self.pieces, self.offsets))

    def fill_slots(self) -> None:
        """Stage 1. The last open slot to overlap a piece is offered to it, so all get placed."""
        slots = _OpenSlots(self.interference.lifetimes)
        slots.open(Slot(0, 0, max(buffer.end for buffer in self.buffers) + 1))
        while self.unplaced:
            slot, takers = slots.take_lowest()
            takers &= self.unplaced
            chosen = next((p for p in members(takers) if self.avoids_siblings(p, slot)), None)
            if chosen is not None:
                self.occupy(slot, chosen, slots)
                action, offset = "place", self.offsets[chosen]
            elif takers:
                action, offset = "raise", min(map(self.above_siblings, members(takers)))
                slots.open(slot._replace(offset_bytes=offset))
            else:
                action, offset = "close", slot.offset_bytes
            if self.steps is not None:
                piece = None if chosen is None else self.pieces[chosen]
                self.steps.append(Step(action, offset, piece, slot, slots.in_order()))

    def occupy(self, slot: Slot, piece: int, slots: _OpenSlots) -> None:
        buffer = self.buffers[piece]
        self.offsets[piece] = align_up(slot.offset_bytes, buffer.alignment_bytes)
        self.unplaced ^= 1 << piece
        slots.open(Slot(self.top(piece), max(slot.start, buffer.start), min(slot.end, buffer.end)))
        # What is left on either side reaches across the piece, which may outlive the slot.
        if slot.start < buffer.start:
            slots.open(slot._replace(end=buffer.end))
        if buffer.end < slot.end:
            slots.open(slot._replace(start=buffer.start))

    def avoids_siblings(self, piece: int, slot: Slot) -> bool:
        offset = align_up(slot.offset_bytes, self.buffers[piece].alignment_bytes)
        return not self.siblings_met(piece, offset)

    def above_siblings(self, piece: int) -> int:
        return max(map(self.next_boundary, self.placed_siblings(piece)))

    def find_clashes(self, moved: int) -> dict[int, int]:
        """Stage 2: who clashes with whom, in order. Any clash involves a piece that has moved."""
        tops = [offset + buffer.size_bytes for offset, buffer in zip(self.offsets, self.buffers)]
        extents = Intervals(self.offsets, tops)

        def clashes_of(piece: int) -> int:
            offset = self.offsets[piece]
            overlaps = self.interference.of(piece) & extents.overlapping(offset, tops[piece])
            return overlaps | self.siblings_met(piece, offset)

        found = {piece: clashes for piece in members(moved) if (clashes := clashes_of(piece))}
        others = reduce(operator.or_, found.values(), 0) & ~moved
        found |= {piece: clashes_of(piece) for piece in members(others)}
        return dict(sorted(found.items()))

    def lift(self, clashes: dict[int, int]) -> int:
        """Colour first-fit, and move all but colour 0: the others need not be told apart."""
        staying = moved = 0
        for piece, others in clashes.items():
            if not others & staying:
                staying |= 1 << piece
                continue
            moved |= 1 << piece
            floor = max(self.clear_of(piece, other) for other in members(others))
            self.offsets[piece] = align_up(floor, self.buffers[piece].alignment_bytes)
            if self.steps is not None:
                met = tuple(self.pieces[other] for other in members(others))
                self.steps.append(
                    Step("lift", self.offsets[piece], self.pieces[piece], clashes=met)
                )
        return moved

    def clear_of(self, piece: int, other: int) -> int:
        are_siblings = self.pieces[piece].buffer == self.pieces[other].buffer
        return self.next_boundary(other) if are_siblings else self.top(other)

    def placed_siblings(self, piece: int) -> list[int]:
        first = piece - self.pieces[piece].sibling
        siblings = range(first, first + self.buffers[piece].siblings)
        return [other for other in siblings if other != piece and not self.unplaced >> other & 1]

    def siblings_met(self, piece: int, offset_bytes: int) -> int:
        """The placed siblings with which a piece at this offset would share a partition."""
        if self.buffers[piece].siblings == 1:
            return 0
        own, met = self.partitions(piece, offset_bytes), 0
        for other in self.placed_siblings(piece):
            theirs = self.partitions(other, self.offsets[other])
            if own.start < theirs.stop and theirs.start < own.stop:
                met |= 1 << other
        return met

    def partitions(self, piece: int, offset_bytes: int) -> range:
        size_bytes = self.buffers[piece].size_bytes
        return partitions_touched(offset_bytes, size_bytes, self.problem.partition_bytes)

    def next_boundary(self, piece: int) -> int:
        return self.partitions(piece, self.offsets[piece]).stop * self.problem.partition_bytes

    def top(self, piece: int) -> int:
        return self.offsets[piece] + self.buffers[piece].size_bytes
