"""Executes one op of the pseudo-ISA. To add an op, list a handler in a module's `HANDLERS`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

from xdsl.ir import Operation

from gfxlds.execution.simulator import barriers, copies, instructions
from gfxlds.execution.simulator.machine import Handler, Handlers, Machine, Warps

_HANDLERS: Handlers = instructions.HANDLERS | copies.HANDLERS | barriers.HANDLERS


@cache
def handler_of(kind: type[Operation]) -> Handler | None:
    """Return the handler of an op class, or None if the op is not in the pseudo-ISA."""
    return next((_HANDLERS[base] for base in kind.__mro__ if base in _HANDLERS), None)


def execute(
    machine: Machine, op: Operation, operands: Sequence[Any], warps: Warps
) -> Sequence[Any]:
    """Execute an op and return its results. Raises `Fault`, or `Blocked` if it must be retried."""
    if (handler := handler_of(type(op))) is None:
        raise TypeError(f"{op.name} is not an op of the pseudo-ISA")
    return handler(machine, op, operands, warps)
