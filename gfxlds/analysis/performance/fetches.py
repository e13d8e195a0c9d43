"""When each global load or copy is issued, and where a warp waits for it.

The code is cut into bodies: one iteration of each loop, and the code outside loops. Time is an op's
index in its body. In a loop it runs on into other iterations, so -1 is the previous one's last op.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property, partial
from math import inf
from typing import NamedTuple

from xdsl.ir import Operation, Region, SSAValue
from xdsl.traits import RegionSuccessor

from gfxlds.analysis.ir import flow
from gfxlds.analysis.ir.control_flow import Loop
from gfxlds.analysis.ir.decisions import ISSUES, OUTSTANDING, outstanding, recorded_choice
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.triton.events import LdsEvent
from gfxlds.analysis.triton.wait_counts import stated_count
from gfxlds.dialects import scf, tt, ttg
from gfxlds.dialects.effects import WaitCounter, effects_of
from gfxlds.dialects.regions import RegionOp, RegionTerminatorOp
from gfxlds.dialects.traits import (
    GlobalAccess,
    Rearranges,
    SharesRegisters,
    control_operands,
    global_data,
    is_a,
)


class Fetch(NamedTuple):
    """A load or copy from global memory, with one op that waits for it."""

    source: Operation
    issued: int
    awaited: int
    """The index of the op that waits, which is always in the current iteration."""


class Body:
    """The ops of one loop, or those of a function or worker partition that are outside loops.

    A nested loop is one op. The arms of a branch follow one another.
    """

    def __init__(self, kernel: LdsKernel, loop: Loop | None) -> None:
        self.kernel, self.loop = kernel, loop
        self.ops: list[Operation] = []
        self.arms: list[Region | None] = []
        """The innermost arm of an `scf.if` around each op, if it is in one."""
        self.index: dict[Operation, int] = {}
        """The index of each op. An op in a nested loop has that loop's index."""
        self.nested: dict[int, list[Operation]] = {}
        """The ops of each nested loop, by its index."""

    def append(self, op: Operation, arm: Region | None) -> None:
        self.index[op] = len(self.ops)
        self.ops.append(op)
        self.arms.append(arm)

    def nest(self, op: Operation) -> None:
        self.index[op] = len(self.ops) - 1
        self.nested.setdefault(len(self.ops) - 1, []).append(op)

    @cached_property
    def loads(self) -> list[Operation]:
        """The ops that bring a value from global memory into registers."""
        accesses = (op for op in self.ops if is_a(op, GlobalAccess))
        return [op for op in accesses if global_data(op) in op.results]

    @cached_property
    def events(self) -> list[LdsEvent]:
        """The LDS events of a typical iteration.

        If both arms of a branch copy or wait, the one that keeps more in flight is the typical one.
        """
        users = (op for op in self.ops if effects_of(type(op)))
        events = [event for op in users for event in self.kernel.events_of(op)]
        depths: dict[Region, tuple[int, int]] = {}
        for event in events:
            if event.counter and (arm := self.arms[self.index[event.op]]):
                copies, count = depths.get(arm, (0, 0))
                left = stated_count(event.op) if event.kind == "wait" else 0
                depths[arm] = (copies + is_fill(event), max(count, left))
        rare: set[Region] = set()
        for arm in depths:
            arms = [other for other in depths if other.parent is arm.parent]
            if arm is not max(arms, key=depths.__getitem__):
                rare.add(arm)
        return [event for event in events if self.arms[self.index[event.op]] not in rare]

    def before(self, time: int, events: Sequence[LdsEvent]) -> Iterator[tuple[int, LdsEvent]]:
        """Yield the executions of `events` before `time`, each with its time, latest first.

        In a loop there is no end to them.
        """
        position = bisect_left(events, time, key=lambda event: self.index[event.op])
        start = 0
        while events:
            for earlier in reversed(range(position)):
                yield start + self.index[events[earlier].op], events[earlier]
            if self.loop is None:
                return
            position, start = len(events), start - len(self.ops)

    def spans_loop(self, fetch: Fetch) -> bool:
        """Return whether a whole nested loop runs while a fetch is in flight."""
        count = len(self.ops)
        ages = ((fetch.awaited - index - 1) % count + 1 for index in self.nested)
        return any(age < fetch.awaited - fetch.issued for age in ages)


def bodies_of(kernel: LdsKernel) -> list[Body]:
    """Cut a kernel's reachable ops into bodies."""
    reachable = set(kernel.ops)
    bodies: list[Body] = []

    def visit(region: Region, outer: list[Body], arm: Region | None) -> None:
        for block in region.blocks:
            if block.first_op is None:
                continue
            path = path_to(kernel.own_loop_of(block.first_op), outer)
            body, *around = reversed(path)
            block_arm = arm if body is outer[-1] else None
            for op in block.ops:
                if op not in reachable:
                    continue
                body.append(op, block_arm)
                for enclosing in around:
                    enclosing.nest(op)
                for inner in op.regions:
                    if isinstance(op, tt.FuncOp | ttg.WarpSpecializePartitionsOp):
                        visit(inner, [new_body(body.loop)], None)
                    elif not isinstance(op, tt.ReduceOp | tt.ScanOp):
                        visit(inner, path, inner if isinstance(op, scf.IfOp) else block_arm)

    def new_body(loop: Loop | None) -> Body:
        bodies.append(Body(kernel, loop))
        return bodies[-1]

    paths: dict[Loop, list[Body]] = {}

    def path_to(loop: Loop | None, outer: list[Body]) -> list[Body]:
        if loop is None or loop is outer[-1].loop:
            return outer
        if loop not in paths:
            paths[loop] = [*path_to(loop.parent, outer), new_body(loop)]
        return paths[loop]

    visit(kernel.module.body, [Body(kernel, None)], None)
    return [body for body in bodies if body.ops]


def is_fill(event: LdsEvent) -> bool:
    """Return whether an event is a copy from global memory to LDS."""
    return event.kind == "write" and event.counter is not None


def register_fetches(body: Body) -> Iterator[Fetch]:
    """Yield each load into registers, with its first use on each arm that uses it."""
    count = len(body.ops)
    for load in body.loads:
        first: dict[Region | None, int] = {}
        for time in _times_of_use(body, load):
            arm = body.arms[time % count]
            first[arm] = min(time, first.get(arm, time))
        for time in first.values():
            yield Fetch(load, body.index[load] - time // count * count, time % count)


def _times_of_use(body: Body, load: Operation) -> Iterator[int]:
    """Yield the times at which ops need a load's value, past the ops that only pass it on."""
    pending: list[tuple[SSAValue, int]] = [(load.results[0], body.index[load])]
    seen: set[SSAValue] = {load.results[0]}
    for value, defined in pending:
        for use in value.uses:
            user = use.operation
            if (index := body.index.get(user)) is None:
                continue
            time = defined + (index - defined - 1) % len(body.ops) + 1
            if body.loop is None and index <= defined:
                continue
            passed = None if index in body.nested else _passed_on(body, user, use.index)
            if passed is None:
                yield time
            else:
                pending += [(later, time) for later in passed if later not in seen]
                seen.update(passed)


def _passed_on(body: Body, op: Operation, operand: int) -> Sequence[SSAValue] | None:
    """Return the values that an operand becomes with no instruction, or None if `op` needs it."""
    if is_a(op, Rearranges) or is_a(op, SharesRegisters):
        is_staged = effects_of(type(op)) and body.kernel.events_of(op)
        return None if is_staged else op.results
    position = operand - len(control_operands(op))
    if position < 0:
        return None
    if op.successors:
        return [[argument for block in op.successors for argument in block.args][position]]
    owner = op.parent_op()
    if not (isinstance(op, RegionTerminatorOp) and isinstance(owner, RegionOp)):
        return None
    targets = owner.successors_of(op.parent_region())
    inputs = (owner.successor_inputs(RegionSuccessor(target or owner)) for target in targets)
    return [values[position] for values in inputs]


def counted_fetches(body: Body, counts: Mapping[Operation, int]) -> Iterator[Fetch]:
    """Yield each wait on a counter, with the youngest execution of each copy that it awaits.

    A copy is left out if an earlier wait of the iteration, outside any branch, has awaited it.
    `counts` replaces the number of instructions that some waits leave in flight.
    """
    queue_for = cache(partial(_Queue.of, body))
    finished: dict[WaitCounter, float] = {}
    for wait in body.events:
        if wait.kind != "wait" or not wait.counter:
            continue
        time, before = body.index[wait.op], finished.get(wait.counter, -inf)
        counts_groups = isinstance(wait.op, ttg.AsyncWaitOp) and body.kernel.target.marks_commits
        queue = queue_for(wait.counter, counts_groups)
        for issued, copy in _awaited(body, wait.op, queue, counts.get(wait.op)):
            if issued <= before:
                break
            if body.arms[time] is None:
                finished[wait.counter] = max(issued, finished.get(wait.counter, -inf))
            yield Fetch(copy, issued, time)


class _Queue(NamedTuple):
    """The ops of a body that add to one wait counter."""

    events: list[LdsEvent]
    counts_groups: bool
    """Whether a wait counts commit groups, and not instructions."""
    fills: set[Operation]

    @staticmethod
    def of(body: Body, counter: WaitCounter, counts_groups: bool) -> _Queue:
        events = queue_of(body, counter, counts_groups)
        return _Queue(events, counts_groups, {event.op for event in events if is_fill(event)})

    def units(self, event: LdsEvent) -> int:
        return event.kind == "commit" if self.counts_groups else instructions_of(event.op)


def _awaited(
    body: Body, wait: Operation, queue: _Queue, count: int | None
) -> Iterator[tuple[int, Operation]]:
    if queue.counts_groups:
        # The oldest group that may stay in flight begins after the commit before its own.
        left = min(stated_count(wait), body.kernel.target.max_wait_count)
    elif count is not None:
        left = count
    else:
        left = outstanding(wait) if OUTSTANDING in wait.attributes else 0

    if not any(map(queue.units, queue.events)):
        return
    awaited: set[Operation] = set()
    for time, event in body.before(body.index[wait], queue.events):
        if len(awaited) == len(queue.fills):
            return
        left -= queue.units(event)
        if left < 0 and event.op in queue.fills and event.op not in awaited:
            awaited.add(event.op)
            yield time, event.op


def queue_of(body: Body, counter: WaitCounter, with_commits: bool = False) -> list[LdsEvent]:
    """Return one event for each op of a body that adds to a wait counter."""
    kinds = ("read", "write", "commit") if with_commits else ("read", "write")
    events = (event for event in body.events if event.counter == counter and event.kind in kinds)
    return list({event.op: event for event in events}.values())


def instructions_of(copy: Operation) -> int:
    return recorded_choice(copy).count if ISSUES in copy.attributes else 1


def signalled_fetches(body: Body, bodies: Sequence[Body]) -> Iterator[Fetch]:
    """Yield each wait on an mbarrier, with each copy that signals that mbarrier."""
    count = len(body.ops)
    for poll in (event for event in body.events if event.kind == "poll"):
        time, polled = body.index[poll.op], set(poll.locations)
        for producer in bodies:
            for signal, copy in _signals(producer):
                if polled.isdisjoint(signal.locations):
                    continue
                if producer is body:
                    behind = _iterations_behind(body, signal, poll)
                    if body.loop or not behind:
                        yield Fetch(copy, body.index[copy] - behind * count, time)
                elif body.loop and producer.loop and _runs_beside(body, producer):
                    # The producer refills a slot when an iteration releases it.
                    yield Fetch(copy, time - (len(polled) - 1) * count - 1, time)


def _signals(body: Body) -> Iterator[tuple[LdsEvent, Operation]]:
    """Yield each arrival that follows copies from global memory, with each of those copies."""
    unsignalled: list[Operation] = []
    for event in body.events:
        if is_fill(event):
            unsignalled.append(event.op)
        elif event.kind == "signal":
            is_own = event.counter == "tensor"  # a TDM op signals only its own copy
            yield from ((event, copy) for copy in unsignalled if copy is event.op or not is_own)
            unsignalled = []


def _iterations_behind(body: Body, signal: LdsEvent, poll: LdsEvent) -> int:
    """Return how many iterations after a signal the poll of the same mbarrier comes."""
    depth = len(poll.locations)
    signalled, polled = signal.locations[0], poll.locations[0]
    if signalled == polled or body.loop is None:
        return 0 if body.index[signal.op] < body.index[poll.op] else depth
    if signalled.slot is None or polled.slot is None or signalled.allocation != polled.allocation:
        return max(depth - 1, 1)
    slots = sorted({place.slot or 0 for place in (*signal.locations, *poll.locations)})
    return (slots.index(signalled.slot) - slots.index(polled.slot)) % len(slots)


def _runs_beside(body: Body, other: Body) -> bool:
    return _partition_of(body.ops[0]) is not _partition_of(other.ops[0])


def _partition_of(op: Operation) -> Region | None:
    region = op.parent_region()
    while (
        region and region.parent and not isinstance(region.parent, ttg.WarpSpecializePartitionsOp)
    ):
        region = region.parent.parent_region()
    return region


def prologue_fetches(body: Body) -> Iterator[Fetch]:
    """Yield each nested loop that waits for copies, with the first copy issued ahead of it."""
    fills = [event for event in body.events if is_fill(event)]
    for time, ops in body.nested.items():
        if not any(
            effect.kind in ("wait", "poll") for op in ops for effect in effects_of(type(op))
        ):
            continue
        ahead: list[Fetch] = []
        for issued, fill in body.before(time, fills):
            if body.spans_loop(fetch := Fetch(fill.op, issued, time)):
                break
            ahead.append(fetch)
        yield from ahead[-1:]


def address_inputs(bodies: Sequence[Body]) -> set[SSAValue]:
    """Return the values on which the address or mask of some load or copy depends."""

    def inputs_of(value: SSAValue) -> Sequence[SSAValue]:
        if loop := flow.loop_counted_by(value):
            return control_operands(loop)
        owner = value.owner
        return [*flow.sources(value), *(owner.operands if isinstance(owner, Operation) else ())]

    copies = (event.op for body in bodies for event in body.events if is_fill(event))
    fetching = [*copies, *(load for body in bodies for load in body.loads)]
    return set(flow.backward_slice((value for op in fetching for value in op.operands), inputs_of))
