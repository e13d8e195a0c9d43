"""The buffers of each function: who owns them, how large they are, and when they live."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from gfxlds.allocation import Buffer, Problem
from gfxlds.analysis.ir.aliases import is_view
from gfxlds.analysis.ir.calls import is_private
from gfxlds.analysis.ir.flow import only_carries
from gfxlds.analysis.triton import cfg
from gfxlds.analysis.triton.frames.captures import capture_bytes, worker_warps
from gfxlds.analysis.triton.frames.inlining import CallGraph
from gfxlds.analysis.triton.frames.liveness import Timeline, timeline
from gfxlds.analysis.triton.frames.reachability import unreachable_ops
from gfxlds.analysis.triton.scratch import scratch_bytes
from gfxlds.dialects.common import position_of, target_of
from gfxlds.dialects.ttg import LocalAllocOp, MemDescType, WarpSpecializeOp
from gfxlds.layout.shared import SharedLinear

Kind = Literal["explicit", "warp-states", "scratch", "captures", "call"]
SizeOf = Callable[[Operation], int]

_ALIGNMENT_BYTES: dict[Kind, int] = {
    "explicit": 16,
    "warp-states": 4,
    "scratch": 128,
    "captures": 8,
    "call": 128,
}
_TURN: dict[Kind, int] = {"explicit": 0, "warp-states": 1, "scratch": 2, "captures": 2, "call": 3}
"""Among buffers of one size, Triton places these kinds in turn, each in the order of the text."""


@dataclass(frozen=True, slots=True)
class OwnedBuffer:
    """A buffer and its op. That of the warp states is the function."""

    op: Operation
    kind: Kind
    buffer: Buffer
    """A call's has size 0 here: it depends on how the callee's buffers are placed."""
    callee: Operation | None = None
    sharers: Sequence[Operation] = ()
    """Ops that Triton merges into `op`, and which so get its offsets."""


@dataclass(frozen=True, slots=True)
class Frame:
    """The buffers of one function, with those of the calls inlined into it."""

    function: Operation
    buffers: Sequence[OwnedBuffer]
    ops: Sequence[Operation]
    """The op at each time."""
    body: cfg.Region
    """The function as Triton's allocator and its barrier analysis see it."""

    def problem(self, frame_bytes: Mapping[Operation, int]) -> Problem:
        """What is to be placed, given the LDS that each callee takes."""
        buffers = tuple(
            replace(each.buffer, size_bytes=frame_bytes[each.callee])
            if each.callee
            else each.buffer
            for each in self.buffers
        )
        return Problem(buffers, target_of(self.function).partition_bytes)

    def grown(self, size_of: Callable[[LocalAllocOp], int]) -> Frame:
        """The frame with each allocation at least this large."""

        def grow(owned: OwnedBuffer) -> OwnedBuffer:
            size_bytes = size_of(owned.op) if isinstance(owned.op, LocalAllocOp) else 0
            if size_bytes <= owned.buffer.size_bytes:
                return owned
            return replace(owned, buffer=replace(owned.buffer, size_bytes=size_bytes))

        return replace(self, buffers=[grow(owned) for owned in self.buffers])


@dataclass(frozen=True, slots=True)
class ModuleBuffers:
    frames: Sequence[Frame]
    """Callees come before their callers. A private function that is never called has none."""
    dropped: Sequence[Operation]
    """The users of LDS that are dead code."""
    ops: Sequence[Operation]
    """Every function with a body, and every op in one."""
    unreachable: Sequence[Operation]
    """The functions and ops that no launch reaches. Such a function may still have a frame."""


def find_buffers(module: ModuleOp, size_of: SizeOf = scratch_bytes) -> ModuleBuffers:
    """The buffers that Triton would place. `size_of` gives the scratch bytes of an ordinary op."""
    graph = CallGraph(module)
    if graph.callees:
        size_of = functools.cache(size_of)
    timelines, inlined = _timelines(graph, graph.inlined(lambda op: _takes_lds(op, size_of)))
    frames: dict[Operation, Frame] = {}
    for function, clock in timelines.items():
        callees = [(n.op, graph.callees.get(n.op)) for n in clock.times if n.name == "tt.call"]
        framed = {call: to for call, to in callees if to and frames[to].buffers}
        owned = [*_buffers(clock, framed, size_of), *_warp_states(function, clock)]
        owned.sort(key=lambda each: _TURN[each.kind])
        frames[function] = Frame(function, owned, clock.ops, clock.body)

    kept = {id(op) for clock in timelines.values() for op in clock.surviving_ops}
    ops = [op for inside in graph.ops.values() for op in inside]
    dropped = [op for op in ops if id(op) not in kept and _uses_lds(op, size_of)]
    unreachable = unreachable_ops(graph, timelines, inlined)
    return ModuleBuffers(list(frames.values()), dropped, [*graph.ops, *ops], unreachable)


def _timelines(
    graph: CallGraph, inlinable: Mapping[Operation, Operation]
) -> tuple[dict[Operation, Timeline], dict[Operation, Operation]]:
    """A timeline for each function that Triton keeps, callees first, and the inlined calls.

    It drops a private function that nothing calls or whose calls it has all inlined. It does not
    inline a call in dead code, and so keeps that callee and counts its LDS.
    """
    named = set(graph.callees.values())
    functions = [each for each in graph.callees_first if each in named or not is_private(each)]
    inlined = {
        op: inlinable[op]
        for function in functions
        if any(call in inlinable for call in graph.calls[function])
        for op in _timeline(function, {}).ops
        if op in inlinable
    }
    called = {callee for call, callee in graph.callees.items() if call not in inlined}
    kept = [each for each in functions if each in called or not is_private(each)]
    return {function: _timeline(function, inlined) for function in kept}, inlined


def _timeline(function: Operation, inlined: Mapping[Operation, Operation]) -> Timeline:
    body = cfg.flatten(function, inlined)
    cfg.simplify(body)
    return timeline(body)


def _buffers(
    clock: Timeline, framed: Mapping[Operation, Operation], size_of: SizeOf
) -> Iterator[OwnedBuffer]:
    for node, time in clock.times.items():
        op = node.op
        if node.name != op.name:  # made up by lowering
            continue
        if isinstance(op, LocalAllocOp):
            yield _explicit(op, node, clock)
            continue
        if node.name == "tt.call":
            kind, size_bytes = "call", 0
        elif isinstance(op, WarpSpecializeOp):
            kind, size_bytes = "captures", capture_bytes(op)
        else:
            kind, size_bytes = "scratch", size_of(op)
        if size_bytes and kind == "scratch" and node.is_unused:
            continue  # an atomic whose result only dead code reads
        if size_bytes or (kind == "call" and op in framed):
            alignment, region = _ALIGNMENT_BYTES[kind], clock.concurrent.get(node)
            buffer = Buffer(size_bytes, time, time + 1, alignment, 1, region, _name(op))
            yield OwnedBuffer(op, kind, buffer, framed.get(op), node.merged)


def _explicit(op: LocalAllocOp, node: cfg.Node, clock: Timeline) -> OwnedBuffer:
    memdesc = op.result.type.memdesc
    buffer = Buffer(
        memdesc.buffer_bytes,
        *clock.lifetimes[node],
        _alignment_bytes(op),
        memdesc.partitions,
        clock.concurrent.get(node),
        _name(op),
    )
    return OwnedBuffer(op, "explicit", buffer, sharers=(*node.merged, *node.copies))


def _alignment_bytes(alloc: LocalAllocOp) -> int:
    if alloc.alignment is not None:
        return alloc.alignment.value.data
    encoding = alloc.result.type.memdesc.encoding
    return (
        encoding.alignment if isinstance(encoding, SharedLinear) else _ALIGNMENT_BYTES["explicit"]
    )


def _warp_states(function: Operation, clock: Timeline) -> Iterator[OwnedBuffer]:
    forks = [op for op in clock.ops if type(op) is WarpSpecializeOp]
    if warps := max(map(worker_warps, forks), default=0):
        alignment = _ALIGNMENT_BYTES["warp-states"]
        buffer = Buffer(warps, 0, len(clock.ops), alignment, name="the worker warps' states")
        yield OwnedBuffer(function, "warp-states", buffer)


def _takes_lds(op: Operation, size_of: SizeOf) -> bool:
    return op.name in ("ttg.local_alloc", "ttg.warp_specialize") or size_of(op) > 0


def _uses_lds(op: Operation, size_of: SizeOf) -> bool:
    if only_carries(op):
        return False
    has_memdesc = any(isinstance(value.type, MemDescType) for value in op.operands)
    return (has_memdesc and not is_view(op)) or _takes_lds(op, size_of)


def _name(op: Operation) -> str:
    return f"{op.name} at line {position_of(op).line}"
