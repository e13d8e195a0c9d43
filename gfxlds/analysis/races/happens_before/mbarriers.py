"""Which arrivals a wait on an mbarrier can rely on.

A wait is judged as late as it can be: when no warp can go on without one. It may yet have passed
as soon as its phase ended, so it learns only from the arrivals without which that cannot happen.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from gfxlds.analysis.races.happens_before.clocks import Channel, Clock, Cohort, advance
from gfxlds.analysis.races.happens_before.faults import Doubt, Moment
from gfxlds.analysis.races.happens_before.trace import Init

_MOST_WEIGHED = 128


class _Arrival(NamedTuple):
    """Of every warp of one cohort."""

    channel: Channel
    number: int
    per_warp: int
    known: Clock
    """What each of the warps knew."""
    clock: Clock
    """What they knew between them."""

    @property
    def total(self) -> int:
        return self.per_warp * self.channel.cohort.warps.bit_count()

    def is_in(self, clock: Clock) -> bool:
        return clock.get(self.channel, 0) >= self.number

    def precedes(self, channel: Channel) -> bool:
        """Whether it is over before anything that is next issued in this channel."""
        cohort = channel.cohort
        is_alone = cohort.warps.bit_count() == 1
        return self.is_in(cohort.known) or (is_alone and channel is self.channel)


class Mbarrier:
    def __init__(self, init: Init) -> None:
        self.init, self.total = init, 0
        self._arrivals: list[_Arrival] = []
        self._heard: dict[Cohort, int] = {}
        """The first arrival that a cohort does not know of."""
        self._relying: dict[Cohort, tuple[Moment, int, list[_Arrival]]] = {}
        """Each cohort's latest wait, its phase, and the arrivals that it learnt from."""

    def phases_known(self, cohort: Cohort) -> int:
        heard = self.total - sum(each.total for each in self._unheard(cohort))
        return max(cohort.known.get(self, 0), heard // self.init.count)

    def arrive(self, channel: Channel, count: int) -> dict[Moment, Doubt]:
        """Gives the waits, already passed, that this arrival could have released too soon."""
        cohort = channel.cohort
        clock = cohort.published() | {channel: channel.issued}
        arrival = _Arrival(channel, channel.issued, count, cohort.known.copy(), clock)
        self._arrivals.append(arrival)
        self.total += arrival.total
        return {
            poll: Doubt(poll, self.init, self.init.count + arrival.total)
            for poll, phase, needed in self._relying.values()
            if cohort.known.get(self, 0) < phase and not all(a.precedes(channel) for a in needed)
        }

    def is_open(self, parity: int) -> bool:
        return self.total // self.init.count % 2 != parity

    def release(self, cohort: Cohort, parity: int, doubt: Doubt | None) -> None:
        """Let a wait pass. With a `doubt`, it can rely on no arrival."""
        phase = self.phases_known(cohort)
        if phase % 2 == parity:
            phase, unheard = phase + 1, self._unheard(cohort)
            spare = self.total - phase * self.init.count
            needed = [] if doubt else _needed(unheard, spare) if spare else unheard
            if len(needed) < len(unheard):
                cohort.doubt = doubt or Doubt(cohort.moment, self.init, self.init.count + spare)
            if not (needed or doubt):
                advance(cohort.known, reduce(_common, (each.known for each in unheard)))
            for each in needed:
                advance(cohort.known, each.clock)
            self._relying[cohort] = cohort.moment, phase, needed
        cohort.known[self] = phase

    def _unheard(self, cohort: Cohort) -> list[_Arrival]:
        first = self._heard.get(cohort, 0)
        while first < len(self._arrivals) and self._arrivals[first].is_in(cohort.known):
            first += 1
        self._heard[cohort] = first
        return [each for each in self._arrivals[first:] if not each.is_in(cohort.known)]


def _needed(arrivals: Sequence[_Arrival], spare: int) -> list[_Arrival]:
    """Those of which one late warp, with all that follows from it, holds back more than `spare`."""

    def held_back(first: _Arrival, rest: Sequence[_Arrival]) -> int:
        after = (each for each in rest if first.is_in(each.clock))
        return first.per_warp + sum(a.total if first.is_in(a.known) else a.per_warp for a in after)

    weighed = enumerate(arrivals[:_MOST_WEIGHED], 1)
    return [each for rest, each in weighed if held_back(each, arrivals[rest:]) > spare]


def _common(one: Clock, other: Clock) -> Clock:
    return {key: min(count, other[key]) for key, count in one.items() if key in other}
