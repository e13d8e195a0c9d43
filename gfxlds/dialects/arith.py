"""MLIR's arith dialect on Triton's encoded tensors, which xDSL's own rejects."""

from __future__ import annotations

from collections.abc import Collection
from typing import Self

from xdsl.dialects.builtin import FloatAttr, IndexType, IntegerAttr, i1, i64
from xdsl.ir import Attribute, Dialect
from xdsl.irdl import irdl_attr_definition, opt_prop_def, prop_def, result_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer

from gfxlds.dialects.attributes import DenseAttr
from gfxlds.dialects.definition import (
    PURE,
    Op,
    define,
    defined_in,
    operand,
    require,
    variant,
)
from gfxlds.dialects.kinds import (
    ANY,
    BOOLEANS,
    FLOATS,
    INTEGERS,
    NUMBERS,
    Kind,
    mask_for,
    same_as,
)
from gfxlds.dialects.properties import FlagsAttr, Keywords, flag
from gfxlds.dialects.traits import Elementwise, MovesBits, SharesRegisters
from gfxlds.dialects.types import element_bits, element_of, with_element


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
_LITERAL: Kind[_Literal] = Kind("a number or dense<...>", lambda found: isinstance(found, _Literal))


class WithOverflowFlags(Op):
    overflow_flags = opt_prop_def(
        OverflowAttr.kind(), OverflowAttr(("none",)), prop_name="overflowFlags"
    )


class WithFastMath(Op):
    fastmath = opt_prop_def(FastMathAttr.kind(), FastMathAttr(("none",)))


@define("arith.constant", None, PURE, SharesRegisters(), Elementwise())
class ConstantOp(Op):
    value = prop_def(_LITERAL)
    result = result_def(ANY)

    @property
    def numbers(self) -> list[int | float]:
        """The elements in row-major order; just one for a scalar or a splat. True is -1."""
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


class IntegerBinaryOp(BinaryOp):
    result = result_def(INTEGERS)


class WrappingBinaryOp(IntegerBinaryOp, WithOverflowFlags):
    pass


class DividingOp(IntegerBinaryOp):
    is_exact = opt_prop_def(flag("exact"), prop_name="isExact")


class FloatBinaryOp(BinaryOp, WithFastMath):
    result = result_def(FLOATS)


class UnaryOp(Op):
    """An elementwise op on one operand of the result's type."""

    src = operand(same_as("result"))
    result = result_def(INTEGERS)
    traits = traits_def(Elementwise())


class FloatUnaryOp(UnaryOp, WithFastMath):
    result = result_def(FLOATS)


@define("arith.cmpi", "$predicate, $lhs, $rhs attr-dict : type($lhs)", PURE, Elementwise())
class CmpIOp(Op):
    lhs = operand(INTEGERS)
    rhs = operand(same_as("lhs"))
    result = result_def(mask_for("lhs"))
    predicate = prop_def(Keywords("eq ne slt sle sgt sge ult ule ugt uge", type=i64))


@define(
    "arith.cmpf",
    "$predicate, $lhs, $rhs{ fastmath$fastmath} attr-dict : type($lhs)",
    PURE,
    Elementwise(),
)
class CmpFOp(WithFastMath):
    lhs = operand(FLOATS)
    rhs = operand(same_as("lhs"))
    result = result_def(mask_for("lhs"))
    predicate = prop_def(
        Keywords("false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true", type=i64)
    )


class ExtendedMulOp(Op):
    """Both halves of a product of twice the width."""

    lhs = operand(INTEGERS)
    rhs = operand(same_as("lhs"))
    low = result_def(same_as("lhs"))
    high = result_def(same_as("lhs"))
    traits = traits_def(Elementwise())


@define("arith.select", None, PURE, Elementwise())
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
    """An elementwise change of the element type."""

    src = operand(ANY)
    result = result_def(ANY)
    traits = traits_def(Elementwise())

    def check(self) -> None:
        source, result = self.src.type, self.result.type
        require(
            with_element(source, element_of(result)) == result,
            "a cast must keep the shape and the encoding",
        )


class NumberCastOp(CastOp, WithOverflowFlags, WithFastMath):
    rounding = opt_prop_def(_ROUNDING, prop_name="roundingmode")
    non_negative = opt_prop_def(flag("nneg"), prop_name="nonNeg")

    def check(self) -> None:
        source, result = element_of(self.src.type), element_of(self.result.type)
        takes, gives, width = _CASTS[self.name.removeprefix("arith.")]
        require(takes.accepts(source), lambda: f"the source must be {takes.description}")
        require(gives.accepts(result), lambda: f"the result must be {gives.description}")
        if width is None:
            indices = isinstance(source, IndexType) + isinstance(result, IndexType)
            require(indices == ("index" in self.name), "only index casts convert an index")
        else:
            growth = element_bits(result) - element_bits(source)
            found = "wider than" if growth > 0 else "narrower than" if growth else "as wide as"
            require(found == width, f"the result must be {width} the source")
        super().check()


_CASTS: dict[str, tuple[Kind, Kind, str | None]] = {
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

FASTMATH = "{ fastmath$fastmath}"
TYPED = " attr-dict : type($result)"
_OVERFLOW = "{ overflow$overflowFlags}"
_CAST_FLAGS = "{ $nonNeg}{ $roundingmode}" + _OVERFLOW + FASTMATH
_CAST = f"$src{_CAST_FLAGS} attr-dict : type($src) to type($result)"

_WRAPPING = f"$lhs, $rhs{_OVERFLOW}{TYPED}"
_DIVIDING = "$lhs, $rhs{ $isExact}" + TYPED
_INTEGER = f"$lhs, $rhs{TYPED}"
_FLOAT = f"$lhs, $rhs{FASTMATH}{TYPED}"
_EXTENDED = "$lhs, $rhs attr-dict : type($lhs)"

AddiOp = variant(WrappingBinaryOp, "arith.addi", _WRAPPING)
SubiOp = variant(WrappingBinaryOp, "arith.subi", _WRAPPING)
MuliOp = variant(WrappingBinaryOp, "arith.muli", _WRAPPING)
ShLIOp = variant(WrappingBinaryOp, "arith.shli", _WRAPPING)
DivSIOp = variant(DividingOp, "arith.divsi", _DIVIDING)
DivUIOp = variant(DividingOp, "arith.divui", _DIVIDING)
ShRSIOp = variant(DividingOp, "arith.shrsi", _DIVIDING)
ShRUIOp = variant(DividingOp, "arith.shrui", _DIVIDING)
RemSIOp = variant(IntegerBinaryOp, "arith.remsi", _INTEGER)
RemUIOp = variant(IntegerBinaryOp, "arith.remui", _INTEGER)
CeilDivSIOp = variant(IntegerBinaryOp, "arith.ceildivsi", _INTEGER)
CeilDivUIOp = variant(IntegerBinaryOp, "arith.ceildivui", _INTEGER)
FloorDivSIOp = variant(IntegerBinaryOp, "arith.floordivsi", _INTEGER)
AndIOp = variant(IntegerBinaryOp, "arith.andi", _INTEGER)
OrIOp = variant(IntegerBinaryOp, "arith.ori", _INTEGER)
XOrIOp = variant(IntegerBinaryOp, "arith.xori", _INTEGER)
MinSIOp = variant(IntegerBinaryOp, "arith.minsi", _INTEGER)
MinUIOp = variant(IntegerBinaryOp, "arith.minui", _INTEGER)
MaxSIOp = variant(IntegerBinaryOp, "arith.maxsi", _INTEGER)
MaxUIOp = variant(IntegerBinaryOp, "arith.maxui", _INTEGER)
AddfOp = variant(FloatBinaryOp, "arith.addf", _FLOAT)
SubfOp = variant(FloatBinaryOp, "arith.subf", _FLOAT)
MulfOp = variant(FloatBinaryOp, "arith.mulf", _FLOAT)
DivfOp = variant(FloatBinaryOp, "arith.divf", _FLOAT)
RemfOp = variant(FloatBinaryOp, "arith.remf", _FLOAT)
MinimumfOp = variant(FloatBinaryOp, "arith.minimumf", _FLOAT)
MaximumfOp = variant(FloatBinaryOp, "arith.maximumf", _FLOAT)
MinnumfOp = variant(FloatBinaryOp, "arith.minnumf", _FLOAT)
MaxnumfOp = variant(FloatBinaryOp, "arith.maxnumf", _FLOAT)
MulSIExtendedOp = variant(ExtendedMulOp, "arith.mulsi_extended", _EXTENDED)
MulUIExtendedOp = variant(ExtendedMulOp, "arith.mului_extended", _EXTENDED)
NegfOp = variant(FloatUnaryOp, "arith.negf", f"$src{FASTMATH}{TYPED}")
ExtSIOp = variant(NumberCastOp, "arith.extsi", _CAST)
ExtUIOp = variant(NumberCastOp, "arith.extui", _CAST)
TruncIOp = variant(NumberCastOp, "arith.trunci", _CAST)
ExtFOp = variant(NumberCastOp, "arith.extf", _CAST)
TruncFOp = variant(NumberCastOp, "arith.truncf", _CAST)
BitcastOp = variant(NumberCastOp, "arith.bitcast", _CAST, MovesBits(), SharesRegisters())
SIToFPOp = variant(NumberCastOp, "arith.sitofp", _CAST)
UIToFPOp = variant(NumberCastOp, "arith.uitofp", _CAST)
FPToSIOp = variant(NumberCastOp, "arith.fptosi", _CAST)
FPToUIOp = variant(NumberCastOp, "arith.fptoui", _CAST)
IndexCastOp = variant(NumberCastOp, "arith.index_cast", _CAST)
IndexCastUIOp = variant(NumberCastOp, "arith.index_castui", _CAST)

ARITH = Dialect("arith", defined_in(globals(), "arith"), [OverflowAttr, FastMathAttr])
