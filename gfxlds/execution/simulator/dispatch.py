"""Executes one op of the pseudo-ISA. To add an op, list a handler in a module's `HANDLERS`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

from xdsl.ir import Operation

from gfxlds.execution.simulator import alu, atomics, barriers, copies, direct, ds, tensors
from gfxlds.execution.simulator.machine import Handler, Handlers, Machine
from gfxlds.execution.simulator.warps import Warps

_HANDLERS: Handlers = {
    kind: handler
    for family in (alu, ds, tensors, copies, direct, barriers, atomics)
    for kind, handler in family.HANDLERS.items()
}


@cache
def handler_of(kind: type[Operation]) -> Handler | None:
    """None for an op that is not the machine's."""
    return next((_HANDLERS[base] for base in kind.__mro__ if base in _HANDLERS), None)


def execute(
    machine: Machine, op: Operation, operands: Sequence[Any], warps: Warps
) -> Sequence[Any]:
    """The op's results. Raises `Fault`, or `Blocked` if it must be tried again."""
    if (handler := handler_of(type(op))) is None:
        raise TypeError(f"{op.name} is not an op of the pseudo-ISA")
    return handler(machine, op, operands, warps)
