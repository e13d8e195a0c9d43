"""Checks that Triton compiles a new layout, and that the kernel keeps its meaning."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from gfxlds.advice.tuning.buffer_classes import Retyping
from gfxlds.advice.tuning.dot_classes import Tiling, encoding_of, shape_of
from gfxlds.advice.tuning.encoding_classes import EncodingClass
from gfxlds.advice.tuning.priced_plans import async_copy_of
from gfxlds.advice.tuning.search_space import SearchSpace, TensorTransfer
from gfxlds.analysis.ir.memdesc import memdesc_of
from gfxlds.analysis.triton import copies
from gfxlds.dialects import ttg
from gfxlds.dialects.common import num_warps
from gfxlds.dialects.effects import Mechanism
from gfxlds.dialects.traits import BuildsIndices, is_a
from gfxlds.dialects.types import MemDescType
from gfxlds.layout import gf2
from gfxlds.layout.linear import LayoutError
from gfxlds.layout.memdesc import MemDesc
from gfxlds.layout.registers import RegisterEncoding, register_layout
from gfxlds.support.structs import replace
from gfxlds.target import Target
from gfxlds.transfer import first_error
from gfxlds.transfer.async_copy import async_problems, plan_async
from gfxlds.transfer.direct import DirectLoad, coalesced_pointers
from gfxlds.transfer.tdm import TdmCopy, plan_tdm
from gfxlds.transfer.tdm_checks import tdm_problems


class Objection(NamedTuple):
    """A reason why a buffer cannot take a new encoding, and the op that gives it, if one does."""

    reason: str
    fix: str
    op: Operation | None = None


def is_legal_retyping(space: SearchSpace, retyping: Retyping, target: Target) -> bool:
    """Return whether every view and copy accepts a buffer's new encoding. May raise LayoutError."""
    return not any(objections(space, retyping, target))


def objections(
    space: SearchSpace, retyping: Retyping, target: Target, may_be_slower: bool = False
) -> Iterator[Objection]:
    """Yield the reasons against a buffer's new encoding. May raise LayoutError.

    With `may_be_slower`, an async copy may take more instructions, unless a wait counts them.
    """
    buffers = retyping.buffers
    views: dict[MemDesc, SSAValue] = {
        retyping.memdesc(value): value
        for value in buffers.tied.leaders
        if isinstance(value.type, MemDescType)
    }
    if not all(_is_legal_memdesc(new, memdesc_of(value)) for new, value in views.items()):
        yield Objection(
            "Triton would not give each of its tiles the same, large enough space",
            "use a pad interval that is no longer than one tile, or than one piece if partitioned",
        )
    for op in buffers.tied.ops:
        if isinstance(op, ttg.ViewOp) and not _is_legal_view(op, retyping):
            fix = "choose an encoding that is not partitioned, or whose pieces fit the tile exactly"
            yield Objection(f"Triton cannot compile this {op.name} of it", fix, op)
    tdm = {(m.copy, m.memdesc, bool(copies.signalled_barrier(op))): op for op, m in buffers.tdm}
    for (copy, memdesc, signals), op in tdm.items():
        if not _is_legal_tdm_copy(space, copy, retyping.memdesc(memdesc), signals):
            yield Objection(
                "this TDM copy would be illegal, or would change the number of instructions or "
                "warps that a wait or an mbarrier counts",
                "keep the buffer's partitions as they are, and change only its padding",
                op,
            )
    for transfer in space.transfers[buffers]:
        if transfer.event.mechanism is Mechanism.ASYNC and not _is_legal_async_copy(
            space, transfer, retyping.memdesc(transfer.memdesc), target, may_be_slower
        ):
            yield Objection(
                "this async copy would be illegal, or would take another number of instructions",
                "keep the run of elements that each lane copies contiguous in LDS",
                transfer.op,
            )


def is_legal_tiling(tiling: Tiling, target: Target) -> bool:
    """Return whether a new ctaLayout is acceptable for a group of dots.

    The warps must not duplicate more matrix work than before. The dots must fit in the VGPRs, or at
    least need no more than before.
    """
    old, dot_ops = tiling.dots.original, tiling.dots.dot_ops
    warps_per_simd = target.warps_per_simd(num_warps(dot_ops[0]))
    return all(tiling.vgprs(dot.d) <= old.vgprs(dot.d) for dot in dot_ops) and (
        tiling.dot_vgprs <= max(old.dot_vgprs, target.vgprs // warps_per_simd)
    )


def _is_legal_memdesc(new: MemDesc, old: MemDesc) -> bool:
    """Return whether Triton allocates a memdesc correctly, with its slots evenly spaced."""
    return (
        new.layout.bases("block") == old.layout.bases("block")
        and (new.shape != new.alloc_shape or new.buffer_bytes >= new.needed_bytes)
        and all(interval <= new.slot_elements for interval, _ in new.padding)
        and not new.pads_across_workgroups
    )


def _is_legal_view(op: ttg.ViewOp, retyping: Retyping) -> bool:
    source = retyping.memdesc(op.src)
    is_partitioned_slice = isinstance(op, ttg.MemDescSubsliceOp) and source.partitions > 1
    if is_partitioned_slice and not source.layout.is_injective():
        return False  # Triton's verifier accepts this, but its lowering aborts.
    return op.accepts(source, retyping.memdesc(op.result))


def _is_legal_tdm_copy(space: SearchSpace, old: TdmCopy, memdesc: MemDesc, signals: bool) -> bool:
    """Return whether the TDM copy `old` is still valid if its buffer's type is `memdesc`.

    It must also keep its number of instructions and of active warps, where waits or mbarriers rely
    on those. `signals` says whether the copy arrives on an mbarrier.
    """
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


def _is_legal_async_copy(
    space: SearchSpace,
    transfer: TensorTransfer,
    memdesc: MemDesc,
    target: Target,
    may_be_slower: bool,
) -> bool:
    """Return whether an async copy can fill `memdesc`, in no more instructions than before.

    A narrower copy would be slower on the global side, which the model does not see.
    """
    old, new = (
        async_copy_of(transfer, filled) for filled in (memdesc_of(transfer.memdesc), memdesc)
    )
    if first_error(async_problems(new, target)):
        return False
    if first_error(async_problems(old, target)):
        return True
    before, after = plan_async(old, target).count, plan_async(new, target).count
    return after == before if space.counts_async_instructions else may_be_slower or after <= before


def direct_load(space: SearchSpace, transfer: TensorTransfer) -> DirectLoad:
    """Return the `DirectLoad` that describes an async copy under its original layouts."""
    load = async_copy_of(transfer, memdesc_of(transfer.memdesc)).direct(space.target)
    assert load is not None
    return load


def pointer_encodings(space: SearchSpace, retyping: Retyping) -> dict[SSAValue, RegisterEncoding]:
    """Return the pointer encodings that direct-to-LDS loads need to fill a new shared layout.

    Only tensors whose encoding must change are included. Raises LayoutError if no encoding works,
    or if the change would affect anything but these loads and their address arithmetic.
    """
    transfers = space.direct_loads[retyping.buffers]
    encodings: dict[SSAValue, RegisterEncoding] = {}
    for transfer in transfers:
        old = direct_load(space, transfer)
        new = replace(old, memdesc=retyping.memdesc(transfer.memdesc))
        if not _is_legal_direct_load(new, old) and transfer.tensor not in encodings:
            tied = space.tensor_class_of(transfer.tensor)
            warps = old.pointers.in_size("warp")
            layout = coalesced_pointers(new.memdesc, old.run, space.target.lanes, warps)
            if not layout or not _feeds_only(tied, [load.op for load in transfers]):
                raise LayoutError("the pointers cannot follow the buffer")
            if space.is_gluon and not space.target.triton.gluon_takes_linear_pointers:
                raise LayoutError("this release's Gluon cannot give the pointers such a layout")
            spread = tied.spread({tied.leaders[transfer.tensor]: layout})
            if spread.keys() != set(tied.leaders.values()):
                raise LayoutError("some layouts do not follow from the pointers'")
            encodings |= {value: spread[leader] for value, leader in tied.leaders.items()}
    for transfer in transfers:
        old, tensor = direct_load(space, transfer), transfer.tensor
        pointers = register_layout(encodings.get(tensor) or encoding_of(tensor), shape_of(tensor))
        new = replace(old, memdesc=retyping.memdesc(transfer.memdesc), pointers=pointers)
        if not _is_legal_direct_load(new, old):
            raise LayoutError("a direct-to-LDS load cannot fill this layout")
    return encodings


def pointer_layouts(space: SearchSpace, retyping: Retyping) -> dict[Operation, RegisterEncoding]:
    """Return the new layouts that direct-to-LDS loads need for their global pointers.

    `retyping` holds the proposed encodings. Each distinct layout appears once, keyed by the first
    load that uses it.
    """
    first: dict[RegisterEncoding, Operation] = {}
    for load in reversed(space.direct_loads[retyping.buffers]):
        if load.tensor in retyping.pointers:
            first[retyping.pointers[load.tensor]] = load.op
    return {op: layout for layout, op in first.items()}


def _is_legal_direct_load(new: DirectLoad, old: DirectLoad) -> bool:
    """Return whether the direct-to-LDS load `new` is valid and exactly as wide as `old`.

    Another width would change the number of instructions, which the kernel's waits count. A lane's
    run must also hold the same elements, since only those are known to be contiguous in global
    memory.
    """
    if any(new.problems()) or new.run != old.run:
        return False
    bits = gf2.log2(old.run)
    return new.pointers.bases("register")[:bits] == old.pointers.bases("register")[:bits]


def _feeds_only(tied: EncodingClass[RegisterEncoding], loads: Sequence[Operation]) -> bool:
    follow = (
        op in loads or is_a(op, BuildsIndices) or op.dialect_name() == "arith" for op in tied.ops
    )
    return all(follow) and not tied.outside_argument()
