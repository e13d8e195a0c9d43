"""Ops that fill, cut, join and rescale tensors in registers."""

from __future__ import annotations

from math import prod
from typing import cast

from xdsl.dialects.builtin import TensorType
from xdsl.irdl import opt_prop_def, prop_def, result_def, var_operand_def

from gfxlds.dialects.constraints import (
    BOOL,
    BYTE_TENSOR,
    INT,
    INT64S,
    MEMDESC,
    NUMBER_TENSOR,
    TENSOR,
    TOKEN,
    Keywords,
)
from gfxlds.dialects.definition import PURE, Op, define, operand, opt_operand, require
from gfxlds.dialects.effects import LdsEffects, Mechanism, reads
from gfxlds.dialects.encodings import DotOperandAttr, RegisterEncodingAttr
from gfxlds.dialects.traits import MovesBits, SharesRegisters, UnswizzledWarpLayout
from gfxlds.dialects.tt.shapes import (
    RearrangeOp,
    require_axis,
    require_same_elements,
    require_shape,
)
from gfxlds.dialects.ttg.memory import require_tile
from gfxlds.layout.registers import DotOperand


@define(
    "amdg.local_load_packed_transposed",
    LdsEffects.of(reads("src", "result", Mechanism.PACKED)),
    UnswizzledWarpLayout(),
)
class LocalLoadPackedTransposedOp(Op):
    """A load from LDS that repacks 4-bit numbers along the other matrix dimension.

    Each byte holds two numbers. They are neighbours along one of the last two dimensions in LDS,
    and along the other in the result.
    """

    src = operand(MEMDESC)
    token = opt_operand(TOKEN)
    result = result_def(BYTE_TENSOR)

    assembly_format = "$src (`token` $token^)? attr-dict `:` type($src) `->` type($result)"

    def check(self) -> None:
        require_same_elements(self.src.type, self.result.type)
        require_tile(self.src.type)
        source, result = self.src.type.get_shape(), self.result.type.get_shape()
        require(len(source) == len(result) >= 2, "both must have one rank, of at least 2")
        *batch, rows, columns = source
        require(
            result in ((*batch, rows * 2, columns // 2), (*batch, rows // 2, columns * 2)),
            "the result must double one of the last two dimensions and halve the other",
        )
        encoding = cast(RegisterEncodingAttr, self.result.type.encoding).data
        require(isinstance(encoding, DotOperand), "the result must have a dot_op encoding")


@define("amdg.extract_slice", PURE, MovesBits(), SharesRegisters())
class ExtractSliceOp(Op):
    source = operand(TENSOR)
    result = result_def(TENSOR)
    static_offsets = prop_def(INT64S)

    assembly_format = (
        "$source ` ` `[` $static_offsets `]` attr-dict `:` type($source) `to` type($result)"
    )

    def check(self) -> None:
        require_same_elements(self.source.type, self.result.type)
        whole, part = self.source.type.get_shape(), self.result.type.get_shape()
        offsets = self.static_offsets.get_values()
        require(
            len(whole) == len(part) == len(offsets)
            and all(
                0 <= offset <= extent - size for offset, extent, size in zip(offsets, whole, part)
            ),
            "the slice must lie inside the source",
        )


@define("amdg.concat", PURE, MovesBits())
class ConcatOp(Op):
    sources = var_operand_def(TENSOR)
    result = result_def(TENSOR)

    assembly_format = "$sources attr-dict `:` type($sources) `->` type($result)"

    def check(self) -> None:
        require(len(set(self.operand_types)) == 1, "the sources must have one type")
        source = cast(TensorType, self.sources[0].type)
        require_same_elements(source, self.result.type)
        part, whole = source.get_shape(), self.result.type.get_shape()
        require(
            len(part) == len(whole)
            and prod(whole_size // part_size for whole_size, part_size in zip(whole, part))
            == len(self.sources),
            "the sources must tile the result",
        )


@define("amdg.in_thread_transpose", PURE)
class InThreadTransposeOp(RearrangeOp):
    src = operand(TENSOR)
    result = result_def(TENSOR)


class ScaledCastOp(Op):
    """An op that changes the element type, and multiplies or divides by a power of two."""

    input = operand(NUMBER_TENSOR)
    scale = operand(NUMBER_TENSOR)
    output = result_def(NUMBER_TENSOR)
    axis = opt_prop_def(INT)

    assembly_format = (
        "$input `scale` $scale attr-dict `:` type($input) `,` type($scale) `->` type($output)"
    )

    def check(self) -> None:
        narrow, wide = list(self.input.type.get_shape()), list(self.output.type.get_shape())
        if "downcast" in self.name:
            narrow, wide = wide, narrow
        if self.axis is not None:
            require_axis(self.axis.value.data, len(narrow))
            narrow[self.axis.value.data] *= 2 if self.name.endswith("fp4") else 1
        require(narrow == wide, "the input and the output must hold the same numbers")


@define("amdg.scaled_upcast_fp4", PURE, UnswizzledWarpLayout())
class ScaledUpcastFp4Op(ScaledCastOp):
    pass


@define("amdg.scaled_upcast_fp8", PURE, UnswizzledWarpLayout())
class ScaledUpcastFp8Op(ScaledCastOp):
    pass


@define("amdg.scaled_downcast_fp4", PURE)
class ScaledDowncastFp4Op(ScaledCastOp):
    pass


@define("amdg.scaled_downcast_fp8", PURE)
class ScaledDowncastFp8Op(ScaledCastOp):
    pass


@define("amdg.upcast_mxfp", PURE)
class UpcastMxfpOp(Op):
    """The op with which Triton 3.7 and older apply block scales to a dot's operand.

    The last dimension of `scale` runs along K, whichever operand it is for.
    """

    src = operand(NUMBER_TENSOR)
    scale = operand(BYTE_TENSOR)
    result = result_def(NUMBER_TENSOR)
    fp_type = prop_def(Keywords("e4m3 e5m2 e2m3 e3m2 e2m1 bf16 fp16"))
    fastMath = prop_def(BOOL)

    assembly_format = (
        "$src `,` $scale `fp_type` `=` $fp_type attr-dict `:` type($src) `,` type($scale) "
        "`->` type($result)"
    )

    @property
    def is_rhs(self) -> bool:
        return cast(DotOperand, cast(DotOperandAttr, self.src.type.encoding).data).operand == 1

    def check(self) -> None:
        is_operand = isinstance(self.src.type.encoding, DotOperandAttr)
        require(is_operand, "the source must have a dot operand's encoding")
        shape = list(self.src.type.get_shape())
        if self.keyword("fp_type") == "e2m1":
            shape[-2 if self.is_rhs else -1] *= 2
        require_shape("the result", self.result.type, tuple(shape))
