"""Executes the ops whose fp8, f16 or bf16 results depend on the chip's rounding rules.

They also depend on the hardware mode bit FP16_OVFL, which makes an overflow saturate.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from msgspec import Struct
from xdsl.dialects import arith, math
from xdsl.ir import Operation, SSAValue

from gfxlds.dialects import amdg, tt
from gfxlds.dialects.types import element_of
from gfxlds.execution.runtime import numbers
from gfxlds.execution.runtime.elementwise import Function
from gfxlds.execution.runtime.tensors import multiply_add, shape_of
from gfxlds.execution.simulator.dtypes import Array, float_info, numpy_dtype, unsigned
from gfxlds.target.record import FNUZ_FP8, OCP_FP8, FloatRules

_FP8 = (*OCP_FP8, *FNUZ_FP8)
_TOWARD_ZERO = ("rtz", "toward_zero")
_KEEPS_HIGH_HALF = {("f32", "bf16"), ("f16", "f8E5M2"), ("f16", "f8E5M2FNUZ")}
"""The (source, result) types that Triton rounds toward zero by keeping the high bits.

For f8E5M2FNUZ, whose exponent bias is one more than f16's, this also halves the value.
"""

_MAY_OVERFLOW: dict[type[Operation], Function] = {
    arith.AddfOp: operator.add,
    arith.SubfOp: operator.sub,
    arith.MulfOp: operator.mul,
    arith.DivfOp: operator.truediv,
    math.FmaOp: lambda a, b, c: a * b + c,
    tt.DotOp: multiply_add,
}


class FloatMode(Struct, frozen=True):
    """A chip's float rounding rules, and whether the kernel makes overflows saturate."""

    rules: FloatRules
    clamps: bool
    """Whether the kernel sets the mode bit FP16_OVFL, which makes float overflows saturate."""

    @staticmethod
    def of(rules: FloatRules, ops: Iterable[Operation]) -> FloatMode:
        """Return the rounding behaviour of the kernel made of `ops`, on a chip with these rules.

        Triton sets the mode bit FP16_OVFL, which makes overflows saturate, if any `tt.fp_to_fp`
        converts to fp8.
        """
        results = (op.results[0] for op in ops if isinstance(op, tt.FpToFpOp))
        used = (result for result in results if result.first_use)
        return FloatMode(rules, any(_type_name(result) in _FP8 for result in used))

    def saturates(self, type_name: str) -> bool:
        """Return whether a number that overflows this type becomes its largest finite one."""
        return self.clamps and type_name in (*_FP8, *self.rules.clamped_by_mode)

    def rounding_to(self, result: SSAValue) -> Callable[[Array], Array]:
        """Return a function that rounds to the nearest number of `result`'s type."""
        name, dtype = _type_name(result), numpy_dtype(result.type)
        rounded = partial(numbers.round_to_nearest, dtype=dtype, saturates=self.saturates(name))
        if not (self.clamps and name in _FP8):
            return rounded
        is_kept = name in self.rules.infinity_saturates_in
        replacement = float(float_info(dtype).max) if is_kept else np.nan

        def convert(x: Array) -> Array:
            wide = x if x.itemsize >= 4 else numbers.widened(x, np.dtype(np.float32))
            return rounded(np.where(np.isinf(wide), np.sign(wide) * replacement, wide))

        return convert


def rounded_elementwise(op: Operation, mode: FloatMode) -> Function | None:
    """Return the function of an elementwise op that the chip's rounding affects, else None."""
    if isinstance(op, (tt.FpToFpOp, arith.TruncFOp)):
        return _conversion(op, mode)
    if isinstance(op, (arith.SIToFPOp, arith.UIToFPOp)):
        read = numbers.signed if isinstance(op, arith.SIToFPOp) else unsigned
        rounded = mode.rounding_to(op.results[0])
        return lambda x: rounded(read(x))
    return None if isinstance(op, tt.DotOp) else _clamped_arithmetic(op, mode)


def rounded_tensor_op(op: Operation, mode: FloatMode) -> Function | None:
    """Return a function that executes `op` with the chip's floating-point rules.

    Return None unless `op` is a whole-tensor op, such as a scaled cast, whose result depends on
    those rules.
    """
    if isinstance(op, amdg.ScaledUpcastFp4Op | amdg.ScaledUpcastFp8Op):
        return partial(_scaled_upcast, op, mode.rounding_to(op.output))
    if isinstance(op, amdg.ScaledCastOp):
        return partial(_scaled_downcast, op, mode.rounding_to(op.output))
    return _clamped_arithmetic(op, mode)


def _type_name(value: SSAValue) -> str:
    return str(element_of(value.type))


def _clamped_arithmetic(op: Operation, mode: FloatMode) -> Function | None:
    """Return a function that executes `op` with saturation, or None if `op` does not saturate.

    It computes in f64, where a result too large for the op's type is still finite and can be told
    from a true infinity.
    """
    exact = _MAY_OVERFLOW.get(type(op))
    if exact is None or not mode.saturates(_type_name(op.results[0])):
        return None
    rounded = mode.rounding_to(op.results[0])
    return lambda *operands: rounded(exact(*[x.astype(np.float64) for x in operands]))


def _conversion(op: Any, mode: FloatMode) -> Function | None:
    source, result = _type_name(op.operands[0]), _type_name(op.results[0])
    dtype = numpy_dtype(op.results[0].type)
    stated = [op.keyword(name) for name in ("rounding", "roundingmode") if name in op.properties]
    if stated and stated[0] in _TOWARD_ZERO:
        keeps_high_half = (source, result) in _KEEPS_HIGH_HALF
        return partial(_high_half if keeps_high_half else numbers.round_toward_zero, dtype=dtype)
    if stated and stated[0] not in ("rtne", "to_nearest_even"):
        return None
    rounded = mode.rounding_to(op.results[0])
    if mode.rules.narrows_ocp_in_software and (source, result) == ("f16", "f8E4M3FN"):
        return lambda x: rounded(np.where((abs(x) > 464) & (abs(x) < 480), np.float16("nan"), x))
    if mode.rules.widens_ocp_in_software and source in OCP_FP8 and result == "bf16":
        return lambda x: rounded(_as_finite(x))
    return rounded


def _high_half(x: Array, dtype: numbers.DType) -> Array:
    return (unsigned(x) >> 8 * dtype.itemsize).astype(f"u{dtype.itemsize}").view(dtype)


def _as_finite(x: Array) -> Array:
    """Convert fp8 to f32, reading the codes of NaN and infinity as ordinary numbers."""
    codes, info = unsigned(x).astype(np.int32), float_info(x.dtype)
    exponent, fraction = np.divmod(codes & 0x7F, 1 << info.nmant)
    magnitude = np.ldexp(1 + fraction / (1 << info.nmant), exponent + info.minexp - 1)
    wide = x.astype(np.float32)
    ordinary = np.where(codes & 0x80, -magnitude, magnitude)
    return np.where(np.isfinite(wide), wide, ordinary).astype(np.float32)


def _packed_axis(op: amdg.ScaledCastOp) -> int:
    """Return the axis along which an fp4 cast packs two values into each byte.

    It is the only axis on which the input and the output differ in size.
    """
    return int(np.argmax(np.not_equal(shape_of(op.input), shape_of(op.output))))


def _scaled_upcast(op: amdg.ScaledCastOp, rounded: Function, x: Array, scale: Array) -> Array:
    if isinstance(op, amdg.ScaledUpcastFp4Op):
        x = numbers.unpack_fp4(x, _packed_axis(op))
    return rounded(x.astype(np.float32) * numbers.scale_factors(scale, x.shape))


def _scaled_downcast(op: amdg.ScaledCastOp, rounded: Function, x: Array, scale: Array) -> Array:
    scaled = x.astype(np.float64) / numbers.scale_factors(scale, x.shape)
    if isinstance(op, amdg.ScaledDowncastFp4Op):
        return numbers.pack_fp4(scaled, _packed_axis(op))
    return rounded(scaled)
