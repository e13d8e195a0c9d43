"""The analysis of a kernel that the passes, the report and the advice all share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property

from xdsl.dialects.builtin import IntegerAttr, ModuleOp
from xdsl.ir import Operation

from gfxlds.analysis.ir.call_graph import callee_of, calls_to, enclosing_function, forget_calls
from gfxlds.analysis.ir.control_flow import (
    ASSUMED_TRIPS,
    Loop,
    Loops,
    ops_in,
    ops_in_order,
    without_unreachable,
)
from gfxlds.analysis.ir.control_slice import ControlSlice
from gfxlds.analysis.ir.decisions import lds_bytes_of
from gfxlds.analysis.ir.frequencies import Frequencies, frequencies_of
from gfxlds.analysis.ir.scalars import Evaluator
from gfxlds.analysis.ir.warp_roles import launched_worker_warps
from gfxlds.analysis.triton.events import LdsEvent, events_of
from gfxlds.analysis.triton.frames.buffers import ModuleBuffers, find_buffers
from gfxlds.analysis.triton.frames.placement import PlacedFrame, recorded_frames
from gfxlds.analysis.triton.pricing import PricedOp
from gfxlds.dialects import tt
from gfxlds.dialects.common import OpaqueOp, num_warps, origin_of, target_of
from gfxlds.dialects.effects import effects_of
from gfxlds.support.launches import Launch
from gfxlds.support.settings import Settings


class LdsKernel:
    """A module's target, buffers, loops and uses of LDS.

    Each fact is computed on first use, from the IR as it then stands, and is cached.
    """

    def __init__(self, module: ModuleOp) -> None:
        self.module = module
        self.target = target_of(module)
        self.triton = origin_of(module).triton
        self.triton_lds_bytes: int | None = None
        """The total of LDS that Triton itself found for this IR, if it is known."""
        self.settings: Callable[[], Settings] = Settings
        """Reads the options and constexprs that were recorded with the kernel."""
        self._loops = Loops()
        self.evaluator = Evaluator(self._loops)
        self._events: dict[Operation, list[LdsEvent]] = {}
        self.launch: Launch | None = None
        """The launch that gives the trip counts, if one is known."""

    @cached_property
    def ops(self) -> list[Operation]:
        """The kernel's reachable ops, each before the ops nested in it."""
        return without_unreachable(ops_in(self.module))

    @cached_property
    def lds_ops(self) -> list[Operation]:
        """The reachable ops that declare effects on LDS, in program order."""
        reachable = set(self.ops)
        return [op for op in self.all_lds_ops if op in reachable]

    @cached_property
    def all_lds_ops(self) -> list[Operation]:
        """All ops with effects on LDS, even unreachable ones.

        Triton includes unreachable copies when it computes the count of a wait.
        """
        return [op for op in ops_in_order(self.module) if effects_of(type(op))]

    @property
    def events(self) -> list[LdsEvent]:
        """Every use of LDS, in program order."""
        return [event for op in self.lds_ops for event in self.events_of(op)]

    def events_of(self, op: Operation) -> list[LdsEvent]:
        if op not in self._events:
            self._events[op] = events_of(op, self.target, self.evaluator)
        return self._events[op]

    def forget_ops(self) -> None:
        """Discard the cached lists of ops, after a pass has added, erased or hidden some."""
        forget_calls(self.module)
        for name in ("ops", "lds_ops", "all_lds_ops", "_control", "frequencies"):
            vars(self).pop(name, None)

    @cached_property
    def priced(self) -> dict[Operation, PricedOp]:
        """The modelled cost of each op that has one, in program order.

        Instruction selection must have run.
        """
        priced: dict[Operation, PricedOp] = {}
        for op in self.lds_ops:
            if events := [event for event in self.events_of(op) if event.costs]:
                priced[op] = PricedOp(op, events)
        return priced

    @cached_property
    def buffers(self) -> ModuleBuffers:
        """The allocations and scratch buffers, with their lifetimes."""
        return find_buffers(self.module)

    @cached_property
    def frames(self) -> list[PlacedFrame]:
        """The buffers of each function, where `allocate-lds` put them. Callees come first."""
        lds_bytes_of(self.module)  # raises unless it has run
        return recorded_frames(self.buffers.frames)

    @property
    def required_lds_bytes(self) -> int:
        """The LDS that a launch needs: Triton's own total if it is known, or else ours."""
        ours = lds_bytes_of(self.module)
        return ours if self.triton_lds_bytes is None else self.triton_lds_bytes

    @property
    def triton_disagrees(self) -> bool:
        """Whether Triton's own total of LDS shows that our offsets are not Triton's."""
        return self.required_lds_bytes != lds_bytes_of(self.module)

    @cached_property
    def unknown_users(self) -> list[Operation]:
        """The unrecognised ops and calls to external functions that may use LDS."""
        return [op for op in self.ops if _is_unknown_user(op)]

    @cached_property
    def warps(self) -> int:
        """The number of warps in a workgroup, including the workers of `warp_specialize`."""
        total = self.module.attributes.get("ttg.total-num-warps")
        if isinstance(total, IntegerAttr):
            return total.value.data
        return num_warps(self.module) + launched_worker_warps(self.ops)

    @property
    def executes_barriers(self) -> bool:
        """Whether barriers become instructions. LLVM removes those of a one-warp workgroup."""
        return self.warps > 1

    def own_loop_of(self, op: Operation) -> Loop | None:
        """Return the innermost loop around `op`, within its function."""
        return self._loops.around(op)

    def loop_of(self, op: Operation) -> Loop | None:
        """Return the innermost loop around `op`, looking into the caller if need be.

        The caller is searched only if the op's function has exactly one call.
        """
        if loop := self.own_loop_of(op):
            return loop
        function = enclosing_function(op)
        calls = calls_to(function) if function else ()
        return self.loop_of(calls[0]) if len(calls) == 1 else None

    @cached_property
    def frequencies(self) -> Frequencies:
        """How often each block runs in one program of `launch`."""
        return self.frequencies_in(self.launch)

    def use_launch(self, launch: Launch) -> None:
        if launch != self.launch:
            self.launch = launch
            vars(self).pop("frequencies", None)

    def frequencies_in(self, launch: Launch | None) -> Frequencies:
        functions = [op for op in self.module.ops if isinstance(op, tt.FuncOp)]
        return frequencies_of(functions, self._control, self._loops, launch)

    @cached_property
    def _control(self) -> ControlSlice:
        return ControlSlice(self.ops)

    def executions(self, op: Operation) -> int:
        """Return how often `op` runs in one program, but at least once.

        Code that this launch skips still counts a little, since another launch may run it.
        """
        return max(round(self.frequencies.runs(op)), 1)

    def share(self, op: Operation) -> float:
        """Return how often `op` runs in one iteration of its loop, but at least now and then."""
        assert op.parent is not None
        return max(self.frequencies.share(op.parent, self.loop_of(op)), 1 / ASSUMED_TRIPS)

    def weighted_cycles(self, op: Operation, cycles: Sequence[int]) -> int:
        """Return an op's total cycles in one program: the mean of `cycles` times its run count.

        `cycles` has one entry for each buffer and ring slot that the op may access.
        """
        return self.executions(op) * sum(cycles) // len(cycles) if cycles else 0


def _is_unknown_user(op: Operation) -> bool:
    if type(op) is tt.CallOp:
        return callee_of(op).regions[0].first_block is None
    return type(op) is OpaqueOp and op.may_use_lds
