"""A memdesc's type as plain data: how its elements map to LDS bytes."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod

from gfxlds.layout import gf2, tiling
from gfxlds.layout.linear import LayoutError, LinearLayout
from gfxlds.layout.shared import (
    Offsets,
    Padding,
    Partitioned,
    SharedEncoding,
    padded_offset,
    padding_of,
    shared_layout,
)
from gfxlds.layout.tiling import Shape


@dataclass(frozen=True)
class MemDesc:
    """A view of `shape` into an allocation of `alloc_shape`, which is `shape` unless sliced.

    The encoding describes one tile. A leading dimension beyond its rank counts ring slots.
    """

    shape: Shape
    element_bits: int
    encoding: SharedEncoding
    alloc_shape: Shape = ()

    def __post_init__(self) -> None:
        if not self.alloc_shape:
            object.__setattr__(self, "alloc_shape", self.shape)
        rank = self.encoding.rank
        if len(self.shape) not in (rank, rank + 1):
            raise LayoutError(
                f"the encoding has rank {rank}, so the shape must have rank {rank} or {rank + 1}"
            )
        if min(self.shape) < 1:
            raise LayoutError(f"the shape {list(self.shape)} has an empty dimension")
        whole = self.alloc_shape[-len(self.shape) :]
        if len(whole) < len(self.shape) or any(s > w for s, w in zip(self.shape, whole)):
            raise LayoutError(
                f"the shape {list(self.shape)} exceeds its allocation {list(self.alloc_shape)}"
            )
        tiling.require_powers_of_two("each dimension of a tile", self.shape[-rank:])
        tiling.require_powers_of_two("each dimension of a tile", self.tile_shape)
        # Triton lets a partition's piece be too large, at a cost in LDS that a warning reports.
        fits = operator.ge if isinstance(self.encoding, Partitioned) else operator.eq
        if not all(map(fits, self.layout_shape, self.tile_shape)):
            raise LayoutError(
                f"the encoding lays out a {list(self.layout_shape)} tile, "
                f"but the memdesc's is {list(self.tile_shape)}"
            )

    @property
    def element_bytes(self) -> int:
        return max(self.element_bits // 8, 1)

    @property
    def tile_shape(self) -> Shape:
        """The shape of one ring slot of the allocation."""
        return self.alloc_shape[-self.encoding.rank :]

    @property
    def is_subslice(self) -> bool:
        return self.shape[-self.encoding.rank :] != self.tile_shape

    @property
    def slots(self) -> int:
        return prod(self.shape[: -self.encoding.rank])

    @cached_property
    def layout(self) -> LinearLayout:
        """(offset, block[, partition]) -> (dim0, dim1, ...) over one slot of the allocation."""
        return shared_layout(self.encoding, self.tile_shape)

    @property
    def layout_shape(self) -> Shape:
        return tuple([1 << bits for _, bits in self.layout.outs])

    @property
    def padding(self) -> Padding:
        return padding_of(self.encoding)

    @property
    def pads_across_workgroups(self) -> bool:
        """Whether it is padded, and the workgroups' shares interleave. Triton aborts on that."""
        shares = zip(self.layout.bases("block"), self.encoding.cga) if self.padding else ()
        return any(any(basis) and not any(in_shares) for basis, in_shares in shares)

    @property
    def partitions(self) -> int:
        return self.encoding.partitions if isinstance(self.encoding, Partitioned) else 1

    @property
    def slot_elements(self) -> int:
        """The unpadded elements that one slot takes behind each base pointer."""
        return self.layout.in_size("offset")

    def byte_offset(self, offset_elements: Offsets) -> Offsets:
        """The distance from a base pointer to an unpadded offset."""
        return padded_offset(offset_elements, self.padding) * self.element_bytes

    @property
    def buffer_bytes(self) -> int:
        """The size that Triton gives each of the allocation's buffers, one per partition."""
        elements = self.slots * self.slot_elements * self.partitions
        # The pad after the last element is left out.
        total = (padded_offset(elements - 1, self.padding) + 1) * self.element_bits // 8
        if isinstance(self.encoding, Partitioned):
            return total // self.encoding.pieces * self.encoding.groups
        return total

    @property
    def needed_bytes(self) -> int:
        """Up to the end of the last element. Triton's rounding can leave `buffer_bytes` short."""
        return self.byte_offset(self.slots * self.slot_elements - 1) + self.element_bytes

    def place_of(self, coordinates: Sequence[int]) -> int | None:
        """An element's offset, packed below its partition. None if another workgroup holds it."""
        return self._own_places.solve(self.layout.pack(coordinates))

    def place_along(self, dim: int, step: int) -> int | None:
        """The place of the element `step` from the tile's first along one of its dimensions."""
        return self.place_of([step * (other == dim) for other in range(self.encoding.rank)])

    @cached_property
    def origin_mask(self) -> int:
        """The bits of a place that tell apart the subslices of this shape."""
        rank = self.encoding.rank
        return gf2.support(
            self.place_along(dim, step) or 0
            for dim, (size, whole) in enumerate(zip(self.shape[-rank:], self.tile_shape))
            for step in gf2.units(gf2.log2(whole // size), gf2.log2(size))
        )

    @cached_property
    def _own_places(self) -> gf2.Span:
        return gf2.Span(self.layout.columns("offset") + self.layout.columns("partition"))
