"""Simulated global memory, which holds copies of the user's arrays, and tensor descriptors."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any, NamedTuple

import numpy as np

from gfxlds.execution.simulator.dtypes import Array, raw_dtype
from gfxlds.execution.simulator.faults import Fault

# Each allocation lies in the middle of its own window, so a stray address still names its array.
_WINDOW_BITS = 40
_MIDDLE = 1 << (_WINDOW_BITS - 1)
_FIRST_WINDOW = 1 << 8
"""The index of the first 2**40-byte address window that holds a simulated array.

Lower addresses are taken as real host addresses, which a kernel may load from a table of pointers.
"""

HostLookup = Callable[[int], Array | None]
"""A function that returns the array at a host address, if there is one."""


def _host_span(array: Array) -> tuple[int, int]:
    """Return the first host address of an array, and the address after its last byte."""
    first = array.ctypes.data
    if array.size == 0:
        return first, first
    reaches = [(size - 1) * stride for size, stride in zip(array.shape, array.strides)]
    low = sum(reach for reach in reaches if reach < 0)
    return first + low, first + sum(reaches) - low + array.itemsize


class _Allocation:
    """One block of simulated global memory, which holds a copy of one or more host arrays.

    Arrays that overlap on the host share a block, so that they also alias in the kernel.
    """

    def __init__(self, arrays: Sequence[tuple[str, Array]], address: int) -> None:
        spans = [_host_span(array) for _, array in arrays]
        self.name = arrays[0][0]
        self.arrays = [array for _, array in arrays]
        self.address = address
        self.host = min(low for low, _ in spans)
        self.size_bytes = max(high for _, high in spans) - self.host
        self.bytes = np.zeros(self.size_bytes + -self.size_bytes % 8, np.uint8)
        self.dirty = False
        whole = [a for a in self.arrays if a.nbytes == self.size_bytes and a.flags.forc]
        solid = bool(whole)
        writable = [array for array in self.arrays if array.flags.writeable]
        self.owners = whole[:1] if solid and whole[0].flags.writeable else writable
        """The host arrays into which `commit` copies the simulated memory's contents.

        If a writable array covers the whole allocation, it alone may be enough. Otherwise every
        writable array is listed.
        """
        for array in whole[:1] or self.arrays:
            self.image(array, self.bytes)[...] = array
        self.readable = None if solid else self.covered(self.arrays)
        self.writable = self.readable if len(writable) == len(arrays) else self.covered(writable)

    def image(self, array: Array, within: Array, dtype: Any = None) -> Array:
        """Return the view of `within` that corresponds to the host array `array`.

        `within` has one entry for each byte of this allocation. The view has the offset, shape and
        strides of `array`.
        """
        offset = array.ctypes.data - self.host
        return np.ndarray(array.shape, dtype or array.dtype, within, offset, array.strides)

    def covered(self, arrays: Sequence[Array]) -> Array:
        """Return which bytes belong to one of `arrays`. A strided view leaves gaps."""
        flags = np.zeros(self.bytes.size, np.bool_)
        for array in arrays:
            self.image(array, flags, f"V{array.itemsize}")[...] = np.void(b"\1" * array.itemsize)
        return flags

    def spans(self, low: int, high: int, width: int) -> bool:
        """Return whether `width`-byte accesses from `low` to `high` fit in the allocation."""
        return self.address <= low and high + width <= self.address + self.size_bytes

    def holds(self, addresses: Array) -> Array:
        return (self.address <= addresses) & (addresses < self.address + self.size_bytes)

    def check(self, offsets: Array, width: int, storing: bool) -> None:
        allowed = self.writable if storing else self.readable
        outside = (offsets < 0) | (offsets > self.size_bytes - width)
        if allowed is not None and not outside.any():
            outside = ~(allowed[offsets] & allowed[offsets + width - 1])
        if not outside.any():
            return
        offset = int(offsets[outside][0])
        inside = 0 <= offset <= self.size_bytes - width
        if inside and (self.readable is None or self.readable[offset : offset + width].all()):
            raise Fault("read-only-array", f"store to '{self.name}', which is a read-only array")
        first = self.arrays[0]
        element = (offset + self.host - first.ctypes.data) // first.itemsize
        extent = "in a gap of that strided view" if inside else f"which has {first.size} elements"
        raise Fault(
            "global-out-of-bounds",
            f"{'store to' if storing else 'load from'} element {element} of '{self.name}', "
            f"{extent}",
            "mask the access, or check the grid and the sizes passed",
        )

    def locate(self, offsets: Array, width: int) -> tuple[Array, Array]:
        """Return a view of the memory, and indices into it for `width`-byte elements at `offsets`.

        The view has `width`-byte entries if all offsets are aligned, and single bytes otherwise.
        """
        if np.bitwise_or.reduce(offsets) % width:
            return self.bytes, (offsets[:, None] + np.arange(width)).ravel()
        return self.bytes.view(raw_dtype(width)), offsets >> (width.bit_length() - 1)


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
        self._allocations: dict[int, _Allocation] = {}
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
        """Copy an array in, and return the address of its first element."""
        return self.map_together([(name, array)])[0]

    def map_together(self, arrays: Sequence[tuple[str, Array]]) -> list[int]:
        """Copy in named arrays that may share memory, and return their addresses."""
        spans = [_host_span(array) for _, array in arrays]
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
            allocation = _Allocation(members, (window << _WINDOW_BITS) + _MIDDLE)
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
        mask = _unless_full(mask, np.shape(addresses))
        loaded = np.empty(np.size(addresses) if mask is None else np.count_nonzero(mask), dtype)
        for allocation, which, offsets in self._by_allocation(
            addresses, mask, loaded.itemsize, storing=False
        ):
            words, index = allocation.locate(offsets, loaded.itemsize)
            loaded[which] = words.take(index).view(dtype)
        self.bytes_read += loaded.nbytes
        if mask is None:
            return loaded.reshape(np.shape(addresses))
        result = np.zeros(np.shape(addresses), dtype)
        result[mask] = loaded
        return result

    def store(self, addresses: Any, values: Any, mask: Any = None) -> None:
        """Write each value at its byte address, where `mask` is true."""
        if np.shape(values) != (shape := np.shape(addresses)):
            values = np.broadcast_to(values, shape)
        mask = _unless_full(mask, shape)
        values = _unmasked(values, mask)
        for allocation, which, offsets in self._by_allocation(
            addresses, mask, values.itemsize, storing=True
        ):
            words, index = allocation.locate(offsets, values.itemsize)
            new = np.ascontiguousarray(values[which]).view(words.dtype)
            if words.take(index).tobytes() != new.tobytes():
                words[index] = new
                allocation.dirty = True
                self.version += 1
        self.bytes_written += values.nbytes

    def peek(self, addresses: Array, width_bytes: int) -> Array | None:
        """Return the `width_bytes` bytes at each address, concatenated, without counting a read.

        Return None if the caller must use `load` instead, because the access may fault or the
        array's accesses are being logged.
        """
        low, high = int(addresses.min()), int(addresses.max())
        allocation = self._allocations.get(window := low >> _WINDOW_BITS)
        if (
            allocation is None
            or window in self.watched
            or not allocation.spans(low, high, width_bytes)
        ):
            return None
        offsets = addresses - allocation.address
        if (
            allocation.readable is not None
            and not _runs_at(allocation.readable, offsets, width_bytes).all()
        ):
            return None
        return _runs_at(allocation.bytes, offsets, width_bytes)

    def load_bytes(self, addresses: Array, width_bytes: int, mask: Any = None) -> Array:
        """Return the `width_bytes` bytes at each address, or zeros where `mask` is false."""
        words, unit, mask = _as_words(addresses, width_bytes, mask)
        return self.load(words, unit, mask).view(np.uint8)

    def store_bytes(self, addresses: Array, cells: Array, mask: Any = None) -> None:
        """Write the bytes along the last axis of `cells` at each address where `mask` is true."""
        words, unit, mask = _as_words(addresses, cells.shape[-1], mask)
        self.store(words, np.ascontiguousarray(cells).view(unit), mask)

    def commit(self) -> None:
        """Copy what the kernel wrote back into the user's arrays."""
        for allocation in self._allocations.values():
            for array in allocation.owners if allocation.dirty else ():
                array[...] = allocation.image(array, allocation.bytes)

    def _by_allocation(
        self, all_addresses: Any, mask: Array | None, width: int, storing: bool
    ) -> Iterator[tuple[_Allocation, Any, Array]]:
        """Group the unmasked addresses by allocation, and raise `Fault` if one is out of bounds.

        Yields each allocation, an index that selects its entries among those addresses, and their
        byte offsets within it.
        """
        addresses = _unmasked(all_addresses, mask)
        if addresses.size == 0:
            return
        if (first := int(addresses.min())) >> _WINDOW_BITS < _FIRST_WINDOW:
            addresses = self._translated(addresses)
            first = int(addresses.min())
        last = int(addresses.max())
        low, high = first >> _WINDOW_BITS, last >> _WINDOW_BITS
        for window in [low] if low == high else np.unique(addresses >> _WINDOW_BITS).tolist():
            which = slice(None) if low == high else addresses >> _WINDOW_BITS == window
            if (allocation := self._allocations.get(window)) is None:
                raise Fault(
                    "global-out-of-bounds",
                    f"{'store to' if storing else 'load from'} address "
                    f"{int(addresses[which][0]):#x}, which lies in no argument",
                )
            offsets = addresses[which] - allocation.address
            has_gaps = (allocation.writable if storing else allocation.readable) is not None
            if has_gaps or not allocation.spans(first, last, width):
                allocation.check(offsets, width, storing)
            if storing and self.watches_stored:
                self.watched.add(window)
            if window in self.watched:
                start = max(first - allocation.address, 0)
                span = range(start, min(last + width - allocation.address, allocation.size_bytes))
                selection = np.shape(all_addresses), mask, which
                self._log.append(
                    LoggedAccess(allocation.name, window, offsets, span, width, storing, *selection)
                )
            yield allocation, which, offsets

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

    def _holder_of(self, host_address: int) -> _Allocation | None:
        for allocation in self._allocations.values():
            if 0 <= host_address - allocation.host < allocation.size_bytes:
                return allocation
        if self._find_host is None or (array := self._find_host(host_address)) is None:
            return None
        return self._allocations[self.map(f"the array at {host_address:#x}", array) >> _WINDOW_BITS]


def _runs_at(cells: Array, offsets: Array, width_bytes: int) -> Array:
    unit = raw_dtype(width_bytes)
    if np.bitwise_or.reduce(offsets) % width_bytes:
        overlapping = np.ndarray(len(cells) - width_bytes + 1, unit, cells, 0, (1,))
        return overlapping[offsets].view(np.uint8)
    units = cells[: len(cells) - len(cells) % width_bytes].view(unit)
    return units.take(offsets // width_bytes).view(np.uint8)


def _as_words(addresses: Array, width_bytes: int, mask: Any) -> tuple[Array, str, Any]:
    unit = min(width_bytes, 8)
    words = addresses[..., None] + np.arange(0, width_bytes, unit)
    return words, f"u{unit}", None if mask is None else np.asarray(mask)[..., None]


def _unmasked(values: Any, mask: Array | None) -> Array:
    return np.ravel(values) if mask is None else np.asarray(values)[mask]


def _unless_full(mask: Any, shape: tuple[int, ...]) -> Array | None:
    if mask is None or np.asarray(mask).all():
        return None
    return mask if np.shape(mask) == shape else np.broadcast_to(mask, shape)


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
        return replace(
            self,
            base=self.base + moved_elements * self.element_bytes,
            shape=shape,
            pred=self.pred if pred is None else pred,
        )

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
