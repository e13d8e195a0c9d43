"""Carries a condition on an element of an op's result back to the elements of an operand."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from xdsl.ir import OpResult

from gfxlds.analysis.symbolic import terms
from gfxlds.analysis.symbolic.ranges import Range
from gfxlds.analysis.symbolic.semantics import at_position, coordinates, reshaped, shape_of
from gfxlds.analysis.symbolic.terms import Role, Symbol, Term, constant
from gfxlds.dialects import amdg, tt
from gfxlds.dialects.common import OpaqueOp

_SHUFFLING = (tt.CatOp, tt.GatherOp, tt.HistogramOp, amdg.ConcatOp, OpaqueOp)
"""The ops in which any element of an operand is taken to reach any element of the result."""


class Hider:
    """Quantifies symbols existentially, by renaming them: "column c" becomes "some column".

    The same key gives the same symbol, so that the conditions of two iterations can be compared.
    """

    def __init__(self) -> None:
        self._symbols: dict[Hashable, Symbol] = {}

    def hide(self, condition: Term, symbols: Iterable[Term], key: Hashable) -> Term:
        """Return the condition that `condition` holds for some values of `symbols`."""
        replacements: dict[Symbol, Term] = {}
        for symbol in symbols:
            if isinstance(symbol, Symbol) and symbol in condition.symbols:
                fresh = Symbol(Role.VARIABLE, symbol.name, symbol.range)
                hidden = self._symbols.setdefault((key, symbol), fresh)
                replacements |= {symbol: hidden, hidden: fresh}
        return terms.substitute(condition, replacements)


class Origin(NamedTuple):
    """The condition under which an element of an operand reaches a wanted element."""

    condition: Term
    is_exact: bool = True


def origin_of(result: OpResult, index: int, wanted: Term, hider: Hider) -> Origin:
    """Return which elements of the operand `index` reach those of `result` that meet `wanted`."""
    op = result.op
    own = coordinates(op.operands[index])
    position = _position_in(result, index, own)
    if position is None:
        return Origin(hider.hide(wanted, coordinates(result), op), is_exact=False)
    guard = _guard(result, own, position)
    condition = terms.conjunction(at_position(wanted, result, position), guard)
    free = (symbol for symbol in condition.symbols - set(own) if symbol.role is Role.COORDINATE)
    return Origin(hider.hide(condition, sorted(free, key=terms.serial_of), op))


def _position_in(result: OpResult, index: int, own: list[Term]) -> Sequence[Term] | None:
    """Return the positions in `result` that an operand's element at `own` reaches, if known.

    An element that reaches several has free coordinates in its position.
    """
    op, operand = result.op, result.op.operands[index]
    old, new = list(shape_of(operand)), shape_of(result)
    match op:
        case tt.ExpandDimsOp():
            return reshaped(own, old, new)
        case tt.ReshapeOp():
            return None if op.allow_reorder else reshaped(own, old, new)
        case tt.TransOp():
            return [own[axis] for axis in op.order.get_values()]
        case tt.ReduceOp():
            return [at for axis, at in enumerate(own) if axis != op.axis.value.data]
        case tt.JoinOp():
            return [*own, constant(index)]
        case tt.SplitOp():
            return own[:-1]
        case amdg.ExtractSliceOp():
            return [at - start for at, start in zip(own, op.static_offsets.get_values())]
        case tt.ScanOp():
            return _spread(own, old, new, along=op.axis.value.data)
        case tt.DotOp() | tt.DotScaledOp() if index != 2:
            # Both scales have K as their last axis, as the left factor has.
            is_right_scale = (
                isinstance(op, tt.DotScaledOp) and op.b_scale and index == len(op.operands) - 1
            )
            if is_right_scale:
                own, old = [*own[:-2], own[-1], own[-2]], [*old[:-2], old[-1], old[-2]]
            return _spread(
                own, old, new, along=len(new) - (2 if index == 1 or is_right_scale else 1)
            )
        case _ if isinstance(op, _SHUFFLING):
            return None
        case _ if not old:
            return free_position(new)
        case _:
            return _spread(own, old, new) if new else []


def _spread(
    own: Sequence[Term], old: Sequence[int], new: Sequence[int], along: int | None = None
) -> list[Term] | None:
    """Return the positions that an element covers when its tensor grows, as in a broadcast.

    It covers all of the axis `along`.
    """
    if len(old) != len(new):
        return None
    position: list[Term] = []
    for axis, (at, before, after) in enumerate(zip(own, old, new)):
        if axis == along:
            position.append(_free(axis, after))
        elif after >= before:
            position.append(at * (after // before) + _free(axis, after // before))
        else:
            position.append(terms.divide(at, before // after))
    return position


def free_position(shape: Sequence[int]) -> list[Term]:
    """Return coordinates that stand for any position in a shape."""
    return [_free(axis, size) for axis, size in enumerate(shape)]


def _free(axis: int, size: int) -> Term:
    return terms.coordinate(f"free {axis}", size)


def _guard(result: OpResult, own: Sequence[Term], position: Sequence[Term]) -> Term:
    """Return the condition under which an operand's element at `own` does reach `position`."""
    match op := result.op:
        case tt.SplitOp():
            return terms.equal(own[-1], result.index)
        case amdg.ExtractSliceOp():
            return is_inside(position, shape_of(result))
        case tt.ScanOp():
            distance = position[op.axis.value.data] - own[op.axis.value.data]
            return terms.at_least(-distance if op.reverse.value.data else distance, 0)
        case _:
            return constant(1)


def is_inside(position: Sequence[Term], shape: Sequence[int]) -> Term:
    bounds = (terms.within(at, Range(0, size - 1)) for at, size in zip(position, shape))
    return terms.conjunction(*bounds)
