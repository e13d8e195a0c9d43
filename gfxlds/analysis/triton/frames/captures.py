"""The LDS through which `warp_specialize` reaches its worker warps."""

from __future__ import annotations

from xdsl.dialects.builtin import FixedBitwidthType
from xdsl.ir import Attribute, Operation

from gfxlds.dialects.common import error_at
from gfxlds.dialects.tt import PointerType, TensorDescType
from gfxlds.dialects.ttg import MemDescType, WarpSpecializeOp

_POINTER_BYTES = 8
_DWORD_BYTES = 4
# A TDM descriptor has groups of 4 and 8 dwords, and two more groups of 4 above rank 2.
_DESCRIPTOR_DWORDS, _HIGH_RANK_DESCRIPTOR_DWORDS = 12, 20


def capture_bytes(specialize: WarpSpecializeOp) -> int:
    """The captured values, packed without padding."""
    captures = specialize.partitions.operands
    return sum(_stored_bytes(specialize, value.type) for value in captures)


def worker_warps(specialize: WarpSpecializeOp) -> int:
    """Each of them waits on a byte that tells it what to run."""
    return sum(specialize.partitionNumWarps.get_values())


def _stored_bytes(specialize: Operation, type: Attribute) -> int:
    match type:
        case MemDescType():
            return _POINTER_BYTES + _DWORD_BYTES * len(type.shape)
        case TensorDescType():
            is_high_rank = len(type.shape) > 2
            return _DWORD_BYTES * (
                _HIGH_RANK_DESCRIPTOR_DWORDS if is_high_rank else _DESCRIPTOR_DWORDS
            )
        case PointerType():
            return _POINTER_BYTES
        case FixedBitwidthType():
            return (type.bitwidth + 7) // 8
        case _:
            raise error_at(
                specialize,
                f"a worker partition cannot capture a value of type {type}",
                code="bad-capture",
                fix="capture scalars, pointers and descriptors; pass a tensor in a buffer",
            )
