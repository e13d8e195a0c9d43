"""A tighter placement than Triton's, under the same rules.

Give each piece in turn the lowest offset that is free. Some order of pieces then yields an
optimum: take an optimum's pieces from the bottom up, and by induction none lands higher than it
was. So the search is over orders, by simulated annealing with a fixed seed and a fixed amount of
work, which makes it deterministic.
"""

from __future__ import annotations

import math
import random

from gfxlds.allocation.bitsets import InterferenceGraph, members
from gfxlds.allocation.bounds import lower_bound_bytes
from gfxlds.allocation.problem import Placement, Problem, align_up

MOST_PIECES = 1000
"""Beyond this, trying even one order can take longer than the whole search should."""

# Checked with tools/bench_allocation.py. Work counts the pairs of pieces that are compared.
_WORK = 2_500_000
_WORK_PER_PIECE = 6
_RESTARTS = 4
_TEMPERATURE = 0.02
"""The share of the height by which a step may, at first, lose and still often be taken."""


def tighten(problem: Problem, incumbent: Placement) -> Placement:
    """A placement that takes less LDS than the valid `incumbent`, or else that one."""
    bound_bytes, best_bytes = lower_bound_bytes(problem), problem.height_bytes(incumbent)
    if best_bytes <= bound_bytes or len(problem.pieces()) > MOST_PIECES:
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
            best, best_bytes = problem.placement(zip(packer.pieces, offsets)), height_bytes
        if best_bytes <= bound_bytes:
            break
    return best


def _anneal(
    packer: _Packer, order: list[int], steps: int, bound_bytes: int, generator: random.Random
) -> tuple[int, list[int]]:
    """The least height met, with its offsets. Each step moves one piece in the order."""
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
            order, tops, height = trial, packed, max(packed)
            best = min(best, (height, tops))
    return best[0], [top - size for top, size in zip(best[1], packer.sizes)]


class _Packer:
    """Turns an order of pieces into offsets."""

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
        """One promising order for each restart."""
        spans = [buffer.end - buffer.start for buffer in self.buffers]
        keys = (
            [(piece.sibling, -span) for piece, span in zip(self.pieces, spans)],
            [(-buffer.siblings, piece.sibling) for piece, buffer in zip(self.pieces, self.buffers)],
            [(-size * span, 0) for size, span in zip(self.sizes, spans)],
            [(offset, 0) for offset in offsets],
        )
        return [sorted(range(len(offsets)), key=key.__getitem__) for key in keys]

    def pack(self, order: list[int], known: list[int], kept: int, limit: float) -> list[int] | None:
        """Where each piece ends, or None once one passes `limit`. The first `kept` are `known`."""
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
            offset, size, alignment = 0, sizes[piece], self.buffers[piece].alignment_bytes
            for low, high in taken:
                if offset + size <= low:
                    break
                if offset < high:
                    offset = high + -high % alignment
            if offset + size > limit:
                return None
            tops[piece] = offset + size
        return tops
