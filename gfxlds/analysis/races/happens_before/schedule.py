"""Plays a trace, and finds the accesses that nothing orders and the waits that nothing ends.

Warps run as far as they can. The order that they happen to take does not matter: two accesses are
ordered only if the later one's warp *knows* that the earlier is finished.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from math import inf
from typing import Any, cast

from xdsl.ir import Operation

from gfxlds.analysis.races.happens_before.clocks import Channel, Clock, Cohort, advance, cohorts_of
from gfxlds.analysis.races.happens_before.faults import Doubt, Hang, Moment, OrderingFault, Race
from gfxlds.analysis.races.happens_before.history import History
from gfxlds.analysis.races.happens_before.mbarriers import Mbarrier
from gfxlds.analysis.races.happens_before.trace import (
    Arrive,
    ClusterArrive,
    ClusterWait,
    Commit,
    Consume,
    Fork,
    Init,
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
from gfxlds.layout.footprint import Footprint

Skipped = Collection[tuple[Operation, str]]
"""Barriers to leave out, by op and cause."""
_MOST_REPLAYS = 4


@dataclass
class Outcome:
    faults: list[OrderingFault] = field(default_factory=list[OrderingFault])
    work: int = 0
    """The steps taken and the pairs of accesses compared."""
    is_complete: bool = True


def play(
    trace: Strand,
    skipped: Skipped = (),
    most_faults: int = 64,
    most_work: float = inf,
    history: History | None = None,
) -> Outcome:
    """If a later arrival casts doubt on a wait, the trace is played again without trusting it."""
    doubts: dict[Moment, Doubt] = {}
    outcome = Outcome()
    for _ in range(_MOST_REPLAYS):
        count, outcome = len(doubts), Outcome(work=outcome.work)
        if history:
            history.restart()
        _Schedule(outcome, skipped, doubts, most_faults, most_work, history).run(trace)
        if outcome.faults or len(doubts) == count:
            return outcome
    return Outcome(work=outcome.work, is_complete=False)


class _Stop(Exception):
    pass


@dataclass(eq=False)
class _Group:
    """The warps that a barrier joins."""

    cohorts: list[Cohort]
    workers: list[_Group] = field(default_factory=list)

    @property
    def has_ended(self) -> bool:
        return not any(cohort.step or cohort.strand.is_cut for cohort in self.cohorts)


class _Schedule:
    def __init__(
        self,
        outcome: Outcome,
        skipped: Skipped,
        doubts: dict[Moment, Doubt],
        most_faults: int,
        most_work: float,
        history: History | None,
    ) -> None:
        self._outcome, self._skipped, self._doubts = outcome, skipped, doubts
        self._most_faults, self._most_work, self._history = most_faults, most_work, history
        self._groups: list[_Group] = []
        self._channels: list[Channel] = []
        self._mbarriers: dict[int, Mbarrier] = {}
        self._parked: dict[tuple[int, int], Cohort] = {}
        """Worker warps outlive their region, and so do their copies."""

    def run(self, trace: Strand) -> None:
        self._groups.append(_Group([Cohort(trace, warps) for warps in cohorts_of(trace)]))
        is_whole = not any(each.is_cut for each in (trace, *trace.workers))
        try:
            while (
                sum(map(self._run_group, self._groups))
                or self._release_polls()
                or self._find_hang(is_whole)
            ):
                pass
        except _Stop:
            self._outcome.is_complete = bool(self._outcome.faults)
        self._outcome.faults.sort(key=lambda each: type(each) is Hang)

    def _run_group(self, group: _Group) -> bool:
        has_moved = False
        while sum(map(self._run_cohort, group.cohorts)) + self._meet(group):
            has_moved = True
        return has_moved

    def _run_cohort(self, cohort: Cohort) -> bool:
        """Up to the next step at which it must wait for others."""
        steps, start = cohort.strand.steps, cohort.at
        while cohort.at < len(steps):
            step = steps[cohort.at]
            if type(step) is Only:
                cohort.is_active = bool(step.warps & cohort.warps)
            elif cohort.is_active:
                if action := _ACTIONS.get(type(step)):
                    action(self, cohort, step)
                elif type(step) is not Meet or (step.op, step.cause) not in self._skipped:
                    break
                if self._history:
                    self._history.note(cohort)
            cohort.at += 1
        self._outcome.work += cohort.at - start
        if self._outcome.work > self._most_work:
            raise _Stop
        return cohort.at > start

    def _meet(self, group: _Group) -> bool:
        """Warps that have ended count as arrived."""
        waiting = [(cohort, step) for cohort in group.cohorts if (step := cohort.step)]
        kinds = {type(step) for _, step in waiting}
        if not kinds or Poll in kinds:
            return False
        if len(waiting) < len(group.cohorts) and waiting[0][0].strand.is_cut:
            return False
        present = group.cohorts
        if Join in kinds:
            if not all(each.has_ended for each in group.workers):
                return False
            present = present + [cohort for each in group.workers for cohort in each.cohorts]
            self._groups = [each for each in self._groups if each not in group.workers]
            group.workers = []
        for cohort in present:
            if type(step := cohort.step) is not Meet or step.drains:
                cohort.finish(Queue.DS)
        known = present[0].published()
        for cohort in present[1:]:
            advance(known, cohort.published())
        for cohort, step in waiting:
            cohort.known = known.copy()
            self._pass(cohort)
            if type(step) is Fork and not group.workers:
                group.workers = [self._start(*each, known) for each in enumerate(step.workers)]
                self._groups = self._groups + group.workers
        return True

    def _start(self, index: int, strand: Strand, known: Clock) -> _Group:
        masks = cohorts_of(strand)
        cohorts = [self._parked.setdefault((index, mask), Cohort(strand, mask)) for mask in masks]
        for cohort in cohorts:
            cohort.strand, cohort.at, cohort.is_active = strand, 0, True
            cohort.known = known.copy()
        return _Group(cohorts)

    def _polling(self) -> list[tuple[Cohort, Poll]]:
        cohorts = (cohort for group in self._groups for cohort in group.cohorts)
        return [(cohort, step) for cohort in cohorts if type(step := cohort.step) is Poll]

    def _release_polls(self) -> bool:
        opened = [(cohort, poll) for cohort, poll in self._polling() if self._is_open(cohort, poll)]
        for cohort, poll in opened:
            self._release(cohort, poll)
        return bool(opened)

    def _is_open(self, cohort: Cohort, poll: Poll) -> bool:
        mbarrier = self._mbarriers.get(poll.address)
        return mbarrier is not None and mbarrier.is_open(_parity(cohort, poll))

    def _release(self, cohort: Cohort, poll: Poll) -> None:
        mbarrier = self._mbarriers[poll.address]
        mbarrier.release(cohort, _parity(cohort, poll), self._doubts.get(cohort.moment))
        cohort.finish(Queue.DS)
        self._pass(cohort)

    def _pass(self, cohort: Cohort) -> None:
        """Move on from a step that waited for other warps."""
        if self._history:
            self._history.note(cohort)
        cohort.at += 1

    def _find_hang(self, is_whole: bool) -> bool:
        """A wait that missed its phase could also have passed: that is played next, if so."""
        polling, hangs = self._polling(), list[Hang]()
        for cohort, poll in polling:
            others = tuple(each.moment for each, _ in polling if each.strand is not cohort.strand)
            hang = Hang(cohort.moment, others)
            if mbarrier := self._mbarriers.get(poll.address):
                is_missed = mbarrier.total // mbarrier.init.count > mbarrier.phases_known(cohort)
                hang = Hang(cohort.moment, others, mbarrier.init, mbarrier.total, is_missed)
            hangs.append(hang)
        missed = next((n for n, each in enumerate(hangs) if each.is_missed), None)
        if hangs and is_whole and not any(type(each) is Hang for each in self._outcome.faults):
            self._found(hangs[missed or 0])
        if missed is not None:
            self._release(*polling[missed])
        return missed is not None

    def _found(self, fault: OrderingFault) -> None:
        self._outcome.faults.append(fault)
        if len(self._outcome.faults) >= self._most_faults:
            raise _Stop

    def access(self, cohort: Cohort, access: Touch) -> None:
        if access.footprint:
            for channel in self._channels:
                self._compare(cohort, access, channel, channel.writes)
                if access.mode is not Mode.READ:
                    self._compare(cohort, access, channel, channel.reads)
        if (own := cohort.channels.get(access.queue)) is None:
            own = cohort.channels[access.queue] = Channel(cohort, access.queue)
            self._channels.append(own)
        own.issue(access)
        if access.queue is Queue.DS:
            cohort.loads[access.op] = own.issued

    def _compare(
        self,
        cohort: Cohort,
        access: Touch,
        channel: Channel,
        table: dict[Touch, tuple[int, Strand, int]],
    ) -> None:
        """A warp that runs ahead may also overtake, in program order, one that runs behind."""
        owner, known = channel.cohort, cohort.known.get(channel, 0)
        for other, (number, strand, at) in reversed(table.items()):
            is_skewed = owner is not cohort and strand is cohort.strand
            if number <= known and not (is_skewed and at > cohort.at):
                return
            self._outcome.work += 1
            if other.mode is access.mode is Mode.ATOMIC or other.array != access.array:
                continue
            if is_skewed and at == cohort.at:  # one op's replicas store the same data
                continue
            is_unfinished = number > channel.finished
            is_in_order = not is_unfinished or channel.queue is access.queue is Queue.DS
            clash = cast(Footprint, other.footprint).clash(
                cast(Footprint, access.footprint),
                owner.warps,
                cohort.warps,
                owner is cohort and is_in_order,
            )
            if clash:
                reached = owner.at if owner.strand is strand else len(strand.steps)
                moments = Moment(strand, at), cohort.moment
                self._found(Race(*moments, clash, is_unfinished, reached, is_skewed, cohort.doubt))

    def wait(self, cohort: Cohort, wait: Wait) -> None:
        for queue in wait.queues:
            if channel := cohort.channels.get(queue):
                (channel.wait_for_groups if wait.in_groups else channel.wait)(wait.outstanding)

    def commit(self, cohort: Cohort, step: Commit) -> None:
        if channel := cohort.channels.get(Queue.ASYNC_LOAD):
            channel.commit()

    def consume(self, cohort: Cohort, step: Consume) -> None:
        if channel := cohort.channels.get(Queue.DS):
            channel.finished = max(channel.finished, cohort.loads.get(step.op, 0))

    def init(self, cohort: Cohort, init: Init) -> None:
        if cohort.warps & 1:
            self._mbarriers[init.address] = Mbarrier(init)

    def arrive(self, cohort: Cohort, arrive: Arrive) -> None:
        if mbarrier := self._mbarriers.get(arrive.address):
            cohort.parities[arrive.op] = mbarrier.phases_known(cohort) % 2
            self._doubts |= mbarrier.arrive(cohort.channels[arrive.queue], arrive.count)

    def cluster(self, cohort: Cohort, step: ClusterArrive | ClusterWait) -> None:
        """Every workgroup takes the same steps: either all have arrived, or none will."""
        cohort.clusters += 1 if type(step) is ClusterArrive else -1
        if cohort.clusters < 0:
            self._found(Hang(cohort.moment))
            raise _Stop


def _parity(cohort: Cohort, poll: Poll) -> int:
    return poll.parities[cohort.parities.get(poll.arrival, 0)]


_ACTIONS: dict[type[Step], Callable[[_Schedule, Cohort, Any], None]] = {
    Touch: _Schedule.access,
    Wait: _Schedule.wait,
    Commit: _Schedule.commit,
    Consume: _Schedule.consume,
    Init: _Schedule.init,
    Arrive: _Schedule.arrive,
    ClusterArrive: _Schedule.cluster,
    ClusterWait: _Schedule.cluster,
    Reserve: lambda schedule, cohort, step: None,
}
"""The other steps wait for other warps."""
