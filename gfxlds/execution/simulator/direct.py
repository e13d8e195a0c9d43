"""Direct-to-LDS loads. As with the other copies, the bytes move at once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from gfxlds.dialects.amdg.buffers import BUFFER_BYTES
from gfxlds.dialects.gfx1250 import direct
from gfxlds.execution.simulator.copies import pointers_in
from gfxlds.execution.simulator.ds import lanes_on
from gfxlds.execution.simulator.dtypes import Array
from gfxlds.execution.simulator.machine import Handlers, Machine
from gfxlds.execution.simulator.warps import Runs, Vgprs, Warps, word


def _global_load(
    machine: Machine, op: direct.GlobalLoadOp, operands: Sequence[Any], warps: Warps
) -> list[Any]:
    on, pointers = lanes_on(machine, op, operands, warps), pointers_in(machine, operands[1], warps)
    cells = machine.memory.load_bytes(pointers, op.INSTRUCTION.bytes, on)
    return _land(machine, op, operands[0], cells, on, warps)


def _buffer_load(
    machine: Machine, op: direct.BufferLoadOp, operands: Sequence[Any], warps: Warps
) -> list[Any]:
    """A lane whose offset is out of range gets zeros, which is how the lowering masks one."""
    on, offsets = lanes_on(machine, op, operands, warps), machine.per_lane(word(operands[1]), warps)
    wanted = (offsets <= BUFFER_BYTES - op.INSTRUCTION.bytes) & (True if on is None else on)
    cells = machine.memory.load_bytes(int(operands[2]) + offsets, op.INSTRUCTION.bytes, wanted)
    return _land(machine, op, operands[0], cells, on, warps)


def _land(
    machine: Machine, op: direct.DirectLoadOp, m0: Any, cells: Array, on: Array | None, warps: Warps
) -> list[Any]:
    width = op.INSTRUCTION.bytes
    addresses = machine.per_lane(word(m0), warps)[..., :1] + width * np.arange(machine.target.lanes)
    machine.lds.write(addresses, cells, on)
    warps.tracer.moves(op, Runs(addresses, width, on))
    warps.counters[machine.target.isa.copy_counter].issue()
    return []


def _permute(
    machine: Machine, op: direct.PermuteOp, operands: Sequence[Any], warps: Warps
) -> list[Any]:
    lanes = machine.per_lane(word(operands[0]), warps) // 4 % machine.target.lanes
    cells = machine.cells_of(operands[1], 4 * op.data.type.data, warps)
    counter = warps.counters[machine.target.isa.ds_counter]
    return [Vgprs(np.take_along_axis(cells, lanes[..., None], axis=2), counter, counter.issue())]


def _mark(machine: Machine, op: direct.MarkOp, operands: Sequence[Any], warps: Warps) -> list[Any]:
    warps.tracer.passes(op)
    return []


HANDLERS: Handlers = {
    direct.GlobalLoadOp: _global_load,
    direct.BufferLoadOp: _buffer_load,
    direct.PermuteOp: _permute,
    direct.MarkOp: _mark,
}
