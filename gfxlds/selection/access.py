"""A transfer between registers and LDS, free of any IR."""

from __future__ import annotations

from dataclasses import dataclass

from gfxlds.layout import gf2
from gfxlds.layout.linear import LayoutError, LinearLayout
from gfxlds.layout.memdesc import MemDesc
from gfxlds.layout.shared import Offsets, Padding, padded_offset
from gfxlds.target.record import Direction


@dataclass(frozen=True)
class Access:
    """What must move, before any instruction is chosen.

    A *place* is one of `cvt`'s packed outputs: an unpadded element offset, below a partition.
    """

    direction: Direction
    cvt: LinearLayout
    """(register, lane, warp[, block]) -> (offset[, partition])."""
    element_bits: int
    padding: Padding = ()
    origin_mask: int = 0
    """The bits of a place that the origin of a subslice may set."""

    @staticmethod
    def between(direction: Direction, registers: LinearLayout, memdesc: MemDesc) -> Access:
        """The access of a tensor with layout `registers` to a memdesc of the same shape."""
        cvt = local_cvt(registers, memdesc.layout)
        bits = 8 * memdesc.element_bytes
        return Access(direction, cvt, bits, memdesc.padding, memdesc.origin_mask)

    @property
    def offset_bits(self) -> int:
        return self.cvt.outs[0][1]

    @property
    def partitions(self) -> int:
        return self.cvt.out_size("partition")

    def split(self, place: Offsets) -> tuple[Offsets, Offsets]:
        """A place's offset and partition."""
        return place & (1 << self.offset_bits) - 1, place >> self.offset_bits

    def byte_offset(self, offset_elements: Offsets) -> Offsets:
        return padded_offset(offset_elements, self.padding) * self.element_bits // 8


def local_cvt(registers: LinearLayout, shared: LinearLayout) -> LinearLayout:
    """`registers.invert_and_compose(shared)`, with each workgroup kept to its own LDS."""
    own = LinearLayout(tuple(pair for pair in shared.ins if pair[0] != "block"), shared.outs)
    wanted = registers.with_outs(shared.outs)
    held, needed = shared.columns("block"), wanted.columns("block")
    # Workgroup b holds the elements from `held(b)` on, so it counts its offsets from there.
    relative = tuple(c ^ h for c, h in zip(needed, held + (0,) * len(needed)))
    ins = tuple((name, relative if name == "block" else cs) for name, cs in wanted.ins)
    try:
        return LinearLayout(ins, shared.outs).invert_and_compose(own)
    except LayoutError:
        if not gf2.support(held):
            raise
        raise LayoutError(
            "a workgroup needs elements that lie in another workgroup's LDS, "
            "which no DS instruction can reach"
        ) from None
