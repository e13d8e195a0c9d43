"""MLIR's structured control flow.

xDSL's own ops drop the attributes of `execute_region`, misplace the location of `while`, and cannot
parse `for unsigned`.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import DenseArrayBase, IndexType, i1, i64
from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.irdl import (
    opt_prop_def,
    prop_def,
    region_def,
    var_operand_def,
    var_region_def,
    var_result_def,
)
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import RecursiveMemoryEffect, RegionBranchTerminatorOpTrait, RegionSuccessor

from gfxlds.dialects.constraints import ANY, COUNTER, I1, INDEX, INT64S, UNIT, UNIT_FLAG, same_as
from gfxlds.dialects.definition import (
    PURE,
    TERMINATOR,
    Op,
    define,
    dialect,
    operand,
    require,
    require_types,
)
from gfxlds.dialects.regions import (
    EntryCondition,
    RegionOp,
    RegionTerminatorOp,
    check_region,
    parse_result_types,
    print_body,
    print_result_types,
)
from gfxlds.dialects.traits import ControlFlow

_NESTING = RecursiveMemoryEffect()


@define("scf.yield", TERMINATOR, PURE, ControlFlow(), RegionBranchTerminatorOpTrait())
class YieldOp(RegionTerminatorOp):
    pass


@define("scf.condition", TERMINATOR, PURE, ControlFlow(1), RegionBranchTerminatorOpTrait())
class ConditionOp(Op):
    condition = operand(I1)
    values = var_operand_def(ANY)

    assembly_format = "`(` $condition `)` attr-dict ($values^ `:` type($values))?"


@define("scf.for", _NESTING, ControlFlow(3))
class ForOp(RegionOp):
    """A counted loop.

    Its body takes the induction variable, then the values carried from `init_args`.
    """

    lower_bound = operand(COUNTER)
    upper_bound = operand(same_as("lower_bound"))
    step = operand(same_as("lower_bound"))
    init_args = var_operand_def(ANY)
    outputs = var_result_def(ANY)
    unsigned = opt_prop_def(UNIT_FLAG, prop_name="unsignedCmp")
    body = region_def()

    def successors_of(self, source: Region | None) -> Sequence[Region | None]:
        return [self.body, None]

    def successor_inputs(self, successor: RegionSuccessor) -> Sequence[SSAValue]:
        return self.results if successor.region is None else self.body.block.args[1:]

    def entry_condition(self, region: Region) -> EntryCondition | None:
        return EntryCondition(self.operands[:2], operator.ne if self.unsigned else operator.lt)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start = parser.pos
        properties = {"unsignedCmp": UNIT} if parser.parse_optional_keyword("unsigned") else {}
        induction = parser.parse_argument(expect_type=False)
        bounds: list[UnresolvedOperand] = []
        for word in ("=", "to", "step"):
            parser.parse_characters(word)
            bounds.append(parser.parse_unresolved_operand())
        carried = _parse_assignments(parser) if parser.parse_optional_keyword("iter_args") else []
        types = parse_result_types(parser)
        counter = parser.parse_type() if parser.parse_optional_characters(":") else IndexType()
        names = bounds + [value for _, value in carried]
        operands = parser.resolve_operands(names, [counter] * 3 + types, start)
        arguments = [name.resolve(type) for (name, _), type in zip(carried, types)]
        body = _with_yield(parser.parse_region([induction.resolve(counter), *arguments]))
        return cls.create(
            operands=operands,
            result_types=types,
            properties=properties,
            regions=[body],
            attributes=parser.parse_optional_attr_dict(),
        )

    def print(self, printer: Printer) -> None:
        induction, *carried = self.body.block.args
        words = (" unsigned " if self.unsigned else " ", " = ", " to ", " step ")
        for word, value in zip(words, (induction, *self.operands)):
            printer.print_string(word)
            printer.print_ssa_value(value)
        if carried:
            printer.print_string(" iter_args")
            _print_assignments(printer, carried, self.init_args)
        print_result_types(printer, self.result_types)
        if not isinstance(induction.type, IndexType):
            printer.print_string("  : ")
            printer.print_attribute(induction.type)
        _print_yielding(printer, self.body)
        printer.print_op_attributes(self.attributes)

    def check(self) -> None:
        types = self.result_types
        require_types("the initial values", self.init_args, types)
        check_region(self.body, (self.step.type, *types), YieldOp, types)


@define("scf.if", _NESTING, ControlFlow(1))
class IfOp(RegionOp):
    """A conditional. If it has no results, its else region may be empty."""

    condition = operand(I1)
    outputs = var_result_def(ANY)
    then_region = region_def()
    else_region = region_def()

    def successors_of(self, source: Region | None) -> Sequence[Region | None]:
        if source is not None:
            return [None]
        return [self.then_region, self.else_region if self.else_region.first_block else None]

    def entry_condition(self, region: Region) -> EntryCondition | None:
        return EntryCondition.of_flag(self.condition, region is self.then_region)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        condition = parser.resolve_operand(parser.parse_unresolved_operand(), i1)
        types = parse_result_types(parser)
        regions = [_with_yield(parser.parse_region()), Region()]
        if parser.parse_optional_keyword("else"):
            regions[1] = _with_yield(parser.parse_region())
        attributes = parser.parse_optional_attr_dict()
        return cls.create(
            operands=[condition], result_types=types, regions=regions, attributes=attributes
        )

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(self.condition)
        print_result_types(printer, self.result_types)
        _print_yielding(printer, self.then_region)
        if self.else_region.first_block is not None:
            printer.print_string(" else")
            _print_yielding(printer, self.else_region)
        printer.print_op_attributes(self.attributes)

    def check(self) -> None:
        check_region(self.then_region, (), YieldOp, self.result_types)
        if self.results or self.else_region.first_block is not None:
            check_region(self.else_region, (), YieldOp, self.result_types)


@define("scf.while", _NESTING, ControlFlow())
class WhileOp(RegionOp):
    """A loop whose `before` region computes a condition and some values.

    If the condition holds, the values go to the `after` region. Otherwise they become the op's
    results.
    """

    inits = var_operand_def(ANY)
    outputs = var_result_def(ANY)
    before = region_def()
    after = region_def()

    def successors_of(self, source: Region | None) -> Sequence[Region | None]:
        return [self.after, None] if source is self.before else [self.before]

    def entry_condition(self, region: Region) -> EntryCondition | None:
        test = self.before.block.last_op
        if region is self.before or test is None:
            return None
        return EntryCondition.of_flag(test.operands[0], True)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start = parser.pos
        carried = []
        if not parser.parse_optional_characters(":"):
            carried = _parse_assignments(parser)
            parser.parse_characters(":")
        signature = parser.parse_function_type()
        inputs = signature.inputs.data
        operands = parser.resolve_operands([value for _, value in carried], inputs, start)
        before = parser.parse_region([name.resolve(t) for (name, _), t in zip(carried, inputs)])
        parser.parse_characters("do")
        after = parser.parse_region()
        keyworded = parser.parse_optional_keyword("attributes")
        return cls.create(
            operands=operands,
            result_types=signature.outputs.data,
            regions=[before, after],
            attributes=parser.parse_optional_attr_dict() if keyworded else {},
        )

    def print(self, printer: Printer) -> None:
        if self.inits:
            printer.print_string(" ")
            _print_assignments(printer, self.before.block.args, self.inits)
        printer.print_string(" : ")
        printer.print_function_type(self.operand_types, self.result_types)
        print_body(printer, self.before)
        printer.print_string(" do ")
        printer.print_region(self.after)
        printer.print_op_attributes(self.attributes, print_keyword=True)

    def check(self) -> None:
        check_region(self.before, self.operand_types, ConditionOp, (i1, *self.result_types))
        check_region(self.after, self.result_types, YieldOp, self.operand_types)


@define("scf.index_switch", _NESTING, ControlFlow(1))
class IndexSwitchOp(RegionOp):
    arg = operand(INDEX)
    outputs = var_result_def(ANY)
    cases = prop_def(INT64S)
    default_region = region_def()
    case_regions = var_region_def()

    def entry_condition(self, region: Region) -> EntryCondition | None:
        cases = self.cases.get_values()
        if region is self.default_region:
            return EntryCondition([self.arg], lambda value: value not in cases)
        case = cases[self.case_regions.index(region)]
        return EntryCondition([self.arg], lambda value: value == case)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        arg = parser.resolve_operand(parser.parse_unresolved_operand(), IndexType())
        attributes = parser.parse_optional_attr_dict()
        types: Sequence[Attribute] = ()
        if parser.parse_optional_characters("->"):
            types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
        cases: list[int] = []
        regions: list[Region] = []
        while parser.parse_optional_keyword("case"):
            cases.append(parser.parse_integer(allow_boolean=False))
            regions.append(_with_yield(parser.parse_region()))
        parser.parse_characters("default")
        return cls.create(
            operands=[arg],
            result_types=types,
            properties={"cases": DenseArrayBase.from_list(i64, cases)},
            attributes=attributes,
            regions=[_with_yield(parser.parse_region()), *regions],
        )

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(self.arg)
        printer.print_op_attributes(self.attributes)
        printer.print_string(" -> " if self.results else "")
        printer.print_list(self.result_types, printer.print_attribute)
        for case, region in zip(self.cases.get_values(), self.case_regions):
            printer.print_string(f"\ncase {case}")
            print_body(printer, region)
        printer.print_string("\ndefault")
        print_body(printer, self.default_region)

    def check(self) -> None:
        require(len(self.regions) == len(self.cases) + 1, "each case must have one region")
        for region in self.regions:
            check_region(region, (), YieldOp, self.result_types)


@define("scf.execute_region", _NESTING, ControlFlow())
class ExecuteRegionOp(RegionOp):
    outputs = var_result_def(ANY)
    no_inline = opt_prop_def(UNIT_FLAG)
    body = region_def()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        types = parse_result_types(parser)
        properties = {"no_inline": UNIT} if parser.parse_optional_keyword("no_inline") else {}
        regions = [parser.parse_region()]
        attributes = parser.parse_optional_attr_dict()
        return cls.create(
            result_types=types, properties=properties, regions=regions, attributes=attributes
        )

    def print(self, printer: Printer) -> None:
        print_result_types(printer, self.result_types, bare=True)
        if self.no_inline:
            printer.print_string(" no_inline")
        print_body(printer, self.body)
        printer.print_op_attributes(self.attributes)

    def check(self) -> None:
        check_region(self.body, (), YieldOp, self.result_types, single_block=False)


def _parse_assignments(parser: Parser) -> list[tuple[Parser.UnresolvedArgument, UnresolvedOperand]]:
    def parse_assignment() -> tuple[Parser.UnresolvedArgument, UnresolvedOperand]:
        name = parser.parse_argument(expect_type=False)
        parser.parse_characters("=")
        return name, parser.parse_unresolved_operand()

    return parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_assignment)


def _print_assignments(
    printer: Printer, names: Sequence[SSAValue], values: Sequence[SSAValue[Attribute]]
) -> None:
    with printer.in_parens():
        printer.print_list(
            zip(names, values),
            lambda pair: printer.print_list(pair, printer.print_ssa_value, " = "),
        )


def _with_yield(region: Region) -> Region:
    """Return `region`, adding the empty `scf.yield` that the text may omit."""
    block = region.last_block
    if block is None:
        block = Block()
        region.add_block(block)
    if block.last_op is None or not block.last_op.has_trait(TERMINATOR):
        block.add_op(YieldOp.create())
    return region


def _print_yielding(printer: Printer, region: Region) -> None:
    last = region.block.last_op
    print_body(printer, region, last is not None and bool(last.operands or last.attributes))


SCF = dialect("scf")
