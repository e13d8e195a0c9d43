"""How a timeline shows one step of a trace: its kind, its rows, and what it does in words."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from gfxlds.analysis.races.happens_before.faults import Moment, OrderingFault, Stray
from gfxlds.analysis.races.happens_before.ownership import reserves, slot_at
from gfxlds.analysis.races.happens_before.trace import (
    Arrive,
    ClusterArrive,
    ClusterWait,
    Fork,
    Join,
    Meet,
    Mode,
    Only,
    Poll,
    Queue,
    Reserve,
    Step,
    Strand,
    Touch,
    Wait,
)
from gfxlds.dialects.common import name_of, position_of
from gfxlds.dialects.effects import Mechanism, mechanism_of
from gfxlds.report.html.pictures.common import BufferNames, Data
from gfxlds.support.escapes import one_line
from gfxlds.support.phrases import counted, numbered

_VERBS = {Mode.READ: "reads", Mode.WRITE: "writes", Mode.ATOMIC: "updates"}
_QUEUES = {Queue.DS: "DS", Queue.TENSOR: "TDM"}
_IN_BUFFERS = (Mechanism.DS, Mechanism.PACKED, Mechanism.INDEXED, Mechanism.ASYNC)


class Row(NamedTuple):
    line: int
    buffer: str
    slot: int = 0
    is_ring: bool = False

    def __str__(self) -> str:
        return f"slot {self.slot} of {self.buffer}" if self.is_ring else self.buffer


class StepReader:
    def __init__(self, trace: Strand, names: BufferNames) -> None:
        self._buffers, self._names = reserves(trace), names
        self._read = cache(self._describe)

    def read(
        self, moment: Moment, fault: OrderingFault | None
    ) -> tuple[Data, Sequence[Row]] | None:
        """None for one that is left out. With no rows, it is in that of its warps."""
        step = moment.step
        return self._read(step, fault, _meeting(moment) if type(step) is Meet else "")

    def _describe(
        self, step: Step, fault: OrderingFault | None, meeting: str
    ) -> tuple[Data, Sequence[Row]] | None:
        rows: list[Row] = []
        if type(step) is Meet:
            found = "barrier", meeting + ", and drains nothing" * (not step.drains)
        elif type(step) is not Touch:
            found = self._ordering(step)
        elif isinstance(fault, Stray):
            line, name = position_of(fault.allocation).line, self._names.of(fault.allocation)
            rows = [Row(line, name, fault.slot or 0, fault.slot is not None)]
            found = "stray", f"reaches outside {name}"
        elif step.footprint is None:
            found = ("off", "moves nothing, but counts towards waits") if step.is_copy else None
        else:
            rows = self._rows(step) or [_elsewhere(step)] * bool(fault)
            kind = "copy" if step.is_copy else "read" if step.mode is Mode.READ else "write"
            what = f"{_VERBS[step.mode]} {' and '.join(map(str, rows))}"
            found = (kind, what) if rows else None
        if found is None:
            return None
        line = position_of(step.op).line
        subject = f"The {one_line(name_of(step.op))} of line {line}"
        return {"line": line, "kind": found[0], "text": f"{subject} {found[1]}"}, rows

    def _rows(self, access: Touch) -> list[Row]:
        assert access.footprint is not None
        start, end = access.footprint.start, access.footprint.end
        if access.buffers:
            homes = [self._buffers[op] for op in access.buffers if op in self._buffers]
        else:  # where each warp picks a slot of its own
            homes = self._holding(start) if mechanism_of(access.op) in _IN_BUFFERS else []
        return [
            self._row(home, slot)
            for home in homes
            for slot in range(slot_at(home, start) or 0, (slot_at(home, end - 1) or 0) + 1)
        ]

    def _row(self, buffer: Reserve, slot: int) -> Row:
        line = position_of(buffer.op).line
        return Row(line, self._names.of(buffer.op), slot, bool(buffer.slot_bytes))

    def _holding(self, byte: int) -> list[Reserve]:
        found = [each for each in self._buffers.values() if any(byte in s for s in each.spans)]
        return found[-1:]

    def _mbarrier(self, address: int) -> str:
        homes = (self._row(each, slot_at(each, address) or 0) for each in self._holding(address))
        return f"the mbarrier in {next(homes, f'byte {address:,}')}"

    def _ordering(self, step: Step) -> tuple[str, str] | None:
        match step:
            case Wait():
                left = counted(
                    step.outstanding, f"{_QUEUES.get(step.queues[0], 'async')} instruction"
                )
                return "wait", f"lets each warp go on with at most {left} in flight"
            case Poll():
                return "wait", f"waits for a phase of {self._mbarrier(step.address)}"
            case Arrive():
                when = " once the copy is finished" * (step.queue is not Queue.DS)
                return "arrive", f"arrives at {self._mbarrier(step.address)}{when}"
            case ClusterArrive():
                return "arrive", "arrives at the cluster's barrier"
            case ClusterWait():
                return "wait", "waits at the cluster's barrier"
            case Fork():
                return "fork", "starts the workers"
            case Join():
                return "join", "waits for the workers to end"
            case _:
                return None


def _meeting(moment: Moment) -> str:
    """A barrier that is not for all the warps stands between two changes of their mask."""
    strand, at = moment
    around = strand.steps[at - 1 : at + 2 : 2]
    masks = [each.warps for each in around if type(each) is Only]
    if len(masks) < 2 or masks[0] == masks[1] or masks[0] & ~masks[1]:
        return "makes the warps meet"
    warps = [warp for warp in range(strand.warps) if masks[0] >> warp & 1]
    return f"holds only {numbered('warp', warps)}, until the others reach a barrier"


def _elsewhere(access: Touch) -> Row:
    """The row of a racing access that is to no buffer."""
    line = position_of(access.op).line
    is_mbarrier = mechanism_of(access.op) in (Mechanism.MBARRIER, Mechanism.TDM)
    return Row(0, "an mbarrier") if is_mbarrier else Row(line, f"scratch {line}")
