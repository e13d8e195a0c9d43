"""Sorts the warps of a traced run into a timeline's rows, and their steps into one order.

The default warps have a row, and so has each worker of a `warp_specialize`. In a warp pipeline,
half of the warps pass an extra barrier and then run one barrier behind the rest. Each half then has
its own row, so that the steps between the same two barriers are drawn together.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gfxlds.analysis.races.happens_before.clocks import cohort_masks
from gfxlds.analysis.races.happens_before.faults import Moment
from gfxlds.analysis.races.happens_before.trace import (
    BarrierStep,
    Fork,
    Join,
    SetActiveWarps,
    WarpTrace,
)


class WarpRow(NamedTuple):
    """The warps that share a row of the timeline."""

    trace: WarpTrace
    warps: int
    """A bit mask of some or all of the warps that run `trace`."""
    name: str
    is_behind: bool = False


class Turn(NamedTuple):
    """One step, as the warps of one row take it."""

    moment: Moment
    row: WarpRow
    meets_previous: bool = False
    """Whether this is a barrier at which these warps meet those of the previous turn."""


def warps_held_at(barrier: Moment) -> int | None:
    """Return the mask of the warps that wait at a barrier, or None if all of them do.

    Only some wait if the trace narrows the mask of active warps just before the barrier, and widens
    it just after.
    """
    trace, index = barrier
    neighbours = trace.steps[index - 1 : index + 2 : 2]
    masks = [step.warps for step in neighbours if type(step) is SetActiveWarps]
    is_narrowed = len(masks) == 2 and masks[0] != masks[1] and not masks[0] & ~masks[1]
    return masks[0] if is_narrowed else None


def warp_rows(trace: WarpTrace) -> dict[WarpTrace, list[WarpRow]]:
    """Return the rows of a run's default warps, and those of each of its workers."""
    workers = {
        worker: f"worker {number}"
        for step in trace.steps
        if type(step) is Fork
        for number, worker in enumerate(step.workers, 1)
    }
    names = {trace: "default warps" if workers else ""} | workers
    return {strand: _rows_of(strand, name) for strand, name in names.items()}


def _rows_of(trace: WarpTrace, name: str) -> list[WarpRow]:
    """Return the rows of the warps that run one trace, with those that run behind last."""
    barriers = (at for at, step in enumerate(trace.steps) if type(step) is BarrierStep)
    held = list(filter(None, (warps_held_at(Moment(trace, at)) for at in barriers)))
    if not held:
        return [WarpRow(trace, (1 << trace.warps) - 1, name or "all warps")]
    rows: list[WarpRow] = []
    for mask in cohort_masks(trace.warps, set(held)):
        warps = [warp for warp in range(trace.warps) if mask >> warp & 1]
        is_range = 1 < len(warps) == warps[-1] - warps[0] + 1
        numbers = f"{warps[0]}-{warps[-1]}" if is_range else ", ".join(map(str, warps))
        part = f"warp{'s' if warps[1:] else ''} {numbers}"
        rows.append(WarpRow(trace, mask, f"{name}, {part}" if name else part, bool(mask & held[0])))
    return sorted(rows, key=lambda row: row.is_behind)


def turns_in_order(order: Sequence[Moment], rows: dict[WarpTrace, list[WarpRow]]) -> Iterator[Turn]:
    """Yield each row's turns at the executed steps in `order`.

    The default warps and the workers are interleaved as in `order`. Each row's turns are in program
    order, which `order` may depart from when some warps run behind.
    """
    places: dict[WarpTrace, list[int]] = {}  # in these two, the earliest is last
    for trace, at in sorted(order, key=lambda moment: moment.at, reverse=True):
        places.setdefault(trace, []).append(at)
    turns = {trace: _turns_of(rows[trace], set(ats))[::-1] for trace, ats in places.items()}
    for trace, _ in order:
        reached, left = places[trace].pop(), turns[trace]
        while left and left[-1].moment.at <= reached:
            yield left.pop()


def _turns_of(rows: Sequence[WarpRow], executed: set[int]) -> list[Turn]:
    """Return the turns of the rows that run one trace, with each row's nth barrier side by side."""
    trace = rows[0].trace
    keyed: list[tuple[tuple[int, bool], Turn]] = []
    for row in rows:
        barriers, is_active = 0, True
        for at, step in enumerate(trace.steps):
            if type(step) is SetActiveWarps:
                is_active = bool(step.warps & row.warps)
            elif is_active and at in executed:
                is_barrier = type(step) in (BarrierStep, Fork, Join)
                keyed.append(((barriers, is_barrier), Turn(Moment(trace, at), row)))
                barriers += is_barrier
    keyed.sort(key=lambda pair: pair[0])
    turns: list[Turn] = []
    previous = None
    for key, turn in keyed:
        _, is_barrier = key
        turns.append(turn._replace(meets_previous=is_barrier and key == previous))
        previous = key
    return turns
