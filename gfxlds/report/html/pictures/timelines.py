"""The data for the timeline pictures, which show executions traced by the race check.

A timeline has a column for each copy, access, wait and barrier. An access is drawn in the rows of
the ring slots that it touches. Any other step is drawn in the row of the warps that execute it.
"""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from gfxlds.analysis.findings.checks import KernelChecks, KernelFacts
from gfxlds.analysis.races.findings import SyncFinding
from gfxlds.analysis.races.happens_before.faults import (
    Moment,
    OrderingFault,
    OutOfBounds,
    buffers_of,
    slot_at,
)
from gfxlds.analysis.races.happens_before.schedule import History, play
from gfxlds.analysis.races.happens_before.trace import (
    Arrive,
    BarrierStep,
    ClusterArrive,
    ClusterWait,
    Fork,
    Join,
    MemoryAccess,
    Mode,
    Poll,
    Queue,
    Reserve,
    SetActiveWarps,
    Step,
    Wait,
    WarpTrace,
)
from gfxlds.analysis.races.happens_before.witness import moments_of
from gfxlds.analysis.races.replay import Run
from gfxlds.dialects.common import name_of
from gfxlds.dialects.effects import Mechanism, mechanism_of
from gfxlds.report.html.pictures.common import BufferNames, JsonObject, Links, RecordPool, line_of
from gfxlds.report.records import ReportData
from gfxlds.support.escapes import one_line
from gfxlds.support.phrases import counted, numbered

MAX_EVENTS = 400
"""The number of columns that a timeline shows from the start of a traced execution."""
_MAX_WORK = 2_000_000
_CONTEXT = 24
"""The number of events that a timeline also shows on each side of a race."""
_VERBS = {Mode.READ: "reads", Mode.WRITE: "writes", Mode.ATOMIC: "updates"}
_QUEUE_NAMES = {Queue.DS: "DS", Queue.TENSOR: "TDM"}
_BUFFER_MECHANISMS = (Mechanism.DS, Mechanism.PACKED, Mechanism.INDEXED, Mechanism.ASYNC)


class _SlotRow(NamedTuple):
    """A row of a timeline, which stands for a buffer or for one slot of a ring."""

    line: int
    buffer: str
    slot: int = 0
    is_ring: bool = False

    def __str__(self) -> str:
        return f"slot {self.slot} of {self.buffer}" if self.is_ring else self.buffer


class _StepLabel(NamedTuple):
    """The way in which a timeline shows one step of a trace."""

    line: int
    kind: str
    """The word in the step's box, such as "copy" or "wait". It also selects the colour."""
    text: str
    """A sentence that says what the step does."""
    rows: Sequence[_SlotRow]
    """The rows of the buffers or ring slots that the step touches, in which it is drawn.

    If there are none, the step is drawn in the row of the warps that execute it.
    """


class _TimelineEvent(NamedTuple):
    """One column of a timeline."""

    moments: list[Moment]
    """The steps that the column shows: one, or several consecutive barriers of the same op."""
    label: _StepLabel


def timeline_data(report: ReportData, links: Links) -> JsonObject | None:
    """Return the JSON data for drawing the timelines, or None if there is nothing to show.

    The run of each witness gets a timeline. If there is no fault, an ordinary run gets
    one. Links to the timelines are added to `links`.
    """
    kernel = report.analysed.kernel
    check = KernelChecks(kernel, KernelFacts(assume=report.assumptions)).synchronisation
    findings_by_run: dict[Run, list[SyncFinding]] = {}
    for finding in check.findings:
        if finding.run:
            findings_by_run.setdefault(finding.run, []).append(finding)
    names = BufferNames(kernel)
    pool = RecordPool()
    runs = [
        _run_data(run.trace, str(run.witness), findings_by_run.get(run, ()), names, pool)
        for run in findings_by_run or check.examples
    ]
    runs = [run for run in runs if run["rows"] or run["races"]]
    # Races are linked first, because a line keeps its first link.
    for number, run in enumerate(runs):
        for race in run["races"]:
            links.add(race["line"], "timeline", "race", {"run": number, "event": race["events"][0]})
    for number, run in enumerate(runs):
        for index, event in enumerate(run["events"]):
            line = pool.records[event["step"]]["line"]
            links.add(line, "timeline", "step", {"run": number, "event": index})
    unchecked = [gap.line for gap in report.unchecked]
    return {"runs": runs, "pool": pool.records, "unchecked": unchecked} if runs else None


def _run_data(
    trace: WarpTrace,
    arguments: str,
    findings: Sequence[SyncFinding],
    names: BufferNames,
    pool: RecordPool,
) -> JsonObject:
    """Replay one trace, and return its timeline with the races of `findings` marked."""
    history = History()
    outcome = play(trace, max_faults=_MAX_WORK, max_work=_MAX_WORK, history=history)
    diagnosed = [(finding.diagnostic, finding.fault) for finding in findings if finding.fault]
    faults = {moment: fault for _, fault in diagnosed for moment in moments_of(fault)}
    # A wait that never ends is among the faults, but not in the history.
    all_events = _make_events([*(history.order | faults)], faults, _StepLabeller(trace, names))
    shown_indices = _indices_to_show(all_events, faults)
    events = [all_events[index] for index in shown_indices]
    column_of = {moment: column for column, event in enumerate(events) for moment in event.moments}
    rows = sorted({row for event in events for row in event.label.rows})
    group_of = _warp_group_names(trace)
    groups = list(dict.fromkeys(group_of.values()))

    def event_data(column: int, event: _TimelineEvent) -> JsonObject:
        moment = event.moments[0]
        label = event.label
        iterations = moment.trace.iterations_at(moment.at)
        data = {
            "step": pool.intern({"line": label.line, "kind": label.kind, "text": label.text}),
            "group": groups.index(group_of[moment.trace]),
            "rows": [rows.index(row) for row in label.rows],
            "loops": pool.intern([(line_of(loop), iteration) for loop, iteration in iterations]),
            "count": len(event.moments),
            "skipped": shown_indices[column] - shown_indices[column - 1] - 1 if column else 0,
        }
        if end := history.ends.get(moment):
            data |= {"end": column_of.get(end), "end_line": line_of(end.step.op)}
        return data

    return {
        "arguments": one_line(arguments),
        "groups": groups,
        "rows": [{"buffer": row.buffer, "slot": row.slot if row.is_ring else None} for row in rows],
        "events": [event_data(column, event) for column, event in enumerate(events)],
        "left_out": len(all_events) - len(events),
        "is_cut": not outcome.is_complete or any(strand.is_cut for strand in group_of),
        "races": [
            {
                "line": diagnostic.line,
                "code": diagnostic.code,
                "message": one_line(diagnostic.message),
                "events": [column_of[moment] for moment in moments_of(fault)],
            }
            for diagnostic, fault in diagnosed
        ],
    }


def _make_events(
    order: Sequence[Moment], faults: Mapping[Moment, OrderingFault], labeller: _StepLabeller
) -> list[_TimelineEvent]:
    """Return a timeline's columns for the executed steps in `order`.

    The default warps and each set of worker warps are interleaved as in `order`. The steps of each
    set are sorted into program order, since `order` may differ from it when some warps lag behind.
    """
    remaining: dict[WarpTrace, list[Moment]] = {}  # the earliest step is last
    for moment in sorted(order, key=lambda moment: moment.at, reverse=True):
        remaining.setdefault(moment.trace, []).append(moment)
    events: list[_TimelineEvent] = []
    for strand, _ in order:
        moment = remaining[strand].pop()
        label = labeller.label(moment, faults.get(moment))
        if label is None:
            continue
        if events and _repeats_barrier(moment, label, events[-1]):
            events[-1].moments.append(moment)
        else:
            events.append(_TimelineEvent([moment], label))
    return events


def _repeats_barrier(moment: Moment, label: _StepLabel, previous: _TimelineEvent) -> bool:
    """Return whether a step is the same barrier as `previous`, in the same loop iteration."""
    strand = moment.trace
    earlier = previous.moments[0]
    return (
        type(moment.step) is BarrierStep
        and label == previous.label
        and strand is earlier.trace
        and strand.iterations_at(moment.at) == strand.iterations_at(earlier.at)
    )


def _indices_to_show(events: Sequence[_TimelineEvent], faults: Container[Moment]) -> list[int]:
    """Return the indices of the columns to draw: the first ones, and those near a race."""
    faulty = [index for index, event in enumerate(events) if event.moments[0] in faults]
    near_fault = {index + offset for index in faulty for offset in range(-_CONTEXT, _CONTEXT + 1)}
    return [index for index in range(len(events)) if index < MAX_EVENTS or index in near_fault]


def _warp_group_names(trace: WarpTrace) -> dict[WarpTrace, str]:
    workers = {
        worker: f"worker {number}"
        for step in trace.steps
        if type(step) is Fork
        for number, worker in enumerate(step.workers, 1)
    }
    return {trace: "default warps" if workers else "all warps"} | workers


class _StepLabeller:
    """Describes the steps of one trace in words, and assigns them to the timeline's rows."""

    def __init__(self, trace: WarpTrace, names: BufferNames) -> None:
        self._buffers = buffers_of(trace)
        self._names = names
        self._cached_label = cache(self._make_label)

    def label(self, moment: Moment, fault: OrderingFault | None) -> _StepLabel | None:
        """Return the label of the step at `moment`, or None if the timeline leaves it out."""
        barrier_text = _describe_barrier(moment) if type(moment.step) is BarrierStep else ""
        return self._cached_label(moment.step, fault, barrier_text)

    def _make_label(
        self, step: Step, fault: OrderingFault | None, barrier_text: str
    ) -> _StepLabel | None:
        match step:
            case MemoryAccess():
                return self._label_access(step, fault)
            case BarrierStep():
                drain_note = "" if step.drains else ", and drains nothing"
                return _label(step, "barrier", barrier_text + drain_note)
            case Wait() if Queue.GLOBAL_STORE not in step.queues:
                queue = _QUEUE_NAMES.get(step.queues[0], "async")
                left = counted(step.outstanding, f"{queue} instruction")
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
            case _:
                return None

    def _label_access(self, access: MemoryAccess, fault: OrderingFault | None) -> _StepLabel | None:
        if isinstance(fault, OutOfBounds):
            name = self._names.of(fault.allocation)
            row = _SlotRow(line_of(fault.allocation), name, fault.slot or 0, fault.slot is not None)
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

    def _rows_of(self, access: MemoryAccess, start: int, end: int) -> list[_SlotRow]:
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

    def _slot_row(self, buffer: Reserve, slot: int) -> _SlotRow:
        is_ring = bool(buffer.slot_bytes)
        return _SlotRow(line_of(buffer.op), self._names.of(buffer.op), slot, is_ring)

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


def _label(step: Step, kind: str, action: str, rows: Sequence[_SlotRow] = ()) -> _StepLabel:
    line = line_of(step.op)
    return _StepLabel(line, kind, f"The {one_line(name_of(step.op))} of line {line} {action}", rows)


def _describe_barrier(moment: Moment) -> str:
    """Return a phrase that says which warps wait at the barrier executed at `moment`.

    Only some warps wait if the trace narrows the mask of active warps just before the barrier, and
    widens it just after.
    """
    strand, index = moment
    neighbours = strand.steps[index - 1 : index + 2 : 2]
    masks = [step.warps for step in neighbours if type(step) is SetActiveWarps]
    if len(masks) == 2:
        before, after = masks
        if before != after and not before & ~after:
            warps = [warp for warp in range(strand.warps) if before >> warp & 1]
            return f"holds only {numbered('warp', warps)}, until the others reach a barrier"
    return "makes the warps meet"


def _row_outside_buffers(access: MemoryAccess) -> _SlotRow:
    """Return the row for a racing access to an mbarrier or to an op's scratch."""
    if mechanism_of(access.op) in (Mechanism.MBARRIER, Mechanism.TDM):
        return _SlotRow(0, "an mbarrier")
    line = line_of(access.op)
    return _SlotRow(line, f"scratch {line}")
