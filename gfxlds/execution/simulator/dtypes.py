"""The numpy type that holds each TTGIR element type."""

from __future__ import annotations

from functools import cache, lru_cache
from importlib import import_module
from typing import Any

import numpy as np
from xdsl.dialects.builtin import IntegerType, TensorType
from xdsl.ir import Attribute

Array = np.ndarray[Any, np.dtype[Any]]

# Integers are signless in the IR. They are held signed, and an unsigned op views them unsigned.
_DTYPES: dict[str, str] = {
    "i1": "bool",
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    "index": "int64",
    "f16": "float16",
    "f32": "float32",
    "f64": "float64",
    "bf16": "bfloat16",
    "f8E4M3FN": "float8_e4m3fn",
    "f8E4M3FNUZ": "float8_e4m3fnuz",
    "f8E5M2": "float8_e5m2",
    "f8E5M2FNUZ": "float8_e5m2fnuz",
    "f8E8M0FNU": "float8_e8m0fnu",
}
_ML_DTYPES = ("bfloat16", "float8_", "float4_")


def numpy_dtype(type_: Attribute) -> np.dtype[Any]:
    """Return the dtype of a scalar, or of a tensor's elements.

    A pointer is a 64-bit byte address. Raises TypeError for a type that numpy cannot hold.
    """
    if isinstance(type_, TensorType):
        type_ = type_.get_element_type()
    if type_.name == "tt.ptr":
        return np.dtype(np.int64)
    # Printing a type is slow, and every load asks.
    if isinstance(type_, IntegerType):
        name = f"i{type_.width.data}"
    else:
        name = type_.name if type_.name in _DTYPES else str(type_)
    if (dtype := _DTYPES.get(name)) is None:
        raise TypeError(f"values of type {type_} cannot be simulated")
    return dtype_named(dtype)


@cache
def dtype_named(name: str) -> np.dtype[Any]:
    """Return the dtype of this name in numpy or in `ml_dtypes`, or raise TypeError."""
    if name.startswith(_ML_DTYPES):
        import_module("ml_dtypes")  # This teaches numpy the names, and can take 0.4 s.
    return np.dtype(name)


def float_info(dtype: np.dtype[Any]) -> Any:
    """Return the `finfo` of any float type."""
    is_ml_dtype = dtype.name.startswith(_ML_DTYPES)
    return import_module("ml_dtypes").finfo(dtype) if is_ml_dtype else np.finfo(dtype)


@cache
def raw_dtype(size_bytes: int) -> np.dtype[Any]:
    """Return a dtype that moves `size_bytes` bytes as a single element."""
    return np.dtype(f"u{size_bytes}" if size_bytes in (1, 2, 4, 8) else f"V{size_bytes}")


def unsigned(x: Array) -> Array:
    """Return the bits of any array, viewed as unsigned integers."""
    return x.view(raw_dtype(x.dtype.itemsize))


def without_repeats(x: Array) -> Array:
    """Return a view of `x` in which each axis along which it was broadcast has size 1."""
    if 0 not in x.strides:
        return x
    return x[_distinct_part(x.strides)]


@lru_cache(maxsize=256)
def _distinct_part(strides: tuple[int, ...]) -> tuple[slice, ...]:
    return tuple(slice(None) if stride else slice(1) for stride in strides)


def is_all(x: Array) -> bool:
    """Return `x.all()`, in a fraction of the time that it takes for a small or broadcast array."""
    if not x.ndim:
        return bool(x)
    distinct = without_repeats(x)
    return np.count_nonzero(distinct) == distinct.size


def bounds_of(x: Array) -> tuple[int, int]:
    """Return the least and the greatest integer in `x`. `min` and `max` take longer to start."""
    return x.item(x.argmin()), x.item(x.argmax())
