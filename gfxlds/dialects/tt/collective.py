"""Ops that combine the elements of many lanes: dots, reductions, scans and gathers."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import IntegerAttr, TensorType, i32
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import RecursiveMemoryEffect

from gfxlds.dialects.constraints import (
    BOOL,
    FLOAT_TENSOR,
    INT,
    INTEGER_TENSOR,
    NUMBER_TENSOR,
    TENSOR,
    TRUE,
    UNIT_FLAG,
    VALUES,
    Keywords,
    mask_for,
    same_as,
)
from gfxlds.dialects.definition import (
    PURE,
    SEGMENTED,
    TERMINATOR,
    Op,
    define,
    operand,
    opt_operand,
    require,
    require_types,
)
from gfxlds.dialects.effects import LdsEffects, uses_scratch
from gfxlds.dialects.regions import RegionTerminatorOp, check_region
from gfxlds.dialects.traits import AnyWarpLayout, UnswizzledWarpLayout
from gfxlds.dialects.tt.elementwise import require_alike
from gfxlds.dialects.tt.shapes import require_axis, require_same_elements
from gfxlds.dialects.types import element_of, with_element
from gfxlds.support.phrases import shape_text

_PRECISION = Keywords("tf32 tf32x3 ieee bf16x3 bf16x6")
_SCALED_TYPE = Keywords("e4m3 e5m2 e2m3 e3m2 e2m1 bf16 fp16")


def _require_product(a: Sequence[int], b: Sequence[int], d: Sequence[int]) -> None:
    require(len(a) == len(b) == len(d) in (2, 3), "the matrices must all have rank 2 or all rank 3")
    require(
        a[-1] == b[-2] and [*a[:-1], b[-1]] == list(d) and list(a[:-2]) == list(b[:-2]),
        lambda: f"{shape_text(a)} times {shape_text(b)} does not give {shape_text(d)}",
    )


@define("tt.dot", PURE, AnyWarpLayout())
class DotOp(Op):
    a = operand(NUMBER_TENSOR)
    b = operand(NUMBER_TENSOR)
    c = operand(same_as("d"))
    d = result_def(NUMBER_TENSOR)
    inputPrecision = opt_prop_def(_PRECISION, _PRECISION.attributes["ieee"])
    maxNumImpreciseAcc = opt_prop_def(INT, IntegerAttr(0, i32))

    assembly_format = (
        "$a `,` $b `,` $c (`,` `inputPrecision` `=` $inputPrecision^)? attr-dict "
        "`:` type($a) `*` type($b) `->` type($d)"
    )

    def check(self) -> None:
        _require_product(self.a.type.get_shape(), self.b.type.get_shape(), self.d.type.get_shape())


@define("tt.dot_scaled", PURE, AnyWarpLayout())
class DotScaledOp(Op):
    a = operand(NUMBER_TENSOR)
    b = operand(NUMBER_TENSOR)
    c = operand(same_as("d"))
    a_scale = opt_operand(NUMBER_TENSOR)
    b_scale = opt_operand(NUMBER_TENSOR)
    d = result_def(FLOAT_TENSOR)
    a_elem_type = prop_def(_SCALED_TYPE)
    b_elem_type = prop_def(_SCALED_TYPE)
    fastMath = prop_def(BOOL)
    lhs_k_pack = opt_prop_def(BOOL, TRUE)
    rhs_k_pack = opt_prop_def(BOOL, TRUE)
    irdl_options = SEGMENTED

    assembly_format = (
        "$a (`scale` $a_scale^)? `,` $b (`scale` $b_scale^)? `,` $c `lhs` `=` $a_elem_type `rhs` "
        "`=` $b_elem_type attr-dict `:` type($a) (`,` type($a_scale)^)? `*` type($b) "
        "(`,` type($b_scale)^)? `->` type($d)"
    )

    def check(self) -> None:
        a, b = list(self.a.type.get_shape()), list(self.b.type.get_shape())
        # A byte holds two 4-bit numbers, which are neighbours along K unless it is said otherwise.
        if self.keyword("a_elem_type") == "e2m1" and len(a) > 1:
            a[-1 if self.lhs_k_pack.value.data else -2] *= 2
        if self.keyword("b_elem_type") == "e2m1" and len(b) > 1:
            b[-2 if self.rhs_k_pack.value.data else -1] *= 2
        _require_product(a, b, self.d.type.get_shape())


@define("tt.reduce.return", TERMINATOR, PURE)
class ReduceReturnOp(RegionTerminatorOp):
    pass


@define("tt.scan.return", TERMINATOR, PURE)
class ScanReturnOp(RegionTerminatorOp):
    pass


@define("tt.map_elementwise.return", TERMINATOR, PURE)
class MapElementwiseReturnOp(RegionTerminatorOp):
    pass


class CombineOp(Op):
    """A reduction or scan along an axis. Its region combines two tuples of elements."""

    srcs = var_operand_def(TENSOR)
    outputs = var_result_def(VALUES)
    axis = prop_def(INT)
    body = region_def()

    def check_combiner(self, terminator: type[RegionTerminatorOp]) -> tuple[int, ...]:
        """Check the operands and the region, and return the operands' shape."""
        require(len(self.srcs) == len(self.outputs) > 0, "each operand must have its result")
        require_alike(self.srcs)
        shape = _shape_of(self.srcs[0].type)
        require_axis(self.axis.value.data, len(shape))
        elements = _elements(self.srcs)
        check_region(self.body, elements * 2, terminator, elements)
        return shape


@define("tt.reduce", PURE, LdsEffects.of(uses_scratch("reduction")), UnswizzledWarpLayout())
class ReduceOp(CombineOp):
    def check(self) -> None:
        shape, axis = self.check_combiner(ReduceReturnOp), self.axis.value.data
        require(
            _elements(self.outputs) == _elements(self.srcs)
            and all(_shape_of(t) == shape[:axis] + shape[axis + 1 :] for t in self.result_types),
            "each result must be its operand without the axis",
        )


@define("tt.scan", PURE, LdsEffects.of(uses_scratch("scan")))
class ScanOp(CombineOp):
    reverse = prop_def(BOOL)

    def check(self) -> None:
        self.check_combiner(ScanReturnOp)
        require_types("the results", self.outputs, self.operand_types)


@define("tt.map_elementwise", PURE, UnswizzledWarpLayout(), RecursiveMemoryEffect())
class MapElementwiseOp(Op):
    """An op that runs its region on `pack` elements of each operand at a time."""

    srcs = var_operand_def(TENSOR)
    outputs = var_result_def(TENSOR)
    pack = prop_def(INT)
    body = region_def()

    def check(self) -> None:
        require_alike((*self.srcs, *self.outputs))
        pack, entry = self.pack.value.data, self.body.first_block
        require(
            entry is not None and pack * len(self.srcs) == len(entry.args) > 0,
            "the region must take 'pack' elements of each operand",
        )
        argument_types, result_types = (
            [element for element in _elements(values) for _ in range(pack)]
            for values in (self.srcs, self.outputs)
        )
        check_region(
            self.body, argument_types, MapElementwiseReturnOp, result_types, single_block=False
        )


@define("tt.histogram", PURE, LdsEffects.of(uses_scratch("histogram")))
class HistogramOp(Op):
    src = operand(INTEGER_TENSOR)
    mask = opt_operand(mask_for("src"))
    result = result_def(INTEGER_TENSOR)

    assembly_format = "$src (`,` $mask^)? attr-dict `:` type($src) `->` type($result)"

    def check(self) -> None:
        require(len(self.result.type.shape) == 1, "the bins must have rank 1")


@define("tt.gather", PURE, LdsEffects.of(uses_scratch("gather")))
class GatherOp(Op):
    src = operand(TENSOR)
    indices = operand(INTEGER_TENSOR)
    result = result_def(TENSOR)
    axis = prop_def(INT)
    efficient_layout = opt_prop_def(UNIT_FLAG)

    assembly_format = "$src `[` $indices `]` attr-dict `:` functional-type(operands, results)"

    def check(self) -> None:
        require_same_elements(self.src.type, self.result.type)
        require_indices(self.src.type.get_shape(), self.indices.type, self.axis.value.data)
        require(
            with_element(self.indices.type, self.result.type.element_type) == self.result.type,
            "the result must have the shape and encoding of the indices",
        )


def require_indices(source: Sequence[int], indices: TensorType, axis: int) -> None:
    """Require that `indices` can gather along `axis` from a source of the given shape."""
    require_axis(axis, len(source))
    shape = indices.get_shape()
    require(
        len(shape) == len(source)
        and all(dim == axis or size <= source[dim] for dim, size in enumerate(shape)),
        "the indices must have the source's rank, and exceed its shape only along the axis",
    )


def _elements(values: Sequence[SSAValue]) -> list[Attribute]:
    return [element_of(value.type) for value in values]


def _shape_of(type: Attribute) -> tuple[int, ...]:
    return type.get_shape() if isinstance(type, TensorType) else ()
