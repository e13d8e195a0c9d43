"""What is known of a tensor of pointers, integers or mask bits along each dimension.

Triton makes an async copy as wide as it can prove safe, so predicting it takes the same proofs.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import gcd
from typing import NamedTuple

from xdsl.dialects.builtin import DenseArrayBase, IntegerAttr, TensorType
from xdsl.ir import Attribute, BlockArgument, Operation, OpResult, SSAValue

from gfxlds.analysis import flow
from gfxlds.dialects import tt
from gfxlds.dialects.attributes import DenseAttr
from gfxlds.dialects.common import element_bits, tensor_layout
from gfxlds.dialects.definition import Op
from gfxlds.dialects.types import PointerType, element_of
from gfxlds.transfer.tdm import consecutive_bits

_UNBOUNDED = 1 << 62
_HINTS = ("tt.contiguity", "tt.divisibility", "tt.constancy")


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


def _divisor(number: int) -> int:
    return min(number & -number or _UNBOUNDED, _UNBOUNDED)


def _uniform(number: int, shape: Sequence[int]) -> Facts:
    return Facts(tuple([Runs(1, _divisor(number), size) for size in shape]), number)


def _either(a: Runs, b: Runs, within: int = _UNBOUNDED) -> Runs:
    """What holds of a choice between the two, made once for each `within` elements."""
    rising = gcd(a.rising, b.rising, within)
    # A run that is cut shorter gains starts, which are only as aligned as the new length.
    cut = any(rising < each.rising < _UNBOUNDED for each in (a, b))
    return Runs(
        rising, gcd(a.divisor, b.divisor, rising if cut else 0), gcd(a.flat, b.flat, within)
    )


def _merge(first: Facts, second: Facts) -> Facts:
    constant = first.constant if first.constant == second.constant else None
    return Facts(tuple(map(_either, first.dims, second.dims)), constant)


def _sum(a: Runs, b: Runs, size: int = 1, subtracts: bool = False) -> Runs:
    """`a + b`, where `a` counts in bytes and `b` in elements of `size`."""
    rising = max(gcd(a.rising, b.flat), 1 if subtracts else gcd(a.flat, b.rising))
    left = gcd(a.divisor, rising * size) if a.rising > rising else a.divisor
    right = gcd(b.divisor, rising) if b.rising > rising else b.divisor
    return Runs(rising, gcd(left, right * size), gcd(a.flat, b.flat))


def _aligned_run(rising: Runs, level: Runs) -> int:
    """The runs of one operand that never cross a multiple of the other, while that stands still."""
    return gcd(rising.rising, rising.divisor, level.divisor, level.flat)


def _product(a: Runs, b: Runs) -> Runs:
    return Runs(1, min(a.common_divisor * b.common_divisor, _UNBOUNDED), gcd(a.flat, b.flat))


def _binary(name: str, left: Facts, right: Facts) -> Facts:
    by, pairs = right.constant, list(zip(left.dims, right.dims))
    if name in ("shli", "shrsi", "shrui") and by is not None and 0 <= by < 63:
        if name == "shli":
            return _binary("muli", left, _uniform(1 << by, [r.flat for r in right.dims]))
        dims = [Runs(1, max(a.common_divisor >> by, 1), gcd(a.flat, b.flat)) for a, b in pairs]
        return Facts(tuple(dims)) if by else left
    if by == 1 and name in ("muli", "divsi", "divui"):
        return left
    match name:
        case "addi" | "subi":
            dims = [_sum(a, b, subtracts=name == "subi") for a, b in pairs]
        case "muli" if left.constant == 1:
            return right
        case "muli":
            dims = [_product(a, b) for a, b in pairs]
        case "divsi" | "divui":
            exact = abs(by) if by and abs(by) == _divisor(by) else _UNBOUNDED
            flats = [max(gcd(a.flat, b.flat), _aligned_run(a, b)) for a, b in pairs]
            dims = [Runs(1, max(a.common_divisor // exact, 1), f) for a, f in zip(left.dims, flats)]
        case "remsi" | "remui":
            dims = [
                Runs(_aligned_run(a, b), gcd(a.divisor, b.common_divisor), gcd(a.flat, b.flat))
                for a, b in pairs
            ]
        case "maxsi" | "maxui" | "minsi" | "minui":
            dims = [_either(a, b) for a, b in pairs]
        case _:
            dims = [Runs(flat=gcd(a.flat, b.flat)) for a, b in pairs]
    return Facts(tuple(dims))


_FOLDS: dict[str, Callable[[int, int], int]] = {
    "addi": int.__add__,
    "subi": int.__sub__,
    "muli": int.__mul__,
    "andi": int.__and__,
    "ori": int.__or__,
    "xori": int.__xor__,
}


def _arithmetic(op: Operation, left: Facts, right: Facts) -> Facts:
    name = op.name.removeprefix("arith.")
    if name in _FOLDS and left.constant is not None and right.constant is not None:
        return _uniform(_FOLDS[name](left.constant, right.constant) % 2**64, _shape(op.results[0]))
    return _binary(name, left, right)


def _comparison(op: Operation, left: Facts, right: Facts) -> Facts:
    """`x < n` and `x >= n` change only where x is a multiple of what divides n."""
    ordering = op.keyword("predicate")[1:] if isinstance(op, Op) else ""
    dims: list[Runs] = []
    for a, b in zip(left.dims, right.dims):
        steady = {"lt": (a, b), "ge": (a, b), "gt": (b, a), "le": (b, a)}.get(ordering)
        dims.append(Runs(flat=max(gcd(a.flat, b.flat), _aligned_run(*steady) if steady else 1)))
    return Facts(tuple(dims))


def _select(op: Operation, condition: Facts, chosen: Facts, other: Facts) -> Facts:
    if condition.constant is not None:
        return chosen if condition.constant else other
    if not isinstance(op.operands[0].type, TensorType):
        return _merge(chosen, other)
    flats = [each.flat for each in condition.dims]
    return Facts(tuple(map(_either, chosen.dims, other.dims, flats)))


def _constant(op: Operation) -> Facts:
    literal = op.get_attr_or_prop("value")
    if isinstance(literal, DenseAttr) and len(literal.elements) == 1:
        literal = literal.elements.data[0]
    if isinstance(literal, IntegerAttr):
        return _uniform(literal.value.data, _shape(op.results[0]))
    return _nothing(op.results[0])


def _numbers(op: Operation, name: str) -> Sequence[int]:
    return _integers(op.get_attr_or_prop(name))


def _integers(attribute: Attribute | None) -> Sequence[int]:
    if isinstance(attribute, DenseArrayBase):
        return [int(each) for each in attribute.get_values()]
    items = attribute.elements.data if isinstance(attribute, DenseAttr) else [attribute]
    return [each.value.data for each in items if isinstance(each, IntegerAttr)]


def _range(op: Operation) -> Facts:
    return Facts((Runs(_shape(op.results[0])[0], _divisor(_numbers(op, "start")[0])),))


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
    size = _pointee_bytes(op.operands[0])
    return Facts(tuple([_sum(a, b, size) for a, b in zip(base.dims, offsets.dims)]))


def _bitcast(op: Operation, source: Facts) -> Facts:
    if _pointee_bytes(op.operands[0]) == _pointee_bytes(op.results[0]):
        return source
    return Facts(tuple(Runs(1, runs.common_divisor, runs.flat) for runs in source.dims))


def _pointee_bytes(value: SSAValue) -> int:
    pointer = element_of(value.type)
    return (
        max(element_bits(pointer.pointee_type) // 8, 1) if isinstance(pointer, PointerType) else 1
    )


_BINARY = (
    "addi subi muli divsi divui remsi remui andi ori xori shli shrsi shrui maxsi maxui minsi minui"
)
_RULES: dict[str, Callable[..., Facts]] = {
    **{f"arith.{name}": _arithmetic for name in _BINARY.split()},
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


def _nothing(value: SSAValue) -> Facts:
    return Facts((Runs(),) * len(_shape(value)))


def _with_hints(value: SSAValue, facts: Facts) -> Facts:
    """What the user or the launcher has promised overrules what can be proved."""
    attributes = value.op.attributes if isinstance(value, OpResult) else {}
    if isinstance(value, BlockArgument) and flow.is_function_argument(value):
        function = value.block.parent_op()
        if isinstance(function, tt.FuncOp) and function.arg_attrs:
            attributes = function.arg_attrs.data[value.index].data
    if not attributes:
        return facts
    fields = list(zip(*facts.dims))
    for index, name in enumerate(_HINTS):
        promised = [_divisor(each) for each in _integers(attributes.get(name))]
        if len(promised) in (1, len(facts.dims)):
            fields[index] = tuple(promised * (len(facts.dims) // len(promised)))
    return Facts(tuple(map(Runs, *fields)), facts.constant)


def _is_induction_variable(value: SSAValue) -> bool:
    loop = value.block.parent_op() if isinstance(value, BlockArgument) else None
    return loop is not None and loop.name == "scf.for" and value is loop.regions[0].block.args[0]


class Contiguity:
    """Facts on demand. A loop's values start from its entry and are weakened until they hold."""

    def __init__(self) -> None:
        self._known: dict[SSAValue, Facts] = {}

    def run_elements(self, pointers: SSAValue, mask: SSAValue | None) -> int:
        """How many of a lane's first elements one aligned access can serve."""
        bases = [basis for basis in tensor_layout(pointers.type).bases("register") if any(basis)]
        if not bases:
            return 1
        dim = next(dim for dim, step in enumerate(bases[0]) if step)
        held = 1 << consecutive_bits([basis[dim] for basis in bases])
        runs = self.facts(pointers).dims[dim]
        aligned = max(runs.divisor // _pointee_bytes(pointers), 1)
        return min(held, runs.rising, aligned, self.facts(mask).dims[dim].flat if mask else held)

    def facts(self, wanted: SSAValue) -> Facts:
        inputs = self._unknown_below(wanted)
        stale = set(inputs)
        while stale:
            changed: set[SSAValue] = set()
            for value, sources in inputs.items():
                if value in stale or not changed.isdisjoint(sources):
                    old, new = self._known.get(value), self._derive(value, sources)
                    # Only ever weakening is what makes this end.
                    new = new if old is None else _merge(old, new)
                    if new != old:
                        self._known[value] = new
                        changed.add(value)
            stale = {v for v, sources in inputs.items() if _is_merge(v) and changed & set(sources)}
        return self._known[wanted]

    def _unknown_below(self, wanted: SSAValue) -> dict[SSAValue, Sequence[SSAValue]]:
        """The values still to derive, with their inputs; each after those, back edges aside."""
        ordered: dict[SSAValue, Sequence[SSAValue]] = {}
        entered: dict[SSAValue, Sequence[SSAValue]] = {}
        pending, later = [wanted], list[SSAValue]()
        while pending or later:
            value = pending[-1] if pending else later.pop()
            if value in self._known or value in ordered:
                del pending[-1:]
            elif value in entered:
                ordered[value] = entered[value]
                del pending[-1:]
            else:
                entered[value] = sources = _inputs(value)
                now = sources[:1] if _is_merge(value) else sources
                later += sources[len(now) :]
                pending = pending or [value]
                pending += [each for each in now if each not in entered]
        return ordered

    def _derive(self, value: SSAValue, sources: Sequence[SSAValue]) -> Facts:
        if _is_merge(value):
            known = [self._known[each] for each in sources if each in self._known]
            facts = known[0] if known else _nothing(value)
            for other in known[1:]:
                facts = _merge(facts, other)
            return _with_hints(value, facts)
        given = [self._known.get(each) or _nothing(each) for each in sources]
        if isinstance(value, OpResult):
            return _with_hints(value, _RULES[value.op.name](value.op, *given))
        return Facts((Runs(1, gcd(*(each.dims[0].divisor for each in given))),))


def _is_merge(value: SSAValue) -> bool:
    """Whether the value is one of its inputs; so too, with none, if nothing is known of it."""
    if isinstance(value, OpResult):
        return value.op.name not in _RULES
    return not _is_induction_variable(value)


def _inputs(value: SSAValue) -> Sequence[SSAValue]:
    if isinstance(value, OpResult):
        return flow.sources(value) if value.op.name not in _RULES else tuple(value.op.operands)
    loop = value.owner.parent_op()
    if loop is not None and _is_induction_variable(value):
        return loop.operands[0], loop.operands[2]
    return flow.sources(value)
