"""The user's arrays as blocks of global memory, which change only when a launch commits them.

Loads read an array where it lies. Stores go to a private copy, which is made a page at a time, so
a launch pays for the bytes that it touches and not for the size of its arrays.
"""

from __future__ import annotations

import mmap
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from gfxlds.execution.simulator.dtypes import Array
from gfxlds.execution.simulator.faults import Fault
from gfxlds.execution.simulator.patterns import Pattern

_PAGE_BITS = 12
_READ_AHEAD_PAGES = 16
_SPARSE = 64
"""An access is sparse if its span is this many times the bytes that it moves, or more."""


def host_span(array: Array) -> tuple[int, int]:
    """Return the first host address of an array, and the address after its last byte."""
    first = array.ctypes.data
    if array.size == 0:
        return first, first
    reaches = [(size - 1) * stride for size, stride in zip(array.shape, array.strides)]
    low = sum(reach for reach in reaches if reach < 0)
    return first + low, first + sum(reaches) - low + array.itemsize


class _PagedBytes:
    """An array of bytes, each page of which is filled just before its first use."""

    def __init__(self, size_bytes: int, fill: Callable[[Array, slice], None]) -> None:
        # The system gives a private mapping its memory only where it is touched.
        mapping = mmap.mmap(-1, max(size_bytes, 1), access=mmap.ACCESS_COPY)
        self.cells = np.frombuffer(mapping, np.uint8, size_bytes)
        self._fill = fill
        self._is_filled = bytearray((size_bytes >> _PAGE_BITS) + 1)

    def covering(self, pattern: Pattern, origin: int) -> Array:
        """Return the whole array, after filling the pages that a pattern touches."""
        first = origin + pattern.start >> _PAGE_BITS
        stop = (origin + pattern.stop - 1 >> _PAGE_BITS) + 1
        if self._is_filled.find(0, first, stop) < 0:
            return self.cells
        pages = np.frombuffer(self._is_filled, np.bool_)[first : stop + _READ_AHEAD_PAGES]
        is_missing = ~pages
        if pattern.stop - pattern.start >= _SPARSE * pattern.size_bytes:
            is_touched = np.zeros_like(pages)
            for byte in (origin, origin + pattern.width_bytes - 1):
                is_touched[(pattern.distances + byte >> _PAGE_BITS) - first] = True
            is_missing &= is_touched
        for span in _spans_of(is_missing.tobytes(), first):
            self._fill(self.cells, span)
        pages |= is_missing
        return self.cells

    def filled(self) -> Iterator[slice]:
        return _spans_of(self._is_filled, 0)


def _spans_of(pages: bytes | bytearray, first: int) -> Iterator[slice]:
    """Yield the bytes of each run of pages that are flagged 1. The flags start at page `first`."""
    stop = 0
    while (start := pages.find(1, stop)) >= 0:
        if (stop := pages.find(0, start)) < 0:
            stop = len(pages)
        yield slice(first + start << _PAGE_BITS, first + stop << _PAGE_BITS)


class _Footprint(NamedTuple):
    """The bytes of a strided array, as axes whose strides are positive and descend."""

    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @staticmethod
    def of(array: Array, host: int) -> _Footprint:
        axes = [(abs(stride), size) for stride, size in zip(array.strides, array.shape)]
        merged = [(1, array.itemsize)]
        for stride, size in sorted(axis for axis in axes if axis[0] and axis[1] > 1):
            inner_stride, inner_size = merged[0]
            if stride == inner_stride * inner_size:
                merged[0] = inner_stride, inner_size * size
            else:
                merged.insert(0, (stride, size))
        strides, shape = zip(*merged)
        return _Footprint(host_span(array)[0] - host, shape, strides)

    def mark(self, flags: Array, span: slice) -> None:
        """Set the flag of each of the array's bytes in `span`, and of some near it."""
        (rows, *shape), (stride, *strides) = self.shape, self.strides
        row_reach = sum((size - 1) * step for size, step in zip(shape, strides))
        first = max(-((self.offset + row_reach - span.start) // stride), 0)
        stop = min(-((self.offset - span.stop) // stride), rows)
        if shape and stop - first <= 2:  # a row may be far longer than the span
            for row in range(first, stop):
                _Footprint(self.offset + row * stride, (*shape,), (*strides,)).mark(flags, span)
        elif first < stop:
            np.ndarray(self.shape, np.uint8, flags, self.offset, self.strides)[first:stop] = 1


def _coverage(arrays: Sequence[Array], host: int, size_bytes: int) -> _PagedBytes | None:
    """Return which bytes of an allocation belong to one of `arrays`, or None if one has all."""
    footprints = [_Footprint.of(array, host) for array in arrays if array.size]
    if _Footprint(0, (size_bytes,), (1,)) in footprints:
        return None

    def mark(flags: Array, span: slice) -> None:
        for footprint in footprints:
            footprint.mark(flags, span)

    return _PagedBytes(size_bytes, mark)


def _copy(source: Array, cells: Array, span: slice) -> None:
    cells[span] = source[span]


class Allocation:
    """One block of simulated global memory, which stands for one or more host arrays.

    Arrays that overlap on the host share a block, so that they also alias in the kernel.
    """

    def __init__(self, arrays: Sequence[tuple[str, Array]], address: int) -> None:
        spans = [host_span(array) for _, array in arrays]
        self.name = arrays[0][0]
        self.address = address
        self.host = min(low for low, _ in spans)
        self.size_bytes = size = max(high for _, high in spans) - self.host
        self._arrays = [array for _, array in arrays]  # they keep `_original` alive
        interface = {"version": 3, "data": (self.host, False), "shape": (size,), "typestr": "|u1"}
        self._original = np.asarray(SimpleNamespace(__array_interface__=interface))
        self._changed: _PagedBytes | None = None
        writable = [array for array in self._arrays if array.flags.writeable]
        self._readable = self._writable = _coverage(self._arrays, self.host, size)
        if len(writable) < len(arrays):
            self._writable = _coverage(writable, self.host, size)

    def holds(self, addresses: Array) -> Array:
        return (self.address <= addresses) & (addresses < self.address + self.size_bytes)

    def read(self, pattern: Pattern, origin: int) -> Array:
        """Return a pattern's bytes, or raise `Fault`. `origin` is an offset in this allocation."""
        self._check(pattern, origin, storing=False)
        cells = self._changed.covering(pattern, origin) if self._changed else self._original
        return pattern.read(cells, origin)

    def write(self, pattern: Pattern, origin: int, data: Array) -> bool:
        """Store the bytes `data` in a pattern, and return whether that changed any."""
        self._check(pattern, origin, storing=True)
        if self._changed is None:
            self._changed = _PagedBytes(self.size_bytes, partial(_copy, self._original))
        cells = self._changed.covering(pattern, origin)
        if pattern.read(cells, origin).tobytes() == data.tobytes():
            return False
        pattern.write(cells, origin, data)
        return True

    def commit(self) -> None:
        """Copy the pages that the kernel may have written back into the user's arrays."""
        if self._changed is None:
            return
        for span in self._changed.filled():
            is_ours = self._writable is None or self._writable.cells[span].view(np.bool_)
            np.copyto(self._original[span], self._changed.cells[span], where=is_ours)

    def _check(self, pattern: Pattern, origin: int, storing: bool) -> None:
        if origin + pattern.start < 0 or origin + pattern.stop > self.size_bytes:
            offsets, last = pattern.distances + origin, self.size_bytes - pattern.width_bytes
            offset = int(offsets[(offsets < 0) | (offsets > last)][0])
            first_outside = offset if offset < 0 else max(offset, self.size_bytes)
            extent = f"which has {self._arrays[0].size} elements"
            raise self._out_of_bounds(first_outside, storing, extent)
        allowed = self._writable if storing else self._readable
        if allowed is None or (gap := _first_gap(allowed, pattern, origin)) is None:
            return
        if self._readable is None or _first_gap(self._readable, Pattern.of(0, 1), gap) is None:
            raise Fault("read-only-array", f"store to '{self.name}', which is a read-only array")
        raise self._out_of_bounds(gap, storing, "in a gap of that strided view")

    def _out_of_bounds(self, offset: int, storing: bool, extent: str) -> Fault:
        first = self._arrays[0]
        element = (offset + self.host - first.ctypes.data) // first.itemsize
        return Fault(
            "global-out-of-bounds",
            f"{'store to' if storing else 'load from'} element {element} of '{self.name}', "
            f"{extent}",
            "mask the access, or check the grid and the sizes passed",
        )


def _first_gap(coverage: _PagedBytes, pattern: Pattern, origin: int) -> int | None:
    """Return the offset of a pattern's first byte that `coverage` leaves out, if there is one."""
    position = pattern.read(coverage.covering(pattern, origin), origin).tobytes().find(0)
    if position < 0:
        return None
    number, byte = divmod(position, pattern.width_bytes)
    return origin + int(pattern.distances[number]) + byte
