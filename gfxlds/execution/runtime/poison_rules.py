"""Which elements of an op's results depend on the poisoned elements of its operands.

An element's flags are those of the LDS bytes that it was computed from. Old data that is finite
can be cancelled, as by a product with zero. Bytes that were never written cannot be cancelled in a
float, since they may hold a NaN.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from xdsl.dialects import arith
from xdsl.ir import Operation

from gfxlds.dialects import amdg, tt
from gfxlds.dialects.definition import class_of
from gfxlds.execution.runtime.tensors import RESHAPING_OPS
from gfxlds.execution.simulator.dtypes import Array
from gfxlds.execution.simulator.lds import NEVER_WRITTEN

Flags = Array | None
"""The flags of each element of a value, or None if no element is poisoned."""

_REARRANGING = (
    *RESHAPING_OPS,
    *(tt.TransOp, tt.JoinOp, tt.SplitOp, amdg.ExtractSliceOp, amdg.ConcatOp),
)
_ABSORBING: dict[type[Operation], Callable[[Array], Any]] = {
    **dict.fromkeys((arith.AndIOp, arith.MuliOp, arith.MulfOp), lambda x: x == 0),
    arith.OrIOp: lambda x: ~x == 0,
    arith.AddfOp: np.isinf,
}
"""For some binary ops, where one operand decides the result whatever finite value the other has."""


def flags_of_results(
    op: Operation,
    function: Callable[..., Any],
    operands: Sequence[Any],
    poisoned: Sequence[Flags],
    results: Sequence[Array],
) -> Sequence[Flags]:
    """Return the flags of each result of `op`, which `function` computed from `operands`."""
    flags = [
        np.zeros(getattr(operand, "shape", ()), np.uint8) if held is None else held
        for operand, held in zip(operands, poisoned)
    ]
    if isinstance(op, _REARRANGING):
        moved = function(*flags)
        return [moved] if len(results) == 1 else moved
    return [_flags_of_each_result(op, operands, flags, results[0].shape)] * len(results)


def _flags_of_each_result(
    op: Operation, operands: Sequence[Any], flags: Sequence[Array], shape: tuple[int, ...]
) -> Array:
    if absorbs := _ABSORBING.get(class_of(op)):
        (a, b), (a_flags, b_flags) = operands, flags
        a_decides = absorbs(a) & (a_flags == 0) & ~_may_be_nan(b, b_flags)
        b_decides = absorbs(b) & (b_flags == 0) & ~_may_be_nan(a, a_flags)
        return (a_flags | b_flags) * ~(a_decides | b_decides)
    match op:
        case arith.SelectOp():
            return flags[0] | np.where(operands[0], flags[1], flags[2])
        case tt.DotOp() | tt.DotScaledOp():
            return _flags_of_dot(op, operands, flags)
        case tt.ReduceOp():
            return np.bitwise_or.reduce(_union(flags), op.axis.value.data)
        case tt.ScanOp():
            axes = (op.axis.value.data,) if op.reverse.value.data else ()
            ordered = np.flip(_union(flags), axes)
            return np.flip(np.bitwise_or.accumulate(ordered, op.axis.value.data), axes)
        case tt.GatherOp():
            indices = operands[1].astype(np.int64)
            return flags[1] | np.take_along_axis(flags[0], indices, op.axis.value.data)
        case tt.HistogramOp():
            counted = flags[0] * operands[1] | flags[1] if len(flags) > 1 else flags[0]
            return np.bitwise_or.reduce(counted, axis=None, keepdims=True).reshape(1)
        case _:
            return _union([_resized(held, shape) for held in flags])


def _flags_of_dot(
    op: tt.DotOp | tt.DotScaledOp, operands: Sequence[Array], flags: Sequence[Array]
) -> Array:
    *batch, rows, columns = flags[2].shape
    depth = max(flags[0].shape[-1], flags[1].shape[-2])  # fp4 has two elements to a byte
    a_shape, b_shape = (*batch, rows, depth), (*batch, columns, depth)
    a, a_flags = _resized(operands[0], a_shape), _resized(flags[0], a_shape)
    b, b_flags = (_resized(x.swapaxes(-1, -2), b_shape) for x in (operands[1], flags[1]))
    if isinstance(op, tt.DotScaledOp):
        a_flags = a_flags | _resized(flags[3], a_shape) if op.a_scale else a_flags
        b_flags = b_flags | _resized(flags[-1], b_shape) if op.b_scale else b_flags
    from_b = _flags_of_product(b, b_flags, a, a_flags).swapaxes(-1, -2)
    return flags[2] | _flags_of_product(a, a_flags, b, b_flags) | from_b


def _flags_of_product(a: Array, a_flags: Array, b: Array, b_flags: Array) -> Array:
    """Return the flags that `a` passes to its product with the transpose of `b`."""
    by_row = np.bitwise_or.reduce(a_flags, axis=-1, keepdims=True)
    if not by_row.any():
        return by_row
    is_factor = ((b != 0) | (b_flags != 0)).swapaxes(-1, -2)
    reaches = (a_flags != 0).astype(np.float32) @ is_factor.astype(np.float32) > 0
    return by_row * (reaches | _may_be_nan(a, a_flags).any(axis=-1, keepdims=True))


def _may_be_nan(values: Array, flags: Array) -> Array:
    """Return where a poisoned element may be a NaN or an infinity, which nothing cancels."""
    if values.dtype.kind in "biu":
        return np.zeros(flags.shape, np.bool_)
    return (flags & NEVER_WRITTEN != 0) | (flags != 0) & ~np.isfinite(values)


def _union(flags: Sequence[Array]) -> Array:
    return reduce(np.bitwise_or, flags)


def _resized(values: Array, shape: tuple[int, ...]) -> Array:
    """Return `values` with its elements repeated, or its flags merged, to fit `shape`.

    This relates packed numbers and scales to the elements that they stand for.
    """
    if values.ndim != len(shape):
        return np.broadcast_to(np.bitwise_or.reduce(values, axis=None), shape)
    for axis, (size, wanted) in enumerate(zip(values.shape, shape)):
        if size < wanted:
            values = np.repeat(values, wanted // size, axis)
        elif size > wanted:
            values = np.bitwise_or.reduceat(values, np.arange(0, size, size // wanted), axis)
    return values
