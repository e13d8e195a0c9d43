"""The state space of a workgroup: where each group of warps is, and what is still in flight.

A node pairs the states of the groups' automata with a snapshot of the happens-before model. The
space is finite for a kernel that keeps its pipeline in order. If no fault can be reached in it,
there is none for any input.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from msgspec import Struct
from xdsl.ir import Operation

from gfxlds.analysis.races.control import Automaton, BadIndex, Edge, State
from gfxlds.analysis.races.happens_before.faults import BufferTracker, OrderingFault, Overwrites
from gfxlds.analysis.races.happens_before.schedule import Subsets
from gfxlds.analysis.races.happens_before.snapshots import (
    Detail,
    ResumedSchedule,
    Snapshot,
    snapshot_of,
)
from gfxlds.analysis.races.happens_before.trace import Step, WarpTrace
from gfxlds.analysis.races.happens_before.witness import moments_of
from gfxlds.analysis.symbolic.program import Unsupported
from gfxlds.dialects.common import num_warps

BUDGET = 20_000
"""The most nodes of one search, besides some for each statement of the program."""
_NODES_PER_STATEMENT = 16
_MAX_SNAPSHOTS_AT_A_POINT = 64
_STEPS_PER_NODE = 16
"""A node counts once more for each so many steps that lagging warps have yet to take."""
_MAX_LEAD = 2


class OutOfBudget(Exception):
    """Raised when a search has too many nodes."""


class Crowded(Exception):
    """Raised when one point of the program has too many snapshots."""


class NewCohorts(Exception):
    """Raised when some warps turn out to take a step alone. The search must then start again."""


class Suspect(NamedTuple):
    """A fault in the state space. It is real only if some input leads to it."""

    op: Operation
    reason: str
    """Why the op is unchecked, if no input is found."""
    is_fault: bool = True
    """If false, the search just cannot go on past the op."""


class Ordering(Struct, frozen=True, eq=False):
    """A snapshot, of which there is only one object, so that it is quick to compare."""

    snapshot: Snapshot


class Orderings:
    """Computes how steps change a snapshot, and remembers the results."""

    def __init__(self, subsets: Subsets, detail: Detail) -> None:
        self._subsets = subsets
        self._detail = detail
        self._known: dict[Snapshot, Ordering] = {}
        self._results: dict[object, Ordering | Suspect] = {}

    def at_start(self, warps: int) -> Ordering:
        return self._ordering(Snapshot.at_start(warps))

    def after(
        self, ordering: Ordering, group: int, steps: Sequence[Step], is_last: bool
    ) -> Ordering | Suspect:
        if not steps and not is_last:
            return ordering
        key = ordering, group, is_last, *steps
        if key not in self._results:
            schedule = ResumedSchedule(ordering.snapshot, self._subsets)
            schedule.take(group, steps, is_last)
            if schedule.result.faults:
                self._results[key] = suspect_of(schedule.result.faults[0])
            elif early := next(iter(schedule.early_releases.values()), None):
                reason = "an arrival may count towards an earlier phase of this mbarrier"
                self._results[key] = Suspect(early.init.op, reason)
            else:
                self._results[key] = self._ordering(snapshot_of(schedule, self._detail))
        return self._results[key]

    def _ordering(self, snapshot: Snapshot) -> Ordering:
        return self._known.setdefault(snapshot, Ordering(snapshot))


def suspect_of(fault: OrderingFault) -> Suspect:
    moment = moments_of(fault)[0]
    init = getattr(fault, "init", None)
    op = init.op if init and moment.at < 0 else moment.step.op
    kind = "a deadlock" if hasattr(fault, "init") else "a race"
    return Suspect(op, f"{kind} here could be neither ruled out nor shown with any input")


class Turns(NamedTuple):
    """The order in which groups of warps are run, each from one loop header to the next.

    Any order finds the same faults. This one keeps the groups in step, so that simple invariants
    relate their counters.
    """

    waiting: tuple[int, ...] = (0,)
    """The groups, starting with the one that runs now, and then the one that has waited longest."""
    laps: tuple[int, ...] = (0,)
    """How many iterations of its outermost loop each group is ahead of the slowest."""
    depth: int = 0
    """The number of loops around the `warp_specialize`."""

    def after(self, edge: Edge, snapshot: Snapshot) -> Turns:
        groups = snapshot.groups
        if len(groups) == 1:
            return Turns()
        waiting, laps, depth = self
        if edge.workers:
            waiting, laps, depth = (
                tuple(range(len(groups))),
                (0,) * len(groups),
                len(edge.block.loops),
            )
        mover, *others = waiting
        counts = list(laps)
        if (
            edge.target
            and edge.target.block.is_header
            and len(edge.target.block.loops) == depth + 1
        ):
            counts[mover] += 1
        slowest = min((count for count, group in zip(counts, groups) if group.is_cut), default=0)
        laps = tuple(max(min(count - slowest, _MAX_LEAD), 0) for count in counts)
        queue = [*others, mover]
        first = min(queue, key=lambda group: (not groups[group].needs_steps, laps[group]))
        queue.remove(first)
        return Turns((first, *queue), laps, depth)


class Node(NamedTuple):
    states: tuple[State | None, ...]
    """The state of each group of warps, or None if it has run to its end."""
    turns: Turns
    ordering: Ordering
    overwrites: Overwrites

    @property
    def group(self) -> int:
        """The group that runs next."""
        return self.turns.waiting[0]

    @property
    def state(self) -> State | None:
        """The state of the group that runs next, or None if the program has ended."""
        return self.states[self.group]


Graph = dict[Node, dict[Edge, Node]]
"""The edges that a search took from each node. The first node is the start."""


class StateSpace:
    """The nodes of one kernel, which are built as they are asked for."""

    def __init__(self, automaton: Automaton, detail: Detail) -> None:
        self.automaton = automaton
        self.detail = detail
        self._subset_count = len(automaton.steps.subsets)
        function = automaton.program.inputs.function
        self.subsets = automaton.steps.subsets_by_group()
        self.orderings = Orderings(self.subsets, detail)
        ordering = self.orderings.at_start(num_warps(function))
        self.start = Node((automaton.start,), Turns(), ordering, frozenset())
        self.graph: Graph = {self.start: {}}
        size = sum(len(block.statements) + 1 for block in automaton.program.blocks)
        self._nodes_left = BUDGET + _NODES_PER_STATEMENT * size
        self._has_workers = False
        self._nodes_at = Counter[object]()

    def edges(self, node: Node) -> Sequence[Edge]:
        edges = self.automaton.edges(node.state) if node.state else ()
        if len(self.automaton.steps.subsets) > self._subset_count:
            raise NewCohorts
        return edges

    def follow(self, node: Node, edge: Edge) -> Node | Suspect:
        """Return the node at the other end of an edge, and add the edge to the graph."""
        if known := self.graph[node].get(edge):
            return known
        is_last = edge.target is None and edge.problem is None
        ordering = self.orderings.after(node.ordering, node.group, edge.steps, is_last)
        if isinstance(ordering, Suspect):
            return ordering
        if edge.problem:
            return _suspect_of_problem(edge.problem)
        states = [*node.states, *edge.workers][: len(ordering.snapshot.groups)]
        if node.group < len(states):
            states[node.group] = edge.target
        overwrites = _overwrites_after(node.overwrites, edge.steps, states)
        if isinstance(overwrites, Suspect):
            return overwrites
        turns = node.turns.after(edge, ordering.snapshot) if edge.ends_segment else node.turns
        target = self.graph[node][edge] = Node(tuple(states), turns, ordering, overwrites)
        if target not in self.graph:
            self._add(target)
        return target

    def _add(self, node: Node) -> None:
        self.graph[node] = {}
        self._nodes_at[node.states, node.turns] += 1
        # Groups of warps that drift apart need many snapshots, however few footprints they have.
        self._has_workers |= len(node.states) > 1
        most = _MAX_SNAPSHOTS_AT_A_POINT * (16 if self._has_workers else 1)
        is_crowded = node.state and self._nodes_at[node.states, node.turns] > most
        if is_crowded and self.detail.footprints is None:
            raise Crowded
        waiting = sum(len(group.steps) for group in node.ordering.snapshot.groups)
        self._nodes_left -= 1 + waiting // _STEPS_PER_NODE
        if self._nodes_left < 0:
            raise OutOfBudget


def first_suspect(space: StateSpace) -> Suspect | None:
    """Explore every edge, possible or not, and return the first suspect that it meets."""
    pending, seen = [space.start], {space.start}
    for node in pending:
        for edge in space.edges(node):
            target = space.follow(node, edge)
            if isinstance(target, Suspect):
                return target
            if target not in seen:
                seen.add(target)
                pending.append(target)
    return None


def _suspect_of_problem(problem: BadIndex | Unsupported) -> Suspect:
    if isinstance(problem, Unsupported):
        return Suspect(problem.op, problem.reason, is_fault=False)
    return Suspect(
        problem.op, "its ring index could be neither proved in range nor shown not to be"
    )


def _overwrites_after(
    overwrites: Overwrites, steps: list[Step], states: Iterable[State | None]
) -> Overwrites | Suspect:
    if not steps:
        return overwrites
    tracker = BufferTracker(overwrites)
    if fault := next(tracker.follow(WarpTrace(0, steps)), None):
        return suspect_of(fault)
    pointers = (pointer for state in states if state for pointer in state.pointers.values())
    live: Collection[Operation | None] = {pointer.allocation for pointer in pointers if pointer}
    return tracker.overwrites(live)
