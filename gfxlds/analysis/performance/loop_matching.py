"""Finds the assembly that each loop of the IR became.

A build may have no debug locations, so loops are recognised by their work: matrix instructions,
and the bytes that they move to and from global memory and LDS. LLVM may have unrolled a loop,
copied it, deleted it, or put a loop of its own around one access.
"""

from __future__ import annotations

from collections import defaultdict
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
    """The assembly of one iteration of a loop, or of the code outside loops."""

    counts: Counts
    copies: Mapping[Loop | None, int]
    """How many copies of each loop's body `counts` covers.

    The loop itself has one. A nested loop that LLVM unrolled fully has one for each trip.
    """


class _Body(NamedTuple):
    """The estimated work of a loop's body, perhaps with the nested loops that were unrolled."""

    counts: Counts
    copies: Mapping[Loop | None, int]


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
    built: dict[int | None, Counts] = {None: assembly.outside_loops}
    built.update((index, loop.counts) for index, loop in enumerate(assembly.loops))
    unclaimed = list(range(len(assembly.loops)))

    def merge_into_parent(index: int) -> None:
        parent = assembly.loops[index].parent
        if parent in built:
            built[parent] = total([built[parent], built.pop(index)])
        unclaimed.remove(index)

    for index in reversed(range(len(assembly.loops))):
        if assembly.loops[index].is_retry:
            merge_into_parent(index)

    by_depth = defaultdict[int, list[Loop]](list)
    for loop in filter(None, estimates):
        by_depth[loop.depth].append(loop)
    bodies = {loop: [_Body(counts, {loop: 1})] for loop, counts in estimates.items()}
    found: dict[Loop | None, tuple[int | None, _Fit]] = {}
    for depth in sorted(by_depth, reverse=True):
        candidates: list[tuple[float, Loop, int, _Fit]] = []
        for loop in by_depth[depth]:
            for index in unclaimed:
                fit = _best_fit(bodies[loop], built[index], loop.trips)
                penalty = _DEPTH_PENALTY * abs(depth - assembly.loops[index].depth)
                if fit.distance <= _FARTHEST_MATCH:
                    candidates.append((fit.distance + penalty, loop, index, fit))
        for _, loop, index, fit in sorted(candidates, key=lambda candidate: candidate[0]):
            if loop not in found and index in unclaimed:
                found[loop] = index, fit
                unclaimed.remove(index)
        for loop in by_depth[depth]:
            if loop not in found and loop.trips:
                outer = bodies[loop.parent]
                outer[1:] = [_with_unrolled(outer[-1], bodies[loop][-1], loop.trips)]

    for index in unclaimed[::-1]:
        # Another version of a loop, or the remainder of an unrolled one, runs in its place.
        fits = (_best_fit(bodies[loop], built[index], None) for loop in found)
        if all(fit.distance > _FARTHEST_MATCH for fit in fits):
            merge_into_parent(index)
    found[None] = None, _best_fit(bodies[None], built[None], trips=1)
    return {
        loop: Match(built[index].times(1 / fit.unrolling), fit.body.copies)
        for loop, (index, fit) in found.items()
    }


def _with_unrolled(outer: _Body, inner: _Body, trips: int) -> _Body:
    copies = {loop: count * trips for loop, count in inner.copies.items()}
    return _Body(total([outer.counts, inner.counts.times(trips)]), {**outer.copies, **copies})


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
