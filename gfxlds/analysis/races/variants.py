"""Checks whether a proved kernel stays safe with fewer barriers, or with looser waits.

Neither changes which paths the kernel can take, so the graph of its proof is used again, and no
solver is needed. Only the part of the graph that a change affects is explored.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

from gfxlds.analysis.races.control import Edge
from gfxlds.analysis.races.happens_before.snapshots import Detail
from gfxlds.analysis.races.happens_before.trace import Step
from gfxlds.analysis.races.search import Node, Ordering, Orderings, StateSpace, Suspect

_WORK_PER_EDGE = 40
_LEAST_WORK = 4000

Changes = Mapping[Step, Step | None]
"""Some steps, each with the step that replaces it, or with None if it is left out."""


class Variants:
    """A proved kernel to which changes are made one after another, as long as it stays proved.

    `detail` must suit the changed kernel: see `Detail.instructions`.
    """

    def __init__(self, space: StateSpace, detail: Detail | None = None) -> None:
        self._graph = space.graph
        self._changes: Changes = {}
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
        self._reached: dict[Node, set[Ordering]] = defaultdict(set)
        """For each node, the snapshots that the kernel may have there. Every edge keeps to them."""
        if detail is None:
            self._reached.update((node, {node.ordering}) for node in space.graph)
            return
        start = self._orderings.at_start(space.start.ordering.snapshot.groups[0].warps)
        self._reached[space.start].add(start)
        if not self._explore([(space.start, start, edge) for edge in self._graph[space.start]], {}):
            self._work_left = 0

    def try_change(self, changes: Changes, keep: bool = True) -> bool | None:
        """Return whether the kernel is still proved after some changes, or None if undecided.

        If it is, and `keep` is true, the changes stay in force for later calls.
        """
        edges = dict.fromkeys(use for step in changes for use in self.uses.get(step, ()))
        pending = [(node, start, edge) for node, edge in edges for start in self._reached[node]]
        combined = {**self._changes, **changes}
        is_safe = self._explore(pending, combined, keep)
        if is_safe and keep:
            self._changes = combined
        return is_safe

    def _explore(
        self, pending: list[tuple[Node, Ordering, Edge]], changes: Changes, keep: bool = True
    ) -> bool | None:
        added: dict[Node, set[Ordering]] = defaultdict(set)
        for node, ordering, edge in pending:
            self._work_left -= 1
            if self._work_left < 0 or node.group >= len(ordering.snapshot.groups):
                return None
            steps = list(filter(None, (changes.get(step, step) for step in edge.steps)))
            after = self._orderings.after(ordering, node.group, steps, edge.target is None)
            if isinstance(after, Suspect):
                return False
            target = self._graph[node][edge]
            if after not in self._reached[target] and after not in added[target]:
                added[target].add(after)
                pending += ((target, after, following) for following in self._graph[target])
        if keep:
            for node, orderings in added.items():
                self._reached[node] |= orderings
        return None if self._work_left < 0 else True
