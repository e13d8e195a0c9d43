"""How the Tensor Data Mover carries out a copy: which warp moves which tile, and where to.

Elements are numbered in row-major order, and every size is a power of two. So a split is just a
sharing-out of the bits of that number among tile, warp, instruction and workgroup.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from math import prod
from typing import Literal

from gfxlds.layout import gf2
from gfxlds.layout.linear import LinearLayout
from gfxlds.layout.memdesc import MemDesc
from gfxlds.layout.shared import Partitioned
from gfxlds.layout.tiling import Shape
from gfxlds.planning.transfer.cluster import Multicast
from gfxlds.target import Target

TdmKind = Literal["load", "store", "gather", "scatter"]

MAX_RANK = 5
MAX_EXTENT = 0xFFFF
INTERVAL_BYTES = range(8, 1024 + 1)
PAD_BYTES = range(4, 512 + 1, 4)
PADDED_ROW_BYTES = 4
"""Under a pad rule, each row of a tile must be a multiple of this."""
_INDEX_BITS_PER_INSTRUCTION = 256


@dataclass(frozen=True, slots=True)
class Rows:
    """The row indices of a gather or scatter."""

    layout: LinearLayout
    """(register, lane, warp, block) -> the row of the memdesc."""
    index_bits: int


@dataclass(frozen=True)
class TdmCopy:
    """What must move, before it is split."""

    kind: TdmKind
    memdesc: MemDesc
    warps: int
    block_shape: Shape = ()
    """What is moved: the memdesc's elements, under this shape or its own, or its first rows."""
    warp_hint: int | None = None
    """One bit for each warp that may take part."""
    rows: Rows | None = None
    may_multicast: bool = True

    def __post_init__(self) -> None:
        if not self.block_shape:
            shape = self.memdesc.shape
            rows = self.rows.layout.out_size("dim0") if self.rows else shape[0]
            object.__setattr__(self, "block_shape", (rows, *shape[1:]))

    @property
    def is_load(self) -> bool:
        return self.kind in ("load", "gather")

    @property
    def mnemonic(self) -> str:
        return "tensor_load_to_lds" if self.is_load else "tensor_store_from_lds"

    @cached_property
    def places(self) -> dict[int, int]:
        """The place of each bit of an element's number, if it stays within one workgroup."""
        memdesc = self.memdesc
        found: dict[int, int] = {}
        for bit in gf2.units(gf2.log2(prod(self.block_shape))):
            place = memdesc.place_of(_coordinates(bit, memdesc.shape)[-memdesc.encoding.rank :])
            if place is not None:
                found[bit] = place
        return found

    @cached_property
    def workgroup_starts(self) -> tuple[int, ...]:
        """The first element of workgroups 1, 2, 4, ..."""
        shape = self.memdesc.shape
        return tuple(_number(basis, shape) for basis in self.memdesc.layout.bases("block"))


@dataclass(frozen=True, slots=True)
class Split:
    """The element numbers that each basis of each level starts from."""

    tile: tuple[int, ...]
    issue: tuple[int, ...]
    warp: tuple[int, ...]
    idle_bits: int
    """Only the warps whose ids agree with `first_warp` in these bits move anything."""
    first_warp: int = 0
    registers: tuple[int, ...] = ()
    """The registers of row indices: the tile's, then the issues'."""

    @property
    def count(self) -> int:
        """The instructions that one warp issues."""
        return 1 << len(self.issue)


@dataclass(frozen=True)
class TdmPlan:
    """Each instruction streams one tile per warp to consecutive LDS bytes, but for one pad rule."""

    copy: TdmCopy
    split: Split
    interval_bytes: int
    pad_bytes: int
    """Skipped after each `interval_bytes` of the stream. Both are 0 where nothing is."""

    @property
    def count(self) -> int:
        return self.split.count

    @property
    def tile_shape(self) -> Shape:
        return self._shape_of(gf2.support(self.split.tile))

    @property
    def workgroup_shape(self) -> Shape:
        """One workgroup's share of the block."""
        return self._shape_of(gf2.support(self.copy.places))

    @property
    def active_warps(self) -> tuple[int, ...]:
        first, idle = self.split.first_warp, self.split.idle_bits
        return tuple(warp for warp in range(self.copy.warps) if not (warp ^ first) & idle)

    @property
    def multicast(self) -> Multicast:
        starts = self.copy.workgroup_starts
        is_shared = self.copy.is_load and self.copy.may_multicast
        return Multicast.of(starts) if is_shared else Multicast(1 << len(starts))

    @property
    def moved_bytes(self) -> int:
        """For one workgroup."""
        return self.copy.memdesc.element_bytes << len(self.copy.places)

    @property
    def row_bytes(self) -> int:
        """The longest run of global bytes that an instruction is known to move."""
        return tile_row_bytes(self.copy, self.split.tile)

    def cache_line_use(self, target: Target) -> float:
        """The share of each cache line that an aligned row fills."""
        return min(self.row_bytes / target.cache_line_bytes, 1.0)

    def start(self, number: int) -> Shape:
        """An element's coordinates in the descriptor's block."""
        return _coordinates(number, self.copy.block_shape)

    def place(self, number: int) -> int:
        return _place(self.copy, number)

    def _shape_of(self, bits: int) -> Shape:
        return tuple([1 << mask.bit_count() for mask in self.start(bits)])


def plan_tdm(copy: TdmCopy) -> TdmPlan:
    """Triton's split, for a copy that has no error.

    A tile of a subslice may lie in LDS with gaps that no pad rule gives. It is then cut further.
    """
    split = split_as_triton(copy)
    kept, interval_bytes, pad_bytes = _stream(copy, split.tile)
    if kept < len(split.tile):
        split = replace(split, tile=split.tile[:kept], issue=split.tile[kept:] + split.issue)
    return TdmPlan(copy, split, interval_bytes, pad_bytes)


@lru_cache(maxsize=256)
def split_as_triton(copy: TdmCopy) -> Split:
    return _split_rows(copy, copy.rows) if copy.rows else _split_block(copy)


def tile_row_bytes(copy: TdmCopy, tile: tuple[int, ...]) -> int:
    return copy.memdesc.element_bytes << sum(bit < copy.block_shape[-1] for bit in tile)


def _split_block(copy: TdmCopy) -> Split:
    """Warps take the top bits of each dimension in turn, outermost first.

    No tile may span two pieces of a partitioned buffer, so there the pieces come first, and
    instructions take those that the warps cannot. Nor is a piece's row ever split.
    """
    shape, encoding = copy.block_shape, copy.memdesc.encoding
    left = [[bit for bit in copy.places if _coordinates(bit, shape)[d]] for d in range(len(shape))]
    taken: list[list[int]] = [[] for _ in shape]
    first_warp, usable = _usable_warps(copy)
    spare, issue = usable.bit_count(), ()

    def take(dim: int, most: int) -> list[int]:
        cut = max(len(left[dim]) - most, 0)
        left[dim], top = left[dim][:cut], left[dim][cut:]
        return top

    order = list(range(len(shape)))
    if isinstance(encoding, Partitioned):
        along = max(encoding.dim + len(shape) - encoding.rank, 0)
        pieces = take(along, gf2.log2(encoding.pieces))
        taken[along], issue = pieces[:spare], tuple(pieces[spare:])
        spare -= len(taken[along])
        order = sorted(order[:-1], key=lambda dim: dim != along)
    for dim in order:
        more = take(dim, spare)
        taken[dim], spare = more + taken[dim], spare - len(more)

    # Warp ids count along rows first, then columns, then the other dimensions from the inside out.
    starts = iter([bit for bits in taken[-2:] + taken[-3::-1] for bit in bits])
    warp = tuple(next(starts, 0) if bit & usable else 0 for bit in gf2.units(gf2.log2(copy.warps)))
    tile = tuple(sorted(bit for bits in left for bit in bits))
    return Split(tile, issue, warp, gf2.redundant_bits(warp), first_warp)


def _usable_warps(copy: TdmCopy) -> tuple[int, int]:
    """The first warp that may take part, and the id bits in which the others differ from it."""
    if not copy.warp_hint:
        return 0, copy.warps - 1
    chosen = [warp for warp in range(copy.warp_hint.bit_length()) if copy.warp_hint >> warp & 1]
    return chosen[0], gf2.support(warp ^ chosen[0] for warp in chosen)


def _split_rows(copy: TdmCopy, rows: Rows) -> Split:
    """Each warp moves the rows whose indices it holds, as many at once as are consecutive."""
    width = copy.block_shape[-1]
    columns, warp = rows.layout.columns("register"), rows.layout.columns("warp")
    registers = tuple(1 << bit for bit, row in enumerate(columns) if row)
    held = [row for row in columns if row]
    run = min(gf2.consecutive_bits(held), gf2.log2(_INDEX_BITS_PER_INSTRUCTION // rows.index_bits))
    starts = tuple([row * width for row in held])
    tile = (*(bit for bit in copy.places if bit < width), *starts[:run])
    idle_bits = gf2.redundant_bits(warp, held)
    warp = tuple([0 if idle_bits >> bit & 1 else row * width for bit, row in enumerate(warp)])
    return Split(tile, starts[run:], warp, idle_bits, registers=registers)


def _stream(copy: TdmCopy, tile: tuple[int, ...]) -> tuple[int, int, int]:
    """How many of the tile's bits one stream can cover, and its pad rule."""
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
    for bit, each in copy.places.items():
        place ^= each if number & bit else 0
    return place


def _coordinates(number: int, shape: Shape) -> Shape:
    coordinates: list[int] = []
    for size in reversed(shape):
        number, coordinate = divmod(number, size)
        coordinates.append(coordinate)
    return tuple(reversed(coordinates))


def _number(coordinates: Shape, shape: Shape) -> int:
    number = 0
    for coordinate, size in zip(coordinates, shape[-len(coordinates) :]):
        number = number * size + coordinate % size
    return number
