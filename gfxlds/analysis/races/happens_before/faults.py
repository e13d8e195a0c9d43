"""What can be wrong with a trace."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, cast

from xdsl.ir import Operation

from gfxlds.analysis.races.happens_before.trace import Init, Step, Strand, Touch
from gfxlds.layout.footprint import WarpOverlap


class Moment(NamedTuple):
    """One step, as one warp group takes it."""

    strand: Strand
    at: int

    @property
    def step(self) -> Step:
        return self.strand.steps[self.at]

    @property
    def access(self) -> Touch:
        return cast(Touch, self.step)


@dataclass(frozen=True, slots=True)
class Race:
    """Two accesses to the same bytes, one writing, that may happen in either order."""

    earlier: Moment
    later: Moment
    clash: WarpOverlap
    is_unfinished: bool
    """Whether the warp that issued the earlier one has yet to wait for it."""
    reached: int
    """How far that warp has come."""
    is_skewed: bool = False
    """Whether the two warps share a program, and one runs behind the other."""
    doubt: Doubt | None = None
    """The latest wait of the later one's warps that could pass before all had arrived."""


class Doubt(NamedTuple):
    poll: Moment
    init: Init
    arrivals: int
    """How many may count towards the phase that it waits for."""


@dataclass(frozen=True, slots=True)
class Hang:
    """A wait that nothing is left to release."""

    wait: Moment
    others: tuple[Moment, ...] = ()
    init: Init | None = None
    arrivals: int = 0
    """All that the mbarrier has had."""
    is_missed: bool = False
    """Whether its phase came, and went again."""


@dataclass(frozen=True, slots=True)
class Stray:
    """An access outside its buffer."""

    access: Moment
    allocation: Operation
    slot: int | None
    slots: int


@dataclass(frozen=True, slots=True)
class Overlap:
    """A read of bytes that were last written through another buffer."""

    read: Moment
    write: Moment
    allocation: Operation


OrderingFault = Race | Hang | Stray | Overlap
