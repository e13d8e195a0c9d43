"""Conversions between number formats, with the IR's wrap-around, rounding and saturation."""

from __future__ import annotations

import operator
from functools import cache
from typing import Any

import numpy as np

from gfxlds.execution.simulator.dtypes import Array, dtype_named, float_info, unsigned
from gfxlds.execution.simulator.faults import Fault

DType = np.dtype[Any]

_FEW_ELEMENTS = 256
_LARGEST_F16, _LEAST_NORMAL_F16 = 65504, np.array(2**-14, np.float32)
_EXPONENT_BITS, _SIGN_OF_F16, _HALF_BITS, _DROPPED_BITS = map(
    np.uint32, (0xFF << 23, 1 << 15, 16, 13)
)
_ROUNDER = np.uint32((13 << 23) + (-126 << 10 & 0xFFFF))
"""Multiplies a power of two by 2**13. Its low bits turn f32's exponent bias into f16's."""
_E2M1 = "float4_e2m1fn"


def signed(x: Array) -> Array:
    """Return an integer read as signed, where a true i1 is -1."""
    return -x.astype(np.int8) if x.dtype == np.bool_ else x


def wrap(x: Array, dtype: DType) -> Array:
    """Return an integer truncated or extended to `dtype`."""
    if x.dtype == dtype:
        return x
    return (x & 1 if dtype == np.bool_ else x).astype(dtype)


def widened(x: Array, dtype: DType) -> Array:
    """Return `x.astype(dtype)`, using a table for f16 and fp8, which numpy converts slowly."""
    if x.dtype == np.float16 or (x.dtype.itemsize == 1 and x.dtype.kind not in "iub"):
        table = _every_value(x.dtype, dtype)
        return table.take(unsigned(x), mode="wrap")  # no index wraps, but this mode is the quickest
    return x.astype(dtype)


@cache
def _every_value(narrow: DType, wide: DType) -> Array:
    return (
        np.arange(1 << 8 * narrow.itemsize).astype(f"u{narrow.itemsize}").view(narrow).astype(wide)
    )


def round_toward_zero(x: Array, dtype: DType) -> Array:
    nearest = round_to_nearest(x, dtype, saturates=True)
    too_far = np.abs(nearest.astype(np.float64)) > np.abs(x.astype(np.float64))
    return (unsigned(nearest) - too_far).view(dtype)


def round_to_nearest(x: Array, dtype: DType, saturates: bool = False) -> Array:
    """Round to the float type `dtype`, with ties to even.

    With `saturates`, a finite value too large for a type of under 32 bits becomes the largest
    finite one.
    """
    if dtype.itemsize >= 4:
        return widened(x, dtype)
    if x.dtype == dtype:
        return x.astype(dtype)
    if x.dtype.kind == "f" and x.dtype.itemsize <= 4:
        x = x.astype(np.float32, copy=False)
    else:
        # ml_dtypes converts through f32. Rounding that step to odd avoids a double rounding.
        x = x.astype(np.float64)
        cut = round_toward_zero(x, np.dtype(np.float32))
        x = (unsigned(cut) | (cut != x)).view(np.float32)
    if saturates:
        largest = np.float32(float_info(dtype).max)
        x = np.where(np.isinf(x), x, np.clip(x, -largest, largest))
    return _to_f16(x) if dtype == np.float16 else x.astype(dtype)


def _to_f16(x: Array) -> Array:
    """Return f32 values as f16. numpy's conversion is slow, above all for a subnormal result."""
    if x.size < _FEW_ELEMENTS:
        return x.astype(np.float16)
    magnitude = np.abs(x)
    if not magnitude.item(magnitude.argmax()) <= _LARGEST_F16:
        return x.astype(np.float16)
    # The last bit of 2**13 times a number's power of two is worth f16's last bit. So adding it
    # rounds the number, and leaves f16's significand in the low bits of the sum.
    powers = np.maximum(magnitude, _LEAST_NORMAL_F16).view(np.uint32)
    powers &= _EXPONENT_BITS
    powers += _ROUNDER
    magnitude += powers.view(np.float32)
    powers >>= _DROPPED_BITS
    powers += magnitude.view(np.uint32)
    signs = x.view(np.uint32) >> _HALF_BITS
    signs &= _SIGN_OF_F16
    powers += signs
    codes = powers.astype(np.uint16)
    return codes.view(np.float16)


def float_to_integer(x: Array, dtype: DType, kind: str) -> Array:
    """Convert floats to signed (`kind` "i") or unsigned ("u") integers, rounding toward zero.

    The IR leaves NaN and overflow undefined. Here NaN gives 0. Other values are clamped to the
    range of `dtype`, or of a 32-bit integer if that is wider, and then truncated to `dtype`.
    """
    least, below_overflow, greatest = _limits(kind, max(dtype.itemsize, 4))
    x = widened(x, np.dtype(np.float64))
    x = np.where(np.isnan(x), 0.0, x)
    inside = np.minimum(np.maximum(x, least), below_overflow)
    return wrap(np.where(x > inside, greatest, inside.astype(greatest.dtype)), dtype)


@cache
def _limits(kind: str, size_bytes: int) -> tuple[float, float, np.integer[Any]]:
    """Return an integer type's least value, the last float that fits it, and its greatest value."""
    limits = np.iinfo(f"{kind}{size_bytes}")
    below_overflow = float(np.nextafter(float(limits.max + 1), 0))
    return float(limits.min), below_overflow, limits.dtype.type(limits.max)


def unpack_fp4(packed: Array, axis: int) -> Array:
    """Unpack pairs of E2M1 values along `axis`, low nibble first, into f32."""
    pairs = np.moveaxis(_fp4_pairs().take(unsigned(packed), axis=0), -1, axis + 1)
    return pairs.reshape(*packed.shape[:axis], -1, *packed.shape[axis + 1 :])


@cache
def _fp4_pairs() -> Array:
    """Return the two values that each byte stands for."""
    values = np.arange(16, dtype=np.uint8).view(dtype_named(_E2M1)).astype(np.float32)
    return np.stack([np.tile(values, 16), np.repeat(values, 16)], axis=1)


def pack_fp4(x: Array, axis: int) -> Array:
    """Round to E2M1 with saturation, and pack pairs along `axis`, low nibble first."""
    codes = np.moveaxis(unsigned(np.clip(x, -6, 6).astype(dtype_named(_E2M1))), axis, 0)
    return np.moveaxis(codes[0::2] | codes[1::2] << 4, 0, axis).view(np.int8)


def scale_factors(scale: Array, shape: tuple[int, ...], dtype: Any = np.float32) -> Array:
    """Return block scales as `dtype`, repeated to fill `shape`. Integer scales hold E8M0."""
    if scale.ndim != len(shape) or any(map(operator.mod, shape, scale.shape)):
        raise Fault("invalid-ir", f"scales of shape {scale.shape} do not tile a tensor of {shape}")
    if scale.dtype == np.int8:
        scale = scale.view(dtype_named("float8_e8m0fnu"))
    factors = widened(scale, np.dtype(np.float32)).astype(dtype, copy=False)
    for axis, (size, blocks) in enumerate(zip(shape, scale.shape)):
        if size > blocks:
            factors = np.repeat(factors, size // blocks, axis)
    return factors
