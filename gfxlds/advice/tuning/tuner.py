"""From a kernel to its `Tuning`."""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.dialects.builtin import ModuleOp

from gfxlds.advice.tuning import comparison
from gfxlds.advice.tuning.buffer_classes import BufferClass
from gfxlds.advice.tuning.finalists import Result, faults, first_to_hold, report_of, report_of_text
from gfxlds.advice.tuning.obstacles import nothing_to_gain, obstacles
from gfxlds.advice.tuning.paste import paste
from gfxlds.advice.tuning.records import TuningData
from gfxlds.advice.tuning.rewrite import rewrite
from gfxlds.advice.tuning.search import Outcome, Progress, Search
from gfxlds.advice.tuning.search_space import SearchSpace
from gfxlds.advice.tuning.text import tuning_page
from gfxlds.dialects.common import position_of
from gfxlds.dialects.syntax import print_module
from gfxlds.report.build import Report
from gfxlds.target import Target

_FINALISTS = 4
"""How many to check before the kernel is left as it was. The first nearly always holds."""
_STEPS = 100
_SEARCH_STEPS = 85
_PRICED_BY_THE_SEARCH = frozenset({"lds-overflow", "misaligned-transposed-load"})


class Tuning(TuningData):
    """The best layouts found. `str` gives the command's text."""

    def __str__(self) -> str:
        return str(tuning_page(self))


def tune_module(
    module: ModuleOp,
    max_lds: int | None = None,
    keep_occupancy: bool = False,
    progress: Progress | None = None,
) -> Tuning:
    """The module gets the attributes of allocation and selection, but keeps its layouts."""
    show = progress or (lambda done, total: None)
    show(0, _STEPS)
    text, before = print_module(rewrite(module)[0]), report_of(module)
    space = SearchSpace(before.analysed.kernel)
    target = space.target
    limit_bytes = _limit_bytes(before, max_lds, keep_occupancy, target)
    errors = {buffers: _errors_of(buffers, before) for buffers in space.buffer_classes}
    search = Search(space, errors, limit_bytes, target)
    outcome = search.run(lambda share: show(int(share * _SEARCH_STEPS), _STEPS))
    original = Result(outcome.original, text, before, {op: op for op in space.ops})
    fitting = [trial for trial in outcome.finalists if not trial.score.excess_bytes]
    tuned = first_to_hold(space, fitting[:_FINALISTS], original, limit_bytes) or original
    show(_STEPS, _STEPS)

    left = obstacles(space, tuned, limit_bytes)
    if tuned is original and not left:
        left = [nothing_to_gain(space, original)]
    return Tuning(
        ttgir=tuned.ttgir,
        gluon=paste(space, tuned.trial),
        changes=tuple(comparison.changes(tuned)),
        figures_before=comparison.figures(original),
        figures_after=comparison.figures(tuned),
        accesses=tuple(comparison.compared_accesses(original, tuned)),
        costs=tuple(comparison.costs(original, tuned)),
        obstacles=tuple(left),
        unmet=tuple(_unmet(tuned.report, outcome, limit_bytes)),
        candidates=outcome.trials,
        budget_exhausted=outcome.budget_exhausted,
        before=before,
        after=report_of_text(text) if tuned is original else tuned.report,
    )


def _limit_bytes(before: Report, max_lds: int | None, keep_occupancy: bool, target: Target) -> int:
    limits = [target.lds_bytes] if max_lds is None else [target.lds_bytes, max_lds]
    if keep_occupancy and (workgroups := before.lds_map.occupancy.workgroups_per_wgp):
        block = target.allocation_block_bytes
        limits.append(target.lds_bytes // workgroups // block * block)
    return min(limits)


def _errors_of(buffers: BufferClass, report: Report) -> int:
    lines = {position_of(op).line for op in buffers.tied.ops}
    found = (fault for fault in faults(report.diagnostics) if fault.line in lines)
    return sum(fault.code not in _PRICED_BY_THE_SEARCH for fault in found)


def _unmet(after: Report, outcome: Outcome, limit_bytes: int) -> Iterator[str]:
    if after.lds_bytes > limit_bytes:
        least = min(trial.score.lds_bytes for trial in (outcome.original, *outcome.finalists))
        yield (
            f"No layout fits the kernel into {limit_bytes:,} bytes of LDS: it takes "
            f"{after.lds_bytes:,}, and the least found is {least:,}. "
            "Use smaller blocks, or fewer ring slots (num_stages)."
        )
    for fault in faults(after.diagnostics):
        if fault.code != "lds-overflow":
            fix = f" Fix: {fault.fix}." if fault.fix else ""
            yield f"No layout mends this: {fault.message} [{fault.code}].{fix}"
