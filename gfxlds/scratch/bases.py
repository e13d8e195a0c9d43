"""A register layout as scratch sees it: who holds which bit of an element's index."""

from __future__ import annotations

from typing import NamedTuple

from gfxlds.layout import gf2
from gfxlds.layout.linear import LinearLayout

Vectors = tuple[int, ...]


class PackedBases(NamedTuple):
    """The packed bases of each level of the hardware. Registers that hold copies are left out."""

    register: Vectors
    lane: Vectors
    warp: Vectors
    block: Vectors

    @staticmethod
    def of(layout: LinearLayout) -> PackedBases:
        register, lane, warp, block = map(layout.columns, PackedBases._fields)
        return PackedBases(nonzero(register), lane, warp, block)

    @property
    def bases(self) -> Vectors:
        return self.register + self.lane + self.warp + self.block

    @property
    def index_bits(self) -> int:
        """The mask of an element's index."""
        return gf2.support(self.bases)

    @property
    def is_permutation(self) -> bool:
        """Whether each bit of the index has exactly one holder."""
        return sum(map(int.bit_count, self.bases)) == self.index_bits.bit_count() and all(
            basis & (basis - 1) == 0 for basis in self.bases
        )


def nonzero(vectors: Vectors) -> Vectors:
    return tuple(filter(None, vectors))


def stored_bits(element_bits: int) -> int:
    """The width of an element in scratch, where an i1 takes a whole byte."""
    return max(8, 1 << (element_bits - 1).bit_length())
