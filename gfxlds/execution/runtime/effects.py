"""Executes the ops that depend on or change state beyond their operands.

These are global memory accesses, tensor descriptor ops, program and thread ids, assertions and
printing.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from xdsl.dialects import cf
from xdsl.ir import Operation, SSAValue

from gfxlds.dialects import amdg, intrinsics, tt, ttg
from gfxlds.dialects.amdg.buffers import BUFFER_BYTES
from gfxlds.execution.runtime.elementwise import pointee_dtype
from gfxlds.execution.runtime.tensors import shape_of
from gfxlds.execution.runtime.warp_group import WarpGroup
from gfxlds.execution.simulator.dtypes import Array, numpy_dtype, unsigned
from gfxlds.execution.simulator.faults import Fault
from gfxlds.execution.simulator.global_memory import Descriptor
from gfxlds.execution.simulator.instructions import ATOMIC_UPDATES, turns_of
from gfxlds.support.escapes import one_line

_FIX_NEGATIVE = (
    "mask these elements, or pass the kernel a base pointer to the lowest element that it uses; "
    "AMDGCN_USE_BUFFER_OPS=0 stops triton.jit from choosing buffer ops"
)
_FIX_LARGE = "move the large part into the base pointer, or mask these elements"


@dataclass(frozen=True)
class BufferAccess:
    """The offsets and mask of an AMD buffer op, such as `buffer_load`, for a range check.

    Outside the range that such an op can address, the chip loads zeros and drops stores.
    """

    offsets: SSAValue
    mask: SSAValue | None
    element_bytes: int
    is_load: bool

    @staticmethod
    def of(op: Any) -> BufferAccess:
        is_load = isinstance(op, amdg.BufferLoadOp | amdg.BufferLoadToLocalOp)
        size = pointee_dtype(op.ptr.type).itemsize
        return BufferAccess(op.offsets, getattr(op, "mask", None), size, is_load)

    def check(self, group: WarpGroup) -> Array | None:
        """Raise `Fault` if an unmasked offset is outside the range that a buffer op can address.

        If the user has allowed out-of-bounds reads, a load returns a mask of such offsets instead.
        The result is None if all offsets are in range.
        """
        offsets, mask = group[self.offsets], group[self.mask]
        outside = offsets.view(np.uint32) >= BUFFER_BYTES // self.element_bytes
        if mask is not None:
            outside &= mask
        if not outside.any():
            return None
        if self.is_load and group.run.memory.allows_overreads:
            return outside
        index = np.argwhere(outside)[0].tolist()
        raise self._fault(int(offsets[*index]), index)

    def _fault(self, offset: int, index: Sequence[int]) -> Fault:
        access = "load from" if self.is_load else "store to"
        cause = "is negative" if offset < 0 else "ends past the 2 GiB that a buffer op can reach"
        if (offset * self.element_bytes) % 2**32 < BUFFER_BYTES - self.element_bytes:
            outcome = "wrap round to another element"
        else:
            outcome = "give zero" if self.is_load else "drop the write"
        message = (
            f"{access} element {offset} of the base pointer, at index {list(index)}: "
            f"the offset {cause}, so the chip would {outcome}"
        )
        return Fault("global-out-of-bounds", message, _FIX_NEGATIVE if offset < 0 else _FIX_LARGE)


def direct_buffer_loads(ops: Sequence[Operation]) -> dict[Operation, BufferAccess]:
    """Return the offsets and mask of each `amdg.buffer_load_to_local` among `ops`.

    Call this before lowering, which replaces those ops.
    """
    return {op: BufferAccess.of(op) for op in ops if isinstance(op, amdg.BufferLoadToLocalOp)}


def range_checks(
    loads: Mapping[Operation, BufferAccess], instructions: Mapping[Operation, Sequence[Operation]]
) -> dict[Operation, Callable[[WarpGroup], object]]:
    """Return a function for each buffer load that checks that its offsets are in range.

    Each is keyed by the first instruction that the load was lowered to, before which it must run.
    """
    return {instructions[op][0]: access.check for op, access in loads.items() if op in instructions}


_BufferOp = amdg.BufferLoadOp | amdg.BufferStoreOp | amdg.BufferAtomicRMWOp | amdg.BufferAtomicCASOp


def _locate(op: Any, group: WarpGroup) -> tuple[Array, Any]:
    """Return the global addresses that `op` accesses, and its mask if it has one.

    A buffer op adds a tensor of offsets to one base pointer. Other ops have the addresses as an
    operand.
    """
    mask = group[getattr(op, "mask", None)]
    if not isinstance(op, _BufferOp):
        return group[op.ptr], mask
    access = BufferAccess.of(op)
    if (outside := access.check(group)) is not None:
        mask = ~outside if mask is None else mask & ~outside
    return group[op.ptr] + group[op.offsets].astype(np.int64) * access.element_bytes, mask


def _load(op: tt.LoadOp | tt.AtomicLoadOp | amdg.BufferLoadOp, group: WarpGroup) -> Array:
    mask = group[op.mask]
    if isinstance(op, tt.AtomicLoadOp) or (isinstance(op, tt.LoadOp) and op.isVolatile.value.data):
        group.run.polls += 1
    addresses, wanted = _locate(op, group)
    loaded = group.run.memory.load(addresses, numpy_dtype(op.result.type), wanted)
    other = None if isinstance(op, tt.AtomicLoadOp) else group[op.other]
    return loaded if mask is None or other is None else np.where(mask, loaded, other)


def _store(op: tt.StoreOp | tt.AtomicStoreOp | amdg.BufferStoreOp, group: WarpGroup) -> None:
    addresses, mask = _locate(op, group)
    group.run.memory.store(addresses, group[op.value], mask)


def _atomically(
    group: WarpGroup, addresses: Array, mask: Any, update: Callable[..., Array], *operands: Array
) -> Array:
    """Replace each element by `update(old, *operands)`, in row-major order. Return the old ones."""
    group.run.polls += 1
    active = np.flatnonzero(np.broadcast_to(True if mask is None else mask, addresses.shape))
    wanted = addresses.ravel()[active]
    inputs = [operand.ravel()[active] for operand in operands]
    _, first, cell = np.unique(wanted, return_index=True, return_inverse=True)
    cells = group.run.memory.load(wanted, operands[0].dtype)[first]
    old = np.zeros(addresses.size, cells.dtype)
    for turn in _by_turn(cell):
        old[active[turn]] = before = cells[cell[turn]]
        cells[cell[turn]] = update(before, *[operand[turn] for operand in inputs])
    group.run.memory.store(wanted, cells[cell])
    return old.reshape(addresses.shape)


def _by_turn(keys: Array) -> Sequence[Array]:
    """Split the indices of `keys` into batches, in none of which a key occurs twice.

    The first batch has each key's first occurrence, the next its second, and so on.
    """
    turns = turns_of(keys)
    return np.split(np.argsort(turns, kind="stable"), np.cumsum(np.bincount(turns))[:-1])


def _read_modify_write(op: tt.AtomicRMWOp | amdg.BufferAtomicRMWOp, group: WarpGroup) -> Array:
    value = group[op.val if isinstance(op, tt.AtomicRMWOp) else op.value]
    update = ATOMIC_UPDATES[op.keyword("atomic_rmw_op")]
    return _atomically(group, *_locate(op, group), update, value)


def _compare_and_swap(op: tt.AtomicCASOp | amdg.BufferAtomicCASOp, group: WarpGroup) -> Array:
    def update(old: Array, expected: Array, new: Array) -> Array:
        return np.where(unsigned(old) == unsigned(expected), new, old)

    return _atomically(group, *_locate(op, group), update, group[op.cmp], group[op.val])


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
    """Return the global address of each element that a descriptor op accesses.

    The second result is a mask of the elements that are in bounds. Both arrays have `shape`.
    """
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


def _descriptor_load(op: tt.DescriptorLoadOp | tt.DescriptorGatherOp, group: WarpGroup) -> Array:
    addresses, inside = _tile(op, group, shape_of(op.result))
    loaded = group.run.memory.load(addresses, numpy_dtype(op.result.type), inside)
    if group[op.desc].nan_padding and loaded.dtype.kind != "i":
        loaded[~inside] = np.nan
    return loaded


def _descriptor_store(op: tt.DescriptorStoreOp | tt.DescriptorScatterOp, group: WarpGroup) -> None:
    addresses, inside = _tile(op, group, shape_of(op.src))
    group.run.memory.store(addresses, group[op.src], inside)


_COUNTING: dict[str, Callable[[Array, Array], Array]] = {
    "inc": lambda old, top: np.where(unsigned(old) >= unsigned(top), 0, old + 1),
    "dec": lambda old, top: np.where((old == 0) | (unsigned(old) > unsigned(top)), top, old - 1),
}


def _descriptor_reduce(op: tt.DescriptorReduceOp, group: WarpGroup) -> None:
    kind = op.keyword("kind")
    if kind in ("min", "max") and str(op.desc.type.element_type).startswith("ui"):
        kind = f"u{kind}"
    addresses, inside = _tile(op, group, shape_of(op.src))
    _atomically(group, addresses, inside, (ATOMIC_UPDATES | _COUNTING)[kind], group[op.src])


def _scratch_allocation(op: ttg.GlobalScratchAllocOp, group: WarpGroup) -> Any:
    scratch = np.zeros(max(op.nbytes.value.data, 0), np.uint8)
    return np.int64(group.run.memory.map("global scratch", scratch))


def _assert(op: tt.AssertOp | cf.AssertOp, group: WarpGroup) -> None:
    if not (condition := group[op.operands[0]]).all():
        message = one_line((op.message if isinstance(op, tt.AssertOp) else op.msg).data)
        where = f" at index {np.argwhere(~condition)[0].tolist()}" if condition.ndim else ""
        raise Fault("assertion-failed", f"assertion failed{where}: {message}")


def _assume(op: intrinsics.AssumeOp, group: WarpGroup) -> None:
    if not group[op.condition].all():
        raise Fault(
            "false-assumption",
            "this `assume` is false, so the kernel was compiled for other values",
            "pass values for which it holds, or remove it",
        )


def _print(op: tt.PrintOp, group: WarpGroup) -> None:
    def text(value: Array, is_signed: int) -> str:
        if op.hex.value.data:
            return np.array2string(np.asarray(unsigned(value)), formatter={"int": hex})
        return str(unsigned(value) if value.dtype.kind == "i" and not is_signed else value)

    values = map(text, group.all(op.args), op.isSigned.get_values())
    print(f"pid {group.program.id}{one_line(op.prefix.data)}{' '.join(values)}")


def _thread_ids(_: Operation, group: WarpGroup) -> Array:
    lanes = group.program.machine.target.lanes
    ids = np.arange(group.warps.count * lanes, dtype=np.int32).reshape(1, -1, lanes)
    return ids + np.int32(group.first_warp * lanes)


def _conditional_barrier(op: amdg.CondBarrierOp, group: WarpGroup) -> None:
    with group.trace.among(op, group.warps_where(group[op.pred])):
        group.trace.add(*group.trace.table.fixed(op, 0))


EFFECT_OPS: dict[type[Operation], Callable[[Any, WarpGroup], Any]] = {
    **dict.fromkeys((tt.LoadOp, tt.AtomicLoadOp, amdg.BufferLoadOp), _load),
    **dict.fromkeys((tt.StoreOp, tt.AtomicStoreOp, amdg.BufferStoreOp), _store),
    **dict.fromkeys((tt.AtomicRMWOp, amdg.BufferAtomicRMWOp), _read_modify_write),
    **dict.fromkeys((tt.AtomicCASOp, amdg.BufferAtomicCASOp), _compare_and_swap),
    tt.MakeTensorDescOp: _make_descriptor,
    amdg.UpdateTensorDescriptorOp: _update_descriptor,
    **dict.fromkeys((tt.DescriptorLoadOp, tt.DescriptorGatherOp), _descriptor_load),
    **dict.fromkeys((tt.DescriptorStoreOp, tt.DescriptorScatterOp), _descriptor_store),
    tt.DescriptorReduceOp: _descriptor_reduce,
    ttg.GlobalScratchAllocOp: _scratch_allocation,
    tt.GetProgramIdOp: lambda op, group: np.int32(group.program.id[op.axis.value.data]),
    tt.GetNumProgramsOp: lambda op, group: np.int32(group.run.grid[op.axis.value.data]),
    **dict.fromkeys((tt.AssertOp, cf.AssertOp), _assert),
    intrinsics.AssumeOp: _assume,
    tt.PrintOp: _print,
    ttg.WarpIdOp: lambda op, group: np.arange(group.warps.count, dtype=np.int32).reshape(1, -1, 1),
    intrinsics.WorkitemIdOp: _thread_ids,
    amdg.CondBarrierOp: _conditional_barrier,
}
