"""What a kernel's integers are in the first iteration of every loop, with its inputs taken as 0."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence

from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import BlockArgument, OpResult, SSAValue

from gfxlds.analysis import flow


def _quotient(left: int, right: int) -> int:
    return int(left / right) if right else 0


_ARITHMETIC: dict[str, Callable[..., int]] = {
    "arith.addi": operator.add,
    "arith.subi": operator.sub,
    "arith.muli": operator.mul,
    "arith.andi": operator.and_,
    "arith.ori": operator.or_,
    "arith.xori": operator.xor,
    "arith.shli": lambda value, by: value << by % 64,
    **dict.fromkeys(("arith.shrsi", "arith.shrui"), lambda value, by: value >> by % 64),
    **dict.fromkeys(("arith.divsi", "arith.divui"), _quotient),
    **dict.fromkeys(("arith.remsi", "arith.remui"), lambda a, b: b and a - b * _quotient(a, b)),
    **dict.fromkeys(("arith.minsi", "arith.minui"), min),
    **dict.fromkeys(("arith.maxsi", "arith.maxui"), max),
    **dict.fromkeys(("arith.extsi", "arith.extui", "arith.trunci", "arith.index_cast"), int),
    "arith.select": lambda condition, chosen, other: chosen if condition else other,
}
_ORDERINGS = (operator.lt, operator.le, operator.gt, operator.ge)
_PREDICATES = (operator.eq, operator.ne, *_ORDERINGS, *_ORDERINGS)


def constant_of(value: SSAValue) -> int | None:
    """The value of an integer `arith.constant`."""
    if isinstance(value, OpResult) and value.op.name == "arith.constant":
        literal = value.op.get_attr_or_prop("value")
        if isinstance(literal, IntegerAttr):
            return abs(literal.value.data) if literal.type.bitwidth == 1 else literal.value.data
    return None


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
                result = compute(*(self._known.get(each, 0) for each in inputs))
                self._known[value] = (result + 2**63) % 2**64 - 2**63
        return self._known[wanted]

    def source(self, merged: SSAValue) -> SSAValue | None:
        """Which of the values that can flow into `merged` does so first."""
        sources = flow.sources(merged)
        if isinstance(merged, OpResult) and merged.op.name == "arith.select":
            return sources[0 if self.value(merged.op.operands[0]) else 1]
        return sources[0] if sources else None


def _definition(value: SSAValue) -> tuple[Sequence[SSAValue], Callable[..., int]]:
    if isinstance(value, OpResult):
        op = value.op
        if op.name in _ARITHMETIC:
            return op.operands, _ARITHMETIC[op.name]
        if op.name == "arith.cmpi":
            predicate = op.get_attr_or_prop("predicate")
            if isinstance(predicate, IntegerAttr):
                return op.operands, _PREDICATES[predicate.value.data]
    elif isinstance(value, BlockArgument) and value.index == 0:
        loop = value.block.parent_op()
        if loop is not None and loop.name == "scf.for":
            return loop.operands[:1], int
    if sources := flow.sources(value):
        return sources[:1], int
    return (), lambda: constant_of(value) or 0
