"""The `check-lds` pass, which reports what is wrong or slow and changes nothing."""

from __future__ import annotations

from dataclasses import dataclass

from gfxlds.analysis.ir.decisions import lds_bytes_of
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.passes.base import LdsPass
from gfxlds.passes.requirements import require_sound_offsets
from gfxlds.support.diagnostics import emit


@dataclass(frozen=True)
class CheckLds(LdsPass):
    """Emit the findings of `gfxlds report` as diagnostics.

    This pass must run after LDS allocation and instruction selection.
    """

    name = "check-lds"

    def run(self, kernel: LdsKernel) -> None:
        from gfxlds.analysis.findings.checks import KernelChecks

        lds_bytes_of(kernel.module)  # raises unless allocation has run
        require_sound_offsets(kernel)
        for diagnostic in sorted(
            KernelChecks(kernel).diagnostics(), key=lambda finding: finding.line
        ):
            emit(diagnostic)
