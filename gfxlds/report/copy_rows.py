"""The global side of TDM and asynchronous copies."""

from __future__ import annotations

from gfxlds.layout import gf2, tiling
from gfxlds.report.records import CopyRow
from gfxlds.target import Target
from gfxlds.transfer.lanes import AsyncPlan
from gfxlds.transfer.tdm import TdmPlan


def tdm_row(plan: TdmPlan, target: Target) -> CopyRow:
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


def async_row(chosen: AsyncPlan, target: Target) -> CopyRow:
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
