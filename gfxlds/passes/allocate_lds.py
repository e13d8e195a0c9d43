"""Gives each buffer its place in LDS."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import UnitAttr

from gfxlds.analysis.ir import offsets
from gfxlds.analysis.ir.workload import require_few_buffers
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.triton.early_dumps import early_signs
from gfxlds.analysis.triton.frames.buffers import OwnedBuffer
from gfxlds.analysis.triton.frames.findings import findings, headroom
from gfxlds.analysis.triton.frames.placement import (
    PlacedFrame,
    place_frames,
    tighten_frames,
    total_bytes,
)
from gfxlds.dialects.ttg import LocalAllocOp
from gfxlds.passes.base import LdsPass
from gfxlds.support.diagnostics import emit


@dataclass(frozen=True)
class AllocateLds(LdsPass):
    """Place every buffer in LDS, at the offset that Triton gives it."""

    name = "allocate-lds"

    optimize: bool = False
    """Search for a tighter placement than Triton's."""

    def run(self, kernel: LdsKernel) -> None:
        require_few_buffers(kernel.ops)
        found = kernel.buffers
        triton = place_frames(found.frames)
        placed = tighten_frames(triton) if self.optimize else triton

        for each in found.ops:
            if each.attributes:
                for stale in (offsets.OFFSET, offsets.SIZE, offsets.DROPPED, offsets.UNREACHABLE):
                    each.attributes.pop(stale, None)
        for each in found.dropped:
            each.attributes[offsets.DROPPED] = UnitAttr()
        for op in found.unreachable:
            op.attributes[offsets.UNREACHABLE] = UnitAttr()
        kernel.forget_ops()
        for frame in placed:
            _write_offsets(frame)
        kernel.module.attributes[offsets.TOTAL] = offsets.byte_count(total_bytes(placed))

        for sign in early_signs(kernel.module, kernel.ops):
            emit(sign.diagnostic)
        for diagnostic in (*headroom(triton, placed), *findings(placed)):
            emit(diagnostic)


def _write_offsets(placed: PlacedFrame) -> None:
    for owned, buffer, at in zip(placed.frame.buffers, placed.problem.buffers, placed.placement):
        results = {offsets.OFFSET: offsets.offsets_attribute(at)}
        if buffer.size_bytes != _implied_bytes(owned):
            results[offsets.SIZE] = offsets.byte_count(buffer.size_bytes)
        for op in (owned.op, *owned.sharers):
            op.attributes.update(results)


def _implied_bytes(owned: OwnedBuffer) -> int:
    """The size that goes without saying."""
    if isinstance(owned.op, LocalAllocOp):
        return owned.op.result.type.memdesc.buffer_bytes
    return owned.buffer.size_bytes if owned.kind == "warp-states" else 0
