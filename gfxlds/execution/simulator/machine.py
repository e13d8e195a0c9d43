"""The state of one cluster of workgroups: its LDS, its warps and the values in their registers.

The caller owns SSA values and control flow. An SGPR is an int, or an array that broadcasts to
[workgroup, warp, lane]; so is a VGPR that arithmetic made. Either holds an unsigned 32-bit number.
VGPRs that hold a tensor's data are `Vgprs`.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from msgspec import Struct, field
from xdsl.ir import Operation, SSAValue

from gfxlds.execution.simulator.dtypes import Array
from gfxlds.execution.simulator.faults import Fault
from gfxlds.execution.simulator.global_memory import GlobalMemory
from gfxlds.execution.simulator.lds import Lds
from gfxlds.execution.simulator.spread import Spread
from gfxlds.target import Target

WORD_MASK = 0xFFFF_FFFF


class WaitCounter:
    """A hardware counter of outstanding instructions, such as `dscnt`.

    The instructions complete in order, and only when a wait or a full counter forces them to.
    """

    def __init__(self, limit: int) -> None:
        self.completed, self._limit = 0, limit
        self._outstanding: deque[Callable[[], None] | None] = deque()

    @property
    def issued(self) -> int:
        return self.completed + len(self._outstanding)

    def issue(self, on_completion: Callable[[], None] | None = None, times: int = 1) -> int:
        """Count an instruction, and return its ticket: the value of `completed` once it is done."""
        outstanding = self._outstanding
        outstanding.extend([on_completion] * times)
        if len(outstanding) > self._limit:  # the hardware stalls rather than let it overflow
            self.wait(self._limit)
        return self.completed + len(outstanding)

    def wait(self, count: int) -> None:
        """Complete the oldest instructions until at most `count` are left."""
        while len(self._outstanding) > count:
            self.completed += 1
            if on_completion := self._outstanding.popleft():
                on_completion()

    def complete(self, ticket: int) -> None:
        """Complete the instruction for which `issue` returned `ticket`, and all before it."""
        self.wait(self.issued - ticket)


class ByteRuns(NamedTuple):
    """The contiguous ranges of LDS bytes, all of one width, that one instruction accesses."""

    starts: Array
    """The first address of each byte range, as [workgroup, warp, ...]."""
    width_bytes: int
    on: Array | None = None


class TraceSink:
    """The interface through which the simulator reports LDS accesses and synchronisation.

    Events arrive in execution order. This base class discards them.
    """

    def moves(self, op: Operation, *runs: ByteRuns) -> None: ...

    def arrives(self, op: Operation, address: int, count: int, warps: int = -1) -> None: ...

    def polls(self, op: Operation, address: int, parity: int) -> None: ...

    def passes(self, op: Operation, frame_bytes: int = 0) -> None:
        """Record that the warps executed a wait, a barrier or the allocation of a buffer."""


class Warps(Struct, eq=False):
    """A group of warps that are simulated in lockstep, in every workgroup of the cluster.

    It is either all of a workgroup's warps, or those of one `warp_specialize` partition.
    """

    count: int
    frame_base_bytes: int
    """The LDS address of the current function's frame."""
    counters: defaultdict[str, WaitCounter]
    """The wait counters, by their hardware names, such as "dscnt"."""
    tracer: TraceSink = field(default_factory=TraceSink)
    is_blocked: bool = False
    """Whether the warps are retrying a wait on an mbarrier."""


class Vgprs(Struct, frozen=True, eq=False):
    """The contents of consecutive VGPRs that hold tensor data, for every lane."""

    cells: Array
    """The data, as [workgroup, warp, lane, byte].

    If the registers are wider than the last axis, their remaining bytes read as zero.
    """
    counter: WaitCounter | None = None
    ticket: int = 0
    """The position, in issue order, of the load that fills these registers.

    They may be read once `counter`, the load's wait counter, has completed that many instructions.
    """

    def read(self, size_bytes: int) -> Array:
        """Return the lowest `size_bytes` bytes of each lane's registers.

        Raises `Fault` if no wait has yet covered the load that fills them.
        """
        if self.counter and self.counter.completed < self.ticket:
            raise Fault(
                "ds-result-not-ready",
                "the result of a DS load is used before a wait has covered it",
            )
        *threads, held_bytes = self.cells.shape
        if size_bytes <= held_bytes:
            return self.cells if size_bytes == held_bytes else self.cells[..., :size_bytes]
        padded = np.zeros((*threads, size_bytes), self.cells.dtype)
        padded[..., :held_bytes] = self.cells
        return padded


def word(value: Any) -> Any:
    """Return the unsigned number in a one-dword register, or in a scalar of the kernel."""
    if type(value) is int:
        return value & WORD_MASK
    if isinstance(value, Vgprs):
        dwords = np.ascontiguousarray(value.read(4), np.uint8).view("<u4")
        return dwords[..., 0].astype(np.int64)
    if isinstance(value, np.ndarray) and value.ndim:
        return value if value.dtype == np.int64 else value.astype(np.int64) & WORD_MASK
    return int(value) & WORD_MASK


Handler = Callable[["Machine", Any, Sequence[Any], Warps], Sequence[Any]]
"""A function that executes an op: (machine, op, operand values, warps) -> result values."""
Handlers = dict[type[Operation], Handler]
"""A table of the functions that simulate ops, keyed by op class or by a base class."""
Observer = Callable[[Any, Sequence[Array]], None]
"""A callback that gets each DS load, DS store or async copy, to count its cycles.

It also gets a [workgroup, warp, lane] array for each address that the instruction accesses.
"""

_Part = TypeVar("_Part")


class Machine:
    """A simulated cluster of workgroups, on which the pseudo-ISA executes.

    It moves real bytes, and tensors enter and leave its registers as numpy arrays. A subclass can
    instead move tags, which label each byte's origin, by using an LDS with wider entries and
    overriding `distribute` and `collect`.
    """

    def __init__(
        self,
        target: Target,
        workgroups: int = 1,
        memory: GlobalMemory | None = None,
        observer: Observer | None = None,
        lds: Lds | None = None,
    ) -> None:
        self.target, self.workgroups = target, workgroups
        self.memory = memory or GlobalMemory()
        self.observer = observer
        self.lds = lds or Lds(target.lds_bytes, workgroups)
        self.keeping_copies: Mapping[Operation, Operation] = {}
        """The TTGIR op of each copy instruction whose masked lanes leave old data in LDS.

        If there are any, LDS tracks which of its bytes hold old data.
        """
        self._parts: dict[type, Any] = {}
        self._spreads: dict[SSAValue, Spread] = {}

    def reset(self) -> None:
        """Clear the state, for the next program of the grid."""
        self.lds.reset()
        self._parts.clear()

    def warps(self, count: int, frame_base_bytes: int = 0) -> Warps:
        """Return a new group of `count` warps, with no instructions in flight.

        `frame_base_bytes` is the LDS address at which their function's buffers start.
        """
        counters = defaultdict[str, WaitCounter](lambda: WaitCounter(self.target.max_wait_count))
        return Warps(count, frame_base_bytes, counters)

    def misaligned(self, fault: Fault) -> None:
        """Handle a misaligned transposed load. If this returns, the load goes on untransposed."""
        raise fault

    def part(self, kind: type[_Part]) -> _Part:
        """Return this machine's single instance of the class `kind`, creating it on first use.

        Instruction handlers keep shared state there, such as pending mbarrier arrivals, until
        `reset`.
        """
        if kind not in self._parts:
            self._parts[kind] = kind()
        return self._parts[kind]

    def spread(self, tensor: SSAValue) -> Spread:
        if tensor not in self._spreads:
            self._spreads[tensor] = Spread.of(tensor.type, self.workgroups)
        return self._spreads[tensor]

    def distribute(self, tensor: Any, spread: Spread) -> Array:
        """Return a tensor's bytes as its register layout, `spread`, assigns them to threads.

        The result is [workgroup, warp, lane, register, byte].
        """
        return spread.distribute(tensor)

    def collect(self, held: Array, spread: Spread) -> Any:
        """Return the tensor assembled from the register contents `held`; undoes `distribute`."""
        return spread.collect(held)

    def per_lane(self, number: Any, warps: Warps) -> Array:
        """Return a register's value broadcast to [workgroup, warp, lane]."""
        shape = (self.workgroups, warps.count, self.target.lanes)
        if isinstance(number, np.ndarray) and number.shape == shape:
            return number
        return np.broadcast_to(number, shape)

    def cells_of(self, vgprs: Any, size_bytes: int, warps: Warps) -> Array:
        """Return the lowest `size_bytes` bytes of VGPRs, as [workgroup, warp, lane, byte].

        `vgprs` is either loaded data (`Vgprs`) or the integer result of arithmetic.
        """
        if not isinstance(vgprs, Vgprs):
            vgprs = Vgprs(self.per_lane(word(vgprs), warps).astype("<u4")[..., None].view(np.uint8))
        return vgprs.read(size_bytes)
