"""One order in which a trace can be played, for whoever wants to show it."""

from __future__ import annotations

from collections import deque

from gfxlds.analysis.races.happens_before.clocks import Channel, Cohort
from gfxlds.analysis.races.happens_before.faults import Moment
from gfxlds.analysis.races.happens_before.trace import Touch


class History:
    """Where the warps of a group take a step at different times, the first of them count."""

    def __init__(self) -> None:
        self.restart()

    def restart(self) -> None:
        self.order: dict[Moment, None] = {}
        self.ends: dict[Moment, Moment] = {}
        """For each copy, the step from which some warp knows that it is finished."""
        self._in_flight: dict[Channel, deque[tuple[int, Moment]]] = {}

    def note(self, cohort: Cohort) -> None:
        """The cohort has taken its step, and has yet to move on."""
        now = cohort.moment
        self.order.setdefault(now)
        if type(step := now.step) is Touch:
            if step.is_copy:
                channel = cohort.channels[step.queue]
                self._in_flight.setdefault(channel, deque()).append((channel.issued, now))
            return
        known = cohort.published()
        for channel, copies in self._in_flight.items():
            while copies and copies[0][0] <= known.get(channel, 0):
                self.ends.setdefault(copies.popleft()[1], now)
