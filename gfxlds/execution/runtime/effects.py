"""Ops that ask about the launch, or speak to the user."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from xdsl.ir import Operation

from gfxlds.dialects import cf, tt, ttg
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


def _cluster_arrive(_: Operation, group: WarpGroup) -> None:
    group.cluster_arrivals += 1


def _cluster_wait(_: Operation, group: WarpGroup) -> None:
    """The workgroups run in lockstep: either all have arrived, or none will."""
    if group.cluster_arrivals == 0:
        raise Fault(
            "deadlock",
            "this cluster barrier can never complete: no arrive comes before the wait",
            "call cluster.arrive() first",
        )
    group.cluster_arrivals -= 1


EFFECT_OPS: dict[str, Callable[[Any, WarpGroup], Any]] = {
    "ttg.global_scratch_alloc": _scratch_allocation,
    "tt.get_program_id": lambda op, group: np.int32(group.program.id[op.axis.value.data]),
    "tt.get_num_programs": lambda op, group: np.int32(group.run.grid[op.axis.value.data]),
    "tt.assert": _assert,
    "cf.assert": _assert,
    "tt.print": _print,
    "amdg.cluster_barrier_arrive": _cluster_arrive,
    "amdg.cluster_barrier_wait": _cluster_wait,
}
