"""How a kernel divides its warps: the marks of warp pipelines, and the workers' places."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate

from xdsl.ir import Operation

from gfxlds.dialects import scf, ttg
from gfxlds.dialects.common import num_warps

PRIORITY = "triton.warp_pipeline.priority"
STAGE = "triton.warp_pipeline.stage"
PIPELINED = "triton.warp_pipeline.pipelined_for"


def is_stage(op: Operation) -> bool:
    return STAGE in op.attributes and isinstance(op, scf.ExecuteRegionOp)


def is_pipelined_loop(op: Operation) -> bool:
    return PIPELINED in op.attributes and isinstance(op, scf.ForOp)


def first_warps(op: ttg.WarpSpecializeOp) -> Sequence[int]:
    """Of each worker partition. Until Triton has placed them, they follow the default's warps."""
    if op.warpGroupStartIds is not None:
        return op.warpGroupStartIds.get_values()
    return list(accumulate(op.partitionNumWarps.get_values(), initial=num_warps(op)))
