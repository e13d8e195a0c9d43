"""What ops with regions share: terminators, and the checks on what a region takes and gives."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from xdsl.ir import Attribute, Region
from xdsl.irdl import var_operand_def
from xdsl.parser import Parser
from xdsl.printer import Printer

from gfxlds.dialects.common import error_at, name_of
from gfxlds.dialects.definition import Op, require, require_types, types_text
from gfxlds.dialects.kinds import ANY

PASSING_VALUES = "attr-dict{ $values : type($values)}"


class ExitOp(Op):
    """Leaves a region, and hands its operands to the op that owns it."""

    values = var_operand_def(ANY)


def check_region(
    region: Region,
    takes: Iterable[Attribute],
    exit: type[Op],
    gives: Sequence[Attribute],
    *,
    single_block: bool = True,
) -> None:
    """The region has these arguments, and is left only through `exit`, with these operands."""
    blocks = list(region.blocks)
    require(blocks, "a region must not be empty")
    require(len(blocks) == 1 or not single_block, "each region must be a single block")
    require_types("the region's arguments", blocks[0].args, takes)
    for block in blocks:
        last = block.last_op
        require(last is not None, f"a block must end with {exit.name}, but is empty")
        if last is None or last.successor_uses:
            continue
        if not isinstance(last, exit):
            raise error_at(last, f"this block must end with {exit.name}, not {name_of(last)}")
        if list(last.operand_types) != list(gives):
            found = types_text(last.operand_types)
            raise error_at(last, f"{exit.name}: must pass {types_text(gives)}, not {found}")


def parse_arguments(parser: Parser) -> list[Parser.Argument]:
    """`(%name: type loc(...), ...)`"""

    def parse_argument() -> Parser.Argument:
        argument = parser.parse_argument()
        argument.location = parser.parse_optional_location()
        return argument

    return parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_argument)


def parse_result_types(parser: Parser) -> list[Attribute]:
    """Nothing, `-> type` or `-> (type, ...)`."""
    if not parser.parse_optional_characters("->"):
        return []
    types = parser.parse_optional_comma_separated_list(parser.Delimiter.PAREN, parser.parse_type)
    return [parser.parse_type()] if types is None else list(types)


def print_result_types(printer: Printer, types: Sequence[Attribute], bare: bool = False) -> None:
    """With `bare`, a single type goes without parentheses."""
    if types:
        with printer.delimited(*((" -> ", "") if bare and len(types) == 1 else (" -> (", ")"))):
            printer.print_list(types, printer.print_attribute)


def print_body(printer: Printer, region: Region, with_terminator: bool = True) -> None:
    """A region whose arguments the op has already printed."""
    printer.print_string(" ")
    printer.print_region(region, False, False, with_terminator)
