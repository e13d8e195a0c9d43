"""The lowering rules for async copies, TDM copies, and their commits and waits."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import cast

from xdsl.ir import Operation, SSAValue

from gfxlds.analysis.ir.decisions import outstanding
from gfxlds.analysis.triton import copies
from gfxlds.dialects import amdg
from gfxlds.dialects.effects import sides_of
from gfxlds.dialects.gfx1250 import direct, ds, lanes, tdm
from gfxlds.dialects.gfx1250.attributes import vgpr
from gfxlds.dialects.gfx1250.bridge import FromTensorOp
from gfxlds.layout import gf2
from gfxlds.passes.lowering.accesses import issues_of
from gfxlds.passes.lowering.alu import Alu, Word
from gfxlds.passes.lowering.barriers import mbarrier_address
from gfxlds.passes.lowering.context import (
    Lowering,
    byte_offset,
    exec_mask,
    is_selected,
    mask_bits,
    masked_address,
    tensor_registers,
)
from gfxlds.passes.lowering.direct import emit_direct_loads
from gfxlds.selection.plan import Plan, plan_with
from gfxlds.transfer.async_copy import AsyncPlan
from gfxlds.transfer.multicast import Multicast
from gfxlds.transfer.tdm import TdmPlan, plan_tdm


def lower_async(lowering: Lowering, op: Operation) -> bool:
    """Lower an async copy. A lane whose mask is off stores `other` instead, if there is one."""
    assert isinstance(op, copies.AsyncOp)
    if not is_selected(op):
        return False
    async_plan = copies.selected_async(op, lowering.target)
    firsts = async_plan.plan.registers[gf2.log2(async_plan.plan.elements) :]
    masks = mask_bits(lowering, op.mask, firsts)
    emit_copies = emit_direct_loads if async_plan.direct else _emit_copies
    emit_copies(lowering, op, async_plan, masks)
    if (other := copies.fill_value(op)) is not None:
        _store_other(lowering, op, async_plan, other, masks)
    _replace_token(lowering, op)
    return True


def _emit_copies(
    lowering: Lowering, op: copies.AsyncOp, async_plan: AsyncPlan, masks: Sequence[Word]
) -> None:
    alu, plan = lowering.alu, async_plan.plan
    pointers, memdesc = sides_of(op)
    issues = issues_of(lowering, plan, lowering.reference(memdesc))
    idle_bits = [async_plan.copy.idle_bits(level) for level in ("lane", "warp", "block")]
    multicast = _multicast_mask(alu, async_plan.copy.multicast)
    firsts = tensor_registers(lowering, pointers, plan.registers[gf2.log2(plan.elements) :], 2)
    for (address, _), pointer, on in zip(issues, firsts, masks):
        if async_plan.copy.is_load:
            lds, last = masked_address(alu, address, on, idle_bits), multicast
        else:
            lds, last = address, exec_mask(alu, on, *idle_bits)
        for offset in range(0, async_plan.run_bytes, async_plan.instruction_bytes):
            lowering.emit(lanes.ASYNC[async_plan.mnemonic].of(lds, pointer, last, offset))


def _store_other(
    lowering: Lowering,
    op: copies.AsyncOp,
    async_plan: AsyncPlan,
    other: SSAValue,
    masks: Sequence[Word],
) -> None:
    """Emit stores of an async copy's fill value, `other`, for its masked-off lanes.

    Each lane stores to the LDS address of its own element, with any swizzle applied.
    """
    alu, plan = lowering.alu, async_plan.plan
    if async_plan.direct:
        plan = cast(Plan, plan_with(async_plan.copy.access, plan.instruction, plan.registers))
    store = ds.STORES[lowering.target.plain_of("store", async_plan.run_bytes).mnemonic]
    issues = issues_of(lowering, plan, lowering.reference(sides_of(op)[1]))
    data_type = vgpr(plan.instruction.dwords)
    data = lowering.emit(FromTensorOp.of(other, plan.elements, plan.registers, data_type)).results
    for (address, _), run, on in zip(issues, data, masks):
        lowering.emit(store.of(address, (run,), (0,), exec_mask(alu, alu.xor(on, 1))))
    lowering.wait_for_ds()


def lower_wait(lowering: Lowering, op: Operation) -> bool:
    assert isinstance(op, copies.WaitOp)
    is_tdm = isinstance(op, amdg.AsyncTDMWaitOp | amdg.AsyncTDMIntrinsicWaitOp)
    kind = ds.WAITS["tensorcnt" if is_tdm else lowering.target.isa.copy_counter]
    lowering.emit(kind.of(min(max(outstanding(op), 0), lowering.target.max_wait_count)))
    _replace_token(lowering, op)
    return True


def lower_commit(lowering: Lowering, op: Operation) -> bool:
    """Lower an `async_commit_group`, which needs no instruction.

    The hardware counts instructions, not groups, so a group affects only the counts of later waits.
    Some targets get a marker op for LLVM.
    """
    if lowering.target.marks_commits:
        lowering.emit(direct.MarkOp.create())
    _replace_token(lowering, op)
    return True


def _replace_token(lowering: Lowering, op: Operation) -> None:
    if op.results[0].uses:
        token = lowering.place_before(tdm.TokenOp.create(result_types=op.result_types))
        op.results[0].replace_all_uses_with(token.result)


def _multicast_mask(alu: Alu, multicast: Multicast) -> SSAValue | None:
    if not (masks := multicast.masks):
        return None
    return alu.in_sgpr(masks[0] if len(set(masks)) == 1 else alu.choose(masks, alu.workgroup_id()))


def lower_tdm(lowering: Lowering, op: Operation) -> bool:
    """Lower a TDM copy, in which each warp computes its own tile and the tile's LDS address."""
    assert isinstance(op, copies.TdmOp)
    if not is_selected(op):
        return False
    members, barrier = copies.tdm_members(op), copies.signalled_barrier(op)
    signal = lowering.alu.in_sgpr(mbarrier_address(lowering, barrier)) if barrier else None
    kind = tdm.TensorLoadOp if members[0].copy.is_load else tdm.TensorStoreOp
    for tiles in zip_longest(*(_describe_tiles(lowering, member, signal) for member in members)):
        lowering.emit(kind.of([tile for tile in tiles if tile is not None]))
    _replace_token(lowering, op)
    return True


def _describe_tiles(
    lowering: Lowering, member: copies.TdmMember, barrier: SSAValue | None
) -> Iterator[SSAValue]:
    """Emit and yield the `describe_tile` operand of each instruction of a TDM copy.

    The instructions finish in order, so only the last one arrives on the mbarrier `barrier`.
    """
    alu, plan = lowering.alu, plan_tdm(member.copy)
    split, memdesc = plan.split, member.copy.memdesc
    reference = lowering.reference(member.memdesc)

    def of_warp(columns: Sequence[int]) -> Word:
        return alu.linear(lambda: alu.xor(alu.warp_id(), split.first_warp), columns)

    places = [divmod(plan.place(start), memdesc.slot_elements) for start in split.warp]
    origin_offset, origin_partition = reference.split_origin(alu, gf2.log2(memdesc.slot_elements))
    partition = alu.xor(of_warp([partition for partition, _ in places]), origin_partition)
    offset = alu.xor(of_warp([offset for _, offset in places]), origin_offset)

    def start_along(dim: int) -> Word | None:
        if dim == 0 and member.rows:  # a gather or scatter has row indices instead
            return None
        warp = of_warp([plan.start(basis)[dim] for basis in split.warp])
        by_workgroup = [plan.start(basis)[dim] for basis in plan.copy.workgroup_starts]
        return alu.add(warp, alu.linear(alu.workgroup_id, by_workgroup))

    starts = [start_along(dim) for dim in range(len(plan.tile_shape))]
    idle = of_warp([bit & split.idle_bits for bit in gf2.units(len(split.warp))])
    multicast = _multicast_mask(alu, plan.multicast)
    pad = plan.interval_bytes, plan.pad_bytes
    index_bits = plan.copy.rows.index_bits if plan.copy.rows else 0

    issues = gf2.images(split.issue)
    for issue, rows in zip(issues, _row_indices(lowering, member, plan)):
        other_partition, other_offset = divmod(plan.place(issue), memdesc.slot_elements)
        within = alu.xor(offset, other_offset)
        padded = byte_offset(alu, within, memdesc.padding, memdesc.element_bytes)
        lds = reference.address(alu, alu.xor(partition, other_partition), padded)
        start = [0 if at is None else alu.add(at, by) for at, by in zip(starts, plan.start(issue))]
        tile = tdm.DescribeTileOp.of(
            member.descriptor,
            [alu.in_sgpr(index) for index in start],
            alu.in_sgpr(lds),
            plan.tile_shape,
            pad,
            index_bits,
            None if isinstance(idle, int) else idle,
            rows,
            multicast,
            barrier if issue == issues[-1] else None,
        )
        yield lowering.emit(tile).result


def _row_indices(
    lowering: Lowering, member: copies.TdmMember, plan: TdmPlan
) -> Sequence[SSAValue | None]:
    if member.rows is None or plan.copy.rows is None:
        return [None] * plan.count
    rows = plan.tile_shape[0]
    index_type = vgpr(-(-rows * plan.copy.rows.index_bits // 32))
    return lowering.emit(
        FromTensorOp.of(member.rows, rows, plan.split.registers, index_type)
    ).results
