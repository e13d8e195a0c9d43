"""Gives each op of a kernel its meaning, or refuses the kernel before anything has run."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

from xdsl.ir import Block, Operation, SSAValue

from gfxlds.analysis.ir.calls import callee_of, function_name
from gfxlds.analysis.ir.offsets import is_dropped, offsets_of, recorded_size_bytes
from gfxlds.analysis.ir.traversal import ops_in
from gfxlds.dialects import amdg, tt
from gfxlds.dialects.common import error_at, name_of, target_of
from gfxlds.dialects.namespace import spelt_for
from gfxlds.execution.runtime.combining import COMBINING_OPS
from gfxlds.execution.runtime.control import CONTROL_OPS
from gfxlds.execution.runtime.descriptors import DESCRIPTOR_OPS
from gfxlds.execution.runtime.effects import EFFECT_OPS
from gfxlds.execution.runtime.elementwise import elementwise
from gfxlds.execution.runtime.fusion import fuse
from gfxlds.execution.runtime.inline_assembly import AsmOp, InlineAsm, stand_in
from gfxlds.execution.runtime.pointers import POINTER_OPS
from gfxlds.execution.runtime.races import RaceDetector
from gfxlds.execution.runtime.rounding import FloatMode, rounded_elementwise, rounded_tensor_op
from gfxlds.execution.runtime.tensors import (
    RESHAPING_OPS,
    SCALED_FORMATS,
    TENSOR_OPS,
    dot_function,
    is_numeric,
    shape_of,
    undefined,
)
from gfxlds.execution.runtime.threads import divergent_values, splat_by_thread, takes_divergent
from gfxlds.execution.runtime.warp_group import Code, Form, Step, WarpGroup
from gfxlds.execution.simulator.dispatch import handler_of
from gfxlds.execution.simulator.dtypes import numpy_dtype
from gfxlds.passes.lowering import Lowered
from gfxlds.support.diagnostics import InputError

# Beyond their mark in the trace, these change nothing: a group's warps run in lockstep.
_WITHOUT_EFFECT = frozenset(
    """
    ttg.barrier gpu.barrier rocdl.s.barrier amdg.memory_counter_wait
    amdg.cluster_barrier_arrive amdg.cluster_barrier_wait
    rocdl.s.setprio rocdl.sched.barrier rocdl.sched.group.barrier rocdl.iglp.opt
    amdg.instruction_sched_hint amdg.tdm_prefetch llvm.intr.assume ttg.local_dealloc
    tt.grid_dependency_wait tt.grid_dependency_launch_dependents
    """.split()  # noqa: SIM905
)
_TABLES = {
    Form.EFFECT: POINTER_OPS | DESCRIPTOR_OPS | EFFECT_OPS,
    Form.CONTROL: CONTROL_OPS,
    Form.COMBINING: COMBINING_OPS,
}


@dataclass(frozen=True)
class Context:
    """What the meaning of an op depends on, besides the op."""

    races: RaceDetector
    inline_asm: InlineAsm
    mode: FloatMode
    checks: Mapping[Operation, Callable[[WarpGroup], object]]
    """What must hold before these ops execute."""


def prepare(kernel: Operation, lowered: Lowered, context: Context) -> Code:
    """The steps of a kernel and of the functions that it reaches."""
    code = Code({}, {}, {}, set())
    parents, seen = [kernel], {kernel}
    divergent = divergent_values(ops_in(cast(Operation, kernel.parent_op())))
    for parent in parents:
        for block in (block for region in parent.regions for block in region.blocks):
            _prepare_block(block, code, divergent, context)
            for op in block.ops:
                if isinstance(op, tt.CallOp):
                    code.callees[op] = _callee(op)
                if (inner := code.callees.get(op, op)).regions and inner not in seen:
                    seen.add(inner)
                    parents.append(inner)
    singly = {step.op: step for steps in code.steps.values() for step in steps}
    fused = fuse(singly, lowered.ops_of.values())
    for block, steps in code.steps.items():
        code.sizes[block] = len(steps) + 1
        steps[:] = [fused[step.op] for step in steps if step.op in fused]
    return code


def _callee(call: Operation) -> Operation:
    callee = callee_of(call)
    if callee.regions[0].first_block is None:
        raise _refusal(call, f"@{function_name(callee)} has no body")
    return callee


def _prepare_block(block: Block, code: Code, divergent: set[SSAValue], context: Context) -> None:
    steps = code.steps[block] = []
    is_elementwise = True
    for op in block.ops:
        by_thread = divergent.intersection(op.operands) if divergent else ()
        if by_thread and not takes_divergent(op, by_thread):
            raise _refusal(op, "an operand differs from warp to warp, or from lane to lane")
        if op.next_op is None:
            break
        if name_of(op) in _WITHOUT_EFFECT and not op.results:
            if prelude := _prelude(op, context):
                steps.append(Step(op, Form.PURE, tuple, (), (), prelude))
            continue
        _require_numbers(op)
        function = rounded_elementwise(op, context.mode) or elementwise(op)
        is_elementwise &= function is not None
        form, function = (Form.PURE, function) if function else _meaning(op, context)
        if by_thread and isinstance(op, tt.SplatOp):
            form, function = Form.EFFECT, splat_by_thread
        steps.append(
            Step(op, form, function, tuple(op.operands), tuple(op.results), _prelude(op, context))
        )
    if is_elementwise:
        code.elementwise.add(block)


def _prelude(op: Operation, context: Context) -> Callable[[WarpGroup], None] | None:
    """Scratch that is not simulated counts as never written afterwards."""
    races, check = context.races, context.checks.get(op)
    consumed, fixed = races.consumers.get(op, ()), races.table.fixed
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


def _meaning(op: Operation, context: Context) -> tuple[Form, Callable[..., Any]]:
    if isinstance(op, AsmOp):
        return Form.PURE, stand_in(op, context.inline_asm)
    if handler := handler_of(type(op)):
        return Form.MACHINE, handler
    if function := rounded_tensor_op(op, context.mode):
        return Form.PURE, function
    if isinstance(op, tt.DotOp):
        return Form.PURE, dot_function(op)
    if isinstance(op, tt.DotScaledOp):
        for format_ in {op.keyword("a_elem_type"), op.keyword("b_elem_type")} - {*SCALED_FORMATS}:
            raise _refusal(op, f"the packing of {format_} is not defined")
    if op.name in RESHAPING_OPS:
        return Form.PURE, partial(RESHAPING_OPS[op.name], shape_of(op.results[0]))
    if op.name in TENSOR_OPS:
        return Form.PURE, partial(TENSOR_OPS[op.name], op)
    for form, table in _TABLES.items():
        if op.name in table:
            return form, table[op.name]
    # A cast only hands a memdesc to an op that was not lowered, and which is judged in its turn.
    if is_dropped(op) or op.name == "gfx1250.cast":
        return Form.PURE, partial(undefined, op)
    raise _refusal(op, _reason(op))


def _require_numbers(op: Operation) -> None:
    """Each tensor and scalar that the op makes must be one that numpy can hold."""
    for result in op.results:
        if is_numeric(result.type):
            try:
                numpy_dtype(result.type)
            except TypeError as error:
                raise _refusal(op, str(error)) from None


def _reason(op: Operation) -> str:
    if isinstance(op, tt.ExternElementwiseOp):
        return f"gfxlds has no definition of {op.symbol.data}"
    if any(value.type.name == "ttg.memdesc" for value in (*op.operands, *op.results)):
        return "it uses LDS and was not lowered"
    return "gfxlds does not know what it computes"


def _refusal(op: Operation, reason: str) -> InputError:
    name = spelt_for(target_of(op), name_of(op))
    return error_at(op, f"cannot run {name}: {reason}", code="cannot-run")
