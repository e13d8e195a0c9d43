"""Finds the copies that may be in flight at each wait, on the paths of a proof's graph.

A copy's *depth* is the number of instructions, or of commit groups, that its warp has issued to
its queue since. A wait awaits the copies that are at least as deep as its count.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

from xdsl.ir import Operation

from gfxlds.analysis.races.happens_before.clocks import cohort_masks
from gfxlds.analysis.races.happens_before.trace import (
    Commit,
    MemoryAccess,
    Queue,
    SetActiveWarps,
    Step,
    Wait,
)
from gfxlds.analysis.races.relaxation.variants import Variants
from gfxlds.analysis.races.search import Node
from gfxlds.target import Target

_UNCOMMITTED = -1


class _Copy(NamedTuple):
    """A copy in flight, which the warps in the mask `warps` of one group have issued."""

    group: int
    warps: int
    queue: Queue
    depth: int


def depths_at_waits(
    variants: Variants, copies: Container[Operation], target: Target
) -> dict[Operation, set[int]]:
    """Return, for each wait op, the depths at which the ops in `copies` may be in flight before it.

    The waits have the counts that `variants` has given them so far.
    """
    space = variants.space
    flow = _Flow(copies, target)
    reached: dict[Node, set[_Copy]] = {space.start: set()}
    pending: list[tuple[Node, set[_Copy]]] = [(space.start, set())]
    for node, arriving in pending:
        for edge, following in space.graph[node].items():
            steps = [new for old in edge.steps for new in variants.steps_for(old)]
            warps = node.ordering.snapshot.groups[node.group].warps
            leaving = {copy for copy in arriving if copy.group != node.group}
            for mask in cohort_masks(warps, space.subsets.get(node.group, ())):
                own = (copy for copy in arriving if copy.group == node.group and copy.warps & mask)
                leaving.update(flow.follow(own, steps, node.group, mask))
            if following not in reached or not leaving <= reached[following]:
                known = reached.setdefault(following, set())
                pending.append((following, leaving - known))
                known |= leaving
    return flow.depths


class _Flow:
    """Carries the copies in flight over steps, and records their depths at each wait."""

    def __init__(self, copies: Container[Operation], target: Target) -> None:
        self._copies = copies
        self._in_groups = target.marks_commits
        self._deepest = target.max_wait_count
        self.depths: dict[Operation, set[int]] = defaultdict(set)

    def follow(
        self, copies: Iterable[_Copy], steps: Sequence[Step], group: int, warps: int
    ) -> list[_Copy]:
        """Return the copies that some warps have in flight after `steps`."""
        in_flight, is_active = list(copies), True
        for step in steps:
            if type(step) is SetActiveWarps:
                is_active = bool(step.warps & warps)
            elif not is_active:
                continue
            elif type(step) is MemoryAccess and step.is_copy:
                if not self._in_groups:
                    in_flight = self._deeper(in_flight, step.queue, step.instructions)
                if step.footprint and step.op in self._copies:
                    depth = _UNCOMMITTED if self._in_groups else 0
                    in_flight.append(_Copy(group, warps, step.queue, depth))
            elif type(step) is Commit:
                in_flight = self._deeper(in_flight, Queue.ASYNC_LOAD, 1)
            elif type(step) is Wait:
                counted = [copy for copy in in_flight if copy.queue in step.queues]
                self.depths[step.op].update(copy.depth for copy in counted)
                awaited = {copy for copy in counted if self._awaits(step, copy)}
                in_flight = [copy for copy in in_flight if copy not in awaited]
        return in_flight

    def _deeper(self, copies: Iterable[_Copy], queue: Queue, more: int) -> list[_Copy]:
        return [
            copy._replace(depth=min(copy.depth + more, self._deepest))
            if copy.queue is queue
            else copy
            for copy in copies
        ]

    def _awaits(self, wait: Wait, copy: _Copy) -> bool:
        if wait.in_groups != self._in_groups:
            return wait.outstanding == 0
        return copy.depth >= wait.outstanding
