"""Compares the estimated cycles of versions of a kernel, for equal amounts of work."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import sqrt
from typing import NamedTuple

from gfxlds.analysis.findings.checks import KernelChecks, KernelFacts
from gfxlds.analysis.performance.launch_model import LaunchModel
from gfxlds.analysis.performance.work import Work
from gfxlds.report.records import ReportData

LAUNCH, SMALL_LAUNCH = "launch", "small launch"
_AMOUNTS: dict[str, Callable[[Work], float]] = {
    "million multiply-adds": lambda work: work.multiply_adds / 1e6,
    "KiB of global memory": lambda work: work.global_bytes / 1024,
}


class Costs(NamedTuple):
    """The estimated cycles that each of some kernels takes for one `unit` of work."""

    unit: str
    cycles: list[float]


def comparable_costs(reports: Sequence[ReportData], is_one_problem: bool = False) -> Costs:
    """Return the cycles of whole launches if they solve one problem, or else the hot loops' rates.

    `is_one_problem` says that they do, as the configs of an autotuner must. A launch whose trip
    counts are guessed does an unknown amount of work, and so cannot be compared whole.
    """
    if not reports:
        return Costs(LAUNCH, [])
    models = [report.analysed.model(report) for report in reports]
    if len({report.registers.source for report in reports}) > 1:
        models = list(map(_without_build, models))
    launches = [report.launch for report in reports]
    is_known = all(launch and not launch.has_guessed_trips for launch in launches)
    if is_known and (is_one_problem or _solve_one_problem(models)):
        if is_one_problem and all(model.is_small for model in models):
            return Costs(SMALL_LAUNCH, list(map(_cycles_at_any_size, models)))
        return Costs(LAUNCH, [model.cycles() for model in models])
    return _hot_loop_costs([LaunchModel(model.work, None, model.is_streaming) for model in models])


def _cycles_at_any_size(model: LaunchModel) -> float:
    """Return the geometric mean of a launch's cycles, and of its share of a full chip's.

    A launch that leaves most of the chip idle may be a test that stands for larger ones.
    """
    return sqrt(model.cycles() * model.cycles_on_full_chip())


def _without_build(model: LaunchModel) -> LaunchModel:
    """Return the model that estimates alone give, which is fair to a kernel that has no build."""
    waves = model.work.registers.waves_per_eu
    facts = KernelFacts(is_streaming=model.is_streaming, waves_per_eu=waves, launch=model.launch)
    return KernelChecks(model.work.kernel, facts).model


def _solve_one_problem(models: Sequence[LaunchModel]) -> bool:
    """Return whether the launches have the same arguments, and grids that suit their tiles."""
    first, *others = models
    for other in others:
        ours, theirs = first.launch, other.launch
        assert ours and theirs
        if (ours.args, ours.array_bytes) != (theirs.args, theirs.array_bytes):
            return False
        if ours.grid == theirs.grid and _amounts(first) != _amounts(other):
            return False
    return True


def _amounts(model: LaunchModel) -> list[int]:
    return [round(amount(model.total_work)) for amount in _AMOUNTS.values()]


def _hot_loop_costs(models: Sequence[LaunchModel]) -> Costs:
    """Divide each hot loop's cycles by its work, in the first unit that all of them have."""
    works = [model.iterations[model.hot_loop].work for model in models]
    cycles = [model.times[model.hot_loop].cycles for model in models]
    for unit, amount in _AMOUNTS.items():
        if all(map(amount, works)):
            return Costs(unit, [taken / amount(work) for taken, work in zip(cycles, works)])
    return Costs("iteration", cycles)
