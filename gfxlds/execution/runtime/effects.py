"""Executes the ops that depend on or change state beyond their operands.

These are global memory accesses, tensor descriptor ops, program and thread ids, assertions and
printing.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import pairwise
from math import prod
from typing import Any

import numpy as np
from msgspec import Struct
from xdsl.dialects import cf
from xdsl.ir import Operation, SSAValue

from gfxlds.dialects import amdg, intrinsics, tt, ttg
from gfxlds.dialects.amdg.buffers import BUFFER_BYTES
from gfxlds.dialects.gfx1250 import bridge, direct
from gfxlds.execution.runtime.elementwise import pointee_dtype
from gfxlds.execution.runtime.tensors import shape_of
from gfxlds.execution.runtime.warp_group import WarpGroup
from gfxlds.execution.simulator.dtypes import Array, is_all, numpy_dtype, unsigned
from gfxlds.execution.simulator.faults import Fault
from gfxlds.execution.simulator.global_memory import Descriptor
from gfxlds.execution.simulator.instructions import ATOMIC_UPDATES, turns_of
from gfxlds.execution.simulator.patterns import Pattern, PatternCache
from gfxlds.support.escapes import one_line

Effect = Callable[[WarpGroup], Any]
"""A function that executes an op in a warp group, and returns its result."""

_FIX_NEGATIVE = (
    "mask these elements, or pass the kernel a base pointer to the lowest element that it uses; "
    "AMDGCN_USE_BUFFER_OPS=0 stops triton.jit from choosing buffer ops"
)
_FIX_LARGE = "move the large part into the base pointer, or mask these elements"


class BufferAccess(Struct, frozen=True):
    """The offsets and mask of an AMD buffer op, such as `buffer_load`, for a range check.

    Outside the range that such an op can address, the chip loads zeros and drops stores.
    """

    offsets: SSAValue
    mask: SSAValue | None
    element_bytes: int
    is_load: bool

    def check(self, group: WarpGroup) -> Array | None:
        """Raise `Fault` if an unmasked offset is outside the range that a buffer op can address.

        If the user has allowed out-of-bounds reads, a load returns a mask of such offsets instead.
        The result is None if all offsets are in range.
        """
        offsets, mask = group[self.offsets], group[self.mask]
        distances, limit = offsets.view(np.uint32), BUFFER_BYTES // self.element_bytes
        if distances.item(distances.argmax()) < limit:
            return None
        outside = distances >= limit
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


def range_checks(lowered: Iterable[Sequence[Operation]]) -> dict[Operation, Effect]:
    """Return a function for each buffer load to LDS that checks that its offsets are in range.

    `lowered` has the instructions of each TTGIR op. A function is keyed by the first of its load's,
    before which it must run.
    """
    checks: dict[Operation, Effect] = {}
    for instructions in lowered:
        if load := next((op for op in instructions if isinstance(op, direct.BufferLoadOp)), None):
            # The registers of the mask, if there is one, are extracted before the offsets'.
            tensors = [op.tensor for op in instructions if isinstance(op, bridge.FromTensorOp)]
            mask = tensors.pop(0) if numpy_dtype(tensors[0].type) == np.bool_ else None
            size = pointee_dtype(load.base.type).itemsize
            checks[instructions[0]] = BufferAccess(tensors[0], mask, size, is_load=True).check
    return checks


_BufferOp = amdg.BufferLoadOp | amdg.BufferStoreOp | amdg.BufferAtomicRMWOp | amdg.BufferAtomicCASOp


def _locator(op: Any) -> Callable[[WarpGroup], tuple[Pattern, int]]:
    """Return a function that gives the pattern and the origin of the addresses that `op` accesses.

    A buffer op adds a tensor of offsets to one base pointer. Other ops have the addresses as an
    operand.
    """
    pointer, mask = op.ptr, getattr(op, "mask", None)
    size = pointee_dtype(pointer.type).itemsize
    is_buffer_op = isinstance(op, _BufferOp)
    patterns = PatternCache(size, scale=size if is_buffer_op else 1)
    if not is_buffer_op:
        return lambda group: patterns.find(group[pointer], group[mask])
    access = BufferAccess(op.offsets, mask, size, isinstance(op, amdg.BufferLoadOp))

    def locate(group: WarpGroup) -> tuple[Pattern, int]:
        wanted = group[mask]
        if (outside := access.check(group)) is not None:
            wanted = ~outside if wanted is None else wanted & ~outside
        pattern, offset = patterns.find(group[access.offsets], wanted)
        return pattern, int(group[pointer]) + offset

    return locate


def _load(op: tt.LoadOp | tt.AtomicLoadOp | amdg.BufferLoadOp) -> Effect:
    is_atomic = isinstance(op, tt.AtomicLoadOp)
    is_poll = is_atomic or (isinstance(op, tt.LoadOp) and bool(op.isVolatile.value.data))
    locate, dtype = _locator(op), numpy_dtype(op.result.type)
    mask, other = op.mask, getattr(op, "other", None)

    def load(group: WarpGroup) -> Array:
        group.run.polls += is_poll
        pattern, origin = locate(group)
        loaded = group.run.memory.load_pattern(pattern, origin, dtype)
        if mask is None or other is None or pattern.mask is None:
            return loaded
        return np.where(group[mask], loaded, group[other])

    return load


def _store(op: tt.StoreOp | tt.AtomicStoreOp | amdg.BufferStoreOp) -> Effect:
    locate, value = _locator(op), op.value
    return lambda group: group.run.memory.store_pattern(*locate(group), group[value])


def _atomically(
    group: WarpGroup,
    pattern: Pattern,
    origin: int,
    update: Callable[..., Array],
    *operands: Array,
    is_used: bool = True,
) -> Array:
    """Replace each element by `update(old, *operands)`, in row-major order. Return the old ones.

    If the result is not used, it need not be right.
    """
    group.run.polls += 1
    memory = group.run.memory
    inputs = [pattern.unmasked(np.asarray(operand)) for operand in operands]
    cells = pattern.unmasked(memory.load_pattern(pattern, origin, operands[0].dtype))
    old = cells.copy()
    if is_all(pattern.distances[1:] > pattern.distances[:-1]):
        cells[:] = update(old, *inputs)
    else:
        # Elements that share an address update the cell of the first of them.
        _, first, distinct = np.unique(pattern.distances, return_index=True, return_inverse=True)
        cell = first[distinct]
        if isinstance(update, np.ufunc) and not is_used:
            update.at(cells, cell, *inputs)
        else:
            for turn in _turns(cell):
                old[turn] = before = cells[cell[turn]]
                cells[cell[turn]] = update(before, *[operand[turn] for operand in inputs])
        cells = cells[cell]
    memory.store_pattern(pattern, origin, pattern.shaped(cells))
    return pattern.shaped(old)


def _turns(keys: Array) -> list[Array]:
    """Return the indices of each key's first occurrence, then those of its second, and so on."""
    turns = turns_of(keys)
    ends = np.cumsum(np.bincount(turns)).tolist()
    order = np.argsort(turns, kind="stable")
    return [order[start:end] for start, end in pairwise([0, *ends])]


def _read_modify_write(op: tt.AtomicRMWOp | amdg.BufferAtomicRMWOp) -> Effect:
    locate, value = _locator(op), op.val if isinstance(op, tt.AtomicRMWOp) else op.value
    update = ATOMIC_UPDATES[op.keyword("atomic_rmw_op")]
    is_used = op.results[0].first_use is not None
    return lambda group: _atomically(group, *locate(group), update, group[value], is_used=is_used)


def _compare_and_swap(op: tt.AtomicCASOp | amdg.BufferAtomicCASOp) -> Effect:
    def update(old: Array, expected: Array, new: Array) -> Array:
        return np.where(unsigned(old) == unsigned(expected), new, old)

    locate, operands = _locator(op), (op.cmp, op.val)
    return lambda group: _atomically(group, *locate(group), update, *group.all(operands))


def _make_descriptor(op: tt.MakeTensorDescOp) -> Effect:
    base, shape, strides = op.base, op.shape, op.strides
    element_bytes, nan_padding = pointee_dtype(base.type).itemsize, op.keyword("padding") == "nan"
    return lambda group: Descriptor(
        base=int(group[base]),
        shape=tuple(map(int, group.all(shape))),
        strides=tuple(map(int, group.all(strides))),
        element_bytes=element_bytes,
        nan_padding=nan_padding,
    )


def _update_descriptor(op: amdg.UpdateTensorDescriptorOp) -> Effect:
    descriptor, offsets, bounds, pred = op.desc, op.add_offsets, op.set_bounds, op.pred
    clamps = op.clamp_bounds is not None
    return lambda group: group[descriptor].updated(
        add_offsets=list(map(int, group.all(offsets))),
        set_bounds=list(map(int, group.all(bounds))),
        pred=None if pred is None else bool(group[pred]),
        clamp_bounds=clamps,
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
    pattern = Pattern.of(addresses, group[op.src].itemsize, inside)
    _atomically(group, pattern, 0, (ATOMIC_UPDATES | _COUNTING)[kind], group[op.src])


def _scratch_allocation(op: ttg.GlobalScratchAllocOp, group: WarpGroup) -> Any:
    scratch = np.zeros(max(op.nbytes.value.data, 0), np.uint8)
    return np.int64(group.run.memory.map("global scratch", scratch))


def _assert(op: tt.AssertOp | cf.AssertOp, group: WarpGroup) -> None:
    if not (condition := group[op.operands[0]]).all():
        message = one_line((op.message if isinstance(op, tt.AssertOp) else op.msg).data)
        where = f" at index {np.argwhere(~condition)[0].tolist()}" if condition.ndim else ""
        raise Fault("assertion-failed", f"assertion failed{where}: {message}")


def _assume(op: intrinsics.AssumeOp, group: WarpGroup) -> None:
    if not is_all(group[op.condition]):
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


def _program_id(op: tt.GetProgramIdOp) -> Effect:
    axis = op.axis.value.data
    return lambda group: np.int32(group.program.id[axis])


_HANDLERS: dict[type[Operation], Callable[[Any, WarpGroup], Any]] = {
    **dict.fromkeys((tt.DescriptorLoadOp, tt.DescriptorGatherOp), _descriptor_load),
    **dict.fromkeys((tt.DescriptorStoreOp, tt.DescriptorScatterOp), _descriptor_store),
    tt.DescriptorReduceOp: _descriptor_reduce,
    ttg.GlobalScratchAllocOp: _scratch_allocation,
    tt.GetNumProgramsOp: lambda op, group: np.int32(group.run.grid[op.axis.value.data]),
    **dict.fromkeys((tt.AssertOp, cf.AssertOp), _assert),
    intrinsics.AssumeOp: _assume,
    tt.PrintOp: _print,
    ttg.WarpIdOp: lambda op, group: np.arange(group.warps.count, dtype=np.int32).reshape(1, -1, 1),
    intrinsics.WorkitemIdOp: _thread_ids,
    amdg.CondBarrierOp: _conditional_barrier,
}

EFFECT_OPS: dict[type[Operation], Callable[[Any], Effect]] = {
    **dict.fromkeys((tt.LoadOp, tt.AtomicLoadOp, amdg.BufferLoadOp), _load),
    **dict.fromkeys((tt.StoreOp, tt.AtomicStoreOp, amdg.BufferStoreOp), _store),
    **dict.fromkeys((tt.AtomicRMWOp, amdg.BufferAtomicRMWOp), _read_modify_write),
    **dict.fromkeys((tt.AtomicCASOp, amdg.BufferAtomicCASOp), _compare_and_swap),
    tt.MakeTensorDescOp: _make_descriptor,
    amdg.UpdateTensorDescriptorOp: _update_descriptor,
    tt.GetProgramIdOp: _program_id,
    **dict.fromkeys(_HANDLERS, lambda op: partial(_HANDLERS[type(op)], op)),
}
"""For each op class, a function that takes an op and returns the function that executes it.

The frequent ops look up their operands and attributes only once, because xDSL is slow at that.
"""
