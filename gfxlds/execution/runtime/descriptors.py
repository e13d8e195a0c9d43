"""Tensor descriptors, and the accesses through them that do not pass through LDS."""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from gfxlds.dialects import amdg, tt
from gfxlds.execution.runtime.elementwise import pointee_dtype
from gfxlds.execution.runtime.pointers import atomically
from gfxlds.execution.runtime.tensors import shape_of
from gfxlds.execution.runtime.warp_group import WarpGroup
from gfxlds.execution.simulator.atomics import ATOMIC_UPDATES
from gfxlds.execution.simulator.descriptor import Descriptor
from gfxlds.execution.simulator.dtypes import Array, numpy_dtype, unsigned
from gfxlds.execution.simulator.faults import Fault


def _make_descriptor(op: tt.MakeTensorDescOp, group: WarpGroup) -> Descriptor:
    return Descriptor(
        base=int(group[op.base]),
        shape=tuple(map(int, group.all(op.shape))),
        strides=tuple(map(int, group.all(op.strides))),
        element_bytes=pointee_dtype(op.base.type).itemsize,
        nan_padding=op.keyword("padding") == "nan",
    )


def _update_descriptor(op: amdg.UpdateTensorDescriptorOp, group: WarpGroup) -> Descriptor:
    return group[op.desc].updated(
        add_offsets=list(map(int, group.all(op.add_offsets))),
        set_bounds=list(map(int, group.all(op.set_bounds))),
        pred=None if op.pred is None else bool(group[op.pred]),
        clamp_bounds=op.clamp_bounds is not None,
    )


_Tiled = tt.DescriptorLoadOp | tt.DescriptorStoreOp | tt.DescriptorReduceOp
_ByRows = tt.DescriptorGatherOp | tt.DescriptorScatterOp


def _tile(op: _Tiled | _ByRows, group: WarpGroup, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """The address of each element of a tensor of `shape`, and whether it is in bounds."""
    descriptor: Descriptor = group[op.desc]
    block = op.desc.type.get_shape()
    if isinstance(op, _ByRows):
        axes = [group[op.x_offsets], int(group[op.y_offset]) + np.arange(block[-1])]
    else:
        axes = [int(start) + np.arange(size) for start, size in zip(group.all(op.indices), block)]
    addresses, inside = descriptor.addresses_at(axes)
    if addresses.size != prod(shape):
        raise Fault("invalid-ir", "the tensor does not have one row of the block for each index")
    return addresses.reshape(shape), inside.reshape(shape)


def _load(op: tt.DescriptorLoadOp | tt.DescriptorGatherOp, group: WarpGroup) -> Array:
    addresses, inside = _tile(op, group, shape_of(op.result))
    found = group.run.memory.load(addresses, numpy_dtype(op.result.type), inside)
    if group[op.desc].nan_padding and found.dtype.kind != "i":
        found[~inside] = np.nan
    return found


def _store(op: tt.DescriptorStoreOp | tt.DescriptorScatterOp, group: WarpGroup) -> None:
    addresses, inside = _tile(op, group, shape_of(op.src))
    group.run.memory.store(addresses, group[op.src], inside)


_COUNTING: dict[str, Callable[[Array, Array], Array]] = {
    "inc": lambda old, top: np.where(unsigned(old) >= unsigned(top), 0, old + 1),
    "dec": lambda old, top: np.where((old == 0) | (unsigned(old) > unsigned(top)), top, old - 1),
}


def _reduce(op: tt.DescriptorReduceOp, group: WarpGroup) -> None:
    kind = op.keyword("kind")
    if kind in ("min", "max") and str(op.desc.type.element_type).startswith("ui"):
        kind = f"u{kind}"
    addresses, inside = _tile(op, group, shape_of(op.src))
    atomically(group, addresses, inside, (ATOMIC_UPDATES | _COUNTING)[kind], group[op.src])


DESCRIPTOR_OPS: dict[str, Callable[[Any, WarpGroup], Any]] = {
    "tt.make_tensor_descriptor": _make_descriptor,
    "amdg.update_tensor_descriptor": _update_descriptor,
    **dict.fromkeys(("tt.descriptor_load", "tt.descriptor_gather"), _load),
    **dict.fromkeys(("tt.descriptor_store", "tt.descriptor_scatter"), _store),
    "tt.descriptor_reduce": _reduce,
}
