"""Corrects the estimate of each loop's work by what the loop's assembly holds."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from xdsl.ir import Operation

from gfxlds.analysis.ir.control_flow import Loop
from gfxlds.analysis.ir.decisions import why_not_analysed
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.performance.assembly import AssemblySummary, Counts, total
from gfxlds.analysis.performance.loop_matching import Match, match_loops
from gfxlds.analysis.performance.matrix import Dot, matrix_work
from gfxlds.analysis.performance.registers import is_in_registers
from gfxlds.analysis.performance.vector import VectorWork, distinct_registers, vector_work
from gfxlds.analysis.triton import copies
from gfxlds.dialects import tt
from gfxlds.dialects.effects import Mechanism
from gfxlds.dialects.traits import global_data
from gfxlds.dialects.types import element_bits
from gfxlds.transfer.tdm import plan_tdm


class Correction(NamedTuple):
    """What makes the estimates of a loop's ops add up to the loop's assembly."""

    vector_scale: float = 1
    shuffle_scale: float = 1
    extra: Counts = Counts()
    """The work of one iteration that belongs to no op, such as its spills."""


def corrections(
    kernel: LdsKernel, estimates: Mapping[Operation, VectorWork | None], assembly: AssemblySummary
) -> dict[Loop | None, Correction]:
    """Return the correction of each loop that is found in the assembly.

    The key None stands for the code outside loops.
    """
    expected = _expected_by_loop(estimates, kernel)
    has_calls = assembly.outside_loops.calls or any(loop.counts.calls for loop in assembly.loops)
    found: dict[Loop | None, Correction] = {}
    for loop, match in match_loops(expected, assembly).items():
        built, ours = match.built, match.expected
        spills = Counts(spill_instructions=built.spill_instructions, spill_bytes=built.spill_bytes)
        # A function that is not inlined lies outside its caller's loop, and serves all its calls.
        if built.calls if loop else has_calls:
            found[loop] = Correction(extra=spills)
            continue
        vector_scale = built.vector_cycles / ours.vector_cycles if ours.vector_cycles else 0
        shuffle_scale = built.shuffles / ours.shuffles if ours.shuffles else 0
        extra = spills._replace(
            vector_cycles=0 if vector_scale else built.vector_cycles,
            shuffles=0 if shuffle_scale else built.shuffles,
        )
        found[loop] = Correction(vector_scale, shuffle_scale, extra)
        found.update(dict.fromkeys(match.unrolled, Correction(vector_scale, shuffle_scale)))
    return found


def compare_loops(kernel: LdsKernel, assembly: AssemblySummary) -> dict[Loop, Match | None]:
    """Return each loop's estimated and built work, or None if the assembly has no such loop."""
    expected = _expected_by_loop(vector_work(kernel), kernel)
    matches = match_loops(expected, assembly)
    return {loop: matches.get(loop) for loop in expected if loop}


def _expected_by_loop(
    estimates: Mapping[Operation, VectorWork | None], kernel: LdsKernel
) -> dict[Loop | None, Counts]:
    """Return what the assembly of each loop should hold, without its nested loops."""
    parts = defaultdict[Loop | None, list[Counts]](list, {None: []})
    for op in kernel.ops:
        if op.next_op is None:  # each block has a last op, so this finds every loop
            parts.setdefault(kernel.loop_of(op), [])
        elif isinstance(op, Dot):
            if op.d.first_use and (work := matrix_work(op, kernel.target)):
                parts[kernel.loop_of(op)].append(Counts(matrix_instructions=work.count))
        elif (data := global_data(op)) is not None and is_in_registers(data):
            size = distinct_registers(data) * max(element_bits(data.type) // 8, 1)
            is_load = data.owner is op and not isinstance(op, tt.AtomicRMWOp | tt.AtomicCASOp)
            moved = Counts(global_load_bytes=size) if is_load else Counts(global_store_bytes=size)
            parts[kernel.loop_of(op)].append(moved)
    for op in kernel.lds_ops:
        if not why_not_analysed(op):
            parts[kernel.loop_of(op)] += _expected_lds_instructions(op, kernel)
    for op, work in estimates.items():
        if work:
            parts[kernel.loop_of(op)].append(Counts(work.cycles, shuffles=work.shuffles))
    return {loop: total(counts) for loop, counts in parts.items()}


def _expected_lds_instructions(op: Operation, kernel: LdsKernel) -> Iterator[Counts]:
    if isinstance(op, copies.TdmOp):
        yield Counts(tdm_instructions=plan_tdm(copies.tdm_members(op)[0].copy).count)
    for event in kernel.events_of(op):
        if event.mechanism is Mechanism.ASYNC:
            size = event.async_plan.count * event.async_plan.instruction_bytes
            is_load = event.direction == "store"
            yield Counts(global_load_bytes=size) if is_load else Counts(global_store_bytes=size)
        elif event.costs:
            yield Counts(ds_bytes=event.rounds * event.plan.count * event.plan.instruction.bytes)
        elif event.mechanism is Mechanism.INDEXED or (
            isinstance(op, tt.HistogramOp) and event.kind == "update"
        ):
            yield Counts(ds_bytes=4 * max(map(distinct_registers, op.operands)))
