"""A group of warps that run in lockstep: its counters, and the values in its registers.

An SGPR is an int, or an array that broadcasts to [workgroup, warp, lane]; so is a VGPR that
arithmetic made. Either holds an unsigned 32-bit number. VGPRs that hold data are `Vgprs`.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import Operation

from gfxlds.execution.simulator.dtypes import Array
from gfxlds.execution.simulator.faults import Fault

WORD_MASK = 0xFFFF_FFFF


class Counter:
    """The outstanding instructions of one kind. They complete in order, and as late as they may."""

    def __init__(self, most: int) -> None:
        self.completed, self._most = 0, most
        self._outstanding: deque[Callable[[], None] | None] = deque()

    @property
    def issued(self) -> int:
        return self.completed + len(self._outstanding)

    def issue(self, on_completion: Callable[[], None] | None = None) -> int:
        """Count an instruction, and return what `completed` will be once it is done."""
        # The hardware stalls rather than let the counter overflow.
        self.wait(self._most - 1)
        self._outstanding.append(on_completion)
        return self.issued

    def wait(self, count: int) -> None:
        """Complete the oldest instructions until at most `count` are left."""
        while len(self._outstanding) > count:
            self.completed += 1
            if on_completion := self._outstanding.popleft():
                on_completion()

    def complete(self, ticket: int) -> None:
        """Complete the instruction that `issue` gave this ticket, and all before it."""
        self.wait(self.issued - ticket)


class Runs(NamedTuple):
    """One instruction's bytes."""

    starts: Array
    """[workgroup, warp, ...]."""
    width_bytes: int
    on: Array | None = None


class Tracer:
    """Is told what the warps do, in order. This one keeps nothing, as a proof has no use for it."""

    def moves(self, op: Operation, *runs: Runs) -> None: ...

    def arrives(self, op: Operation, address: int, count: int, warps: int = -1) -> None: ...

    def polls(self, op: Operation, address: int, parity: int) -> None: ...

    def passes(self, op: Operation, frame_bytes: int = 0) -> None:
        """A wait, a barrier or the start of a buffer."""


@dataclass(eq=False, slots=True)
class Warps:
    """The same warps of every workgroup: all of them, or one `warp_specialize` partition."""

    count: int
    frame_base_bytes: int
    """The sum of the offsets of the calls in progress."""
    counters: defaultdict[str, Counter]
    """By the hardware's names, such as "dscnt"."""
    tracer: Tracer = field(default_factory=Tracer)
    is_blocked: bool = False
    """Whether it is trying a wait again."""


@dataclass(frozen=True, eq=False, slots=True)
class Vgprs:
    """A tuple of data registers."""

    cells: Array
    """[workgroup, warp, lane, byte]. Bytes beyond the last are zero."""
    counter: Counter | None = None
    ticket: int = 0
    """The data has arrived once `counter.completed` reaches this."""

    def read(self, size_bytes: int) -> Array:
        """The cells of the lowest bytes."""
        if self.counter and self.counter.completed < self.ticket:
            raise Fault(
                "ds-result-not-ready",
                "the result of a DS load is used before a wait has covered it",
            )
        missing = size_bytes - self.cells.shape[-1]
        if missing > 0:
            return np.pad(self.cells, [(0, 0)] * 3 + [(0, missing)])
        return self.cells[..., :size_bytes] if missing else self.cells


def word(value: Any) -> Any:
    """The unsigned number in a one-dword register, or in one of the kernel's own scalars."""
    if isinstance(value, Vgprs):
        dwords = np.ascontiguousarray(value.read(4), np.uint8).view("<u4")
        return dwords[..., 0].astype(np.int64)
    if isinstance(value, np.ndarray) and value.ndim:
        return value if value.dtype == np.int64 else value.astype(np.int64) & WORD_MASK
    return int(value) & WORD_MASK
