"""How the rings that Triton's pipeliner makes depend on `num_stages` and on async copies."""

from __future__ import annotations

from itertools import product
from math import ceil

from msgspec import Struct
from xdsl.ir import Operation

from gfxlds.analysis.ir.memdesc import allocations
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.dialects import ttg
from gfxlds.dialects.effects import Mechanism, effects_of, values_in_field
from gfxlds.support.structs import replace
from gfxlds.target import Target
from gfxlds.target.copies import LOAD_BYTES

_INDIRECTIONS = range(3)
"""The numbers of loads that may come before a tile's own, each giving the next its address."""
_CHAINED_STAGES = 4
"""With this many stages, a loop of two chained dots gets a schedule with the rings of two."""


class PipelinedRing(Struct, frozen=True):
    """A ring that Triton's pipeliner allocated for one load."""

    filled_by: Mechanism
    reader: Operation
    """The first op that reads the ring."""
    stages: int = 2
    """The `num_stages` of the ring's loop."""
    indirections: int = 0
    feeds_chained_dots: bool = False

    def slots(self, stages: int, has_async_copies: bool = True) -> int:
        """Return the ring's slots for two or more stages.

        A tile that passes through registers spends a stage there, and so takes one slot fewer than
        an async copy's. A load that gives the tile its address takes some stages for itself.
        """
        if self.feeds_chained_dots and stages == _CHAINED_STAGES:
            stages = 2
        if self.filled_by is Mechanism.TDM:
            return max(stages - 1, 2)
        between_loads = ceil((stages - 2) / (self.indirections + 1))
        slots = max(stages - 1 - self.indirections * between_loads, 1)
        return slots + 1 if self.filled_by is Mechanism.ASYNC and has_async_copies else slots


def pipelined_rings(kernel: LdsKernel, num_stages: int | None) -> dict[Operation, PipelinedRing]:
    """Return the rings of a `triton.jit` kernel, by their allocations.

    A ring's slots imply its stages if `num_stages` is unknown, or cannot have made that many.
    """
    filled_by: dict[Operation, Mechanism] = {}
    readers: dict[Operation, Operation] = {}
    for op in kernel.lds_ops:
        for effect in effects_of(type(op)):
            for memdesc in values_in_field(op, effect.memdesc):
                for alloc in allocations(memdesc):
                    if effect.kind == "write" and op is not alloc:
                        filled_by[alloc] = effect.mechanism
                    elif effect.kind == "read":
                        readers.setdefault(alloc, op)
    rings: dict[Operation, PipelinedRing] = {}
    for alloc, mechanism in filled_by.items():
        if not (isinstance(alloc, ttg.LocalAllocOp) and alloc in readers):
            continue
        memdesc = alloc.result.type.memdesc
        if memdesc.shape != memdesc.tile_shape:
            # With async copies on, a load that cannot become one still gets their extra slot.
            is_async = Mechanism.ASYNC in filled_by.values() or (
                _prefers_async_copies(kernel.target) and memdesc.slots == num_stages
            )
            has_extra_slot = is_async and mechanism is Mechanism.DS
            ring = PipelinedRing(Mechanism.ASYNC if has_extra_slot else mechanism, readers[alloc])
            rings[alloc] = _with_stages(ring, memdesc.slots, num_stages)
    return rings


def _prefers_async_copies(target: Target) -> bool:
    """Return whether Triton uses async copies by default, as it does where they are wide."""
    return target.async_copy == "per_lane" or max(LOAD_BYTES) in target.direct_load_bytes


def _with_stages(ring: PipelinedRing, slots: int, num_stages: int | None) -> PipelinedRing:
    if num_stages is not None and num_stages > 1:
        for indirections, is_chained in product(_INDIRECTIONS, (False, True)):
            candidate = PipelinedRing(
                ring.filled_by, ring.reader, num_stages, indirections, is_chained
            )
            if candidate.slots(num_stages) == slots:
                return candidate
    return replace(ring, stages=slots if ring.slots(slots) == slots > 1 else slots + 1)
