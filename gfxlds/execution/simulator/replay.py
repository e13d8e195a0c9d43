"""Repeats the effect of a recorded sequence of instructions on new data, as a few numpy copies."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
from xdsl.ir import Operation

from gfxlds.dialects.amdg.buffers import BUFFER_BYTES
from gfxlds.execution.simulator.barriers import Signal, issue
from gfxlds.execution.simulator.dtypes import Array
from gfxlds.execution.simulator.faults import Fault
from gfxlds.execution.simulator.lds import POISON_STORED, ByteSet, Lds, element_flags
from gfxlds.execution.simulator.machine import Machine, Warps
from gfxlds.execution.simulator.patterns import Pattern, PatternCache
from gfxlds.execution.simulator.spread import Spread


class LdsBytes(NamedTuple):
    """A data source for a replay: the contents of LDS before the replayed instructions."""

    def read(self, machine: Machine, inputs: Sequence[Any]) -> Array | None:
        return machine.lds.cells


class Zeros(NamedTuple):
    """A data source for a replay: constant zero bytes."""

    size_bytes: int

    def read(self, machine: Machine, inputs: Sequence[Any]) -> Array | None:
        return np.zeros(self.size_bytes, np.uint8)


class TensorBytes(NamedTuple):
    """A data source for a replay: the bytes of an input tensor, in row-major order."""

    input: int
    spread: Spread

    def read(self, machine: Machine, inputs: Sequence[Any]) -> Array | None:
        return self.spread.flattened(inputs[self.input]).view(np.uint8)


class TileBytes(NamedTuple):
    """A data source for a replay: global memory at the base of an input tensor descriptor."""

    input: int
    pattern: Pattern

    def read(self, machine: Machine, inputs: Sequence[Any]) -> Array | None:
        return machine.memory.peek(self.pattern, inputs[self.input].base)


class PointedBytes(NamedTuple):
    """A data source for a replay: global memory at some of an input tensor's pointers."""

    input: int
    elements: Array
    patterns: PatternCache

    def read(self, machine: Machine, inputs: Sequence[Any]) -> Array | None:
        return machine.memory.peek(*self.patterns.find(inputs[self.input].take(self.elements)))


class BufferBytes(NamedTuple):
    """A data source for a replay: global memory at some of an input tensor's buffer offsets."""

    input: int
    elements: Array
    patterns: PatternCache
    base_input: int

    def read(self, machine: Machine, inputs: Sequence[Any]) -> Array | None:
        pattern, offset = self.patterns.find(inputs[self.input].take(self.elements))
        if offset + pattern.start < 0 or offset + pattern.stop > BUFFER_BYTES:
            return None
        return machine.memory.peek(pattern, int(inputs[self.base_input]) + offset)


ByteSource = LdsBytes | Zeros | TensorBytes | TileBytes | PointedBytes | BufferBytes


class Move(NamedTuple):
    """One copy that a replay of recorded instructions performs.

    It takes bytes from `source`, which numbers the literals, LDS or an input, and puts them in LDS
    or in the result tensor.
    """

    source: int
    taken: Pattern
    to: Pattern


class Issue(NamedTuple):
    """An asynchronous instruction that is still outstanding when a recorded sequence ends.

    Each replay adds it to its wait counter again.
    """

    counter: str
    arrivals: tuple[tuple[int, int], ...]
    """The address of each mbarrier that the instruction signals, and how many times."""


class Replay(Struct, frozen=True, eq=False, kw_only=True):
    """The recorded effect of a sequence of instructions, which can be applied to new data.

    It is valid only for the LDS addresses with which it was recorded.
    """

    sources: Mapping[int, ByteSource]
    global_bytes: int
    needed: ByteSet
    """The LDS bytes that the recorded instructions expect to be initialised already.

    If any is not, the recording can be replayed only with `poison`.
    """
    reads: Sequence[tuple[Array, int]]
    """The addresses and the width of each read of LDS, in order."""
    skipped: Sequence[tuple[Array, Operation]]
    """The bytes that each masked instruction of a copy leaves as they were, and that copy."""
    reserved: Sequence[tuple[int, int, Operation]]
    written: ByteSet
    copied: ByteSet
    """The written bytes that come from a copy, if the machine tracks that."""
    to_lds: Sequence[Move]
    result: tuple[Spread, Move] | None
    issues: Sequence[tuple[Issue, int]]
    """Each outstanding instruction, with how many like it there are in a row."""
    drained: Sequence[str]
    """The names of the wait counters that are zero after the replay."""

    def apply(self, machine: Machine, inputs: Sequence[Any], warps: Warps) -> list[Array] | None:
        """Apply the recorded effect to `machine`, and return the instructions' results.

        Return None, and change nothing, if the instructions might fault on these inputs. The
        caller must see to the bytes in `needed`.
        """
        lds = machine.lds
        sources: dict[int, Array] = {}
        for number, source in self.sources.items():
            if (data := source.read(machine, inputs)) is None:
                return None
            sources[number] = data
        results: list[Array] = []
        if self.result:
            spread, move = self.result
            data = move.taken.read(sources[move.source], 0)
            results.append(data.view(spread.dtype).reshape(spread.shape))
        for reservation in self.reserved:
            lds.reserve(*reservation)
        for skip in self.skipped:
            lds.skip_bytes(*skip)
        for source, taken, to in self.to_lds:
            to.write(lds.cells, 0, taken.read(sources[source], 0))
        lds.mark_replayed(self.needed, self.written, self.copied)
        machine.memory.bytes_read += self.global_bytes
        for (name, arrivals), times in self.issues:
            if not arrivals:
                warps.counters[name].issue(times=times)
                continue
            for _ in range(times):
                issue(machine, warps.counters[name], [Signal(*arrival) for arrival in arrivals])
        for name in self.drained:
            warps.counters[name].wait(0)
        return results

    def poison(self, lds: Lds) -> tuple[Fault, Array] | None:
        """Return the first fault of a load of meaningless bytes, and its elements' flags.

        Return None if the instructions must be run one by one to tell that.
        """
        if self.result is None:
            return None
        spread, move = self.result
        if not isinstance(self.sources[move.source], LdsBytes):
            return None
        flags = element_flags(move.taken.read(lds.flags, 0), spread.shape)
        if np.count_nonzero(flags & POISON_STORED):
            return None
        try:
            for addresses, width_bytes in self.reads:
                lds.read(addresses, width_bytes)
        except Fault as fault:
            return fault.with_traceback(None), flags
        return None
