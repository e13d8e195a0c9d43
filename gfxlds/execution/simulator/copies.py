"""Simulates TDM copies, asynchronous copies and direct-to-LDS loads.

The bytes are copied as soon as the instruction is issued. Each copy is also recorded in a trace,
from which the race check finds the accesses that could race with it on hardware.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from msgspec import Struct
from xdsl.ir import Operation, SSAValue

from gfxlds.dialects.amdg.buffers import BUFFER_BYTES
from gfxlds.dialects.gfx1250 import direct, lanes, tdm
from gfxlds.execution.simulator.barriers import Signal, address_of, issue
from gfxlds.execution.simulator.dtypes import Array
from gfxlds.execution.simulator.faults import Fault
from gfxlds.execution.simulator.global_memory import Descriptor
from gfxlds.execution.simulator.instructions import lanes_on, observe
from gfxlds.execution.simulator.machine import ByteRuns, Handlers, Machine, Warps, word

_MAX_RUN_BYTES = 256
_OFF_TOP_BYTES = (0x40, 0x80, 0xC0)


def _load_global(
    machine: Machine, addresses: Array, width_bytes: int, on: Any, masks: Array | None
) -> Array:
    """Load `width_bytes` bytes from each global address, in the lanes where `on` is true.

    The result is [workgroup, ..., byte]. For a multicast, `masks` holds each workgroup's bitmask of
    recipients, and the recipients share one read.
    """
    if masks is None:
        return machine.memory.load_bytes(addresses, width_bytes, on)
    ids = np.arange(machine.workgroups)
    by_workgroup = masks[:, 0].tolist()
    readers = np.array([(mask & -mask).bit_length() - 1 for mask in by_workgroup])
    on = np.broadcast_to(on, addresses.shape)
    # Workgroups that differ in what they ask for cannot be served together.
    masks_differ = any(
        not mask >> workgroup & 1 or by_workgroup[readers[workgroup]] != mask
        for workgroup, mask in enumerate(by_workgroup)
    )
    if masks_differ or ((on != on[readers]) | (on & (addresses != addresses[readers]))).any():
        raise Fault("multicast-mismatch", "the workgroups of a multicast ask for different bytes")
    is_reader = (readers == ids).reshape(-1, *[1] * (addresses.ndim - 1))
    return machine.memory.load_bytes(addresses, width_bytes, on & is_reader)[readers]


def _write_lds(
    machine: Machine, op: Operation, addresses: Array, cells: Array, on: Array | None
) -> None:
    """Write the data that a copy instruction has loaded, in the lanes where `on` is true."""
    width_bytes = cells.shape[-1]
    if on is not None and op in machine.keeping_copies:
        # This comes first, as a lane may be off only because another one writes its bytes.
        machine.lds.skip(addresses, width_bytes, ~on, machine.keeping_copies[op])
    machine.lds.write(addresses, cells, on)
    if machine.keeping_copies:
        machine.lds.mark_copied(addresses, width_bytes, on)


def _async_addresses(
    machine: Machine, op: lanes.AsyncOp, operands: Sequence[Any], warps: Warps
) -> tuple[Array, Array]:
    """Return each lane's LDS address and global address."""
    offset = op.offset.value.data if op.offset else 0
    lds = machine.per_lane(word(operands[0]), warps)
    return lds + offset, _pointers_in(machine, operands[1], warps) + offset


def _pointers_in(machine: Machine, pair: Any, warps: Warps) -> Array:
    return np.ascontiguousarray(machine.cells_of(pair, 8, warps), np.uint8).view("<i8")[..., 0]


def _async_load(
    machine: Machine, op: lanes.AsyncLoadOp, operands: Sequence[Any], warps: Warps
) -> list[Any]:
    """Copy from global memory to LDS, skipping the lanes that the code has turned off.

    The hardware skips a lane whose LDS address is out of range. Code that intends this sets one of
    the address's two top bits. Any other address out of range faults.
    """
    lds, pointers = _async_addresses(machine, op, operands, warps)
    width = op.INSTRUCTION.bytes
    on = None
    if lds.max() >> 24 >= _OFF_TOP_BYTES[0]:
        on = ~np.isin(lds >> 24, _OFF_TOP_BYTES)
        lds = np.where(on, lds, lds & (1 << 24) - 1)
    observe(machine, op, [lds], on)
    masks = _by_warp(machine, operands[2], warps) if op.multicast else None
    active = np.True_ if on is None else on
    _write_lds(machine, op, lds, _load_global(machine, pointers, width, active, masks), on)
    warps.tracer.moves(op, ByteRuns(lds, width, on))
    issue(machine, warps.counters["asynccnt"])
    return []


def _async_store(
    machine: Machine, op: lanes.AsyncStoreOp, operands: Sequence[Any], warps: Warps
) -> list[Any]:
    lds, pointers = _async_addresses(machine, op, operands, warps)
    width = op.INSTRUCTION.bytes
    on = lanes_on(machine, op, operands, warps)
    observe(machine, op, [lds], on)
    machine.memory.store_bytes(pointers, machine.lds.read(lds, width, on), on)
    warps.tracer.moves(op, ByteRuns(lds, width, on))
    issue(machine, warps.counters["asynccnt"])
    return []


class _Tile(Struct, frozen=True):
    """The tile that a TDM copy moves: its `describe_tile` op and the operands' values."""

    op: tdm.DescribeTileOp
    values: dict[SSAValue | None, Any]


def _describe(
    machine: Machine, op: tdm.DescribeTileOp, operands: Sequence[Any], warps: Warps
) -> list[Any]:
    return [_Tile(op, dict(zip(op.operands, operands)))]


def _move_tiles(
    machine: Machine, op: tdm.TensorOp, operands: Sequence[_Tile], warps: Warps
) -> list[Any]:
    """Execute a TDM copy.

    If its predicate is false, it still increments the wait counter, but copies nothing and arrives
    on no mbarrier.
    """
    runs: list[ByteRuns] = []
    signals: dict[Signal, int] = {}
    for tile in operands:
        if tile.values[tile.op.tensor].pred:
            active = _by_warp(machine, tile.values.get(tile.op.idle, 0), warps) == 0
            starts, width, on = _move_tile(machine, op, tile, active, warps)
            shape = (*active.shape, -1)
            runs.append(
                ByteRuns(starts.reshape(shape), width, None if on is None else on.reshape(shape))
            )
            if tile.op.barrier:
                signal = Signal(address_of(tile.values[tile.op.barrier]), int(active[0].sum()))
                signals[signal] = sum(1 << warp for warp in np.flatnonzero(active[0]).tolist())
    warps.tracer.moves(op, *runs)
    for signal, moving in signals.items():
        warps.tracer.arrives(op, signal.address, 1, moving)
    issue(machine, warps.counters["tensorcnt"], list(signals))
    return []


def _move_tile(
    machine: Machine, op: tdm.TensorOp, tile: _Tile, active: Array, warps: Warps
) -> ByteRuns:
    elements = _run_elements(machine, tile, warps)
    size = elements * tile.values[tile.op.tensor].element_bytes
    addresses, inside = _global_addresses(machine, tile, warps, elements)
    addresses = addresses.reshape(machine.workgroups, -1)
    wanted = (inside.reshape(*active.shape, -1) & active[..., None]).reshape(addresses.shape)
    if tile.op.rows:
        _require_outside_rows_last(wanted.reshape(*inside.shape[:3], -1))
    if isinstance(op, tdm.TensorLoadOp):
        multicast = tile.op.multicast
        masks = _by_warp(machine, tile.values[multicast], warps) if multicast else None
        cells = _load_global(machine, addresses, size, wanted, masks)
        lds, width = _lds_runs(machine, tile, warps, _MAX_RUN_BYTES)
        on = None if active.all() else np.repeat(active, lds.shape[1] // warps.count, axis=1)
        _write_lds(machine, op, lds, cells.reshape(*lds.shape, width), on)
        return ByteRuns(lds, width, on)
    # What lies beyond the tensor is not read, so it need not have been written.
    on = None if wanted.all() else wanted
    lds, width = _lds_runs(machine, tile, warps, _MAX_RUN_BYTES if on is None else size)
    cells = machine.lds.read(lds, width, on)
    machine.memory.store_bytes(addresses, cells.reshape(*addresses.shape, size), on)
    return ByteRuns(lds, width, on)


def _require_outside_rows_last(wanted: Array) -> None:
    """Fault if a gather or scatter has a row out of bounds before one in bounds.

    `wanted` is [workgroup, warp, row, column].
    """
    is_inside = np.asarray(wanted.any(axis=-1))
    if (is_inside[..., 1:] & ~is_inside[..., :-1]).any():
        raise Fault(
            "tdm-index-order",
            "a row index beyond the tensor comes before one within it, "
            "and TDM checks bounds only for indices that do not decrease",
            "put the indices that are out of range last, or clamp them and mask the result",
        )


def _by_warp(machine: Machine, value: Any, warps: Warps) -> Array:
    """Return an SGPR's value as a [workgroup, warp] array."""
    return np.broadcast_to(word(value), (machine.workgroups, warps.count, 1))[..., 0]


def _run_elements(machine: Machine, tile: _Tile, warps: Warps) -> int:
    """Return how many neighbours in a row of the tile can move as one.

    It is a power of two, and neither a pad in LDS nor the tensor's edge falls within such a run.
    """
    op, tensor = tile.op, tile.values[tile.op.tensor]
    *outer, columns = op.shape.get_values()
    if tensor.strides[-1] != 1 or (op.rows and not outer):
        return 1
    inside = np.clip(
        tensor.shape[-1] - _by_warp(machine, tile.values[op.start[-1]], warps), 0, columns
    )
    sizes = columns | (op.pad_bytes[0] | _MAX_RUN_BYTES) // tensor.element_bytes
    sizes |= int(np.bitwise_or.reduce(inside, axis=None))
    return sizes & -sizes


def _global_addresses(
    machine: Machine, tile: _Tile, warps: Warps, run_elements: int
) -> tuple[Array, Array]:
    """Return each run's address and whether it is in bounds, as [workgroup, warp, *tile]."""
    op, values = tile.op, tile.values
    tensor: Descriptor = values[op.tensor]
    shape = op.shape.get_values()
    if tensor.strides[-1] != 1 and tensor.shape[-1] > 1:
        message = f"TDM takes the innermost stride to be 1, but it is {tensor.strides[-1]}"
        raise Fault("tdm-stride", message, "describe the tensor with its contiguous dimension last")
    addresses, inside = np.asarray(tensor.base, np.int64), np.asarray(True)
    for dim, (start, extent) in enumerate(zip(op.start, shape)):
        step = run_elements if dim == len(shape) - 1 else 1
        along = _by_warp(machine, values[start], warps)[..., None] + np.arange(0, extent, step)
        if dim == 0 and op.rows and op.index_bits:
            width = op.index_bits.value.data // 8
            cells = machine.cells_of(values[op.rows], extent * width, warps)[:, :, 0]
            along = np.ascontiguousarray(cells, np.uint8).view(f"<u{width}").astype(np.int64)
        along = along.reshape(*along.shape[:2], *[-1 if d == dim else 1 for d in range(len(shape))])
        addresses = addresses + along * (tensor.strides[dim] * tensor.element_bytes)
        inside = inside & (along < tensor.shape[dim])
    return addresses, inside


def _lds_runs(machine: Machine, tile: _Tile, warps: Warps, most_bytes: int) -> tuple[Array, int]:
    """Split each warp's tile into contiguous LDS ranges of equal size, at most `most_bytes`.

    Return the start address of each range, and that size.
    """
    op = tile.op
    interval, pad = op.pad_bytes
    total = prod(op.shape.get_values()) * tile.values[op.tensor].element_bytes
    width = min(interval or total, total, most_bytes)
    offsets = np.arange(0, total, width)
    offsets = offsets + offsets // (interval or total) * pad
    starts = _by_warp(machine, tile.values[op.lds], warps)
    return (starts[..., None] + offsets).reshape(machine.workgroups, -1), width


def _global_load(
    machine: Machine, op: direct.GlobalLoadOp, operands: Sequence[Any], warps: Warps
) -> list[Any]:
    on = lanes_on(machine, op, operands, warps)
    pointers = _pointers_in(machine, operands[1], warps)
    cells = machine.memory.load_bytes(pointers, op.INSTRUCTION.bytes, on)
    return _write_direct(machine, op, operands[0], cells, on, warps)


def _buffer_load(
    machine: Machine, op: direct.BufferLoadOp, operands: Sequence[Any], warps: Warps
) -> list[Any]:
    """Execute a buffer load that writes directly to LDS.

    A lane whose offset is out of range writes zeros. The lowering uses this to implement masks.
    """
    on = lanes_on(machine, op, operands, warps)
    offsets = machine.per_lane(word(operands[1]), warps)
    wanted = (offsets <= BUFFER_BYTES - op.INSTRUCTION.bytes) & (True if on is None else on)
    cells = machine.memory.load_bytes(int(operands[2]) + offsets, op.INSTRUCTION.bytes, wanted)
    return _write_direct(machine, op, operands[0], cells, on, warps)


def _write_direct(
    machine: Machine, op: direct.DirectLoadOp, m0: Any, cells: Array, on: Array | None, warps: Warps
) -> list[Any]:
    width = op.INSTRUCTION.bytes
    addresses = machine.per_lane(word(m0), warps)[..., :1] + width * np.arange(machine.target.lanes)
    _write_lds(machine, op, addresses, cells, on)
    warps.tracer.moves(op, ByteRuns(addresses, width, on))
    warps.counters[machine.target.isa.copy_counter].issue()
    return []


HANDLERS: Handlers = {
    lanes.AsyncLoadOp: _async_load,
    lanes.AsyncStoreOp: _async_store,
    tdm.DescribeTileOp: _describe,
    tdm.TensorOp: _move_tiles,
    tdm.TokenOp: lambda machine, op, operands, warps: [None],
    direct.GlobalLoadOp: _global_load,
    direct.BufferLoadOp: _buffer_load,
}
