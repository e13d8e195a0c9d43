"""How a kernel divides its warps: into the stages of a warp pipeline, or into worker partitions."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import cast

from xdsl.ir import Operation, Region

from gfxlds.allocation.problem import align_up
from gfxlds.analysis.ir.call_graph import enclosing_ops
from gfxlds.analysis.ir.control_flow import ops_in, without_unreachable
from gfxlds.dialects import scf, ttg
from gfxlds.dialects.common import num_warps

PRIORITY = "triton.warp_pipeline.priority"
STAGE = "triton.warp_pipeline.stage"
PIPELINED = "triton.warp_pipeline.pipelined_for"

_WARP_GROUP = 4


def is_stage(op: Operation) -> bool:
    return STAGE in op.attributes and isinstance(op, scf.ExecuteRegionOp)


def is_pipelined_loop(op: Operation) -> bool:
    return PIPELINED in op.attributes and isinstance(op, scf.ForOp)


def partition_around(op: Operation) -> Region | None:
    """Return the region of a `warp_specialize`, default or worker, that contains `op`, if any."""
    for inner in enclosing_ops(op):
        if isinstance(inner.parent_op(), ttg.WarpSpecializeOp | ttg.WarpSpecializePartitionsOp):
            return inner.parent_region()
    return None


def launched_worker_warps(ops: Iterable[Operation]) -> int:
    """Return how many warps Triton adds for the `warp_specialize` ops among `ops`.

    It launches enough whole groups of four warps for the largest of them.
    """
    forks = (op for op in ops if isinstance(op, ttg.WarpSpecializeOp))
    most = max((sum(fork.partitionNumWarps.get_values()) for fork in forks), default=0)
    return align_up(most, _WARP_GROUP)


def first_warps(op: ttg.WarpSpecializeOp) -> Sequence[int]:
    """Return the number of the first warp of each worker partition of a `warp_specialize`.

    If the op does not state these numbers, predict Triton's choice. Triton puts the idle warps in
    further partitions, then places all partitions after the default warps, largest first.
    """
    if op.warpGroupStartIds is not None:
        return op.warpGroupStartIds.get_values()
    sizes = op.partitionNumWarps.get_values()
    module_ops = without_unreachable(ops_in(cast(Operation, op.get_toplevel_object())))
    idle = launched_worker_warps([op, *module_ops]) - sum(sizes)
    padded = [*sizes, *(1 << bit for bit in range(idle.bit_length()) if idle >> bit & 1)]
    starts = [0] * len(padded)
    next_warp = num_warps(op)
    for index in sorted(range(len(padded)), key=lambda index: -padded[index]):
        starts[index] = next_warp
        next_warp += padded[index]
    return starts[: len(sizes)]
