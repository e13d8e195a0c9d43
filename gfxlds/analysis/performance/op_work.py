"""The work of each op besides its matrix instructions and its exactly priced LDS accesses.

All of it is estimated from the IR. If there is a build, the estimates in each loop are scaled so
that they add up to what the loop's assembly holds.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Block, Operation

from gfxlds.analysis.ir.call_graph import is_private
from gfxlds.analysis.ir.control_flow import Loop
from gfxlds.analysis.ir.decisions import is_dropped, why_not_analysed
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.performance.assembly import Counts, total
from gfxlds.analysis.performance.assembly_fit import Correction, corrections
from gfxlds.analysis.performance.other_lds import other_lds_cycles, shuffle_cycles
from gfxlds.analysis.performance.registers import Registers
from gfxlds.analysis.performance.spills import estimated_spills
from gfxlds.analysis.performance.vector import vector_work
from gfxlds.dialects import scf, tt
from gfxlds.dialects.common import OpaqueOp, num_warps
from gfxlds.target import Target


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


_NO_WORK = OpWork()
_NO_CORRECTION = Correction()


def op_work(kernel: LdsKernel, registers: Registers) -> dict[Operation, OpWork]:
    """Return the work of each op that has any. Instruction selection must have run.

    Work that belongs to no op, such as a spill, goes to an op that runs once in each iteration of
    its loop.
    """
    estimates = vector_work(kernel)
    if registers.assembly:
        by_loop = corrections(kernel, estimates, registers.assembly)
    else:
        spills = estimated_spills(kernel, registers)
        by_loop = {loop: Correction(extra=counts) for loop, counts in spills.items()}

    per_warp: dict[Operation, Counts] = {}
    for op, work in estimates.items():
        if work:
            vector_scale, shuffle_scale, _ = by_loop.get(kernel.loop_of(op), _NO_CORRECTION)
            per_warp[op] = Counts(
                work.cycles * vector_scale, shuffles=work.shuffles * shuffle_scale
            )
    for loop, correction in by_loop.items():
        if any(correction.extra) and (op := _op_run_once_by(loop, kernel)):
            per_warp[op] = total([per_warp.get(op, Counts()), correction.extra])

    works = _for_workgroup(per_warp, kernel.target)
    for op in kernel.lds_ops:
        if cycles := other_lds_cycles(op, kernel):
            work = works.get(op, _NO_WORK)
            works[op] = work._replace(lds_cycles=work.lds_cycles + cycles)
    for op in [*_unknown_ops(kernel), *(op for op, work in estimates.items() if work is None)]:
        works[op] = works.get(op, _NO_WORK)._replace(is_priced=False)
    return {op: work for op, work in works.items() if work != _NO_WORK}


def _for_workgroup(per_warp: Mapping[Operation, Counts], target: Target) -> dict[Operation, OpWork]:
    works: dict[Operation, OpWork] = {}
    warps_by_block: dict[Block | None, int] = {}
    for op, counts in per_warp.items():
        if (warps := warps_by_block.get(op.parent)) is None:
            warps = warps_by_block[op.parent] = num_warps(op)
        works[op] = OpWork(
            vector_cycles=counts.vector_cycles * target.warps_per_simd(warps),
            lds_cycles=counts.shuffles * shuffle_cycles(warps, target) if counts.shuffles else 0,
            spill_instructions=counts.spill_instructions,
            spill_bytes=counts.spill_bytes * target.lanes * warps,
        )
    return works


def _unknown_ops(kernel: LdsKernel) -> Iterator[Operation]:
    yield from kernel.unknown_users
    yield from (op for op in kernel.lds_ops if why_not_analysed(op) and not is_dropped(op))
    for op in kernel.ops:
        if type(op) is tt.PrintOp or (type(op) is OpaqueOp and _has_tensors(op)):
            yield op


def _has_tensors(op: Operation) -> bool:
    return any(isinstance(value.type, TensorType) for value in (*op.operands, *op.results))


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
