"""Finds the change to a kernel that would save the most of its estimated cycles."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from gfxlds.analysis.ir.control_flow import Loop
from gfxlds.analysis.performance.launch_model import Iteration, LaunchModel, with_ideal_lds
from gfxlds.analysis.performance.occupancy import Occupancy
from gfxlds.analysis.performance.prefetch import Prefetch

LEAST_SAVING = 0.02
"""A smaller share of the cycles is within the model's error, and not worth a change."""

ChangeKind = Literal["lds", "spills", "prefetch", "occupancy"]


@dataclass(frozen=True, slots=True)
class BestChange:
    """A kind of change, and the share of the launch's estimated cycles that it would save.

    The kinds are ideal accesses to LDS, no spills, loads that the hot loop issues one iteration
    earlier, and little enough LDS for one more workgroup.
    """

    kind: ChangeKind
    saving: float


def best_change(
    model: LaunchModel, occupancy: Occupancy, prefetch: Prefetch | None
) -> BestChange | None:
    """Return the change that is worth most, if any. `prefetch` describes the hot loop's rings."""

    def without_spills(_: Loop | None, iteration: Iteration) -> Iteration:
        return iteration._replace(work=iteration.work._replace(spill_bytes=0))

    def with_earlier_loads(loop: Loop | None, iteration: Iteration) -> Iteration:
        if loop is None or loop is not model.hot_loop:
            return iteration
        return iteration._replace(stalls=[(count, lead + 1) for count, lead in iteration.stalls])

    now = model.cycles()
    if not now or not occupancy.workgroups_per_wgp:
        return None
    after: dict[ChangeKind, float] = {"lds": model.cycles(with_ideal_lds)}
    if model.work.registers.spills:
        after["spills"] = model.cycles(without_spills)
    if prefetch is None:
        # A dot's operands wait in LDS, so an earlier load needs one more slot for them.
        hot = model.iterations[model.hot_loop].work
        if workgroups := model.occupancy_with(round(hot.global_bytes) if hot.matrix_cycles else 0):
            after["prefetch"] = model.cycles(with_earlier_loads, workgroups)
    elif prefetch.safe_count or prefetch.advised_depth:
        after["prefetch"] = model.cycles(with_earlier_loads)
    if occupancy.limited_by == "lds":
        after["occupancy"] = model.cycles(occupancy=occupancy.workgroups_per_wgp + 1)
    kind = min(after, key=after.__getitem__)
    saving = 1 - after[kind] / now
    return BestChange(kind, round(saving, 4)) if saving >= LEAST_SAVING else None
