"""Asynchronous copies, their waits, and the 4-bit transposed load."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from gfxlds.analysis import choices, copies
from gfxlds.dialects import amdg
from gfxlds.dialects.effects import sides_of
from gfxlds.dialects.gfx1250 import ds, lanes, tdm
from gfxlds.dialects.gfx1250.bridge import FromTensorOp, ToTensorOp
from gfxlds.dialects.gfx1250.registers import vgpr
from gfxlds.layout import gf2
from gfxlds.passes.lowering.accesses import emit_loads, issues_of
from gfxlds.passes.lowering.alu import Alu, Word
from gfxlds.passes.lowering.context import Lowering
from gfxlds.planning.transfer.cluster import Multicast


def lower_async(lowering: Lowering, op: Operation) -> bool:
    """A lane whose mask is off stores `other` instead, if there is one."""
    assert isinstance(op, copies.AsyncOp)
    if not is_selected(op):
        return False
    alu, chosen = lowering.alu, copies.selected_async(op, lowering.target)
    plan, (pointers, memdesc), other = chosen.plan, sides_of(op), copies.fill_value(op)
    firsts = plan.registers[gf2.log2(plan.elements) :]
    addresses = [address for address, _ in issues_of(lowering, plan, lowering.reference(memdesc))]
    repeats = redundancy(alu, *map(chosen.copy.idle_bits, ("lane", "warp", "block")))
    multicast = multicast_mask(alu, chosen.copy.multicast)
    masks = mask_bits(lowering, op.mask, firsts)
    for address, pointer, on in zip(addresses, held(lowering, pointers, firsts, 2), masks):
        switched = alu.in_vgpr(
            alu.add(address, repeats, *([lanes.MASKED_OFF, on] if op.mask else []))
        )
        for offset in range(0, chosen.run_bytes, chosen.instruction_bytes):
            lowering.emit(lanes.ASYNC[chosen.mnemonic].of(switched, pointer, multicast, offset))
    if other is not None:
        each, store = vgpr(plan.instruction.dwords), ds.STORES[f"ds_store_b{8 * chosen.run_bytes}"]
        data = lowering.emit(FromTensorOp.of(other, plan.elements, plan.registers, each)).results
        for address, run, on in zip(addresses, data, masks):
            lowering.emit(store.of(alu.in_vgpr(alu.add(address, on)), (run,), (0,)))
        lowering.emit(ds.WaitDscntOp.of(0))
    pass_token(lowering, op)
    return True


def lower_wait(lowering: Lowering, op: Operation) -> bool:
    assert isinstance(op, copies.WaitOp)
    is_tdm = isinstance(op, amdg.AsyncTDMWaitOp | amdg.AsyncTDMIntrinsicWaitOp)
    kind = tdm.WaitTensorcntOp if is_tdm else lanes.WaitAsynccntOp
    lowering.emit(kind.of(min(max(choices.outstanding(op), 0), lowering.target.max_wait_count)))
    pass_token(lowering, op)
    return True


def lower_commit(lowering: Lowering, op: Operation) -> bool:
    """The hardware has no groups: they live on only in the counts of the waits."""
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


def held(
    lowering: Lowering, tensor: SSAValue, registers: Sequence[int], dwords: int = 1
) -> Sequence[SSAValue]:
    """One element for each XOR of `registers`."""
    return lowering.emit(FromTensorOp.of(tensor, 1, registers, vgpr(dwords))).results


def mask_bits(lowering: Lowering, mask: SSAValue | None, registers: Sequence[int]) -> list[Word]:
    """`MASKED_OFF` where the mask is on. Added to `MASKED_OFF` it wraps, and so turns a lane on."""
    if mask is None:
        return [lanes.MASKED_OFF] * (1 << len(registers))
    up = gf2.log2(lanes.MASKED_OFF)
    return [lowering.alu.shift(bit, up) for bit in held(lowering, mask, registers)]


def redundancy(alu: Alu, lane_bits: int, warp_bits: int, workgroup_bits: int = 0) -> Word:
    """`REDUNDANT` for a thread whose ids have any of these bits, and otherwise 0."""
    ids = (alu.lane_id, lane_bits), (alu.warp_id, warp_bits), (alu.workgroup_id, workgroup_bits)
    if not (parts := [alu.mask(source(), bits) for source, bits in ids if bits]):
        return 0
    return alu.mask(alu.add(*parts, lanes.REDUNDANT - 1), lanes.REDUNDANT)


def multicast_mask(alu: Alu, multicast: Multicast) -> SSAValue | None:
    if not (masks := multicast.masks):
        return None
    return alu.in_sgpr(masks[0] if len(set(masks)) == 1 else alu.choose(masks, alu.workgroup_id()))
