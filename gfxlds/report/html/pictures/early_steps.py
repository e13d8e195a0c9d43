"""Finds the use of an mbarrier that seems to order the two sides of a race, but does not."""

from __future__ import annotations

from typing import NamedTuple

from gfxlds.analysis.races.happens_before.faults import Moment, OrderingFault, Race
from gfxlds.analysis.races.happens_before.schedule import History
from gfxlds.analysis.races.happens_before.trace import Arrive, Poll, Queue
from gfxlds.report.html.pictures.common import line_of


class EarlyStep(NamedTuple):
    """An arrive that comes too early, or a wait that can end too early."""

    moment: Moment
    reason: str


def early_step(fault: OrderingFault, history: History) -> EarlyStep | None:
    """Return the step that lets the later access of a race start too early, if there is one."""
    if not isinstance(fault, Race):
        return None
    if release := fault.early_release:
        reason = (
            f"The wait of line {line_of(release.poll.step.op)} can end too early: its phase takes "
            f"{release.init.count} of the {release.arrivals} arrivals that may come."
        )
        return EarlyStep(release.poll, reason)
    trace, at = fault.earlier
    address = _awaited_mbarrier(fault)
    arrives = [
        Moment(trace, index)
        for index, step in enumerate(trace.steps)
        if type(step) is Arrive and step.address == address
    ]
    following = next((arrive for arrive in arrives if arrive.at > at), None)
    line = line_of(fault.earlier.step.op)
    if following and _leaves_in_flight(following, fault, history):
        end = history.ends.get(fault.earlier)
        what = f"before any wait for the copy of line {line}"
        if end:
            what = f"before line {line_of(end.step.op)} has waited for the copy of line {line}"
        return _early_arrive(following, what)
    in_iteration = [a for a in arrives if trace.iterations_at(a.at) == trace.iterations_at(at)]
    if in_iteration and in_iteration[-1].at < at and _precedes(in_iteration[-1], fault, history):
        return _early_arrive(in_iteration[-1], f"before the access of line {line}")
    return None


def _early_arrive(arrive: Moment, when: str) -> EarlyStep:
    line = line_of(arrive.step.op)
    return EarlyStep(arrive, f"The arrive of line {line} comes too early, {when}.")


def _awaited_mbarrier(race: Race) -> int | None:
    """Return the address of the last mbarrier by which the later access waits for the earlier."""
    signalled = {step.address for step in race.earlier.trace.steps if type(step) is Arrive}
    before = reversed(race.later.trace.steps[: race.later.at])
    awaited = (step.address for step in before if type(step) is Poll)
    return next((address for address in awaited if address in signalled), None)


def _leaves_in_flight(arrive: Moment, race: Race, history: History) -> bool:
    """Return whether an arrive takes effect at once, while the race's copy is still in flight."""
    step, end = arrive.step, history.ends.get(race.earlier)
    is_immediate = type(step) is Arrive and step.queue is Queue.DS
    is_in_flight = end is None or (end.trace is arrive.trace and end.at > arrive.at)
    is_copy = race.earlier.access.is_copy
    return is_copy and is_immediate and is_in_flight and _precedes(arrive, race, history)


def _precedes(arrive: Moment, race: Race, history: History) -> bool:
    return next((step for step in history.order if step in (arrive, race.later)), None) == arrive
