"""How much of TDM's latency a loop hides by filling its rings ahead of their use."""

from __future__ import annotations

from dataclasses import dataclass
from math import ceil, floor, prod
from typing import cast

from xdsl.ir import Operation, SSAValue

from gfxlds.analysis.ir.control_flow import Loop
from gfxlds.analysis.ir.decisions import lds_bytes_of, why_not_analysed
from gfxlds.analysis.ir.memdesc import memdesc_of
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.dialects.effects import Mechanism


@dataclass(frozen=True, slots=True, kw_only=True)
class Prefetch:
    """A model of how much TDM latency a loop hides by filling ring slots ahead of their use.

    The ring buffer that runs the fewest iterations ahead decides the result.
    """

    depth: int
    latency_cycles: int
    compute_cycles: int
    """The cycles of work in one iteration.

    Unless the user gives a figure, it is the larger of the LDS cycles and the matrix cycles.
    """
    exposed_cycles: int
    bytes_in_flight: int
    hiding_depth: int
    """The fewest ring slots with which prefetching hides all of a TDM load's latency."""
    hiding_lds_bytes: int
    hiding_fits: bool


@dataclass
class _Ring:
    """A ring buffer, or several buffers that a loop fills in turn."""

    slot_bytes: int  # with padding
    tile_bytes: int
    depth: int
    fills: float = 0
    """The number of slots that one iteration fills."""

    @property
    def lead_iterations(self) -> float:
        return (self.depth - 1) / self.fills


def prefetch_of(kernel: LdsKernel, loop: Loop, compute_cycles: int) -> Prefetch | None:
    """Model how much TDM latency a loop's rings hide, as AMD's guide to attention decode does.

    A tile is requested as many iterations ahead as its ring has spare slots. The loop waits for
    the latency that those iterations' work does not cover. Return None if TDM fills no ring.
    """
    rings = _rings_filled_in(kernel, loop)
    tdm = kernel.target.tdm
    if not (rings and tdm and compute_cycles):
        return None

    def hiding_depth(ring: _Ring) -> int:
        return 1 + ceil(tdm.latency_cycles * ring.fills / compute_cycles)

    shallowest = min(rings, key=lambda ring: ring.lead_iterations)
    hidden_cycles = floor(shallowest.lead_iterations * compute_cycles)
    more_bytes = sum(max(hiding_depth(ring) - ring.depth, 0) * ring.slot_bytes for ring in rings)
    lds_bytes = lds_bytes_of(kernel.module) + more_bytes
    return Prefetch(
        depth=shallowest.depth,
        latency_cycles=tdm.latency_cycles,
        compute_cycles=compute_cycles,
        exposed_cycles=max(tdm.latency_cycles - hidden_cycles, 0),
        bytes_in_flight=sum(max(ring.depth - 1, 1) * ring.tile_bytes for ring in rings),
        hiding_depth=hiding_depth(shallowest),
        hiding_lds_bytes=lds_bytes,
        hiding_fits=lds_bytes <= kernel.target.lds_bytes,
    )


def _rings_filled_in(kernel: LdsKernel, loop: Loop) -> list[_Ring]:
    rings: dict[frozenset[Operation], _Ring] = {}
    for event in kernel.events:
        is_fill = event.mechanism is Mechanism.TDM and event.kind == "write"
        if not is_fill or kernel.loop_of(event.op) is not loop or why_not_analysed(event.op):
            continue
        if allocs := frozenset(place.allocation for place in event.locations if place.allocation):
            buffers = [memdesc_of(alloc.results[0]) for alloc in allocs]
            tile = buffers[0]
            slot_bytes = tile.byte_offset(tile.slot_elements) * tile.partitions
            tile_bytes = tile.slot_elements * tile.partitions * tile.element_bytes
            depth = sum(buffer.slots for buffer in buffers)
            ring = rings.setdefault(allocs, _Ring(slot_bytes, tile_bytes, depth))
            filled = memdesc_of(cast(SSAValue, event.memdesc))
            filled_bits = prod(filled.shape) * filled.element_bits
            ring.fills += filled_bits / (prod(tile.tile_shape) * tile.element_bits)
    return list(rings.values())
