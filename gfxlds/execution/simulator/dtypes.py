"""The numpy type that holds each TTGIR element type."""

from __future__ import annotations

from functools import cache
from typing import Any

import ml_dtypes
import numpy as np
from xdsl.dialects.builtin import IntegerType, TensorType
from xdsl.ir import Attribute

Array = np.ndarray[Any, np.dtype[Any]]

# Integers are signless in the IR. They are held signed, and an unsigned op views them unsigned.
_DTYPES: dict[str, Any] = {
    "i1": np.bool_,
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    "index": np.int64,
    "f16": np.float16,
    "f32": np.float32,
    "f64": np.float64,
    "bf16": ml_dtypes.bfloat16,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f8E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "f8E5M2": ml_dtypes.float8_e5m2,
    "f8E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
    "f8E8M0FNU": ml_dtypes.float8_e8m0fnu,
}


def numpy_dtype(type_: Attribute) -> np.dtype[Any]:
    """The dtype of a scalar, or of a tensor's elements. A pointer is a 64-bit byte address.

    Raises TypeError for a type that has none.
    """
    if isinstance(type_, TensorType):
        type_ = type_.get_element_type()
    if type_.name == "tt.ptr":
        return np.dtype(np.int64)
    # Printing a type is slow, and every load asks.
    if isinstance(type_, IntegerType):
        spelling = f"i{type_.width.data}"
    else:
        spelling = type_.name if type_.name in _DTYPES else str(type_)
    if (dtype := _DTYPES.get(spelling)) is None:
        raise TypeError(f"values of type {type_} cannot be simulated")
    return np.dtype(dtype)


@cache
def raw_dtype(size_bytes: int) -> np.dtype[Any]:
    """One that moves this many bytes as a single element."""
    return np.dtype(f"u{size_bytes}" if size_bytes in (1, 2, 4, 8) else f"V{size_bytes}")


def unsigned(x: Array) -> Array:
    """The bits of any value, read as an unsigned integer."""
    return x.view(raw_dtype(x.dtype.itemsize))
