"""TDM copies: each warp works out its own tile, and where in LDS that lies."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from xdsl.ir import Operation, SSAValue

from gfxlds.analysis.triton import copies
from gfxlds.dialects.gfx1250 import tdm
from gfxlds.dialects.gfx1250.bridge import FromTensorOp
from gfxlds.dialects.gfx1250.registers import vgpr
from gfxlds.layout import gf2
from gfxlds.passes.lowering.alu import Word
from gfxlds.passes.lowering.barriers import barrier_address
from gfxlds.passes.lowering.context import Lowering
from gfxlds.passes.lowering.copies import is_selected, multicast_mask, pass_token
from gfxlds.passes.lowering.reference import byte_offset
from gfxlds.transfer.tdm import TdmPlan, plan_tdm


def lower_tdm(lowering: Lowering, op: Operation) -> bool:
    assert isinstance(op, copies.TdmOp)
    if not is_selected(op):
        return False
    members, barrier = copies.tdm_members(op), copies.signalled_barrier(op)
    signal = barrier and lowering.alu.in_sgpr(barrier_address(lowering, barrier))
    kind = tdm.TensorLoadOp if members[0].copy.is_load else tdm.TensorStoreOp
    for tiles in zip_longest(*(_tiles(lowering, member, signal) for member in members)):
        lowering.emit(kind.of([tile for tile in tiles if tile is not None]))
    pass_token(lowering, op)
    return True


def _tiles(
    lowering: Lowering, member: copies.TdmMember, barrier: SSAValue | None
) -> Iterator[SSAValue]:
    """One for each instruction. They complete in order, so only the last signals the barrier."""
    alu, plan = lowering.alu, plan_tdm(member.copy)
    split, memdesc = plan.split, member.copy.memdesc
    reference, offset_bits = lowering.reference(member.memdesc), gf2.log2(memdesc.slot_elements)

    def of_warp(columns: Sequence[int]) -> Word:
        return alu.linear(lambda: alu.xor(alu.warp_id(), split.first_warp), columns)

    places = [divmod(plan.place(start), memdesc.slot_elements) for start in split.warp]
    origin_offset, origin_partition = reference.split_origin(alu, offset_bits)
    partition = alu.xor(of_warp([each for each, _ in places]), origin_partition)
    offset = alu.xor(of_warp([each for _, each in places]), origin_offset)
    starts = [
        alu.add(
            of_warp([plan.start(each)[dim] for each in split.warp]),
            alu.linear(alu.workgroup_id, [plan.start(n)[dim] for n in plan.copy.workgroup_starts]),
        )
        if dim or not member.rows
        else None
        for dim in range(len(plan.tile_shape))
    ]
    idle = of_warp([bit & split.idle_bits for bit in gf2.units(len(split.warp))])
    multicast = multicast_mask(alu, plan.multicast)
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
            [alu.in_sgpr(each) for each in start],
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
    each = vgpr(-(-rows * plan.copy.rows.index_bits // 32))
    return lowering.emit(FromTensorOp.of(member.rows, rows, plan.split.registers, each)).results
