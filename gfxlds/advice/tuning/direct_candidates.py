"""Layouts for a buffer that direct-to-LDS loads fill, a warp's stretch at a time.

No pad may fall inside a stretch, so the rows that a lane group reads must go to different
stretches. A swizzle must be Triton's plain one, which the lanes apply by trading pointers.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, permutations, product

from gfxlds.advice.tuning.arrangement import Arrangement
from gfxlds.advice.tuning.banking import Pattern, aligned_pads, padded_cycles
from gfxlds.layout import gf2
from gfxlds.target import Target

_MOST_ORDERS = 120
"""All those of five rows, which are the most that one lane group spans."""


def direct_arrangements(
    plain: Arrangement, patterns: Sequence[Pattern], run: int, target: Target
) -> Iterator[Arrangement]:
    """The best swizzle, the best pad, and the best pad with permuted rows. `run` is a lane's."""
    fast = plain.order[0].index(max(plain.order[0]))
    row_bits = next((n for n, step in enumerate(plain.order) if not step[fast]), len(plain.order))
    if swizzles := list(_swizzles(len(plain.order), row_bits, run, patterns, target)):
        yield replace(plain, shifts=min(swizzles, key=lambda pair: pair[0])[1])
    stretch, size = run * target.lanes, patterns[0].element_bytes
    pairs = [(stretch * size, pad) for pad in aligned_pads(patterns, target)]
    kept = [list(range(len(plain.order)))]
    for orders in (kept, _row_orders(len(plain.order), row_bits, stretch, patterns, target)):
        found: list[tuple[int, int, list[int]]] = []
        for order in orders:
            matrix = [1 << order.index(bit) for bit in range(len(order))]
            cycles = padded_cycles([each.moved(matrix) for each in patterns], pairs, (), target)
            found += [(total, pad, order) for total, (_, pad) in zip(cycles, pairs)]
        _, pad, order = min(found)
        steps = tuple(plain.order[bit] for bit in order)
        yield replace(plain, order=steps, padding=((stretch, pad // size),))


def _swizzles(
    bits: int, row_bits: int, run: int, patterns: Sequence[Pattern], target: Target
) -> Iterator[tuple[int, dict[int, int]]]:
    """Each vec, perPhase and maxPhase as shifts, after its cycles."""
    least = gf2.log2(max(run, *(each.run_elements for each in patterns)))
    for vec, first in product(range(least, row_bits), range(row_bits, bits)):
        for phases in range(1, min(row_bits - vec, bits - first) + 1):
            shifts = {1 << first + n: 1 << vec + n for n in range(phases)}
            matrix = [bit ^ shifts.get(bit, 0) for bit in gf2.units(bits)]
            moved = [each.moved(matrix) for each in patterns]
            yield padded_cycles(moved, [(1, 0)], (), target)[0], shifts


def _row_orders(
    bits: int, row_bits: int, stretch: int, patterns: Sequence[Pattern], target: Target
) -> Iterator[list[int]]:
    """Orders of the offset's bits. Rows stay whole, as global memory has them."""
    read = gf2.support(step for each in patterns for step in each.together)
    wanted = [bit for bit in range(row_bits, bits) if read >> bit & 1]
    others = [bit for bit in range(row_bits, bits) if bit not in wanted]
    # Rows that fit beside each other in the banks need no pad. The others fill up the stretch.
    beside = max(gf2.log2(min(each.row_elements(target) for each in patterns)) - row_bits, 0)
    filling = max(gf2.log2(stretch) - row_bits - beside, 0)
    for rows in islice(permutations(wanted), _MOST_ORDERS):
        yield [
            *range(row_bits),
            *rows[:beside],
            *others[:filling],
            *rows[beside:],
            *others[filling:],
        ]
