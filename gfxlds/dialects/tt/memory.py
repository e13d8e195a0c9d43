"""Pointers, and the ops that read and write global memory."""

from __future__ import annotations

from xdsl.dialects.builtin import TensorType, i1
from xdsl.ir import Attribute
from xdsl.irdl import opt_prop_def, prop_def, result_def, var_operand_def

from gfxlds.dialects.constraints import (
    ANY,
    ANY_TENSOR,
    ATOMIC_OP,
    BOOL,
    DESCRIPTOR,
    FALSE,
    I32,
    I64,
    INTEGERS,
    ORDERING,
    POINTER,
    POINTERS,
    ROW_TENSOR,
    SCOPE,
    TENSOR,
    UNIT_FLAG,
    Keywords,
    mask_for,
    pointee_of,
    same_as,
)
from gfxlds.dialects.definition import (
    EQUAL_SEGMENTS,
    PURE,
    SEGMENTED,
    Op,
    define,
    operand,
    opt_operand,
    require,
)
from gfxlds.dialects.effects import LdsEffects, uses_scratch
from gfxlds.dialects.traits import (
    AnyWarpLayout,
    BuildsIndices,
    Elementwise,
    GlobalAccess,
    UnswizzledWarpLayout,
)
from gfxlds.dialects.types import TensorDescType, signless, with_element

_PADDING = Keywords("zero nan", first=1)


@define("tt.addptr", PURE, BuildsIndices(), Elementwise())
class AddPtrOp(Op):
    ptr = operand(same_as("result"))
    offset = operand(INTEGERS)
    result = result_def(POINTERS)

    assembly_format = "$ptr `,` $offset attr-dict `:` type($result) `,` type($offset)"

    def check(self) -> None:
        require(
            with_element(self.offset.type, i1) == with_element(self.result.type, i1),
            "the offsets must have the pointers' shape and encoding",
        )


@define("tt.load", AnyWarpLayout(), GlobalAccess("result", is_plain_load=True))
class LoadOp(Op):
    ptr = operand(POINTERS)
    mask = opt_operand(mask_for("ptr"))
    other = opt_operand(pointee_of("ptr"))
    result = result_def(pointee_of("ptr"))
    cachePolicy = opt_prop_def(ANY)
    isVolatile = opt_prop_def(BOOL, FALSE)
    irdl_options = SEGMENTED

    assembly_format = "$ptr (`,` $mask^)? (`,` $other^)? attr-dict `:` type($ptr)"

    def check(self) -> None:
        require(self.mask or not self.other, "'other' needs a mask")


@define("tt.store", AnyWarpLayout(), GlobalAccess("value"))
class StoreOp(Op):
    ptr = operand(POINTERS)
    value = operand(pointee_of("ptr"))
    mask = opt_operand(mask_for("ptr"))
    cachePolicy = opt_prop_def(ANY)
    ignore_cta = opt_prop_def(UNIT_FLAG)

    assembly_format = "$ptr `,` $value (`,` $mask^)? attr-dict `:` type($ptr)"


class OrderedOp(Op):
    """An atomic access to global memory."""

    scope = prop_def(SCOPE)
    sem = prop_def(ORDERING)

    def check(self) -> None:
        pointers = self.operands[0].type
        require(
            not isinstance(pointers, TensorType) or TENSOR.accepts(pointers),
            "an atomic on a tensor needs an encoding",
        )


@define("tt.atomic_load", LdsEffects.of(uses_scratch("atomic")), GlobalAccess("result"))
class AtomicLoadOp(OrderedOp):
    ptr = operand(POINTERS)
    mask = opt_operand(mask_for("ptr"))
    result = result_def(pointee_of("ptr"))

    assembly_format = (
        "$sem `,` $scope `,` $ptr (`,` $mask^)? attr-dict `:` functional-type(operands, results)"
    )


@define("tt.atomic_store", GlobalAccess("value"))
class AtomicStoreOp(OrderedOp):
    ptr = operand(POINTERS)
    value = operand(pointee_of("ptr"))
    mask = opt_operand(mask_for("ptr"))

    assembly_format = "$sem `,` $scope `,` $ptr `,` $value (`,` $mask^)? attr-dict `:` type($ptr)"


@define("tt.atomic_poll", LdsEffects.of(uses_scratch("poll")))
class AtomicPollOp(OrderedOp):
    ptr = operand(POINTERS)
    expected = operand(pointee_of("ptr"))
    timeout = opt_operand(I64)
    result = result_def(mask_for("ptr"))

    assembly_format = (
        "$sem `,` $scope `,` $ptr `,` $expected (`timeout` $timeout^)? attr-dict "
        "`:` type($ptr) `,` type($expected) `->` type($result)"
    )


@define(
    "tt.atomic_rmw",
    LdsEffects.of(uses_scratch("atomic")),
    UnswizzledWarpLayout(),
    GlobalAccess("result"),
)
class AtomicRMWOp(OrderedOp):
    ptr = operand(POINTERS)
    val = operand(pointee_of("ptr"))
    mask = opt_operand(mask_for("ptr"))
    result = result_def(pointee_of("ptr"))
    atomic_rmw_op = prop_def(ATOMIC_OP)

    assembly_format = (
        "$atomic_rmw_op `,` $sem `,` $scope `,` $ptr `,` $val (`,` $mask^)? attr-dict "
        "`:` functional-type(operands, results)"
    )


@define("tt.atomic_cas", LdsEffects.of(uses_scratch("atomic")), GlobalAccess("result"))
class AtomicCASOp(OrderedOp):
    ptr = operand(POINTERS)
    cmp = operand(pointee_of("ptr"))
    val = operand(pointee_of("ptr"))
    result = result_def(pointee_of("ptr"))

    assembly_format = (
        "$sem `,` $scope `,` $ptr `,` $cmp `,` $val attr-dict "
        "`:` functional-type(operands, results)"
    )


@define("tt.make_tensor_descriptor", PURE)
class MakeTensorDescOp(Op):
    base = operand(POINTER)
    shape = var_operand_def(I32)
    strides = var_operand_def(I64)
    result = result_def(DESCRIPTOR)
    padding = opt_prop_def(_PADDING, _PADDING.attributes["zero"])
    irdl_options = EQUAL_SEGMENTS

    assembly_format = (
        "$base `,` `[` $shape `]` `,` `[` $strides `]` attr-dict "
        "`:` custom<ShortType>(type($base)) `,` custom<ShortType>(type($result))"
    )

    def check(self) -> None:
        block = self.result.type
        require_per_dimension("size and stride", len(self.shape), block)
        require(
            self.base.type.pointee_type == signless(block.element_type),
            "the base must point to the descriptor's element type",
        )


@define("tt.descriptor_load", GlobalAccess("result", is_plain_load=True))
class DescriptorLoadOp(Op):
    desc = operand(DESCRIPTOR)
    indices = var_operand_def(I32)
    result = result_def(ANY_TENSOR)
    cachePolicy = opt_prop_def(ANY)

    assembly_format = "$desc `[` $indices `]` attr-dict `:` type($desc) `->` type($result)"

    def check(self) -> None:
        require_per_dimension("index", len(self.indices), self.desc.type)
        _require_block(self.desc.type, self.result.type)


class _DescriptorWriteOp(Op):
    desc = operand(DESCRIPTOR)
    src = operand(ANY_TENSOR)
    indices = var_operand_def(I32)

    def check(self) -> None:
        require_per_dimension("index", len(self.indices), self.desc.type)
        _require_block(self.desc.type, self.src.type)


@define("tt.descriptor_store", GlobalAccess("src"))
class DescriptorStoreOp(_DescriptorWriteOp):
    assembly_format = "$desc `[` $indices `]` `,` $src attr-dict `:` type($desc) `,` type($src)"


@define("tt.descriptor_reduce", GlobalAccess("src"))
class DescriptorReduceOp(_DescriptorWriteOp):
    kind = prop_def(Keywords("add min max inc dec and or xor", first=1))

    assembly_format = (
        "$kind `,` $desc `[` $indices `]` `,` $src attr-dict `:` type($desc) `,` type($src)"
    )


@define("tt.descriptor_gather", GlobalAccess("result", is_plain_load=True))
class DescriptorGatherOp(Op):
    desc = operand(DESCRIPTOR)
    x_offsets = operand(ROW_TENSOR)
    y_offset = operand(I32)
    result = result_def(ANY_TENSOR)

    assembly_format = (
        "$desc `[` $x_offsets `,` $y_offset `]` attr-dict `:` functional-type(operands, results)"
    )


@define("tt.descriptor_scatter", GlobalAccess("src"))
class DescriptorScatterOp(Op):
    desc = operand(DESCRIPTOR)
    x_offsets = operand(ROW_TENSOR)
    y_offset = operand(I32)
    src = operand(ANY_TENSOR)

    assembly_format = (
        "$desc `[` $x_offsets `,` $y_offset `]` `,` $src attr-dict "
        "`:` type($desc) `,` type($x_offsets) `,` type($y_offset) `,` type($src)"
    )


def require_per_dimension(what: str, count: int, descriptor: TensorDescType) -> None:
    rank = len(descriptor.shape)
    require(count == rank, f"there must be one {what} for each of the block's {rank} dimensions")


def _require_block(descriptor: TensorDescType, tensor: TensorType[Attribute]) -> None:
    sizes = [[size for size in t.get_shape() if size > 1] for t in (descriptor, tensor)]
    require(
        sizes[0] == sizes[1] and signless(descriptor.element_type) == tensor.element_type,
        "the tensor must have the shape and the element type of the descriptor's block",
    )
