"""The words with which a timeline describes each step of a trace, and the rows it draws it in."""

from __future__ import annotations

from collections.abc import Container, Sequence
from functools import cache
from typing import NamedTuple

from xdsl.ir import Operation

from gfxlds.analysis.races.happens_before.faults import (
    Moment,
    OrderingFault,
    OutOfBounds,
    buffers_of,
    slot_at,
)
from gfxlds.analysis.races.happens_before.trace import (
    Arrive,
    BarrierStep,
    ClusterArrive,
    ClusterWait,
    Fork,
    Init,
    Join,
    MemoryAccess,
    Mode,
    Poll,
    Queue,
    Reserve,
    Step,
    Wait,
    WarpTrace,
)
from gfxlds.dialects.common import name_of
from gfxlds.dialects.effects import Mechanism, mechanism_of
from gfxlds.report.html.pictures.common import BufferNames, line_of
from gfxlds.report.html.pictures.warp_rows import warps_held_at
from gfxlds.support.escapes import one_line
from gfxlds.support.phrases import counted, numbered

_VERBS = {Mode.READ: "reads", Mode.WRITE: "writes", Mode.ATOMIC: "updates"}
_QUEUE_NAMES = {Queue.DS: "DS", Queue.TENSOR: "TDM"}
_BUFFER_MECHANISMS = (Mechanism.DS, Mechanism.PACKED, Mechanism.INDEXED, Mechanism.ASYNC)


class SlotRow(NamedTuple):
    """A row of a timeline, which stands for a buffer or for one slot of a ring."""

    line: int
    buffer: str
    slot: int = 0
    is_ring: bool = False

    def __str__(self) -> str:
        return f"slot {self.slot} of {self.buffer}" if self.is_ring else self.buffer


class StepLabel(NamedTuple):
    """The way in which a timeline shows one step of a trace."""

    line: int
    kind: str
    """The word in the step's box, such as "copy" or "wait". It also selects the colour."""
    text: str
    """A sentence that says what the step does."""
    rows: Sequence[SlotRow]
    """The rows of the buffers or ring slots that the step touches, in which it is drawn.

    If there are none, the step is drawn in the row of the warps that execute it.
    """


class StepLabeller:
    """Describes the steps of one trace in words, and assigns them to the timeline's rows.

    Allocations and initialisations are left out, unless a fix names them in `fixed_ops`.
    """

    def __init__(
        self, trace: WarpTrace, names: BufferNames, fixed_ops: Container[Operation]
    ) -> None:
        self._fixed_ops = fixed_ops
        self._buffers = buffers_of(trace)
        self._names = names
        self._cached_label = cache(self._make_label)

    def label(self, moment: Moment, fault: OrderingFault | None) -> StepLabel | None:
        """Return the label of the step at `moment`, or None if the timeline leaves it out."""
        barrier_text = _describe_barrier(moment) if type(moment.step) is BarrierStep else ""
        return self._cached_label(moment.step, fault, barrier_text)

    def _make_label(
        self, step: Step, fault: OrderingFault | None, barrier_text: str
    ) -> StepLabel | None:
        match step:
            case MemoryAccess():
                return self._label_access(step, fault)
            case BarrierStep():
                drain_note = "" if step.drains else ", and drains nothing"
                return _label(step, "barrier", barrier_text + drain_note)
            case Wait() if Queue.GLOBAL_STORE not in step.queues:
                queue = _QUEUE_NAMES.get(step.queues[0], "async")
                unit = "commit group" if step.in_groups else f"{queue} instruction"
                left = counted(step.outstanding, unit)
                return _label(step, "wait", f"lets each warp go on with at most {left} in flight")
            case Poll():
                mbarrier = self._mbarrier_name(step.address)
                return _label(step, "wait", f"waits for a phase of {mbarrier}")
            case Arrive():
                mbarrier = self._mbarrier_name(step.address)
                when = "" if step.queue is Queue.DS else " once the copy is finished"
                return _label(step, "arrive", f"arrives at {mbarrier}{when}")
            case ClusterArrive():
                return _label(step, "arrive", "arrives at the cluster's barrier")
            case ClusterWait():
                return _label(step, "wait", "waits at the cluster's barrier")
            case Fork():
                return _label(step, "fork", "starts the workers")
            case Join():
                return _label(step, "join", "waits for the workers to end")
            case Init() if step.op in self._fixed_ops:
                count = counted(step.count, "arrival")
                mbarrier = self._mbarrier_name(step.address)
                return _label(step, "init", f"makes each phase of {mbarrier} take {count}")
            case Reserve() if step.op in self._fixed_ops:
                return _label(step, "alloc", f"allocates {self._names.of(step.op)}")
            case _:
                return None

    def _label_access(self, access: MemoryAccess, fault: OrderingFault | None) -> StepLabel | None:
        if isinstance(fault, OutOfBounds):
            name = self._names.of(fault.allocation)
            row = SlotRow(line_of(fault.allocation), name, fault.slot or 0, fault.slot is not None)
            return _label(access, "stray", f"reaches outside {name}", [row])
        if access.footprint is None:
            if access.is_copy:
                return _label(access, "off", "moves nothing, but counts towards waits")
            return None
        rows = self._rows_of(access, access.footprint.start, access.footprint.end)
        if not rows:
            if fault is None:
                return None
            rows = [_row_outside_buffers(access)]
        if access.is_copy:
            kind = "copy"
        elif access.mode is Mode.READ:
            kind = "read"
        else:
            kind = "write"
        return _label(access, kind, f"{_VERBS[access.mode]} {' and '.join(map(str, rows))}", rows)

    def _rows_of(self, access: MemoryAccess, start: int, end: int) -> list[SlotRow]:
        """Return the rows of the slots that an access to the bytes `start` up to `end` touches."""
        if access.buffers:
            buffers = [self._buffers[op] for op in access.buffers if op in self._buffers]
        elif mechanism_of(access.op) in _BUFFER_MECHANISMS:  # each warp picks a slot of its own
            buffer = self._buffer_at(start)
            buffers = [buffer] if buffer else []
        else:
            buffers = []
        return [
            self._slot_row(buffer, slot)
            for buffer in buffers
            for slot in range(slot_at(buffer, start) or 0, (slot_at(buffer, end - 1) or 0) + 1)
        ]

    def _slot_row(self, buffer: Reserve, slot: int) -> SlotRow:
        is_ring = bool(buffer.slot_bytes)
        return SlotRow(line_of(buffer.op), self._names.of(buffer.op), slot, is_ring)

    def _buffer_at(self, address: int) -> Reserve | None:
        """Return the traced buffer that contains an LDS address, or None if there is none.

        If several buffers use the address, the last one in the trace is returned.
        """
        for buffer in reversed(self._buffers.values()):
            if any(address in span for span in buffer.spans):
                return buffer
        return None

    def _mbarrier_name(self, address: int) -> str:
        buffer = self._buffer_at(address)
        if buffer is None:
            return f"the mbarrier in byte {address:,}"
        return f"the mbarrier in {self._slot_row(buffer, slot_at(buffer, address) or 0)}"


def _label(step: Step, kind: str, action: str, rows: Sequence[SlotRow] = ()) -> StepLabel:
    line = line_of(step.op)
    return StepLabel(line, kind, f"The {one_line(name_of(step.op))} of line {line} {action}", rows)


def _describe_barrier(moment: Moment) -> str:
    """Return a phrase that says which warps wait at the barrier executed at `moment`."""
    if held := warps_held_at(moment):
        warps = [warp for warp in range(moment.trace.warps) if held >> warp & 1]
        return f"holds only {numbered('warp', warps)}, until the others reach a barrier"
    return "makes the warps meet"


def _row_outside_buffers(access: MemoryAccess) -> SlotRow:
    """Return the row for a racing access to an mbarrier or to an op's scratch."""
    if mechanism_of(access.op) in (Mechanism.MBARRIER, Mechanism.TDM):
        return SlotRow(0, "an mbarrier")
    line = line_of(access.op)
    return SlotRow(line, f"scratch {line}")
