"""Sets of integers, each an interval with a stride, and arithmetic on them.

Every operation returns a range that holds all possible results, and perhaps more.
"""

from __future__ import annotations

from math import gcd, inf, lcm
from typing import NamedTuple


class Range(NamedTuple):
    """The integers from `low` to `high` that leave `residue` when divided by `stride`.

    A bound may be infinite. A single number has stride 0 and is its own residue.
    """

    low: float
    high: float
    stride: int = 1
    residue: int = 0

    @property
    def value(self) -> int | None:
        """The only member, or None if there are several."""
        return None if self.stride else self.residue

    def includes(self, other: Range) -> bool:
        return join(self, other) == self


MAX_SHIFT = 63

ANY = Range(-inf, inf)
NATURAL = Range(0, inf)
BOOLEAN = Range(0, 1)


def exactly(number: int) -> Range:
    return Range(number, number, 0, number)


def between(low: float, high: float, stride: int = 1, residue: int = 0) -> Range:
    """Return a range in its normal form, whose finite bounds are members.

    If it has no member, `low` exceeds `high`.
    """
    if stride == 0:
        return exactly(residue) if low <= residue <= high else Range(1, 0)
    if low != -inf:
        low += (residue - low) % stride
    if high != inf:
        high -= (high - residue) % stride
    return exactly(int(low)) if low == high else Range(low, high, stride, residue % stride)


def join(one: Range, other: Range) -> Range:
    """Return the smallest range that includes both."""
    stride = gcd(one.stride, other.stride, one.residue - other.residue)
    return between(min(one.low, other.low), max(one.high, other.high), stride, one.residue)


def meet(one: Range, other: Range) -> Range | None:
    """Return the members that two ranges share, or None if there are none."""
    if not one.stride or not other.stride:
        single, wider = (other, one) if one.stride else (one, other)
        return single if wider.includes(single) else None
    common = gcd(one.stride, other.stride)
    gap, remainder = divmod(other.residue - one.residue, common)
    if remainder:
        return None
    # The Chinese remainder theorem.
    residue = one.residue + one.stride * gap * pow(one.stride // common, -1, other.stride // common)
    stride = lcm(one.stride, other.stride)
    shared = between(max(one.low, other.low), min(one.high, other.high), stride, residue)
    return shared if shared.low <= shared.high else None


def add(left: Range, right: Range) -> Range:
    stride, residue = gcd(left.stride, right.stride), left.residue + right.residue
    low, high = left.low + right.low, left.high + right.high
    return Range(low, high, stride, residue % stride if stride else residue)


def multiply(left: Range, right: Range) -> Range:
    if not left.stride and not right.stride:
        return exactly(left.residue * right.residue)
    # Zero times an infinite bound is zero here.
    ends = [x * y if x and y else 0 for x in left[:2] for y in right[:2]]
    stride = gcd(
        left.stride * right.stride, left.stride * right.residue, right.stride * left.residue
    )
    return between(min(ends), max(ends), stride, left.residue * right.residue)


def divide(left: Range, right: Range) -> Range:
    """Return the range of the Euclidean quotient, whose remainder is never negative."""
    divisor = right.value
    if divisor is None or divisor <= 0:
        return between(0, left.high) if left.low >= 0 and right.low >= 0 else ANY
    low, high = (end if abs(end) == inf else end // divisor for end in left[:2])
    if left.stride % divisor:
        return between(low, high)
    return between(low, high, left.stride // divisor, left.residue // divisor)


def modulo(left: Range, right: Range) -> Range:
    """Return the range of the Euclidean remainder."""
    divisor = right.value
    if divisor is None or divisor <= 0:
        largest = max(-right.low, right.high, 1) - 1
        return between(0, min(largest, left.high) if left.low >= 0 else largest)
    if (quotient := divide(left, right).value) is not None:
        return add(left, exactly(-quotient * divisor))
    return between(0, divisor - 1, gcd(left.stride, divisor), left.residue)


def maximum(left: Range, right: Range) -> Range:
    if left.low >= right.high or right.low >= left.high:
        return left if left.low >= right.high else right
    either = join(left, right)
    return between(max(left.low, right.low), *either[1:])


def bitwise_and(left: Range, right: Range) -> Range:
    if not left.stride and not right.stride:
        return exactly(left.residue & right.residue)
    limits = [operand.high for operand in (left, right) if operand.low >= 0]
    return between(0, min(limits)) if limits else ANY


def shift_left(left: Range, right: Range) -> Range:
    return multiply(left, _powers_of_two(right))


def shift_right(left: Range, right: Range) -> Range:
    return divide(left, _powers_of_two(right))


def _powers_of_two(exponents: Range) -> Range:
    low, high = (1 << int(min(max(end, 0), MAX_SHIFT)) for end in exponents[:2])
    return between(low, high, low)


def is_natural(operand: Range) -> Range:
    """Return the range of the truth value of `operand >= 0`."""
    if operand.low >= 0 or operand.high < 0:
        return exactly(int(operand.low >= 0))
    return BOOLEAN


def is_zero(operand: Range) -> Range:
    if not operand.stride:
        return exactly(int(operand.residue == 0))
    return BOOLEAN if operand.low <= 0 <= operand.high and not operand.residue else exactly(0)


def select(condition: Range, if_true: Range, if_false: Range) -> Range:
    if condition.stride:
        return join(if_true, if_false)
    return if_true if condition.residue else if_false
