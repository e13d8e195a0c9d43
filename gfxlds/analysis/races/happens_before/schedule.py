"""Replays a trace of the warps' accesses and waits, to find races and deadlocks."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from math import inf
from typing import Any, cast

from xdsl.ir import Operation

from gfxlds.analysis.races.happens_before.clocks import (
    Channel,
    Clock,
    Cohort,
    Mbarrier,
    cohort_masks,
    merge_into,
)
from gfxlds.analysis.races.happens_before.faults import (
    EarlyRelease,
    Hang,
    Moment,
    OrderingFault,
    Race,
)
from gfxlds.analysis.races.happens_before.trace import (
    Arrive,
    BarrierStep,
    ClusterArrive,
    ClusterWait,
    Commit,
    Consume,
    Fork,
    Init,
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
from gfxlds.layout.footprint import Footprint

_MAX_REPLAYS = 4

Skipped = Collection[tuple[Operation, str]]
"""The barriers to ignore while a trace is checked for races.

Each is identified by its op and the reason for which it was placed.
"""


class History:
    """The order in which `play` first ran each step of a trace, for drawing a timeline."""

    def __init__(self) -> None:
        self.restart()

    def restart(self) -> None:
        self.order: dict[Moment, None] = {}
        self.ends: dict[Moment, Moment] = {}
        """For each asynchronous copy, the first trace step at which a warp knows it is done."""
        self._in_flight: dict[Channel, deque[tuple[int, Moment]]] = {}

    def record(self, cohort: Cohort) -> None:
        """Record the step that the warps of `cohort` have just taken.

        Call this before advancing `cohort.at`.
        """
        now = cohort.moment
        self.order.setdefault(now)
        if type(step := now.step) is MemoryAccess:
            if step.is_copy:
                channel = cohort.channels[step.queue]
                self._in_flight.setdefault(channel, deque()).append((channel.issued, now))
            return
        known = cohort.combined_clock()
        for channel, copies in self._in_flight.items():
            while copies and copies[0][0] <= known.get(channel, 0):
                self.ends.setdefault(copies.popleft()[1], now)


@dataclass
class PlayResult:
    """The races, deadlocks and other errors that `play` found by replaying a trace.

    It also says whether the replay finished within its limits.
    """

    faults: list[OrderingFault] = field(default_factory=list[OrderingFault])
    work: int = 0
    """The number of steps taken plus the number of pairs of accesses compared."""
    is_complete: bool = True


def play(
    trace: WarpTrace,
    skipped: Skipped = (),
    max_faults: int = 64,
    max_work: float = inf,
    history: History | None = None,
) -> PlayResult:
    """Step the warps through a trace, and return the races and deadlocks found.

    The barriers in `skipped` are ignored. If, with other timing, an unintended arrival could have
    released an mbarrier wait too soon, the check is repeated as if that wait ordered nothing.
    """
    early_releases: dict[Moment, EarlyRelease] = {}
    result = PlayResult()
    for _ in range(_MAX_REPLAYS):
        count_before = len(early_releases)
        result = PlayResult(work=result.work)
        if history:
            history.restart()
        _Schedule(result, skipped, early_releases, max_faults, max_work, history).run(trace)
        if result.faults or len(early_releases) == count_before:
            return result
    return PlayResult(work=result.work, is_complete=False)


class _Stop(Exception):
    """Raised to end the replay of a trace that has reached a limit or cannot go on."""


@dataclass(eq=False)
class _Group:
    """All the warps that run one trace, and so wait for each other at its barriers."""

    cohorts: list[Cohort]
    workers: list[_Group] = field(default_factory=list)

    @property
    def has_ended(self) -> bool:
        return not any(cohort.step or cohort.trace.is_cut for cohort in self.cohorts)


class _Schedule:
    def __init__(
        self,
        result: PlayResult,
        skipped: Skipped,
        early_releases: dict[Moment, EarlyRelease],
        max_faults: int,
        max_work: float,
        history: History | None,
    ) -> None:
        self._result, self._skipped, self._early_releases = result, skipped, early_releases
        self._max_faults, self._max_work, self._history = max_faults, max_work, history
        self._groups: list[_Group] = []
        self._channels: list[Channel] = []
        self._mbarriers: dict[int, Mbarrier] = {}
        self._parked: dict[tuple[int, int], Cohort] = {}
        """The state of `warp_specialize` workers, by partition number and warp mask.

        It is kept from one region to the next, since the warps and their unfinished copies outlive
        a region.
        """

    def run(self, trace: WarpTrace) -> None:
        self._groups.append(_Group([Cohort(trace, warps) for warps in cohort_masks(trace)]))
        is_whole = not any(part.is_cut for part in (trace, *trace.workers))
        try:
            has_moved = True
            while has_moved:
                moves = [self._run_group(group) for group in self._groups]
                has_moved = any(moves) or self._release_polls() or self._find_hang(is_whole)
        except _Stop:
            self._result.is_complete = bool(self._result.faults)
        self._result.faults.sort(key=lambda fault: type(fault) is Hang)

    def _run_group(self, group: _Group) -> bool:
        has_moved = False
        while True:
            moves = [self._run_cohort(cohort) for cohort in group.cohorts]
            if not self._pass_barrier(group) and not any(moves):
                return has_moved
            has_moved = True

    def _run_cohort(self, cohort: Cohort) -> bool:
        """Advance a group of warps until it must wait for others. Return whether it moved."""
        steps, start = cohort.trace.steps, cohort.at
        while cohort.at < len(steps):
            step = steps[cohort.at]
            if type(step) is SetActiveWarps:
                cohort.is_active = bool(step.warps & cohort.warps)
            elif cohort.is_active:
                if action := _ACTIONS.get(type(step)):
                    action(self, cohort, step)
                elif type(step) is not BarrierStep or (step.op, step.cause) not in self._skipped:
                    break
                if self._history:
                    self._history.record(cohort)
            cohort.at += 1
        self._result.work += cohort.at - start
        if self._result.work > self._max_work:
            raise _Stop
        return cohort.at > start

    def _pass_barrier(self, group: _Group) -> bool:
        """Let blocked warps pass a barrier, or the start or end of a `warp_specialize`.

        Return whether they could. Warps that have ended count as having arrived.
        """
        waiting = [(cohort, step) for cohort in group.cohorts if (step := cohort.step)]
        kinds = {type(step) for _, step in waiting}
        if not kinds or Poll in kinds:
            return False
        if len(waiting) < len(group.cohorts) and waiting[0][0].trace.is_cut:
            return False
        present = group.cohorts
        if Join in kinds:
            if not all(worker.has_ended for worker in group.workers):
                return False
            present = present + [cohort for worker in group.workers for cohort in worker.cohorts]
            self._groups = [other for other in self._groups if other not in group.workers]
            group.workers = []
        for cohort in present:
            if type(step := cohort.step) is not BarrierStep or step.drains:
                cohort.drain_ds()
        known = present[0].combined_clock()
        for cohort in present[1:]:
            merge_into(known, cohort.combined_clock())
        for cohort, step in waiting:
            cohort.known = known.copy()
            self._advance(cohort)
            if type(step) is Fork and not group.workers:
                workers = enumerate(step.workers)
                group.workers = [self._start(index, worker, known) for index, worker in workers]
                self._groups = self._groups + group.workers
        return True

    def _start(self, index: int, trace: WarpTrace, known: Clock) -> _Group:
        masks = cohort_masks(trace)
        cohorts = [self._parked.setdefault((index, mask), Cohort(trace, mask)) for mask in masks]
        for cohort in cohorts:
            cohort.trace = trace
            cohort.at = 0
            cohort.is_active = True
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
        return mbarrier is not None and mbarrier.phases_ended % 2 != _parity(cohort, poll)

    def _release(self, cohort: Cohort, poll: Poll) -> None:
        mbarrier = self._mbarriers[poll.address]
        mbarrier.release(cohort, _parity(cohort, poll), self._early_releases.get(cohort.moment))
        cohort.drain_ds()
        self._advance(cohort)

    def _advance(self, cohort: Cohort) -> None:
        if self._history:
            self._history.record(cohort)
        cohort.at += 1

    def _find_hang(self, is_whole: bool) -> bool:
        """Report a deadlock among the blocked warps, and return whether the replay can go on.

        It can if an mbarrier wait is blocked only because two phases ended before it looked. With
        other timing, that wait would have returned.
        """
        polling = self._polling()
        hangs: list[Hang] = []
        for cohort, poll in polling:
            others = tuple(other.moment for other, _ in polling if other.trace is not cohort.trace)
            hang = Hang(cohort.moment, others)
            if mbarrier := self._mbarriers.get(poll.address):
                is_missed = mbarrier.phases_ended > mbarrier.phases_known(cohort)
                hang = Hang(cohort.moment, others, mbarrier.init, mbarrier.total, is_missed)
            hangs.append(hang)
        missed = next((index for index, hang in enumerate(hangs) if hang.is_missed), None)
        if hangs and is_whole and not any(type(fault) is Hang for fault in self._result.faults):
            self._report(hangs[missed or 0])
        if missed is not None:
            self._release(*polling[missed])
        return missed is not None

    def _report(self, fault: OrderingFault) -> None:
        self._result.faults.append(fault)
        if len(self._result.faults) >= self._max_faults:
            raise _Stop

    def access(self, cohort: Cohort, access: MemoryAccess) -> None:
        if access.footprint:
            for channel in self._channels:
                self._compare(cohort, access, channel, channel.writes)
                if access.mode is not Mode.READ:
                    self._compare(cohort, access, channel, channel.reads)
        if (channel := cohort.channels.get(access.queue)) is None:
            channel = cohort.channels[access.queue] = Channel(cohort, access.queue)
            self._channels.append(channel)
        channel.issue(access)
        if access.queue is Queue.DS:
            cohort.last_ds_access[access.op] = channel.issued

    def _compare(
        self,
        cohort: Cohort,
        access: MemoryAccess,
        channel: Channel,
        table: dict[MemoryAccess, tuple[int, WarpTrace, int]],
    ) -> None:
        """Report each earlier access in `table` that races with `access`.

        `cohort` is the group of warps that makes `access`. `channel` is one in-order instruction
        queue of some group of warps, and `table` holds either its reads or its writes.
        """
        owner = channel.cohort
        known = cohort.known.get(channel, 0)
        for other, (number, trace, at) in reversed(table.items()):
            is_skewed = owner is not cohort and trace is cohort.trace
            # A warp that runs ahead must not overtake the program order of one that runs behind.
            if number <= known and not (is_skewed and at > cohort.at):
                return
            self._result.work += 1
            if other.mode is access.mode is Mode.ATOMIC or other.array != access.array:
                continue
            if is_skewed and at == cohort.at:  # one op's replicas store the same data
                continue
            is_unfinished = number > channel.finished
            is_in_order = not is_unfinished or not (other.is_copy or access.is_copy)
            overlap = cast(Footprint, other.footprint).overlap(
                cast(Footprint, access.footprint),
                owner.warps,
                cohort.warps,
                owner is cohort and is_in_order,
            )
            if overlap:
                reached = owner.at if owner.trace is trace else len(trace.steps)
                moments = Moment(trace, at), cohort.moment
                self._report(
                    Race(*moments, overlap, is_unfinished, reached, is_skewed, cohort.early_release)
                )

    def wait(self, cohort: Cohort, wait: Wait) -> None:
        for queue in wait.queues:
            if channel := cohort.channels.get(queue):
                wait_until = channel.wait_for_groups if wait.in_groups else channel.wait
                wait_until(wait.outstanding)

    def commit(self, cohort: Cohort, step: Commit) -> None:
        if channel := cohort.channels.get(Queue.ASYNC_LOAD):
            channel.commit()

    def consume(self, cohort: Cohort, step: Consume) -> None:
        if channel := cohort.channels.get(Queue.DS):
            channel.finished = max(channel.finished, cohort.last_ds_access.get(step.op, 0))

    def init(self, cohort: Cohort, init: Init) -> None:
        if cohort.warps & 1:
            self._mbarriers[init.address] = Mbarrier(init)

    def arrive(self, cohort: Cohort, arrive: Arrive) -> None:
        if mbarrier := self._mbarriers.get(arrive.address):
            cohort.parities[arrive.op] = mbarrier.phases_known(cohort) % 2
            self._early_releases |= mbarrier.arrive(cohort.channels[arrive.queue], arrive.count)

    def cluster(self, cohort: Cohort, step: ClusterArrive | ClusterWait) -> None:
        """Count an arrive or a wait at the cluster barrier by the group of warps `cohort`.

        A wait with no earlier arrive is reported as a deadlock. One workgroup's count is enough,
        because all workgroups take the same steps: either all have arrived or none has.
        """
        cohort.cluster_arrivals += 1 if type(step) is ClusterArrive else -1
        if cohort.cluster_arrivals < 0:
            self._report(Hang(cohort.moment))
            raise _Stop


def _parity(cohort: Cohort, poll: Poll) -> int:
    return poll.parities[cohort.parities.get(poll.arrival, 0)]


_ACTIONS: dict[type[Step], Callable[[_Schedule, Cohort, Any], None]] = {
    MemoryAccess: _Schedule.access,
    Wait: _Schedule.wait,
    Commit: _Schedule.commit,
    Consume: _Schedule.consume,
    Init: _Schedule.init,
    Arrive: _Schedule.arrive,
    ClusterArrive: _Schedule.cluster,
    ClusterWait: _Schedule.cluster,
    Reserve: lambda schedule, cohort, step: None,
}
"""The handler of each kind of trace step that never has to wait for other warps."""
