"""Helpers for all encodings: fitting a tile to a tensor's shape, and checking parameters.

`cga` is an encoding's CGALayout: the bases by which a cluster's workgroups split the tensor,
counted in units of one workgroup's share.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from operator import mul

from gfxlds.layout import gf2
from gfxlds.layout.linear import Bases, Basis, LayoutError, LinearLayout

Shape = tuple[int, ...]


def tensor_dims(shape: Sequence[int]) -> tuple[tuple[str, int], ...]:
    """Return the output dimensions of a layout for this shape, as (name, log2 of size) pairs."""
    require_powers_of_two("each dimension of the shape", shape)
    return tuple([(f"dim{dim}", gf2.log2(size)) for dim, size in enumerate(shape)])


def extents(bases: Iterable[Basis], rank: int) -> Shape:
    """Return the smallest power-of-two shape that contains all the bases.

    >>> extents([(0, 1), (2, 0)], rank=2)
    (4, 2)
    """
    masks = [gf2.support(coordinates) for coordinates in zip(*bases)] or [0] * rank
    return tuple([1 << mask.bit_length() for mask in masks])


def order_of(bases: Bases, rank: int) -> tuple[int, ...]:
    """Return the dimensions in the order in which the bases first move along them.

    Dimensions that no basis moves along come last, from the highest to the lowest.
    """
    moved = [dim for basis in bases for dim, step in enumerate(basis) if step]
    return tuple(dict.fromkeys([*moved, *reversed(range(rank))]))


def zero_dim(bases: Bases, dim: int) -> Bases:
    """Return the bases with their coordinate along `dim` set to zero."""
    return tuple((*basis[:dim], 0, *basis[dim + 1 :]) for basis in bases)


def shape_per_cta(shape: Sequence[int], cga: Bases) -> Shape:
    """Return the shape of one workgroup's share of a tensor that the cluster splits by `cga`."""
    if not cga:
        return tuple(shape)
    return tuple(size // min(size, split) for size, split in zip(shape, extents(cga, len(shape))))


def onto_shape(bases: Mapping[str, Iterable[Basis]], shape: Sequence[int]) -> LinearLayout:
    """Return the layout with these bases for each input, onto a tensor of `shape`.

    A basis coordinate outside the tensor becomes 0, so the positions that use it hold duplicates of
    other elements.
    """
    ins = tuple([(name, _packed(rows, shape, shape)) for name, rows in bases.items()])
    return LinearLayout(ins, tensor_dims(shape))


def _packed(bases: Iterable[Basis], shape: Sequence[int], limits: Sequence[int]) -> tuple[int, ...]:
    """Return each basis as one int that packs its coordinates in a tensor of `shape`.

    A coordinate that is not below its entry of `limits` becomes 0.
    """
    strides = [*accumulate(shape, mul, initial=1)]
    images: list[int] = []
    for basis in bases:
        image = 0
        for coordinate, limit, stride in zip(basis, limits, strides):
            if 0 < coordinate < limit:
                image += coordinate * stride
        images.append(image)
    return tuple(images)


class TileBuilder:
    """A builder that grows a layout from one element, by repeating the tile built so far.

    >>> tile = TileBuilder(2, "register", "lane")
    >>> tile.repeat("register", dim=1, count=2)
    >>> tile.repeat("lane", dim=1, count=4)
    >>> tile.shape, tile.bases["lane"]
    ([1, 8], [(0, 2), (0, 4)])
    """

    def __init__(self, rank: int, *in_dims: str) -> None:
        self.shape = [1] * rank
        self.bases: dict[str, list[Basis]] = {name: [] for name in in_dims}

    def repeat(self, in_dim: str, dim: int, count: int) -> None:
        """Lay `count` copies of the tile side by side along `dim`, numbered by input `in_dim`."""
        after = (0,) * (len(self.shape) - dim - 1)
        for _ in range(max(count, 1).bit_length() - 1):
            self.bases[in_dim].append((0,) * dim + (self.shape[dim],) + after)
            self.shape[dim] *= 2

    def broadcast(self, in_dim: str, count: int) -> None:
        """Make input `in_dim` `count` times larger, with the new positions holding copies."""
        self.bases[in_dim] += [(0,) * len(self.shape)] * gf2.log2(count)

    def arrange(self, **placement: Bases) -> None:
        """Enlarge the tile built so far by repeating it at the positions in `placement`.

        `placement` gives further bases for each input dimension, such as `warp`. Their coordinates
        count whole tiles, not elements.
        """
        for in_dim, bases in placement.items():
            self.bases[in_dim] += [tuple(map(mul, basis, self.shape)) for basis in bases]
        grid = extents([b for bases in placement.values() for b in bases], len(self.shape))
        self.shape = [count * size for count, size in zip(grid, self.shape)]

    def cover(self, shape: Sequence[int], order: Iterable[int], cga: Bases) -> LinearLayout:
        """Return the layout that repeats the tile until it covers a tensor of `shape`.

        The builder's first input, such as `register`, repeats it over one workgroup's part of the
        tensor, along the dimensions in `order`. The `block` input then repeats that part across
        workgroups, following the CGALayout `cga`.
        """
        require_rank(len(self.shape), shape)
        share = shape_per_cta(shape, cga)
        minor = next(iter(self.bases))
        for dim in order:
            self.repeat(minor, dim, share[dim] // self.shape[dim])
        ins = [(name, _packed(bases, shape, share)) for name, bases in self.bases.items()]
        blocks = _packed([tuple(map(mul, basis, share)) for basis in cga], shape, shape)
        return LinearLayout((*ins, ("block", blocks)), tensor_dims(shape))


def require_rank(rank: int, shape: Sequence[int]) -> None:
    if rank != len(shape):
        raise LayoutError(f"the encoding has rank {rank}, but the shape has rank {len(shape)}")


def require_powers_of_two(what: str, numbers: Sequence[int]) -> None:
    if not all(map(gf2.is_power_of_two, numbers)):
        shown = numbers[0] if len(numbers) == 1 else list(numbers)
        raise LayoutError(f"{what} must be a power of two, but found {shown}")


def require_permutation(order: Sequence[int]) -> None:
    if not order or sorted(order) != list(range(len(order))):
        raise LayoutError(f"order must be a permutation of the dimensions, but is {list(order)}")


def require_bases(what: str, bases: Bases, rank: int) -> None:
    """Raise LayoutError unless each basis has `rank` non-negative coordinates."""
    for basis in bases:
        if len(basis) != rank or min(basis, default=0) < 0:
            raise LayoutError(f"{what} basis {list(basis)} must be {rank} non-negative numbers")


def require_unswizzled(what: str, bases: Bases) -> None:
    """Raise LayoutError if a basis has more than one bit set over all its coordinates."""
    for basis in bases:
        if sum(map(int.bit_count, basis)) > 1:
            raise LayoutError(
                f"{what} basis {list(basis)} must move along one dimension, by a power of two"
            )


def require_covering(what: str, bases: Sequence[Basis], rank: int, once: bool) -> None:
    """Raise LayoutError unless XORs of `bases` reach every element of the shape they span.

    With `once`, the nonzero bases must also be linearly independent. `what` names the layout in the
    error.
    """
    layout = onto_shape({"all": bases}, extents(bases, rank))
    reached = gf2.Span()
    repeats: list[Basis] = []
    for basis, column in zip(bases, layout.matrix):
        if column and not reached.add(column):
            repeats.append(basis)
    if reached.rank < layout.out_bits:
        missed = layout.unpack(next(u for u in gf2.units(layout.out_bits) if u not in reached))
        raise LayoutError(f"{what} is not surjective: no XOR of its bases reaches {list(missed)}")
    if once and repeats:
        raise LayoutError(f"{what} is not a bijection: basis {list(repeats[0])} repeats others")


def require_cga(cga: Bases, rank: int) -> None:
    """Raise LayoutError unless `cga` is a legal CGALayout for a tensor of this rank."""
    if cga:
        require_bases("CGALayout", cga, rank)
        require_unswizzled("CGALayout", cga)
        require_covering("CGALayout", cga, rank, once=True)


def bases_text(bases: Bases) -> str:
    """Format bases as TTGIR writes them, such as `[[0, 1], [1, 0]]`."""
    return str([list(basis) for basis in bases])


def cga_text(cga: Bases) -> str:
    """Format an encoding's optional CGALayout field, with its leading comma."""
    return f", CGALayout = {bases_text(cga)}" if cga else ""
