"""An immutable linear map over GF(2), with named input and output dimensions.

A layout says where each power of two of each input goes; every other input is an XOR of those.
With `warp = [[2, 1], [1, 0]]`, warp 3 lands on [2, 1] ^ [1, 0] = [3, 1].

The vocabulary and the direction (hardware position to tensor index) are Triton's. Padding and
buffer bases add rather than XOR, so no layout can express them: see `memdesc`.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from gfxlds.layout import gf2

Basis = tuple[int, ...]
Bases = tuple[Basis, ...]


class LayoutError(ValueError):
    """A layout or an encoding is illegal; the message names the cause."""


@dataclass(frozen=True, slots=True)
class DivisionFailure:
    """The basis that stopped a left division."""

    in_dim: str
    bit: int
    found: Basis | None
    """None when the layout has too few bases along `in_dim`."""
    expected: Basis
    """What the basis should be; for one outside the tile, the nearest image that would do."""
    inside_tile: bool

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
    """The images of the input bases. Each image packs its outputs into one int, first one lowest.

    >>> tile = LinearLayout.identity(4, "lane", "x") * LinearLayout.identity(2, "register", "y")
    >>> tile.apply(lane=3, register=1)
    {'x': 3, 'y': 1}
    """

    ins: tuple[tuple[str, tuple[int, ...]], ...] = ()
    """Each input's name and its packed images."""
    outs: tuple[tuple[str, int], ...] = ()
    """Each output's name and its width in bits."""

    @staticmethod
    def identity(size: int, in_dim: str, out_dim: str) -> LinearLayout:
        """x -> x, for x below `size`."""
        return LinearLayout(((in_dim, gf2.units(_bits(size))),), ((out_dim, _bits(size)),))

    @staticmethod
    def zeros(size: int, in_dim: str, out_dim: str, out_size: int = 1) -> LinearLayout:
        """x -> 0, for x below `size`: a broadcast."""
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
        """The packed images of all inputs, first input first."""
        return [column for _, columns in self.ins for column in columns]

    def columns(self, in_dim: str) -> tuple[int, ...]:
        """The packed images of one input. An absent input has size 1, and so none."""
        for name, columns in self.ins:
            if name == in_dim:
                return columns
        return ()

    def bases(self, in_dim: str) -> Bases:
        return tuple(self.unpack(column) for column in self.columns(in_dim))

    def in_size(self, in_dim: str) -> int:
        return 1 << len(self.columns(in_dim))

    def out_size(self, out_dim: str) -> int:
        return 1 << dict(self.outs).get(out_dim, 0)

    def pack(self, coordinates: Sequence[int]) -> int:
        return _pack(coordinates, self.outs)

    def unpack(self, image: int) -> Basis:
        coordinates: list[int] = []
        for _, bits in self.outs:
            coordinates.append(image & (1 << bits) - 1)
            image >>= bits
        return tuple(coordinates)

    def apply(self, **position: int) -> dict[str, int]:
        """The image of a position; inputs left out are 0."""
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
        """The same map with its outputs reordered, added, dropped or cut to the given widths."""
        outs = tuple(outs)
        if outs == self.outs:
            return self
        return LinearLayout(_repack(self.ins, self.outs, outs), outs)

    def zeros_like(self) -> LinearLayout:
        return LinearLayout(tuple((name, (0,) * len(c)) for name, c in self.ins), self.outs)

    def sublayout(self, in_dims: Collection[str], out_dims: Collection[str]) -> LinearLayout:
        """The block of the matrix that maps these inputs to these outputs."""
        kept = LinearLayout(tuple(pair for pair in self.ins if pair[0] in in_dims), self.outs)
        return kept.with_outs([pair for pair in self.outs if pair[0] in out_dims])

    def __mul__(self, outer: LinearLayout) -> LinearLayout:
        """The direct sum. In a dimension that both have, `self` takes the low bits.

        Law: identity(a) * identity(b) == identity(a * b).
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
        """Law: a.compose(b).apply(x) == b.apply(a.apply(x))."""
        through: list[int] = []
        for name, bits in self.outs:
            if bits > len(outer.columns(name)):
                raise LayoutError(f"cannot compose: output {name} is larger than that input")
            through += outer.columns(name)[:bits]
        ins = tuple((n, tuple([gf2.apply(through, c) for c in cs])) for n, cs in self.ins)
        return LinearLayout(ins, outer.outs)

    def invert(self) -> LinearLayout:
        """Law: a.compose(a.invert()) is the identity."""
        if not (self.is_injective() and self.is_surjective()):
            raise LayoutError("cannot invert a layout that is not a bijection")
        return self.pseudo_invert()

    def pseudo_invert(self) -> LinearLayout:
        """For each output, the first position that holds it."""
        ins: list[tuple[str, tuple[int, ...]]] = []
        shift = 0
        for name, bits in self.outs:
            ins.append((name, gf2.units(bits, shift)))
            shift += bits
        return LinearLayout(tuple(ins), self.outs).invert_and_compose(self)

    def invert_and_compose(self, outer: LinearLayout) -> LinearLayout:
        """For each of our positions, a position of `outer` that holds the same element.

        Law: a.invert_and_compose(b).compose(b) == a. An input that both layouts treat alike maps
        to itself, so that data which need not move does not.
        """
        if any(outer.out_size(name) < 1 << bits for name, bits in self.outs):
            raise LayoutError("cannot invert and compose: the outer layout has smaller outputs")
        inner = dict(self.with_outs(outer.outs).ins)
        fixed: dict[str, tuple[int, ...]] = {}
        free: list[int] = []
        for name, columns in outer.ins:
            if inner.get(name) == columns:
                fixed[name] = gf2.units(len(columns), len(free))
            free += columns if name not in fixed else [0] * len(columns)
        spans = (
            (gf2.Span(free), gf2.Span(outer.matrix)) if any(fixed.values()) else (gf2.Span(free),)
        )

        def solve(column: int) -> int:
            for span in spans:
                if (position := span.solve(column)) is not None:
                    return position
            raise LayoutError(f"the outer layout does not reach {list(outer.unpack(column))}")

        ins = tuple((n, fixed.get(n) or tuple(map(solve, cs))) for n, cs in inner.items())
        return LinearLayout(ins, tuple((name, len(columns)) for name, columns in outer.ins))

    def divide_left(self, tile: LinearLayout) -> LinearLayout | DivisionFailure:
        """What repeats `tile` to give this layout, or the first basis that forbids it.

        Law: tile * a.divide_left(tile) == a, up to the order of dimensions.
        """
        low = dict(tile.outs)
        if any(name not in self.out_dims for name in low):
            raise LayoutError("cannot divide: the tile has an output that the layout lacks")
        # A tile that is too large is also one whose bases are missing, which is the better reason.
        wide = self.with_outs([(name, max(bits, low.get(name, 0))) for name, bits in self.outs])
        for name, wanted in tile.with_outs(wide.outs).ins:
            found = wide.columns(name)
            for bit, column in enumerate(wanted):
                if bit >= len(found) or found[bit] != column:
                    image = wide.unpack(found[bit]) if bit < len(found) else None
                    return DivisionFailure(name, bit, image, wide.unpack(column), True)
        if wide.outs != self.outs:
            raise LayoutError("cannot divide: the tile is larger than the layout")
        inside = self.pack([(1 << low.get(name, 0)) - 1 for name in self.out_dims])
        ins: list[tuple[str, tuple[int, ...]]] = []
        for name, columns in self.ins:
            first = len(tile.columns(name))
            for bit, column in enumerate(columns[first:], first):
                if column & inside:
                    nearest = self.unpack(column & ~inside)
                    return DivisionFailure(name, bit, self.unpack(column), nearest, False)
            ins.append((name, columns[first:]))
        outs = tuple((name, bits - low.get(name, 0)) for name, bits in self.outs)
        lowered = {name: -bits for name, bits in low.items()}
        return LinearLayout(_repack(ins, self.outs, outs, lowered), outs)

    def quotient(self, dims: Collection[str]) -> LinearLayout | None:
        """The layout without `dims`, if it maps each of them to itself and nothing else to them."""
        shift, trivial = 0, 0
        for name, bits in self.outs:
            if name in dims:
                if self.columns(name) != gf2.units(bits, shift):
                    return None
                trivial |= (1 << bits) - 1 << shift
            shift += bits
        if any(self.columns(name) for name in dims if name not in self.out_dims):
            return None
        if any(gf2.support(columns) & trivial for name, columns in self.ins if name not in dims):
            return None
        return self.sublayout(set(self.in_dims) - set(dims), set(self.out_dims) - set(dims))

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
    raised: Mapping[str, int] | None = None,
) -> tuple[tuple[str, tuple[int, ...]], ...]:
    """Move images from one packing to another, shifting each output up by `raised` bits."""
    places: dict[str, tuple[int, int]] = {}
    shift = 0
    for name, bits in new:
        places[name] = (shift, bits)
        shift += bits
    moved: list[int] = []
    for name, bits in old:
        shift, room = places.get(name, (0, 0))
        up = raised.get(name, 0) if raised else 0
        moved += [1 << shift + bit if 0 <= bit < room else 0 for bit in range(up, up + bits)]
    if moved == [*gf2.units(len(moved))]:
        return tuple(ins)
    return tuple([(name, tuple([gf2.apply(moved, c) for c in columns])) for name, columns in ins])
