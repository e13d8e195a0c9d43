"""The plug-in for `xdsl-opt`: the passes, the pseudo-ISA, and a front end for TTGIR.

TTGIR's dialects are not registered, since some share their names with xDSL's. `xdsl-opt` imports
this module on every start, so it imports the rest of gfxlds only on demand.
"""

from __future__ import annotations

import re
from collections.abc import Generator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from typing import IO

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.frontend.mlir import MLIRFrontend
from xdsl.ir import Dialect
from xdsl.passes import ModulePass
from xdsl.universe import XDSL_UNIVERSE, Universe
from xdsl.utils.exceptions import ParseError
from xdsl.utils.frontend import Frontend

import gfxlds

_TRITON_FUNCTION = re.compile(rb'^[^/\n]*?(?:\btt\.func (?:\w++ )?@|"tt\.func"\()', re.MULTILINE)
_PASS_CLASSES = {
    "tune-lds": "TuneLds",
    "allocate-lds": "AllocateLds",
    "select-lds-instructions": "SelectLdsInstructions",
    "check-lds": "CheckLds",
    "insert-lds-barriers": "InsertLdsBarriers",
    "lower-to-isa": "LowerToIsa",
}
_requested_passes: set[str] = set()
"""The gfxlds passes in the pipeline, which `xdsl-opt` loads before it reads the input."""


@dataclass(frozen=True)
class TtgirFrontend(Frontend):
    """The front end for .ttgir files."""

    name = "ttgir"

    def parse(self, ctx: Context, input: IO[bytes], input_name: str) -> ModuleOp:
        from gfxlds.dialects.syntax import parse_module, read_source

        with _exit_on_bad_input():
            return parse_module(read_source(input.read(), input_name), input_name)


@dataclass(frozen=True)
class MlirOrTtgirFrontend(MLIRFrontend):
    """xDSL's front end for .mlir files, extended to the TTGIR that it could not read itself."""

    def parse(self, ctx: Context, input: IO[bytes], input_name: str = "input") -> ModuleOp:
        content = input.read()
        is_ttgir = b"tt.func" in content and _TRITON_FUNCTION.search(content)
        if not is_ttgir or "tt" in ctx.registered_dialect_names:
            return super().parse(ctx, BytesIO(content), input_name)
        if ctx.allow_unregistered and not _requested_passes:
            # xDSL can read the generic form then, and other people's passes expect its ops.
            with suppress(ParseError):
                return super().parse(ctx, BytesIO(content), input_name)
        return TtgirFrontend().parse(ctx, BytesIO(content), input_name)


@contextmanager
def _exit_on_bad_input() -> Generator[None]:
    """Turn an `InputError` into an exit with its message, instead of a traceback."""
    try:
        yield
    except gfxlds.InputError as error:
        raise SystemExit(str(error.diagnostic.in_ir())) from None


def _load_pass(class_name: str) -> type[ModulePass]:
    _requested_passes.add(class_name)
    pass_class: type[ModulePass] = getattr(gfxlds, class_name)
    return type(class_name, (pass_class,), {"apply": _exit_on_bad_input()(pass_class.apply)})


def _load_pseudo_isa() -> Dialect:
    from gfxlds.dialects.gfx1250.dialect import PSEUDO_ISA

    return PSEUDO_ISA


# xDSL refuses a plug-in that names a front end "mlir", so this replaces the entry in its own table.
XDSL_UNIVERSE.all_frontends["mlir"] = lambda: MlirOrTtgirFrontend

UNIVERSE = Universe(
    all_dialects={"gfx1250": _load_pseudo_isa},
    all_passes={name: partial(_load_pass, value) for name, value in _PASS_CLASSES.items()},
    all_frontends={"ttgir": lambda: TtgirFrontend},
)
