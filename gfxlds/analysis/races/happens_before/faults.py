"""The faults that a trace can have, and the check for accesses to the wrong buffer.

That check does not depend on timing, so it reads the steps in program order. `schedule` finds the
races and deadlocks.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple, cast

from msgspec import Struct
from xdsl.ir import Operation

from gfxlds.analysis.races.happens_before.trace import (
    Fork,
    Init,
    MemoryAccess,
    Mode,
    Reserve,
    Step,
    WarpTrace,
)
from gfxlds.layout import gf2
from gfxlds.layout.footprint import Footprint, WarpOverlap, byte_run

_WRAPPED = 1 << 31
"""An LDS address above this is a negative one that has wrapped round."""


class Moment(NamedTuple):
    """A position in a trace: one occurrence of a step."""

    trace: WarpTrace
    at: int

    @property
    def step(self) -> Step:
        return self.trace.steps[self.at]

    @property
    def access(self) -> MemoryAccess:
        return cast(MemoryAccess, self.step)


class Race(Struct, frozen=True):
    """Two accesses to the same bytes, at least one a write, that may happen in either order."""

    earlier: Moment
    later: Moment
    overlap: WarpOverlap
    is_unfinished: bool
    """Whether the warp that issued the earlier access has yet to wait for it."""
    reached: int
    """How far the warp that made the earlier access had run when the later one was made.

    It is an index into the steps of that warp's trace.
    """
    is_skewed: bool = False
    """Whether both warps run the same trace, one behind the other, as in a warp pipeline."""
    early_release: EarlyRelease | None = None
    """An mbarrier wait that may explain the race, because it can return too soon.

    It is the last such wait before the second of the two racing accesses, or None if there is none.
    """
    is_across_workgroups: bool = False
    """Whether the accesses are by two workgroups of a cluster, which run the same trace."""


class EarlyRelease(NamedTuple):
    """A wait on an mbarrier whose phase can end before all the intended warps have arrived."""

    poll: Moment
    init: Init
    arrivals: int
    """The number of arrivals that may count towards the awaited phase."""


class Hang(Struct, frozen=True):
    """A deadlock: a wait that no warp is left to release."""

    wait: Moment
    others: tuple[Moment, ...] = ()
    init: Init | None = None
    arrivals: int = 0
    """The number of arrivals at the mbarrier since it was initialised."""
    is_missed: bool = False
    """Whether the wait missed its phase: the next phase ended too, and restored the parity."""


class OutOfBounds(Struct, frozen=True):
    """An access outside its buffer."""

    access: Moment
    allocation: Operation
    slot: int | None
    slots: int


class Overlap(Struct, frozen=True):
    """A read of a buffer whose bytes were overwritten by a write to another buffer."""

    read: Moment
    write: Moment
    allocation: Operation


OrderingFault = Race | Hang | OutOfBounds | Overlap


def misplaced_accesses(trace: WarpTrace) -> Iterator[OutOfBounds | Overlap]:
    """Yield the out-of-bounds accesses, and the reads of bytes that another buffer overwrote."""
    return BufferTracker().follow(trace)


def buffers_of(trace: WarpTrace) -> dict[Operation, Reserve]:
    """Map each `local_alloc` to the trace step that starts its lifetime and holds its bytes.

    The traces of `warp_specialize` workers are searched too.
    """
    steps = (step for group in (trace, *trace.workers) for step in group.steps)
    return {step.op: step for step in steps if type(step) is Reserve}


def slot_at(buffer: Reserve, byte: int) -> int | None:
    """Return the ring slot at an LDS address, or None if the buffer is not a ring.

    In a partitioned buffer, slots are counted from the start of the partition nearest to the
    address.
    """
    span = min(buffer.spans, key=lambda span: max(span.start - byte, byte - span.stop + 1))
    return (byte - span.start) // buffer.slot_bytes if buffer.slot_bytes else None


Overwrites = frozenset[tuple[Reserve, frozenset[Footprint]]]
"""Some buffers, each with the writes to other buffers that have overwritten it."""


class BufferTracker:
    """Tracks which buffers have been overwritten by writes to other, overlapping buffers."""

    def __init__(self, overwrites: Overwrites = frozenset()) -> None:
        self._buffers = {buffer.op: buffer for buffer, _ in overwrites}
        long_ago = Moment(WarpTrace(0), -1)
        self._foreign_writes = {
            buffer.op: dict.fromkeys(writes, long_ago) for buffer, writes in overwrites
        }
        """For each buffer, the writes to other buffers that overlap it, since its own last write.
        """
        # Caches of the buffers that an access touches on purpose, and by accident.
        self._intended: dict[MemoryAccess, list[Reserve]] = {}
        self._unintended: dict[MemoryAccess, list[Operation]] = {}

    def overwrites(self, live: Collection[Operation | None]) -> Overwrites:
        """Return the state from which another tracker can follow the buffers in `live`."""
        kept = (op for op in self._buffers if op in live)
        return frozenset((self._buffers[op], frozenset(self._foreign_writes[op])) for op in kept)

    def follow(self, trace: WarpTrace) -> Iterator[OutOfBounds | Overlap]:
        for at, step in enumerate(trace.steps):
            if type(step) is MemoryAccess and step.footprint and not step.array:
                if fault := self._check(step, step.footprint, Moment(trace, at)):
                    yield fault
            elif type(step) is Reserve:
                if self._buffers.get(step.op) is not step:
                    self._intended.clear()
                    self._unintended.clear()
                self._buffers[step.op] = step
                self._foreign_writes[step.op] = {}
            elif type(step) is Fork:
                for worker in step.workers:
                    yield from self.follow(worker)

    def _check(
        self, access: MemoryAccess, touched: Footprint, now: Moment
    ) -> OutOfBounds | Overlap | None:
        if access not in self._intended:
            named = [self._buffers[op] for op in access.buffers if op in self._buffers]
            if named and not _is_inside(named, touched):
                self._intended[access] = []
                return _out_of_bounds(now, named[0], touched)
            self._intended[access] = [buffer for buffer in named if _overlaps(buffer, touched)]
        if access.mode is Mode.READ:
            for buffer in self._intended[access]:
                for written, write in self._foreign_writes[buffer.op].items():
                    if written.overlap(touched, -1, -1):
                        return Overlap(now, write, buffer.op)
            return None
        if access not in self._unintended:
            others = (buffer for op, buffer in self._buffers.items() if op not in access.buffers)
            self._unintended[access] = [other.op for other in others if _overlaps(other, touched)]
        for op in self._unintended[access]:
            self._foreign_writes[op][touched] = now
        for buffer in self._intended[access]:
            self._foreign_writes[buffer.op].clear()
        return None


def _is_inside(buffers: Sequence[Reserve], touched: Footprint) -> bool:
    """Return whether each touched byte lies in one of `buffers`.

    There can be several, since a fused TDM copy writes more than one buffer.
    """
    spans = [span for buffer in buffers for span in buffer.spans]
    is_in_one_span = any(span.start <= touched.start and touched.end <= span.stop for span in spans)
    return is_in_one_span or _last_byte_outside(spans, touched) is None


def _last_byte_outside(spans: Sequence[range], touched: Footprint) -> int | None:
    if touched.end > _WRAPPED:
        return touched.start - 2 * _WRAPPED
    held = gf2.support(byte_run(span.start, span.stop) for span in spans)
    outside = gf2.support(touched.by_warp) & ~held
    return outside.bit_length() - 1 if outside else None


def _overlaps(buffer: Reserve, touched: Footprint) -> bool:
    return any(span.start < touched.end and touched.start < span.stop for span in buffer.spans)


def _out_of_bounds(now: Moment, buffer: Reserve, touched: Footprint) -> OutOfBounds:
    outside = cast(int, _last_byte_outside(buffer.spans, touched))
    slots = -(-len(buffer.spans[0]) // buffer.slot_bytes) if buffer.slot_bytes else 1
    return OutOfBounds(now, buffer.op, slot_at(buffer, outside), slots)
