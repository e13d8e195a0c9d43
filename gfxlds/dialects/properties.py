"""What an op's property may be, and how it is spelt in the op's own syntax."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from typing import Any, cast

from xdsl.dialects.builtin import (
    ArrayAttr,
    DenseArrayBase,
    DictionaryAttr,
    FunctionType,
    IntegerAttr,
    IntegerType,
    StringAttr,
    SymbolRefAttr,
    UnitAttr,
    i1,
    i16,
    i32,
    i64,
)
from xdsl.ir import Attribute, Data
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from gfxlds.dialects.attributes import integer_attr
from gfxlds.dialects.kinds import Kind, T, instance

Integer = IntegerAttr[IntegerType]
Integers = DenseArrayBase[IntegerType]

UNIT = UnitAttr()
TRUE, FALSE = IntegerAttr(1, i1), IntegerAttr(0, i1)


class Spelt(Kind[T]):
    """A kind of property that can stand in an op's syntax, outside the attribute dictionary."""

    def __init__(
        self,
        description: str,
        accepts: Callable[[Attribute], bool],
        parse: Callable[[AttrParser], Any],
        print: Callable[[Printer, Any], object],
    ) -> None:
        super().__init__(description, accepts)
        self.parse: Callable[[AttrParser], T | None] = parse
        self.print = print


class Keywords(Spelt[Integer]):
    """An enumeration: a keyword in an op's own syntax, and an integer in the generic form."""

    def __init__(
        self, words: str | dict[str, int], first: int = 0, type: IntegerType = i32
    ) -> None:
        if isinstance(words, str):
            words = {word: value for value, word in enumerate(words.split(), first)}
        self.words = {value: word for word, value in words.items()}
        self.attributes = {word: integer_attr(value, type) for word, value in words.items()}
        super().__init__(
            f"one of {', '.join(words)}",
            lambda found: _is_integer(found, type) and _value(found) in self.words,
            self._parse,
            lambda printer, found: printer.print_string(self.words[_value(found)]),
        )

    def _parse(self, parser: AttrParser) -> Integer | None:
        """MLIR also takes the keyword in quotes."""
        start = parser.pos
        word = (
            parser.parse_optional_keyword_in(self.attributes) or parser.parse_optional_str_literal()
        )
        if word is not None and word not in self.attributes:
            parser.raise_error(f"expected {self.description}", start)
        return self.attributes.get(word or "")


class FlagsAttr(Data[tuple[str, ...]]):
    """A set of keywords, as in `<nsw, nuw>`."""

    @classmethod
    def known_flags(cls) -> Collection[str]:
        raise NotImplementedError

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[str, ...]:
        known = cls.known_flags()
        flags = parser.parse_comma_separated_list(
            parser.Delimiter.ANGLE, lambda: parser.parse_keyword_in(known)
        )
        return tuple(flags) or ("none",)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{', '.join(self.data)}>")

    @classmethod
    def kind(cls) -> Spelt[FlagsAttr]:
        return Spelt(
            f"a #{cls.name} attribute",
            lambda found: isinstance(found, cls),
            lambda parser: cls(cls.parse_parameter(parser)),
            lambda printer, found: found.print_parameter(printer),
        )


def flag(word: str) -> Spelt[UnitAttr]:
    """A unit property that is present where its keyword is."""
    return Spelt(
        "a unit attribute",
        lambda found: isinstance(found, UnitAttr),
        lambda parser: UNIT if parser.parse_optional_keyword(word) else None,
        lambda printer, _: printer.print_string(word),
    )


@lru_cache(maxsize=256)
def i32_array(values: tuple[int, ...]) -> Integers:
    return DenseArrayBase.from_list(i32, values)


def _value(attribute: Attribute) -> int:
    return cast(Integer, attribute).value.data


def _is_integer(attribute: Attribute, type: IntegerType) -> bool:
    return isinstance(attribute, IntegerAttr) and (attribute.type is type or attribute.type == type)


def _integer(type: IntegerType) -> Spelt[Integer]:
    def parse(parser: AttrParser) -> Integer | None:
        value = parser.parse_optional_integer(allow_boolean=type is i1)
        return None if value is None else IntegerAttr(value, type)

    return Spelt(
        "true or false" if type is i1 else f"an i{type.bitwidth} integer",
        lambda found: _is_integer(found, type),
        parse,
        lambda printer, found: printer.print_int(_value(found), type),
    )


def _integers(type: IntegerType) -> Spelt[Integers]:
    def parse(parser: AttrParser) -> Integers:
        values: Sequence[int] = parser.parse_comma_separated_list(
            parser.Delimiter.NONE, lambda: parser.parse_integer(allow_boolean=False)
        )
        return DenseArrayBase.from_list(type, values)

    return Spelt(
        f"an array<i{type.bitwidth}>",
        lambda found: isinstance(found, DenseArrayBase) and found.elt_type == type,
        parse,
        lambda printer, found: printer.print_string(", ".join(map(str, found.get_values()))),
    )


def _parse_string(parser: AttrParser) -> StringAttr | None:
    text = parser.parse_optional_str_literal()
    return None if text is None else StringAttr(text)


BOOL, INT16, INT, INT64 = map(_integer, (i1, i16, i32, i64))
INTS, INT64S = _integers(i32), _integers(i64)
PRESENCE = instance(UnitAttr, "a unit attribute")
FUNCTION_TYPE = instance(FunctionType, "a function type")
ATTRIBUTE: Spelt[Attribute] = Spelt(
    "an attribute",
    lambda _: True,
    lambda parser: parser.parse_attribute(),
    lambda printer, attribute: printer.print_attribute(attribute),
)
STRING: Spelt[StringAttr] = Spelt(
    "a string",
    lambda found: isinstance(found, StringAttr),
    _parse_string,
    lambda printer, found: printer.print_attribute(found),
)
SYMBOL: Spelt[SymbolRefAttr] = Spelt(
    "a function's name",
    lambda found: isinstance(found, SymbolRefAttr) and not found.nested_references.data,
    lambda parser: (name := parser.parse_optional_symbol_name()) and SymbolRefAttr(name),
    lambda printer, found: printer.print_attribute(found),
)
DICTIONARIES: Kind[ArrayAttr[DictionaryAttr]] = Kind(
    "an array of dictionaries",
    lambda found: (
        isinstance(found, ArrayAttr) and all(isinstance(d, DictionaryAttr) for d in found.data)
    ),
)

ATOMIC_OP = Keywords("and or xor add fadd max min umax umin exch", first=1)
ORDERING = Keywords("relaxed acquire release acq_rel", first=1)
SCOPE = Keywords("gpu cta sys", first=1)
CACHE = Keywords("none ca cg wb cs wt cv", first=1)
