"""Limits on work, which refuse a short kernel that would take very long to analyse."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from functools import cache

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation, SSAValue

from gfxlds.analysis.ir.decisions import recorded_size_bytes
from gfxlds.analysis.ir.memdesc import count_places, memdesc_of
from gfxlds.dialects import ttg
from gfxlds.dialects.common import error_at, tensor_layout
from gfxlds.dialects.effects import Mechanism, mechanism_of
from gfxlds.dialects.encodings import RegisterEncodingAttr
from gfxlds.dialects.limits import WorkLimit
from gfxlds.layout.shared import Partitioned


def require_few_buffers(ops: Iterable[Operation]) -> None:
    """Refuse a kernel with too many allocations, since placing them takes quadratic time."""
    allocs = [op for op in ops if isinstance(op, ttg.LocalAllocOp)]
    if excess := allocs[WorkLimit.BUFFERS.maximum :]:
        raise error_at(excess[0], WorkLimit.BUFFERS.message, "limit-exceeded")


def require_bounded_work(ops: Iterable[Operation]) -> None:
    """Refuse a kernel whose accesses to LDS would take too long to select and prove."""
    count = cache(count_places)
    spent = Counter[WorkLimit]()
    for op in filter(_is_access, ops):
        values = (*op.operands, *op.results)
        counts = [count(value) for value in values if isinstance(value.type, ttg.MemDescType)]
        if not counts and not recorded_size_bytes(op):
            continue
        places = sum(places for places, _ in counts) or 1
        registers, threads = max(map(_registers_and_threads, values))
        spent[WorkLimit.OP_ELEMENTS] = registers * threads
        spent[WorkLimit.PLACES] += places * _tdm_groups(op)
        spent[WorkLimit.STEPS] += sum(steps for _, steps in counts)
        spent[WorkLimit.LANE_ELEMENTS] += registers * places
        for limit, amount in spent.items():
            if amount > limit.maximum:
                raise error_at(op, limit.message, "limit-exceeded")


def _is_access(op: Operation) -> bool:
    mechanism = mechanism_of(op)
    if mechanism is Mechanism.SCRATCH:  # no other user of scratch is compiled
        return isinstance(op, ttg.ConvertLayoutOp)
    return mechanism is not None and bool(op.operands)


def _tdm_groups(op: Operation) -> int:
    """Return the `groups` count of a TDM copy's partitioned layout, or 1 for any other op.

    TDM copies each group with separate instructions.
    """
    if mechanism_of(op) is not Mechanism.TDM:
        return 1
    buffers = (value for value in op.operands if isinstance(value.type, ttg.MemDescType))
    layouts = (memdesc_of(buffer).encoding for buffer in buffers)
    return max((layout.groups for layout in layouts if isinstance(layout, Partitioned)), default=1)


def _registers_and_threads(value: SSAValue) -> tuple[int, int]:
    type = value.type
    if not isinstance(type, TensorType) or not isinstance(type.encoding, RegisterEncodingAttr):
        return 0, 0
    layout = tensor_layout(type)
    return layout.in_size("register"), layout.in_size("lane") * layout.in_size("warp")
