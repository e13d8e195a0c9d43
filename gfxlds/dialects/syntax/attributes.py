"""Types and attributes. A kernel repeats few of them, so each text is read once per parse."""

from __future__ import annotations

import re
from typing import Any, NoReturn, cast

from xdsl.context import Context
from xdsl.dialects import builtin
from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    FunctionType,
    IntAttr,
    IntegerType,
    Signedness,
    StringAttr,
    SymbolRefAttr,
    VectorType,
)
from xdsl.ir import Attribute, Data, ParametrizedAttribute, TypeAttribute
from xdsl.utils.exceptions import VerifyException

from gfxlds.dialects.attributes import OpaqueAttr, OpaqueType, unchecked
from gfxlds.dialects.limits import Limit
from gfxlds.dialects.namespace import canonical
from gfxlds.dialects.properties import UNIT
from gfxlds.dialects.syntax.literals import LiteralParser
from gfxlds.dialects.syntax.scanner import STRING, WORD
from gfxlds.dialects.types import NO_ENCODING, tensor_type
from gfxlds.layout.linear import LayoutError

_NUMBERS = """
    i1 i8 i16 i32 i64 f16 bf16 f32 f64 f8E4M3FN f8E4M3FNUZ f8E5M2 f8E5M2FNUZ f8E8M0FNU f4E2M1FN
"""
_SCALARS: dict[str, TypeAttribute] = {name: getattr(builtin, name) for name in _NUMBERS.split()}
_SCALARS["index"] = builtin.IndexType()
_SIGNEDNESS = {"": Signedness.SIGNLESS, "s": Signedness.SIGNED, "u": Signedness.UNSIGNED}


def _bracketed(depth: int) -> str:
    return rf"<(?:[^<>]++|{_bracketed(depth - 1)})*+>" if depth else "<[^<>]*+>"


_SPELLING = re.compile(rf"([#!]?{WORD}(?:{_bracketed(4)})?+)\s*")
_FLAT_DICTIONARY = re.compile(r"(\{[^{}]*+\})\s*")
_QUALIFIED = re.compile(rf"([#!]{WORD})\s*")
_INTEGER_TYPE = re.compile(r"([su]?)i([0-9]+)\b\s*")
_DIMENSIONS = re.compile(r"([0-9]++(?:\s*x\s*[0-9]++)*+)\s*")
_BRACKET = re.compile(rf"{STRING}|->|[<>]")
_PIECE = re.compile(rf"{STRING}|([#!]{WORD})")


def _reflowed(text: str, margin: int | None) -> StringAttr:
    if margin is None:
        return StringAttr(re.sub(r"\n\s*", " ", text))
    return StringAttr(re.sub(rf"\n[ \t]{{0,{margin}}}", "\n", text))


class AttributeParser(LiteralParser):
    def __init__(self, ctx: Context, text: str, filename: str) -> None:
        super().__init__(ctx, text, filename)
        self._known: dict[str, Any] = dict(_SCALARS)
        """By its text: a type, an attribute that starts with `#`, or a dictionary's entries."""

    def parse_optional_type(self) -> TypeAttribute | None:
        spelling = _SPELLING.match(self.text, self.cursor)
        if spelling is None:
            return self.parse_function_type() if self.peek() == "(" else None
        if (text := spelling[1])[0] == "#":
            return None
        if (type := self._known.get(text)) is None:
            return cast(TypeAttribute | None, self._parse_new(spelling))
        self.cursor = spelling.end()
        return type

    def parse_type(self) -> TypeAttribute:
        type = self.parse_optional_type()
        return self.expected("a type") if type is None else type

    def parse_optional_attribute(self) -> Attribute | None:
        first = self.peek()
        if first == "#":
            if not (spelling := _SPELLING.match(self.text, self.cursor)):
                return None
            if (attribute := self._known.get(spelling[1])) is None:
                return self._parse_new(spelling)
            self.cursor = spelling.end()
            return attribute
        if first == "l" and (location := self.parse_optional_location()):
            return location
        if (number := self.parse_optional_typed_number()) is not None:
            return number
        self.descend()
        attribute = self._parse_builtin_attribute(first)
        self.depth -= 1
        return attribute

    def parse_attribute(self) -> Attribute:
        attribute = self.parse_optional_attribute()
        return self.expected("an attribute") if attribute is None else attribute

    def parse_optional_dictionary_attr_dict(self) -> dict[str, Attribute]:
        if not self.text.startswith("{", self.cursor):
            return {}
        flat = _FLAT_DICTIONARY.match(self.text, self.cursor)
        if flat and flat[1] in self._known:
            self.cursor = flat.end()
            return dict(self._known[flat[1]])
        entries: dict[str, Attribute] = {}
        self.parse_characters("{")
        while not self.parse_optional_characters("}"):
            if entries:
                self.parse_characters(",", " or '}'")
            start = self.cursor
            if not (name := self.parse_optional_identifier_or_str_literal()):
                self.expected("the name of an attribute")
            if (name := canonical(name)) in entries:
                self.fail(f"the attribute '{name}' is given twice", start)
            entries[name] = self.parse_attribute() if self.parse_optional_characters("=") else UNIT
        if flat and flat.end() == self.cursor:
            self._known[flat[1]] = dict(entries)
        return entries

    parse_optional_attr_dict = parse_optional_dictionary_attr_dict

    def parse_dimension_list(self) -> list[int]:
        if not (dimensions := self.match(_DIMENSIONS)):
            return []
        sizes = dimensions[1].split("x", Limit.RANK.most)
        if len(sizes) > Limit.RANK.most:
            self.fail(Limit.RANK.refusal, dimensions.start())
        if max(map(len, sizes)) > Limit.NUMBER_DIGITS.most:
            self.fail(Limit.NUMBER_DIGITS.refusal, dimensions.start())
        return list(map(int, sizes))

    def parse_ranked_shape(self) -> tuple[list[int], Attribute]:
        if shape := self.parse_dimension_list():
            if self.peek() != "x":
                self.expected("'x' after a dimension")
            self.skip_to(self.cursor + 1)
        return shape, self.parse_type()

    def parse_short_type(self, cls: type[Attribute]) -> Attribute:
        """A type of a known class whose name is left out, as in `<f16>`."""
        start = self.cursor
        try:
            return self._parse_body(cls)
        except (VerifyException, LayoutError) as error:
            self._fail_invalid(error, start)

    def parse_pieces(self, start: int, end: int, margin: int | None = None) -> list[Attribute]:
        """The text between two offsets, cut where it names an alias, as OpaqueAttr keeps it.

        Its lines are joined, or else each loses `margin` columns of its indentation.
        """
        pieces: list[Attribute] = []
        for found in _PIECE.finditer(self.text, start, end):
            if found[1] and (value := self.lookup_alias(found[1], found.start())) is not None:
                pieces += [_reflowed(self.text[start : found.start()], margin), ArrayAttr([value])]
                start = found.end()
        return [*pieces, _reflowed(self.text[start:end], margin)]

    def _parse_new(self, spelling: re.Match[str]) -> Attribute | None:
        start = self.cursor
        self.descend()
        try:
            found = self._parse_named() if self.peek() in "#!" else self._parse_builtin_type()
        except (VerifyException, LayoutError) as error:
            self._fail_invalid(error, start)
        self.depth -= 1
        if found is not None and self.cursor == spelling.end():
            self._known[spelling[1]] = found
        return found

    def _fail_invalid(self, error: Exception, start: int) -> NoReturn:
        message = str(error)
        if message.startswith("ctaLayout is not surjective"):
            fix = "add the missing basis to `register` (reg_bases in Gluon)"
            self.fail(message, start, "cta-layout-not-surjective", fix)
        is_encoding = isinstance(error, LayoutError)
        self.fail(message, start, "invalid-encoding" if is_encoding else "invalid-type")

    def _parse_named(self) -> Attribute:
        """`#alias`, `!alias`, or a dialect's attribute or type."""
        start = self.cursor
        name = (self.match(_QUALIFIED) or self.expected("a name"))[1]
        if "." not in name and self.peek() != "<":
            if (value := self.lookup_alias(name, start)) is None:
                self.fail(f"the alias {name} is not defined", start)
            return value
        lookup = self.ctx.get_optional_type if name[0] == "!" else self.ctx.get_optional_attr
        if "." in name and (cls := lookup(canonical(name[1:]))):
            return self._parse_body(cls)
        return self._parse_opaque(start, start + len(name), is_type=name[0] == "!")

    def _parse_body(self, cls: type[Attribute]) -> Attribute:
        if issubclass(cls, ParametrizedAttribute):
            return cls.new(cls.parse_parameters(self))
        data = cast(type[Data[Any]], cls)
        return data.new(data.parse_parameter(self))

    def _parse_opaque(self, start: int, end: int, is_type: bool) -> Attribute:
        if self.text.startswith("<", end):
            depth = 0
            for bracket in _BRACKET.finditer(self.text, end):
                depth += {"<": 1, ">": -1}.get(bracket[0], 0)
                if depth == 0:
                    end = bracket.end()
                    break
            else:
                self.fail("this '<' is never closed", end)
        pieces = ArrayAttr(self.parse_pieces(start, end))
        self.skip_to(end)
        return OpaqueType(pieces) if is_type else OpaqueAttr(pieces)

    def _parse_builtin_type(self) -> Attribute | None:
        start = self.cursor
        if integer := self.match(_INTEGER_TYPE):
            if len(integer[2]) > 3 or int(integer[2]) > Limit.INTEGER_BITS.most:
                self.fail(Limit.INTEGER_BITS.refusal, start)
            if int(integer[2]) == 0:
                self.fail("an integer type must have at least one bit", start)
            type = IntegerType(IntAttr(int(integer[2])), _SIGNEDNESS[integer[1]])
            return _SCALARS.get(str(type), type)
        if self.parse_optional_keyword("tensor"):
            self.parse_characters("<")
            shape, element_type = self.parse_ranked_shape()
            has_encoding = self.parse_optional_characters(",")
            encoding = self.parse_attribute() if has_encoding else NO_ENCODING
            self.parse_characters(">")
            return tensor_type(shape, element_type, encoding)
        if self.parse_optional_keyword("vector"):
            with self.in_angle_brackets():
                shape, element_type = self.parse_ranked_shape()
            return VectorType(element_type, shape)
        if name := self.parse_optional_keyword_in(("memref", "tuple", "complex", "none")):
            return self._parse_opaque(start, start + len(name), is_type=True)
        name = self.parse_optional_keyword_in(_SCALARS)
        return None if name is None else _SCALARS[name]

    def parse_signature(self) -> tuple[list[TypeAttribute], list[TypeAttribute]]:
        """`(type, ...) -> type` or `(type, ...) -> (type, ...)`"""
        inputs = self.parse_comma_separated_list(self.Delimiter.PAREN, self.parse_type)
        self.parse_characters("->")
        if self.peek() != "(":
            return inputs, [self.parse_type()]
        return inputs, self.parse_comma_separated_list(self.Delimiter.PAREN, self.parse_type)

    def parse_function_type(self) -> FunctionType:
        self.descend()
        inputs, outputs = (unchecked(ArrayAttr, data=tuple(t)) for t in self.parse_signature())
        self.depth -= 1
        return unchecked(FunctionType, inputs=inputs, outputs=outputs)

    def _parse_builtin_attribute(self, first: str) -> Attribute | None:
        match first:
            case '"':
                return StringAttr(self.parse_str_literal())
            case "[":
                items = self.parse_comma_separated_list(self.Delimiter.SQUARE, self.parse_attribute)
                return ArrayAttr(items)
            case "{":
                return DictionaryAttr(self.parse_optional_dictionary_attr_dict())
            case "@":
                return SymbolRefAttr(self.parse_symbol_name())
            case _:
                pass
        match self.parse_optional_keyword_in(("dense", "array", "unit")):
            case "dense":
                return self.parse_dense()
            case "array":
                return self.parse_dense_array()
            case "unit":
                return UNIT
            case _:
                return self.parse_optional_type()
