"""What a kernel's integers are in the first iteration of every loop, with its inputs taken as 0."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from xdsl.ir import BlockArgument, OpResult, SSAValue

from gfxlds.analysis import flow
from gfxlds.analysis.integers import EVALUATED, constant_of, evaluator
from gfxlds.dialects import arith, scf


class FirstIteration:
    """Evaluates scalars on demand, each once."""

    def __init__(self) -> None:
        self._known: dict[SSAValue, int] = {}

    def value(self, wanted: SSAValue) -> int:
        known = self._known
        for value, operands, compute in definitions([wanted], known.__contains__):
            if value not in known:
                known[value] = compute(*(known.get(each, 0) for each in operands))
        return known[wanted]

    def source(self, merged: SSAValue) -> SSAValue | None:
        """Which of the values that can flow into `merged` does so first."""
        sources = flow.sources(merged)
        if isinstance(merged, OpResult) and isinstance(merged.op, arith.SelectOp):
            return sources[0 if self.value(merged.op.operands[0]) else 1]
        return sources[0] if sources else None


def definitions(
    wanted: Sequence[SSAValue], is_given: Callable[[SSAValue], bool]
) -> Iterator[tuple[SSAValue, Sequence[SSAValue], Callable[..., int]]]:
    """Each value that these need in the first iteration, after its operands, with its formula."""
    # A work list, since an unrolled kernel's chains are deeper than Python's stack.
    pending, done = list(wanted), set[SSAValue]()
    entered: dict[SSAValue, tuple[Sequence[SSAValue], Callable[..., int]]] = {}
    while pending:
        if (value := pending[-1]) not in entered:
            entered[value] = ((), int) if is_given(value) else _definition(value)
            pending += [each for each in entered[value][0] if each not in entered]
        elif pending.pop() not in done:
            done.add(value)
            yield value, *entered[value]


def _definition(value: SSAValue) -> tuple[Sequence[SSAValue], Callable[..., int]]:
    if isinstance(value, OpResult):
        op = value.op
        if op.name in EVALUATED:
            compute = evaluator(op)
            return op.operands, lambda *operands: compute(*operands) or 0
        if isinstance(op, arith.SelectOp):
            return op.operands, lambda condition, chosen, other: chosen if condition else other
    elif isinstance(value, BlockArgument) and value.index == 0:
        loop = value.block.parent_op()
        if isinstance(loop, scf.ForOp):
            return loop.operands[:1], int
    if sources := flow.sources(value):
        return sources[:1], int
    constant = constant_of(value) or 0
    return (), lambda: constant
