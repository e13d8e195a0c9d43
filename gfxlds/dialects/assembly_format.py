"""xDSL's declarative assembly formats, extended with the parts of MLIR's that Triton relies on.

- A property is written as its `PropertySyntax` says: an enumeration is a bare keyword.
- Adjacent optional groups may come in any order, as in MLIR's `oilist`.
- A type whose class is known may omit its name, as in `<f16>` for `!tt.ptr<f16>`.
  `custom<ShortType>(type($x))` also prints it so.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import groupby
from typing import Any, TypeVar, cast

from xdsl.ir import Attribute, ParametrizedAttribute, SSAValue
from xdsl.irdl import AttrSizedOperandSegments, IRDLOperation, OpDef, VarConstraint
from xdsl.irdl.declarative_assembly_format import (
    AttributeVariable,
    CustomDirective,
    FormatDirective,
    FormatProgram,
    OptionalGroupDirective,
    OptionalOperandVariable,
    ParsingState,
    PrintingState,
    TypeDirective,
    VariableDirective,
    irdl_custom_directive,
)
from xdsl.irdl.declarative_assembly_format_parser import FormatParser
from xdsl.parser import Parser
from xdsl.printer import Printer

from gfxlds.dialects.attributes import UNKNOWN_TYPE, i32_array
from gfxlds.dialects.constraints import Field, PropertySyntax, fields_of
from gfxlds.support.structs import replace

SEGMENT_SIZES = AttrSizedOperandSegments.attribute_name

_Op = TypeVar("_Op", bound=IRDLOperation)


class AssemblyFormat:
    """The compiled `assembly_format` of one op class."""

    def __init__(self, text: str, definition: OpDef) -> None:
        self._program = _FormatParser(text, definition).parse_format()
        self._operands = fields_of(definition.operands)
        self._results = fields_of(definition.results)
        self._property_names = definition.properties.keys()
        self._fields = self._operands + self._results
        # The variable that each field's type sets. Ours are named after the field, unlike xDSL's.
        self._variables = {f.derived.source: f.derived.source for f in self._fields if f.derived}
        for field in self._fields:
            if isinstance(field.kind, VarConstraint):
                self._variables[field.name] = field.kind.name

    def print(self, printer: Printer, op: IRDLOperation) -> None:
        self._program.print(printer, op)

    def parse(self, parser: Parser, op_class: type[_Op]) -> _Op:
        """Parse what follows an op's name, and infer the types that the text omits.

        `FormatProgram.parse` would also check the constraints. That is left to the verifier,
        whose messages name the op and the operand.
        """
        start, state = parser.pos, ParsingState(op_class)
        for directive in self._program.stmts:
            directive.parse(parser, state)
        stated_types = (*state.operand_types, *state.result_types)
        for field, types in zip(self._fields, stated_types):
            if types and field.name in self._variables:
                state.context.set_attr_variable(self._variables[field.name], types[0])
        result_types: list[Attribute] = []
        for field, types in zip(self._results, state.result_types):
            result_types += [field.kind.infer(state.context)] if types is None else types
        for name in self._property_names & state.attributes.keys():
            state.properties[name] = state.attributes.pop(name)
        if SEGMENT_SIZES in self._property_names:
            sizes = tuple([len(operands or ()) for operands in state.operands])
            state.properties[SEGMENT_SIZES] = i32_array(sizes)
        return op_class.create(
            operands=self._resolve_operands(parser, state, start),
            result_types=result_types,
            properties=state.properties,
            attributes=state.attributes,
            successors=[block for blocks in state.successors for block in blocks or ()],
            regions=[region for regions in state.regions for region in regions or ()],
        )

    def _resolve_operands(self, parser: Parser, state: ParsingState, start: int) -> list[SSAValue]:
        values: list[SSAValue] = []
        for field, operands, types in zip(self._operands, state.operands, state.operand_types):
            operands = operands or ()
            if types is None:
                types = [field.kind.infer(state.context)] * len(operands) if operands else ()
            elif field.is_optional and not types:
                types = [UNKNOWN_TYPE] * len(operands)  # Hand-written IR may omit this type.
            if len(types) != len(operands):
                message = f"'{field.name}' has {len(operands)} values, but {len(types)} types"
                parser.raise_error(message, start)
            values += map(parser.resolve_operand, operands, types)
        return values


@cache
def format_of(op_class: type[IRDLOperation]) -> AssemblyFormat:
    """Return the parser and printer built from an op class's `assembly_format`.

    For xDSL's own ops, this parses faster than their `parse` method.
    """
    return AssemblyFormat(op_class.assembly_format or "", op_class.get_irdl_definition())


@irdl_custom_directive
class ShortType(CustomDirective):
    """A type that is printed without its name, as in `<f16>`."""

    type: TypeDirective

    def parse(self, parser: Parser, state: ParsingState) -> None:
        self.type.parse(parser, state)

    def print(self, printer: Printer, state: PrintingState, op: IRDLOperation) -> None:
        state.print_whitespace(printer)
        cast(ParametrizedAttribute, self.type.get(op)[0]).print_parameters(printer)


@dataclass(frozen=True)
class _TypeOfKnownClass(TypeDirective):
    """A `type(...)` directive that also accepts a type without its name."""

    type_class: type[ParametrizedAttribute]
    is_list: bool

    def parse(self, parser: Parser, state: ParsingState) -> None:
        parse_one = partial(self._parse_type, parser)
        if parser.lexer.input.at(parser.pos) != "<":
            super().parse(parser, state)
        elif self.is_list:
            self.set(state, parser.parse_comma_separated_list(parser.Delimiter.NONE, parse_one))
        else:
            self.set(state, [parse_one()])

    def _parse_type(self, parser: Parser) -> Attribute:
        named = parser.parse_optional_type()
        return named or self.type_class.new(self.type_class.parse_parameters(parser))


@dataclass(frozen=True)
class _PropertyVariable(AttributeVariable):
    """A `$property` that is written in its own syntax, and not as an attribute."""

    syntax: PropertySyntax[Any]

    def parse(self, parser: Parser, state: ParsingState) -> None:
        message = f"expected {self.syntax.description}"
        self.set(state, parser.expect(partial(self.syntax.parse, parser), message))

    def parse_optional(self, parser: Parser, state: ParsingState) -> None:
        if (value := self.syntax.parse(parser)) is not None:
            self.set(state, value)

    def print_attr(self, printer: Printer, attr: Attribute) -> None:
        self.syntax.print(printer, attr)


class _OperandAfterKeyword(OptionalOperandVariable):
    """An operand in an optional group, which is required once the group's keyword is read."""

    def parse(self, parser: Parser, state: ParsingState) -> None:
        self.set(state, parser.parse_unresolved_operand())


@dataclass(frozen=True)
class _GroupsInAnyOrder(FormatDirective):
    groups: tuple[FormatDirective, ...]

    def parse(self, parser: Parser, state: ParsingState) -> None:
        pending, index = list(self.groups), 0
        while index < len(pending):
            start = parser.pos
            pending[index].parse(parser, state)
            if parser.pos == start:
                index += 1
            else:
                del pending[index]
                index = 0

    def print(self, printer: Printer, state: PrintingState, op: IRDLOperation) -> None:
        for group in self.groups:
            group.print(printer, state, op)


class _FormatParser(FormatParser):
    """A parser of assembly formats that replaces some xDSL directives with this module's."""

    def parse_format(self) -> FormatProgram:
        directives: list[FormatDirective] = []
        for directive_class, run in groupby(super().parse_format().stmts, type):
            adjacent = tuple(run)
            if directive_class is OptionalGroupDirective and len(adjacent) > 1:
                directives.append(_GroupsInAnyOrder(adjacent))
            else:
                directives += adjacent
        return FormatProgram(tuple(directives))

    def parse_optional_group(self) -> FormatDirective:
        group = cast(OptionalGroupDirective, super().parse_optional_group())
        elements = tuple(
            _OperandAfterKeyword(element.name, element.index)
            if isinstance(element, OptionalOperandVariable)
            else element
            for element in group.then_elements
        )
        return replace(group, then_elements=elements)

    def parse_optional_variable(
        self, inside_ref: bool, *, qualified: bool = False
    ) -> FormatDirective | None:
        variable = super().parse_optional_variable(inside_ref, qualified=qualified)
        if isinstance(variable, AttributeVariable) and variable.is_property:
            syntax = self.op_def.properties[variable.name].constr
            if isinstance(syntax, PropertySyntax):
                name, default = variable.name, variable.default_value
                return _PropertyVariable(name, True, variable.is_optional, default, syntax)
        return variable

    def parse_type_directive(self, inside_ref: bool) -> FormatDirective:
        directive = cast(TypeDirective, super().parse_type_directive(inside_ref))
        if isinstance(directive.inner, VariableDirective):
            fields: Sequence[Field] = fields_of([*self.op_def.operands, *self.op_def.results])
            field = next(field for field in fields if field.name == directive.inner.name)
            base = getattr(field.kind, "base", None)  # xDSL's constraints have none.
            if base is not None and issubclass(base, ParametrizedAttribute):
                is_list = directive.is_comma_separated_list()
                return _TypeOfKnownClass(directive.inner, base, is_list)
        return directive
