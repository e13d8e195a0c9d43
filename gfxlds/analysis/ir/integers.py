"""What `arith` computes on integers: two's complement, at the width of each type."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import cache

from xdsl.dialects import arith
from xdsl.dialects.builtin import IndexType, IntegerAttr, IntegerType
from xdsl.ir import Attribute, Operation, OpResult, SSAValue

from gfxlds.dialects.arith import IndexCastUIOp, predicate_of
from gfxlds.dialects.definition import class_of
from gfxlds.dialects.types import element_bits, element_of


def width(type: Attribute) -> int:
    """Return the bits of an integer type or of a tensor's integers, and 0 for any other type."""
    element = element_of(type)
    return element_bits(element) if isinstance(element, IntegerType | IndexType) else 0


def unsigned(number: int, bits: int) -> int:
    return number % (1 << bits)


def signed(number: int, bits: int) -> int:
    sign = 1 << bits - 1
    return (unsigned(number, bits) ^ sign) - sign


def quotient(left: int, right: int) -> int:
    """Return `left / right`, rounded towards zero."""
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


def remainder(left: int, right: int) -> int:
    return left - right * quotient(left, right)


def _divide_rounding_up(left: int, right: int) -> int:
    return -(-left // right)


_Rule = tuple[Callable[[int, int], int], Callable[..., int]]
"""Whether an op reads its operands as signed or unsigned, and what it computes from them."""

_RULES: dict[type[Operation], _Rule] = {
    arith.AddiOp: (signed, operator.add),
    arith.SubiOp: (signed, operator.sub),
    arith.MuliOp: (signed, operator.mul),
    arith.AndIOp: (signed, operator.and_),
    arith.OrIOp: (signed, operator.or_),
    arith.XOrIOp: (signed, operator.xor),
    arith.DivSIOp: (signed, quotient),
    arith.DivUIOp: (unsigned, quotient),
    arith.RemSIOp: (signed, remainder),
    arith.RemUIOp: (unsigned, remainder),
    arith.FloorDivSIOp: (signed, operator.floordiv),
    arith.CeilDivSIOp: (signed, _divide_rounding_up),
    arith.CeilDivUIOp: (unsigned, _divide_rounding_up),
    arith.MinSIOp: (signed, min),
    arith.MinUIOp: (unsigned, min),
    arith.MaxSIOp: (signed, max),
    arith.MaxUIOp: (unsigned, max),
    arith.ShLIOp: (unsigned, operator.lshift),
    arith.ShRSIOp: (signed, operator.rshift),
    arith.ShRUIOp: (unsigned, operator.rshift),
    arith.ExtSIOp: (signed, int),
    arith.ExtUIOp: (unsigned, int),
    arith.TruncIOp: (signed, int),
    arith.IndexCastOp: (signed, int),
    IndexCastUIOp: (unsigned, int),
}
_PREDICATES: dict[str, _Rule] = {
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

INTEGER_OPS = frozenset({*_RULES, arith.CmpiOp})
"""The classes of the ops that `evaluate` takes."""


def evaluate(op: Operation, operands: Sequence[int]) -> int | None:
    """Return an op's result as a signed number (true is -1), or None if it is undefined."""
    return function_of(op)(*operands)


def function_of(op: Operation) -> Callable[..., int | None]:
    """Return a function that evaluates `op`, for use on many operands."""
    rule = _PREDICATES[predicate_of(op)] if isinstance(op, arith.CmpiOp) else _RULES[class_of(op)]
    return _function(rule, width(op.operands[0].type), width(op.results[0].type))


@cache
def _function(rule: _Rule, bits: int, result_bits: int) -> Callable[..., int | None]:
    read, compute = rule
    # `signed` and `unsigned` are inlined below, since this is the race check's inner loop.
    mask = (1 << bits) - 1
    sign = 1 << bits - 1 if read is signed else 0
    result_mask = (1 << result_bits) - 1
    result_sign = 1 << result_bits - 1
    is_shift = compute in (operator.lshift, operator.rshift)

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
    """Return the value of a scalar integer `arith.constant` (true is 1), or else None."""
    if isinstance(value, OpResult) and isinstance(value.op, arith.ConstantOp):
        literal = value.op.get_attr_or_prop("value")
        if isinstance(literal, IntegerAttr):
            return abs(literal.value.data) if width(literal.type) == 1 else literal.value.data
    return None
