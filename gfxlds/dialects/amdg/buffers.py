"""Buffer ops, which address global memory by a base pointer and offsets, and the async store."""

from __future__ import annotations

from xdsl.dialects.builtin import i32
from xdsl.irdl import opt_prop_def, prop_def, result_def

from gfxlds.dialects.constraints import (
    ANY,
    ATOMIC_OP,
    ATTRIBUTE,
    I32,
    I32_TENSOR,
    INT,
    MEMDESC,
    MUTABLE_MEMDESC,
    POINTER,
    POINTER_TENSOR,
    TENSOR,
    TOKEN,
    mask_for,
    same_as,
    shaped_as,
)
from gfxlds.dialects.definition import SEGMENTED, Op, define, operand, opt_operand, require
from gfxlds.dialects.effects import LdsEffects, Mechanism, reads, uses_scratch, writes
from gfxlds.dialects.traits import AnyWarpLayout, GlobalAccess
from gfxlds.dialects.tt.memory import OrderedOp
from gfxlds.dialects.tt.shapes import require_shape
from gfxlds.dialects.ttg.memory import ONE, require_copy, require_pointee, require_tile
from gfxlds.dialects.types import with_element

BUFFER_BYTES = 2**31 - 2
"""The size that Triton puts in every buffer descriptor, on every chip.

An access beyond it is out of range.
"""


class _VectorisedOp(Op):
    cachePolicy = opt_prop_def(ANY)
    contiguity = opt_prop_def(INT, ONE)
    irdl_options = SEGMENTED


@define("amdg.buffer_load", AnyWarpLayout(), GlobalAccess("result", is_plain_load=True))
class BufferLoadOp(_VectorisedOp):
    ptr = operand(POINTER)
    offsets = operand(shaped_as("result", i32))
    stride = opt_operand(I32)
    mask = opt_operand(mask_for("result"))
    other = opt_operand(same_as("result"))
    result = result_def(TENSOR)

    assembly_format = (
        "$ptr `[` $offsets `]` (`,` $mask^)? (`,` $other^)? (`stride` `=` $stride^)? attr-dict "
        "`:` type($ptr) `->` type($result)"
    )

    def check(self) -> None:
        require_pointee(self.ptr.type, self.result.type)
        require(self.mask or not self.other, "'other' needs a mask")


@define("amdg.buffer_store", AnyWarpLayout(), GlobalAccess("value"))
class BufferStoreOp(_VectorisedOp):
    value = operand(TENSOR)
    ptr = operand(POINTER)
    offsets = operand(shaped_as("value", i32))
    stride = opt_operand(I32)
    mask = opt_operand(mask_for("value"))

    assembly_format = (
        "$value `,` $ptr `[` $offsets `]` (`,` $mask^)? (`stride` `=` $stride^)? attr-dict "
        "`:` type($ptr) `->` type($value)"
    )

    def check(self) -> None:
        require_pointee(self.ptr.type, self.value.type)


@define(
    "amdg.buffer_atomic_rmw",
    LdsEffects.of(uses_scratch("atomic")),
    AnyWarpLayout(),
    GlobalAccess("result"),
)
class BufferAtomicRMWOp(OrderedOp):
    ptr = operand(POINTER)
    offsets = operand(shaped_as("result", i32))
    value = operand(same_as("result"))
    stride = opt_operand(I32)
    mask = opt_operand(mask_for("result"))
    result = result_def(TENSOR)
    atomic_rmw_op = prop_def(ATOMIC_OP)
    irdl_options = SEGMENTED

    assembly_format = (
        "$atomic_rmw_op `,` $sem `,` $scope `,` $value `,` $ptr `[` $offsets `]` (`,` $mask^)? "
        "(`stride` `=` $stride^)? attr-dict `:` type($ptr) `->` type($result)"
    )

    def check(self) -> None:
        require_pointee(self.ptr.type, self.result.type)


@define("amdg.buffer_atomic_cas", LdsEffects.of(uses_scratch("atomic")), GlobalAccess("result"))
class BufferAtomicCASOp(OrderedOp):
    ptr = operand(POINTER)
    offsets = operand(shaped_as("result", i32))
    cmp = operand(same_as("result"))
    val = operand(same_as("result"))
    stride = opt_operand(I32)
    result = result_def(TENSOR)

    assembly_format = (
        "$sem `,` $scope `,` $cmp `,` $val `,` $ptr `[` $offsets `]` (`stride` `=` $stride^)? "
        "attr-dict `:` type($ptr) `->` type($result)"
    )

    def check(self) -> None:
        require_pointee(self.ptr.type, self.result.type)


@define("amdg.buffer_load_to_local", LdsEffects.of(writes("dest", "offsets", Mechanism.ASYNC)))
class BufferLoadToLocalOp(_VectorisedOp):
    dest = operand(MUTABLE_MEMDESC)
    ptr = operand(POINTER)
    offsets = operand(I32_TENSOR)
    mask = opt_operand(mask_for("offsets"))
    other = opt_operand(TENSOR)
    stride = opt_operand(I32)
    token = result_def(TOKEN)
    cachePolicy = opt_prop_def(ATTRIBUTE)

    assembly_format = (
        "$ptr `[` $offsets `]` (`mask` `=` $mask^)? (`other` `=` $other^)? "
        "(`stride` `=` $stride^)? (`cachePolicy` `=` $cachePolicy^)? `into` $dest attr-dict `:` "
        "type($ptr) `[` type($offsets) `]` (type($other)^)? `->` custom<ShortType>(type($dest))"
    )

    def check(self) -> None:
        dest = self.dest.type
        require_pointee(self.ptr.type, dest)
        require_shape("the offsets", self.offsets.type, dest.get_shape())
        require_tile(dest)
        require(
            not self.other or self.other.type == with_element(self.offsets.type, dest.element_type),
            "'other' must have the offsets' shape and encoding, and the memdesc's element type",
        )


@define("amdg.async_copy_local_to_global", LdsEffects.of(reads("src", "dst", Mechanism.ASYNC)))
class AsyncCopyLocalToGlobalOp(Op):
    src = operand(MEMDESC)
    dst = operand(POINTER_TENSOR)
    mask = opt_operand(mask_for("dst"))
    token = result_def(TOKEN)
    cachePolicy = opt_prop_def(ANY)
    contiguity = opt_prop_def(INT, ONE)

    assembly_format = "$src `,` $dst (`mask` $mask^)? attr-dict `:` type($src) `->` type($dst)"

    def check(self) -> None:
        require_copy(self.dst.type, self.src.type, self.contiguity)
