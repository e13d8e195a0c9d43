"""Replays a trace of the warps' accesses and waits, to find races and deadlocks."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Mapping
from math import inf
from typing import Any, cast

from msgspec import Struct, field

from gfxlds.analysis.races.happens_before.clocks import (
    AccessTable,
    Channel,
    Clock,
    Cohort,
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
from gfxlds.analysis.races.happens_before.mbarriers import Mbarrier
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

Subsets = Mapping[int, Collection[int]]
"""The masks of the warps that take some steps alone, for each group of warps.

Group 0 has the default warps, and group n has the nth worker partition of a `warp_specialize`.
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


class PlayResult(Struct):
    """The races, deadlocks and other errors that `play` found by replaying a trace.

    It also says whether the replay finished within its limits.
    """

    faults: list[OrderingFault] = field(default_factory=list[OrderingFault])
    work: int = 0
    """The number of steps taken plus the number of pairs of accesses compared."""
    is_complete: bool = True


def play(
    trace: WarpTrace, max_faults: int = 64, max_work: float = inf, history: History | None = None
) -> PlayResult:
    """Step the warps through a trace, and return the races and deadlocks found.

    If, with other timing, an unintended arrival could have released an mbarrier wait too soon, the
    check is repeated as if that wait ordered nothing.
    """
    subsets = _subsets_in(trace)
    early_releases: dict[Moment, EarlyRelease] = {}
    result = PlayResult()
    for _ in range(_MAX_REPLAYS):
        count_before = len(early_releases)
        if history:
            history.restart()
        schedule = Schedule(subsets, max_faults, max_work - result.work, history)
        schedule.early_releases = early_releases
        schedule.start(0, trace, {})
        schedule.run()
        schedule.result.work += result.work
        result = schedule.result
        has_race = any(type(fault) is Race for fault in result.faults)
        if has_race or len(early_releases) == count_before:
            return result
    return PlayResult(result.faults, result.work, is_complete=bool(result.faults))


def _subsets_in(trace: WarpTrace) -> Subsets:
    subsets: dict[int, set[int]] = defaultdict(set)
    forks = (step for step in trace.steps if type(step) is Fork)
    for group, part in [
        (0, trace),
        *(pair for fork in forks for pair in enumerate(fork.workers, 1)),
    ]:
        subsets[group].update(step.warps for step in part.steps if type(step) is SetActiveWarps)
    return subsets


class _Stop(Exception):
    """Raised to end the replay of a trace that has reached a limit or cannot go on."""


class Schedule:
    """The state of a workgroup's warps, part of the way through their traces.

    The order in which the warps are run changes no result, since clocks record only what
    synchronisation guarantees.
    """

    def __init__(
        self,
        subsets: Subsets,
        max_faults: int = 1,
        max_work: float = inf,
        history: History | None = None,
    ) -> None:
        self._subsets = subsets
        self._max_faults, self._max_work, self._history = max_faults, max_work, history
        self.result = PlayResult()
        self.early_releases: dict[Moment, EarlyRelease] = {}
        """The mbarrier waits that an unintended arrival could release, and which order nothing."""
        self.groups: list[list[Cohort]] = []
        """The cohorts that run each trace: the default warps, and then any workers."""
        self.cohorts: dict[tuple[int, int], Cohort] = {}
        """Every cohort, by its group and its warp mask.

        A worker's is kept after its region, since its warps and their unfinished copies live on.
        """
        self.channels: list[Channel] = []
        self.mbarriers: dict[int, Mbarrier] = {}

    def start(self, group: int, trace: WarpTrace, known: Clock) -> None:
        """Put the warps of the next group at the start of a trace."""
        masks = cohort_masks(trace.warps, self._subsets.get(group, ()))
        cohorts = [self.cohorts.setdefault((group, mask), Cohort(trace, mask)) for mask in masks]
        for cohort in cohorts:
            cohort.trace = trace
            cohort.at = 0
            cohort.is_active = True
            cohort.known = known.copy()
        self.groups.append(cohorts)

    def start_workers(self, fork: Fork, known: Clock) -> None:
        for group, worker in enumerate(fork.workers, 1):
            self.start(group, worker, known)

    def run(self) -> None:
        """Run the warps as far as their traces allow, and add the faults to `result`."""
        try:
            while any(map(self._run_group, self.groups)):
                pass
            if not any(map(needs_steps, self.groups)):
                self._report_hang()
        except _Stop:
            self.result.is_complete = bool(self.result.faults)
        self.result.faults.sort(key=lambda fault: type(fault) is Hang)

    def _run_group(self, group: list[Cohort]) -> bool:
        has_moved = False
        while True:
            moves = [self._run_cohort(cohort) for cohort in group]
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
                elif type(step) is not Poll or not self._pass_poll(cohort, step):
                    break
                if self._history:
                    self._history.record(cohort)
            cohort.at += 1
        self.result.work += cohort.at - start
        if self.result.work > self._max_work:
            raise _Stop
        return cohort.at > start

    def _pass_barrier(self, group: list[Cohort]) -> bool:
        """Let blocked warps pass a barrier, or the start or end of a `warp_specialize`.

        Return whether they could. Warps that have ended count as having arrived.
        """
        waiting = [(cohort, step) for cohort in group if (step := cohort.step)]
        kinds = {type(step) for _, step in waiting}
        if not kinds or Poll in kinds or needs_steps(group):
            return False
        present = group
        if Join in kinds:
            workers = [cohort for worker in self.groups[1:] for cohort in worker]
            if any(cohort.step or cohort.trace.is_cut for cohort in workers):
                return False
            present = group + workers
            self.groups = [group]
        for cohort in present:
            if type(step := cohort.step) is not BarrierStep or step.drains:
                cohort.drain_ds()
        known = present[0].combined_clock()
        for cohort in present[1:]:
            merge_into(known, cohort.combined_clock())
        for cohort, step in waiting:
            cohort.known = known.copy()
            if self._history:
                self._history.record(cohort)
            cohort.at += 1
            if type(step) is Fork and len(self.groups) == 1:
                self.start_workers(step, known)
        return True

    def _pass_poll(self, cohort: Cohort, poll: Poll) -> bool:
        """Let warps pass a wait on an mbarrier if its phase has ended. Return whether it has."""
        mbarrier = self.mbarriers.get(poll.address)
        if mbarrier is None:
            return False
        phase = mbarrier.awaited_phase(cohort, poll.parities[cohort.parities.get(poll.arrival, 0)])
        if phase > mbarrier.ended:
            return False
        if phase < mbarrier.ended:
            self._report(mbarrier.hang(cohort.moment, is_missed=True))
        self.access(cohort, MemoryAccess(poll.op, Queue.DS, Mode.READ, None))  # the last look
        mbarrier.release(cohort, phase, self.early_releases.get(cohort.moment))
        cohort.drain_ds()
        return True

    def _report_hang(self) -> None:
        """Report a deadlock if any warps are still waiting on an mbarrier."""
        cohorts = (cohort for group in self.groups for cohort in group)
        polling = [(cohort, step) for cohort in cohorts if type(step := cohort.step) is Poll]
        if not polling:
            return
        cohort, poll = polling[0]
        others = tuple(other.moment for other, _ in polling if other.trace is not cohort.trace)
        mbarrier = self.mbarriers.get(poll.address)
        self._report(
            mbarrier.hang(cohort.moment, others) if mbarrier else Hang(cohort.moment, others)
        )

    def _report(self, fault: OrderingFault) -> None:
        if type(fault) is Hang and any(type(other) is Hang for other in self.result.faults):
            return
        self.result.faults.append(fault)
        if len(self.result.faults) >= self._max_faults:
            raise _Stop

    def access(self, cohort: Cohort, access: MemoryAccess) -> None:
        if access.footprint:
            for channel in self.channels:
                self._compare(cohort, access, channel, channel.writes)
                if access.mode is not Mode.READ:
                    self._compare(cohort, access, channel, channel.reads)
        if (channel := cohort.channels.get(access.queue)) is None:
            channel = cohort.channels[access.queue] = Channel(cohort, access.queue)
            self.channels.append(channel)
        channel.issue(access)
        if access.queue is Queue.DS:
            cohort.last_ds_access[access.op] = channel.issued

    def _compare(
        self, cohort: Cohort, access: MemoryAccess, channel: Channel, table: AccessTable
    ) -> None:
        """Report each earlier access in `table` that races with `access`.

        `cohort` is the group of warps that makes `access`. `channel` is one in-order instruction
        queue of some group of warps, and `table` holds either its reads or its writes.
        """
        owner = channel.cohort
        known = cohort.known.get(channel, 0)
        for other, number, trace, at in reversed(table.values()):
            is_skewed = owner is not cohort and trace is cohort.trace
            # A warp that runs ahead must not overtake the program order of one that runs behind.
            if number <= known and not (is_skewed and at > cohort.at):
                return
            self.result.work += 1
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
            channel.commits += 1

    def consume(self, cohort: Cohort, step: Consume) -> None:
        if channel := cohort.channels.get(Queue.DS):
            channel.finished = max(channel.finished, cohort.last_ds_access.get(step.op, 0))

    def init(self, cohort: Cohort, init: Init) -> None:
        if cohort.warps & 1:
            self.mbarriers[init.address] = Mbarrier(init)

    def arrive(self, cohort: Cohort, arrive: Arrive) -> None:
        if (mbarrier := self.mbarriers.get(arrive.address)) is None:
            return
        if arrive.returns_parity:
            cohort.parities[arrive.op] = mbarrier.phases_known(cohort) % 2
        channel = cohort.channels[arrive.queue]
        self.early_releases |= mbarrier.released_early_by(channel, arrive.count)
        for hang in mbarrier.arrive(channel, arrive.count):
            self._report(hang)

    def cluster(self, cohort: Cohort, step: ClusterArrive | ClusterWait) -> None:
        """Count an arrive or a wait at the cluster barrier by the group of warps `cohort`.

        A wait with no earlier arrive is reported as a deadlock. One workgroup's count is enough,
        because all workgroups take the same steps: either all have arrived or none has.
        """
        cohort.cluster_arrivals += 1 if type(step) is ClusterArrive else -1
        if cohort.cluster_arrivals < 0:
            self._report(Hang(cohort.moment))
            raise _Stop


def needs_steps(group: list[Cohort]) -> bool:
    """Return whether some of a group's warps have reached the end of a trace that goes on."""
    return group[0].trace.is_cut and not all(cohort.step for cohort in group)


_ACTIONS: dict[type[Step], Callable[[Schedule, Cohort, Any], None]] = {
    MemoryAccess: Schedule.access,
    Wait: Schedule.wait,
    Commit: Schedule.commit,
    Consume: Schedule.consume,
    Init: Schedule.init,
    Arrive: Schedule.arrive,
    ClusterArrive: Schedule.cluster,
    ClusterWait: Schedule.cluster,
    Reserve: lambda schedule, cohort, step: None,
}
"""The handler of each kind of trace step that never has to wait for other warps."""
