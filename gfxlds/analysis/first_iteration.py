"""What a kernel's integers are in the first iteration of every loop, with its inputs taken as 0."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from xdsl.ir import BlockArgument, OpResult, SSAValue

from gfxlds.analysis import flow
from gfxlds.analysis.integers import EVALUATED, constant_of, evaluate
from gfxlds.dialects import arith, scf


class FirstIteration:
    """Evaluates scalars on demand, each once."""

    def __init__(self) -> None:
        self._known: dict[SSAValue, int] = {}

    def value(self, wanted: SSAValue) -> int:
        # A work list, since an unrolled kernel's chains are deeper than Python's stack.
        pending, entered = [wanted], set[SSAValue]()
        while pending:
            value = pending[-1]
            inputs, compute = _definition(value)
            if value not in self._known and value not in entered:
                entered.add(value)
                pending += [each for each in inputs if each not in entered]
                continue
            if pending.pop() not in self._known:
                self._known[value] = compute(*(self._known.get(each, 0) for each in inputs))
        return self._known[wanted]

    def source(self, merged: SSAValue) -> SSAValue | None:
        """Which of the values that can flow into `merged` does so first."""
        sources = flow.sources(merged)
        if isinstance(merged, OpResult) and isinstance(merged.op, arith.SelectOp):
            return sources[0 if self.value(merged.op.operands[0]) else 1]
        return sources[0] if sources else None


def _definition(value: SSAValue) -> tuple[Sequence[SSAValue], Callable[..., int]]:
    if isinstance(value, OpResult):
        op = value.op
        if op.name in EVALUATED:
            return op.operands, lambda *operands: evaluate(op, operands) or 0
        if isinstance(op, arith.SelectOp):
            return op.operands, lambda condition, chosen, other: chosen if condition else other
    elif isinstance(value, BlockArgument) and value.index == 0:
        loop = value.block.parent_op()
        if isinstance(loop, scf.ForOp):
            return loop.operands[:1], int
    if sources := flow.sources(value):
        return sources[:1], int
    return (), lambda: constant_of(value) or 0
