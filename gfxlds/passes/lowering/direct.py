"""Lowers CDNA's direct-to-LDS loads, in which lane l writes at a warp's address + l * width.

To fill a swizzled buffer, the lanes first exchange their global pointers.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from xdsl.ir import SSAValue

from gfxlds.analysis.triton import copies
from gfxlds.dialects import amdg
from gfxlds.dialects.effects import sides_of
from gfxlds.dialects.gfx1250 import direct
from gfxlds.layout import gf2
from gfxlds.passes.lowering.alu import Word
from gfxlds.passes.lowering.context import (
    Lowering,
    Reference,
    byte_offset,
    exec_mask,
    tensor_registers,
)
from gfxlds.selection.plan import Plan
from gfxlds.transfer.async_copy import AsyncPlan
from gfxlds.transfer.direct import DirectLoad


def emit_direct_loads(
    lowering: Lowering, op: copies.AsyncOp, async_plan: AsyncPlan, masks: Sequence[Word]
) -> None:
    """Emit a copy's direct loads.

    Masked lanes are skipped, except that a buffer load with no `other` writes zeros.
    """
    assert async_plan.direct is not None
    alu, plan = lowering.alu, async_plan.plan
    pointers, memdesc = sides_of(op)
    firsts = plan.registers[gf2.log2(plan.elements) :]
    base: list[SSAValue] = []
    if isinstance(op, amdg.BufferLoadToLocalOp):
        base = [op.ptr]
        size = async_plan.copy.memdesc.element_bytes
        offsets = [alu.mul(offset, size) for offset in tensor_registers(lowering, pointers, firsts)]
        if op.mask and not op.other:
            offsets = [alu.choose([direct.OUT_OF_RANGE, at], on) for at, on in zip(offsets, masks)]
            masks = [1] * len(masks)
        sources = list(map(alu.in_vgpr, offsets))
    else:
        sources = list(tensor_registers(lowering, pointers, firsts, 2))
    exec_masks = [exec_mask(alu, on, 0, async_plan.copy.idle_bits("warp")) for on in masks]
    if partners := _permute_addresses(lowering, async_plan.direct, firsts):
        sources = _permute(lowering, partners, sources)
        if any(on != 1 for on in masks):
            exec_masks = _permute(lowering, partners, [mask for mask in exec_masks if mask])
        lowering.wait_for_ds()
    starts = _lane_zero_addresses(lowering, plan, lowering.reference(memdesc))
    for m0, source, on in zip(starts, sources, exec_masks):
        operands = [m0, source, *base, *([on] if on else [])]
        lowering.emit(direct.LOADS[async_plan.mnemonic].create(operands=operands))


def _lane_zero_addresses(
    lowering: Lowering, plan: Plan, reference: Reference
) -> Iterator[SSAValue]:
    alu, access, layout = lowering.alu, plan.access, plan.addr_layout
    warp = alu.xor(alu.linear(alu.warp_id, layout.columns("warp")), reference.origin)
    for place in gf2.images(layout.columns("issue")):
        padded = byte_offset(alu, alu.xor(warp, place), access.padding, access.element_bits // 8)
        yield alu.in_sgpr(reference.address(alu, 0, padded))


def _permute_addresses(
    lowering: Lowering, load: DirectLoad, firsts: Sequence[int]
) -> list[SSAValue]:
    """Return the `ds_bpermute` address with which lanes swap pointers before each load.

    It is 4 times the id of the lane whose global pointer the current lane needs. The list is empty
    if the buffer's swizzle requires no exchange.
    """
    alu, swizzle = lowering.alu, load.swizzle
    if not any(swizzle.matrix):
        return []
    registers, lanes, warps = (
        [4 * (place // load.run) for place in swizzle.columns(dim)]
        for dim in ("register", "lane", "warp")
    )
    thread = alu.thread_term([step ^ 4 << bit for bit, step in enumerate(lanes)], warps, ())
    return [
        alu.in_vgpr(alu.xor(thread, gf2.apply(registers, first))) for first in gf2.images(firsts)
    ]


def _permute(
    lowering: Lowering, partners: Sequence[SSAValue], values: Sequence[SSAValue]
) -> list[SSAValue]:
    permutes = (
        direct.PermuteOp.create(operands=[partner, value], result_types=[value.type])
        for partner, value in zip(partners, values)
    )
    return [lowering.emit(permute).result for permute in permutes]
