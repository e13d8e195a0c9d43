"""Where a memdesc points: into which allocations, through which views, and at which bytes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice, product
from math import prod
from typing import cast

from msgspec import Struct
from xdsl.dialects.builtin import DenseArrayBase, IntegerAttr
from xdsl.ir import Operation, OpResult, SSAValue

from gfxlds.allocation.problem import align_up
from gfxlds.analysis.ir import decisions, flow
from gfxlds.analysis.ir.call_graph import callee_name, enclosing_ops
from gfxlds.analysis.ir.integers import constant_of
from gfxlds.analysis.ir.scalars import Evaluator, Instance, Iteration
from gfxlds.dialects import tt, ttg
from gfxlds.dialects.attributes import UnknownType
from gfxlds.dialects.common import error_at, target_of
from gfxlds.dialects.limits import WorkLimit
from gfxlds.dialects.ttg import MemDescType
from gfxlds.layout.memdesc import MemDesc, View

MAX_SLOTS = 256
"""The most ring slots that the analysis lists for one path from a buffer to a memdesc."""
MAX_CASES = 4096
"""The most combinations of buffer, slot and subslice that `verify` tries per memdesc."""


def memdesc_of(value: SSAValue) -> MemDesc:
    assert isinstance(value.type, MemDescType)
    return value.type.memdesc


def is_view(op: Operation) -> bool:
    """Return whether `op` makes a memdesc of the same bytes as its first operand."""
    return isinstance(op, ttg.ViewOp)


def origins(memdesc: SSAValue) -> tuple[SSAValue, ...]:
    """Return the values that a memdesc may come from, through views, control flow and calls.

    An origin is the result of a `local_alloc`, an argument of a function that nothing calls, or
    the result of an op such as `ub.poison`. The origin in a loop's first iteration comes first.
    """
    aliases = AliasAnalysis()

    def passed_by_callers(value: SSAValue) -> list[SSAValue]:
        passed = flow.sources(value) if flow.is_function_argument(value) else ()
        return [origin for operand in passed for origin in aliases.local_origins(operand)]

    reached = flow.backward_slice(aliases.local_origins(memdesc), passed_by_callers)
    return tuple(value for value in reached if not passed_by_callers(value))


def allocations(memdesc: SSAValue) -> tuple[Operation, ...]:
    """Return the `local_alloc` ops that a memdesc may point into."""
    owners = (origin.owner for origin in origins(memdesc))
    return tuple(op for op in owners if isinstance(op, ttg.LocalAllocOp))


class AliasAnalysis:
    """Finds the allocations or other values that a memdesc may come from.

    A call's result is traced to that call's operands, not to those of other calls of the same
    function.
    """

    def __init__(self) -> None:
        self._returned: dict[tuple[str, int], list[SSAValue]] = {}

    def local_origins(self, memdesc: SSAValue) -> Iterator[SSAValue]:
        """Yield the values that a memdesc may come from, without looking into callers.

        Unlike `origins`, the search stops at the arguments of the memdesc's own function.
        """
        pending = [memdesc]
        seen: set[SSAValue] = set()
        while pending:
            value = pending.pop()
            if value in seen:
                continue
            seen.add(value)
            if aliased := self._aliased_by(value):
                pending += reversed(aliased)
            else:
                yield value

    def returned_arguments(self, result: OpResult) -> list[int]:
        """Return the indices of the operands that a call's result may alias."""
        returned = self._callee_origins(result)
        return [origin.index for origin in returned if flow.is_function_argument(origin)]

    def returned_results(self, result: OpResult) -> list[OpResult]:
        """Return the values made inside the callee that a call's result may alias."""
        return [origin for origin in self._callee_origins(result) if isinstance(origin, OpResult)]

    def _callee_origins(self, result: OpResult) -> list[SSAValue]:
        key = callee_name(result.op), result.index
        if key not in self._returned:
            self._returned[key] = []  # ends a recursion
            returned = flow.sources(result)
            reached = (origin for value in returned for origin in self.local_origins(value))
            self._returned[key] = list(dict.fromkeys(reached))
        return self._returned[key]

    def _aliased_by(self, value: SSAValue) -> Sequence[SSAValue]:
        if not isinstance(value, OpResult):
            return () if flow.is_function_argument(value) else flow.sources(value)
        operands = value.op.operands
        if isinstance(value.op, tt.CallOp):
            passed = [operands[index] for index in self.returned_arguments(value)]
            return [*passed, *self.returned_results(value)]
        # A view aliases its operand, and an unknown op may alias any of its memdescs.
        return flow.sources(value) or [
            operand for operand in operands if isinstance(operand.type, MemDescType | UnknownType)
        ]


class Route(Struct, frozen=True):
    """One path from a buffer to a memdesc, through views and control flow."""

    root: SSAValue
    """The memdesc at which the path starts.

    It is a `local_alloc`'s result, an argument that no call passes, or an unknown op's result.
    """
    views: tuple[Operation, ...]
    """The view ops on the path, starting at the root."""
    merges: tuple[tuple[SSAValue, SSAValue], ...]
    """The choices that the path makes at control-flow merges, as (value, source) pairs.

    They are listed from the memdesc back to the root.
    """

    @property
    def allocation(self) -> Operation | None:
        owner = self.root.owner
        return owner if isinstance(owner, ttg.LocalAllocOp) else None


def routes_of(memdesc: SSAValue) -> list[Route]:
    """Return every path of views and control flow from a buffer to a memdesc.

    The path that takes no back edge comes first. A path passes through a view op inside a loop at
    most once.
    """
    return _search_routes(memdesc)[0]


def count_places(memdesc: SSAValue) -> tuple[int, int]:
    """Return how many locations a memdesc may point at, and the work of visiting them all.

    A location is a buffer, a ring slot and a subslice. The work is counted in views and
    control-flow merges followed.
    """
    routes, steps = _search_routes(memdesc)
    total = 0
    for route in routes:
        root = memdesc_of(route.root)
        tiles = prod(root.tile_shape) // prod(root.shape[-root.encoding.rank :])
        slots = prod(len(choices) for choices in _possible_slots(route).values())
        places = min(slots * tiles, MAX_CASES)
        total += places
        steps += places * (len(route.views) + len(route.merges))
    return total, steps


def _search_routes(memdesc: SSAValue) -> tuple[list[Route], int]:
    """Return every path from a buffer to a memdesc, and how many states the search visited."""
    routes: list[Route] = []
    # Each route goes with the ids of its views, which hash much faster than ops do.
    pending: list[tuple[Route, tuple[int, ...]]] = [(Route(memdesc, (), ()), ())]
    seen: set[tuple[SSAValue, tuple[int, ...]]] = set()
    while pending:
        route, view_ids = pending.pop()
        value = route.root
        if (value, view_ids) in seen:
            continue
        seen.add((value, view_ids))
        if len(seen) > WorkLimit.ROUTE_STEPS.maximum:
            user = next(iter(memdesc.uses)).operation if memdesc.first_use else memdesc.owner
            raise error_at(cast(Operation, user), WorkLimit.ROUTE_STEPS.message, "limit-exceeded")
        if isinstance(view := value.owner, ttg.ViewOp):
            if id(view) not in view_ids:
                longer = Route(view.operands[0], (view, *route.views), route.merges)
                pending.append((longer, (id(view), *view_ids)))
        elif sources := flow.sources(value):
            for source in reversed(sources):
                longer = Route(source, route.views, (*route.merges, (value, source)))
                pending.append((longer, view_ids))
        else:
            routes.append(route)
    return routes, len(seen)


def _possible_slots(route: Route) -> dict[Operation, Sequence[int]]:
    """Return the slots that each `memdesc_index` on a route may choose."""
    slots: dict[Operation, Sequence[int]] = {}
    for op in route.views:
        if isinstance(op, ttg.MemDescIndexOp):
            constant, count = constant_of(op.index), ring_size(op)
            slots[op] = range(count) if constant is None else [constant % count]
    return slots


def ring_size(view: Operation) -> int:
    """Return the number of slots among which a `memdesc_index` chooses."""
    return memdesc_of(view.operands[0]).shape[0]


class Location(Struct, frozen=True):
    """One buffer, ring slot and address that a memdesc may point at."""

    allocation: Operation | None
    slot: int | None
    """The slot's number in the whole ring, or None if the buffer is not indexed."""
    view: View


def locations_of(
    memdesc: SSAValue, evaluator: Evaluator, user: Operation | None = None
) -> list[Location]:
    """Return each buffer and ring slot that a memdesc may point at.

    The first is where it points the first time that the op `user` runs.
    """
    locations: list[Location] = []
    for route in routes_of(memdesc):
        possible = _possible_slots(route)
        combinations = product(*(slots[:MAX_SLOTS] for slots in possible.values()))
        for slots in islice(combinations, MAX_SLOTS):
            locations.append(_locate(route, dict(zip(possible, slots))))
    if len(locations) != 1:
        user = user or next((use.operation for use in memdesc.uses), None)
        iterations = evaluator.iterations_running(user) if user else [()]
        locations.insert(0, _first_location(memdesc, evaluator, iterations))
    return list(dict.fromkeys(locations))


def _first_location(
    memdesc: SSAValue, evaluator: Evaluator, iterations: Iterable[Iteration]
) -> Location:
    """Return where a memdesc points in the first iteration whose ring indices are in range.

    Indices are evaluated with the kernel's inputs taken as 0. An index out of range shows that the
    access does not run in that iteration, at least with those inputs.
    """
    tried: list[tuple[Route, dict[Operation, int]]] = []
    for iteration in iterations:
        route, slots = _route_at((memdesc, iteration), evaluator)
        if all(0 <= slot < ring_size(op) for op, slot in slots.items()):
            return _locate(route, slots)
        tried.append((route, slots))
    route, slots = tried[0]
    return _locate(route, {op: slot % ring_size(op) for op, slot in slots.items()})


def _route_at(instance: Instance, evaluator: Evaluator) -> tuple[Route, dict[Operation, int]]:
    """Return the path from a buffer to a memdesc in one loop iteration.

    Also return the slot that each `memdesc_index` on the path selects.
    """
    views: list[Operation] = []
    slots: dict[Operation, int] = {}
    seen: set[Instance] = set()
    while instance not in seen:
        seen.add(instance)
        memdesc, iteration = instance
        if isinstance(view := memdesc.owner, ttg.ViewOp):
            views.append(view)
            if isinstance(view, ttg.MemDescIndexOp):
                slots[view] = evaluator.value(view.index, iteration)
            instance = view.operands[0], iteration
        else:
            instance = evaluator.source_at(memdesc, iteration) or instance
    return Route(instance[0], tuple(reversed(views)), ()), slots


def _locate(route: Route, slots: Mapping[Operation, int]) -> Location:
    if alloc := route.allocation:
        view = allocated_view(alloc, frame_offset(alloc))
    else:
        view = _unplaced_view(route.root, 0)
    slot = 0
    for op in route.views:
        view = through_view(view, op, slots.get(op, 0))
        slot += subslice_start(op)[0] if type(op) is ttg.MemDescSubsliceOp else slots.get(op, 0)
    return Location(alloc, slot if slots else None, view)


def through_view(view: View, op: Operation, slot: int = 0) -> View:
    """Return where a view op's result points if its operand points at `view`."""
    source = memdesc_of(op.operands[0])
    if type(op) is ttg.MemDescIndexOp:
        return view.advanced(source, slot)
    if type(op) is ttg.MemDescSubsliceOp:
        skipped, place = subslice_start(op)
        return view.advanced(source, skipped).sliced(place)
    return view.rebased(source) if type(op) is ttg.MemDescReinterpretOp else view


def subslice_start(op: Operation) -> tuple[int, int]:
    """Return how many ring slots a `memdesc_subslice` skips, and its offset within a slot.

    The offset is that of its first element, without padding, and with the partition number in the
    bits above.
    """
    source = memdesc_of(op.operands[0])
    offsets = op.get_attr_or_prop("offsets")
    assert isinstance(offsets, DenseArrayBase)
    start = [int(offset) for offset in offsets.get_values()]
    rank = source.encoding.rank
    return sum(start[:-rank]), source.place_of(start[-rank:]) or 0


def allocated_view(alloc: Operation, frame_bytes: int) -> View:
    """Return where a `local_alloc` points if its function's LDS starts at `frame_bytes`."""
    return View(tuple([frame_bytes + offset for offset in buffer_offsets(alloc)]))


def buffer_offsets(alloc: Operation) -> tuple[int, ...]:
    """Return a `local_alloc`'s byte offsets in its function's LDS, one for each partition.

    An allocation that is dead code has no offsets of its own, so it is put past all the others.
    """
    if placed := decisions.offsets_of(alloc):
        return placed
    total = cast(Operation, alloc.get_toplevel_object()).attributes.get(decisions.TOTAL)
    end = total.value.data if isinstance(total, IntegerAttr) else 0
    return _unplaced_view(alloc.results[0], align_up(end, 16)).bases_bytes


def allocated_bytes(alloc: Operation) -> int:
    """Return the bytes that a `local_alloc` takes, per partition if it is partitioned.

    The allocator's `optimize` option may have made this larger than the type requires.
    """
    return decisions.recorded_size_bytes(alloc) or memdesc_of(alloc.results[0]).buffer_bytes


def frame_offset(
    op: Operation, offsets_of: Callable[[Operation], Sequence[int]] = decisions.offsets_of
) -> int:
    """Return the address at which the LDS of an op's function starts.

    If the function has several calls, the first is used.
    """
    calls = (outer for outer in enclosing_ops(op)[1:] if isinstance(outer, tt.CallOp))
    return sum(sum(offsets_of(call)) for call in calls)


def _unplaced_view(buffer: SSAValue, start_bytes: int) -> View:
    """Return made-up addresses for a buffer to which the allocator gave no offsets.

    Each logical partition of the buffer gets a physical partition to itself.
    """
    owner, memdesc = buffer.owner, memdesc_of(buffer)
    op = owner if isinstance(owner, Operation) else cast(Operation, owner.parent_op())
    partition_bytes = target_of(op).partition_bytes
    return View.apart(memdesc.partitions, memdesc.buffer_bytes, partition_bytes, start_bytes)
