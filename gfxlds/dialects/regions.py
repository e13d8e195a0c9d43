"""The base classes, checks and syntax that ops with regions share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from xdsl.interfaces import RegionBranchOpInterface
from xdsl.ir import Attribute, BlockArgument, Operation, Region, SSAValue
from xdsl.irdl import var_operand_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import RegionBranchPoint, RegionSuccessor

from gfxlds.dialects.common import error_at, name_of
from gfxlds.dialects.constraints import ANY
from gfxlds.dialects.definition import Op, require, require_types, types_text
from gfxlds.dialects.traits import control_operands


class RegionTerminatorOp(Op):
    """An op that leaves a region, and passes its operands to the op that owns the region."""

    values = var_operand_def(ANY)

    assembly_format = "attr-dict ($values^ `:` type($values))?"


class EntryCondition(NamedTuple):
    """A test on some values that must pass for control to enter a region."""

    values: Sequence[SSAValue]
    holds: Callable[..., bool]
    """A function that takes an int for each of `values`, and says if the condition holds."""

    @staticmethod
    def of_flag(flag: SSAValue, expected: bool) -> EntryCondition:
        """Return the condition that an i1 has the expected value."""
        return EntryCondition([flag], lambda value: bool(value) == expected)


class RegionOp(Op, RegionBranchOpInterface):
    """An op that passes control between its regions, such as a loop or a conditional.

    A subclass defines its control-flow edges in `successors_of`, from which predecessors and
    incoming values are derived. At either end of an edge, None stands for the code around the op.
    By default, control runs one region and leaves.
    """

    def successors_of(self, source: Region | None) -> Sequence[Region | None]:
        """Return the regions to which control may pass from the end of the region `source`.

        None stands for the code around the op: as `source` it means entering the op, and in the
        result it means leaving.
        """
        return self.regions if source is None else [None]

    def predecessors_of(self, target: Region | None) -> list[Region | None]:
        """Return the regions from which control may pass to the region `target`.

        None stands for the code around the op. If it is in the result, it comes first.
        """
        sources = [None, *(region for region in self.regions if region.first_block)]
        return [source for source in sources if target in self.successors_of(source)]

    def entry_condition(self, region: Region) -> EntryCondition | None:
        """Return what must hold for `region` to run, or None if it always runs."""
        return None

    def incoming(self, value: SSAValue) -> list[SSAValue]:
        """Return the values that control flow may pass to `value`, a result or region argument.

        The value from outside the op comes first. For an induction variable the list is empty.
        """
        target = value.block.parent if isinstance(value, BlockArgument) else None
        inputs = list(self.successor_inputs(RegionSuccessor(target or self)))
        if value not in inputs:
            return []
        senders: list[Operation] = []
        for source in self.predecessors_of(target):
            if source is None:
                senders.append(self)
            else:
                last_ops = (block.last_op for block in source.blocks)
                senders += [last for last in last_ops if last and not last.successors]
        index = inputs.index(value)
        return [sender.operands[len(control_operands(sender)) + index] for sender in senders]

    def successor_regions(self, point: RegionBranchPoint) -> Sequence[RegionSuccessor]:
        source = point.terminator.parent_region() if point.terminator else None
        return [RegionSuccessor(target or self) for target in self.successors_of(source)]

    def successor_inputs(self, successor: RegionSuccessor) -> Sequence[SSAValue]:
        return self.results if successor.region is None else successor.region.blocks[0].args


def check_region(
    region: Region,
    argument_types: Iterable[Attribute],
    terminator: type[Op],
    result_types: Sequence[Attribute],
    *,
    single_block: bool = True,
) -> None:
    """Require that a region has the given arguments, and that each exit passes the given types."""
    blocks = list(region.blocks)
    require(blocks, "a region must not be empty")
    require(len(blocks) == 1 or not single_block, "each region must be a single block")
    require_types("the region's arguments", blocks[0].args, argument_types)
    for block in blocks:
        last = block.last_op
        require(last is not None, f"a block must end with {terminator.name}, but is empty")
        if last is None or last.successor_uses:
            continue
        if not isinstance(last, terminator):
            raise error_at(last, f"this block must end with {terminator.name}, not {name_of(last)}")
        if list(last.operand_types) != list(result_types):
            actual = types_text(last.operand_types)
            raise error_at(
                last, f"{terminator.name}: must pass {types_text(result_types)}, not {actual}"
            )


def parse_arguments(parser: Parser) -> list[Parser.Argument]:
    """Parse block arguments, `(%name: type loc(...), ...)`."""

    def parse_argument() -> Parser.Argument:
        argument = parser.parse_argument()
        argument.location = parser.parse_optional_location()
        return argument

    return parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_argument)


def parse_result_types(parser: Parser) -> list[Attribute]:
    """Parse an optional `-> type` or `-> (type, ...)`."""
    if not parser.parse_optional_characters("->"):
        return []
    types = parser.parse_optional_comma_separated_list(parser.Delimiter.PAREN, parser.parse_type)
    return [parser.parse_type()] if types is None else list(types)


def print_result_types(printer: Printer, types: Sequence[Attribute], bare: bool = False) -> None:
    """Print `-> (type, ...)` if there are types. With `bare`, one type goes without parentheses."""
    if types:
        with printer.delimited(*((" -> ", "") if bare and len(types) == 1 else (" -> (", ")"))):
            printer.print_list(types, printer.print_attribute)


def print_body(printer: Printer, region: Region, with_terminator: bool = True) -> None:
    """Print a region without its arguments, which the op has printed already."""
    printer.print_string(" ")
    printer.print_region(region, False, False, with_terminator)
