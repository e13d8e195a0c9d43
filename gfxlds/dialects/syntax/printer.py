"""Printing a module as text that Triton, and gfxlds, read back."""

from __future__ import annotations

from collections.abc import Mapping

from xdsl.dialects.builtin import ModuleOp, UnknownLoc
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue

from gfxlds.dialects.attributes import print_pieces
from gfxlds.dialects.common import OpaqueOp, name_of, target_of
from gfxlds.dialects.definition import Op
from gfxlds.dialects.syntax.alias_printer import AliasPrinter
from gfxlds.dialects.syntax.aliases import aliases_of
from gfxlds.dialects.syntax.formats import format_of
from gfxlds.dialects.syntax.names import name_values, result_groups


def print_module(
    module: ModuleOp,
    *,
    aliases: Mapping[str, Attribute] | None = None,
    locations: bool = True,
    generic: bool = False,
) -> str:
    """Values and encodings keep the input's names. `aliases` replaces the input's table."""
    printer = _TtgirPrinter(aliases_of(module) if aliases is None else aliases, generic, locations)
    printer.names, printer.target = name_values(module), target_of(module)
    printer.print_op(module)
    return f"{printer.header()}{''.join(printer.parts)}\n{printer.footer()}"


class _TtgirPrinter(AliasPrinter):
    names: dict[int, str]

    def print_ssa_value(self, value: SSAValue) -> str:
        self.parts.append(name := self.names.get(id(value), "%<undefined>"))
        return name[1:]

    def print_block_argument(self, arg: BlockArgument, print_type: bool = True) -> None:
        self.print_ssa_value(arg)
        if print_type:
            self.parts.append(": ")
            self.print_attribute(arg.type)
            self._print_location(arg.location)

    def print_op(self, op: Operation) -> None:
        if op.results:
            groups = [(self.names[id(group[0])], len(group)) for group in result_groups(op)]
            names = [f"{name[:-2]}:{size}" if size > 1 else name for name, size in groups]
            self.parts.append(f"{', '.join(names)} = ")
        if isinstance(op, OpaqueOp) and op.text is not None:
            print_pieces(self, op.text.pieces, op.operands)
        elif self.print_generic_format:
            self._print_generic(op)
        elif (format := format_of(type(op))) is not None:
            self.parts.append(self.spelt(op.name))
            format.print(self, op)
        elif type(op).print is not Operation.print:
            self.parts.append(self.spelt(op.name).removeprefix("builtin."))
            op.print(self)
        else:
            self._print_generic(op)
        self._print_location(op.location)

    def _print_generic(self, op: Operation) -> None:
        self.print_string_literal(self.spelt(name_of(op)))
        self.print_operands(op.operands)
        self.print_successors(op.successors)
        properties = op.properties
        if isinstance(op, OpaqueOp):
            properties = dict(op.inherent.data) if op.inherent else {}
        elif isinstance(op, Op):
            properties = op.SIGNATURE.implied | properties
        self._print_op_properties(properties)
        self.print_regions(op.regions)
        self.print_op_attributes(op.attributes)
        self.parts.append(" : ")
        self.print_function_type(op.operand_types, op.result_types)

    def _print_location(self, location: Attribute) -> None:
        if self.print_debuginfo and type(location) is not UnknownLoc:
            self.parts.append(" ")
            self.print_attribute(location)
