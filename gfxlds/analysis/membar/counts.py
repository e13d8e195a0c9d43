"""Counts the barriers that a warp meets, in a function and in those that it calls."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from xdsl.ir import Operation

from gfxlds.analysis.ir.call_graph import callee_of, calls_to, enclosing_function
from gfxlds.analysis.ir.control_flow import Loop, ops_in, without_unreachable
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.membar.barriers import Barriers
from gfxlds.dialects import tt


def barrier_sites(kernel: LdsKernel, barriers: Barriers) -> Iterator[tuple[Operation, int]]:
    """Yield the ops at which a warp meets barriers, with their number.

    A call stands for the barriers that its callee has outside loops.
    """
    outside_loops = Counter[Operation | None]()
    sites = [barrier.site for barrier in barriers.all if barrier.cause != "trap"]
    for frame in kernel.buffers.frames:  # callees come first
        function = frame.function
        own = [(op, 1) for op in sites if enclosing_function(op) is function]
        calls = (op for op in without_unreachable(ops_in(function)) if isinstance(op, tt.CallOp))
        for op, count in own + [(op, outside_loops[callee_of(op)]) for op in calls]:
            if kernel.loop_of(op) or not calls_to(function):
                yield op, count
            else:
                outside_loops[function] += count
    # An inlined function has no frame, and its barriers are listed once for each copy.
    framed = {frame.function for frame in kernel.buffers.frames}
    yield from ((op, 1) for op in sites if enclosing_function(op) not in framed)


def barriers_by_loop(kernel: LdsKernel, barriers: Barriers) -> Counter[Loop | None]:
    """Count the barriers in the body of each loop, on all its branches."""
    counts = Counter[Loop | None]()
    for op, count in barrier_sites(kernel, barriers):
        counts[kernel.loop_of(op)] += count
    return +counts  # drops the zero counts
