"""The ctaLayouts that are worth a look.

Bit 0 of a warp's id names its SIMD pair. The pairs can read an operand from different partitions
only if that bit moves along the operand's own dimension, by a step that no other warp bit makes.
So a ctaLayout is told by how many warps share each dimension, and by the steps of bit 0: one,
which separates one operand, or one along each of M and N, which separates both.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import product

from gfxlds.advice.tuning.dot_classes import CtaLayout, DotClass
from gfxlds.layout import gf2
from gfxlds.layout.linear import Basis


def cta_layouts(dots: DotClass) -> Iterator[CtaLayout]:
    """Unswizzled ones come first."""
    warp_bits = len(dots.wmma.warp)
    bits = [gf2.log2(min(sizes)) for sizes in zip(*dots.grids)]
    may_swizzle = not dots.refuses_swizzle
    if sum(bits) < warp_bits:  # the smallest dot has too few tiles for the warps, come what may
        bits, may_swizzle = [gf2.log2(max(sizes)) for sizes in zip(*dots.grids)], False
    splits = [
        (shares, dim, bit)
        for shares in product(*(range(count + 1) for count in bits))
        if sum(shares) == warp_bits
        for dim in range(len(bits))
        for bit in range(bits[dim] if shares[dim] else 0)
    ]
    for shares, dim, bit in splits:
        yield _arranged(shares, dim, {dim: bit})
    across = {len(bits) - 1: len(bits) - 2, len(bits) - 2: len(bits) - 1} if may_swizzle else {}
    for shares, dim, bit in splits:
        if (other := across.get(dim)) is not None and shares[other] < bits[other]:
            for skew in range(bits[other]):
                yield _arranged(shares, dim, {dim: bit, other: skew})


def _arranged(shares: Sequence[int], split: int, steps: Mapping[int, int]) -> CtaLayout:
    """`shares` counts the warp bits of each dimension; bit 0 is among those of `split`."""

    def basis(moves: Mapping[int, int]) -> Basis:
        return tuple(1 << moves[dim] if dim in moves else 0 for dim in range(len(shares)))

    warp, register = [basis(steps)], list[Basis]()
    for dim in reversed(range(len(shares))):
        free = (bit for bit in range(shares[dim] + 1) if bit != steps.get(dim))
        taken = [next(free) for _ in range(shares[dim] - (dim == split))]
        warp += [basis({dim: bit}) for bit in taken]
        extent = max([steps.get(dim, -1), *taken]) + 1
        taken += [steps[dim]] if dim == split else []
        register += [basis({dim: bit}) for bit in range(extent) if bit not in taken]
    return CtaLayout(tuple(register), tuple(warp))
