"""A finite summary of a `Schedule`'s state, from which the schedule can be resumed.

A schedule's counters grow without end, but only their order matters. A snapshot forgets the
accesses that every warp knows to have finished. It renumbers the others from 1, giving one number
to those that no clock or wait can tell apart. Of an mbarrier's phases it keeps only the last. So a
loop has finitely many snapshots, and a resumed schedule meets every fault that the original would.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate, pairwise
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
"""A clock whose keys are indices into the snapshot's channels, followed by its mbarriers.

An mbarrier's value is `_KEPT_PHASES` less the phases that the clock has missed.
"""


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
    _representatives: dict[object, tuple[int, MemoryAccess]] = field(
        default_factory=dict, init=False
    )

    def representative(self, access: MemoryAccess) -> tuple[int, MemoryAccess]:
        """Return a sort key and one access for all that differ only in their op."""
        key = access.footprint, access.mode, access.queue
        return self._representatives.setdefault(key, (len(self._representatives), access))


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
    accesses: tuple[tuple[int, int, tuple[int, MemoryAccess]], ...]
    """Each access, after its number and its index in `_SavedGroup.steps` or else -1."""
    in_flight: tuple[InFlight, ...]


class _SavedMbarrier(NamedTuple):
    init: Init
    parity: int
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
        self._bases = [0] * len(self.channels) + [saved.parity for saved in snapshot.mbarriers]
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
        return {self._keys[index]: self._bases[index] + number for index, number in saved}

    def _cohort(self, name: _CohortName) -> Cohort:
        if name not in self.cohorts:  # a worker's, between two regions
            self.cohorts[name] = Cohort(WarpTrace(0), name[1])
        return self.cohorts[name]

    def _restore_channel(self, saved: _SavedChannel) -> Channel:
        cohort = self._cohort(saved.cohort)
        channel = cohort.channels[saved.queue] = Channel(cohort, saved.queue)
        channel.issued, channel.finished = saved.issued, saved.finished
        channel.in_flight += saved.in_flight
        for number, at, (_, access) in saved.accesses:
            channel.remember(Issued(access, number, cohort.trace, at))
        return channel

    def _restore_mbarrier(self, mbarrier: Mbarrier, saved: _SavedMbarrier) -> None:
        self.mbarriers[saved.init.address] = mbarrier
        mbarrier.ended, mbarrier.pending = _KEPT_PHASES + saved.parity, saved.pending
        mbarrier.clock, mbarrier.guarantee, mbarrier.arrivals, last = map(self._clock, saved.clocks)
        mbarrier.past_arrivals = [last]
        for name, poll in saved.waits:
            cohort = self._cohort(name)
            # Taking an older wait for one of the last phase can only add doubt.
            mbarrier.waits[cohort] = PassedWait(
                Moment(cohort.trace, -1), mbarrier.ended, self._clock(poll)
            )


def snapshot_of(schedule: Schedule, detail: Detail) -> Snapshot:
    return _Saver(schedule, detail).snapshot()


class _KeptChannel(NamedTuple):
    channel: Channel
    accesses: list[Issued]
    ages: dict[int, tuple[int, int]]
    old: list[int]
    """The numbers in the channel that still matter, in order."""
    new: list[int]
    """The new number of each, after a 0."""


class _Saver:
    def __init__(self, schedule: Schedule, detail: Detail) -> None:
        self._schedule = schedule
        self._detail = detail
        self._names = {cohort: name for name, cohort in schedule.cohorts.items()}
        self._starts = {group[0].trace: min(c.at for c in group) for group in schedule.groups}
        """For each trace, the index of the first step that some warps have yet to take."""
        self._mbarriers = [schedule.mbarriers[address] for address in sorted(schedule.mbarriers)]
        self._running = [cohort for group in schedule.groups for cohort in group]
        self._marks: list[Clock] = []
        """The clocks that name single accesses, such as the arrivals of a phase."""
        self._knowledge = [cohort.known for cohort in self._running]
        for mbarrier in self._mbarriers:
            self._marks += (mbarrier.arrivals, *mbarrier.past_arrivals[:1])
            self._marks += (wait.poll for wait in mbarrier.waits.values())
            self._knowledge += (mbarrier.clock, mbarrier.guarantee)
        self._kept: dict[object, _KeptChannel] = {}
        observers = _observers(schedule.groups)
        for channel in sorted(schedule.channels, key=lambda c: (self._names[c.cohort], c.queue)):
            self._select(channel, min(cohort.known.get(channel, 0) for cohort in observers))
        self._indices = {key: n for n, key in enumerate([*self._kept, *self._mbarriers])}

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
        numbers.update(n for clock in self._marks if (n := clock.get(channel, 0)) > known_to_all)
        if not numbers:
            return
        ages = {c.number: self._age(channel, c) for c in channel.in_flight if c.number in numbers}
        cuts = {channel.finished, *(clock.get(channel, 0) for clock in self._knowledge)}
        cuts.update(
            self._awaited_loads(channel.cohort).values() if channel.queue is Queue.DS else ()
        )
        cuts.update(older for older, newer in pairwise(ages) if ages[older] != ages[newer])
        old, sorted_cuts = sorted(numbers), sorted(cuts)
        # Two accesses get the same number if no cut lies between them.
        cuts_before = [bisect_left(sorted_cuts, number) for number in old]
        new = [0, *accumulate((a != b for a, b in pairwise(cuts_before)), initial=1)]
        self._kept[channel] = _KeptChannel(channel, accesses, ages, old, new)

    def _age(self, channel: Channel, copy: InFlight) -> tuple[int, int]:
        """Return how many instructions and commits have followed a copy, as far as waits care."""
        instructions = min(channel.instructions - copy.instructions, self._detail.instructions)
        return instructions, min(channel.commits - copy.commits, self._detail.commits + 1)

    def _awaited_loads(self, cohort: Cohort) -> dict[Operation, int]:
        """Return the unfinished LDS loads of a cohort that a `Consume` step may finish."""
        channel = cohort.channels.get(Queue.DS)
        if channel is None or not self._detail.consumed:
            return {}
        loads = cohort.last_ds_access.items()
        return {op: n for op, n in loads if n > channel.finished and op in self._detail.consumed}

    def _index_in_steps(self, issued: Issued) -> int:
        return max(issued.at - self._starts.get(issued.trace, issued.at + 1), -1)

    def snapshot(self) -> Snapshot:
        return Snapshot(
            tuple(map(self._group, self._schedule.groups)),
            tuple(map(self._cohort, self._running)),
            tuple(map(self._channel, self._kept.values())),
            tuple(map(self._mbarrier, self._mbarriers)),
        )

    def _renumbered(self, key: object, number: int) -> int:
        if kept := self._kept.get(key):
            return kept.new[bisect_right(kept.old, number)]
        if isinstance(key, Mbarrier) and key in self._indices:
            return max(_KEPT_PHASES - (key.ended - number), 0)
        return 0

    def _clock(self, clock: Clock) -> _SavedClock:
        pairs = ((key, self._renumbered(key, number)) for key, number in clock.items())
        return frozenset([(self._indices[key], number) for key, number in pairs if number])

    def _group(self, group: list[Cohort]) -> _SavedGroup:
        trace = group[0].trace
        steps = tuple(trace.steps[self._starts[trace] :])
        return _SavedGroup(trace.warps, steps, trace.is_cut, needs_steps(group))

    def _cohort(self, cohort: Cohort) -> _SavedCohort:
        channel = cohort.channels.get(Queue.DS)
        loads = (
            (op, self._renumbered(channel, n)) for op, n in self._awaited_loads(cohort).items()
        )
        phases = {mbarrier: mbarrier.phases_known(cohort) for mbarrier in self._mbarriers}
        return _SavedCohort(
            cohort.at - self._starts[cohort.trace],
            cohort.is_active,
            self._clock(cohort.known | phases),
            frozenset(load for load in loads if load[1]),
            frozenset(cohort.parities.items()),
            min(cohort.cluster_arrivals, _MAX_CLUSTER_ARRIVALS),
        )

    def _channel(self, kept: _KeptChannel) -> _SavedChannel:
        channel = kept.channel
        renumbered = partial(self._renumbered, channel)
        accesses = (
            (
                renumbered(one.number),
                self._index_in_steps(one),
                self._detail.representative(one.access),
            )
            for one in kept.accesses
        )
        # The totals restart at 0, so a copy's are minus the counts that have come after it.
        in_flight = (InFlight(renumbered(n), -age[0], -age[1]) for n, age in kept.ages.items())
        return _SavedChannel(
            self._names[channel.cohort],
            channel.queue,
            kept.new[-1],
            renumbered(channel.finished),
            tuple(sorted(accesses)),
            tuple(dict.fromkeys(in_flight)),
        )

    def _mbarrier(self, mbarrier: Mbarrier) -> _SavedMbarrier:
        last_arrivals = mbarrier.past_arrivals[0] if mbarrier.past_arrivals else {}
        clocks = mbarrier.clock, mbarrier.guarantee, mbarrier.arrivals, last_arrivals
        waits = (
            (self._names[cohort], self._clock(wait.poll)) for cohort, wait in mbarrier.waits.items()
        )
        return _SavedMbarrier(
            mbarrier.init,
            mbarrier.ended % 2,
            mbarrier.pending,
            tuple(map(self._clock, clocks)),
            frozenset(waits),
        )


def _observers(groups: Sequence[Sequence[Cohort]]) -> list[Cohort]:
    """Return the cohorts whose clocks decide what can be forgotten.

    Warps that only wait for the end of a `warp_specialize` learn there all that the others know.
    """
    cohorts = [cohort for group in groups for cohort in group]
    is_busy = (type(c.step) is not Join and (c.step or c.trace.is_cut) for c in cohorts)
    return [cohort for cohort, busy in zip(cohorts, is_busy) if busy] or cohorts
