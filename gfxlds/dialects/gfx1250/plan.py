"""The decision of instruction selection, as an attribute of the op that it is for."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import Data
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from gfxlds.dialects.gfx1250.registers import parse_number


@dataclass(frozen=True, slots=True)
class Choice:
    """All that was decided. The addresses follow from it and from the op's types."""

    count: int
    mnemonic: str
    registers: tuple[int, ...]
    rejected: tuple[tuple[str, str], ...]


@irdl_attr_definition
class PlanAttr(Data[Choice]):
    """`#gfx1250.plan<2 x ds_load_b64, registers = [1, 2, 4], ds_load_b128 = "why not">`."""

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
