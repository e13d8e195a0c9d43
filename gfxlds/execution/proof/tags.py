"""The machine that moves tags: each cell says which byte of which element it is.

A tag is 64 bits, and each half names one nibble, so that a 4-bit exchange can be followed too.
A byte that belongs to no element of the access is poisoned with a tag that holds its address.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from gfxlds.execution.simulator.dtypes import Array
from gfxlds.execution.simulator.faults import Fault
from gfxlds.execution.simulator.lds import Lds
from gfxlds.execution.simulator.machine import Machine
from gfxlds.execution.simulator.spread import Spread
from gfxlds.target import Target

_HALF_BITS = 32
_FIRST_POISON = 1 << 10
"""Above any real byte, which a cell may hold too."""
_FIRST_ELEMENT = 1 << 20


def _tags(serials: Array) -> Array:
    """Serial s has nibbles 2s and 2s + 1."""
    return (serials.astype(np.int64) * (2 + (2 << _HALF_BITS)) + (1 << _HALF_BITS)).view(np.uint64)


def element_tags(numbers: Array, element_bytes: int) -> Array:
    """The tags of the elements with these numbers, with an axis added for their bytes."""
    return _tags(numbers[..., None] * element_bytes + (_FIRST_ELEMENT + np.arange(element_bytes)))


@dataclass(frozen=True, slots=True)
class Origin:
    """What one half of a tag says. Neither field is set for a plain number."""

    byte: int | None
    """Counted over the tagged elements, laid end to end."""
    poisoned_address: int | None
    is_high_nibble: bool

    @staticmethod
    def of(tag: int, high_half: bool = False) -> Origin:
        serial, high = divmod(tag >> _HALF_BITS if high_half else tag % (1 << _HALF_BITS), 2)
        if serial >= _FIRST_ELEMENT:
            return Origin(serial - _FIRST_ELEMENT, None, bool(high))
        return Origin(None, serial - _FIRST_POISON if serial >= _FIRST_POISON else None, bool(high))


@dataclass(frozen=True, eq=False, slots=True)
class Held:
    """A tensor as the lanes hold it, every copy of an element apart."""

    cells: Array
    """[workgroup, warp, lane, register, byte]."""


@dataclass(frozen=True, eq=False, slots=True)
class Write:
    """The arguments of one `Lds.write`, broadcast together."""

    addresses: Array
    cells: Array
    mask: Array


class TaggedLds(Lds):
    """Keeps every write, so that a wrong one cannot hide under a later right one."""

    def __init__(self, target: Target, workgroups: int) -> None:
        super().__init__(target.lds_bytes, workgroups, np.uint64)
        self.writes: list[Write] = []
        self._poison = _tags(_FIRST_POISON + np.arange(self.size_bytes))

    def start(self) -> None:
        """Poison every byte. It can still be read, so that a failure can say where it went."""
        self.reset(written=True)
        self.cells[:] = self._poison
        self.writes.clear()

    def write(self, addresses: Array, cells: Array, mask: Array | None = None) -> None:
        super().write(addresses, cells, mask)
        shape = (self.workgroups, *addresses.shape[1:])
        on = np.ones(shape, np.bool_) if mask is None else np.broadcast_to(mask, shape)
        if addresses.shape != shape or cells.shape[:-1] != shape:
            addresses = np.broadcast_to(addresses, shape)
            cells = np.broadcast_to(cells, (*shape, cells.shape[-1]))
        self.writes.append(Write(addresses, cells, on))


class TagMachine(Machine):
    """Its tensors are `Held` tags. A numpy tensor, such as one of indices, still moves as bytes."""

    def __init__(self, target: Target, workgroups: int) -> None:
        self.tagged = TaggedLds(target, workgroups)
        super().__init__(target, workgroups, lds=self.tagged)
        self.misalignment: Fault | None = None
        """The first since `reset`. The load goes on, so that a failure can say what it spoils."""

    def reset(self) -> None:
        super().reset()
        self.tagged.start()
        self.misalignment = None

    def misaligned(self, fault: Fault) -> None:
        self.misalignment = self.misalignment or fault

    def deal(self, tensor: Any, spread: Spread) -> Array:
        return tensor.cells if isinstance(tensor, Held) else super().deal(tensor, spread)

    def collect(self, held: Array, spread: Spread) -> Held:
        return Held(held)
