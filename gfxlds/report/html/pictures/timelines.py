"""The runs that the race check traced, as timelines of copies, accesses, waits and barriers."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple

from xdsl.ir import Operation

from gfxlds.analysis.findings.checks import KernelChecks
from gfxlds.analysis.races.check import BUDGET, SyncFinding
from gfxlds.analysis.races.happens_before.faults import Moment, OrderingFault
from gfxlds.analysis.races.happens_before.history import History
from gfxlds.analysis.races.happens_before.schedule import play
from gfxlds.analysis.races.happens_before.trace import Fork, Meet, Strand
from gfxlds.analysis.races.happens_before.witness import moments_of
from gfxlds.dialects.common import position_of
from gfxlds.report.html.links import Links
from gfxlds.report.html.pictures.common import BufferNames, Data, Pool
from gfxlds.report.html.pictures.steps import Row, StepReader
from gfxlds.report.records import ReportData
from gfxlds.support.escapes import one_line

MOST_EVENTS = 400
"""A longer run shows as many, and `_CONTEXT` more on each side of a race."""
_CONTEXT = 24


class _Event(NamedTuple):
    moments: list[Moment]
    """Several where one op's barriers follow each other."""
    step: Data
    rows: Sequence[Row]


def of_report(report: ReportData, links: Links) -> Data | None:
    """The runs that show a race; else, the one that shows the most of the kernel."""
    checked, pool = KernelChecks(report.analysed.kernel).synchronisation, Pool()
    witnesses: dict[tuple[Strand, str], list[SyncFinding]] = {}
    for each in checked.findings:
        witnesses.setdefault((each.trace, each.arguments), []).append(each)
    if checked.traces and not witnesses:
        trace = max(checked.traces, key=_coverage)
        witnesses[trace, checked.arguments[trace]] = []
    names = BufferNames(report.analysed.kernel)
    found = (_run(*witness, findings, names, pool) for witness, findings in witnesses.items())
    runs = [run for run in found if run["rows"] or run["races"]]
    # Races first, as a line's first link counts.
    for number, run in enumerate(runs):
        for race in run["races"]:
            links.add(race["line"], "timeline", "race", {"run": number, "event": race["events"][0]})
    for number, run in enumerate(runs):
        for index, event in enumerate(run["events"]):
            line = pool.records[event["step"]]["line"]
            links.add(line, "timeline", "step", {"run": number, "event": index})
    unchecked = [each.line for each in report.unchecked]
    return {"runs": runs, "pool": pool.records, "unchecked": unchecked} if runs else None


def _coverage(trace: Strand) -> tuple[int, int, int]:
    steps = [step for strand in (trace, *trace.workers) for step in strand.steps]
    return len({step.op for step in steps}), len(set(steps)), min(len(steps), MOST_EVENTS)


def _run(
    trace: Strand, arguments: str, findings: Sequence[SyncFinding], buffers: BufferNames, pool: Pool
) -> Data:
    history = History()
    outcome = play(trace, most_faults=BUDGET, most_work=BUDGET, history=history)
    marked = {moment: each.fault for each in findings for moment in moments_of(each.fault)}
    # A wait that never ends is not in the history.
    every = _events([*(history.order | marked)], marked, StepReader(trace, buffers))
    kept = _kept(every, marked)
    events = [every[index] for index in kept]
    numbers = {moment: number for number, each in enumerate(events) for moment in each.moments}
    rows = sorted({row for each in events for row in each.rows})
    groups = _groups(trace)
    names = list(dict.fromkeys(groups.values()))

    def data(number: int, event: _Event) -> Data:
        moment = event.moments[0]
        found = {
            "step": pool.number(event.step),
            "group": names.index(groups[moment.strand]),
            "rows": list(map(rows.index, event.rows)),
            "loops": pool.number(_iterations(moment)),
            "count": len(event.moments),
            "skipped": kept[number] - kept[number - 1] - 1 if number else 0,
        }
        if end := history.ends.get(moment):
            found |= {"end": numbers.get(end), "end_line": _line(end.step.op)}
        return found

    return {
        "arguments": one_line(arguments),
        "groups": names,
        "rows": [{"buffer": row.buffer, "slot": row.slot if row.is_ring else None} for row in rows],
        "events": [data(*each) for each in enumerate(events)],
        "left_out": len(every) - len(events),
        "is_cut": not outcome.is_complete or any(each.is_cut for each in groups),
        "races": [
            {
                "line": each.diagnostic.line,
                "code": each.diagnostic.code,
                "message": one_line(each.diagnostic.message),
                "events": [numbers[moment] for moment in moments_of(each.fault)],
            }
            for each in findings
        ],
    }


def _events(
    order: Sequence[Moment], marked: Mapping[Moment, OrderingFault], reader: StepReader
) -> list[_Event]:
    """Each group's steps are put in program order, which warps that run behind would disturb."""
    pending: dict[Strand, list[int]] = {}
    for strand, at in sorted(order, key=lambda each: -each.at):
        pending.setdefault(strand, []).append(at)
    found: list[_Event] = []
    for moment in (Moment(strand, pending[strand].pop()) for strand, _ in order):
        if shown := reader.read(moment, marked.get(moment)):
            event = _Event([moment], *shown)
            if found and _repeats_barrier(event, found[-1]):
                found[-1].moments.append(moment)
            else:
                found.append(event)
    return found


def _repeats_barrier(event: _Event, last: _Event) -> bool:
    now, before = event.moments[0], last.moments[0]
    is_alike = type(now.step) is Meet and event.step == last.step
    turns = now.strand.iterations_at
    return is_alike and now.strand is before.strand and turns(now.at) == turns(before.at)


def _kept(events: Sequence[_Event], marked: Container[Moment]) -> list[int]:
    races = [index for index, each in enumerate(events) if each.moments[0] in marked]
    near = {index + offset for index in races for offset in range(-_CONTEXT, _CONTEXT + 1)}
    return [index for index in range(len(events)) if index < MOST_EVENTS or index in near]


def _groups(trace: Strand) -> dict[Strand, str]:
    forks = (step for step in trace.steps if type(step) is Fork)
    workers = {each: f"worker {n}" for fork in forks for n, each in enumerate(fork.workers, 1)}
    return {trace: "default warps" if workers else "all warps"} | workers


def _iterations(moment: Moment) -> list[tuple[int, int]]:
    return [(_line(loop), turn) for loop, turn in moment.strand.iterations_at(moment.at)]


def _line(op: Operation) -> int:
    return position_of(op).line
