"""A memdesc as plain data: its type (`MemDesc`) and its value (`View`).

An element's *place* is its unpadded element offset, with its logical partition in the bits above.
Its byte address is the base of that partition plus `MemDesc.byte_offset` of the offset.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import cached_property
from math import prod

from msgspec import Struct
from msgspec.structs import force_setattr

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


class MemDesc(Struct, frozen=True, dict=True):
    """The type of a memdesc: a view of `shape` into an LDS allocation of `alloc_shape`.

    The two shapes differ only for a subslice. The encoding describes one tile. A leading dimension
    beyond the encoding's rank counts the slots of a multi-buffered allocation (a ring).
    """

    shape: Shape
    element_bits: int
    encoding: SharedEncoding
    alloc_shape: Shape = ()

    def __post_init__(self) -> None:
        if not self.alloc_shape:
            force_setattr(self, "alloc_shape", self.shape)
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
        """The number of ring slots in the view, which is 1 without a leading dimension."""
        return prod(self.shape[: -self.encoding.rank])

    @cached_property
    def layout(self) -> LinearLayout:
        """The layout (offset, block[, partition]) -> (dim0, dim1, ...) of one ring slot."""
        return shared_layout(self.encoding, self.tile_shape)

    @property
    def layout_shape(self) -> Shape:
        """The shape of the tensor that the buffer's linear layout addresses.

        For a partitioned encoding, it may be larger than `tile_shape`.
        """
        return tuple([1 << bits for _, bits in self.layout.outs])

    @property
    def padding(self) -> Padding:
        return padding_of(self.encoding)

    @property
    def pads_across_workgroups(self) -> bool:
        """Whether the buffer is padded, and its elements are interleaved among workgroups.

        Triton aborts on such a buffer.
        """
        if not self.padding:
            return False
        shares = zip(self.layout.bases("block"), self.encoding.cga)
        return any(any(basis) and not any(in_shares) for basis, in_shares in shares)

    @property
    def partitions(self) -> int:
        return self.encoding.partitions if isinstance(self.encoding, Partitioned) else 1

    @property
    def slot_elements(self) -> int:
        """The number of elements that one ring slot has in each partition, without padding."""
        return self.layout.in_size("offset")

    def byte_offset(self, offset_elements: Offsets) -> Offsets:
        """Convert an unpadded element offset to bytes from the base pointer, including pads."""
        return padded_offset(offset_elements, self.padding) * self.element_bytes

    @property
    def buffer_bytes(self) -> int:
        """The bytes that Triton allocates for the buffer, or for each partition's buffer."""
        elements = self.slots * self.slot_elements * self.partitions
        # The pad after the last element is left out.
        total = (padded_offset(elements - 1, self.padding) + 1) * self.element_bits // 8
        if isinstance(self.encoding, Partitioned):
            return total // self.encoding.pieces * self.encoding.groups
        return total

    @property
    def needed_bytes(self) -> int:
        """The bytes from a base pointer to the end of the last element.

        Triton's rounding can make `buffer_bytes` smaller than this.
        """
        return self.byte_offset(self.slots * self.slot_elements - 1) + self.element_bytes

    def place_of(self, coordinates: Sequence[int]) -> int | None:
        """Return an element's place: its unpadded offset, with its partition in the bits above.

        Return None if another workgroup holds the element.
        """
        return self._local_places.solve(self.layout.pack(coordinates))

    def place_along(self, dim: int, step: int) -> int | None:
        """Return the LDS position of the element at index `step` in `dim` and 0 in the rest.

        The position is an unpadded offset and a partition, packed as by `place_of`.
        """
        return self.place_of([step if other == dim else 0 for other in range(self.encoding.rank)])

    @cached_property
    def origin_mask(self) -> int:
        """A mask of the bits that can be set in the starting offset of a subslice of this shape.

        The offset counts elements before padding, and has the logical partition in its high bits.
        """
        rank = self.encoding.rank
        return gf2.support(
            self.place_along(dim, step) or 0
            for dim, (size, whole) in enumerate(zip(self.shape[-rank:], self.tile_shape))
            for step in gf2.units(gf2.log2(whole // size), gf2.log2(size))
        )

    @cached_property
    def _local_places(self) -> gf2.Span:
        return gf2.Span(self.layout.columns("offset") + self.layout.columns("partition"))


class View(Struct, frozen=True):
    """The value of a memdesc: its base addresses and the origin of its subslice.

    Transposes and reshapes change only the type, so they leave a view as it is.
    """

    bases_bytes: tuple[int, ...] = (0,)
    """The base address of each logical partition."""
    origin: int = 0
    """The unpadded offset of a subslice's first element, with its partition in the high bits.

    It is XORed into the offset and partition of every element.
    """

    @staticmethod
    def apart(count: int, size_bytes: int, partition_bytes: int, start_bytes: int = 0) -> View:
        """Return a view of `count` buffers of `size_bytes` that share no physical partition."""
        end_bytes = start_bytes % partition_bytes + size_bytes
        stride = end_bytes + -end_bytes % partition_bytes  # rounded up to whole partitions
        return View(tuple(start_bytes + index * stride for index in range(count)))

    def advanced(self, ring: MemDesc, slots: int) -> View:
        """Return the view that starts `slots` slots later in a ring of type `ring`."""
        step = ring.byte_offset(slots * ring.slot_elements)
        return View(tuple([base + step for base in self.bases_bytes]), self.origin)

    def sliced(self, place: int) -> View:
        """Return the view of a subslice that starts at `place`, a result of `MemDesc.place_of`."""
        return View(self.bases_bytes, self.origin ^ place)

    def rebased(self, source: MemDesc) -> View:
        """Return a view whose base address is that of this view's first element.

        A reinterpret needs this, since a subslice's XORed offset has no meaning in the new layout.
        """
        (base,) = self.bases_bytes  # a partitioned buffer cannot be reinterpreted
        return View((base + source.byte_offset(self.origin),))
