"""The parser's layer for numbers, types and attributes."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache
from math import copysign, inf, prod
from typing import Any, NoReturn, cast

from xdsl.context import Context
from xdsl.dialects import builtin
from xdsl.dialects.builtin import (
    AnyFloat,
    ArrayAttr,
    DenseArrayBase,
    DictionaryAttr,
    FloatAttr,
    FunctionType,
    IndexType,
    IntAttr,
    IntegerAttr,
    IntegerType,
    Signedness,
    StringAttr,
    SymbolRefAttr,
    TensorType,
    VectorType,
    f64,
    i1,
    i64,
)
from xdsl.ir import Attribute, Data, ParametrizedAttribute, TypeAttribute
from xdsl.utils.exceptions import VerifyException

from gfxlds.dialects.attributes import DenseAttr, OpaqueAttr, OpaqueType
from gfxlds.dialects.common import canonical_name
from gfxlds.dialects.constraints import UNIT
from gfxlds.dialects.limits import Limit
from gfxlds.dialects.syntax.aliases import LocationParser
from gfxlds.dialects.syntax.scanner import STRING, WORD
from gfxlds.dialects.types import NO_ENCODING, tensor_type
from gfxlds.layout.linear import LayoutError

_NUMBER = re.compile(
    r"(-?(?:0x[0-9a-fA-F]+|[0-9]+(?:\.[0-9]*(?:[eE][-+]?[0-9]+)?)?)|true\b|false\b)\s*"
)
_HEX_BYTES = re.compile(r'"0x((?:[0-9a-fA-F]{2})++)"\s*')

_Number = re.Match[str]
"""The text of a number, whose meaning depends on the type that follows it."""


class LiteralParser(LocationParser):
    """A parser of typed numbers, and of arrays and tensors of them."""

    def parse_optional_typed_number(self) -> IntegerAttr | FloatAttr | None:
        if not (number := self.match(_NUMBER)):
            return None
        if number[1] in ("true", "false"):
            return self._typed(number, i1)
        if self.parse_optional_characters(":"):
            return self._typed(number, self.parse_type())
        return self._typed(number, f64 if "." in number[1] else i64)

    def parse_dense_array(self) -> Attribute:
        """Parse `array<type: ...>` after its keyword."""
        self.parse_characters("<")
        type = self.parse_type()
        if not isinstance(type, IntegerType) or type.bitwidth > 64:
            self.fail("an array's elements must be integers of at most 64 bits")
        numbers: list[_Number] = []
        if self.parse_optional_characters(":"):
            numbers = self.parse_comma_separated_list(self.Delimiter.NONE, self._parse_number)
        self.parse_characters(">")
        return DenseArrayBase.from_list(
            type, [int(self._typed(n, type).value.data) for n in numbers]
        )

    def parse_dense(self) -> DenseAttr:
        """Parse `dense<...> : type` after its keyword."""
        start = self.cursor
        self.parse_characters("<")
        numbers: list[_Number] = []
        packed = self.match(_HEX_BYTES)
        shape = () if packed else self._parse_rows(numbers)
        self.parse_characters(">")
        self.parse_characters(":")
        if not isinstance(type := self.parse_type(), TensorType | VectorType):
            self.fail("dense<...> must have a tensor type", start)
        element = type.element_type
        if packed and isinstance(element, IntegerType | AnyFloat):
            elements = self._unpack(bytes.fromhex(packed[1]), element)
        else:
            elements = [self._typed(number, element) for number in numbers]
        if shape not in ((), type.get_shape()) or len(elements) not in (1, prod(type.get_shape())):
            self.fail("the elements of dense<...> do not have the shape of its type", start)
        return DenseAttr(type, ArrayAttr(elements))

    def _parse_number(self) -> _Number:
        return self.match(_NUMBER) or self.expected("a number")

    def _parse_rows(self, numbers: list[_Number]) -> tuple[int, ...]:
        """Parse nested lists into the flat list `numbers`, and return their shape."""
        if self.peek() != "[":
            numbers.append(self._parse_number())
            return ()
        self.descend()
        rows = self.parse_comma_separated_list(
            self.Delimiter.SQUARE, lambda: self._parse_rows(numbers)
        )
        self.depth -= 1
        if len(set(rows)) != 1:
            self.fail("the rows of dense<...> must have one length, and not be empty")
        return (len(rows), *rows[0])

    def _unpack(
        self, raw: bytes, type: IntegerType | AnyFloat
    ) -> Sequence[IntegerAttr | FloatAttr]:
        if len(raw) % type.compile_time_size:
            return ()
        if isinstance(type, IntegerType):
            return [IntegerAttr(value, type, truncate_bits=True) for value in type.iter_unpack(raw)]
        return [FloatAttr(value, type) for value in type.iter_unpack(raw)]

    def _typed(self, number: _Number, type: Attribute) -> IntegerAttr | FloatAttr:
        text = {"true": "1", "false": "0"}.get(number[1], number[1])
        if len(text) > Limit.NUMBER_DIGITS.maximum:
            self.fail(Limit.NUMBER_DIGITS.message, number.start())
        if isinstance(type, IntegerType | IndexType) and "." not in text:
            typed = _integer(int(text, 16 if "x" in text else 10), type)
        else:
            typed = _float(text, type) if isinstance(type, AnyFloat) else None
        if typed is None:
            self.fail(f"{number[1]} is not a value of the type {type}", number.start())
        return typed


@lru_cache(maxsize=4096)
def _integer(value: int, type: IntegerType | IndexType) -> IntegerAttr | None:
    lowest, beyond = (type if isinstance(type, IntegerType) else i64).value_range()
    return IntegerAttr(value, type) if lowest <= value < beyond else None


@lru_cache(maxsize=256)
def _float(text: str, type: AnyFloat) -> FloatAttr | None:
    if "x" in text:  # The bits themselves, which is how infinities are written.
        bits = int(text, 16)
        if bits < 0 or bits.bit_length() > type.bitwidth:
            return None
        raw = bits.to_bytes(type.compile_time_size, "little")
        return FloatAttr(next(type.iter_unpack(raw)), type)
    try:
        return FloatAttr(float(text), type)
    except OverflowError:
        return FloatAttr(copysign(inf, float(text)), type)


_NUMBERS = """
    i1 i8 i16 i32 i64 f16 bf16 f32 f64 f8E4M3FN f8E4M3FNUZ f8E5M2 f8E5M2FNUZ f8E8M0FNU f4E2M1FN
"""
_SCALARS: dict[str, TypeAttribute] = {name: getattr(builtin, name) for name in _NUMBERS.split()}
_SCALARS["index"] = builtin.IndexType()
_SIGNEDNESS = {"": Signedness.SIGNLESS, "s": Signedness.SIGNED, "u": Signedness.UNSIGNED}


def _bracketed(depth: int) -> str:
    return rf"<(?:[^<>]++|{_bracketed(depth - 1)})*+>" if depth else "<[^<>]*+>"


_TYPE_OR_ATTRIBUTE = re.compile(rf"([#!]?{WORD}(?:{_bracketed(4)})?+)\s*")
_FLAT_DICTIONARY = re.compile(r"(\{[^{}]*+\})\s*")
_QUALIFIED = re.compile(rf"([#!]{WORD})\s*")
_INTEGER_TYPE = re.compile(r"([su]?)i([0-9]+)\b\s*")
_DIMENSIONS = re.compile(r"([0-9]++(?:\s*x\s*[0-9]++)*+)\s*")
_BRACKET = re.compile(rf"{STRING}|->|[<>]")
_PIECE = re.compile(rf"{STRING}|([#!]{WORD})")


def _reflow(text: str, margin: int | None) -> StringAttr:
    if margin is None:
        return StringAttr(re.sub(r"\n\s*", " ", text))
    return StringAttr(re.sub(rf"\n[ \t]{{0,{margin}}}", "\n", text))


class AttributeParser(LiteralParser):
    """A parser of types and attributes.

    A kernel repeats a few of them, so it caches them by text.
    """

    def __init__(self, ctx: Context, text: str, filename: str) -> None:
        super().__init__(ctx, text, filename)
        self._known: dict[str, Any] = dict(_SCALARS)
        """The types, `#` attributes and dictionaries that are parsed so far, by their text."""

    def parse_optional_type(self) -> TypeAttribute | None:
        written = _TYPE_OR_ATTRIBUTE.match(self.text, self.cursor)
        if written is None:
            return self.parse_function_type() if self.peek() == "(" else None
        if (text := written[1])[0] == "#":
            return None
        if (type := self._known.get(text)) is None:
            return cast(TypeAttribute | None, self._parse_new(written))
        self.cursor = written.end()
        return type

    def parse_type(self) -> TypeAttribute:
        type = self.parse_optional_type()
        return self.expected("a type") if type is None else type

    def parse_optional_attribute(self) -> Attribute | None:
        first = self.peek()
        if first == "#":
            if not (written := _TYPE_OR_ATTRIBUTE.match(self.text, self.cursor)):
                return None
            if (attribute := self._known.get(written[1])) is None:
                return self._parse_new(written)
            self.cursor = written.end()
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
            if (name := canonical_name(name)) in entries:
                self.fail(f"the attribute '{name}' is given twice", start)
            entries[name] = self.parse_attribute() if self.parse_optional_characters("=") else UNIT
        if flat and flat.end() == self.cursor:
            self._known[flat[1]] = dict(entries)
        return entries

    parse_optional_attr_dict = parse_optional_dictionary_attr_dict

    def parse_dimension_list(self) -> list[int]:
        if not (dimensions := self.match(_DIMENSIONS)):
            return []
        sizes = dimensions[1].split("x", Limit.RANK.maximum)
        if len(sizes) > Limit.RANK.maximum:
            self.fail(Limit.RANK.message, dimensions.start())
        if max(map(len, sizes)) > Limit.NUMBER_DIGITS.maximum:
            self.fail(Limit.NUMBER_DIGITS.message, dimensions.start())
        return list(map(int, sizes))

    def parse_ranked_shape(self) -> tuple[list[int], Attribute]:
        if shape := self.parse_dimension_list():
            if self.peek() != "x":
                self.expected("'x' after a dimension")
            self.skip_to(self.cursor + 1)
        return shape, self.parse_type()

    def parse_pieces(self, start: int, end: int, margin: int | None = None) -> list[Attribute]:
        """Split `text[start:end]` into plain strings and the attributes that aliases name.

        The result is what an `OpaqueAttr` stores for text that is kept unparsed. Lines are joined,
        unless `margin` gives the columns of indentation to remove from each.
        """
        pieces: list[Attribute] = []
        for piece in _PIECE.finditer(self.text, start, end):
            if piece[1] and (value := self.lookup_alias(piece[1], piece.start())) is not None:
                pieces += [_reflow(self.text[start : piece.start()], margin), ArrayAttr([value])]
                start = piece.end()
        return [*pieces, _reflow(self.text[start:end], margin)]

    def _parse_new(self, written: re.Match[str]) -> Attribute | None:
        start = self.cursor
        self.descend()
        try:
            attribute = self._parse_named() if self.peek() in "#!" else self._parse_builtin_type()
        except (VerifyException, LayoutError) as error:
            self.fail_invalid(error, start)
        self.depth -= 1
        if attribute is not None and self.cursor == written.end():
            self._known[written[1]] = attribute
        return attribute

    def fail_invalid(self, error: Exception, start: int) -> NoReturn:
        message = str(error)
        if message.startswith("ctaLayout is not surjective"):
            fix = "add the missing basis to `register` (reg_bases in Gluon)"
            self.fail(message, start, "cta-layout-not-surjective", fix)
        is_encoding = isinstance(error, LayoutError)
        self.fail(message, start, "invalid-encoding" if is_encoding else "invalid-type")

    def _parse_named(self) -> Attribute:
        """Parse `#alias`, `!alias`, or an attribute or type of a dialect."""
        start = self.cursor
        name = (self.match(_QUALIFIED) or self.expected("a name"))[1]
        if "." not in name and self.peek() != "<":
            if (value := self.lookup_alias(name, start)) is None:
                self.fail(f"the alias {name} is not defined", start)
            return value
        lookup = self.ctx.get_optional_type if name[0] == "!" else self.ctx.get_optional_attr
        if "." in name and (cls := lookup(canonical_name(name[1:]))):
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
            if len(integer[2]) > 3 or int(integer[2]) > Limit.INTEGER_BITS.maximum:
                self.fail(Limit.INTEGER_BITS.message, start)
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
        """Parse `(type, ...) -> type` or `(type, ...) -> (type, ...)`."""
        inputs = self.parse_comma_separated_list(self.Delimiter.PAREN, self.parse_type)
        self.parse_characters("->")
        if self.peek() != "(":
            return inputs, [self.parse_type()]
        return inputs, self.parse_comma_separated_list(self.Delimiter.PAREN, self.parse_type)

    def parse_function_type(self) -> FunctionType:
        self.descend()
        inputs, outputs = self.parse_signature()
        self.depth -= 1
        return FunctionType.from_lists(inputs, outputs)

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
