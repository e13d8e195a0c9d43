"""The list of passes and their order, shared by the command-line tools and the API."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from gfxlds.analysis.kernel import LdsKernel
from gfxlds.passes.allocate_lds import AllocateLds
from gfxlds.passes.base import LdsPass
from gfxlds.passes.check_lds import CheckLds
from gfxlds.passes.insert_barriers import InsertLdsBarriers
from gfxlds.passes.lower_to_isa import LowerToIsa
from gfxlds.passes.requirements import analyze_unlowered
from gfxlds.passes.select_lds_instructions import SelectLdsInstructions
from gfxlds.support.diagnostics import Diagnostic, collecting
from gfxlds.support.settings import Settings


def deciding_passes(optimize: bool = False, transposed_loads: bool = True) -> list[LdsPass]:
    """Return the passes that change no op, and only record their decisions as attributes."""
    return [AllocateLds(optimize), SelectLdsInstructions(transposed_loads, optimize)]


def all_passes(optimize: bool = False, transposed_loads: bool = True) -> list[LdsPass]:
    return [*deciding_passes(optimize, transposed_loads), InsertLdsBarriers(), LowerToIsa()]


def run_passes(
    module: ModuleOp,
    passes: Iterable[LdsPass],
    settings: Callable[[], Settings] = Settings,
    triton_lds_bytes: int | None = None,
) -> tuple[LdsKernel, list[Diagnostic]]:
    """Run `passes` on `module`, and return its `LdsKernel` and the diagnostics they emit.

    All the passes share that one analysis of the module. `triton_lds_bytes` is the total that
    Triton itself found for this IR, if it is known.
    """
    with collecting() as diagnostics:
        kernel = analyze_unlowered(module)
        kernel.settings, kernel.triton_lds_bytes = settings, triton_lds_bytes
        for lds_pass in passes:
            lds_pass.run(kernel)
    return kernel, diagnostics


PASSES: dict[str, type[ModulePass]] = {
    lds_pass.name: type(lds_pass) for lds_pass in (*all_passes(), CheckLds())
}
PIPELINES = {"lds-pipeline": tuple(lds_pass.name for lds_pass in all_passes())}
