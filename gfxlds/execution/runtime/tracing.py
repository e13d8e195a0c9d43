"""Writes down what a warp group does, at the addresses that it really used.

The instructions of one source op make one step. The simulation moves every byte at once, and it
is the happens-before model that says whether hardware could have done otherwise.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Generator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import Operation

from gfxlds.analysis.ir.offsets import is_dropped
from gfxlds.analysis.races.happens_before.steps import mbarrier_access
from gfxlds.analysis.races.happens_before.trace import (
    Arrive,
    Init,
    Iterations,
    Meet,
    Mode,
    Only,
    Poll,
    Queue,
    Step,
    Strand,
    Touch,
)
from gfxlds.dialects import amdg, ttg
from gfxlds.dialects.gfx1250 import direct, ds, lanes, tdm
from gfxlds.dialects.ttg.memory import WaitOp
from gfxlds.execution.simulator.global_memory import GlobalAccess, GlobalMemory
from gfxlds.execution.simulator.warps import Runs, Tracer
from gfxlds.layout.footprint import Footprint

_MOST_REMEMBERED = 1 << 14
_FIXED = (ttg.LocalAllocOp, WaitOp, ttg.AsyncCommitGroupOp)


class GlobalUse(NamedTuple):
    """An access to an array that copies write, and the step that stands for it."""

    strand: Strand
    at: int
    access: GlobalAccess


@dataclass
class StepTable:
    """Shared by the programs of a grid, so that those which do the same have equal traces."""

    sources: Mapping[Operation, Operation]
    """The source op of each lowered one."""
    buffers: Mapping[Operation, tuple[Operation, ...]]
    """The allocations that each source op may name."""
    skippable: Collection[Operation]
    """The copies that some warps may skip, so that no wait can count on them."""
    fixed: Callable[[Operation, int], list[Step]]
    """As `StepMaker.fixed`."""

    def __post_init__(self) -> None:
        self._touches: dict[object, Touch] = {}
        self.step: Callable[..., Any] = cache(lambda make, *fields: make(*fields))

    def touch(
        self, op: Operation, queue: Queue, mode: Mode, count: int, runs: Sequence[Runs]
    ) -> Touch:
        spelt = ((r.starts.tobytes(), r.width_bytes, r.on is None or r.on.tobytes()) for r in runs)
        if (key := (op, queue, mode, count, *spelt)) not in self._touches:
            if len(self._touches) == _MOST_REMEMBERED:
                self._touches.clear()
            footprint = None if is_dropped(op) else self._footprint(runs)
            self._touches[key] = Touch(op, queue, mode, footprint, count, self.buffers.get(op, ()))
        return self._touches[key]

    def _footprint(self, runs: Sequence[Runs]) -> Footprint | None:
        """That of the first workgroup: each has its own LDS, and they differ only in their data."""
        parts = [
            (
                r.starts[0],
                np.broadcast_to(True if r.on is None else r.on, r.starts.shape)[0],
                r.width_bytes,
            )
            for r in runs
        ]
        parts = [(starts, on, width) for starts, on, width in parts if on.any()]
        if not parts:
            return None
        start = min(int(starts[on].min()) for starts, on, _ in parts)
        end = max(int(starts[on].max()) + width for starts, on, width in parts)

        def by_warp() -> list[int]:
            flags = np.zeros((len(parts[0][0]), end - start), np.bool_)
            for starts, on, width in parts:
                flags[
                    np.nonzero(on)[0][:, None], (starts[on] - start)[:, None] + np.arange(width)
                ] = True
            rows = np.packbits(flags, axis=1, bitorder="little")
            return [int.from_bytes(row.tobytes(), "little") << start for row in rows]

        return Footprint(start, end, by_warp)


class TraceWriter(Tracer):
    def __init__(
        self, table: StepTable, warps: int, memory: GlobalMemory, uses: list[GlobalUse]
    ) -> None:
        self.table, self.strand, self.active = table, Strand(warps), (1 << warps) - 1
        self._memory, self._uses = memory, uses
        self._batch: tuple[Operation, Queue, Mode] | None = None
        self._members: set[Operation] = set()
        self._runs: list[Runs] = []
        self._global: list[GlobalAccess] = []

    def moves(self, op: Operation, *runs: Runs) -> None:
        batch = self.table.sources[op], *_kind_of(type(op))
        if batch != self._batch or op in self._members:
            self.flush()
        self._batch = batch
        self._members.add(op)
        self._runs += runs
        self._global += self._memory.take_log()

    def touch_global(self, op: Operation) -> None:
        """After an op that is no copy."""
        if accesses := self._memory.take_log():
            self.flush()
            self._stand_in(op, Queue.GLOBAL, accesses)

    def add(self, *steps: Step) -> None:
        self.flush()
        self.strand.steps += steps

    @contextmanager
    def among(self, op: Operation, warps: int) -> Generator[None]:
        """Only these warps take the steps that are added inside the block."""
        before, self.active = self.active, self.active & warps
        self.add(self.table.step(Only, op, self.active))
        yield
        self.active = before
        self.add(self.table.step(Only, op, before))

    def arrives(self, op: Operation, address: int, count: int, warps: int = -1) -> None:
        source, step, (queue, _) = self.table.sources[op], self.table.step, _kind_of(type(op))
        with self.among(op, warps):
            self.add(step(mbarrier_access, source, address, queue, "arrive", self.strand.warps))
            self.add(step(Arrive, source, address, count, queue))

    def polls(self, op: Operation, address: int, parity: int) -> None:
        source, step = self.table.sources[op], self.table.step
        self.add(step(mbarrier_access, source, address, Queue.DS, "poll", self.strand.warps))
        self.add(step(Poll, source, address, (parity, parity)))

    def passes(self, op: Operation, frame_bytes: int = 0) -> None:
        """Lowering waits after every DS access, where LLVM waits only for a use: that is moot."""
        source = self.table.sources[op]
        if isinstance(op, ds.BarrierOp):
            self.add(self.table.step(Meet, source))
        elif isinstance(source, _FIXED) and not isinstance(op, ds.DsWaitOp):
            self.add(*self.table.fixed(source, frame_bytes))

    def iterate(self, iterations: Iterations) -> None:
        self.flush()
        self.strand.iterations = iterations

    def flush(self) -> None:
        if self._batch is None:
            return
        (op, queue, mode), steps = self._batch, self.strand.steps
        count = len(self._members) * (queue is not Queue.DS and op not in self.table.skippable)
        steps.append(touch := self.table.touch(op, queue, mode, count, self._runs))
        if isinstance(op, amdg.InitBarrierOp) and touch.footprint:
            steps.append(self.table.step(Init, op, touch.footprint.start, op.count.value.data))
        self._stand_in(op, queue, self._global)
        self._batch, self._members, self._runs, self._global = None, set(), [], []

    def _stand_in(self, op: Operation, queue: Queue, accesses: Sequence[GlobalAccess]) -> None:
        """A step that touches nothing, until it is known what these overlap."""
        if accesses:
            self._uses += [
                GlobalUse(self.strand, len(self.strand.steps), each) for each in accesses
            ]
            self.strand.steps.append(self.table.step(Touch, op, queue, Mode.READ, None))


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
