"""Assigns LDS offsets to each function's buffers, as Triton's `computeOffsets` does.

This module also makes the diagnostics about calls and headroom.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import lcm

from msgspec import Struct
from xdsl.ir import Operation

from gfxlds.allocation import (
    InvalidPlacement,
    Placement,
    Problem,
    lower_bound_bytes,
    never_ends,
    place,
    tighten,
    validate,
)
from gfxlds.analysis.ir.call_graph import function_name
from gfxlds.analysis.ir.decisions import (
    OFFSET,
    SIZE,
    TOTAL,
    bytes_attribute,
    is_unreachable,
    offsets_attribute,
    offsets_of,
    recorded_size_bytes,
)
from gfxlds.analysis.ir.memdesc import AliasAnalysis
from gfxlds.analysis.triton.frames.buffers import Frame, OwnedBuffer
from gfxlds.analysis.triton.frames.inlining import is_inlinable
from gfxlds.dialects.common import error_at, position_of, target_of
from gfxlds.dialects.ttg import LocalAllocOp, MemDescType
from gfxlds.support.diagnostics import Diagnostic
from gfxlds.support.structs import replace


class PlacedFrame(Struct, frozen=True):
    """A function's buffers with the offsets that they were given."""

    frame: Frame
    problem: Problem
    placement: Placement

    @property
    def size_bytes(self) -> int:
        return self.problem.height_bytes(self.placement)


def place_frames(frames: Sequence[Frame]) -> list[PlacedFrame]:
    """Give each function's buffers the offsets that Triton would.

    Callees must come before their callers.
    """
    placed: list[PlacedFrame] = []
    sizes: dict[Operation, int] = {}
    for frame in frames:
        problem = frame.problem(sizes)
        placed.append(_checked(frame, problem, place(problem)))
        sizes[frame.function] = placed[-1].size_bytes
    return placed


def tighten_frames(triton: Sequence[PlacedFrame]) -> list[PlacedFrame]:
    """Search for buffer offsets that take less LDS than Triton's, for each function.

    The result is never larger than Triton's, unless Triton made a buffer too small to hold its last
    element. Such a buffer is enlarged.
    """
    placed: list[PlacedFrame] = []
    sizes: dict[Operation, int] = {}
    alignments: dict[Operation, int] = {}
    for old in triton:
        frame = old.frame.with_minimum_sizes(lambda alloc: alloc.result.type.memdesc.needed_bytes)
        problem = frame.problem(sizes)
        # A callee's alignments and partitions hold only if its frame is aligned to them.
        buffers = tuple(
            replace(buffer, alignment_bytes=lcm(buffer.alignment_bytes, alignments[owned.callee]))
            if owned.callee
            else buffer
            for owned, buffer in zip(frame.buffers, problem.buffers)
        )
        start = old.placement if _is_valid(problem, old.placement) else place(problem)
        placement = tighten(replace(problem, buffers=buffers), start)
        placed.append(_checked(frame, problem, placement))
        sizes[frame.function] = placed[-1].size_bytes
        alignments[frame.function] = lcm(
            *(buffer.alignment_bytes for buffer in buffers),
            *(problem.partition_bytes for buffer in buffers if buffer.siblings > 1),
        )
    return placed


def record_frames(module: Operation, placed: Sequence[PlacedFrame]) -> None:
    """Write each buffer's offset on its op, and the total on the module."""
    for frame in placed:
        _write_offsets(frame)
    module.attributes[TOTAL] = bytes_attribute(total_bytes(placed))


def _write_offsets(placed: PlacedFrame) -> None:
    for owned, buffer, at in zip(placed.frame.buffers, placed.problem.buffers, placed.placement):
        results = {OFFSET: offsets_attribute(at)}
        if buffer.size_bytes != _implied_bytes(owned):
            results[SIZE] = bytes_attribute(buffer.size_bytes)
        for op in (owned.op, *owned.merged_ops):
            op.attributes.update(results)


def _implied_bytes(owned: OwnedBuffer) -> int:
    """Return the size that a buffer is assumed to have if its op has no size attribute."""
    if isinstance(owned.op, LocalAllocOp):
        return owned.op.result.type.memdesc.buffer_bytes
    return owned.buffer.size_bytes if owned.kind == "warp-states" else 0


def recorded_frames(frames: Sequence[Frame]) -> list[PlacedFrame]:
    """Return the placements that the IR's attributes record. Raises an error if they are stale."""
    placed: list[PlacedFrame] = []
    sizes: dict[Operation, int] = {}
    for original in frames:
        frame = original.with_minimum_sizes(recorded_size_bytes)
        problem = frame.problem(sizes)
        placement = tuple(offsets_of(owned.op) for owned in frame.buffers)
        try:
            placed.append(_checked(frame, problem, placement))
        except InvalidPlacement as error:
            message = f"the offsets in the IR are out of date: {error}"
            fix = "run allocate-lds again"
            raise error_at(frame.function, message, code="missing-pass", fix=fix) from None
        sizes[frame.function] = placed[-1].size_bytes
    return placed


def total_bytes(placed: Sequence[PlacedFrame]) -> int:
    """Return the LDS bytes that a module takes: the most that any one function needs."""
    return max((frame.size_bytes for frame in placed), default=0)


def total_lower_bound_bytes(frames: Sequence[Frame]) -> int:
    """Return a number of bytes below which no placement of the module can go."""
    bounds: dict[Operation, int] = {}
    for frame in frames:
        bounds[frame.function] = lower_bound_bytes(frame.problem(bounds))
    return max(bounds.values(), default=0)


def _is_valid(problem: Problem, placement: Placement) -> bool:
    try:
        validate(problem, placement)
    except InvalidPlacement:
        return False
    return True


def _checked(frame: Frame, problem: Problem, placement: Placement) -> PlacedFrame:
    validate(problem, placement)
    return PlacedFrame(frame, problem, placement)


def placement_diagnostics(frames: Sequence[PlacedFrame]) -> Iterator[Diagnostic]:
    """Yield the warnings and errors about calls that use LDS."""
    tracer = AliasAnalysis()
    for placed in frames:
        for owned in placed.frame.buffers:
            if owned.callee and not is_unreachable(placed.frame.function):
                yield from _call_diagnostics(owned.op, owned.callee, tracer)


def endless_errors(triton: Sequence[PlacedFrame]) -> Iterator[Diagnostic]:
    """Yield an error for each function whose buffers Triton would never finish placing."""
    for placed in triton:
        if never_ends(placed.problem):
            op = next(owned.op for owned in placed.frame.buffers if owned.buffer.siblings > 1)
            yield Diagnostic(
                "error",
                "allocator-hangs",
                f"{target_of(op).triton} never finishes placing this kernel's buffers: one piece "
                "of a partitioned buffer lies across a partition boundary",
                position_of(op),
                fix="change a buffer's size, partition fewer buffers, or use a newer Triton",
            )


def headroom_remark(
    triton: Sequence[PlacedFrame], tight: Sequence[PlacedFrame]
) -> Iterator[Diagnostic]:
    """Yield a remark if the `tight` placement takes less LDS than Triton's."""
    before, after = total_bytes(triton), total_bytes(tight)
    if after < before:
        bound = total_lower_bound_bytes([placed.frame for placed in tight])
        largest = max(reversed(triton), key=lambda placed: placed.size_bytes)
        yield Diagnostic(
            "remark",
            "lds-headroom",
            f"this placement takes {after} B of LDS and Triton's takes {before} B; "
            f"none can take less than {bound} B",
            position_of(largest.frame.function),
            notes=("Triton places buffers itself: this is headroom, which its build does not get",),
        )


def _call_diagnostics(
    call: Operation, callee: Operation, tracer: AliasAnalysis
) -> Iterator[Diagnostic]:
    name = function_name(callee)
    if is_inlinable(callee):
        yield Diagnostic(
            "warning",
            "call-not-inlined",
            f"Triton would inline a copy of @{name} here, with offsets of its own; "
            "these offsets treat it as a noinline call, and may differ from Triton's",
            position_of(call),
            fix=f"mark @{name} noinline, or remove the early return that keeps it a call",
        )
    for result in call.results:
        origins = tracer.returned_results(result) if isinstance(result.type, MemDescType) else ()
        for owner in (origin.op for origin in origins):
            if isinstance(owner, LocalAllocOp):
                yield Diagnostic(
                    "error",
                    "buffer-outlives-call",
                    f"@{name} returns the buffer that it allocates at line "
                    f"{position_of(owner).line}, but its LDS is reused as soon as it returns",
                    position_of(call),
                    fix="allocate the buffer in the caller and pass it in",
                )
