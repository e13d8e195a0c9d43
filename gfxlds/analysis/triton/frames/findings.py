"""What the user should know about a placement."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from xdsl.ir import Operation

from gfxlds.allocation import Buffer, live_peak, lower_bound_bytes
from gfxlds.analysis.ir.aliases import Tracer
from gfxlds.analysis.ir.calls import function_name
from gfxlds.analysis.ir.offsets import is_unreachable
from gfxlds.analysis.triton.frames.buffers import OwnedBuffer
from gfxlds.analysis.triton.frames.inlining import is_inlinable
from gfxlds.analysis.triton.frames.placement import (
    PlacedFrame,
    total_bytes,
    total_lower_bound_bytes,
)
from gfxlds.dialects import ttg
from gfxlds.dialects.common import position_of, source_of, target_of
from gfxlds.dialects.ttg import MemDescType
from gfxlds.support.diagnostics import Diagnostic

_MOST_BUFFERS_LISTED = 20


def findings(placed: Sequence[PlacedFrame]) -> Iterator[Diagnostic]:
    tracer = Tracer()
    for each in placed:
        if is_unreachable(each.frame.function):
            continue
        for owned in each.frame.buffers:
            if owned.callee:
                yield from _about_call(owned.op, owned.callee, tracer)
    callees = {owned.callee for each in placed for owned in each.frame.buffers}
    for each in placed:
        if (
            each.size_bytes > target_of(each.frame.function).lds_bytes
            and each.frame.function not in callees
        ):
            yield _overflow(each)


def headroom(triton: Sequence[PlacedFrame], tight: Sequence[PlacedFrame]) -> Iterator[Diagnostic]:
    """The remark that a tighter placement was found."""
    before, after = total_bytes(triton), total_bytes(tight)
    if after < before:
        bound = total_lower_bound_bytes([each.frame for each in tight])
        largest = max(reversed(triton), key=lambda each: each.size_bytes)
        yield Diagnostic(
            "remark",
            "lds-headroom",
            f"this placement takes {after} B of LDS and Triton's takes {before} B; "
            f"none can take less than {bound} B",
            position_of(largest.frame.function),
            notes=("Triton places buffers itself: this is headroom, which its build does not get",),
        )


def _about_call(call: Operation, callee: Operation, tracer: Tracer) -> Iterator[Diagnostic]:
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
            if isinstance(owner, ttg.LocalAllocOp):
                yield Diagnostic(
                    "error",
                    "buffer-outlives-call",
                    f"@{name} returns the buffer that it allocates at line "
                    f"{position_of(owner).line}, but its LDS is reused as soon as it returns",
                    position_of(call),
                    fix="allocate the buffer in the caller and pass it in",
                )


def _overflow(placed: PlacedFrame) -> Diagnostic:
    frame, problem = placed.frame, placed.problem
    limit = target_of(frame.function).lds_bytes
    peak = live_peak(problem)
    live = [(frame.buffers[index], problem.buffers[index]) for index in peak.buffers]
    live.sort(key=lambda pair: -pair[1].size_bytes * pair[1].siblings)
    notes = [f"at the peak, {peak.size_bytes} B are live:"]
    notes += [_describe(*pair) for pair in live[:_MOST_BUFFERS_LISTED]]
    if len(live) > _MOST_BUFFERS_LISTED:
        notes.append(f"and {len(live) - _MOST_BUFFERS_LISTED} smaller buffers")
    if peak.size_bytes > limit:
        fix = (
            f"free at least {peak.size_bytes - limit} B at the peak: use fewer stages or smaller "
            "tiles, or finish with one buffer before allocating the next"
        )
    elif lower_bound_bytes(problem) > limit:
        fix = "each partition of a buffer needs a 64 KiB partition to itself: use fewer of them"
    else:
        fix = (
            "the live bytes would fit, and the rest is lost between buffers: allocate related "
            "buffers as one, or use fewer partitions; optimize mode shows what a tighter "
            "placement takes"
        )
    message = (
        f"@{function_name(frame.function)} needs {placed.size_bytes} B of LDS, "
        f"{placed.size_bytes - limit} B more than the {limit} B that a workgroup can have"
    )
    where = position_of(live[0][0].op)
    return Diagnostic("error", "lds-overflow", message, where, fix, tuple(notes))


def _describe(owned: OwnedBuffer, buffer: Buffer) -> str:
    size = f"{buffer.siblings} x " * (buffer.siblings > 1) + f"{buffer.size_bytes} B"
    variable = source_of(owned.op).variable
    return f"{size}: {buffer.name}" + (f" ({variable})" if variable else "")
