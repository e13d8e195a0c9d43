"""Parsing and printing an op from its line of syntax.

The line reads as the op's text does, white space included, with these stand-ins:

    $name         an operand, a list of operands, a property or a successor
    type($name)   the type or types of an operand or result
    short($name)  the same without the type's name, as in `<f16>`
    signature     the types of all operands and results, as in `(i32, i32) -> i1`
    attr-dict     the attributes, and the properties that have no stand-in
    { ... }       an optional part, printed when its stand-in has something to show

xDSL's assembly formats say the same, but take 20 ms to import and are several times slower to run.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache
from itertools import groupby
from typing import Any, cast

from xdsl.ir import Attribute, Operation
from xdsl.printer import Printer

from gfxlds.dialects.attributes import UNKNOWN_TYPE
from gfxlds.dialects.definition import SEGMENT_SIZES, Op, Signature, Slot
from gfxlds.dialects.properties import Spelt, i32_array
from gfxlds.dialects.syntax.elements import (
    AttrDict,
    Element,
    Found,
    FunctionalType,
    Literal,
    Operands,
    Optionals,
    Property,
    Successor,
    Types,
    parse_all,
)
from gfxlds.dialects.syntax.values import ValueParser, create

_STAND_IN = re.compile(r"(\{[^}]*\}| attr-dict|signature|(?:type|short)\(\$\w+\)|\$\w+)")


class Format:
    def __init__(self, cls: type[Op], syntax: str) -> None:
        self._cls, self._signature = cls, cls.SIGNATURE
        spelt = {SEGMENT_SIZES, *re.findall(r"\$(\w+)", syntax)}
        if not syntax.startswith("("):  # A space parts the rest from the op's name.
            syntax = "{ " + syntax[1:] if syntax.startswith("{") else " " + syntax
        self._elements = _compile(syntax, self._signature, spelt)

    def parse(self, parser: ValueParser) -> Operation:
        signature, found = self._signature, Found()
        parse_all(self._elements, parser, found)
        operands = []
        for slot in signature.operands:
            uses, stated = found.operands.get(slot.name, ()), found.types.get(slot.name)
            if stated is not None and len(stated) != len(uses):
                message = f"'{slot.name}' has {len(uses)} values, but {len(stated)} types"
                parser.fail(message, found.types_start)
            for index, use in enumerate(uses):
                type = stated[index] if stated else _implied(slot, found)
                operands.append(parser.use(use[1], int(use[2] or 0), type, use.start()))
        results: list[Attribute] = []
        for slot in signature.results:
            if slot.name in found.types:
                results += found.types[slot.name]
            elif not slot.is_variadic:
                results.append(_implied(slot, found) or UNKNOWN_TYPE)
        if signature.is_segmented:
            sizes = [len(found.operands.get(slot.name, ())) for slot in signature.operands]
            found.properties[SEGMENT_SIZES] = i32_array(tuple(sizes))
        op = create(self._cls, operands, results, found.properties, found.attributes)
        if found.successors:
            op.successors = found.successors
        return op

    def print(self, printer: Printer, op: Operation) -> None:
        values = self._signature.group(op)
        for element in self._elements:
            element.print(printer, op, values)


@cache
def format_of(cls: type[Operation]) -> Format | None:
    return Format(cls, cls.SYNTAX) if issubclass(cls, Op) and cls.SYNTAX is not None else None


def _implied(slot: Slot, found: Found) -> Attribute | None:
    """The type that the text need not state."""
    if slot.like is None:
        return slot.kind.only
    source = found.types.get(slot.like.source)
    return slot.like.derive(source[0]) if source else None


def _compile(syntax: str, signature: Signature, spelt: set[str]) -> Sequence[Element]:
    elements: list[Element] = []
    pieces = filter(None, _STAND_IN.split(syntax))
    for are_optional, run in groupby(pieces, lambda piece: piece[0] == "{"):
        if are_optional:
            elements.append(Optionals([_compile(part[1:-1], signature, spelt) for part in run]))
        else:
            elements += [_element(piece, signature, spelt) for piece in run]
    return _joined(elements)


def _element(piece: str, signature: Signature, spelt: set[str]) -> Element:
    slots = {slot.name: slot for slot in signature.operands + signature.results}
    match piece.removesuffix(")").split("$"):
        case [" attr-dict"]:
            return AttrDict(signature, spelt)
        case ["signature"]:
            return FunctionalType(signature)
        case ["type(" | "short(" as form, name]:
            return Types(slots[name], is_short=form == "short(")
        case ["", name] if name in slots:
            return Operands(slots[name])
        case ["", name] if name in signature.successors:
            return Successor(signature.successors.index(name))
        case ["", name]:
            kind = cast(Spelt[Any], signature.properties[name])
            return Property(name, kind, signature.defaults[name])
        case _:
            return Literal(piece)


def _joined(elements: list[Element]) -> list[Element]:
    """Hand bare white space to the element after it, so that parsing has no step for it."""
    joined: list[Element] = []
    space = ""
    for element in elements:
        if isinstance(element, Literal) and element.text.isspace():
            space = element.text
        else:
            element.before, space = space, ""
            joined.append(element)
    return joined
