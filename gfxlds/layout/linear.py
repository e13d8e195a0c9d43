"""`LinearLayout`: an immutable linear map over GF(2), with named inputs and outputs.

A layout lists its *bases*: the images of 1, 2, 4, ... in each input. The image of any other
position is an XOR of bases. With `warp = [[2, 1], [1, 0]]`, warp 3 maps to [2, 1] ^ [1, 0] = [3,
1].

The names and the direction (hardware position to tensor index) are Triton's. Padding and base
addresses are added, not XORed, so no layout can express them: see `memdesc`.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from gfxlds.layout import gf2

Basis = tuple[int, ...]
"""The image of one input bit, with one coordinate for each output."""
Bases = tuple[Basis, ...]


class LayoutError(ValueError):
    """An error raised for an illegal layout or encoding. The message names the cause."""


@dataclass(frozen=True, slots=True)
class DivisionFailure:
    """The reason that a left division failed: input `in_dim = 1 << bit` has the wrong basis."""

    in_dim: str
    bit: int
    found: Basis | None
    """The basis that the layout has, or None if it has too few bases along `in_dim`."""
    expected: Basis
    """The basis that would let the division succeed at this position.

    Within the divisor tile, it is the tile's own basis. Beyond it, it is `found` with the output
    bits that the tile covers cleared.
    """
    inside_tile: bool
    """Whether the basis that made the left division fail is at a position of the divisor.

    At those leading positions, the dividend must have exactly the divisor's bases.
    """

    def __str__(self) -> str:
        name = f"{self.in_dim}={1 << self.bit}"
        if self.found is None:
            return f"there is no basis {name}, which must map to {list(self.expected)}"
        if self.inside_tile:
            return f"{name} maps to {list(self.found)}, but must map to {list(self.expected)}"
        return (
            f"{name} maps to {list(self.found)}, inside the tile; "
            f"it must be a multiple of the tile, such as {list(self.expected)}"
        )


@dataclass(frozen=True, slots=True)
class LinearLayout:
    """A linear map over GF(2) from named inputs to named outputs, stored as its bases.

    Each basis is stored as a *column*: one int that packs all output coordinates, with the first
    output in the lowest bits.

    >>> tile = LinearLayout.identity(4, "lane", "x") * LinearLayout.identity(2, "register", "y")
    >>> tile.apply(lane=3, register=1)
    {'x': 3, 'y': 1}
    >>> tile.bases("register"), tile.columns("register")
    (((0, 1),), (4,))
    """

    ins: tuple[tuple[str, tuple[int, ...]], ...] = ()
    """The name and the columns of each input dimension."""
    outs: tuple[tuple[str, int], ...] = ()
    """The name and the width in bits of each output dimension."""

    @staticmethod
    def identity(size: int, in_dim: str, out_dim: str) -> LinearLayout:
        """Return the layout that maps each x below `size` to x."""
        return LinearLayout(((in_dim, gf2.units(_bits(size))),), ((out_dim, _bits(size)),))

    @staticmethod
    def zeros(size: int, in_dim: str, out_dim: str, out_size: int = 1) -> LinearLayout:
        """Return the layout that maps each x below `size` to 0, which is a broadcast."""
        return LinearLayout(((in_dim, (0,) * _bits(size)),), ((out_dim, _bits(out_size)),))

    @property
    def in_dims(self) -> tuple[str, ...]:
        return tuple(name for name, _ in self.ins)

    @property
    def out_dims(self) -> tuple[str, ...]:
        return tuple(name for name, _ in self.outs)

    @property
    def out_bits(self) -> int:
        return sum(bits for _, bits in self.outs)

    @property
    def matrix(self) -> list[int]:
        """The columns of all input dimensions, in the order of the inputs."""
        return [column for _, columns in self.ins for column in columns]

    def columns(self, in_dim: str) -> tuple[int, ...]:
        """Return the packed bases of one input. An input that the layout lacks has none."""
        for name, columns in self.ins:
            if name == in_dim:
                return columns
        return ()

    def bases(self, in_dim: str) -> Bases:
        """Return the bases of one input, each as a tuple of output coordinates."""
        return tuple(self.unpack(column) for column in self.columns(in_dim))

    def in_size(self, in_dim: str) -> int:
        return 1 << len(self.columns(in_dim))

    def out_size(self, out_dim: str) -> int:
        return 1 << dict(self.outs).get(out_dim, 0)

    def pack(self, coordinates: Sequence[int]) -> int:
        """Pack output coordinates into one int, with the first output in the lowest bits."""
        return _pack(coordinates, self.outs)

    def unpack(self, image: int) -> Basis:
        """Split a packed image into one coordinate for each output."""
        coordinates: list[int] = []
        for _, bits in self.outs:
            coordinates.append(image & (1 << bits) - 1)
            image >>= bits
        return tuple(coordinates)

    def apply(self, **position: int) -> dict[str, int]:
        """Return the output coordinates of an input position. Omitted inputs are 0.

        Law: `a.apply(x ^ y) == a.apply(x) ^ a.apply(y)`, coordinate by coordinate.
        """
        image = 0
        for name, value in position.items():
            if not 0 <= value < self.in_size(name):
                raise LayoutError(f"{name}={value} is outside the layout")
            image ^= gf2.apply(self.columns(name), value)
        return dict(zip(self.out_dims, self.unpack(image)))

    def is_surjective(self) -> bool:
        return gf2.rank(self.matrix) == self.out_bits

    def is_injective(self) -> bool:
        return gf2.rank(self.matrix) == len(self.matrix)

    def with_outs(self, outs: Sequence[tuple[str, int]]) -> LinearLayout:
        """Return this map with its outputs reordered, added, dropped or resized to match `outs`."""
        outs = tuple(outs)
        if outs == self.outs:
            return self
        return LinearLayout(_repack(self.ins, self.outs, outs), outs)

    def zeros_like(self) -> LinearLayout:
        """Return a layout with the same dimensions that maps every position to 0."""
        return LinearLayout(tuple((name, (0,) * len(c)) for name, c in self.ins), self.outs)

    def sublayout(self, in_dims: Collection[str], out_dims: Collection[str]) -> LinearLayout:
        """Return the layout restricted to the given input and output dimensions."""
        kept = LinearLayout(tuple(pair for pair in self.ins if pair[0] in in_dims), self.outs)
        return kept.with_outs([pair for pair in self.outs if pair[0] in out_dims])

    def __mul__(self, outer: LinearLayout) -> LinearLayout:
        """Return the product in which this layout is a tile and `outer` arranges copies of it.

        The matrix is block diagonal. In a dimension that both layouts have, `self` takes the low
        bits.

        Law: the product is associative, and `identity(m) * identity(n) == identity(m * n)`.

        >>> vector = LinearLayout.identity(4, "register", "offset")
        >>> (vector * LinearLayout.identity(8, "lane", "offset")).columns("lane")
        (4, 8, 16)
        """
        low = dict(self.outs)
        widths = dict(low)
        for name, bits in outer.outs:
            widths[name] = widths.get(name, 0) + bits
        outs = tuple(widths.items())
        ins = dict(_repack(self.ins, self.outs, outs))
        for name, columns in _repack(outer.ins, outer.outs, outs, low):
            ins[name] = ins.get(name, ()) + columns
        return LinearLayout(tuple(ins.items()), outs)

    def compose(self, outer: LinearLayout) -> LinearLayout:
        """Return the layout that applies this layout first and `outer` second.

        Law: `a.compose(b).apply(x) == b.apply(a.apply(x))`.

        >>> swap_bits = LinearLayout((("x", (2, 1)),), (("offset", 2),))
        >>> LinearLayout.identity(4, "lane", "x").compose(swap_bits).apply(lane=1)
        {'offset': 2}
        """
        through: list[int] = []
        for name, bits in self.outs:
            if bits > len(outer.columns(name)):
                raise LayoutError(f"cannot compose: output {name} is larger than that input")
            through += outer.columns(name)[:bits]
        ins = tuple(
            (name, tuple([gf2.apply(through, column) for column in columns]))
            for name, columns in self.ins
        )
        return LinearLayout(ins, outer.outs)

    def invert(self) -> LinearLayout:
        """Return the inverse of a bijective layout. Raises LayoutError for any other layout.

        Law: `a.compose(a.invert())` is the identity.

        >>> LinearLayout((("lane", (1, 3)),), (("x", 2),)).invert().apply(x=2)
        {'lane': 3}
        """
        if not (self.is_injective() and self.is_surjective()):
            raise LayoutError("cannot invert a layout that is not a bijection")
        return self.pseudo_invert()

    def pseudo_invert(self) -> LinearLayout:
        """Return the layout that maps each output to the first position that holds it.

        Law: `a.pseudo_invert().compose(a)` is the identity, provided that `a` is surjective.

        >>> LinearLayout((("lane", (0, 1)),), (("x", 1),)).pseudo_invert().apply(x=1)
        {'lane': 2}
        """
        ins: list[tuple[str, tuple[int, ...]]] = []
        shift = 0
        for name, bits in self.outs:
            ins.append((name, gf2.units(bits, shift)))
            shift += bits
        return LinearLayout(tuple(ins), self.outs).invert_and_compose(self)

    def invert_and_compose(self, outer: LinearLayout) -> LinearLayout:
        """Map each position of this layout to a position of `outer` that holds the same element.

        Law: `a.invert_and_compose(b).compose(b) == a`. An input that has the same bases in both
        layouts maps to itself, so that data moves only where it must.

        If lane i holds row i of a row-major 4x2 tile, then lane 3 reads offset 6:

        >>> rows = LinearLayout.identity(4, "lane", "row")
        >>> lds = LinearLayout.identity(2, "offset", "column")
        >>> lds *= LinearLayout.identity(4, "offset", "row")
        >>> rows.invert_and_compose(lds).apply(lane=3)
        {'offset': 6}
        """
        if any(outer.out_size(name) < 1 << bits for name, bits in self.outs):
            raise LayoutError("cannot invert and compose: the outer layout has smaller outputs")
        inner = dict(self.with_outs(outer.outs).ins)
        fixed: dict[str, tuple[int, ...]] = {}
        free: list[int] = []
        for name, columns in outer.ins:
            if inner.get(name) == columns:
                fixed[name] = gf2.units(len(columns), len(free))
                free += [0] * len(columns)
            else:
                free += columns
        # Prefer a position that leaves the fixed inputs alone.
        spans = [gf2.Span(free)]
        if any(fixed.values()):
            spans.append(gf2.Span(outer.matrix))

        def solve(column: int) -> int:
            for span in spans:
                if (position := span.solve(column)) is not None:
                    return position
            raise LayoutError(f"the outer layout does not reach {list(outer.unpack(column))}")

        ins = tuple(
            (name, fixed.get(name) or tuple(map(solve, columns))) for name, columns in inner.items()
        )
        return LinearLayout(ins, tuple((name, len(columns)) for name, columns in outer.ins))

    def divide_left(self, tile: LinearLayout) -> LinearLayout | DivisionFailure:
        """Return the layout that repeats `tile` to give this one, or the basis that prevents it.

        Law: `tile * a.divide_left(tile) == a`, up to the order of dimensions. So the first bases of
        each input must equal the tile's, and no later basis may set an output bit inside the tile.

        If each lane holds 4 consecutive offsets, it can use vectors of 2 or 4, but not of 8:

        >>> cvt = LinearLayout((("register", (1, 2, 16)), ("lane", (4, 8))), (("offset", 5),))
        >>> cvt.divide_left(LinearLayout.identity(4, "register", "offset")).ins
        (('register', (4,)), ('lane', (1, 2)))
        >>> print(cvt.divide_left(LinearLayout.identity(8, "register", "offset")))
        register=4 maps to [16], but must map to [4]
        """
        tile_bits = dict(tile.outs)
        if any(name not in self.out_dims for name in tile_bits):
            raise LayoutError("cannot divide: the tile has an output that the layout lacks")
        # Widen the outputs, so that too large a tile is reported as a missing basis.
        wide = self.with_outs(
            [(name, max(bits, tile_bits.get(name, 0))) for name, bits in self.outs]
        )
        for name, wanted in tile.with_outs(wide.outs).ins:
            actual = wide.columns(name)
            for bit, column in enumerate(wanted):
                if bit >= len(actual) or actual[bit] != column:
                    image = wide.unpack(actual[bit]) if bit < len(actual) else None
                    return DivisionFailure(name, bit, image, wide.unpack(column), True)
        if wide.outs != self.outs:
            raise LayoutError("cannot divide: the tile is larger than the layout")
        inside = self.pack([(1 << tile_bits.get(name, 0)) - 1 for name in self.out_dims])
        ins: list[tuple[str, tuple[int, ...]]] = []
        for name, columns in self.ins:
            first = len(tile.columns(name))
            for bit, column in enumerate(columns[first:], first):
                if column & inside:
                    nearest = self.unpack(column & ~inside)
                    return DivisionFailure(name, bit, self.unpack(column), nearest, False)
            ins.append((name, columns[first:]))
        outs = tuple((name, bits - tile_bits.get(name, 0)) for name, bits in self.outs)
        lowered = {name: -bits for name, bits in tile_bits.items()}
        return LinearLayout(_repack(ins, self.outs, outs, lowered), outs)

    def __str__(self) -> str:
        lines = [
            f"{name}={1 << bit} -> {list(basis)}"
            for name in self.in_dims
            for bit, basis in enumerate(self.bases(name))
        ]
        outs = ", ".join(f"{name} (size {1 << bits})" for name, bits in self.outs)
        return "\n".join([*lines, f"onto {outs}"])


def _bits(size: int) -> int:
    if not gf2.is_power_of_two(size):
        raise LayoutError(f"a dimension's size must be a power of two, but is {size}")
    return gf2.log2(size)


def _pack(coordinates: Sequence[int], outs: Sequence[tuple[str, int]]) -> int:
    if len(coordinates) != len(outs):
        raise LayoutError(f"basis {list(coordinates)} must have {len(outs)} coordinates")
    image = shift = 0
    for coordinate, (name, bits) in zip(coordinates, outs):
        if not 0 <= coordinate < 1 << bits:
            raise LayoutError(f"basis {list(coordinates)} is outside {name} (size {1 << bits})")
        image |= coordinate << shift
        shift += bits
    return image


def _repack(
    ins: Iterable[tuple[str, tuple[int, ...]]],
    old: Sequence[tuple[str, int]],
    new: Sequence[tuple[str, int]],
    shifts: Mapping[str, int] | None = None,
) -> tuple[tuple[str, tuple[int, ...]], ...]:
    """Return a layout's bases, each packed into an int, re-encoded for different outputs.

    `old` and `new` list each output's name and width in bits. `shifts` shifts the named outputs
    left by a number of bits. Bits that do not fit are dropped.
    """
    places: dict[str, tuple[int, int]] = {}
    shift = 0
    for name, bits in new:
        places[name] = (shift, bits)
        shift += bits
    moved: list[int] = []
    for name, bits in old:
        shift, room = places.get(name, (0, 0))
        up = shifts.get(name, 0) if shifts else 0
        moved += [1 << shift + bit if 0 <= bit < room else 0 for bit in range(up, up + bits)]
    if moved == [*gf2.units(len(moved))]:
        return tuple(ins)
    return tuple([(name, tuple([gf2.apply(moved, c) for c in columns])) for name, columns in ins])
