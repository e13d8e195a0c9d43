"""Atomic updates of LDS, and the range check of an index."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import ml_dtypes
import numpy as np

from gfxlds.dialects.gfx1250 import lanes
from gfxlds.execution.simulator.ds import lanes_on
from gfxlds.execution.simulator.dtypes import Array, unsigned
from gfxlds.execution.simulator.faults import Fault
from gfxlds.execution.simulator.machine import Handlers, Machine
from gfxlds.execution.simulator.warps import Runs, Vgprs, Warps, word

_FLOATS = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}
ATOMIC_UPDATES: dict[str, Callable[[Array, Array], Array]] = {
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "add": np.add,
    "fadd": np.add,
    "max": np.fmax,
    "min": np.fmin,
    "umax": lambda old, new: np.where(unsigned(new) > unsigned(old), new, old),
    "umin": lambda old, new: np.where(unsigned(new) < unsigned(old), new, old),
    "exch": lambda _, new: new,
}
"""(old, operand) -> new, for LDS and global memory alike. Integers are held signed."""


def _atomic(
    machine: Machine, op: lanes.AtomicOp, operands: Sequence[Any], warps: Warps
) -> list[Any]:
    """Lanes that meet at one address take turns, lowest warp and lane first."""
    operation, width = op.keyword("operation"), op.element_bits // 8
    integer = f"i{width}"
    dtype = _FLOATS.get(op.keyword("element"), integer) if operation == "fadd" else integer
    addresses = machine.per_lane(word(operands[0]), warps)
    on = lanes_on(machine, op, operands, warps)
    data = np.ascontiguousarray(machine.cells_of(operands[1], width, warps)).view(dtype)
    keys = addresses + (np.arange(machine.workgroups) << 32)[:, None, None]
    turns, old = turns_of(keys.ravel()).reshape(keys.shape), np.zeros_like(data)
    if on is not None:
        turns[~on] = -1
    for turn in range(turns.max() + 1):
        now = turns == turn
        found = machine.lds.read(addresses, width, now).view(dtype)
        with np.errstate(all="ignore"):
            machine.lds.write(addresses, ATOMIC_UPDATES[operation](found, data).view(np.uint8), now)
        old[now] = found[now]
    warps.tracer.moves(op, Runs(addresses, width, on))
    counter = warps.counters[machine.target.isa.ds_counter]
    ticket = counter.issue()
    return [Vgprs(old.view(np.uint8), counter, ticket)] * len(op.results)


def turns_of(keys: Array) -> Array:
    """For each key, how many earlier ones equal it."""
    order = np.argsort(keys, kind="stable")
    turns = np.empty_like(order)
    turns[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return turns


def _bounded(
    machine: Machine, op: lanes.BoundedOp, operands: Sequence[Any], warps: Warps
) -> list[Any]:
    indices = np.where(operands[1], operands[0], 0) if op.mask else np.asarray(operands[0])
    bound = op.bound.value.data
    outside = (indices < 0) | (indices.astype(np.int64) >= bound)
    if outside.any():
        message = (
            f"index {indices[outside].flat[0]} is outside the buffer's {bound} along that axis"
        )
        raise Fault("lds-index-out-of-range", message, "clamp or mask the indices")
    return [indices.astype(np.int32)]


HANDLERS: Handlers = {lanes.AtomicOp: _atomic, lanes.BoundedOp: _bounded}
