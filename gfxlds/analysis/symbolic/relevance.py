"""The backward slice of some ops: the other ops and values that decide what they do."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import cast

from xdsl.dialects import arith, cf
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Block, Operation, Region, SSAValue

from gfxlds.analysis.ir import flow
from gfxlds.analysis.ir.call_graph import callee_of, calls_to
from gfxlds.analysis.ir.integers import constant_of
from gfxlds.analysis.symbolic.semantics import operands_of
from gfxlds.dialects import scf, tt, ttg
from gfxlds.dialects.intrinsics import AssumeOp
from gfxlds.dialects.traits import control_operands
from gfxlds.dialects.types import element_of, is_float

ASSUMPTIONS = (AssumeOp, tt.AssertOp, cf.AssertOp)
"""The assume and assert ops. Inputs that make one false are outside every proof."""

Watched = Mapping[Operation, Sequence[SSAValue]]
"""The ops that an analysis wants to follow, each with the values that it needs there."""


class Slice:
    """The ops and values that must be followed to know when the `watched` ops run, and on what.

    The `assume`s among `ops` are kept too, unless a loop that is not needed contains them.
    """

    def __init__(self, watched: Watched, ops: Sequence[Operation] = ()) -> None:
        self.ops: set[Operation] = set()
        self.values: set[SSAValue] = set()
        self._blocks: set[Block] = set()
        self._pending: list[SSAValue] = []
        for op, values in watched.items():
            self._keep_op(op)
            self._pending += values
        for op in ops:
            if (
                isinstance(op, AssumeOp)
                and constant_of(op.condition) is None
                and self._is_in_arm(op)
            ):
                self._keep_op(op)
        while self._pending:
            if (value := self._pending.pop()) not in self.values:
                self.values.add(value)
                self._keep_definition(value)

    def _is_in_arm(self, op: Operation) -> bool:
        """Return whether only `if`s lie between an op and a block that is kept."""
        outer = op
        while isinstance(parent := outer.parent_op(), scf.IfOp):
            outer = parent
        return outer.parent in self._blocks

    def _keep_definition(self, value: SSAValue) -> None:
        owner = value.owner
        if isinstance(owner, Block):
            self._keep_region_of(owner)
        else:
            self._keep_op(owner)
            self._pending += operands_of(owner)
        if is_float(element_of(value.type)) and not isinstance(owner, arith.SelectOp):
            return  # floats are not followed through control flow
        self._pending += flow.sources(value)
        if isinstance(owner, ttg.MaskOp):
            self._pending += owner.incoming(value)
        if isinstance(owner, Operation) and (owner.regions or isinstance(owner, tt.CallOp)):
            self._keep_paths_through(owner)

    def _keep_paths_through(self, op: Operation) -> None:
        if flow.only_carries(op) or isinstance(op, ttg.MaskOp):
            holder = callee_of(op) if isinstance(op, tt.CallOp) else op
            for region in holder.regions:
                for block in region.blocks:
                    self._keep_region_of(block)

    def _keep_op(self, op: Operation) -> None:
        if op not in self.ops:
            self.ops.add(op)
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
                self.ops.add(op)
                self._pending += control_operands(op)
            elif isinstance(op, ASSUMPTIONS) and not isinstance(op.operands[0].type, TensorType):
                self.ops.add(op)
                self._pending.append(op.operands[0])
        self._keep_op(owner)
