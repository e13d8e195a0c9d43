"""The fixed cross-lane exchange of each transposed load, as index tables.

The tables are written from the hardware's description, independently of the layouts that
instruction selection uses. An error in either therefore shows up as a mismatch.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from msgspec import Struct

from gfxlds.execution.simulator.dtypes import Array


class Shuffle(Struct, frozen=True, eq=False, dict=True):
    """The exchange of elements between lanes that one transposed load performs.

    With n elements in a lane, element e of lane l is element `l % n` of lane `source_lanes[l //
    n][e]`.
    """

    element_bits: int
    alignment_bytes: int
    source_lanes: tuple[tuple[int, ...], ...]

    def apply(self, cells: Array) -> Array:
        """Move what the lanes read, [workgroup, warp, lane, byte], to the lanes that receive it."""
        if self.element_bits == 4:
            nibbles = split_nibbles(cells).reshape(*cells.shape[:2], -1)
            return join_nibbles(nibbles.take(self._sources, axis=2))
        elements = cells.reshape(*cells.shape[:2], -1, self.element_bits // 8)
        return elements.take(self._sources, axis=2).reshape(cells.shape)

    @cached_property
    def _sources(self) -> Array:
        """The source of each [lane, element] of the result, as an index into the warp's data."""
        elements = len(self.source_lanes[0])
        lanes = np.repeat(self.source_lanes, elements, axis=0)
        return lanes * elements + np.arange(len(lanes))[:, None] % elements


def _by_sixteens(*rows: Sequence[int]) -> tuple[tuple[int, ...], ...]:
    return tuple(tuple(first + lane for lane in row) for first in (0, 16, 32, 48) for row in rows)


SHUFFLES = {
    "ds_load_tr16_b128": Shuffle(
        16,
        16,
        (
            (0, 1, 2, 3, 4, 5, 6, 7),
            (8, 9, 10, 11, 12, 13, 14, 15),
            (16, 17, 18, 19, 20, 21, 22, 23),
            (24, 25, 26, 27, 28, 29, 30, 31),
        ),
    ),
    "ds_load_tr8_b64": Shuffle(
        8,
        4,
        (
            (0, 1, 2, 3, 8, 9, 10, 11),
            (4, 5, 6, 7, 12, 13, 14, 15),
            (16, 17, 18, 19, 24, 25, 26, 27),
            (20, 21, 22, 23, 28, 29, 30, 31),
        ),
    ),
    "ds_load_tr4_b64": Shuffle(
        4,
        4,
        (
            (0, 1, 2, 3, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23),
            (8, 9, 10, 11, 12, 13, 14, 15, 24, 25, 26, 27, 28, 29, 30, 31),
        ),
    ),
    # Each 16 lanes exchange among themselves.
    "ds_read_b64_tr_b16": Shuffle(
        16, 8, _by_sixteens((0, 4, 8, 12), (1, 5, 9, 13), (2, 6, 10, 14), (3, 7, 11, 15))
    ),
    "ds_read_b64_tr_b8": Shuffle(8, 8, _by_sixteens(range(0, 16, 2), range(1, 16, 2))),
    "ds_read_b64_tr_b4": Shuffle(4, 8, _by_sixteens(range(16))),
}


def split_nibbles(cells: Array) -> Array:
    """Split each integer into its low and high half, which doubles the last axis.

    The integers are bytes, or the wider labels that stand for bytes in a proof.
    """
    half_bits = 4 * cells.itemsize
    halves = np.stack([cells & (1 << half_bits) - 1, cells >> half_bits], axis=-1)
    return halves.reshape(*cells.shape[:-1], -1)


def join_nibbles(nibbles: Array) -> Array:
    return nibbles[..., 0::2] | nibbles[..., 1::2] << 4 * nibbles.itemsize
