"""A memdesc in registers, and the addresses that follow from it."""

from __future__ import annotations

from dataclasses import dataclass, replace

from gfxlds.layout import gf2
from gfxlds.layout.memdesc import MemDesc
from gfxlds.layout.shared import Padding
from gfxlds.passes.lowering.alu import Alu, Word


@dataclass(frozen=True)
class Reference:
    """The run-time twin of `layout.view.View`."""

    bases: tuple[Word, ...]
    """One byte address per logical partition."""
    advance_bytes: Word = 0
    """What ring indexing adds to every base. It stays apart so that the bases stay invariant."""
    origin: Word = 0
    """The place of a subslice's first element: an element offset, below a partition."""

    def advanced(self, alu: Alu, ring: MemDesc, slots: Word) -> Reference:
        elements = ring.slot_elements
        if all(interval <= elements for interval, _ in ring.padding):
            step = alu.mul(slots, ring.byte_offset(elements))
        else:  # a pad falls between only some of the slots
            step = byte_offset(alu, alu.mul(slots, elements), ring.padding, ring.element_bytes)
        return replace(self, advance_bytes=alu.add(self.advance_bytes, step))

    def sliced(self, alu: Alu, place: int) -> Reference:
        return replace(self, origin=alu.xor(self.origin, place))

    def rebased(self, alu: Alu, source: MemDesc) -> Reference:
        """The same first byte with no origin, ready to be read under another layout."""
        step = byte_offset(alu, self.origin, source.padding, source.element_bytes)
        return Reference(self.bases, alu.add(self.advance_bytes, step))

    def split_origin(self, alu: Alu, offset_bits: int) -> tuple[Word, Word]:
        """The origin's element offset and partition."""
        if len(self.bases) == 1:
            return self.origin, 0
        return alu.mask(self.origin, (1 << offset_bits) - 1), alu.shift(self.origin, -offset_bits)

    def address(self, alu: Alu, partition: Word, *offsets_bytes: Word) -> Word:
        return alu.add(alu.choose(self.bases, partition), self.advance_bytes, *offsets_bytes)


def byte_offset(
    alu: Alu, offset_elements: Word, padding: Padding, element_bytes: int, may_set: int = -1
) -> Word:
    """Pad an element offset and scale it to bytes. `may_set` is the bits that it can have."""
    pads = [
        alu.mul(alu.shift(offset_elements, -gf2.log2(interval)), pad * element_bytes)
        for interval, pad in padding
        if may_set // interval
    ]
    return alu.add(alu.mul(offset_elements, element_bytes), *pads)


def tuple_size(memdesc: MemDesc) -> int:
    """The SGPRs of a memdesc that crosses control flow: its bases, then a subslice's origin."""
    return memdesc.partitions + memdesc.is_subslice
