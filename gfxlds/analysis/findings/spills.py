"""The warning about VGPRs that a build spills, and the `waves_per_eu` that would avoid it."""

from __future__ import annotations

from collections.abc import Iterator

from gfxlds.analysis.ir.decisions import lds_bytes_of
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.performance.occupancy import occupancy, vgpr_budget, waves_by_registers
from gfxlds.analysis.performance.registers import HIGH_MARGIN, RegisterPressure, Registers
from gfxlds.dialects import tt
from gfxlds.dialects.common import position_of
from gfxlds.support.diagnostics import Diagnostic
from gfxlds.support.phrases import counted

_SMALLER_TILES = "use smaller tiles, or keep fewer of them live at once"


def spill_findings(kernel: LdsKernel, registers: Registers) -> Iterator[Diagnostic]:
    if not registers.spills:
        return
    message = f"Triton's build spills {counted(registers.spills, 'VGPR')} to memory"
    if registers.spills_in_loops == 0 and any(map(kernel.loop_of, kernel.ops)):
        message += ", all outside its loops"
    fix = _SMALLER_TILES
    if waves := _limiting_waves_per_eu(kernel, registers):
        budget = vgpr_budget(kernel.warps, kernel.target, waves)
        if registers.waves_per_eu:
            message += f", because waves_per_eu={waves} holds a wave to {budget}"
        else:
            message += f", because a wave is held to {budget}, as by waves_per_eu={waves}"
        fix = _waves_fix(kernel, registers, waves)
    function = next((op for op in kernel.ops if isinstance(op, tt.FuncOp)), kernel.module)
    yield Diagnostic("warning", "register-spill", message, position_of(function), fix)


def _limiting_waves_per_eu(kernel: LdsKernel, registers: Registers) -> int | None:
    """Return the `waves_per_eu` that denies a spilling kernel VGPRs which it could have, if any.

    LLVM spills only when a wave's VGPRs run out, so their number tells an unrecorded option.
    """
    target = kernel.target
    waves = registers.waves_per_eu or waves_by_registers(registers.vgprs, target)
    if waves > target.max_warps // target.simds:
        return None
    is_limiting = vgpr_budget(kernel.warps, target, waves) < vgpr_budget(kernel.warps, target)
    return waves if is_limiting else None


def _waves_fix(kernel: LdsKernel, registers: Registers, waves: int) -> str:
    target, warps = kernel.target, kernel.warps
    # One value may be spilled many times, so a large count of spills overstates the need.
    estimate = RegisterPressure(kernel.module, target).demand()
    needed = min(registers.vgprs + (registers.spills or 0), estimate * HIGH_MARGIN)
    least = target.warps_per_simd(warps)
    enough = (fewer for fewer in range(least, waves) if vgpr_budget(warps, target, fewer) >= needed)
    best = max(enough, default=least)
    budget = vgpr_budget(warps, target, best)
    change = f"lower waves_per_eu to {best}" if best > least else "leave out waves_per_eu"
    fix = f"{change}, which gives a wave {budget} VGPRs"
    workgroups = occupancy(lds_bytes_of(kernel.module), warps, target).workgroups_per_wgp
    if (by_lds := target.warps_per_simd(workgroups * warps)) <= best:
        fix += f": LDS allows {counted(by_lds, 'wave')} on a SIMD anyway"
    return fix if needed <= budget else f"{fix}. If it still spills, {_SMALLER_TILES}"
