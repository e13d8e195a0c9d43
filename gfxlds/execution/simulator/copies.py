"""TDM and asynchronous copies.

The bytes move at once. The trace shows whether an access could race with the copy on hardware.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from gfxlds.dialects.gfx1250 import lanes, tdm
from gfxlds.execution.simulator.barriers import Signal, address_of, issue
from gfxlds.execution.simulator.descriptor import Descriptor
from gfxlds.execution.simulator.ds import lanes_on, observe
from gfxlds.execution.simulator.dtypes import Array
from gfxlds.execution.simulator.faults import Fault
from gfxlds.execution.simulator.machine import Handlers, Machine
from gfxlds.execution.simulator.warps import Runs, Warps, word

_MAX_RUN_BYTES = 256
_OFF_TOP_BYTES = (0x40, 0x80, 0xC0)


def _receive(
    machine: Machine, addresses: Array, width_bytes: int, on: Any, masks: Array | None
) -> Array:
    """Load [workgroup, ..., byte]. The workgroups of one multicast mask share a single read."""
    if masks is None:
        return machine.memory.load_bytes(addresses, width_bytes, on)
    ids = np.arange(machine.workgroups)
    each = masks[:, 0].tolist()
    readers = np.array([(mask & -mask).bit_length() - 1 for mask in each])
    on = np.broadcast_to(on, addresses.shape)
    # Workgroups that differ in what they ask for cannot be served together.
    if (
        any(not mask >> me & 1 or each[readers[me]] != mask for me, mask in enumerate(each))
        or ((on != on[readers]) | (on & (addresses != addresses[readers]))).any()
    ):
        raise Fault("multicast-mismatch", "the workgroups of a multicast ask for different bytes")
    is_reader = (readers == ids).reshape(-1, *[1] * (addresses.ndim - 1))
    return machine.memory.load_bytes(addresses, width_bytes, on & is_reader)[readers]


def _sides(
    machine: Machine, op: lanes.AsyncOp, operands: Sequence[Any], warps: Warps
) -> tuple[Array, Array]:
    """Each lane's LDS address, and its global one."""
    offset = op.offset.value.data if op.offset else 0
    lds = machine.per_lane(word(operands[0]), warps)
    return lds + offset, pointers_in(machine, operands[1], warps) + offset


def pointers_in(machine: Machine, pair: Any, warps: Warps) -> Array:
    return np.ascontiguousarray(machine.cells_of(pair, 8, warps), np.uint8).view("<i8")[..., 0]


def _load(
    machine: Machine, op: lanes.AsyncLoadOp, operands: Sequence[Any], warps: Warps
) -> list[Any]:
    """The hardware skips a lane whose LDS address is out of range.

    Code that means this sets one of the two top bits. Any other stray address faults.
    """
    (lds, pointers), width, on = _sides(machine, op, operands, warps), op.INSTRUCTION.bytes, None
    if lds.max() >> 24 >= _OFF_TOP_BYTES[0]:
        on = ~np.isin(lds >> 24, _OFF_TOP_BYTES)
        lds = np.where(on, lds, lds & (1 << 24) - 1)
    observe(machine, op, [lds], on)
    masks = _by_warp(machine, operands[2], warps) if op.multicast else None
    active = np.True_ if on is None else on
    machine.lds.write(lds, _receive(machine, pointers, width, active, masks), on)
    warps.tracer.moves(op, Runs(lds, width, on))
    issue(machine, warps.counters["asynccnt"])
    return []


def _store(
    machine: Machine, op: lanes.AsyncStoreOp, operands: Sequence[Any], warps: Warps
) -> list[Any]:
    (lds, pointers), width = _sides(machine, op, operands, warps), op.INSTRUCTION.bytes
    on = lanes_on(machine, op, operands, warps)
    observe(machine, op, [lds], on)
    machine.memory.store_bytes(pointers, machine.lds.read(lds, width, on), on)
    warps.tracer.moves(op, Runs(lds, width, on))
    issue(machine, warps.counters["asynccnt"])
    return []


@dataclass(frozen=True, slots=True)
class _Tile:
    """A `describe_tile`, and the values that its operands had."""

    op: tdm.DescribeTileOp
    values: dict[SSAValue | None, Any]


def _describe(
    machine: Machine, op: tdm.DescribeTileOp, operands: Sequence[Any], warps: Warps
) -> list[Any]:
    return [_Tile(op, dict(zip(op.operands, operands)))]


def _move_tiles(
    machine: Machine, op: tdm.TensorOp, operands: Sequence[_Tile], warps: Warps
) -> list[Any]:
    """A copy whose predicate is off moves nothing and signals nothing, but is still counted."""
    runs: list[Runs] = []
    signals: dict[Signal, int] = {}
    for tile in operands:
        if tile.values[tile.op.tensor].pred:
            active = _by_warp(machine, tile.values.get(tile.op.idle, 0), warps) == 0
            starts, width, on = _move_tile(machine, op, tile, active, warps)
            shape = (*active.shape, -1)
            runs.append(
                Runs(starts.reshape(shape), width, None if on is None else on.reshape(shape))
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
) -> Runs:
    size = tile.values[tile.op.tensor].element_bytes
    addresses, inside = _global_side(machine, tile, warps)
    addresses = addresses.reshape(machine.workgroups, -1)
    wanted = (inside.reshape(*active.shape, -1) & active[..., None]).reshape(addresses.shape)
    if tile.op.rows:
        _require_outside_rows_last(wanted.reshape(*inside.shape[:3], -1))
    if isinstance(op, tdm.TensorLoadOp):
        multicast = tile.op.multicast
        masks = _by_warp(machine, tile.values[multicast], warps) if multicast else None
        cells = _receive(machine, addresses, size, wanted, masks)
        lds, width = _stream(machine, tile, warps, _MAX_RUN_BYTES)
        on = None if active.all() else np.repeat(active, lds.shape[1] // warps.count, axis=1)
        machine.lds.write(lds, cells.reshape(*lds.shape, width), on)
        return Runs(lds, width, on)
    # What lies beyond the tensor is not read, so it need not have been written.
    on = None if wanted.all() else wanted
    lds, width = _stream(machine, tile, warps, _MAX_RUN_BYTES if on is None else size)
    cells = machine.lds.read(lds, width, on)
    machine.memory.store_bytes(addresses, cells.reshape(*addresses.shape, size), on)
    return Runs(lds, width, on)


def _require_outside_rows_last(wanted: Array) -> None:
    """`wanted` is [workgroup, warp, row, column], for one gather or scatter instruction."""
    is_inside = np.asarray(wanted.any(axis=-1))
    if (is_inside[..., 1:] & ~is_inside[..., :-1]).any():
        raise Fault(
            "tdm-index-order",
            "a row index beyond the tensor comes before one within it, "
            "and TDM checks bounds only for indices that do not decrease",
            "put the indices that are out of range last, or clamp them and mask the result",
        )


def _by_warp(machine: Machine, value: Any, warps: Warps) -> Array:
    """An SGPR as [workgroup, warp]."""
    return np.broadcast_to(word(value), (machine.workgroups, warps.count, 1))[..., 0]


def _global_side(machine: Machine, tile: _Tile, warps: Warps) -> tuple[Array, Array]:
    """[workgroup, warp, *tile] -> the element's address, and whether it lies within the tensor."""
    op, values = tile.op, tile.values
    tensor: Descriptor = values[op.tensor]
    shape = op.shape.get_values()
    if tensor.strides[-1] != 1 and tensor.shape[-1] > 1:
        message = f"TDM takes the innermost stride to be 1, but it is {tensor.strides[-1]}"
        raise Fault("tdm-stride", message, "describe the tensor with its contiguous dimension last")
    addresses, inside = np.asarray(tensor.base, np.int64), np.asarray(True)
    for dim, (start, extent) in enumerate(zip(op.start, shape)):
        along = _by_warp(machine, values[start], warps)[..., None] + np.arange(extent)
        if dim == 0 and op.rows and op.index_bits:
            width = op.index_bits.value.data // 8
            cells = machine.cells_of(values[op.rows], extent * width, warps)[:, :, 0]
            along = np.ascontiguousarray(cells, np.uint8).view(f"<u{width}").astype(np.int64)
        along = along.reshape(
            *along.shape[:2], *[extent if d == dim else 1 for d in range(len(shape))]
        )
        addresses = addresses + along * (tensor.strides[dim] * tensor.element_bytes)
        inside = inside & (along < tensor.shape[dim])
    return addresses, inside


def _stream(machine: Machine, tile: _Tile, warps: Warps, most_bytes: int) -> tuple[Array, int]:
    """[workgroup, run] -> the LDS address of each run of the warps' tiles; and a run's width."""
    op, (interval, pad) = tile.op, tile.op.pad_bytes
    total = prod(op.shape.get_values()) * tile.values[op.tensor].element_bytes
    width = min(interval or total, total, most_bytes)
    offsets = np.arange(0, total, width)
    offsets = offsets + offsets // (interval or total) * pad
    starts = _by_warp(machine, tile.values[op.lds], warps)
    return (starts[..., None] + offsets).reshape(machine.workgroups, -1), width


HANDLERS: Handlers = {
    lanes.AsyncLoadOp: _load,
    lanes.AsyncStoreOp: _store,
    tdm.DescribeTileOp: _describe,
    tdm.TensorOp: _move_tiles,
    tdm.TokenOp: lambda machine, op, operands, warps: [None],
}
