"""The LDS of each workgroup of a cluster, and which of its bytes have been written."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import Operation

from gfxlds.dialects.common import source_of
from gfxlds.execution.simulator.dtypes import Array
from gfxlds.execution.simulator.faults import LaneFault

_NEVER_WRITTEN = 1


class Region(NamedTuple):
    """Some bytes of the workgroups' LDS, laid end to end."""

    span: slice
    members: Array
    """For each byte of the span, 1 if it belongs."""

    @staticmethod
    def of(flags: Array) -> Region:
        places = np.flatnonzero(flags)
        span = slice(places[0], places[-1] + 1) if places.size else slice(0, 0)
        return Region(span, flags[span].astype(np.uint8))


class Lds:
    """Each cell stands for one byte: it holds the byte itself, or a wider tag that follows it.

    `addresses` always has the workgroup as its first axis (of size 1 if all use the same), and
    each address starts a run of `width_bytes` cells. Lanes that `mask` turns off do nothing.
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
        """Take all cells as never written, or as written."""
        self._state.fill(0 if written else _NEVER_WRITTEN)
        self._owners.clear()

    def read(self, addresses: Array, width_bytes: int = 1, mask: Array | None = None) -> Array:
        """[workgroup, ..., byte], with zero for lanes that are off."""
        runs = self._runs(addresses, width_bytes, mask, "reads")
        self._require_written(runs, width_bytes, mask)
        found = _spread(self._window(width_bytes)[0][runs], self.cells.dtype)
        return found if mask is None else found * np.asarray(mask)[..., None]

    def write(self, addresses: Array, cells: Array, mask: Array | None = None) -> None:
        """`cells` is [workgroup, ..., byte]."""
        width_bytes = cells.shape[-1]
        runs = self._runs(addresses, width_bytes, mask, "writes")
        window, state = self._window(width_bytes)
        data = np.ascontiguousarray(cells, self.cells.dtype).view(window.dtype)[..., 0]
        if mask is not None:
            runs, data, mask = np.broadcast_arrays(runs, data, mask)
            runs, data = runs[mask], data[mask]
        window[runs] = data
        state[runs] = np.zeros((), state.dtype)

    def is_written(self, region: Region) -> bool:
        return not np.count_nonzero(self._state.reshape(-1)[region.span] & region.members)

    def mark_written(self, region: Region) -> None:
        self._state.reshape(-1)[region.span] &= ~region.members

    def reserve(self, offset_bytes: int, size_bytes: int, owner: Operation) -> None:
        """As `forget`, for a new buffer, which faults will name."""
        self.forget(offset_bytes, size_bytes)
        self._owners.pop(extent := range(offset_bytes, offset_bytes + size_bytes), None)
        self._owners[extent] = owner

    def forget(self, offset_bytes: int, size_bytes: int) -> None:
        """Take these bytes of every workgroup as never written."""
        self._state[:, offset_bytes : offset_bytes + size_bytes] |= _NEVER_WRITTEN

    def spoil(self, addresses: Array, width_bytes: int, mask: Array | None) -> None:
        """As `forget`, for the run at each address."""
        runs = self._runs(addresses, width_bytes, mask, "writes")
        runs = runs if mask is None else runs[mask]
        self._state.reshape(-1)[runs[..., None] + np.arange(width_bytes)] |= _NEVER_WRITTEN

    def _window(self, width_bytes: int) -> tuple[Array, Array]:
        """Cells and state as overlapping runs, one per address, so that one index moves a run."""
        if width_bytes not in self._windows:
            count = self.cells.size - width_bytes + 1
            cells, state = (
                np.ndarray(count, f"V{width_bytes * each.itemsize}", each, 0, (each.itemsize,))
                for each in (self.cells, self._state)
            )
            self._windows[width_bytes] = cells, state
        return self._windows[width_bytes]

    def _runs(self, addresses: Array, width_bytes: int, mask: Array | None, verb: str) -> Array:
        """The index of each run in the windows."""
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
        flags = _spread(self._window(width_bytes)[1][runs], np.uint8)
        if mask is not None:
            flags = flags * np.asarray(mask)[..., None]
        if np.count_nonzero(flags):
            *at, byte = np.argwhere(flags)[0].tolist()
            name = self._name((int(runs[tuple(at)]) + byte) % self.size_bytes)
            raise LaneFault.at(at, "lds-never-written", f"reads {name}, which was never written")

    def _name(self, address: int) -> str:
        owner = next((op for at, op in reversed(self._owners.items()) if address in at), None)
        variable = owner and source_of(owner).variable
        return f"LDS byte {address}" + (f" (in {variable!r})" if variable else "")


def _spread(runs: Array, cell: Any) -> Array:
    """Each run as an axis of cells."""
    return runs[..., None].view(cell)
