"""Builds the report's rows: one for each LDS access, copy, dot, wait and barrier."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from xdsl.ir import Operation, Region

from gfxlds.analysis.findings.checks import KernelChecks
from gfxlds.analysis.ir.call_graph import calls_to
from gfxlds.analysis.ir.control_flow import constant_trips
from gfxlds.analysis.ir.decisions import ISSUES, outstanding, recorded_choice, why_not_analysed
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.membar.barriers import Barrier
from gfxlds.analysis.performance.work import dots_of
from gfxlds.analysis.triton import copies
from gfxlds.analysis.triton.events import LdsEvent
from gfxlds.analysis.triton.pricing import PricedOp, in_ring_order
from gfxlds.analysis.triton.wait_counts import stated_count
from gfxlds.dialects import tt
from gfxlds.dialects.common import name_of, num_warps, position_of, source_of
from gfxlds.dialects.effects import Mechanism
from gfxlds.dialects.regions import RegionOp
from gfxlds.layout import gf2, tiling
from gfxlds.report.loop_rows import loop_line
from gfxlds.report.records import (
    AccessRow,
    BarrierRow,
    CopyRow,
    DotRow,
    DsTotals,
    Rejected,
    WaitRow,
)
from gfxlds.selection.addressing import split_addresses
from gfxlds.support.structs import replace
from gfxlds.target import Target
from gfxlds.transfer.async_copy import AsyncPlan
from gfxlds.transfer.tdm import TdmPlan, plan_tdm


def access_rows(kernel: LdsKernel) -> list[AccessRow]:
    """Return a row for each op that reads or writes LDS, in line order."""
    rows = [_unknown_op_row(kernel, op) for op in kernel.unknown_users]
    for op in kernel.lds_ops:
        events = [event for event in kernel.events_of(op) if event.mechanism is not Mechanism.NONE]
        if op in kernel.priced:
            rows.append(_priced_row(kernel, kernel.priced[op]))
        elif events:
            rows.append(_unpriced_row(kernel, events))
    # Where LLVM pairs nothing, the likely instructions are the selected ones.
    rows = [
        replace(row, likely_instructions=row.likely_instructions or row.instructions)
        for row in rows
    ]
    return sorted(rows, key=lambda row: row.line)


def barrier_only_row(kernel: LdsKernel, line: int, name: str) -> AccessRow:
    """Return an empty access row for an op that causes barriers but moves no data.

    The op is the one called `name` on `line`: a wait, a barrier or a loop.
    """
    op = next(op for op in kernel.ops if position_of(op).line == line and name_of(op) == name)
    return replace(_empty_row(kernel, op), not_analysed="it moves nothing")


def _empty_row(kernel: LdsKernel, op: Operation, events: Sequence[LdsEvent] = ()) -> AccessRow:
    """Return a row that identifies `op` and its buffers, and has no instructions or cycles."""
    source = source_of(op)
    allocations = {location.allocation for event in events for location in event.locations}
    return AccessRow(
        line=position_of(op).line,
        op=name_of(op),
        name=source.variable,
        source_file=source.file,
        source_line=source.line,
        buffer_lines=tuple(sorted({position_of(alloc).line for alloc in allocations if alloc})),
        loop_line=loop_line(kernel.loop_of(op)),
        executions=kernel.executions(op),
        operation=op,
    )


def _priced_row(kernel: LdsKernel, priced: PricedOp) -> AccessRow:
    """Return the row of an access whose cycles the cost model has computed."""
    events = priced.events
    first_slot = priced.slots[0]
    slot_cycles = [slot.cycles for slot in priced.slots]
    origin = priced.locations[0].view.origin
    rejections = [rejection for event in events for rejection in event.plan.rejections]
    row = replace(
        _empty_row(kernel, priced.op, events),
        instructions=priced.instructions,
        likely_instructions=priced.likely_instructions,
        bank_cycles=first_slot.bank_cycles,
        cycles=first_slot.cycles,
        ideal_cycles=priced.ideal_cycles,
        worst_cycles=max(slot_cycles),
        weighted_cycles=kernel.weighted_cycles(priced.op, slot_cycles),
        slots=in_ring_order(priced.slots),
        bank_conflict=priced.bank_conflict,
        partition_conflict=first_slot.partition_conflict,
        rejected=tuple(Rejected(rejection.mnemonic, rejection.reason) for rejection in rejections),
        data_vgprs=max(event.plan.data_vgprs * event.rounds for event in events),
        address_vgprs=sum(len(split_addresses(event.plan, origin).registers) for event in events),
        assumptions=priced.assumptions,
    )
    if events[0].mechanism is Mechanism.ASYNC:
        return _with_async_copy(row, events[0])
    return row


def _unpriced_row(kernel: LdsKernel, events: Sequence[LdsEvent]) -> AccessRow:
    """Return the row of a known op that the cost model does not cover, such as a TDM copy."""
    first_event = events[0]
    op = first_event.op
    reason = first_event.why_unpriced
    if ISSUES not in op.attributes:
        instructions = _scratch_instructions(events, kernel.target)
        return replace(_empty_row(kernel, op), instructions=instructions, not_analysed=reason)
    choice = recorded_choice(op)
    row = replace(_empty_row(kernel, op, events), instructions={choice.mnemonic: choice.count})
    if not why_not_analysed(op):
        if first_event.kind == "init":  # one thread stores an mbarrier's state, in one cycle
            return replace(row, bank_cycles=1, cycles=1, ideal_cycles=1, worst_cycles=1)
        if isinstance(op, copies.TdmOp):
            plans = (plan_tdm(member.copy) for member in copies.tdm_members(op))
            row = replace(row, copies=tuple(_tdm_copy_row(plan, kernel.target) for plan in plans))
        if first_event.mechanism is Mechanism.ASYNC:
            with_copy = _with_async_copy(row, first_event)
            row = replace(with_copy, instructions={**row.instructions, **with_copy.instructions})
    return replace(row, not_analysed=reason)


def _scratch_instructions(events: Sequence[LdsEvent], target: Target) -> dict[str, int]:
    """Return the instructions with which an op uses its scratch buffer, where they are known."""
    instructions: dict[str, int] = {}
    for event in events:
        if event.scratch and event.scratch.issues:
            count, size_bytes = event.scratch.issues
            instructions[target.plain_of(event.direction, size_bytes).mnemonic] = count
    return instructions


def _unknown_op_row(kernel: LdsKernel, op: Operation) -> AccessRow:
    is_call = isinstance(op, tt.CallOp)
    reason = "its callee has no body" if is_call else "gfxlds does not know this op"
    return replace(_empty_row(kernel, op), not_analysed=reason)


def _with_async_copy(row: AccessRow, event: LdsEvent) -> AccessRow:
    """Return `row` with the global-memory traffic of the async copy `event` filled in.

    If the copy has an `other` value, the row's instructions become the DS stores that write it for
    masked-off lanes.
    """
    async_plan = event.async_plan
    row = replace(
        row,
        copies=(_async_copy_row(async_plan, event.target),),
        data_vgprs=0,
        likely_instructions={},  # LLVM pairs neither copies nor masked stores
    )
    if copies.fill_value(event.op) is None:
        return row
    # `instructions` lists the DS instructions wherever there are any.
    stores = {event.target.plain_of("store", async_plan.run_bytes).mnemonic: async_plan.count}
    return replace(row, instructions=stores, data_vgprs=async_plan.plan.data_vgprs)


def _tdm_copy_row(plan: TdmPlan, target: Target) -> CopyRow:
    return CopyRow(
        kind=f"tdm_{plan.copy.kind}",
        instructions={plan.copy.mnemonic: plan.count},
        bytes=plan.moved_bytes,
        row_bytes=plan.row_bytes,
        cache_line_use=plan.cache_line_use(target),
        tile_shape=plan.tile_shape,
        warps=plan.active_warps,
        workgroup_shape=plan.workgroup_shape,
        multicast_masks=plan.multicast.masks,
        multicast_saved_bytes=plan.multicast.saved_bytes(plan.moved_bytes),
    )


def _async_copy_row(async_plan: AsyncPlan, target: Target) -> CopyRow:
    copy = async_plan.copy
    pointers = copy.pointers
    element_bytes = copy.memdesc.element_bytes

    def shape_spanned_by(bases: Sequence[int]) -> tiling.Shape:
        return tuple(1 << mask.bit_count() for mask in pointers.unpack(gf2.support(bases)))

    def dims_moved_by(basis: int) -> list[bool]:
        return [coordinate != 0 for coordinate in pointers.unpack(basis)]

    # One instruction moves a vector of elements in each lane.
    vector_registers = async_plan.plan.registers[: gf2.log2(async_plan.plan.elements)]
    tile_bases = [gf2.apply(pointers.columns("register"), basis) for basis in vector_registers]
    tile_bases += pointers.columns("lane")

    # A row doubles for as long as the next step stays in the tile and in the same dimension.
    tile = gf2.Span(tile_bases)
    step = tile_bases[0]
    row_dims = dims_moved_by(step)
    row_bytes = element_bytes
    while step and step in tile and dims_moved_by(step) == row_dims:
        step *= 2
        row_bytes *= 2

    workgroup_bases = [
        basis for dim in ("register", "lane", "warp") for basis in pointers.columns(dim)
    ]
    moved_bytes = element_bytes << gf2.rank(workgroup_bases)
    idle_bits = copy.idle_bits("warp")
    return CopyRow(
        kind="async_load" if copy.is_load else "async_store",
        instructions={async_plan.mnemonic: async_plan.count},
        bytes=moved_bytes,
        row_bytes=row_bytes,
        cache_line_use=min(row_bytes / target.cache_line_bytes, 1.0),
        tile_shape=shape_spanned_by(tile_bases),
        warps=tuple(warp for warp in range(pointers.in_size("warp")) if not warp & idle_bits),
        workgroup_shape=shape_spanned_by(workgroup_bases),
        multicast_masks=copy.multicast.masks,
        multicast_saved_bytes=copy.multicast.saved_bytes(moved_bytes),
    )


def dot_rows(kernel: LdsKernel) -> list[DotRow]:
    """Return a row for each dot that runs on the matrix unit, in line order."""
    rows = [
        DotRow(
            line=position_of(op).line,
            op=op.name,
            shape=work.shape,
            instructions=work.count,
            matrix_cycles=work.cycles,
            loop_line=loop_line(kernel.loop_of(op)),
        )
        for op, work in dots_of(kernel).items()
    ]
    return sorted(rows, key=lambda row: row.line)


def wait_rows(checks: KernelChecks) -> list[WaitRow]:
    """Return a row for each op that waits for copies."""
    kernel = checks.kernel
    safe_counts = checks.relaxation.safe_counts
    waits = (event.op for event in kernel.events if event.kind == "wait")
    return [
        WaitRow(
            line=position_of(op).line,
            op=op.name,
            count=stated_count(op),
            outstanding=outstanding(op),
            safe_count=safe_counts.get(op),
            loop_line=loop_line(kernel.loop_of(op)),
        )
        for op in waits
    ]


def ds_totals(checks: KernelChecks, accesses: Sequence[AccessRow]) -> DsTotals:
    """Return a workgroup's DS loads and stores, as the profiler's `SQ_INSTS_LDS` counts them."""
    in_assembly = checks.registers.ds_instructions
    unknown = DsTotals(selected=None, likely=None, in_assembly=in_assembly)
    selected_total = likely_total = 0
    for row in accesses:
        selected = _count_ds(row.instructions)
        likely = _count_ds(row.likely_instructions)
        if row.copies and not selected and not likely:
            continue
        # A copy with DS instructions is masked, and what it stores depends on its mask.
        if row.not_analysed or row.copies or row.operation is None:
            return unknown
        executions = _exact_executions(row.operation)
        if executions is None:
            return unknown
        warp_executions = executions * num_warps(row.operation)
        selected_total += selected * warp_executions
        likely_total += likely * warp_executions
    return DsTotals(selected=selected_total, likely=likely_total, in_assembly=in_assembly)


def _count_ds(instructions: Mapping[str, int]) -> int:
    return sum(count for mnemonic, count in instructions.items() if mnemonic.startswith("ds_"))


def _exact_executions(op: Operation) -> int | None:
    """Return how many times `op` runs in one program, or None if that is not a constant.

    It is unknown under a branch, in a called function, and in a loop with run-time bounds.
    """
    executions = 1
    while region := op.parent_region():
        parent = region.parent
        if parent is None or len(region.blocks) > 1:
            return None
        if isinstance(parent, tt.FuncOp):
            return None if calls_to(parent) else executions
        trips = 1 if _runs_once(parent, region) else constant_trips(parent)
        if trips is None:
            return None
        executions *= trips
        op = parent
    return None


def _runs_once(op: Operation, region: Region) -> bool:
    """Return whether `op` enters its region unconditionally, and never enters it again."""
    if not isinstance(op, RegionOp):
        return False
    return op.entry_condition(region) is None and op.predecessors_of(region) == [None]


_BARRIER_REASONS = {
    "wait": "after a wait, so that each warp sees the copies that the others awaited",
    "written": "the kernel asks for it",
    "inside": "between the steps of the op's own use of LDS",
    "ping-pong": "halfway through the dot, where the two halves of the warps change roles",
    "ordering": "the op orders the workgroup's accesses to global memory",
    "trap": "once the assertion has failed, before the trap",
    "pipeline": "a warp pipeline: one between stages, and those that set and undo the skew",
}


def barrier_rows(checks: KernelChecks) -> list[BarrierRow]:
    """Return a row for each line that causes barriers, in line order."""
    by_line: dict[int, list[Barrier]] = {}
    for barrier in checks.barriers.all:
        by_line.setdefault(position_of(barrier.op).line, []).append(barrier)
    return [_barrier_row(checks, line, by_line[line]) for line in sorted(by_line)]


def _barrier_row(checks: KernelChecks, line: int, barriers: Sequence[Barrier]) -> BarrierRow:
    op, source = barriers[0].op, source_of(barriers[0].op)
    needs = {checks.relaxation.needs.get((barrier.op, barrier.cause)) for barrier in barriers}
    undecided_or_not = None if None in needs else False
    hazard = next((barrier.hazard for barrier in barriers if barrier.hazard), None)
    reasons = map(_barrier_reason, barriers)
    loop = checks.kernel.loop_of(barriers[0].site)
    return BarrierRow(
        line=line,
        op=name_of(op),
        count=len(barriers),
        reason="; ".join(dict.fromkeys(reasons)),
        needed=True if True in needs else undecided_or_not,
        causes=tuple(dict.fromkeys(barrier.cause for barrier in barriers)),
        earlier_line=position_of(hazard.earlier).line if hazard else None,
        bytes=(hazard.start, hazard.end) if hazard else None,
        source_file=source.file,
        source_line=source.line,
        loop_line=position_of(loop.head).line if loop else None,
    )


def _barrier_reason(barrier: Barrier) -> str:
    if not (hazard := barrier.hazard):
        return _BARRIER_REASONS[barrier.cause]
    later_verb = "writes" if hazard.later_writes else "reads"
    earlier_verb = "writes" if hazard.earlier_writes else "reads"
    when = " in an earlier iteration" if hazard.is_carried else ""
    return (
        f"it {later_verb} bytes {hazard.start} to {hazard.end - 1}, which the "
        f"{name_of(hazard.earlier)} of line {position_of(hazard.earlier).line} {earlier_verb}{when}"
    )
