"""The pass that rewrites LDS ops as pseudo-ISA."""

from __future__ import annotations

from dataclasses import dataclass

from gfxlds.analysis.kernel import LdsKernel
from gfxlds.passes.base import LdsPass
from gfxlds.passes.requirements import require_sound_offsets


@dataclass(frozen=True)
class LowerToIsa(LdsPass):
    """Replace LDS ops and memdescs by the instructions and arithmetic of the module's chip."""

    name = "lower-to-isa"

    def run(self, kernel: LdsKernel) -> None:
        from gfxlds.passes.lowering import lower_kernel

        require_sound_offsets(kernel)
        lower_kernel(kernel)
