"""The tuner, which chooses a kernel's LDS layouts and WMMA ctaLayouts in five steps.

1. Group the values that must share a layout into classes (`search_space`, which uses
   `encoding_classes`, `buffer_classes` and `dot_classes`).
2. List each class's candidate layouts (`candidates`, which uses `arrangements` and `legality`).
3. Search for trials (`search`). A trial is one candidate for each class, priced by a fast model
   (`trials`). One search has the loose rules of `--fewest-cycles`. Three more allow no regression,
   the trade-offs that keep occupancy, and all trade-offs. Every trial is kept.
4. Rank all the trials, mainly by the kernel's LDS cycles (`search.Rank`). Take the best without
   regressions, unless a trade-off gives the hot loop a score clearly better (`choose`).
5. Analyse, build and prove that trial. If it fails, take the next (`choose`, `regressions`).

`waits` then raises the counts of the waits, and `describe` turns the result into a `Tuning`.
"""

from __future__ import annotations

from collections.abc import Callable

from xdsl.dialects.builtin import ModuleOp

from gfxlds.advice.tuning.buffer_classes import BufferClass
from gfxlds.advice.tuning.choose import Checker, choose, shortlists
from gfxlds.advice.tuning.describe import describe
from gfxlds.advice.tuning.names import variable_of
from gfxlds.advice.tuning.records import Request, Tuning
from gfxlds.advice.tuning.regressions import (
    NO_REGRESSION,
    SAME_OCCUPANCY,
    TRADE_OFFS,
    Baseline,
    faults,
)
from gfxlds.advice.tuning.search import Policy, Search, SearchOutcome
from gfxlds.advice.tuning.search_space import Choice, SearchSpace
from gfxlds.advice.tuning.trials import KernelEvaluator, Trial
from gfxlds.advice.tuning.versions import Version, report_of, rewrite
from gfxlds.advice.tuning.waits import finish
from gfxlds.analysis.performance.occupancy import lds_room, vgpr_budget
from gfxlds.dialects.common import error_at, position_of
from gfxlds.dialects.syntax import print_module
from gfxlds.report.build import Report
from gfxlds.support.codes import Property, codes_with
from gfxlds.support.structs import replace

__all__ = ["Request", "Tuning", "tune_module"]

Progress = Callable[[int, int], None]
"""A function that is told how much of the work is done, and the total."""


def tune_module(module: ModuleOp, request: Request, progress: Progress | None = None) -> Tuning:
    """Find better layouts for a kernel, and return them with the rewritten TTGIR.

    The layouts in `module` are not changed, but the analysis passes add their attributes to it.
    """

    def show(percent: float) -> None:
        if progress:
            progress(int(percent), 100)

    show(0)
    ttgir = print_module(rewrite(module)[0])
    report = report_of(module, facts=request.facts)
    space = SearchSpace(report.analysed.kernel)  # 1. Group the values.
    evaluator = KernelEvaluator(space, _faults_by_class(space, report))  # 2. List candidates.
    checker = _checker(evaluator, ttgir, report, request)
    outcome = _search(evaluator, checker, request, show)  # 3. Price trials.
    lists = shortlists(evaluator, checker.policy)  # 4. Rank them.
    tuned = choose(lists, checker)  # 5. Take the best that passes.
    show(90)
    tuning = describe(finish(tuned, checker, request), evaluator, checker, outcome, request)
    show(100)
    return tuning


def _search(
    evaluator: KernelEvaluator,
    checker: Checker,
    request: Request,
    show: Callable[[float], None],
) -> SearchOutcome:
    """Run one search for each set of allowed regressions, caching trials in `evaluator`.

    The most permissive search runs first. The stricter ones need the original kernel's register
    count to judge regressions, so Triton compiles that kernel in between, unless the first search
    found nothing to change.
    """
    unlimited = Search(evaluator, checker.policy)
    fastest = unlimited.run(lambda share: show(40 * share))

    def likely_best() -> Trial:
        if request.fewest_cycles:
            return fastest
        return Search(evaluator, checker.policy.allowing(NO_REGRESSION)).run()

    if isinstance(request.build, str):
        not_built = request.build
    elif not fastest.changes:
        not_built = "nothing changes"
    else:
        not_built = checker.build_original(request.build, likely_best)
    show(60)

    policy, baseline = checker.policy, checker.policy.baseline
    if request.keep_occupancy and baseline.workgroups:
        limit_bytes = min(policy.limit_bytes, lds_room(baseline.workgroups, baseline.target))
        policy = checker.policy = replace(policy, limit_bytes=limit_bytes)
    if request.fewest_cycles:
        policies = [policy]
    else:
        policies = map(policy.allowing, (NO_REGRESSION, SAME_OCCUPANCY, TRADE_OFFS))
    searches = [Search(evaluator, policy) for policy in policies]
    for search in searches:
        search.run()
    show(75)
    is_cut_short = any(search.is_cut_short for search in (unlimited, *searches))
    return SearchOutcome(fastest, is_cut_short, not_built)


def _checker(evaluator: KernelEvaluator, ttgir: str, report: Report, request: Request) -> Checker:
    """Return a checker that compares trials with the input, whose text and report are given."""
    space, trial = evaluator.space, evaluator.original
    kernel, target = space.kernel, space.target
    most_vgprs = vgpr_budget(kernel.warps, target, report.registers.waves_per_eu)
    policy = Policy(
        Baseline(
            trial,
            report.analysed.model(report),
            report.registers,
            kernel.warps,
            target,
            most_vgprs,
        ),
        target.lds_bytes if request.max_lds is None else min(request.max_lds, target.lds_bytes),
        _choices(space, request),
        # A barrier inside a stage would put the halves of a warp pipeline out of step.
        keeps_scratch=any("pipeline" in row.causes for row in report.barriers),
    )
    original = Version(trial, ttgir, report, {op: op for op in space.ops})
    return Checker(original, policy, request)


def _choices(space: SearchSpace, request: Request) -> list[Choice]:
    """Return the groups of buffers and dots whose layouts the request allows to change.

    Raises InputError if `request.only` names a buffer or dot that the kernel lacks.
    """
    names: dict[Choice, set[str]] = {}
    for buffers in space.buffer_classes:
        names[buffers] = {variable_of(alloc, "buffer") for alloc in buffers.allocs}
    for dots in space.dot_classes:
        names[dots] = {variable_of(dots.dot_ops[0], "dot")}
    known = sorted(set[str]().union(*names.values()))
    for name in request.only:
        if name not in known:
            fix = f"choose among {', '.join(known)}" if known else None
            message = f"the kernel has no buffer or dot named {name!r}"
            raise error_at(space.kernel.module, message, "bad-argument", fix)
    kept = [b for b in space.buffer_classes if request.keep_arguments and b.has_host_descriptor]
    wanted = set(request.only or known)
    return [choice for choice in names if names[choice] & wanted and choice not in kept]


def _faults_by_class(space: SearchSpace, report: Report) -> dict[BufferClass, int]:
    """Count the errors and miscompilations reported on the ops of each group of buffers.

    Those that the search recomputes for every layout, such as an LDS overflow, are left out.
    """
    priced = codes_with(Property.PRICED)
    fault_lines = [fault.line for fault in faults(report.diagnostics) if fault.code not in priced]
    counts: dict[BufferClass, int] = {}
    for buffers in space.buffer_classes:
        lines = {position_of(op).line for op in buffers.tied.ops}
        counts[buffers] = sum(line in lines for line in fault_lines)
    return counts
