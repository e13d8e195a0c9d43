"""Linear algebra over GF(2). A vector is an int; a matrix is the sequence of its columns."""

from __future__ import annotations

from collections.abc import Iterable, Sequence


def is_power_of_two(number: int) -> bool:
    return number > 0 and number & (number - 1) == 0


def log2(power_of_two: int) -> int:
    return power_of_two.bit_length() - 1


def units(count: int, shift: int = 0) -> tuple[int, ...]:
    """The first `count` columns of the identity, moved up by `shift` bits."""
    return tuple([1 << bit for bit in range(shift, shift + count)])


def apply(columns: Sequence[int], vector: int) -> int:
    """The XOR of the columns that the bits of `vector` pick."""
    image = 0
    while vector:
        lowest = vector & -vector
        image ^= columns[lowest.bit_length() - 1]
        vector ^= lowest
    return image


def images(columns: Iterable[int]) -> list[int]:
    """`apply(columns, v)` for v = 0, 1, 2, ... in turn."""
    table = [0]
    for column in columns:
        table += [image ^ column for image in table]
    return table


def support(vectors: Iterable[int]) -> int:
    """The bits that any of the vectors sets."""
    mask = 0
    for vector in vectors:
        mask |= vector
    return mask


def rank(vectors: Iterable[int]) -> int:
    return Span(vectors).rank


def redundant_bits(columns: Sequence[int], others: Sequence[int] = ()) -> int:
    """The bits of an id that reach nothing which `others` and its lower bits do not."""
    reached = Span(others)
    return sum(1 << bit for bit, column in enumerate(columns) if not reached.add(column))


def consecutive_bits(steps: Sequence[int], unit: int = 1) -> int:
    """How many of the first steps are `unit`, twice that, four times that, ..."""
    return next((i for i, step in enumerate(steps) if step != unit << i), len(steps))


class Span:
    """The space that some columns span, kept in echelon form so that it can solve for them.

    >>> Span([0b11, 0b01]).solve(0b10)
    3
    """

    __slots__ = ("_count", "_pivots")

    def __init__(self, columns: Iterable[int] = ()) -> None:
        # Leading bit -> a vector of the space, and the columns that sum to it.
        self._pivots: dict[int, tuple[int, int]] = {}
        self._count = 0
        for column in columns:
            self.add(column)

    @property
    def rank(self) -> int:
        return len(self._pivots)

    def add(self, column: int) -> bool:
        """Append a column, and say whether the space grew."""
        rest, combination = self._reduce(column)
        if rest:
            self._pivots[rest.bit_length()] = (rest, combination | 1 << self._count)
        self._count += 1
        return rest != 0

    def solve(self, vector: int) -> int | None:
        """The columns, as a mask, that sum to `vector`; none that earlier ones can replace."""
        rest, combination = self._reduce(vector)
        return None if rest else combination

    def __contains__(self, vector: int) -> bool:
        return self._reduce(vector)[0] == 0

    def _reduce(self, vector: int) -> tuple[int, int]:
        combination = 0
        while pivot := self._pivots.get(vector.bit_length()):
            vector ^= pivot[0]
            combination ^= pivot[1]
        return vector, combination


def reduced_echelon(vectors: Iterable[int]) -> list[int]:
    """The one basis of their span, ascending, in which no vector has another's highest bit."""
    basis: list[int] = []
    for vector in vectors:
        for other in basis:
            vector = min(vector, vector ^ other)
        if vector:
            basis = [min(other, other ^ vector) for other in basis] + [vector]
    return sorted(basis)
