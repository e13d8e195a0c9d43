"""Gluon's layout objects as encodings. They are known by their fields, so Triton is not needed."""

from __future__ import annotations

from operator import index
from typing import Any

from gfxlds.layout import tiling
from gfxlds.layout.linear import Bases, LayoutError
from gfxlds.layout.registers import Blocked, DotOperand, Linear, Mfma, RegisterEncoding, Slice, Wmma
from gfxlds.layout.shared import Padded, Partitioned, SharedEncoding, SharedLinear, Swizzled


def encoding_of(layout: Any) -> RegisterEncoding | SharedEncoding:
    """Raises LayoutError for anything that is not a legal layout for an AMD GPU."""
    layout = getattr(layout, "value", layout)  # a gl.constexpr
    try:
        if encoding := _registers(layout) or _shared(layout):
            return encoding
    except (AttributeError, TypeError) as error:
        raise LayoutError(f"this {type(layout).__name__} cannot be read: {error}") from None
    raise LayoutError(f"this {type(layout).__name__} is neither TTGIR nor a layout for an AMD GPU")


def _registers(layout: Any) -> RegisterEncoding | None:
    if hasattr(layout, "size_per_thread"):
        levels = layout.size_per_thread, layout.threads_per_warp, layout.warps_per_cta
        return Blocked(*map(_numbers, (*levels, layout.order)), cga=_cga(layout))
    if hasattr(layout, "operand_index"):
        return DotOperand(index(layout.operand_index), _parent(layout), index(layout.k_width))
    if hasattr(layout, "parent"):
        return Slice(index(layout.dim), _parent(layout))
    if hasattr(layout, "lane_bases"):
        bases = layout.reg_bases, layout.lane_bases, layout.warp_bases, layout.block_bases
        return Linear(*map(_bases, bases), generic=True)
    if hasattr(layout, "tiles_per_warp"):
        warps = _numbers(layout.warps_per_cta)
        return Mfma(
            index(layout.version),
            warps,
            _numbers(layout.instr_shape),
            bool(layout.transposed),
            _numbers(layout.tiles_per_warp or (1,) * len(warps)),
            index(layout.element_bitwidth or 32),
            _cga(layout),
        )
    if hasattr(layout, "warp_bases"):
        return Wmma(
            index(layout.version),
            bool(layout.transposed),
            _bases(layout.reg_bases),
            _bases(layout.warp_bases),
            _numbers(layout.instr_shape),
            _cga(layout),
            index(getattr(layout, "rank", None) or 2),
        )
    return None


def _shared(layout: Any) -> SharedEncoding | None:
    if hasattr(layout, "max_phase"):
        phases = _numbers((layout.vec, layout.per_phase, layout.max_phase))
        return Swizzled(phases[0], phases[1], phases[2], _numbers(layout.order), _cga(layout))
    if hasattr(layout, "interval_padding_pairs"):
        padding = tuple((index(at), index(pad)) for at, pad in layout.interval_padding_pairs)
        offset, rank = _bases(layout.offset_bases), len(layout.shape)
        tiling.require_bases("offset_bases", offset, rank)
        # Gluon counts a workgroup's start in shares of the tile, and TTGIR in elements.
        share = tiling.extents(offset, rank)
        block = tuple(tuple(map(int.__mul__, basis, share)) for basis in _cga(layout))
        return Padded(padding, offset, block, rank)
    if hasattr(layout, "offset_bases"):
        bases = _bases(layout.offset_bases), _bases(layout.block_bases)
        return SharedLinear(*bases, index(layout.alignment))
    if hasattr(layout, "partition_layout"):
        piece = encoding_of(layout.partition_layout)
        if not isinstance(piece, Swizzled | Padded | SharedLinear):
            raise LayoutError("partition_layout must be a shared layout that is not partitioned")
        counts = _numbers((layout.num_partitions, layout.num_groups, layout.partition_dim))
        return Partitioned(counts[0], counts[1], counts[2], piece)
    return None


def _parent(layout: Any) -> RegisterEncoding:
    if isinstance(parent := encoding_of(layout.parent), SharedEncoding):
        raise LayoutError("the parent of a register layout cannot be a shared layout")
    return parent


def _cga(layout: Any) -> Bases:
    return _bases(getattr(layout, "cga_layout", ()))


def _numbers(values: Any) -> tuple[int, ...]:
    return tuple(map(index, values))


def _bases(rows: Any) -> Bases:
    return tuple(map(_numbers, rows or ()))
