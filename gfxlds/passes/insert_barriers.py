"""The `insert-lds-barriers` pass, which writes Triton's barriers into the IR."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects import arith
from xdsl.dialects.builtin import StringAttr, i32
from xdsl.ir import Operation
from xdsl.rewriter import InsertPoint, Rewriter

from gfxlds.analysis.ir.decisions import INSERTED, lds_bytes_of
from gfxlds.analysis.ir.warp_roles import PIPELINED, STAGE
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.membar.barriers import LOCAL_FENCE, Barrier
from gfxlds.analysis.membar.membar import place_barriers
from gfxlds.dialects import amdg, ttg
from gfxlds.dialects.attributes import IntegerAttr
from gfxlds.dialects.common import position_of, set_position
from gfxlds.dialects.intrinsics import SBarrierOp, WorkitemIdOp
from gfxlds.passes.base import LdsPass
from gfxlds.passes.requirements import require_sound_offsets
from gfxlds.target import Target


@dataclass(frozen=True)
class InsertLdsBarriers(LdsPass):
    """Insert the workgroup barriers that Triton inserts, after allocation."""

    name = "insert-lds-barriers"

    def run(self, kernel: LdsKernel) -> None:
        lds_bytes_of(kernel.module)  # raises unless allocation has run
        require_sound_offsets(kernel)
        barriers = place_barriers(kernel)
        for op, added in barriers.before.items():
            Rewriter.insert_op(_build_all(added, op, kernel.target), InsertPoint.before(op))
        for op, added in barriers.after.items():
            Rewriter.insert_op(_build_all(added, op, kernel.target), InsertPoint.after(op))
        for op in kernel.ops:
            if op.regions:  # its barriers are written out now, so it is a pipeline no longer
                op.attributes.pop(PIPELINED, None)
                op.attributes.pop(STAGE, None)
        for op in barriers.removed:
            Rewriter.erase_op(op)
        kernel.forget_ops()


def _build_all(barriers: Sequence[Barrier], anchor: Operation, target: Target) -> list[Operation]:
    ops = [op for barrier in barriers for op in _build(barrier, target)]
    for op in ops:
        op.location = anchor.location
        set_position(op, position_of(barriers[0].op))
    return ops


def _build(barrier: Barrier, target: Target) -> list[Operation]:
    ops: list[Operation]
    if barrier.half:  # only the early or the late half of a warp pipeline's warps takes it
        thread = WorkitemIdOp.create(result_types=[i32])
        limit = arith.ConstantOp(IntegerAttr(target.simds * target.lanes, i32))
        test = arith.CmpiOp(thread, limit, "slt" if barrier.half == "early" else "sge")
        ops = [thread, limit, test, amdg.CondBarrierOp.create(operands=test.results)]
    elif barrier.drains:
        ops = [ttg.BarrierOp.create(properties={"addrSpace": IntegerAttr(LOCAL_FENCE, i32)})]
    else:
        ops = [SBarrierOp.create()]
    ops[-1].attributes[INSERTED] = StringAttr(barrier.cause)
    return ops
