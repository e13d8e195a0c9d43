"""The folds that can decide a branch or remove a buffer."""

from __future__ import annotations

from collections.abc import Callable

from xdsl.ir import Operation

from gfxlds.analysis.ir import integers
from gfxlds.analysis.triton.cfg.graph import Node, Value
from gfxlds.dialects.arith import ConstantOp
from gfxlds.dialects.types import MemDescType

_NEUTRAL = {"arith.addi": 0, "arith.muli": 1, "arith.andi": -1, "arith.ori": 0, "arith.xori": 0}
_ABSORBING = {"arith.muli": 0, "arith.andi": 0, "arith.ori": -1}
_CANCELLING = ("arith.subi", "arith.xori", "arith.cmpi")
"""Given one value twice, these give the same result whatever it is."""


def integer_constant(op: Operation) -> int | None:
    """The bits of an `arith.constant` that is an integer, or a tensor of one integer."""
    bits = integers.width(op.results[0].type)
    if not bits or not isinstance(op, ConstantOp) or len(numbers := op.numbers) != 1:
        return None
    return integers.unsigned(int(numbers[0]), bits)


def fold(node: Node) -> bool:
    """Replace the result of a node named in FOLDS by something simpler, if there is such."""
    result = node.results[0]
    if result.replacement is not None:
        return False
    simpler = FOLDS[node.name](node, [operand.resolved() for operand in node.operands])
    if isinstance(simpler, int):
        simpler = Value(
            result.type, constant=integers.unsigned(simpler, integers.width(result.type))
        )
    if simpler is not result:
        result.replacement = simpler
    return result.replacement is not None


def signed(value: Value) -> int | None:
    if value.constant is None:
        return None
    return integers.signed(value.constant, integers.width(value.type))


def _arithmetic(node: Node, operands: list[Value]) -> Value | int | None:
    constants = [operand.constant for operand in operands if operand.constant is not None]
    if len(constants) == len(operands):
        return integers.evaluate(node.op, constants)
    if len(operands) == 1:
        return None
    left, right = operands
    if constants:
        unknown, known = (left, right) if left.constant is None else (right, left)
        if signed(known) == _NEUTRAL.get(node.name):
            return unknown
        return known if signed(known) == _ABSORBING.get(node.name) else None
    if left is not right:
        return None
    if node.name in _CANCELLING:
        return integers.evaluate(node.op, (0, 0))
    return left if node.name in ("arith.andi", "arith.ori") else None


def _select(_: Node, operands: list[Value]) -> Value | None:
    condition, if_true, if_false = operands
    if condition.constant is not None:
        return if_true if condition.constant else if_false
    if if_true.constant is not None and if_true.constant == if_false.constant:
        return if_true
    if (if_true.constant, if_false.constant) == (1, 0) and if_true.type == condition.type:
        return condition
    return if_true if if_true is if_false else None


def _copy_of_constant_buffer(node: Node, operands: list[Value]) -> Value | None:
    """An immutable buffer, filled from another of its type, is that other."""
    type = node.results[0].type
    load = operands[0].definer if operands else None
    if not isinstance(load, Node) or load.name != "ttg.local_load":
        return None
    source = load.operands[0].resolved()
    original = source.definer
    if not isinstance(original, Node) or original.name != "ttg.local_alloc":
        return None
    if not isinstance(type, MemDescType) or type.mutable or source.type != type:
        return None
    original.copies = (*original.copies, node.op)
    return source


FOLDS: dict[str, Callable[[Node, list[Value]], Value | int | None]] = {
    **dict.fromkeys(integers.EVALUATED, _arithmetic),
    "arith.select": _select,
    "ttg.local_alloc": _copy_of_constant_buffer,
}
