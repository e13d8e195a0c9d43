"""Chooses the function that executes each op, or refuses the kernel before anything has run.

A scalar that differs from thread to thread is called divergent, and is held as a [1, warp, lane]
array. Only some ops can take one.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from operator import methodcaller
from typing import Any, cast

import numpy as np
from msgspec import Struct
from xdsl.dialects import arith
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Block, Operation, SSAValue

from gfxlds.analysis.ir import flow
from gfxlds.analysis.ir.call_graph import callee_of, function_name
from gfxlds.analysis.ir.control_flow import ops_in
from gfxlds.analysis.ir.decisions import is_dropped, offsets_of, recorded_size_bytes
from gfxlds.analysis.ir.warp_roles import first_warps
from gfxlds.dialects import amdg, intrinsics, scf, tt, ttg
from gfxlds.dialects.arith import CASTS
from gfxlds.dialects.common import error_at, name_for_target, name_of, target_of
from gfxlds.dialects.definition import class_of
from gfxlds.dialects.gfx1250 import alu, bridge, ds
from gfxlds.dialects.gfx1250.attributes import SgprType
from gfxlds.dialects.traits import control_operands
from gfxlds.execution.runtime.arguments import AsmOp, InlineAsm, inline_asm_function
from gfxlds.execution.runtime.control import COMBINING_OPS, CONTROL_OPS
from gfxlds.execution.runtime.effects import EFFECT_OPS
from gfxlds.execution.runtime.elementwise import elementwise
from gfxlds.execution.runtime.fusion import fuse
from gfxlds.execution.runtime.races import RaceDetector
from gfxlds.execution.runtime.rounding import FloatMode, rounded_elementwise, rounded_tensor_op
from gfxlds.execution.runtime.simplification import simplify
from gfxlds.execution.runtime.tensors import (
    RESHAPING_OPS,
    SCALED_FORMATS,
    TENSOR_OPS,
    dot_function,
    is_numeric,
    shape_of,
    undefined,
)
from gfxlds.execution.runtime.warp_group import (
    Convention,
    PreparedKernel,
    PreparedOp,
    WarpGroup,
    keys_of,
)
from gfxlds.execution.simulator.dispatch import handler_of
from gfxlds.execution.simulator.dtypes import Array, numpy_dtype
from gfxlds.execution.simulator.instructions import DS_OPS, arithmetic_of
from gfxlds.passes.lowering import Lowered
from gfxlds.support.diagnostics import InputError

# Beyond their mark in the trace, these change nothing: a group's warps run in lockstep.
_BARRIERS = ttg.BarrierOp | intrinsics.GpuBarrierOp | intrinsics.SBarrierOp
_SCHEDULING_HINTS = (
    intrinsics.SetPrioOp | intrinsics.SchedBarrierOp | intrinsics.SchedGroupBarrierOp
)
_WITHOUT_EFFECT = (
    _BARRIERS,
    _SCHEDULING_HINTS | amdg.InstructionSchedHintOp,
    amdg.MemoryCounterWaitOp | amdg.ClusterBarrierArriveOp | amdg.ClusterBarrierWaitOp,
    amdg.TDMPrefetchOp | ttg.LocalDeallocOp,
    tt.GridDependencyWaitOp | tt.GridDependencyLaunchDependentsOp,
)
_OPAQUE_HINTS = ("rocdl.iglp.opt",)
"""The scheduling hints that gfxlds has no op class for."""
_TABLES = {
    Convention.CONTROL: CONTROL_OPS,
    Convention.COMBINING: COMBINING_OPS,
}


class KernelContext(Struct, frozen=True):
    """The kernel-wide settings that are needed to choose the function that executes each op."""

    races: RaceDetector
    inline_asm: InlineAsm
    mode: FloatMode
    checks: Mapping[Operation, Callable[[WarpGroup], object]]
    """For some ops, a function to call first that raises a fault if an offset is out of range."""


def prepare(kernel: Operation, lowered: Lowered, context: KernelContext) -> PreparedKernel:
    """Return the kernel and its callees with each op paired with the function that runs it."""
    code = PreparedKernel({}, {}, {}, {}, set(), [])
    parents, seen = [kernel], {kernel}
    divergent = _divergent_values(ops_in(cast(Operation, kernel.parent_op())))
    for parent in parents:
        for block in (block for region in parent.regions for block in region.blocks):
            _prepare_block(block, code, divergent, context)
            for op in block.ops:
                if isinstance(op, tt.CallOp):
                    code.callees[op] = _callee(op)
                elif isinstance(op, ttg.WarpSpecializeOp):
                    code.first_warps[op] = first_warps(op)
                if (inner := code.callees.get(op, op)).regions and inner not in seen:
                    seen.add(inner)
                    parents.append(inner)
    unfused = {step.op: step for steps in code.steps.values() for step in steps}
    fused = fuse(unfused, lowered.ops_of.values())
    for block, steps in code.steps.items():
        code.sizes[block] = len(steps) + 1
        steps[:] = [fused[step.op] for step in steps if step.op in fused]
    simplify(kernel, code)
    return code


def _callee(call: Operation) -> Operation:
    callee = callee_of(call)
    if callee.regions[0].first_block is None:
        raise _refusal(call, f"@{function_name(callee)} has no body")
    return callee


def _prepare_block(
    block: Block, code: PreparedKernel, divergent: set[SSAValue], context: KernelContext
) -> None:
    steps = code.steps[block] = []
    is_elementwise = True
    for op in block.ops:
        divergent_operands = divergent.intersection(op.operands) if divergent else ()
        if divergent_operands and not _takes_divergent(op, divergent_operands):
            raise _refusal(op, "an operand differs from warp to warp, or from lane to lane")
        if op.next_op is None:
            break
        if (isinstance(op, _WITHOUT_EFFECT) or name_of(op) in _OPAQUE_HINTS) and not op.results:
            if prelude := _prelude(op, context):
                steps.append(PreparedOp(op, Convention.PURE, tuple, (), (), prelude))
            continue
        _require_numpy_types(op)
        function = None
        if not handler_of(type(op)):  # most ops are instructions
            function = rounded_elementwise(op, context.mode) or elementwise(op)
        is_elementwise &= function is not None
        convention, function = (
            (Convention.PURE, function) if function else _function_of(op, context)
        )
        if divergent_operands and isinstance(op, tt.SplatOp):
            convention, function = Convention.EFFECT, partial(_splat_by_thread, op)
        steps.append(
            PreparedOp(
                op,
                convention,
                function,
                keys_of(op.operands),
                keys_of(op.results),
                _prelude(op, context),
            )
        )
    if is_elementwise:
        code.elementwise.add(block)


def _prelude(op: Operation, context: KernelContext) -> Callable[[WarpGroup], None] | None:
    """Return a function to call just before `op` executes, or None if none is needed.

    The function checks the range of buffer offsets, and adds the op's events to the trace for the
    race check. If the op uses LDS scratch but is not lowered, it also marks that scratch as
    uninitialised.
    """
    races, fixed = context.races, context.races.table.fixed
    check = context.checks.get(op)
    consumed = races.consumers.get(op, ())
    is_fixed = not isinstance(op, amdg.CondBarrierOp) and op not in races.sources and fixed(op, 0)
    start_bytes, size_bytes = sum(offsets_of(op)), recorded_size_bytes(op)

    def prelude(group: WarpGroup) -> None:
        if check:
            check(group)
        frame_bytes = group.warps.frame_base_bytes
        group.trace.add(*consumed, *(fixed(op, frame_bytes) if is_fixed else ()))
        if size_bytes:
            group.program.machine.lds.forget(frame_bytes + start_bytes, size_bytes)

    return prelude if check or consumed or is_fixed or size_bytes else None


def _function_of(op: Operation, context: KernelContext) -> tuple[Convention, Callable[..., Any]]:
    if isinstance(op, AsmOp):
        return Convention.PURE, inline_asm_function(op, context.inline_asm)
    if function := arithmetic_of(op):
        return Convention.PURE, function
    if handler := handler_of(type(op)):
        return Convention.MACHINE, handler
    if function := rounded_tensor_op(op, context.mode):
        return Convention.PURE, function
    if isinstance(op, tt.DotOp):
        return Convention.PURE, dot_function(op)
    if isinstance(op, tt.DotScaledOp):
        for format_ in {op.keyword("a_elem_type"), op.keyword("b_elem_type")} - {*SCALED_FORMATS}:
            raise _refusal(op, f"the packing of {format_} is not defined")
    if isinstance(op, tt.TransOp):
        return Convention.PURE, methodcaller("transpose", op.order.get_values())
    if reshape := RESHAPING_OPS.get(type(op)):
        return Convention.PURE, partial(reshape, shape_of(op.results[0]))
    if compute := TENSOR_OPS.get(type(op)):
        return Convention.PURE, partial(compute, op)
    if build := EFFECT_OPS.get(type(op)):
        return Convention.EFFECT, build(op)
    for convention, table in _TABLES.items():
        if type(op) in table:
            return convention, table[type(op)]
    if is_dropped(op):
        return Convention.PURE, partial(undefined, op)
    raise _refusal(op, _reason(op))


def _require_numpy_types(op: Operation) -> None:
    """Refuse an op that makes a tensor or a scalar which numpy cannot hold."""
    for result in op.results:
        if is_numeric(result.type):
            try:
                numpy_dtype(result.type)
            except TypeError as error:
                raise _refusal(op, str(error)) from None


def _reason(op: Operation) -> str:
    if isinstance(op, tt.ExternElementwiseOp):
        return f"gfxlds has no definition of {op.symbol.data}"
    if any(isinstance(value.type, ttg.MemDescType) for value in (*op.operands, *op.results)):
        return "it uses LDS and was not lowered"
    return "gfxlds does not know what it computes"


def _refusal(op: Operation, reason: str) -> InputError:
    name = name_for_target(target_of(op), name_of(op))
    return error_at(op, f"cannot run {name}: {reason}", code="cannot-run")


def _divergent_values(ops: Sequence[Operation]) -> set[SSAValue]:
    """Return the scalars that depend on a warp's or a thread's id."""
    divergent: set[SSAValue] = {
        op.results[0] for op in ops if isinstance(op, ttg.WarpIdOp | intrinsics.WorkitemIdOp)
    }
    if not divergent:
        return divergent
    values: list[SSAValue] = [result for op in ops for result in op.results]
    values += [arg for op in ops for region in op.regions for b in region.blocks for arg in b.args]
    inputs = {value: _inputs(value) for value in values if not isinstance(value.type, TensorType)}
    while new := [v for v in inputs if v not in divergent and not divergent.isdisjoint(inputs[v])]:
        divergent.update(new)
    return divergent


def _takes_divergent(op: Operation, operands: Collection[SSAValue]) -> bool:
    """Return whether the interpreter can execute `op` if `operands` differ by thread."""
    if isinstance(op, scf.IfOp):
        return all(map(_is_scalar_work, ops_in(op)))
    if _only_forwards(op):
        return not any(chooser in operands for chooser in control_operands(op))
    if isinstance(op, DS_OPS | alu.AluOp | bridge.PackOp | bridge.UnpackOp):
        return True
    if isinstance(op, amdg.CondBarrierOp | tt.SplatOp | tt.AssertOp | intrinsics.AssumeOp):
        return True
    is_scalar = not any(isinstance(result.type, TensorType | SgprType) for result in op.results)
    is_cast = class_of(op) in CASTS or isinstance(op, tt.FpToFpOp)
    return is_scalar and (is_cast or elementwise(op) is not None)


def _only_forwards(op: Operation) -> bool:
    return flow.only_carries(op) and not isinstance(op, arith.SelectOp)


def _splat_by_thread(op: tt.SplatOp, group: WarpGroup) -> Array:
    """Splat a scalar that differs between threads.

    Each element takes the value of the first thread that holds it.
    """
    spread = group.program.machine.spread(op.result)
    held = np.broadcast_to(np.asarray(group[op.src])[..., None], spread.numbers.shape)
    return spread.collect(held)


def _inputs(value: SSAValue) -> Sequence[SSAValue]:
    op = value.owner
    if not isinstance(op, Operation):
        return flow.sources(value)
    if isinstance(op, ds.DsOp):  # what it loads is a tensor's share, wherever it came from
        return ()
    if isinstance(op, scf.IfOp):
        return op.condition, *flow.sources(value)
    return flow.sources(value) if _only_forwards(op) else op.operands


def _is_scalar_work(op: Operation) -> bool:
    """Return whether `op` is allowed inside an `scf.if` whose condition differs by thread.

    Both branches of such an `scf.if` are executed, so the op must be harmless for the warps that
    would skip it.
    """
    if isinstance(op, _BARRIERS | _SCHEDULING_HINTS | ds.BarrierOp):
        return True
    if isinstance(op, intrinsics.WorkitemIdOp | scf.IfOp | scf.YieldOp):
        return True
    is_scalar = not any(isinstance(result.type, TensorType) for result in op.results)
    return is_scalar and op.dialect_name() == "arith"
