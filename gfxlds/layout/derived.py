"""The shared encoding of a transposed or reshaped view, which names the same bytes afresh."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from gfxlds.layout import tiling
from gfxlds.layout.linear import Bases, LayoutError, LinearLayout
from gfxlds.layout.shared import (
    Padded,
    Partitioned,
    SharedEncoding,
    SharedLinear,
    Swizzled,
    shared_layout,
)


def transposed(encoding: SharedEncoding, order: Sequence[int]) -> SharedEncoding:
    """Dimension d of the view is dimension `order[d]` of the source."""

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
            piece = transposed(encoding.piece, order)
            return replace(encoding, dim=order.index(encoding.dim), piece=piece)


def transposes_when_sliced(encoding: SharedEncoding) -> bool:
    """Triton fits some encodings to the slice's shape, not the allocation's, and then fails."""
    piece = encoding.piece if isinstance(encoding, Partitioned) else encoding
    is_rotating = isinstance(encoding, Swizzled) and encoding.rotating
    return not (is_rotating or isinstance(piece, SharedLinear))


def reshaped(encoding: SharedEncoding, shape: Sequence[int], to: Sequence[int]) -> SharedEncoding:
    """Elements keep their row-major order."""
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
