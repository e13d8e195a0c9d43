"""The work of each op besides its matrix instructions and its exactly priced LDS accesses.

All of it is estimated from the IR. If there is a build, the estimates in each loop are scaled so
that they add up to what the loop's assembly holds.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation

from gfxlds.analysis.ir.call_graph import is_private
from gfxlds.analysis.ir.control_flow import Loop
from gfxlds.analysis.ir.decisions import is_dropped, why_not_analysed
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.performance.assembly import AssemblySummary, Counts, total
from gfxlds.analysis.performance.loop_matching import match_loops
from gfxlds.analysis.performance.matrix import Dot, matrix_work
from gfxlds.analysis.performance.occupancy import vgpr_budget
from gfxlds.analysis.performance.other_lds import other_lds_cycles, shuffle_cycles
from gfxlds.analysis.performance.registers import RegisterPressure, Registers, is_in_registers
from gfxlds.analysis.performance.vector import distinct_registers, vector_work
from gfxlds.analysis.triton import copies
from gfxlds.dialects import scf, tt
from gfxlds.dialects.common import OpaqueOp, num_warps
from gfxlds.dialects.effects import Mechanism
from gfxlds.dialects.traits import global_data
from gfxlds.dialects.types import element_bits
from gfxlds.transfer.tdm import plan_tdm

_SURE_DEMAND = 0.75
"""The share of the estimated VGPR demand that a kernel is taken to need for certain."""
_SPILL_BYTES_PER_VGPR = 8
"""A spilled VGPR is taken to be stored and loaded once in each iteration."""
_SPILL_INSTRUCTION_BYTES = 10
"""The bytes that a scratch instruction moves for one lane, on average."""


class OpWork(NamedTuple):
    """The work of one workgroup in one execution of one op."""

    vector_cycles: float = 0
    """The cycles for which the op holds the vector unit of the busiest SIMD."""
    lds_cycles: float = 0
    """The estimated LDS cycles, over all warps, that are not in `LdsKernel.priced`."""
    spill_instructions: float = 0
    """The scratch loads and stores that one warp issues."""
    spill_bytes: float = 0
    """The bytes that those move for the whole workgroup."""
    is_priced: bool = True
    """False if the op has real work of which nothing is known."""


def op_work(kernel: LdsKernel, registers: Registers) -> dict[Operation, OpWork]:
    """Return the work of each op that has any. Instruction selection must have run.

    Work that belongs to no op, such as a spill, goes to an op that runs once in each iteration of
    its loop.
    """
    estimates = vector_work(kernel)
    per_warp = {
        op: Counts(vector_cycles=work.cycles, shuffles=work.shuffles)
        for op, work in estimates.items()
        if work
    }
    if registers.assembly:
        _fit_to_assembly(per_warp, kernel, registers.assembly)
    else:
        _add_estimated_spills(per_warp, kernel, registers)

    target = kernel.target
    works: dict[Operation, OpWork] = {}
    warps_by_block: dict[object, tuple[int, float]] = {}
    for op, counts in per_warp.items():
        if op.parent not in warps_by_block:
            warps = num_warps(op)
            warps_by_block[op.parent] = warps, shuffle_cycles(warps, target)
        warps, cycles_per_shuffle = warps_by_block[op.parent]
        works[op] = OpWork(
            vector_cycles=counts.vector_cycles * target.warps_per_simd(warps),
            lds_cycles=counts.shuffles * cycles_per_shuffle,
            spill_instructions=counts.spill_instructions,
            spill_bytes=counts.spill_bytes * target.lanes * warps,
        )
    for op in kernel.lds_ops:
        if cycles := other_lds_cycles(op, kernel):
            work = works.get(op, OpWork())
            works[op] = work._replace(lds_cycles=work.lds_cycles + cycles)
    for op in [*_unknown_ops(kernel), *(op for op, work in estimates.items() if work is None)]:
        works[op] = works.get(op, OpWork())._replace(is_priced=False)
    return {op: work for op, work in works.items() if work != OpWork()}


def compare_loops(
    kernel: LdsKernel, assembly: AssemblySummary
) -> list[tuple[Loop, Counts, Counts | None]]:
    """Return each loop's estimated work for one warp, and its assembly if that can be found."""
    per_warp = {
        op: Counts(vector_cycles=work.cycles, shuffles=work.shuffles)
        for op, work in vector_work(kernel).items()
        if work
    }
    expected = _expected_by_loop(per_warp, kernel)
    matches = match_loops(expected, assembly)
    compared: list[tuple[Loop, Counts, Counts | None]] = []
    for loop in filter(None, expected):
        if match := matches.get(loop):
            ours = total(expected[inner].times(count) for inner, count in match.copies.items())
            compared.append((loop, ours, match.counts))
        else:
            compared.append((loop, expected[loop], None))
    return compared


def _unknown_ops(kernel: LdsKernel) -> Iterator[Operation]:
    yield from kernel.unknown_users
    yield from (op for op in kernel.lds_ops if why_not_analysed(op) and not is_dropped(op))
    for op in kernel.ops:
        if type(op) is tt.PrintOp:
            yield op
        elif type(op) is OpaqueOp:
            if any(isinstance(value.type, TensorType) for value in (*op.operands, *op.results)):
                yield op


def _fit_to_assembly(
    per_warp: dict[Operation, Counts], kernel: LdsKernel, assembly: AssemblySummary
) -> None:
    """Scale the estimates in each loop to add up to its assembly, and add the assembly's spills."""
    expected = _expected_by_loop(per_warp, kernel)
    scales: dict[Loop | None, tuple[float, float]] = {}
    unowned: dict[Loop | None, Counts] = {}
    has_calls = assembly.outside_loops.calls or any(loop.counts.calls for loop in assembly.loops)
    for loop, (built, copies_of) in match_loops(expected, assembly).items():
        rest = Counts(spill_instructions=built.spill_instructions, spill_bytes=built.spill_bytes)
        # A function that is not inlined lies outside its caller's loop, and serves all its calls.
        if not (built.calls if loop else has_calls):
            ours = total(expected[inner].times(count) for inner, count in copies_of.items())
            vector = built.vector_cycles / ours.vector_cycles if ours.vector_cycles else 0
            shuffles = built.shuffles / ours.shuffles if ours.shuffles else 0
            scales.update(dict.fromkeys(copies_of, (vector, shuffles)))
            rest = rest._replace(
                vector_cycles=0 if vector else built.vector_cycles,
                shuffles=0 if shuffles else built.shuffles,
            )
        unowned[loop] = rest
    for op, counts in per_warp.items():
        if scale := scales.get(kernel.loop_of(op)):
            per_warp[op] = Counts(
                vector_cycles=counts.vector_cycles * scale[0], shuffles=counts.shuffles * scale[1]
            )
    for loop, counts in unowned.items():
        _add_to_loop(per_warp, kernel, loop, counts)


def _expected_by_loop(
    per_warp: Mapping[Operation, Counts], kernel: LdsKernel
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
    for op, counts in per_warp.items():
        parts[kernel.loop_of(op)].append(counts)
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


def _add_estimated_spills(
    per_warp: dict[Operation, Counts], kernel: LdsKernel, registers: Registers
) -> None:
    """Add scratch traffic to the deepest loops, if the kernel clearly needs too many VGPRs."""
    spilled = registers.spills
    if spilled is None:
        budget = vgpr_budget(kernel.warps, kernel.target, registers.waves_per_eu)
        if registers.vgprs < budget:
            return
        demand = registers.demand or RegisterPressure(kernel.module, kernel.target).demand()
        spilled = _SURE_DEMAND * demand - budget
    if spilled <= 0:
        return
    spill_bytes = spilled * _SPILL_BYTES_PER_VGPR
    instructions = spill_bytes / _SPILL_INSTRUCTION_BYTES
    spills = Counts(spill_instructions=instructions, spill_bytes=spill_bytes)
    # A loop over scalars alone leaves the spilled tensors where they are.
    loops = dict.fromkeys(filter(None, map(kernel.loop_of, [*per_warp, *kernel.lds_ops])))
    deepest = max((loop.depth for loop in loops), default=0)
    for loop in [loop for loop in loops if loop.depth == deepest] or [None]:
        _add_to_loop(per_warp, kernel, loop, spills)


def _add_to_loop(
    per_warp: dict[Operation, Counts], kernel: LdsKernel, loop: Loop | None, counts: Counts
) -> None:
    if any(counts) and (op := _op_run_once_by(loop, kernel)):
        per_warp[op] = total([per_warp.get(op, Counts()), counts])


def _op_run_once_by(loop: Loop | None, kernel: LdsKernel) -> Operation | None:
    """Return an op that runs once in each iteration of a loop, or else once in the kernel."""
    if loop is None:
        functions = (op for op in kernel.ops if isinstance(op, tt.FuncOp))
        owner = min(functions, key=is_private, default=None)
        block = owner.regions[0].first_block if owner else None
    elif isinstance(loop.head, scf.ForOp | scf.WhileOp) and kernel.loop_of(loop.head) is not loop:
        block = loop.head.regions[0].first_block
    else:
        block = loop.head.parent
    return block.last_op if block else None
