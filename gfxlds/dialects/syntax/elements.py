"""The parts of a line of syntax. `formats` puts them together."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Any, cast

from xdsl.ir import Attribute, Block, Operation, ParametrizedAttribute, SSAValue
from xdsl.printer import Printer

from gfxlds.dialects.definition import Signature, Slot
from gfxlds.dialects.properties import Spelt
from gfxlds.dialects.syntax.values import USE, ValueParser

Values = Mapping[str, Sequence[SSAValue]]
"""An op's operands and results, by name."""

_FURTHER_USE = re.compile(r",\s*(?=%)")
_TOKEN = re.compile(r"\w+|->|\S")


class Found:
    """What has been read of one op."""

    __slots__ = ("attributes", "operands", "properties", "successors", "types", "types_start")

    def __init__(self) -> None:
        self.operands: dict[str, Sequence[re.Match[str]]] = {}
        self.types: dict[str, Sequence[Attribute]] = {}
        self.properties: dict[str, Attribute] = {}
        self.attributes: dict[str, Attribute] = {}
        self.successors: tuple[Block, ...] = ()
        self.types_start = 0


class Element(ABC):
    before = ""
    """White space to print first."""
    description = ""
    may_be_empty = False

    @abstractmethod
    def parse(self, parser: ValueParser, found: Found) -> bool:
        """False, with nothing read, if the text has something else."""

    @abstractmethod
    def show(self, printer: Printer, op: Operation, values: Values) -> None: ...

    def has_content(self, op: Operation, values: Values) -> bool:
        return False

    def print(self, printer: Printer, op: Operation, values: Values) -> None:
        printer.print_string(self.before)
        self.show(printer, op, values)


def parse_all(elements: Sequence[Element], parser: ValueParser, found: Found) -> None:
    for element in elements:
        if not (element.parse(parser, found) or element.may_be_empty):
            parser.expected(element.description)


class Literal(Element):
    def __init__(self, text: str) -> None:
        self.text, self.description = text, f"'{text.strip()}'"
        tokens = [rf"{t}\b" if t[0].isalpha() else re.escape(t) for t in _TOKEN.findall(text)]
        self._match = re.compile("".join(rf"{token}\s*" for token in tokens)).match

    def parse(self, parser: ValueParser, found: Found) -> bool:
        if (match := self._match(parser.text, parser.cursor)) is None:
            return False
        parser.cursor = match.end()
        return True

    def show(self, printer: Printer, op: Operation, values: Values) -> None:
        printer.print_string(self.text)


class Operands(Element):
    description = "a value"

    def __init__(self, slot: Slot) -> None:
        self._name = slot.name
        self.may_be_empty = slot.is_variadic and not slot.is_optional

    def parse(self, parser: ValueParser, found: Found) -> bool:
        if (use := USE.match(parser.text, parser.cursor)) is None:
            return False
        parser.cursor = use.end()
        found.operands[self._name] = uses = [use]
        while self.may_be_empty and parser.match(_FURTHER_USE):
            uses.append(parser.match(USE) or parser.expected("a value"))
        return True

    def has_content(self, op: Operation, values: Values) -> bool:
        return bool(values[self._name])

    def show(self, printer: Printer, op: Operation, values: Values) -> None:
        printer.print_list(values[self._name], printer.print_ssa_value)


class Types(Element):
    description = "a type"

    def __init__(self, slot: Slot, is_short: bool) -> None:
        self._name, self._base, self._is_short = slot.name, slot.kind.base, is_short
        self.may_be_empty = slot.is_variadic and not slot.is_optional

    def parse(self, parser: ValueParser, found: Found) -> bool:
        found.types_start = parser.cursor
        found.types[self._name] = types = []
        while not types or (self.may_be_empty and parser.parse_optional_characters(",")):
            if (type := parser.parse_optional_type()) is not None:
                types.append(type)
            elif self._base and parser.peek() == "<":
                types.append(parser.parse_short_type(self._base))
            else:
                return parser.expected("a type") if types else False
        return True

    def has_content(self, op: Operation, values: Values) -> bool:
        return bool(values[self._name])

    def show(self, printer: Printer, op: Operation, values: Values) -> None:
        types = [value.type for value in values[self._name]]
        if self._is_short:
            cast(ParametrizedAttribute, types[0]).print_parameters(printer)
        else:
            printer.print_list(types, printer.print_attribute)


class FunctionalType(Element):
    def __init__(self, signature: Signature) -> None:
        self._operands = [slot.name for slot in signature.operands]
        (self._results,) = [slot.name for slot in signature.results]

    def parse(self, parser: ValueParser, found: Found) -> bool:
        found.types_start = parser.cursor
        inputs, found.types[self._results] = parser.parse_signature()
        for name in self._operands:
            count = len(found.operands.get(name, ()))
            found.types[name], inputs = inputs[:count], inputs[count:]
        if inputs:
            parser.fail("there are more types than operands", found.types_start)
        return True

    def show(self, printer: Printer, op: Operation, values: Values) -> None:
        printer.print_function_type(op.operand_types, op.result_types)


class Property(Element):
    def __init__(self, name: str, kind: Spelt[Any], default: Attribute | None) -> None:
        self._name, self._kind, self._default = name, kind, default
        self.description = kind.description

    def parse(self, parser: ValueParser, found: Found) -> bool:
        if (value := self._kind.parse(parser)) is not None:
            found.properties[self._name] = value
        return value is not None

    def has_content(self, op: Operation, values: Values) -> bool:
        return op.properties.get(self._name, self._default) != self._default

    def show(self, printer: Printer, op: Operation, values: Values) -> None:
        self._kind.print(printer, op.properties[self._name])


class Successor(Element):
    description = "the name of a block"

    def __init__(self, index: int) -> None:
        self._index = index

    def parse(self, parser: ValueParser, found: Found) -> bool:
        if (block := parser.parse_optional_successor()) is not None:
            found.successors += (block,)
        return block is not None

    def show(self, printer: Printer, op: Operation, values: Values) -> None:
        printer.print_block_name(op.successors[self._index])


class AttrDict(Element):
    def __init__(self, signature: Signature, spelt: Collection[str]) -> None:
        self._defaults, self._spelt = signature.defaults, spelt

    def parse(self, parser: ValueParser, found: Found) -> bool:
        if parser.text.startswith("{", parser.cursor):
            for name, value in parser.parse_optional_attr_dict().items():
                (found.properties if name in self._defaults else found.attributes)[name] = value
        return True

    def show(self, printer: Printer, op: Operation, values: Values) -> None:
        shown = {
            name: value
            for name, value in op.properties.items()
            if name not in self._spelt and value != self._defaults[name]
        }
        printer.print_op_attributes(op.attributes | shown)


class Optionals(Element):
    """Optional parts that stand next to each other. They may come in any order."""

    def __init__(self, parts: Sequence[Sequence[Element]]) -> None:
        self._parts = [(part[0], part[1:]) for part in parts]

    def parse(self, parser: ValueParser, found: Found) -> bool:
        parts = self._parts
        while parts:
            for part in parts:
                if part[0].parse(parser, found):
                    parse_all(part[1], parser, found)
                    parts = [other for other in parts if other is not part]
                    break
            else:
                break
        return True

    def show(self, printer: Printer, op: Operation, values: Values) -> None:
        for first, rest in self._parts:
            if any(element.has_content(op, values) for element in (first, *rest)):
                for element in (first, *rest):
                    element.print(printer, op, values)
