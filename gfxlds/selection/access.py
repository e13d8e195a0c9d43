"""A transfer between registers and LDS, free of any IR."""

from __future__ import annotations

from dataclasses import dataclass

from gfxlds.layout import gf2
from gfxlds.layout.linear import LinearLayout
from gfxlds.layout.memdesc import MemDesc
from gfxlds.layout.shared import Padding, padded_offset
from gfxlds.target.record import Direction


@dataclass(frozen=True)
class Access:
    """What must move, before any instruction is chosen."""

    direction: Direction
    cvt: LinearLayout
    """(register, lane, warp[, block]) -> (offset[, block][, partition]), in unpadded elements."""
    element_bits: int
    padding: Padding = ()
    origin_mask: int = 0
    """The bits of `cvt`'s packed output that the origin of a subslice may set."""

    @staticmethod
    def between(direction: Direction, registers: LinearLayout, memdesc: MemDesc) -> Access:
        """The access of a tensor with layout `registers` to a memdesc of the same shape."""
        cvt = registers.invert_and_compose(memdesc.layout)
        bits = 8 * memdesc.element_bytes
        return Access(direction, cvt, bits, memdesc.padding, origin_mask(memdesc))

    def byte_offset(self, offset_elements: int) -> int:
        return padded_offset(offset_elements, self.padding) * self.element_bits // 8


def origin_mask(memdesc: MemDesc) -> int:
    """The bits that tell apart the subslices of this shape."""
    shape = memdesc.shape[-memdesc.encoding.rank :]
    if shape == memdesc.tile_shape:
        return 0
    inverse = memdesc.layout.pseudo_invert()
    return gf2.support(
        column
        for (_, columns), size, whole in zip(inverse.ins, shape, memdesc.tile_shape)
        for column in columns[gf2.log2(size) : gf2.log2(whole)]
    )
