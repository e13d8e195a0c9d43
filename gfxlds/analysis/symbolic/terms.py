"""Formulas over a kernel's inputs and loop variables, in unbounded integers.

Terms are simplified as they are built, and equal terms are the same object:

    (n - 1) + 1 is n
    modulo(3 * i + 4, 3) is constant(1)

A truth value is 0 or 1. A pointer is an array's symbol plus an offset in bytes. A tensor is one
term, in which coordinate symbols stand for the position of an element.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import Enum, auto
from functools import cache, partial, reduce
from itertools import count
from math import gcd
from typing import Any
from weakref import WeakValueDictionary

from msgspec import Struct

from gfxlds.analysis.symbolic import ranges
from gfxlds.analysis.symbolic.ranges import ANY, MAX_SHIFT, Range

_MAX_EXPANDED_PRODUCTS = 16
_MAX_CASES = 8
"""A nonlinear op is expanded into linear cases if an operand has at most this many values."""
LANE = "lane"
"""The axis of the coordinate that stands for a lane's number."""
_serial_numbers = count()


class Operator(Struct, frozen=True, eq=False):
    """A kind of term: how to compute it on numbers and on ranges, and how to build it.

    An operator that has neither `compute` nor `build` is a function of which nothing is known.
    """

    name: str
    compute: Callable[..., int] | None = None
    bound: Callable[..., Range] | None = None
    build: Callable[..., Term] | None = None


class Term:
    """An operator applied to other terms. Build one with the functions of this module."""

    __slots__ = (
        "__weakref__",
        "data",
        "depth",
        "operands",
        "operator",
        "range",
        "serial",
        "symbols",
    )

    def __init__(self, kind: Operator, operands: tuple[Term, ...], data: Any, known: Range) -> None:
        self.operator = kind
        self.operands = operands
        self.data = data
        self.range = known
        """A range that holds the term's value, whatever the inputs."""
        self.serial = next(_serial_numbers)
        self.depth: int = 1 + max((operand.depth for operand in operands), default=0)
        self.symbols: frozenset[Symbol] = frozenset().union(*(part.symbols for part in operands))

    @property
    def value(self) -> int | None:
        """The term's value if it is a constant, and otherwise None."""
        return self.range.value

    def has(self, *roles: Role) -> bool:
        return any(symbol.role in roles for symbol in self.symbols)

    def __add__(self, other: Term | int) -> Term:
        return linear([(self, 1), (_term(other), 1)])

    def __sub__(self, other: Term | int) -> Term:
        return linear([(self, 1), (_term(other), -1)])

    def __neg__(self) -> Term:
        return linear([(self, -1)])

    def __mul__(self, other: Term | int) -> Term:
        return multiply(self, _term(other))

    def __repr__(self) -> str:
        if self.operator is CONSTANT or self.operator is SUM:
            parts, offset = summands(self)
            texts = [f"{factor}*{part}" if factor != 1 else str(part) for part, factor in parts]
            return " + ".join([*texts, str(offset)] if offset or not texts else texts)
        return f"{self.operator.name}({', '.join(map(str, self.operands))})"


class Role(Enum):
    """What a symbol stands for."""

    ARGUMENT = auto()
    ARRAY = auto()
    """The address that a pointer argument holds."""
    GRID = auto()
    """A program id, or a size of the grid."""
    VARIABLE = auto()
    """A value that control flow passes on. If a loop carries it, `data` is the loop."""
    BUFFER = auto()
    """A variable that holds a memdesc."""
    UNKNOWN = auto()
    """The result of an op that has no formula. It is new each time that the op runs."""
    COORDINATE = auto()
    """The position of an element in a tensor, or of a lane in a warp."""
    WARP = auto()


class Symbol(Term):
    """A term that stands for a value which is not known. No two symbols are equal."""

    __slots__ = ("name", "role")

    def __init__(self, role: Role, name: str, known: Range = ANY, origin: Any = None) -> None:
        super().__init__(SYMBOL, (), origin, known)
        self.role = role
        self.name = name
        self.symbols = frozenset([self])

    def __repr__(self) -> str:
        return self.name


_terms: WeakValueDictionary[object, Term] = WeakValueDictionary()


def apply(kind: Operator, *operands: Term, data: Any = None, known: Range = ANY) -> Term:
    """Return the term for an operator and its operands, with no algebra beyond its range."""
    key = kind, operands, data, known
    if (term := _terms.get(key)) is None:
        if kind is SUM:
            known = _range_of_sum(data, [operand.range for operand in operands])
        elif kind.bound:
            known = kind.bound(*(operand.range for operand in operands))
        if known.value is not None and kind is not CONSTANT:
            return constant(known.value)
        term = _terms[key] = Term(kind, operands, data, known)
    return term


def constant(number: int) -> Term:
    return apply(CONSTANT, known=ranges.exactly(number))


def _term(operand: Term | int) -> Term:
    return operand if isinstance(operand, Term) else constant(operand)


@cache
def coordinate(axis: int | str, size: int) -> Term:
    """Return the position along a tensor's axis of `size` elements, or the lane's number."""
    if size == 1:
        return constant(0)
    return Symbol(Role.COORDINATE, f"axis {axis}", Range(0, size - 1), axis)


def summands(term: Term) -> tuple[list[tuple[Term, int]], int]:
    """Return a term as a list of parts, each with its factor, and a constant offset."""
    if term.operator is SUM:
        factors, offset = term.data
        return list(zip(term.operands, factors)), offset
    return ([(term, 1)], 0) if term.value is None else ([], term.value)


def linear(parts: Iterable[tuple[Term, int]], offset: int = 0) -> Term:
    """Return `offset` plus the sum of some terms, each times its factor."""
    factors: dict[Term, int] = {}
    for term, scale in parts:
        inner, number = summands(term)
        offset += scale * number
        for part, factor in inner:
            factors[part] = factors.get(part, 0) + scale * factor
    kept = sorted((part for part, factor in factors.items() if factor), key=serial_of)
    if not kept:
        return constant(offset)
    if len(kept) == 1 and factors[kept[0]] == 1 and not offset:
        return kept[0]
    return apply(SUM, *kept, data=(tuple(factors[part] for part in kept), offset))


def serial_of(term: Term) -> int:
    """Return a sort key that puts terms in the same order in every run."""
    return term.serial


def _range_of_sum(data: tuple[tuple[int, ...], int], operands: Iterable[Range]) -> Range:
    factors, offset = data
    total = ranges.exactly(offset)
    for operand, factor in zip(operands, factors):
        scaled = operand if factor == 1 else ranges.multiply(operand, ranges.exactly(factor))
        total = ranges.add(total, scaled)
    return total


def multiply(left: Term, right: Term) -> Term:
    """Return a product. Sums are multiplied out, so that `(t + 1) * n` is `t * n + n`."""
    (ours, our_offset), (theirs, their_offset) = summands(left), summands(right)
    if ours and theirs and (cases := _by_cases(multiply, left, right, commutes=True)):
        return cases
    if len(ours) * len(theirs) > _MAX_EXPANDED_PRODUCTS:
        return apply(PRODUCT, left, right)
    products = [
        (apply(PRODUCT, *sorted((one, other), key=serial_of)), factor * other_factor)
        for one, factor in ours
        for other, other_factor in theirs
    ]
    return linear(
        [*products, (left, their_offset), (right, our_offset)], -our_offset * their_offset
    )


def divide(left: Term, right: Term | int) -> Term:
    """Return the Euclidean quotient, which rounds down if the divisor is positive."""
    right = _term(right)
    if right.value is None or right.value <= 0:
        return _by_cases(divide, left, right) or apply(QUOTIENT, left, right)
    whole, rest = _split_multiples(left, right.value)
    return whole + apply(QUOTIENT, rest, right)


def modulo(left: Term, right: Term | int) -> Term:
    """Return the Euclidean remainder, which is never negative."""
    right = _term(right)
    if right.value is None or right.value <= 0:
        return _by_cases(modulo, left, right) or apply(REMAINDER, left, right)
    _, rest = _split_multiples(left, right.value)
    if rest.range == ranges.Range(-1, 0):
        return -rest * (right.value - 1)
    if (quotient := ranges.divide(rest.range, right.range).value) is not None:
        return rest - quotient * right.value
    return apply(REMAINDER, rest, right)


def _split_multiples(term: Term, divisor: int) -> tuple[Term, Term]:
    """Return `whole` and `rest` such that the term is `whole * divisor + rest`."""
    parts, offset = summands(term)
    whole = ((part, factor // divisor) for part, factor in parts if not factor % divisor)
    rest = ((part, factor) for part, factor in parts if factor % divisor)
    return linear(whole, offset // divisor), linear(rest, offset % divisor)


def maximum(left: Term, right: Term) -> Term:
    if (is_left := at_least(left, right).value) is not None:
        return left if is_left else right
    return apply(MAXIMUM, left, right)


def bitwise_and(left: Term, right: Term) -> Term:
    """Return `left & right`, in two's complement. Most masks become divisions and remainders."""
    if left.value is not None:
        left, right = right, left
    if (mask := right.value) is None:
        return _by_cases(bitwise_and, left, right, commutes=True) or apply(BITWISE_AND, left, right)
    if mask < 0:
        return left - bitwise_and(left, constant(~mask))
    total = constant(0)
    while mask:
        lowest = mask & -mask
        run = mask & ~(mask + lowest)
        total += modulo(divide(left, lowest), run // lowest + 1) * lowest
        mask ^= run
    return total


def shift_left(term: Term, amount: Term) -> Term:
    return _shift(SHIFT_LEFT, multiply, term, amount)


def shift_right(term: Term, amount: Term) -> Term:
    return _shift(SHIFT_RIGHT, divide, term, amount)


def _shift(kind: Operator, scale: Callable[[Term, Term], Term], term: Term, amount: Term) -> Term:
    """Return a shift. An amount that is negative or huge is undefined, and so may give anything."""
    if amount.value is not None:
        return scale(term, constant(1 << min(max(amount.value, 0), MAX_SHIFT)))
    # One normal form for `x >> (i + 1)` and `(x >> i) >> 1`.
    _, offset = summands(amount)
    if 0 < offset <= amount.range.low:
        return _shift(kind, scale, _shift(kind, scale, term, amount - offset), constant(offset))
    return _by_cases(partial(_shift, kind, scale), term, amount) or apply(kind, term, amount)


def _by_cases(
    compute: Callable[[Term, Term], Term], left: Term, right: Term, commutes: bool = False
) -> Term | None:
    """Return `compute(left, right)` as a choice among the values of `right`, if they are few."""
    if right.value is None and not right.has(Role.COORDINATE, Role.WARP):
        low, high, stride, _ = right.range
        if _chooses_a_constant(right):
            condition, if_true, if_false = right.operands
            return select(condition, compute(left, if_true), compute(left, if_false))
        if high - low < _MAX_CASES * stride:
            cases = compute(left, constant(int(high)))
            for value in range(int(high) - stride, int(low) - 1, -stride):
                cases = select(less(right, value + 1), compute(left, constant(value)), cases)
            return cases
    return _by_cases(compute, right, left) if commutes else None


def _chooses_a_constant(term: Term) -> bool:
    alternatives = term.operands[1:] if term.operator is SELECT else ()
    is_constant = (part.value is not None or _chooses_a_constant(part) for part in alternatives)
    return bool(alternatives) and all(is_constant)


def at_least(left: Term, right: Term | int) -> Term:
    """Return the truth value of `left >= right`."""
    parts, offset = summands(left - right)
    if not parts:
        return constant(int(offset >= 0))
    # One normal form for `x > 0`, `2 * x >= 1` and `not x <= 0`.
    if parts[0][1] < 0:
        return negation(at_least(_term(right), left + 1))
    scale = gcd(*(factor for _, factor in parts))
    scaled = linear(((part, factor // scale) for part, factor in parts), offset // scale)
    truth = scaled + 1
    return truth if truth.range == ranges.BOOLEAN else apply(IS_NATURAL, scaled)


def less(left: Term, right: Term | int) -> Term:
    return negation(at_least(left, right))


def equal(left: Term, right: Term | int) -> Term:
    difference = left - right
    if difference.range.low == 0:
        return less(difference, 1)
    if difference.range.high == 0:
        return at_least(difference, 0)
    parts, _ = summands(difference)
    return apply(IS_ZERO, -difference if parts and parts[0][1] < 0 else difference)


def negation(condition: Term) -> Term:
    return condition.operands[0] if condition.operator is NOT else apply(NOT, condition)


def conjunction(*conditions: Term) -> Term:
    parts = {
        part
        for condition in conditions
        for part in (condition.operands if condition.operator is AND else [condition])
        if part.value != 1
    }
    if any(part.operator is NOT and part.operands[0] in parts for part in parts):
        return constant(0)
    if len(parts) <= 1:
        return parts.pop() if parts else constant(1)
    return apply(AND, *sorted(parts, key=serial_of))


def conjuncts(condition: Term) -> tuple[Term, ...]:
    """Return the parts of a conjunction. Any other condition is its own only part."""
    return condition.operands if condition.operator is AND else (condition,)


def disjunction(*conditions: Term) -> Term:
    return negation(conjunction(*map(negation, conditions)))


def select(condition: Term, if_true: Term, if_false: Term) -> Term:
    if condition.value is not None or if_true is if_false:
        return if_false if condition.value == 0 else if_true
    if condition.operator is NOT:
        return select(condition.operands[0], if_false, if_true)
    if {if_true.value, if_false.value} == {0, 1}:
        return condition if if_true.value else negation(condition)
    return apply(SELECT, condition, if_true, if_false)


def within(term: Term, allowed: Range) -> Term:
    """Return the condition that a term's value is in a range."""
    if allowed.value is not None:
        return equal(term, allowed.value)
    conditions = [equal(modulo(term, allowed.stride), allowed.residue)]
    if allowed.low > term.range.low:
        conditions.append(at_least(term, int(allowed.low)))
    if allowed.high < term.range.high:
        conditions.append(less(term, int(allowed.high) + 1))
    return conjunction(*conditions)


def _euclidean(left: int, right: int) -> tuple[int, int]:
    """Return the quotient and the remainder. Both are 0 if the divisor is."""
    remainder = left % abs(right) if right else 0
    return (left - remainder) // right if right else 0, remainder


def _shifted(shift: Callable[[int, int], int]) -> Callable[[int, int], int]:
    return lambda number, amount: shift(number, min(max(amount, 0), MAX_SHIFT))


CONSTANT = Operator("constant")
SYMBOL = Operator("symbol")
SUM = Operator("sum")
"""A sum, whose `data` holds the factor of each operand, and a constant offset."""
PRODUCT = Operator("multiply", operator.mul, ranges.multiply, multiply)
QUOTIENT = Operator("divide", lambda x, y: _euclidean(x, y)[0], ranges.divide, divide)
REMAINDER = Operator("modulo", lambda x, y: _euclidean(x, y)[1], ranges.modulo, modulo)
MAXIMUM = Operator("max", max, ranges.maximum, maximum)
BITWISE_AND = Operator("bitwise_and", operator.and_, ranges.bitwise_and, bitwise_and)
SHIFT_LEFT = Operator("shift_left", _shifted(operator.lshift), ranges.shift_left, shift_left)
SHIFT_RIGHT = Operator("shift_right", _shifted(operator.rshift), ranges.shift_right, shift_right)
IS_NATURAL = Operator("natural", lambda x: int(x >= 0), ranges.is_natural, lambda x: at_least(x, 0))
IS_ZERO = Operator("zero", lambda x: int(x == 0), ranges.is_zero, lambda x: equal(x, 0))
NOT = Operator("not", lambda x: 1 - x, ranges.is_zero, negation)
AND = Operator("and", min, lambda *parts: reduce(ranges.multiply, parts), conjunction)
SELECT = Operator("select", lambda c, x, y: x if c else y, ranges.select, select)
LOAD = Operator("load")
"""The element at an index of an array that the kernel does not write. See `inputs.loaded`."""
ELEMENT = Operator("element")
"""An element of an unknown tensor. The operands are the tensor's symbol and the coordinates."""
VIEW = Operator("view")
"""A memdesc view. `data` is the op, and the operands are the memdesc and any ring index."""


def subterms(roots: Iterable[Term]) -> Iterator[Term]:
    """Yield each of `roots` and every term inside them, once."""
    pending = list(dict.fromkeys(roots))
    seen = set(pending)
    for term in pending:
        yield term
        pending += [part for part in dict.fromkeys(term.operands) if part not in seen]
        seen.update(term.operands)


def substitute(term: Term, replacements: Mapping[Symbol, Term]) -> Term:
    """Return a term with some symbols replaced, all at once, and simplified again."""

    @cache
    def rebuilt(part: Term) -> Term:
        if isinstance(part, Symbol):
            return replacements.get(part, part)
        if not any(symbol in replacements for symbol in part.symbols):
            return part
        return with_operands(part, list(map(rebuilt, part.operands)))

    return rebuilt(term)


def with_operands(term: Term, operands: Iterable[Term]) -> Term:
    """Return a term's operator applied to other operands, and simplified again."""
    if term.operator is SUM:
        return linear(zip(operands, term.data[0]), term.data[1])
    if term.operator.build:
        return term.operator.build(*operands)
    return apply(term.operator, *operands, data=term.data, known=term.range)


def evaluate(term: Term, values: dict[Term, int], read: Callable[..., int]) -> int:
    """Return a term's value. `values` has those that are known, and gains those computed.

    `read(term, *operands)` gives the value of any other symbol, load or unknown element.
    """
    if (value := values.get(term, term.value)) is not None:
        return value
    if term.operator is SELECT:  # so that `read` is asked only for what matters
        condition, if_true, if_false = term.operands
        return evaluate(if_true if evaluate(condition, values, read) else if_false, values, read)
    operands = [evaluate(operand, values, read) for operand in term.operands]
    if term.operator is SUM:
        value = sum(map(operator.mul, operands, term.data[0]), term.data[1])
    elif term.operator.compute:
        value = term.operator.compute(*operands)
    else:
        value = read(term, *operands)
    values[term] = value
    return value


def range_of(term: Term, facts: Mapping[Term, Range], computed: dict[Term, Range]) -> Range:
    """Return a range for a term, given `facts` about the terms in it. `computed` is a cache."""
    if (known := computed.get(term)) is not None:
        return known
    known = term.range
    if term.operator is SUM or term.operator.bound:
        operands = [range_of(operand, facts, computed) for operand in term.operands]
        bound = term.operator.bound
        known = bound(*operands) if bound else _range_of_sum(term.data, operands)
    if (fact := facts.get(term)) is not None:
        known = ranges.meet(known, fact) or fact
    computed[term] = known
    return known


def for_some_element(condition: Term) -> Term:
    """Return a condition without coordinates that holds if `condition` holds at any of them."""
    return _over_elements(condition, is_any=True)


def for_every_element(condition: Term) -> Term:
    """Return a condition without coordinates that holds only if `condition` holds at them all."""
    return _over_elements(condition, is_any=False)


def _over_elements(condition: Term, is_any: bool) -> Term:
    if not condition.has(Role.COORDINATE):
        return condition
    position, *others = (symbol for symbol in condition.symbols if symbol.role is Role.COORDINATE)
    if position.data == LANE and not others:  # a branch on the lane must be exact
        lanes = range(int(position.range.high) + 1)
        in_each = (substitute(condition, {position: constant(lane)}) for lane in lanes)
        return (disjunction if is_any else conjunction)(*in_each)
    if condition.operator is NOT:
        return negation(_over_elements(condition.operands[0], not is_any))
    if condition.operator is AND:
        return conjunction(*(_over_elements(part, is_any) for part in condition.operands))
    if condition.operator is IS_NATURAL:
        parts, offset = summands(condition.operands[0])
        varying = linear(pair for pair in parts if pair[0].has(Role.COORDINATE))
        uniform = linear((pair for pair in parts if not pair[0].has(Role.COORDINATE)), offset)
        extreme = varying.range.high if is_any else varying.range.low
        if isinstance(extreme, int):
            return at_least(uniform + extreme, 0)
    return constant(int(is_any))
