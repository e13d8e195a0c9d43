"""The parser's layer for aliases, `#name = ...`, and for locations, `loc(...)`.

xDSL needs an alias to be defined before its use, but Triton defines locations last. So each alias
is parsed when it is first used, wherever its definition stands.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import cast

from msgspec import Struct
from xdsl.context import Context
from xdsl.dialects.builtin import (
    UNKNOWN_LOC,
    CallSiteLoc,
    FileLineColLoc,
    FusedLoc,
    LocationAttr,
    ModuleOp,
    NameLoc,
    NoneAttr,
    UnknownLoc,
)
from xdsl.ir import Attribute

from gfxlds.dialects.attributes import int_attr, string_attr
from gfxlds.dialects.limits import Limit
from gfxlds.dialects.syntax.scanner import WORD, Scanner
from gfxlds.support.diagnostics import Diagnostic, emit

_DEFINITION = re.compile(rf"([#!]{WORD})\s*=\s*")
_DEFINITION_LINE = re.compile(rf"\n[^\S\n]*+{_DEFINITION.pattern}")
REFERENCE = re.compile(rf"[#!]{WORD}")


def aliases_of(module: ModuleOp) -> dict[str, Attribute]:
    """Return the aliases of the file that `module` was read from, such as `#shared`, except
    locations.
    """
    return vars(module).setdefault("aliases", {})


class Alias(Struct):
    """A parsed alias, with its size and depth once the aliases in it are expanded."""

    value: Attribute
    end: int
    """The offset at which the alias's definition ends."""
    characters: int
    depth: int


class AliasParser(Scanner):
    """A parser that resolves aliases on demand, and limits their size and depth."""

    def __init__(self, ctx: Context, text: str, filename: str) -> None:
        super().__init__(ctx, text, filename)
        self.aliases: dict[str, Alias] = {}
        self.overrides: Mapping[str, str | Attribute] = {}
        self.definitions = {
            match[1]: match.end() - 1 for match in _DEFINITION_LINE.finditer(f"\n{text}")
        }
        """For each alias, the position in the input text at which its value starts."""
        self._resolving: set[str] = set()
        self.depth = 0
        self._deepest = 0

    def descend(self) -> None:
        """Increment the attribute nesting `depth`, and fail if it exceeds the limit.

        The caller must decrement `depth` after parsing the nested attribute.
        """
        self.depth += 1
        if self.depth > self._deepest:
            self._deepest = self.depth
            if self.depth > Limit.ATTRIBUTE_DEPTH.maximum:
                self.fail(Limit.ATTRIBUTE_DEPTH.message)

    def parse_optional_alias_definition(self) -> bool:
        start = self.cursor
        if not (definition := self.match(_DEFINITION)):
            return False
        name = definition[1]
        if self.definitions.setdefault(name, self.cursor) != self.cursor:
            self.fail(f"the alias {name} is defined twice", start)
        self.skip_to((self.aliases.get(name) or self._resolve(name, start)).end)
        return True

    def lookup_alias(self, name: str, used_at: int) -> Attribute | None:
        if alias := self.aliases.get(name):
            return alias.value
        return self._resolve(name, used_at).value if name in self.definitions else None

    def _resolve(self, name: str, used_at: int) -> Alias:
        if name in self._resolving:
            self.fail(f"the alias {name} is defined in terms of itself", used_at)
        self._resolving.add(name)
        resume, deepest = self.cursor, self._deepest
        self.cursor = start = self.definitions[name]
        self._deepest = self.depth
        value = self._parse_value(name)
        alias = Alias(value, self.cursor, self.cursor - start, self._deepest - self.depth)
        self._measure(alias, start)
        if name in self.overrides:
            alias.value = self._parse_override(name)
        self.cursor, self._deepest = resume, deepest
        self._resolving.remove(name)
        self.aliases[name] = alias
        return alias

    def _parse_value(self, name: str) -> Attribute:
        return self.parse_type() if name[0] == "!" else self.parse_attribute()

    def _measure(self, alias: Alias, start: int) -> None:
        own_depth = alias.depth
        for name in REFERENCE.findall(self.text, start, alias.end):
            if inner := self.aliases.get(name):
                alias.characters += inner.characters
                alias.depth = max(alias.depth, own_depth + inner.depth)
        if alias.characters > Limit.ALIAS_CHARACTERS.maximum:
            self.fail(Limit.ALIAS_CHARACTERS.message, start)
        if alias.depth > Limit.ATTRIBUTE_DEPTH.maximum:
            self.fail(Limit.ATTRIBUTE_DEPTH.message, start)

    def _parse_override(self, name: str) -> Attribute:
        if not isinstance(override := self.overrides[name], str):
            return override
        for inner in REFERENCE.findall(override):
            if inner != name:
                self.lookup_alias(inner, self.definitions[name])
        text, filename = self.text, self.filename
        self.start_reading(override, f"<the new {name}>")
        value = self._parse_value(name)
        if self.peek():
            self.expected("the end")
        self.start_reading(text, filename)
        return value


LOCATIONS = frozenset((UnknownLoc, FileLineColLoc, NameLoc, CallSiteLoc, FusedLoc))

_OPENING = re.compile(rf"loc\s*\(\s*(?:(#{WORD})\s*\)\s*)?")
_ALIAS = re.compile(rf"(#{WORD})\s*")
# The end of a range is read and let go.
_LINE_AND_COLUMN = re.compile(
    r":\s*([0-9]{1,10})\s*(?::\s*([0-9]{1,10})\s*(?:to\s*[0-9]*\s*:\s*[0-9]+\s*)?)?"
)
_PLAIN_DEFINITION = re.compile(
    r'\n(#loc[0-9]*+) = loc\("([ !#-[\]-~]*+)"(?::([0-9]{1,10}):([0-9]{1,10})|\((#loc[0-9]*+)\))\)'
)
_NOTHING = NoneAttr()


@lru_cache(maxsize=4096)  # the configs of one kernel have the same locations
def _place(file: str, line: str, column: str) -> FileLineColLoc:
    return FileLineColLoc(string_attr(file), int_attr(int(line)), int_attr(int(column)))


class LocationParser(AliasParser):
    """A parser of all of MLIR's source locations. xDSL's lacks ranges and `fused<...>`."""

    def __init__(self, ctx: Context, text: str, filename: str) -> None:
        super().__init__(ctx, text, filename)
        self._misses_locations = False
        self._read_plain_definitions()

    def _read_plain_definitions(self) -> None:
        """Read the two commonest forms of `#loc` alias, a third of a dump's lines, in one fast
        loop.
        """
        for match in _PLAIN_DEFINITION.finditer(self.text):
            name, text, line, column, inner_name = match.groups()
            if line:
                self.aliases[name] = Alias(_place(text, line, column), match.end(), len(text), 1)
            elif (inner := self.aliases.get(inner_name)) and inner.depth == 1:
                named = NameLoc(string_attr(text), cast(LocationAttr, inner.value))
                self.aliases[name] = Alias(named, match.end(), len(text) + inner.characters, 2)

    def parse_optional_location(self) -> LocationAttr | None:
        if not (opening := self.match(_OPENING)):
            return None
        if opening[1]:
            return self._aliased_location(opening[1], opening.start(1))
        location = self._parse_location()
        self.parse_characters(")")
        return location

    def _parse_location(self) -> LocationAttr:
        if alias := self.match(_ALIAS):
            return self._aliased_location(alias[1], alias.start())
        self.descend()
        if (text := self.parse_optional_str_literal()) is not None:
            location = self._parse_place_or_name(text)
        elif self.parse_optional_keyword("callsite"):
            location = self._parse_call_site()
        elif self.parse_optional_keyword("fused"):
            location = self._parse_fused()
        elif self.parse_optional_keyword("unknown"):
            location = UNKNOWN_LOC
        else:
            self.expected("a location")
        self.depth -= 1
        return location

    def _parse_place_or_name(self, text: str) -> LocationAttr:
        if place := self.match(_LINE_AND_COLUMN):
            return _place(text, place[1], place[2] or "0")
        inner = _NOTHING
        if self.parse_optional_characters("("):
            inner = self._parse_location()
            self.parse_characters(")")
        return NameLoc(string_attr(text), inner)

    def _parse_call_site(self) -> LocationAttr:
        self.parse_characters("(")
        callee = self._parse_location()
        self.parse_characters("at")
        caller = self._parse_location()
        self.parse_characters(")")
        return CallSiteLoc(callee, caller)

    def _parse_fused(self) -> LocationAttr:
        metadata = _NOTHING
        if self.parse_optional_characters("<"):
            metadata = self.parse_attribute()
            self.parse_characters(">")
        parts = self.parse_comma_separated_list(self.Delimiter.SQUARE, self._parse_location)
        return FusedLoc(tuple(parts), metadata)

    def _aliased_location(self, name: str, used_at: int) -> LocationAttr:
        location = self.lookup_alias(name, used_at)
        if type(location) in LOCATIONS:
            return cast(LocationAttr, location)
        if location is not None:
            self.fail(f"{name} is not a location", used_at)
        if not self._misses_locations:
            # Triton defines locations after the module, where a copy by hand often stops.
            self._misses_locations = True
            message = f"{name} is not defined, so some ops have no line in the kernel's source"
            fix = "copy the #loc lines that follow the module too"
            emit(
                Diagnostic("warning", "missing-locations", message, self.position_at(used_at), fix)
            )
        return UNKNOWN_LOC
