"""Triton's AxisInfoAnalysis: the contiguity, divisibility and constancy of a tensor's values.

Triton makes an async copy as wide as it can prove safe, so predicting it takes the same proofs.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from math import gcd
from typing import NamedTuple

from xdsl.dialects import arith
from xdsl.dialects.builtin import TensorType
from xdsl.ir import BlockArgument, Operation, OpResult, SSAValue

from gfxlds.analysis.ir import flow, integers
from gfxlds.analysis.triton.attributes import integers_in
from gfxlds.dialects import tt, ttg
from gfxlds.dialects.arith import predicate_of
from gfxlds.dialects.common import tensor_layout
from gfxlds.dialects.definition import class_of
from gfxlds.dialects.intrinsics import PoisonOp
from gfxlds.dialects.types import PointerType, element_bits, element_of
from gfxlds.layout import gf2

_UNBOUNDED = 1 << 62
_HINTS = ("tt.contiguity", "tt.divisibility", "tt.constancy")


class AxisInfo(NamedTuple):
    """What is known of a tensor's values along one axis. Every field is a power of two."""

    contiguity: int = 1
    """The length of the aligned groups of consecutive values, such as 4 for 8, 9, 10, 11.

    Pointers are consecutive if they point to adjacent elements.
    """
    divisibility: int = 1
    """A divisor of the first value of each contiguous run. For a pointer it is in bytes."""
    constancy: int = 1
    """The length of the aligned runs in which values are equal."""

    @property
    def common_divisor(self) -> int:
        """A divisor of every value along the axis."""
        return self.divisibility if self.contiguity == 1 else 1


class ValueInfo(NamedTuple):
    """The `AxisInfo` of each axis of a value. A scalar has one axis."""

    axes: tuple[AxisInfo, ...]
    constant: int | None = None
    """The value of every element, if that is one known integer."""

    def join(self, other: ValueInfo) -> ValueInfo:
        """Return what holds of a value that may be either this one or `other`."""
        constant = self.constant if self.constant == other.constant else None
        return ValueInfo(tuple(map(_join_axes, self.axes, other.axes)), constant)


class AxisInfoAnalysis:
    """Computes the `ValueInfo` of values on demand, and remembers it."""

    def __init__(self) -> None:
        self._known: dict[SSAValue, ValueInfo] = {}

    def vector_size(
        self, pointers: SSAValue, mask: SSAValue | None, base: SSAValue | None = None
    ) -> int:
        """Return how many elements a lane can move in one aligned, vectorised global access.

        The vector runs along the dimension in which the lane's first registers advance, and `mask`
        must be constant across it. If `base` is given, `pointers` holds offsets from it, in
        elements.
        """
        bases = [basis for basis in tensor_layout(pointers.type).bases("register") if any(basis)]
        if not bases:
            return 1
        dim = next(dim for dim, step in enumerate(bases[0]) if step)
        per_lane = 1 << gf2.consecutive_bits([basis[dim] for basis in bases])
        axis = self.info_of(pointers).axes[dim]
        limits = [per_lane, axis.contiguity, axis.divisibility // _pointee_bytes(pointers)]
        if base is not None:
            limits.append(self.info_of(base).axes[0].divisibility // _pointee_bytes(base))
        if mask is not None:
            limits.append(self.info_of(mask).axes[dim].constancy)
        return max(min(limits), 1)

    def info_of(self, wanted: SSAValue) -> ValueInfo:
        """Return what is known of a value, iterating to a fixed point around loops."""
        inputs = self._unsolved_inputs(wanted)
        stale = set(inputs)
        while stale:
            changed: set[SSAValue] = set()
            for value, sources in inputs.items():
                if value in stale or not changed.isdisjoint(sources):
                    old, new = self._known.get(value), self._derive(value, sources)
                    if old is not None:
                        new = old.join(new)  # Facts only weaken, so the iteration ends.
                    if new != old:
                        self._known[value] = new
                        changed.add(value)
            stale = {v for v, sources in inputs.items() if _is_join(v) and changed & set(sources)}
        return self._known[wanted]

    def _unsolved_inputs(self, wanted: SSAValue) -> dict[SSAValue, Sequence[SSAValue]]:
        """Map `wanted`, and each value it needs that is not yet analysed, to that value's inputs.

        Each key comes after its inputs, except that a control-flow merge need only come after its
        first input.
        """
        ordered: dict[SSAValue, Sequence[SSAValue]] = {}
        entered: dict[SSAValue, Sequence[SSAValue]] = {}
        stack, deferred = [wanted], list[SSAValue]()
        while stack or deferred:
            if not stack:
                stack.append(deferred.pop())
            value = stack[-1]
            if value in self._known or value in ordered:
                stack.pop()
            elif value in entered:
                ordered[stack.pop()] = entered[value]
            else:
                entered[value] = sources = _inputs_of(value)
                needed_now = sources[:1] if _is_join(value) else sources
                deferred += sources[len(needed_now) :]
                stack += [source for source in needed_now if source not in entered]
        return ordered

    def _derive(self, value: SSAValue, sources: Sequence[SSAValue]) -> ValueInfo:
        if _is_join(value):
            known = [self._known[source] for source in sources if source in self._known]
            return _with_hints(value, reduce(ValueInfo.join, known) if known else _unknown(value))
        inputs = [self._known.get(source) or _unknown(source) for source in sources]
        if isinstance(value, OpResult):
            return _with_hints(value, _VISITORS[class_of(value.op)](value.op, *inputs))
        lower_bound, step = (info.axes[0].divisibility for info in inputs)
        return ValueInfo((AxisInfo(divisibility=gcd(lower_bound, step)),))


def _is_join(value: SSAValue) -> bool:
    """Return whether a value's axis info is just the join of its incoming values' info.

    This is so unless it is an induction variable or the result of an op in `_VISITORS`.
    """
    if isinstance(value, OpResult):
        return class_of(value.op) not in _VISITORS
    return flow.loop_counted_by(value) is None


def _inputs_of(value: SSAValue) -> Sequence[SSAValue]:
    if isinstance(value, OpResult) and not _is_join(value):
        return tuple(value.op.operands)
    if loop := flow.loop_counted_by(value):
        return loop.lower_bound, loop.step
    return flow.sources(value)


def _with_hints(value: SSAValue, info: ValueInfo) -> ValueInfo:
    """Return `info`, overruled by the hints that the user or the launcher has put on `value`."""
    attributes = value.op.attributes if isinstance(value, OpResult) else {}
    if isinstance(value, BlockArgument) and flow.is_function_argument(value):
        function = value.block.parent_op()
        if isinstance(function, tt.FuncOp) and function.arg_attrs:
            attributes = function.arg_attrs.data[value.index].data
    if not attributes:
        return info
    rank, fields = len(info.axes), list(zip(*info.axes))
    for index, name in enumerate(_HINTS):
        hint = tuple(map(_power_dividing, integers_in(attributes.get(name))))
        if len(hint) in (1, rank):
            fields[index] = hint * (rank // len(hint))
    return ValueInfo(tuple(map(AxisInfo, *fields)), info.constant)


def _shape(value: SSAValue) -> tuple[int, ...]:
    return (value.type.get_shape() if isinstance(value.type, TensorType) else ()) or (1,)


def _pointee_bytes(value: SSAValue) -> int:
    pointer = element_of(value.type)
    if not isinstance(pointer, PointerType):
        return 1
    return max(element_bits(pointer.pointee_type) // 8, 1)


def _power_dividing(number: int) -> int:
    return min(number & -number or _UNBOUNDED, _UNBOUNDED)


def _unknown(value: SSAValue) -> ValueInfo:
    return ValueInfo((AxisInfo(),) * len(_shape(value)))


def _all_equal_to(number: int, shape: Sequence[int]) -> ValueInfo:
    return ValueInfo(tuple([AxisInfo(1, _power_dividing(number), size) for size in shape]), number)


def _join_axes(a: AxisInfo, b: AxisInfo, run: int = _UNBOUNDED) -> AxisInfo:
    """Return the `AxisInfo` of a value that takes its elements from either `a` or `b`.

    The choice is the same throughout each aligned group of `run` elements.
    """
    contiguity = gcd(a.contiguity, b.contiguity, run)
    divisibility = gcd(a.divisibility, b.divisibility)
    if any(contiguity < side.contiguity < _UNBOUNDED for side in (a, b)):
        # A run that is cut shorter gains starts, which are only as aligned as the new length.
        divisibility = gcd(divisibility, contiguity)
    return AxisInfo(contiguity, divisibility, gcd(a.constancy, b.constancy, run))


def _sum(a: AxisInfo, b: AxisInfo, scale: int = 1, subtracts: bool = False) -> AxisInfo:
    """Return the `AxisInfo` of `a + b * scale`, or of `a - b` if `subtracts` is set."""
    contiguity = gcd(a.contiguity, b.constancy)
    if not subtracts:
        contiguity = max(contiguity, gcd(a.constancy, b.contiguity))
    left = gcd(a.divisibility, contiguity * scale) if a.contiguity > contiguity else a.divisibility
    right = gcd(b.divisibility, contiguity) if b.contiguity > contiguity else b.divisibility
    return AxisInfo(contiguity, gcd(left, right * scale), gcd(a.constancy, b.constancy))


def _run_between_multiples(a: AxisInfo, b: AxisInfo, size: int) -> int:
    """Return how many consecutive elements of `a` are sure to cross no multiple of `b`.

    Return 1 unless `b` is constant along the whole axis.
    """
    return gcd(a.contiguity, a.divisibility, b.divisibility) if b.constancy >= size else 1


def _run_of_one_quotient(a: AxisInfo, b: AxisInfo, size: int) -> int:
    """Return how many consecutive elements are sure to have the same quotient `a / b`.

    Return 1 unless `a` is contiguous and `b` is constant along the whole axis.
    """
    return _run_between_multiples(a, b, size) if a.contiguity >= size else 1


def _product(a: AxisInfo, b: AxisInfo, *_: object) -> AxisInfo:
    divisibility = min(a.common_divisor * b.common_divisor, _UNBOUNDED)
    return AxisInfo(1, divisibility, gcd(a.constancy, b.constancy))


def _quotient(a: AxisInfo, b: AxisInfo, size: int, by: int | None) -> AxisInfo:
    power = abs(by) if by and abs(by) == _power_dividing(by) else _UNBOUNDED
    constancy = max(gcd(a.constancy, b.constancy), _run_of_one_quotient(a, b, size))
    return AxisInfo(1, max(a.common_divisor // power, 1), constancy)


def _remainder(a: AxisInfo, b: AxisInfo, size: int, by: int | None) -> AxisInfo:
    contiguity = _run_of_one_quotient(a, b, size)
    divisibility = gcd(a.divisibility if contiguity > 1 else a.common_divisor, b.common_divisor)
    return AxisInfo(contiguity, divisibility, gcd(a.constancy, b.constancy))


def _shift_left(a: AxisInfo, b: AxisInfo, size: int, by: int | None) -> AxisInfo:
    return _product(a, AxisInfo(1, 1 << (by or 0) % 63, b.constancy))


def _shift_right(a: AxisInfo, b: AxisInfo, size: int, by: int | None) -> AxisInfo:
    divisibility = 1 if by is None else max(a.common_divisor >> by % 64, 1)
    return AxisInfo(1, divisibility, gcd(a.constancy, b.constancy))


def _bitwise(a: AxisInfo, b: AxisInfo, *_: object) -> AxisInfo:
    return AxisInfo(constancy=gcd(a.constancy, b.constancy))


_OPERATORS: dict[type[Operation], Callable[[AxisInfo, AxisInfo, int, int | None], AxisInfo]] = {
    arith.AddiOp: lambda a, b, *_: _sum(a, b),
    arith.SubiOp: lambda a, b, *_: _sum(a, b, subtracts=True),
    arith.MuliOp: _product,
    arith.ShLIOp: _shift_left,
    **dict.fromkeys((arith.ShRSIOp, arith.ShRUIOp), _shift_right),
    **dict.fromkeys((arith.DivSIOp, arith.DivUIOp), _quotient),
    **dict.fromkeys((arith.RemSIOp, arith.RemUIOp), _remainder),
    **dict.fromkeys((arith.AndIOp, arith.OrIOp, arith.XOrIOp), _bitwise),
    **dict.fromkeys(
        (arith.MaxSIOp, arith.MaxUIOp, arith.MinSIOp, arith.MinUIOp),
        lambda a, b, *_: _join_axes(a, b),
    ),
}
"""For each binary op, the function that derives its result's `AxisInfo` along one axis.

It takes the `AxisInfo` of both operands, the size of the axis, and the right operand's value if
that is constant.
"""
_RIGHT_IDENTITY: dict[object, int] = {_product: 1, _quotient: 1, _shift_left: 0, _shift_right: 0}


def _binary(op: Operation, left: ValueInfo, right: ValueInfo) -> ValueInfo:
    rule, shape, by = _OPERATORS[class_of(op)], _shape(op.results[0]), right.constant
    if left.constant is not None and by is not None:
        folded = integers.evaluate(op, (left.constant, by))
        if folded is not None:
            is_boolean = integers.width(op.results[0].type) == 1
            return _all_equal_to(abs(folded) if is_boolean else folded, shape)
    if by == 1 and rule is _remainder:
        return _all_equal_to(0, shape)
    if by is not None and by == _RIGHT_IDENTITY.get(rule):
        return left
    if left.constant == 1 and rule is _product:
        return right
    axes = [rule(a, b, size, by) for a, b, size in zip(left.axes, right.axes, shape)]
    return ValueInfo(tuple(axes))


def _compare(op: arith.CmpiOp, left: ValueInfo, right: ValueInfo) -> ValueInfo:
    relation, shape = predicate_of(op)[-2:], _shape(op.result)
    if left.constant is not None and right.constant is not None:
        return _all_equal_to(int(getattr(operator, relation)(left.constant, right.constant)), shape)
    if relation in ("gt", "le"):
        left, right = right, left
    axes: list[AxisInfo] = []
    for a, b, size in zip(left.axes, right.axes, shape):
        # `x < n` and `x >= n` change only where x is a multiple of what divides n.
        run = 1 if relation in ("eq", "ne") else _run_between_multiples(a, b, size)
        axes.append(AxisInfo(constancy=max(gcd(a.constancy, b.constancy), run)))
    return ValueInfo(tuple(axes))


def _select(
    op: arith.SelectOp, condition: ValueInfo, if_true: ValueInfo, if_false: ValueInfo
) -> ValueInfo:
    if condition.constant is not None:
        return if_true if condition.constant else if_false
    if not isinstance(op.cond.type, TensorType):
        return if_true.join(if_false)
    runs = [axis.constancy for axis in condition.axes]
    return ValueInfo(tuple(map(_join_axes, if_true.axes, if_false.axes, runs)))


def _constant(op: arith.ConstantOp) -> ValueInfo:
    numbers = integers_in(op.value)
    if len(numbers) != 1:
        return _unknown(op.result)
    return _all_equal_to(numbers[0], _shape(op.result))


def _make_range(op: tt.MakeRangeOp) -> ValueInfo:
    return ValueInfo((AxisInfo(_shape(op.result)[0], _power_dividing(op.start.value.data)),))


def _splat(op: tt.SplatOp, source: ValueInfo) -> ValueInfo:
    axes = [AxisInfo(1, source.axes[0].divisibility, size) for size in _shape(op.result)]
    return ValueInfo(tuple(axes), source.constant)


def _expand_dims(op: tt.ExpandDimsOp, source: ValueInfo) -> ValueInfo:
    axes = list(source.axes)
    divisibility = gcd(*(axis.common_divisor for axis in axes))
    axes.insert(op.axis.value.data, AxisInfo(1, divisibility))
    return ValueInfo(tuple(axes), source.constant)


def _broadcast(op: tt.BroadcastOp, source: ValueInfo) -> ValueInfo:
    sizes = zip(source.axes, _shape(op.src), _shape(op.result))
    axes = [AxisInfo(1, axis.divisibility, new) if old == 1 else axis for axis, old, new in sizes]
    return ValueInfo(tuple(axes), source.constant)


def _reshape(op: tt.ReshapeOp, source: ValueInfo) -> ValueInfo:
    # Each axis, old or new, is a slice of the bits of an element's row-major index.
    axes: list[AxisInfo] = []
    stride = 1
    for size in reversed(_shape(op.result)):
        old_stride, axis = 1, AxisInfo()
        for old_size, old in zip(_shape(op.src)[::-1], source.axes[::-1]):
            if old_stride <= stride < old_stride * old_size:
                step = stride // old_stride
                contiguity = min(old.contiguity, size) if step == 1 else 1
                divisibility = old.divisibility
                if contiguity != old.contiguity:
                    divisibility = gcd(divisibility, contiguity)
                axis = AxisInfo(contiguity, divisibility, min(max(old.constancy // step, 1), size))
            old_stride *= old_size
        axes.insert(0, axis)
        stride *= size
    return ValueInfo(tuple(axes), source.constant)


def _transpose(op: tt.TransOp, source: ValueInfo) -> ValueInfo:
    return ValueInfo(tuple(source.axes[dim] for dim in op.order.get_values()))


def _load(op: tt.LoadOp, *operands: ValueInfo) -> ValueInfo:
    by_dim = zip(*(operand.axes for operand in operands))
    return ValueInfo(tuple(AxisInfo(constancy=gcd(*(a.constancy for a in dim))) for dim in by_dim))


def _add_pointer(op: tt.AddPtrOp, base: ValueInfo, offsets: ValueInfo) -> ValueInfo:
    scale = _pointee_bytes(op.result)
    return ValueInfo(tuple([_sum(a, b, scale) for a, b in zip(base.axes, offsets.axes)]))


def _bitcast(op: tt.BitcastOp, source: ValueInfo) -> ValueInfo:
    if _pointee_bytes(op.src) == _pointee_bytes(op.result):
        return source
    return ValueInfo(tuple(AxisInfo(1, a.common_divisor, a.constancy) for a in source.axes))


def _poison(op: PoisonOp) -> ValueInfo:
    return ValueInfo((AxisInfo(_UNBOUNDED, _UNBOUNDED, _UNBOUNDED),) * len(_shape(op.result)))


_VISITORS: dict[type[Operation], Callable[..., ValueInfo]] = {
    **dict.fromkeys(_OPERATORS, _binary),
    **dict.fromkeys(
        (arith.ExtSIOp, arith.ExtUIOp, arith.TruncIOp, ttg.ConvertLayoutOp),
        lambda _, source: source,
    ),
    arith.ConstantOp: _constant,
    arith.CmpiOp: _compare,
    arith.SelectOp: _select,
    tt.MakeRangeOp: _make_range,
    tt.SplatOp: _splat,
    tt.ExpandDimsOp: _expand_dims,
    tt.BroadcastOp: _broadcast,
    tt.ReshapeOp: _reshape,
    tt.TransOp: _transpose,
    tt.AddPtrOp: _add_pointer,
    tt.BitcastOp: _bitcast,
    tt.LoadOp: _load,
    PoisonOp: _poison,
}
"""For each op class, the function that derives its result's info from that of its operands."""
