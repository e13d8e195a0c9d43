"""Follows each tile from its write to its reads, to find the signs of a wrong slot index.

A stricter wait can remove the race that a wrong index causes, but the kernel then still reads the
wrong tile. These signs prove nothing. They only decide which fixes are worth offering.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from msgspec import Struct, field
from xdsl.dialects import arith
from xdsl.ir import Operation, SSAValue

from gfxlds.analysis.ir.call_graph import enclosing_ops
from gfxlds.analysis.ir.flow import loop_counted_by
from gfxlds.analysis.ir.memdesc import allocations
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.races.calls import buffer_text, call_text, place_of
from gfxlds.analysis.races.fixes.formulas import Binary, formula_of
from gfxlds.analysis.races.happens_before.faults import Moment
from gfxlds.analysis.races.happens_before.schedule import History, play
from gfxlds.analysis.races.happens_before.trace import Iterations, MemoryAccess, Mode, WarpTrace
from gfxlds.dialects import scf
from gfxlds.dialects.arith import predicate_of
from gfxlds.dialects.effects import Mechanism

_LOOPS = (scf.ForOp, scf.WhileOp)
_KEPT_READS = 16


class Misuse(NamedTuple):
    """An access that seems to use the wrong slot, and the access that it conflicts with, if any."""

    access: Moment
    other: Moment | None
    note: str


class _Tile(Struct):
    """The data that one write put in a buffer, with the reads of it so far."""

    write: Moment
    reads: list[Moment] = field(default_factory=list[Moment])
    may_be_unread: bool = False
    has_seen_loop: bool = False
    """Whether a loop has read the buffer since."""
    overtaken_by: Moment | None = None
    """The first read of a later tile."""


def first_misuse(
    kernel: LdsKernel, trace: WarpTrace, buffer: Operation, is_strict: bool = False
) -> Misuse | None:
    """Return the first sign in a trace that an access to a buffer uses the wrong slot.

    A tile may be lost if the buffer's reads are optional, and a slot may be empty if its writes
    are. Neither is allowed if `is_strict`, and nor is one op reading a tile twice.
    """
    uses = {
        step
        for group in (trace, *trace.workers)
        for step in set(group.steps)
        if type(step) is MemoryAccess and buffer in step.buffers
    }
    accesses = (Moment(trace, at) for at, step in enumerate(trace.steps) if step in uses)
    if trace.workers:
        play(trace, history=(history := History()))
        accesses = (moment for moment in history.order if moment.step in uses)
    return next(_Ring(kernel, buffer, is_strict).follow(accesses), None)


class _Ring:
    """The tiles that one buffer holds, oldest first."""

    def __init__(self, kernel: LdsKernel, buffer: Operation, is_strict: bool) -> None:
        self._name = buffer_text(buffer)
        self._is_strict = is_strict
        events = [
            event
            for event in kernel.events
            if event.memdesc
            and event.mechanism is not Mechanism.MBARRIER
            and buffer in allocations(event.memdesc)
        ]
        reads = [event.op for event in events if event.kind == "read"]
        writes = [event.op for event in events if event.kind == "write"]
        self._may_skip_reads = not reads or (not is_strict and _may_skip(reads, writes))
        self._may_skip_writes = not writes or (not is_strict and _may_skip(writes, reads))
        self._read_depth = max(map(_loop_depth, reads), default=0)
        self._is_refilled = False
        """Whether a loop has written to the buffer."""
        self._first_reads: dict[Operation, tuple[Moment, bool]] = {}
        """The first read of each op, and whether its tile had been read before."""
        self._tiles: list[_Tile] = []

    def follow(self, accesses: Iterator[Moment]) -> Iterator[Misuse]:
        for moment in accesses:
            if moment.access.footprint is None:  # a copy that is switched off
                self._may_skip_writes = True
            elif moment.access.mode is Mode.WRITE:
                yield from self._write(moment)
            else:
                yield from self._read(moment)
        for tile in self._tiles:
            if tile.overtaken_by and self._is_lost(tile):
                note = (
                    f"{_named(tile.overtaken_by)} passes over the tile that "
                    f"{_named(tile.write)} put in {self._name}, which nothing reads"
                )
                yield Misuse(tile.overtaken_by, tile.write, note)

    def _write(self, write: Moment) -> Iterator[Misuse]:
        now = _iterations(write)
        is_filler = not write.access.is_copy and not now
        for tile in self._tiles:
            # A pipeline that ends, or starts again, drops what it fetched too far ahead.
            is_outside = len(now) < self._read_depth
            is_over = is_outside and (_iterations(tile.write) != now or tile.has_seen_loop)
            tile.may_be_unread |= is_over or is_filler or not _loops(tile.write) <= _loops(write)
        self._is_refilled |= bool(now)
        for tile in self._tiles_under(write):
            self._tiles.remove(tile)
            if self._is_lost(tile):
                note = (
                    f"{_named(write)} overwrites the tile that "
                    f"{_named(tile.write)} put in {self._name}, which nothing has read"
                )
                yield Misuse(write, tile.write, note)
        self._tiles.append(_Tile(write, may_be_unread=is_filler))

    def _read(self, read: Moment) -> Iterator[Misuse]:
        tiles = self._tiles_under(read)
        if not tiles:
            if not self._may_skip_writes:
                note = f"{_named(read)} reads a slot of {self._name} that was never filled"
                yield Misuse(read, None, note)
            return
        for tile in self._tiles if _iterations(read) else ():
            tile.has_seen_loop = True
        is_used = bool(tiles[0].reads)
        first_read, was_used = self._first_reads.setdefault(read.step.op, (read, is_used))
        if was_used and not is_used and not self._may_skip_writes:
            # An op that takes new tiles began with an old one, so it runs behind.
            yield self._not_refilled(first_read, None)
        for older in self._tiles[: self._tiles.index(tiles[0])]:
            if older.write.access.is_copy == tiles[0].write.access.is_copy:
                older.overtaken_by = older.overtaken_by or read
        for tile in tiles:
            if self._is_stale(tile, read):
                yield self._not_refilled(read, tile.write)
            tile.reads = [*tile.reads[-_KEPT_READS:], read]

    def _not_refilled(self, read: Moment, write: Moment | None) -> Misuse:
        return Misuse(
            read, write, f"{_named(read)} reads a slot of {self._name} that was not refilled"
        )

    def _is_stale(self, tile: _Tile, read: Moment) -> bool:
        """Return whether a tile was used up already, by the same op or by a loop that has ended."""
        if self._may_skip_writes:
            return False
        is_repeated = any(earlier.step.op is read.step.op for earlier in tile.reads)
        is_left_over = any(
            earlier.trace is read.trace and not _loops(earlier) <= _loops(read)
            for earlier in tile.reads
        )
        return (self._is_strict and is_repeated) or (self._is_refilled and is_left_over)

    def _tiles_under(self, moment: Moment) -> list[_Tile]:
        touched = moment.access.footprint
        return [
            tile
            for tile in self._tiles
            if touched and (held := tile.write.access.footprint) and held.overlap(touched, -1, -1)
        ]

    def _is_lost(self, tile: _Tile) -> bool:
        return not (tile.reads or tile.may_be_unread or self._may_skip_reads)


def _named(moment: Moment) -> str:
    return f"the {call_text(moment.step.op)} of {place_of(moment.step.op)}"


def _iterations(moment: Moment) -> Iterations:
    return moment.trace.iterations_at(moment.at)


def _loops(moment: Moment) -> set[Operation]:
    return {loop for loop, _ in _iterations(moment)}


def _loop_depth(op: Operation) -> int:
    return sum(isinstance(outer, _LOOPS) for outer in enclosing_ops(op))


def _may_skip(ops: Sequence[Operation], partners: Sequence[Operation]) -> bool:
    """Return whether an `if` may skip one of `ops`, but not those of `partners` in its loop."""
    for op in ops:
        outer = enclosing_ops(op)
        inside = list(takewhile(lambda holder: not isinstance(holder, _LOOPS), outer))
        branches = (holder for holder in inside if isinstance(holder, scf.IfOp))
        branch = next((branch for branch in branches if not _guards_an_end(branch)), None)
        if branch is None or any(isinstance(inner, _LOOPS) for inner in branch.walk()):
            continue
        loop = outer[len(inside) :][:1]
        in_loop = [other for other in partners if loop and loop[0].is_ancestor(other)]
        if not in_loop or not all(other.parent is op.parent for other in in_loop):
            return True
    return False


def _guards_an_end(branch: scf.IfOp) -> bool:
    """Return whether an `if` only skips a loop's first or last iterations, as `i + 1 < n` does."""
    test = branch.condition.owner
    if not isinstance(test, arith.CmpiOp) or predicate_of(test) in ("eq", "ne"):
        return False
    sides = (formula_of(side, keeps_names=False) for side in test.operands)
    counters = (
        side.left if isinstance(side, Binary) and side.symbol in "+-" else side for side in sides
    )
    return any(isinstance(side, SSAValue) and loop_counted_by(side) for side in counters)
