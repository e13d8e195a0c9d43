"""Asynchronous copies, their waits, and the 4-bit transposed load."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from gfxlds.analysis import choices, copies
from gfxlds.dialects import amdg
from gfxlds.dialects.effects import sides_of
from gfxlds.dialects.gfx1250 import ds, lanes, tdm
from gfxlds.dialects.gfx1250.bridge import FromTensorOp, ToTensorOp
from gfxlds.dialects.gfx1250.lanes import MASKED_OFF, REDUNDANT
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
    idle_bits = [chosen.copy.idle_bits(level) for level in ("lane", "warp", "block")]
    multicast = multicast_mask(alu, chosen.copy.multicast)
    masks = mask_bits(lowering, op.mask, firsts)
    for address, pointer, on in zip(addresses, held(lowering, pointers, firsts, 2), masks):
        if chosen.copy.is_load:
            lds, last = _beyond_lds_if_off(alu, address, on, idle_bits), multicast
        else:
            lds, last = address, exec_mask(alu, on, *idle_bits)
        for offset in range(0, chosen.run_bytes, chosen.instruction_bytes):
            lowering.emit(lanes.ASYNC[chosen.mnemonic].of(lds, pointer, last, offset))
    if other is not None:
        store = ds.STORES[lowering.target.plain_of("store", chosen.run_bytes).mnemonic]
        each = vgpr(plan.instruction.dwords)
        data = lowering.emit(FromTensorOp.of(other, plan.elements, plan.registers, each)).results
        for address, run, on in zip(addresses, data, masks):
            lowering.emit(store.of(address, (run,), (0,), exec_mask(alu, alu.xor(on, 1))))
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


def mask_bits(
    lowering: Lowering, mask: SSAValue | None, registers: Sequence[int]
) -> Sequence[Word]:
    """1 where the mask is on, and otherwise 0."""
    return [1] * (1 << len(registers)) if mask is None else held(lowering, mask, registers)


def exec_mask(alu: Alu, on: Word, *idle_bits: int) -> SSAValue | None:
    """The lanes that are `on` and repeat no other thread. None if that is always all of them."""
    is_first = alu.shift(alu.add(_repeats(alu, *idle_bits), -1), -31) if any(idle_bits) else 1
    both = is_first if on == 1 else on if is_first == 1 else alu.both(on, is_first)
    return None if both == 1 else alu.in_vgpr(both)


def _beyond_lds_if_off(alu: Alu, address: SSAValue, on: Word, idle_bits: Sequence[int]) -> SSAValue:
    terms = [address, alu.mask(alu.add(_repeats(alu, *idle_bits), REDUNDANT - 1), REDUNDANT)]
    if on != 1:  # the two wrap round to 0 where the mask is on
        terms += [MASKED_OFF, alu.shift(on, gf2.log2(MASKED_OFF))]
    return alu.in_vgpr(alu.add(*terms))


def _repeats(alu: Alu, lane_bits: int = 0, warp_bits: int = 0, workgroup_bits: int = 0) -> Word:
    """0 for a thread whose ids have none of these bits, and otherwise a small positive number."""
    ids = (alu.lane_id, lane_bits), (alu.warp_id, warp_bits), (alu.workgroup_id, workgroup_bits)
    return alu.add(*(alu.mask(source(), bits) for source, bits in ids if bits))


def multicast_mask(alu: Alu, multicast: Multicast) -> SSAValue | None:
    if not (masks := multicast.masks):
        return None
    return alu.in_sgpr(masks[0] if len(set(masks)) == 1 else alu.choose(masks, alu.workgroup_id()))
