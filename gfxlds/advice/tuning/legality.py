"""Whether Triton 3.9.0 compiles a new layout, and the kernel still means what it did."""

from __future__ import annotations

from dataclasses import replace

from xdsl.ir import SSAValue

from gfxlds.advice.tuning.buffer_classes import Retyping
from gfxlds.advice.tuning.dot_classes import Tiling
from gfxlds.advice.tuning.priced_plans import async_copy_of
from gfxlds.advice.tuning.search_space import SearchSpace, Transfer
from gfxlds.analysis.ir.points_to import memdesc_of
from gfxlds.analysis.triton import copies
from gfxlds.dialects import ttg
from gfxlds.dialects.common import num_warps
from gfxlds.dialects.effects import Mechanism
from gfxlds.dialects.types import MemDescType
from gfxlds.layout import gf2
from gfxlds.layout.memdesc import MemDesc
from gfxlds.layout.shared import can_transpose_subslice
from gfxlds.target import Target
from gfxlds.transfer import first_error
from gfxlds.transfer.async_copy import async_problems, plan_async
from gfxlds.transfer.tdm import TdmCopy, plan_tdm
from gfxlds.transfer.tdm_checks import tdm_problems


def is_legal_retyping(space: SearchSpace, retyping: Retyping, target: Target) -> bool:
    """Raises LayoutError where the encoding does not fit some view at all."""
    buffers = retyping.buffers
    views: dict[MemDesc, SSAValue] = {
        retyping.memdesc(value): value
        for value in buffers.tied.leaders
        if isinstance(value.type, MemDescType)
    }
    tdm = {(m.copy, m.memdesc, bool(copies.signalled_barrier(op))) for op, m in buffers.tdm}
    copying = (
        transfer
        for transfer in space.transfers[buffers]
        if transfer.event.mechanism is Mechanism.ASYNC
    )
    return (
        all(_is_sound(new, memdesc_of(value)) for new, value in views.items())
        and all(_takes_view(op, retyping) for op in buffers.tied.ops if isinstance(op, ttg.ViewOp))
        and all(
            _serves_tdm(space, copy, retyping.memdesc(memdesc), signals)
            for copy, memdesc, signals in tdm
        )
        and all(_serves_async(space, s, retyping.memdesc(s.memdesc), target) for s in copying)
    )


def is_legal_tiling(tiling: Tiling, target: Target) -> bool:
    """No warp may repeat another's work, nor need more registers than it can have."""
    old, dot_ops = tiling.dots.original, tiling.dots.dot_ops
    warps_per_simd = target.warps_per_simd(num_warps(dot_ops[0]))
    return all(tiling.vgprs(dot.d) <= old.vgprs(dot.d) for dot in dot_ops) and (
        tiling.dot_vgprs <= max(old.dot_vgprs, target.vgprs // warps_per_simd)
    )


def _is_sound(new: MemDesc, old: MemDesc) -> bool:
    """Triton sizes some partitioned buffers too small. Long intervals space slots unevenly."""
    return (
        new.layout.bases("block") == old.layout.bases("block")
        and (new.shape != new.alloc_shape or new.buffer_bytes >= new.needed_bytes)
        and all(interval <= new.slot_elements for interval, _ in new.padding)
        and not new.pads_across_workgroups
    )


def _takes_view(op: ttg.ViewOp, retyping: Retyping) -> bool:
    source = retyping.memdesc(op.src)
    encoding = source.encoding
    if isinstance(op, ttg.MemDescTransOp):
        return not source.is_subslice or can_transpose_subslice(encoding)
    if isinstance(op, ttg.MemDescSubsliceOp):
        return (
            not (source.padding and len(source.shape) > encoding.rank)
            and (source.partitions == 1 or source.layout.is_injective())
            and _cuts_cleanly(retyping.memdesc(op.result))
        )
    return True


def _cuts_cleanly(memdesc: MemDesc) -> bool:
    """From one subslice to another, Triton can flip only one bit of the offset."""
    rank = memdesc.encoding.rank
    places = (
        memdesc.place_of([step * (other == dim) for other in range(rank)]) or 0
        for dim, (size, whole) in enumerate(zip(memdesc.shape[-rank:], memdesc.tile_shape))
        for step in gf2.units(gf2.log2(whole // size), gf2.log2(size))
    )
    return all((place % memdesc.slot_elements).bit_count() <= 1 for place in places)


def _serves_tdm(space: SearchSpace, old: TdmCopy, memdesc: MemDesc, signals: bool) -> bool:
    """Waits and barriers must still count the same instructions and arrivals."""
    new = replace(old, memdesc=memdesc)
    if first_error(tdm_problems(new)):
        return False
    if first_error(tdm_problems(old)):
        return True
    before, after = plan_tdm(old), plan_tdm(new)
    is_counted = signals or space.counts_tdm_instructions
    # One copy's arrival also vouches for the earlier copies of the same warp.
    return (not is_counted or after.count == before.count) and (
        not space.has_tdm_barriers or after.active_warps == before.active_warps
    )


def _serves_async(space: SearchSpace, transfer: Transfer, memdesc: MemDesc, target: Target) -> bool:
    """A narrower copy would cost on the global side, which the model does not see."""
    old, new = (async_copy_of(transfer, each) for each in (memdesc_of(transfer.memdesc), memdesc))
    if first_error(async_problems(new, target)):
        return False
    if first_error(async_problems(old, target)):
        return True
    before, after = plan_async(old, target).count, plan_async(new, target).count
    return after == before if space.counts_async_instructions else after <= before
