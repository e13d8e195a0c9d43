"""Direct-to-LDS loads: an address for each warp, and pointers traded to undo the swizzle."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from xdsl.ir import SSAValue

from gfxlds.analysis.triton import copies
from gfxlds.dialects import amdg
from gfxlds.dialects.effects import sides_of
from gfxlds.dialects.gfx1250 import direct
from gfxlds.layout import gf2
from gfxlds.passes.lowering.alu import Word
from gfxlds.passes.lowering.context import Lowering
from gfxlds.passes.lowering.masks import exec_mask, held
from gfxlds.passes.lowering.reference import Reference, byte_offset
from gfxlds.selection.plan import Plan
from gfxlds.transfer.async_copy import AsyncPlan
from gfxlds.transfer.direct import DirectLoad


def emit_direct_loads(
    lowering: Lowering, op: copies.AsyncOp, chosen: AsyncPlan, masks: Sequence[Word]
) -> None:
    """A buffer load with no `other` writes zeros where its mask is off. Others skip the lane."""
    assert chosen.direct is not None
    alu, plan, (pointers, memdesc) = lowering.alu, chosen.plan, sides_of(op)
    firsts, base = plan.registers[gf2.log2(plan.elements) :], list[SSAValue]()
    if isinstance(op, amdg.BufferLoadToLocalOp):
        size, base = chosen.copy.memdesc.element_bytes, [op.ptr]
        offsets = [alu.mul(each, size) for each in held(lowering, pointers, firsts)]
        if op.mask and not op.other:
            offsets = [alu.choose([direct.OUT_OF_RANGE, at], on) for at, on in zip(offsets, masks)]
            masks = [1] * len(masks)
        sources = list(map(alu.in_vgpr, offsets))
    else:
        sources = list(held(lowering, pointers, firsts, 2))
    switches = [exec_mask(alu, on, 0, chosen.copy.idle_bits("warp")) for on in masks]
    if partners := _partners(lowering, chosen.direct, firsts):
        sources = _traded(lowering, partners, sources)
        if any(on != 1 for on in masks):
            switches = _traded(lowering, partners, [each for each in switches if each])
        lowering.wait_for_ds()
    starts = _starts(lowering, plan, lowering.reference(memdesc))
    for m0, source, on in zip(starts, sources, switches):
        operands = [m0, source, *base, *([on] if on else [])]
        lowering.emit(direct.LOADS[chosen.mnemonic].create(operands=operands))


def _starts(lowering: Lowering, plan: Plan, reference: Reference) -> Iterator[SSAValue]:
    """Where lane 0 lands, for each instruction."""
    alu, access, layout = lowering.alu, plan.access, plan.addr_layout
    warp = alu.xor(alu.linear(alu.warp_id, layout.columns("warp")), reference.origin)
    for place in gf2.images(layout.columns("issue")):
        padded = byte_offset(alu, alu.xor(warp, place), access.padding, access.element_bits // 8)
        yield alu.in_sgpr(reference.address(alu, 0, padded))


def _partners(lowering: Lowering, load: DirectLoad, firsts: Sequence[int]) -> list[SSAValue]:
    """For each instruction: 4 times the lane whose run belongs where this one lands."""
    alu, swizzle = lowering.alu, load.swizzle
    if not any(swizzle.matrix):
        return []
    registers, lanes, warps = (
        [4 * (place // load.run) for place in swizzle.columns(dim)]
        for dim in ("register", "lane", "warp")
    )
    thread = alu.thread_term([step ^ 4 << bit for bit, step in enumerate(lanes)], warps, ())
    return [alu.in_vgpr(alu.xor(thread, gf2.apply(registers, r))) for r in gf2.images(firsts)]


def _traded(
    lowering: Lowering, partners: Sequence[SSAValue], values: Sequence[SSAValue]
) -> list[SSAValue]:
    permutes = (
        direct.PermuteOp.create(operands=[partner, value], result_types=[value.type])
        for partner, value in zip(partners, values)
    )
    return [lowering.emit(each).result for each in permutes]
