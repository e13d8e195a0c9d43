"""Aliases, `#name = ...`. Each is read when first used, so its definition may stand anywhere."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute

from gfxlds.dialects.limits import Limit
from gfxlds.dialects.syntax.scanner import WORD, Scanner

_DEFINITION = re.compile(rf"([#!]{WORD})\s*=\s*")
_DEFINITION_LINE = re.compile(rf"\n[^\S\n]*+{_DEFINITION.pattern}")
REFERENCE = re.compile(rf"[#!]{WORD}")


def aliases_of(module: ModuleOp) -> dict[str, Attribute]:
    """The aliases of the file that a module was read from, such as `#shared`, but not locations."""
    return vars(module).setdefault("aliases", {})


@dataclass(slots=True)
class Alias:
    value: Attribute
    end: int
    """Where its definition ends."""
    characters: int
    depth: int
    """These two measure it as if the aliases inside it were written out."""


class AliasParser(Scanner):
    def __init__(self, ctx: Context, text: str, filename: str) -> None:
        super().__init__(ctx, text, filename)
        self.aliases: dict[str, Alias] = {}
        self.overrides: Mapping[str, str | Attribute] = {}
        self.definitions = {
            found[1]: found.end() - 1 for found in _DEFINITION_LINE.finditer(f"\n{text}")
        }
        """Where the value of each alias starts."""
        self._resolving: set[str] = set()
        self.depth = self._deepest = 0

    def descend(self) -> None:
        """Enter a nested attribute. Leave it by lowering `depth` again."""
        self.depth += 1
        if self.depth > self._deepest:
            self._deepest = self.depth
            if self.depth > Limit.ATTRIBUTE_DEPTH.most:
                self.fail(Limit.ATTRIBUTE_DEPTH.refusal)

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
        if alias.characters > Limit.ALIAS_CHARACTERS.most:
            self.fail(Limit.ALIAS_CHARACTERS.refusal, start)
        if alias.depth > Limit.ATTRIBUTE_DEPTH.most:
            self.fail(Limit.ATTRIBUTE_DEPTH.refusal, start)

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
