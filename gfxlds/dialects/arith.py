"""MLIR's arith dialect, for tensors that have Triton's encodings.

The classes are named after xDSL's, which cannot be used here. xDSL's comparisons, selects and casts
reject encoded tensors, its divisions lack `exact`, and its constants take no `DenseAttr`. It prints
flags as `<nsw,nuw>`, which would change stored IR. Its other ops accept types that Triton lacks,
such as `vector<2xi7>`, and the analyses rely on the verifier to reject those.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Self

from xdsl.dialects.builtin import FloatAttr, IndexType, IntegerAttr, i1, i64
from xdsl.ir import Attribute, Data
from xdsl.irdl import irdl_attr_definition, opt_prop_def, prop_def, result_def, traits_def
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer

from gfxlds.dialects.attributes import DenseAttr
from gfxlds.dialects.constraints import (
    ANY,
    BOOLEANS,
    FLOATS,
    INTEGERS,
    NUMBERS,
    UNIT_FLAG,
    Constraint,
    Keywords,
    PropertySyntax,
    mask_for,
    same_as,
)
from gfxlds.dialects.definition import PURE, Op, define, dialect, operand, require, variant
from gfxlds.dialects.traits import Elementwise, MovesBits, SharesRegisters
from gfxlds.dialects.types import element_bits, element_of, with_element


class FlagsAttr(Data[tuple[str, ...]]):
    """An attribute that holds a set of keywords, as in `<nsw, nuw>`."""

    @classmethod
    def known_flags(cls) -> Collection[str]:
        raise NotImplementedError

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[str, ...]:
        known = cls.known_flags()
        flags = parser.parse_comma_separated_list(
            parser.Delimiter.ANGLE, lambda: parser.parse_keyword_in(known)
        )
        return tuple(flags) or ("none",)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{', '.join(self.data)}>")

    @classmethod
    def constraint(cls) -> PropertySyntax[FlagsAttr]:
        return PropertySyntax(
            f"a #{cls.name} attribute",
            lambda attr: isinstance(attr, cls),
            lambda parser: cls(cls.parse_parameter(parser)),
            lambda printer, attr: attr.print_parameter(printer),
        )


@irdl_attr_definition
class OverflowAttr(FlagsAttr):
    name = "arith.overflow"

    @classmethod
    def known_flags(cls) -> Collection[str]:
        return ("none", "nsw", "nuw")


@irdl_attr_definition
class FastMathAttr(FlagsAttr):
    name = "arith.fastmath"

    @classmethod
    def known_flags(cls) -> Collection[str]:
        return ("none", "reassoc", "nnan", "ninf", "nsz", "arcp", "contract", "afn", "fast")


_ROUNDING = Keywords("to_nearest_even downward upward toward_zero to_nearest_away")
_Literal = IntegerAttr | FloatAttr | DenseAttr
_LITERAL: Constraint[_Literal] = Constraint(
    "a number or dense<...>", lambda attr: isinstance(attr, _Literal)
)


class WithOverflowFlags(Op):
    overflow_flags = opt_prop_def(
        OverflowAttr.constraint(), OverflowAttr(("none",)), prop_name="overflowFlags"
    )


class WithFastMath(Op):
    fastmath = opt_prop_def(FastMathAttr.constraint(), FastMathAttr(("none",)))


@define("arith.constant", PURE, SharesRegisters(), Elementwise())
class ConstantOp(Op):
    value = prop_def(_LITERAL)
    result = result_def(ANY)

    @property
    def numbers(self) -> list[int | float]:
        """The constant's elements in row-major order, with true as -1. A splat has just one."""
        value = self.value
        elements = value.elements.data if isinstance(value, DenseAttr) else (value,)
        return [element.value.data for element in elements]

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        attributes = parser.parse_optional_attr_dict()
        start = parser.pos
        if not isinstance(value := parser.parse_attribute(), _Literal):
            parser.raise_error("expected a number or dense<...>", start)
        properties: dict[str, Attribute] = {"value": value}
        return cls.create(result_types=[value.type], properties=properties, attributes=attributes)

    def print(self, printer: Printer) -> None:
        printer.print_op_attributes(self.attributes)
        printer.print_string(" ")
        printer.print_attribute(self.value)

    def check(self) -> None:
        require(self.value.type == self.result.type, "the value and the result differ in type")


class BinaryOp(Op):
    """An elementwise op on two operands of the result's type."""

    lhs = operand(same_as("result"))
    rhs = operand(same_as("result"))
    result = result_def(NUMBERS)
    traits = traits_def(Elementwise())

    assembly_format = "$lhs `,` $rhs attr-dict `:` type($result)"


class IntegerBinaryOp(BinaryOp):
    result = result_def(INTEGERS)


class WrappingBinaryOp(IntegerBinaryOp, WithOverflowFlags):
    assembly_format = "$lhs `,` $rhs (`overflow` `` $overflowFlags^)? attr-dict `:` type($result)"


class DividingOp(IntegerBinaryOp):
    is_exact = opt_prop_def(UNIT_FLAG, prop_name="isExact")

    assembly_format = "$lhs `,` $rhs (`exact` $isExact^)? attr-dict `:` type($result)"


class FloatBinaryOp(BinaryOp, WithFastMath):
    result = result_def(FLOATS)

    assembly_format = "$lhs `,` $rhs (`fastmath` `` $fastmath^)? attr-dict `:` type($result)"


class UnaryOp(Op):
    """An elementwise op on one operand of the result's type."""

    src = operand(same_as("result"))
    result = result_def(INTEGERS)
    traits = traits_def(Elementwise())

    assembly_format = "$src attr-dict `:` type($result)"


class FloatUnaryOp(UnaryOp, WithFastMath):
    result = result_def(FLOATS)

    assembly_format = "$src (`fastmath` `` $fastmath^)? attr-dict `:` type($result)"


@define("arith.cmpi", PURE, Elementwise())
class CmpIOp(Op):
    lhs = operand(INTEGERS)
    rhs = operand(same_as("lhs"))
    result = result_def(mask_for("lhs"))
    predicate = prop_def(Keywords("eq ne slt sle sgt sge ult ule ugt uge", type=i64))

    assembly_format = "$predicate `,` $lhs `,` $rhs attr-dict `:` type($lhs)"


@define("arith.cmpf", PURE, Elementwise())
class CmpFOp(WithFastMath):
    lhs = operand(FLOATS)
    rhs = operand(same_as("lhs"))
    result = result_def(mask_for("lhs"))
    predicate = prop_def(
        Keywords("false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true", type=i64)
    )

    assembly_format = (
        "$predicate `,` $lhs `,` $rhs (`fastmath` `` $fastmath^)? attr-dict `:` type($lhs)"
    )


class ExtendedMulOp(Op):
    """A multiplication that gives the low and the high half of the full product."""

    lhs = operand(INTEGERS)
    rhs = operand(same_as("lhs"))
    low = result_def(same_as("lhs"))
    high = result_def(same_as("lhs"))
    traits = traits_def(Elementwise())

    assembly_format = "$lhs `,` $rhs attr-dict `:` type($lhs)"


@define("arith.select", PURE, Elementwise())
class SelectOp(Op):
    condition = operand(BOOLEANS)
    true_value = operand(same_as("result"))
    false_value = operand(same_as("result"))
    result = result_def(ANY)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start = parser.pos
        names = parser.parse_comma_separated_list(
            parser.Delimiter.NONE, parser.parse_unresolved_operand
        )
        attributes = parser.parse_optional_attr_dict()
        parser.parse_characters(":")
        condition, result = i1, parser.parse_type()
        if parser.parse_optional_characters(","):
            condition, result = result, parser.parse_type()
        operands = parser.resolve_operands(names, (condition, result, result), start)
        return cls.create(operands=operands, result_types=[result], attributes=attributes)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_list(self.operands, printer.print_ssa_value)
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : ")
        condition = [] if self.condition.type == i1 else [self.condition.type]
        printer.print_list([*condition, self.result.type], printer.print_attribute)

    def check(self) -> None:
        require(
            self.condition.type in (i1, with_element(self.result.type, i1)),
            "the condition must be i1, or have the result's shape and encoding",
        )


class CastOp(Op):
    """An elementwise op that changes the element type."""

    src = operand(ANY)
    result = result_def(ANY)
    traits = traits_def(Elementwise())

    assembly_format = "$src attr-dict `:` type($src) `->` type($result)"

    def check(self) -> None:
        source, result = self.src.type, self.result.type
        require(
            with_element(source, element_of(result)) == result,
            "a cast must keep the shape and the encoding",
        )


class NumberCastOp(CastOp, WithOverflowFlags, WithFastMath):
    rounding = opt_prop_def(_ROUNDING, prop_name="roundingmode")
    non_negative = opt_prop_def(UNIT_FLAG, prop_name="nonNeg")

    assembly_format = (
        "$src (`nneg` $nonNeg^)? ($roundingmode^)? (`overflow` `` $overflowFlags^)? "
        "(`fastmath` `` $fastmath^)? attr-dict `:` type($src) `to` type($result)"
    )

    def check(self) -> None:
        source, result = element_of(self.src.type), element_of(self.result.type)
        source_constraint, result_constraint, width = _CASTS[self.name.removeprefix("arith.")]
        require(
            source_constraint.accepts(source),
            lambda: f"the source must be {source_constraint.description}",
        )
        require(
            result_constraint.accepts(result),
            lambda: f"the result must be {result_constraint.description}",
        )
        if width is None:
            index_count = [type(source), type(result)].count(IndexType)
            expected_count = 1 if "index" in self.name else 0
            require(index_count == expected_count, "only index casts convert an index")
        else:
            growth = element_bits(result) - element_bits(source)
            holds = {
                "wider than": growth > 0,
                "narrower than": growth < 0,
                "as wide as": growth == 0,
            }
            require(holds[width], f"the result must be {width} the source")
        super().check()


# For each cast: its source, its result, and how their widths compare.
_CASTS: dict[str, tuple[Constraint, Constraint, str | None]] = {
    "extsi": (INTEGERS, INTEGERS, "wider than"),
    "extui": (INTEGERS, INTEGERS, "wider than"),
    "trunci": (INTEGERS, INTEGERS, "narrower than"),
    "extf": (FLOATS, FLOATS, "wider than"),
    "truncf": (FLOATS, FLOATS, "narrower than"),
    "bitcast": (NUMBERS, NUMBERS, "as wide as"),
    "sitofp": (INTEGERS, FLOATS, None),
    "uitofp": (INTEGERS, FLOATS, None),
    "fptosi": (FLOATS, INTEGERS, None),
    "fptoui": (FLOATS, INTEGERS, None),
    "index_cast": (INTEGERS, INTEGERS, None),
    "index_castui": (INTEGERS, INTEGERS, None),
}

AddiOp = variant(WrappingBinaryOp, "arith.addi", PURE)
SubiOp = variant(WrappingBinaryOp, "arith.subi", PURE)
MuliOp = variant(WrappingBinaryOp, "arith.muli", PURE)
ShLIOp = variant(WrappingBinaryOp, "arith.shli", PURE)
DivSIOp = variant(DividingOp, "arith.divsi", PURE)
DivUIOp = variant(DividingOp, "arith.divui", PURE)
ShRSIOp = variant(DividingOp, "arith.shrsi", PURE)
ShRUIOp = variant(DividingOp, "arith.shrui", PURE)
RemSIOp = variant(IntegerBinaryOp, "arith.remsi", PURE)
RemUIOp = variant(IntegerBinaryOp, "arith.remui", PURE)
CeilDivSIOp = variant(IntegerBinaryOp, "arith.ceildivsi", PURE)
CeilDivUIOp = variant(IntegerBinaryOp, "arith.ceildivui", PURE)
FloorDivSIOp = variant(IntegerBinaryOp, "arith.floordivsi", PURE)
AndIOp = variant(IntegerBinaryOp, "arith.andi", PURE)
OrIOp = variant(IntegerBinaryOp, "arith.ori", PURE)
XOrIOp = variant(IntegerBinaryOp, "arith.xori", PURE)
MinSIOp = variant(IntegerBinaryOp, "arith.minsi", PURE)
MinUIOp = variant(IntegerBinaryOp, "arith.minui", PURE)
MaxSIOp = variant(IntegerBinaryOp, "arith.maxsi", PURE)
MaxUIOp = variant(IntegerBinaryOp, "arith.maxui", PURE)
AddfOp = variant(FloatBinaryOp, "arith.addf", PURE)
SubfOp = variant(FloatBinaryOp, "arith.subf", PURE)
MulfOp = variant(FloatBinaryOp, "arith.mulf", PURE)
DivfOp = variant(FloatBinaryOp, "arith.divf", PURE)
RemfOp = variant(FloatBinaryOp, "arith.remf", PURE)
MinimumfOp = variant(FloatBinaryOp, "arith.minimumf", PURE)
MaximumfOp = variant(FloatBinaryOp, "arith.maximumf", PURE)
MinnumfOp = variant(FloatBinaryOp, "arith.minnumf", PURE)
MaxnumfOp = variant(FloatBinaryOp, "arith.maxnumf", PURE)
MulSIExtendedOp = variant(ExtendedMulOp, "arith.mulsi_extended", PURE)
MulUIExtendedOp = variant(ExtendedMulOp, "arith.mului_extended", PURE)
NegfOp = variant(FloatUnaryOp, "arith.negf", PURE)
ExtSIOp = variant(NumberCastOp, "arith.extsi", PURE)
ExtUIOp = variant(NumberCastOp, "arith.extui", PURE)
TruncIOp = variant(NumberCastOp, "arith.trunci", PURE)
ExtFOp = variant(NumberCastOp, "arith.extf", PURE)
TruncFOp = variant(NumberCastOp, "arith.truncf", PURE)
BitcastOp = variant(NumberCastOp, "arith.bitcast", PURE, MovesBits(), SharesRegisters())
SIToFPOp = variant(NumberCastOp, "arith.sitofp", PURE)
UIToFPOp = variant(NumberCastOp, "arith.uitofp", PURE)
FPToSIOp = variant(NumberCastOp, "arith.fptosi", PURE)
FPToUIOp = variant(NumberCastOp, "arith.fptoui", PURE)
IndexCastOp = variant(NumberCastOp, "arith.index_cast", PURE)
IndexCastUIOp = variant(NumberCastOp, "arith.index_castui", PURE)

ARITH = dialect("arith", OverflowAttr, FastMathAttr)
