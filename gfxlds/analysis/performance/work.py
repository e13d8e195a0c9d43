"""Counts the work that each part of a kernel gives to each hardware unit."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from math import prod
from typing import NamedTuple, cast

from xdsl.ir import Block, BlockArgument, Operation

from gfxlds.analysis.ir.arrays import address_roots
from gfxlds.analysis.ir.control_flow import Loop
from gfxlds.analysis.ir.decisions import why_not_analysed
from gfxlds.analysis.ir.global_accesses import is_copy_to_lds, is_plain_load
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.membar.barriers import Barriers
from gfxlds.analysis.membar.counts import barrier_sites
from gfxlds.analysis.performance.matrix import Dot, MatrixWork, matrix_work
from gfxlds.analysis.performance.op_work import op_work
from gfxlds.analysis.performance.registers import Registers, is_in_registers
from gfxlds.analysis.performance.stalls import Stall, stalls
from gfxlds.analysis.triton import copies
from gfxlds.dialects import tt
from gfxlds.dialects.common import num_warps, parameter_name, tensor_layout
from gfxlds.dialects.effects import Mechanism, mechanism_of
from gfxlds.dialects.traits import global_data
from gfxlds.dialects.types import element_bits
from gfxlds.layout import gf2
from gfxlds.layout.linear import LinearLayout
from gfxlds.transfer.tdm import plan_tdm


class Work(NamedTuple):
    """What one workgroup does in some piece of code. Matrix and vector cycles are one SIMD's."""

    lds_cycles: float = 0
    """The modelled cycles of the accesses to LDS."""
    bank_cycles: float = 0
    ideal_cycles: float = 0
    other_lds_cycles: float = 0
    """The estimated cycles of the LDS traffic that the bank model does not cover."""
    indexed_cycles: float = 0
    """The part of `other_lds_cycles` that takes run-time indices to be random."""
    matrix_cycles: float = 0
    large_mfma_cycles: float = 0
    """The part of `matrix_cycles` that 32x32 MFMAs take."""
    vector_cycles: float = 0
    spill_bytes: float = 0
    global_bytes: float = 0
    """The bytes that the ops load and store, if nothing is masked."""
    fetched_bytes: float = 0
    """The part of `global_bytes` that lies inside the launch's arrays."""
    hbm_bytes: float = 0
    """The part of `fetched_bytes` that no cache holds."""
    multiply_adds: float = 0
    barriers: float = 0
    unpriced_ops: float = 0

    @property
    def is_on_tensors(self) -> bool:
        """Whether the code does more than search a table of scalars, or start copies."""
        lds_cycles = self.lds_cycles + self.indexed_cycles
        return bool(lds_cycles or self.matrix_cycles or self.vector_cycles or self.unpriced_ops)

    @staticmethod
    def total(parts: Iterable[tuple[float, Work]]) -> Work:
        """Return the sum of some pieces of work, each done a given number of times."""
        scaled = ([times * amount for amount in work] for times, work in parts)
        return Work(*map(sum, zip(*scaled)))


class Transfer(NamedTuple):
    """The bytes that one execution of a block moves to or from some arrays in global memory."""

    block: Block
    arrays: frozenset[str | None]
    """The parameters that the address may come from. None stands for a loaded pointer."""
    is_load: bool
    size_bytes: int


class KernelWork:
    """The work of each block of a kernel. It does not depend on the launch."""

    def __init__(self, kernel: LdsKernel, barriers: Barriers, registers: Registers) -> None:
        self.kernel, self.registers = kernel, registers
        last_ops = (op for op in kernel.ops if op.next_op is None)
        self.loops = list(dict.fromkeys([None, *map(kernel.loop_of, last_ops)]))
        """All the loops, after a None that stands for the code outside them."""
        self.transfers = list(_transfers(kernel))
        by_op = list(_work_of_ops(kernel, registers))
        self.unpriced = [op for op, work in by_op if work.unpriced_ops]
        self.indexed = [op for op, work in by_op if work.indexed_cycles]
        by_block = defaultdict[Block, list[tuple[float, Work]]](list)
        cycles = defaultdict[Operation, float](float)
        for op, work in by_op:
            by_block[block_of(op)].append((1, work))
            cycles[op] += work.ideal_cycles + work.matrix_cycles + work.vector_cycles
        for transfer in self.transfers:
            by_block[transfer.block].append((1, Work(global_bytes=transfer.size_bytes)))
        self.blocks = {block: Work.total(parts) for block, parts in by_block.items()}
        self.has_dots = any(isinstance(op, Dot) for op in kernel.ops)
        self.stalls: Sequence[Stall] = stalls(kernel, cycles)
        self.barriers = Counter[Block]()
        """The barriers that a warp meets in each block, and in the functions that it calls."""
        for op, count in barrier_sites(kernel, barriers):
            self.barriers[block_of(op)] += count

    def loop_of(self, block: Block) -> Loop | None:
        return self.kernel.loop_of(cast(Operation, block.last_op))


def block_of(op: Operation) -> Block:
    return cast(Block, op.parent)


def dots_of(kernel: LdsKernel) -> dict[Dot, MatrixWork]:
    """Return the work of each dot that runs on the matrix unit and whose result is used."""
    dots = (op for op in kernel.ops if isinstance(op, Dot) and op.d.first_use)
    return {op: work for op in dots if (work := matrix_work(op, kernel.target))}


def _work_of_ops(kernel: LdsKernel, registers: Registers) -> Iterator[tuple[Operation, Work]]:
    for op, priced in kernel.priced.items():
        yield op, Work(priced.slots[0].cycles, priced.slots[0].bank_cycles, priced.ideal_cycles)
    for event in kernel.events:
        if event.kind == "init" and not why_not_analysed(event.op):
            yield event.op, Work(1, 1, 1)  # initialising an mbarrier is a store of one cycle
    for op, dot in dots_of(kernel).items():
        multiply_adds = dot.count * prod(dot.shape) * num_warps(op) / dot.copies
        cycles = dot.cycles or 0
        large = cycles if dot.shape[:2] == (32, 32) else 0
        yield op, Work(matrix_cycles=cycles, large_mfma_cycles=large, multiply_adds=multiply_adds)
    for op, other in op_work(kernel, registers).items():
        work = Work(
            other_lds_cycles=other.lds_cycles,
            indexed_cycles=other.lds_cycles if _is_indexed(op) else 0,
            vector_cycles=other.vector_cycles,
            spill_bytes=other.spill_bytes,
            unpriced_ops=not other.is_priced,
        )
        yield op, work


def _is_indexed(op: Operation) -> bool:
    return isinstance(op, tt.HistogramOp | tt.GatherOp) or mechanism_of(op) is Mechanism.INDEXED


def _transfers(kernel: LdsKernel) -> Iterator[Transfer]:
    for op in kernel.ops:
        if size_bytes := global_bytes(op):
            arrays = frozenset(
                parameter_name(root) if isinstance(root, BlockArgument) else None
                for root in address_roots([op])
            )
            is_load = is_plain_load(op) or is_copy_to_lds(op)
            yield Transfer(block_of(op), arrays, is_load, size_bytes)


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
