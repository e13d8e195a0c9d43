"""Simulates the mbarrier instructions.

An mbarrier's state is kept in LDS. The arrival of an asynchronous copy is delayed as long as
possible, until a wait needs it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from gfxlds.dialects.gfx1250 import lanes
from gfxlds.execution.simulator.faults import Blocked, Fault
from gfxlds.execution.simulator.machine import Handlers, Machine, Vgprs, WaitCounter, Warps, word
from gfxlds.target.copies import MAX_ARRIVALS

_STATE_BYTES = 8


class _State(Struct, frozen=True):
    pending: int
    phase: int
    reload: int

    def arrived(self, times: int, count: int = 1) -> _State:
        """Return the mbarrier's state after `times` arrivals, each of which subtracts `count`.

        An arrival that takes `pending` below 0 ends the current phase.
        """
        if (left := times - self.pending // count - 1) < 0:
            return _State(self.pending - times * count, self.phase, self.reload)
        phases, rest = divmod(left, self.reload // count + 1)
        return _State(self.reload - rest * count, (self.phase - 1 - phases) % 8, self.reload)


def _read(machine: Machine, address: int) -> _State:
    """Return an mbarrier's state, which is the same in every workgroup of the cluster."""
    try:
        cells = machine.lds.read(np.array([address]), _STATE_BYTES)
    except Fault as fault:
        raise Fault(fault.code, f"the mbarrier is not initialised: {fault.message}") from None
    bits = int.from_bytes(cells[0].tobytes(), "little")
    reload, low = divmod(bits, 1 << lanes.COUNT_SHIFT)
    phase, pending = divmod(low, 1 << lanes.PHASE_SHIFT)
    return _State(pending, phase, reload % MAX_ARRIVALS)


def _arrive(machine: Machine, address: int, times: int, count: int = 1) -> _State:
    """Arrive at an mbarrier `times` times, and return its state before the arrivals.

    Each arrival subtracts `count` from the number of pending arrivals.
    """
    before = _read(machine, address)
    after = before.arrived(times, count)
    bits = after.reload << lanes.COUNT_SHIFT | after.phase << lanes.PHASE_SHIFT | after.pending
    machine.lds.write(np.array([address]), np.array([[bits]], "<u8").view(np.uint8))
    return before


class Signal(Struct, eq=False):
    """The arrivals on an mbarrier that an instruction makes when it completes."""

    address: int
    times: int
    complete: Callable[[], None] = lambda: None


class Signals(list[Signal]):
    """The mbarrier arrivals of the instructions still in flight, oldest first."""


def issue(machine: Machine, counter: WaitCounter, signals: Sequence[Signal] = ()) -> None:
    """Add an asynchronous copy to a wait counter, and queue its mbarrier arrivals.

    The copy completes, and its arrivals happen, when a wait on the counter or on one of those
    mbarriers requires it.
    """
    coming = machine.part(Signals)

    def finish() -> None:
        for signal in signals:
            coming.remove(signal)
            _arrive(machine, signal.address, signal.times)

    ticket = counter.issue(finish)
    for signal in signals:
        signal.complete = lambda: counter.complete(ticket)
    coming += signals


def address_of(value: Any) -> int:
    """Return the mbarrier address in a register, which is the same in every lane."""
    return int(np.ravel(word(value))[0])


def _poll(machine: Machine, op: lanes.PollOp, operands: Sequence[Any], warps: Warps) -> list[Any]:
    address, parity = address_of(operands[0]), word(operands[1])
    state = _read(machine, address)
    needed: list[Signal] = []
    if not warps.is_blocked:
        warps.tracer.polls(op, address, parity)
    warps.is_blocked = True
    coming = (signal for signal in machine.part(Signals) if signal.address == address)
    while state.phase & 1 == parity:
        if (signal := next(coming, None)) is None:
            raise Blocked
        state = state.arrived(signal.times)
        needed.append(signal)
    warps.is_blocked = False
    for signal in needed:
        signal.complete()
    return []


def _arrive_now(
    machine: Machine, op: lanes.ArriveOp, operands: Sequence[Any], warps: Warps
) -> list[Any]:
    threads = warps.count * machine.target.lanes
    address, count = address_of(operands[0]), op.count.value.data
    before = _arrive(machine, address, threads, count)
    warps.tracer.arrives(op, address, count * machine.target.lanes)
    return [np.int32(before.phase & 1)]


def _arrive_later(
    machine: Machine, op: lanes.AsyncArriveOp, operands: Sequence[Any], warps: Warps
) -> list[Any]:
    signal = Signal(address_of(operands[0]), warps.count * machine.target.lanes)
    issue(machine, warps.counters["asynccnt"], [signal])
    warps.tracer.arrives(op, signal.address, machine.target.lanes)
    return []


def _move_pair(
    machine: Machine, op: lanes.MovePairOp, operands: Sequence[Any], warps: Warps
) -> list[Any]:
    pairs = machine.per_lane(op.value.value.data, warps).astype("<i8")
    return [Vgprs(pairs[..., None].view(np.uint8))]


HANDLERS: Handlers = {
    lanes.PollOp: _poll,
    lanes.ArriveOp: _arrive_now,
    lanes.AsyncArriveOp: _arrive_later,
    lanes.MovePairOp: _move_pair,
}
