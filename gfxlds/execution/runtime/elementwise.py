"""Ops that treat each element alone. One function serves scalars and whole tensors."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Attribute, Operation

from gfxlds.dialects import arith, tt
from gfxlds.dialects.types import element_of
from gfxlds.execution.runtime import numbers
from gfxlds.execution.runtime.functions import Function, library_function, math_function
from gfxlds.execution.runtime.numbers import DType, signed, wrap
from gfxlds.execution.simulator.dtypes import Array, numpy_dtype, unsigned


def _truncating_divide(a: Array, b: Array) -> Array:
    return (a - np.fmod(a, b)) // b


def _ceiling_divide(a: Array, b: Array) -> Array:
    return a // b + (a % b != 0)


def _multiply_high(a: Array, b: Array) -> Array:
    wide = np.uint64 if a.itemsize < 8 else object
    product = np.asarray(a).astype(wide) * np.asarray(b).astype(wide)
    return np.asarray(product // np.array(1 << 8 * a.itemsize, wide), np.uint64)


def _less_or_greater(a: Array, b: Array) -> Array:
    return (a < b) | (a > b)


def _quotient(divide: Function) -> Function:
    """Division by zero is undefined. This gives what LLVM's 32-bit code for the chip does."""

    def quotient(a: Array, b: Array) -> Array:
        if b.all():
            return divide(a, b)
        one = np.ones_like(a)
        by_zero = np.where(a < 0, a - one, np.maximum(a, one) + one)
        return np.where(b == 0, by_zero, divide(a, b))[()]

    return quotient


def _remainder(divide: Function) -> Function:
    """As for `_quotient`, the remainder of a division by zero is the dividend."""
    return lambda a, b: divide(a, b) if b.all() else np.where(b == 0, a, divide(a, b))[()]


def _shift(move: Function) -> Function:
    """A shift by the width or more is undefined. The chip uses the low bits of the amount."""
    return lambda a, b: move(a, b & (8 * max(a.itemsize, 2) - 1))


# How the operands are read, and what is done to them.
_INTEGER: dict[str, tuple[Function, Function]] = {
    "addi": (signed, operator.add),
    "subi": (signed, operator.sub),
    "muli": (signed, operator.mul),
    "divsi": (signed, _quotient(_truncating_divide)),
    "divui": (unsigned, _quotient(operator.floordiv)),
    "ceildivsi": (signed, _quotient(_ceiling_divide)),
    "ceildivui": (unsigned, _quotient(_ceiling_divide)),
    "floordivsi": (signed, _quotient(operator.floordiv)),
    "remsi": (signed, _remainder(np.fmod)),
    "remui": (unsigned, _remainder(operator.mod)),
    "shli": (unsigned, _shift(operator.lshift)),
    "shrsi": (signed, _shift(operator.rshift)),
    "shrui": (unsigned, _shift(operator.rshift)),
    "minsi": (signed, np.minimum),
    "minui": (unsigned, np.minimum),
    "maxsi": (signed, np.maximum),
    "maxui": (unsigned, np.maximum),
    "mulhiui": (unsigned, _multiply_high),
}

# The ops whose numpy counterpart already gives the result's type and rounding.
_DIRECT: dict[str, Function] = {
    "andi": operator.and_,
    "ori": operator.or_,
    "xori": operator.xor,
    "addf": operator.add,
    "subf": operator.sub,
    "mulf": operator.mul,
    **dict.fromkeys(("divf", "precise_divf", "approx_divf"), operator.truediv),
    "remf": np.fmod,
    "negf": operator.neg,
    "minimumf": np.minimum,
    "maximumf": np.maximum,
    "minnumf": np.fmin,
    "maxnumf": np.fmax,
    "precise_sqrt": np.sqrt,
    "int_to_ptr": lambda x: x,
    "ptr_to_int": lambda x: x,
}

_CASTS: dict[str, Callable[[Array, DType], Array]] = {
    **dict.fromkeys(("extsi", "trunci", "index_cast"), lambda x, to: wrap(signed(x), to)),
    **dict.fromkeys(("extui", "index_castui"), lambda x, to: wrap(unsigned(x), to)),
    "extf": numbers.round_to_nearest,
    "fptosi": lambda x, to: numbers.float_to_integer(x, to, "i"),
    "fptoui": lambda x, to: numbers.float_to_integer(x, to, "u"),
    "bitcast": lambda x, to: x.view(to),
}

_RELATIONS: dict[str, Function] = {
    name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")
}
_ORDERED: dict[str, Function] = {
    **{f"o{name}": relation for name, relation in _RELATIONS.items()},
    "one": _less_or_greater,
    "ord": lambda a, b: ~(np.isnan(a) | np.isnan(b)),
    "false": lambda a, _: np.zeros_like(a, np.bool_),
}
# Each unordered comparison is the negation of an ordered one.
_OPPOSITES = {
    "ueq": "one", "une": "oeq", "ult": "oge", "ule": "ogt", "ugt": "ole", "uge": "olt",
    "uno": "ord", "true": "false",
}  # fmt: skip


def elementwise(op: Operation) -> Function | None:
    """Operand values -> result value, or None if this is not an elementwise op that can run.

    The casts that round are in `rounding`.
    """
    dialect, _, name = op.name.partition(".")
    if dialect not in ("arith", "math", "tt"):
        return None
    if build := _BUILDERS.get(name):
        return build(op)
    if name in _DIRECT:
        return _DIRECT[name]
    if dialect == "math":
        return math_function(name, _result_dtype(op))
    if name in _INTEGER:
        (read, function), dtype = _INTEGER[name], _result_dtype(op)
        return lambda a, b: wrap(function(read(a), read(b)), dtype)
    return _cast(op, _CASTS.get(name))


def _result_dtype(op: Operation) -> DType:
    return numpy_dtype(op.results[0].type)


def _cast(op: Operation, convert: Callable[[Array, DType], Array] | None) -> Function | None:
    if convert is None:
        return None
    dtype = _result_dtype(op)
    return lambda x: convert(x, dtype)


def _constant(op: arith.ConstantOp) -> Function:
    dtype, literals = _result_dtype(op), op.numbers
    if dtype.kind in "ib":
        values = wrap(np.array([int(each) % (1 << 64) for each in literals], np.uint64), dtype)
    else:
        values = np.array(literals, np.float64).astype(dtype)
    if not isinstance(kind := op.result.type, TensorType):
        return lambda: values[0]
    shape = kind.get_shape()
    value = values.reshape(shape) if len(values) > 1 else np.broadcast_to(values[0], shape)
    return lambda: value


def _compare_integers(op: arith.CmpIOp) -> Function:
    predicate = op.keyword("predicate")
    read, relation = unsigned if predicate[0] == "u" else signed, _RELATIONS[predicate[-2:]]
    return lambda a, b: relation(read(a), read(b))


def _compare_floats(op: arith.CmpFOp) -> Function:
    if (predicate := op.keyword("predicate")) in _ORDERED:
        return _ORDERED[predicate]
    opposite = _ORDERED[_OPPOSITES[predicate]]
    return lambda a, b: ~opposite(a, b)


def _select(condition: Array, if_true: Any, if_false: Any) -> Any:
    """A scalar condition may also choose between memdescs, descriptors or tokens."""
    if condition.ndim:
        return np.where(condition, if_true, if_false)
    return if_true if condition else if_false


def _clamp(op: tt.ClampFOp) -> Function:
    if op.keyword("propagateNan") == "all":
        return lambda x, low, high: np.minimum(np.maximum(x, low), high)
    return lambda x, low, high: np.fmin(np.fmax(x, low), high)


def _multiply_extended(op: Operation) -> Function:
    """The low and the high half of the product."""
    dtype, is_signed = _result_dtype(op), op.name == "arith.mulsi_extended"

    def halves(a: Array, b: Array) -> list[Array]:
        high = wrap(_multiply_high(unsigned(a), unsigned(b)), dtype)
        if is_signed:
            # Read as unsigned, a negative factor was too large by 2**bits.
            high = high - (a < 0) * b - (b < 0) * a
        return [a * b, high]

    return (lambda a, b: [a & b, np.zeros_like(a)]) if dtype == np.bool_ else halves


def pointee_dtype(pointers: Attribute) -> DType:
    """What a pointer, or each of a tensor of pointers, points to."""
    pointer = element_of(pointers)
    assert isinstance(pointer, tt.PointerType)
    return numpy_dtype(pointer.pointee_type)


def _add_pointer(op: tt.AddPtrOp) -> Function:
    element_bytes = np.int64(pointee_dtype(op.result.type).itemsize)
    return lambda pointer, offset: pointer + signed(offset).astype(np.int64) * element_bytes


_BUILDERS: dict[str, Callable[[Any], Function | None]] = {
    "constant": _constant,
    "cmpi": _compare_integers,
    "cmpf": _compare_floats,
    "select": lambda _: _select,
    **dict.fromkeys(("mulsi_extended", "mului_extended"), _multiply_extended),
    "clampf": _clamp,
    "addptr": _add_pointer,
    "extern_elementwise": lambda op: library_function(op.symbol.data, _result_dtype(op)),
}
