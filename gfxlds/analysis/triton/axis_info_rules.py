"""What is known of a tensor of pointers, integers or mask bits along each dimension, op by op."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from math import gcd
from typing import NamedTuple

from xdsl.dialects.builtin import DenseArrayBase, IntegerAttr, TensorType
from xdsl.ir import Attribute, Operation, SSAValue

from gfxlds.analysis.ir.integers import quotient, remainder, signed
from gfxlds.dialects.attributes import DenseAttr
from gfxlds.dialects.definition import Op
from gfxlds.dialects.types import PointerType, element_bits, element_of

_UNBOUNDED = 1 << 62


class Runs(NamedTuple):
    """One dimension, cut into aligned runs. Every field is a power of two."""

    rising: int = 1
    """The length of the runs in which values go up by one element."""
    divisor: int = 1
    """Of the first value of each such run; in bytes for a pointer."""
    flat: int = 1
    """The length of the runs in which values are equal."""

    @property
    def common_divisor(self) -> int:
        """Of every value."""
        return self.divisor if self.rising == 1 else 1


class Facts(NamedTuple):
    dims: tuple[Runs, ...]
    constant: int | None = None


def _shape(value: SSAValue) -> tuple[int, ...]:
    return (value.type.get_shape() if isinstance(value.type, TensorType) else ()) or (1,)


def power_dividing(number: int) -> int:
    return min(number & -number or _UNBOUNDED, _UNBOUNDED)


def _uniform(number: int, shape: Sequence[int]) -> Facts:
    return Facts(tuple([Runs(1, power_dividing(number), size) for size in shape]), number)


def _either(a: Runs, b: Runs, within: int = _UNBOUNDED) -> Runs:
    """What holds of a choice between the two, made once for each `within` elements."""
    rising = gcd(a.rising, b.rising, within)
    # A run that is cut shorter gains starts, which are only as aligned as the new length.
    cut = any(rising < each.rising < _UNBOUNDED for each in (a, b))
    return Runs(
        rising, gcd(a.divisor, b.divisor, rising if cut else 0), gcd(a.flat, b.flat, within)
    )


def merged(first: Facts, second: Facts) -> Facts:
    constant = first.constant if first.constant == second.constant else None
    return Facts(tuple(map(_either, first.dims, second.dims)), constant)


def _sum(a: Runs, b: Runs, size: int = 1, subtracts: bool = False) -> Runs:
    """`a + b`, where `a` counts in bytes and `b` in elements of `size`."""
    rising = max(gcd(a.rising, b.flat), 1 if subtracts else gcd(a.flat, b.rising))
    left = gcd(a.divisor, rising * size) if a.rising > rising else a.divisor
    right = gcd(b.divisor, rising) if b.rising > rising else b.divisor
    return Runs(rising, gcd(left, right * size), gcd(a.flat, b.flat))


def _aligned_run(rising: Runs, level: Runs, size: int) -> int:
    """The runs of one operand that never cross a multiple of the other, if that is the same all
    along the dimension."""
    return gcd(rising.rising, rising.divisor, level.divisor) if level.flat >= size else 1


def _unwrapped_run(rising: Runs, level: Runs, size: int) -> int:
    """For a quotient or remainder, Triton also wants the dividend to rise all the way."""
    return _aligned_run(rising, level, size) if rising.rising >= size else 1


def _product(a: Runs, b: Runs) -> Runs:
    return Runs(1, min(a.common_divisor * b.common_divisor, _UNBOUNDED), gcd(a.flat, b.flat))


def _quotient(a: Runs, b: Runs, size: int, by: int | None) -> Runs:
    exact = abs(by) if by and abs(by) == power_dividing(by) else _UNBOUNDED
    flat = max(gcd(a.flat, b.flat), _unwrapped_run(a, b, size))
    return Runs(1, max(a.common_divisor // exact, 1), flat)


def _remainder(a: Runs, b: Runs, size: int, by: int | None) -> Runs:
    rising = _unwrapped_run(a, b, size)
    divisor = gcd(a.divisor if rising > 1 else a.common_divisor, b.common_divisor)
    return Runs(rising, divisor, gcd(a.flat, b.flat))


def _shifted_left(a: Runs, b: Runs, size: int, by: int | None) -> Runs:
    return _product(a, Runs(1, 1 << (by or 0) % 63, b.flat))


def _shifted_right(a: Runs, b: Runs, size: int, by: int | None) -> Runs:
    return Runs(1, 1 if by is None else max(a.common_divisor >> by % 64, 1), gcd(a.flat, b.flat))


class _Operator(NamedTuple):
    fold: Callable[[int, int], int]
    rule: Callable[[Runs, Runs, int, int | None], Runs]
    """Of each side's runs, the dimension's size, and the right side if it is a constant."""
    identity: int | None = None


def _bitwise(a: Runs, b: Runs, size: int, by: int | None) -> Runs:
    return Runs(flat=gcd(a.flat, b.flat))


_OPERATORS = {
    f"arith.{name}": each
    for names, each in {
        "addi": _Operator(operator.add, lambda a, b, *_: _sum(a, b)),
        "subi": _Operator(operator.sub, lambda a, b, *_: _sum(a, b, subtracts=True)),
        "muli": _Operator(operator.mul, lambda a, b, *_: _product(a, b), 1),
        "divsi divui": _Operator(lambda a, b: b and quotient(a, b), _quotient, 1),
        "remsi remui": _Operator(lambda a, b: b and remainder(a, b), _remainder),
        "shli": _Operator(lambda a, b: a << b % 64, _shifted_left, 0),
        "shrsi shrui": _Operator(lambda a, b: a >> b % 64, _shifted_right, 0),
        "andi": _Operator(operator.and_, _bitwise),
        "ori": _Operator(operator.or_, _bitwise),
        "xori": _Operator(operator.xor, _bitwise),
        "maxsi maxui": _Operator(max, lambda a, b, *_: _either(a, b)),
        "minsi minui": _Operator(min, lambda a, b, *_: _either(a, b)),
    }.items()
    for name in names.split()
}


def _arithmetic(op: Operation, left: Facts, right: Facts) -> Facts:
    kind, shape, by = _OPERATORS[op.name], _shape(op.results[0]), right.constant
    if left.constant is not None and by is not None:
        return _uniform(signed(kind.fold(left.constant, by), 64), shape)
    if by == 1 and kind.rule is _remainder:
        return _uniform(0, shape)
    if by is not None and by == kind.identity:
        return left
    if left.constant == 1 and op.name == "arith.muli":
        return right
    return Facts(tuple([kind.rule(*each, by) for each in zip(left.dims, right.dims, shape)]))


def _comparison(op: Op, left: Facts, right: Facts) -> Facts:
    """`x < n` and `x >= n` change only where x is a multiple of what divides n."""
    relation, shape = op.keyword("predicate")[-2:], _shape(op.results[0])
    if left.constant is not None and right.constant is not None:
        return _uniform(int(getattr(operator, relation)(left.constant, right.constant)), shape)
    dims: list[Runs] = []
    for a, b, size in zip(left.dims, right.dims, shape):
        steady = {"lt": (a, b), "ge": (a, b), "gt": (b, a), "le": (b, a)}.get(relation)
        aligned = _aligned_run(*steady, size) if steady else 1
        dims.append(Runs(flat=max(gcd(a.flat, b.flat), aligned)))
    return Facts(tuple(dims))


def _select(op: Operation, condition: Facts, chosen: Facts, other: Facts) -> Facts:
    if condition.constant is not None:
        return chosen if condition.constant else other
    if not isinstance(op.operands[0].type, TensorType):
        return merged(chosen, other)
    flats = [each.flat for each in condition.dims]
    return Facts(tuple(map(_either, chosen.dims, other.dims, flats)))


def _constant(op: Operation) -> Facts:
    literal = op.get_attr_or_prop("value")
    if isinstance(literal, DenseAttr) and len(literal.elements) == 1:
        literal = literal.elements.data[0]
    if isinstance(literal, IntegerAttr):
        return _uniform(literal.value.data, _shape(op.results[0]))
    return nothing_known(op.results[0])


def _numbers(op: Operation, name: str) -> Sequence[int]:
    return integers(op.get_attr_or_prop(name))


def integers(attribute: Attribute | None) -> Sequence[int]:
    if isinstance(attribute, DenseArrayBase):
        return [int(each) for each in attribute.get_values()]
    items = attribute.elements.data if isinstance(attribute, DenseAttr) else [attribute]
    return [each.value.data for each in items if isinstance(each, IntegerAttr)]


def _range(op: Operation) -> Facts:
    return Facts((Runs(_shape(op.results[0])[0], power_dividing(_numbers(op, "start")[0])),))


def _splat(op: Operation, source: Facts) -> Facts:
    dims = [Runs(1, source.dims[0].divisor, size) for size in _shape(op.results[0])]
    return Facts(tuple(dims), source.constant)


def _expand(op: Operation, source: Facts) -> Facts:
    axis, added = _numbers(op, "axis")[0], Runs(1, gcd(*(d.common_divisor for d in source.dims)))
    return Facts((*source.dims[:axis], added, *source.dims[axis:]), source.constant)


def _broadcast(op: Operation, source: Facts) -> Facts:
    sizes = zip(source.dims, _shape(op.operands[0]), _shape(op.results[0]))
    dims = [Runs(1, runs.divisor, new) if old == 1 else runs for runs, old, new in sizes]
    return Facts(tuple(dims), source.constant)


def _reshape(op: Operation, source: Facts) -> Facts:
    """Each new dimension is a slice of the element number's bits, as is each old one."""
    dims: list[Runs] = []
    step = 1
    for size in reversed(_shape(op.results[0])):
        old_step, runs = 1, Runs()
        for old_size, old in zip(_shape(op.operands[0])[::-1], source.dims[::-1]):
            if old_step <= step < old_step * old_size:
                skipped = step // old_step
                rising = min(old.rising, size) if skipped == 1 else 1
                divisor = old.divisor if rising == old.rising else gcd(old.divisor, rising)
                runs = Runs(rising, divisor, min(max(old.flat // skipped, 1), size))
            old_step *= old_size
        dims.insert(0, runs)
        step *= size
    return Facts(tuple(dims), source.constant)


def _load(op: Operation, pointers: Facts, *rest: Facts) -> Facts:
    alike = zip(pointers.dims, *(each.dims for each in rest))
    return Facts(tuple(Runs(flat=gcd(*(runs.flat for runs in dim))) for dim in alike))


def _add_pointer(op: Operation, base: Facts, offsets: Facts) -> Facts:
    size = pointee_bytes(op.operands[0])
    return Facts(tuple([_sum(a, b, size) for a, b in zip(base.dims, offsets.dims)]))


def _bitcast(op: Operation, source: Facts) -> Facts:
    if pointee_bytes(op.operands[0]) == pointee_bytes(op.results[0]):
        return source
    return Facts(tuple(Runs(1, runs.common_divisor, runs.flat) for runs in source.dims))


def pointee_bytes(value: SSAValue) -> int:
    pointer = element_of(value.type)
    return (
        max(element_bits(pointer.pointee_type) // 8, 1) if isinstance(pointer, PointerType) else 1
    )


RULES: dict[str, Callable[..., Facts]] = {
    **dict.fromkeys(_OPERATORS, _arithmetic),
    **dict.fromkeys(
        ("arith.extsi", "arith.extui", "arith.trunci", "ttg.convert_layout"), lambda _, same: same
    ),
    "arith.constant": _constant,
    "arith.cmpi": _comparison,
    "arith.select": _select,
    "tt.make_range": _range,
    "tt.splat": _splat,
    "tt.expand_dims": _expand,
    "tt.broadcast": _broadcast,
    "tt.reshape": _reshape,
    "tt.trans": lambda op, source: Facts(tuple(source.dims[d] for d in _numbers(op, "order"))),
    "tt.addptr": _add_pointer,
    "tt.bitcast": _bitcast,
    "tt.load": _load,
    "ub.poison": lambda op: Facts((Runs(*[_UNBOUNDED] * 3),) * len(_shape(op.results[0]))),
}


def nothing_known(value: SSAValue) -> Facts:
    return Facts((Runs(),) * len(_shape(value)))
