"""Every way in which a memdesc can come from a buffer, and where it then points."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, product
from typing import cast

from xdsl.dialects.builtin import DenseArrayBase, IntegerAttr
from xdsl.ir import Operation, OpResult, SSAValue

from gfxlds.allocation.problem import align_up
from gfxlds.analysis.ir import flow, offsets
from gfxlds.analysis.ir.aliases import is_view
from gfxlds.analysis.ir.calls import calls_to, enclosing_function
from gfxlds.analysis.ir.first_iteration import FirstIteration, When
from gfxlds.analysis.ir.integers import constant_of
from gfxlds.dialects import ttg
from gfxlds.dialects.common import error_at, target_of
from gfxlds.dialects.limits import WorkLimit
from gfxlds.dialects.ttg import MemDescType
from gfxlds.layout.memdesc import MemDesc, View

MAX_SLOTS = 256


@dataclass(frozen=True)
class Route:
    root: SSAValue
    """A `local_alloc`'s result, an argument that no call passes, or an unknown op's result."""
    views: tuple[Operation, ...]
    """The root's view comes first."""
    merges: tuple[tuple[SSAValue, SSAValue], ...]
    """(merged value, the source that this route takes), from the use back to the root."""

    @property
    def allocation(self) -> Operation | None:
        owner = self.root.owner
        return owner if isinstance(owner, ttg.LocalAllocOp) else None


@dataclass(frozen=True)
class Location:
    """One place that a memdesc may point at."""

    allocation: Operation | None
    slot: int | None
    """Counted from the start of the ring, if the buffer is one."""
    view: View


def memdesc_of(value: SSAValue) -> MemDesc:
    assert isinstance(value.type, MemDescType)
    return value.type.memdesc


def routes_of(memdesc: SSAValue) -> list[Route]:
    """All routes, that of the entry edges first. A view inside a loop is taken at most once."""
    return search_routes(memdesc)[0]


def search_routes(memdesc: SSAValue) -> tuple[list[Route], int]:
    """The routes, and how many steps it took to find them."""
    found: list[Route] = []
    # A chain of views goes by their ids, which hash far quicker than ops do.
    pending: list[tuple[Route, tuple[int, ...]]] = [(Route(memdesc, (), ()), ())]
    seen: set[tuple[SSAValue, tuple[int, ...]]] = set()
    while pending:
        route, chain = pending.pop()
        value, views, merges = route.root, route.views, route.merges
        if (value, chain) in seen:
            continue
        seen.add((value, chain))
        if len(seen) > WorkLimit.ROUTE_STEPS.most:
            user = cast(Operation, memdesc.first_use and memdesc.first_use.operation)
            raise error_at(user, WorkLimit.ROUTE_STEPS.refusal, "limit-exceeded")
        if isinstance(value, OpResult) and is_view(view := value.op):
            if id(view) not in chain:
                earlier = Route(view.operands[0], (view, *views), merges)
                pending.append((earlier, (id(view), *chain)))
        elif sources := flow.sources(value):
            pending += [(Route(s, views, (*merges, (value, s))), chain) for s in reversed(sources)]
        else:
            found.append(route)
    return found, len(seen)


def locations_of(
    memdesc: SSAValue, first: FirstIteration, user: Operation | None = None
) -> list[Location]:
    """Each buffer and ring slot that a memdesc may be. That of the user's first run comes first."""
    found = [
        _follow(route, slots)
        for route in routes_of(memdesc)
        for slots in islice(_slot_choices(route), MAX_SLOTS)
    ]
    if len(found) != 1:
        user = user or next((use.operation for use in memdesc.uses), None)
        found.insert(0, _first_location(memdesc, first, first.runs(user) if user else [()]))
    return list(dict.fromkeys(found))


def buffer_offsets(alloc: Operation) -> tuple[int, ...]:
    """Where a `local_alloc`'s buffers lie in its function's frame.

    One that is dead code has no place, so it borrows the bytes past all the others.
    """
    if placed := offsets.offsets_of(alloc):
        return placed
    total = cast(Operation, alloc.get_toplevel_object()).attributes.get(offsets.TOTAL)
    end = total.value.data if isinstance(total, IntegerAttr) else 0
    return _apart(alloc.results[0], align_up(end, 16)).bases_bytes


def allocated_bytes(alloc: Operation) -> int:
    """The size of each of a `local_alloc`'s buffers, which `optimize` may have enlarged."""
    return offsets.recorded_size_bytes(alloc) or memdesc_of(alloc.results[0]).buffer_bytes


def frame_offset(
    op: Operation, offsets_of: Callable[[Operation], Sequence[int]] = offsets.offsets_of
) -> int:
    """Where the frame of this op's function starts, when it is first called."""
    total, seen = 0, set[Operation]()
    while (function := enclosing_function(op)) and function not in seen:
        seen.add(function)
        calls = calls_to(function)
        if not calls:
            break
        op = calls[0]
        total += sum(offsets_of(op))
    return total


def subslice_start(op: Operation) -> tuple[int, int]:
    """The ring slots that a `memdesc_subslice` skips, and the place of its first element."""
    source, written = memdesc_of(op.operands[0]), op.get_attr_or_prop("offsets")
    assert isinstance(written, DenseArrayBase)
    start, rank = [int(each) for each in written.get_values()], source.encoding.rank
    return sum(start[:-rank]), source.place_of(start[-rank:]) or 0


def through_view(view: View, op: Operation, slot: int = 0) -> View:
    """Where the result of a view op points. `slot` is for an index."""
    source, kind = memdesc_of(op.operands[0]), type(op)
    if kind is ttg.MemDescIndexOp:
        return view.advanced(source, slot)
    if kind is ttg.MemDescSubsliceOp:
        skipped, place = subslice_start(op)
        return view.advanced(source, skipped).sliced(place)
    return view.rebased(source) if kind is ttg.MemDescReinterpretOp else view


def _apart(buffer: SSAValue, start_bytes: int) -> View:
    owner, memdesc = buffer.owner, memdesc_of(buffer)
    op = owner if isinstance(owner, Operation) else cast(Operation, owner.parent_op())
    size = target_of(op).partition_bytes
    return View.apart(memdesc.partitions, memdesc.buffer_bytes, size, start_bytes)


def _first_location(memdesc: SSAValue, first: FirstIteration, runs: Iterable[When]) -> Location:
    """An index outside its ring shows that the op does not run then, or not with such inputs."""
    tried: list[tuple[Route, dict[Operation, int]]] = []
    for when in runs:
        tried.append(chosen := _route_at(memdesc, first, when))
        if all(slot == _wrapped(op, slot) for op, slot in chosen[1].items()):
            return _follow(*chosen)
    route, slots = tried[0]
    return _follow(route, {op: _wrapped(op, slot) for op, slot in slots.items()})


def _route_at(
    memdesc: SSAValue, first: FirstIteration, when: When
) -> tuple[Route, dict[Operation, int]]:
    views: list[Operation] = []
    slots: dict[Operation, int] = {}
    seen: set[tuple[SSAValue, When]] = set()
    while (memdesc, when) not in seen:
        seen.add((memdesc, when))
        if isinstance(memdesc, OpResult) and is_view(view := memdesc.op):
            views.append(view)
            if isinstance(view, ttg.MemDescIndexOp):
                slots[view] = first.value(view.index, when)
            memdesc = view.operands[0]
        else:
            memdesc, when = first.source_at(memdesc, when) or (memdesc, when)
    return Route(memdesc, tuple(reversed(views)), ()), slots


def _wrapped(indexing: Operation, slot: int) -> int:
    return slot % memdesc_of(indexing.operands[0]).shape[0]


def _indexings(route: Route) -> list[Operation]:
    return [op for op in route.views if isinstance(op, ttg.MemDescIndexOp)]


def _slot_choices(route: Route) -> Iterator[dict[Operation, int]]:
    def choices(op: Operation) -> Sequence[int]:
        constant = constant_of(op.operands[1])
        slots = min(memdesc_of(op.operands[0]).shape[0], MAX_SLOTS)
        return range(slots) if constant is None else [_wrapped(op, constant)]

    indexings = _indexings(route)
    return (dict(zip(indexings, slots)) for slots in product(*map(choices, indexings)))


def _follow(route: Route, slots: Mapping[Operation, int]) -> Location:
    if alloc := route.allocation:
        frame = frame_offset(alloc)
        view = View(tuple([frame + offset for offset in buffer_offsets(alloc)]))
    else:
        view = _apart(route.root, 0)
    skipped = 0
    for op in route.views:
        view = through_view(view, op, slots.get(op, 0))
        skipped += subslice_start(op)[0] if type(op) is ttg.MemDescSubsliceOp else slots.get(op, 0)
    return Location(alloc, skipped if slots else None, view)
