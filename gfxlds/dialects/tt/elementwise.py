"""Triton's scalar and elementwise ops, and its ops for the grid, printing and assertions."""

from __future__ import annotations

from collections.abc import Iterable

from xdsl.dialects.builtin import TensorType, i1
from xdsl.ir import SSAValue
from xdsl.irdl import (
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)

from gfxlds.dialects.arith import require_same_layout
from gfxlds.dialects.constraints import (
    ANY,
    BOOL,
    BOOLEANS,
    FLOATS,
    I32,
    I64S,
    INT,
    INTEGERS,
    INTS,
    POINTERS,
    STRING,
    VALUES,
    Keywords,
    same_as,
)
from gfxlds.dialects.definition import PURE, Op, define, operand, require, variant
from gfxlds.dialects.traits import (
    AnyWarpLayout,
    Elementwise,
    MovesBits,
    PureIfMarked,
    SharesRegisters,
    UnswizzledWarpLayout,
)
from gfxlds.dialects.types import element_bits, with_element


def require_alike(values: Iterable[SSAValue]) -> None:
    """Require that all the tensors among `values` have one shape and one encoding."""
    tensors = [with_element(v.type, i1) for v in values if isinstance(v.type, TensorType)]
    require(
        all(tensor == tensors[0] for tensor in tensors[1:]),
        "the tensors must all have the same shape and encoding",
    )


class CastOp(Op):
    """An elementwise op that changes the element type."""

    src = operand(ANY)
    result = result_def(ANY)
    traits = traits_def(Elementwise())

    assembly_format = "$src attr-dict `:` type($src) `->` type($result)"

    def check(self) -> None:
        require_same_layout(self.src.type, self.result.type)


@define("tt.int_to_ptr", PURE)
class IntToPtrOp(CastOp):
    src = operand(I64S)
    result = result_def(POINTERS)


@define("tt.ptr_to_int", PURE)
class PtrToIntOp(CastOp):
    src = operand(POINTERS)
    result = result_def(I64S)


@define("tt.bitcast", PURE, MovesBits(), SharesRegisters())
class BitcastOp(CastOp):
    src = operand(VALUES)
    result = result_def(VALUES)

    def check(self) -> None:
        require(
            element_bits(self.src.type) == element_bits(self.result.type),
            "the result must be as wide as the source",
        )
        super().check()


@define("tt.fp_to_fp", PURE)
class FpToFpOp(CastOp):
    src = operand(FLOATS)
    result = result_def(FLOATS)
    rounding = opt_prop_def(Keywords("rtz rtne"))

    assembly_format = (
        "$src attr-dict (`,` `rounding` `=` $rounding^)? `:` type($src) `->` type($result)"
    )


@define("tt.clampf", PURE, Elementwise())
class ClampFOp(Op):
    x = operand(same_as("result"))
    min = operand(same_as("result"))
    max = operand(same_as("result"))
    result = result_def(FLOATS)
    propagateNan = prop_def(Keywords({"none": 0, "all": 0xFFFF}))

    assembly_format = (
        "$x `,` $min `,` $max `,` `propagateNan` `=` $propagateNan attr-dict `:` type($result)"
    )


@define("tt.precise_sqrt", PURE, Elementwise())
class PreciseSqrtOp(Op):
    src = operand(same_as("result"))
    result = result_def(FLOATS)

    assembly_format = "$src attr-dict `:` type($result)"


class _BinaryOp(Op):
    lhs = operand(same_as("result"))
    rhs = operand(same_as("result"))
    traits = traits_def(Elementwise())

    assembly_format = "$lhs `,` $rhs attr-dict `:` type($result)"


@define("tt.mulhiui", PURE)
class MulhiUIOp(_BinaryOp):
    result = result_def(INTEGERS)


class DivFOp(_BinaryOp):
    result = result_def(FLOATS)


PreciseDivFOp = variant(DivFOp, "tt.precise_divf", PURE)
ApproxDivFOp = variant(DivFOp, "tt.approx_divf", PURE)


@define("tt.extern_elementwise", Elementwise(), PureIfMarked())
class ExternElementwiseOp(Op):
    srcs = var_operand_def(VALUES)
    result = result_def(VALUES)
    libname = prop_def(STRING)
    libpath = prop_def(STRING)
    pure = prop_def(BOOL)
    symbol = prop_def(STRING)

    assembly_format = "` ` `` $srcs attr-dict `:` functional-type(operands, results)"

    def check(self) -> None:
        require_alike((*self.srcs, self.result))


@define("tt.elementwise_inline_asm", Elementwise(), PureIfMarked())
class ElementwiseInlineAsmOp(Op):
    args = var_operand_def(VALUES)
    outputs = var_result_def(VALUES)
    asm_string = prop_def(STRING)
    constraints = prop_def(STRING)
    packed_element = prop_def(INT)
    pure = prop_def(BOOL)

    assembly_format = "$asm_string attr-dict ($args^ `:` type($args))? `->` type($outputs)"


class _GridOp(Op):
    axis = prop_def(Keywords("x y z"))
    result = result_def(I32)

    assembly_format = "$axis attr-dict `:` type($result)"


@define("tt.get_program_id", PURE)
class GetProgramIdOp(_GridOp):
    pass


@define("tt.get_num_programs", PURE)
class GetNumProgramsOp(_GridOp):
    pass


@define("tt.grid_dependency_wait")
class GridDependencyWaitOp(Op):
    assembly_format = "attr-dict"


@define("tt.grid_dependency_launch_dependents")
class GridDependencyLaunchDependentsOp(Op):
    assembly_format = "attr-dict"


@define("tt.print", UnswizzledWarpLayout())
class PrintOp(Op):
    args = var_operand_def(VALUES)
    hex = prop_def(BOOL)
    isSigned = prop_def(INTS)
    prefix = prop_def(STRING)

    assembly_format = "$prefix attr-dict (`:` $args^ `:` type($args))?"


@define("tt.assert", AnyWarpLayout())
class AssertOp(Op):
    condition = operand(BOOLEANS)
    message = prop_def(STRING)

    assembly_format = "$condition `,` $message attr-dict `:` type($condition)"
