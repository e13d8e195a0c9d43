"""Partitioned buffers that cost LDS and buy nothing."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from xdsl.ir import Operation

from gfxlds.allocation.problem import align_up
from gfxlds.analysis.ir import offsets
from gfxlds.analysis.ir.points_to import memdesc_of
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.triton.frames.buffers import Frame, OwnedBuffer
from gfxlds.analysis.triton.frames.placement import place_frames, total_bytes
from gfxlds.analysis.triton.pricing import PricedOp
from gfxlds.cost.model import price
from gfxlds.dialects.common import position_of
from gfxlds.layout.memdesc import View
from gfxlds.selection.addressing import traffic_of
from gfxlds.support.diagnostics import Diagnostic


def useless_partitioning(kernel: LdsKernel) -> Iterator[Diagnostic]:
    helps: dict[Operation, bool] = {}
    for priced in kernel.priced.values():
        for index, location in enumerate(priced.locations):
            alloc = location.allocation
            if alloc and len(offsets.offsets_of(alloc)) > 1 and not helps.get(alloc):
                helps[alloc] = _gains(priced, index, alloc)
    idle = {alloc for alloc, helped in helps.items() if not helped}
    if not idle:
        return
    frames = kernel.buffers.frames
    joined = [_with_joined(frame, idle) for frame in frames]
    extra_bytes = total_bytes(place_frames(frames)) - total_bytes(place_frames(joined))
    if extra_bytes <= 0:
        return
    others = f", with {len(idle) - 1} more like it," if len(idle) > 1 else ""
    message = (
        f"partitioning this buffer{others} costs {extra_bytes} bytes of LDS and removes no conflict"
    )
    fix = "leave the buffer whole, or match its pieces to the warps; `gfxlds tune` does both"
    for alloc in idle:
        yield Diagnostic("warning", "useless-partitioning", message, position_of(alloc), fix)


def _gains(priced: PricedOp, index: int, alloc: Operation) -> bool:
    """Whether the access would cost more with the buffer's partitions laid end to end."""
    view = priced.locations[index].view
    stride = align_up(memdesc_of(alloc.results[0]).buffer_bytes, 16)
    start = min(view.bases_bytes) - min(offsets.offsets_of(alloc))
    joined = View(tuple(start + stride * p for p in range(len(view.bases_bytes))), view.origin)
    return any(
        event.costs[index].cycles < price(traffic_of(event.plan, joined), event.target).cycles
        for event in priced.events
    )


def _with_joined(frame: Frame, allocs: set[Operation]) -> Frame:
    def joined(owned: OwnedBuffer) -> OwnedBuffer:
        buffer = owned.buffer
        whole = replace(buffer, size_bytes=buffer.size_bytes * buffer.siblings, siblings=1)
        return replace(owned, buffer=whole) if owned.op in allocs else owned

    return replace(frame, buffers=[joined(owned) for owned in frame.buffers])
