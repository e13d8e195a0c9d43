"""Loads and stores: address registers, DS instructions, and a wait."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from xdsl.ir import Operation, SSAValue

from gfxlds.analysis.ir import offsets
from gfxlds.analysis.ir.choices import NOT_ANALYSED
from gfxlds.analysis.ir.points_to import allocated_bytes, buffer_offsets
from gfxlds.analysis.triton.events import LdsEvent
from gfxlds.dialects.gfx1250 import ds
from gfxlds.dialects.gfx1250.bridge import FromTensorOp, ReserveOp, ToTensorOp
from gfxlds.dialects.gfx1250.registers import vgpr
from gfxlds.layout import gf2
from gfxlds.layout.linear import LinearLayout
from gfxlds.passes.lowering.context import Lowering
from gfxlds.passes.lowering.reference import Reference, byte_offset
from gfxlds.selection.addressing import split_addresses
from gfxlds.selection.plan import Plan, thread_bits

_Issue = tuple[SSAValue, tuple[int, ...]]
"""An address register and the offset fields."""


def lower_alloc(lowering: Lowering, op: Operation) -> bool:
    lowering.require_allocation()
    if NOT_ANALYSED in op.attributes:
        return False
    starts = buffer_offsets(op)
    if not offsets.is_folded(op):
        for start in starts:
            lowering.emit(ReserveOp.of(start, allocated_bytes(op)))
    lowering.references[op.results[0]] = Reference(tuple(map(lowering.in_frame, starts)))
    lower_access(lowering, op)
    return True


def lower_access(lowering: Lowering, op: Operation) -> bool:
    for each in _selected(lowering, op):
        assert each.memdesc is not None
        plan = each.plan
        issues = issues_of(lowering, plan, lowering.reference(each.memdesc))
        if plan.access.direction == "store":
            _store(lowering, plan, issues, _split(lowering, each, plan, plan.registers))
        else:
            _join(lowering, each, plan, emit_loads(lowering, plan, issues), plan.sources())
    return NOT_ANALYSED not in op.attributes


def lower_conversion(lowering: Lowering, op: Operation) -> bool:
    """Round by round: all warps store a piece of the tensor, meet, and load it back."""
    if not (both := _selected(lowering, op)):
        return False
    lowering.require_allocation()
    (store, load), staging = both, both[0].staging
    assert staging is not None
    store_plan, load_plan = store.plan, load.plan
    start = sum(offsets.offsets_of(op))
    lowering.emit(ReserveOp.of(start, staging.size_bytes))
    scratch = Reference((lowering.in_frame(start),))
    store_issues, load_issues = (issues_of(lowering, p, scratch) for p in (store_plan, load_plan))

    within, rounds = (staging.stored_from.columns(dim) for dim in ("register", "round"))
    registers = [*(gf2.apply(within, register) for register in store_plan.registers), *rounds]
    data = _split(lowering, store, store_plan, registers)
    loaded: list[SSAValue] = []
    for step in store.steps:
        if step is None:
            lowering.emit(ds.BarrierOp.create())
        elif step is store.scratch:
            _store(lowering, store_plan, store_issues, data)
        else:
            loaded += emit_loads(lowering, load_plan, load_issues)
    numbering = (*load_plan.sources(), *gf2.units(len(rounds), len(load_plan.registers)))
    sources = [gf2.apply(numbering, each) for each in staging.loaded_from.columns("register")]
    _join(lowering, load, load_plan, loaded, sources)
    return True


def issues_of(lowering: Lowering, plan: Plan, reference: Reference) -> list[_Issue]:
    """Compute the plan's address registers, and pair each instruction with its own."""
    alu, access = lowering.alu, plan.access
    known_origin = reference.origin if isinstance(reference.origin, int) else None
    addressing = split_addresses(plan, known_origin)

    def thread(layout: LinearLayout) -> int | SSAValue:
        return alu.thread_term(*(layout.columns(dim) for dim in ("lane", "warp", "block")))

    outs = plan.addr_layout.outs
    offset_layout = plan.addr_layout.with_outs(outs[:1])
    offset, partition = thread(offset_layout), thread(plan.addr_layout.with_outs(outs[1:]))
    may_set = thread_bits(offset_layout)
    origin_offset, origin_partition = 0, 0
    if known_origin is None:
        origin_offset, origin_partition = reference.split_origin(alu, access.offset_bits)
        may_set = -1

    held: list[SSAValue] = []
    for register in addressing.registers:
        flip_offset, flip_partition = access.split(register.flip)
        elements = alu.xor(alu.xor(offset, flip_offset), origin_offset)
        padded = byte_offset(alu, elements, access.padding, access.element_bits // 8, may_set)
        chosen = alu.xor(alu.xor(partition, flip_partition), origin_partition)
        held.append(alu.in_vgpr(reference.address(alu, chosen, padded, register.extra_bytes)))
    unit = plan.instruction.offset_unit_bytes
    return [(held[r], tuple([each // unit for each in fields])) for r, fields in addressing.issues]


def _selected(lowering: Lowering, op: Operation) -> list[LdsEvent]:
    """None where selection gave up."""
    return [] if NOT_ANALYSED in op.attributes else lowering.kernel.events_of(op)


def _split(
    lowering: Lowering, event: LdsEvent, plan: Plan, registers: Sequence[int]
) -> Iterator[SSAValue]:
    each = plan.elements // plan.instruction.addresses
    tensor = event.op.operands[0]  # the event's may be a load's result, and replaced by now
    split = FromTensorOp.of(tensor, each, registers, vgpr(plan.instruction.dwords))
    return iter(lowering.emit(split).results)


def _join(
    lowering: Lowering, event: LdsEvent, plan: Plan, loaded: list[SSAValue], sources: Sequence[int]
) -> None:
    assert event.tensor is not None
    joined = lowering.emit(ToTensorOp.of(loaded, plan.elements, sources, event.tensor.type))
    event.tensor.replace_all_uses_with(joined.results[0])


def _store(lowering: Lowering, plan: Plan, issues: list[_Issue], data: Iterator[SSAValue]) -> None:
    kind = ds.STORES[plan.instruction.mnemonic]
    for address, fields in issues:
        lowering.emit(kind.of(address, tuple([next(data) for _ in fields]), fields))
    lowering.wait_for_ds()


def emit_loads(lowering: Lowering, plan: Plan, issues: list[_Issue]) -> list[SSAValue]:
    kind = ds.LOADS[plan.instruction.mnemonic]
    loaded = [lowering.emit(kind.of(address, fields)).results[0] for address, fields in issues]
    lowering.wait_for_ds()
    return list(loaded)
