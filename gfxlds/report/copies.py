"""The rows of copies, mbarrier ops, indexed accesses and 4-bit loads."""

from __future__ import annotations

from dataclasses import replace

from xdsl.ir import Operation

from gfxlds.analysis import choices, copies
from gfxlds.analysis.choices import why_not_analysed
from gfxlds.analysis.first_iteration import FirstIteration
from gfxlds.analysis.routes import pointees_of
from gfxlds.cost.model import price
from gfxlds.cost.traffic import Traffic
from gfxlds.dialects import amdg
from gfxlds.dialects.types import MemDescType
from gfxlds.layout import gf2, tiling
from gfxlds.report.pricing import Priced, bare_row
from gfxlds.report.records import AccessRow, CopyRow
from gfxlds.target import Target
from gfxlds.transfer.lanes import AsyncPlan
from gfxlds.transfer.tdm import TdmPlan, plan_tdm

_TDM = "TDM reaches LDS without lanes, in an order that is not documented"
_INDEXED = "its addresses depend on indices that are known only at run time"
_POLLING = "it polls the mbarrier for as long as it must"
_ARRIVING = "all lanes update one mbarrier, at a rate that is not documented"


def priced(op: Operation, first: FirstIteration, target: Target) -> Priced | None:
    """For an op whose lanes have addresses that follow from its types."""
    if choices.ISSUES not in op.attributes or why_not_analysed(op):
        return None
    if isinstance(op, amdg.LocalLoadPackedTransposedOp):
        plan = copies.selected_repack(op, target)
        return Priced.of(op, [plan], 1, pointees_of(op.src, first), target)
    if isinstance(op, copies.AsyncOp):
        chosen = copies.selected_async(op, target)
        instruction = replace(chosen.plan.instruction, bytes=chosen.instruction_bytes)
        plan = replace(chosen.plan, instruction=instruction)
        rounds = chosen.count // chosen.plan.count
        return Priced.of(op, [plan], rounds, pointees_of(copies.async_sides(op)[1], first), target)
    return None


def with_global_side(op: Operation, row: AccessRow, target: Target) -> AccessRow:
    """A priced row, with what an async copy adds to it."""
    if not isinstance(op, copies.AsyncOp):
        return row
    chosen = copies.selected_async(op, target)
    row = replace(row, copies=(_async_row(chosen, target),), data_vgprs=0)
    if copies.fill_value(op) is None:
        return row
    # `instructions` lists the DS instructions wherever there are any.
    stores = {f"ds_store_b{8 * chosen.run_bytes}": chosen.count}
    note = "each lane either copies or stores `other`, which costs the same"
    return replace(
        row,
        instructions=stores,
        data_vgprs=chosen.plan.data_vgprs,
        assumptions=(*row.assumptions, note),
    )


def unpriced_row(op: Operation, first: FirstIteration, target: Target) -> AccessRow | None:
    if choices.ISSUES not in op.attributes:
        return None
    choice = choices.recorded(op)
    memdescs = [each for each in op.operands if isinstance(each.type, MemDescType)]
    pointees = [pointee for memdesc in memdescs for pointee in pointees_of(memdesc, first)]
    row = replace(bare_row(op, pointees), instructions={choice.mnemonic: choice.count})
    if reason := why_not_analysed(op):
        return replace(row, not_analysed=reason)
    if isinstance(op, copies.TdmOp):
        sides = (_tdm_row(plan_tdm(member.copy), target) for member in copies.tdm_members(op))
        return replace(row, copies=tuple(sides), not_analysed=_TDM)
    if isinstance(op, amdg.InitBarrierOp):
        lanes = [[[pointees[0].view.bases_bytes[0]] * target.lanes]]
        cost = price(Traffic.at(target.by_mnemonic[choice.mnemonic], lanes), target)
        cycles = cost.cycles
        return replace(
            row, bank_cycles=cost.bank_cycles, cycles=cycles, ideal_cycles=1, worst_cycles=cycles
        )
    if isinstance(op, copies.IndexedOp):
        return replace(row, not_analysed=_INDEXED)
    return replace(row, not_analysed=_POLLING if isinstance(op, amdg.WaitBarrierOp) else _ARRIVING)


def _tdm_row(plan: TdmPlan, target: Target) -> CopyRow:
    multicast = plan.multicast
    return CopyRow(
        kind=f"tdm_{plan.copy.kind}",
        instructions={plan.copy.mnemonic: plan.count},
        bytes=plan.moved_bytes,
        row_bytes=plan.row_bytes,
        cache_line_use=plan.cache_line_use(target),
        tile_shape=plan.tile_shape,
        warps=plan.active_warps,
        workgroup_shape=plan.workgroup_shape,
        multicast_masks=multicast.masks,
        multicast_saved_bytes=multicast.saved_bytes(plan.moved_bytes),
    )


def _async_row(chosen: AsyncPlan, target: Target) -> CopyRow:
    copy, multicast = chosen.copy, chosen.copy.multicast
    pointers, size = copy.pointers, copy.memdesc.element_bytes
    registers = [gf2.apply(pointers.columns("register"), r) for r in chosen.plan.registers]
    run = registers[: gf2.log2(chosen.plan.elements)]
    tile = gf2.Span([*run, *pointers.columns("lane")])
    step, row_bytes = (run or pointers.columns("lane"))[0], size
    # A row ends with its dimension, which is where a step moves along another.
    along = [bool(each) for each in pointers.unpack(step)]
    while step in tile and step and [bool(each) for each in pointers.unpack(step)] == along:
        step, row_bytes = 2 * step, 2 * row_bytes
    own = [c for name in ("register", "lane", "warp") for c in pointers.columns(name)]
    moved_bytes, idle = size << gf2.rank(own), copy.idle_bits("warp")

    def shape_of(columns: list[int]) -> tiling.Shape:
        return tuple(1 << mask.bit_count() for mask in pointers.unpack(gf2.support(columns)))

    return CopyRow(
        kind="async_load" if copy.is_load else "async_store",
        instructions={chosen.mnemonic: chosen.count},
        bytes=moved_bytes,
        row_bytes=row_bytes,
        cache_line_use=min(row_bytes / target.cache_line_bytes, 1.0),
        tile_shape=shape_of([*run, *pointers.columns("lane")]),
        warps=tuple(warp for warp in range(pointers.in_size("warp")) if not warp & idle),
        workgroup_shape=shape_of(own),
        multicast_masks=multicast.masks,
        multicast_saved_bytes=multicast.saved_bytes(moved_bytes),
    )
