"""What limits a loop: its LDS, matrix and HBM cycles.

The busiest hardware unit's cycles are a lower bound on an iteration. The bound is not a running
time: it leaves out vector work and latency, and assumes that barriers overlap other work.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass
from math import ceil, inf
from typing import Literal

from xdsl.ir import Operation

from gfxlds.analysis.ir.call_graph import callee_of, calls_to, enclosing_function
from gfxlds.analysis.ir.control_flow import Loop, ops_in, without_unreachable
from gfxlds.analysis.ir.decisions import why_not_analysed
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.membar.barriers import Barriers
from gfxlds.analysis.performance.matrix import Dot, MatrixWork, matrix_work
from gfxlds.analysis.performance.registers import is_in_registers
from gfxlds.analysis.triton import copies
from gfxlds.dialects import tt
from gfxlds.dialects.common import tensor_layout
from gfxlds.dialects.effects import Mechanism, mechanism_of
from gfxlds.dialects.traits import global_data
from gfxlds.dialects.types import element_bits
from gfxlds.layout import gf2
from gfxlds.layout.linear import LinearLayout
from gfxlds.transfer.tdm import plan_tdm

BARRIER_CYCLES = 32
"""The cycles that each barrier adds to `LoopBound.score`.

This is a barrier's latency in LLVM's model of gfx1250.
"""
Unit = Literal["lds", "matrix", "hbm"]


@dataclass
class LoopBound:
    """The work of one workgroup in one iteration of a loop, without its nested loops."""

    cycles: int = 0
    matrix_cycles: int = 0
    barriers: int = 0
    global_bytes: int = 0
    hbm_cycles: int = 0
    is_streaming: bool = False
    """Whether no global byte is reused, so that HBM cycles count towards the bound."""

    @property
    def bound_cycles(self) -> int:
        return max(self.cycles, self.matrix_cycles, self.hbm_cycles if self.is_streaming else 0)

    @property
    def limited_by(self) -> Unit | None:
        """The busiest hardware unit, or None if there is no work.

        If LDS ties with another unit, the other is named.
        """
        if not (bound := self.bound_cycles):
            return None
        if self.matrix_cycles == bound:
            return "matrix"
        return "hbm" if self.is_streaming and self.hbm_cycles == bound else "lds"

    @property
    def score(self) -> int:
        """The busiest unit's cycles plus a fixed charge for each barrier.

        It is used only to rank versions of a loop.
        """
        return self.bound_cycles + BARRIER_CYCLES * self.barriers


def dots_of(kernel: LdsKernel) -> dict[Dot, MatrixWork]:
    """Return the work of each dot that runs on the matrix unit and whose result is used."""
    dots = (op for op in kernel.ops if isinstance(op, Dot) and op.d.first_use)
    return {op: work for op in dots if (work := matrix_work(op, kernel.target))}


def loop_bounds(
    kernel: LdsKernel, barriers: Barriers, is_streaming: bool
) -> dict[Loop | None, LoopBound]:
    """Return the cycles, barriers and global bytes of one iteration of each loop.

    Loops that do no work are left out. The key None stands for the code outside loops.
    """
    bounds = defaultdict[Loop | None, LoopBound](lambda: LoopBound(is_streaming=is_streaming))
    for op, priced in kernel.priced.items():
        bounds[kernel.loop_of(op)].cycles += priced.slots[0].cycles
    for event in kernel.events:
        if event.kind == "init":  # initialising an mbarrier is a store of one cycle
            bounds[kernel.loop_of(event.op)].cycles += 0 if why_not_analysed(event.op) else 1
    for op, work in dots_of(kernel).items():
        bounds[kernel.loop_of(op)].matrix_cycles += work.cycles or 0
    for loop, count in barriers_by_loop(kernel, barriers).items():
        bounds[loop].barriers = count
    for op in kernel.ops:
        if moved_bytes := global_bytes(op):
            bounds[kernel.loop_of(op)].global_bytes += moved_bytes
    for bound in bounds.values():
        bound.hbm_cycles = ceil(bound.global_bytes / (kernel.target.hbm_bytes_per_cycle or inf))
    return dict(bounds)


def barriers_by_loop(kernel: LdsKernel, barriers: Barriers) -> Counter[Loop | None]:
    """Count the barriers in one iteration of each loop, including those in called functions."""
    counts = Counter[Loop | None]()
    outside_loops: dict[Operation | None, int] = {}
    barrier_sites = [barrier.site for barrier in barriers.all if barrier.cause != "trap"]
    for frame in kernel.buffers.frames:  # callees come first
        function = frame.function
        sites = [(op, 1) for op in barrier_sites if enclosing_function(op) is function]
        calls = (op for op in without_unreachable(ops_in(function)) if isinstance(op, tt.CallOp))
        for op, count in sites + [(op, outside_loops.get(callee_of(op), 0)) for op in calls]:
            if (loop := kernel.loop_of(op)) or not calls_to(function):
                counts[loop] += count
            else:
                outside_loops[function] = outside_loops.get(function, 0) + count
    framed = {frame.function for frame in kernel.buffers.frames}
    # An inlined function has no frame, and its barriers are listed once for each copy.
    counts.update(
        kernel.loop_of(op) for op in barrier_sites if enclosing_function(op) not in framed
    )
    return +counts  # drops the zero counts


def global_bytes(op: Operation) -> int:
    """Return the bytes of global memory that an op moves for one workgroup, ignoring masks.

    The bytes of a multicast are divided among the workgroups that receive it.
    """
    if (data := global_data(op)) is not None:
        elements = _workgroup_elements(tensor_layout(data.type)) if is_in_registers(data) else 1
        return max(element_bits(data.type) // 8, 1) * elements
    mechanism = mechanism_of(op)
    if mechanism not in (Mechanism.TDM, Mechanism.ASYNC) or why_not_analysed(op):
        return 0
    if isinstance(op, copies.TdmOp):
        plans = (plan_tdm(member.copy) for member in copies.tdm_members(op))
        return sum(plan.moved_bytes // plan.multicast.recipients for plan in plans)
    copy = copies.async_copy(op)
    return (
        copy.memdesc.element_bytes * _workgroup_elements(copy.pointers) // copy.multicast.recipients
    )


def _workgroup_elements(layout: LinearLayout) -> int:
    bases = [basis for dim in ("register", "lane", "warp") for basis in layout.columns(dim)]
    return 1 << gf2.rank(bases)
