"""Groups a kernel's parameters into the arguments that the host passes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from xdsl.dialects.builtin import i1, i32, i64
from xdsl.ir import Attribute, BlockArgument

from gfxlds.dialects import tt


class HostArgument(NamedTuple):
    """One argument of a launch. A tensor descriptor fills several of the kernel's parameters."""

    value: BlockArgument
    """The first of its parameters."""
    with_bounds: bool
    """Whether this is a descriptor whose shape and strides follow as further parameters."""
    flat_rank: int
    """The rank of the tensor descriptor that this argument passes as scalars, or 0 if none.

    On a chip without TDM, Triton replaces a descriptor parameter by a pointer and scalars.
    """
    bounds: Sequence[BlockArgument]
    """The parameters that follow a host descriptor in the signature, and belong to it."""


def host_arguments(kernel: tt.FuncOp, is_flat_allowed: bool = True) -> Iterator[HostArgument]:
    """Yield a kernel's arguments.

    Without `is_flat_allowed`, a pointer and the scalars after it never count as a descriptor.
    """
    values = kernel.body.blocks[0].args
    types = [value.type for value in values]
    at = 0
    while at < len(values):
        kind = types[at]
        rank = len(kind.shape) if isinstance(kind, tt.TensorDescType) else 0
        with_bounds = rank > 0 and types[at + 1 : at + 1 + 2 * rank] == [i32] * rank + [i64] * rank
        flat_rank, flags = _flat_form(types[at:]) if is_flat_allowed else (0, 0)
        end = at + 1 + (2 * rank if with_bounds else 0) + 4 * flat_rank + flags
        yield HostArgument(values[at], with_bounds, flat_rank, values[at + 1 : end])
        at = end


def _flat_form(types: list[Attribute]) -> tuple[int, int]:
    """Return the rank and the number of flags of the descriptor that begins `types`, or zeros.

    On a chip without TDM, Triton passes a descriptor as a pointer, its shape and strides, two
    flags (one in Triton 3.6), and the shape and strides again.
    """
    if not isinstance(types[0], tt.PointerType) or types[1:2] != [i64]:
        return 0, 0
    for rank, flags in product(range(1, 6), (2, 1)):
        scalars = [i64] * 2 * rank + [i1] * flags + [i32] * rank + [i64] * rank
        if types[1 : 1 + len(scalars)] == scalars:
            return rank, flags
    return 0, 0
