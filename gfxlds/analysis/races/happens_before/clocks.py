"""Vector clocks, which record the accesses that warps know to have finished, and mbarriers."""

from __future__ import annotations

from bisect import bisect_right
from functools import reduce
from typing import NamedTuple

from xdsl.ir import Operation

from gfxlds.analysis.races.happens_before.faults import EarlyRelease, Moment
from gfxlds.analysis.races.happens_before.trace import (
    Init,
    MemoryAccess,
    Mode,
    Queue,
    SetActiveWarps,
    Step,
    WarpTrace,
)

_MAX_EXAMINED_ARRIVALS = 128

Clock = dict[object, int]
"""A vector clock, which records what a warp knows to have finished.

It maps each `Channel` (one group of warps' in-order queue of accesses) to the number of accesses
that all those warps have finished. It maps each `Mbarrier` to the number of phases that have ended.
"""


def merge_into(clock: Clock, other: Clock) -> None:
    for key, count in other.items():
        if count > clock.get(key, 0):
            clock[key] = count


class Channel:
    """The accesses that one group of warps (a `Cohort`) issues to one in-order queue.

    They are numbered from 1.
    """

    def __init__(self, cohort: Cohort, queue: Queue) -> None:
        self.cohort, self.queue = cohort, queue
        self.issued = self.finished = 0
        self._instructions = [0]  # the running total of instructions after each access
        self._groups: list[int] = []  # the last access of each commit group
        self.reads: dict[MemoryAccess, tuple[int, WarpTrace, int]] = {}
        self.writes: dict[MemoryAccess, tuple[int, WarpTrace, int]] = {}
        """The latest execution of each write or atomic in this queue, oldest first.

        Each value is (the access's sequence number in the queue, its trace, its index in that
        trace).
        """

    def issue(self, access: MemoryAccess) -> None:
        self.issued += 1
        self._instructions.append(self._instructions[-1] + access.instructions)
        if access.footprint:
            table = self.reads if access.mode is Mode.READ else self.writes
            table.pop(access, None)
            table[access] = self.issued, self.cohort.trace, self.cohort.at
        if self.queue is Queue.GLOBAL:
            self.finished = self.issued

    def commit(self) -> None:
        self._groups.append(self.issued)

    def wait_for_groups(self, outstanding: int) -> None:
        if len(self._groups) > outstanding:
            self.finished = max(self.finished, self._groups[-1 - outstanding])

    def wait(self, outstanding: int) -> None:
        last = bisect_right(self._instructions, self._instructions[-1] - outstanding) - 1
        self.finished = max(self.finished, last)


class Cohort:
    """The warps of a trace that take exactly the same steps, and their shared vector clock.

    They do not run in lockstep: a warp learns that the others' accesses have finished only by
    synchronising.
    """

    def __init__(self, trace: WarpTrace, warps: int) -> None:
        self.trace, self.warps = trace, warps
        self.at = 0
        self.is_active = True
        self.channels: dict[Queue, Channel] = {}
        self.known: Clock = {}
        self.last_ds_access: dict[Operation, int] = {}
        self.parities: dict[Operation | None, int] = {None: 0}
        """The parity that each mbarrier arrive op last returned."""
        self.cluster_arrivals = 0
        self.early_release: EarlyRelease | None = None

    @property
    def moment(self) -> Moment:
        return Moment(self.trace, self.at)

    @property
    def step(self) -> Step | None:
        """The next step of the trace for these warps to execute, or None at its end."""
        return self.trace.steps[self.at] if self.at < len(self.trace.steps) else None

    def drain_ds(self) -> None:
        if channel := self.channels.get(Queue.DS):
            channel.finished = channel.issued

    def combined_clock(self) -> Clock:
        """Return the vector clock that a warp has after synchronising with all of these warps."""
        return self.known | {
            channel: channel.finished
            for channel in self.channels.values()
            if channel.finished > self.known.get(channel, 0)
        }


def cohort_masks(trace: WarpTrace) -> list[int]:
    """Split a trace's warps into groups that take the same steps, and return their bit masks."""
    masks = [(1 << trace.warps) - 1]
    for active in {step.warps for step in trace.steps if type(step) is SetActiveWarps}:
        masks = [part for mask in masks for part in (mask & active, mask & ~active) if part]
    return sorted(masks)


class _Arrival(NamedTuple):
    """The arrival of a group of warps at an mbarrier.

    `channel` is the in-order queue of those warps' accesses. Each warp arrives once the access at
    position `number` in that queue has finished.
    """

    channel: Channel
    number: int
    per_warp: int
    known: Clock
    """The vector clock of the accesses that every arriving warp knew to have finished."""
    clock: Clock
    """The vector clock that a warp gains by synchronising with all the arriving warps."""

    @property
    def total(self) -> int:
        return self.per_warp * self.channel.cohort.warps.bit_count()

    def is_in(self, clock: Clock) -> bool:
        return clock.get(self.channel, 0) >= self.number

    def precedes(self, channel: Channel) -> bool:
        """Return whether this mbarrier arrival happens before `channel`'s next access.

        A channel is the in-order queue of the accesses of one group of warps.
        """
        cohort = channel.cohort
        is_alone = cohort.warps.bit_count() == 1
        return self.is_in(cohort.known) or (is_alone and channel is self.channel)


class Mbarrier:
    """The arrivals at one mbarrier, and what a wait on it guarantees.

    The model releases a wait as late as possible, when no warp can go on otherwise. On hardware,
    the wait may return as soon as its phase ends. So it is ordered only after the arrivals without
    which the phase could not end.
    """

    def __init__(self, init: Init) -> None:
        self.init = init
        self.total = 0
        self._arrivals: list[_Arrival] = []
        self._first_unknown: dict[Cohort, int] = {}
        self._last_wait: dict[Cohort, tuple[Moment, int, list[_Arrival]]] = {}
        """A map from each group of warps to its latest wait on this mbarrier.

        Each value holds the wait, the phase that it awaited, and the arrivals that it is ordered
        after.
        """

    @property
    def phases_ended(self) -> int:
        return self.total // self.init.count

    def phases_known(self, cohort: Cohort) -> int:
        """Return how many of the mbarrier's phases the warps of `cohort` know to have ended."""
        known = self.total - sum(arrival.total for arrival in self._unknown_to(cohort))
        return max(cohort.known.get(self, 0), known // self.init.count)

    def arrive(self, channel: Channel, count: int) -> dict[Moment, EarlyRelease]:
        """Record an arrival, and return the past waits that it could have released too soon.

        With other timing, this arrival could have ended their phase in place of an intended
        arrival. `channel` is the arriving warps' in-order queue of accesses, and each warp counts
        as `count` arrivals.
        """
        cohort = channel.cohort
        clock = cohort.combined_clock() | {channel: channel.issued}
        arrival = _Arrival(channel, channel.issued, count, cohort.known.copy(), clock)
        self._arrivals.append(arrival)
        self.total += arrival.total
        return {
            poll: EarlyRelease(poll, self.init, self.init.count + arrival.total)
            for poll, phase, required in self._last_wait.values()
            if cohort.known.get(self, 0) < phase
            and not all(earlier.precedes(channel) for earlier in required)
        }

    def release(self, cohort: Cohort, parity: int, early: EarlyRelease | None) -> None:
        """End the wait of the warps `cohort` on this mbarrier, and update their clock.

        Their vector clock gains what the wait guarantees to have finished. If `early` is set, the
        wait could have returned too soon, so it orders no accesses.
        """
        phase = self.phases_known(cohort)
        if phase % 2 == parity:
            phase += 1
            unknown = self._unknown_to(cohort)
            surplus = self.total - phase * self.init.count
            required = [] if early else _required_arrivals(unknown, surplus)
            if len(required) < len(unknown):
                arrivals = self.init.count + surplus
                cohort.early_release = early or EarlyRelease(cohort.moment, self.init, arrivals)
            if not required and not early:  # some warp has arrived, but it may be any
                merge_into(cohort.known, reduce(_intersect, (arrival.known for arrival in unknown)))
            for arrival in required:
                merge_into(cohort.known, arrival.clock)
            self._last_wait[cohort] = cohort.moment, phase, required
        cohort.known[self] = phase

    def _unknown_to(self, cohort: Cohort) -> list[_Arrival]:
        first = self._first_unknown.get(cohort, 0)
        while first < len(self._arrivals) and self._arrivals[first].is_in(cohort.known):
            first += 1
        self._first_unknown[cohort] = first
        return [arrival for arrival in self._arrivals[first:] if not arrival.is_in(cohort.known)]


def _required_arrivals(arrivals: list[_Arrival], surplus: int) -> list[_Arrival]:
    """Return the arrivals without which an mbarrier's phase cannot end.

    The phase has `surplus` more arrivals than it needs. An arrival is required if delaying one of
    its warps would hold back more than `surplus` arrivals, counting the later ones that depend on
    it.
    """
    if not surplus:
        return arrivals
    required: list[_Arrival] = []
    for index, arrival in enumerate(arrivals[:_MAX_EXAMINED_ARRIVALS]):
        held_back = arrival.per_warp
        for later in arrivals[index + 1 :]:
            if arrival.is_in(later.clock):
                held_back += later.total if arrival.is_in(later.known) else later.per_warp
        if held_back > surplus:
            required.append(arrival)
    return required


def _intersect(one: Clock, other: Clock) -> Clock:
    return {key: min(count, other[key]) for key, count in one.items() if key in other}
