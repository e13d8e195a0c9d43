"""Gathers, scatters and atomics in LDS: one address, and one instruction, for each element."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from xdsl.dialects.builtin import i32
from xdsl.ir import Attribute, Operation, SSAValue

from gfxlds.analysis.ir import offsets
from gfxlds.analysis.ir.points_to import memdesc_of
from gfxlds.analysis.triton import copies
from gfxlds.dialects import ttg
from gfxlds.dialects.attributes import integer_attr
from gfxlds.dialects.gfx1250 import ds, lanes
from gfxlds.dialects.gfx1250.bridge import ReserveOp, ToTensorOp
from gfxlds.dialects.types import with_element
from gfxlds.layout import gf2
from gfxlds.passes.lowering.alu import Word
from gfxlds.passes.lowering.context import Lowering
from gfxlds.passes.lowering.copies import is_selected
from gfxlds.passes.lowering.masks import exec_mask, held, mask_bits
from gfxlds.passes.lowering.reference import byte_offset
from gfxlds.transfer.indexed import IndexedPlan


def lower_indexed(lowering: Lowering, op: Operation) -> bool:
    assert isinstance(op, copies.IndexedOp)
    if not is_selected(op):
        return False
    alu, plan = lowering.alu, copies.indexed_plan(op)
    mnemonic = copies.indexed_mnemonic(op, lowering.target)
    addresses = list(_addresses(lowering, op, plan))
    if isinstance(op, ttg.LocalGatherOp):
        loads = [ds.LOADS[mnemonic].of(alu.in_vgpr(address), (0,)) for address in addresses]
        found = [lowering.emit(load).result for load in loads]
    else:
        dwords = -(-memdesc_of(op.dst).element_bytes // 4)
        values = held(lowering, op.values, plan.registers, dwords)
        if isinstance(op, ttg.LocalAtomicScatterRMWOp):
            found = _update(lowering, op, plan, mnemonic, addresses, values)
        else:
            found = []
            for address, value in zip(addresses, values):
                lowering.emit(ds.STORES[mnemonic].of(alu.in_vgpr(address), (value,), (0,)))
    lowering.wait_for_ds()
    if found:
        joined = lowering.emit(ToTensorOp.of(found, 1, plan.sources, op.results[0].type))
        op.results[0].replace_all_uses_with(joined.result)
    return True


def _addresses(lowering: Lowering, op: copies.IndexedOp, plan: IndexedPlan) -> Iterator[Word]:
    alu, access, memdesc = lowering.alu, plan.access, memdesc_of(op.operands[0])
    reference = lowering.reference(op.operands[0])
    mask = op.mask if isinstance(op, ttg.LocalAtomicScatterRMWOp) else None
    bounded = lanes.BoundedOp.create(
        operands=[op.indices] if mask is None else [op.indices, mask],
        result_types=[with_element(op.indices.type, i32)],
        properties={"bound": integer_attr(memdesc.shape[op.axis.value.data], i32)},
    )
    thread = alu.thread_term(*map(access.cvt.columns, ("lane", "warp", "block")))
    thread = alu.xor(thread, reference.origin)
    indices = held(lowering, lowering.emit(bounded).result, plan.registers)
    for register, index in zip(gf2.images(plan.registers), indices):
        fixed = alu.xor(thread, gf2.apply(access.cvt.columns("register"), register))
        offset = alu.xor(fixed, alu.linear(lambda index=index: index, plan.index_places))
        padded = byte_offset(alu, offset, memdesc.padding, memdesc.element_bytes)
        yield reference.address(alu, 0, padded)


def _update(
    lowering: Lowering,
    op: ttg.LocalAtomicScatterRMWOp,
    plan: IndexedPlan,
    mnemonic: str,
    addresses: Sequence[Word],
    values: Sequence[SSAValue],
) -> list[SSAValue]:
    """Of the threads that hold one element only the first updates it, and its old value counts."""
    alu, element = lowering.alu, str(op.values.type.element_type)
    if element not in lanes.ELEMENT.attributes:
        element = f"i{8 * memdesc_of(op.dst).element_bytes}"
    if scratch_bytes := offsets.recorded_size_bytes(op):
        lowering.emit(ReserveOp.of(sum(offsets.offsets_of(op)), scratch_bytes))
    properties: dict[str, Attribute] = {
        "operation": op.atomic_rmw_op,
        "element": lanes.ELEMENT.attributes[element],
    }
    found = list[SSAValue]()
    for address, value, on in zip(addresses, values, mask_bits(lowering, op.mask, plan.registers)):
        operands = [alu.in_vgpr(address), value, exec_mask(alu, on, *plan.idle_bits)]
        atomic = lanes.ATOMICS[mnemonic].create(
            operands=[each for each in operands if each is not None],
            result_types=[value.type] * ("_rtn_" in mnemonic),
            properties=dict(properties),
        )
        found += lowering.emit(atomic).results
    return found
