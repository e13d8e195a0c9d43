"""Elementwise ops, and the functions of the math dialect and of AMD's device library.

One numpy function serves scalars and whole tensors. Math functions are computed in f64 and rounded
once: the hardware's approximations are not imitated.
"""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from statistics import NormalDist
from typing import Any

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Attribute, Operation

from gfxlds.dialects import tt
from gfxlds.dialects.arith import IndexCastUIOp, RemfOp, numbers_of, predicate_of
from gfxlds.dialects.definition import class_of
from gfxlds.dialects.types import element_of
from gfxlds.execution.runtime import numbers
from gfxlds.execution.runtime.numbers import DType, float_to_integer, round_to_nearest, signed, wrap
from gfxlds.execution.simulator.dtypes import Array, is_all, numpy_dtype, unsigned

Function = Callable[..., Any]
_F64 = np.dtype(np.float64)


def _vectorized(function: Function, dtype: Any = np.float64) -> Function:
    """Return `function` applied to each element, as `np.vectorize` does in twice the time."""

    def apply(*operands: Array) -> Array:
        arrays = np.broadcast_arrays(*operands)
        results = map(function, *[array.ravel().tolist() for array in arrays])
        return np.fromiter(results, dtype, arrays[0].size).reshape(arrays[0].shape)

    return apply


def _erfinv(x: float) -> float:
    if not abs(x) < 1:
        return x * math.inf if abs(x) == 1 else math.nan
    guess = math.copysign(NormalDist().inv_cdf((1 - abs(x)) / 2) / math.sqrt(2), x)
    # One Newton step restores the digits that 1 - |x| loses near zero.
    return guess - (math.erf(guess) - x) * math.sqrt(math.pi) / 2 * math.exp(guess * guess)


def _lgamma(x: float) -> float:
    try:
        return math.lgamma(x)
    except (ValueError, OverflowError):
        return math.inf


def _exact_fma(a: float, b: float, c: float) -> float:
    try:
        return float(Fraction(a) * Fraction(b) + Fraction(c)) or a * b + c
    except (ValueError, OverflowError):
        return a * b + c


def _round_half_away(x: Array) -> Array:
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


def _ilogb(x: Array) -> Array:
    special = np.where(np.isinf(x), math.inf, -math.inf)
    return np.where(np.isfinite(x) & (x != 0), np.frexp(x)[1] - 1, special)


_AS_IN_NUMPY = """
    fabs ceil floor trunc rint sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh
    tanh copysign fmod fmin fmax hypot i0 isfinite isinf isnan signbit
"""
_REAL: dict[str, Function] = {
    **{name: getattr(np, name) for name in _AS_IN_NUMPY.split()},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "tan2")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sinh", "cosh", "tanh")},
    **dict.fromkeys(("pow", "powf", "pown"), np.power),
    **dict.fromkeys(("roundeven", "nearbyint", "llrint"), np.rint),
    "absf": np.fabs,
    "erf": _vectorized(math.erf),
    "erfc": _vectorized(math.erfc),
    "erfinv": _vectorized(_erfinv),
    "fast_expf": np.exp,
    "fast_fdividef": np.divide,
    "fast_tanhf": np.tanh,
    "fma": lambda a, b, c: a * b + c,
    "ilogb": _ilogb,
    "ldexp": lambda x, n: np.ldexp(x, n.astype(np.int32)),
    "lgamma": _vectorized(_lgamma),
    "round": _round_half_away,
    "rsqrt": lambda x: 1 / np.sqrt(x),
}

_bit_count = _vectorized(int.bit_count, np.int64)
_bit_length = _vectorized(int.bit_length, np.int64)
_BIT_FUNCTIONS: dict[str, Function] = {
    **dict.fromkeys(("absi", "iabs"), np.abs),
    **dict.fromkeys(("ctpop", "popcount"), lambda x: _bit_count(unsigned(x))),
    **dict.fromkeys(("ctlz", "clz"), lambda x: 8 * x.itemsize - _bit_length(unsigned(x))),
    "cttz": lambda x: _bit_count(unsigned(~x & (x - x.dtype.type(1)))),
}
_SYMBOL = re.compile(r"__(?:ocml|ockl|triton_hip)_(\w+?)(?:_[fiu]\d+)?")


def _math_function(name: str, dtype: DType) -> Function | None:
    """Return a numpy implementation of the math function `name`, or None if unknown.

    Its results have the type `dtype`.
    """
    if name == "nextafter":
        return np.nextafter
    if name == "fma" and dtype == np.float64:
        return _vectorized(_exact_fma)
    if counting := _BIT_FUNCTIONS.get(name):
        return lambda x: wrap(counting(x), dtype)
    if (real := _REAL.get(name)) is None:
        return None

    def rounded(*operands: Array) -> Array:
        exact = real(*[numbers.widened(operand, _F64) for operand in operands])
        if dtype.kind in "ib":
            return float_to_integer(exact, dtype, "i")
        return round_to_nearest(exact, dtype)

    return rounded


def _library_function(symbol: str, dtype: DType) -> Function | None:
    """Return the function of a device library symbol such as `__ocml_tanh_f32`, if it is known."""
    match = _SYMBOL.fullmatch(symbol)
    return _math_function(match[1], dtype) if match else None


def _truncating_divide(a: Array, b: Array) -> Array:
    return (a - np.fmod(a, b)) // b


def _ceiling_divide(a: Array, b: Array) -> Array:
    return a // b + (a % b != 0)


def _multiply_high(a: Array, b: Array) -> Array:
    wide = np.uint64 if a.itemsize < 8 else object
    product = np.asarray(a).astype(wide) * np.asarray(b).astype(wide)
    return np.asarray(product >> np.array(8 * a.itemsize, wide), np.uint64)


def _less_or_greater(a: Array, b: Array) -> Array:
    return (a < b) | (a > b)


def _quotient(divide: Function) -> Function:
    """Wrap an integer division so that dividing by zero gives the same result as the GPU.

    That is the result of the instruction sequence into which LLVM expands a 32-bit division.
    """

    def quotient(a: Array, b: Array) -> Array:
        if is_all(b):
            return divide(a, b)
        one = np.ones_like(a)
        by_zero = np.where(a < 0, a - one, np.maximum(a, one) + one)
        return np.where(b == 0, by_zero, divide(a, b))[()]

    return quotient


def _remainder(divide: Function) -> Function:
    """Wrap a remainder function so that a zero divisor gives the dividend, as on the GPU."""
    return lambda a, b: divide(a, b) if is_all(b) else np.where(b == 0, a, divide(a, b))[()]


def _shift(move: Function) -> Function:
    """Wrap a shift function so that it uses only the low bits of the amount, as the GPU does."""
    return lambda a, b: move(a, b & (8 * max(a.itemsize, 2) - 1))


# How the operands are read, and what is done to them.
_INTEGER: dict[type[Operation], tuple[Function, Function]] = {
    arith.AddiOp: (signed, operator.add),
    arith.SubiOp: (signed, operator.sub),
    arith.MuliOp: (signed, operator.mul),
    arith.DivSIOp: (signed, _quotient(_truncating_divide)),
    arith.DivUIOp: (unsigned, _quotient(operator.floordiv)),
    arith.CeilDivSIOp: (signed, _quotient(_ceiling_divide)),
    arith.CeilDivUIOp: (unsigned, _quotient(_ceiling_divide)),
    arith.FloorDivSIOp: (signed, _quotient(operator.floordiv)),
    arith.RemSIOp: (signed, _remainder(np.fmod)),
    arith.RemUIOp: (unsigned, _remainder(operator.mod)),
    arith.ShLIOp: (unsigned, _shift(operator.lshift)),
    arith.ShRSIOp: (signed, _shift(operator.rshift)),
    arith.ShRUIOp: (unsigned, _shift(operator.rshift)),
    arith.MinSIOp: (signed, np.minimum),
    arith.MinUIOp: (unsigned, np.minimum),
    arith.MaxSIOp: (signed, np.maximum),
    arith.MaxUIOp: (unsigned, np.maximum),
    tt.MulhiUIOp: (unsigned, _multiply_high),
}

# The ops whose numpy counterpart already gives the result's type and rounding.
_DIRECT: dict[type[Operation], Function] = {
    arith.AndIOp: operator.and_,
    arith.OrIOp: operator.or_,
    arith.XOrIOp: operator.xor,
    arith.AddfOp: operator.add,
    arith.SubfOp: operator.sub,
    arith.MulfOp: operator.mul,
    **dict.fromkeys((arith.DivfOp, tt.PreciseDivFOp, tt.ApproxDivFOp), operator.truediv),
    RemfOp: np.fmod,
    arith.NegfOp: operator.neg,
    arith.MinimumfOp: np.minimum,
    arith.MaximumfOp: np.maximum,
    arith.MinnumfOp: np.fmin,
    arith.MaxnumfOp: np.fmax,
    tt.PreciseSqrtOp: np.sqrt,
    tt.IntToPtrOp: lambda x: x,
    tt.PtrToIntOp: lambda x: x,
}

_CASTS: dict[type[Operation], Callable[[Array, DType], Array]] = {
    **dict.fromkeys(
        (arith.ExtSIOp, arith.TruncIOp, arith.IndexCastOp), lambda x, to: wrap(signed(x), to)
    ),
    **dict.fromkeys((arith.ExtUIOp, IndexCastUIOp), lambda x, to: wrap(unsigned(x), to)),
    arith.ExtFOp: numbers.round_to_nearest,
    arith.FPToSIOp: lambda x, to: numbers.float_to_integer(x, to, "i"),
    arith.FPToUIOp: lambda x, to: numbers.float_to_integer(x, to, "u"),
    **dict.fromkeys((arith.BitcastOp, tt.BitcastOp), lambda x, to: x.view(to)),
}

_RELATIONS: dict[str, Function] = {
    name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")
}
_ORDERED: dict[str, Function] = {
    **{f"o{name}": relation for name, relation in _RELATIONS.items()},
    "one": _less_or_greater,
    "ord": lambda a, b: ~(np.isnan(a) | np.isnan(b)),
    "false": lambda a, b: (a < b) & False,
}
# Each unordered comparison is the negation of an ordered one.
_OPPOSITES = {
    "ueq": "one", "une": "oeq", "ult": "oge", "ule": "ogt", "ugt": "ole", "uge": "olt",
    "uno": "ord", "true": "false",
}  # fmt: skip


def elementwise(op: Operation) -> Function | None:
    """Return the numpy function of an elementwise op, or None if there is none.

    Casts whose rounding depends on the chip are handled by the `rounding` module instead.
    """
    kind = class_of(op)
    if kind in _BUILDERS:
        return _BUILDERS[kind](op)
    if kind in _DIRECT:
        return _DIRECT[kind]
    if kind in _INTEGER:
        read, function = _INTEGER[kind]
        dtype = _result_dtype(op)
        if read is signed and dtype != np.bool_:  # the operands are held as they are read
            return function
        return lambda a, b: wrap(function(read(a), read(b)), dtype)
    if kind in _CASTS:
        convert = _CASTS[kind]
        dtype = _result_dtype(op)
        return lambda x: convert(x, dtype)
    # These go by name, since the device library has the same functions.
    dialect, _, name = op.name.partition(".")
    return _math_function(name, _result_dtype(op)) if dialect == "math" else None


def _result_dtype(op: Operation) -> DType:
    return numpy_dtype(op.results[0].type)


def _constant(op: arith.ConstantOp) -> Function:
    dtype, literals = _result_dtype(op), numbers_of(op)
    if dtype.kind in "ib":
        values = wrap(
            np.array([int(literal) % (1 << 64) for literal in literals], np.uint64), dtype
        )
    else:
        values = np.array(literals, np.float64).astype(dtype)
    if not isinstance(kind := op.result.type, TensorType):
        return lambda: values[0]
    shape = kind.get_shape()
    value = values.reshape(shape) if len(values) > 1 else np.broadcast_to(values[0], shape)
    return lambda: value


def _compare_integers(op: arith.CmpiOp) -> Function:
    predicate = predicate_of(op)
    read = unsigned if predicate[0] == "u" else signed
    relation = _RELATIONS[predicate[-2:]]
    if read is signed and numpy_dtype(op.lhs.type) != np.bool_:
        return relation
    return lambda a, b: relation(read(a), read(b))


def _compare_floats(op: arith.CmpfOp) -> Function:
    if (predicate := predicate_of(op)) in _ORDERED:
        return _ORDERED[predicate]
    opposite = _ORDERED[_OPPOSITES[predicate]]
    return lambda a, b: ~opposite(a, b)


def _select(condition: Array, if_true: Any, if_false: Any) -> Any:
    """Select elementwise. A scalar condition may also select a memdesc, descriptor or token."""
    if condition.ndim:
        return np.where(condition, if_true, if_false)
    return if_true if condition else if_false


def _clamp(op: tt.ClampFOp) -> Function:
    if op.keyword("propagateNan") == "all":
        return lambda x, low, high: np.minimum(np.maximum(x, low), high)
    return lambda x, low, high: np.fmin(np.fmax(x, low), high)


def _multiply_extended(op: Operation) -> Function:
    """Return a function that gives the low and the high half of a product."""
    dtype = _result_dtype(op)
    is_signed = isinstance(op, arith.MulSIExtendedOp)

    def halves(a: Array, b: Array) -> list[Array]:
        high = wrap(_multiply_high(unsigned(a), unsigned(b)), dtype)
        if is_signed:
            # Read as unsigned, a negative factor was too large by 2**bits.
            high = high - (a < 0) * b - (b < 0) * a
        return [a * b, high]

    return (lambda a, b: [a & b, np.zeros_like(a)]) if dtype == np.bool_ else halves


def pointee_dtype(pointers: Attribute) -> DType:
    """Return the dtype that a pointer, or a tensor of pointers, points to."""
    pointer = element_of(pointers)
    assert isinstance(pointer, tt.PointerType)
    return numpy_dtype(pointer.pointee_type)


def _advanced(element_bytes: int, pointers: Array, offsets: Array) -> Array:
    """Return pointers moved on by `offsets` elements."""
    if not offsets.ndim:
        return pointers + np.int64(offsets) * element_bytes
    distances = offsets.astype(np.int64)
    distances *= element_bytes
    is_whole = not pointers.ndim or pointers.shape == distances.shape
    return np.add(pointers, distances, out=distances if is_whole else None)


def _add_pointer(op: tt.AddPtrOp) -> Function:
    advance = partial(_advanced, pointee_dtype(op.result.type).itemsize)
    if numpy_dtype(op.operands[1].type) == np.bool_:
        return lambda pointers, offsets: advance(pointers, signed(offsets))
    return advance


_BUILDERS: dict[type[Operation], Callable[[Any], Function | None]] = {
    arith.ConstantOp: _constant,
    arith.CmpiOp: _compare_integers,
    arith.CmpfOp: _compare_floats,
    arith.SelectOp: lambda _: _select,
    **dict.fromkeys((arith.MulSIExtendedOp, arith.MulUIExtendedOp), _multiply_extended),
    tt.ClampFOp: _clamp,
    tt.AddPtrOp: _add_pointer,
    tt.ExternElementwiseOp: lambda op: _library_function(op.symbol.data, _result_dtype(op)),
}
