"""The `allocate-lds` pass, which gives each buffer its offset in LDS."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import UnitAttr

from gfxlds.analysis.findings.disagreement import disagreement_findings
from gfxlds.analysis.ir.decisions import (
    DROPPED,
    OFFSET,
    SIZE,
    UNREACHABLE,
)
from gfxlds.analysis.ir.workload import require_few_buffers
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.triton.early_dumps import early_signs
from gfxlds.analysis.triton.frames.placement import (
    endless_errors,
    headroom_remark,
    place_frames,
    placement_diagnostics,
    record_frames,
    tighten_frames,
    total_bytes,
)
from gfxlds.passes.base import LdsPass
from gfxlds.support.diagnostics import emit


@dataclass(frozen=True)
class AllocateLds(LdsPass):
    """Place every buffer in LDS, at the offset that Triton gives it."""

    name = "allocate-lds"

    optimize: bool = False
    """Search for a tighter placement than Triton's."""
    trace: bool = False
    """Describe each step of Triton's allocator in a remark. Add --remarks to print them."""

    def run(self, kernel: LdsKernel) -> None:
        require_few_buffers(kernel.ops)
        buffers = kernel.buffers
        triton = place_frames(buffers.frames)
        placed = tighten_frames(triton) if self.optimize else triton

        for op in buffers.ops:
            if op.attributes:
                for stale in (OFFSET, SIZE, DROPPED, UNREACHABLE):
                    op.attributes.pop(stale, None)
        for op in buffers.dropped:
            op.attributes[DROPPED] = UnitAttr()
        for op in buffers.unreachable:
            op.attributes[UNREACHABLE] = UnitAttr()
        kernel.forget_ops()
        record_frames(kernel.module, placed)

        if self.trace:
            from gfxlds.analysis.triton.frames.steps import step_remarks

            for frame in triton:
                for remark in step_remarks(frame):
                    emit(remark)
        for sign in early_signs(kernel.module, kernel.ops):
            emit(sign.diagnostic)
        findings = *headroom_remark(triton, placed), *placement_diagnostics(placed)
        for diagnostic in (*endless_errors(triton), *findings):
            emit(diagnostic)
        if self.optimize:
            kernel.triton_lds_bytes = None  # this placement is not meant to be Triton's
        if kernel.triton_disagrees:
            for diagnostic in disagreement_findings(kernel):
                emit(diagnostic)
        elif total_bytes(placed) > kernel.target.lds_bytes:
            from gfxlds.analysis.findings.overflow.error import overflow_errors

            for error in overflow_errors(kernel, placed):
                emit(error)
