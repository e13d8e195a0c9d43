"""Ops that make tensors or rearrange their elements."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from xdsl.dialects.builtin import TensorType, i32
from xdsl.irdl import opt_prop_def, prop_def, result_def

from gfxlds.dialects.constraints import ANY_TENSOR, INT, INTS, UNIT_FLAG, DerivedType, same_as
from gfxlds.dialects.definition import PURE, Op, define, operand, require
from gfxlds.dialects.traits import (
    AnyWarpLayout,
    BuildsIndices,
    MovesBits,
    Rearranges,
    SharesRegisters,
)
from gfxlds.dialects.types import MemDescType, element_of
from gfxlds.support.phrases import shape_text


def require_axis(axis: int, rank: int) -> None:
    require(0 <= axis < rank, f"axis {axis} is outside the rank {rank}")


def require_shape(what: str, type: TensorType | MemDescType, shape: Sequence[int]) -> None:
    actual = type.get_shape()
    require(
        actual == tuple(shape),
        lambda: f"{what} must have the shape {shape_text(shape)}, not {shape_text(actual)}",
    )


def require_same_elements(a: TensorType | MemDescType, b: TensorType | MemDescType) -> None:
    require(
        a.element_type is b.element_type or a.element_type == b.element_type,
        lambda: f"the element types must agree, but are {a.element_type} and {b.element_type}",
    )


def permuted(shape: Sequence[int], order: Sequence[int]) -> list[int]:
    """Return `shape` in the given order, which must be a permutation."""
    require(
        sorted(order) == list(range(len(shape))),
        f"the order {list(order)} must be a permutation of the {len(shape)} dimensions",
    )
    return [shape[dim] for dim in order]


class RearrangeOp(Op):
    """An op whose result holds the elements of its source in another shape or layout."""

    src = operand(ANY_TENSOR)
    result = result_def(ANY_TENSOR)

    assembly_format = "$src attr-dict `:` type($src) `->` type($result)"

    def check(self) -> None:
        require_same_elements(self.src.type, self.result.type)
        self.check_shapes(self.src.type.get_shape(), self.result.type.get_shape())

    def check_shapes(self, source: tuple[int, ...], result: tuple[int, ...]) -> None:
        require_shape("the result", self.result.type, source)


@define("tt.make_range", PURE, BuildsIndices(), AnyWarpLayout())
class MakeRangeOp(Op):
    result = result_def(ANY_TENSOR)
    end = prop_def(INT)
    start = prop_def(INT)

    assembly_format = "attr-dict `:` type($result)"

    def check(self) -> None:
        require(self.result.type.element_type == i32, "a range must be a tensor of i32")
        require_shape("the result", self.result.type, [self.end.value.data - self.start.value.data])


@define("tt.splat", PURE, Rearranges(), SharesRegisters(), BuildsIndices(), AnyWarpLayout())
class SplatOp(Op):
    src = operand(DerivedType("result", element_of))
    result = result_def(ANY_TENSOR)

    assembly_format = "$src attr-dict `:` type($src) `->` type($result)"


@define("tt.unsplat", PURE)
class UnsplatOp(Op):
    src = operand(ANY_TENSOR)
    result = result_def(DerivedType("src", element_of))

    assembly_format = "$src attr-dict `:` type($src)"

    def check(self) -> None:
        require(prod(self.src.type.get_shape()) == 1, "the tensor must have one element")


@define("tt.expand_dims", PURE, Rearranges(), SharesRegisters(), BuildsIndices(), AnyWarpLayout())
class ExpandDimsOp(RearrangeOp):
    axis = prop_def(INT)

    def check_shapes(self, source: tuple[int, ...], result: tuple[int, ...]) -> None:
        axis = self.axis.value.data
        require_axis(axis, len(source) + 1)
        require_shape("the result", self.result.type, (*source[:axis], 1, *source[axis:]))


@define("tt.broadcast", PURE, Rearranges(), SharesRegisters(), BuildsIndices(), AnyWarpLayout())
class BroadcastOp(RearrangeOp):
    def check_shapes(self, source: tuple[int, ...], result: tuple[int, ...]) -> None:
        require(
            len(source) == len(result) and all(s in (1, r) for s, r in zip(source, result)),
            "only dimensions of size 1 can be broadcast",
        )


@define("tt.reshape", PURE, Rearranges(), SharesRegisters(), AnyWarpLayout())
class ReshapeOp(RearrangeOp):
    allow_reorder = opt_prop_def(UNIT_FLAG)
    efficient_layout = opt_prop_def(UNIT_FLAG)

    assembly_format = (
        "$src (`allow_reorder` $allow_reorder^)? (`efficient_layout` $efficient_layout^)? "
        "attr-dict `:` type($src) `->` type($result)"
    )

    def check_shapes(self, source: tuple[int, ...], result: tuple[int, ...]) -> None:
        require(prod(source) == prod(result), "a reshape must keep the number of elements")


@define("tt.trans", PURE, Rearranges(), SharesRegisters(), AnyWarpLayout())
class TransOp(RearrangeOp):
    order = prop_def(INTS)

    def check_shapes(self, source: tuple[int, ...], result: tuple[int, ...]) -> None:
        require_shape("the result", self.result.type, permuted(source, self.order.get_values()))


class _PairOp(Op):
    lhs = operand(ANY_TENSOR)
    rhs = operand(same_as("lhs"))
    result = result_def(ANY_TENSOR)

    assembly_format = "$lhs `,` $rhs attr-dict `:` type($lhs) `->` type($result)"


@define("tt.cat", PURE, MovesBits())
class CatOp(_PairOp):
    def check(self) -> None:
        require_same_elements(self.lhs.type, self.result.type)
        require(
            prod(self.result.type.get_shape()) == 2 * prod(self.lhs.type.get_shape()),
            "the result must have the elements of both operands",
        )


@define("tt.join", PURE, MovesBits(), AnyWarpLayout())
class JoinOp(_PairOp):
    def check(self) -> None:
        require_same_elements(self.lhs.type, self.result.type)
        require_shape("the result", self.result.type, (*self.lhs.type.get_shape(), 2))


@define("tt.split", PURE, MovesBits(), AnyWarpLayout())
class SplitOp(Op):
    src = operand(ANY_TENSOR)
    outLHS = result_def(ANY_TENSOR)
    outRHS = result_def(same_as("outLHS"))

    assembly_format = "$src attr-dict `:` type($src) `->` type($outLHS)"

    def check(self) -> None:
        require_same_elements(self.src.type, self.outLHS.type)
        require_shape("the source", self.src.type, (*self.outLHS.type.get_shape(), 2))
