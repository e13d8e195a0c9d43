"""Ops that rearrange, multiply and rescale whole tensors. Register layouts play no part."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Attribute, Operation, SSAValue

from gfxlds.analysis.performance.matrix import truncates_operands
from gfxlds.dialects import amdg, intrinsics, tt, ttg
from gfxlds.dialects.common import target_of
from gfxlds.dialects.gfx1250.attributes import SgprType
from gfxlds.dialects.types import element_bits
from gfxlds.execution.runtime import numbers
from gfxlds.execution.simulator.dtypes import Array, dtype_named, numpy_dtype, unsigned
from gfxlds.execution.simulator.faults import Fault
from gfxlds.execution.simulator.global_memory import Descriptor
from gfxlds.layout.registers import Wmma

# What the bits of a scaled dot's operand mean, when it arrives as integers.
SCALED_FORMATS = {
    "e4m3": "float8_e4m3fn",
    "e5m2": "float8_e5m2",
    "e2m1": "float4_e2m1fn",
    "bf16": "bfloat16",
    "fp16": "float16",
}
_BEYOND_LDS = 1 << 20
_EXACT_IN_F32 = 2**24 // 128**2
"""How many products of two i8 values can be summed in f32 with no rounding."""


def shape_of(value: SSAValue) -> tuple[int, ...]:
    return value.type.get_shape() if isinstance(value.type, TensorType) else ()


def _reshape(shape: tuple[int, ...], x: Array) -> Array:
    return x.reshape(shape)


def _broadcast(shape: tuple[int, ...], x: Array) -> Array:
    """Return `np.broadcast_to(x, shape)`, without its checks, which take longer than most ops."""
    x = np.asarray(x)
    if not x.flags.c_contiguous:
        return np.broadcast_to(x, shape)
    strides = [stride if size > 1 else 0 for size, stride in zip(x.shape, x.strides)]
    return np.ndarray(shape, x.dtype, x, 0, strides or [0] * len(shape))


def _make_range(op: tt.MakeRangeOp) -> Array:
    return np.arange(op.start.value.data, op.end.value.data, dtype=np.int32)


def _extract_slice(op: amdg.ExtractSliceOp, x: Array) -> Array:
    spans = zip(op.static_offsets.get_values(), shape_of(op.result))
    return x[tuple(slice(start, start + size) for start, size in spans)]


def _concat(op: amdg.ConcatOp, *tiles: Array) -> Array:
    """Fill the result with the operands as tiles, in row-major order."""
    shape, tile = shape_of(op.result), tiles[0].shape
    whole = np.empty(shape, tiles[0].dtype)
    for place, values in zip(np.ndindex(*(n // size for n, size in zip(shape, tile))), tiles):
        whole[tuple(slice(i * size, (i + 1) * size) for i, size in zip(place, tile))] = values
    return whole


def _gather(op: tt.GatherOp, x: Array, indices: Array) -> Array:
    axis = op.axis.value.data
    indices = unsigned(indices)
    if (outside := indices >= x.shape[axis]).any():
        index = indices[outside].view(f"i{indices.itemsize}")[0]
        raise Fault("index-out-of-bounds", f"gathers index {index} of an axis of {x.shape[axis]}")
    return np.take_along_axis(x, indices.astype(np.int64), axis)


def _histogram(op: tt.HistogramOp, x: Array, mask: Any = True) -> Array:
    """Count the occurrences of each bin index in `x`, ignoring values that are out of range."""
    (bins,) = shape_of(op.result)
    x = unsigned(x)
    counts = np.bincount(x[mask & (x < bins)].astype(np.int64), minlength=bins)
    return counts.astype(numpy_dtype(op.result.type))


def _widened(x: Array, dtype: numbers.DType) -> Array:
    """Return a dot's operand as `dtype`. A transposed one stays so, since BLAS reads either."""
    if x.dtype == dtype and x.flags.forc:
        return x
    is_transposed = x.ndim == 2 and x.flags.f_contiguous
    return numbers.widened(x.T, dtype).T if is_transposed else numbers.widened(x, dtype)


def multiply_add(a: Array, b: Array, c: Array) -> Array:
    if c.dtype.kind == "i":
        # BLAS has no integers, but a float holds every sum of a few 8-bit products exactly.
        is_shallow = a.itemsize == 1 and a.shape[-1] <= _EXACT_IN_F32
        exact = np.float32 if is_shallow else np.float64 if a.itemsize == 1 else np.int64
        total = a.astype(exact) @ b.astype(exact)
        return (total.astype(np.int32 if is_shallow else np.int64) + c).astype(c.dtype, copy=False)
    wide = c.dtype if c.itemsize >= 4 else np.dtype(np.float32)
    total = _widened(a, wide) @ _widened(b, wide)
    total += c
    return total.astype(c.dtype, copy=False)


def dot_function(op: tt.DotOp) -> Callable[[Array, Array, Array], Array]:
    if truncates_operands(op, target_of(op)):
        return lambda a, b, c: multiply_add(_as_xf32(a), _as_xf32(b), c)
    return multiply_add


def _as_xf32(x: Array) -> Array:
    return np.where(np.isnan(x), x, (unsigned(x) & 0xFFFFE000).view(np.float32))


def _dot_scaled(op: tt.DotScaledOp, a: Array, b: Array, c: Array, *scales: Array) -> Array:
    a_scale = _applied_scale(op, op.a_scale, scales[0]) if op.a_scale else None
    b_scale = _applied_scale(op, op.b_scale, scales[-1]) if op.b_scale else None
    lhs = _decode(a, op.keyword("a_elem_type"), bool(op.lhs_k_pack.value.data), a_scale)
    rhs = _decode(
        b.swapaxes(-1, -2), op.keyword("b_elem_type"), bool(op.rhs_k_pack.value.data), b_scale
    )
    return (lhs @ rhs.swapaxes(-1, -2) + c).astype(c.dtype)


def _upcast_mxfp(op: amdg.UpcastMxfpOp, x: Array, scale: Array) -> Array:
    along_k = x.swapaxes(-1, -2) if op.is_rhs else x
    values = _decode(along_k, op.keyword("fp_type"), True, scale)
    return (values.swapaxes(-1, -2) if op.is_rhs else values).astype(numpy_dtype(op.result.type))


def _applied_scale(op: tt.DotScaledOp, operand: SSAValue, scale: Array) -> Array | None:
    """Return the scale that a scaled dot applies to an operand, or None if it applies none.

    WMMA treats a scale that is the constant 0 as absent. A 0 computed at run time means 2**-127, as
    usual in E8M0.
    """
    is_wmma = isinstance(getattr(op.d.type.encoding, "data", None), Wmma)
    is_constant = isinstance(operand.owner, arith.ConstantOp)
    return None if is_wmma and is_constant and not scale.view(np.uint8).any() else scale


def _decode(x: Array, format_: str, packed_along_k: bool, scale: Array | None) -> Array:
    """Return an operand of a scaled dot as f64 values, multiplied by its scales.

    The last axis of `x` is K. f64 keeps the scaling from overflowing before the dot is computed.
    """
    if format_ == "e2m1":
        x = numbers.unpack_fp4(x, x.ndim - (1 if packed_along_k else 2))
    elif x.dtype.kind == "i":
        x = x.view(dtype_named(SCALED_FORMATS[format_]))
    x = numbers.widened(x, np.dtype(np.float64))
    if scale is not None:
        x *= numbers.scale_factors(scale, x.shape, np.float64)
    return x


def _fp4_to_float(op: ttg.Fp4ToFpOp, x: Array) -> Array:
    return numbers.unpack_fp4(x, op.axis.value.data).astype(numpy_dtype(op.result.type))


def _stage_predicate(op: ttg.PredicateStageOp, counter: Array, end: Array, step: Array) -> Any:
    """Return whether a pipelined loop has an iteration left for this stage."""
    lead = op.maxStage.value.data - op.stage.value.data
    return np.bool_(int(counter) < int(end) - lead * int(step))


def is_numeric(type_: Attribute) -> bool:
    """Return whether a type is a scalar or a tensor, which the interpreter keeps in numpy.

    Registers, memdescs, descriptors and tokens are not.
    """
    return not type_.name.startswith(("ttg.", "gfx1250.", "tt.tensordesc", "unknown"))


def undefined_value(result: SSAValue) -> Any:
    """Return a stand-in value for an undefined result, such as that of `ub.poison`.

    A pointer, descriptor or memdesc gets an invalid address, so any access through it faults.
    """
    kind = result.type
    if isinstance(kind, SgprType):
        return (_BEYOND_LDS,) * kind.data
    if isinstance(kind, tt.TensorDescType):
        shape = kind.get_shape()
        return Descriptor(0, shape, (1,) * len(shape), max(element_bits(kind) // 8, 1))
    return np.zeros(shape_of(result), numpy_dtype(kind)) if is_numeric(kind) else None


def undefined(op: Operation, *_: Any) -> Any:
    values = [undefined_value(result) for result in op.results]
    return values[0] if len(values) == 1 else values


RESHAPING_OPS: dict[type[Operation], Callable[..., Any]] = {
    **dict.fromkeys((tt.SplatOp, tt.BroadcastOp), _broadcast),
    **dict.fromkeys((tt.UnsplatOp, tt.ExpandDimsOp, tt.ReshapeOp), _reshape),
    **dict.fromkeys((ttg.ConvertLayoutOp, amdg.InThreadTransposeOp), _reshape),
    tt.CatOp: lambda shape, a, b: np.concatenate([a, b]).reshape(shape),
}
"""The function of each op that needs only its result's shape: (shape, *operands) -> result."""

TENSOR_OPS: dict[type[Operation], Callable[..., Any]] = {
    tt.MakeRangeOp: _make_range,
    tt.JoinOp: lambda _, a, b: np.stack([a, b], -1),
    tt.SplitOp: lambda _, x: [x[..., 0], x[..., 1]],
    amdg.ExtractSliceOp: _extract_slice,
    amdg.ConcatOp: _concat,
    tt.GatherOp: _gather,
    tt.HistogramOp: _histogram,
    tt.DotScaledOp: _dot_scaled,
    amdg.UpcastMxfpOp: _upcast_mxfp,
    ttg.Fp4ToFpOp: _fp4_to_float,
    ttg.PredicateStageOp: _stage_predicate,
    intrinsics.PoisonOp: undefined,
}
"""A map from a tensor op's class to the numpy function that executes it.

The function is called as (op, *operands), and returns the result or a list of results. Ops that
need only their result's shape are in `RESHAPING_OPS` instead.
"""
