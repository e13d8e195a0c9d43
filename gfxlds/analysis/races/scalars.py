"""The values of integers and masks, where they are known. None is a value that is not."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product, starmap
from typing import Any

from xdsl.ir import Operation, SSAValue

from gfxlds.analysis.ir.integers import EVALUATED, evaluator, width
from gfxlds.dialects import amdg, arith, tt

Value = Any
"""An int, which also stands for a splat and for a descriptor's predicate; or a class below."""
Formula = Callable[..., Value]


class Undefined(Exception):
    """These arguments break an assumption of the kernel, or divide by zero."""


@dataclass(frozen=True, slots=True)
class Interval:
    """Bounds on the elements of a tensor."""

    low: int
    high: int


@dataclass(frozen=True, slots=True)
class Cases:
    """One value for each thread; or for each parity that an arrive may have returned."""

    values: tuple[Value, ...]
    arrival: Operation | None = None


_PASSING = frozenset(
    {"tt.splat", "tt.broadcast", "tt.expand_dims", "tt.reshape", "tt.trans", "ttg.convert_layout"}
)
_MONOTONE = frozenset(
    f"arith.{name}"
    for name in ("addi", "subi", "muli", "minsi", "maxsi", "extsi", "slt", "sle", "sgt", "sge")
)
_ABSORBING = {"arith.andi": 0, "arith.ori": -1}


def formula_of(op: Operation) -> tuple[Sequence[SSAValue], Formula] | None:
    """The operands from which the op's one result follows, and how. None if it does not."""
    if op.name in EVALUATED:
        return op.operands, _arithmetic(op)
    if op.name in _PASSING:
        return op.operands, lambda value: None if type(value) is Cases else value
    match op:
        case arith.ConstantOp() if width(op.result.type):
            return _fixed(_between(*map(int, op.numbers)))
        case tt.MakeRangeOp():
            return _fixed(_between(op.start.value.data, op.end.value.data - 1))
        case arith.SelectOp():
            return op.operands, select
        case tt.MakeTensorDescOp():
            return _fixed(1)
        case amdg.UpdateTensorDescriptorOp():
            return [op.pred or op.desc], lambda value: value
        case _:
            return None


def each_case(formula: Formula, *operands: Value) -> Value:
    """Apply it to each thread's values, where those differ."""
    varying = [each for each in operands if type(each) is Cases]
    if not varying:
        return formula(*operands)
    if any(each.arrival is not varying[0].arrival for each in varying):
        return None
    count = len(varying[0].values)
    rows = list(zip(*(each.values if type(each) is Cases else [each] * count for each in operands)))
    results = {row: formula(*row) for row in set(rows)}
    distinct = set(results.values())
    if None in distinct or len(distinct) == 1:
        return None if None in distinct else distinct.pop()
    return Cases(tuple(map(results.__getitem__, rows)), varying[0].arrival)


def _fixed(value: Value) -> tuple[Sequence[SSAValue], Formula]:
    return (), lambda: value


def _between(*numbers: int) -> Value:
    low, high = min(numbers), max(numbers)
    return low if low == high else Interval(low, high)


def select(condition: Value, chosen: Value, other: Value) -> Value:
    if type(condition) is int:
        return chosen if condition else other
    if type(condition) is Cases:
        return each_case(select, condition, chosen, other)
    return chosen if chosen == other else None


def _arithmetic(op: Operation) -> Formula:
    compute, absorbing = evaluator(op), _ABSORBING.get(op.name)
    is_binary = len(op.operands) == 2
    name = f"arith.{op.keyword('predicate')}" if isinstance(op, arith.CmpIOp) else op.name

    def formula(left: Value, right: Value = 0) -> Value:
        if type(left) is int and type(right) is int:
            if (result := compute(left, right) if is_binary else compute(left)) is None:
                raise Undefined
            return result
        if absorbing is not None and absorbing in (left, right):
            return absorbing
        if left is None or right is None:
            return None
        if Cases in (type(left), type(right)):
            return each_case(formula, left, right)
        ends = ((x.low, x.high) if type(x) is Interval else (x,) for x in (left, right))
        return _between(*starmap(formula, product(*ends))) if name in _MONOTONE else None

    return formula
