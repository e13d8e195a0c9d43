"""The LDS address of each element of a memdesc, computed independently of the lowering.

The shared layout is evaluated at every offset to build an array of addresses. A view of the memdesc
is then a numpy slice, transpose or reshape of that array. The lowering instead inverts layouts and
moves base pointers, which this module never does.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from math import prod

import numpy as np
from msgspec import Struct

from gfxlds.execution.proof.verdict import Coordinates, Refuted, Unprovable
from gfxlds.execution.simulator.dtypes import Array
from gfxlds.execution.simulator.spread import element_numbers
from gfxlds.layout.memdesc import MemDesc
from gfxlds.support.structs import replace

ELSEWHERE = -1
"""The placeholder address of an element that is only in other workgroups' LDS."""
MAX_CELLS = 1 << 24
"""The size limit of any numpy array that a proof builds, in entries."""


class BufferExtent(Struct, frozen=True):
    """The LDS byte ranges of one buffer, outside which an access is out of bounds."""

    name: str
    offsets_bytes: tuple[int, ...]
    """The address of each logical partition."""
    size_bytes: int

    def within(self, lds_bytes: int) -> BufferExtent:
        if max(self.offsets_bytes) + self.size_bytes > lds_bytes:
            raise Unprovable(f"{self.name} does not fit in LDS")
        return self

    def holds(self, addresses: Array | int, width_bytes: int = 1) -> Array:
        last = self.size_bytes - width_bytes
        inside = [(addresses >= at) & (addresses <= at + last) for at in self.offsets_bytes]
        return np.asarray(np.asarray(inside).any(axis=0))

    def __str__(self) -> str:
        spans = (f"{at} to {at + self.size_bytes - 1}" for at in self.offsets_bytes)
        return f"{self.name} (bytes {', '.join(spans)})"


class Places(Struct, frozen=True, eq=False, dict=True):
    """The LDS address of each element of one view of a buffer."""

    addresses: Array
    """The first byte of each element, or `ELSEWHERE`, as [workgroup, *coordinates]."""
    element_bytes: int
    buffer: BufferExtent
    bases_bytes: tuple[int, ...]
    """The address at which each partition of the layout starts."""
    parent: Places | None = None
    """The element addresses of the whole buffer, or None if this view is the whole buffer."""

    @staticmethod
    def of(memdesc: MemDesc, buffer: BufferExtent, workgroups: int) -> Places:
        """Return the address of each element of `memdesc`, when it is stored in `buffer`.

        For a subslice, the result covers the full tiles of the allocation, not just the slice.
        """
        addresses = _addresses(memdesc, buffer.offsets_bytes, workgroups)
        return Places(addresses, memdesc.element_bytes, buffer, buffer.offsets_bytes)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.addresses.shape[1:]

    @cached_property
    def flat(self) -> Array:
        """The addresses as [workgroup, row-major number of the element]."""
        return self.addresses.reshape(len(self.addresses), -1)

    def indexed(self, slot: int) -> Places:
        if not 0 <= slot < self.shape[0]:
            message = f"slot {slot} is outside {self.buffer.name}, which has {self.shape[0]}"
            raise Refuted("verify-out-of-buffer", message)
        return self._viewed(self.addresses[:, slot])

    def sliced(self, offsets: Sequence[int], shape: Sequence[int]) -> Places:
        if any(not 0 <= at <= whole - size for at, size, whole in zip(offsets, shape, self.shape)):
            message = f"the subslice at {list(offsets)} leaves its {list(self.shape)} source"
            raise Refuted("verify-out-of-buffer", message)
        window = [slice(at, at + size) for at, size in zip(offsets, shape)]
        return self._viewed(self.addresses[:, *window])

    def transposed(self, order: Sequence[int]) -> Places:
        return self._viewed(self.addresses.transpose(0, *[dim + 1 for dim in order]))

    def reshaped(self, shape: Sequence[int]) -> Places:
        return self._viewed(self.addresses.reshape(-1, *shape))

    def reinterpreted(self, memdesc: MemDesc) -> Places:
        """Return the element addresses of this view after it is reinterpreted as `memdesc`.

        The new layout starts at the address of this view's first element.
        """
        first = int(self.flat[self.flat[:, 0] != ELSEWHERE, 0][0])
        start = max(base for base in self.bases_bytes if base <= first)
        partition = self.bases_bytes.index(start)
        if memdesc.partitions > len(self.bases_bytes):
            raise Unprovable("it reinterprets a buffer as one of more partitions")
        bases = [self.bases_bytes[partition ^ index] for index in range(memdesc.partitions)]
        bases = tuple(base + first - start for base in bases)
        addresses = _addresses(memdesc, bases, len(self.addresses))
        return Places(addresses, memdesc.element_bytes, self.buffer, bases, self.parent or self)

    def require_inside(self) -> None:
        inside = self.buffer.holds(self.addresses, self.element_bytes)
        outside = np.argwhere(~inside & (self.addresses != ELSEWHERE))
        if len(outside):
            workgroup, *element = outside[0].tolist()
            raise Refuted(
                "verify-out-of-buffer",
                f"the layout puts element {element} at byte {self.addresses[workgroup, *element]}, "
                f"outside {self.buffer}",
                expected=tuple(element),
            )

    def overlaps(self, other: Places) -> bool:
        ours, theirs = (np.sort(view.flat[view.flat != ELSEWHERE]) for view in (self, other))
        first = np.searchsorted(ours, theirs - self.element_bytes, side="right")
        return bool((first < np.searchsorted(ours, theirs + other.element_bytes)).any())

    def element_at(self, workgroup: int, address: int) -> Coordinates | None:
        starts = self.addresses[workgroup]
        covers = (
            (starts != ELSEWHERE) & (starts <= address) & (address < starts + self.element_bytes)
        )
        return tuple(np.argwhere(covers)[0].tolist()) if covers.any() else None

    def describe(self, workgroup: int, address: int) -> tuple[str, str]:
        """Return a diagnostic code and a description for an LDS byte that was wrongly accessed.

        They say whether the byte is outside the buffer, part of an element, or padding.
        """
        if not self.buffer.holds(address):
            return "verify-out-of-buffer", f"byte {address}, outside {self.buffer}"
        if (element := self.element_at(workgroup, address)) is not None:
            return "verify-wrong-element", f"byte {address}, the place of element {list(element)}"
        if self.parent and (element := self.parent.element_at(workgroup, address)) is not None:
            whose = f"element {list(element)} of the whole buffer, outside this view"
            return "verify-wrong-element", f"byte {address}, the place of {whose}"
        return "verify-padding", f"byte {address}, which is padding"

    def _viewed(self, addresses: Array) -> Places:
        return replace(self, addresses=addresses, parent=self.parent or self)


def _addresses(memdesc: MemDesc, bases_bytes: Sequence[int], workgroups: int) -> Array:
    layout, slots = memdesc.layout, memdesc.slots
    elements = prod(memdesc.layout_shape)
    if workgroups * slots * max(elements, memdesc.slot_elements) > MAX_CELLS:
        raise Unprovable(f"its buffer has over {MAX_CELLS} places in the cluster")
    offsets = np.arange(slots * memdesc.slot_elements).reshape(slots, 1, -1)
    padded = offsets + sum(offsets // interval * pad for interval, pad in memdesc.padding)
    starts = np.array(bases_bytes)[:, None] + padded * memdesc.element_bytes
    held = element_numbers(layout, ("block", "partition", "offset"))
    addresses = np.full((workgroups, slots, elements), ELSEWHERE, np.int32)
    for workgroup, table in enumerate(addresses):
        # Backwards, so that an element which the layout repeats keeps its first place.
        table[:, held[workgroup % len(held)].ravel()[::-1]] = starts.reshape(slots, -1)[:, ::-1]
    ring = memdesc.shape[: -memdesc.encoding.rank]
    whole = addresses.reshape(workgroups, *ring, *memdesc.layout_shape)
    return whole[..., *map(slice, memdesc.tile_shape)]
