"""Triton's allocator: fill free slots from the bottom, then lift the pieces that conflict.

It descends from Gergov's "Algorithms for Compile-Time Memory Optimization" (SODA 1999), and adds
the rule that the pieces of one partitioned buffer (siblings) lie in different physical partitions.
Every tie is broken as Triton breaks it, because the aim is to predict Triton's offsets.
`search` looks for better ones.
"""

from __future__ import annotations

import heapq
import itertools
import operator
from functools import reduce
from typing import Literal, NamedTuple

from msgspec import Struct

from gfxlds.allocation.bitsets import InterferenceGraph, Intervals, Multiset, members
from gfxlds.allocation.problem import (
    Piece,
    Placement,
    Problem,
    align_up,
    partitions_touched,
)


class FreeSlot(NamedTuple):
    """The LDS from `offset_bytes` upwards, available from time `start` until time `end`."""

    offset_bytes: int
    start: int
    end: int


class PlacementStep(Struct, frozen=True):
    """One decision of Triton's allocator, as recorded by `trace`.

    A piece is a buffer or one partition's share of it, and a slot is a free offset over a span of
    time. Stage 1 may `place` a piece in a slot, `raise` the slot above the partitions that the
    buffer's other pieces use, or `close` a slot that no piece can take. Stage 2 may `lift` a piece
    above the pieces that it conflicts with.
    """

    action: Literal["place", "raise", "close", "lift"]
    offset_bytes: int
    """The LDS offset at which this allocator step left its buffer part or free range."""
    piece: Piece | None = None
    slot: FreeSlot | None = None
    open_slots: tuple[FreeSlot, ...] = ()
    """The free spaces that the allocator can still fill, in the order that it tries them.

    It is empty for a step of the second stage (`lift`), which only resolves conflicts.
    """
    clashes: tuple[Piece, ...] = ()
    """For a `lift` step, the buffer pieces that conflicted with `piece`.

    The step moves `piece` to an offset above them.
    """

    @property
    def stage(self) -> int:
        return 2 if self.action == "lift" else 1


def place(problem: Problem) -> Placement:
    """Return the offsets that Triton's allocator gives to the buffers."""
    return _Placer(problem, steps=None).run()


def never_ends(problem: Problem) -> bool:
    """Return whether Triton's allocator loops for ever on a problem.

    It can if it only makes siblings start in different partitions. It then moves a piece to a
    boundary again and again, although the sibling reaches across that boundary.
    """
    if problem.separates_whole_pieces or all(buffer.siblings == 1 for buffer in problem.buffers):
        return False
    placer = _Placer(problem, steps=None)
    placer.run()
    return placer.is_endless


def trace(problem: Problem) -> list[PlacementStep]:
    """Return the decisions by which `place` reaches its result, in order."""
    steps: list[PlacementStep] = []
    _Placer(problem, steps).run()
    return steps


class _OpenSlots:
    """A queue of the allocator's free LDS ranges: lowest offset first, then oldest."""

    def __init__(self, lifetimes: Intervals) -> None:
        self._lifetimes = lifetimes
        self._heap: list[tuple[int, int, FreeSlot]] = []
        self._ages = itertools.count()
        self._overlapped = Multiset()

    def open(self, slot: FreeSlot) -> None:
        heapq.heappush(self._heap, (slot.offset_bytes, next(self._ages), slot))
        self._overlapped.add(self._lifetimes.overlapping(slot.start, slot.end))

    def take_lowest(self) -> tuple[FreeSlot, int]:
        """Pop the free LDS region with the lowest offset, and return it with its candidates.

        The candidates are a bitset of the buffer pieces whose lifetimes overlap this region's time
        span and that of no other free region.
        """
        slot = heapq.heappop(self._heap)[2]
        overlapped = self._lifetimes.overlapping(slot.start, slot.end)
        self._overlapped.remove(overlapped)
        return slot, overlapped & ~self._overlapped.present()

    def in_order(self) -> tuple[FreeSlot, ...]:
        return tuple(slot for _, _, slot in sorted(self._heap))


class _Placer:
    """The state of one run of Triton's allocator.

    Pieces are numbered largest first, so the lowest member of a bitset is the preferred piece.
    """

    def __init__(self, problem: Problem, steps: list[PlacementStep] | None) -> None:
        self.problem = problem
        self.steps = steps
        self.pieces = problem.pieces()
        self.buffers = [problem.buffers[piece.buffer] for piece in self.pieces]
        self.interference = InterferenceGraph(self.buffers)
        self.offsets = [0] * len(self.pieces)
        self.unplaced = (1 << len(self.pieces)) - 1
        self.is_endless = False
        """Whether Triton's rounds repeat. From then on pieces only rise here, so that ours end."""

    def run(self) -> Placement:
        if self.pieces:
            self.fill_slots()
        # Each round leaves the first piece that has a conflict in place, and lifts the pieces
        # that conflict with it. Pieces only rise, so the rounds end.
        moved = (1 << len(self.pieces)) - 1
        seen: set[tuple[int, ...]] = set()
        while conflicts := self.find_conflicts(moved):
            moved = self.lift(conflicts)
            if not self.problem.separates_whole_pieces:  # then a piece can also stay, or fall
                self.is_endless |= tuple(self.offsets) in seen
                seen.add(tuple(self.offsets))
        return self.problem.placement(zip(self.pieces, self.offsets))

    def fill_slots(self) -> None:
        """Run stage 1 of Triton's allocator, which gives every piece of a buffer an offset.

        A slot here is a range of LDS that is free for a span of time. The lowest slot is offered to
        the unplaced pieces, over and over. This ends with all of them placed, because a piece can
        always take the last open slot that overlaps its lifetime.
        """
        slots = _OpenSlots(self.interference.lifetimes)
        slots.open(FreeSlot(0, 0, max(buffer.end for buffer in self.buffers) + 1))
        while self.unplaced:
            slot, candidates = slots.take_lowest()
            candidates &= self.unplaced
            chosen = next((p for p in members(candidates) if self.avoids_siblings(p, slot)), None)
            if chosen is not None:
                self.occupy(slot, chosen, slots)
                action = "place"
                offset = self.offsets[chosen]
            elif candidates:
                action = "raise"
                offset = min(map(self.above_siblings, members(candidates)))
                slots.open(slot._replace(offset_bytes=offset))
            else:
                action = "close"
                offset = slot.offset_bytes
            if self.steps is not None:
                piece = None if chosen is None else self.pieces[chosen]
                self.steps.append(PlacementStep(action, offset, piece, slot, slots.in_order()))

    def occupy(self, slot: FreeSlot, piece: int, slots: _OpenSlots) -> None:
        """Place a piece (a buffer or a part of one) in `slot`, a free range of LDS and time.

        What remains free is added to `slots`: the space above the piece, and the piece's own space
        before and after its lifetime.
        """
        buffer = self.buffers[piece]
        self.offsets[piece] = align_up(slot.offset_bytes, buffer.alignment_bytes)
        self.unplaced ^= 1 << piece
        start, end = max(slot.start, buffer.start), min(slot.end, buffer.end)
        slots.open(FreeSlot(self.top(piece), start, end))
        # As in Triton, the slots before and after the piece also span the piece's own lifetime.
        if slot.start < buffer.start:
            slots.open(slot._replace(end=buffer.end))
        if buffer.end < slot.end:
            slots.open(slot._replace(start=buffer.start))

    def avoids_siblings(self, piece: int, slot: FreeSlot) -> bool:
        """Return whether a piece in this slot shares no partition with the rest of its buffer."""
        if not self.problem.separates_whole_pieces:
            return True  # left to the second stage
        offset = align_up(slot.offset_bytes, self.buffers[piece].alignment_bytes)
        return not self.conflicting_siblings(piece, offset)

    def above_siblings(self, piece: int) -> int:
        """Return the lowest partition boundary above the placed pieces of this piece's buffer."""
        return max(map(self.next_boundary, self.placed_siblings(piece)))

    def find_conflicts(self, moved: int) -> dict[int, int]:
        """Map each wrongly placed piece to the bitset of the pieces that it conflicts with.

        A piece is a buffer, or one part of a partitioned buffer. Two conflict if they overlap while
        both are live, or are parts of one buffer in the same physical partition. Every conflict
        involves a piece in the bitset `moved`, so the search starts from those. The keys are in
        ascending order.
        """
        tops = [offset + buffer.size_bytes for offset, buffer in zip(self.offsets, self.buffers)]
        extents = Intervals(self.offsets, tops)

        def conflicts_of(piece: int) -> int:
            offset = self.offsets[piece]
            overlaps = self.interference.of(piece) & extents.overlapping(offset, tops[piece])
            return overlaps | self.conflicting_siblings(piece, offset)

        by_piece = {piece: conflicts_of(piece) for piece in members(moved)}
        unmoved = reduce(operator.or_, by_piece.values(), 0) & ~moved
        by_piece |= {piece: conflicts_of(piece) for piece in members(unmoved)}
        return {piece: others for piece, others in sorted(by_piece.items()) if others}

    def lift(self, conflicts: dict[int, int]) -> int:
        """Move conflicting buffer parts (pieces) up, and return a bitset of those moved.

        `conflicts` maps each piece to a bitset of the pieces that it conflicts with. This is one
        round of the second stage of Triton's allocator, which colours the conflict graph first-fit
        and moves every piece whose colour is not 0. So only colour 0 needs to be computed.
        """
        staying = moved = 0
        for piece, others in conflicts.items():
            if not others & staying:
                staying |= 1 << piece
                continue
            moved |= 1 << piece
            floor = max(self.clear_of(piece, other) for other in members(others))
            self.offsets[piece] = align_up(floor, self.buffers[piece].alignment_bytes)
            if self.steps is not None:
                below = tuple(self.pieces[other] for other in members(others))
                self.steps.append(
                    PlacementStep("lift", self.offsets[piece], self.pieces[piece], clashes=below)
                )
        return moved

    def clear_of(self, piece: int, other: int) -> int:
        """Return the lowest offset above `other` at which `piece` no longer conflicts with it."""
        if self.pieces[piece].buffer != self.pieces[other].buffer:
            return self.top(other)
        boundary = self.next_boundary(other)
        return max(boundary, self.top(other)) if self.is_endless else boundary

    def placed_siblings(self, piece: int) -> list[int]:
        first = piece - self.pieces[piece].sibling
        siblings = range(first, first + self.buffers[piece].siblings)
        return [other for other in siblings if other != piece and not self.unplaced >> other & 1]

    def conflicting_siblings(self, piece: int, offset_bytes: int) -> int:
        """Return the placed pieces of the same buffer that would share a partition with `piece`.

        `piece` is taken to start at `offset_bytes`. The result is a bitset.
        """
        if self.buffers[piece].siblings == 1:
            return 0
        ours = self.partitions(piece, offset_bytes)
        conflicts = 0
        for other in self.placed_siblings(piece):
            theirs = self.partitions(other, self.offsets[other])
            if ours.start < theirs.stop and theirs.start < ours.stop:
                conflicts |= 1 << other
        return conflicts

    def partitions(self, piece: int, offset_bytes: int) -> range:
        """Return the partitions that a piece at this offset keeps from the rest of its buffer."""
        size_bytes = self.buffers[piece].size_bytes if self.problem.separates_whole_pieces else 1
        return partitions_touched(offset_bytes, size_bytes, self.problem.partition_bytes)

    def next_boundary(self, piece: int) -> int:
        """Return the first boundary above the partitions that a piece keeps to itself."""
        return self.partitions(piece, self.offsets[piece]).stop * self.problem.partition_bytes

    def top(self, piece: int) -> int:
        return self.offsets[piece] + self.buffers[piece].size_bytes
