"""Descriptions of copies, indexed accesses and 4-bit loads, as Triton's lowering reads them.

The functions here turn an op into the plain records that `gfxlds.transfer` plans.
"""

from __future__ import annotations

from msgspec import Struct
from xdsl.dialects import arith
from xdsl.ir import Operation, SSAValue

from gfxlds.analysis.ir.decisions import recorded_choice, restore_plan, stale_plan_error
from gfxlds.analysis.ir.memdesc import memdesc_of
from gfxlds.analysis.triton.attributes import integers_in
from gfxlds.analysis.triton.axis_info import AxisInfoAnalysis
from gfxlds.dialects import amdg, tt, ttg
from gfxlds.dialects.arith import numbers_of
from gfxlds.dialects.common import num_warps, target_of, tensor_layout
from gfxlds.dialects.effects import effects_of, sides_of
from gfxlds.dialects.types import TensorDescType, element_bits
from gfxlds.selection.plan import Plan, Rejection
from gfxlds.selection.triton import plan_repack
from gfxlds.support.structs import replace
from gfxlds.target import Target
from gfxlds.target.copies import LOAD_BYTES, atomic_mnemonic
from gfxlds.transfer.async_copy import AsyncCopy, AsyncPlan, plan_async
from gfxlds.transfer.indexed import IndexedPlan, plan_indexed
from gfxlds.transfer.tdm import RowIndices, TdmCopy, TdmKind

TdmOp = (
    amdg.AsyncTDMCopyGlobalToLocalOp
    | amdg.AsyncTDMFusedCopyGlobalToLocalOp
    | amdg.AsyncTDMCopyLocalToGlobalOp
    | amdg.AsyncTDMGatherOp
    | amdg.AsyncTDMScatterOp
)
AsyncOp = ttg.AsyncCopyGlobalToLocalOp | amdg.BufferLoadToLocalOp | amdg.AsyncCopyLocalToGlobalOp
IndexedOp = ttg.LocalGatherOp | ttg.LocalScatterOp | ttg.LocalAtomicScatterRMWOp
BarrierOp = (
    amdg.InitBarrierOp | amdg.WaitBarrierOp | amdg.ArriveBarrierOp | amdg.AsyncCopyMbarrierArriveOp
)
WaitOp = ttg.AsyncWaitOp | amdg.AsyncWaitOp | amdg.AsyncTDMWaitOp | amdg.AsyncTDMIntrinsicWaitOp


class TdmMember(Struct, frozen=True):
    """One copy that a TDM op makes. Only a fused load makes several."""

    copy: TdmCopy
    descriptor: SSAValue[TensorDescType]
    memdesc: SSAValue
    rows: SSAValue | None = None


def tdm_members(op: TdmOp) -> list[TdmMember]:
    def member(
        kind: TdmKind,
        descriptor: SSAValue[TensorDescType],
        memdesc: SSAValue,
        hint: int | None = None,
        rows: SSAValue | None = None,
    ) -> TdmMember:
        copy = TdmCopy(
            kind,
            memdesc_of(memdesc),
            num_warps(op),
            () if rows else descriptor.type.get_shape(),
            None if hint is None else hint % 2**32,
            RowIndices(tensor_layout(rows.type), element_bits(rows.type)) if rows else None,
            target_of(op).has_multicast,
        )
        return TdmMember(copy, descriptor, memdesc, rows)

    match op:
        case amdg.AsyncTDMCopyGlobalToLocalOp(warp_used_hint=hint):
            return [member("load", op.desc, op.result, None if hint is None else hint.value.data)]
        case amdg.AsyncTDMFusedCopyGlobalToLocalOp():
            return [member("load", *operands) for operands in op.members]
        case amdg.AsyncTDMCopyLocalToGlobalOp():
            return [member("store", op.desc, op.src)]
        case amdg.AsyncTDMGatherOp():
            return [member("gather", op.desc, op.dst, rows=op.src_row_indices)]
        case amdg.AsyncTDMScatterOp():
            return [member("scatter", op.desc, op.src, rows=op.dst_row_indices)]


def signalled_barrier(op: TdmOp) -> SSAValue | None:
    """Return the mbarrier on which a TDM op arrives when its copy is done, if it has one."""
    return None if isinstance(op, amdg.AsyncTDMFusedCopyGlobalToLocalOp) else op.barrier


def mask_of(op: Operation) -> SSAValue | None:
    return getattr(op, "mask", None)


def has_scalar_mask(op: Operation) -> bool:
    """Return whether an op's mask is one scalar, which skips all of it as an `if` would."""
    mask = mask_of(op)
    return mask is not None and isinstance(mask.owner, tt.SplatOp)


def fill_value(op: Operation) -> SSAValue | None:
    """Return the value that a load stores in place of the elements that its mask turns off."""
    return getattr(op, "other", None)


def fills_zeros(op: Operation) -> bool:
    """Return whether an op writes zeros to LDS for its masked lanes.

    A buffer load with no `other` masks a lane by an offset out of range, which loads zeros.
    """
    return isinstance(op, amdg.BufferLoadToLocalOp) and op.other is None


def may_be_masked(op: Operation) -> bool:
    """Return whether an op has a mask, other than a constant that is on everywhere."""
    if (mask := mask_of(op)) is None:
        return False
    return not (isinstance(mask.owner, arith.ConstantOp) and all(numbers_of(mask.owner)))


def is_branched_round(op: Operation) -> bool:
    """Return whether a warp skips the instructions of an async copy whose mask is off.

    The waits that count those instructions then let earlier copies stay in flight instead.
    """
    is_issued = target_of(op).triton.issues_masked_copies or fills_zeros(op)
    return not is_issued and may_be_masked(op)


def loses_other(op: Operation) -> bool:
    """Return whether Triton fails to write the `other` of a masked buffer load to LDS."""
    if not isinstance(op, amdg.BufferLoadToLocalOp) or op.other is None:
        return False
    return may_be_masked(op) and not target_of(op).triton.stores_other_of_buffer_loads


def async_copy(op: Operation) -> AsyncCopy:
    """Return the description of an async copy, without the contiguity of its global pointers."""
    pointers, memdesc = sides_of(op)
    return AsyncCopy(
        effects_of(type(op))[0].kind == "write",
        tensor_layout(pointers.type),
        memdesc_of(memdesc),
        is_buffer=isinstance(op, amdg.BufferLoadToLocalOp),
        may_multicast=target_of(op).has_multicast,
    )


def contiguity_of(op: Operation, axis_info: AxisInfoAnalysis, with_mask: bool = True) -> int:
    """Return how many consecutive global elements a lane of an async copy can move at once.

    This is the larger of the op's `contiguity` hint and what AxisInfo analysis proves.
    """
    _, memdesc = sides_of(op)
    hint = max([1, *integers_in(op.properties.get("contiguity"))])
    if hint * memdesc_of(memdesc).element_bytes >= max(LOAD_BYTES):
        return hint
    return max(hint, proved_contiguity(op, axis_info, with_mask))


def proved_contiguity(op: Operation, axis_info: AxisInfoAnalysis, with_mask: bool = True) -> int:
    """Return the contiguity that AxisInfo analysis proves of an async copy, without its hint."""
    pointers, _ = sides_of(op)
    base = op.ptr if isinstance(op, amdg.BufferLoadToLocalOp) else None
    mask = mask_of(op) if with_mask else None
    return axis_info.vector_size(pointers, mask, base)


def selected_async(op: Operation, target: Target) -> AsyncPlan:
    """Return the plan that selection recorded on an async copy."""
    choice, copy = recorded_choice(op), async_copy(op)
    contiguity = max((1 << len(choice.registers)) // max(choice.count, 1), 1)
    chosen = plan_async(replace(copy, contiguity=contiguity, is_offset=False), target)
    if (chosen.mnemonic, chosen.count) != (choice.mnemonic, choice.count):
        message = f"the recorded plan does not fit: this copy cannot be {choice.mnemonic}"
        raise stale_plan_error(op, message)
    return replace(chosen, plan=restore_plan(op, choice, chosen.plan))


def indexed_plan(op: IndexedOp) -> IndexedPlan:
    memdesc = memdesc_of(op.operands[0])
    return plan_indexed(tensor_layout(op.indices.type), memdesc, op.axis.value.data)


def indexed_mnemonic(op: IndexedOp, target: Target) -> str:
    size = memdesc_of(op.operands[0]).element_bytes
    if isinstance(op, ttg.LocalAtomicScatterRMWOp):
        return atomic_mnemonic(
            op.keyword("atomic_rmw_op"), 8 * size, bool(op.result.uses), target.isa
        )
    direction = "load" if isinstance(op, ttg.LocalGatherOp) else "store"
    return target.plain_of(direction, size).mnemonic


def repack_plan(op: Operation, target: Target) -> Plan | Rejection:
    """Return the plan for a transposing load of packed 4-bit numbers, or why there is none."""
    tensor, memdesc = sides_of(op)
    return plan_repack(tensor_layout(tensor.type), memdesc_of(memdesc), target)


def selected_repack(op: Operation, target: Target) -> Plan:
    """Return the plan that selection recorded on a transposing load of packed 4-bit numbers."""
    return restore_plan(op, recorded_choice(op), repack_plan(op, target))
