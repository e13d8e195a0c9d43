"""A finite summary of a `Schedule`'s state, from which the schedule can be resumed.

A schedule's counters grow without end, but only their order matters. A snapshot forgets the
accesses that every warp knows to have finished, and renumbers the others from 1. It keeps only the
parity of an mbarrier's phase. So two schedules with equal snapshots meet the same faults on the
same further steps, and a loop has only finitely many snapshots.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.ir import Operation

from gfxlds.analysis.races.happens_before.clocks import Channel, Clock, Cohort, InFlight, Issued
from gfxlds.analysis.races.happens_before.faults import Moment
from gfxlds.analysis.races.happens_before.mbarriers import Mbarrier, PassedWait
from gfxlds.analysis.races.happens_before.schedule import Schedule, Subsets, needs_steps
from gfxlds.analysis.races.happens_before.trace import (
    Fork,
    Init,
    Join,
    MemoryAccess,
    Queue,
    Step,
    WarpTrace,
)
from gfxlds.layout.footprint import Footprint

_KEPT_PHASES = 2
"""A warp that has missed this many phases of an mbarrier may hang, however many more it missed."""
_MAX_CLUSTER_ARRIVALS = 4

_CohortName = tuple[int, int]
_SavedClock = frozenset[tuple[int, int]]
"""A clock whose keys are indices into the snapshot's channels, followed by its mbarriers."""


@dataclass(frozen=True)
class Detail:
    """What snapshots must keep, which depends on the steps that a kernel has."""

    instructions: int
    """The highest count of any wait. Copies that are older than this are not told apart."""
    commits: int
    consumed: Collection[Operation]
    """The LDS loads that have `Consume` steps."""
    footprints: Collection[Footprint] | None = None
    """If given, other accesses are forgotten, and races with them are missed."""
    _representatives: dict[object, MemoryAccess] = field(default_factory=dict, init=False)

    def representative(self, access: MemoryAccess) -> MemoryAccess:
        """Return one access for all that differ only in their op, so that more snapshots match."""
        return self._representatives.setdefault(
            (access.footprint, access.mode, access.queue), access
        )


class _SavedGroup(NamedTuple):
    warps: int
    steps: tuple[Step, ...]
    """The steps that some of its warps have yet to take."""
    is_cut: bool
    needs_steps: bool


class _SavedCohort(NamedTuple):
    at: int
    is_active: bool
    known: _SavedClock
    loads: frozenset[tuple[Operation, int]]
    parities: frozenset[tuple[Operation | None, int]]
    cluster_arrivals: int


class _SavedChannel(NamedTuple):
    cohort: _CohortName
    queue: Queue
    issued: int
    finished: int
    accesses: tuple[tuple[MemoryAccess, int, int], ...]
    """Each access with its number, and its index in `_SavedGroup.steps` or else -1."""
    in_flight: tuple[InFlight, ...]


class _SavedMbarrier(NamedTuple):
    init: Init
    ended: int
    pending: int
    clocks: tuple[_SavedClock, ...]
    waits: frozenset[tuple[_CohortName, _SavedClock]]


class Snapshot(NamedTuple):
    groups: tuple[_SavedGroup, ...]
    cohorts: tuple[_SavedCohort, ...] = ()
    channels: tuple[_SavedChannel, ...] = ()
    mbarriers: tuple[_SavedMbarrier, ...] = ()

    @staticmethod
    def at_start(warps: int) -> Snapshot:
        return Snapshot((_SavedGroup(warps, (), True, True),))


class ResumedSchedule(Schedule):
    """A schedule that starts from a snapshot, and is given its steps a few at a time."""

    def __init__(self, snapshot: Snapshot, subsets: Subsets) -> None:
        super().__init__(subsets)
        for number, group in enumerate(snapshot.groups):
            self.start(number, WarpTrace(group.warps, list(group.steps), group.is_cut), {})
        self.channels += map(self._restore_channel, snapshot.channels)
        mbarriers = [Mbarrier(saved.init) for saved in snapshot.mbarriers]
        self._keys = [*self.channels, *mbarriers]
        running = (cohort for group in self.groups for cohort in group)
        for cohort, saved in zip(running, snapshot.cohorts):
            cohort.at, cohort.is_active = saved.at, saved.is_active
            cohort.known = self._clock(saved.known)
            cohort.last_ds_access, cohort.parities = dict(saved.loads), dict(saved.parities)
            cohort.cluster_arrivals = saved.cluster_arrivals
        for mbarrier, saved in zip(mbarriers, snapshot.mbarriers):
            self._restore_mbarrier(mbarrier, saved)

    def take(self, group: int, steps: Iterable[Step], is_last: bool) -> None:
        """Add steps to a group's trace, and run all the warps as far as they can go."""
        trace = self.groups[group][0].trace
        trace.steps += steps
        trace.is_cut = not is_last
        self.run()

    def start_workers(self, fork: Fork, known: Clock) -> None:
        for group, worker in enumerate(fork.workers, 1):
            self.start(group, WarpTrace(worker.warps, is_cut=True), known)

    def _clock(self, saved: _SavedClock) -> Clock:
        return {self._keys[index]: number for index, number in saved}

    def _cohort(self, name: _CohortName) -> Cohort:
        if name not in self.cohorts:  # a worker's, between two regions
            self.cohorts[name] = Cohort(WarpTrace(0), name[1])
        return self.cohorts[name]

    def _restore_channel(self, saved: _SavedChannel) -> Channel:
        cohort = self._cohort(saved.cohort)
        channel = cohort.channels[saved.queue] = Channel(cohort, saved.queue)
        channel.issued, channel.finished = saved.issued, saved.finished
        channel.in_flight += saved.in_flight
        for access, number, at in saved.accesses:
            channel.remember(Issued(access, number, cohort.trace, at))
        return channel

    def _restore_mbarrier(self, mbarrier: Mbarrier, saved: _SavedMbarrier) -> None:
        self.mbarriers[saved.init.address] = mbarrier
        mbarrier.ended, mbarrier.pending = saved.ended, saved.pending
        mbarrier.clock, mbarrier.guarantee, now, last, earlier = map(self._clock, saved.clocks)
        mbarrier.arrivals = now, last, earlier
        for name, poll in saved.waits:
            cohort = self._cohort(name)
            # Taking an older wait for one of the last phase can only add doubt.
            mbarrier.waits[cohort] = PassedWait(
                Moment(cohort.trace, -1), saved.ended, self._clock(poll)
            )


def snapshot_of(schedule: Schedule, detail: Detail) -> Snapshot:
    return _Saver(schedule, detail).snapshot()


class _Saver:
    def __init__(self, schedule: Schedule, detail: Detail) -> None:
        self._schedule = schedule
        self._detail = detail
        self._names = {cohort: name for name, cohort in schedule.cohorts.items()}
        self._starts = {group[0].trace: min(c.at for c in group) for group in schedule.groups}
        """For each trace, the index of the first step that some warps have yet to take."""
        self._mbarriers = [schedule.mbarriers[address] for address in sorted(schedule.mbarriers)]
        self._accesses: dict[Channel, list[Issued]] = {}
        self._numbers: dict[object, list[int]] = {}
        """For each channel that is kept, the numbers in it that still matter, in order."""
        observers = _observers(schedule.groups)
        for channel in sorted(schedule.channels, key=lambda c: (self._names[c.cohort], c.queue)):
            self._select(channel, min(cohort.known.get(channel, 0) for cohort in observers))
        self._indices = {key: n for n, key in enumerate([*self._numbers, *self._mbarriers])}

    def _select(self, channel: Channel, known_to_all: int) -> None:
        """Choose what to keep of a channel, of whose first `known_to_all` accesses all know."""
        watched = self._detail.footprints
        accesses = [
            issued
            for table in (channel.reads, channel.writes)
            for issued in table.values()
            if (issued.number > known_to_all or self._index_in_steps(issued) >= 0)
            and (watched is None or issued.access.footprint in watched)
        ]
        numbers = {issued.number for issued in accesses}
        for mbarrier in self._mbarriers:
            marks = (*mbarrier.arrivals, *(wait.poll for wait in mbarrier.waits.values()))
            numbers.update(n for clock in marks if (n := clock.get(channel, 0)) > known_to_all)
        if numbers:
            self._accesses[channel], self._numbers[channel] = accesses, sorted(numbers)

    def _index_in_steps(self, issued: Issued) -> int:
        return max(issued.at - self._starts.get(issued.trace, issued.at + 1), -1)

    def snapshot(self) -> Snapshot:
        groups = self._schedule.groups
        return Snapshot(
            tuple(map(self._group, groups)),
            tuple(self._cohort(cohort) for group in groups for cohort in group),
            tuple(map(self._channel, self._accesses)),
            tuple(map(self._mbarrier, self._mbarriers)),
        )

    def _renumbered(self, key: object, number: int) -> int:
        if isinstance(key, Mbarrier):
            behind = min(key.ended - number, _KEPT_PHASES)
            return _KEPT_PHASES + key.ended % 2 - behind
        return bisect_right(self._numbers.get(key, ()), number)

    def _clock(self, clock: Clock, has_phases: bool = True) -> _SavedClock:
        pairs = (
            (index, self._renumbered(key, clock.get(key, 0)))
            for key, index in self._indices.items()
            if has_phases or key in clock
        )
        return frozenset(pair for pair in pairs if pair[1])

    def _group(self, group: list[Cohort]) -> _SavedGroup:
        trace = group[0].trace
        steps = tuple(trace.steps[self._starts[trace] :])
        return _SavedGroup(trace.warps, steps, trace.is_cut, needs_steps(group))

    def _cohort(self, cohort: Cohort) -> _SavedCohort:
        loads: list[tuple[Operation, int]] = []
        if self._detail.consumed and (channel := cohort.channels.get(Queue.DS)):
            for op, number in cohort.last_ds_access.items():
                if number > channel.finished and op in self._detail.consumed:
                    loads.append((op, self._renumbered(channel, number)))
        return _SavedCohort(
            cohort.at - self._starts[cohort.trace],
            cohort.is_active,
            self._clock(cohort.known),
            frozenset(loads),
            frozenset(cohort.parities.items()),
            min(cohort.cluster_arrivals, _MAX_CLUSTER_ARRIVALS),
        )

    def _channel(self, channel: Channel) -> _SavedChannel:
        detail = self._detail
        new_numbers = {old: new for new, old in enumerate(self._numbers[channel], 1)}
        accesses = (
            (detail.representative(one.access), new_numbers[one.number], self._index_in_steps(one))
            for one in self._accesses[channel]
        )
        # The totals restart at 0, so a copy's are minus the counts that have come after it.
        in_flight = (
            InFlight(
                new_numbers[copy.number],
                max(copy.instructions - channel.instructions, -detail.instructions),
                max(copy.commits - channel.commits, -detail.commits - 1),
            )
            for copy in channel.in_flight
            if copy.number in new_numbers
        )
        return _SavedChannel(
            self._names[channel.cohort],
            channel.queue,
            len(new_numbers),
            self._renumbered(channel, channel.finished),
            tuple(accesses),
            tuple(in_flight),
        )

    def _mbarrier(self, mbarrier: Mbarrier) -> _SavedMbarrier:
        clocks = [self._clock(mbarrier.clock), self._clock(mbarrier.guarantee)]
        clocks += (self._clock(arrivals, has_phases=False) for arrivals in mbarrier.arrivals)
        waits = (
            (self._names[cohort], self._clock(wait.poll, has_phases=False))
            for cohort, wait in mbarrier.waits.items()
        )
        ended = self._renumbered(mbarrier, mbarrier.ended)
        return _SavedMbarrier(
            mbarrier.init, ended, mbarrier.pending, tuple(clocks), frozenset(waits)
        )


def _observers(groups: Sequence[Sequence[Cohort]]) -> list[Cohort]:
    """Return the cohorts whose clocks decide what can be forgotten.

    Warps that only wait for the end of a `warp_specialize` learn there all that the others know.
    """
    cohorts = [cohort for group in groups for cohort in group]
    is_busy = (type(c.step) is not Join and (c.step or c.trace.is_cut) for c in cohorts)
    return [cohort for cohort, busy in zip(cohorts, is_busy) if busy] or cohorts
