"""Measures a launch's tensors. It reads none of their data, and imports neither torch nor numpy."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from math import prod
from typing import Any


def is_descriptor(arg: Any) -> bool:
    """Return whether an argument is a host tensor descriptor, of Triton or of Gluon."""
    return hasattr(arg, "block_shape") and hasattr(arg, "base")


def covered_elements(shape: Sequence[int], strides: Sequence[int]) -> int:
    """Return how many elements of memory a strided tensor covers.

    A dimension with a stride of 0 counts once, and the gaps between rows do not count.
    """
    distinct = span = 1
    for size, stride in zip(shape, strides):
        if not size:
            return 0
        if stride:
            distinct *= size
            span += (size - 1) * abs(stride)
    return int(min(distinct, span))


def tensor_bytes(tensor: Any) -> int | None:
    """Return the bytes that a tensor or a host descriptor covers, or None if it does not say.

    A numpy array counts in full even if it is a broadcast view, since it only stands for a tensor.
    """
    base = tensor
    while hasattr(base, "base") and (hasattr(base, "data_ptr") or is_descriptor(base)):
        base = base.base  # a descriptor, or a wrapper as from `triton.reinterpret`
    try:
        element_bytes = base.dtype.itemsize
        if is_descriptor(tensor):
            return covered_elements(tensor.shape, tensor.strides) * element_bytes
        if hasattr(base, "stride"):
            return covered_elements(base.shape, base.stride()) * element_bytes
        return int(prod(base.shape)) * element_bytes
    except (AttributeError, TypeError, RuntimeError):  # Triton needs only `data_ptr` and `dtype`
        return None


def descriptor_bounds(descriptor: Any, is_flat: bool, flag_count: int = 0) -> tuple[Any, ...]:
    """Return the scalars that Triton passes after a host descriptor.

    `is_flat` says that the chip has no TDM, so that Triton has replaced the descriptor itself by a
    pointer and scalars. `flag_count` is how many of those are flags. By default it is as many as
    the descriptor has, which is one in Triton 3.6, and two since.
    """
    bounds = *descriptor.shape, *descriptor.strides
    if not is_flat:
        return bounds
    is_nan = getattr(descriptor, "padding", None) == "nan"
    flags = is_nan, getattr(descriptor, "round_f32_to_tf32", False)
    flag_count = flag_count or (2 if hasattr(descriptor, "round_f32_to_tf32") else 1)
    return *bounds, *flags[:flag_count], *bounds


def passed_arguments(kinds: Iterable[Any], args: Iterable[Any]) -> Iterator[tuple[str, Any]]:
    """Yield the type and value of each argument that is not compiled in, with tuples flattened.

    `kinds` are the types in the signature of Triton's compiled kernel.
    """
    for kind, arg in zip(kinds, args):
        if isinstance(kind, tuple):
            yield from passed_arguments(kind, arg)
        elif kind != "constexpr":
            yield kind, arg
