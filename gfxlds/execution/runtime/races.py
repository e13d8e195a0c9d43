"""Judges a program's trace by the happens-before model, whatever order its warps ran in."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import cast

import numpy as np
from xdsl.ir import Operation, SSAValue

from gfxlds.analysis.ir.aliases import allocations
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.races.happens_before.ownership import misplaced
from gfxlds.analysis.races.happens_before.schedule import play
from gfxlds.analysis.races.happens_before.steps import StepMaker, consumers
from gfxlds.analysis.races.happens_before.trace import Mode, Queue, Strand, Touch
from gfxlds.analysis.races.happens_before.witness import describe, identity, moments_of
from gfxlds.analysis.races.limits import arrays_of, copy_stores
from gfxlds.execution.runtime.tracing import GlobalUse, StepTable
from gfxlds.execution.simulator.dtypes import Array
from gfxlds.execution.simulator.global_memory import GlobalAccess
from gfxlds.layout.footprint import Footprint
from gfxlds.passes.lowering.context import Lowered
from gfxlds.support.diagnostics import Diagnostic

_MOST_REMEMBERED = 64


class RaceDetector:
    def __init__(self, kernel: LdsKernel) -> None:
        """The kernel has its barriers, and has yet to be lowered."""
        maker, events = StepMaker(kernel), kernel.events
        self.sources: dict[Operation, Operation] = {}
        self.consumers = consumers(kernel)
        self.copied_arrays = {each for op in copy_stores(kernel) for each in arrays_of(op)}
        buffers: dict[Operation, tuple[Operation, ...]] = {}
        for event in (each for each in events if each.memdesc):
            buffers[event.op] = buffers.get(event.op, ()) + allocations(
                cast(SSAValue, event.memdesc)
            )
        skippable = {op for op, count in maker.counts.asynchronous.items() if not count}
        self.table = StepTable(self.sources, buffers, skippable, cache(maker.fixed))
        for event in (each for each in events if each.kind in ("wait", "commit")):
            self.table.fixed(event.op, 0)  # its count is worked out from ops that lowering erases
        self._passed: set[object] = set()

    def note(self, lowered: Lowered) -> None:
        for source, ops in lowered.ops_of.items():
            self.sources |= dict.fromkeys(ops, source)
            if source in self.consumers:
                self.consumers[ops[0]] = self.consumers.pop(source)

    def judge(
        self, trace: Strand, uses: Sequence[GlobalUse]
    ) -> tuple[Operation, Diagnostic] | None:
        """The first fault, and the op to blame."""
        _mark_overlaps(uses)
        if (key := trace.key) in self._passed:
            return None
        faults = [*misplaced(trace), *play(trace).faults]
        if faults:
            alike = [each for each in faults if identity(each) == identity(faults[0])]
            return moments_of(faults[0])[0].step.op, describe(alike, trace)
        if len(self._passed) == _MOST_REMEMBERED:
            self._passed.clear()
        self._passed.add(key)
        return None


def _mark_overlaps(uses: Sequence[GlobalUse]) -> None:
    """Give each pair that shares global bytes a byte of its own, for the model to compare."""
    marks: dict[tuple[Strand, int], tuple[int, GlobalAccess]] = {}
    for number, pair in enumerate(dict.fromkeys(_overlapping(uses))):
        for use in map(uses.__getitem__, pair):
            before, _ = marks.get((use.strand, use.at), (0, None))
            marks[use.strand, use.at] = before | 1 << number, use.access
    for (strand, at), (bits, access) in marks.items():
        footprint = Footprint(0, bits.bit_length(), partial(list, [bits] * strand.warps))
        mode, stand_in = Mode.WRITE if access.is_store else Mode.READ, cast(Touch, strand.steps[at])
        strand.steps[at] = replace(stand_in, mode=mode, footprint=footprint, array=access.array)


def _overlapping(uses: Sequence[GlobalUse]) -> Iterator[tuple[int, int]]:
    """Each use, with the last copy before it and the first after it that store to its bytes."""
    for array in {each.access.array for each in uses}:
        numbered = [(n, each) for n, each in enumerate(uses) if each.access.array == array]
        if len({(each.strand, each.at) for _, each in numbered}) < 2:
            continue
        unit = min(each.access.width_bytes for _, each in numbered)
        cells = {n: _cells(each.access, unit) for n, each in numbered}
        first, last = min(map(np.min, cells.values())), max(map(np.max, cells.values()))
        for order in (numbered, numbered[::-1]):
            writers = np.zeros(last - first + 1, np.int32)
            for number, use in order:
                for other in (np.unique(writers[cells[number] - first]) - 1).tolist():
                    if other >= 0 and uses[other][:2] != use[:2]:
                        yield min(other, number), max(other, number)
                if (
                    use.access.is_store
                    and cast(Touch, use.strand.steps[use.at]).queue is not Queue.GLOBAL
                ):
                    writers[cells[number] - first] = number + 1


def _cells(access: GlobalAccess, unit_bytes: int) -> Array:
    within = np.arange(access.width_bytes // unit_bytes)
    return (access.offsets[:, None] // unit_bytes + within).ravel()
