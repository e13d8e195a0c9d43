"""Swizzles and pads that free some accesses of bank conflicts, from their lanes' addresses.

Both work on a buffer's offsets as they are before either is applied.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gfxlds.cost.model import bank_loads
from gfxlds.layout import gf2
from gfxlds.layout.shared import Padding, padded_offset
from gfxlds.selection.plan import Plan
from gfxlds.target import Target


@dataclass(frozen=True)
class Pattern:
    """The addresses of one instruction. All the others of its access are these, shifted."""

    plan: Plan
    weight: int
    """How often a warp issues it."""
    lanes: Sequence[int]
    """The offset of each bit of the lane id."""

    @staticmethod
    def of(plan: Plan, weight: int) -> Pattern:
        lanes = [plan.access.split(lane)[0] for lane in plan.addr_layout.columns("lane")]
        return Pattern(plan, weight, lanes)

    @property
    def least_cycles(self) -> int:
        return self.weight * len(self.plan.instruction.banking.groups)

    @property
    def element_bytes(self) -> int:
        return self.plan.access.element_bits // 8

    @property
    def run_elements(self) -> int:
        return self.plan.instruction.bytes // self.element_bytes

    @property
    def together(self) -> list[int]:
        """What the offsets of the lanes that are served together can differ by."""
        return [gf2.apply(self.lanes, step) for step in self.plan.instruction.banking.steps]

    def row_elements(self, target: Target) -> int:
        """Once across the banks that the instruction sees."""
        return self.plan.instruction.banking.banks * target.bank_bytes // self.element_bytes

    def moved(self, matrix: Sequence[int]) -> Pattern:
        """With each bit of the offset sent to its column."""
        return replace(self, lanes=[gf2.apply(matrix, lane) for lane in self.lanes])


def conflict_free_shifts(
    patterns: Sequence[Pattern], offset_bits: int, unshifted: int, target: Target
) -> dict[int, int]:
    """What each high bit of the offset must XOR into the bank bits.

    Two offsets share a bank when they differ by a sum of the (shifted) high bits, and conflict if
    lanes that are served together can differ by that. So no such sum may lie in the span of those
    lanes. Each bit in turn takes the least shift that keeps this true for the most traffic. Shifts
    are whole runs of the widest access, which therefore stays as wide.
    """
    word = max(target.bank_bytes // patterns[0].element_bytes, 1)
    step = max(word, *(pattern.run_elements for pattern in patterns))
    rows = [pattern.row_elements(target) for pattern in patterns]
    spans = [
        gf2.Span([*gf2.units(gf2.log2(max(word, each.run_elements))), *each.together])
        for each in patterns
    ]
    shifts: dict[int, int] = {}
    high = gf2.units(offset_bits)[gf2.log2(min(rows)) :]
    for bit in sorted(high, key=lambda bit: not bit & unshifted):
        blind = [(p.weight, span) for p, span, row in zip(patterns, spans, rows) if row <= bit]
        every = sorted(range(0, min(bit, max(rows)), step), key=int.bit_count)
        choices = [0] if bit & unshifted else every
        clashes = [sum(weight for weight, span in blind if bit ^ c in span) for c in choices]
        shifts[bit] = choices[clashes.index(min(clashes))]
        for _, span in blind:
            span.add(bit ^ shifts[bit])
    return {bit: shift for bit, shift in shifts.items() if shift}


def ranked_pads(
    patterns: Sequence[Pattern], intervals: Iterable[int], given: Padding, target: Target
) -> list[tuple[tuple[int, int], int]]:
    """The (interval, pad) pairs that lower the bank cycles under `given`, with the new cycles.

    All count in bytes. Those that add the fewest come first.
    """
    pads = aligned_pads(patterns, target)
    pairs = [(interval, pad) for interval in intervals if interval >= pads[0] for pad in pads]
    pairs.sort(key=lambda pair: (pair[1] / pair[0], pair))
    unpadded, *totals = padded_cycles(patterns, [(1, 0), *pairs], given, target)
    return [(pair, total) for pair, total in zip(pairs, totals) if total < unpadded]


def padded_cycles(
    patterns: Sequence[Pattern], pairs: Sequence[tuple[int, int]], given: Padding, target: Target
) -> list[int]:
    """The weighted bank cycles under each (interval, pad) pair, on top of `given`."""
    every, added = np.array(pairs).T[:, :, None]
    cycles = np.zeros(len(every), np.int64)
    for pattern in patterns:
        instruction = pattern.plan.instruction
        offsets = [offset * pattern.element_bytes for offset in gf2.images(pattern.lanes)]
        padded = np.array([padded_offset(offset, given) for offset in offsets])
        addresses = padded + np.array(offsets) // every * added
        loads = bank_loads(addresses, instruction, instruction.banking, target)
        cycles += pattern.weight * loads.max(axis=-1).sum(axis=-1)
    return cycles.tolist()


def aligned_pads(patterns: Sequence[Pattern], target: Target) -> Sequence[int]:
    """In bytes. Whole runs of the widest access, so that none becomes misaligned, and less than
    a row of banks, since more wraps round."""
    run = max(pattern.plan.instruction.bytes for pattern in patterns)
    return gf2.units(gf2.log2(target.banks * target.bank_bytes))[gf2.log2(run) :]
