"""Refuses a short kernel that would take very long, before any of that work is done."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from functools import cache
from math import prod

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation, SSAValue

from gfxlds.analysis.ir import offsets
from gfxlds.analysis.ir.integers import constant_of
from gfxlds.analysis.ir.points_to import Route, memdesc_of, search_routes
from gfxlds.dialects import arith, ttg
from gfxlds.dialects.common import error_at, tensor_layout
from gfxlds.dialects.effects import Mechanism, mechanism_of
from gfxlds.dialects.encodings import RegisterEncodingAttr
from gfxlds.dialects.limits import WorkLimit
from gfxlds.dialects.ttg import MemDescType
from gfxlds.layout.shared import Partitioned

MAX_CASES = 4096
"""The most places that a proof tries for one memdesc, and so the most that a ring can cost."""


def require_few_buffers(ops: Iterable[Operation]) -> None:
    """Triton's way to place them takes quadratic time."""
    allocs = [op for op in ops if isinstance(op, ttg.LocalAllocOp)]
    if excess := allocs[WorkLimit.BUFFERS.most :]:
        raise error_at(excess[0], WorkLimit.BUFFERS.refusal, "limit-exceeded")


def require_bounded_work(ops: Iterable[Operation]) -> None:
    reach, spent = cache(_reach), Counter[WorkLimit]()
    for op in ops:
        if not _is_access(op):
            continue
        values = (*op.operands, *op.results)
        reaches = [reach(value) for value in values if isinstance(value.type, MemDescType)]
        if not reaches and not offsets.recorded_size_bytes(op):
            continue
        _charge(spent, op, reaches)


class WorkWatcher:
    """Adds up lower bounds on the same work, op by op, while a large file is being read."""

    def __init__(self) -> None:
        self._spent = Counter[WorkLimit]()
        self._routes: dict[SSAValue, tuple[int, int]] = {}
        """For each memdesc, the places and the length of one route to it."""

    def __call__(self, op: Operation) -> None:
        memdescs = [value for value in op.operands if isinstance(value.type, MemDescType)]
        routes = [self._routes.get(value, (1, 0)) for value in memdescs]
        if isinstance(op, ttg.LocalAllocOp):
            self._spent[WorkLimit.BUFFERS] += 1
            _require_within(self._spent, op)
            routes = [(1, 0)]
        if isinstance(op, ttg.ViewOp | arith.SelectOp) and routes and op.results:
            places, length = max(routes, key=lambda route: route[1])
            if isinstance(op, ttg.MemDescIndexOp) and constant_of(op.operands[-1]) is None:
                places = min(places * memdesc_of(memdescs[0]).shape[0], MAX_CASES)
            if length >= WorkLimit.ROUTE_STEPS.most:
                raise error_at(op, WorkLimit.ROUTE_STEPS.refusal, "limit-exceeded")
            self._routes[op.results[0]] = places, length + 1
        elif routes and _is_access(op):
            _charge(self._spent, op, routes)


def _charge(spent: Counter[WorkLimit], op: Operation, reaches: list[tuple[int, int]]) -> None:
    """`reaches` has the places and the steps of each memdesc that the op uses."""
    places = sum(places for places, _ in reaches) or 1
    registers, lanes = max(map(_registers_and_lanes, (*op.operands, *op.results)))
    spent[WorkLimit.OP_ELEMENTS] = registers * lanes
    spent[WorkLimit.PLACES] += places * _tdm_groups(op)
    spent[WorkLimit.STEPS] += sum(steps for _, steps in reaches)
    spent[WorkLimit.LANE_ELEMENTS] += registers * places
    _require_within(spent, op)


def _require_within(spent: Counter[WorkLimit], op: Operation) -> None:
    for limit, amount in spent.items():
        if amount > limit.most:
            raise error_at(op, limit.refusal, "limit-exceeded")


def _is_access(op: Operation) -> bool:
    """Of scratch, only a conversion's is compiled."""
    mechanism = mechanism_of(op)
    if mechanism is Mechanism.SCRATCH:
        return isinstance(op, ttg.ConvertLayoutOp)
    return mechanism is not None and bool(op.operands)


def _tdm_groups(op: Operation) -> int:
    """TDM fills each group of a partitioned buffer with instructions of its own."""
    if mechanism_of(op) is not Mechanism.TDM:
        return 1
    memdescs = (memdesc_of(value) for value in op.operands if isinstance(value.type, MemDescType))
    encodings = (memdesc.encoding for memdesc in memdescs)
    return max((each.groups for each in encodings if isinstance(each, Partitioned)), default=1)


def _registers_and_lanes(value: SSAValue) -> tuple[int, int]:
    kind = value.type
    if not isinstance(kind, TensorType) or not isinstance(kind.encoding, RegisterEncodingAttr):
        return 0, 0
    layout = tensor_layout(kind)
    return layout.in_size("register"), layout.in_size("lane") * layout.in_size("warp")


def _reach(memdesc: SSAValue) -> tuple[int, int]:
    """How many places a memdesc may point at, and the steps that it takes to reach them all."""
    routes, steps = search_routes(memdesc)
    counts = [_places(route) for route in routes]
    steps += sum(n * (len(route.views) + len(route.merges)) for n, route in zip(counts, routes))
    return sum(counts), steps


def _places(route: Route) -> int:
    rings = [
        memdesc_of(op.operands[0]).shape[0]
        for op in route.views
        if isinstance(op, ttg.MemDescIndexOp) and constant_of(op.operands[1]) is None
    ]
    root = memdesc_of(route.root)
    corners = prod(root.tile_shape) // prod(root.shape[-root.encoding.rank :])
    return min(prod(rings) * corners, MAX_CASES)
