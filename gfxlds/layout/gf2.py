"""Linear algebra over GF(2), the field in which addition is XOR.

A vector is an int, with one bit for each coordinate. A matrix is the sequence of its columns.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence


def is_power_of_two(number: int) -> bool:
    return number > 0 and number & (number - 1) == 0


def log2(power_of_two: int) -> int:
    return power_of_two.bit_length() - 1


def lowest_bit(vector: int) -> int:
    """Return the value of the lowest set bit of `vector`, or 0 if no bit is set."""
    return vector & -vector


def units(count: int, shift: int = 0) -> tuple[int, ...]:
    """Return `count` consecutive unit vectors, starting at `1 << shift`.

    >>> units(3, shift=1)
    (2, 4, 8)
    """
    return tuple([1 << bit for bit in range(shift, shift + count)])


def apply(columns: Sequence[int], vector: int) -> int:
    """Multiply a matrix by a vector: XOR the columns that the bits of `vector` select.

    >>> apply([0b11, 0b01], 0b11)
    2
    """
    image = 0
    while vector:
        lowest = vector & -vector
        image ^= columns[lowest.bit_length() - 1]
        vector ^= lowest
    return image


def images(columns: Iterable[int]) -> list[int]:
    """Return the matrix's product with each of the vectors 0, 1, 2, ..., in that order.

    >>> images([4, 1])
    [0, 4, 1, 5]
    """
    table = [0]
    for column in columns:
        table += [image ^ column for image in table]
    return table


def support(vectors: Iterable[int]) -> int:
    """Return the bitwise OR of the vectors."""
    mask = 0
    for vector in vectors:
        mask |= vector
    return mask


def rank(vectors: Iterable[int]) -> int:
    """Return the dimension of the space that the vectors span."""
    return Span(vectors).rank


def nonzero_inputs(columns: Sequence[int]) -> tuple[int, ...]:
    """Return the unit vectors that the matrix does not map to zero.

    >>> nonzero_inputs([8, 0, 3])
    (1, 4)
    """
    return tuple([1 << bit for bit, column in enumerate(columns) if column])


def redundant_bits(columns: Sequence[int], others: Sequence[int] = ()) -> int:
    """Return a mask of the columns that are XORs of `others` and of earlier columns.

    For a layout's lane columns, a lane whose id has such a bit only holds copies of other lanes'
    data.

    >>> bin(redundant_bits([1, 0, 4], others=[4]))
    '0b110'
    """
    reached = Span(others)
    return sum(1 << bit for bit, column in enumerate(columns) if not reached.add(column))


def consecutive_bits(steps: Sequence[int], unit: int = 1) -> int:
    """Return the length of the prefix of `steps` that is `unit`, `2 * unit`, `4 * unit`, ...

    >>> consecutive_bits([1, 2, 8])
    2
    """
    return next((i for i, step in enumerate(steps) if step != unit << i), len(steps))


class Span:
    """The space spanned by some columns, kept in echelon form to solve linear systems.

    >>> Span([0b11, 0b01]).solve(0b10)  # both columns are needed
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
        """Append a column, and return whether it was independent of the earlier columns."""
        rest, combination = self._reduce(column)
        if rest:
            self._pivots[rest.bit_length()] = (rest, combination | 1 << self._count)
        self._count += 1
        return rest != 0

    def solve(self, vector: int) -> int | None:
        """Return a mask of the columns whose XOR is `vector`, or None if it is outside the span.

        The mask never includes a column that depends on earlier columns.
        """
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
    """Return the reduced echelon basis of the vectors' span, in ascending order.

    Each basis vector's highest set bit is zero in all the other basis vectors, which makes the
    basis unique.
    """
    basis: list[int] = []
    for vector in vectors:
        for other in basis:
            vector = min(vector, vector ^ other)
        if vector:
            basis = [min(other, other ^ vector) for other in basis] + [vector]
    return sorted(basis)
