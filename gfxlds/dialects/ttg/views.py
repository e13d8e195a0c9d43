"""View ops, which make new memdescs for the same bytes of LDS."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from operator import lt

from xdsl.irdl import prop_def, result_def
from xdsl.utils.exceptions import VerifyException

from gfxlds.dialects.constraints import I32, INTS, MEMDESC
from gfxlds.dialects.definition import PURE, Op, define, operand, require
from gfxlds.dialects.tt.shapes import permuted, require_same_elements, require_shape
from gfxlds.dialects.ttg.memory import require_tile
from gfxlds.dialects.types import MemDescType, PointerType
from gfxlds.layout import gf2
from gfxlds.layout.linear import LayoutError
from gfxlds.layout.memdesc import MemDesc
from gfxlds.layout.shared import (
    Padded,
    Partitioned,
    SharedEncoding,
    SharedLinear,
    can_transpose_subslice,
    reshaped_encoding,
    transposed_encoding,
)
from gfxlds.support.phrases import shape_text
from gfxlds.support.structs import replace


class ViewOp(Op):
    """An op whose result is a memdesc for some or all of the bytes of its source."""

    src = operand(MEMDESC)
    result = result_def(MEMDESC)

    assembly_format = "$src attr-dict `:` type($src) `->` type($result)"

    def infer_encoding(self, encoding: SharedEncoding, backwards: bool = False) -> SharedEncoding:
        """Return the encoding that the result would have if the source had `encoding`.

        With `backwards`, infer the source's encoding from the result's instead. Raises LayoutError
        if no encoding fits.
        """
        return encoding

    def check_layouts(self, source: MemDesc, result: MemDesc) -> None:
        """Raise VerifyException if Triton would reject this op with these memdesc types.

        `source` and `result` have the shapes of the op's operand and result, but may have other
        encodings.
        """

    def accepts(self, source: MemDesc, result: MemDesc) -> bool:
        """Return whether Triton would accept this op with these source and result types."""
        try:
            self.check_layouts(source, result)
        except VerifyException:
            return False
        return True

    def check(self) -> None:
        self.check_layouts(self.src.type.memdesc, self.result.type.memdesc)


@define("ttg.memdesc_index", PURE)
class MemDescIndexOp(ViewOp):
    """A view of one slot of a ring buffer."""

    src = operand(MEMDESC)
    index = operand(I32)

    assembly_format = "$src `[` $index `]` attr-dict `:` type($src) `->` type($result)"

    def check(self) -> None:
        ring, slot = self.src.type, self.result.type
        _require_same_encoding(ring, slot)
        require_shape("the result", slot, ring.memdesc.shape[1:])
        require(not ring.memdesc.is_subslice, "a slot cannot be taken from a slice of the tile")
        require(not slot.memdesc.is_subslice, "the result cannot be a slice")
        super().check()
        require(
            len(ring.alloc_shape) == len(ring.shape),
            "the ring and its allocation must have one rank",
        )
        require(
            slot.alloc_shape == slot.shape,
            lambda: (
                f"a slot has no allocation shape: drop {shape_text(slot.memdesc.alloc_shape)} "
                "from the result's type"
            ),
        )

    def check_layouts(self, source: MemDesc, result: MemDesc) -> None:
        require(
            not (source.padding and isinstance(self.src.type.element_type, PointerType)),
            "Triton 3.9.0 aborts on a padded ring of pointers: store them as i64",
        )


@define("ttg.memdesc_subslice", PURE)
class MemDescSubsliceOp(ViewOp):
    """A view of a rectangular part of a buffer.

    It can select a range of a ring's slots, an aligned part of the tile in each slot, or both.
    """

    offsets = prop_def(INTS)

    assembly_format = "$src `[` $offsets `]` attr-dict `:` type($src) `->` type($result)"

    def check(self) -> None:
        _require_same_encoding(self.src.type, self.result.type)
        super().check()

    def check_layouts(self, source: MemDesc, result: MemDesc) -> None:
        offsets = self.offsets.get_values()
        require(
            len(offsets) == len(result.shape) == len(source.shape),
            "the offsets and the result must have the source's rank",
        )
        _require_allocation(result, source.alloc_shape)
        require(
            len(offsets) == source.encoding.rank
            or result.shape == source.shape
            or not source.padding,
            "a padded ring cannot be sliced: take one slot with ttg.memdesc_index first",
        )
        for dim, (offset, size, extent) in enumerate(zip(offsets, result.shape, source.shape)):
            require(0 <= offset <= extent - size, f"the slice leaves the source in dimension {dim}")
            if (tile_dim := dim - len(offsets) + source.encoding.rank) >= 0:
                require(
                    offset % size == 0,
                    f"the offset {offset} must be a multiple of the slice's size, {size}",
                )
                _require_swizzle_kept(source, tile_dim, size, extent)


@define("ttg.memdesc_trans", PURE)
class MemDescTransOp(ViewOp):
    order = prop_def(INTS)

    def infer_encoding(self, encoding: SharedEncoding, backwards: bool = False) -> SharedEncoding:
        order = list(self.order.get_values())
        if encoding.rank != len(order):
            raise LayoutError(f"the view has rank {len(order)}")
        if backwards:
            order = [order.index(dim) for dim in range(len(order))]
        return transposed_encoding(encoding, order)

    def check(self) -> None:
        require_same_elements(self.src.type, self.result.type)
        shape = permuted(self.src.type.get_shape(), self.order.get_values())
        require_shape("the result", self.result.type, shape)
        _require_same_mutability(self)
        super().check()

    def check_layouts(self, source: MemDesc, result: MemDesc) -> None:
        order = self.order.get_values()
        if source == result and list(order) == sorted(order):
            return
        require_tile(self.src.type)
        outer = source.alloc_shape[: -len(order)]
        _require_allocation(result, (*outer, *permuted(source.tile_shape, order)))
        _require_same_bytes(result, self.infer_encoding(source.encoding))
        require(
            not source.is_subslice or can_transpose_subslice(source.encoding),
            "Triton 3.9.0 aborts on transposing a slice of a shared_linear or rotating buffer: "
            "transpose the whole buffer, and slice that",
        )


@define("ttg.memdesc_reshape", PURE)
class MemDescReshapeOp(ViewOp):
    def infer_encoding(self, encoding: SharedEncoding, backwards: bool = False) -> SharedEncoding:
        shapes = [self.src.type.get_shape(), self.result.type.get_shape()]
        return reshaped_encoding(encoding, *(reversed(shapes) if backwards else shapes))

    def check(self) -> None:
        source, result = self.src.type.memdesc, self.result.type.memdesc
        require_same_elements(self.src.type, self.result.type)
        require(
            prod(source.shape) == prod(result.shape), "a reshape must keep the number of elements"
        )
        require(not source.is_subslice, "a slice cannot be reshaped")
        _require_same_mutability(self)
        super().check()

    def check_layouts(self, source: MemDesc, result: MemDesc) -> None:
        require(
            not (source.partitions > 1 and source.padding),
            "Triton 3.9.0 aborts on reshaping a buffer that is both partitioned and padded",
        )
        require_tile(self.src.type)
        require_tile(self.result.type)
        _require_allocation(result, (*source.alloc_shape[: -len(source.shape)], *result.shape))
        if _flattened(source) != _flattened(result):
            require(
                source.partitions == 1, "the result must keep each element's partition and offset"
            )
            _require_same_bytes(result, self.infer_encoding(source.encoding))


@define("ttg.memdesc_reinterpret", PURE)
class MemDescReinterpretOp(ViewOp):
    """A view of the source's first bytes under another shape, element type or encoding."""

    def infer_encoding(self, encoding: SharedEncoding, backwards: bool = False) -> SharedEncoding:
        """Return the result's encoding given the source's, or the reverse with `backwards`.

        Only the padding may differ from the current encoding. It is rescaled to the other element
        size, so that both memdescs skip the same bytes.
        """
        source, result = self.src.type.memdesc, self.result.type.memdesc
        if backwards:
            source, result = result, source
        changed = replace(source, encoding=encoding)
        if changed.layout != source.layout or (changed.padding and source.is_subslice):
            raise LayoutError("a reinterpreted buffer keeps its order, and is padded only if whole")
        offset, block = result.layout.bases("offset"), result.layout.bases("block")
        old_bits, new_bits = source.element_bits, result.element_bits
        padding = tuple(
            (interval * old_bits // new_bits, pad * old_bits // new_bits)
            for interval, pad in changed.padding
        )
        if padding:
            return Padded(padding, offset, block, result.encoding.rank)
        return SharedLinear(offset, block)

    def check(self) -> None:
        _require_same_mutability(self)
        require(
            not any(isinstance(v.type.element_type, PointerType) for v in (self.src, self.result)),
            "Triton 3.9.0 aborts on reinterpreting from or to pointers: store them as i64",
        )
        super().check()

    def check_layouts(self, source: MemDesc, result: MemDesc) -> None:
        require(
            not isinstance(source.encoding, Partitioned)
            and not isinstance(result.encoding, Partitioned),
            "partitioned buffers cannot be reinterpreted",
        )
        require(not result.is_subslice, "the result cannot be a slice")
        require(
            not (source.padding and source.is_subslice), "a padded slice cannot be reinterpreted"
        )
        tile = source.shape[-source.encoding.rank :]
        require(
            all(all(map(lt, basis, tile)) for basis in source.layout.bases("block")),
            "a slice that leaves out some workgroups' shares cannot be reinterpreted",
        )
        require(
            _padding_bytes(source) == _padding_bytes(result),
            "the source and the result must have the same padding, counted in bytes, in order",
        )
        available, needed = _leading_bytes(source), _leading_bytes(result)
        require(
            needed <= available,
            f"the result takes {needed} bytes, but the source has {available} in one piece",
        )


def _require_same_encoding(source: MemDescType, result: MemDescType) -> None:
    require_same_elements(source, result)
    require(source.encoding == result.encoding, "the result must have the source's encoding")


def _require_same_mutability(view: ViewOp) -> None:
    require(view.src.type.mutable == view.result.type.mutable, "both or neither must be mutable")


def _require_allocation(result: MemDesc, shape: Sequence[int]) -> None:
    require(
        result.alloc_shape == tuple(shape),
        lambda: f"the result's type must end in the allocation's shape, {shape_text(shape)}",
    )


def _require_same_bytes(result: MemDesc, encoding: SharedEncoding) -> None:
    if result.encoding != encoding:
        expected = MemDesc(result.shape, result.element_bits, encoding, result.alloc_shape)
        require(
            (result.layout, set(result.padding)) == (expected.layout, set(expected.padding)),
            lambda: f"the result's encoding must name the source's bytes, as {encoding} does",
        )


def _require_swizzle_kept(source: MemDesc, dim: int, size: int, extent: int) -> None:
    """Require that slices of `size` along `dim` do not cut through the swizzle pattern.

    Each bit of a slice's starting coordinate may affect at most one bit of the LDS offset.
    """
    for step in gf2.units(gf2.log2(extent // size), gf2.log2(size)):
        offset = (source.place_along(dim, step) or 0) % source.slot_elements
        require(
            offset.bit_count() <= 1,
            f"the slice cuts through the swizzle: dimension {dim} needs a size above {step}",
        )


def _flattened(memdesc: MemDesc) -> object:
    """Return a key for comparing the layouts of memdescs that have different shapes.

    Two keys are equal if each element, numbered in row-major order, has the same LDS offset in
    both.
    """
    layout = memdesc.layout
    return layout.with_outs(layout.outs[::-1]).ins, set(memdesc.padding)


def _padding_bytes(memdesc: MemDesc) -> list[tuple[int, int]]:
    width = memdesc.element_bytes
    return [(interval * width, pad * width) for interval, pad in memdesc.padding]


def _leading_bytes(memdesc: MemDesc) -> int:
    """Return the number of contiguous bytes at the start of a view, not counting padding."""
    elements = memdesc.slots * memdesc.slot_elements
    if memdesc.is_subslice:
        owned = gf2.Span(
            memdesc.place_along(dim, step) or 0
            for dim, size in enumerate(memdesc.shape[-memdesc.encoding.rank :])
            for step in gf2.units(gf2.log2(size))
        )
        elements = next(unit for unit in gf2.units(gf2.log2(elements) + 1) if unit not in owned)
    return elements * memdesc.element_bytes
