"""What a wait on an mbarrier guarantees.

When the wait returns, every arrival that its phase needed has happened. That holds only if the
phases are kept apart, so two more things are checked:

- Each arrival must come after the end of the phase before its own. Otherwise it could end that
  phase in place of an intended arrival, and release its waits too soon.
- The next phase must not end until every wait has seen this one. Otherwise the parity is back
  where it was, and a slow warp waits on.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from gfxlds.analysis.races.happens_before.clocks import Channel, Clock, Cohort, merge_into
from gfxlds.analysis.races.happens_before.faults import EarlyRelease, Hang, Moment
from gfxlds.analysis.races.happens_before.trace import Init, Queue


class PassedWait(NamedTuple):
    """A cohort's latest wait on an mbarrier."""

    moment: Moment
    phase: int
    """The number of phases that had ended."""
    poll: Clock
    """The wait's own DS access, until the next phase ends. Who knows of it knows of the wait."""


class Mbarrier:
    """The arrivals at one mbarrier since it was initialised."""

    def __init__(self, init: Init) -> None:
        self.init = init
        self.ended = 0
        """The number of phases that have ended."""
        self.pending = 0
        """The number of arrivals in the current phase."""
        self.clock: Clock = {}
        """What a warp gains by synchronising with the arrivals of the current phase."""
        self.arrivals: Clock = {}
        """The last arrival from each channel in the current phase."""
        self.past_arrivals: list[Clock] = []
        """The same for the last few phases, latest first."""
        self.guarantee: Clock = {}
        """What a wait for the last phase gains."""
        self.surplus = 0
        """How many arrivals too many could have counted towards the last phase."""
        self.waits: dict[Cohort, PassedWait] = {}

    def phases_known(self, cohort: Cohort) -> int:
        """Return how many of the mbarrier's phases the warps of `cohort` know to have ended."""
        told = cohort.known.get(self, 0)
        for phases, arrivals in zip(count(self.ended, -1), self.past_arrivals):
            if phases <= told:
                break
            if _knows(cohort.known, arrivals):
                return phases
        return told

    def awaited_phase(self, cohort: Cohort, parity: int) -> int:
        """Return how many phases must have ended for a wait with this parity to return."""
        known = self.phases_known(cohort)
        return known + 1 if known % 2 == parity else known

    def release(self, cohort: Cohort, phase: int, early: EarlyRelease | None) -> None:
        """End a cohort's wait for `phase`. If it may return `early`, it orders no accesses."""
        if phase > self.phases_known(cohort):
            if early is None:
                merge_into(cohort.known, self.guarantee)
            if early or self.surplus:
                cohort.early_release = early or self._early_release(cohort.moment, self.surplus)
        cohort.known[self] = phase
        channel = cohort.channels[Queue.DS]
        self.waits[cohort] = PassedWait(cohort.moment, phase, {channel: channel.issued})

    def released_early_by(self, channel: Channel, per_warp: int) -> dict[Moment, EarlyRelease]:
        """Return the past waits that the next arrival on `channel` could have released too soon.

        Each warp arrives `per_warp` times. Later waits for the last phase are weakened likewise.
        """
        cohort = channel.cohort
        known = self.phases_known(cohort)
        # The accesses of a single warp finish in order.
        is_alone = cohort.warps.bit_count() == 1
        passed = cohort.known | {channel: channel.issued} if is_alone else cohort.known
        if known == self.ended or _knows(passed, self.past_arrivals[0]):
            return {}
        self.surplus = per_warp * cohort.warps.bit_count()
        self.guarantee = {}
        self.arrivals = self.past_arrivals[0] | self.arrivals  # neither phase can end without them
        late = (wait.moment for wait in self.waits.values() if wait.phase > known)
        return {moment: self._early_release(moment, self.surplus) for moment in late}

    def arrive(self, channel: Channel, per_warp: int) -> Iterator[Hang]:
        """Let each warp arrive `per_warp` times. Yield the waits that may miss their phase."""
        cohort = channel.cohort
        total = per_warp * cohort.warps.bit_count()
        is_first = not self.pending
        self.pending += total
        self.arrivals[channel] = channel.issued
        merge_into(self.clock, cohort.combined_clock() | {channel: channel.issued})
        while self.pending >= self.init.count:
            self.pending -= self.init.count
            self.ended += 1
            self.past_arrivals = [self.arrivals.copy(), *self.past_arrivals[:1]]
            self.guarantee, self.surplus = self.clock.copy(), 0
            if self.pending >= per_warp:  # the phase can end without one of the warps
                self.guarantee = cohort.known.copy() if is_first else {}
                self.surplus = self.pending
            for waiter, wait in self.waits.items():
                if not _knows(self.clock, wait.poll):
                    yield self.hang(wait.moment, is_missed=True)
                self.waits[waiter] = wait._replace(poll={})
            if not self.pending:
                self.clock, self.arrivals = {}, {}

    def hang(self, wait: Moment, others: tuple[Moment, ...] = (), is_missed: bool = False) -> Hang:
        return Hang(wait, others, self.init, self.ended * self.init.count + self.pending, is_missed)

    def _early_release(self, wait: Moment, surplus: int) -> EarlyRelease:
        return EarlyRelease(wait, self.init, self.init.count + surplus)


def _knows(clock: Clock, accesses: Clock) -> bool:
    return all(clock.get(channel, 0) >= number for channel, number in accesses.items())
