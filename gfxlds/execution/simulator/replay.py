"""What a run of instructions does at given addresses, as a few gathers and scatters."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import Operation

from gfxlds.execution.simulator.barriers import Signal, issue
from gfxlds.execution.simulator.dtypes import Array, raw_dtype
from gfxlds.execution.simulator.lds import Region
from gfxlds.execution.simulator.machine import Machine
from gfxlds.execution.simulator.spread import Spread
from gfxlds.execution.simulator.warps import Warps


class LdsBytes(NamedTuple):
    """The LDS as it was before."""

    def read(self, machine: Machine, given: Sequence[Any]) -> Array | None:
        return machine.lds.cells.reshape(-1)


class Zeros(NamedTuple):
    size_bytes: int

    def read(self, machine: Machine, given: Sequence[Any]) -> Array | None:
        return np.zeros(self.size_bytes, np.uint8)


class TensorBytes(NamedTuple):
    input: int
    spread: Spread

    def read(self, machine: Machine, given: Sequence[Any]) -> Array | None:
        return self.spread.flattened(given[self.input]).view(np.uint8)


class GlobalBytes(NamedTuple):
    """Runs of global memory, laid end to end."""

    input: int
    pointers: Array | None
    """Which of the input's pointers each run starts from. None if the input is a descriptor."""
    offsets: Array
    width_bytes: int

    def read(self, machine: Machine, given: Sequence[Any]) -> Array | None:
        value = given[self.input]
        bases = value.base if self.pointers is None else value.take(self.pointers)
        return machine.memory.peek(bases + self.offsets, self.width_bytes)


Source = LdsBytes | Zeros | TensorBytes | GlobalBytes


class Move(NamedTuple):
    source: int
    unit_bytes: int
    to: Array
    taken: Array
    """Both are in units."""

    def gather(self, sources: Mapping[int, Array]) -> Array:
        whole = sources[self.source]
        units = whole[: len(whole) & -self.unit_bytes].view(raw_dtype(self.unit_bytes))
        return units.take(self.taken)


class Issue(NamedTuple):
    """An instruction that is still in flight afterwards."""

    counter: str
    arrivals: tuple[tuple[int, int], ...]
    """The address of each mbarrier that it signals, and how many times."""


@dataclass(frozen=True, eq=False, slots=True, kw_only=True)
class Replay:
    sources: Mapping[int, Source]
    global_bytes: int
    needed: Region
    """The LDS that must have been written."""
    reserved: Sequence[tuple[int, int, Operation]]
    written: Region
    to_lds: Sequence[Move]
    result: tuple[Spread, Move] | None
    issues: Sequence[Issue]
    drained: Sequence[str]
    """The counters that end at zero."""

    def apply(self, machine: Machine, given: Sequence[Any], warps: Warps) -> list[Array] | None:
        """The results. None, with nothing changed, where the instructions might fault."""
        lds, sources = machine.lds, dict[int, Array]()
        if not lds.is_written(self.needed):
            return None
        for number, source in self.sources.items():
            if (found := source.read(machine, given)) is None:
                return None
            sources[number] = found
        results: list[Array] = []
        if self.result:
            spread, move = self.result
            results.append(move.gather(sources).view(spread.dtype).reshape(spread.shape))
        for reservation in self.reserved:
            lds.reserve(*reservation)
        for move in self.to_lds:
            lds.cells.view(raw_dtype(move.unit_bytes)).put(move.to, move.gather(sources))
        lds.mark_written(self.written)
        machine.memory.bytes_read += self.global_bytes
        for name, arrivals in self.issues:
            if arrivals:
                issue(machine, warps.counters[name], [Signal(*each) for each in arrivals])
            else:
                warps.counters[name].issue()
        for name in self.drained:
            warps.counters[name].wait(0)
        return results
