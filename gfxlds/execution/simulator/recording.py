"""Records where a sequence of instructions moves each byte, for `replay` to repeat.

`record` simulates the instructions once with each byte replaced by a tag that says where it came
from. It uses the ordinary instruction handlers, so a `Replay` does exactly what they would. A tag's
bits from `_ORIGIN_SHIFT` up number its source (a literal, LDS or an input), and the lower bits give
the byte's position in that source.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from enum import Enum, auto
from functools import lru_cache
from itertools import groupby
from math import prod
from typing import Any, cast

import numpy as np
from msgspec import Struct
from xdsl.dialects.builtin import TensorType, i1
from xdsl.ir import Operation, SSAValue

from gfxlds.dialects import tt
from gfxlds.dialects.gfx1250 import alu, bridge, direct, ds, lanes, tdm
from gfxlds.execution.simulator.barriers import Signals
from gfxlds.execution.simulator.dispatch import execute
from gfxlds.execution.simulator.dtypes import Array, numpy_dtype
from gfxlds.execution.simulator.exchange import SHUFFLES
from gfxlds.execution.simulator.faults import Fault
from gfxlds.execution.simulator.global_memory import GlobalMemory
from gfxlds.execution.simulator.lds import ByteSet, Lds
from gfxlds.execution.simulator.machine import Machine, Observer, TraceSink, Warps
from gfxlds.execution.simulator.patterns import Pattern, PatternCache
from gfxlds.execution.simulator.replay import (
    BufferBytes,
    ByteSource,
    Issue,
    LdsBytes,
    Move,
    PointedBytes,
    Replay,
    TensorBytes,
    TileBytes,
    Zeros,
)
from gfxlds.execution.simulator.spread import Spread
from gfxlds.support.structs import replace

_ORIGIN_SHIFT = 24
_LITERAL, _LDS, _FIRST_INPUT = 0, 1, 2
_WINDOW_SHIFT = 56
"""The bit at which the input's number starts in the fake global addresses used to record.

The lower bits hold an offset from that input's base.
"""
_POINTER_SHIFT = 8
"""The log2 of the distance in bytes between consecutive fake pointers.

These replace a tensor of pointers or offsets while instructions are recorded for replay. The
distance exceeds the bytes that a lane loads through one pointer.
"""
_MAX_INPUTS = 100
_LANE_LOADS = lanes.AsyncLoadOp | direct.DirectLoadOp


class InputRole(Enum):
    """How a recorded instruction sequence uses an operand: as an address, as data, etc.

    The role decides whether the recording can be replayed with another value of that operand.
    """

    ADDRESS = auto()
    """The input helps to compute addresses.

    A recording of the instructions can therefore be replayed only if this input has the same value.
    """
    DATA = auto()
    POINTERS = auto()
    BASE = auto()
    OFFSETS = auto()
    """The base pointer and the tensor of offsets of a buffer load. Each may take any value."""
    DESCRIPTOR = auto()
    """The input is a tensor descriptor.

    A replay is valid for any base address, but only for the same strides and bounds.
    """


def is_recordable(op: Operation) -> bool:
    """Return whether the data movement of `op` can be recorded once and then replayed.

    The op must do nothing but move whole bytes or synchronise, and must not write global memory.
    """
    if isinstance(op, ds.DsLoadOp):
        shuffle = SHUFFLES.get(op.INSTRUCTION.mnemonic)
        return shuffle is None or shuffle.element_bits % 8 == 0
    is_ds = isinstance(op, ds.DsStoreOp | ds.DsWaitOp | ds.BarrierOp | direct.PermuteOp)
    is_load = isinstance(op, _LANE_LOADS | tdm.DescribeTileOp | tdm.TensorLoadOp)
    is_bridge = isinstance(op, bridge.FromTensorOp | bridge.ToTensorOp | bridge.ReserveOp)
    return is_ds or is_load or is_bridge


def role_in(op: Operation, operand: SSAValue) -> InputRole:
    if isinstance(op, tdm.DescribeTileOp) and operand is op.tensor:
        return InputRole.DESCRIPTOR
    if isinstance(op, direct.BufferLoadOp) and operand is op.base:
        return InputRole.BASE
    if not isinstance(op, bridge.FromTensorOp):
        return InputRole.ADDRESS
    if all(_is_stored(use.operation, use.index) for result in op.results for use in result.uses):
        return InputRole.DATA
    element = cast(TensorType, operand.type).element_type
    if element == i1 or not all(map(_only_locates_global_data, op.results)):
        return InputRole.ADDRESS
    return InputRole.POINTERS if isinstance(element, tt.PointerType) else InputRole.OFFSETS


def _only_locates_global_data(value: SSAValue) -> bool:
    """Return whether a register serves only as, or for, the global address of lanes' loads."""
    return all(
        all(map(_only_locates_global_data, use.operation.results))
        if isinstance(use.operation, alu.AluOp | direct.PermuteOp)
        else isinstance(use.operation, _LANE_LOADS) and use.index == 1
        for use in value.uses
    )


def _is_stored(op: Operation, index: int) -> bool:
    return isinstance(op, ds.DsStoreOp) and 0 < index <= len(op.data)


def record(
    ops: Sequence[Operation],
    roles: Mapping[SSAValue, InputRole],
    inputs: Sequence[Any],
    machine: Machine,
    warps: Warps,
    tracer: TraceSink,
    observer: Observer,
) -> Replay | None:
    """Simulate `ops` once, and return a `Replay` that repeats their data movement.

    Return None if they raise `Fault` or cannot be replayed. `machine` and `warps` are left
    unchanged.
    """
    if len(inputs) > _MAX_INPUTS:
        return None
    recorder = _Recorder(machine, observer)
    group = recorder.warps(warps.count, warps.frame_base_bytes)
    group.tracer = tracer
    try:
        return recorder.record(ops, roles, inputs, group)
    except (Fault, _NotReplayable):
        return None


class _NotReplayable(Exception):
    pass


def _tags(origin: int, places: Array) -> Array:
    return places.astype(np.int32, copy=False) + (origin << _ORIGIN_SHIFT)


@lru_cache(maxsize=1)
def _lds_tags(size_bytes: int) -> Array:
    return _tags(_LDS, np.arange(size_bytes, dtype=np.int32))


def _placeholder_address(origin: int) -> int:
    return (2 * origin + 1) << _WINDOW_SHIFT - 1


class _Data(Struct, frozen=True):
    origin: int


class _RecordingLds(Lds):
    """A simulated LDS that records which of its initial bytes are read.

    Each byte starts as a tag that encodes its own address, so its destination can be traced.
    """

    def __init__(self, size_bytes: int, workgroups: int) -> None:
        super().__init__(size_bytes, workgroups, np.int32)
        self.reset(written=True)
        self.tags = self.cells.reshape(-1)
        self.tags[:] = self.first_tags = _lds_tags(self.tags.size)
        self.was_read = np.zeros(self.tags.size, np.bool_)
        self.reserved: list[tuple[int, int, Operation]] = []
        self.reads: list[tuple[Array, int]] = []
        self.skipped: list[tuple[Array, Operation]] = []
        self.is_changed = False

    def read(self, addresses: Array, width_bytes: int = 1, mask: Array | None = None) -> Array:
        tags = super().read(addresses, width_bytes, mask)
        if not self.is_changed:
            self.reads.append((addresses, width_bytes))
        self.was_read[tags[tags >> _ORIGIN_SHIFT == _LDS] - (_LDS << _ORIGIN_SHIFT)] = True
        return tags

    def write(self, addresses: Array, cells: Array, mask: Array | None = None) -> None:
        super().write(addresses, cells, mask)
        self.is_changed = True

    def skip_bytes(self, places: Array, copy: Operation) -> None:
        # A replay skips before it writes, so leave out what earlier instructions have written.
        self.skipped.append((places[self.tags[places] == self.first_tags[places]], copy))

    def reserve(self, offset_bytes: int, size_bytes: int, owner: Operation) -> None:
        if self.is_changed:  # a replay reserves first
            raise _NotReplayable
        super().reserve(offset_bytes, size_bytes, owner)
        self.reserved.append((offset_bytes, size_bytes, owner))


class _RecordingMemory(GlobalMemory):
    """A stand-in for global memory whose loads return labels (tags) in place of data.

    It is used to record where a sequence of instructions moves each byte. A tag says which input of
    the sequence supplied the address, and how many bytes were loaded through that input before this
    one.
    """

    def __init__(self) -> None:
        super().__init__()
        self.loaded: dict[tuple[int, int], list[Array]] = {}
        """The global addresses loaded so far, as byte offsets from their base pointer.

        The key is the number of the operand that supplied the base, and the load's width in bytes.
        """

    def load_bytes(self, addresses: Array, width_bytes: int, mask: Any = None) -> Array:
        is_on = np.broadcast_to(True if mask is None else mask, addresses.shape)
        cells = np.zeros((*addresses.shape, width_bytes), np.int32)
        wanted = addresses[is_on]
        if wanted.size:
            origin = int(wanted[0]) >> _WINDOW_SHIFT
            earlier = self.loaded.setdefault((origin, width_bytes), [])
            places = np.arange(wanted.size * width_bytes) + sum(map(len, earlier)) * width_bytes
            if places[-1] >> _ORIGIN_SHIFT or (wanted >> _WINDOW_SHIFT != origin).any():
                raise _NotReplayable
            self.bytes_read += len(places)
            earlier.append(wanted - _placeholder_address(origin))
            cells[is_on] = _tags(origin, places).reshape(-1, width_bytes)
        return cells


class _Recorder(Machine):
    def __init__(self, machine: Machine, observer: Observer) -> None:
        self._lds, self._memory = (
            _RecordingLds(machine.lds.size_bytes, machine.workgroups),
            _RecordingMemory(),
        )
        super().__init__(machine.target, machine.workgroups, self._memory, observer, self._lds)
        self._machine = machine
        self.keeping_copies = machine.keeping_copies

    def spread(self, tensor: SSAValue) -> Spread:
        return self._machine.spread(tensor)

    def distribute(self, tensor: Any, spread: Spread) -> Array:
        if not isinstance(tensor, _Data):
            return super().distribute(tensor, spread)
        size = spread.element_bytes
        return _tags(tensor.origin, spread.numbers[..., None] * size + np.arange(size))

    def collect(self, held: Array, spread: Spread) -> Array:
        return held.reshape(-1, spread.element_bytes).take(spread.first_holders, axis=0).ravel()

    def record(
        self,
        ops: Sequence[Operation],
        roles: Mapping[SSAValue, InputRole],
        inputs: Sequence[Any],
        warps: Warps,
    ) -> Replay:
        """Execute `ops` with labels instead of data, and build a `Replay` from where they go."""
        values = {
            value: _placeholder(value, roles, inputs[index], _FIRST_INPUT + index)
            for index, value in enumerate(roles)
        }
        issues = [issued for op in ops for issued in self._execute(op, values, warps)]
        drained = [
            name for name, counter in warps.counters.items() if counter.completed == counter.issued
        ]
        outstanding = (issued for issued in issues if issued.counter not in drained)

        last, lds = ops[-1], self._lds
        is_written = lds.tags != lds.first_tags
        places = np.flatnonzero(is_written)
        to_lds = list(_moves(places, lds.tags[places]))
        to_result = []
        if isinstance(last, bridge.ToTensorOp):
            tags = values[last.result]
            to_result = list(_moves(np.arange(len(tags)), tags))
        if len(to_result) > 1 or (to_lds and lds.was_read.any()):
            raise _NotReplayable
        fetched = self._fetched(roles)
        sources = {
            move.source: self._source(move, list(roles))
            for move in to_lds + to_result
            if move.source not in fetched
        }
        return Replay(
            sources={**fetched, **sources},
            global_bytes=self._memory.bytes_read,
            needed=ByteSet.of(lds.was_read),
            reads=lds.reads,
            skipped=lds.skipped,
            reserved=lds.reserved,
            written=ByteSet.of(is_written),
            copied=lds.copied_bytes(),
            to_lds=to_lds,
            result=(self.spread(last.results[0]), to_result[0]) if to_result else None,
            issues=[(issued, len(list(like))) for issued, like in groupby(outstanding)],
            drained=drained,
        )

    def _execute(self, op: Operation, values: dict[SSAValue, Any], warps: Warps) -> list[Issue]:
        """Execute one op, and return the instructions that it added to the wait counters."""
        signals = self.part(Signals)
        signalled = len(signals)
        before = {name: counter.issued for name, counter in warps.counters.items()}
        results = execute(self, op, [values[operand] for operand in op.operands], warps)
        values.update(zip(op.results, results))
        arrivals = tuple((signal.address, signal.times) for signal in signals[signalled:])
        return [
            Issue(name, arrivals)
            for name, counter in warps.counters.items()
            if counter.issued > before.get(name, 0)
        ]

    def _source(self, move: Move, inputs: Sequence[SSAValue]) -> ByteSource:
        origin = move.source
        if origin == _LITERAL:
            return Zeros(move.taken.size_bytes)
        if origin == _LDS:
            return LdsBytes()
        return TensorBytes(origin - _FIRST_INPUT, self.spread(inputs[origin - _FIRST_INPUT]))

    def _fetched(self, roles: Mapping[SSAValue, InputRole]) -> dict[int, ByteSource]:
        fetched: dict[int, ByteSource] = {}
        in_order = list(roles.values())
        for (origin, width_bytes), parts in self._memory.loaded.items():
            if origin in fetched:
                raise _NotReplayable
            index, offsets = origin - _FIRST_INPUT, np.concatenate(parts)
            elements, within = np.divmod(offsets, 1 << _POINTER_SHIFT)
            if in_order[index] is InputRole.DESCRIPTOR:
                fetched[origin] = TileBytes(index, Pattern(offsets, width_bytes))
            elif in_order[index] is InputRole.POINTERS:
                fetched[origin] = PointedBytes(
                    index, elements, PatternCache(width_bytes, 1, within)
                )
            else:
                patterns = PatternCache(width_bytes, _buffer_element_bytes(roles), within)
                tensor = in_order.index(InputRole.OFFSETS)
                fetched[origin] = BufferBytes(tensor, elements, patterns, index)
        return fetched


def _buffer_element_bytes(roles: Mapping[SSAValue, InputRole]) -> int:
    (base,) = (value for value, role in roles.items() if role is InputRole.BASE)
    return numpy_dtype(cast(tt.PointerType, base.type).pointee_type).itemsize


def _placeholder(
    value: SSAValue, roles: Mapping[SSAValue, InputRole], real: Any, origin: int
) -> Any:
    role = roles[value]
    if role in (InputRole.POINTERS, InputRole.OFFSETS):
        shape = cast(TensorType, value.type).get_shape()
        offsets = np.arange(prod(shape)).reshape(shape) << _POINTER_SHIFT
        if role is InputRole.OFFSETS:
            return offsets // _buffer_element_bytes(roles)
        return _placeholder_address(origin) + offsets
    if role is InputRole.BASE:
        return _placeholder_address(origin)
    if role is InputRole.DESCRIPTOR:
        return replace(real, base=_placeholder_address(origin))
    return _Data(origin) if role is InputRole.DATA else real


def _moves(places: Array, tags: Array) -> Iterator[Move]:
    """Yield the copies that replay a recorded movement of bytes, one for each data source.

    Each entry of `tags` says from which data source and offset a byte came, and the same entry of
    `places` says where it goes.
    """
    origins = tags >> _ORIGIN_SHIFT
    for origin in np.flatnonzero(np.bincount(origins)).tolist():
        chosen = origins == origin
        to, taken = places[chosen], tags[chosen] & (1 << _ORIGIN_SHIFT) - 1
        if origin == _LITERAL:
            if taken.any():
                raise _NotReplayable
            taken = np.arange(len(to))
        yield Move(origin, Pattern.of_bytes(taken), Pattern.of_bytes(to))
