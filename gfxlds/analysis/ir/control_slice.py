"""The integer ops that steer a kernel's control flow, and guesses for when they are not known."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

from xdsl.dialects import arith
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from gfxlds.analysis.ir import flow
from gfxlds.analysis.ir.control_flow import ASSUMED_TRIPS, ops_in
from gfxlds.analysis.ir.integers import INTEGER_OPS
from gfxlds.dialects import scf, tt
from gfxlds.dialects.arith import predicate_of
from gfxlds.dialects.definition import class_of
from gfxlds.dialects.regions import RegionOp
from gfxlds.dialects.traits import control_operands, must_be_kept
from gfxlds.dialects.types import MemDescType

Values = dict[SSAValue, int | None]
"""The number in each of some integer values, or None where it is not known."""

_DATA = TensorType | MemDescType
_RISING_OPS = arith.ExtSIOp, arith.TruncIOp, arith.IndexCastOp


class ControlSlice:
    """The part of a kernel that must be evaluated to know how often each block runs."""

    def __init__(self, ops: Sequence[Operation]) -> None:
        control = [op for op in ops if _is_control(op)]
        steering = [value for op in control for value in control_operands(op)]
        self.values = set(flow.backward_slice(steering, _inputs_of))
        """The integers on which some branch or loop bound depends."""
        needed = {*control, *(value.owner for value in self.values)}
        self.steps: dict[Block | None, list[Operation]] = defaultdict(list)
        """The ops of each block that steer control or compute one of `values`, in order."""
        for op in ops:
            if op in needed:
                self.steps[op.parent].append(op)
        ids = (op for op in needed if isinstance(op, tt.GetProgramIdOp))
        self.axes = sorted({op.axis.value.data for op in ids})
        """The axes of the grid along which programs may differ in their control flow."""

    def carries_values(self, loop: scf.ForOp) -> bool:
        """Return whether control flow depends on what one iteration passes to the next."""
        return not self.values.isdisjoint((*loop.body.block.args[1:], *loop.results))


def _is_control(op: Operation) -> bool:
    return isinstance(op, RegionOp | tt.CallOp | scf.ConditionOp) or bool(op.successors)


def _operands_of(value: SSAValue) -> Sequence[SSAValue]:
    """Return the operands of the integer op that computes `value`, or nothing for any other op."""
    op = value.owner
    if isinstance(op, Operation) and (
        class_of(op) in INTEGER_OPS or isinstance(op, arith.SelectOp)
    ):
        return op.operands
    return ()


def _inputs_of(value: SSAValue) -> Sequence[SSAValue]:
    return _operands_of(value) or flow.sources(value)


def upper_bound(value: SSAValue, known: Mapping[SSAValue, int | None]) -> int | None:
    """Return a number that `value` cannot exceed, as `min(n, 1) - 1` cannot exceed 0."""
    offset = 0
    while (number := known.get(value)) is None:
        op, operands = value.owner, _operands_of(value)
        numbers = [known.get(operand) for operand in operands]
        if isinstance(op, _RISING_OPS):
            value = operands[0]
        elif isinstance(op, arith.SubiOp) and numbers[1] is not None:
            value, offset = operands[0], offset - numbers[1]
        elif isinstance(op, arith.AddiOp | arith.MinSIOp) and numbers != [None, None]:
            number = numbers[1] if numbers[0] is None else numbers[0]
            if isinstance(op, arith.MinSIOp):
                break
            value, offset = operands[numbers.index(None)], offset + (number or 0)
        else:
            break
    return None if number is None else number + offset


def guessed_shares(selector: SSAValue, arms: Sequence[Block | None]) -> list[float]:
    """Guess how often each arm of a branch is taken, if the value that selects one is not known.

    A test of a loop's counter for equality passes once in a loop. Otherwise the arms that do
    any work share the runs equally, so an early exit is never taken.
    """
    test = selector.owner
    predicate = predicate_of(test) if isinstance(test, arith.CmpiOp) and len(arms) == 2 else None
    inputs = flow.backward_slice([selector], _operands_of) if predicate in ("eq", "ne") else ()
    if any(map(_is_loop_variable, inputs)):
        once = [1 / ASSUMED_TRIPS, 1 - 1 / ASSUMED_TRIPS]
        return once if predicate == "eq" else once[::-1]
    working = [arm is not None and _does_work(arm) for arm in arms]
    if not any(working):
        return [1 / len(arms)] * len(arms)
    return [does_work / sum(working) for does_work in working]


def _is_loop_variable(value: SSAValue) -> bool:
    is_argument = isinstance(value, BlockArgument)
    return is_argument and isinstance(value.block.parent_op(), scf.ForOp | scf.WhileOp)


def _does_work(block: Block) -> bool:
    """Return whether a block computes on tensors, has side effects, or branches on."""
    last = block.last_op
    if last is not None and last.successors:
        return True
    ops = (inner for op in block.ops for inner in (op, *ops_in(op)))
    return any(
        must_be_kept(op) or any(isinstance(kind, _DATA) for kind in op.operand_types)
        for op in ops
        if op.next_op is not None and not isinstance(op, arith.SelectOp)
    )
