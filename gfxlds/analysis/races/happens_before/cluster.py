"""Finds races in global memory between the workgroups of a cluster.

All the workgroups take the same steps, so one trace stands for each of them. A store is ordered
before another workgroup's load if it finishes, then its workgroup arrives at the cluster barrier,
and then the other workgroup waits there.
"""

from __future__ import annotations

from collections.abc import Sequence

from gfxlds.analysis.races.happens_before.faults import Moment, Race
from gfxlds.analysis.races.happens_before.trace import (
    BarrierStep,
    ClusterArrive,
    ClusterWait,
    Fork,
    Join,
    Queue,
    Step,
    Wait,
    WarpTrace,
)
from gfxlds.layout.footprint import WarpOverlap


def race_across_workgroups(store: Moment, load: Moment) -> Race | None:
    """Return the race between a plain store and another workgroup's later load of its bytes.

    Return None if the steps between them may order them. That is not a proof that they do.
    """
    trace = store.trace
    if trace is not load.trace or has_ordering_atomics(trace):
        return None
    between = trace.steps[store.at + 1 : load.at]
    before_wait = _before_last(ClusterWait, between)
    if _may_finish_stores(_before_last(ClusterArrive, before_wait)):
        return None
    # Any warps of the two workgroups may be the ones that race.
    overlap = WarpOverlap(0, 0, 0, 1)
    is_unfinished = not _may_finish_stores(between)
    return Race(store, load, overlap, is_unfinished, store.at + 1, is_across_workgroups=True)


def has_ordering_atomics(trace: WarpTrace) -> bool:
    """Return whether a trace has an atomic that releases or acquires, and so may act as a lock."""
    return any(type(step) is BarrierStep and step.cause == "ordering" for step in trace.steps)


def _before_last(kind: type[Step], steps: Sequence[Step]) -> Sequence[Step]:
    """Return the steps before the last one of a kind, or no steps if there is none."""
    return steps[: max((at for at, step in enumerate(steps) if type(step) is kind), default=0)]


def _may_finish_stores(steps: Sequence[Step]) -> bool:
    """Return whether some step may wait for plain stores, as a `warp_specialize`'s ends do."""
    waits = (step for step in steps if type(step) is Wait)
    has_wait = any(Queue.GLOBAL_STORE in wait.queues for wait in waits)
    return has_wait or any(type(step) in (Fork, Join) for step in steps)
