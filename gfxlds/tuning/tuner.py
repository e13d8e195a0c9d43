"""From a kernel to its `Tuning`."""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.dialects.builtin import ModuleOp

from gfxlds.dialects.common import position_of
from gfxlds.report.records import Report
from gfxlds.target import GFX1250, Target
from gfxlds.tuning import comparison
from gfxlds.tuning.groups import Group
from gfxlds.tuning.kernel import Kernel
from gfxlds.tuning.obstacles import nothing_to_gain, obstacles
from gfxlds.tuning.paste import paste
from gfxlds.tuning.records import Tuning
from gfxlds.tuning.result import Result, faults, first_to_hold, report_of, report_of_text
from gfxlds.tuning.rewrite import without_decisions
from gfxlds.tuning.search import Outcome, Progress, Search

_FINALISTS = 4
"""How many to check before the kernel is left as it was. The first nearly always holds."""
_STEPS = 100
_SEARCH_STEPS = 85
_PRICED_BY_THE_SEARCH = frozenset({"lds-overflow", "misaligned-transposed-load"})


def tune_module(
    module: ModuleOp,
    max_lds: int | None = None,
    keep_occupancy: bool = False,
    progress: Progress | None = None,
    target: Target = GFX1250,
) -> Tuning:
    """The module gets the attributes of allocation and selection, but keeps its layouts."""
    show = progress or (lambda done, total: None)
    show(0, _STEPS)
    text, before = without_decisions(module), report_of(module)
    kernel, limit_bytes = Kernel(module), _limit_bytes(before, max_lds, keep_occupancy, target)
    errors = {group: _errors_of(group, before) for group in kernel.groups}
    search = Search(kernel, errors, limit_bytes, target)
    outcome = search.run(lambda share: show(int(share * _SEARCH_STEPS), _STEPS))
    original = Result(outcome.original, text, before, {op: op for op in kernel.ops})
    fitting = [trial for trial in outcome.finalists if not trial.score.excess_bytes]
    tuned = first_to_hold(kernel, text, fitting[:_FINALISTS], original, limit_bytes) or original
    show(_STEPS, _STEPS)

    left = obstacles(kernel, tuned, limit_bytes)
    if tuned is original and not left:
        left = [nothing_to_gain(kernel, original)]
    return Tuning(
        ttgir=tuned.ttgir,
        gluon=paste(kernel, tuned.trial),
        changes=tuple(comparison.changes(tuned)),
        figures_before=comparison.figures(kernel, original),
        figures_after=comparison.figures(kernel, tuned),
        accesses=tuple(comparison.compared_accesses(original, tuned)),
        costs=tuple(comparison.costs(kernel, original, tuned)),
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


def _errors_of(group: Group, report: Report) -> int:
    lines = {position_of(op).line for op in group.web.ops}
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
