"""DS loads and stores, and the wait that makes a load's result usable."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from gfxlds.dialects.gfx1250 import bridge, ds
from gfxlds.execution.simulator.dtypes import Array
from gfxlds.execution.simulator.exchange import SHUFFLES
from gfxlds.execution.simulator.faults import Fault, LaneFault
from gfxlds.execution.simulator.machine import Handlers, Machine
from gfxlds.execution.simulator.warps import Runs, Vgprs, Warps, word

_OFF_TOP_BYTES = (0x40, 0x80, 0xC0)


def lanes_on(addresses: Array) -> Array | None:
    """None if all are.

    The hardware drops a store that is out of range, so code turns a lane off by setting one of the
    two top bits of its address. Any other stray address is a mistake, and faults.
    """
    if addresses.max() >> 24 < _OFF_TOP_BYTES[0]:
        return None
    return ~np.isin(addresses >> 24, _OFF_TOP_BYTES)


def _issue(machine: Machine, op: ds.DsOp, address: Any, warps: Warps) -> list[Array]:
    """[workgroup, warp, lane] for each of the instruction's addresses."""
    held = machine.per_lane(word(address), warps)
    addresses = [held + offset_bytes for offset_bytes in op.offsets_bytes]
    observe(machine, op, addresses)
    return addresses


def observe(machine: Machine, op: Any, addresses: Sequence[Array]) -> None:
    """An instruction with any lane on is priced as if all were; one with none costs nothing."""
    if machine.observer:
        on = lanes_on(addresses[0])
        if on is None:
            machine.observer(op, addresses)
        elif on.any():
            machine.observer(op, [each & (1 << 24) - 1 for each in addresses])


def _load(machine: Machine, op: ds.DsLoadOp, operands: Sequence[Any], warps: Warps) -> list[Any]:
    mnemonic, width_bytes = op.INSTRUCTION.mnemonic, op.INSTRUCTION.bytes
    addresses = _issue(machine, op, operands[0], warps)
    shuffle = SHUFFLES.get(mnemonic)
    if shuffle and (fault := _misalignment(addresses[0], mnemonic, width_bytes)):
        machine.misaligned(fault)
        shuffle = None  # the hardware is reported to return the data untransposed, with no fault
    warps.tracer.moves(op, *(Runs(each, width_bytes) for each in addresses))
    reads = [machine.lds.read(each, width_bytes) for each in addresses]
    cells = reads[0] if len(reads) == 1 else np.concatenate(reads, axis=-1)
    counter = warps.counters["dscnt"]
    return [Vgprs(shuffle.apply(cells) if shuffle else cells, counter, counter.issue())]


def _misalignment(addresses: Array, mnemonic: str, width_bytes: int) -> Fault | None:
    remainders = addresses & width_bytes - 1
    if not np.count_nonzero(remainders):
        return None
    at = np.argwhere(remainders)[0].tolist()
    return LaneFault.at(
        at,
        "misaligned-transposed-load",
        f"gives {mnemonic} the misaligned address {addresses[tuple(at)]}, "
        f"which is not a multiple of {width_bytes}",
        f"make each pad a multiple of {width_bytes} bytes",
    )


def _store(machine: Machine, op: ds.DsStoreOp, operands: Sequence[Any], warps: Warps) -> list[Any]:
    address, *data = operands
    runs = [
        Runs(at, op.INSTRUCTION.bytes, lanes_on(at)) for at in _issue(machine, op, address, warps)
    ]
    for (addresses, width_bytes, on), each in zip(runs, data):
        machine.lds.write(addresses, machine.cells_of(each, width_bytes, warps), on)
    warps.tracer.moves(op, *runs)
    warps.counters["dscnt"].issue()
    return []


def spoil(machine: Machine, op: ds.DsStoreOp, address: Any, warps: Warps) -> None:
    """Take what a store has just written as never written: its data had no defined value."""
    for offset_bytes in op.offsets_bytes:
        addresses = machine.per_lane(word(address), warps) + offset_bytes
        machine.lds.spoil(addresses, op.INSTRUCTION.bytes, lanes_on(addresses))


def _wait(machine: Machine, op: ds.WaitOp, operands: Sequence[Any], warps: Warps) -> list[Any]:
    warps.counters[op.name.removeprefix("gfx1250.s_wait_")].wait(op.count.data)
    warps.tracer.passes(op)
    return []


def _barrier(
    machine: Machine, op: ds.BarrierOp, operands: Sequence[Any], warps: Warps
) -> list[Any]:
    """The warps are in lockstep, so it only leaves its mark."""
    warps.tracer.passes(op)
    return []


def _reserve(
    machine: Machine, op: bridge.ReserveOp, operands: Sequence[Any], warps: Warps
) -> list[Any]:
    machine.lds.reserve(warps.frame_base_bytes + op.offset.data, op.size.data, op)
    warps.tracer.passes(op, warps.frame_base_bytes)
    return []


HANDLERS: Handlers = {
    ds.DsLoadOp: _load,
    ds.DsStoreOp: _store,
    ds.WaitOp: _wait,
    ds.BarrierOp: _barrier,
    bridge.ReserveOp: _reserve,
}
