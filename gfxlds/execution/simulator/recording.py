"""Finds out where a run of instructions sends each byte, by executing it once on tags.

The handlers are the ordinary ones, so a `Replay` does what the instructions would have done. A tag
is its origin's number above `_ORIGIN_SHIFT`, and the byte's place in that origin below.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import lru_cache
from math import prod
from typing import Any, cast

import numpy as np
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation, SSAValue

from gfxlds.dialects.gfx1250 import bridge, ds, lanes, tdm
from gfxlds.execution.simulator.barriers import Signals
from gfxlds.execution.simulator.dispatch import execute
from gfxlds.execution.simulator.dtypes import Array
from gfxlds.execution.simulator.exchange import SHUFFLES
from gfxlds.execution.simulator.faults import Fault
from gfxlds.execution.simulator.global_memory import GlobalMemory
from gfxlds.execution.simulator.lds import Lds, Region
from gfxlds.execution.simulator.machine import Machine, Observer
from gfxlds.execution.simulator.replay import (
    GlobalBytes,
    Issue,
    LdsBytes,
    Move,
    Replay,
    Source,
    TensorBytes,
    Zeros,
)
from gfxlds.execution.simulator.spread import Spread
from gfxlds.execution.simulator.warps import Tracer, Warps

_ORIGIN_SHIFT = 24
_LITERAL, _LDS, _FIRST_INPUT = 0, 1, 2
_WINDOW_SHIFT = 56
"""A stand-in address has its input's origin above these bits, and starts midway through them."""
_POINTER_SHIFT = 8
"""The stand-ins of a tensor's pointers lie further apart than any lane's run is long."""
_MOST_INPUTS = 100
_WIDEST_RUN_BYTES = 256
_RECORDED = (
    *(ds.DsStoreOp, ds.DsWaitOp, ds.BarrierOp, tdm.DescribeTileOp, tdm.TensorLoadOp),
    *(bridge.FromTensorOp, bridge.ToTensorOp, bridge.ReserveOp, lanes.AsyncLoadOp),
)


class Role(Enum):
    """What a run of instructions does with a value that it is given."""

    ADDRESS = auto()
    """It decides where bytes go, so a replay holds only for an equal one."""
    DATA = auto()
    POINTERS = auto()
    DESCRIPTOR = auto()
    """Its base may change, but not its strides or its bounds."""


def is_recordable(op: Operation) -> bool:
    """Whether it moves whole bytes, computes nothing from them, and leaves global memory alone."""
    if isinstance(op, ds.DsLoadOp):
        shuffle = SHUFFLES.get(op.INSTRUCTION.mnemonic)
        return shuffle is None or shuffle.element_bits % 8 == 0
    return isinstance(op, _RECORDED)


def role_in(op: Operation, operand: SSAValue) -> Role:
    if isinstance(op, tdm.DescribeTileOp) and operand is op.tensor:
        return Role.DESCRIPTOR
    if isinstance(op, bridge.FromTensorOp):
        uses = [use for result in op.results for use in result.uses]
        if all(_is_stored(use.operation, use.index) for use in uses):
            return Role.DATA
        if all(isinstance(use.operation, lanes.AsyncOp) and use.index == 1 for use in uses):
            return Role.POINTERS
    return Role.ADDRESS


def _is_stored(op: Operation, index: int) -> bool:
    return isinstance(op, ds.DsStoreOp) and 0 < index <= len(op.data)


def record(
    ops: Sequence[Operation],
    roles: Mapping[SSAValue, Role],
    given: Sequence[Any],
    like: Machine,
    warps: Warps,
    tracer: Tracer,
    observer: Observer,
) -> Replay | None:
    """None if the ops fault, or do something that a replay cannot. `like` and `warps` stay idle."""
    if len(given) > _MOST_INPUTS:
        return None
    recorder = _Recorder(like, observer)
    group = recorder.warps(warps.count, warps.frame_base_bytes)
    group.tracer = tracer
    try:
        return recorder.follow(ops, roles, given, group)
    except (Fault, _Irregular):
        return None


class _Irregular(Exception):
    pass


def _tags(origin: int, places: Array) -> Array:
    return (places + (origin << _ORIGIN_SHIFT)).astype(np.int32)


@lru_cache(maxsize=1)
def _lds_tags(size_bytes: int) -> Array:
    return _tags(_LDS, np.arange(size_bytes))


def _stand_in_address(origin: int) -> int:
    return (2 * origin + 1) << _WINDOW_SHIFT - 1


@dataclass(frozen=True)
class _Data:
    origin: int


class _TaggedLds(Lds):
    """Every cell starts with its own tag. The bytes that are read while they have it are noted."""

    def __init__(self, size_bytes: int, workgroups: int) -> None:
        super().__init__(size_bytes, workgroups, np.int32)
        self.reset(written=True)
        self.tags = self.cells.reshape(-1)
        self.tags[:] = self.first_tags = _lds_tags(self.tags.size)
        self.was_read = np.zeros(self.tags.size, np.bool_)
        self.reserved: list[tuple[int, int, Operation]] = []
        self.is_changed = False

    def read(self, addresses: Array, width_bytes: int = 1, mask: Array | None = None) -> Array:
        found = super().read(addresses, width_bytes, mask)
        self.was_read[found[found >> _ORIGIN_SHIFT == _LDS] - (_LDS << _ORIGIN_SHIFT)] = True
        return found

    def write(self, addresses: Array, cells: Array, mask: Array | None = None) -> None:
        super().write(addresses, cells, mask)
        self.is_changed = True

    def reserve(self, offset_bytes: int, size_bytes: int, owner: Operation) -> None:
        if self.is_changed:  # a replay reserves first
            raise _Irregular
        super().reserve(offset_bytes, size_bytes, owner)
        self.reserved.append((offset_bytes, size_bytes, owner))


class _TaggedMemory(GlobalMemory):
    """An origin's bytes are numbered in the order in which they are loaded."""

    def __init__(self) -> None:
        super().__init__()
        self.loaded: dict[tuple[int, int], list[Array]] = {}
        """By origin and width: the addresses, less the origin's stand-in."""

    def load_bytes(self, addresses: Array, width_bytes: int, mask: Any = None) -> Array:
        is_on = np.broadcast_to(True if mask is None else mask, addresses.shape)
        cells, wanted = np.zeros((*addresses.shape, width_bytes), np.int32), addresses[is_on]
        if wanted.size:
            origin = int(wanted[0]) >> _WINDOW_SHIFT
            earlier = self.loaded.setdefault((origin, width_bytes), [])
            places = np.arange(wanted.size * width_bytes) + sum(map(len, earlier)) * width_bytes
            if places[-1] >> _ORIGIN_SHIFT or (wanted >> _WINDOW_SHIFT != origin).any():
                raise _Irregular
            earlier.append(wanted - _stand_in_address(origin))
            cells[is_on] = _tags(origin, places).reshape(-1, width_bytes)
        return cells


class _Recorder(Machine):
    def __init__(self, like: Machine, observer: Observer) -> None:
        self._lds, self._memory = _TaggedLds(like.lds.size_bytes, like.workgroups), _TaggedMemory()
        super().__init__(like.target, like.workgroups, self._memory, observer, self._lds)
        self._like = like

    def spread(self, tensor: SSAValue) -> Spread:
        return self._like.spread(tensor)

    def deal(self, tensor: Any, spread: Spread) -> Array:
        if not isinstance(tensor, _Data):
            return super().deal(tensor, spread)
        size = spread.element_bytes
        return _tags(tensor.origin, spread.numbers[..., None] * size + np.arange(size))

    def collect(self, held: Array, spread: Spread) -> Array:
        return held.reshape(-1, spread.element_bytes).take(spread.first_holders, axis=0).ravel()

    def follow(
        self,
        ops: Sequence[Operation],
        roles: Mapping[SSAValue, Role],
        given: Sequence[Any],
        warps: Warps,
    ) -> Replay:
        values = {
            value: _stand_in(value, role, given[index], _FIRST_INPUT + index)
            for index, (value, role) in enumerate(roles.items())
        }
        issues, signals = list[Issue](), self.part(Signals)
        for op in ops:
            before = {name: counter.issued for name, counter in warps.counters.items()}
            signalled = len(signals)
            values.update(
                zip(op.results, execute(self, op, [values[v] for v in op.operands], warps))
            )
            arrivals = tuple((each.address, each.times) for each in signals[signalled:])
            issues += [
                Issue(name, arrivals)
                for name, counter in warps.counters.items()
                if counter.issued > before.get(name, 0)
            ]
        drained = [name for name, each in warps.counters.items() if each.completed == each.issued]

        last, lds = ops[-1], self._lds
        is_written = lds.tags != lds.first_tags
        places = np.flatnonzero(is_written)
        to_lds = list(_moves(places, lds.tags[places]))
        to_result = []
        if isinstance(last, bridge.ToTensorOp):
            to_result = list(_moves(np.arange(len(tags := values[last.result])), tags))
        if len(to_result) > 1 or (to_lds and lds.was_read.any()):
            raise _Irregular
        fetched = self._fetched(list(roles.values()))
        sources: dict[int, Source] = dict(fetched)
        for move in (each for each in to_lds + to_result if each.source not in sources):
            index = move.source - _FIRST_INPUT
            sources[move.source] = (
                TensorBytes(index, self.spread(list(roles)[index]))
                if index >= 0
                else (Zeros(_WIDEST_RUN_BYTES), LdsBytes())[move.source]
            )
        return Replay(
            sources=sources,
            global_bytes=sum(len(each.offsets) * each.width_bytes for each in fetched.values()),
            needed=Region.of(lds.was_read),
            reserved=lds.reserved,
            written=Region.of(is_written),
            to_lds=to_lds,
            result=(self.spread(last.results[0]), to_result[0]) if to_result else None,
            issues=[each for each in issues if each.counter not in drained],
            drained=drained,
        )

    def _fetched(self, roles: Sequence[Role]) -> dict[int, GlobalBytes]:
        found: dict[int, GlobalBytes] = {}
        for (origin, width_bytes), parts in self._memory.loaded.items():
            if origin in found:
                raise _Irregular
            index, offsets = origin - _FIRST_INPUT, np.concatenate(parts)
            merged = _longest_runs(_WIDEST_RUN_BYTES // width_bytes, width_bytes, offsets)
            offsets, pointers = offsets[::merged].copy(), None
            if roles[index] is Role.POINTERS:
                pointers, offsets = np.divmod(offsets, 1 << _POINTER_SHIFT)
            found[origin] = GlobalBytes(index, pointers, offsets, width_bytes * merged)
        return found


def _stand_in(value: SSAValue, role: Role, real: Any, origin: int) -> Any:
    if role is Role.POINTERS:
        shape = cast(TensorType, value.type).get_shape()
        return (_stand_in_address(origin) + (np.arange(prod(shape)) << _POINTER_SHIFT)).reshape(
            shape
        )
    if role is Role.DESCRIPTOR:
        return replace(real, base=_stand_in_address(origin))
    return _Data(origin) if role is Role.DATA else real


def _moves(places: Array, tags: Array) -> Iterator[Move]:
    """One for each origin, in units as wide as both of its sides allow."""
    origins = tags >> _ORIGIN_SHIFT
    for origin in np.flatnonzero(np.bincount(origins)).tolist():
        chosen = origins == origin
        to, taken = places[chosen], tags[chosen].astype(np.int64) & (1 << _ORIGIN_SHIFT) - 1
        if origin == _LITERAL and taken.any():
            raise _Irregular
        sides = (to,) if origin == _LITERAL else (to, taken)
        unit = _longest_runs(_WIDEST_RUN_BYTES, 1, *sides, aligned=True)
        yield Move(origin, unit, to[::unit] // unit, taken[::unit] // unit)


def _longest_runs(most: int, step: int, *sides: Array, aligned: bool = False) -> int:
    """The greatest power of two for which each side falls into runs that rise by `step`."""
    bounds = most | len(sides[0])
    for side in sides:
        starts = np.append(0, np.flatnonzero(np.diff(side) != step) + 1)
        bounds |= int(np.bitwise_or.reduce(starts | side[starts] if aligned else starts))
    return bounds & -bounds
