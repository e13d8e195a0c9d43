"""Finds the assembly that each loop of the IR became.

A build may have no debug locations, so loops are recognised by their work: matrix instructions,
and the bytes that they move to and from global memory and LDS. LLVM may have unrolled a loop,
copied it, deleted it, or put a loop of its own around one access.
"""

from __future__ import annotations

from collections.abc import Mapping
from math import inf
from typing import NamedTuple

from gfxlds.analysis.ir.control_flow import Loop
from gfxlds.analysis.performance.assembly import AssemblySummary, Counts, total

_WEIGHTS = {
    "matrix_instructions": 4,
    "tdm_instructions": 2,
    "global_load_bytes": 2,
    "ds_bytes": 2,
    "global_store_bytes": 1,
    "vector_cycles": 1,
}
"""How much each count says about which loop is which. The most reliable comes first."""
_FARTHEST_MATCH = 0.6
_UNROLLING_PENALTY = 0.1
_DEPTH_PENALTY = 0.05


class Match(NamedTuple):
    """The work of one iteration of a loop, or of the code outside loops."""

    expected: Counts
    built: Counts
    unrolled: tuple[Loop, ...]
    """The nested loops that LLVM unrolled fully. Both counts include all their trips."""


class _Body(NamedTuple):
    """The estimated work of a loop's body, perhaps with the nested loops that were unrolled."""

    counts: Counts
    unrolled: tuple[Loop, ...] = ()


class _Fit(NamedTuple):
    distance: float
    unrolling: int
    body: _Body


def match_loops(
    estimates: Mapping[Loop | None, Counts], assembly: AssemblySummary
) -> dict[Loop | None, Match]:
    """Return the assembly of each loop that can be found in it, and of the code outside loops.

    `estimates` has the work expected of each loop without its nested loops. It must have the key
    None, which stands for the code outside loops, and the parent of each of its loops.
    """
    return _Matcher(estimates, assembly).run()


class _Matcher:
    """Pairs loops from the inside out, since a loop that is not found may lie in its parent."""

    def __init__(self, estimates: Mapping[Loop | None, Counts], assembly: AssemblySummary) -> None:
        self._loops = assembly.loops
        self._built: dict[int | None, Counts] = {None: assembly.outside_loops}
        self._built.update((index, loop.counts) for index, loop in enumerate(assembly.loops))
        self._unclaimed = list(range(len(assembly.loops)))
        self._bodies = {loop: [_Body(counts)] for loop, counts in estimates.items()}
        self._found: dict[Loop, int] = {}

    def run(self) -> dict[Loop | None, Match]:
        for index in self._unclaimed[::-1]:
            if self._loops[index].is_retry:
                self._merge_into_parent(index)
        loops = [loop for loop in self._bodies if loop]
        for depth in range(max((loop.depth for loop in loops), default=0), 0, -1):
            self._pair([loop for loop in loops if loop.depth <= depth], depth)
            for loop in loops:
                if loop.depth == depth and loop not in self._found and loop.trips:
                    self._offer_to_parent(loop, loop.trips)

        fits = {loop: self._fit(loop, index) for loop, index in self._found.items()}
        for index in self._unclaimed[::-1]:
            # Another version of a loop, or the remainder of an unrolled one, runs in its place.
            if all(self._fit(loop, index).distance > _FARTHEST_MATCH for loop in self._found):
                self._merge_into_parent(index)
        outside = _best_fit(self._bodies[None], self._built[None], trips=1).body
        matches: dict[Loop | None, Match] = {
            None: Match(outside.counts, self._built[None], outside.unrolled)
        }
        for loop, (_, unrolling, body) in fits.items():
            built = self._built[self._found[loop]].times(1 / unrolling)
            matches[loop] = Match(body.counts, built, body.unrolled)
        return matches

    def _pair(self, loops: list[Loop], depth: int) -> None:
        """Find the loops of one depth, closest pairs first.

        The shallower `loops` compete too, so that none loses its assembly to an unrolled loop.
        """
        around_found = {(loop.parent, self._loops[i].parent) for loop, i in self._found.items()}
        candidates: list[tuple[float, Loop, int]] = []
        for loop in loops:
            for index in self._unclaimed:
                distance = self._fit(loop, index).distance
                if (loop, index) in around_found:
                    distance /= 2
                if distance <= _FARTHEST_MATCH:
                    penalty = _DEPTH_PENALTY * abs(loop.depth - self._loops[index].depth)
                    candidates.append((distance + penalty, loop, index))
        pairs: dict[Loop, int] = {}
        for _, loop, index in sorted(candidates, key=lambda candidate: candidate[0]):
            if loop not in pairs and index not in pairs.values():
                pairs[loop] = index
        for loop, index in pairs.items():
            if loop.depth == depth:
                self._found[loop] = index
                self._unclaimed.remove(index)

    def _fit(self, loop: Loop, index: int) -> _Fit:
        return _best_fit(self._bodies[loop], self._built[index], loop.trips)

    def _offer_to_parent(self, loop: Loop, trips: int) -> None:
        """Give a loop's parent a second body, in which the loop is unrolled."""
        bodies, inner = self._bodies[loop.parent], self._bodies[loop][-1]
        counts = total([bodies[-1].counts, inner.counts.times(trips)])
        bodies[1:] = [_Body(counts, (*bodies[-1].unrolled, loop, *inner.unrolled))]

    def _merge_into_parent(self, index: int) -> None:
        parent = self._loops[index].parent
        self._built[parent] = total([self._built[parent], self._built.pop(index)])
        self._unclaimed.remove(index)


def _best_fit(bodies: list[_Body], built: Counts, trips: int | None) -> _Fit:
    """Return the body, and the number of its copies, that come closest to a stretch of assembly."""
    fits: list[_Fit] = []
    for body in bodies:
        fits.append(_Fit(_distance(body.counts, built), 1, body))
        unrolling = _likely_unrolling(body.counts, built)
        # A loop that is left in the assembly makes at least two trips.
        if 1 < unrolling <= (inf if trips is None else trips // 2):
            distance = _distance(body.counts.times(unrolling), built) + _UNROLLING_PENALTY
            fits.append(_Fit(distance, unrolling, body))
    return min(fits, key=lambda fit: fit.distance)


def _likely_unrolling(expected: Counts, built: Counts) -> int:
    for name in _WEIGHTS:
        if amount := getattr(expected, name):
            return round(getattr(built, name) / amount)
    return 1


def _distance(expected: Counts, built: Counts) -> float:
    """Return how much two stretches of code differ, from 0 if not at all to 1."""
    if bool(expected.matrix_instructions) != bool(built.matrix_instructions):
        return 1
    difference = weights = 0.0
    for name, weight in _WEIGHTS.items():
        ours, theirs = getattr(expected, name), getattr(built, name)
        if ours or theirs:
            difference += weight * abs(ours - theirs) / max(ours, theirs)
            weights += weight
    return difference / weights if weights else 0
