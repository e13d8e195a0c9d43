"""The LDS map of an allocated module: where each buffer lies, and when it is live."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from xdsl.ir import Operation

from gfxlds.allocation import live_peak
from gfxlds.allocation.problem import align_up, partitions_touched
from gfxlds.analysis.ir.call_graph import function_name
from gfxlds.analysis.ir.decisions import lds_bytes_of
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.performance.occupancy import Occupancy, occupancy
from gfxlds.analysis.performance.registers import Registers
from gfxlds.analysis.triton.frames.buffers import BufferKind, OwnedBuffer
from gfxlds.analysis.triton.frames.placement import PlacedFrame, total_lower_bound_bytes
from gfxlds.dialects.common import position_of, source_of
from gfxlds.dialects.ttg import LocalAllocOp
from gfxlds.target import Target


@dataclass(frozen=True, slots=True)
class Lifetime:
    """The range of ops over which a buffer is live.

    `start` and `end` are the allocator's op indices, with `end` excluded. `first_line` and
    `last_line` give the same range as lines of the TTGIR.
    """

    start: int
    end: int
    first_line: int
    last_line: int


@dataclass(frozen=True, slots=True)
class MapBuffer:
    """The placement and lifetime of one LDS buffer."""

    line: int
    op: str
    offsets: tuple[int, ...]
    """The byte offsets of the buffer's parts within its function's LDS (its frame).

    A partitioned buffer is allocated as one part, or sibling, for each logical partition. Any other
    buffer has one part.
    """
    bytes: int
    """The buffer's size or, for a partitioned buffer, the size of each partition's part."""
    padding_bytes: int
    """How many of `bytes` are padding, and hold no element."""
    kind: BufferKind
    function: str
    frame_offsets: tuple[int, ...]
    """The LDS addresses at which the frame holding the function's buffers may start.

    A kernel's frame starts at 0. A called function's frame is placed separately for each call.
    """
    index: int
    """The buffer's number within its function, by which the allocator's steps refer to it."""
    name: str | None
    source_file: str | None
    source_line: int | None
    lifetime: Lifetime
    partitions: tuple[tuple[int, ...], ...]
    """For each of `offsets`, the physical LDS partitions that the bytes there occupy.

    This assumes that the workgroup's LDS starts at address 0.
    """


@dataclass(frozen=True, slots=True)
class Gap:
    """A range of LDS bytes that no buffer ever uses."""

    offset: int
    bytes: int
    cause: Literal["alignment", "partition", "placement"]
    """The reason why the buffer above the gap does not start lower."""


@dataclass(frozen=True, slots=True)
class MapPeak:
    """The op at which the most LDS bytes are live, and the lines of the buffers live there."""

    bytes: int
    line: int
    function: str
    owner_lines: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class LdsMap:
    """An account of all the LDS that a kernel allocates.

    `lds_bytes` is the sum of `peak.bytes`, `idle_bytes` and `gap_bytes`.
    """

    lds_bytes: int
    capacity_bytes: int
    buffers: tuple[MapBuffer, ...]
    """The buffers that ops allocate, in line order."""
    reserved: tuple[MapBuffer, ...]
    """The buffers that Triton reserves for the states of `warp_specialize` worker warps.

    No op allocates them.
    """
    gaps: tuple[Gap, ...]
    gap_bytes: int
    peak: MapPeak | None
    idle_bytes: int
    """The bytes that some buffer uses, but that are free when the most LDS is live."""
    lower_bound_bytes: int
    """A lower bound on `lds_bytes`, over all placements of the same buffers."""
    occupancy: Occupancy
    triton_lds_bytes: int | None = None
    """The total that Triton itself found, if it is known. It decides whether the kernel fits."""


def build_lds_map(kernel: LdsKernel, registers: Registers | None = None) -> LdsMap:
    """Return the LDS map of a module that `allocate-lds` has run on and that is not yet lowered."""
    target = kernel.target
    placed_frames = kernel.frames
    lds_bytes = lds_bytes_of(kernel.module)
    frames = [placed.frame for placed in placed_frames]
    bases = _frame_bases(placed_frames)
    rows: list[MapBuffer] = []
    for placed in placed_frames:
        rows += _buffer_rows(placed, bases[placed.frame.function], target)
    rows.sort(key=lambda row: row.line)

    # A callee's frame is a buffer of its caller, so only kernels count for gaps and the peak.
    callees = {owned.callee for frame in frames for owned in frame.buffers}
    kernel_frames = [
        placed
        for placed in placed_frames
        if placed.frame.function not in callees and placed.placement
    ]
    gaps = tuple(_find_gaps(kernel_frames, target))
    gap_bytes = sum(gap.bytes for gap in gaps)
    peak = max(map(_peak_of, kernel_frames), key=lambda peak: peak.bytes, default=None)
    vgprs = registers.vgprs if registers else 0
    waves_per_eu = registers.waves_per_eu if registers else None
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
        triton_lds_bytes=kernel.triton_lds_bytes,
        occupancy=occupancy(kernel.required_lds_bytes, kernel.warps, target, vgprs, waves_per_eu),
    )


def _frame_bases(placed_frames: Sequence[PlacedFrame]) -> dict[Operation, set[int]]:
    """Return the LDS offsets at which each function's frame (its own buffers) can start."""
    bases: dict[Operation, set[int]] = {}
    for placed in reversed(placed_frames):  # callers before their callees
        caller_bases = bases.setdefault(placed.frame.function, {0})
        for owned, offsets in zip(placed.frame.buffers, placed.placement):
            if owned.callee:
                callee_bases = bases.setdefault(owned.callee, set())
                callee_bases.update(base + offsets[0] for base in caller_bases)
    return bases


def _buffer_rows(placed: PlacedFrame, bases: set[int], target: Target) -> Iterator[MapBuffer]:
    """Yield a `MapBuffer` for each buffer of one function.

    `bases` are the LDS offsets at which the function's buffers as a whole can start.
    """
    frame = placed.frame
    for index, (owned, offsets) in enumerate(zip(frame.buffers, placed.placement)):
        buffer = placed.problem.buffers[index]
        source = source_of(owned.op)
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
            partitions=tuple(
                _partitions_of(offset, buffer.size_bytes, bases, target) for offset in offsets
            ),
        )


def _padding_bytes(owned: OwnedBuffer) -> int:
    if not isinstance(owned.op, LocalAllocOp):
        return 0
    memdesc = owned.op.result.type.memdesc
    data_bytes = memdesc.slots * memdesc.slot_elements * memdesc.element_bytes
    return max(owned.buffer.size_bytes - data_bytes, 0)


def _partitions_of(
    offset_bytes: int, size_bytes: int, bases: set[int], target: Target
) -> tuple[int, ...]:
    """Return the physical LDS partitions that a byte range may touch.

    `offset_bytes` is relative to a function's LDS, which may start at any of `bases`. Bytes beyond
    the end of LDS are in no partition.
    """
    spans = [
        partitions_touched(base + offset_bytes, size_bytes, target.partition_bytes)
        for base in bases
    ]
    return tuple(
        partition
        for partition in range(target.partitions)
        if any(partition in span for span in spans)
    )


def _find_gaps(kernel_frames: Sequence[PlacedFrame], target: Target) -> Iterator[Gap]:
    pieces = [
        (offset, buffer)
        for placed in kernel_frames
        for buffer, offsets in zip(placed.problem.buffers, placed.placement)
        for offset in offsets
    ]
    used_end = 0
    for offset, buffer in sorted(pieces, key=lambda piece: piece[0]):
        if offset > used_end:
            if offset == align_up(used_end, buffer.alignment_bytes):
                cause = "alignment"
            else:
                cause = "placement" if offset % target.partition_bytes else "partition"
            yield Gap(used_end, offset - used_end, cause)
        used_end = max(used_end, offset + buffer.size_bytes)


def _peak_of(placed: PlacedFrame) -> MapPeak:
    frame = placed.frame
    peak = live_peak(placed.problem)
    owner_lines = sorted(position_of(frame.buffers[index].op).line for index in peak.buffers)
    line = position_of(frame.ops[peak.time]).line
    return MapPeak(peak.size_bytes, line, function_name(frame.function), tuple(owner_lines))
