"""Ops that allocate, read and write LDS."""

from __future__ import annotations

from typing import cast

from xdsl.dialects.builtin import IntegerAttr, TensorType, i32
from xdsl.ir import SSAValue
from xdsl.irdl import opt_prop_def, prop_def, result_def, var_operand_def
from xdsl.traits import MemoryFreeEffect

from gfxlds.dialects.common import tensor_layout
from gfxlds.dialects.constraints import (
    ANY,
    ANY_TENSOR,
    ATOMIC_OP,
    BOOL,
    FALSE,
    INT,
    INTEGER_TENSOR,
    MEMDESC,
    MUTABLE_MEMDESC,
    NUMBER_TENSOR,
    POINTER_TENSOR,
    TENSOR,
    TOKEN,
    Integer,
    mask_for,
    pointee_of,
    same_as,
)
from gfxlds.dialects.definition import SEGMENTED, Op, define, operand, opt_operand, require
from gfxlds.dialects.effects import (
    Effect,
    LdsEffects,
    Mechanism,
    reads,
    uses_scratch,
    waits_for,
    writes,
)
from gfxlds.dialects.encodings import GenericLinearAttr, RegisterEncodingAttr
from gfxlds.dialects.traits import AllocatesResult
from gfxlds.dialects.tt.collective import require_indices
from gfxlds.dialects.tt.elementwise import require_alike
from gfxlds.dialects.tt.shapes import require_same_elements, require_shape
from gfxlds.dialects.types import MemDescType, PointerType, element_bits, is_float
from gfxlds.layout import gf2
from gfxlds.layout.registers import is_generic

ONE = IntegerAttr(1, i32)


def require_tile(memdesc: MemDescType) -> None:
    """Require that a memdesc is one tile, and not a ring of several."""
    require(
        len(memdesc.shape) == memdesc.encoding.data.rank,
        "the memdesc must have its encoding's rank: take one slot with ttg.memdesc_index",
    )


def require_transfer(tensor: TensorType, memdesc: MemDescType) -> None:
    """Require that a tensor that is loaded from or stored to a memdesc covers it exactly."""
    require_same_elements(tensor, memdesc)
    require_shape("the tensor", tensor, memdesc.memdesc.shape)
    require_tile(memdesc)
    if isinstance(tensor.encoding, GenericLinearAttr):
        held = [column for column in tensor_layout(tensor).columns("register") if column]
        require(
            len(set(held)) == len(held),
            "Triton 3.9.0 aborts on a layout that has one register basis twice: drop the second",
        )


def require_encoding_if_used(result: SSAValue) -> None:
    """Require that `result` has an encoding, unless it is unused.

    Triton removes an unused op before it needs the encoding.
    """
    require(
        result.first_use is None or TENSOR.accepts(result.type),
        lambda: f"'result' must be {TENSOR.description}, not {result.type}",
    )


def require_copy(pointers: TensorType, memdesc: MemDescType, contiguity: Integer | None) -> None:
    """Require that an async copy has one global pointer for each element of the memdesc."""
    pointee = cast(PointerType, pointers.element_type).pointee_type
    require(
        element_bits(pointee) == element_bits(memdesc),
        lambda: f"the pointer must point to {memdesc.element_type}, or to a type as wide",
    )
    require_shape("the pointers", pointers, memdesc.memdesc.shape)
    require_tile(memdesc)
    require(
        contiguity is None or gf2.is_power_of_two(contiguity.value.data or 1),
        "the contiguity must be a power of two, or Triton 3.9.0 may abort",
    )


def _require_not_generic(
    tensor: TensorType, fix: str = "convert the tensor to a blocked layout"
) -> None:
    """Refuse a generic linear layout, which Triton takes only on `local_load` and `local_store`."""
    require(
        not is_generic(cast(RegisterEncodingAttr, tensor.encoding).data),
        f"Triton 3.9.0 takes no generic_linear layout, nor swizzled warp bases, here: {fix}",
    )


def require_pointee(pointer: object, container: TensorType | MemDescType) -> None:
    require(
        isinstance(pointer, PointerType) and pointer.pointee_type == container.element_type,
        lambda: f"the pointer must point to {container.element_type}",
    )


@define("ttg.local_alloc", LdsEffects.of(writes("result", "src")), AllocatesResult())
class LocalAllocOp(Op):
    src = opt_operand(TENSOR)
    result = result_def(MEMDESC)
    alignment = opt_prop_def(INT)

    assembly_format = "($src^)? attr-dict `:` functional-type(operands, results)"

    def check(self) -> None:
        type = self.result.type
        require(type.shape == type.alloc_shape, "an allocation cannot be a slice of a larger one")
        require(
            self.alignment is None or gf2.is_power_of_two(self.alignment.value.data),
            "the alignment must be a power of two",
        )
        if self.src is None:
            require(type.mutable, "an allocation without a source must be mutable")
        else:
            require_transfer(self.src.type, type)
            _require_not_generic(self.src.type, "allocate with no source, and use ttg.local_store")


@define("ttg.local_dealloc", MemoryFreeEffect())
class LocalDeallocOp(Op):
    src = operand(MEMDESC)

    assembly_format = "$src attr-dict `:` type($src)"


@define("ttg.local_load", LdsEffects.of(reads("src", "result")))
class LocalLoadOp(Op):
    src = operand(MEMDESC)
    token = opt_operand(TOKEN)
    result = result_def(ANY_TENSOR)

    assembly_format = "$src (`token` $token^)? attr-dict `:` type($src) `->` type($result)"

    def check(self) -> None:
        require_encoding_if_used(self.result)
        require_transfer(self.result.type, self.src.type)


@define("ttg.local_store", LdsEffects.of(writes("dst", "src")))
class LocalStoreOp(Op):
    src = operand(TENSOR)
    dst = operand(MUTABLE_MEMDESC)

    assembly_format = "$src `,` $dst attr-dict `:` type($src) `->` type($dst)"

    def check(self) -> None:
        require_transfer(self.src.type, self.dst.type)


@define("ttg.local_gather", LdsEffects.of(reads("src", "result", Mechanism.INDEXED)))
class LocalGatherOp(Op):
    src = operand(MEMDESC)
    indices = operand(INTEGER_TENSOR)
    token = opt_operand(TOKEN)
    result = result_def(TENSOR)
    axis = prop_def(INT)

    assembly_format = (
        "$src `[` $indices `]` (`token` $token^)? attr-dict "
        "`:` type($src) `,` type($indices) `->` type($result)"
    )

    def check(self) -> None:
        _require_indexed(self.src.type, self.indices, self.result, self.axis.value.data)


@define("ttg.local_scatter", LdsEffects.of(writes("dst", "values", Mechanism.INDEXED)))
class LocalScatterOp(Op):
    dst = operand(MEMDESC)
    values = operand(TENSOR)
    indices = operand(INTEGER_TENSOR)
    token = opt_operand(TOKEN)
    axis = prop_def(INT)

    assembly_format = (
        "$dst `[` $indices `]` `,` $values (`token` $token^)? attr-dict "
        "`:` type($dst) `,` type($indices) `,` type($values)"
    )

    def check(self) -> None:
        _require_indexed(self.dst.type, self.indices, self.values, self.axis.value.data)


@define(
    "ttg.local_atomic_scatter_rmw",
    LdsEffects.of(Effect("update", Mechanism.INDEXED, "dst", "values"), uses_scratch("atomic")),
)
class LocalAtomicScatterRMWOp(Op):
    dst = operand(MUTABLE_MEMDESC)
    values = operand(NUMBER_TENSOR)
    indices = operand(INTEGER_TENSOR)
    mask = opt_operand(mask_for("values"))
    result = result_def(same_as("values"))
    atomic_rmw_op = prop_def(ATOMIC_OP)
    axis = prop_def(INT)

    assembly_format = (
        "$atomic_rmw_op `,` $dst `[` $indices `]` `,` $values (`,` $mask^)? attr-dict "
        "`:` functional-type(operands, results)"
    )

    def check(self) -> None:
        _require_indexed(self.dst.type, self.indices, self.values, self.axis.value.data)
        operation, element = self.keyword("atomic_rmw_op"), self.values.type.element_type
        # To LLVM, an 8-bit float is an integer.
        is_wide_float = is_float(element) and element_bits(element) > 8
        require(
            operation == "exch" or (operation == "fadd") == is_wide_float,
            f"Triton 3.9.0 cannot compile '{operation}' on {element}: floats of 16 bits or more "
            "take fadd and exch, and other numbers take all but fadd",
        )


@define("ttg.async_copy_global_to_local", LdsEffects.of(writes("result", "src", Mechanism.ASYNC)))
class AsyncCopyGlobalToLocalOp(Op):
    """An asynchronous load into LDS. As in Triton, `result` names the operand that it writes."""

    src = operand(POINTER_TENSOR)
    result = operand(MUTABLE_MEMDESC)
    mask = opt_operand(mask_for("src"))
    other = opt_operand(pointee_of("src"))
    token = result_def(TOKEN)
    cachePolicy = opt_prop_def(ANY)
    contiguity = opt_prop_def(INT, ONE)
    isVolatile = opt_prop_def(BOOL, FALSE)
    irdl_options = SEGMENTED

    assembly_format = (
        "$src `,` $result (`mask` $mask^)? (`other` $other^)? attr-dict "
        "`:` type($src) `->` custom<ShortType>(type($result))"
    )

    def check(self) -> None:
        require_copy(self.src.type, self.result.type, self.contiguity)
        _require_not_generic(self.src.type)


@define("ttg.async_commit_group", LdsEffects.of(Effect("commit", counter="async")))
class AsyncCommitGroupOp(Op):
    inputTokens = var_operand_def(TOKEN)
    asyncToken = result_def(TOKEN)

    assembly_format = "(`tokens` $inputTokens^)? attr-dict"


class WaitOp(Op):
    asyncToken = var_operand_def(TOKEN)
    retToken = result_def(TOKEN)


@define("ttg.async_wait", LdsEffects.of(waits_for("async")))
class AsyncWaitOp(WaitOp):
    num = prop_def(INT)

    assembly_format = "($asyncToken^)? attr-dict"


def _require_indexed(
    memdesc: MemDescType, indices: SSAValue[TensorType], values: SSAValue[TensorType], axis: int
) -> None:
    require_same_elements(values.type, memdesc)
    require_alike((indices, values))
    _require_not_generic(values.type)
    require_tile(memdesc)
    require_indices(memdesc.get_shape(), indices.type, axis)
