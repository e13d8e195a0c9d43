"""The lowering rules for views, loads, stores, conversions, gathers, scatters and atomics."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from xdsl.dialects.builtin import i32
from xdsl.ir import Attribute, Operation, SSAValue

from gfxlds.analysis.ir.decisions import NOT_ANALYSED, is_folded, offsets_of, recorded_size_bytes
from gfxlds.analysis.ir.memdesc import allocated_bytes, buffer_offsets, memdesc_of, subslice_start
from gfxlds.analysis.triton import copies
from gfxlds.analysis.triton.events import LdsEvent
from gfxlds.dialects import amdg, ttg
from gfxlds.dialects.attributes import IntegerAttr
from gfxlds.dialects.gfx1250 import ds, lanes
from gfxlds.dialects.gfx1250.attributes import vgpr
from gfxlds.dialects.gfx1250.bridge import FromTensorOp, ReserveOp
from gfxlds.dialects.types import with_element
from gfxlds.layout import gf2
from gfxlds.layout.linear import LinearLayout
from gfxlds.passes.lowering.alu import Word
from gfxlds.passes.lowering.context import (
    Lowering,
    Reference,
    byte_offset,
    exec_mask,
    is_selected,
    mask_bits,
    tensor_registers,
)
from gfxlds.selection.addressing import split_addresses
from gfxlds.selection.plan import Plan, thread_bits
from gfxlds.transfer.indexed import IndexedPlan

_Issue = tuple[SSAValue, tuple[int, ...]]
"""The address register and the offset fields of one DS instruction."""


def lower_index(lowering: Lowering, op: Operation) -> None:
    ring, slot = op.operands
    moved = lowering.reference(ring).advanced(lowering.alu, memdesc_of(ring), lowering.word(slot))
    lowering.references[op.results[0]] = moved


def lower_subslice(lowering: Lowering, op: Operation) -> None:
    source = op.operands[0]
    slots, place = subslice_start(op)
    moved = lowering.reference(source).advanced(lowering.alu, memdesc_of(source), slots)
    lowering.references[op.results[0]] = moved.sliced(lowering.alu, place)


def lower_trans_or_reshape(lowering: Lowering, op: Operation) -> None:
    """Lower a memdesc transpose or reshape, which needs no instructions.

    The result keeps the operand's base addresses, since its encoding already says where each
    element lies.
    """
    lowering.references[op.results[0]] = lowering.reference(op.operands[0])


def lower_reinterpret(lowering: Lowering, op: Operation) -> None:
    source = op.operands[0]
    rebased = lowering.reference(source).rebased(lowering.alu, memdesc_of(source))
    lowering.references[op.results[0]] = rebased


def lower_dealloc(lowering: Lowering, op: Operation) -> None:
    """Emit nothing: a dealloc only ends a lifetime, which allocation has already used."""


def lower_alloc(lowering: Lowering, op: Operation) -> bool:
    lowering.require_allocation()
    if NOT_ANALYSED in op.attributes:
        return False
    starts = buffer_offsets(op)
    if not is_folded(op):
        for start in starts:
            lowering.emit(ReserveOp.of(start, allocated_bytes(op)))
    lowering.references[op.results[0]] = Reference(tuple(map(lowering.in_frame, starts)))
    lower_access(lowering, op)
    return True


def lower_access(lowering: Lowering, op: Operation) -> bool:
    """Lower a load or store to its address registers, its DS instructions and a wait."""
    for event in _selected_events(lowering, op):
        assert event.memdesc is not None
        plan = event.plan
        issues = issues_of(lowering, plan, lowering.reference(event.memdesc))
        if plan.access.direction == "store":
            _emit_stores(lowering, plan, issues, _stored_registers(lowering, plan, plan.registers))
        else:
            assert event.tensor is not None
            loaded = _emit_loads(lowering, plan, issues)
            lowering.replace_tensor(event.tensor, loaded, plan.elements, plan.sources())
    return NOT_ANALYSED not in op.attributes


def lower_repack(lowering: Lowering, op: Operation) -> bool:
    """Lower the transposed load that repacks 4-bit numbers."""
    assert isinstance(op, amdg.LocalLoadPackedTransposedOp)
    if not is_selected(op):
        return False
    plan = copies.selected_repack(op, lowering.target)
    loaded = _emit_loads(lowering, plan, issues_of(lowering, plan, lowering.reference(op.src)))
    lowering.replace_tensor(op.result, loaded, plan.elements, plan.registers)
    return True


def lower_conversion(lowering: Lowering, op: Operation) -> bool:
    """Lower a `convert_layout` that goes through LDS scratch.

    Each round stores part of the tensor, passes a barrier, and loads that part in the new layout.
    """
    if not (events := _selected_events(lowering, op)):
        return False
    lowering.require_allocation()
    store, load = events
    staging = store.staging
    assert staging is not None
    start = sum(offsets_of(op))
    lowering.emit(ReserveOp.of(start, staging.size_bytes))
    scratch = Reference((lowering.in_frame(start),))
    store_issues = issues_of(lowering, store.plan, scratch)
    load_issues = issues_of(lowering, load.plan, scratch)

    within, rounds = (staging.stored_from.columns(dim) for dim in ("register", "round"))
    registers = [*(gf2.apply(within, register) for register in store.plan.registers), *rounds]
    data = _stored_registers(lowering, store.plan, registers)
    loaded: list[SSAValue] = []
    for step in store.steps:
        if step is None:
            lowering.emit(ds.BarrierOp.create())
        elif step is store.scratch:
            _emit_stores(lowering, store.plan, store_issues, data)
        else:
            loaded += _emit_loads(lowering, load.plan, load_issues)
    numbering = (*load.plan.sources(), *gf2.units(len(rounds), len(load.plan.registers)))
    sources = [gf2.apply(numbering, basis) for basis in staging.loaded_from.columns("register")]
    lowering.replace_tensor(op.results[0], loaded, load.plan.elements, sources)
    return True


def issues_of(lowering: Lowering, plan: Plan, reference: Reference) -> list[_Issue]:
    """Emit an access's address arithmetic, and return each instruction's address operands.

    They are an address register and the immediate offset fields.
    """
    alu, access = lowering.alu, plan.access
    known_origin = reference.origin if isinstance(reference.origin, int) else None
    addressing = split_addresses(plan, known_origin)

    def thread(layout: LinearLayout) -> int | SSAValue:
        return alu.thread_term(*(layout.columns(dim) for dim in ("lane", "warp", "block")))

    outs = plan.addr_layout.outs
    offset_layout = plan.addr_layout.with_outs(outs[:1])
    offset = thread(offset_layout)
    partition = thread(plan.addr_layout.with_outs(outs[1:]))
    may_set = thread_bits(offset_layout)
    origin_offset, origin_partition = 0, 0
    if known_origin is None:
        origin_offset, origin_partition = reference.split_origin(alu, access.offset_bits)
        may_set = -1

    addresses: list[SSAValue] = []
    for register in addressing.registers:
        flip_offset, flip_partition = access.split(register.flip)
        elements = alu.xor(alu.xor(offset, flip_offset), origin_offset)
        padded = byte_offset(alu, elements, access.padding, access.element_bits // 8, may_set)
        chosen = alu.xor(alu.xor(partition, flip_partition), origin_partition)
        addresses.append(alu.in_vgpr(reference.address(alu, chosen, padded, register.extra_bytes)))
    unit = plan.instruction.offset_unit_bytes
    return [
        (addresses[index], tuple([field // unit for field in fields]))
        for index, fields in addressing.issues
    ]


def _selected_events(lowering: Lowering, op: Operation) -> list[LdsEvent]:
    """Return the LDS accesses of an op, or [] if no instruction could be selected for it."""
    return [] if NOT_ANALYSED in op.attributes else lowering.kernel.events_of(op)


def _stored_registers(
    lowering: Lowering, plan: Plan, registers: Sequence[int]
) -> Iterator[SSAValue]:
    """Split the tensor being stored into data operands, one for each address of each DS store."""
    elements = plan.elements // plan.instruction.addresses
    tensor = lowering.op.operands[0]  # the event's tensor may have been replaced by now
    split = FromTensorOp.of(tensor, elements, registers, vgpr(plan.instruction.dwords))
    return iter(lowering.emit(split).results)


def _emit_stores(
    lowering: Lowering, plan: Plan, issues: list[_Issue], data: Iterator[SSAValue]
) -> None:
    kind = ds.STORES[plan.instruction.mnemonic]
    for address, fields in issues:
        lowering.emit(kind.of(address, tuple([next(data) for _ in fields]), fields))
    lowering.wait_for_ds()


def _emit_loads(lowering: Lowering, plan: Plan, issues: list[_Issue]) -> list[SSAValue]:
    kind = ds.LOADS[plan.instruction.mnemonic]
    loaded = [lowering.emit(kind.of(address, fields)).results[0] for address, fields in issues]
    lowering.wait_for_ds()
    return list(loaded)


def lower_indexed(lowering: Lowering, op: Operation) -> bool:
    """Lower a gather, scatter or atomic to one address and one instruction for each element."""
    assert isinstance(op, copies.IndexedOp)
    if not is_selected(op):
        return False
    alu, plan = lowering.alu, copies.indexed_plan(op)
    mnemonic = copies.indexed_mnemonic(op, lowering.target)
    addresses = list(_element_addresses(lowering, op, plan))
    if isinstance(op, ttg.LocalGatherOp):
        loads = [ds.LOADS[mnemonic].of(alu.in_vgpr(address), (0,)) for address in addresses]
        results: list[SSAValue] = [lowering.emit(load).result for load in loads]
    else:
        dwords = -(-memdesc_of(op.dst).element_bytes // 4)
        values = tensor_registers(lowering, op.values, plan.registers, dwords)
        if isinstance(op, ttg.LocalAtomicScatterRMWOp):
            results = _emit_atomics(lowering, op, plan, mnemonic, addresses, values)
        else:
            results = []
            for address, value in zip(addresses, values):
                lowering.emit(ds.STORES[mnemonic].of(alu.in_vgpr(address), (value,), (0,)))
    lowering.wait_for_ds()
    if results:
        lowering.replace_tensor(op.results[0], results, 1, plan.sources)
    return True


def _element_addresses(
    lowering: Lowering, op: copies.IndexedOp, plan: IndexedPlan
) -> Iterator[Word]:
    alu, access, memdesc = lowering.alu, plan.access, memdesc_of(op.operands[0])
    reference = lowering.reference(op.operands[0])
    mask = op.mask if isinstance(op, ttg.LocalAtomicScatterRMWOp) else None
    bounded = lanes.BoundedOp.create(
        operands=[op.indices] if mask is None else [op.indices, mask],
        result_types=[with_element(op.indices.type, i32)],
        properties={"bound": IntegerAttr(memdesc.shape[op.axis.value.data], i32)},
    )
    thread = alu.thread_term(*map(access.cvt.columns, ("lane", "warp", "block")))
    thread = alu.xor(thread, reference.origin)
    indices = tensor_registers(lowering, lowering.emit(bounded).result, plan.registers)
    for register, index in zip(gf2.images(plan.registers), indices):
        fixed = alu.xor(thread, gf2.apply(access.cvt.columns("register"), register))
        offset = alu.xor(fixed, alu.linear(lambda index=index: index, plan.index_places))
        padded = byte_offset(alu, offset, memdesc.padding, memdesc.element_bytes)
        yield reference.address(alu, 0, padded)


def _emit_atomics(
    lowering: Lowering,
    op: ttg.LocalAtomicScatterRMWOp,
    plan: IndexedPlan,
    mnemonic: str,
    addresses: Sequence[Word],
    values: Sequence[SSAValue],
) -> list[SSAValue]:
    """Emit one LDS atomic for each element that a thread holds, and return the old values.

    If several threads hold the same element, only the first performs the atomic.
    """
    alu, element = lowering.alu, str(op.values.type.element_type)
    if element not in lanes.ELEMENT.attributes:
        element = f"i{8 * memdesc_of(op.dst).element_bytes}"
    if scratch_bytes := recorded_size_bytes(op):
        lowering.emit(ReserveOp.of(sum(offsets_of(op)), scratch_bytes))
    properties: dict[str, Attribute] = {
        "operation": op.atomic_rmw_op,
        "element": lanes.ELEMENT.attributes[element],
    }
    old_values = list[SSAValue]()
    for address, value, on in zip(addresses, values, mask_bits(lowering, op.mask, plan.registers)):
        operands = [alu.in_vgpr(address), value, exec_mask(alu, on, *plan.idle_bits)]
        atomic = lanes.ATOMICS[mnemonic].create(
            operands=[operand for operand in operands if operand is not None],
            result_types=[value.type] if "_rtn_" in mnemonic else [],
            properties=dict(properties),
        )
        old_values += lowering.emit(atomic).results
    return old_values
