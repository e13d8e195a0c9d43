"""A floor on each loop's iteration: the largest of the units' own totals.

It is no time and no speed-up: vector work and latency are left out, and barriers overlap the rest.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass
from math import ceil, inf
from typing import Literal

from xdsl.ir import Operation

from gfxlds.analysis.ir.calls import callee_of, calls_to, enclosing_function
from gfxlds.analysis.ir.choices import why_not_analysed
from gfxlds.analysis.ir.loops import Loop
from gfxlds.analysis.ir.traversal import ops_in, without_unreachable
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.membar.records import Barriers
from gfxlds.analysis.performance.global_traffic import global_bytes
from gfxlds.analysis.performance.matrix import Dot, MatrixWork, matrix_work
from gfxlds.dialects import tt

BARRIER_CYCLES = 32
"""What the score charges for one: its latency in LLVM's model of gfx1250."""
Unit = Literal["lds", "matrix", "hbm"]


@dataclass
class LoopBound:
    """For one iteration of one workgroup, without the loops inside it."""

    cycles: int = 0
    matrix_cycles: int = 0
    barriers: int = 0
    global_bytes: int = 0
    hbm_cycles: int = 0
    is_streaming: bool = False
    """Whether no global byte is reused, so that HBM sets a floor too."""

    @property
    def bound_cycles(self) -> int:
        return max(self.cycles, self.matrix_cycles, self.hbm_cycles * self.is_streaming)

    @property
    def limited_by(self) -> Unit | None:
        """On a tie, not LDS."""
        if not (bound := self.bound_cycles):
            return None
        if self.matrix_cycles == bound:
            return "matrix"
        return "hbm" if self.is_streaming and self.hbm_cycles == bound else "lds"

    @property
    def score(self) -> int:
        """It ranks two versions of a loop, and is no floor."""
        return self.bound_cycles + BARRIER_CYCLES * self.barriers


def dots_of(kernel: LdsKernel) -> dict[Dot, MatrixWork]:
    """Those that the matrix unit computes."""
    dots = (op for op in kernel.ops if isinstance(op, Dot) and op.d.first_use)
    return {op: work for op in dots if (work := matrix_work(op, kernel.target))}


def loop_bounds(
    kernel: LdsKernel, barriers: Barriers, is_streaming: bool
) -> dict[Loop | None, LoopBound]:
    """For each loop that does any such work; None stands for what lies outside all."""
    found = defaultdict[Loop | None, LoopBound](lambda: LoopBound(is_streaming=is_streaming))
    for op, priced in kernel.priced.items():
        found[kernel.loop_of(op)].cycles += priced.slots[0].cycles
    for event in (each for each in kernel.events if each.kind == "init"):
        found[kernel.loop_of(event.op)].cycles += not why_not_analysed(event.op)
    for op, work in dots_of(kernel).items():
        found[kernel.loop_of(op)].matrix_cycles += work.cycles or 0
    for loop, count in _barriers_by_loop(kernel, barriers).items():
        found[loop].barriers = count
    for op in kernel.ops:
        if moved_bytes := global_bytes(op):
            found[kernel.loop_of(op)].global_bytes += moved_bytes
    for each in found.values():
        each.hbm_cycles = ceil(each.global_bytes / (kernel.target.hbm_bytes_per_cycle or inf))
    return dict(found)


def _barriers_by_loop(kernel: LdsKernel, barriers: Barriers) -> Counter[Loop | None]:
    """Those that a warp meets in one iteration, with those of the functions that it calls."""
    found = Counter[Loop | None]()
    outside: dict[Operation | None, int] = {}
    met = [each.site for each in barriers.every if each.cause != "trap"]
    for frame in kernel.buffers.frames:  # callees come first
        function = frame.function
        sites = [(op, 1) for op in met if enclosing_function(op) is function]
        calls = (op for op in without_unreachable(ops_in(function)) if isinstance(op, tt.CallOp))
        for op, count in sites + [(op, outside.get(callee_of(op), 0)) for op in calls]:
            if (loop := kernel.loop_of(op)) or not calls_to(function):
                found[loop] += count
            else:
                outside[function] = outside.get(function, 0) + count
    framed = {frame.function for frame in kernel.buffers.frames}
    # An inlined function has no frame, and its barriers are listed once for each copy.
    found.update(kernel.loop_of(op) for op in met if enclosing_function(op) not in framed)
    return +found
