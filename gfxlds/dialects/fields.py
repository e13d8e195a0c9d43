"""The `{name = value, ...}` body of an encoding, as plain Python values."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, TypeVar

from xdsl.ir import Attribute
from xdsl.parser import AttrParser

from gfxlds.dialects.limits import Limit
from gfxlds.layout.linear import Bases, LayoutError

_A = TypeVar("_A", bound=Attribute)


class ListReader(ABC):
    """A parser with a short cut for the lists that make up most of an encoding."""

    @abstractmethod
    def read_plain_list(self) -> tuple[int, ...] | Bases | None:
        """A list that is surely within the limits. None leaves it to be read token by token."""


class Fields:
    """Each getter takes its field away, so that a misspelt one is left over and reported."""

    def __init__(self, values: dict[str, Any]) -> None:
        self._values = values
        self._absent: list[str] = []

    @staticmethod
    def parse(parser: AttrParser) -> Fields:
        parser.parse_characters("{")
        return _parse_fields(parser, outermost=True)

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def number(self, name: str, default: int | None = None) -> int:
        value = self._take(name, default)
        return self._require(type(value) is int, name, value, "a number")

    def flag(self, name: str) -> bool:
        value = self._take(name, False)
        return self._require(type(value) is bool, name, value, "true or false")

    def numbers(self, name: str, default: tuple[int, ...] | None = None) -> tuple[int, ...]:
        value = self._take(name, default)
        return self._require(_is_list_of(int, value), name, value, "a list of numbers")

    def bases(self, name: str, default: Bases | None = None) -> Bases:
        value = self._take(name, default)
        return self._require(_is_list_of(tuple, value), name, value, "a list of lists of numbers")

    def nested(self, name: str) -> Fields:
        value = self._take(name, None)
        return self._require(type(value) is Fields, name, value, "a {name = bases} dictionary")

    def attribute(self, name: str, kind: type[_A], description: str) -> _A:
        value = self._take(name, None)
        return self._require(isinstance(value, kind), name, value, description)

    def require_all_used(self) -> None:
        if self._values:
            raise LayoutError(f"the encoding has no field '{next(iter(self._values))}'")

    def require_none_misspelt(self) -> None:
        """Where Triton passes over unknown fields, a slip would silently give another layout."""
        for name in self._values:
            from difflib import get_close_matches

            for meant in get_close_matches(name, self._absent, n=1, cutoff=0.8):
                raise LayoutError(f"the encoding has no field '{name}': write '{meant}'")

    def _take(self, name: str, default: Any) -> Any:
        if name not in self._values:
            self._absent.append(name)
        if (value := self._values.pop(name, default)) is None:
            raise LayoutError(f"the encoding lacks the field '{name}'")
        return value

    @staticmethod
    def _require(is_right: bool, name: str, value: Any, description: str) -> Any:
        if not is_right:
            raise LayoutError(f"'{name}' must be {description}")
        return value


def parse_number(parser: AttrParser) -> int:
    if (number := _parse_optional_number(parser)) is None:
        parser.raise_error("expected a number that is not negative")
    return number


def _is_list_of(kind: type, value: Any) -> bool:
    return type(value) is tuple and all(type(item) is kind for item in value)


def _parse_optional_number(parser: AttrParser) -> int | None:
    number = parser.parse_optional_integer(allow_boolean=False, allow_negative=False)
    if number is not None and number > Limit.ENCODING_NUMBER.most:
        parser.raise_error(Limit.ENCODING_NUMBER.refusal)
    return number


def _parse_fields(parser: AttrParser, outermost: bool) -> Fields:
    values: dict[str, Any] = {}
    while not parser.parse_optional_characters("}"):
        if values:
            parser.parse_characters(",", " or '}'")
        name = parser.parse_identifier(context_msg=" as a field of the encoding")
        if name in values:
            raise LayoutError(f"the encoding has the field '{name}' twice")
        parser.parse_characters("=")
        if isinstance(parser, ListReader) and (numbers := parser.read_plain_list()) is not None:
            values[name] = numbers
        elif parser.parse_optional_characters("["):
            values[name] = _parse_list(parser, outermost=True)
        elif (number := _parse_optional_number(parser)) is not None:
            values[name] = number
        elif outermost and parser.parse_optional_characters("{"):
            values[name] = _parse_fields(parser, outermost=False)
        elif parser.parse_optional_characters("true"):
            values[name] = True
        elif parser.parse_optional_characters("false"):
            values[name] = False
        else:
            values[name] = parser.parse_attribute()
    return Fields(values)


def _parse_list(parser: AttrParser, outermost: bool) -> tuple[Any, ...]:
    """Numbers, or lists of them, after the opening bracket."""
    items: list[Any] = []
    if parser.parse_optional_characters("]"):
        return ()
    while not items or parser.parse_optional_characters(","):
        is_basis = outermost and parser.parse_optional_characters("[")
        items.append(_parse_list(parser, outermost=False) if is_basis else parse_number(parser))
        if len(items) > (limit := Limit.BASES if is_basis else Limit.RANK).most:
            parser.raise_error(limit.refusal)
    parser.parse_characters("]")
    return tuple(items)
