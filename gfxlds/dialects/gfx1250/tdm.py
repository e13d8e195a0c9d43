"""The Tensor Data Mover's instructions, and the descriptor that each warp gives them."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Self

from xdsl.dialects.builtin import IntegerAttr, i32
from xdsl.ir import Attribute, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import (
    irdl_attr_definition,
    opt_prop_def,
    prop_def,
    result_def,
    var_operand_def,
)
from xdsl.parser import AttrParser

from gfxlds.dialects.assembly_format import SEGMENT_SIZES
from gfxlds.dialects.attributes import i32_array
from gfxlds.dialects.constraints import DESCRIPTOR, I32, INT, INTS, TOKEN, exactly, instance
from gfxlds.dialects.definition import SEGMENTED, Op, define, operand, opt_operand, require
from gfxlds.dialects.gfx1250.attributes import VgprType
from gfxlds.dialects.gfx1250.lanes import modifier
from gfxlds.dialects.limits import Limit
from gfxlds.dialects.types import element_bits
from gfxlds.layout import gf2


@irdl_attr_definition
class TileType(ParametrizedAttribute, TypeAttribute):
    """The type of the 12 or 20 SGPRs that tell TDM what one warp moves."""

    name = "gfx1250.tile"

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        return ()


_TILE = exactly(TileType(), "a !gfx1250.tile")


@define("gfx1250.describe_tile")
class DescribeTileOp(Op):
    """An op that builds the TDM descriptor for the tile that one warp copies.

    The tile has `shape`, starts at `start` within the block of the tensor descriptor `tensor`, and
    lies at address `lds` in LDS. `pad` is the LDS padding as [interval, amount], in bytes. For a
    gather or scatter, `rows` holds row indices that replace the first coordinate.

    A warp whose `idle` is not 0 copies nothing. Each other warp arrives once at the mbarrier at
    address `barrier`, when its tile is done.
    """

    tensor = operand(DESCRIPTOR)
    start = var_operand_def(I32)
    lds = operand(I32)
    idle = opt_operand(I32)
    rows = opt_operand(instance(VgprType, "VGPRs"))
    multicast = opt_operand(I32)
    barrier = opt_operand(I32)
    result = result_def(_TILE)
    shape = prop_def(INTS)
    pad = opt_prop_def(INTS)
    index_bits = opt_prop_def(INT)
    irdl_options = SEGMENTED

    assembly_format = (
        "$tensor `[` $start `]` `lds` `` `:` `` $lds `shape` `` `:` `` `[` $shape `]` "
        f"{modifier('pad', '`[` $pad^ `]`')} {modifier('idle')} {modifier('rows')} "
        f"{modifier('index_bits')} {modifier('multicast')} {modifier('barrier')} attr-dict "
        "`:` type($tensor) (`,` type($rows)^)?"
    )

    @classmethod
    def of(
        cls,
        tensor: SSAValue,
        start: Sequence[SSAValue],
        lds: SSAValue,
        shape: tuple[int, ...],
        pad: tuple[int, int],
        index_bits: int,
        *optional: SSAValue | None,
    ) -> Self:
        """Create the op that builds the TDM descriptor of one warp's tile.

        `optional` holds the operands `idle`, `rows`, `multicast` and `barrier`, in that order, with
        None for any that is absent.
        """
        sizes = (1, len(start), 1, *(int(value is not None) for value in optional))
        properties: dict[str, Attribute] = {
            "shape": i32_array(shape),
            SEGMENT_SIZES: i32_array(sizes),
        }
        if any(pad):
            properties["pad"] = i32_array(pad)
        if index_bits:
            properties["index_bits"] = IntegerAttr(index_bits, i32)
        operands = [tensor, *start, lds, *(value for value in optional if value is not None)]
        return cls.create(operands=operands, result_types=[TileType()], properties=properties)

    @property
    def pad_bytes(self) -> tuple[int, ...]:
        return tuple(self.pad.get_values()) if self.pad else (0, 0)

    def check(self) -> None:
        shape, size = self.shape.get_values(), element_bits(self.tensor.type) // 8
        require(
            len(shape) == len(self.start) == len(self.tensor.type.shape),
            "the start and the shape must have the descriptor's rank",
        )
        require(
            all(map(gf2.is_power_of_two, shape))
            and size > 0
            and prod(shape) <= Limit.MEMDESC_ELEMENTS.maximum,
            "the tile's extents must be powers of two, and it cannot be larger than a memdesc",
        )
        if self.pad:
            interval, *pad = self.pad_bytes
            require(
                gf2.is_power_of_two(interval) and interval >= size and len(pad) == 1 and pad[0] > 0,
                "pad must be [interval, pad], in bytes",
            )
        bits = self.index_bits.value.data if self.index_bits else 0
        if self.rows:
            are_rows_right = bits in (16, 32) and 32 * self.rows.type.data >= bits * shape[0]
        else:
            are_rows_right = bits == 0
        require(
            are_rows_right,
            "rows must hold an index of 16 or 32 bits for each row of the tile",
        )


class TensorOp(Op):
    """A TDM instruction, which copies one tile per warp between global memory and LDS.

    A fused copy has several descriptors in `tiles`, and each warp uses the one that does not mark
    it as idle.
    """

    tiles = var_operand_def(_TILE)

    assembly_format = "$tiles attr-dict"

    @classmethod
    def of(cls, tiles: Sequence[SSAValue]) -> Self:
        return cls.create(operands=tiles)


@define("gfx1250.tensor_load_to_lds")
class TensorLoadOp(TensorOp):
    pass


@define("gfx1250.tensor_store_from_lds")
class TensorStoreOp(TensorOp):
    pass


@define("gfx1250.token")
class TokenOp(Op):
    """A stand-in for the token of a lowered copy or wait. It is not an instruction."""

    result = result_def(TOKEN)

    assembly_format = "attr-dict"
