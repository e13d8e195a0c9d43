"""Estimates of the LDS traffic that the cost model cannot price exactly.

Indices that are known only at run time are taken as random. Copies that bypass the lanes are taken
to run at the full rate of the LDS ports.
"""

from __future__ import annotations

from functools import cache
from math import ceil, comb, prod

from xdsl.ir import Operation

from gfxlds.analysis.ir.decisions import why_not_analysed
from gfxlds.analysis.ir.memdesc import memdesc_of
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.performance.vector import distinct_registers
from gfxlds.analysis.triton import copies
from gfxlds.analysis.triton.events import LdsEvent
from gfxlds.analysis.triton.scratch import scratch_rule
from gfxlds.dialects import tt
from gfxlds.dialects.common import num_warps
from gfxlds.dialects.effects import Mechanism
from gfxlds.dialects.types import element_bits
from gfxlds.target import Target
from gfxlds.target.record import Banking, Direction
from gfxlds.transfer.tdm import plan_tdm


def other_lds_cycles(op: Operation, kernel: LdsKernel) -> float:
    """Return the estimated LDS cycles of an op, over all warps, that `kernel.priced` leaves out.

    Lane shuffles are not included.
    """
    if why_not_analysed(op):
        return 0
    target, events = kernel.target, kernel.events_of(op)
    if isinstance(op, copies.TdmOp):
        return sum(
            plan_tdm(member.copy).moved_bytes / _copy_rate(events[0].direction, target)
            for member in copies.tdm_members(op)
        )
    return sum(_event_cycles(event, target) for event in events)


def shuffle_cycles(warps: int, target: Target) -> float:
    """Return the LDS cycles of one `ds_bpermute` in each warp, taken as a conflict-free load."""
    return len(_banking("load", 4, target).groups) * _warps_per_port(warps, target)


@cache
def expected_largest_load(lanes: int, banks: int) -> float:
    """Return how many lanes the busiest bank is expected to get, if each picks a bank at random.

    The banks' loads are taken as independent, which gives up to 5% too little.
    """
    chance = 1 / banks
    expected = at_most = 0.0
    for load in range(lanes):
        at_most += comb(lanes, load) * chance**load * (1 - chance) ** (lanes - load)
        expected += 1 - at_most**banks
    return expected


def _event_cycles(event: LdsEvent, target: Target) -> float:
    op = event.op
    if isinstance(op, tt.GatherOp) and event.kind == "read" and event.costs:
        # The cost model has priced these loads as if the indices were in order.
        elements = prod(op.src.type.get_shape())
        cycles = _random_cycles(event, element_bits(op.src.type), elements)
        return max(
            cycles * distinct_registers(op.indices) - event.rounds * event.costs[0].cycles, 0
        )
    if event.costs:
        return 0
    if event.mechanism is Mechanism.ASYNC:
        plan = event.async_plan
        moved_bytes = plan.count * plan.instruction_bytes * target.lanes * num_warps(op)
        return moved_bytes / _copy_rate(event.direction, target)
    if event.mechanism is Mechanism.INDEXED and isinstance(op, copies.IndexedOp):
        buffer = memdesc_of(op.operands[0])
        cycles = _random_cycles(event, buffer.element_bits, prod(buffer.shape))
        return cycles * distinct_registers(op.indices)
    if event.scratch is None or not scratch_rule(type(op)):
        return 0
    if isinstance(op, tt.HistogramOp) and event.kind == "update":
        bins = prod(op.result.type.get_shape())
        return _random_cycles(event, 32, bins) * distinct_registers(op.src)
    # What remains are a histogram's counters and the result of an atomic, which are read in order.
    count = event.scratch.issues[0] if event.scratch.issues else distinct_registers(op.results[0])
    return count * shuffle_cycles(num_warps(op), target)


def _random_cycles(event: LdsEvent, bits: int, elements: int) -> float:
    """Return the cycles of one instruction in each warp, whose lanes pick among `elements`."""
    target = event.target
    size_bytes = min(max(bits // 8, 1), 8)
    banking = _banking(event.direction, size_bytes, target)
    word_bytes = max(size_bytes, target.bank_bytes)
    words = ceil(elements * size_bytes / word_bytes)
    banks = banking.banks * target.bank_bytes // word_bytes
    load = expected_largest_load(len(banking.groups[0]), min(banks, words))
    if event.kind != "update":  # only atomics take turns at one address
        load = min(load, ceil(words / banks))
    return load * len(banking.groups) * _warps_per_port(num_warps(event.op), target)


def _banking(direction: Direction, size_bytes: int, target: Target) -> Banking:
    return next(ds for ds in target.plain(direction) if ds.bytes <= size_bytes).banking


def _warps_per_port(warps: int, target: Target) -> int:
    return ceil(warps / target.ports)


def _copy_rate(direction: Direction, target: Target) -> int:
    return target.ports * target.port_rate(direction)
