"""The buffers of each function, as `getValuesAndSizes` of Triton's allocator collects them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Literal

from msgspec import Struct
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from gfxlds.allocation import Buffer, Problem
from gfxlds.analysis.ir.call_graph import is_private
from gfxlds.analysis.ir.flow import only_carries
from gfxlds.analysis.ir.memdesc import is_view
from gfxlds.analysis.triton.cfg.flatten import flatten
from gfxlds.analysis.triton.cfg.graph import Node, Region
from gfxlds.analysis.triton.cfg.simplify import simplify
from gfxlds.analysis.triton.frames.inlining import CallGraph, unreachable_ops
from gfxlds.analysis.triton.frames.liveness import Timeline, timeline_of
from gfxlds.analysis.triton.scratch import capture_bytes, scratch_bytes, worker_warps
from gfxlds.dialects import tt
from gfxlds.dialects.common import position_of, target_of
from gfxlds.dialects.ttg import LocalAllocOp, MemDescType, WarpSpecializeOp
from gfxlds.layout.shared import SharedLinear
from gfxlds.support.structs import replace

BufferKind = Literal["explicit", "warp-states", "scratch", "captures", "call"]
SizeOf = Callable[[Operation], int]

_ALIGNMENT_BYTES: dict[BufferKind, int] = {
    "explicit": 16,
    "warp-states": 4,
    "scratch": 128,
    "captures": 8,
    "call": 128,
}
_PLACEMENT_ORDER: dict[BufferKind, int] = {
    "explicit": 0,
    "warp-states": 1,
    "scratch": 2,
    "captures": 2,
    "call": 3,
}
"""The order in which Triton places buffers of equal size, by their kind.

Buffers of equal rank are placed in source order.
"""


class OwnedBuffer(Struct, frozen=True):
    """An LDS buffer and the op that needs it.

    For the buffer that holds the states of `warp_specialize` workers, that op is the function.
    """

    op: Operation
    kind: BufferKind
    buffer: Buffer
    """The buffer's size and lifetime.

    The buffer of a call stands for the callee's LDS. Its size is 0 here, as it is known only once
    the callee's buffers are placed.
    """
    callee: Operation | None = None
    merged_ops: Sequence[Operation] = ()
    """The ops that Triton merges into `op`, and which therefore get the same offsets."""


class Frame(Struct, frozen=True):
    """The buffers of one function, with those of the calls inlined into it."""

    function: Operation
    buffers: Sequence[OwnedBuffer]
    ops: Sequence[Operation]
    """The function's ops in order. A buffer's lifetime is a range of indices into them."""
    body: Region
    """The function's control-flow graph, simplified as Triton would simplify it.

    This is the form that Triton's allocator and its barrier analysis see.
    """

    def problem(self, frame_bytes: Mapping[Operation, int]) -> Problem:
        """Return the allocator's input for this function, given the LDS bytes of each callee."""
        buffers = tuple(
            replace(owned.buffer, size_bytes=frame_bytes[owned.callee])
            if owned.callee
            else owned.buffer
            for owned in self.buffers
        )
        target = target_of(self.function)
        return Problem(buffers, target.partition_bytes, target.triton.separates_whole_pieces)

    def with_minimum_sizes(self, size_of: Callable[[LocalAllocOp], int]) -> Frame:
        """Return a copy of the frame in which each `local_alloc` has at least `size_of` bytes."""

        def grow(owned: OwnedBuffer) -> OwnedBuffer:
            size_bytes = size_of(owned.op) if isinstance(owned.op, LocalAllocOp) else 0
            if size_bytes <= owned.buffer.size_bytes:
                return owned
            return replace(owned, buffer=replace(owned.buffer, size_bytes=size_bytes))

        return replace(self, buffers=[grow(owned) for owned in self.buffers])


class ModuleBuffers(Struct, frozen=True):
    """The LDS buffers of each of a module's functions, and the ops that Triton drops as dead."""

    frames: Sequence[Frame]
    """The buffers of each function, callees first.

    A private function that is never called has no entry.
    """
    dropped: Sequence[Operation]
    """The ops that use LDS but are dead code."""
    ops: Sequence[Operation]
    """Every function with a body, and every op in one."""
    unreachable: Sequence[Operation]
    """The functions and ops that can never run.

    Triton may still allocate LDS for such a function, so it may appear in `frames`.
    """


def find_buffers(module: ModuleOp, size_of: SizeOf = scratch_bytes) -> ModuleBuffers:
    """Return the buffers that Triton would place. `size_of` gives an op's scratch bytes."""
    graph = CallGraph(module)
    if graph.callees:
        size_of = functools.cache(size_of)
    inlinable = graph.calls_to_inline(lambda op: _reserves_lds(op, size_of))
    timelines, inlined = _timelines(graph, inlinable)
    frames: dict[Operation, Frame] = {}
    for function, timeline in timelines.items():
        calls = [n.op for n in timeline.times if n.kind is tt.CallOp and n.op in graph.callees]
        callees = {op: graph.callees[op] for op in calls if frames[graph.callees[op]].buffers}
        buffers = [*_buffers(timeline, callees, size_of), *_warp_states(function, timeline)]
        buffers.sort(key=lambda owned: _PLACEMENT_ORDER[owned.kind])
        frames[function] = Frame(function, buffers, timeline.ops, timeline.body)

    kept = {id(op) for timeline in timelines.values() for op in timeline.surviving_ops}
    ops = [op for inside in graph.ops.values() for op in inside]
    dropped = [op for op in ops if id(op) not in kept and _uses_lds(op, size_of)]
    unreachable = unreachable_ops(graph, timelines, inlined)
    return ModuleBuffers(list(frames.values()), dropped, [*graph.ops, *ops], unreachable)


def _timelines(
    graph: CallGraph, inlinable: Mapping[Operation, Operation]
) -> tuple[dict[Operation, Timeline], dict[Operation, Operation]]:
    """Return the buffer lifetimes of each function that Triton keeps, and the inlined calls.

    Callees come first. Triton drops a private function that nothing calls or whose calls it has all
    inlined. It does not inline a call in dead code, and so keeps that callee and counts its LDS.
    """
    named = set(graph.callees.values())
    functions = [op for op in graph.callees_first if op in named or not is_private(op)]
    inlined = {
        op: inlinable[op]
        for function in functions
        if any(call in inlinable for call in graph.calls[function])
        for op in _timeline(function, {}).ops
        if op in inlinable
    }
    called = {callee for call, callee in graph.callees.items() if call not in inlined}
    kept = [function for function in functions if function in called or not is_private(function)]
    return {function: _timeline(function, inlined) for function in kept}, inlined


def _timeline(function: Operation, inlined: Mapping[Operation, Operation]) -> Timeline:
    body = flatten(function, inlined)
    simplify(body)
    return timeline_of(body)


def _buffers(
    timeline: Timeline, callees: Mapping[Operation, Operation], size_of: SizeOf
) -> Iterator[OwnedBuffer]:
    for node, time in timeline.times.items():
        op = node.op
        if node.is_synthetic:
            continue
        if isinstance(op, LocalAllocOp):
            yield _explicit_buffer(op, node, timeline)
            continue
        if node.kind is tt.CallOp:
            kind, size_bytes = "call", 0
        elif isinstance(op, WarpSpecializeOp):
            kind, size_bytes = "captures", capture_bytes(op)
        else:
            kind, size_bytes = "scratch", size_of(op)
        if size_bytes and kind == "scratch" and node.is_unused:
            continue  # an atomic whose result only dead code reads
        if size_bytes or (kind == "call" and op in callees):
            alignment, region = _ALIGNMENT_BYTES[kind], timeline.concurrent.get(node)
            buffer = Buffer(size_bytes, time, time + 1, alignment, 1, region, _name(op))
            yield OwnedBuffer(op, kind, buffer, callees.get(op), node.merged)


def _explicit_buffer(op: LocalAllocOp, node: Node, timeline: Timeline) -> OwnedBuffer:
    memdesc = op.result.type.memdesc
    buffer = Buffer(
        memdesc.buffer_bytes,
        *timeline.lifetimes[node],
        _alignment_bytes(op),
        memdesc.partitions,
        timeline.concurrent.get(node),
        _name(op),
    )
    return OwnedBuffer(op, "explicit", buffer, merged_ops=(*node.merged, *node.copies))


def _alignment_bytes(alloc: LocalAllocOp) -> int:
    if alloc.alignment is not None:
        return alloc.alignment.value.data
    encoding = alloc.result.type.memdesc.encoding
    if isinstance(encoding, SharedLinear):
        return encoding.alignment
    return _ALIGNMENT_BYTES["explicit"]


def _warp_states(function: Operation, timeline: Timeline) -> Iterator[OwnedBuffer]:
    forks = [op for op in timeline.ops if type(op) is WarpSpecializeOp]
    if warps := max(map(worker_warps, forks), default=0):
        alignment = _ALIGNMENT_BYTES["warp-states"]
        buffer = Buffer(warps, 0, len(timeline.ops), alignment, name="the worker warps' states")
        yield OwnedBuffer(function, "warp-states", buffer)


def _reserves_lds(op: Operation, size_of: SizeOf) -> bool:
    return type(op) in (LocalAllocOp, WarpSpecializeOp) or size_of(op) > 0


def _uses_lds(op: Operation, size_of: SizeOf) -> bool:
    if only_carries(op):
        return False
    has_memdesc = any(isinstance(value.type, MemDescType) for value in op.operands)
    return (has_memdesc and not is_view(op)) or _reserves_lds(op, size_of)


def _name(op: Operation) -> str:
    return f"{op.name} at line {position_of(op).line}"
