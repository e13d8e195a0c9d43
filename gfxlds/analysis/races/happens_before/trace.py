"""Traces: the accesses that the warps of one workgroup make, and how they wait for one another."""

from __future__ import annotations

from bisect import bisect_right
from enum import Enum, IntEnum, auto

from msgspec import Struct, field
from xdsl.ir import Operation

from gfxlds.layout.footprint import Footprint


class Queue(IntEnum):
    """A class of instructions that finish in the order in which a warp issued them."""

    DS = 0
    ASYNC_LOAD = 1
    ASYNC_STORE = 2
    TENSOR = 3
    GLOBAL = 4
    """Plain loads from global memory, which count as finished at once."""
    GLOBAL_STORE = 5
    """Plain stores to global memory, which only a `Wait` on this queue finishes."""


class Mode(Enum):
    READ = auto()
    WRITE = auto()
    ATOMIC = auto()


class Step(Struct, frozen=True, eq=False):
    """One entry of a trace, such as an access, a wait or a barrier, that `op` causes.

    A step that occurs several times in a trace is the same object each time.
    """

    op: Operation


class MemoryAccess(Step, frozen=True, eq=False):
    """A read, write or atomic update of memory, which enters one of the warp's queues."""

    queue: Queue
    mode: Mode
    footprint: Footprint | None
    """The bytes that each warp touches, or None for a copy that moves nothing."""
    instructions: int = 0
    """The fewest instructions that the access adds to a warp's hardware wait counter."""
    buffers: tuple[Operation, ...] = ()
    """The allocations that the op's memdesc may point to. Empty for scratch."""
    array: str | None = None
    """The name of the global array that the footprint describes, or None for LDS."""

    @property
    def is_copy(self) -> bool:
        """Whether the access runs in the background until a wait covers it."""
        return self.queue in (Queue.ASYNC_LOAD, Queue.ASYNC_STORE, Queue.TENSOR)


class Reserve(Step, frozen=True, eq=False):
    """The start of a buffer's lifetime, with the byte range of each of its partitions."""

    spans: tuple[range, ...]
    slot_bytes: int = 0


class Wait(Step, frozen=True, eq=False):
    """A wait until each of `queues` has at most `outstanding` unfinished instructions."""

    queues: tuple[Queue, ...]
    outstanding: int
    in_groups: bool = False
    """Whether the counts are of commit groups. Such a wait never covers an uncommitted copy."""


class Commit(Step, frozen=True, eq=False):
    """The end of a commit group, which holds the async loads since the previous one."""


class Consume(Step, frozen=True, eq=False):
    """A use of the result of the LDS load `op`.

    The warp must wait for that load, so the load and all earlier DS accesses have then finished.
    """


class BarrierStep(Step, frozen=True, eq=False):
    """A barrier among the warps that run one trace.

    Each warp's nth barrier pairs with every other warp's nth, even if they come from different ops.
    """

    drains: bool = True
    """Whether each warp first waits for its DS accesses."""
    cause: str = "written"


class SetActiveWarps(Step, frozen=True, eq=False):
    """A marker in a trace: only the warps in the bit mask `warps` run the later steps."""

    warps: int


class Init(Step, frozen=True, eq=False):
    """The initialisation of an mbarrier, whose phases each take `count` arrivals."""

    address: int
    count: int


class Arrive(Step, frozen=True, eq=False):
    """A trace step in which each warp arrives `count` times at an mbarrier.

    The arrivals take effect once the warp's earlier instructions of the class `queue`, such as DS
    accesses or async loads, have finished.
    """

    address: int
    count: int
    queue: Queue

    @property
    def returns_parity(self) -> bool:
        """Whether the kernel uses the op's result, which is the parity of the mbarrier's phase."""
        return self.queue is Queue.DS and any(result.first_use for result in self.op.results)


class Poll(Step, frozen=True, eq=False):
    """A wait until the phase of an mbarrier no longer has a given parity."""

    address: int
    parities: tuple[int, int]
    """The phase parity that the wait is given, if `arrival` returned 0 and if it returned 1.

    `arrival` is the mbarrier arrive op from whose result the parity is computed. If there is none,
    the two are equal.
    """
    arrival: Operation | None = None


class ClusterArrive(Step, frozen=True, eq=False):
    """An arrival at the barrier that joins the workgroups of a cluster."""


class ClusterWait(Step, frozen=True, eq=False):
    """A trace step that waits at the barrier shared by a cluster's workgroups.

    It does not synchronise the warps of one workgroup, because only warp 0 signals that barrier.
    """


class Fork(Step, frozen=True, eq=False):
    """The start of a `warp_specialize`, with a trace for each partition's worker warps."""

    workers: tuple[WarpTrace, ...]


class Join(Step, frozen=True, eq=False):
    """The end of a `warp_specialize`, where the default warps wait for the workers."""


Iterations = tuple[tuple[Operation, int], ...]
"""Each loop in progress, outermost first, with the number of its current iteration."""


class WarpTrace(Struct, eq=False):
    """The steps of one group of warps, in program order."""

    warps: int
    steps: list[Step] = field(default_factory=list[Step])
    is_cut: bool = False
    """Whether more steps follow the last one, which are not known yet."""
    _starts: list[int] = field(default_factory=lambda: [0])
    _iterations: list[Iterations] = field(default_factory=lambda: [()])

    @property
    def iterations(self) -> Iterations:
        """The loop iterations to which the steps that are appended next belong."""
        return self._iterations[-1]

    @iterations.setter
    def iterations(self, now: Iterations) -> None:
        self._starts.append(len(self.steps))
        self._iterations.append(now)

    def iterations_at(self, index: int) -> Iterations:
        return self._iterations[bisect_right(self._starts, index) - 1]

    @property
    def workers(self) -> list[WarpTrace]:
        """The traces of the `warp_specialize` partitions that this trace starts."""
        return [worker for step in self.steps if type(step) is Fork for worker in step.workers]

    @property
    def key(self) -> tuple[object, ...]:
        """A hashable value that is equal for two traces with the same steps."""
        steps = (
            tuple(worker.key for worker in step.workers) if type(step) is Fork else step
            for step in self.steps
        )
        return (self.is_cut, *steps)
