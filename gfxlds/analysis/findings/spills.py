"""The warning about VGPRs that a build spills."""

from __future__ import annotations

from collections.abc import Iterator

from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.performance.registers import Registers
from gfxlds.dialects import tt
from gfxlds.dialects.common import position_of
from gfxlds.support.diagnostics import Diagnostic
from gfxlds.support.phrases import counted


def spill_findings(kernel: LdsKernel, registers: Registers) -> Iterator[Diagnostic]:
    if registers.spills:
        message = f"Triton's build spills {counted(registers.spills, 'VGPR')} to memory"
        fix = "use smaller tiles, or keep fewer of them live at once"
        function = next((op for op in kernel.ops if isinstance(op, tt.FuncOp)), kernel.module)
        yield Diagnostic("warning", "register-spill", message, position_of(function), fix)
