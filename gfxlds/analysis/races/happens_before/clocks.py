"""Vector clocks, which record the accesses that warps know to have finished."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from xdsl.ir import Operation

from gfxlds.analysis.races.happens_before.faults import EarlyRelease, Moment
from gfxlds.analysis.races.happens_before.trace import MemoryAccess, Mode, Queue, Step, WarpTrace

Clock = dict[object, int]
"""A vector clock, which records what a warp knows to have finished.

It maps each `Channel` (one group of warps' in-order queue of accesses) to the number of accesses
that all those warps have finished. It maps each `Mbarrier` to the number of phases that have ended.
"""


def merge_into(clock: Clock, other: Clock) -> None:
    for key, count in other.items():
        if count > clock.get(key, 0):
            clock[key] = count


class Issued(NamedTuple):
    """One execution of an access: its number in its queue, and its place in a trace."""

    access: MemoryAccess
    number: int
    trace: WarpTrace
    at: int


class InFlight(NamedTuple):
    """A copy that no wait has covered, with its queue's running totals just after it."""

    number: int
    instructions: int
    commits: int


AccessTable = dict[object, Issued]
"""The latest access to each footprint, oldest first. An earlier one finishes before it does."""


class Channel:
    """The accesses that one group of warps (a `Cohort`) issues to one in-order queue.

    They are numbered from 1.
    """

    def __init__(self, cohort: Cohort, queue: Queue) -> None:
        self.cohort, self.queue = cohort, queue
        self.issued = self.finished = 0
        self.instructions = self.commits = 0
        self.in_flight: deque[InFlight] = deque()
        self.reads: AccessTable = {}
        self.writes: AccessTable = {}
        """The writes and the atomics."""

    def issue(self, access: MemoryAccess) -> None:
        self.issued += 1
        if access.is_copy:
            self.instructions += access.instructions
            self.in_flight.append(InFlight(self.issued, self.instructions, self.commits))
        if access.footprint:
            self.remember(Issued(access, self.issued, self.cohort.trace, self.cohort.at))
        if self.queue is Queue.GLOBAL:
            self.finished = self.issued

    def remember(self, issued: Issued) -> None:
        access = issued.access
        table = self.reads if access.mode is Mode.READ else self.writes
        key = access.footprint, access.mode is Mode.ATOMIC
        table.pop(key, None)
        table[key] = issued

    def wait_for_groups(self, outstanding: int) -> None:
        while self.in_flight and self.commits - self.in_flight[0].commits > outstanding:
            self.finished = self.in_flight.popleft().number

    def wait(self, outstanding: int) -> None:
        while self.in_flight and self.instructions - self.in_flight[0].instructions >= outstanding:
            self.finished = self.in_flight.popleft().number
        if not outstanding:
            self.finished = self.issued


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


def cohort_masks(warps: int, subsets: Iterable[int]) -> list[int]:
    """Split some warps into groups that no mask in `subsets` divides, and return their masks."""
    masks = [(1 << warps) - 1]
    for subset in subsets:
        masks = [part for mask in masks for part in (mask & subset, mask & ~subset) if part]
    return sorted(masks)
