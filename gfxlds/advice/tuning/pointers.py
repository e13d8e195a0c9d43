"""The pointers of direct-to-LDS loads, whose layout must follow the order of their buffer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from xdsl.ir import Operation, SSAValue

from gfxlds.advice.tuning.buffer_classes import Retyping
from gfxlds.advice.tuning.dot_classes import encoding_of, shape_of
from gfxlds.advice.tuning.encoding_classes import EncodingClass
from gfxlds.advice.tuning.priced_plans import async_copy_of
from gfxlds.advice.tuning.search_space import SearchSpace, Transfer
from gfxlds.analysis.ir.points_to import memdesc_of
from gfxlds.layout.linear import LayoutError
from gfxlds.layout.registers import RegisterEncoding, register_layout
from gfxlds.transfer.direct import DirectLoad, coalesced_pointers

_INDEXING = ("arith.", "tt.splat", "tt.make_range", "tt.broadcast", "tt.expand_dims", "tt.addptr")


def direct_load(space: SearchSpace, transfer: Transfer) -> DirectLoad:
    """As the kernel has it."""
    load = async_copy_of(transfer, memdesc_of(transfer.memdesc)).direct(space.target)
    assert load is not None
    return load


def following_pointers(space: SearchSpace, retyping: Retyping) -> dict[SSAValue, RegisterEncoding]:
    """The tensors that need a new layout for the loads to fill the buffer, each with that layout.

    Raises LayoutError where none does, or where it would reach anything but these loads.
    """
    transfers = space.direct_loads[retyping.buffers]
    found: dict[SSAValue, RegisterEncoding] = {}
    for transfer in transfers:
        old = direct_load(space, transfer)
        new = replace(old, memdesc=retyping.memdesc(transfer.memdesc))
        if not _serves(new, old) and transfer.tensor not in found:
            tied = space.tensor_class_of(transfer.tensor)
            warps = old.pointers.in_size("warp")
            layout = coalesced_pointers(new.memdesc, old.run, space.target.lanes, warps)
            if not layout or not _serves_only(tied, [each.op for each in transfers]):
                raise LayoutError("the pointers cannot follow the buffer")
            spread = tied.spread({tied.leaders[transfer.tensor]: layout})
            if spread.keys() != set(tied.leaders.values()):
                raise LayoutError("some layouts do not follow from the pointers'")
            found |= {value: spread[leader] for value, leader in tied.leaders.items()}
    for transfer in transfers:
        old, tensor = direct_load(space, transfer), transfer.tensor
        pointers = register_layout(found.get(tensor) or encoding_of(tensor), shape_of(tensor))
        new = replace(old, memdesc=retyping.memdesc(transfer.memdesc), pointers=pointers)
        if not _serves(new, old):
            raise LayoutError("a direct-to-LDS load cannot fill this layout")
    return found


def pointer_layouts(space: SearchSpace, retyping: Retyping) -> dict[Operation, RegisterEncoding]:
    """Each new layout of pointers, under the first load that needs it."""
    loads = (
        each for each in space.direct_loads[retyping.buffers] if each.tensor in retyping.pointers
    )
    first = {retyping.pointers[each.tensor]: each.op for each in reversed(list(loads))}
    return {op: layout for layout, op in first.items()}


def _serves(new: DirectLoad, old: DirectLoad) -> bool:
    """As wide as before, since waits count the instructions, and by the unchecked rules too."""
    return not any(new.problems()) and new.run == old.run


def _serves_only(tied: EncodingClass[RegisterEncoding], loads: Sequence[Operation]) -> bool:
    follow = (op in loads or op.name.startswith(_INDEXING) for op in tied.ops)
    return all(follow) and not tied.outside_argument()
