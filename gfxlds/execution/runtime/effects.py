"""Ops that ask about the launch, or speak to the user."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from xdsl.ir import Operation

from gfxlds.dialects import amdg, cf, tt, ttg
from gfxlds.execution.runtime.warp_group import WarpGroup
from gfxlds.execution.simulator.dtypes import Array, unsigned
from gfxlds.execution.simulator.faults import Fault
from gfxlds.support.escapes import one_line


def _scratch_allocation(op: ttg.GlobalScratchAllocOp, group: WarpGroup) -> Any:
    scratch = np.zeros(max(op.nbytes.value.data, 0), np.uint8)
    return np.int64(group.run.memory.map("global scratch", scratch))


def _assert(op: tt.AssertOp | cf.AssertOp, group: WarpGroup) -> None:
    if not (condition := group[op.condition]).all():
        message = one_line((op.message if isinstance(op, tt.AssertOp) else op.msg).data)
        where = f" at index {np.argwhere(~condition)[0].tolist()}" if condition.ndim else ""
        raise Fault("assertion-failed", f"assertion failed{where}: {message}")


def _print(op: tt.PrintOp, group: WarpGroup) -> None:
    def text(value: Array, is_signed: int) -> str:
        if op.hex.value.data:
            return np.array2string(np.asarray(unsigned(value)), formatter={"int": hex})
        return str(unsigned(value) if value.dtype.kind == "i" and not is_signed else value)

    values = map(text, group.all(op.args), op.isSigned.get_values())
    print(f"pid {group.program.id}{one_line(op.prefix.data)}{' '.join(values)}")


def _thread_ids(_: Operation, group: WarpGroup) -> Array:
    lanes = group.program.machine.target.lanes
    ids = np.arange(group.warps.count * lanes, dtype=np.int32).reshape(1, -1, lanes)
    return ids + np.int32(group.first_warp * lanes)


def _conditional_barrier(op: amdg.CondBarrierOp, group: WarpGroup) -> None:
    with group.trace.among(op, group.warps_where(group[op.pred])):
        group.trace.add(*group.trace.table.fixed(op, 0))


EFFECT_OPS: dict[str, Callable[[Any, WarpGroup], Any]] = {
    "ttg.global_scratch_alloc": _scratch_allocation,
    "tt.get_program_id": lambda op, group: np.int32(group.program.id[op.axis.value.data]),
    "tt.get_num_programs": lambda op, group: np.int32(group.run.grid[op.axis.value.data]),
    "tt.assert": _assert,
    "cf.assert": _assert,
    "tt.print": _print,
    "ttg.warp_id": lambda op, group: np.arange(group.warps.count, dtype=np.int32).reshape(1, -1, 1),
    "rocdl.workitem.id.x": _thread_ids,
    "amdg.cond_barrier": _conditional_barrier,
}
