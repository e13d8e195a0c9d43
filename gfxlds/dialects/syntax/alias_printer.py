"""Printing attributes as Triton does: encodings and locations get aliases."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping

from xdsl.dialects.builtin import AnyFloat, IndexType, IntegerType
from xdsl.ir import Attribute, TypeAttribute
from xdsl.printer import Printer

from gfxlds.dialects.encodings import EncodingAttr
from gfxlds.dialects.namespace import ISA, spelt_for
from gfxlds.dialects.syntax.aliases import REFERENCE
from gfxlds.dialects.syntax.locations import LOCATIONS
from gfxlds.dialects.types import SharedMemoryAttr
from gfxlds.target import DEFAULT_TARGET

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


class AliasPrinter(Printer):
    """Gathers its output in `parts`, and spells each attribute out only once."""

    def __init__(self, aliases: Mapping[str, Attribute], generic: bool, locations: bool) -> None:
        super().__init__(print_generic_format=generic, print_debuginfo=locations)
        self.parts: list[str] = []
        self.target = DEFAULT_TARGET
        self._texts: dict[int, tuple[str, Attribute]] = {}
        """By id. Holding the attribute keeps its id from passing to another."""
        self._given = {name: value for name, value in aliases.items() if not _is_scalar(value)}
        self._by_identity = {id(value): name for name, value in reversed(self._given.items())}
        self._by_value = {v: name for name, v in reversed(self._given.items()) if _is_shared(v)}
        self._counts: dict[str, int] = defaultdict(int)
        self._definitions: dict[str, str] = {}
        self._locations: dict[str, str] = {}
        """The alias of each location's text."""

    def print_string(self, text: str, *, indent: int | None = None) -> None:
        if "\n" in text:
            text = text.replace("\n", "\n" + " " * (self._indent * self.indent_num_spaces))
        self.parts.append(text)

    def _print_new_line(self, indent: int | None = None, print_message: bool = True) -> None:
        self.print_string("\n")

    def print_string_literal(self, string: str) -> None:
        if string.isascii() and string.isprintable() and '"' not in string and "\\" not in string:
            self.parts.append(f'"{string}"')
        else:
            super().print_string_literal(string)

    def print_attr_dict(self, attr_dict: Mapping[str, Attribute]) -> None:
        super().print_attr_dict({self.spelt(name): attr_dict[name] for name in sorted(attr_dict)})

    def spelt(self, name: str) -> str:
        return spelt_for(self.target, name)

    def print_float(self, value: float, type: AnyFloat) -> None:
        """The shortest of MLIR's spellings that reads back as the same value."""
        if not math.isfinite(value):
            self.parts.append(f"0x{type.pack((value,))[::-1].hex().upper()}")
            return
        spellings = (f"{value:.{digits}e}" for digits in (6, 8, 16))
        self.parts.append(next(text for text in spellings if type.round(float(text)) == value))

    def print_attribute(self, attribute: Attribute) -> None:
        known = self._texts.get(id(attribute))
        is_location = type(attribute) in LOCATIONS
        if known is None:
            text = self._name_location(attribute) if is_location else self._spell(attribute)
            known = self._texts[id(attribute)] = text, attribute
        as_operand = is_location and not self.printing_location
        self.parts.append(f"loc({known[0]})" if as_operand else known[0])

    def header(self) -> str:
        """The aliases in use: the input's in their order, each after those that it needs."""
        lines: dict[str, str] = {}

        def add(name: str) -> None:
            if name in self._definitions and name not in lines:
                for inner in REFERENCE.findall(self._definitions[name]):
                    add(inner)
                lines[name] = f"{name} = {self._definitions[name]}\n"

        for name in (*self._given, *self._definitions):
            add(name)
        return "".join(lines.values())

    def footer(self) -> str:
        return "".join(f"{name} = loc({text})\n" for text, name in self._locations.items())

    def _written_out(self, attribute: Attribute) -> str:
        outer, self.parts = self.parts, []
        super().print_attribute(attribute)
        text, self.parts = "".join(self.parts), outer
        return text[0] + self.spelt(text[1:]) if attribute.name.startswith(ISA) else text

    def _spell(self, attribute: Attribute) -> str:
        name = self._by_identity.get(id(attribute))
        if name is None and _is_shared(attribute):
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
            if name not in self._given:
                return name


def _is_shared(attribute: Attribute) -> bool:
    """Whether an equal attribute made later should go by the same alias."""
    return isinstance(attribute, EncodingAttr | SharedMemoryAttr | TypeAttribute)


def _is_scalar(attribute: Attribute) -> bool:
    return isinstance(attribute, IntegerType | IndexType | AnyFloat)
