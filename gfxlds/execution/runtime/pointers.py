"""Loads, stores and atomics through pointers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gfxlds.dialects import amdg, tt
from gfxlds.execution.runtime.buffer_range import BufferAccess
from gfxlds.execution.runtime.warp_group import WarpGroup
from gfxlds.execution.simulator.atomics import ATOMIC_UPDATES, turns_of
from gfxlds.execution.simulator.dtypes import Array, numpy_dtype, unsigned


def _locate(op: Any, group: WarpGroup) -> tuple[Array, Any]:
    """The addresses, and the mask if there is one.

    A buffer op adds a tensor of offsets to one pointer; the others take the pointers whole.
    """
    mask = group[getattr(op, "mask", None)]
    if not op.name.startswith("amdg.buffer"):
        return group[op.ptr], mask
    access = BufferAccess.of(op)
    if (outside := access.check(group)) is not None:
        mask = ~outside if mask is None else mask & ~outside
    return group[op.ptr] + group[op.offsets].astype(np.int64) * access.element_bytes, mask


def _load(op: tt.LoadOp | tt.AtomicLoadOp | amdg.BufferLoadOp, group: WarpGroup) -> Array:
    mask, is_atomic = group[op.mask], isinstance(op, tt.AtomicLoadOp)
    if is_atomic or (isinstance(op, tt.LoadOp) and op.isVolatile.value.data):
        group.run.polls += 1
    addresses, wanted = _locate(op, group)
    found = group.run.memory.load(addresses, numpy_dtype(op.result.type), wanted)
    other = None if isinstance(op, tt.AtomicLoadOp) else group[op.other]
    return found if mask is None or other is None else np.where(mask, found, other)


def _store(op: tt.StoreOp | tt.AtomicStoreOp | amdg.BufferStoreOp, group: WarpGroup) -> None:
    addresses, mask = _locate(op, group)
    group.run.memory.store(addresses, group[op.value], mask)


def atomically(
    group: WarpGroup, addresses: Array, mask: Any, update: Callable[..., Array], *operands: Array
) -> Array:
    """Replace each element by `update(old, *operands)`, in row-major order. Returns the old."""
    group.run.polls += 1
    active = np.flatnonzero(np.broadcast_to(True if mask is None else mask, addresses.shape))
    wanted, inputs = addresses.ravel()[active], [each.ravel()[active] for each in operands]
    _, first, cell = np.unique(wanted, return_index=True, return_inverse=True)
    cells = group.run.memory.load(wanted, operands[0].dtype)[first]
    old = np.zeros(addresses.size, cells.dtype)
    for turn in _by_turn(cell):
        old[active[turn]] = before = cells[cell[turn]]
        cells[cell[turn]] = update(before, *[each[turn] for each in inputs])
    group.run.memory.store(wanted, cells[cell])
    return old.reshape(addresses.shape)


def _by_turn(keys: Array) -> Sequence[Array]:
    """The indices of the first occurrence of each key, then of the second, and so on."""
    turns = turns_of(keys)
    return np.split(np.argsort(turns, kind="stable"), np.cumsum(np.bincount(turns))[:-1])


def _read_modify_write(op: tt.AtomicRMWOp | amdg.BufferAtomicRMWOp, group: WarpGroup) -> Array:
    value = group[op.val if isinstance(op, tt.AtomicRMWOp) else op.value]
    update = ATOMIC_UPDATES[op.keyword("atomic_rmw_op")]
    return atomically(group, *_locate(op, group), update, value)


def _compare_and_swap(op: tt.AtomicCASOp | amdg.BufferAtomicCASOp, group: WarpGroup) -> Array:
    def update(old: Array, expected: Array, new: Array) -> Array:
        return np.where(unsigned(old) == unsigned(expected), new, old)

    return atomically(group, *_locate(op, group), update, group[op.cmp], group[op.val])


POINTER_OPS: dict[str, Callable[[Any, WarpGroup], Any]] = {
    **dict.fromkeys(("tt.load", "tt.atomic_load", "amdg.buffer_load"), _load),
    **dict.fromkeys(("tt.store", "tt.atomic_store", "amdg.buffer_store"), _store),
    **dict.fromkeys(("tt.atomic_rmw", "amdg.buffer_atomic_rmw"), _read_modify_write),
    **dict.fromkeys(("tt.atomic_cas", "amdg.buffer_atomic_cas"), _compare_and_swap),
}
