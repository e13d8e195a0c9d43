"""The points at which a warp is exposed to the latency of global memory."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation, Region

from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.performance import fetches
from gfxlds.analysis.performance.fetches import Body, Fetch
from gfxlds.dialects import scf
from gfxlds.dialects.effects import Mechanism
from gfxlds.dialects.traits import ControlFlow, GlobalAccess, is_a, must_be_kept


class Stall(NamedTuple):
    """One exposure to memory latency, which overlaps no other."""

    op: Operation
    """Where the warp waits: a wait, the first use of a loaded value, or a loop that needs it."""
    lead: float
    """The work between the issue of the youngest load awaited and `op`, in iterations of its loop.

    Outside loops it is a share of the work there. Nested loops are left out.
    """


def stalls(kernel: LdsKernel, cycles: Mapping[Operation, float]) -> list[Stall]:
    """Return a kernel's serial exposures to memory latency, given each op's relative work.

    Loads that are in flight together make one stall, with the least of their leads. A load that is
    in flight during a whole nested loop makes none. Nor does a scalar load, which the scalar cache
    serves, unless another load needs its value.
    """
    bodies = fetches.bodies_of(kernel)
    address_inputs = cache(lambda: fetches.address_inputs(bodies))

    def may_stall(fetch: Fetch) -> bool:
        value = fetch.source.results[0]
        return isinstance(value.type, TensorType) or value in address_inputs()

    found: list[Stall] = []
    for body in bodies:
        loaded = list(fetches.register_fetches(body))
        hoisted = _hoisted_by(body, loaded)
        awaited = [
            *filter(may_stall, loaded),
            *fetches.counted_fetches(body, {}),
            *fetches.signalled_fetches(body, bodies),
            *fetches.prologue_fetches(body),
        ]
        if not (awaited := [fetch for fetch in awaited if not body.spans_loop(fetch)]):
            continue
        clock = Clock(body, cycles)
        flights = [
            _Flight(clock.lead(fetch), fetch.awaited, fetch.issued - hoisted.get(fetch.source, 0))
            for fetch in awaited
        ]
        found += [Stall(body.ops[flight.end], flight.lead) for flight in _serial(body, flights)]
    return found


class Clock:
    """Measures the work between two times of a body. A branch takes as long as its longer arm."""

    def __init__(self, body: Body, cycles: Mapping[Operation, float]) -> None:
        work = [cycles.get(op, 0) for op in body.ops]
        self._starts: list[float] = []
        self._ends: list[float] = []
        now = 0.0
        for op, own in zip(body.ops, work if any(work) else [1] * len(work)):
            if op.prev_op is None and isinstance(branch := op.parent_op(), scf.IfOp):
                now = self._ends[body.index[branch]] if branch in body.index else now
            elif isinstance(op.prev_op, scf.IfOp) and op.prev_op in body.index:
                now = max(self._ends[body.index[op.prev_op] :])
            self._starts.append(now)
            now += own
            self._ends.append(now)
        self._total = max(self._ends)

    def lead(self, fetch: Fetch) -> float:
        """Return the work after a fetch's issue and before the op that waits, in iterations."""
        iterations, issued = divmod(fetch.issued, len(self._ends))
        share = (self._starts[fetch.awaited] - self._ends[issued]) / self._total
        return max(share - iterations, 0)


def count_serial(body: Body, clock: Clock, copies: Sequence[Fetch]) -> int:
    """Return how many stalls some copies of a body make."""
    flights = [_Flight(clock.lead(copy), copy.awaited, copy.issued) for copy in copies]
    return len(_serial(body, flights))


class _Flight(NamedTuple):
    """The times between which a fetch is in flight, once LLVM has hoisted it."""

    lead: float
    end: int
    start: int


def _serial(body: Body, flights: Sequence[_Flight]) -> list[_Flight]:
    """Return one flight of each group that overlaps, in program order.

    A branch may not be taken, so a flight that ends in one does not stand for those outside it.
    """
    period = len(body.ops) if body.loop else None
    by_arm: dict[Region | None, list[_Flight]] = {None: []}
    for flight in flights:
        by_arm.setdefault(body.arms[flight.end], []).append(flight)
    always = _disjoint(by_arm.pop(None), period)

    def is_exposed(flight: _Flight) -> bool:
        shorter = (other for other in always if other.lead <= flight.lead)
        return not any(_covers(flight, other.end, period) for other in shorter)

    kept = list(always)
    for in_arm in by_arm.values():
        kept += _disjoint(list(filter(is_exposed, in_arm)), period)
    return sorted(kept, key=lambda flight: flight.end)


def _covers(flight: _Flight, time: int, period: int | None) -> bool:
    """Return whether a fetch is in flight while the op at `time` waits."""
    age = (flight.end - time) % period if period else flight.end - time
    return 0 <= age < flight.end - flight.start


def _disjoint(flights: Sequence[_Flight], period: int | None) -> list[_Flight]:
    """Group the flights that one wait overlaps, and return the least lead of each group."""
    if not (flights and period):
        return _grouped_from(0, flights, None)
    # A loop has no first wait. One group must wait during the shortest flight, so start there.
    shortest = min(flights, key=lambda flight: flight.end - flight.start)
    waits = (flight.end for flight in flights if _covers(shortest, flight.end, period))
    earliest = max(waits, key=lambda time: (shortest.end - time) % period)
    return min((_grouped_from(time, flights, period) for time in (earliest, shortest.end)), key=len)


def _grouped_from(first: int, flights: Sequence[_Flight], period: int | None) -> list[_Flight]:
    groups: dict[int, _Flight] = {}
    latest = None
    for flight in sorted(
        flights, key=lambda flight: (flight.end < first, flight.end, -flight.start)
    ):
        if period and _covers(flight, first, period):
            group = first
        elif latest is not None and _covers(flight, latest, period):
            group = latest
        else:
            latest = group = flight.end
        groups[group] = min(flight, groups.get(group, flight))
    return list(groups.values())


def _hoisted_by(body: Body, loaded: Sequence[Fetch]) -> dict[Operation, int]:
    """Return by how many ops LLVM can move each register load up.

    A load passes neither a fence nor a wait for a value that its address needs.
    """
    if len(body.loads) < 2:
        return {}
    waits = {fetch.awaited for fetch in loaded}
    fences = set(_fences(body))
    ready: dict[object, int] = {}
    fence = -1
    hoisted: dict[Operation, int] = {}
    loads = set(body.loads)
    for time, op in enumerate(body.ops[: body.index[body.loads[-1]] + 1]):
        after = max([fence, *(ready.get(value.owner, -1) for value in op.operands)])
        if op in loads and time not in waits:
            hoisted[op] = time - after
        ready[op] = time if time in waits else after
        if time in fences:
            fence = time
    return hoisted


def _fences(body: Body) -> Iterator[int]:
    """Yield each op that no later load passes: a store, a branch, or the op before a barrier."""
    for time, op in enumerate(body.ops):
        is_store = is_a(op, GlobalAccess) and must_be_kept(op)
        if is_store or op.next_op is None or (op.regions and is_a(op, ControlFlow)):
            yield time
    previous = None
    for event in body.events:
        time = body.index[event.op]
        if event.mechanism is Mechanism.SCRATCH or event.kind in ("wait", "poll", "barrier"):
            yield time
        elif event.kind != previous and event.mechanism is Mechanism.DS:
            yield time - 1  # a barrier comes between the writes to LDS and the reads
        previous = event.kind
