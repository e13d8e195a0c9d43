"""Searches for the stages, slots and block sizes with which a kernel would fit in LDS."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property
from math import prod

from msgspec import Struct
from xdsl.ir import SSAValue

from gfxlds.analysis.findings.overflow.stages import pipelined_rings
from gfxlds.analysis.findings.overflow.tiles import Axis, axes_of, shape_of
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.races.calls import is_from_jit
from gfxlds.analysis.triton.frames.buffers import Frame, OwnedBuffer
from gfxlds.analysis.triton.frames.placement import place_frames, total_bytes
from gfxlds.analysis.triton.frames.resizing import resized, ring_bytes
from gfxlds.dialects import ttg
from gfxlds.dialects.effects import Mechanism
from gfxlds.dialects.types import element_bits
from gfxlds.support.structs import replace

_LEAST_BLOCK = 16
"""The smallest size that a dot takes."""
_MOST_HALVINGS = 8
_MOST_AXES = 6


class Variant(Struct, frozen=True):
    """A kernel with other options or block sizes."""

    depth: int
    """The `num_stages` of a `triton.jit` kernel, or the most slots that a Gluon ring has."""
    has_async_copies: bool = True
    halved: Sequence[Axis] = ()
    """An axis is listed once for each time that it is halved."""


class Variants:
    """Predicts the LDS of a kernel's variants, by placing its buffers again with other sizes."""

    def __init__(self, kernel: LdsKernel) -> None:
        self.kernel, self.settings = kernel, kernel.settings()
        self._frames = kernel.buffers.frames
        self._buffers = [owned for frame in self._frames for owned in frame.buffers]
        allocs = [owned.op for owned in self._buffers if isinstance(owned.op, ttg.LocalAllocOp)]
        slots = {alloc: alloc.result.type.memdesc.slots for alloc in allocs}
        rings = pipelined_rings(kernel, self.settings.num_stages)
        self.is_jit = any(is_from_jit(owned.op) for owned in self._buffers) and all(
            alloc in rings for alloc in allocs if slots[alloc] > 1
        )
        """Whether Triton's pipeliner sized the rings, and not the kernel's author."""
        self.rings = rings if self.is_jit else {}
        depths = [ring.stages for ring in rings.values()] if self.is_jit else slots.values()
        self.depth = max(depths, default=1)

    @cached_property
    def axes(self) -> list[Axis]:
        """The axes of the largest buffers and conversions, largest first."""
        by_size = sorted(self._buffers, key=lambda owned: -owned.buffer.size_bytes)
        axes = axes_of(self.kernel.ops, self.settings.constants)
        found = (axis for owned in by_size for axis in axes if tile_of(owned) in axis.dimensions)
        return list({id(axis): axis for axis in found}.values())[:_MOST_AXES]

    def lds_bytes(self, variant: Variant) -> int:
        sizes = {
            owned.op: self._size_bytes(owned, variant)
            for owned in self._buffers
            if tile_of(owned) is not None
        }
        frames = resized(self._frames, sizes)
        if variant.depth == 1:
            frames = list(map(self._unpipelined, frames))
        return total_bytes(place_frames(frames))

    def fits(self, variant: Variant) -> bool:
        return self.lds_bytes(variant) <= self.kernel.target.lds_bytes

    def deepest(self, variant: Variant) -> Variant | None:
        """Return the variant with the most stages or slots that fits, up to those of `variant`."""
        depths = range(1, variant.depth + 1)
        depth = bisect_left(depths, True, key=lambda n: not self.fits(replace(variant, depth=n)))
        return replace(variant, depth=depth) if depth else None

    def with_smaller_tiles(self, depth: int) -> Variant | None:
        """Halve the axis that saves the most, until the kernel fits at this depth.

        Constexprs that name a block size are preferred. One that the problem sets is left alone.
        """
        free = [axis for axis in self.axes if axis.may_shrink]
        for axes in ([axis for axis in free if axis.name], free):
            variant = Variant(depth)
            for _ in range(_MOST_HALVINGS):
                halvable = (axis for axis in axes if new_size(axis, variant) > _LEAST_BLOCK)
                smaller = [replace(variant, halved=(*variant.halved, axis)) for axis in halvable]
                if not smaller:
                    break
                variant = min(smaller, key=self._cost)
                if self.fits(variant):
                    return variant
        return None

    def _cost(self, variant: Variant) -> tuple[int, int]:
        # Where two buffers each overflow, halving one saves nothing until the other is halved too.
        sizes = (self._size_bytes(owned, variant) for owned in self._buffers)
        return self.lds_bytes(variant), sum(sizes)

    def _size_bytes(self, owned: OwnedBuffer, variant: Variant) -> int:
        tile, size_bytes = tile_of(owned), owned.buffer.size_bytes
        if tile is None:
            return size_bytes
        halvings = sum(len(axis.dimensions.get(tile, ())) for axis in variant.halved)
        if not isinstance(owned.op, ttg.LocalAllocOp):  # a conversion may take several rounds
            whole_bytes = prod(shape_of(tile)) * max(element_bits(tile.type) // 8, 1)
            return min(size_bytes, max(whole_bytes >> halvings, 1)) if halvings else size_bytes
        memdesc = owned.op.result.type.memdesc
        if not self.is_jit and memdesc.slots > variant.depth:
            size_bytes = ring_bytes(memdesc, variant.depth)
        elif ring := self.rings.get(owned.op):
            stages = min(variant.depth, ring.stages)
            slots = ring.slots(stages, variant.has_async_copies) if stages > 1 else 1
            # Triton pads only pipelined tiles, and on a chip with direct loads only for those.
            is_direct = self.kernel.target.async_copy == "direct" and not variant.has_async_copies
            if ring.filled_by is not Mechanism.TDM and (stages == 1 or is_direct):
                size_bytes = slots * memdesc.slot_elements * memdesc.element_bytes
            else:
                size_bytes = ring_bytes(memdesc, slots)
        return max(size_bytes >> halvings, 1)

    def _unpipelined(self, frame: Frame) -> Frame:
        """Return a frame in which each ring is live only while its loop reads it."""
        times = {op: time for time, op in enumerate(frame.ops)}

        def shortened(owned: OwnedBuffer) -> OwnedBuffer:
            ring = self.rings.get(owned.op)
            if ring is None or (time := times.get(ring.reader)) is None:
                return owned
            return replace(owned, buffer=replace(owned.buffer, start=time, end=time + 1))

        return replace(frame, buffers=list(map(shortened, frame.buffers)))

    def is_exact(self, variant: Variant) -> bool:
        """Return whether only the numbers of slots decide a variant's LDS.

        Triton may choose other layouts, or order other buffers differently, if more changes.
        """
        if variant.halved or not self.is_jit:
            return not variant.halved
        others = {owned.op: 0 for owned in self._buffers if owned.op not in self.rings}
        sizes = {owned.op: self._size_bytes(owned, variant) for owned in self._buffers}
        rings_alone = total_bytes(place_frames(resized(self._frames, sizes | others)))
        return variant.depth > 1 and rings_alone == self.lds_bytes(variant)

    def holder_of(self, axis: Axis) -> OwnedBuffer:
        """Return the largest buffer that has an axis."""
        holders = (owned for owned in self._buffers if tile_of(owned) in axis.dimensions)
        return max(holders, key=lambda owned: owned.buffer.size_bytes)


def tile_of(owned: OwnedBuffer) -> SSAValue | None:
    """Return the buffer or converted tensor whose shape sets a buffer's size, if one does."""
    return (
        owned.op.results[0]
        if isinstance(owned.op, ttg.LocalAllocOp | ttg.ConvertLayoutOp)
        else None
    )


def new_size(axis: Axis, variant: Variant) -> int:
    return axis.size >> sum(other is axis for other in variant.halved)
