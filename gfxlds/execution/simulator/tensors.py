"""Between the kernel's tensors and the lanes' registers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from gfxlds.dialects.gfx1250 import bridge
from gfxlds.execution.simulator.machine import Handlers, Machine
from gfxlds.execution.simulator.spread import enumerated
from gfxlds.execution.simulator.warps import Vgprs, Warps


def _to_tensor(
    machine: Machine, op: bridge.ToTensorOp, operands: Sequence[Any], warps: Warps
) -> list[Any]:
    spread = machine.spread(op.result)
    tuple_bytes = op.elements.data * spread.element_bytes
    cells = np.concatenate([machine.cells_of(each, tuple_bytes, warps) for each in operands], -1)
    elements = cells.reshape(*cells.shape[:3], -1, spread.element_bytes)
    return [machine.collect(elements.take(enumerated(op.registers.numbers), axis=3), spread)]


def _from_tensor(
    machine: Machine, op: bridge.FromTensorOp, operands: Sequence[Any], warps: Warps
) -> list[Any]:
    held = machine.deal(operands[0], machine.spread(op.tensor))
    elements = held.take(enumerated(op.registers.numbers), axis=3)
    cells = elements.reshape(*elements.shape[:3], len(op.results), -1)
    return [Vgprs(cells[:, :, :, index]) for index in range(len(op.results))]


HANDLERS: Handlers = {bridge.ToTensorOp: _to_tensor, bridge.FromTensorOp: _from_tensor}
