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


def lanes_on(machine: Machine, op: Any, operands: Sequence[Any], warps: Warps) -> Array | None:
    """[workgroup, warp, lane], by the op's `exec`, which comes last. None if all are."""
    if op.exec is None:
        return None
    on = machine.per_lane(word(operands[-1]), warps) != 0
    return None if on.all() else on


def _addresses(machine: Machine, op: ds.DsOp, address: Any, warps: Warps) -> list[Array]:
    """[workgroup, warp, lane] for each of the instruction's addresses."""
    held = machine.per_lane(word(address), warps)
    return [held + offset_bytes for offset_bytes in op.offsets_bytes]


def observe(machine: Machine, op: Any, addresses: Sequence[Array], on: Array | None = None) -> None:
    """An instruction with any lane on is priced as if all were; one with none costs nothing."""
    if machine.observer and (on is None or on.any()):
        machine.observer(op, addresses)


def _load(machine: Machine, op: ds.DsLoadOp, operands: Sequence[Any], warps: Warps) -> list[Any]:
    mnemonic, width_bytes = op.INSTRUCTION.mnemonic, op.INSTRUCTION.bytes
    addresses = _addresses(machine, op, operands[0], warps)
    observe(machine, op, addresses)
    shuffle = SHUFFLES.get(mnemonic)
    if shuffle and (fault := _misalignment(addresses[0], mnemonic, shuffle.alignment_bytes)):
        machine.misaligned(fault)
        shuffle = None  # the hardware is reported to return the data untransposed, with no fault
    warps.tracer.moves(op, *(Runs(each, width_bytes) for each in addresses))
    reads = [machine.lds.read(each, width_bytes) for each in addresses]
    cells = reads[0] if len(reads) == 1 else np.concatenate(reads, axis=-1)
    counter = warps.counters[machine.target.isa.ds_counter]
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
    addresses, on = _addresses(machine, op, address, warps), lanes_on(machine, op, operands, warps)
    observe(machine, op, addresses, on)
    runs = [Runs(each, op.INSTRUCTION.bytes, on) for each in addresses]
    for (starts, width_bytes, _), each in zip(runs, data):
        machine.lds.write(starts, machine.cells_of(each, width_bytes, warps), on)
    warps.tracer.moves(op, *runs)
    warps.counters[machine.target.isa.ds_counter].issue()
    return []


def spoil(machine: Machine, op: ds.DsStoreOp, operands: Sequence[Any], warps: Warps) -> None:
    """Take what a store has just written as never written: its data had no defined value."""
    for addresses in _addresses(machine, op, operands[0], warps):
        machine.lds.spoil(addresses, op.INSTRUCTION.bytes, lanes_on(machine, op, operands, warps))


def _wait(machine: Machine, op: ds.WaitOp, operands: Sequence[Any], warps: Warps) -> list[Any]:
    warps.counters[op.COUNTER].wait(op.count.data)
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
