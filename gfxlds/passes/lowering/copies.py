"""Asynchronous copies, their waits, and the 4-bit transposed load."""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

from xdsl.ir import Operation, SSAValue

from gfxlds.analysis.ir import choices
from gfxlds.analysis.triton import copies
from gfxlds.dialects import amdg
from gfxlds.dialects.effects import sides_of
from gfxlds.dialects.gfx1250 import direct, ds, lanes, tdm
from gfxlds.dialects.gfx1250.bridge import FromTensorOp, ToTensorOp
from gfxlds.dialects.gfx1250.registers import vgpr
from gfxlds.layout import gf2
from gfxlds.passes.lowering.accesses import emit_loads, issues_of
from gfxlds.passes.lowering.alu import Alu, Word
from gfxlds.passes.lowering.context import Lowering
from gfxlds.passes.lowering.direct import emit_direct_loads
from gfxlds.passes.lowering.masks import beyond_lds_if_off, exec_mask, held, mask_bits
from gfxlds.selection.plan import Plan, plan_with
from gfxlds.transfer.async_copy import AsyncPlan
from gfxlds.transfer.multicast import Multicast


def lower_async(lowering: Lowering, op: Operation) -> bool:
    """A lane whose mask is off stores `other` instead, if there is one."""
    assert isinstance(op, copies.AsyncOp)
    if not is_selected(op):
        return False
    chosen = copies.selected_async(op, lowering.target)
    firsts = chosen.plan.registers[gf2.log2(chosen.plan.elements) :]
    masks = mask_bits(lowering, op.mask, firsts)
    (emit_direct_loads if chosen.direct else _emit_copies)(lowering, op, chosen, masks)
    if (other := copies.fill_value(op)) is not None:
        _fill(lowering, op, chosen, other, masks)
    pass_token(lowering, op)
    return True


def _emit_copies(
    lowering: Lowering, op: copies.AsyncOp, chosen: AsyncPlan, masks: Sequence[Word]
) -> None:
    alu, plan, (pointers, memdesc) = lowering.alu, chosen.plan, sides_of(op)
    issues = issues_of(lowering, plan, lowering.reference(memdesc))
    idle_bits = [chosen.copy.idle_bits(level) for level in ("lane", "warp", "block")]
    multicast = multicast_mask(alu, chosen.copy.multicast)
    firsts = held(lowering, pointers, plan.registers[gf2.log2(plan.elements) :], 2)
    for (address, _), pointer, on in zip(issues, firsts, masks):
        if chosen.copy.is_load:
            lds, last = beyond_lds_if_off(alu, address, on, idle_bits), multicast
        else:
            lds, last = address, exec_mask(alu, on, *idle_bits)
        for offset in range(0, chosen.run_bytes, chosen.instruction_bytes):
            lowering.emit(lanes.ASYNC[chosen.mnemonic].of(lds, pointer, last, offset))


def _fill(
    lowering: Lowering,
    op: copies.AsyncOp,
    chosen: AsyncPlan,
    other: SSAValue,
    masks: Sequence[Word],
) -> None:
    """Each lane stores its own run, in its swizzled place."""
    alu, plan = lowering.alu, chosen.plan
    if chosen.direct:
        plan = cast(Plan, plan_with(chosen.copy.access, plan.instruction, plan.registers))
    store = ds.STORES[lowering.target.plain_of("store", chosen.run_bytes).mnemonic]
    issues = issues_of(lowering, plan, lowering.reference(sides_of(op)[1]))
    each = vgpr(plan.instruction.dwords)
    data = lowering.emit(FromTensorOp.of(other, plan.elements, plan.registers, each)).results
    for (address, _), run, on in zip(issues, data, masks):
        lowering.emit(store.of(address, (run,), (0,), exec_mask(alu, alu.xor(on, 1))))
    lowering.wait_for_ds()


def lower_wait(lowering: Lowering, op: Operation) -> bool:
    assert isinstance(op, copies.WaitOp)
    is_tdm = isinstance(op, amdg.AsyncTDMWaitOp | amdg.AsyncTDMIntrinsicWaitOp)
    kind = ds.WAITS["tensorcnt" if is_tdm else lowering.target.isa.copy_counter]
    lowering.emit(kind.of(min(max(choices.outstanding(op), 0), lowering.target.max_wait_count)))
    pass_token(lowering, op)
    return True


def lower_commit(lowering: Lowering, op: Operation) -> bool:
    """The hardware has no groups: they live on only in the counts of the waits."""
    if lowering.target.marks_commits:
        lowering.emit(direct.MarkOp.create())
    pass_token(lowering, op)
    return True


def lower_repack(lowering: Lowering, op: Operation) -> bool:
    assert isinstance(op, amdg.LocalLoadPackedTransposedOp)
    if not is_selected(op):
        return False
    plan = copies.selected_repack(op, lowering.target)
    loaded = emit_loads(lowering, plan, issues_of(lowering, plan, lowering.reference(op.src)))
    joined = lowering.emit(ToTensorOp.of(loaded, plan.elements, plan.registers, op.result.type))
    op.result.replace_all_uses_with(joined.result)
    return True


def is_selected(op: Operation) -> bool:
    """False where selection gave up. Raises InputError where it has not run."""
    return choices.NOT_ANALYSED not in op.attributes and bool(choices.recorded(op))


def pass_token(lowering: Lowering, op: Operation) -> None:
    if op.results[0].uses:
        token = lowering.place_before(tdm.TokenOp.create(result_types=op.result_types))
        op.results[0].replace_all_uses_with(token.result)


def multicast_mask(alu: Alu, multicast: Multicast) -> SSAValue | None:
    if not (masks := multicast.masks):
        return None
    return alu.in_sgpr(masks[0] if len(set(masks)) == 1 else alu.choose(masks, alu.workgroup_id()))
