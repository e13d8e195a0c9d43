"""Simulated global memory, which gives addresses to the user's arrays, and tensor descriptors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from gfxlds.execution.simulator.dtypes import Array, raw_dtype
from gfxlds.execution.simulator.faults import Fault
from gfxlds.execution.simulator.host_arrays import Allocation, host_span
from gfxlds.execution.simulator.patterns import Pattern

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


class _Part(Struct):
    """The share of an access that falls to one allocation."""

    allocation: Allocation
    which: Any
    """An index that selects the part among the access's unmasked addresses."""
    pattern: Pattern
    offset: int
    """The offset of the pattern's origin in the allocation."""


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
        return self.load_pattern(Pattern.of(addresses, np.dtype(dtype).itemsize, mask), 0, dtype)

    def store(self, addresses: Any, values: Array, mask: Any = None) -> None:
        """Write each value at its byte address, where `mask` is true."""
        self.store_pattern(Pattern.of(addresses, values.itemsize, mask), 0, values)

    def load_pattern(self, pattern: Pattern, origin: int, dtype: Any) -> Array:
        """Do as `load` does, for the addresses of a pattern that starts from `origin`."""
        try:
            data = self._read(pattern, origin)
        except Fault:
            if not self.allows_overreads:
                raise
            data = self._overread(pattern, origin)
        return pattern.shaped(data.view(dtype))

    def store_pattern(self, pattern: Pattern, origin: int, values: Array) -> None:
        """Do as `store` does, for the addresses of a pattern that starts from `origin`."""
        if values.shape != pattern.shape:
            values = np.broadcast_to(values, pattern.shape)
        values = pattern.unmasked(np.asarray(values))
        for part in self._parts(pattern, origin, storing=True):
            data = values[part.which].view(np.uint8)
            self.version += part.allocation.write(part.pattern, part.offset, data)
            self._note(part, pattern, storing=True)
        self.bytes_written += pattern.size_bytes

    def peek(self, pattern: Pattern, origin: int) -> Array | None:
        """Return the bytes of a pattern that starts from `origin`, without counting a read.

        Return None if the caller must use `load` instead, because the access may fault or the
        array's accesses are being logged.
        """
        if (part := self._whole_part(pattern, origin)) is None:
            return None
        if part.allocation.address >> _WINDOW_BITS in self.watched:
            return None
        try:
            return part.allocation.read(pattern, part.offset)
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

    def _read(self, pattern: Pattern, origin: int) -> Array:
        loaded: list[tuple[Any, Array]] = []
        for part in self._parts(pattern, origin, storing=False):
            loaded.append((part.which, part.allocation.read(part.pattern, part.offset)))
            self._note(part, pattern, storing=False)
        self.bytes_read += pattern.size_bytes
        if len(loaded) == 1:
            return loaded[0][1]
        merged = np.empty(len(pattern.distances), raw_dtype(pattern.width_bytes))
        for which, data in loaded:
            merged[which] = data.view(merged.dtype)
        return merged.view(np.uint8)

    def _overread(self, pattern: Pattern, origin: int) -> Array:
        """Read a pattern, with all ones in the bytes that lie beyond an allocation.

        That is a NaN in most formats, so a result that depends on such a byte shows it.
        """
        addresses = pattern.shaped(_addresses(pattern, origin))
        places = addresses[..., None] + np.arange(pattern.width_bytes)
        is_past = np.zeros(places.shape, np.bool_)
        for window, allocation in self._allocations.items():
            is_past |= (places >> _WINDOW_BITS == window) & ~allocation.holds(places)
        is_on = np.True_ if pattern.mask is None else pattern.mask[..., None]
        data = np.full(places.shape, 0xFF, np.uint8)
        data[is_on & ~is_past] = self._read(Pattern(places, 1, is_on & ~is_past), 0)
        return pattern.unmasked(data.view(raw_dtype(pattern.width_bytes))[..., 0]).view(np.uint8)

    def _whole_part(self, pattern: Pattern, origin: int) -> _Part | None:
        """Return a pattern as one part, if all of it belongs to one allocation."""
        start, stop = origin + pattern.start, origin + pattern.stop
        if (window := start >> _WINDOW_BITS) < _FIRST_WINDOW:
            allocation = self._holder_of(start)
            if allocation and stop <= allocation.host + allocation.size_bytes:
                return _Part(allocation, slice(None), pattern, origin - allocation.host)
        elif window == stop >> _WINDOW_BITS and (allocation := self._allocations.get(window)):
            return _Part(allocation, slice(None), pattern, origin - allocation.address)
        return None

    def _parts(self, pattern: Pattern, origin: int, storing: bool) -> list[_Part]:
        """Split a pattern among the allocations, and raise `Fault` if an address lies in none."""
        if not pattern.size_bytes:
            return []
        if whole := self._whole_part(pattern, origin):
            return [whole]
        addresses = _addresses(pattern, origin)
        self._translate(addresses)
        windows = addresses >> _WINDOW_BITS
        parts: list[_Part] = []
        for window in np.unique(windows).tolist():
            which = windows == window
            if (allocation := self._allocations.get(window)) is None:
                raise Fault(
                    "global-out-of-bounds",
                    f"{'store to' if storing else 'load from'} address "
                    f"{int(addresses[which][0]):#x}, which lies in no argument",
                )
            part = Pattern(addresses[which], pattern.width_bytes)
            parts.append(_Part(allocation, which, part, -allocation.address))
        return parts

    def _note(self, part: _Part, whole: Pattern, storing: bool) -> None:
        """Log one part of the access `whole`, if its allocation is watched."""
        window = part.allocation.address >> _WINDOW_BITS
        if storing and self.watches_stored:
            self.watched.add(window)
        if window in self.watched:
            pattern, offset = part.pattern, part.offset
            span = range(offset + pattern.start, offset + pattern.stop)
            place = part.allocation.name, window, pattern.distances + offset, span
            selection = whole.shape, whole.mask, part.which
            self._log.append(LoggedAccess(*place, pattern.width_bytes, storing, *selection))

    def _translate(self, addresses: Array) -> None:
        """Replace the real host addresses in `addresses` by their simulated equivalents.

        Translation goes from the lowest address up, and stops at one that lies in no known array.
        """
        while (low := int(addresses.min())) >> _WINDOW_BITS < _FIRST_WINDOW:
            if (allocation := self._holder_of(low)) is None:
                break
            addresses[addresses < allocation.host + allocation.size_bytes] += (
                allocation.address - allocation.host
            )

    def _holder_of(self, host_address: int) -> Allocation | None:
        for allocation in self._allocations.values():
            if 0 <= host_address - allocation.host < allocation.size_bytes:
                return allocation
        if self._find_host is None or (array := self._find_host(host_address)) is None:
            return None
        return self._allocations[self.map(f"the array at {host_address:#x}", array) >> _WINDOW_BITS]


def _addresses(pattern: Pattern, origin: int) -> Array:
    """Return the address of each of a pattern's ranges. Like a pointer, it wraps at 64 bits."""
    return pattern.distances + np.uint64(origin % (1 << 64)).astype(np.int64)


class Descriptor(Struct, frozen=True):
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
