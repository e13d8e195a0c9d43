"""The backward slice of a kernel's synchronisation: the ops and values that affect it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import cast

from xdsl.dialects import cf
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Block, Operation, Region, SSAValue

from gfxlds.analysis.ir import flow
from gfxlds.analysis.ir.call_graph import callee_of, calls_to
from gfxlds.analysis.ir.memdesc import is_view
from gfxlds.analysis.ir.scalars import formula_of
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.triton import copies
from gfxlds.dialects import amdg, scf, tt, ttg
from gfxlds.dialects.effects import Mechanism, effects_of, mechanism_of
from gfxlds.dialects.intrinsics import AssumeOp
from gfxlds.dialects.traits import control_operands

ASSUMPTIONS = (AssumeOp, tt.AssertOp, cf.AssertOp)
"""The assume and assert ops. The race check skips kernel arguments that make one false."""


def step_operands(op: Operation) -> list[SSAValue]:
    """Return the values that decide which steps an op adds to a trace, such as its memdesc."""
    descriptors = ttg.MemDescType | tt.TensorDescType
    values = [operand for operand in op.operands if isinstance(operand.type, descriptors)]
    if isinstance(op, amdg.WaitBarrierOp | amdg.CondBarrierOp):
        values.append(op.operands[-1])
    elif isinstance(op, ttg.LocalAllocOp):
        values.append(op.result)
    elif mechanism_of(op) is Mechanism.ASYNC and (mask := copies.mask_of(op)):
        values.append(mask)
    return values


def inputs_of(value: SSAValue) -> Sequence[SSAValue]:
    """Return the values from which the interpreter computes or copies `value`."""
    owner = value.owner
    if isinstance(owner, Operation):
        if is_view(owner):
            return owner.operands
        if definition := formula_of(owner):
            return definition[0]
    elif loop := flow.loop_counted_by(value):
        return loop.lower_bound, loop.step
    return flow.sources(value)


class Slice:
    """The ops and values that must be executed in order to trace the ops `recorded`."""

    def __init__(self, kernel: LdsKernel, recorded: Iterable[Operation]) -> None:
        self.ops: dict[Operation, None] = {}
        self.values: dict[SSAValue, int] = {}
        """The SSA values that affect the kernel's synchronisation, each with an index."""
        self._blocks: set[Block] = set()
        self._pending: list[SSAValue] = []
        for op in recorded:
            self._keep_op(op)
            self._pending += step_operands(op) if effects_of(type(op)) else ()
        while self._pending:
            if (value := self._pending.pop()) not in self.values:
                self.values[value] = len(self.values)
                self._pending += inputs_of(value)
                self._keep_definition(value)
        self.loops: dict[Operation, list[SSAValue]] = {}
        """For each loop, the values that decide control flow at its blocks' terminators."""
        self.outer_loops: set[Operation] = set()
        """The loops that contain another loop whose trip count is not a constant.

        Each is identified by its `scf` op, or by the first op of its header block.
        """
        for op in self.ops:
            if op.next_op is None and (loop := kernel.own_loop_of(op)):
                self.loops.setdefault(loop.head, []).extend(control_operands(op))
                if loop.parent and loop.trips is None:
                    self.outer_loops.add(loop.parent.head)

    def _keep_definition(self, value: SSAValue) -> None:
        owner = value.owner
        if not isinstance(owner, Operation):
            self._keep_region_of(owner)
            return
        self._keep_op(owner)
        if flow.only_carries(owner):  # its result depends on the path taken through it
            holder = callee_of(owner) if isinstance(owner, tt.CallOp) else owner
            for region in holder.regions:
                for block in region.blocks:
                    self._keep_region_of(block)

    def _keep_op(self, op: Operation) -> None:
        if op not in self.ops:
            self.ops[op] = None
            self._pending += control_operands(op)
            if isinstance(op, tt.FuncOp):
                for call in calls_to(op):
                    self._keep_op(call)
            elif op.parent:
                self._keep_region_of(op.parent)

    def _keep_region_of(self, block: Block) -> None:
        """Add to the slice what is needed to run a block's region.

        That is the region's terminators, its assume and assert ops, and the op that owns it.
        """
        if block in self._blocks:
            return
        owner = cast(Operation, block.parent_op())
        regions = owner.regions if isinstance(owner, scf.WhileOp) else [cast(Region, block.parent)]
        siblings = [sibling for region in regions for sibling in region.blocks]
        self._blocks.update(siblings)
        for op in (op for sibling in siblings for op in sibling.ops):
            if op.next_op is None:
                self.ops[op] = None
                self._pending += control_operands(op)
            elif isinstance(op, ASSUMPTIONS) and not isinstance(op.operands[0].type, TensorType):
                self.ops[op] = None
                self._pending.append(op.operands[0])
        self._keep_op(owner)
