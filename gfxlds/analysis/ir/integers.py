"""What `arith` computes on integers: two's complement, at the width of each type."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import cache

from xdsl.dialects.builtin import IndexType, IntegerAttr, IntegerType
from xdsl.ir import Attribute, Operation, OpResult, SSAValue

from gfxlds.dialects import arith
from gfxlds.dialects.arith import CmpIOp
from gfxlds.dialects.types import element_bits, element_of


def width(type: Attribute) -> int:
    """The bits of an integer or of a tensor's integers; 0 for anything else."""
    element = element_of(type)
    return element_bits(element) if isinstance(element, IntegerType | IndexType) else 0


def unsigned(number: int, bits: int) -> int:
    return number % (1 << bits)


def signed(number: int, bits: int) -> int:
    sign = 1 << bits - 1
    return (unsigned(number, bits) ^ sign) - sign


def quotient(left: int, right: int) -> int:
    """Rounded towards zero."""
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


def remainder(left: int, right: int) -> int:
    return left - right * quotient(left, right)


def _ceiling(left: int, right: int) -> int:
    return -(-left // right)


# How each op reads its operands, and what it makes of them.
_RULES: dict[str, tuple[Callable[[int, int], int], Callable[..., int]]] = {
    "arith.addi": (signed, operator.add),
    "arith.subi": (signed, operator.sub),
    "arith.muli": (signed, operator.mul),
    "arith.andi": (signed, operator.and_),
    "arith.ori": (signed, operator.or_),
    "arith.xori": (signed, operator.xor),
    "arith.divsi": (signed, quotient),
    "arith.divui": (unsigned, quotient),
    "arith.remsi": (signed, remainder),
    "arith.remui": (unsigned, remainder),
    "arith.floordivsi": (signed, operator.floordiv),
    "arith.ceildivsi": (signed, _ceiling),
    "arith.ceildivui": (unsigned, _ceiling),
    "arith.minsi": (signed, min),
    "arith.minui": (unsigned, min),
    "arith.maxsi": (signed, max),
    "arith.maxui": (unsigned, max),
    "arith.shli": (unsigned, operator.lshift),
    "arith.shrsi": (signed, operator.rshift),
    "arith.shrui": (unsigned, operator.rshift),
    "arith.extsi": (signed, int),
    "arith.extui": (unsigned, int),
    "arith.trunci": (signed, int),
    "arith.index_cast": (signed, int),
    "arith.index_castui": (unsigned, int),
}
_PREDICATES = {
    "eq": (signed, operator.eq),
    "ne": (signed, operator.ne),
    "slt": (signed, operator.lt),
    "sle": (signed, operator.le),
    "sgt": (signed, operator.gt),
    "sge": (signed, operator.ge),
    "ult": (unsigned, operator.lt),
    "ule": (unsigned, operator.le),
    "ugt": (unsigned, operator.gt),
    "uge": (unsigned, operator.ge),
}

EVALUATED = frozenset({*_RULES, CmpIOp.name})
"""The names of the ops that `evaluate` takes."""


def evaluate(op: Operation, operands: Sequence[int]) -> int | None:
    """The op's result as a signed number, so true is -1. None where MLIR leaves it undefined."""
    return evaluator(op)(*operands)


def evaluator(op: Operation) -> Callable[..., int | None]:
    """As `evaluate`, for an op that is evaluated often."""
    name = op.keyword("predicate") if isinstance(op, CmpIOp) else op.name
    return _evaluator(name, width(op.operands[0].type), width(op.results[0].type))


@cache
def _evaluator(name: str, bits: int, result_bits: int) -> Callable[..., int | None]:
    read, compute = _PREDICATES.get(name) or _RULES[name]
    mask, sign = (1 << bits) - 1, (1 << bits - 1) * (read is signed)
    result_mask, result_sign = (1 << result_bits) - 1, 1 << result_bits - 1
    is_shift = name.startswith("arith.sh")

    def apply(left: int, right: int | None = None) -> int | None:
        left = (left & mask ^ sign) - sign
        if right is not None:
            right = (right & mask ^ sign) - sign
            if is_shift and not 0 <= right < bits:
                return None
            try:
                left = compute(left, right)
            except ZeroDivisionError:
                return None
        return (left & result_mask ^ result_sign) - result_sign

    return apply


def constant_of(value: SSAValue) -> int | None:
    """The value of an integer `arith.constant`, with true as 1."""
    if isinstance(value, OpResult) and isinstance(value.op, arith.ConstantOp):
        literal = value.op.get_attr_or_prop("value")
        if isinstance(literal, IntegerAttr):
            return abs(literal.value.data) if width(literal.type) == 1 else literal.value.data
    return None
