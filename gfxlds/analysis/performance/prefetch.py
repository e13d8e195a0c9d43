"""How much of TDM's latency a loop hides by filling its rings ahead of their use."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import ceil, floor, inf, prod
from typing import Literal, cast

from msgspec import Struct
from xdsl.ir import Operation, SSAValue

from gfxlds.analysis.ir.control_flow import Loop
from gfxlds.analysis.ir.decisions import lds_bytes_of, why_not_analysed
from gfxlds.analysis.ir.memdesc import memdesc_of
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.performance import fetches
from gfxlds.analysis.performance.fetches import Body, Fetch
from gfxlds.analysis.performance.matrix import Dot, matrix_work
from gfxlds.analysis.performance.occupancy import occupancy
from gfxlds.analysis.performance.registers import Registers
from gfxlds.analysis.performance.stalls import Clock, count_serial
from gfxlds.analysis.triton.frames.placement import place_frames, total_bytes
from gfxlds.analysis.triton.frames.resizing import resized, ring_bytes
from gfxlds.analysis.triton.wait_counts import WaitCounts
from gfxlds.dialects.common import position_of
from gfxlds.dialects.effects import Mechanism, mechanism_of

DepthLimit = Literal["waits", "workgroups", "lds", "tdm-in-flight", "occupancy"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Prefetch:
    """A model of how much TDM latency a loop hides by filling ring slots ahead of their use.

    The copy that has the least work between its issue and its wait decides the result.
    """

    depth: int
    latency_cycles: int
    compute_cycles: int
    """The cycles of work in one iteration, which the user may give."""
    exposed_cycles: int
    bytes_in_flight: int
    """The mean over an iteration's work."""
    hiding_depth: int
    """The fewest ring slots with which prefetching hides all of a TDM load's latency."""
    hiding_lds_bytes: int
    hiding_fits: bool
    lead_iterations: float = 0
    """The work between the copy and its wait."""
    wait_line: int | None = None
    safe_count: int | None = None
    """A higher count for that wait, which is proved safe and hides more."""
    workgroups: int = 1
    """The workgroups on a WGP. One can work while another waits."""
    advised_depth: int | None = None
    """A deeper ring that hides more, and that nothing in `depth_limit` speaks against."""
    advised_lds_bytes: int | None = None
    depth_limit: DepthLimit | None = None
    """Why `hiding_depth` is not advised, although latency is exposed.

    `waits`: the loop does not use the slots that it has. `workgroups`: the others fill the wait.
    Otherwise one more slot would not fit, would exceed TDM's queue, or would cost a workgroup.
    """


class _Ring(Struct):
    """A ring buffer, or several buffers that a loop fills in turn."""

    allocs: Sequence[Operation]
    depth: int
    tile_bytes: int
    fills: float = 0
    """The number of slots that one iteration fills."""
    slots_in_flight: float = 0
    lead: float = inf

    def depth_for(self, lead: float) -> int:
        """Return the slots that let the ring's copies run `lead` iterations ahead."""
        return 1 + ceil(lead * self.fills)


def prefetch_of(
    kernel: LdsKernel,
    loop: Loop,
    compute_cycles: int,
    registers: Registers,
    safe_counts: Mapping[Operation, int],
    bodies_of: Callable[[], Sequence[Body]],
) -> Prefetch | None:
    """Model how much TDM latency a loop's rings hide, as AMD's guide to attention decode does.

    The loop waits for the latency that the work between a copy and its wait does not cover.
    `safe_counts` has the higher counts that waits could have, and `bodies_of` gives the kernel's
    bodies. Return None if the loop waits for no TDM copy of its own or of a producer's loop.
    """
    tdm = kernel.target.tdm
    if not (tdm and compute_cycles and any(map(_is_tdm, kernel.lds_ops))):
        return None
    bodies = bodies_of()
    body = next((body for body in bodies if body.loop is loop), None)
    if body is None or not (awaited := _tdm_fetches(body, bodies, {})):
        return None
    clock = Clock(body, {op: _cycles_of(kernel, op) for op in body.ops})
    leads: dict[Operation, float] = {}
    for fetch in awaited:
        leads[fetch.source] = min(clock.lead(fetch), leads.get(fetch.source, inf))
    if not (rings := _rings_filled_by(kernel, leads)):
        return None

    shallowest = min(rings, key=lambda ring: ring.lead)
    wait = body.ops[min(awaited, key=clock.lead).awaited]
    exposed_cycles = max(tdm.latency_cycles - floor(shallowest.lead * compute_cycles), 0)
    hiding_lead = tdm.latency_cycles / compute_cycles
    hiding_lds_bytes = _lds_bytes_for(kernel, rings, hiding_lead)
    workgroups = _workgroups(kernel, registers, lds_bytes_of(kernel.module))

    safe_count = safe_counts.get(wait)
    if safe_count is not None:
        counts = WaitCounts(kernel.all_lds_ops, kernel.target)
        looser = {op: counts.outstanding(op, count) for op, count in safe_counts.items()}
        safe_lead = min(map(clock.lead, _tdm_fetches(body, bodies, looser)), default=0)
        safe_count = safe_count if safe_lead > shallowest.lead else None

    idle_cycles = count_serial(body, clock, awaited) * exposed_cycles / max(shallowest.lead, 1)
    spare_lead = (shallowest.depth - 1) / shallowest.fills
    advised_lead, limit = None, None
    if exposed_cycles:
        if safe_count is not None or spare_lead >= min(shallowest.lead + 1, hiding_lead):
            limit = "waits"
        elif (workgroups - 1) * compute_cycles >= idle_cycles:
            limit = "workgroups"
        else:
            instructions = sum(map(fetches.instructions_of, leads))
            wanted = range(floor(spare_lead) + 1, ceil(hiding_lead) + 1)
            advised_lead, limit = _deepest(kernel, registers, rings, instructions, wanted)
    advised_lead = advised_lead and min(advised_lead, hiding_lead)
    return Prefetch(
        depth=shallowest.depth,
        latency_cycles=tdm.latency_cycles,
        compute_cycles=compute_cycles,
        exposed_cycles=exposed_cycles,
        bytes_in_flight=round(
            sum(min(ring.slots_in_flight, ring.depth) * ring.tile_bytes for ring in rings)
        ),
        hiding_depth=shallowest.depth_for(hiding_lead),
        hiding_lds_bytes=hiding_lds_bytes,
        hiding_fits=hiding_lds_bytes <= kernel.target.lds_bytes,
        lead_iterations=round(shallowest.lead, 2),
        wait_line=position_of(wait).line,
        safe_count=safe_count,
        workgroups=workgroups,
        advised_depth=shallowest.depth_for(advised_lead) if advised_lead else None,
        advised_lds_bytes=_lds_bytes_for(kernel, rings, advised_lead) if advised_lead else None,
        depth_limit=limit,
    )


def _deepest(
    kernel: LdsKernel, registers: Registers, rings: Sequence[_Ring], instructions: int, leads: range
) -> tuple[int | None, DepthLimit | None]:
    """Return the last of `leads` that does no harm, and what speaks against the next.

    `instructions` is the number of TDM instructions in one iteration.
    """
    assert kernel.target.tdm
    workgroups = _workgroups(kernel, registers, lds_bytes_of(kernel.module))
    best = None
    for lead in leads:
        lds_bytes = _lds_bytes_for(kernel, rings, lead)
        if lds_bytes > kernel.target.lds_bytes:
            return best, "lds"
        if (lead + 1) * instructions > kernel.target.tdm.most_in_flight:
            return best, "tdm-in-flight"
        if _workgroups(kernel, registers, lds_bytes) < workgroups:
            return best, "occupancy"
        best = lead
    return best, None


def _workgroups(kernel: LdsKernel, registers: Registers, lds_bytes: int) -> int:
    fit = occupancy(lds_bytes, kernel.warps, kernel.target, registers.vgprs, registers.waves_per_eu)
    return fit.workgroups_per_wgp


def _lds_bytes_for(kernel: LdsKernel, rings: Sequence[_Ring], lead: float) -> int:
    """Return the kernel's LDS if each ring had the slots to run `lead` iterations ahead."""
    sizes: dict[Operation, int] = {}
    for ring in rings:
        first = memdesc_of(ring.allocs[0].results[0])
        more = max(ring.depth_for(lead) - ring.depth, 0)
        sizes[ring.allocs[0]] = ring_bytes(first, first.slots + more)
    # A ring that is filled ahead is live throughout the loop, so it shares no bytes with another.
    partitions = {alloc: memdesc_of(alloc.results[0]).partitions for alloc in sizes}
    together = sum(size * partitions[alloc] for alloc, size in sizes.items())
    return max(total_bytes(place_frames(resized(kernel.buffers.frames, sizes))), together)


def _is_tdm(op: Operation) -> bool:
    return mechanism_of(op) is Mechanism.TDM and not why_not_analysed(op)


def _tdm_fetches(
    body: Body, bodies: Sequence[Body], counts: Mapping[Operation, int]
) -> list[Fetch]:
    awaited = [*fetches.counted_fetches(body, counts), *fetches.signalled_fetches(body, bodies)]
    return [fetch for fetch in awaited if _is_tdm(fetch.source) and not body.spans_loop(fetch)]


def _cycles_of(kernel: LdsKernel, op: Operation) -> int:
    if isinstance(op, Dot) and (work := matrix_work(op, kernel.target)):
        return work.cycles or 0
    return kernel.priced[op].slots[0].cycles if op in kernel.priced else 0


def _rings_filled_by(kernel: LdsKernel, leads: Mapping[Operation, float]) -> list[_Ring]:
    """Return the rings that some copies fill, given how far ahead each copy runs."""
    rings: dict[frozenset[Operation], _Ring] = {}
    for copy, lead in leads.items():
        for event in filter(fetches.is_fill, kernel.events_of(copy)):
            allocs = [place.allocation for place in event.locations if place.allocation]
            if not (allocs := list(dict.fromkeys(allocs))):
                continue
            buffers = [memdesc_of(alloc.results[0]) for alloc in allocs]
            tile = buffers[0]
            tile_bytes = tile.slot_elements * tile.partitions * tile.element_bytes
            depth = sum(buffer.slots for buffer in buffers)
            ring = rings.setdefault(frozenset(allocs), _Ring(allocs, depth, tile_bytes))
            filled = memdesc_of(cast(SSAValue, event.memdesc))
            filled_bits = prod(filled.shape) * filled.element_bits
            slots = filled_bits / (prod(tile.tile_shape) * tile.element_bits)
            ring.fills += slots
            ring.slots_in_flight += slots * lead
            ring.lead = min(ring.lead, lead)
    return list(rings.values())
