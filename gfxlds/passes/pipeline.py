"""The passes and their order, listed once for the drivers and the API."""

from __future__ import annotations

from collections.abc import Iterable

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from gfxlds.dialects import context
from gfxlds.passes.allocate_lds import AllocateLds
from gfxlds.passes.check_lds import CheckLds
from gfxlds.passes.lower_to_gfx1250 import LowerToGfx1250
from gfxlds.passes.select_lds_instructions import SelectLdsInstructions
from gfxlds.support.diagnostics import Diagnostic, collecting


def deciding_passes(optimize: bool = False, transposed_loads: bool = True) -> list[ModulePass]:
    """The passes that leave the kernel as it is, and record their decisions as attributes."""
    return [AllocateLds(optimize), SelectLdsInstructions(transposed_loads, optimize)]


def all_passes(optimize: bool = False, transposed_loads: bool = True) -> list[ModulePass]:
    return [*deciding_passes(optimize, transposed_loads), LowerToGfx1250()]


def run_passes(module: ModuleOp, passes: Iterable[ModulePass]) -> list[Diagnostic]:
    """Apply each in turn, and give what they found."""
    with collecting() as found:
        ctx = context()
        for each in passes:
            each.apply(ctx, module)
    return found


PASSES: dict[str, type[ModulePass]] = {
    each.name: type(each) for each in (*all_passes(), CheckLds())
}
PIPELINES: dict[str, tuple[str, ...]] = {
    "gfx1250-pipeline": tuple(each.name for each in all_passes())
}
