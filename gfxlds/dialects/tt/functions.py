"""Functions and calls."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    FunctionType,
    StringAttr,
    UnknownLoc,
)
from xdsl.ir import Attribute, Region
from xdsl.irdl import opt_prop_def, prop_def, region_def, var_operand_def, var_result_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsolatedFromAbove, SymbolOpInterface

from gfxlds.dialects.constraints import ANY, DICTIONARIES, FUNCTION_TYPE, STRING, SYMBOL
from gfxlds.dialects.definition import PURE, TERMINATOR, Op, define, require
from gfxlds.dialects.regions import RegionTerminatorOp, check_region, print_body
from gfxlds.dialects.traits import ControlFlow

_VISIBILITIES = ("public", "private", "nested")


@define("tt.return", TERMINATOR, PURE, ControlFlow())
class ReturnOp(RegionTerminatorOp):
    pass


@define("tt.call", ControlFlow())
class CallOp(Op):
    args = var_operand_def(ANY)
    outputs = var_result_def(ANY)
    callee = prop_def(SYMBOL)
    arg_attrs = opt_prop_def(DICTIONARIES)
    res_attrs = opt_prop_def(DICTIONARIES)

    assembly_format = "$callee `(` $args `)` attr-dict `:` functional-type(operands, results)"


@define("tt.func", IsolatedFromAbove(), SymbolOpInterface())
class FuncOp(Op):
    arg_attrs = opt_prop_def(DICTIONARIES)
    function_type = prop_def(FUNCTION_TYPE)
    res_attrs = opt_prop_def(DICTIONARIES)
    sym_name = prop_def(STRING)
    sym_visibility = opt_prop_def(STRING)
    body = region_def()

    @property
    def is_public(self) -> bool:
        return self.sym_visibility is None or self.sym_visibility.data == "public"

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        arg_attrs: list[dict[str, Attribute]] = []
        res_attrs: list[dict[str, Attribute]] = []
        arguments: list[Parser.Argument] = []

        def parse_argument() -> Attribute:
            """Parse one argument and return its type. In a declaration it has no name."""
            argument = parser.parse_optional_argument()
            type = argument.type if isinstance(argument, Parser.Argument) else parser.parse_type()
            arg_attrs.append(parser.parse_optional_attr_dict())
            if isinstance(argument, Parser.Argument):
                argument.location = parser.parse_optional_location()
                arguments.append(argument)
            return type

        def parse_result() -> Attribute:
            type = parser.parse_type()
            res_attrs.append(parser.parse_optional_attr_dict())
            return type

        visibility = parser.parse_optional_keyword_in(_VISIBILITIES)
        name = parser.parse_symbol_name()
        inputs = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_argument)
        results: Sequence[Attribute] | None = ()
        if parser.parse_optional_characters("->"):
            results = parser.parse_optional_comma_separated_list(
                parser.Delimiter.PAREN, parse_result
            )
        results = [parser.parse_type()] if results is None else results
        properties: dict[str, Attribute | None] = {
            "arg_attrs": _dictionaries(arg_attrs),
            "function_type": FunctionType.from_lists(inputs, results),
            "res_attrs": _dictionaries(res_attrs),
            "sym_name": name,
            "sym_visibility": StringAttr(visibility) if visibility else None,
        }
        keyworded = parser.parse_optional_keyword("attributes")
        return cls.create(
            properties={key: value for key, value in properties.items() if value is not None},
            attributes=parser.parse_optional_attr_dict() if keyworded else {},
            regions=[parser.parse_optional_region(arguments) or Region()],
        )

    def print(self, printer: Printer) -> None:
        def print_type(
            type: Attribute, all_attrs: ArrayAttr[DictionaryAttr] | None, i: int
        ) -> None:
            printer.print_attribute(type)
            printer.print_op_attributes(all_attrs.data[i].data if all_attrs else {})

        def print_argument(index: int) -> None:
            if entry is None:
                print_type(inputs[index], self.arg_attrs, index)
                return
            argument = entry.args[index]
            printer.print_ssa_value(argument)
            printer.print_string(": ")
            print_type(argument.type, self.arg_attrs, index)
            if printer.print_debuginfo and not isinstance(argument.location, UnknownLoc):
                printer.print_string(" ")
                printer.print_attribute(argument.location)

        entry = self.body.first_block
        inputs, results = self.function_type.inputs.data, self.function_type.outputs.data
        printer.print_string(f" {self.sym_visibility.data} " if self.sym_visibility else " ")
        printer.print_symbol_name(self.sym_name)
        with printer.in_parens():
            printer.print_list(range(len(inputs)), print_argument)
        if results:
            bare = len(results) == 1 and not self.res_attrs
            with printer.delimited(*((" -> ", "") if bare else (" -> (", ")"))):
                printer.print_list(
                    range(len(results)), lambda i: print_type(results[i], self.res_attrs, i)
                )
        printer.print_op_attributes(self.attributes, print_keyword=True)
        if entry is not None:
            print_body(printer, self.body)

    def check(self) -> None:
        inputs, outputs = self.function_type.inputs.data, self.function_type.outputs.data
        for dictionaries, types in ((self.arg_attrs, inputs), (self.res_attrs, outputs)):
            require(
                dictionaries is None or len(dictionaries) == len(types),
                "there must be one dictionary of attributes for each argument or result",
            )
        require(
            self.sym_visibility is None or self.sym_visibility.data in _VISIBILITIES,
            "the visibility must be public, private or nested",
        )
        if self.body.first_block is None:
            require(not self.is_public, "a function without a body must be private")
        else:
            check_region(self.body, inputs, ReturnOp, outputs, single_block=False)


def _dictionaries(entries: Sequence[dict[str, Attribute]]) -> Attribute | None:
    if not any(entries):
        return None
    return ArrayAttr(map(DictionaryAttr, entries))
