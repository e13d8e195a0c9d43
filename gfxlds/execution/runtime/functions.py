"""Real functions, by the names that the math dialect and AMD's device library give them.

Each takes f64, and its caller rounds once. The hardware's approximations are not imitated.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from fractions import Fraction
from statistics import NormalDist
from typing import Any

import numpy as np

from gfxlds.execution.runtime.numbers import DType, float_to_integer, round_to_nearest, wrap
from gfxlds.execution.simulator.dtypes import Array, unsigned

Function = Callable[..., Any]


def _each(function: Function, dtype: Any = np.float64) -> Function:
    return np.vectorize(function, otypes=[dtype])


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
    "erf": _each(math.erf),
    "erfc": _each(math.erfc),
    "erfinv": _each(_erfinv),
    "fast_expf": np.exp,
    "fast_fdividef": np.divide,
    "fast_tanhf": np.tanh,
    "fma": lambda a, b, c: a * b + c,
    "ilogb": _ilogb,
    "ldexp": lambda x, n: np.ldexp(x, n.astype(np.int32)),
    "lgamma": _each(_lgamma),
    "round": _round_half_away,
    "rsqrt": lambda x: 1 / np.sqrt(x),
}

_bit_count = _each(lambda n: int(n).bit_count(), np.int64)
_bit_length = _each(lambda n: int(n).bit_length(), np.int64)
_INTEGER: dict[str, Function] = {
    **dict.fromkeys(("absi", "iabs"), np.abs),
    **dict.fromkeys(("ctpop", "popcount"), lambda x: _bit_count(unsigned(x))),
    **dict.fromkeys(("ctlz", "clz"), lambda x: 8 * x.itemsize - _bit_length(unsigned(x))),
    "cttz": lambda x: _bit_count(unsigned(~x & (x - x.dtype.type(1)))),
}
_SYMBOL = re.compile(r"__(?:ocml|ockl|triton_hip)_(\w+?)(?:_[fiu]\d+)?")


def math_function(name: str, dtype: DType) -> Function | None:
    """The function `name`, giving `dtype`. None if there is no such function here."""
    if name == "nextafter":
        return np.nextafter
    if name == "fma" and dtype == np.float64:
        return _each(_exact_fma)
    if counting := _INTEGER.get(name):
        return lambda x: wrap(counting(x), dtype)
    if (real := _REAL.get(name)) is None:
        return None

    def rounded(*operands: Array) -> Array:
        exact = real(*[operand.astype(np.float64) for operand in operands])
        if dtype.kind in "ib":
            return float_to_integer(exact, dtype, "i")
        return round_to_nearest(exact, dtype)

    return rounded


def library_function(symbol: str, dtype: DType) -> Function | None:
    """As `math_function`, for a symbol such as `__ocml_tanh_f32`."""
    match = _SYMBOL.fullmatch(symbol)
    return math_function(match[1], dtype) if match else None
