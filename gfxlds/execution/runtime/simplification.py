"""Rewrites the steps of a prepared kernel, so that each program has fewer and cheaper ones.

The IR does not change, and neither do results, faults or the count against the step limit.
"""

from __future__ import annotations

from functools import partial

import numpy as np
from xdsl.ir import Operation, SSAValue

from gfxlds.dialects import tt
from gfxlds.execution.runtime.control import reduce_with
from gfxlds.execution.runtime.tensors import RESHAPING_OPS, shape_of
from gfxlds.execution.runtime.warp_group import Convention, PreparedKernel, PreparedOp, keys_of


def simplify(kernel: Operation, code: PreparedKernel) -> None:
    """Rewrite `code`, which is the prepared form of `kernel`, in place."""
    for steps in code.steps.values():
        steps[:] = [_inline_combiner(step, code) for step in steps]
    _leave_broadcasts_to_numpy(code)
    _hoist_invariants(kernel, code)


def _inline_combiner(step: PreparedOp, code: PreparedKernel) -> PreparedOp:
    """Turn a reduction whose region is one binary op into a function of its operand."""
    if not isinstance(op := step.op, tt.ReduceOp):
        return step
    block = op.body.blocks[0]
    if len(block.args) != 2 or block not in code.elementwise or len(code.steps[block]) != 1:
        return step
    (inner,), end = code.steps[block], block.last_op
    is_yielded = end is not None and not end.successors and inner.results == keys_of(end.operands)
    if not is_yielded or inner.operands != keys_of(block.args):
        return step
    function = partial(reduce_with, inner.function, op.axis.value.data)
    return step._replace(convention=Convention.PURE, function=function)


def _leave_broadcasts_to_numpy(code: PreparedKernel) -> None:
    """Give binary ops the sources of splats and broadcasts, and drop those that are then unused."""
    all_steps = [step for steps in code.steps.values() for step in steps]
    sources = {
        step.results[0]: step.op.operands[0]
        for step in all_steps
        if type(step.op) in (tt.SplatOp, tt.BroadcastOp) and _is_plain(step)
    }
    bypassed: set[tuple[Operation, int]] = set()
    for steps in code.steps.values():
        for number, step in enumerate(steps):
            if sources.keys().isdisjoint(step.operands) or not _is_binary(step):
                continue
            operands: list[SSAValue] = list(step.op.operands)
            for index, key in enumerate(step.operands):
                if key in sources and _fill_result(step.op, sources[key], operands[1 - index]):
                    operands[index] = sources[key]
                    bypassed.add((step.op, index))
            steps[number] = step._replace(operands=keys_of(operands))

    def is_needed(step: PreparedOp) -> bool:
        if not step.results or step.results[0] not in sources:
            return True
        uses = step.op.results[0].uses
        return step.results[0] in read or any((u.operation, u.index) not in bypassed for u in uses)

    read = {key for steps in code.steps.values() for step in steps for key in step.operands}
    for steps in code.steps.values():
        steps[:] = filter(is_needed, steps)


def _is_binary(step: PreparedOp) -> bool:
    return len(step.operands) == 2 and len(step.results) == 1 and _is_arithmetic(step.op)


def _fill_result(op: Operation, *operands: SSAValue) -> bool:
    return np.broadcast_shapes(*map(shape_of, operands)) == shape_of(op.results[0])


def _hoist_invariants(kernel: Operation, code: PreparedKernel) -> None:
    """Move the steps that depend only on constants and the kernel's arguments to `code.invariant`.

    They then run once for a launch, even if no program reaches them, so none may be able to fault.
    """
    known = set(keys_of(kernel.regions[0].blocks[0].args))
    for steps in code.steps.values():
        remaining: list[PreparedOp] = []
        for step in steps:
            if _is_plain(step) and known.issuperset(step.operands) and _cannot_fault(step.op):
                code.invariant.append(step)
                known.update(step.results)
            else:
                remaining.append(step)
        steps[:] = remaining


def _is_plain(step: PreparedOp) -> bool:
    """Return whether a step does nothing but compute one result from its operands."""
    return step.convention is Convention.PURE and len(step.results) == 1 and not step.prelude


def _is_arithmetic(op: Operation) -> bool:
    return op.dialect_name() in ("arith", "math") or type(op) is tt.AddPtrOp


def _cannot_fault(op: Operation) -> bool:
    return _is_arithmetic(op) or type(op) in (*RESHAPING_OPS, tt.MakeRangeOp)
