"""How much of TDM's latency a ring hides, by the model of AMD's guide to attention decode.

A tile is asked for as many iterations ahead as the ring has spare slots. What those iterations'
work does not cover, the loop waits for.
"""

from __future__ import annotations

from dataclasses import dataclass
from math import ceil, floor, prod
from typing import cast

from xdsl.ir import Operation, SSAValue

from gfxlds.analysis.ir import choices, offsets
from gfxlds.analysis.ir.loops import Loop
from gfxlds.analysis.ir.points_to import memdesc_of
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.dialects.effects import Mechanism


@dataclass(frozen=True, slots=True, kw_only=True)
class Prefetch:
    """Modelled, for the shallowest ring that a loop fills by TDM."""

    depth: int
    latency_cycles: int
    compute_cycles: int
    """One iteration's work: the larger of its LDS and matrix cycles, unless it was given."""
    exposed_cycles: int
    bytes_in_flight: int
    hiding_depth: int
    """The least at which nothing is exposed."""
    hiding_lds_bytes: int
    hiding_fits: bool


def exposed_wait(lead_iterations: float, compute_cycles: int, latency_cycles: int) -> int:
    return max(latency_cycles - floor(lead_iterations * compute_cycles), 0)


@dataclass
class _Ring:
    """Or buffers that take turns."""

    slot_bytes: int
    """In LDS, with its padding."""
    tile_bytes: int
    depth: int
    fills: float = 0
    """The slots that one iteration fills."""


def prefetch_of(kernel: LdsKernel, loop: Loop, compute_cycles: int) -> Prefetch | None:
    rings, tdm = list(_rings(kernel, loop).values()), kernel.target.tdm
    if not (rings and tdm and compute_cycles):
        return None
    shallowest, latency = (
        min(rings, key=lambda each: (each.depth - 1) / each.fills),
        tdm.latency_cycles,
    )
    hiding = [1 + ceil(latency * each.fills / compute_cycles) for each in rings]
    more_bytes = sum(
        max(depth - each.depth, 0) * each.slot_bytes for each, depth in zip(rings, hiding)
    )
    lds_bytes = offsets.lds_bytes_of(kernel.module) + more_bytes
    return Prefetch(
        depth=shallowest.depth,
        latency_cycles=latency,
        compute_cycles=compute_cycles,
        exposed_cycles=exposed_wait(
            (shallowest.depth - 1) / shallowest.fills, compute_cycles, latency
        ),
        bytes_in_flight=sum(max(each.depth - 1, 1) * each.tile_bytes for each in rings),
        hiding_depth=hiding[rings.index(shallowest)],
        hiding_lds_bytes=lds_bytes,
        hiding_fits=lds_bytes <= kernel.target.lds_bytes,
    )


def _rings(kernel: LdsKernel, loop: Loop) -> dict[frozenset[Operation], _Ring]:
    rings: dict[frozenset[Operation], _Ring] = {}
    for event in kernel.events:
        is_fill = event.mechanism is Mechanism.TDM and event.kind == "write"
        if (
            not is_fill
            or kernel.loop_of(event.op) is not loop
            or choices.why_not_analysed(event.op)
        ):
            continue
        if allocs := frozenset(filter(None, (each.allocation for each in event.locations))):
            whole = [memdesc_of(each.results[0]) for each in allocs]
            tile, filled = whole[0], memdesc_of(cast(SSAValue, event.memdesc))
            slot_bytes = tile.byte_offset(tile.slot_elements) * tile.partitions
            tile_bytes = tile.slot_elements * tile.partitions * tile.element_bytes
            ring = rings.setdefault(
                allocs, _Ring(slot_bytes, tile_bytes, sum(each.slots for each in whole))
            )
            ring.fills += (
                prod(filled.shape)
                * filled.element_bits
                / (prod(tile.tile_shape) * tile.element_bits)
            )
    return rings
