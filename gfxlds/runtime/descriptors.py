"""Tensor descriptors, and the accesses through them that do not pass through LDS."""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from gfxlds.dialects import amdg, tt
from gfxlds.runtime.elementwise import pointee_dtype
from gfxlds.runtime.pointers import atomically
from gfxlds.runtime.strand import Strand
from gfxlds.runtime.tensors import shape_of
from gfxlds.simulator.atomics import ATOMIC_UPDATES
from gfxlds.simulator.descriptor import Descriptor
from gfxlds.simulator.dtypes import Array, numpy_dtype, unsigned
from gfxlds.simulator.faults import Fault


def _make_descriptor(op: tt.MakeTensorDescOp, strand: Strand) -> Descriptor:
    return Descriptor(
        base=int(strand[op.base]),
        shape=tuple(map(int, strand.all(op.shape))),
        strides=tuple(map(int, strand.all(op.strides))),
        element_bytes=pointee_dtype(op.base.type).itemsize,
        nan_padding=op.keyword("padding") == "nan",
    )


def _update_descriptor(op: amdg.UpdateTensorDescriptorOp, strand: Strand) -> Descriptor:
    return strand[op.desc].updated(
        add_offsets=list(map(int, strand.all(op.add_offsets))),
        set_bounds=list(map(int, strand.all(op.set_bounds))),
        pred=None if op.pred is None else bool(strand[op.pred]),
        clamp_bounds=op.clamp_bounds is not None,
    )


_Tiled = tt.DescriptorLoadOp | tt.DescriptorStoreOp | tt.DescriptorReduceOp
_ByRows = tt.DescriptorGatherOp | tt.DescriptorScatterOp


def _tile(op: _Tiled | _ByRows, strand: Strand, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """The address of each element of a tensor of `shape`, and whether it is in bounds."""
    descriptor: Descriptor = strand[op.desc]
    block = op.desc.type.get_shape()
    if isinstance(op, _ByRows):
        axes = [strand[op.x_offsets], int(strand[op.y_offset]) + np.arange(block[-1])]
    else:
        axes = [int(start) + np.arange(size) for start, size in zip(strand.all(op.indices), block)]
    addresses, inside = descriptor.addresses_at(axes)
    if addresses.size != prod(shape):
        raise Fault("invalid-ir", "the tensor does not have one row of the block for each index")
    return addresses.reshape(shape), inside.reshape(shape)


def _load(op: tt.DescriptorLoadOp | tt.DescriptorGatherOp, strand: Strand) -> Array:
    addresses, inside = _tile(op, strand, shape_of(op.result))
    found = strand.run.memory.load(addresses, numpy_dtype(op.result.type), inside)
    if strand[op.desc].nan_padding and found.dtype.kind != "i":
        found[~inside] = np.nan
    return found


def _store(op: tt.DescriptorStoreOp | tt.DescriptorScatterOp, strand: Strand) -> None:
    addresses, inside = _tile(op, strand, shape_of(op.src))
    strand.run.memory.store(addresses, strand[op.src], inside)


_COUNTING: dict[str, Callable[[Array, Array], Array]] = {
    "inc": lambda old, top: np.where(unsigned(old) >= unsigned(top), 0, old + 1),
    "dec": lambda old, top: np.where((old == 0) | (unsigned(old) > unsigned(top)), top, old - 1),
}


def _reduce(op: tt.DescriptorReduceOp, strand: Strand) -> None:
    kind = op.keyword("kind")
    if kind in ("min", "max") and str(op.desc.type.element_type).startswith("ui"):
        kind = f"u{kind}"
    addresses, inside = _tile(op, strand, shape_of(op.src))
    atomically(strand, addresses, inside, (ATOMIC_UPDATES | _COUNTING)[kind], strand[op.src])


DESCRIPTOR_OPS: dict[str, Callable[[Any, Strand], Any]] = {
    "tt.make_tensor_descriptor": _make_descriptor,
    "amdg.update_tensor_descriptor": _update_descriptor,
    **dict.fromkeys(("tt.descriptor_load", "tt.descriptor_gather"), _load),
    **dict.fromkeys(("tt.descriptor_store", "tt.descriptor_scatter"), _store),
    "tt.descriptor_reduce": _reduce,
}
