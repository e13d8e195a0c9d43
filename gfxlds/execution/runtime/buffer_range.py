"""The range of a buffer op's offsets. Outside it, the chip loads zeros and drops stores."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.ir import Operation, SSAValue

from gfxlds.dialects import amdg
from gfxlds.dialects.amdg.buffers import BUFFER_BYTES
from gfxlds.execution.runtime.elementwise import pointee_dtype
from gfxlds.execution.runtime.warp_group import WarpGroup
from gfxlds.execution.simulator.dtypes import Array
from gfxlds.execution.simulator.faults import Fault

_FIX_NEGATIVE = (
    "mask these elements, or pass the kernel a base pointer to the lowest element that it uses; "
    "AMDGCN_USE_BUFFER_OPS=0 stops triton.jit from choosing buffer ops"
)
_FIX_LARGE = "move the large part into the base pointer, or mask these elements"


@dataclass(frozen=True)
class BufferAccess:
    """The operands that decide which bytes a buffer op reaches. They outlive the op's lowering."""

    offsets: SSAValue
    mask: SSAValue | None
    element_bytes: int
    is_load: bool

    @staticmethod
    def of(op: Any) -> BufferAccess:
        is_load = isinstance(op, amdg.BufferLoadOp | amdg.BufferLoadToLocalOp)
        size = pointee_dtype(op.ptr.type).itemsize
        return BufferAccess(op.offsets, getattr(op, "mask", None), size, is_load)

    def check(self, group: WarpGroup) -> Array | None:
        """Fault on an unmasked offset out of range.

        Where overreads are allowed, a load does not fault: the result marks those elements.
        """
        offsets, mask = group[self.offsets], group[self.mask]
        outside = offsets.view(np.uint32) >= BUFFER_BYTES // self.element_bytes
        if mask is not None:
            outside &= mask
        if not outside.any():
            return None
        if self.is_load and group.run.memory.allows_overreads:
            return outside
        index = np.argwhere(outside)[0].tolist()
        raise self._fault(int(offsets[*index]), index)

    def _fault(self, offset: int, index: Sequence[int]) -> Fault:
        access = "load from" if self.is_load else "store to"
        cause = "is negative" if offset < 0 else "ends past the 2 GiB that a buffer op can reach"
        if (offset * self.element_bytes) % 2**32 < BUFFER_BYTES - self.element_bytes:
            outcome = "wrap round to another element"
        else:
            outcome = "give zero" if self.is_load else "drop the write"
        message = (
            f"{access} element {offset} of the base pointer, at index {list(index)}: "
            f"the offset {cause}, so the chip would {outcome}"
        )
        return Fault("global-out-of-bounds", message, _FIX_NEGATIVE if offset < 0 else _FIX_LARGE)


def direct_buffer_loads(ops: Sequence[Operation]) -> dict[Operation, BufferAccess]:
    """Call this before lowering, which replaces these ops."""
    return {op: BufferAccess.of(op) for op in ops if isinstance(op, amdg.BufferLoadToLocalOp)}


def range_checks(
    loads: Mapping[Operation, BufferAccess], instructions: Mapping[Operation, Sequence[Operation]]
) -> dict[Operation, Callable[[WarpGroup], object]]:
    """The check of each lowered load, by the first instruction that took its place."""
    return {instructions[op][0]: access.check for op, access in loads.items() if op in instructions}
