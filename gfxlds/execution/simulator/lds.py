"""The LDS of each workgroup of a cluster, and which of its bytes have been written."""

from __future__ import annotations

from functools import reduce
from math import prod
from typing import Any

import numpy as np
from msgspec import Struct
from xdsl.ir import Operation

from gfxlds.dialects.common import position_of, source_of
from gfxlds.execution.simulator.dtypes import Array, bounds_of
from gfxlds.execution.simulator.faults import LaneFault

# The flags of a byte that holds no meaningful data. They must fit in a nibble.
NEVER_WRITTEN = 1
KEPT = 2
"""A masked copy skipped the byte, and left old data in it."""
POISON_STORED = 4
"""The byte was stored from a value that was computed from flagged bytes."""

# The history of a byte since its last write.
_COPIED, _READ = 1, 2


class ByteSet(Struct, frozen=True, eq=False):
    """A set of bytes in the workgroups' LDS, which is taken as one flat array."""

    span: slice
    members: Array
    """For each byte of `span`, 0xFF if it is in the set, and otherwise 0."""

    @staticmethod
    def of(flags: Array) -> ByteSet:
        places = np.flatnonzero(flags)
        span = slice(places[0], places[-1] + 1) if places.size else slice(0, 0)
        return ByteSet(span, flags[span].astype(np.uint8) * 0xFF)


class Lds:
    """The simulated LDS of every workgroup of a cluster, with one array entry (cell) per byte.

    A cell holds the byte's value, or a wider integer (a tag) that identifies where the byte came
    from.

    In all methods, `addresses` has the workgroup as its first axis, of size 1 if all workgroups use
    the same addresses. Each address is the first of `width_bytes` consecutive bytes. Lanes that
    `mask` turns off do nothing.
    """

    def __init__(self, size_bytes: int, workgroups: int = 1, cell: Any = np.uint8) -> None:
        self.workgroups = workgroups
        self.size_bytes = size_bytes
        self.cells: Array = np.zeros((workgroups, self.size_bytes), cell)
        self._state: Array = np.full(self.cells.shape, NEVER_WRITTEN, np.uint8)
        self._owners: dict[range, Operation] = {}
        """The op that last reserved each range of bytes, the newest last."""
        self._history: Array | None = None
        """Whether a copy wrote each byte, and whether it was read since. None if not tracked."""
        self._skippers: dict[range, Operation] = {}
        """The masked copy that last left old data in each range of bytes, the newest last."""
        self._known_written: set[ByteSet] = set()
        """Sets of bytes in which none has a flag. It is emptied whenever a flag is set."""
        self._starts = np.arange(workgroups) * self.size_bytes
        self._windows: dict[int, tuple[Array, Array]] = {}

    def reset(self, written: bool = False) -> None:
        """Mark all of LDS as never written, or as written if `written` is true."""
        self._state.fill(0 if written else NEVER_WRITTEN)
        self._known_written.clear()
        self._skippers.clear()
        self._owners.clear()

    def read(self, addresses: Array, width_bytes: int = 1, mask: Array | None = None) -> Array:
        """Return the `width_bytes` bytes at each address, as [workgroup, ..., byte].

        Masked-off lanes get zeros.
        """
        runs = self._runs(addresses, width_bytes, mask, "reads")
        if self._history is not None:
            self._history[self._bytes(addresses, width_bytes, mask)] |= _READ
        self._require_written(runs, width_bytes, mask)
        cells = _as_cells(self._window(width_bytes)[0][runs], self.cells.dtype)
        return cells if mask is None else cells * np.asarray(mask)[..., None]

    def write(self, addresses: Array, cells: Array, mask: Array | None = None) -> None:
        """Write the data `cells`, which is [workgroup, ..., byte], at `addresses`."""
        width_bytes = cells.shape[-1]
        runs = self._runs(addresses, width_bytes, mask, "writes")
        window, state = self._window(width_bytes)
        data = np.ascontiguousarray(cells, self.cells.dtype).view(window.dtype)[..., 0]
        if mask is not None:
            runs, data, mask = np.broadcast_arrays(runs, data, mask)
            runs, data = runs[mask], data[mask]
        window[runs] = data
        state[runs] = np.zeros((), state.dtype)
        if self._history is not None:
            self._history[runs[..., None] + np.arange(width_bytes)] = 0

    def read_with_flags(self, addresses: Array, width_bytes: int) -> tuple[Array, Array]:
        """Return the bytes at each address and their flags, even if they are meaningless."""
        runs = self._runs(addresses, width_bytes, None, "reads")
        cells, state = self._window(width_bytes)
        return _as_cells(cells[runs], self.cells.dtype), _as_cells(state[runs], np.uint8)

    @property
    def flags(self) -> Array:
        """The flags of every byte, as [workgroup, address]."""
        return self._state

    def is_written(self, region: ByteSet) -> bool:
        if region.members.size and region not in self._known_written:
            if np.count_nonzero(self._state.reshape(-1)[region.span] & region.members):
                return False
            self._known_written.add(region)
        return True

    def mark_replayed(self, read: ByteSet, written: ByteSet, copied: ByteSet) -> None:
        """Record the accesses of a replay. `copied` is the part of `written` that copies wrote."""
        if written.members.size and written not in self._known_written:
            self._state.reshape(-1)[written.span] &= ~written.members
            self._known_written.add(written)
        if self._history is not None or copied.members.size:
            history = self._tracked_history()
            history[read.span] |= read.members & _READ
            history[written.span] &= ~written.members
            history[copied.span] |= copied.members & _COPIED

    def mark_copied(self, addresses: Array, width_bytes: int, mask: Array | None) -> None:
        """Record that the bytes just written came from a copy, and not from a store."""
        self._tracked_history()[self._bytes(addresses, width_bytes, mask)] = _COPIED

    def copied_bytes(self) -> ByteSet:
        """Return the bytes whose last write was marked as a copy's."""
        return ByteSet.of(np.zeros(0) if self._history is None else self._history & _COPIED != 0)

    def skip(self, addresses: Array, width_bytes: int, mask: Array, copy: Operation) -> None:
        """Flag the old data in the bytes that the masked lanes of `copy` leave as they are."""
        self.skip_bytes(self._bytes(addresses, width_bytes, mask), copy)

    def skip_bytes(self, places: Array, copy: Operation) -> None:
        """Flag the old data among the bytes of the flat LDS at `places`, which `copy` skips.

        A byte is old if it was never written, or if a copy wrote it and it has been read since.
        The kernel evidently means to keep any other: a fill value that it stored, or another
        copy's part of the same tile.
        """
        state = self._state.reshape(-1)
        is_old = (state[places] != 0) | (self._tracked_history()[places] == _COPIED | _READ)
        if (old := places[is_old]).size:
            state[old] |= KEPT
            self._known_written.clear()
            first, last = bounds_of(old)
            extent = range(first, last + 1)
            self._skippers.pop(extent, None)
            self._skippers[extent] = copy

    def reserve(self, offset_bytes: int, size_bytes: int, owner: Operation) -> None:
        """Mark a newly allocated buffer's bytes as never written.

        The allocating op, `owner`, is remembered so that error messages can name the buffer.
        """
        self.forget(offset_bytes, size_bytes)
        extent = range(offset_bytes, offset_bytes + size_bytes)
        self._owners.pop(extent, None)
        self._owners[extent] = owner

    def forget(self, offset_bytes: int, size_bytes: int) -> None:
        """Mark a range of bytes as never written, in every workgroup."""
        self._state[:, offset_bytes : offset_bytes + size_bytes] = NEVER_WRITTEN
        self._known_written.clear()

    def poison(self, addresses: Array, flags: Array, mask: Array | None) -> None:
        """Give the bytes just written at `addresses` the flags of the data that they received."""
        flags = np.where(flags != 0, flags | POISON_STORED, flags)
        places = self._bytes(addresses, flags.shape[-1], mask)
        self._state.reshape(-1)[places] |= flags if mask is None else flags[mask]
        self._known_written.clear()

    def _bytes(self, addresses: Array, width_bytes: int, mask: Array | None) -> Array:
        """Return the index in the flat LDS of each byte of the unmasked accesses."""
        runs = self._runs(addresses, width_bytes, mask, "accesses")
        if mask is not None:
            runs, mask = np.broadcast_arrays(runs, mask)
            runs = runs[mask]
        return runs[..., None] + np.arange(width_bytes)

    def _tracked_history(self) -> Array:
        if self._history is None:
            self._history = np.zeros(self.cells.size, np.uint8)
        return self._history

    def _window(self, width_bytes: int) -> tuple[Array, Array]:
        """Return sliding-window views of the LDS contents and of their flags.

        Entry i of a view covers `width_bytes` bytes from byte i, so one index reads or writes a
        lane's whole access.
        """
        if width_bytes not in self._windows:
            count = self.cells.size - width_bytes + 1
            cells, state = (
                np.ndarray(count, f"V{width_bytes * array.itemsize}", array, 0, (array.itemsize,))
                for array in (self.cells, self._state)
            )
            self._windows[width_bytes] = cells, state
        return self._windows[width_bytes]

    def _runs(self, addresses: Array, width_bytes: int, mask: Array | None, verb: str) -> Array:
        """Return `addresses` as indices into all the workgroups' LDS, laid end to end.

        Raises `Fault` if an access of `width_bytes` bytes would lie outside LDS.
        """
        addresses = np.asarray(addresses if mask is None else addresses * mask, np.int64)
        outside = addresses.view(np.uint64) > self.size_bytes - width_bytes
        if np.count_nonzero(outside):
            at = np.argwhere(outside)[0].tolist()
            cause = f"{verb} byte {addresses[tuple(at)]}, outside the {self.size_bytes} of LDS"
            raise LaneFault.at(at, "lds-out-of-range", cause)
        if self.workgroups == 1:
            return addresses
        return addresses + self._starts.reshape(-1, *[1] * (addresses.ndim - 1))

    def _require_written(self, runs: Array, width_bytes: int, mask: Array | None) -> None:
        flags = _as_cells(self._window(width_bytes)[1][runs], np.uint8)
        if mask is not None:
            flags = flags * np.asarray(mask)[..., None]
        if np.count_nonzero(flags):
            *at, byte = map(int, np.unravel_index((flags != 0).argmax(), flags.shape))
            place = int(runs[tuple(at)]) + byte
            name = self._name(place % self.size_bytes)
            skippers = (op for extent, op in reversed(self._skippers.items()) if place in extent)
            if flags[*at, byte] & KEPT and (copy := next(skippers, None)):
                line = position_of(copy).line
                cause = (
                    f"reads {name}, which the masked copy of line {line} left as it was, "
                    "and the kernel uses such a value"
                )
                fix = f"give the copy of line {line} an `other`, such as `other=0`"
                raise LaneFault.at(at, "masked-copy-keeps-old-data", cause, fix)
            raise LaneFault.at(at, "lds-never-written", f"reads {name}, which was never written")

    def _name(self, address: int) -> str:
        owner = next((op for at, op in reversed(self._owners.items()) if address in at), None)
        variable = source_of(owner).variable if owner else None
        return f"LDS byte {address}" + (f" (in {variable!r})" if variable else "")


def element_flags(by_byte: Array, shape: tuple[int, ...]) -> Array:
    """Return the flags of each element of a tensor of `shape`, given those of its bytes."""
    return reduce(np.bitwise_or, by_byte.view(np.uint8).reshape(prod(shape), -1).T).reshape(shape)


def _as_cells(runs: Array, cell: Any) -> Array:
    return runs[..., None].view(cell)
