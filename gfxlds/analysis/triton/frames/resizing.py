"""How much LDS a kernel would take if some of its buffers had other sizes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from xdsl.ir import Operation

from gfxlds.analysis.triton.frames.buffers import Frame, OwnedBuffer
from gfxlds.layout.memdesc import MemDesc
from gfxlds.support.structs import replace


def resized(frames: Sequence[Frame], sizes: Mapping[Operation, int]) -> list[Frame]:
    """Return frames in which the buffers of some ops have new sizes, for each partition.

    A buffer of no bytes is left out.
    """

    def with_size(owned: OwnedBuffer) -> OwnedBuffer:
        size_bytes = sizes.get(owned.op, owned.buffer.size_bytes)
        return replace(owned, buffer=replace(owned.buffer, size_bytes=size_bytes))

    return [
        replace(
            frame, buffers=[with_size(owned) for owned in frame.buffers if sizes.get(owned.op) != 0]
        )
        for frame in frames
    ]


def ring_bytes(ring: MemDesc, slots: int) -> int:
    """Return the bytes of each partition of a buffer, if it had this number of slots."""
    return replace(ring, shape=(slots, *ring.tile_shape), alloc_shape=()).buffer_bytes
