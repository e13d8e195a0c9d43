"""Scalars that differ from thread to thread: an array of [1, warp, lane] stands for one."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation, SSAValue

from gfxlds.analysis.ir import flow
from gfxlds.analysis.ir.traversal import ops_in
from gfxlds.analysis.races.relevance import choosers
from gfxlds.dialects import amdg, arith, llvm, rocdl, scf, tt, ttg
from gfxlds.dialects.gfx1250.ds import DsOp
from gfxlds.dialects.gfx1250.registers import SgprType
from gfxlds.execution.runtime.elementwise import elementwise
from gfxlds.execution.runtime.warp_group import WarpGroup
from gfxlds.execution.simulator.dtypes import Array

_WITHOUT_DATA = ("rocdl.", "ttg.barrier", "gpu.barrier", "gfx1250.s_barrier", "scf.yield", "scf.if")


def divergent_values(ops: Sequence[Operation]) -> set[SSAValue]:
    """The scalars that come from a warp's or a thread's id."""
    found: set[SSAValue] = {
        op.results[0] for op in ops if isinstance(op, ttg.WarpIdOp | rocdl.WorkitemIdOp)
    }
    blocks = (block for op in ops for region in op.regions for block in region.blocks)
    values = (
        [*(each for op in ops for each in op.results), *(a for b in blocks for a in b.args)]
        if found
        else []
    )
    inputs = {each: _inputs(each) for each in values if not isinstance(each.type, TensorType)}
    while fresh := [v for v in inputs if v not in found and not found.isdisjoint(inputs[v])]:
        found.update(fresh)
    return found


def takes_divergent(op: Operation, operands: Collection[SSAValue]) -> bool:
    """Whether the op can run though these of its operands differ from thread to thread."""
    if isinstance(op, scf.IfOp):
        return all(map(_is_scalar_work, ops_in(op)))
    if flow.only_carries(op) and not isinstance(op, arith.SelectOp):
        return not any(each in operands for each in choosers(op))
    is_scalar = not any(isinstance(each.type, TensorType | SgprType) for each in op.results)
    is_lowered = op.name.startswith(("gfx1250.s_", "gfx1250.v_", "gfx1250.ds_"))
    return is_lowered or isinstance(op, _ANY_THREAD) or (is_scalar and _is_elementwise(op))


def splat_by_thread(op: tt.SplatOp, group: WarpGroup) -> Array:
    """Each element takes the value of the first thread that holds it."""
    spread = group.program.machine.spread(op.result)
    held = np.broadcast_to(np.asarray(group[op.src])[..., None], spread.numbers.shape)
    return spread.collect(held)


def _inputs(value: SSAValue) -> Sequence[SSAValue]:
    op = value.owner
    if not isinstance(op, Operation):
        return flow.sources(value)
    if isinstance(op, DsOp):  # what it loads is a tensor's share, wherever it came from
        return ()
    if isinstance(op, scf.IfOp):
        return op.condition, *flow.sources(value)
    return (
        flow.sources(value)
        if flow.only_carries(op) and not isinstance(op, arith.SelectOp)
        else op.operands
    )


def _is_scalar_work(op: Operation) -> bool:
    """Whether it does no harm to run it for warps that skip it."""
    is_scalar = not any(isinstance(each.type, TensorType) for each in op.results)
    return op.name.startswith(_WITHOUT_DATA) or (is_scalar and op.name.startswith("arith."))


_ANY_THREAD = (amdg.CondBarrierOp, tt.SplatOp, tt.AssertOp, llvm.AssumeOp)


def _is_elementwise(op: Operation) -> bool:
    return isinstance(op, arith.NumberCastOp | tt.FpToFpOp) or elementwise(op) is not None
