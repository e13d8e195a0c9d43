"""How the Tensor Data Mover (TDM) carries out a copy: which warp moves which tile, and where.

An element's *number* is its row-major index in the copied block. Every size is a power of two, so
splitting a copy means assigning each bit of that number to the tile of one instruction, to the
warps, to successive instructions, or to the workgroups.
"""

from __future__ import annotations

from functools import cached_property, lru_cache
from math import prod
from typing import Literal

from msgspec import Struct
from msgspec.structs import force_setattr

from gfxlds.layout import gf2
from gfxlds.layout.linear import LinearLayout
from gfxlds.layout.memdesc import MemDesc
from gfxlds.layout.shared import Partitioned
from gfxlds.layout.tiling import Shape
from gfxlds.support.structs import replace
from gfxlds.target import Target
from gfxlds.transfer.multicast import Multicast

TdmKind = Literal["load", "store", "gather", "scatter"]

MAX_RANK = 5
MAX_EXTENT = 0xFFFF
INTERVAL_BYTES = range(8, 1024 + 1)
"""The distances between pads that a TDM descriptor can encode."""
PAD_BYTES = range(4, 512 + 1, 4)
"""The sizes of a pad that a TDM descriptor can encode."""
PADDED_ROW_BYTES = 4
"""A TDM load can insert padding only if its rows are a multiple of this many bytes."""
_INDEX_BITS_PER_INSTRUCTION = 256


class RowIndices(Struct, frozen=True):
    """The row indices of a TDM gather or scatter."""

    layout: LinearLayout
    """The layout from (register, lane, warp, block) to the memdesc row that an index is for."""
    index_bits: int


class TdmCopy(Struct, frozen=True, dict=True):
    """A TDM copy between global memory and an LDS buffer, before it is split among the warps."""

    kind: TdmKind
    memdesc: MemDesc
    warps: int
    block_shape: Shape = ()
    """The shape of the block that is copied.

    It defaults to the memdesc's shape, with one row for each index in a gather or scatter.
    """
    warp_hint: int | None = None
    """A mask of the warps that may take part, or None to allow all warps."""
    rows: RowIndices | None = None
    may_multicast: bool = True

    def __post_init__(self) -> None:
        if not self.block_shape:
            shape = self.memdesc.shape
            rows = self.rows.layout.out_size("dim0") if self.rows else shape[0]
            force_setattr(self, "block_shape", (rows, *shape[1:]))

    @property
    def is_load(self) -> bool:
        return self.kind in ("load", "gather")

    @property
    def mnemonic(self) -> str:
        return "tensor_load_to_lds" if self.is_load else "tensor_store_from_lds"

    @cached_property
    def places(self) -> dict[int, int]:
        """A map from each bit of an element's row-major index to its effect on the LDS position.

        A position is one int, with the element offset in its low bits and the partition above them.
        Index bits that select another workgroup's part of the block are left out.
        """
        memdesc = self.memdesc
        places: dict[int, int] = {}
        for bit in gf2.units(gf2.log2(prod(self.block_shape))):
            place = memdesc.place_of(_coordinates(bit, memdesc.shape)[-memdesc.encoding.rank :])
            if place is not None:
                places[bit] = place
        return places

    @cached_property
    def workgroup_starts(self) -> tuple[int, ...]:
        """The row-major index of the first element of each of the workgroups 1, 2, 4, ..."""
        shape = self.memdesc.shape
        return tuple(_number(basis, shape) for basis in self.memdesc.layout.bases("block"))


class TdmSplit(Struct, frozen=True):
    """The division of a TDM copy into tiles, each moved by one instruction of one warp.

    `tile`, `issue` and `warp` are basis vectors, each given as a row-major index into the copied
    block. They step through the elements of one tile, through one warp's instructions, and through
    the warps, respectively.
    """

    tile: tuple[int, ...]
    issue: tuple[int, ...]
    warp: tuple[int, ...]
    idle_bits: int
    """A mask of the warp id bits that do not select a tile.

    A warp takes part in the copy only if its id equals `first_warp` in these bits.
    """
    first_warp: int = 0
    registers: tuple[int, ...] = ()
    """The register bits of a gather's or scatter's row indices, without broadcast ones.

    The bits that vary within one instruction come first, then those that select the instruction.
    """

    @property
    def count(self) -> int:
        """The number of instructions that one warp issues."""
        return 1 << len(self.issue)


class TdmPlan(Struct, frozen=True):
    """The instructions of a TDM copy.

    In each instruction, a warp moves one tile to or from LDS bytes that are consecutive apart from
    regular pads.
    """

    copy: TdmCopy
    split: TdmSplit
    interval_bytes: int
    pad_bytes: int
    """The bytes skipped after every `interval_bytes`. Both are 0 if there is no padding."""

    @property
    def count(self) -> int:
        return self.split.count

    @property
    def tile_shape(self) -> Shape:
        """The shape of the tile that one warp moves in one instruction."""
        return self._shape_of(gf2.support(self.split.tile))

    @property
    def workgroup_shape(self) -> Shape:
        """The shape of one workgroup's share of the block."""
        return self._shape_of(gf2.support(self.copy.places))

    @property
    def active_warps(self) -> tuple[int, ...]:
        """The warps that move a tile."""
        first, idle = self.split.first_warp, self.split.idle_bits
        return tuple(warp for warp in range(self.copy.warps) if not (warp ^ first) & idle)

    @property
    def multicast(self) -> Multicast:
        starts = self.copy.workgroup_starts
        is_shared = self.copy.is_load and self.copy.may_multicast
        return Multicast.of(starts) if is_shared else Multicast(1 << len(starts))

    @property
    def moved_bytes(self) -> int:
        """The bytes that the copy moves for one workgroup."""
        return self.copy.memdesc.element_bytes << len(self.copy.places)

    @property
    def row_bytes(self) -> int:
        """The bytes in one row of the tile that a single TDM instruction moves.

        Such a row is known to be contiguous in global memory.
        """
        return tile_row_bytes(self.copy, self.split.tile)

    def cache_line_use(self, target: Target) -> float:
        """Return the fraction of a cache line that one aligned row of a tile fills."""
        return min(self.row_bytes / target.cache_line_bytes, 1.0)

    def start(self, number: int) -> Shape:
        """Return the coordinates in the block of the element with row-major index `number`."""
        return _coordinates(number, self.copy.block_shape)

    def place(self, number: int) -> int:
        """Return the LDS position of the element whose row-major index in the block is `number`.

        The position is one int, with the element offset in its low bits and the partition above
        them.
        """
        return _place(self.copy, number)

    def _shape_of(self, bits: int) -> Shape:
        return tuple([1 << mask.bit_count() for mask in self.start(bits)])


def plan_tdm(copy: TdmCopy) -> TdmPlan:
    """Plan a TDM copy, for which `tdm_problems` must have found no error.

    The split is Triton's, with one exception. A subslice's tile may lie in LDS with gaps that TDM's
    padding cannot express, and is then cut into several instructions.
    """
    split = split_as_triton(copy)
    kept, interval_bytes, pad_bytes = _fit_padding(copy, split.tile)
    if kept < len(split.tile):
        split = replace(split, tile=split.tile[:kept], issue=split.tile[kept:] + split.issue)
    return TdmPlan(copy, split, interval_bytes, pad_bytes)


@lru_cache(maxsize=256)
def split_as_triton(copy: TdmCopy) -> TdmSplit:
    """Return the way in which Triton divides a TDM copy among warps and instructions."""
    return _split_rows(copy, copy.rows) if copy.rows else _split_block(copy)


def tile_row_bytes(copy: TdmCopy, tile: tuple[int, ...]) -> int:
    """Return the bytes in one row of the tile that one TDM instruction copies.

    `tile` lists the bits of an element's row-major index that vary within the tile, each as a power
    of two.
    """
    return copy.memdesc.element_bytes << sum(bit < copy.block_shape[-1] for bit in tile)


def _split_block(copy: TdmCopy) -> TdmSplit:
    """Divide a TDM load or store among the warps, splitting the outermost dimension first.

    A partitioned buffer consists of pieces, and one instruction's tile may not span two of them.
    Its pieces are therefore divided among the warps first, and any left over take further
    instructions. A row of a piece is never split.
    """
    shape = copy.block_shape
    encoding = copy.memdesc.encoding
    # For each dimension, the index bits that stay in a tile and those that the warps take.
    tile_bits = [
        [bit for bit in copy.places if _coordinates(bit, shape)[dim]] for dim in range(len(shape))
    ]
    warp_bits: list[list[int]] = [[] for _ in shape]
    first_warp, usable = _usable_warps(copy)
    spare = usable.bit_count()
    issue: tuple[int, ...] = ()

    def take(dim: int, most: int) -> list[int]:
        cut = max(len(tile_bits[dim]) - most, 0)
        top = tile_bits[dim][cut:]
        del tile_bits[dim][cut:]
        return top

    order = list(range(len(shape)))
    if isinstance(encoding, Partitioned):
        along = max(encoding.dim + len(shape) - encoding.rank, 0)
        pieces = take(along, gf2.log2(encoding.pieces))
        warp_bits[along] = pieces[:spare]
        issue = tuple(pieces[spare:])
        spare -= len(warp_bits[along])
        order = sorted(order[:-1], key=lambda dim: dim != along)
    for dim in order:
        more = take(dim, spare)
        warp_bits[dim] = more + warp_bits[dim]
        spare -= len(more)

    # Warp ids count along rows first, then columns, then the other dimensions from the inside out.
    starts = iter([bit for bits in warp_bits[-2:] + warp_bits[-3::-1] for bit in bits])
    warp = tuple(next(starts, 0) if bit & usable else 0 for bit in gf2.units(gf2.log2(copy.warps)))
    tile = tuple(sorted(bit for bits in tile_bits for bit in bits))
    return TdmSplit(tile, issue, warp, gf2.redundant_bits(warp), first_warp)


def _usable_warps(copy: TdmCopy) -> tuple[int, int]:
    """Return the first warp that `warp_hint` allows, and a mask of warp id bits.

    The mask has the bits in which the other allowed warps differ from the first.
    """
    if not copy.warp_hint:
        return 0, copy.warps - 1
    chosen = [warp for warp in range(copy.warp_hint.bit_length()) if copy.warp_hint >> warp & 1]
    return chosen[0], gf2.support(warp ^ chosen[0] for warp in chosen)


def _split_rows(copy: TdmCopy, rows: RowIndices) -> TdmSplit:
    """Split a TDM gather or scatter: each warp moves the rows whose indices it holds.

    One instruction takes as many rows as are consecutive, up to the number of indices it can hold.
    """
    width = copy.block_shape[-1]
    columns, warp = rows.layout.columns("register"), rows.layout.columns("warp")
    registers = gf2.nonzero_inputs(columns)
    held = [row for row in columns if row]
    run = min(gf2.consecutive_bits(held), gf2.log2(_INDEX_BITS_PER_INSTRUCTION // rows.index_bits))
    starts = tuple([row * width for row in held])
    tile = (*(bit for bit in copy.places if bit < width), *starts[:run])
    idle_bits = gf2.redundant_bits(warp, held)
    warp = tuple([0 if idle_bits >> bit & 1 else row * width for bit, row in enumerate(warp)])
    return TdmSplit(tile, starts[run:], warp, idle_bits, registers=registers)


def _fit_padding(copy: TdmCopy, tile: tuple[int, ...]) -> tuple[int, int, int]:
    """Return how much of a tile one TDM instruction can move, and the padding that it uses.

    The result is (log2 of the elements moved, bytes between pads, bytes in a pad). The last two are
    0 if the instruction does not pad.
    """
    memdesc = copy.memdesc
    places = [_place(copy, bit) for bit in tile]
    steps = [memdesc.byte_offset(p) if p < memdesc.slot_elements else 0 for p in places]
    dense = gf2.consecutive_bits(steps, memdesc.element_bytes)
    if dense == len(steps):
        return dense, 0, 0
    interval_bytes = memdesc.element_bytes << dense
    pad_bytes = steps[dense] - interval_bytes
    if copy.is_load:
        is_wide = tile_row_bytes(copy, tile) % PADDED_ROW_BYTES == 0
        fits = is_wide and interval_bytes in INTERVAL_BYTES and pad_bytes in PAD_BYTES
    else:  # a store has no pad rule: it widens each row, and the bounds clip it again
        is_row = tile[dense] >= copy.block_shape[-1] > gf2.support(tile[:dense])
        fits = is_row and pad_bytes > 0 and steps[dense] <= MAX_EXTENT * memdesc.element_bytes
    if not fits:
        return dense, 0, 0
    return dense + gf2.consecutive_bits(steps[dense:], steps[dense]), interval_bytes, pad_bytes


def _place(copy: TdmCopy, number: int) -> int:
    place = 0
    for bit, step in copy.places.items():
        if number & bit:
            place ^= step
    return place


def _coordinates(number: int, shape: Shape) -> Shape:
    """Convert a row-major index to coordinates in `shape`."""
    coordinates: list[int] = []
    for size in reversed(shape):
        number, coordinate = divmod(number, size)
        coordinates.append(coordinate)
    return tuple(reversed(coordinates))


def _number(coordinates: Shape, shape: Shape) -> int:
    """Convert coordinates in the last dimensions of `shape` to a row-major index."""
    number = 0
    for coordinate, size in zip(coordinates, shape[-len(coordinates) :]):
        number = number * size + coordinate % size
    return number
