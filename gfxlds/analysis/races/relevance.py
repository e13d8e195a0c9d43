"""The backward slice of a kernel's synchronisation: the ops and values that bear on it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import cast

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Block, Operation, Region, SSAValue

from gfxlds.analysis.ir import flow
from gfxlds.analysis.ir.aliases import is_view
from gfxlds.analysis.ir.calls import callee_of, calls_to
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.races.scalars import formula_of
from gfxlds.analysis.triton import copies
from gfxlds.dialects import amdg, cf, llvm, scf, tt, ttg
from gfxlds.dialects.effects import Mechanism, effects_of, mechanism_of

CHECKS = (llvm.AssumeOp, tt.AssertOp, cf.AssertOp)
"""Ops that rule out the arguments for which their operand is false."""
_CHOOSERS = {
    "scf.for": 3,
    "scf.if": 1,
    "scf.index_switch": 1,
    "ttg.mask": 1,
    "scf.condition": 1,
    "cf.cond_br": 1,
    "cf.switch": 1,
}
"""How many of an op's first operands decide where control goes."""


def choosers(op: Operation) -> Sequence[SSAValue]:
    return op.operands[: _CHOOSERS[op.name]] if op.name in _CHOOSERS else ()


def steering_operands(op: Operation) -> list[SSAValue]:
    """Those that decide which steps an op takes."""
    found = [
        each for each in op.operands if isinstance(each.type, ttg.MemDescType | tt.TensorDescType)
    ]
    if isinstance(op, amdg.WaitBarrierOp | amdg.CondBarrierOp):
        found.append(op.operands[-1])
    elif mechanism_of(op) is Mechanism.ASYNC and (mask := copies.mask_of(op)):
        found.append(mask)
    return found + [*op.results] * isinstance(op, ttg.LocalAllocOp)


def inputs_of(value: SSAValue) -> Sequence[SSAValue]:
    """The values that it is computed from, or handed over from."""
    owner = value.owner
    if isinstance(owner, Operation):
        if is_view(owner):
            return owner.operands
        if found := formula_of(owner):
            return found[0]
    elif isinstance(loop := owner.parent_op(), scf.ForOp) and value is owner.args[0]:
        return loop.lower_bound, loop.step
    return flow.sources(value)


def ancestors(
    values: Iterable[SSAValue], through: Callable[[SSAValue], bool] = lambda _: True
) -> list[SSAValue]:
    """These and all that they come from."""
    found = list(dict.fromkeys(values))
    seen = set(found)
    for value in found:
        for each in inputs_of(value):
            if each not in seen and through(each):
                seen.add(each)
                found.append(each)
    return found


class Slice:
    def __init__(self, kernel: LdsKernel, actors: Iterable[Operation]) -> None:
        """`actors` are the ops that take steps."""
        self.ops: dict[Operation, None] = {}
        self.values: dict[SSAValue, int] = {}
        """Numbered from 0."""
        self._blocks: set[Block] = set()
        self._pending: list[SSAValue] = []
        for op in actors:
            self._keep(op)
            self._pending += steering_operands(op) if effects_of(type(op)) else ()
        while self._pending:
            if (value := self._pending.pop()) not in self.values:
                self.values[value] = len(self.values)
                self._pending += inputs_of(value)
                self._keep_source(value)
        self.loops: dict[Operation, list[SSAValue]] = {}
        """By their heads, each with the conditions on which it may end, if it is no `scf.for`."""
        self.outer_loops: set[Operation] = set()
        """Those that hold another whose trip count is not a constant."""
        for op in self.ops:
            if op.next_op is None and (loop := kernel.own_loop_of(op)):
                self.loops.setdefault(loop.head, []).extend(choosers(op))
                if loop.parent and loop.trips is None:
                    self.outer_loops.add(loop.parent.head)

    def _keep_source(self, value: SSAValue) -> None:
        owner = value.owner
        if not isinstance(owner, Operation):
            self._keep_block(owner)
            return
        self._keep(owner)
        if flow.only_carries(owner):  # which value it hands over depends on the way through it
            holder = callee_of(owner) if isinstance(owner, tt.CallOp) else owner
            for block in (block for region in holder.regions for block in region.blocks):
                self._keep_block(block)

    def _keep(self, op: Operation) -> None:
        if op not in self.ops:
            self.ops[op] = None
            self._pending += choosers(op)
            if isinstance(op, tt.FuncOp):
                for call in calls_to(op):
                    self._keep(call)
            elif op.parent:
                self._keep_block(op.parent)

    def _keep_block(self, block: Block) -> None:
        if block in self._blocks:
            return
        owner = cast(Operation, block.parent_op())
        regions = owner.regions if isinstance(owner, scf.WhileOp) else [cast(Region, block.parent)]
        siblings = [each for region in regions for each in region.blocks]
        self._blocks.update(siblings)
        for op in (op for each in siblings for op in each.ops):
            if op.next_op is None:
                self.ops[op] = None
                self._pending += choosers(op)
            elif isinstance(op, CHECKS) and not isinstance(op.operands[0].type, TensorType):
                self.ops[op] = None
                self._pending.append(op.operands[0])
        self._keep(owner)
