"""`LinearLayout`: an immutable linear map over GF(2), with named inputs and outputs.

A layout lists its *bases*: the images of 1, 2, 4, ... in each input. The image of any other
position is an XOR of bases. With `warp = [[2, 1], [1, 0]]`, warp 3 maps to [2, 1] ^ [1, 0] = [3,
1].

The names and the direction (hardware position to tensor index) are Triton's. Padding and base
addresses are added, not XORed, so no layout can express them: see `memdesc`.
"""

from __future__ import annotations

import reprlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from operator import index

from msgspec import Struct

from gfxlds.layout import gf2

Basis = tuple[int, ...]
"""The image of one input bit, with one coordinate for each output."""
Bases = tuple[Basis, ...]
_Widths = tuple[tuple[str, int], ...]
"""A number of bits for each named output."""


class LayoutError(ValueError):
    """An error raised for an illegal layout or encoding. The message names the cause."""


@dataclass(frozen=True, slots=True)
class DivisionFailure:
    """The reason that a left division failed: input `in_dim = 1 << bit` has the wrong basis.

    It is false as a condition, so `if quotient := cvt.divide_left(tile)` tests for success.
    """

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

    def __bool__(self) -> bool:
        return False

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


class LinearLayout(Struct, frozen=True):
    """A linear map over GF(2) from named inputs to named outputs, stored as its bases.

    Make one with `from_bases`, `identity`, `zeros` or `gfxlds.layout_of`. Two layouts are equal if
    they have the same dimensions in the same order, the same sizes and the same bases.

    The constructor takes the stored form, and checks nothing. Each basis is stored as a *column*:
    one int that packs all output coordinates, with the first output in the lowest bits.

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
    def from_bases(
        bases: Mapping[str, Iterable[Iterable[int]]], out_sizes: Mapping[str, int]
    ) -> LinearLayout:
        """Return the layout that maps 1, 2, 4, ... of each input to the listed coordinates.

        `out_sizes` gives each output's name and size, in the order of a basis's coordinates.

        >>> LinearLayout.from_bases({"warp": [[2, 1], [1, 0]]}, {"m": 4, "n": 2}).apply(warp=3)
        {'m': 3, 'n': 1}
        """
        _require_named("bases", bases, '{"lane": [[1, 0], [2, 0]]}')
        _require_named("out_sizes", out_sizes, '{"dim0": 4, "dim1": 2}')
        outs = tuple((name, _bits(size, name)) for name, size in out_sizes.items())
        ins = tuple((name, _checked_columns(name, rows, outs)) for name, rows in bases.items())
        return LinearLayout(ins, outs)

    @staticmethod
    def identity(size: int, in_dim: str, out_dim: str) -> LinearLayout:
        """Return the layout that maps each x below `size` to x."""
        bits = _bits(size, in_dim)
        return LinearLayout(((in_dim, gf2.units(bits)),), ((out_dim, bits),))

    @staticmethod
    def zeros(size: int, in_dim: str, out_dim: str, out_size: int = 1) -> LinearLayout:
        """Return the layout that maps each x below `size` to 0, which is a broadcast."""
        columns = (0,) * _bits(size, in_dim)
        return LinearLayout(((in_dim, columns),), ((out_dim, _bits(out_size, out_dim)),))

    @property
    def in_dims(self) -> tuple[str, ...]:
        return tuple(name for name, _ in self.ins)

    @property
    def out_dims(self) -> tuple[str, ...]:
        return tuple(name for name, _ in self.outs)

    @property
    def out_sizes(self) -> dict[str, int]:
        """The size of each output, as `from_bases` takes them."""
        return {name: 1 << bits for name, bits in self.outs}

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

    def apply(self, position: Mapping[str, int] | None = None, /, **named: int) -> dict[str, int]:
        """Return the output coordinates of an input position. Omitted inputs are 0.

        Give the position as keywords, `apply(lane=3)`, or as a dict, `apply({"lane": 3})`.

        Law: `a.apply(x ^ y) == a.apply(x) ^ a.apply(y)`, coordinate by coordinate.
        """
        if position is not None:
            _require_named("the position", position, '{"lane": 3}')
            named = {**position, **named}
        image = 0
        for name, value in named.items():
            if name not in self.in_dims:
                raise LayoutError(
                    f"the layout has no input {name}; use one of {_names(self.in_dims)}"
                )
            if not 0 <= _integer(value) < self.in_size(name):
                raise LayoutError(
                    f"{name}={reprlib.repr(value)} is outside the layout; "
                    f"give an integer from 0 to {self.in_size(name) - 1}"
                )
            image ^= gf2.apply(self.columns(name), index(value))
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
        bits. As in Triton, the dimensions keep the order that they have in each operand.

        Law: the product is associative, up to the order of dimensions, and
        `identity(m) * identity(n) == identity(m * n)`.

        >>> vector = LinearLayout.identity(4, "register", "offset")
        >>> (vector * LinearLayout.identity(8, "lane", "offset")).columns("lane")
        (4, 8, 16)
        """
        if type(outer) is not LinearLayout:
            raise _not_a_layout("the product", outer)
        outs = _product_outs(self.outs, outer.outs)
        first = dict(_repack(self.ins, self.outs, outs))
        second = dict(_repack(outer.ins, outer.outs, outs, self.outs))
        in_dims = _merged(tuple(first), tuple(second))
        ins = tuple([(name, first.get(name, ()) + second.get(name, ())) for name in in_dims])
        return LinearLayout(ins, outs)

    def compose(self, outer: LinearLayout) -> LinearLayout:
        """Return the layout that applies this layout first and `outer` second.

        Law: `a.compose(b).apply(x) == b.apply(a.apply(x))`.

        >>> swap_bits = LinearLayout.from_bases({"x": [[2], [1]]}, {"offset": 4})
        >>> LinearLayout.identity(4, "lane", "x").compose(swap_bits).apply(lane=1)
        {'offset': 2}
        """
        if type(outer) is not LinearLayout:
            raise _not_a_layout("compose", outer)
        through: list[int] = []
        for name, bits in self.outs:
            if bits > len(outer.columns(name)):
                if name in outer.in_dims:
                    cause = f"takes only {outer.in_size(name)} of them; add bases to that input"
                else:
                    cause = (
                        f"has only the inputs {_names(outer.in_dims)}; a.compose(b) applies a "
                        "first, and for two layouts of one tensor you want invert_and_compose"
                    )
                raise LayoutError(
                    f"cannot compose: the first layout's output {name} has {1 << bits} values, "
                    f"but the second layout {cause}"
                )
            through += outer.columns(name)[:bits]
        ins = tuple(
            (name, tuple([gf2.apply(through, column) for column in columns]))
            for name, columns in self.ins
        )
        return LinearLayout(ins, outer.outs)

    def invert(self) -> LinearLayout:
        """Return the inverse of a bijective layout. Raises LayoutError for any other layout.

        Law: `a.compose(a.invert())` is the identity.

        >>> LinearLayout.from_bases({"lane": [[1], [3]]}, {"x": 4}).invert().apply(x=2)
        {'lane': 3}
        """
        if reason := self._why_not_invertible():
            raise LayoutError(f"cannot invert a layout that is not a bijection: {reason}")
        return self.pseudo_invert()

    def pseudo_invert(self) -> LinearLayout:
        """Return the layout that maps each output to the first position that holds it.

        Law: `a.pseudo_invert().compose(a)` is the identity, provided that `a` is surjective.

        >>> LinearLayout.from_bases({"lane": [[0], [1]]}, {"x": 2}).pseudo_invert().apply(x=1)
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
        if type(outer) is not LinearLayout:
            raise _not_a_layout("invert_and_compose", outer)
        if any(outer.out_size(name) < 1 << bits for name, bits in self.outs):
            raise LayoutError(
                f"cannot invert and compose: the first layout maps onto {self.out_sizes}, but the "
                f"second only onto {outer.out_sizes}; make both for the same tensor shape"
            )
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
            raise LayoutError(
                f"the layout to invert does not reach {list(outer.unpack(column))}; "
                "add a basis that maps to it"
            )

        ins = tuple(
            (name, fixed.get(name) or tuple(map(solve, columns))) for name, columns in inner.items()
        )
        return LinearLayout(ins, tuple((name, len(columns)) for name, columns in outer.ins))

    def divide_left(self, tile: LinearLayout) -> LinearLayout | DivisionFailure:
        """Return the layout that repeats `tile` to give this one, or the basis that prevents it.

        Law: `tile * a.divide_left(tile) == a`, up to the order of dimensions. So the first bases of
        each input must equal the tile's, and no later basis may set an output bit inside the tile.

        If each lane holds 4 consecutive offsets, it can use vectors of 2 or 4, but not of 8:

        >>> bases = {"register": [[1], [2], [16]], "lane": [[4], [8]]}
        >>> cvt = LinearLayout.from_bases(bases, {"offset": 32})
        >>> cvt.divide_left(LinearLayout.identity(4, "register", "offset"))
        LinearLayout.from_bases({'register': [[4]], 'lane': [[1], [2]]}, {'offset': 8})
        >>> print(cvt.divide_left(LinearLayout.identity(8, "register", "offset")))
        register=4 maps to [16], but must map to [4]
        """
        if type(tile) is not LinearLayout:
            raise _not_a_layout("divide_left", tile)
        tile_bits = dict(tile.outs)
        if any(name not in self.out_dims for name in tile_bits):
            raise LayoutError(
                f"cannot divide: the tile maps to {_names(tile_bits)}, but the layout maps to "
                f"{_names(self.out_dims)}; give the tile only outputs that the layout has"
            )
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
            raise LayoutError(
                f"cannot divide: the tile maps onto {tile.out_sizes}, but the layout only onto "
                f"{self.out_sizes}; make the tile's outputs smaller"
            )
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
        lowered = tuple([(name, -bits) for name, bits in tile.outs])
        return LinearLayout(_repack(ins, self.outs, outs, lowered), outs)

    def __repr__(self) -> str:
        bases = {name: [*map(list, self.bases(name))] for name in self.in_dims}
        return f"LinearLayout.from_bases({bases}, {self.out_sizes})"

    def __str__(self) -> str:
        from gfxlds.layout.drawing import as_text

        return as_text({name: self.bases(name) for name in self.in_dims}, self.out_sizes)

    def _repr_html_(self) -> str:
        """Return the picture that a notebook shows: the bases, and who holds each element."""
        from gfxlds.layout.drawing import as_html

        return as_html(str(self), dict(self.ins), self.out_sizes)

    def _why_not_invertible(self) -> str | None:
        reached = gf2.Span()
        for name, columns in self.ins:
            for bit, column in enumerate(columns):
                if not reached.add(column):
                    return (
                        f"{name}={1 << bit} maps to {list(self.unpack(column))}, as an earlier "
                        "position does; use pseudo_invert() to take the first of them"
                    )
        for column in gf2.units(self.out_bits):
            if column not in reached:
                return (
                    f"nothing maps to {list(self.unpack(column))}; "
                    "add a basis that does, or make the output smaller"
                )
        return None


def _not_a_layout(operation: str, operand: object) -> LayoutError:
    if isinstance(operand, DivisionFailure):
        return LayoutError(
            f"{operation} was given a division that failed ({operand}); "
            "test the result of divide_left with `if` before you use it"
        )
    return LayoutError(
        f"{operation} needs a LinearLayout, but was given {reprlib.repr(operand)}; "
        "make one with LinearLayout.from_bases or gfxlds.layout_of"
    )


def _names(dims: Iterable[object]) -> str:
    return f"({', '.join(map(str, dims))})"


def _integer(value: int) -> int:
    """Return a Python or numpy integer as an int, and anything else as -1, which is never legal."""
    try:
        return index(value)
    except TypeError:
        return -1


def _bits(size: int, dim: str) -> int:
    if gf2.is_power_of_two(number := _integer(size)):
        return gf2.log2(number)
    raise LayoutError(f"the size of {dim} must be a power of two, but is {reprlib.repr(size)}")


def _require_named(argument: str, value: object, example: str) -> None:
    if not isinstance(value, Mapping) or not all(isinstance(name, str) for name in value):
        raise LayoutError(
            f"{argument} must be a dict with a name for each dimension, such as {example}, "
            f"but is {reprlib.repr(value)}"
        )


def _checked_columns(
    in_dim: str, rows: Iterable[Iterable[int]], outs: Sequence[tuple[str, int]]
) -> tuple[int, ...]:
    """Pack the bases that a user gave for one input, or raise an error that names the wrong one."""
    try:
        bases = [[*map(index, row)] for row in rows]
    except TypeError:
        raise LayoutError(
            f"the bases of {in_dim} must be a list of lists of integers, such as "
            f"{[[1] + [0] * (len(outs) - 1)]}, but are {reprlib.repr(rows)}"
        ) from None
    columns: list[int] = []
    for bit, basis in enumerate(bases):
        try:
            columns.append(_pack(basis, outs))
        except LayoutError as error:
            raise LayoutError(f"{in_dim}={1 << bit}: {error}") from None
    return tuple(columns)


@lru_cache(maxsize=1024)
def _product_outs(inner: _Widths, outer: _Widths) -> _Widths:
    low, high = dict(inner), dict(outer)
    names = _merged(tuple(low), tuple(high))
    return tuple([(name, low.get(name, 0) + high.get(name, 0)) for name in names])


@lru_cache(maxsize=256)
def _merged(first: tuple[str, ...], second: tuple[str, ...]) -> tuple[str, ...]:
    """Return the names of both lists, in an order that keeps the order of each.

    Where the lists leave a choice, or contradict each other, `first` has its way.

    >>> _merged(("lane", "block"), ("register", "lane", "warp"))
    ('register', 'lane', 'block', 'warp')
    """
    names: list[str] = []
    for name in first:
        if name in second:
            names += [other for other in second[: second.index(name)] if other not in first]
        names.append(name)
    return tuple(dict.fromkeys([*names, *second]))


def _pack(coordinates: Sequence[int], outs: Sequence[tuple[str, int]]) -> int:
    if len(coordinates) != len(outs):
        raise LayoutError(
            f"basis {list(coordinates)} must have one coordinate for each of the outputs "
            f"{_names(dict(outs))}"
        )
    image = shift = 0
    for coordinate, (name, bits) in zip(coordinates, outs):
        if not 0 <= coordinate < 1 << bits:
            raise LayoutError(
                f"basis {list(coordinates)} is outside {name} (size {1 << bits}); "
                f"that coordinate must be from 0 to {(1 << bits) - 1}"
            )
        image |= coordinate << shift
        shift += bits
    return image


def _repack(
    ins: Iterable[tuple[str, tuple[int, ...]]], old: _Widths, new: _Widths, shifts: _Widths = ()
) -> tuple[tuple[str, tuple[int, ...]], ...]:
    """Return a layout's bases, each packed into an int, re-encoded for different outputs.

    `old` and `new` list each output's name and width in bits. `shifts` shifts the named outputs
    left by a number of bits. Bits that do not fit are dropped.
    """
    if (moved := _moved_bits(old, new, shifts)) is None:
        return tuple(ins)
    return tuple([(name, tuple([gf2.apply(moved, c) for c in columns])) for name, columns in ins])


@lru_cache(maxsize=1024)
def _moved_bits(old: _Widths, new: _Widths, shifts: _Widths) -> tuple[int, ...] | None:
    """Return where `_repack` moves each bit of a packed basis, or None if no bit moves."""
    places: dict[str, tuple[int, int]] = {}
    shift = 0
    for name, bits in new:
        places[name] = (shift, bits)
        shift += bits
    moved: list[int] = []
    for name, bits in old:
        shift, room = places.get(name, (0, 0))
        up = dict(shifts).get(name, 0)
        moved += [1 << shift + bit if 0 <= bit < room else 0 for bit in range(up, up + bits)]
    return None if moved == [*gf2.units(len(moved))] else tuple(moved)
