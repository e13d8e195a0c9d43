"""The passes and their order, listed once for the drivers and the API."""

from __future__ import annotations

from xdsl.passes import ModulePass

from gfxlds.passes.allocate_lds import AllocateLds
from gfxlds.passes.lower_to_gfx1250 import LowerToGfx1250
from gfxlds.passes.select_lds_instructions import SelectLdsInstructions


def deciding_passes(optimize: bool = False, transposed_loads: bool = True) -> list[ModulePass]:
    """The passes that leave the kernel as it is, and record their decisions as attributes."""
    return [AllocateLds(optimize), SelectLdsInstructions(transposed_loads, optimize)]


def all_passes(optimize: bool = False, transposed_loads: bool = True) -> list[ModulePass]:
    return [*deciding_passes(optimize, transposed_loads), LowerToGfx1250()]


PASSES: dict[str, type[ModulePass]] = {each.name: type(each) for each in all_passes()}
PIPELINES: dict[str, tuple[str, ...]] = {"gfx1250-pipeline": tuple(PASSES)}
