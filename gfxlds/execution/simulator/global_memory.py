"""Simulated global memory, which gives addresses to the user's arrays, and tensor descriptors."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

import numpy as np

from gfxlds.execution.simulator.dtypes import Array, bounds_of, is_all, raw_dtype
from gfxlds.execution.simulator.faults import Fault
from gfxlds.execution.simulator.host_arrays import Allocation, Runs, host_span

# Each allocation lies in the middle of its own window, so a stray address still names its array.
_WINDOW_BITS = 40
_MIDDLE = 1 << (_WINDOW_BITS - 1)
_FIRST_WINDOW = 1 << 8
"""The index of the first 2**40-byte address window that holds a simulated array.

Lower addresses are taken as real host addresses, which a kernel may load from a table of pointers.
"""

HostLookup = Callable[[int], Array | None]
"""A function that returns the array at a host address, if there is one."""


class LoggedAccess(NamedTuple):
    """One load or store of a global array that is in `GlobalMemory.watched`."""

    array: str
    allocation: int
    offsets: Array
    span: range
    """A range of byte offsets that contains the access."""
    width_bytes: int
    is_store: bool
    shape: tuple[int, ...]
    """The shape of the op's array of addresses."""
    mask: Array | None
    chosen: Any
    """An index that selects, among the unmasked addresses, those in this array."""

    def positions(self) -> Array:
        """Return the row-major position of each offset in the op's array of addresses."""
        unmasked = np.arange(prod(self.shape)) if self.mask is None else np.flatnonzero(self.mask)
        return unmasked[self.chosen]


class GlobalMemory:
    """The global memory of a launch. The user's arrays change only in `commit`."""

    def __init__(self, find_host: HostLookup | None = None, allows_overreads: bool = False) -> None:
        self._find_host, self.allows_overreads = find_host, allows_overreads
        self._allocations: dict[int, Allocation] = {}
        self.bytes_read = 0
        self.bytes_written = 0
        self.version = 0
        """The number of stores so far that changed the contents of global memory.

        The scheduler watches it to tell whether a waiting warp might now proceed.
        """
        self.watched: set[int] = set()
        """The numbers of the allocations whose accesses are logged."""
        self.watches_stored = False
        """Whether each allocation becomes watched at the first store to it."""
        self._log: list[LoggedAccess] = []

    def allocation_at(self, address: int) -> int:
        """Return the number of the allocation at an address. Arrays that overlap share one."""
        return address >> _WINDOW_BITS

    def take_log(self) -> list[LoggedAccess]:
        log, self._log = self._log, []
        return log

    def map(self, name: str, array: Array) -> int:
        """Make an array addressable, and return the address of its first element."""
        return self.map_together([(name, array)])[0]

    def map_together(self, arrays: Sequence[tuple[str, Array]]) -> list[int]:
        """Make named arrays that may share memory addressable, and return their addresses."""
        spans = [host_span(array) for _, array in arrays]
        groups: list[list[int]] = []
        end = 0
        for i in sorted(range(len(arrays)), key=spans.__getitem__):
            if spans[i][0] >= end:
                groups.append([])
            groups[-1].append(i)
            end = max(end, spans[i][1])
        addresses = [0] * len(arrays)
        for group in sorted(groups, key=min):
            window = _FIRST_WINDOW + len(self._allocations)
            members = [arrays[i] for i in sorted(group)]
            allocation = Allocation(members, (window << _WINDOW_BITS) + _MIDDLE)
            self._allocations[window] = allocation
            for i in group:
                addresses[i] = allocation.address + arrays[i][1].ctypes.data - allocation.host
        return addresses

    def load(self, addresses: Any, dtype: Any, mask: Any = None) -> Array:
        """Return the element at each byte address, or zero where `mask` is false."""
        try:
            return self._load(addresses, dtype, mask)
        except Fault:
            if not self.allows_overreads:
                raise
        # All ones is a NaN in most formats, so a result that depends on such a byte shows it.
        on = np.asarray(True if mask is None else mask)
        places = np.asarray(addresses)[..., None] + np.arange(np.dtype(dtype).itemsize)
        is_past = np.zeros(places.shape, np.bool_)
        for window, allocation in self._allocations.items():
            is_past |= (places >> _WINDOW_BITS == window) & ~allocation.holds(places)
        cells = self._load(places, np.uint8, on[..., None] & ~is_past)
        cells[on[..., None] & is_past] = 0xFF
        return cells.view(dtype)[..., 0]

    def _load(self, addresses: Any, dtype: Any, mask: Any) -> Array:
        addresses, width = np.asarray(addresses), np.dtype(dtype).itemsize
        mask = unless_full(mask, addresses.shape)
        parts = [
            (which, allocation.read(runs))
            for allocation, which, runs in self._by_allocation(addresses, mask, width, False)
        ]
        loaded = parts[0][1] if len(parts) == 1 else _merged(parts, width)
        self.bytes_read += loaded.nbytes
        if mask is None:
            return loaded.view(dtype).reshape(addresses.shape)
        result = np.zeros(addresses.shape, loaded.dtype)
        result[mask] = loaded
        return result.view(dtype)

    def store(self, addresses: Any, values: Any, mask: Any = None) -> None:
        """Write each value at its byte address, where `mask` is true."""
        addresses, values = np.asarray(addresses), np.asarray(values)
        if values.shape != addresses.shape:
            values = np.broadcast_to(values, addresses.shape)
        mask = unless_full(mask, addresses.shape)
        values = _unmasked(values, mask)
        for allocation, which, runs in self._by_allocation(addresses, mask, values.itemsize, True):
            self.version += allocation.write(runs, values[which])
        self.bytes_written += values.nbytes

    def peek(self, addresses: Array, width_bytes: int) -> Array | None:
        """Return the `width_bytes` bytes at each address, concatenated, without counting a read.

        Return None if the caller must use `load` instead, because the access may fault or the
        array's accesses are being logged.
        """
        low, high = bounds_of(addresses)
        allocation = self._allocations.get(window := low >> _WINDOW_BITS)
        if allocation is None or window in self.watched:
            return None
        try:
            return allocation.read(_runs_in(allocation, addresses, width_bytes, low, high))
        except Fault:
            return None

    def load_bytes(self, addresses: Array, width_bytes: int, mask: Any = None) -> Array:
        """Return the `width_bytes` bytes at each address, or zeros where `mask` is false."""
        return self.load(addresses, raw_dtype(width_bytes), mask)[..., None].view(np.uint8)

    def store_bytes(self, addresses: Array, cells: Array, mask: Any = None) -> None:
        """Write the bytes along the last axis of `cells` at each address where `mask` is true."""
        values = np.ascontiguousarray(cells).view(raw_dtype(cells.shape[-1]))
        self.store(addresses, values[..., 0], mask)

    def commit(self) -> None:
        """Copy what the kernel wrote back into the user's arrays."""
        for allocation in self._allocations.values():
            allocation.commit()

    def _by_allocation(
        self, all_addresses: Array, mask: Array | None, width: int, storing: bool
    ) -> Iterator[tuple[Allocation, Any, Runs]]:
        """Group the unmasked addresses by allocation, and raise `Fault` if one lies in none.

        Yields each allocation, an index that selects its entries among those addresses, and the
        bytes that they access in it. The access is logged once the caller has made it.
        """
        addresses = _unmasked(all_addresses, mask)
        if addresses.size == 0:
            return
        low, high = bounds_of(addresses)
        if low >> _WINDOW_BITS < _FIRST_WINDOW:
            addresses = self._translated(addresses)
            low, high = bounds_of(addresses)
        groups: list[tuple[Any, int, int]] = [(slice(None), low, high)]
        if low >> _WINDOW_BITS != high >> _WINDOW_BITS:
            windows = addresses >> _WINDOW_BITS
            selections = (windows == window for window in np.unique(windows))
            groups = [(which, *bounds_of(addresses[which])) for which in selections]
        for which, low, high in groups:
            if (allocation := self._allocations.get(window := low >> _WINDOW_BITS)) is None:
                raise Fault(
                    "global-out-of-bounds",
                    f"{'store to' if storing else 'load from'} address "
                    f"{int(addresses[which][0]):#x}, which lies in no argument",
                )
            runs = _runs_in(allocation, addresses[which], width, low, high)
            yield allocation, which, runs
            if storing and self.watches_stored:
                self.watched.add(window)
            if window in self.watched:
                place = allocation.name, window, runs.offsets, range(runs.start, runs.stop), width
                self._log.append(LoggedAccess(*place, storing, all_addresses.shape, mask, which))

    def _translated(self, addresses: Array) -> Array:
        """Return `addresses` with real host addresses replaced by their simulated equivalents.

        Translation goes from the lowest address up, and stops at one that lies in no known array.
        """
        addresses = addresses.copy()
        while (low := int(addresses.min())) >> _WINDOW_BITS < _FIRST_WINDOW:
            if (allocation := self._holder_of(low)) is None:
                break
            addresses[addresses < allocation.host + allocation.size_bytes] += (
                allocation.address - allocation.host
            )
        return addresses

    def _holder_of(self, host_address: int) -> Allocation | None:
        for allocation in self._allocations.values():
            if 0 <= host_address - allocation.host < allocation.size_bytes:
                return allocation
        if self._find_host is None or (array := self._find_host(host_address)) is None:
            return None
        return self._allocations[self.map(f"the array at {host_address:#x}", array) >> _WINDOW_BITS]


def _runs_in(allocation: Allocation, addresses: Array, width: int, low: int, high: int) -> Runs:
    base = allocation.address
    return Runs(addresses - base, width, low - base, high - base + width)


def _merged(parts: Sequence[tuple[Array, Array]], width: int) -> Array:
    """Return what was loaded from several allocations, each part at the places that it selects."""
    loaded = np.empty(sum(len(values) for _, values in parts), raw_dtype(width))
    for which, values in parts:
        loaded[which] = values
    return loaded


def _unmasked(values: Array, mask: Array | None) -> Array:
    return values.ravel() if mask is None else values[mask]


def unless_full(mask: Any, shape: tuple[int, ...]) -> Array | None:
    """Return a mask broadcast to `shape`, or None if there is none or it turns nothing off."""
    if mask is None or is_all(mask := np.asarray(mask)):
        return None
    return mask if mask.shape == shape else np.broadcast_to(mask, shape)


@dataclass(frozen=True, slots=True)
class Descriptor:
    """The run-time value of a tensor descriptor: a tile's address, and the tensor's bounds."""

    base: int
    """The byte address of the tile's first element."""
    shape: tuple[int, ...]
    """The tensor's bounds, counted from `base`."""
    strides: tuple[int, ...]
    """The stride of each dimension, in elements."""
    element_bytes: int
    pred: bool = True
    nan_padding: bool = False

    def updated(
        self,
        add_offsets: Sequence[int] = (),
        set_bounds: Sequence[int] = (),
        pred: bool | None = None,
        clamp_bounds: bool = False,
    ) -> Descriptor:
        """Return the descriptor that `amdg.update_tensor_descriptor` makes of this one.

        Moving the tile leaves the bounds alone unless they are clamped. A descriptor has no lower
        bound, so clamping at a negative offset puts the whole tile out of bounds.
        """
        moved_elements = sum(offset * stride for offset, stride in zip(add_offsets, self.strides))
        shape = tuple(set_bounds) or self.shape
        if clamp_bounds:
            shape = tuple(
                0 if at < 0 else max(size - at, 0) for size, at in zip(shape, add_offsets)
            )
        base = self.base + moved_elements * self.element_bytes
        is_on = self.pred if pred is None else pred
        return Descriptor(base, shape, self.strides, self.element_bytes, is_on, self.nan_padding)

    def addresses_at(self, axes: Sequence[Array]) -> tuple[Array, Array]:
        """Return the address of each element, and whether it is in bounds, for these coordinates.

        `axes` has an array of indices for each dimension, and the results cover their Cartesian
        product.
        """
        addresses, inside = np.asarray(self.base, np.int64), np.asarray(True)
        for axis, size, stride in zip(np.ix_(*axes), self.shape, self.strides):
            addresses = addresses + axis.astype(np.int64) * stride * self.element_bytes
            inside = inside & ((axis >= 0) & (axis < size))
        return addresses, inside
