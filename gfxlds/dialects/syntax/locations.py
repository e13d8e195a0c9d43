"""Source locations, `loc(...)`."""

from __future__ import annotations

import re
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import (
    UNKNOWN_LOC,
    ArrayAttr,
    CallSiteLoc,
    FileLineColLoc,
    FusedLoc,
    IntAttr,
    LocationAttr,
    NameLoc,
    NoneAttr,
    StringAttr,
    UnknownLoc,
)

from gfxlds.dialects.attributes import unchecked
from gfxlds.dialects.syntax.aliases import Alias, AliasParser
from gfxlds.dialects.syntax.scanner import WORD
from gfxlds.support.diagnostics import Diagnostic, emit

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


class LocationParser(AliasParser):
    def __init__(self, ctx: Context, text: str, filename: str) -> None:
        super().__init__(ctx, text, filename)
        self._misses_locations = False
        self._read_plain_definitions()

    def _read_plain_definitions(self) -> None:
        """A third of a dump's lines define a place or name one, so these two forms get a loop."""
        strings: dict[str, StringAttr] = {}
        for found in _PLAIN_DEFINITION.finditer(self.text):
            name, text, line, column, inner_name = found.groups()
            if text not in strings:
                strings[text] = unchecked(StringAttr, data=text)
            if line:
                line = unchecked(IntAttr, data=int(line))
                column = unchecked(IntAttr, data=int(column))
                place = unchecked(FileLineColLoc, filename=strings[text], line=line, column=column)
                self.aliases[name] = Alias(place, found.end(), len(text), 1)
            elif (inner := self.aliases.get(inner_name)) and inner.depth == 1:
                named = unchecked(NameLoc, desc=strings[text], location=inner.value)
                self.aliases[name] = Alias(named, found.end(), len(text) + inner.characters, 2)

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
            location = self._parse_place_or_name(unchecked(StringAttr, data=text))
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

    def _parse_place_or_name(self, text: StringAttr) -> LocationAttr:
        if place := self.match(_LINE_AND_COLUMN):
            line = unchecked(IntAttr, data=int(place[1]))
            column = unchecked(IntAttr, data=int(place[2] or 0))
            return unchecked(FileLineColLoc, filename=text, line=line, column=column)
        inner = _NOTHING
        if self.parse_optional_characters("("):
            inner = self._parse_location()
            self.parse_characters(")")
        return unchecked(NameLoc, desc=text, location=inner)

    def _parse_call_site(self) -> LocationAttr:
        self.parse_characters("(")
        callee = self._parse_location()
        self.parse_characters("at")
        caller = self._parse_location()
        self.parse_characters(")")
        return unchecked(CallSiteLoc, callee=callee, caller=caller)

    def _parse_fused(self) -> LocationAttr:
        metadata = _NOTHING
        if self.parse_optional_characters("<"):
            metadata = self.parse_attribute()
            self.parse_characters(">")
        parts = self.parse_comma_separated_list(self.Delimiter.SQUARE, self._parse_location)
        locations = unchecked(ArrayAttr, data=tuple(parts))
        return unchecked(FusedLoc, locations=locations, metadata=metadata)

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
