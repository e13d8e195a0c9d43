"""Shared encodings: which element of a tensor lies at each LDS offset, before padding.

Each record mirrors a TTGIR attribute. It validates its fields when it is created, and `str` gives
its TTGIR text. `shared_layout` turns an encoding and a shape into a `LinearLayout`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeVar

from msgspec import Struct

from gfxlds.layout import gf2, tiling
from gfxlds.layout.linear import Bases, LayoutError, LinearLayout
from gfxlds.layout.tiling import Shape, TileBuilder, bases_text, cga_text
from gfxlds.support.structs import replace

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Offsets = TypeVar("Offsets", int, "NDArray[np.int64]")
"""The type of either one offset or a numpy array of offsets."""

Padding = tuple[tuple[int, int], ...]
"""(interval, pad) pairs in elements: `pad` unused elements follow each whole `interval`."""


class Swizzled(Struct, frozen=True):
    """`#ttg.swizzled_shared`: rows in `order`, each permuted by an XOR with the row's phase.

    Row r has phase `r // per_phase % max_phase`, which is XORed into the index of each group of
    `vec` elements.
    """

    vec: int
    per_phase: int
    max_phase: int
    order: tuple[int, ...]
    cga: Bases = ()
    rotating: bool = False
    """Whether this is `#ttg.amd_rotating_shared`, whose phases change with each block of rows."""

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


class Padded(Struct, frozen=True):
    """`#ttg.padded_shared`: a permutation of the offset bits, followed by padding."""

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
        """Return the padded encoding of a tensor laid out in `order`, fastest dimension first."""
        tiling.require_permutation(order)
        tiling.require_cga(cga, len(order))
        tile = TileBuilder(len(order), "offset")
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
        """Whether an `order` and a `shape` fully describe this encoding, with no explicit bases."""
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


class SharedLinear(Struct, frozen=True):
    """`#ttg.shared_linear`: a shared encoding that lists its bases, to express any XOR swizzle."""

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


class Partitioned(Struct, frozen=True):
    """`#ttg.partitioned_shared`: a tensor spread over several physical LDS partitions.

    The tensor is cut along `dim` into `partitions * groups` pieces, each with the encoding `piece`.
    Piece i goes to buffer `i % partitions`, and the allocator keeps those buffers in different
    physical partitions.
    """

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
        """Return the shape of one piece of a tensor of `shape`."""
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


def shortest_interval(padding: Padding) -> int | None:
    """Return the smallest padding interval, in elements, or None if there is no padding."""
    return min(padding)[0] if padding else None


def padded_offset(offset_elements: Offsets, padding: Padding) -> Offsets:
    """Return an element's offset after adding the pads that come before it.

    Law: if `a & b == 0`, then `padded_offset(a | b) == padded_offset(a) + padded_offset(b)`.

    >>> padded_offset(130, ((64, 8),))
    146
    """
    padded = offset_elements
    for interval, pad in padding:
        padded = padded + offset_elements // interval * pad
    return padded


def shared_layout(encoding: SharedEncoding, shape: Sequence[int]) -> LinearLayout:
    """Return the layout (offset, block[, partition]) -> (dim0, dim1, ...) of one tile in LDS.

    An encoding that lists its bases implies a shape, which the result has in place of `shape`.

    >>> swizzled = Swizzled(vec=2, per_phase=1, max_phase=4, order=(1, 0))
    >>> shared_layout(swizzled, (4, 8)).apply(offset=8)
    {'dim0': 1, 'dim1': 2}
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
    tile = TileBuilder(swizzled.rank, "offset")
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
    """Return the CGALayout that corresponds to an encoding's `block` bases.

    Each basis is divided by the shape of one workgroup's part of the tensor, which the `offset`
    bases give.
    """
    share = tiling.extents(offset, rank)
    return tuple(tuple(step // size for step, size in zip(basis, share)) for basis in block)


def transposed_encoding(encoding: SharedEncoding, order: Sequence[int]) -> SharedEncoding:
    """Return the encoding of a transposed view of the same bytes.

    Dimension d of the view is dimension `order[d]` of the source.
    """

    def permuted(bases: Bases) -> Bases:
        return tuple(tuple(basis[dim] for dim in order) for basis in bases)

    match encoding:
        case Swizzled():
            renamed = tuple(order.index(dim) for dim in encoding.order)
            return replace(encoding, order=renamed, cga=permuted(encoding.cga))
        case Padded() | SharedLinear():
            return replace(
                encoding, offset=permuted(encoding.offset), block=permuted(encoding.block)
            )
        case Partitioned():
            piece = transposed_encoding(encoding.piece, order)
            return replace(encoding, dim=order.index(encoding.dim), piece=piece)


def can_transpose_subslice(encoding: SharedEncoding) -> bool:
    """Return whether Triton can transpose a subslice of a buffer with this encoding.

    For rotating and `shared_linear` encodings, Triton builds the layout for the subslice's shape
    instead of the allocation's, and then fails.
    """
    piece = encoding.piece if isinstance(encoding, Partitioned) else encoding
    is_rotating = isinstance(encoding, Swizzled) and encoding.rotating
    return not (is_rotating or isinstance(piece, SharedLinear))


def reshaped_encoding(
    encoding: SharedEncoding, shape: Sequence[int], to: Sequence[int]
) -> SharedEncoding:
    """Return the encoding of a view that reshapes `shape` to `to`, in row-major order."""
    if isinstance(encoding, Partitioned):
        raise LayoutError("a partitioned buffer cannot be reshaped")
    layout = shared_layout(encoding, shape)
    row_major = layout.with_outs(layout.outs[::-1])
    outs = tiling.tensor_dims(to)
    layout = LinearLayout(row_major.ins, outs[::-1]).with_outs(outs)
    offset, block = layout.bases("offset"), layout.bases("block")
    if isinstance(encoding, Padded):
        return Padded(encoding.padding, offset, block, len(to))
    return SharedLinear(offset, block)
