"""The run-time value of a tensor descriptor."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gfxlds.execution.simulator.dtypes import Array


@dataclass(frozen=True, slots=True)
class Descriptor:
    """Where a tile starts in global memory, and how much of the tensor lies beyond that."""

    base: int
    """The byte address of the tile's first element."""
    shape: tuple[int, ...]
    """The bounds, counted from `base`."""
    strides: tuple[int, ...]
    """In elements."""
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
        """As `amdg.update_tensor_descriptor`.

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
        """At each combination of coordinates: the byte address, and whether it is in bounds."""
        addresses, inside = np.asarray(self.base, np.int64), np.asarray(True)
        for axis, size, stride in zip(np.ix_(*axes), self.shape, self.strides):
            addresses = addresses + axis.astype(np.int64) * stride * self.element_bytes
            inside = inside & ((axis >= 0) & (axis < size))
        return addresses, inside
