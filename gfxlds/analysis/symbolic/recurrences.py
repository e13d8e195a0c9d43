"""What can be seen of a loop-carried value from its ops alone, before the loop is translated."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from xdsl.dialects import arith
from xdsl.ir import Operation, SSAValue

from gfxlds.analysis.ir import flow
from gfxlds.analysis.ir.integers import constant_of, width
from gfxlds.analysis.symbolic.inputs import WIDE_BITS
from gfxlds.analysis.symbolic.semantics import shape_of
from gfxlds.analysis.symbolic.terms import Term
from gfxlds.dialects import scf, tt
from gfxlds.dialects.arith import numbers_of

_KEEP_NATURAL = (
    *(arith.AddiOp, arith.MuliOp, arith.DivSIOp, arith.RemSIOp, arith.MinSIOp, arith.MaxSIOp),
    *(arith.AndIOp, arith.OrIOp, arith.XOrIOp, arith.ShRSIOp),
)
"""The ops whose result is not negative if no operand is, unless they overflow."""


def stays_natural(carried: SSAValue, loop: Operation, known: Mapping[SSAValue, Term]) -> bool:
    """Return whether a carried integer is never negative. `known` has the terms outside `loop`."""
    if width(carried.type) < WIDE_BITS or not isinstance(loop, scf.ForOp | scf.WhileOp):
        return False

    def is_inside(value: SSAValue) -> bool:
        return value.owner is not loop and loop.is_ancestor(value.owner)

    def operands_of(value: SSAValue) -> Sequence[SSAValue]:
        if not is_inside(value) or isinstance(value.owner, tt.CallOp):
            return ()
        if counted := flow.loop_counted_by(value):
            return [counted.lower_bound]
        return (
            value.owner.operands if isinstance(value.owner, _KEEP_NATURAL) else flow.sources(value)
        )

    def is_natural(leaf: SSAValue) -> bool:
        if not is_inside(leaf):
            return leaf in known and known[leaf].range.low >= 0
        number = constant_of(leaf)
        return isinstance(leaf.owner, arith.ExtUIOp) or (number is not None and number >= 0)

    values = flow.backward_slice([carried], operands_of)
    return all(is_natural(value) for value in values if not operands_of(value))


def moves_uniformly(carried: SSAValue) -> bool:
    """Return whether each iteration only adds one number to every element of a carried value."""
    _, *yielded = flow.sources(carried)
    if len(yielded) != 1:
        return False
    value: SSAValue | None = yielded[0]
    while value is not None and value is not carried:
        value = _before_uniform_step(value)
    return value is carried


def _before_uniform_step(value: SSAValue) -> SSAValue | None:
    op = value.owner
    if isinstance(op, tt.AddPtrOp | arith.AddiOp | arith.SubiOp) and _is_splat(op.operands[1]):
        return op.operands[0]
    if isinstance(op, arith.AddiOp) and _is_splat(op.lhs):
        return op.rhs
    sources = flow.sources(value)
    return sources[0] if len(sources) == 1 else None


def _is_splat(value: SSAValue) -> bool:
    op = value.owner
    if isinstance(op, arith.ConstantOp):
        return len(numbers_of(op)) == 1
    return not shape_of(value) or isinstance(op, tt.SplatOp)
