"""Checks whether a proved kernel stays safe with other barriers, or with looser waits.

Neither changes which paths the kernel can take, so the graph of its proof is used again, and no
solver is needed. Only the part of the graph that a change affects is explored. The graph may have
impossible paths, so a safe change can be refused, but an unsafe one is never accepted.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property

from gfxlds.analysis.races.control import Edge
from gfxlds.analysis.races.happens_before.snapshots import Detail
from gfxlds.analysis.races.happens_before.trace import Mode, Step
from gfxlds.analysis.races.search import Node, Ordering, Orderings, StateSpace, Suspect

_WORK_PER_EDGE = 100
_LEAST_WORK = 4000

Changes = Mapping[Step, Sequence[Step]]
"""Some steps of the proved kernel, each with the steps that are taken in its place."""
_Visit = tuple[Node, Ordering, Edge]
_Snapshots = defaultdict[Node, set[Ordering]]


class Variants:
    """A proved kernel to which changes are made one after another, as long as it stays safe.

    A variant is safe if it has no fault, and ends with no more loads in flight than the kernel.
    `detail` must suit the changed kernel: see `Detail.instructions`.
    """

    def __init__(self, space: StateSpace, detail: Detail | None = None) -> None:
        self.space = space
        self._graph = space.graph
        self._changes: dict[Step, Sequence[Step]] = {}
        self.uses: dict[Step, list[tuple[Node, Edge]]] = defaultdict(list)
        """Each step that the kernel may take, with the edges that have it."""
        for node, edges in space.graph.items():
            for edge in edges:
                for step in dict.fromkeys(edge.steps):
                    self.uses[step].append((node, edge))
        self._work_left = _LEAST_WORK + _WORK_PER_EDGE * sum(map(len, space.graph.values()))
        if space.detail.footprints is not None:  # it had too many states to explore at once
            self._work_left = 0
        self._orderings = Orderings(space.subsets, detail) if detail else space.orderings
        self._reached: _Snapshots = defaultdict(set)
        """For each node, the snapshots that the kernel may have there. Every edge keeps to them."""
        if detail is None:
            self._reached.update((node, {node.ordering}) for node in space.graph)
        elif not self.try_afresh({}):
            self._work_left = 0

    @cached_property
    def edges(self) -> list[Edge]:
        """The edges of the automaton that the kernel may take."""
        return list(dict.fromkeys(edge for edges in self._graph.values() for edge in edges))

    def steps_for(self, step: Step) -> Sequence[Step]:
        """Return the steps that stand for one of the proved kernel's, after the changes so far."""
        return self._changes.get(step, (step,))

    def try_change(self, changes: Changes, keep: bool = True) -> bool | None:
        """Return whether the kernel is still safe after some changes, or None if undecided.

        If it is, and `keep` is true, the changes stay in force for later calls. They should only
        take synchronisation away, since the snapshots from before them are checked too.
        """
        edges = dict.fromkeys(use for step in changes for use in self.uses.get(step, ()))
        pending = [(node, start, edge) for node, edge in edges for start in self._reached[node]]
        added: _Snapshots = defaultdict(set)
        is_safe = self._explore(pending, changes, self._reached, added)
        if is_safe and keep:
            self._changes.update(changes)
            for node, orderings in added.items():
                self._reached[node] |= orderings
        return is_safe

    def try_afresh(self, changes: Changes, keep: bool = True) -> bool | None:
        """Return whether the kernel is still safe after changes of any kind, or None if undecided.

        Unlike `try_change`, this explores the whole graph again.
        """
        first = self.space.start
        start = self._orderings.at_start(first.ordering.snapshot.groups[0].warps)
        reached: _Snapshots = defaultdict(set, {first: {start}})
        pending = [(first, start, edge) for edge in self._graph[first]]
        is_safe = self._explore(pending, changes, reached, reached)
        if is_safe and keep:
            self._changes.update(changes)
            self._reached = reached
        return is_safe

    def ends_with_fewer_loads(self) -> bool:
        """Return whether some path ends with fewer loads in flight than in the proved kernel."""
        return any(
            loads_in_flight(ordering) < loads_in_flight(node.ordering)
            for node, orderings in self._reached.items()
            if not node.state
            for ordering in orderings
        )

    def _explore(
        self, pending: list[_Visit], changes: Changes, known: _Snapshots, added: _Snapshots
    ) -> bool | None:
        """Follow the graph from `pending`, and put the snapshots that are not known in `added`."""
        for node, ordering, edge in pending:
            self._work_left -= 1
            if self._work_left < 0 or node.group >= len(ordering.snapshot.groups):
                return None
            steps = [new for old in edge.steps for new in changes.get(old, self.steps_for(old))]
            after = self._orderings.after(ordering, node.group, steps, edge.target is None)
            if isinstance(after, Suspect):
                return False
            target = self._graph[node][edge]
            if not target.state and loads_in_flight(after) > loads_in_flight(target.ordering):
                return False
            if after not in known[target] and after not in added[target]:
                added[target].add(after)
                pending += ((target, after, following) for following in self._graph[target])
        return None if self._work_left <= 0 else True


def loads_in_flight(ordering: Ordering) -> int:
    """Return how many copies into LDS no wait has covered."""
    return sum(
        access.is_copy and access.mode is Mode.WRITE and number > channel.finished
        for channel in ordering.snapshot.channels
        for number, _, (_, access) in channel.accesses
    )
