"""Loads, stores and atomics through pointers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gfxlds.dialects import amdg, tt
from gfxlds.runtime.elementwise import pointee_dtype
from gfxlds.runtime.strand import Strand
from gfxlds.simulator.atomics import ATOMIC_UPDATES, turns_of
from gfxlds.simulator.dtypes import Array, numpy_dtype, unsigned


def _addresses(op: Any, strand: Strand) -> Array:
    """A buffer op adds a tensor of offsets to one pointer; the others take the pointers whole."""
    if not op.name.startswith("amdg.buffer"):
        return strand[op.ptr]
    element_bytes = pointee_dtype(op.ptr.type).itemsize
    return strand[op.ptr] + strand[op.offsets].astype(np.int64) * element_bytes


def _load(op: tt.LoadOp | tt.AtomicLoadOp | amdg.BufferLoadOp, strand: Strand) -> Array:
    mask, is_atomic = strand[op.mask], isinstance(op, tt.AtomicLoadOp)
    if is_atomic or (isinstance(op, tt.LoadOp) and op.isVolatile.value.data):
        strand.run.polls += 1
    found = strand.run.memory.load(_addresses(op, strand), numpy_dtype(op.result.type), mask)
    other = None if isinstance(op, tt.AtomicLoadOp) else strand[op.other]
    return found if mask is None or other is None else np.where(mask, found, other)


def _store(op: tt.StoreOp | tt.AtomicStoreOp | amdg.BufferStoreOp, strand: Strand) -> None:
    strand.run.memory.store(_addresses(op, strand), strand[op.value], strand[op.mask])


def atomically(
    strand: Strand, addresses: Array, mask: Any, update: Callable[..., Array], *operands: Array
) -> Array:
    """Replace each element by `update(old, *operands)`, in row-major order. Returns the old."""
    strand.run.polls += 1
    active = np.flatnonzero(np.broadcast_to(True if mask is None else mask, addresses.shape))
    wanted, inputs = addresses.ravel()[active], [each.ravel()[active] for each in operands]
    _, first, cell = np.unique(wanted, return_index=True, return_inverse=True)
    cells = strand.run.memory.load(wanted, operands[0].dtype)[first]
    old = np.zeros(addresses.size, cells.dtype)
    for turn in _by_turn(cell):
        old[active[turn]] = before = cells[cell[turn]]
        cells[cell[turn]] = update(before, *[each[turn] for each in inputs])
    strand.run.memory.store(wanted, cells[cell])
    return old.reshape(addresses.shape)


def _by_turn(keys: Array) -> Sequence[Array]:
    """The indices of the first occurrence of each key, then of the second, and so on."""
    turns = turns_of(keys)
    return np.split(np.argsort(turns, kind="stable"), np.cumsum(np.bincount(turns))[:-1])


def _read_modify_write(op: tt.AtomicRMWOp | amdg.BufferAtomicRMWOp, strand: Strand) -> Array:
    value = strand[op.val if isinstance(op, tt.AtomicRMWOp) else op.value]
    update = ATOMIC_UPDATES[op.keyword("atomic_rmw_op")]
    return atomically(strand, _addresses(op, strand), strand[op.mask], update, value)


def _compare_and_swap(op: tt.AtomicCASOp | amdg.BufferAtomicCASOp, strand: Strand) -> Array:
    def update(old: Array, expected: Array, new: Array) -> Array:
        return np.where(unsigned(old) == unsigned(expected), new, old)

    return atomically(strand, _addresses(op, strand), None, update, strand[op.cmp], strand[op.val])


POINTER_OPS: dict[str, Callable[[Any, Strand], Any]] = {
    **dict.fromkeys(("tt.load", "tt.atomic_load", "amdg.buffer_load"), _load),
    **dict.fromkeys(("tt.store", "tt.atomic_store", "amdg.buffer_store"), _store),
    **dict.fromkeys(("tt.atomic_rmw", "amdg.buffer_atomic_rmw"), _read_modify_write),
    **dict.fromkeys(("tt.atomic_cas", "amdg.buffer_atomic_cas"), _compare_and_swap),
}
