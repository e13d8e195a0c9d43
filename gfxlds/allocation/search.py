"""A search for a placement that follows the same rules as Triton's but takes less LDS.

Given an order of the pieces, put each in turn at the lowest offset that is free. Some order yields
an optimal placement: take the pieces of an optimum from the bottom up, and by induction none lands
higher than it was. So the search is over orders. It uses simulated annealing, with a fixed seed and
a fixed amount of work, so its result is deterministic.
"""

from __future__ import annotations

import math
import random

from gfxlds.allocation.bitsets import InterferenceGraph, members
from gfxlds.allocation.problem import Placement, Problem, align_up, lower_bound_bytes

_MAX_PIECES = 1000
"""The most buffer pieces for which the search is attempted.

With more, placing them just once can exceed the work budget.
"""

# Checked with benchmarks/allocation.py. Work counts the pairs of pieces that are compared.
_WORK = 2_500_000
_WORK_PER_PIECE = 6
_RESTARTS = 4
_TEMPERATURE = 0.02
"""The initial temperature of the annealing, as a fraction of the LDS bytes in use."""


def tighten(problem: Problem, incumbent: Placement) -> Placement:
    """Return a placement that takes less LDS than `incumbent`, or `incumbent` if none is found.

    `incumbent` must be a valid placement.
    """
    bound_bytes = lower_bound_bytes(problem)
    best_bytes = problem.height_bytes(incumbent)
    if best_bytes <= bound_bytes or len(problem.pieces()) > _MAX_PIECES:
        return incumbent
    packer = _Packer(problem)
    offsets = [incumbent[piece.buffer][piece.sibling] for piece in packer.pieces]
    orders = packer.first_orders(offsets)
    steps = min(_WORK // (_RESTARTS * packer.work), len(offsets) ** 3)
    generator = random.Random(0)
    best = incumbent
    for order in orders:
        height_bytes, offsets = _anneal(packer, order, steps, bound_bytes, generator)
        if height_bytes < best_bytes:
            best = problem.placement(zip(packer.pieces, offsets))
            best_bytes = height_bytes
        if best_bytes <= bound_bytes:
            break
    return best


def _anneal(
    packer: _Packer, order: list[int], steps: int, bound_bytes: int, generator: random.Random
) -> tuple[int, list[int]]:
    """Run simulated annealing from `order`, and return the least LDS size with its offsets.

    Each step moves one piece to another position in the order in which the pieces are placed.
    """
    tops = packer.pack(order, [0] * len(order), 0, math.inf) or []
    height = max(tops)
    best = height, tops
    for step in range(steps):
        if best[0] <= bound_bytes:
            break
        # Only `random()` is promised to give the same sequence in every Python version.
        source, target = (int(generator.random() * len(order)) for _ in range(2))
        trial = order.copy()
        trial.insert(target, trial.pop(source))
        temperature = _TEMPERATURE * height * (1 - step / steps)
        limit = height - temperature * math.log(1 - generator.random())
        if packed := packer.pack(trial, tops, min(source, target), limit):
            order = trial
            tops = packed
            height = max(tops)
            best = min(best, (height, tops))
    height, tops = best
    return height, [top - size for top, size in zip(tops, packer.sizes)]


class _Packer:
    """A first-fit allocator that places a problem's pieces in any given order."""

    def __init__(self, problem: Problem) -> None:
        self.partition_bytes = problem.partition_bytes
        self.pieces = problem.pieces()
        self.buffers = [problem.buffers[piece.buffer] for piece in self.pieces]
        self.sizes = [buffer.size_bytes for buffer in self.buffers]
        interference = InterferenceGraph(self.buffers)
        self.interference = [
            list(members(interference.of(index))) for index in range(len(self.pieces))
        ]
        self.siblings = [
            [other for other in others if self.pieces[other].buffer == piece.buffer]
            for piece, others in zip(self.pieces, self.interference)
        ]
        self.work = sum(len(others) + _WORK_PER_PIECE for others in self.interference)

    def first_orders(self, offsets: list[int]) -> list[list[int]]:
        """Return a starting order of the pieces for each restart of the search.

        The last order is that of `offsets`, the placement to beat.
        """
        spans = [buffer.end - buffer.start for buffer in self.buffers]
        keys = (
            [(piece.sibling, -span) for piece, span in zip(self.pieces, spans)],
            [(-buffer.siblings, piece.sibling) for piece, buffer in zip(self.pieces, self.buffers)],
            [(-size * span, 0) for size, span in zip(self.sizes, spans)],
            [(offset, 0) for offset in offsets],
        )
        return [sorted(range(len(offsets)), key=key.__getitem__) for key in keys]

    def pack(self, order: list[int], known: list[int], kept: int, limit: float) -> list[int] | None:
        """Place the pieces in `order` and return where each ends, or None if one exceeds `limit`.

        The first `kept` pieces of the order are not placed again: their ends are taken from
        `known`.
        """
        sizes, partition_bytes = self.sizes, self.partition_bytes
        tops = known.copy()
        for piece in order[kept:]:
            tops[piece] = 0
        for piece in order[kept:]:
            taken = [(tops[o] - sizes[o], tops[o]) for o in self.interference[piece] if tops[o]]
            for other in self.siblings[piece]:
                if top := tops[other]:
                    low = top - sizes[other]
                    taken.append((low - low % partition_bytes, align_up(top, partition_bytes)))
            taken.sort()
            size, alignment = sizes[piece], self.buffers[piece].alignment_bytes
            offset = 0
            for low, high in taken:
                if offset + size <= low:
                    break
                if offset < high:
                    offset = high + -high % alignment  # `align_up`, inlined for speed
            if offset + size > limit:
                return None
            tops[piece] = offset + size
        return tops
