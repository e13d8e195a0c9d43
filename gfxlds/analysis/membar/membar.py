"""Predicts all of a kernel's barriers: those of its warp pipelines, then each function's."""

from __future__ import annotations

from collections.abc import Iterable

from xdsl.ir import Operation

from gfxlds.analysis.ir.decisions import is_unreachable
from gfxlds.analysis.ir.warp_roles import is_pipelined_loop, is_stage
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.membar.barriers import Barrier, Barriers, has_pingpong_barrier
from gfxlds.analysis.membar.coarse import CoarseMembar
from gfxlds.analysis.membar.dataflow import BlockInfo, FunctionMembar
from gfxlds.analysis.membar.pipelines import place_pipeline_barriers


def place_barriers(kernel: LdsKernel, without: Iterable[Operation] = ()) -> Barriers:
    """Return the barriers that Triton would give a kernel whose buffers have been allocated.

    `without` has barrier ops that are taken to be deleted. The kernel must then have no warp
    pipeline.
    """
    barriers = Barriers(removed=set(without))
    release = kernel.target.triton
    marked = [op for op in kernel.ops if op.regions and (is_stage(op) or is_pipelined_loop(op))]
    stage_waits = place_pipeline_barriers(marked, barriers, release)
    summaries: dict[Operation, BlockInfo] = {}
    analyses: list[FunctionMembar] = []
    analysis = FunctionMembar if release.knows_inner_barriers else CoarseMembar
    for frame in kernel.buffers.frames:
        if is_unreachable(frame.function):
            continue
        membar = analysis(kernel, barriers, stage_waits, summaries)
        summaries[frame.function] = membar.summarize(frame.body)
        analyses.append(membar)
    for membar in analyses:
        membar.record()
    # These appear only as the dots are lowered, so the analysis does not see them.
    dots = filter(has_pingpong_barrier, kernel.ops)
    barriers.all.extend(Barrier(dot, "ping-pong", dot, drains=False) for dot in dots)
    if not kernel.executes_barriers:
        barriers.all.clear()
    return barriers
