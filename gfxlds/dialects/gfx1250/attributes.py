"""The pseudo-ISA's types and attributes, and the pieces of syntax that its ops share.

An `i32` is an SGPR: one value for a whole warp. `!gfx1250.vgpr<n>` is n dwords in every lane.
`!gfx1250.sgpr<n>` is n SGPRs, and stands for a memdesc that must cross control flow.
"""

from __future__ import annotations

from functools import cache, lru_cache

from msgspec import Struct
from xdsl.ir import Attribute, Data, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser, Parser, UnresolvedOperand
from xdsl.printer import Printer

from gfxlds.dialects.concrete import Concrete


class _RegisterTuple(Data[int], TypeAttribute, metaclass=Concrete):
    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> int:
        with parser.in_angle_brackets():
            return parser.parse_integer(allow_boolean=False, allow_negative=False)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")


@irdl_attr_definition
class VgprType(_RegisterTuple):
    name = "gfx1250.vgpr"


@irdl_attr_definition
class SgprType(_RegisterTuple):
    name = "gfx1250.sgpr"


@cache
def vgpr(dwords: int = 1) -> VgprType:
    return VgprType(dwords)


@irdl_attr_definition
class NumberAttr(Data[int]):
    """An instruction's immediate. It is far cheaper to make than an `IntegerAttr`."""

    name = "gfx1250.number"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> int:
        with parser.in_angle_brackets():
            return parse_number(parser)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")


@irdl_attr_definition
class NumbersAttr(Data[tuple[int | None, ...]]):
    """A list of immediates, in which an entry can also be None, printed as `?`.

    An ALU op lists its sources this way, with a `?` for each one that is an SSA operand.
    """

    name = "gfx1250.numbers"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[int | None, ...]:
        def one() -> int | None:
            return None if parser.parse_optional_punctuation("?") else parse_number(parser)

        return tuple(parser.parse_comma_separated_list(parser.Delimiter.ANGLE, one))

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{', '.join('?' if n is None else str(n) for n in self.data)}>")

    @property
    def numbers(self) -> tuple[int, ...]:
        return tuple([number for number in self.data if number is not None])


@lru_cache(maxsize=4096)
def numbers_attr(numbers: tuple[int | None, ...]) -> NumbersAttr:
    return NumbersAttr(numbers)


def parse_number(parser: AttrParser) -> int:
    return parser.parse_integer(allow_boolean=False)


def parse_field(parser: Parser, name: str, default: int | None = None) -> int:
    """Parse an assembler's modifier, `name:123`. It is optional if there is a default."""
    if default is not None and not parser.parse_optional_keyword(name):
        return default
    if default is None:
        parser.parse_keyword(name)
    parser.parse_punctuation(":")
    return parse_number(parser)


def parse_operands(parser: Parser) -> list[UnresolvedOperand]:
    return parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_unresolved_operand)


def parse_arrow(parser: Parser) -> tuple[Attribute, Attribute]:
    parser.parse_punctuation(":")
    before = parser.parse_type()
    parser.parse_punctuation("->")
    return before, parser.parse_type()


def print_arrow(printer: Printer, before: Attribute, after: Attribute) -> None:
    printer.print_string(" : ")
    printer.print_attribute(before)
    printer.print_string(" -> ")
    printer.print_attribute(after)


class Choice(Struct, frozen=True):
    """The DS instruction selected for an LDS access, and why each other one was rejected.

    Addresses are not stored, since they can be recomputed from this and the op's types.
    """

    count: int
    mnemonic: str
    registers: tuple[int, ...]
    rejected: tuple[tuple[str, str], ...]


@irdl_attr_definition
class PlanAttr(Data[Choice]):
    """An attribute that records which DS instruction was selected for an LDS access.

    It is written `#gfx1250.plan<2 x ds_load_b64, registers = [1, 2], ds_load_b128 = "why not">`.
    """

    name = "gfx1250.plan"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Choice:
        with parser.in_angle_brackets():
            count = parse_number(parser)
            parser.parse_keyword("x")
            mnemonic = parser.parse_identifier()
            parser.parse_punctuation(",")
            parser.parse_keyword("registers")
            parser.parse_punctuation("=")
            square = parser.Delimiter.SQUARE
            registers = parser.parse_comma_separated_list(square, lambda: parse_number(parser))
            rejected: list[tuple[str, str]] = []
            while parser.parse_optional_punctuation(","):
                other = parser.parse_identifier()
                parser.parse_punctuation("=")
                rejected.append((other, parser.parse_str_literal()))
        return Choice(count, mnemonic, tuple(registers), tuple(rejected))

    def print_parameter(self, printer: Printer) -> None:
        choice = self.data
        with printer.in_angle_brackets():
            printer.print_string(f"{choice.count} x {choice.mnemonic}")
            printer.print_string(f", registers = {list(choice.registers)}")
            for mnemonic, reason in choice.rejected:
                printer.print_string(f", {mnemonic} = ")
                printer.print_string_literal(reason)
