"""The lowering rules for workgroup barriers, and for mbarriers, which count arrivals in LDS."""

from __future__ import annotations

from xdsl.dialects.builtin import i32, i64
from xdsl.ir import Operation, SSAValue

from gfxlds.analysis.ir.decisions import INSERTED
from gfxlds.analysis.ir.memdesc import memdesc_of
from gfxlds.analysis.triton import copies
from gfxlds.dialects import amdg
from gfxlds.dialects.attributes import IntegerAttr
from gfxlds.dialects.common import num_warps
from gfxlds.dialects.gfx1250 import ds, lanes
from gfxlds.dialects.gfx1250.attributes import vgpr
from gfxlds.passes.lowering.alu import Word
from gfxlds.passes.lowering.context import Lowering, exec_mask, is_selected


def lower_workgroup_barrier(lowering: Lowering, op: Operation) -> bool:
    """Lower a workgroup barrier that `insert-lds-barriers` added.

    A barrier from the kernel's source is left as it is, because it may also fence global memory.
    """
    if INSERTED in op.attributes:
        lowering.emit(ds.BarrierOp.create())
    return INSERTED in op.attributes


def mbarrier_address(lowering: Lowering, barrier: SSAValue) -> Word:
    reference = lowering.reference(barrier).rebased(lowering.alu, memdesc_of(barrier))
    return reference.address(lowering.alu, 0)


def lower_mbarrier(lowering: Lowering, op: Operation) -> bool:
    assert isinstance(op, copies.BarrierOp)
    if not is_selected(op):
        return False
    alu, address = lowering.alu, mbarrier_address(lowering, op.operands[0])
    if isinstance(op, amdg.InitBarrierOp):
        _initialise(lowering, address, op.count.value.data, num_warps(op))
        return True
    operands = [alu.in_vgpr(address)]
    match op:
        case amdg.WaitBarrierOp():
            lowering.emit(lanes.PollOp.create(operands=[*operands, op.phase]))
        case amdg.AsyncCopyMbarrierArriveOp():
            lowering.emit(lanes.AsyncArriveOp.create(operands=operands))
        case amdg.ArriveBarrierOp():
            count = {"count": op.count}
            arrive = lanes.ArriveOp.create(operands=operands, result_types=[i32], properties=count)
            op.result.replace_all_uses_with(lowering.emit(arrive).parity)
    return True


def _initialise(lowering: Lowering, address: Word, arrivals: int, warps: int) -> None:
    """Store an mbarrier's initial state from one thread, and follow it with a barrier."""
    alu = lowering.alu
    pending = arrivals - 1  # a phase ends when the count drops below 0
    value = {"value": IntegerAttr(pending << lanes.COUNT_SHIFT | pending, i64)}
    state = lowering.emit(lanes.MovePairOp.create(result_types=[vgpr(2)], properties=value))
    first_only = exec_mask(alu, 1, lowering.target.lanes - 1, warps - 1)
    store = ds.STORES[dict(lowering.target.mbarrier_mnemonics)["init"]]
    lowering.emit(store.of(alu.in_vgpr(address), (state.result,), (0,), first_only))
    lowering.wait_for_ds()
    lowering.emit(ds.BarrierOp.create())
