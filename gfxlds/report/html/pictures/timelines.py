"""The data for the timeline pictures, which show executions traced by the race check.

A timeline has a column for each copy, access, wait and barrier. An access is drawn in the rows of
the ring slots that it touches. Any other step is drawn in the row of the warps that execute it.
The page shows one race at a time, beside a card with its diagnostic and its fix.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from xdsl.ir import Operation

from gfxlds.analysis.findings.checks import KernelChecks, KernelFacts
from gfxlds.analysis.races.calls import is_from_jit
from gfxlds.analysis.races.findings import SyncFinding
from gfxlds.analysis.races.happens_before.faults import Moment, OrderingFault, Race
from gfxlds.analysis.races.happens_before.schedule import History, play
from gfxlds.analysis.races.happens_before.trace import BarrierStep, Step
from gfxlds.analysis.races.happens_before.witness import moments_of
from gfxlds.analysis.races.replay import Run
from gfxlds.dialects.common import source_of
from gfxlds.report.findings import HAZARDS
from gfxlds.report.html.outline import Outline, Passage
from gfxlds.report.html.pictures.common import BufferNames, JsonObject, Links, RecordPool, line_of
from gfxlds.report.html.pictures.early_steps import EarlyStep, early_step
from gfxlds.report.html.pictures.step_labels import StepLabel, StepLabeller
from gfxlds.report.html.pictures.warp_rows import Turn, WarpRow, turns_in_order, warp_rows
from gfxlds.report.records import ReportData
from gfxlds.report.terminal.page import Span
from gfxlds.report.terminal.quoting import add_source_line
from gfxlds.report.terminal.wording import FAIR, GOOD, add_diagnostic
from gfxlds.support.escapes import one_line
from gfxlds.support.structs import replace

MAX_EVENTS = 400
"""The number of columns that a timeline shows from the start of a traced execution."""
_MAX_WORK = 2_000_000
_CONTEXT = 24
"""The number of events that a timeline also shows on each side of a race."""


class RaceCard(NamedTuple):
    """The text beside the timeline of one race."""

    line: int
    title: str
    passage: Passage


class Timelines(NamedTuple):
    """The JSON data of all timelines, or None if there is none, and a card for each race."""

    data: JsonObject | None
    cards: Sequence[RaceCard]


class _Event(NamedTuple):
    """One step of a timeline."""

    turns: list[Turn]
    """One turn, or several consecutive barriers of the same op."""
    label: StepLabel


def timelines_of(report: ReportData, links: Links) -> Timelines:
    """Return a report's timelines, and add the links to them to `links`.

    The run of each witness gets a timeline. If there is no fault, an ordinary run gets one.
    """
    kernel = report.analysed.kernel
    check = KernelChecks(kernel, KernelFacts(assume=report.assumptions)).synchronisation
    findings_by_run: dict[Run, list[SyncFinding]] = {}
    for finding in check.findings:
        if finding.run and finding.fault:
            findings_by_run.setdefault(finding.run, []).append(finding)
    names = BufferNames(kernel)
    pool = RecordPool()
    runs: list[JsonObject] = []
    cards: list[RaceCard] = []
    for run in findings_by_run or check.examples:
        timeline = _Timeline(run, findings_by_run.get(run, ()), names)
        if timeline.rows or timeline.findings:
            runs.append(timeline.data(pool))
            cards += timeline.cards(report)
    # The menu has an entry for each race, or else for each run. A line keeps its first link.
    for entry, race in enumerate(race for run in runs for race in run["races"]):
        links.add(race["line"], "timeline", "race", {"run": entry, "event": race["events"][0]})
    entry = 0
    for run in runs:
        for index, event in enumerate(run["events"]):
            line = pool.records[event["step"]]["line"]
            links.add(line, "timeline", "step", {"run": entry, "event": index})
        entry += max(len(run["races"]), 1)
    race_lines = {found.line for found in report.diagnostics if found.code in HAZARDS}
    data = {
        "runs": runs,
        "pool": pool.records,
        "unchecked": [gap.line for gap in report.unchecked],
        "undrawn": sorted(race_lines - {card.line for card in cards}),
    }
    return Timelines(data if runs else None, cards)


class _Timeline:
    """The events to draw for one run, which has the faults of `findings`."""

    def __init__(self, run: Run, findings: Sequence[SyncFinding], names: BufferNames) -> None:
        self._run = run
        self.findings = [(finding, finding.fault) for finding in findings if finding.fault]
        self._history = history = History()
        self._outcome = play(run.trace, max_faults=_MAX_WORK, max_work=_MAX_WORK, history=history)
        self._warp_rows = warp_rows(run.trace)
        self._early = [early_step(fault, history) for _, fault in self.findings]
        faults = {moment: fault for _, fault in self.findings for moment in moments_of(fault)}
        fixed_ops = {op for finding in findings for op in finding.fixed_ops}
        # A wait that never ends is among the faults, but not in the history.
        turns = turns_in_order([*(history.order | faults)], self._warp_rows)
        all_events = _make_events(turns, faults, StepLabeller(run.trace, names, fixed_ops))
        marked = {*faults, *(early.moment for early in self._early if early)}
        self._indices = _indices_to_show(all_events, marked)
        self._left_out = len(all_events) - len(self._indices)
        self._events = [all_events[index] for index in self._indices]
        self._columns: dict[Moment, dict[WarpRow, int]] = {}
        for column, event in enumerate(self._events):
            for turn in event.turns:
                self._columns.setdefault(turn.moment, {})[turn.row] = column
        self.rows = sorted({row for event in self._events for row in event.label.rows})

    def data(self, pool: RecordPool) -> JsonObject:
        all_rows = (row for rows in self._warp_rows.values() for row in rows)
        groups = list(dict.fromkeys((row.name, row.is_behind) for row in all_rows))
        is_cut = any(trace.is_cut for trace in self._warp_rows)
        return {
            "arguments": one_line(str(self._run.witness)),
            "groups": [{"name": name, "is_behind": is_behind} for name, is_behind in groups],
            "rows": [
                {"buffer": row.buffer, "slot": row.slot if row.is_ring else None}
                for row in self.rows
            ],
            "events": [self._event_data(at, groups, pool) for at in range(len(self._events))],
            "left_out": self._left_out,
            "is_cut": is_cut or not self._outcome.is_complete,
            "races": [
                self._race_data(finding, fault, early)
                for (finding, fault), early in zip(self.findings, self._early)
            ],
        }

    def cards(self, report: ReportData) -> list[RaceCard]:
        pairs = zip(self.findings, self._early)
        return [_race_card(report, finding, early) for (finding, _), early in pairs]

    def _event_data(
        self, column: int, groups: Sequence[tuple[str, bool]], pool: RecordPool
    ) -> JsonObject:
        turns, label = self._events[column]
        moment, row, meets_previous = turns[0]
        iterations = moment.trace.iterations_at(moment.at)
        skipped = self._indices[column] - self._indices[column - 1] - 1 if column else 0
        data: JsonObject = {
            "step": pool.intern({"line": label.line, "kind": label.kind, "text": label.text}),
            "group": groups.index((row.name, row.is_behind)),
            "rows": [self.rows.index(slot) for slot in label.rows],
            "loops": pool.intern([(line_of(loop), iteration) for loop, iteration in iterations]),
            "count": len(turns),
            "skipped": skipped,
        }
        if meets_previous and not skipped:
            data["meets_previous"] = True
        if end := self._history.ends.get(moment):
            data |= {"end": self._column_of(end, row.warps), "end_line": line_of(end.step.op)}
        return data

    def _race_data(
        self, finding: SyncFinding, fault: OrderingFault, early: EarlyStep | None
    ) -> JsonObject:
        diagnostic = finding.diagnostic
        warps = (0, 0)
        if isinstance(fault, Race):
            warps = fault.overlap.second_warp, fault.overlap.first_warp
        sides = zip(moments_of(fault), warps)
        fixed_ops = set(finding.fixed_ops)
        return {
            "line": diagnostic.line,
            "noun": HAZARDS[diagnostic.code],
            "message": one_line(diagnostic.message),
            "fix": diagnostic.fix and one_line(diagnostic.fix),
            "events": [self._column_of(moment, 1 << warp) for moment, warp in sides],
            "fixed": [
                column
                for column, event in enumerate(self._events)
                if _is_named(event.turns[0].moment.step, fixed_ops)
            ],
            "early": early and {"event": self._column_of(early.moment), "reason": early.reason},
        }

    def _column_of(self, moment: Moment, warps: int = 0) -> int | None:
        """Return a step's column, if it is shown. Of several, take the one of `warps`."""
        columns = self._columns.get(moment, {})
        own = (column for row, column in columns.items() if row.warps & warps)
        return next(own, next(iter(columns.values()), None))


def _is_named(step: Step, fixed_ops: set[Operation]) -> bool:
    """Return whether a fix names a step. The barriers that Triton adds to an op do not count."""
    is_added = type(step) is BarrierStep and step.cause != "written"
    return step.op in fixed_ops and not is_added


def _race_card(report: ReportData, finding: SyncFinding, early: EarlyStep | None) -> RaceCard:
    """Return a race's diagnostic, followed by the Python lines that its fix changes."""
    diagnostic = finding.diagnostic
    outline = Outline()
    add_diagnostic(outline, replace(diagnostic, severity="warning", fix=None), 0)
    if early:
        outline.paragraph(early.reason, label=Span("cause: ", FAIR))
    no_fix = "gfxlds has none that it could prove"
    outline.paragraph(diagnostic.fix or no_fix, label=Span("fix: ", GOOD))
    # In a `triton.jit` kernel, Triton wrote the waits, so no Python line has them.
    sources = (source_of(op) for op in finding.fixed_ops if not is_from_jit(op))
    for file, line in dict.fromkeys((source.file, source.line) for source in sources):
        add_source_line(outline, report.file, file, line, None, 0)
    title = f"{HAZARDS[diagnostic.code].capitalize()} on dump line {diagnostic.line}"
    return RaceCard(diagnostic.line, title, outline.sections[0].passages[0])


def _make_events(
    turns: Iterable[Turn], faults: Mapping[Moment, OrderingFault], labeller: StepLabeller
) -> list[_Event]:
    events: list[_Event] = []
    for turn in turns:
        label = labeller.label(turn.moment, faults.get(turn.moment))
        if label is None:
            continue
        if events and _repeats_barrier(turn, label, events[-1]):
            events[-1].turns.append(turn)
        else:
            events.append(_Event([turn], label))
    return events


def _repeats_barrier(turn: Turn, label: StepLabel, previous: _Event) -> bool:
    """Return whether a turn is the same barrier as `previous`, in the same loop iteration."""
    trace, at = turn.moment
    earlier = previous.turns[0]
    return (
        type(turn.moment.step) is BarrierStep
        and label == previous.label
        and turn.row == earlier.row
        and trace.iterations_at(at) == trace.iterations_at(earlier.moment.at)
    )


def _indices_to_show(events: Sequence[_Event], marked: set[Moment]) -> list[int]:
    """Return the indices of the events to draw: the first ones, and those near a marked step."""
    centres = [index for index, event in enumerate(events) if event.turns[0].moment in marked]
    near = {index + offset for index in centres for offset in range(-_CONTEXT, _CONTEXT + 1)}
    return [index for index in range(len(events)) if index < MAX_EVENTS or index in near]
