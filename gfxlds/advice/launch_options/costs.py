"""Compares one kernel under different launch options: what each costs, and which is best."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from gfxlds.advice.launch_options.space import Options
from gfxlds.advice.tuning.regressions import STATUSES, faults
from gfxlds.analysis.performance.launch_model import LaunchModel, with_ideal_lds
from gfxlds.report.build import Report
from gfxlds.report.ranking import comparable_costs
from gfxlds.support.codes import RACES

TIE = 1.05
"""Estimates within this factor of the least are equal, as far as the model can tell."""
_SAME_LDS = 1.02
"""A smaller gain in LDS cycles is not worth changing an option."""


class Cost(NamedTuple):
    """The estimated cycles of a launch, and the LDS cycles of all its workgroups.

    The latter include the estimates for shuffles and copies, to which an option may move work.
    """

    cycles: float
    lds_cycles: float


def model_of(report: Report) -> LaunchModel:
    return report.analysed.model(report)


def cost_of(model: LaunchModel, original: LaunchModel, is_ideal: bool = False) -> Cost:
    """Return the cost of doing the work of `original`, with the real or with ideal accesses."""
    work, scale = model.total_work, work_ratio(original, model)
    lds_cycles = min(work.ideal_cycles, work.lds_cycles) if is_ideal else work.lds_cycles
    cycles = model.cycles(with_ideal_lds if is_ideal else None)
    return Cost(scale * cycles, scale * (lds_cycles + work.other_lds_cycles))


def promise_of(model: LaunchModel, original: LaunchModel) -> Cost:
    """Return the cost to expect once the layouts are tuned: half way to that of ideal accesses."""
    now, ideal = cost_of(model, original), cost_of(model, original, is_ideal=True)
    return Cost((now.cycles + ideal.cycles) / 2, (now.lds_cycles + ideal.lds_cycles) / 2)


def work_ratio(original: LaunchModel, other: LaunchModel) -> float:
    """Return the work that one model stands for, as a multiple of another's.

    Options change neither the grid nor the tiles, so it is 1 for a launch that is known. But a
    loop with guessed trips gets them on top of those that the pipeliner peeled, and a guessed grid
    grows with the occupancy.
    """
    if _is_known(original) and _is_known(other):
        return 1
    ours, theirs = original.total_work, other.total_work
    if ours.multiply_adds and theirs.multiply_adds:
        return ours.multiply_adds / theirs.multiply_adds
    return ours.global_bytes / theirs.global_bytes if theirs.global_bytes else 1


def _is_known(model: LaunchModel) -> bool:
    return bool(model.launch) and not model.estimate.has_guessed_trips


def ranked(costs: Mapping[Options, Cost], original: Options) -> Iterator[Options]:
    """Yield sets of options, best first.

    The best has the least estimate. Ties go to the fewest LDS cycles, and then the fewest changes.
    """
    left = dict(costs)
    while left:
        least = min(cost.cycles for cost in left.values())
        tied = [options for options, cost in left.items() if cost.cycles <= TIE * least]
        least = min(left[options].lds_cycles for options in tied)
        tied = [options for options in tied if left[options].lds_cycles <= _SAME_LDS * least]
        best = min(tied, key=lambda options: (len(options.changes_from(original)), left[options]))
        yield best
        del left[best]


def is_unsafe(before: Report, after: Report) -> bool:
    """Return whether `after` has a new race or fault, or less of it is proved."""

    def findings(report: Report) -> Counter[str]:
        races = [diagnostic for diagnostic in report.diagnostics if diagnostic.code in RACES]
        codes = (diagnostic.code for diagnostic in (*races, *faults(report.diagnostics)))
        return Counter(code for code in codes if code != "lds-overflow")

    def unchecked(report: Report) -> set[str]:
        return {gap.reason for gap in report.unchecked}

    return bool(
        findings(after) - findings(before)
        or STATUSES.index(after.synchronisation) > STATUSES.index(before.synchronisation)
        or set(after.conditions) - set(before.conditions)
        or len(unchecked(after)) > len(unchecked(before))
        or (before.complete and not after.complete)
    )


def is_slower(before: Report, after: Report) -> bool:
    """Return whether the build `after` has a higher estimate, or more spills in its loops."""
    old, new = model_of(before), model_of(after)
    if (after.registers.spills_in_loops or 0) > (before.registers.spills_in_loops or 0):
        return True
    if before.launch and after.launch and after.launch.cycles > before.launch.cycles:
        return True
    if _is_known(old) and _is_known(new):
        return False
    # The real trips may be many more than the guess, so the hot loop must not lose either.
    old_rate, new_rate = comparable_costs([before, after]).cycles
    return new_rate > old_rate or cost_of(new, old).cycles > old.cycles()
