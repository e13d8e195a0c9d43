"""Ops that ask about the launch, or speak to the user."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from xdsl.ir import Operation

from gfxlds.dialects import cf, tt, ttg
from gfxlds.escapes import one_line
from gfxlds.runtime.strand import Strand
from gfxlds.simulator.dtypes import Array, unsigned
from gfxlds.simulator.faults import Fault


def _scratch_allocation(op: ttg.GlobalScratchAllocOp, strand: Strand) -> Any:
    scratch = np.zeros(max(op.nbytes.value.data, 0), np.uint8)
    return np.int64(strand.run.memory.map("global scratch", scratch))


def _assert(op: tt.AssertOp | cf.AssertOp, strand: Strand) -> None:
    if not (condition := strand[op.condition]).all():
        message = one_line((op.message if isinstance(op, tt.AssertOp) else op.msg).data)
        where = f" at index {np.argwhere(~condition)[0].tolist()}" if condition.ndim else ""
        raise Fault("assertion-failed", f"assertion failed{where}: {message}")


def _print(op: tt.PrintOp, strand: Strand) -> None:
    def text(value: Array, is_signed: int) -> str:
        if op.hex.value.data:
            return np.array2string(np.asarray(unsigned(value)), formatter={"int": hex})
        return str(unsigned(value) if value.dtype.kind == "i" and not is_signed else value)

    values = map(text, strand.all(op.args), op.isSigned.get_values())
    print(f"pid {strand.program.id}{one_line(op.prefix.data)}{' '.join(values)}")


def _cluster_arrive(_: Operation, strand: Strand) -> None:
    strand.cluster_arrivals += 1


def _cluster_wait(_: Operation, strand: Strand) -> None:
    """The workgroups run in lockstep: either all have arrived, or none will."""
    if strand.cluster_arrivals == 0:
        raise Fault(
            "deadlock",
            "this cluster barrier can never complete: no arrive comes before the wait",
            "call cluster.arrive() first",
        )
    strand.cluster_arrivals -= 1


EFFECT_OPS: dict[str, Callable[[Any, Strand], Any]] = {
    "ttg.global_scratch_alloc": _scratch_allocation,
    "tt.get_program_id": lambda op, strand: np.int32(strand.program.id[op.axis.value.data]),
    "tt.get_num_programs": lambda op, strand: np.int32(strand.run.grid[op.axis.value.data]),
    "tt.assert": _assert,
    "cf.assert": _assert,
    "tt.print": _print,
    "amdg.cluster_barrier_arrive": _cluster_arrive,
    "amdg.cluster_barrier_wait": _cluster_wait,
}
