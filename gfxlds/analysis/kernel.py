"""The one analysis of a kernel, which the passes, the report, the page and the advice all read."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TypeVar

from xdsl.dialects.builtin import IntegerAttr, ModuleOp
from xdsl.ir import Operation

from gfxlds.analysis.ir import offsets
from gfxlds.analysis.ir.calls import callee_of, calls_to, enclosing_function, forget_calls
from gfxlds.analysis.ir.first_iteration import FirstIteration
from gfxlds.analysis.ir.loops import Loop, Loops
from gfxlds.analysis.ir.traversal import ops_in, ops_in_order, without_unreachable
from gfxlds.analysis.triton.events import LdsEvent, events_of
from gfxlds.analysis.triton.frames.buffers import ModuleBuffers, find_buffers
from gfxlds.analysis.triton.frames.captures import worker_warps
from gfxlds.analysis.triton.frames.placement import PlacedFrame, recorded_frames
from gfxlds.analysis.triton.pricing import PricedOp
from gfxlds.dialects import tt, ttg
from gfxlds.dialects.common import OpaqueOp, num_warps, target_of
from gfxlds.dialects.effects import effects_of

_Key = TypeVar("_Key")


class LdsKernel:
    """A module's target, buffers, loop weights and LDS events.

    Everything is worked out on first use, from the IR as it then stands, and kept.
    """

    def __init__(self, module: ModuleOp) -> None:
        self.module, self.target = module, target_of(module)
        self._loops = Loops()
        self.first = FirstIteration(self._loops)
        self._events: dict[Operation, list[LdsEvent]] = {}
        self._calls: dict[Operation, int] = {}

    @cached_property
    def ops(self) -> list[Operation]:
        """Outer ones first. Those that allocation has found unreachable are left out."""
        return without_unreachable(ops_in(self.module))

    @cached_property
    def lds_ops(self) -> list[Operation]:
        """Those that declare effects, in program order."""
        reachable = set(self.ops)
        return [op for op in self.all_lds_ops if op in reachable]

    @cached_property
    def all_lds_ops(self) -> list[Operation]:
        """With the unreachable ones, which are still there when Triton counts for its waits."""
        return [op for op in ops_in_order(self.module) if effects_of(type(op))]

    @property
    def events(self) -> list[LdsEvent]:
        """In program order."""
        return [event for op in self.lds_ops for event in self.events_of(op)]

    def events_of(self, op: Operation) -> list[LdsEvent]:
        if op not in self._events:
            self._events[op] = events_of(op, self.target, self.first)
        return self._events[op]

    def forget_ops(self) -> None:
        """For a pass that adds, erases or hides some ops, and leaves the others as they are."""
        forget_calls(self.module)
        for name in ("ops", "lds_ops", "all_lds_ops"):
            vars(self).pop(name, None)

    @cached_property
    def priced(self) -> dict[Operation, PricedOp]:
        """The ops that have modelled cycles, in program order. Selection must have run."""
        events = ((op, [e for e in self.events_of(op) if e.costs]) for op in self.lds_ops)
        return {op: PricedOp(op, priced) for op, priced in events if priced}

    @cached_property
    def buffers(self) -> ModuleBuffers:
        """Allocations and scratch, with their lifetimes."""
        return find_buffers(self.module)

    @cached_property
    def frames(self) -> list[PlacedFrame]:
        """The buffers of each function, where `allocate-lds` put them. Callees come first."""
        offsets.lds_bytes_of(self.module)  # raises unless it has run
        return recorded_frames(self.buffers.frames)

    @cached_property
    def unknown_users(self) -> list[Operation]:
        """The ops that may use LDS in ways that no event describes."""
        return [op for op in self.ops if _is_unknown_user(op)]

    @cached_property
    def warps(self) -> int:
        """In a workgroup, with the workers of a `warp_specialize`."""
        total = self.module.attributes.get("ttg.total-num-warps")
        if isinstance(total, IntegerAttr):
            return total.value.data
        forks = (op for op in self.ops if isinstance(op, ttg.WarpSpecializeOp))
        return num_warps(self.module) + max(map(worker_warps, forks), default=0)

    @property
    def executes_barriers(self) -> bool:
        """LLVM removes the barrier instructions of a workgroup that has only one warp."""
        return self.warps > 1

    def own_loop_of(self, op: Operation) -> Loop | None:
        """The innermost around it, within its function."""
        return self._loops.around(op)

    def loop_of(self, op: Operation) -> Loop | None:
        """Its own; or, in a function that one op calls, that of the call."""
        if loop := self.own_loop_of(op):
            return loop
        calls = calls_to(function) if (function := enclosing_function(op)) else ()
        return self.loop_of(calls[0]) if len(calls) == 1 else None

    def executions(self, op: Operation) -> int:
        """How often the op runs in one program, with a guess for each unknown trip count."""
        function, loop = enclosing_function(op), self.own_loop_of(op)
        if function is not None and function not in self._calls:
            self._calls[function] = sum(map(self.executions, calls_to(function))) or 1
        return (self._calls[function] if function else 1) * (loop.weight if loop else 1)

    def weighted_cycles(self, op: Operation, cycles: Sequence[int]) -> int:
        """The objective: an op's mean over its locations, each time that it runs."""
        return self.executions(op) * sum(cycles) // len(cycles) if cycles else 0


def hottest(loops: Mapping[_Key, tuple[int, int]]) -> _Key | None:
    """Given each loop's depth and cycles: the innermost that has any; of several, the dearest."""
    return max((key for key in loops if loops[key][1]), key=loops.__getitem__, default=None)


def _is_unknown_user(op: Operation) -> bool:
    if type(op) is tt.CallOp:
        return callee_of(op).regions[0].first_block is None
    return type(op) is OpaqueOp and op.may_use_lds
