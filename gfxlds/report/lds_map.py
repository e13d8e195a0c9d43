"""The LDS map: who owns each byte of an allocated module, and when."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from xdsl.ir import Operation

from gfxlds.allocation import live_peak
from gfxlds.allocation.problem import align_up, partitions_touched
from gfxlds.analysis.ir.calls import function_name
from gfxlds.analysis.ir.offsets import lds_bytes_of
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.performance.occupancy import Occupancy, occupancy
from gfxlds.analysis.performance.registers import Registers
from gfxlds.analysis.triton.frames.buffers import Kind, OwnedBuffer
from gfxlds.analysis.triton.frames.placement import (
    PlacedFrame,
    total_lower_bound_bytes,
)
from gfxlds.dialects.common import position_of, source_of
from gfxlds.dialects.ttg import LocalAllocOp
from gfxlds.target import Target


@dataclass(frozen=True, slots=True)
class Lifetime:
    """From op number `start` up to `end`, as the allocator counts; and the same in input lines."""

    start: int
    end: int
    first_line: int
    last_line: int


@dataclass(frozen=True, slots=True)
class MapBuffer:
    line: int
    op: str
    offsets: tuple[int, ...]
    """One for each sibling, from the start of the function's frame."""
    bytes: int
    """The size of each sibling."""
    padding_bytes: int
    """How many of `bytes` hold no element."""
    kind: Kind
    function: str
    frame_offsets: tuple[int, ...]
    """Where that function's frame starts: at 0 for a kernel, else wherever its calls put it."""
    index: int
    """Its number within the function, by which the allocator's steps refer to it."""
    name: str | None
    source_file: str | None
    source_line: int | None
    lifetime: Lifetime
    partitions: tuple[tuple[int, ...], ...]
    """The physical partitions that each sibling touches, if the workgroup's LDS starts at 0."""


@dataclass(frozen=True, slots=True)
class Gap:
    """Bytes that no buffer ever uses."""

    offset: int
    bytes: int
    cause: Literal["alignment", "partition", "placement"]
    """What keeps the buffer above it from starting lower."""


@dataclass(frozen=True, slots=True)
class MapPeak:
    """The op at which the most bytes are live, and the lines of their owners."""

    bytes: int
    line: int
    function: str
    owner_lines: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class LdsMap:
    """`lds_bytes` is the sum of the peak's bytes, `idle_bytes` and `gap_bytes`."""

    lds_bytes: int
    capacity_bytes: int
    buffers: tuple[MapBuffer, ...]
    """In line order."""
    reserved: tuple[MapBuffer, ...]
    """Buffers that a function owns and no op does: the states of its worker warps."""
    gaps: tuple[Gap, ...]
    gap_bytes: int
    peak: MapPeak | None
    idle_bytes: int
    """Bytes that some buffer uses, but none at the peak."""
    lower_bound_bytes: int
    """No placement of these buffers takes less."""
    occupancy: Occupancy


def build_lds_map(kernel: LdsKernel, registers: Registers | None = None) -> LdsMap:
    """The map of a module that `allocate-lds` has run on and that is not yet lowered."""
    module, target, placed = kernel.module, kernel.target, kernel.frames
    lds_bytes = lds_bytes_of(module)
    frames = [each.frame for each in placed]
    bases = _frame_bases(placed)
    rows = [row for each in placed for row in _rows(each, bases[each.frame.function], target)]
    rows.sort(key=lambda row: row.line)
    callees = {owned.callee for frame in frames for owned in frame.buffers}
    kernels = [each for each in placed if each.frame.function not in callees and each.placement]
    gaps = tuple(_gaps(kernels, target))
    gap_bytes = sum(gap.bytes for gap in gaps)
    peak = max(map(_peak, kernels), key=lambda peak: peak.bytes, default=None)
    vgprs, waves_per_eu = (registers.vgprs, registers.waves_per_eu) if registers else (0, None)
    return LdsMap(
        lds_bytes=lds_bytes,
        capacity_bytes=target.lds_bytes,
        buffers=tuple(row for row in rows if row.kind != "warp-states"),
        reserved=tuple(row for row in rows if row.kind == "warp-states"),
        gaps=gaps,
        gap_bytes=gap_bytes,
        peak=peak,
        idle_bytes=lds_bytes - gap_bytes - (peak.bytes if peak else 0),
        lower_bound_bytes=total_lower_bound_bytes(frames),
        occupancy=occupancy(lds_bytes, kernel.warps, target, vgprs, waves_per_eu),
    )


def _frame_bases(placed: Sequence[PlacedFrame]) -> dict[Operation, set[int]]:
    """Where each function's frame can start."""
    bases: dict[Operation, set[int]] = {}
    for each in reversed(placed):
        own = bases.setdefault(each.frame.function, {0})
        for owned, offsets in zip(each.frame.buffers, each.placement):
            if owned.callee:
                bases.setdefault(owned.callee, set()).update(base + offsets[0] for base in own)
    return bases


def _rows(placed: PlacedFrame, bases: set[int], target: Target) -> Iterator[MapBuffer]:
    frame = placed.frame
    for index, (owned, offsets) in enumerate(zip(frame.buffers, placed.placement)):
        buffer, source = placed.problem.buffers[index], source_of(owned.op)
        lines = [position_of(frame.ops[time]).line for time in (buffer.start, buffer.end - 1)]
        yield MapBuffer(
            line=position_of(owned.op).line,
            op=owned.op.name,
            offsets=offsets,
            bytes=buffer.size_bytes,
            padding_bytes=_padding_bytes(owned),
            kind=owned.kind,
            function=function_name(frame.function),
            frame_offsets=tuple(sorted(bases)),
            index=index,
            name=source.variable,
            source_file=source.file,
            source_line=source.line,
            lifetime=Lifetime(buffer.start, buffer.end, min(lines), max(lines)),
            partitions=tuple(_partitions(at, buffer.size_bytes, bases, target) for at in offsets),
        )


def _padding_bytes(owned: OwnedBuffer) -> int:
    if not isinstance(owned.op, LocalAllocOp):
        return 0
    memdesc = owned.op.result.type.memdesc
    data_bytes = memdesc.slots * memdesc.slot_elements * memdesc.element_bytes
    return max(owned.buffer.size_bytes - data_bytes, 0)


def _partitions(
    offset_bytes: int, size_bytes: int, bases: set[int], target: Target
) -> tuple[int, ...]:
    """Bytes beyond the end of LDS lie in none."""
    spans = [
        partitions_touched(b + offset_bytes, size_bytes, target.partition_bytes) for b in bases
    ]
    return tuple(p for p in range(target.partitions) if any(p in span for span in spans))


def _gaps(kernels: Sequence[PlacedFrame], target: Target) -> Iterator[Gap]:
    pieces = [
        (offset, buffer)
        for each in kernels
        for buffer, offsets in zip(each.problem.buffers, each.placement)
        for offset in offsets
    ]
    reached = 0
    for offset, buffer in sorted(pieces, key=lambda piece: piece[0]):
        if offset > reached:
            if offset == align_up(reached, buffer.alignment_bytes):
                cause = "alignment"
            else:
                cause = "placement" if offset % target.partition_bytes else "partition"
            yield Gap(reached, offset - reached, cause)
        reached = max(reached, offset + buffer.size_bytes)


def _peak(placed: PlacedFrame) -> MapPeak:
    frame, peak = placed.frame, live_peak(placed.problem)
    owner_lines = sorted(position_of(frame.buffers[index].op).line for index in peak.buffers)
    line = position_of(frame.ops[peak.time]).line
    return MapPeak(peak.size_bytes, line, function_name(frame.function), tuple(owner_lines))
