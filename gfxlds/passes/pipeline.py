"""The passes and their order, listed once for the drivers and the API."""

from __future__ import annotations

from collections.abc import Iterable

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from gfxlds.analysis.kernel import LdsKernel
from gfxlds.passes.allocate_lds import AllocateLds
from gfxlds.passes.base import LdsPass
from gfxlds.passes.check_lds import CheckLds
from gfxlds.passes.insert_barriers import InsertLdsBarriers
from gfxlds.passes.lower_to_isa import LowerToGfx1250, LowerToIsa
from gfxlds.passes.requirements import admit
from gfxlds.passes.select_lds_instructions import SelectLdsInstructions
from gfxlds.support.diagnostics import Diagnostic, collecting


def deciding_passes(optimize: bool = False, transposed_loads: bool = True) -> list[LdsPass]:
    """The passes that leave the kernel as it is, and record their decisions as attributes."""
    return [AllocateLds(optimize), SelectLdsInstructions(transposed_loads, optimize)]


def all_passes(optimize: bool = False, transposed_loads: bool = True) -> list[LdsPass]:
    return [*deciding_passes(optimize, transposed_loads), InsertLdsBarriers(), LowerToIsa()]


def run_passes(module: ModuleOp, passes: Iterable[LdsPass]) -> tuple[LdsKernel, list[Diagnostic]]:
    """Apply each in turn to one analysis of the module. Gives that, and what they found."""
    with collecting() as found:
        kernel = admit(module)
        for each in passes:
            each.run(kernel)
    return kernel, found


PASSES: dict[str, type[ModulePass]] = {
    each.name: type(each) for each in (*all_passes(), CheckLds(), LowerToGfx1250())
}
PIPELINES: dict[str, tuple[str, ...]] = {
    "lds-pipeline": tuple(each.name for each in all_passes()),
    "gfx1250-pipeline": tuple(each.name for each in (*all_passes()[:-1], LowerToGfx1250())),
}
