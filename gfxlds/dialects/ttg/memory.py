"""Ops that allocate, read and write LDS."""

from __future__ import annotations

from xdsl.dialects.builtin import TensorType, i32
from xdsl.ir import SSAValue
from xdsl.irdl import opt_prop_def, prop_def, result_def, var_operand_def

from gfxlds.dialects.attributes import integer_attr
from gfxlds.dialects.definition import SEGMENTED, Op, define, operand, opt_operand, require
from gfxlds.dialects.effects import Effect, LdsEffects, Mechanism, borrows, reads, waits_for, writes
from gfxlds.dialects.kinds import (
    ANY,
    INTEGER_TENSOR,
    MEMDESC,
    MUTABLE_MEMDESC,
    POINTER_TENSOR,
    TENSOR,
    TOKEN,
    mask_for,
    pointee_of,
    same_as,
)
from gfxlds.dialects.properties import ATOMIC_OP, BOOL, FALSE, INT
from gfxlds.dialects.tt.collective import require_indices
from gfxlds.dialects.tt.elementwise import require_alike
from gfxlds.dialects.tt.shapes import require_same_elements, require_shape
from gfxlds.dialects.types import MemDescType, PointerType
from gfxlds.layout import gf2

ONE = integer_attr(1, i32)


def require_tile(memdesc: MemDescType) -> None:
    require(
        len(memdesc.shape) == memdesc.encoding.data.rank,
        "the memdesc must have its encoding's rank: take one slot with ttg.memdesc_index",
    )


def require_transfer(tensor: TensorType, memdesc: MemDescType) -> None:
    """A tensor that is read from or written to a memdesc covers it exactly."""
    require_same_elements(tensor, memdesc)
    require_shape("the tensor", tensor, memdesc.memdesc.shape)
    require_tile(memdesc)


def require_copy(pointers: TensorType, memdesc: MemDescType) -> None:
    """One pointer to global memory for each element of the memdesc."""
    require_pointee(pointers.element_type, memdesc)
    require_shape("the pointers", pointers, memdesc.memdesc.shape)
    require_tile(memdesc)


def require_pointee(pointer: object, container: TensorType | MemDescType) -> None:
    require(
        isinstance(pointer, PointerType) and pointer.pointee_type == container.element_type,
        lambda: f"the pointer must point to {container.element_type}",
    )


@define("ttg.local_alloc", "{$src} attr-dict : signature", LdsEffects.of(writes("result", "src")))
class LocalAllocOp(Op):
    src = opt_operand(TENSOR)
    result = result_def(MEMDESC)
    alignment = opt_prop_def(INT)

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


@define("ttg.local_dealloc", "$src attr-dict : type($src)")
class LocalDeallocOp(Op):
    src = operand(MEMDESC)


@define(
    "ttg.local_load",
    "$src{ token $token} attr-dict : type($src) -> type($result)",
    LdsEffects.of(reads("src", "result")),
)
class LocalLoadOp(Op):
    src = operand(MEMDESC)
    token = opt_operand(TOKEN)
    result = result_def(TENSOR)

    def check(self) -> None:
        require_transfer(self.result.type, self.src.type)


@define(
    "ttg.local_store",
    "$src, $dst attr-dict : type($src) -> type($dst)",
    LdsEffects.of(writes("dst", "src")),
)
class LocalStoreOp(Op):
    src = operand(TENSOR)
    dst = operand(MUTABLE_MEMDESC)

    def check(self) -> None:
        require_transfer(self.src.type, self.dst.type)


@define(
    "ttg.local_gather",
    "$src[$indices]{ token $token} attr-dict : type($src), type($indices) -> type($result)",
    LdsEffects.of(reads("src", "result", Mechanism.INDEXED)),
)
class LocalGatherOp(Op):
    src = operand(MEMDESC)
    indices = operand(INTEGER_TENSOR)
    token = opt_operand(TOKEN)
    result = result_def(TENSOR)
    axis = prop_def(INT)

    def check(self) -> None:
        _require_indexed(self.src.type, self.indices, self.result, self.axis.value.data)


@define(
    "ttg.local_scatter",
    "$dst[$indices], $values{ token $token} attr-dict : type($dst), type($indices), type($values)",
    LdsEffects.of(writes("dst", "values", Mechanism.INDEXED)),
)
class LocalScatterOp(Op):
    dst = operand(MUTABLE_MEMDESC)
    values = operand(TENSOR)
    indices = operand(INTEGER_TENSOR)
    token = opt_operand(TOKEN)
    axis = prop_def(INT)

    def check(self) -> None:
        _require_indexed(self.dst.type, self.indices, self.values, self.axis.value.data)


@define(
    "ttg.local_atomic_scatter_rmw",
    "$atomic_rmw_op, $dst[$indices], $values{, $mask} attr-dict : signature",
    LdsEffects.of(Effect("update", Mechanism.INDEXED, "dst", "values"), borrows("atomic")),
)
class LocalAtomicScatterRMWOp(Op):
    dst = operand(MUTABLE_MEMDESC)
    values = operand(TENSOR)
    indices = operand(INTEGER_TENSOR)
    mask = opt_operand(mask_for("values"))
    result = result_def(same_as("values"))
    atomic_rmw_op = prop_def(ATOMIC_OP)
    axis = prop_def(INT)

    def check(self) -> None:
        _require_indexed(self.dst.type, self.indices, self.values, self.axis.value.data)


@define(
    "ttg.async_copy_global_to_local",
    "$src, $result{ mask $mask}{ other $other} attr-dict : type($src) -> short($result)",
    LdsEffects.of(writes("result", "src", Mechanism.ASYNC)),
)
class AsyncCopyGlobalToLocalOp(Op):
    """As in Triton, `result` is the operand that the copy writes."""

    src = operand(POINTER_TENSOR)
    result = operand(MUTABLE_MEMDESC)
    mask = opt_operand(mask_for("src"))
    other = opt_operand(pointee_of("src"))
    token = result_def(TOKEN)
    cachePolicy = opt_prop_def(ANY)
    contiguity = opt_prop_def(INT, ONE)
    isVolatile = opt_prop_def(BOOL, FALSE)
    irdl_options = SEGMENTED

    def check(self) -> None:
        require_copy(self.src.type, self.result.type)


@define(
    "ttg.async_commit_group",
    "{tokens $inputTokens} attr-dict",
    LdsEffects.of(Effect("commit", counter="async")),
)
class AsyncCommitGroupOp(Op):
    inputTokens = var_operand_def(TOKEN)
    asyncToken = result_def(TOKEN)


class WaitOp(Op):
    asyncToken = var_operand_def(TOKEN)
    retToken = result_def(TOKEN)


@define("ttg.async_wait", "{$asyncToken} attr-dict", LdsEffects.of(waits_for("async")))
class AsyncWaitOp(WaitOp):
    num = prop_def(INT)


def _require_indexed(
    memdesc: MemDescType, indices: SSAValue[TensorType], values: SSAValue[TensorType], axis: int
) -> None:
    require_same_elements(values.type, memdesc)
    require_alike((indices, values))
    require_tile(memdesc)
    require_indices(memdesc.get_shape(), indices.type, axis)
