"""What each warp knows to be finished.

Warps that take the same steps form a cohort. They are not in lockstep: each knows of its own
accesses at once, and of its fellows' only through a barrier.
"""

from __future__ import annotations

from bisect import bisect_right

from xdsl.ir import Operation

from gfxlds.analysis.races.happens_before.faults import Doubt, Moment
from gfxlds.analysis.races.happens_before.trace import Mode, Only, Queue, Step, Strand, Touch

Clock = dict[object, int]
"""For a `Channel`, the accesses that all its warps have finished; for an mbarrier, its phases."""


def advance(clock: Clock, other: Clock) -> None:
    for key, count in other.items():
        if count > clock.get(key, 0):
            clock[key] = count


class Channel:
    """One queue of one cohort. Its accesses are numbered from 1."""

    __slots__ = (
        "_groups",
        "_instructions",
        "cohort",
        "finished",
        "issued",
        "queue",
        "reads",
        "writes",
    )

    def __init__(self, cohort: Cohort, queue: Queue) -> None:
        self.cohort, self.queue = cohort, queue
        self.issued = self.finished = 0
        self._instructions, self._groups = [0], list[int]()
        self.reads: dict[Touch, tuple[int, Strand, int]] = {}
        self.writes: dict[Touch, tuple[int, Strand, int]] = {}
        """The number and moment of each step's latest occurrence, the newest last."""

    def issue(self, access: Touch) -> None:
        self.issued += 1
        self._instructions.append(self._instructions[-1] + access.instructions)
        if access.footprint:
            table = self.reads if access.mode is Mode.READ else self.writes
            table.pop(access, None)
            table[access] = self.issued, self.cohort.strand, self.cohort.at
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
    __slots__ = (
        "at",
        "channels",
        "clusters",
        "doubt",
        "is_active",
        "known",
        "loads",
        "parities",
        "strand",
        "warps",
    )

    def __init__(self, strand: Strand, warps: int) -> None:
        self.strand, self.warps, self.at, self.is_active = strand, warps, 0, True
        self.channels: dict[Queue, Channel] = {}
        self.known: Clock = {}
        self.loads: dict[Operation, int] = {}
        self.parities: dict[Operation | None, int] = {None: 0}
        """What each arrive last returned."""
        self.clusters = 0
        self.doubt: Doubt | None = None

    @property
    def moment(self) -> Moment:
        return Moment(self.strand, self.at)

    @property
    def step(self) -> Step | None:
        """None once it has ended."""
        return self.strand.steps[self.at] if self.at < len(self.strand.steps) else None

    def finish(self, *queues: Queue) -> None:
        for queue in queues:
            if channel := self.channels.get(queue):
                channel.finished = channel.issued

    def published(self) -> Clock:
        """What another warp learns from hearing from every one of these."""
        return self.known | {
            channel: channel.finished
            for channel in self.channels.values()
            if channel.finished > self.known.get(channel, 0)
        }


def cohorts_of(strand: Strand) -> list[int]:
    """The masks of the warps that no step tells apart."""
    masks = [(1 << strand.warps) - 1]
    for only in {step.warps for step in strand.steps if type(step) is Only}:
        masks = [part for mask in masks for part in (mask & only, mask & ~only) if part]
    return sorted(masks)
