"""A shared layout in the terms that the search varies, and its plainest encoding."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from gfxlds.layout import gf2, tiling
from gfxlds.layout.linear import Bases, Basis
from gfxlds.layout.shared import (
    Padded,
    Padding,
    Partitioned,
    SharedEncoding,
    SharedLinear,
    Swizzled,
    shared_layout,
)


class Cut(NamedTuple):
    """Bands of `size` elements along `dim` are dealt in turn to the partitions."""

    dim: int
    size: int
    partitions: int = 2


@dataclass(frozen=True)
class Arrangement:
    order: Bases
    """The steps of one workclass's share, fastest first. Each is one bit of one coordinate."""
    block: Bases
    cut: Cut | None = None
    padding: Padding = ()
    shifts: Mapping[int, int] = field(default_factory=dict[int, int])
    """What some bits of a piece's offset XOR into it. Padding and shifts exclude each other."""

    @property
    def piece_order(self) -> Bases:
        cut = self.cut
        return tuple(step for step in self.order if not cut or step[cut.dim] < cut.size)

    def encoding(self) -> SharedEncoding:
        """Raises LayoutError where there is none."""
        piece = self._piece()
        if not self.cut:
            return piece
        pieces = 1 << len(self.order) - len(self.piece_order)
        return Partitioned(self.cut.partitions, pieces // self.cut.partitions, self.cut.dim, piece)

    def _piece(self) -> Swizzled | Padded | SharedLinear:
        order = self.piece_order
        rank = len(self.order[0])
        if self.padding:
            return Padded(self.padding, order, self.block, rank)
        plain = tiling.onto_shape({"offset": order}, tiling.extents(order, rank))
        shifted = (bit ^ self.shifts.get(bit, 0) for bit in gf2.units(len(order)))
        offset = tuple(plain.unpack(gf2.apply(plain.matrix, each)) for each in shifted)
        return _plainest(SharedLinear(offset, self.block), SharedLinear(order, self.block).order)


def _plainest(linear: SharedLinear, order: tuple[int, ...]) -> Swizzled | SharedLinear:
    """The same layout as vec, perPhase and maxPhase, if those can spell it."""
    swizzled = Swizzled(1, 1, 1, order, linear.cga)
    if shifted := [basis for basis in linear.offset if _dimensions(basis) > 1]:
        vec, per_phase = (max(shifted[0][dim], 1) for dim in order[:2])
        if not gf2.is_power_of_two(vec) or not gf2.is_power_of_two(per_phase):
            return linear
        swizzled = Swizzled(vec, per_phase, 1 << len(shifted), order, linear.cga)
    is_same = shared_layout(swizzled, linear.shape) == shared_layout(linear, linear.shape)
    return swizzled if is_same else linear


def _dimensions(basis: Basis) -> int:
    return len(basis) - basis.count(0)
