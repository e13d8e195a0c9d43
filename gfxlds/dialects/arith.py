"""MLIR's arith dialect: xDSL's ops, and subclasses of those that cannot hold what Triton emits.

Code that looks at an op names xDSL's class, with `isinstance` or `class_of`, so that it also
understands the ops that other passes make.
"""

from __future__ import annotations

from typing import Any, Self

from xdsl.dialects import arith
from xdsl.dialects.builtin import (
    DenseIntOrFPElementsAttr,
    FloatAttr,
    IndexType,
    IntegerAttr,
    i1,
    i64,
)
from xdsl.ir import Attribute
from xdsl.irdl import opt_prop_def, prop_def, result_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import NoMemoryEffect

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
from gfxlds.dialects.definition import (
    PURE,
    Op,
    adopt,
    class_of,
    dialect,
    extend,
    operand,
    require,
    variant,
)
from gfxlds.dialects.types import element_bits, element_of, with_element

_Literal = IntegerAttr | FloatAttr | DenseAttr


def numbers_of(constant: arith.ConstantOp) -> list[int | float]:
    """Return a constant's elements in row-major order, with true as -1. A splat has just one."""
    value = constant.properties["value"]
    if isinstance(value, DenseAttr):
        return value.get_values()
    if isinstance(value, DenseIntOrFPElementsAttr):  # made by another project's pass
        numbers: list[int | float] = list(value.get_values())
        return numbers[:1] if value.is_splat() else numbers
    assert isinstance(value, IntegerAttr | FloatAttr)
    return [value.value.data]


def predicate_of(comparison: arith.CmpiOp | arith.CmpfOp) -> str:
    """Return the keyword of a comparison's predicate, such as "slt"."""
    is_integer = isinstance(comparison, arith.CmpiOp)
    keywords = arith.CMPI_COMPARISON_OPERATIONS if is_integer else arith.CMPF_COMPARISON_OPERATIONS
    return keywords[comparison.predicate.value.data]


def require_same_layout(source: Attribute, result: Attribute) -> None:
    require(
        with_element(source, element_of(result)) == result,
        "a cast must keep the shape and the encoding",
    )


def _flags(flags_class: type[arith.FastMathFlagsAttr | arith.IntegerOverflowAttr]) -> Constraint:
    return PropertySyntax(
        f"a #{flags_class.name} attribute",
        lambda attr: isinstance(attr, flags_class),
        lambda parser: flags_class.new(flags_class.parse_parameter(parser)),  # pyright: ignore[reportArgumentType]
        lambda printer, attr: attr.print_parameter(printer),
    )


class WithFastMath(Op):
    fastmath = opt_prop_def(_flags(arith.FastMathFlagsAttr), arith.FastMathFlagsAttr("none"))


class _Constant(Op):
    """A constant that can hold a `DenseAttr`."""

    value = prop_def(
        Constraint[_Literal]("a number or dense<...>", lambda attr: isinstance(attr, _Literal))
    )
    result = result_def(ANY)

    assembly_format = None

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


class _IntegerBinary(Op):
    lhs = operand(same_as("result"))
    rhs = operand(same_as("result"))
    result = result_def(INTEGERS)


class _Exact(_IntegerBinary):
    """A division or right shift that can be marked `exact`."""

    is_exact = opt_prop_def(UNIT_FLAG, prop_name="isExact")

    assembly_format = "$lhs `,` $rhs (`exact` $isExact^)? attr-dict `:` type($result)"


class _FloatBinary(WithFastMath):
    lhs = operand(same_as("result"))
    rhs = operand(same_as("result"))
    result = result_def(FLOATS)

    assembly_format = arith.FloatingPointLikeBinaryOperation.assembly_format


class _Cmpi(Op):
    """An integer comparison that takes tensors, and keeps its attributes."""

    lhs = operand(INTEGERS)
    rhs = operand(same_as("lhs"))
    result = result_def(mask_for("lhs"))
    predicate = prop_def(Keywords(" ".join(arith.CMPI_COMPARISON_OPERATIONS), type=i64))

    assembly_format = "$predicate `,` $lhs `,` $rhs attr-dict `:` type($lhs)"


class _Cmpf(WithFastMath):
    """A float comparison that takes tensors, and keeps its attributes."""

    lhs = operand(FLOATS)
    rhs = operand(same_as("lhs"))
    result = result_def(mask_for("lhs"))
    predicate = prop_def(Keywords(" ".join(arith.CMPF_COMPARISON_OPERATIONS), type=i64))

    assembly_format = (
        "$predicate `,` $lhs `,` $rhs (`fastmath` `` $fastmath^)? attr-dict `:` type($lhs)"
    )


class _Select(Op):
    """A select whose condition can be a tensor."""

    cond = operand(BOOLEANS)
    lhs = operand(same_as("result"))
    rhs = operand(same_as("result"))
    result = result_def(ANY)

    assembly_format = None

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
        condition = [] if self.cond.type == i1 else [self.cond.type]
        printer.print_list([*condition, self.result.type], printer.print_attribute)

    def check(self) -> None:
        require(
            self.cond.type in (i1, with_element(self.result.type, i1)),
            "the condition must be i1, or have the result's shape and encoding",
        )


class _Cast(WithFastMath):
    """The base of `arith` casts, which adds tensor operands, flags and a rounding mode."""

    input = operand(ANY)
    result = result_def(ANY)
    non_negative = opt_prop_def(UNIT_FLAG, prop_name="nonNeg")
    roundingmode = opt_prop_def(
        Keywords("to_nearest_even downward upward toward_zero to_nearest_away")
    )
    overflow_flags = opt_prop_def(
        _flags(arith.IntegerOverflowAttr),
        arith.IntegerOverflowAttr("none"),
        prop_name="overflowFlags",
    )

    assembly_format = (
        "$input (`nneg` $nonNeg^)? ($roundingmode^)? (`overflow` `` $overflowFlags^)? "
        "(`fastmath` `` $fastmath^)? attr-dict `:` type($input) `to` type($result)"
    )

    def check(self) -> None:
        source, result = element_of(self.input.type), element_of(self.result.type)
        source_constraint, result_constraint, width = CASTS[class_of(self)]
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
        require_same_layout(self.input.type, self.result.type)


# xDSL has no class for these two.
RemfOp = variant(_FloatBinary, "arith.remf", PURE)
IndexCastUIOp = variant(_Cast, "arith.index_castui", PURE)

CASTS: dict[type[Any], tuple[Constraint, Constraint, str | None]] = {
    arith.ExtSIOp: (INTEGERS, INTEGERS, "wider than"),
    arith.ExtUIOp: (INTEGERS, INTEGERS, "wider than"),
    arith.TruncIOp: (INTEGERS, INTEGERS, "narrower than"),
    arith.ExtFOp: (FLOATS, FLOATS, "wider than"),
    arith.TruncFOp: (FLOATS, FLOATS, "narrower than"),
    arith.BitcastOp: (NUMBERS, NUMBERS, "as wide as"),
    arith.SIToFPOp: (INTEGERS, FLOATS, None),
    arith.UIToFPOp: (INTEGERS, FLOATS, None),
    arith.FPToSIOp: (FLOATS, INTEGERS, None),
    arith.FPToUIOp: (FLOATS, INTEGERS, None),
    arith.IndexCastOp: (INTEGERS, INTEGERS, None),
    IndexCastUIOp: (INTEGERS, INTEGERS, None),
}
"""For each cast op, the allowed source types, result types and change of bit width."""

extend(arith.ConstantOp, _Constant)
extend(arith.CmpiOp, _Cmpi, canonicalize=False)  # xDSL folds `x == x` to a scalar.
extend(arith.CmpfOp, _Cmpf)
extend(arith.SelectOp, _Select)
for _stock in (arith.DivSIOp, arith.DivUIOp, arith.ShRSIOp, arith.ShRUIOp):
    extend(_stock, _Exact)
# xDSL declares no effects for `remui` and `extsi`, so its `cse` and `dce` would keep them.
extend(arith.RemUIOp, _IntegerBinary, NoMemoryEffect())
for _stock in CASTS:
    if _stock is not IndexCastUIOp:
        extend(_stock, _Cast, PURE)
adopt(arith.Arith, without=[arith.AddUIExtendedOp])  # Triton does not emit it.

ARITH = dialect("arith")
