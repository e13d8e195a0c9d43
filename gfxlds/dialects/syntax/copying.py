"""Copies of a module, for this process or another, whose ops keep their positions in the input."""

from __future__ import annotations

from msgspec import Struct
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from gfxlds.dialects.common import (
    input_name_of,
    origin_of,
    position_of,
    set_input_name,
    set_origin,
    set_position,
)
from gfxlds.dialects.syntax.aliases import aliases_of
from gfxlds.dialects.syntax.printer import print_module
from gfxlds.dialects.syntax.reading import parse_module
from gfxlds.support.diagnostics import Position, collecting


def clone_module(module: ModuleOp, values: dict[SSAValue, SSAValue] | None = None) -> ModuleOp:
    """Return a copy of `module`. If `values` is given, it is filled with each value's copy."""
    values = {} if values is None else values
    clone = module.clone(values)
    for source, copy in values.items():
        set_input_name(copy, input_name_of(source))
    aliases_of(clone).update(aliases_of(module))
    set_origin(clone, origin_of(module))
    for old, new in zip(module.walk(), clone.walk(), strict=True):
        set_position(new, position_of(old))
    return clone


class PrintedModule(Struct, frozen=True):
    """A module's text and its ops' input positions, which can be pickled for another process.

    The text includes the attributes in which passes recorded their decisions.
    """

    text: str
    positions: tuple[Position, ...]

    @staticmethod
    def of(module: ModuleOp) -> PrintedModule:
        return PrintedModule(print_module(module), tuple(map(position_of, module.walk())))

    def parse(self) -> ModuleOp:
        with collecting():  # The input's warnings were reported when it was first read.
            module = parse_module(self.text)
        for op, position in zip(module.walk(), self.positions, strict=True):
            set_position(op, position)
        return module
