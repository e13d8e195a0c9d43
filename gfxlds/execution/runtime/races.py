"""Records a trace of a run's LDS accesses and synchronisation, and checks it for races.

The instructions lowered from one TTGIR op become one step of the trace, with the addresses that
they really used. The simulator completes every access immediately, so it cannot show a race itself.
A happens-before analysis of the trace finds the accesses that hardware could reorder, whatever
order the warps were simulated in.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Generator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from msgspec import Struct
from xdsl.ir import Operation

from gfxlds.analysis.ir.decisions import is_dropped
from gfxlds.analysis.ir.global_accesses import is_plain_store
from gfxlds.analysis.ir.memdesc import allocations
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.races.happens_before.faults import misplaced_accesses
from gfxlds.analysis.races.happens_before.schedule import play
from gfxlds.analysis.races.happens_before.steps import StepMaker, consumers, mbarrier_access
from gfxlds.analysis.races.happens_before.trace import (
    Arrive,
    Init,
    Iterations,
    MemoryAccess,
    Mode,
    Poll,
    Queue,
    SetActiveWarps,
    Step,
    WarpTrace,
)
from gfxlds.analysis.races.happens_before.witness import describe, moments_of
from gfxlds.analysis.triton.copies import is_branched_round
from gfxlds.dialects import amdg, ttg
from gfxlds.dialects.gfx1250 import direct, ds, lanes, tdm
from gfxlds.dialects.ttg.memory import WaitOp
from gfxlds.execution.runtime.global_races import GlobalRaces, GlobalUse
from gfxlds.execution.simulator.global_memory import GlobalMemory, LoggedAccess
from gfxlds.execution.simulator.machine import ByteRuns, TraceSink
from gfxlds.layout.footprint import Footprint
from gfxlds.passes.lowering.context import Lowered
from gfxlds.support.diagnostics import Diagnostic
from gfxlds.support.structs import replace

_MAX_CACHED_STEPS = 1 << 14
_FIXED = (ttg.LocalAllocOp, WaitOp, ttg.AsyncCommitGroupOp)


class StepTable(Struct, dict=True):
    """A cache of the steps (accesses, waits, barriers) that make up the race check's traces.

    All programs of a grid share it, so programs that behave alike get equal traces.
    """

    sources: Mapping[Operation, Operation]
    """The TTGIR op that each instruction was lowered from."""
    buffers: Mapping[Operation, tuple[Operation, ...]]
    """The allocations that the memdescs of each TTGIR op may refer to."""
    skippable: Collection[Operation]
    """The asynchronous copies that some warps may not issue.

    When the race check works out which instructions a wait covers, it does not count these copies
    as outstanding.
    """
    branched: Collection[Operation]
    """The asynchronous copies that skip each instruction whose lanes are all masked."""
    fixed: Callable[[Operation, int], list[Step]]
    """A function (op, frame address) -> the trace steps of a wait, barrier or allocation.

    It serves any op whose steps do not depend on the values of its operands.
    """
    barrier: Callable[[Operation], list[Step]]
    """A function that returns the trace steps of a barrier that an op was lowered to."""

    def __post_init__(self) -> None:
        self._touches: dict[object, MemoryAccess] = {}
        self.step: Callable[..., Any] = cache(lambda make, *fields: make(*fields))
        self.passing = cache(self._passing)

    def _passing(self, op: Operation, frame_bytes: int) -> Sequence[Step]:
        """Return the trace steps of an instruction that is a barrier, a wait or an allocation.

        Waits for DS instructions have none. Our lowering emits one after every access, but LLVM
        emits one only before a result is used, so the race check must not rely on them.
        """
        source = self.sources[op]
        if isinstance(op, ds.BarrierOp):
            return self.barrier(source)
        is_fixed = isinstance(source, _FIXED) and not isinstance(op, ds.DsWaitOp)
        return self.fixed(source, frame_bytes) if is_fixed else ()

    def touch(
        self, op: Operation, queue: Queue, mode: Mode, count: int, runs: Sequence[ByteRuns]
    ) -> MemoryAccess:
        addresses = (
            (r.starts.tobytes(), r.width_bytes, r.on is None or r.on.tobytes()) for r in runs
        )
        if (key := (op, queue, mode, count, *addresses)) not in self._touches:
            if len(self._touches) == _MAX_CACHED_STEPS:
                self._touches.clear()
            footprint = None if is_dropped(op) else self._footprint(runs)
            self._touches[key] = MemoryAccess(
                op, queue, mode, footprint, count, self.buffers.get(op, ())
            )
        return self._touches[key]

    def _footprint(self, runs: Sequence[ByteRuns]) -> Footprint | None:
        """Return the LDS bytes that these accesses touch in the cluster's first workgroup.

        The other workgroups use the same addresses. Returns None if every lane is masked off.
        """
        parts = [
            (starts[0], np.broadcast_to(True if on is None else on, starts.shape)[0], width)
            for starts, width, on in runs
        ]
        parts = [(starts, on, width) for starts, on, width in parts if on.any()]
        if not parts:
            return None
        start = min(int(starts[on].min()) for starts, on, _ in parts)
        end = max(int(starts[on].max()) + width for starts, on, width in parts)

        def by_warp() -> list[int]:
            flags = np.zeros((len(parts[0][0]), end - start), np.bool_)
            for starts, on, width in parts:
                warps = np.nonzero(on)[0][:, None]
                flags[warps, (starts[on] - start)[:, None] + np.arange(width)] = True
            rows = np.packbits(flags, axis=1, bitorder="little")
            return [int.from_bytes(row.tobytes(), "little") << start for row in rows]

        return Footprint(start, end, by_warp)


class TraceWriter(TraceSink):
    """Records the accesses and synchronisation of one group of warps, for the race check.

    The instructions that were lowered from one TTGIR op are merged into one step of the trace.
    """

    def __init__(
        self, table: StepTable, warps: int, memory: GlobalMemory, uses: list[GlobalUse]
    ) -> None:
        self.table = table
        self.warp_trace = WarpTrace(warps)
        self.active = (1 << warps) - 1
        self._memory, self._uses = memory, uses
        self._batch: tuple[Operation, Queue, Mode] | None = None
        self._members: set[Operation] = set()
        self._runs: list[ByteRuns] = []
        self._global: list[LoggedAccess] = []

    def moves(self, op: Operation, *runs: ByteRuns) -> None:
        batch = self.table.sources[op], *_kind_of(type(op))
        if batch != self._batch or op in self._members:
            self.flush()
        self._batch = batch
        self._members.add(op)
        self._runs += runs
        self._global += self._memory.take_log()

    def touch_global(self, op: Operation) -> None:
        """Add to the trace the global memory accesses that `op`, which is not a copy, just made.

        Only accesses to the arrays that `GlobalRaces` watches are recorded.
        """
        if accesses := self._memory.take_log():
            self.flush()
            queue = Queue.GLOBAL_STORE if is_plain_store(op) else Queue.GLOBAL
            self._add_placeholder(op, queue, accesses)

    def add(self, *steps: Step) -> None:
        if self._batch:
            self.flush()
        self.warp_trace.steps += steps

    @contextmanager
    def among(self, op: Operation, warps: int) -> Generator[None]:
        """Return a context in which new trace steps apply only to the warps in the mask `warps`."""
        before, self.active = self.active, self.active & warps
        self.add(self.table.step(SetActiveWarps, op, self.active))
        yield
        self.active = before
        self.add(self.table.step(SetActiveWarps, op, before))

    def arrives(self, op: Operation, address: int, count: int, warps: int = -1) -> None:
        source, step = self.table.sources[op], self.table.step
        queue, _ = _kind_of(type(op))
        with self.among(op, warps):
            self.add(step(mbarrier_access, source, address, queue, "arrive", self.warp_trace.warps))
            self.add(step(Arrive, source, address, count, queue))

    def polls(self, op: Operation, address: int, parity: int) -> None:
        source, step = self.table.sources[op], self.table.step
        self.add(step(mbarrier_access, source, address, Queue.DS, "poll", self.warp_trace.warps))
        self.add(step(Poll, source, address, (parity, parity)))

    def passes(self, op: Operation, frame_bytes: int = 0) -> None:
        if steps := self.table.passing(op, frame_bytes):
            self.add(*steps)

    def iterate(self, iterations: Iterations) -> None:
        self.flush()
        self.warp_trace.iterations = iterations

    def flush(self) -> None:
        if self._batch is None:
            return
        op, queue, mode = self._batch
        is_counted = queue is not Queue.DS and op not in self.table.skippable
        issued = len(self._members)
        if op in self.table.branched:
            issued = sum(runs.on is None or bool(runs.on.any()) for runs in self._runs)
        touch = self.table.touch(op, queue, mode, issued if is_counted else 0, self._runs)
        steps = self.warp_trace.steps
        steps.append(touch)
        if isinstance(op, amdg.InitBarrierOp) and touch.footprint:
            steps.append(self.table.step(Init, op, touch.footprint.start, op.count.value.data))
        self._add_placeholder(op, queue, self._global)
        self._batch, self._members, self._runs, self._global = None, set(), [], []

    def _add_placeholder(
        self, op: Operation, queue: Queue, accesses: Sequence[LoggedAccess]
    ) -> None:
        """Add a trace step for global memory accesses, with no bytes in it yet.

        `GlobalRaces.mark` fills it in later, if it conflicts with another.
        """
        if accesses:
            self._uses += [
                GlobalUse(self.warp_trace, len(self.warp_trace.steps), access)
                for access in accesses
            ]
            self.warp_trace.steps.append(self.table.step(MemoryAccess, op, queue, Mode.READ, None))


@cache
def _kind_of(kind: type[Operation]) -> tuple[Queue, Mode]:
    if issubclass(kind, tdm.TensorOp):
        return Queue.TENSOR, Mode.WRITE if issubclass(kind, tdm.TensorLoadOp) else Mode.READ
    if issubclass(kind, lanes.AsyncStoreOp):
        return Queue.ASYNC_STORE, Mode.READ
    if issubclass(kind, lanes.AsyncOp | lanes.AsyncArriveOp | direct.DirectLoadOp):
        return Queue.ASYNC_LOAD, Mode.WRITE
    if issubclass(kind, ds.DsLoadOp):
        return Queue.DS, Mode.READ
    return Queue.DS, Mode.WRITE if issubclass(kind, ds.DsStoreOp) else Mode.ATOMIC


_MAX_PASSED_STEPS = 1 << 20
"""A bound on the total length of the traces that are remembered as free of races."""


class RaceDetector:
    """Checks each program of a run for races, from a trace of its accesses and barriers.

    Create it after barriers are inserted and before the kernel is lowered.
    """

    def __init__(self, kernel: LdsKernel) -> None:
        maker, events = StepMaker(kernel), kernel.events
        self.sources: dict[Operation, Operation] = {}
        self.consumers = consumers(kernel)
        self.global_races = GlobalRaces(kernel)
        buffers: dict[Operation, tuple[Operation, ...]] = {}
        for event in events:
            if event.memdesc:
                buffers[event.op] = buffers.get(event.op, ()) + allocations(event.memdesc)
        skippable = {op for op, count in maker.counts.asynchronous.items() if not count}
        branched = set(filter(is_branched_round, maker.counts.asynchronous))
        fixed, barrier = cache(maker.fixed), cache(maker.barrier)
        self.table = StepTable(self.sources, buffers, skippable, branched, fixed, barrier)
        for event in events:
            if event.kind in ("wait", "commit"):
                self.table.fixed(event.op, 0)  # cached now, as it reads ops that lowering erases
        self._passed: set[object] = set()
        self._passed_steps = 0

    def note_lowering(self, lowered: Lowered) -> None:
        for source, ops in lowered.ops_of.items():
            self.sources |= dict.fromkeys(ops, source)
            if source in self.consumers:
                self.consumers[ops[0]] = self.consumers.pop(source)

    def first_fault(
        self, trace: WarpTrace, uses: Sequence[GlobalUse]
    ) -> tuple[Operation, Diagnostic] | None:
        """Return the op and diagnostic of a trace's first synchronisation error, or None."""
        if race := self.global_races.mark(uses):
            return race.later.step.op, describe(race, trace)
        if (key := trace.key) in self._passed:
            return None
        faults = [*misplaced_accesses(trace), *play(trace).faults]
        if faults:
            diagnostic = describe(faults[0], trace)
            fix = diagnostic.fix or "`gfxlds verify` looks for a fix, and proves it"
            return moments_of(faults[0])[0].step.op, replace(diagnostic, fix=fix)
        if self._passed_steps > _MAX_PASSED_STEPS:
            self._passed.clear()
            self._passed_steps = 0
        self._passed_steps += sum(len(part.steps) for part in (trace, *trace.workers))
        self._passed.add(key)
        return None
