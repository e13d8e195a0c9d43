"""Shared encodings: which element of a tensor lies at each LDS offset, before padding.

Each record checks itself when made, and `str` gives its TTGIR text.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from gfxlds.layout import gf2, tiling
from gfxlds.layout.linear import Bases, LayoutError, LinearLayout
from gfxlds.layout.tiling import Shape, Tile, bases_text, cga_text

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Offsets = TypeVar("Offsets", int, "NDArray[np.int64]")
"""One offset, or an array of them."""

Padding = tuple[tuple[int, int], ...]
"""(interval, pad) pairs in elements: `pad` unused elements follow each whole `interval`."""


@dataclass(frozen=True, slots=True)
class Swizzled:
    """Rows in `order`, with each row's groups of `vec` elements XORed by the row's phase.

    The rotating form also XORs in the number of the block of rows.
    """

    vec: int
    per_phase: int
    max_phase: int
    order: tuple[int, ...]
    cga: Bases = ()
    rotating: bool = False

    def __post_init__(self) -> None:
        tiling.require_permutation(self.order)
        tiling.require_powers_of_two("vec", [self.vec])
        tiling.require_powers_of_two("perPhase", [self.per_phase])
        tiling.require_powers_of_two("maxPhase", [self.max_phase])
        tiling.require_cga(self.cga, self.rank)

    @property
    def rank(self) -> int:
        return len(self.order)

    def __str__(self) -> str:
        return (
            f"#ttg.{'amd_rotating_shared' if self.rotating else 'swizzled_shared'}"
            f"<{{vec = {self.vec}, perPhase = {self.per_phase}, maxPhase = {self.max_phase}, "
            f"order = {list(self.order)}{cga_text(self.cga)}}}>"
        )


@dataclass(frozen=True, slots=True)
class Padded:
    """A permutation of the offset bits, then padding."""

    padding: Padding
    offset: Bases
    block: Bases
    rank: int

    def __post_init__(self) -> None:
        if not self.padding:
            raise LayoutError("a padded encoding needs at least one interval:+pad pair")
        intervals, pads = zip(*self.padding)
        tiling.require_powers_of_two("each padding interval", intervals)
        tiling.require_powers_of_two("each pad", pads)
        if len(set(intervals)) != len(intervals):
            raise LayoutError(f"padding intervals must differ, but are {list(intervals)}")
        for name, bases in (("offset", self.offset), ("block", self.block)):
            tiling.require_bases(name, bases, self.rank)
            tiling.require_unswizzled(name, bases)
        if not all(map(any, self.offset)):
            raise LayoutError("a padded encoding cannot have an offset basis of zero")
        tiling.require_covering("the layout", self.offset + self.block, self.rank, once=True)

    @staticmethod
    def in_order(
        padding: Padding, order: Sequence[int], shape: Sequence[int], cga: Bases = ()
    ) -> Padded:
        """The short form: a tensor of `shape` laid out in `order`, fastest dimension first."""
        tiling.require_permutation(order)
        tiling.require_cga(cga, len(order))
        tile = Tile(len(order), "offset")
        blocks = tile.cover(shape, order, cga).bases("block")
        return Padded(padding, tuple(tile.bases["offset"]), blocks, len(order))

    @property
    def shape(self) -> Shape:
        return tiling.extents(self.offset + self.block, self.rank)

    @property
    def order(self) -> tuple[int, ...]:
        return tiling.order_of(self.offset, self.rank)

    @property
    def cga(self) -> Bases:
        return _cga_of(self.offset, self.block, self.rank)

    @property
    def is_in_order(self) -> bool:
        """Whether the short form can spell it."""
        try:
            return self == Padded.in_order(self.padding, self.order, self.shape, self.cga)
        except LayoutError:
            return False

    def __str__(self) -> str:
        pairs = ", ".join(f"{interval}:+{pad}" for interval, pad in self.padding)
        if self.is_in_order and not self.block:
            body = f"order = {list(self.order)}, shape = {list(self.shape)}"
        else:
            body = f"offset = {bases_text(self.offset)}, block = {bases_text(self.block)}"
        return f"#ttg.padded_shared<[{pairs}] {{{body}}}>"


@dataclass(frozen=True, slots=True)
class SharedLinear:
    """Bases written out: any XOR swizzle."""

    offset: Bases
    block: Bases = ()
    alignment: int = 16

    def __post_init__(self) -> None:
        if not (self.offset + self.block) or not self.rank:
            raise LayoutError(
                "a shared_linear encoding needs at least one basis, to give it a rank"
            )
        tiling.require_powers_of_two("alignment", [self.alignment])
        tiling.require_bases("offset", self.offset, self.rank)
        tiling.require_bases("block", self.block, self.rank)
        tiling.require_covering("the layout", self.offset + self.block, self.rank, once=True)

    @property
    def rank(self) -> int:
        return len((self.offset or self.block)[0])

    @property
    def shape(self) -> Shape:
        return tiling.extents(self.offset + self.block, self.rank)

    @property
    def order(self) -> tuple[int, ...]:
        return tiling.order_of(self.offset, self.rank)

    @property
    def cga(self) -> Bases:
        return _cga_of(self.offset, self.block, self.rank)

    def __str__(self) -> str:
        block = f", block = {bases_text(self.block)}" if self.block else ""
        return (
            f"#ttg.shared_linear<{{offset = {bases_text(self.offset)}{block}}}, "
            f"alignment = {self.alignment}>"
        )


@dataclass(frozen=True, slots=True)
class Partitioned:
    """Bands along `dim`, dealt in turn to buffers that lie in different physical partitions."""

    partitions: int
    groups: int
    dim: int
    piece: Swizzled | Padded | SharedLinear

    def __post_init__(self) -> None:
        tiling.require_powers_of_two("numPartitions", [self.partitions])
        if self.partitions == 1:
            raise LayoutError("numPartitions must be at least 2: for one, use the piece's layout")
        tiling.require_powers_of_two("numGroups", [self.groups])
        if isinstance(self.piece, Partitioned):
            raise LayoutError("partitionLayout cannot itself be partitioned")
        if not 0 <= self.dim < self.rank:
            raise LayoutError(f"partitionDim = {self.dim} is outside the rank {self.rank}")

    @property
    def rank(self) -> int:
        return self.piece.rank

    @property
    def order(self) -> tuple[int, ...]:
        return self.piece.order

    @property
    def cga(self) -> Bases:
        return self.piece.cga

    @property
    def pieces(self) -> int:
        return self.partitions * self.groups

    def piece_shape(self, shape: Sequence[int]) -> Shape:
        if shape[self.dim] % self.pieces:
            raise LayoutError(
                f"dimension {self.dim} has {shape[self.dim]} elements, "
                f"too few for {self.pieces} pieces (numPartitions x numGroups)"
            )
        return (*shape[: self.dim], shape[self.dim] // self.pieces, *shape[self.dim + 1 :])

    def __str__(self) -> str:
        return (
            f"#ttg.partitioned_shared<{{numPartitions = {self.partitions}, "
            f"numGroups = {self.groups}, partitionDim = {self.dim}, "
            f"partitionLayout = {self.piece}}}>"
        )


SharedEncoding = Swizzled | Padded | SharedLinear | Partitioned


def padding_of(encoding: SharedEncoding) -> Padding:
    piece = encoding.piece if isinstance(encoding, Partitioned) else encoding
    return piece.padding if isinstance(piece, Padded) else ()


def padded_offset(offset_elements: Offsets, padding: Padding) -> Offsets:
    """Where an element lies once the pads below it are counted.

    Offsets that share no bit may be padded apart and then added.
    """
    padded = offset_elements
    for interval, pad in padding:
        padded = padded + offset_elements // interval * pad
    return padded


def shared_layout(encoding: SharedEncoding, shape: Sequence[int]) -> LinearLayout:
    """(offset, block[, partition]) -> (dim0, dim1, ...) for one tile of this shape.

    An encoding that lists its bases has a shape of its own, which the result keeps.
    """
    tiling.require_rank(encoding.rank, shape)
    match encoding:
        case Swizzled():
            return _swizzled(encoding, shape)
        case Padded() | SharedLinear():
            bases = {"offset": encoding.offset, "block": encoding.block}
            return tiling.onto_shape(bases, encoding.shape)
        case Partitioned():
            along = f"dim{encoding.dim}"
            return (
                shared_layout(encoding.piece, encoding.piece_shape(shape))
                * LinearLayout.identity(encoding.partitions, "partition", along)
                * LinearLayout.identity(encoding.groups, "offset", along)
            )


def _swizzled(swizzled: Swizzled, shape: Sequence[int]) -> LinearLayout:
    # Triton gives each workgroup the whole tile's offsets for a rotating matrix.
    is_whole = swizzled.rotating and swizzled.rank > 1
    share = shape if is_whole else tiling.shape_per_cta(shape, swizzled.cga)
    tile = Tile(swizzled.rank, "offset")
    for dim in swizzled.order:
        tile.repeat("offset", dim, share[dim])
    if swizzled.rank > 1 and swizzled.max_phase > 1:
        column, row = swizzled.order[:2]
        bases = tile.bases["offset"]
        for bit in range(gf2.log2(share[column]), len(bases)):
            rows = bases[bit][row] // swizzled.per_phase
            phase = rows ^ rows // swizzled.max_phase if swizzled.rotating else rows
            shift = swizzled.vec * (phase % swizzled.max_phase) % share[column]
            bases[bit] = (*bases[bit][:column], shift, *bases[bit][column + 1 :])
    return tile.cover(shape, swizzled.order, swizzled.cga)


def _cga_of(offset: Bases, block: Bases, rank: int) -> Bases:
    share = tiling.extents(offset, rank)
    return tuple(tuple(step // size for step, size in zip(basis, share)) for basis in block)
