"""The row of each op that reads or writes LDS."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from xdsl.ir import Operation

from gfxlds.analysis.ir import choices
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.triton import copies
from gfxlds.analysis.triton.events import LdsEvent
from gfxlds.analysis.triton.pricing import PricedOp, in_ring_order
from gfxlds.dialects import tt
from gfxlds.dialects.common import name_of, position_of, source_of
from gfxlds.dialects.effects import Mechanism
from gfxlds.report.copy_rows import async_row, tdm_row
from gfxlds.report.records import AccessRow, Rejected
from gfxlds.selection.addressing import split_addresses
from gfxlds.transfer.tdm import plan_tdm


def access_rows(kernel: LdsKernel) -> list[AccessRow]:
    """In line order."""
    rows = [_unknown_row(kernel, op) for op in kernel.unknown_users]
    for op in kernel.lds_ops:
        events = [each for each in kernel.events_of(op) if each.mechanism is not Mechanism.NONE]
        if op in kernel.priced:
            rows.append(_priced_row(kernel, kernel.priced[op]))
        elif events:
            rows.append(_unpriced_row(kernel, events))
    rows = [replace(r, likely_instructions=r.likely_instructions or r.instructions) for r in rows]
    return sorted(rows, key=lambda row: row.line)


def barrier_only_row(kernel: LdsKernel, line: int, name: str) -> AccessRow:
    """For a wait, a barrier or a loop, which has no row in the report."""
    op = next(op for op in kernel.ops if (position_of(op).line, name_of(op)) == (line, name))
    return replace(_bare_row(kernel, op), not_analysed="it moves nothing")


def _bare_row(kernel: LdsKernel, op: Operation, events: Sequence[LdsEvent] = ()) -> AccessRow:
    """A row that says only which op it is about."""
    source, loop = source_of(op), kernel.loop_of(op)
    allocations = {location.allocation for event in events for location in event.locations}
    return AccessRow(
        line=position_of(op).line,
        op=name_of(op),
        name=source.variable,
        source_file=source.file,
        source_line=source.line,
        buffer_lines=tuple(sorted({position_of(each).line for each in allocations if each})),
        loop_line=position_of(loop.head).line if loop else None,
        executions=kernel.executions(op),
        operation=op,
    )


def _priced_row(kernel: LdsKernel, priced: PricedOp) -> AccessRow:
    events, first = priced.events, priced.slots[0]
    origin = priced.locations[0].view.origin
    row = replace(
        _bare_row(kernel, priced.op, events),
        instructions=priced.instructions,
        likely_instructions=priced.likely_instructions,
        bank_cycles=first.bank_cycles,
        cycles=first.cycles,
        ideal_cycles=priced.ideal_cycles,
        worst_cycles=max(slot.cycles for slot in priced.slots),
        weighted_cycles=kernel.weighted_cycles(priced.op, [slot.cycles for slot in priced.slots]),
        slots=in_ring_order(priced.slots),
        bank_conflict=priced.bank_conflict,
        partition_conflict=first.partition_conflict,
        rejected=tuple(Rejected(r.mnemonic, r.reason) for e in events for r in e.plan.rejections),
        data_vgprs=max(event.plan.data_vgprs * event.rounds for event in events),
        address_vgprs=sum(len(split_addresses(event.plan, origin).registers) for event in events),
        assumptions=priced.assumptions,
    )
    return _with_global_side(row, events[0]) if events[0].mechanism is Mechanism.ASYNC else row


def _with_global_side(row: AccessRow, event: LdsEvent) -> AccessRow:
    chosen = event.async_plan
    row = replace(row, copies=(async_row(chosen, event.target),), data_vgprs=0)
    row = replace(row, likely_instructions={})  # neither copies nor masked stores are paired
    if copies.fill_value(event.op) is None:
        return row
    # `instructions` lists the DS instructions wherever there are any.
    stores = {event.target.plain_of("store", chosen.run_bytes).mnemonic: chosen.count}
    return replace(row, instructions=stores, data_vgprs=chosen.plan.data_vgprs)


def _unpriced_row(kernel: LdsKernel, events: Sequence[LdsEvent]) -> AccessRow:
    main, op = events[0], events[0].op
    if choices.ISSUES not in op.attributes:
        issued = {
            kernel.target.plain_of(each.direction, issues[1]).mnemonic: issues[0]
            for each in events
            if each.scratch and (issues := each.scratch.issues)
        }
        return replace(_bare_row(kernel, op), instructions=issued, not_analysed=main.why_unpriced)
    choice = choices.recorded(op)
    row = replace(_bare_row(kernel, op, events), instructions={choice.mnemonic: choice.count})
    if not choices.why_not_analysed(op):
        if main.kind == "init":  # one thread stores the state, in one cycle
            return replace(row, bank_cycles=1, cycles=1, ideal_cycles=1, worst_cycles=1)
        if isinstance(op, copies.TdmOp):
            plans = (plan_tdm(member.copy) for member in copies.tdm_members(op))
            row = replace(row, copies=tuple(tdm_row(plan, kernel.target) for plan in plans))
        if main.mechanism is Mechanism.ASYNC:
            filled = _with_global_side(row, main)
            row = replace(filled, instructions={**row.instructions, **filled.instructions})
    return replace(row, not_analysed=main.why_unpriced)


def _unknown_row(kernel: LdsKernel, op: Operation) -> AccessRow:
    is_call = isinstance(op, tt.CallOp)
    reason = "its callee has no body" if is_call else "gfxlds does not know this op"
    return replace(_bare_row(kernel, op), not_analysed=reason)
