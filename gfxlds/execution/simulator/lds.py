"""The LDS of each workgroup of a cluster, and which of its bytes have been written."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import Operation

from gfxlds.dialects.common import source_of
from gfxlds.execution.simulator.dtypes import Array
from gfxlds.execution.simulator.faults import LaneFault

_NEVER_WRITTEN = 1


class ByteSet(NamedTuple):
    """A set of bytes in the workgroups' LDS, which is taken as one flat array."""

    span: slice
    members: Array
    """A flag for each byte of `span`: 1 if the byte is in the set."""

    @staticmethod
    def of(flags: Array) -> ByteSet:
        places = np.flatnonzero(flags)
        span = slice(places[0], places[-1] + 1) if places.size else slice(0, 0)
        return ByteSet(span, flags[span].astype(np.uint8))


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
        self._state: Array = np.full(self.cells.shape, _NEVER_WRITTEN, np.uint8)
        self._owners: dict[range, Operation] = {}
        """The op that last reserved each range of bytes, the newest last."""
        self._starts = np.arange(workgroups) * self.size_bytes
        self._windows: dict[int, tuple[Array, Array]] = {}

    def reset(self, written: bool = False) -> None:
        """Mark all of LDS as never written, or as written if `written` is true."""
        self._state.fill(0 if written else _NEVER_WRITTEN)
        self._owners.clear()

    def read(self, addresses: Array, width_bytes: int = 1, mask: Array | None = None) -> Array:
        """Return the `width_bytes` bytes at each address, as [workgroup, ..., byte].

        Masked-off lanes get zeros.
        """
        runs = self._runs(addresses, width_bytes, mask, "reads")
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

    def is_written(self, region: ByteSet) -> bool:
        return not np.count_nonzero(self._state.reshape(-1)[region.span] & region.members)

    def mark_written(self, region: ByteSet) -> None:
        self._state.reshape(-1)[region.span] &= ~region.members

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
        self._state[:, offset_bytes : offset_bytes + size_bytes] |= _NEVER_WRITTEN

    def forget_runs(self, addresses: Array, width_bytes: int, mask: Array | None) -> None:
        """Mark the `width_bytes` bytes at each address as never written."""
        runs = self._runs(addresses, width_bytes, mask, "writes")
        runs = runs if mask is None else runs[mask]
        self._state.reshape(-1)[runs[..., None] + np.arange(width_bytes)] |= _NEVER_WRITTEN

    def _window(self, width_bytes: int) -> tuple[Array, Array]:
        """Return sliding-window views of the LDS contents and of their never-written flags.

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
        if outside.any():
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
            *at, byte = np.argwhere(flags)[0].tolist()
            name = self._name((int(runs[tuple(at)]) + byte) % self.size_bytes)
            raise LaneFault.at(at, "lds-never-written", f"reads {name}, which was never written")

    def _name(self, address: int) -> str:
        owner = next((op for at, op in reversed(self._owners.items()) if address in at), None)
        variable = source_of(owner).variable if owner else None
        return f"LDS byte {address}" + (f" (in {variable!r})" if variable else "")


def _as_cells(runs: Array, cell: Any) -> Array:
    return runs[..., None].view(cell)
