"""Prints a module as text that Triton and gfxlds read, with the input's names and aliases."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar, cast

from xdsl.dialects.builtin import AnyFloat, IndexType, IntegerType, ModuleOp, UnknownLoc
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue, TypeAttribute
from xdsl.irdl import IRDLOperation

from gfxlds.dialects.attributes import print_pieces
from gfxlds.dialects.common import (
    ISA,
    OpaqueOp,
    input_name_of,
    name_for_target,
    name_of,
    origin_of,
    target_of,
)
from gfxlds.dialects.definition import STOCK_OPS
from gfxlds.dialects.encodings import EncodingAttr
from gfxlds.dialects.syntax.aliases import LOCATIONS, REFERENCE, aliases_of
from gfxlds.dialects.syntax.xdsl_internals import BufferedPrinter
from gfxlds.dialects.types import SharedMemoryAttr
from gfxlds.target import DEFAULT_TARGET
from gfxlds.target.releases import Release

_T = TypeVar("_T")


def name_values(op: Operation) -> dict[int, str]:
    """Return the printed name of each value inside `op`, keyed by `id(value)`.

    Names look like `%acc` or `%loop#1`.
    """
    namer = _Namer()
    namer.name_regions(op)
    return namer.names


def result_groups(op: Operation) -> list[Sequence[SSAValue]]:
    """Return an op's results in groups that share one name, as in `%name:2`."""
    results = op.results
    if (
        len(results) > 1
        and len({input_name_of(value) or value.name_hint for value in results}) == 1
    ):
        return [results]
    return [(result,) for result in results]


class _Namer:
    """A chooser of names, which keeps each value's name from the input wherever that is free."""

    def __init__(self) -> None:
        self.names: dict[int, str] = {}
        self._taken: set[str] = set()
        self._counts: dict[str, int] = defaultdict(int)

    def name_regions(self, owner: Operation) -> None:
        for region in owner.regions:
            if owner.name == "tt.func":
                self._counts.clear()
            groups: list[Sequence[SSAValue]] = []
            nesting: list[Operation] = []
            for block in region.blocks:
                groups += [(argument,) for argument in block.args]
                for op in block.ops:
                    groups += result_groups(op)
                    if op.regions:
                        nesting.append(op)
            # The names from the input are claimed first, so that no new name displaces one.
            kept = [self._claim(input_name_of(group[0])) for group in groups]
            names = [name or self._invent(group[0].name_hint) for name, group in zip(kept, groups)]
            for name, group in zip(names, groups):
                for index, value in enumerate(group):
                    self.names[id(value)] = f"%{name}#{index}" if len(group) > 1 else f"%{name}"
            for op in nesting:
                self.name_regions(op)
            self._taken.difference_update(names)

    def _claim(self, name: str | None) -> str | None:
        if name is None or name in self._taken:
            return None
        self._taken.add(name)
        return name

    def _invent(self, hint: str | None) -> str:
        prefix = f"{hint}_" if hint else ""
        name = self._claim(hint)
        while name is None:
            name = self._claim(f"{prefix}{self._counts[prefix]}")
            self._counts[prefix] += 1
        return name


_STEMS = {
    "ttg.blocked": "#blocked",
    "ttg.linear": "#linear",
    "ttg.generic_linear": "#linear",
    "ttg.amd_wmma": "#mma",
    "ttg.amd_mfma": "#mma",
    "ttg.shared_memory": "#smem",
    "ttg.swizzled_shared": "#shared",
    "ttg.amd_rotating_shared": "#shared",
    "ttg.padded_shared": "#shared",
    "ttg.shared_linear": "#shared",
    "ttg.partitioned_shared": "#shared",
}


class AliasPrinter(BufferedPrinter):
    """A printer that gives aliases to encodings and locations, as Triton does, and caches their
    text.
    """

    def __init__(self, aliases: Mapping[str, Attribute], generic: bool, locations: bool) -> None:
        super().__init__(generic, locations)
        self.target = DEFAULT_TARGET
        self._texts: dict[int, tuple[str, Attribute]] = {}
        """A cache of each attribute's printed text, keyed by `id(attribute)`.

        The attribute is stored too, to keep it alive so that Python cannot reuse its id.
        """
        self._input_aliases = {
            name: value for name, value in aliases.items() if not _is_scalar(value)
        }
        self._by_identity = {
            id(value): name for name, value in reversed(self._input_aliases.items())
        }
        self._by_value = {
            value: name
            for name, value in reversed(self._input_aliases.items())
            if _is_aliased_by_value(value)
        }
        self._counts: dict[str, int] = defaultdict(int)
        self._definitions: dict[str, str] = {}
        self._locations: dict[str, str] = {}
        """The alias of each location, by the location's text."""

    def print_string_literal(self, string: str) -> None:
        if string.isascii() and string.isprintable() and '"' not in string and "\\" not in string:
            self.parts.append(f'"{string}"')
        else:
            super().print_string_literal(string)

    def print_attr_dict(self, attr_dict: Mapping[str, Attribute]) -> None:
        super().print_attr_dict(
            {self.printed_name(name): attr_dict[name] for name in sorted(attr_dict)}
        )

    def print_list(
        self, elems: Iterable[_T], print_fn: Callable[[_T], object], delimiter: str = ", "
    ) -> None:
        # xDSL joins flags as `<nsw,nuw>`, and stored IR has `<nsw, nuw>`.
        super().print_list(elems, print_fn, ", " if delimiter == "," else delimiter)

    def printed_name(self, name: str) -> str:
        return name_for_target(self.target, name)

    def print_float(self, value: float, type: AnyFloat) -> None:
        """Print the shortest of MLIR's forms that reads back as the same value."""
        if not math.isfinite(value):
            self.parts.append(f"0x{type.pack((value,))[::-1].hex().upper()}")
            return
        forms = (f"{value:.{digits}e}" for digits in (6, 8, 16))
        self.parts.append(next(text for text in forms if type.round(float(text)) == value))

    def print_attribute(self, attribute: Attribute) -> None:
        known = self._texts.get(id(attribute))
        is_location = type(attribute) in LOCATIONS
        if known is None:
            text = self._name_location(attribute) if is_location else self._alias_or_text(attribute)
            known = self._texts[id(attribute)] = text, attribute
        as_operand = is_location and not self.printing_location
        self.parts.append(f"loc({known[0]})" if as_operand else known[0])

    def header(self) -> str:
        """Return the definitions of the aliases in use, in the input's order, each after those it
        needs.
        """
        lines: dict[str, str] = {}

        def add(name: str) -> None:
            if name in self._definitions and name not in lines:
                for inner in REFERENCE.findall(self._definitions[name]):
                    add(inner)
                lines[name] = f"{name} = {self._definitions[name]}\n"

        for name in (*self._input_aliases, *self._definitions):
            add(name)
        return "".join(lines.values())

    def footer(self) -> str:
        return "".join(f"{name} = loc({text})\n" for text, name in self._locations.items())

    def _written_out(self, attribute: Attribute) -> str:
        outer, self.parts = self.parts, []
        super().print_attribute(attribute)
        text, self.parts = "".join(self.parts), outer
        return text[0] + self.printed_name(text[1:]) if attribute.name.startswith(ISA) else text

    def _alias_or_text(self, attribute: Attribute) -> str:
        name = self._by_identity.get(id(attribute))
        if name is None and _is_aliased_by_value(attribute):
            name = self._by_value.get(attribute)
            if name is None and attribute.name in _STEMS:
                name = self._by_value[attribute] = self._new_name(_STEMS[attribute.name])
        if name is None:
            return self._written_out(attribute)
        if name not in self._definitions:
            self._definitions[name] = self._written_out(attribute)
        return name

    def _name_location(self, location: Attribute) -> str:
        was_printing, self.printing_location = self.printing_location, True
        text = self._written_out(location)
        self.printing_location = was_printing
        if text not in self._locations:
            self._locations[text] = self._new_name("#loc")
        return self._locations[text]

    def _new_name(self, stem: str) -> str:
        while True:
            name = f"{stem}{self._counts[stem] or ''}"
            self._counts[stem] += 1
            if name not in self._input_aliases:
                return name


def _is_aliased_by_value(attribute: Attribute) -> bool:
    """Return whether an equal attribute that a pass makes later should get the same alias."""
    return isinstance(attribute, EncodingAttr | SharedMemoryAttr | TypeAttribute)


def _is_scalar(attribute: Attribute) -> bool:
    return isinstance(attribute, IntegerType | IndexType | AnyFloat)


def print_module(
    module: ModuleOp,
    *,
    aliases: Mapping[str, Attribute] | None = None,
    locations: bool = True,
    generic: bool = False,
    syntax: Release | None = None,
) -> str:
    """Return the text of `module`. `aliases` replaces the aliases that it was read with.

    The text is in the syntax that the module was read in, or else in that of the release `syntax`.
    The generic form has only the newest syntax.
    """
    printer = _TtgirPrinter(aliases_of(module) if aliases is None else aliases, generic, locations)
    printer.names, printer.target = name_values(module), target_of(module)
    printer.print_op(module)
    text = f"{printer.header()}{''.join(printer.parts)}\n{printer.footer()}"
    old_syntax = (syntax or origin_of(module).syntax).old_syntax
    if generic or not old_syntax:
        return text
    from gfxlds.dialects.syntax.downgrade import downgrade

    return downgrade(text, old_syntax)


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
        elif self.print_generic_format or type(op).print is Operation.print:
            self._print_generic(op)
        else:
            self.parts.append(self.printed_name(op.name).removeprefix("builtin."))
            op.print(self)
        self._print_location(op.location)

    def _print_generic(self, op: Operation) -> None:
        self.print_string_literal(self.printed_name(name_of(op)))
        self.print_operands(op.operands)
        self.print_successors(op.successors)
        properties = op.properties
        if isinstance(op, OpaqueOp):
            properties = dict(op.inherent.data) if op.inherent else {}
        elif type(op) in STOCK_OPS:  # These fill in default flags, which stored IR omits.
            fields = cast(IRDLOperation, op).get_irdl_definition().properties
            properties = {
                name: value
                for name, value in properties.items()
                if name not in fields or value != fields[name].default_value
            }
        self.print_properties(properties)
        self.print_regions(op.regions)
        self.print_op_attributes(op.attributes)
        self.parts.append(" : ")
        self.print_function_type(op.operand_types, op.result_types)

    def _print_location(self, location: Attribute) -> None:
        if self.print_debuginfo and type(location) is not UnknownLoc:
            self.parts.append(" ")
            self.print_attribute(location)
