"""Which register of which lane holds each element of a tensor."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from msgspec import Struct
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Attribute

from gfxlds.dialects.common import tensor_layout
from gfxlds.dialects.types import element_bits
from gfxlds.execution.simulator.dtypes import Array, numpy_dtype
from gfxlds.layout.linear import LinearLayout


def enumerated(columns: Sequence[int]) -> Array:
    """Return the images of 0, 1, 2, ... under the GF(2) matrix with these columns."""
    images = np.zeros(1 << len(columns), np.int64)
    for bit, column in enumerate(columns):
        images[1 << bit : 2 << bit] = images[: 1 << bit] ^ column
    return images


def element_numbers(layout: LinearLayout, in_dims: Sequence[str]) -> Array:
    """Return a table of the row-major index of the element that `layout` maps each input to.

    The table has one axis for each input dimension in `in_dims`.
    """
    row_major = layout.with_outs(layout.outs[::-1])
    columns = [column for name in reversed(in_dims) for column in row_major.columns(name)]
    return enumerated(columns).reshape([layout.in_size(name) for name in in_dims])


class Spread(Struct, frozen=True, eq=False, dict=True):
    """A tensor type's register layout, written out as a table of element numbers."""

    type: TensorType
    numbers: Array
    """The row-major number of the element in each [workgroup, warp, lane, register]."""

    @staticmethod
    def of(type_: Attribute, workgroups: int) -> Spread:
        assert isinstance(type_, TensorType)
        numbers = element_numbers(tensor_layout(type_), ("block", "warp", "lane", "register"))
        return Spread(type_, np.broadcast_to(numbers, (workgroups, *numbers.shape[1:])))

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return self.type.get_shape()

    @cached_property
    def element_bytes(self) -> int:
        return max(element_bits(self.type.element_type) // 8, 1)

    def flattened(self, tensor: Any) -> Array:
        """Return a tensor's elements in row-major order."""
        whole = np.asarray(tensor, self.dtype)
        return (whole if whole.shape == self.shape else np.broadcast_to(whole, self.shape)).ravel()

    def distribute(self, tensor: Any) -> Array:
        """Return a tensor's bytes in registers, as [workgroup, warp, lane, register, byte]."""
        return self.flattened(tensor).take(self.numbers)[..., None].view(np.uint8)

    def collect(self, held: Array) -> Array:
        """Return the tensor whose bytes are in `held`, taking the first copy of each element."""
        elements = np.ascontiguousarray(held).reshape(-1).view(self.dtype)
        return elements.take(self.first_holders).reshape(self.shape)

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        return numpy_dtype(self.type)

    @cached_property
    def first_holders(self) -> Array:
        """For each element, the flat index of the first register that holds it."""
        holders = np.empty(prod(self.shape), np.int64)
        holders[self.numbers.ravel()[::-1]] = np.arange(self.numbers.size)[::-1]
        return holders
