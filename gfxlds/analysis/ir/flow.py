"""How values flow, unchanged, through branches, regions, selects and calls."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeGuard

from xdsl.dialects import arith, cf
from xdsl.ir import Block, BlockArgument, Operation, OpResult, Region, SSAValue

from gfxlds.analysis.ir.call_graph import callee_of, calls_to
from gfxlds.analysis.ir.control_flow import reachable_blocks
from gfxlds.dialects import scf, tt, ttg
from gfxlds.dialects.intrinsics import PoisonOp
from gfxlds.dialects.regions import RegionOp
from gfxlds.dialects.traits import ControlFlow, is_a


def sources(value: SSAValue) -> tuple[SSAValue, ...]:
    """Return the values that control flow, a select or a call can pass on as `value`.

    For a loop-carried value, the initial value comes first. The result is empty for a value that an
    op computes (including a memdesc view), for an induction variable, and for an argument of a
    function that is never called.
    """
    if isinstance(value, BlockArgument):
        block, op = value.block, value.block.parent_op()
        if block.prev_block is not None and block.parent is not None:
            return tuple(_branch_operands(block.parent, value))
        if isinstance(op, tt.FuncOp):
            return tuple(call.operands[value.index] for call in calls_to(op))
    else:
        assert isinstance(value, OpResult)
        op = value.op
        if isinstance(op, arith.SelectOp):
            return tuple(op.operands[1:])
        if isinstance(op, tt.CallOp):
            exits = (block.last_op for block in callee_of(op).regions[0].blocks)
            return tuple(ret.operands[value.index] for ret in exits if isinstance(ret, tt.ReturnOp))
    return tuple(op.incoming(value)) if isinstance(op, RegionOp) and only_carries(op) else ()


def backward_slice(
    values: Iterable[SSAValue], inputs_of: Callable[[SSAValue], Iterable[SSAValue]] = sources
) -> list[SSAValue]:
    """Return `values` and all that they come from by following `inputs_of`, nearest first."""
    reached = list(dict.fromkeys(values))
    seen = set(reached)
    for value in reached:
        for earlier in inputs_of(value):
            if earlier not in seen:
                seen.add(earlier)
                reached.append(earlier)
    return reached


def only_carries(op: Operation) -> bool:
    """Return whether `op` only steers control or passes values on, and computes nothing."""
    if isinstance(op, ttg.MaskOp):  # its results are undefined when its predicate is false
        return False
    return is_a(op, ControlFlow) or isinstance(op, arith.SelectOp | PoisonOp | cf.AssertOp)


def edges(branch: Operation) -> list[tuple[Block, Sequence[SSAValue]]]:
    """Return each successor of a `cf` op with the values passed to it. A default comes first."""
    operands = tuple(branch.operands)
    start = len(operands) - sum(len(block.args) for block in branch.successors)
    pairs: list[tuple[Block, Sequence[SSAValue]]] = []
    for block in branch.successors:
        pairs.append((block, operands[start : start + len(block.args)]))
        start += len(block.args)
    return pairs


def is_function_argument(value: SSAValue) -> TypeGuard[BlockArgument]:
    if not isinstance(value, BlockArgument) or value.block.prev_block is not None:
        return False
    return isinstance(value.block.parent_op(), tt.FuncOp)


def loop_counted_by(value: SSAValue) -> scf.ForOp | None:
    """Return the `scf.for` whose induction variable `value` is, if any."""
    if not isinstance(value, BlockArgument) or value.index != 0:
        return None
    loop = value.block.parent_op()
    return loop if isinstance(loop, scf.ForOp) else None


def _branch_operands(region: Region, argument: BlockArgument) -> Iterator[SSAValue]:
    """Yield what each branch passes as `argument`. A loop's entry edge precedes its back edges."""
    for block in reachable_blocks(region):
        for successor, operands in edges(block.last_op) if block.last_op else ():
            if successor is argument.block:
                yield operands[argument.index]
