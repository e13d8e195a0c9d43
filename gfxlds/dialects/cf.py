"""MLIR's branches, which Triton emits for early returns and after lowering scf.

`br` and `assert` are xDSL's own ops. The other two are subclasses of xDSL's.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice
from typing import Self, cast

from xdsl.dialects import cf
from xdsl.dialects.builtin import ArrayAttr, FloatAttr, IntegerAttr, IntegerType, VectorType
from xdsl.ir import Attribute, Block, SSAValue
from xdsl.irdl import opt_prop_def, prop_def, successor_def, var_operand_def, var_successor_def
from xdsl.parser import Parser
from xdsl.printer import Printer

from gfxlds.dialects.assembly_format import SEGMENT_SIZES
from gfxlds.dialects.attributes import DenseAttr, i32_array
from gfxlds.dialects.constraints import ANY, COUNTER, I1, INTS, instance
from gfxlds.dialects.definition import (
    Op,
    adopt,
    dialect,
    extend,
    operand,
    require,
    require_types,
)


def cases_of(switch: cf.SwitchOp) -> list[int]:
    """Return the value of each case of a switch, in the order of its `case_blocks`."""
    return [] if switch.case_values is None else list(map(int, switch.case_values.get_values()))


class _ConditionalBranch(Op):
    """A conditional branch that can hold branch weights, and checks the values that it passes."""

    cond = operand(I1)
    then_arguments = var_operand_def(ANY)
    else_arguments = var_operand_def(ANY)
    branch_weights = opt_prop_def(INTS)
    then_block = successor_def()
    else_block = successor_def()

    assembly_format = (
        "$cond (`weights` `(` `[` $branch_weights^ `]` `)`)? `,` $then_block "
        "(`(` $then_arguments^ `:` type($then_arguments) `)`)? `,` $else_block "
        "(`(` $else_arguments^ `:` type($else_arguments) `)`)? attr-dict"
    )

    def check(self) -> None:
        require_types("the values passed if true", self.then_arguments, self.then_block.arg_types)
        require_types("the values passed if false", self.else_arguments, self.else_block.arg_types)


class _Switch(Op):
    """A switch that holds its cases in a `DenseAttr`, and checks the values that it passes."""

    flag = operand(COUNTER)
    default_operands = var_operand_def(ANY)
    case_operands = var_operand_def(ANY)
    case_operand_segments = prop_def(INTS)
    case_values = opt_prop_def(instance(DenseAttr, "dense<...>"))
    default_block = successor_def()
    case_blocks = var_successor_def()

    assembly_format = None

    @property
    def cases(self) -> list[int]:
        return cases_of(cast(cf.SwitchOp, self))

    @property
    def passed(self) -> list[Sequence[SSAValue]]:
        """The values that are passed to each successor block."""
        rest = iter(self.case_operands)
        sizes = self.case_operand_segments.get_values()
        return [self.default_operands, *(tuple(islice(rest, max(size, 0))) for size in sizes)]

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name = parser.parse_unresolved_operand()
        parser.parse_characters(":")
        flag = parser.resolve_operand(name, parser.parse_type())
        if not isinstance(flag.type, IntegerType):
            parser.raise_error("the flag must be an integer")
        for token in (",", "[", "default"):
            parser.parse_characters(token)
        cases: list[IntegerAttr | FloatAttr] = []
        edges = [_parse_edge(parser)]
        while parser.parse_optional_characters(","):
            cases.append(IntegerAttr(parser.parse_integer(), flag.type))
            edges.append(_parse_edge(parser))
        parser.parse_characters("]")
        default, *sizes = [len(values) for _, values in edges]
        properties: dict[str, Attribute] = {
            SEGMENT_SIZES: i32_array((1, default, sum(sizes))),
            "case_operand_segments": i32_array(tuple(sizes)),
        }
        if cases:
            vector = VectorType(flag.type, [len(cases)])
            properties["case_values"] = DenseAttr(vector, ArrayAttr(cases))
        return cls.create(
            operands=[flag, *(value for _, values in edges for value in values)],
            successors=[block for block, _ in edges],
            properties=properties,
            attributes=parser.parse_optional_attr_dict(),
        )

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        _print_typed(printer, [self.flag])
        with printer.delimited(", [", "\n]"), printer.indented():
            labels = ["\ndefault: ", *(f",\n{case}: " for case in self.cases)]
            for label, block, values in zip(labels, self.successors, self.passed):
                printer.print_string(label)
                printer.print_block_name(block)
                if values:
                    with printer.in_parens():
                        _print_typed(printer, values)
        printer.print_op_attributes(self.attributes)

    def check(self) -> None:
        passed = self.passed
        require(
            len(self.successors) == len(passed) == len(self.cases) + 1
            and sum(map(len, passed)) == len(self.operands) - 1,
            "each case must have one value, one block and one segment of the operands",
        )
        for block, values in zip(self.successors, passed):
            require_types("the values passed", values, block.arg_types)


def _parse_edge(parser: Parser) -> tuple[Block, Sequence[SSAValue]]:
    """Parse `: ^block` or `: ^block(%value, ... : type, ...)`."""
    parser.parse_characters(":")
    block = parser.parse_successor()
    start = parser.pos
    if not parser.parse_optional_characters("("):
        return block, ()
    names = parser.parse_comma_separated_list(
        parser.Delimiter.NONE, parser.parse_unresolved_operand
    )
    parser.parse_characters(":")
    types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
    parser.parse_characters(")")
    return block, parser.resolve_operands(names, types, start)


def _print_typed(printer: Printer, values: Sequence[SSAValue]) -> None:
    printer.print_list(values, printer.print_ssa_value)
    printer.print_string(" : ")
    printer.print_list([value.type for value in values], printer.print_attribute)


extend(cf.ConditionalBranchOp, _ConditionalBranch)
extend(cf.SwitchOp, _Switch, canonicalize=False)  # xDSL's patterns cannot read a `DenseAttr`.
adopt(cf.Cf)

CF = dialect("cf")
