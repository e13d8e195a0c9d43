"""`Access`: a load or store between registers and LDS, described by layouts and not by IR."""

from __future__ import annotations

from msgspec import Struct

from gfxlds.layout.linear import LayoutError, LinearLayout
from gfxlds.layout.memdesc import MemDesc
from gfxlds.layout.shared import Offsets, Padding, padded_offset
from gfxlds.target.record import Direction


class Access(Struct, frozen=True):
    """A load or store between registers and LDS, before any instruction is chosen.

    Its layout `cvt` maps each (register, lane, warp) to a position in LDS, which the code calls a
    *place*. A place is one int: the low bits are the element offset before padding, and the bits
    above are the logical partition.
    """

    direction: Direction
    cvt: LinearLayout
    """The layout (register, lane, warp[, block]) -> (offset[, partition]) of the access."""
    element_bits: int
    padding: Padding = ()
    origin_mask: int = 0
    """The offset and partition bits that may be set in a subslice's starting position."""

    @staticmethod
    def between(direction: Direction, registers: LinearLayout, memdesc: MemDesc) -> Access:
        """Return the load or store that moves a tensor between registers and `memdesc`.

        `registers` is the tensor's layout. The tensor and the memdesc have the same shape.
        """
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
        """Split an LDS position, which `cvt` packs in an int, into offset and partition."""
        return place & (1 << self.offset_bits) - 1, place >> self.offset_bits

    def byte_offset(self, offset_elements: Offsets) -> Offsets:
        """Convert an unpadded element offset to bytes from the base pointer, including pads."""
        return padded_offset(offset_elements, self.padding) * self.element_bits // 8


def local_cvt(registers: LinearLayout, shared: LinearLayout) -> LinearLayout:
    """Return `registers.invert_and_compose(shared)`, with offsets local to each workgroup's LDS.

    Raises LayoutError if a workgroup needs an element that only another workgroup's LDS holds.
    """
    local = LinearLayout(tuple(pair for pair in shared.ins if pair[0] != "block"), shared.outs)
    ins = dict(registers.with_outs(shared.outs).ins)
    share_starts = shared.columns("block")
    if "block" in ins:
        # Each workgroup counts its offsets from the first element of its own share.
        starts = share_starts + (0,) * len(ins["block"])
        ins["block"] = tuple(needed ^ start for needed, start in zip(ins["block"], starts))
    try:
        return LinearLayout(tuple(ins.items()), shared.outs).invert_and_compose(local)
    except LayoutError:
        if not any(share_starts):
            raise
        raise LayoutError(
            "a workgroup needs elements that lie in another workgroup's LDS, "
            "which no DS instruction can reach"
        ) from None
