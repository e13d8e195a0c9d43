"""What the warps of one program do to LDS, and how they wait for one another.

Steps compare by identity, and a step that is taken again is the same object.
"""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import dataclass, field
from enum import Enum, IntEnum, auto

from xdsl.ir import Operation

from gfxlds.layout.footprint import Footprint


class Queue(IntEnum):
    """A warp's instructions finish in order within a queue, and in no order between two."""

    DS = 0
    ASYNC_LOAD = 1
    ASYNC_STORE = 2
    TENSOR = 3
    GLOBAL = 4
    """Plain accesses to global memory, which count as finished at once."""


class Mode(Enum):
    READ = auto()
    WRITE = auto()
    ATOMIC = auto()


@dataclass(frozen=True, eq=False, slots=True)
class Step:
    op: Operation


@dataclass(frozen=True, eq=False, slots=True)
class Touch(Step):
    queue: Queue
    mode: Mode
    footprint: Footprint | None
    """None for a copy that is counted but moves nothing."""
    instructions: int = 0
    """The fewest that it adds to a warp's counter."""
    buffers: tuple[Operation, ...] = ()
    """The allocations of which it means to touch one; none for scratch."""
    array: str | None = None
    """Where its bytes stand for part of a global array: that array's name."""

    @property
    def is_copy(self) -> bool:
        """Whether it goes on in the background, until a wait covers it."""
        return self.queue not in (Queue.DS, Queue.GLOBAL)


@dataclass(frozen=True, eq=False, slots=True)
class Reserve(Step):
    """A buffer begins, with nothing in it."""

    spans: tuple[range, ...]
    slot_bytes: int = 0


@dataclass(frozen=True, eq=False, slots=True)
class Wait(Step):
    """Until each of these queues has at most `outstanding` instructions left."""

    queues: tuple[Queue, ...]
    outstanding: int
    stricter: tuple[int, ...] = ()
    """What `outstanding` would be for each count below the one that the op states."""
    in_groups: bool = False
    """Whether these count commits, so that no count covers a copy which is in no group."""


@dataclass(frozen=True, eq=False, slots=True)
class Commit(Step):
    """The asynchronous loads so far make a group."""


@dataclass(frozen=True, eq=False, slots=True)
class Consume(Step):
    """The result of the load `op` is needed, so it and the DS accesses before it are finished."""


@dataclass(frozen=True, eq=False, slots=True)
class Meet(Step):
    """A barrier. Warps match by how many they have met, and not by place."""

    drains: bool = True
    cause: str = "written"


@dataclass(frozen=True, eq=False, slots=True)
class Only(Step):
    """From here on, steps are taken by this mask of warps."""

    warps: int


@dataclass(frozen=True, eq=False, slots=True)
class Init(Step):
    address: int
    count: int


@dataclass(frozen=True, eq=False, slots=True)
class Arrive(Step):
    """Each warp adds `count` to an mbarrier, once its latest access in this queue is finished."""

    address: int
    count: int
    queue: Queue


@dataclass(frozen=True, eq=False, slots=True)
class Poll(Step):
    """Until the mbarrier's parity differs from the given one."""

    address: int
    parities: tuple[int, int]
    """For each parity that `arrival` may have returned."""
    arrival: Operation | None = None


@dataclass(frozen=True, eq=False, slots=True)
class ClusterArrive(Step):
    pass


@dataclass(frozen=True, eq=False, slots=True)
class ClusterWait(Step):
    """It orders nothing within a workgroup, as only warp 0 signals, and does not drain."""


@dataclass(frozen=True, eq=False, slots=True)
class Fork(Step):
    workers: tuple[Strand, ...]


@dataclass(frozen=True, eq=False, slots=True)
class Join(Step):
    pass


Iterations = tuple[tuple[Operation, int], ...]
"""Each loop in progress, outermost first, with its iteration."""


@dataclass(eq=False)
class Strand:
    """The steps of one warp group, in program order."""

    warps: int
    steps: list[Step] = field(default_factory=list[Step])
    is_cut: bool = False
    """Whether it goes on in ways that are not known."""
    _starts: list[int] = field(default_factory=lambda: [0])
    _iterations: list[Iterations] = field(default_factory=lambda: [()])

    @property
    def iterations(self) -> Iterations:
        """Those of the steps that are added next."""
        return self._iterations[-1]

    @iterations.setter
    def iterations(self, now: Iterations) -> None:
        self._starts.append(len(self.steps))
        self._iterations.append(now)

    def iterations_at(self, index: int) -> Iterations:
        return self._iterations[bisect_right(self._starts, index) - 1]

    @property
    def workers(self) -> list[Strand]:
        return [each for step in self.steps if type(step) is Fork for each in step.workers]

    @property
    def key(self) -> tuple[object, ...]:
        """Equal for two strands that take the same steps."""
        steps = (tuple(w.key for w in s.workers) if type(s) is Fork else s for s in self.steps)
        return (self.is_cut, *steps)
