"""The shape of an access to memory, apart from where it starts.

An op nearly always accesses the same pattern of bytes, in every iteration and every program. So
the work of bounding a pattern and finding its contiguous runs is done once.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from gfxlds.execution.simulator.dtypes import Array, bounds_of, is_all, raw_dtype, without_repeats

_LONGEST_RUN = 1 << 16
_CACHED_PATTERNS = 4


class Pattern:
    """Ranges of bytes at fixed distances from an origin, each as wide as one power of two."""

    def __init__(self, distances: Array, width_bytes: int, mask: Array | None = None) -> None:
        self.shape, self.mask, self.width_bytes = distances.shape, mask, width_bytes
        self.distances = distances = self.unmasked(distances)
        """The distance in bytes to each range that `mask` leaves on, in row-major order."""
        self.size_bytes = len(distances) * width_bytes
        self.start = self.stop = 0
        """The distances to the lowest byte, and to the end of the highest range."""
        if not self.size_bytes:
            return
        self.start, last = bounds_of(distances)
        self.stop = last + width_bytes
        merged = _run_length(distances, width_bytes)
        run_bytes, starts = merged * width_bytes, distances[::merged] - self.start
        is_aligned = np.bitwise_or.reduce(starts) % run_bytes == 0
        self._stride = run_bytes if is_aligned else 1
        self._index = starts // self._stride
        self._unit = np.dtype(f"V{run_bytes}")
        self._count = (self.stop - self.start - run_bytes) // self._stride + 1

    @staticmethod
    def of(addresses: Any, width_bytes: int, mask: Any = None) -> Pattern:
        """Return the pattern of the bytes at `addresses`, with address 0 as its origin."""
        addresses = np.asarray(addresses)
        return Pattern(addresses, width_bytes, unless_full(mask, addresses.shape))

    @staticmethod
    def of_bytes(distances: Array) -> Pattern:
        """Return the pattern of some single bytes, in the widest ranges that they form."""
        width_bytes = _run_length(distances, 1)
        return Pattern(distances[::width_bytes].astype(np.int64), width_bytes)

    def unmasked(self, values: Array) -> Array:
        """Return the values of the ranges that are on, as a flat array."""
        return values.ravel() if self.mask is None else values[self.mask]

    def shaped(self, values: Array) -> Array:
        """Undo `unmasked`, with zeros where the mask is off."""
        if self.mask is None:
            return values.reshape(self.shape)
        whole = np.zeros(self.shape, raw_dtype(values.itemsize))
        whole[self.mask] = values.view(whole.dtype)
        return whole.view(values.dtype)

    def read(self, cells: Array, origin: int) -> Array:
        """Return the bytes of all the ranges, from an array of bytes that holds them all."""
        runs = self._runs(cells, origin)
        # `take` is faster, but it would first copy the whole of a view whose entries overlap.
        taken = runs.take(self._index) if self._stride == runs.itemsize else runs[self._index]
        return taken.view(np.uint8)

    def write(self, cells: Array, origin: int, data: Array) -> None:
        """Write the bytes `data` to the ranges. Where ranges overlap, the last one wins."""
        self._runs(cells, origin)[self._index] = data.view(self._unit)

    def _runs(self, cells: Array, origin: int) -> Array:
        return np.ndarray(self._count, self._unit, cells, origin + self.start, (self._stride,))


class PatternCache:
    """The latest patterns of one op, whose addresses are a tensor times `scale` plus `addends`."""

    def __init__(self, width_bytes: int, scale: int = 1, addends: Any = 0) -> None:
        self._width_bytes, self._scale, self._addends = width_bytes, scale, addends
        # A short search is quicker than a dict, which would have to hash every byte of a key.
        self._latest: list[tuple[object, Pattern]] = []

    def find(self, tensor: Array, mask: Any = None) -> tuple[Pattern, int]:
        """Return the pattern and the origin of the addresses that `tensor` stands for."""
        mask = unless_full(mask, tensor.shape)
        first = tensor.flat[0 if mask is None else mask.argmax()]
        distinct = None if mask is None else without_repeats(mask)
        key = distinct is None or (distinct.shape, distinct.tobytes()), (tensor - first).tobytes()
        origin = int(first) * self._scale
        for known, pattern in self._latest:
            if known == key:
                return pattern, origin
        distances = (tensor.astype(np.int64) - first) * self._scale + self._addends
        pattern = Pattern(np.asarray(distances), self._width_bytes, mask)
        self._latest = [(key, pattern), *self._latest[: _CACHED_PATTERNS - 1]]
        return pattern, origin


def unless_full(mask: Any, shape: tuple[int, ...]) -> Array | None:
    """Return a mask broadcast to `shape`, or None if there is none or it turns nothing off."""
    if mask is None or is_all(mask := np.asarray(mask)):
        return None
    return mask if mask.shape == shape else np.broadcast_to(mask, shape)


def _run_length(values: Array, step: int) -> int:
    """Return the largest power of two n such that each group of n `values` rises by `step`."""
    starts = (values[1:] - values[:-1] != step).nonzero()[0] + 1
    bounds = _LONGEST_RUN | len(values) | int(np.bitwise_or.reduce(starts))
    return bounds & -bounds
