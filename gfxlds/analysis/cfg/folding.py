"""The folds that can decide a branch or remove a buffer."""

from __future__ import annotations

import operator
from collections.abc import Callable

from xdsl.dialects.builtin import IndexType, IntegerAttr, IntegerType
from xdsl.ir import Attribute, Operation

from gfxlds.analysis.cfg.graph import Node, Value
from gfxlds.dialects.arith import ConstantOp
from gfxlds.dialects.types import MemDescType, element_of

_Binary = Callable[[int, int], int]


def _quotient(left: int, right: int) -> int:
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


_ON_BITS: dict[str, _Binary] = {
    "arith.addi": operator.add,
    "arith.subi": operator.sub,
    "arith.muli": operator.mul,
    "arith.andi": operator.and_,
    "arith.ori": operator.or_,
    "arith.xori": operator.xor,
    "arith.divui": operator.floordiv,
    "arith.remui": operator.mod,
    "arith.minui": min,
    "arith.maxui": max,
}
_ON_SIGNED: dict[str, _Binary] = {
    "arith.divsi": _quotient,
    "arith.remsi": lambda left, right: left - right * _quotient(left, right),
    "arith.minsi": min,
    "arith.maxsi": max,
}
_DIVISIONS = ("arith.div", "arith.rem")
_NEUTRAL = {"arith.addi": 0, "arith.muli": 1, "arith.andi": -1, "arith.ori": 0, "arith.xori": 0}
_ABSORBING = {"arith.muli": 0, "arith.andi": 0, "arith.ori": -1}
_ORDERINGS = (operator.lt, operator.le, operator.gt, operator.ge)
_PREDICATES: tuple[_Binary, ...] = (operator.eq, operator.ne, *_ORDERINGS, *_ORDERINGS)
_FIRST_UNSIGNED_PREDICATE = 6


def integer_constant(op: Operation) -> int | None:
    """The bits of an `arith.constant` that is an integer, or a tensor of one integer."""
    bits = _width(op.results[0].type)
    if not bits or not isinstance(op, ConstantOp) or len(numbers := op.numbers) != 1:
        return None
    return int(numbers[0]) % (1 << bits)


def fold(node: Node) -> bool:
    """Replace the result of a node named in FOLDS by something simpler, if there is such."""
    result = node.results[0]
    if result.replacement is not None:
        return False
    simpler = FOLDS[node.name](node, [operand.resolved() for operand in node.operands])
    if isinstance(simpler, int):
        simpler = Value(result.type, constant=simpler % (1 << _width(result.type)))
    if simpler is not result:
        result.replacement = simpler
    return result.replacement is not None


def signed(value: Value) -> int | None:
    if value.constant is None:
        return None
    sign = 1 << _width(value.type) - 1
    return (value.constant ^ sign) - sign


def _width(type: Attribute) -> int:
    """0 for anything but integers."""
    type = element_of(type)
    if isinstance(type, IntegerType):
        return type.width.data
    return 64 if isinstance(type, IndexType) else 0


def _arithmetic(node: Node, operands: list[Value]) -> Value | int | None:
    left, right = operands
    name = node.name
    if left.constant is None and right.constant is None:
        if left is right and name in ("arith.andi", "arith.ori"):
            return left
        cancels = left is right and name in ("arith.subi", "arith.xori") and _width(left.type)
        return 0 if cancels else None
    if left.constant is None or right.constant is None:
        unknown, known = (left, right) if left.constant is None else (right, left)
        if signed(known) == _NEUTRAL.get(name):
            return unknown
        return known if signed(known) == _ABSORBING.get(name) else None
    if name.startswith(_DIVISIONS) and right.constant == 0:
        return None
    if name in _ON_BITS:
        return _ON_BITS[name](left.constant, right.constant)
    return _ON_SIGNED[name](signed(left) or 0, signed(right) or 0)


def _comparison(node: Node, operands: list[Value]) -> int | None:
    left, right = operands
    if left is not right and (left.constant is None or right.constant is None):
        return None
    predicate = node.op.get_attr_or_prop("predicate")
    if not isinstance(predicate, IntegerAttr) or not _width(left.type):
        return None
    index = predicate.value.data
    if index >= _FIRST_UNSIGNED_PREDICATE:
        return int(_PREDICATES[index](left.constant or 0, right.constant or 0))
    return int(_PREDICATES[index](signed(left) or 0, signed(right) or 0))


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
    **dict.fromkeys([*_ON_BITS, *_ON_SIGNED], _arithmetic),
    **dict.fromkeys(["arith.extui", "arith.trunci"], lambda _, operands: operands[0].constant),
    **dict.fromkeys(["arith.extsi", "arith.index_cast"], lambda _, operands: signed(operands[0])),
    "arith.cmpi": _comparison,
    "arith.select": _select,
    "ttg.local_alloc": _copy_of_constant_buffer,
}
