"""An estimate of the scratch traffic of a kernel whose assembly is not at hand."""

from __future__ import annotations

from gfxlds.analysis.ir.control_flow import Loop
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.performance.assembly import Counts
from gfxlds.analysis.performance.occupancy import vgpr_budget
from gfxlds.analysis.performance.registers import RegisterPressure, Registers, is_in_registers

# These three are fitted to builds that spill.
_SURE_DEMAND = 0.75
"""The share of the estimated VGPR demand that a kernel is taken to need for certain."""
_BYTES_PER_EXCESS_VGPR = 32
"""The scratch bytes that a lane moves in an iteration, for each VGPR that it is sure to lack."""
_INSTRUCTION_BYTES = 14
"""The bytes that a scratch instruction moves for one lane, on average."""


def estimated_spills(kernel: LdsKernel, registers: Registers) -> dict[Loop | None, Counts]:
    """Return the scratch traffic of the deepest loops, if the kernel clearly needs too many VGPRs.

    A kernel with no loop gets it under the key None.
    """
    budget = vgpr_budget(kernel.warps, kernel.target, registers.waves_per_eu)
    if registers.spills == 0 or registers.vgprs < budget:
        return {}
    demand = registers.demand or RegisterPressure(kernel.module, kernel.target).demand()
    spill_bytes = (_SURE_DEMAND * demand - budget) * _BYTES_PER_EXCESS_VGPR
    if spill_bytes <= 0:
        return {}
    spills = Counts(spill_instructions=spill_bytes / _INSTRUCTION_BYTES, spill_bytes=spill_bytes)
    # A loop over scalars alone leaves the spilled tensors where they are.
    tensor_ops = (op for op in kernel.ops if any(map(is_in_registers, op.results)))
    loops = dict.fromkeys(filter(None, map(kernel.loop_of, tensor_ops)))
    deepest = max((loop.depth for loop in loops), default=0)
    return {loop: spills for loop in loops if loop.depth == deepest} or {None: spills}
