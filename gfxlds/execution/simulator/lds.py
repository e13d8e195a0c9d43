"""The LDS of each workgroup of a cluster, and the state of every byte."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.ir import Operation

from gfxlds.dialects.common import source_of
from gfxlds.execution.simulator.dtypes import Array
from gfxlds.execution.simulator.faults import Fault, LaneFault

_NEVER_WRITTEN, _INCOMING, _OUTGOING = 1, 2, 4
_UNREADABLE = _NEVER_WRITTEN | _INCOMING
_UNWRITABLE = _INCOMING | _OUTGOING


@dataclass(frozen=True, eq=False, slots=True)
class Claim:
    """The bytes that a copy in flight will write or read."""

    runs: Array
    width_bytes: int
    flag: int
    copy: str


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
        self._claims: list[Claim] = []
        self._owners: dict[range, Operation] = {}
        """The op that last reserved each range of bytes, the newest last."""
        self._starts = np.arange(workgroups) * self.size_bytes
        self._windows: dict[int, tuple[Array, Array]] = {}

    def reset(self, written: bool = False) -> None:
        """Forget every copy, and take all cells as never written, or as written."""
        self._state.fill(0 if written else _NEVER_WRITTEN)
        self._claims.clear()
        self._owners.clear()

    def read(self, addresses: Array, width_bytes: int = 1, mask: Array | None = None) -> Array:
        """[workgroup, ..., byte], with zero for lanes that are off."""
        runs = self._runs(addresses, width_bytes, mask, "reads")
        self._require(runs, width_bytes, mask, _UNREADABLE, "reads")
        found = _spread(self._window(width_bytes)[0][runs], self.cells.dtype)
        return found if mask is None else found * np.asarray(mask)[..., None]

    def write(self, addresses: Array, cells: Array, mask: Array | None = None) -> None:
        """`cells` is [workgroup, ..., byte]."""
        width_bytes = cells.shape[-1]
        runs = self._runs(addresses, width_bytes, mask, "writes")
        if self._claims:
            self._require(runs, width_bytes, mask, _UNWRITABLE, "writes")
        window, state = self._window(width_bytes)
        data = np.ascontiguousarray(cells, self.cells.dtype).view(window.dtype)[..., 0]
        if mask is not None:
            runs, data, mask = np.broadcast_arrays(runs, data, mask)
            runs, data = runs[mask], data[mask]
        window[runs] = data
        state[runs] = np.zeros((), state.dtype)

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

    def poison(self, offset_bytes: int, size_bytes: int) -> None:
        """As `forget`, for bytes that an op overwrites with something that is not simulated."""
        state = self._state[:, offset_bytes : offset_bytes + size_bytes]
        if self._claims and (state & _UNWRITABLE).any():
            workgroup, byte = np.argwhere(state & _UNWRITABLE)[0].tolist()
            code, cause, fix = self._hazard(workgroup, offset_bytes + byte, _UNWRITABLE)
            raise Fault(code, f"LDS byte {offset_bytes + byte} is reused, {cause}", fix)
        state.fill(_NEVER_WRITTEN)

    def claim(
        self, addresses: Array, width_bytes: int, mask: Array | None, *, writing: bool, copy: str
    ) -> Claim:
        """Until `release`, fault any access that would race with `copy`, a noun phrase."""
        runs = self._runs(addresses, width_bytes, mask, "writes" if writing else "reads")
        if mask is not None:
            runs, mask = np.broadcast_arrays(runs, mask)
            runs = runs[mask]
        claim = Claim(runs.ravel(), width_bytes, _INCOMING if writing else _OUTGOING, copy)
        self._claims.append(claim)
        self._mark(claim, True)
        return claim

    def release(self, claim: Claim) -> None:
        self._claims.remove(claim)
        self._mark(claim, False)
        for other in self._claims:
            if other.flag == claim.flag and _may_overlap(claim, other):
                self._mark(other, True)

    def _mark(self, claim: Claim, claimed: bool) -> None:
        _, state = self._window(claim.width_bytes)
        flags = _spread(state[claim.runs], np.uint8)
        flags = flags | claim.flag if claimed else flags & (0xFF ^ claim.flag)
        state[claim.runs] = flags.view(state.dtype)[..., 0]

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

    def _require(
        self, runs: Array, width_bytes: int, mask: Array | None, forbidden: int, verb: str
    ) -> None:
        flags = _spread(self._window(width_bytes)[1][runs], np.uint8) & forbidden
        if mask is not None:
            flags = flags * np.asarray(mask)[..., None]
        if np.count_nonzero(flags):
            *at, byte = np.argwhere(flags)[0].tolist()
            workgroup, address = divmod(int(runs[tuple(at)]) + byte, self.size_bytes)
            code, cause, fix = self._hazard(workgroup, address, forbidden)
            raise LaneFault.at(at, code, f"{verb} {self._name(address)}, {cause}", fix)

    def _name(self, address: int) -> str:
        owner = next((op for at, op in reversed(self._owners.items()) if address in at), None)
        variable = owner and source_of(owner).variable
        return f"LDS byte {address}" + (f" (in {variable!r})" if variable else "")

    def _hazard(self, workgroup: int, address: int, forbidden: int) -> tuple[str, str, str | None]:
        """The code, cause and fix for touching this byte."""
        index = workgroup * self.size_bytes + address
        for claim in self._claims:
            covers = (claim.runs <= index) & (index < claim.runs + claim.width_bytes)
            if claim.flag & forbidden and covers.any():
                fix = "wait for that copy first, or lower the count of the wait"
                if forbidden == _UNWRITABLE:
                    fix = "wait for that copy first, or use another slot: the ring may be too short"
                if claim.flag == _INCOMING:
                    return "lds-copy-not-awaited", f"which {claim.copy} may still be writing", fix
                return "lds-copy-still-reading", f"which {claim.copy} may still be reading", fix
        return "lds-never-written", "which was never written", None


def _spread(runs: Array, cell: Any) -> Array:
    """Each run as an axis of cells."""
    return runs[..., None].view(cell)


def _may_overlap(one: Claim, other: Claim) -> bool:
    if not (one.runs.size and other.runs.size):
        return False
    return bool(
        one.runs.min() < other.runs.max() + other.width_bytes
        and other.runs.min() < one.runs.max() + one.width_bytes
    )
