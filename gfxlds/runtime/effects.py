"""Ops that touch global memory or ask about the launch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from xdsl.ir import Operation

from gfxlds.dialects import amdg, cf, tt, ttg
from gfxlds.runtime.elementwise import pointee_dtype
from gfxlds.runtime.numbers import unsigned
from gfxlds.runtime.strand import Strand
from gfxlds.simulator.descriptor import Descriptor
from gfxlds.simulator.dtypes import Array, numpy_dtype
from gfxlds.simulator.faults import Fault

_UPDATES: dict[str, Callable[[Array, Array], Array]] = {
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "add": np.add,
    "fadd": np.add,
    "max": np.fmax,
    "min": np.fmin,
    "umax": lambda old, new: np.where(unsigned(new) > unsigned(old), new, old),
    "umin": lambda old, new: np.where(unsigned(new) < unsigned(old), new, old),
    "exch": lambda _, new: new,
}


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


def _atomically(
    strand: Strand, addresses: Array, mask: Any, update: Callable[..., Array], *operands: Array
) -> Array:
    """Replace each element by `update(old, *operands)`, in row-major order. Returns the old."""
    strand.run.polls += 1
    active = np.flatnonzero(np.broadcast_to(True if mask is None else mask, addresses.shape))
    wanted, inputs = addresses.ravel()[active], [each.ravel()[active] for each in operands]
    _, first, cell = np.unique(wanted, return_index=True, return_inverse=True)
    cells = strand.run.memory.load(wanted, operands[0].dtype)[first]
    old = np.zeros(addresses.size, cells.dtype)
    for turn in _turns(cell):
        old[active[turn]] = before = cells[cell[turn]]
        cells[cell[turn]] = update(before, *[each[turn] for each in inputs])
    strand.run.memory.store(wanted, cells[cell])
    return old.reshape(addresses.shape)


def _turns(keys: Array) -> Sequence[Array]:
    """The indices of the first occurrence of each key, then of the second, and so on."""
    order = np.argsort(keys, kind="stable")
    ranks = np.arange(keys.size) - np.searchsorted(keys[order], keys[order])
    return np.split(order[np.argsort(ranks, kind="stable")], np.cumsum(np.bincount(ranks))[:-1])


def _read_modify_write(op: tt.AtomicRMWOp | amdg.BufferAtomicRMWOp, strand: Strand) -> Array:
    value = strand[op.val if isinstance(op, tt.AtomicRMWOp) else op.value]
    update = _UPDATES[op.keyword("atomic_rmw_op")]
    return _atomically(strand, _addresses(op, strand), strand[op.mask], update, value)


def _compare_and_swap(op: tt.AtomicCASOp | amdg.BufferAtomicCASOp, strand: Strand) -> Array:
    def update(old: Array, expected: Array, new: Array) -> Array:
        return np.where(unsigned(old) == unsigned(expected), new, old)

    return _atomically(strand, _addresses(op, strand), None, update, strand[op.cmp], strand[op.val])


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


def _scratch_allocation(op: ttg.GlobalScratchAllocOp, strand: Strand) -> Any:
    scratch = np.zeros(max(op.nbytes.value.data, 0), np.uint8)
    return np.int64(strand.run.memory.map("global scratch", scratch))


def printable(text: str) -> str:
    """The kernel's own text, with no control characters left to reach a terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def _assert(op: tt.AssertOp | cf.AssertOp, strand: Strand) -> None:
    if not (condition := strand[op.condition]).all():
        message = printable((op.message if isinstance(op, tt.AssertOp) else op.msg).data)
        where = f" at index {np.argwhere(~condition)[0].tolist()}" if condition.ndim else ""
        raise Fault("assertion-failed", f"assertion failed{where}: {message}")


def _print(op: tt.PrintOp, strand: Strand) -> None:
    def text(value: Array, is_signed: int) -> str:
        if op.hex.value.data:
            return np.array2string(np.asarray(unsigned(value)), formatter={"int": hex})
        return str(unsigned(value) if value.dtype.kind == "i" and not is_signed else value)

    values = map(text, strand.all(op.args), op.isSigned.get_values())
    print(f"pid {strand.program.id}{printable(op.prefix.data)}{' '.join(values)}")


def _cluster_arrive(_: Operation, strand: Strand) -> None:
    strand.cluster_arrivals += 1


def _cluster_wait(_: Operation, strand: Strand) -> None:
    """The workgroups run in lockstep: either all have arrived, or none will."""
    if strand.cluster_arrivals == 0:
        raise Fault(
            "deadlock",
            "this cluster barrier can never complete: no arrive comes before the wait",
            "call cluster.arrive() first",
        )
    strand.cluster_arrivals -= 1


EFFECT_OPS: dict[str, Callable[[Any, Strand], Any]] = {
    **dict.fromkeys(("tt.load", "tt.atomic_load", "amdg.buffer_load"), _load),
    **dict.fromkeys(("tt.store", "tt.atomic_store", "amdg.buffer_store"), _store),
    **dict.fromkeys(("tt.atomic_rmw", "amdg.buffer_atomic_rmw"), _read_modify_write),
    **dict.fromkeys(("tt.atomic_cas", "amdg.buffer_atomic_cas"), _compare_and_swap),
    "tt.make_tensor_descriptor": _make_descriptor,
    "amdg.update_tensor_descriptor": _update_descriptor,
    "ttg.global_scratch_alloc": _scratch_allocation,
    "tt.get_program_id": lambda op, strand: np.int32(strand.program.id[op.axis.value.data]),
    "tt.get_num_programs": lambda op, strand: np.int32(strand.run.grid[op.axis.value.data]),
    "tt.assert": _assert,
    "cf.assert": _assert,
    "tt.print": _print,
    "amdg.cluster_barrier_arrive": _cluster_arrive,
    "amdg.cluster_barrier_wait": _cluster_wait,
}
