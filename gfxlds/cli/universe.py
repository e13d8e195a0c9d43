"""What `xdsl-opt` finds of gfxlds: the passes, the pseudo-ISA, and a front end for .ttgir files.

TTGIR's own dialects stay out, since some share their names with xDSL's. `xdsl-opt` imports this
module on every start, so it loads the rest only when asked.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import IO

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Dialect
from xdsl.universe import Universe
from xdsl.utils.frontend import Frontend

import gfxlds


@dataclass(frozen=True)
class TtgirFrontend(Frontend):
    name = "ttgir"

    def parse(self, ctx: Context, input: IO[bytes], input_name: str) -> ModuleOp:
        from gfxlds.dialects.syntax import parse_module, read_source

        return parse_module(read_source(input.read(), input_name), input_name)


def _pseudo_isa() -> Dialect:
    from gfxlds.dialects.gfx1250.dialect import PSEUDO_ISA

    return PSEUDO_ISA


UNIVERSE = Universe(
    all_dialects={"gfx1250": _pseudo_isa},
    all_passes={
        "allocate-lds": partial(getattr, gfxlds, "AllocateLds"),
        "select-lds-instructions": partial(getattr, gfxlds, "SelectLdsInstructions"),
        "check-lds": partial(getattr, gfxlds, "CheckLds"),
        "insert-lds-barriers": partial(getattr, gfxlds, "InsertLdsBarriers"),
        "lower-to-isa": partial(getattr, gfxlds, "LowerToIsa"),
        "lower-to-gfx1250": partial(getattr, gfxlds, "LowerToGfx1250"),
    },
    all_frontends={"ttgir": lambda: TtgirFrontend},
)
