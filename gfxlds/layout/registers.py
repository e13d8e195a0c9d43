"""Register encodings: which (register, lane, warp, block) holds each element of a tensor.

Each record mirrors a TTGIR attribute. It validates its fields when it is created, and `str` gives
its TTGIR text. `register_layout` turns an encoding and a shape into a `LinearLayout`.
"""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct

from gfxlds.layout import tiling
from gfxlds.layout.linear import Bases, LayoutError, LinearLayout
from gfxlds.layout.tiling import TileBuilder, bases_text, cga_text

_HARDWARE = ("register", "lane", "warp")
_WMMA_EDGE = 16
WMMA_LANES, MFMA_LANES = 32, 64


class Blocked(Struct, frozen=True):
    """`#ttg.blocked`: each lane holds a small block, and lanes and warps tile the tensor.

    `order` lists the dimensions from the fastest varying to the slowest.
    """

    size_per_thread: tuple[int, ...]
    threads_per_warp: tuple[int, ...]
    warps_per_cta: tuple[int, ...]
    order: tuple[int, ...]
    cga: Bases = ()

    def __post_init__(self) -> None:
        tiling.require_permutation(self.order)
        for name, counts in zip(("sizePerThread", "threadsPerWarp", "warpsPerCTA"), self.levels):
            if len(counts) != self.rank:
                raise LayoutError(f"{name} has rank {len(counts)}, but order has rank {self.rank}")
            tiling.require_powers_of_two(f"each entry of {name}", counts)
        tiling.require_cga(self.cga, self.rank)

    @property
    def rank(self) -> int:
        return len(self.order)

    @property
    def levels(self) -> tuple[tuple[int, ...], ...]:
        """The counts of registers, lanes and warps along each dimension."""
        return self.size_per_thread, self.threads_per_warp, self.warps_per_cta

    def __str__(self) -> str:
        return (
            f"#ttg.blocked<{{sizePerThread = {list(self.size_per_thread)}, "
            f"threadsPerWarp = {list(self.threads_per_warp)}, "
            f"warpsPerCTA = {list(self.warps_per_cta)}, "
            f"order = {list(self.order)}{cga_text(self.cga)}}}>"
        )


class Slice(Struct, frozen=True):
    """`#ttg.slice`: the parent's layout with dimension `dim` removed, as after a reduction."""

    dim: int
    parent: RegisterEncoding

    def __post_init__(self) -> None:
        if self.parent.rank < 2:
            raise LayoutError("the parent of a slice must have rank 2 or more")
        if not 0 <= self.dim < self.parent.rank:
            raise LayoutError(f"dim = {self.dim} is outside the parent's rank {self.parent.rank}")

    @property
    def rank(self) -> int:
        return self.parent.rank - 1

    def __str__(self) -> str:
        return f"#ttg.slice<{{dim = {self.dim}, parent = {self.parent}}}>"


class Linear(Struct, frozen=True):
    """`#ttg.linear`: a register encoding that lists its bases."""

    register: Bases
    lane: Bases
    warp: Bases
    block: Bases = ()
    generic: bool = False
    """Whether this is `#ttg.generic_linear`, which has looser rules.

    It allows redundant bases, swizzled warp bases, and lane bases swizzled within one dimension.
    """

    def __post_init__(self) -> None:
        all_bases = self.register + self.lane + self.warp + self.block
        if not all_bases or not all_bases[0]:
            raise LayoutError("a linear encoding needs at least one basis, to give it a rank")
        for name, bases in self.bases.items():
            tiling.require_bases(name, bases, self.rank)
            if not self.generic or name in ("register", "block"):
                tiling.require_unswizzled(name, bases)
        for basis in self.lane:
            if sum(map(bool, basis)) > 1:
                raise LayoutError(f"lane basis {list(basis)} must move along one dimension")
        tiling.require_covering("the layout", all_bases, self.rank, once=not self.generic)

    @staticmethod
    def of(layout: LinearLayout) -> Linear:
        """Return the encoding of a register layout, using the generic form only if necessary."""
        register, lane, warp, block = map(layout.bases, (*_HARDWARE, "block"))
        try:
            return Linear(register, lane, warp, block)
        except LayoutError:
            return Linear(register, lane, warp, block, generic=True)

    @property
    def rank(self) -> int:
        return len((self.lane or self.register or self.warp or self.block)[0])

    @property
    def bases(self) -> dict[str, Bases]:
        return dict(zip((*_HARDWARE, "block"), (self.register, self.lane, self.warp, self.block)))

    def __str__(self) -> str:
        fields = ", ".join(f"{name} = {bases_text(bases)}" for name, bases in self.bases.items())
        return f"#ttg.{'generic_linear' if self.generic else 'linear'}<{{{fields}}}>"


class Wmma(Struct, frozen=True):
    """`#ttg.amd_wmma`: the layout of the result of a WMMA matrix instruction.

    `register` and `warp` are the bases of its ctaLayout. Their coordinates count instruction tiles.
    """

    version: int
    transposed: bool
    register: Bases
    warp: Bases
    instr_shape: tuple[int, ...] = (16, 16, 16)
    cga: Bases = ()
    rank: int = 2

    def __post_init__(self) -> None:
        if self.version not in (1, 2, 3):
            raise LayoutError(f"the WMMA version must be 1, 2 or 3, but is {self.version}")
        if self.rank not in (2, 3):
            raise LayoutError(f"a WMMA encoding must have rank 2 or 3, but has rank {self.rank}")
        if self.instr_shape not in _WMMA_SHAPES[self.version]:
            legal = ", ".join(str(list(shape)) for shape in _WMMA_SHAPES[self.version])
            raise LayoutError(
                f"WMMA version {self.version} has no instrShape {list(self.instr_shape)}; "
                f"it has {legal}"
            )
        tiling.require_bases("ctaLayout", self.register + self.warp, self.rank)
        tiling.require_covering("ctaLayout", self.register + self.warp, self.rank, once=False)
        tiling.require_cga(self.cga, self.rank)

    @property
    def tile_shape(self) -> tuple[int, int]:
        """The rows and columns of the result that one instruction computes."""
        rows, columns = self.instr_shape[:2]
        return (columns, rows) if self.transposed else (rows, columns)

    def __str__(self) -> str:
        cta = [f"register = {bases_text(self.register)}"] if self.register else []
        cta.append(f"warp = {bases_text(self.warp)}")
        rank = f", rank = {self.rank}" if self.rank != 2 else ""
        return (
            f"#ttg.amd_wmma<{{version = {self.version}, "
            f"isTranspose = {str(self.transposed).lower()}, ctaLayout = {{{', '.join(cta)}}}"
            f"{cga_text(self.cga)}, instrShape = {list(self.instr_shape)}{rank}}}>"
        )


_WMMA_SHAPES = {
    1: ((16, 16, 16),),
    2: ((16, 16, 16), (16, 16, 32)),
    3: ((16, 16, 4), (16, 16, 32), (16, 16, 64), (16, 16, 128), (32, 16, 64), (32, 16, 128)),
}
_K_WIDTHS = {1: [8, 16], 2: [4, 8, 16]}
_MFMA_TILES = ((32, 32), (16, 16), (64, 4), (4, 64))


class Mfma(Struct, frozen=True):
    """`#ttg.amd_mfma`: the layout of the result of a CDNA matrix instruction.

    Each warp holds `tiles_per_warp` adjacent instruction tiles.
    """

    version: int
    warps_per_cta: tuple[int, ...]
    instr_shape: tuple[int, ...]
    transposed: bool
    tiles_per_warp: tuple[int, ...]
    element_bits: int = 32
    cga: Bases = ()

    def __post_init__(self) -> None:
        if self.version not in range(5):
            raise LayoutError(f"the MFMA version must be from 0 to 4, but is {self.version}")
        if self.rank not in (2, 3):
            raise LayoutError(f"an MFMA encoding must have rank 2 or 3, but has rank {self.rank}")
        if len(self.instr_shape) != 3 or self.tile_shape not in _MFMA_TILES:
            legal = ", ".join(f"[{rows}, {columns}, K]" for rows, columns in _MFMA_TILES)
            raise LayoutError(f"MFMA has no instrShape {list(self.instr_shape)}; it has {legal}")
        if self.tile_shape == (64, 4) and not self.transposed:
            raise LayoutError("a 64x4 MFMA encoding must have isTransposed = true")
        if self.element_bits not in (32, 64):
            raise LayoutError(f"elementBitWidth must be 32 or 64, but is {self.element_bits}")
        if len(self.tiles_per_warp) != self.rank:
            raise LayoutError(f"tilesPerWarp must have the rank of warpsPerCTA, {self.rank}")
        tiling.require_powers_of_two("the K of instrShape", self.instr_shape[2:])
        tiling.require_powers_of_two("each entry of warpsPerCTA", self.warps_per_cta)
        tiling.require_powers_of_two("each entry of tilesPerWarp", self.tiles_per_warp)
        tiling.require_cga(self.cga, self.rank)

    @property
    def rank(self) -> int:
        return len(self.warps_per_cta)

    @property
    def tile_shape(self) -> tuple[int, int]:
        """The rows and columns of the result that one instruction computes."""
        return self.instr_shape[0], self.instr_shape[1]

    @property
    def k_steps(self) -> int:
        """The number of MFMA instructions needed to cover the K of `instr_shape`.

        It is 16 if the result tile is 64x4 or 4x64, and otherwise 1.
        """
        return 16 if MFMA_LANES in self.tile_shape else 1

    def __str__(self) -> str:
        has_tiles = max(self.tiles_per_warp) > 1
        tiles = f", tilesPerWarp = {list(self.tiles_per_warp)}" if has_tiles else ""
        bits = f", elementBitWidth = {self.element_bits}" if self.element_bits != 32 else ""
        return (
            f"#ttg.amd_mfma<{{version = {self.version}, warpsPerCTA = {list(self.warps_per_cta)}, "
            f"instrShape = {list(self.instr_shape)}, isTransposed = {str(self.transposed).lower()}"
            f"{cga_text(self.cga)}{tiles}{bits}}}>"
        )


class DotOperand(Struct, frozen=True):
    """`#ttg.dot_op`: operand A (0) or B (1) of a dot whose result has the `parent` encoding."""

    operand: int
    parent: RegisterEncoding
    k_width: int = 0
    """The number of consecutive elements along K that a lane holds; 0 for a blocked parent."""

    def __post_init__(self) -> None:
        if self.operand not in (0, 1):
            raise LayoutError(f"opIdx must be 0 or 1, but is {self.operand}")
        if isinstance(self.parent, Wmma):
            tiling.require_powers_of_two("kWidth", [self.k_width])
            legal = _K_WIDTHS.get(self.parent.version)
            if legal and self.k_width not in legal:
                raise LayoutError(f"WMMA version {self.parent.version} takes a kWidth in {legal}")
        elif isinstance(self.parent, Mfma):
            tiling.require_powers_of_two("kWidth", [self.k_width])
        elif not isinstance(self.parent, Blocked) or self.parent.rank < 2:
            raise LayoutError(
                "the parent of a dot operand must be amd_wmma, amd_mfma or a blocked matrix"
            )
        elif self.k_width:
            raise LayoutError("a dot operand with a blocked parent takes no kWidth")

    @property
    def rank(self) -> int:
        return self.parent.rank

    @property
    def k_dim(self) -> int:
        return self.rank - 1 - self.operand

    def __str__(self) -> str:
        width = f", kWidth = {self.k_width}" if self.k_width else ""
        return f"#ttg.dot_op<{{opIdx = {self.operand}, parent = {self.parent}{width}}}>"


RegisterEncoding = Blocked | Slice | Linear | Wmma | Mfma | DotOperand


def register_layout(encoding: RegisterEncoding, shape: Sequence[int]) -> LinearLayout:
    """Return the layout (register, lane, warp, block) -> (dim0, dim1, ...) of a tensor.

    >>> blocked = Blocked((1, 4), (8, 4), (1, 1), order=(1, 0))
    >>> register_layout(blocked, (8, 16)).apply(lane=5, register=2)
    {'dim0': 1, 'dim1': 6}
    """
    tiling.require_rank(encoding.rank, shape)
    match encoding:
        case Blocked():
            return _blocked(encoding, shape)
        case Slice():
            return _slice(encoding, shape)
        case Linear():
            return _linear(encoding, shape)
        case Wmma():
            return _wmma_result(encoding, shape)
        case Mfma():
            return _mfma_result(encoding, shape)
        case DotOperand(parent=Mfma() as parent):
            return _mfma_operand(encoding, parent, shape)
        case DotOperand(parent=Wmma() as parent):
            return _wmma_operand(encoding, parent, shape)
        case DotOperand(parent=Blocked() as parent):
            return _fma_operand(encoding, parent, shape)
        case _:
            raise LayoutError(f"{encoding} has no layout")


def root_of(encoding: RegisterEncoding) -> Blocked | Linear | Wmma | Mfma:
    """Return the encoding that remains after following the parents of slices and dot operands."""
    return root_of(encoding.parent) if isinstance(encoding, Slice | DotOperand) else encoding


def is_generic(encoding: RegisterEncoding) -> bool:
    """Return whether an encoding is in Triton's generic form, which only some ops accept.

    That is `#ttg.generic_linear`, a WMMA encoding whose ctaLayout repeats a nonzero basis or has
    one with several bits set, or a slice or dot operand of either.
    """
    match encoding:
        case Slice() | DotOperand():
            return is_generic(encoding.parent)
        case Wmma():
            bases = [basis for basis in encoding.register + encoding.warp if any(basis)]
            is_swizzled = any(sum(map(int.bit_count, basis)) > 1 for basis in bases)
            return is_swizzled or len(set(bases)) < len(bases)
        case _:
            return isinstance(encoding, Linear) and encoding.generic


def _without_copies(layout: LinearLayout) -> LinearLayout:
    """Return the layout without its zero register bases, which only duplicate other registers."""
    ins = dict(layout.ins)
    ins["register"] = tuple(filter(None, ins["register"]))
    return LinearLayout(tuple(ins.items()), layout.outs)


def _blocked(blocked: Blocked, shape: Sequence[int]) -> LinearLayout:
    tile = TileBuilder(blocked.rank, *_HARDWARE)
    for in_dim, counts in zip(_HARDWARE, blocked.levels):
        for dim in blocked.order:
            tile.repeat(in_dim, dim, counts[dim])
    # A block larger than the tensor is cut down, whereas a WMMA tile keeps its copies.
    return _without_copies(tile.cover(shape, blocked.order, blocked.cga))


def _slice(sliced: Slice, shape: Sequence[int]) -> LinearLayout:
    parent = register_layout(sliced.parent, [*shape[: sliced.dim], 1, *shape[sliced.dim :]])
    return _without_copies(LinearLayout(parent.ins, tiling.tensor_dims(shape)))


def _linear(linear: Linear, shape: Sequence[int]) -> LinearLayout:
    tile = TileBuilder(linear.rank, *linear.bases)
    tile.arrange(**linear.bases)
    for dim in tiling.order_of(linear.register, linear.rank):
        tile.repeat("register", dim, shape[dim] // tile.shape[dim])
    # Registers that fall off a small tensor are dropped; lanes and warps hold copies.
    inside = [b for b in tile.bases["register"] if all(c < size for c, size in zip(b, shape))]
    return tiling.onto_shape(tile.bases | {"register": inside}, shape)


def _wmma_result(wmma: Wmma, shape: Sequence[int]) -> LinearLayout:
    row, column = wmma.rank - 2, wmma.rank - 1
    along_registers, along_lanes = (column, row) if wmma.transposed else (row, column)
    tile = TileBuilder(wmma.rank, *_HARDWARE)
    tile.repeat("lane", along_lanes, _WMMA_EDGE)
    if wmma.version == 1:
        tile.repeat("lane", along_registers, 2)
        tile.repeat("register", along_registers, 8)
    else:
        tile.repeat("register", along_registers, 8)
        tile.repeat("lane", along_registers, 2)
    tile.repeat("register", along_registers, wmma.instr_shape[0] // _WMMA_EDGE)
    tile.arrange(register=wmma.register, warp=wmma.warp)
    return tile.cover(shape, reversed(range(wmma.rank)), wmma.cga)


def _wmma_operand(operand: DotOperand, wmma: Wmma, shape: Sequence[int]) -> LinearLayout:
    k, other = operand.k_dim, wmma.rank - 2 + operand.operand
    tile = TileBuilder(wmma.rank, *_HARDWARE)
    tile.repeat("register", k, operand.k_width)
    tile.repeat("lane", other, _WMMA_EDGE)
    if wmma.version == 1:
        tile.broadcast("lane", 2)
    else:
        tile.repeat("lane", k, 2)
    tile.repeat("register", k, wmma.instr_shape[2] // tile.shape[k])
    tile.repeat("register", other, wmma.tile_shape[operand.operand] // _WMMA_EDGE)
    # Result tiles that differ only along the other operand's dimension share this operand.
    repetitions = tuple(filter(any, tiling.zero_dim(wmma.register, k)))
    tile.arrange(register=repetitions, warp=tiling.zero_dim(wmma.warp, k))
    return tile.cover(shape, [k, other, *range(wmma.rank - 2)], tiling.zero_dim(wmma.cga, k))


def _mfma_result(mfma: Mfma, shape: Sequence[int]) -> LinearLayout:
    row, column = mfma.rank - 2, mfma.rank - 1
    along_registers, along_lanes = (column, row) if mfma.transposed else (row, column)
    edges = dict(zip((row, column), mfma.tile_shape))
    tile = TileBuilder(mfma.rank, *_HARDWARE)
    tile.repeat("register", along_registers, 4 if mfma.element_bits == 32 else 1)
    tile.repeat("lane", along_lanes, edges[along_lanes])
    tile.repeat("lane", along_registers, MFMA_LANES // edges[along_lanes])
    tile.repeat("register", along_registers, edges[along_registers] // tile.shape[along_registers])
    for dim in reversed(range(mfma.rank)):
        tile.repeat("register", dim, mfma.tiles_per_warp[dim] if dim >= row else 1)
        tile.repeat("warp", dim, mfma.warps_per_cta[dim])
        if dim == column:  # a whole row of tiles comes before the warp's next row
            tile.repeat("register", dim, shape[dim] // tile.shape[dim])
    return tile.cover(shape, reversed(range(mfma.rank)), mfma.cga)


def _mfma_operand(operand: DotOperand, mfma: Mfma, shape: Sequence[int]) -> LinearLayout:
    k, other = operand.k_dim, mfma.rank - 2 + operand.operand
    edge = mfma.tile_shape[operand.operand]
    tile = TileBuilder(mfma.rank, *_HARDWARE)
    tile.repeat("register", k, operand.k_width)
    tile.repeat("lane", other, edge)
    tile.repeat("lane", k, MFMA_LANES // edge)
    tile.repeat("register", k, mfma.k_steps if edge == MFMA_LANES else 1)
    tile.repeat("register", k, shape[k] // tile.shape[k])
    tile.repeat("register", other, mfma.tiles_per_warp[other])
    for dim in reversed(range(mfma.rank)):
        if dim == k:
            tile.broadcast("warp", mfma.warps_per_cta[dim])
        else:
            tile.repeat("warp", dim, mfma.warps_per_cta[dim])
    return tile.cover(shape, [k, other, *range(mfma.rank - 2)], tiling.zero_dim(mfma.cga, k))


def _fma_operand(operand: DotOperand, parent: Blocked, shape: Sequence[int]) -> LinearLayout:
    """Return a dot operand's layout without matrix cores, where each lane holds all of K."""
    k = operand.k_dim
    tile = TileBuilder(parent.rank, *_HARDWARE)
    for dim in parent.order:
        tile.repeat("register", dim, shape[k] if dim == k else parent.size_per_thread[dim])
    for in_dim, counts in (("lane", parent.threads_per_warp), ("warp", parent.warps_per_cta)):
        for dim in parent.order:
            if dim == k:
                tile.broadcast(in_dim, counts[dim])
            else:
                tile.repeat(in_dim, dim, counts[dim])
    return tile.cover(shape, parent.order, tiling.zero_dim(parent.cga, k))
