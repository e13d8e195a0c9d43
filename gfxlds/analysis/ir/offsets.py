"""The attributes in which `allocate-lds` leaves its results, named as Triton names them."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import ArrayAttr, IntegerAttr, ModuleOp, i32, i64
from xdsl.ir import Attribute, Operation

from gfxlds.dialects.common import error_at

OFFSET = "allocation.offset"
SIZE = "allocation.size"
DROPPED = "allocation.dropped"
UNREACHABLE = "allocation.unreachable"
TOTAL = "ttg.shared"


def offsets_of(op: Operation) -> tuple[int, ...]:
    """Where an op's buffer lies in its function's frame: one offset per sibling, or none.

    A callee's frame starts at the offset of the call. A call with no offset shares its caller's.
    """
    found = op.attributes.get(OFFSET)
    entries = found.data if isinstance(found, ArrayAttr) else (found,)
    return tuple(entry.value.data for entry in entries if isinstance(entry, IntegerAttr))


def recorded_size_bytes(op: Operation) -> int:
    """The size of an op's scratch buffer or call frame, or of a grown allocation; else 0."""
    found = op.attributes.get(SIZE)
    return found.value.data if isinstance(found, IntegerAttr) else 0


def is_dropped(op: Operation) -> bool:
    """Whether this user of LDS is dead code, which Triton removes before it allocates.

    It keeps no buffer alive, so the bytes that it names may belong to another.
    """
    return DROPPED in op.attributes


def is_unreachable(op: Operation) -> bool:
    """Whether no launch reaches this function or op. The ops inside it are not marked."""
    return UNREACHABLE in op.attributes


def is_folded(alloc: Operation) -> bool:
    """Whether Triton drops this `local_alloc` for an older one, which already holds its data."""
    return is_dropped(alloc) and bool(offsets_of(alloc))


def lds_bytes_of(module: ModuleOp) -> int:
    found = module.attributes.get(TOTAL)
    if not isinstance(found, IntegerAttr):
        raise error_at(
            module, "LDS is not allocated yet", code="missing-pass", fix="run allocate-lds first"
        )
    return found.value.data


def byte_count(value: int) -> Attribute:
    return IntegerAttr(value, i32 if value < 1 << 31 else i64)


def offsets_attribute(offsets: Sequence[int]) -> Attribute:
    return byte_count(offsets[0]) if len(offsets) == 1 else ArrayAttr(map(byte_count, offsets))
