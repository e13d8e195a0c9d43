"""Values that come from LDS which was never written.

A pipelined loop with fewer iterations than stages loads such values, and then discards them. So the
load does not fault at once: its result is followed, and the fault is raised if that is ever used.
"""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.ir import Operation

from gfxlds.dialects.gfx1250.ds import DsLoadOp, DsStoreOp
from gfxlds.execution.simulator import ds
from gfxlds.execution.simulator.machine import Machine
from gfxlds.execution.simulator.warps import Vgprs, Warps
from gfxlds.support.diagnostics import KernelFault


class PoisonTracker:
    """Arrays are known by identity, so they stay poisoned through loops, branches and calls."""

    def __init__(self, machine: Machine) -> None:
        self.faults: dict[int, KernelFault] = {}
        """By the id of each poisoned array."""
        self._machine = machine
        self._stored: KernelFault | None = None
        self._bytes_moved = 0

    def stand_in(self, op: Operation, fault: KernelFault, warps: Warps) -> list[Any]:
        """The results of an op that met never-written bytes."""
        # Bytes that a poisoned value was stored in count as never written: blame the first read.
        fault = self._stored or fault
        if not isinstance(op, DsLoadOp):
            raise fault from None
        warps.counters[self._machine.target.isa.ds_counter].issue()
        zeros = Vgprs(self._machine.cells_of(0, 4, warps).copy())
        self._add(zeros, fault)
        return [zeros]

    def among(self, operands: Sequence[Any]) -> KernelFault | None:
        """Call before an op runs. If this gives a fault, call `follow` afterwards."""
        self._bytes_moved = self._global_bytes()
        return next(filter(None, (self.faults.get(id(_array(each))) for each in operands)), None)

    def follow(
        self, op: Operation, fault: KernelFault, values: dict[Any, Any], warps: Warps
    ) -> None:
        """Pass the poison from an op's operands to its results, or raise it if it was used."""
        operands, results = ([values[v] for v in side] for side in (op.operands, op.results))
        mask = values.get(getattr(op, "mask", None))
        if self._global_bytes() != self._bytes_moved or self.among([mask]):
            raise fault
        if isinstance(op, DsStoreOp):
            ds.spoil(self._machine, op, operands, warps)
            self._stored = fault
        elif not _is_contained(op, results):
            raise fault
        elif not (op.name == "arith.andi" and self._has_clean_zero(operands)):
            for result in results:
                if not any(result is operand for operand in operands):
                    self._add(result, fault)

    def _has_clean_zero(self, operands: Sequence[Any]) -> bool:
        return any(not self.among([each]) and not each.any() for each in operands)

    def _add(self, value: Any, fault: KernelFault) -> None:
        key = id(_array(value))
        self.faults[key] = fault
        weakref.finalize(_array(value), self.faults.pop, key, None)

    def _global_bytes(self) -> int:
        return self._machine.memory.bytes_read + self._machine.memory.bytes_written


def _array(value: Any) -> Any:
    return value.cells if isinstance(value, Vgprs) else value


def _is_contained(op: Operation, results: Sequence[Any]) -> bool:
    """Whether all that the op did is in arrays that can be followed, and that something reads.

    A scalar could steer control flow, so it counts as a use.
    """
    if op.name.startswith(("gfx1250.ds_", "tt.print", "tt.assert")):
        return isinstance(op, DsLoadOp)
    is_read = not results or any(result.first_use for result in op.results)
    return is_read and all(isinstance(a := _array(each), np.ndarray) and a.ndim for each in results)
