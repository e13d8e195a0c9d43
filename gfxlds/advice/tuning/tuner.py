"""From a kernel to its `Tuning`."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, replace

from xdsl.dialects.builtin import ModuleOp

from gfxlds.advice.tuning import comparison, search
from gfxlds.advice.tuning.baseline import Baseline
from gfxlds.advice.tuning.buffer_classes import BufferClass
from gfxlds.advice.tuning.decision import Decision
from gfxlds.advice.tuning.editing.plan import EditPlan
from gfxlds.advice.tuning.finalists import Build, Finalists, Result, report_of, report_of_text
from gfxlds.advice.tuning.harms import faults
from gfxlds.advice.tuning.names import variable_of
from gfxlds.advice.tuning.obstacles import nothing_to_gain, obstacles
from gfxlds.advice.tuning.paste import paste
from gfxlds.advice.tuning.records import Alternative, TuningData
from gfxlds.advice.tuning.rewrite import rewrite
from gfxlds.advice.tuning.rules import Choice, Rules
from gfxlds.advice.tuning.search_space import SearchSpace
from gfxlds.advice.tuning.text import tuning_page
from gfxlds.advice.tuning.trials import KernelEvaluator
from gfxlds.analysis.checks import Given, KernelChecks
from gfxlds.analysis.occupancy import lds_room
from gfxlds.dialects.common import error_at, position_of
from gfxlds.dialects.syntax import print_module
from gfxlds.report.build import Report

Progress = Callable[[int, int], None]

_STEPS = 100
_BUILDS_AT_ONCE = 2
_PRICED_BY_THE_SEARCH = frozenset({"lds-overflow", "misaligned-transposed-load"})


class Tuning(TuningData):
    """The best layouts found. `str` gives the command's text."""

    def __str__(self) -> str:
        return str(tuning_page(self))


@dataclass(frozen=True)
class Request:
    given: Given
    build: Build | str
    """Or why nothing is to be built."""
    max_lds: int | None = None
    keep_occupancy: bool = False
    fewest_cycles: bool = False
    only: Collection[str] = ()
    """The names of the buffers and dots that may change; all of them, if empty."""
    keep_arguments: bool = False


def tune_module(module: ModuleOp, request: Request, progress: Progress | None = None) -> Tuning:
    """The module gets the attributes of allocation and selection, but keeps its layouts."""
    pool = ThreadPoolExecutor(_BUILDS_AT_ONCE)
    try:
        return _tune(module, request, pool, progress or (lambda done, total: None))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _tune(module: ModuleOp, request: Request, pool: Executor, show: Progress) -> Tuning:
    show(0, _STEPS)
    text, before = print_module(rewrite(module)[0]), report_of(module, given=request.given)
    space = SearchSpace(kernel := before.analysed.kernel)
    evaluator = KernelEvaluator(space, {g: _errors_of(g, before) for g in space.buffer_classes})
    original = Result(evaluator.original, text, before, {op: op for op in space.ops})
    build, not_built = (
        (None, request.build) if isinstance(request.build, str) else (request.build, None)
    )
    finalists, choices = Finalists(space, build, pool), _choices(space, request.only)
    if request.keep_arguments:
        choices = [c for c in choices if not (isinstance(c, BufferClass) and c.has_host_descriptor)]
    finalists.start_build(original.trial)

    # This search needs no registers, so it runs while Triton builds the original.
    bounds = KernelChecks(kernel, request.given).bounds
    baseline = Baseline(original.trial, bounds, before.registers, kernel.warps, space.target)
    limit_bytes = min(
        space.target.lds_bytes,
        space.target.lds_bytes if request.max_lds is None else request.max_lds,
    )
    # A barrier inside a stage would put the halves of a warp pipeline out of step.
    is_pipelined = any("pipeline" in row.causes for row in before.barriers)
    loosest = Rules(baseline, limit_bytes, choices, keeps_scratch=is_pipelined)
    first = search.Search(evaluator, loosest, search.BUDGET)
    fewest = first.run(lambda share: show(int(share * 50), _STEPS))
    if build and not (not_built := (built := finalists.built(original)).build_error):
        original = built
        baseline = replace(baseline, registers=original.report.registers, will_build=True)
    show(55, _STEPS)

    if request.keep_occupancy and baseline.workgroups:
        limit_bytes = min(limit_bytes, lds_room(baseline.workgroups, space.target))
    loosest = replace(loosest, baseline=baseline, limit_bytes=limit_bytes)
    decision = Decision(evaluator, finalists, original, loosest, request.keep_occupancy)
    if request.fewest_cycles:
        tuned = decision.fewest_cycles()
    else:
        tuned = decision.harmless(fewest, lambda share: show(55 + int(share * 20), _STEPS))
    show(90, _STEPS)

    def alternative(result: Result) -> Alternative:
        return Alternative(
            changes=tuple(comparison.changes(result.trial, EditPlan(space, result.trial))),
            figures=comparison.figures(result),
            price=tuple(each.sentence for each in decision.harms_of(result)),
        )

    passed_over, plan = decision.passed_over(tuned, fewest), EditPlan(space, tuned.trial)
    independent = tuple(map(alternative, decision.alone(tuned)))
    left = obstacles(space, tuned, limit_bytes, passed_over)
    if tuned is original and not left and not passed_over:
        left = [nothing_to_gain(space, original)]
    after = tuned.report
    if tuned is original:
        after = report_of_text(text, replace(request.given, registers=after.registers))
    show(_STEPS, _STEPS)
    return Tuning(
        ttgir=tuned.ttgir,
        gluon=paste(space, tuned.trial, plan),
        changes=tuple(comparison.changes(tuned.trial, plan)),
        figures_before=comparison.figures(original),
        figures_after=comparison.figures(tuned),
        accesses=tuple(comparison.compared_accesses(original, tuned)),
        costs=tuple(comparison.costs(original, tuned, decision.harms_of(tuned))),
        obstacles=tuple(left),
        unmet=tuple(_unmet(after, min(fewest.lds_bytes, before.lds_bytes), limit_bytes)),
        candidates=evaluator.trials,
        budget_exhausted=first.is_cut_short or decision.is_cut_short,
        independent=independent,
        passed_over=tuple(map(alternative, passed_over)),
        not_built=not_built,
        patch=plan.patch() if tuned.trial.changes else "",
        not_patched=plan.why_not_mechanical if tuned.trial.changes else None,
        before=original.report,
        after=after,
    )


def _choices(space: SearchSpace, only: Collection[str]) -> list[Choice]:
    names: dict[Choice, set[str]] = {
        **{g: {variable_of(op, "buffer") for op in g.allocs} for g in space.buffer_classes},
        **{dots: {variable_of(dots.dot_ops[0], "dot")} for dots in space.dot_classes},
    }
    known = sorted(name for each in names.values() for name in each)
    for name in (each for each in only if each not in known):
        fix = f"choose among {', '.join(dict.fromkeys(known))}" if known else None
        message = f"the kernel has no buffer or dot named {name!r}"
        raise error_at(space.kernel.module, message, "bad-argument", fix)
    return [choice for choice, own in names.items() if not only or own.intersection(only)]


def _errors_of(buffers: BufferClass, report: Report) -> int:
    lines = {position_of(op).line for op in buffers.tied.ops}
    found = (fault for fault in faults(report.diagnostics) if fault.line in lines)
    return sum(fault.code not in _PRICED_BY_THE_SEARCH for fault in found)


def _unmet(after: Report, least_bytes: int, limit_bytes: int) -> Iterator[str]:
    if after.lds_bytes > limit_bytes:
        yield (
            f"No layout fits the kernel into {limit_bytes:,} bytes of LDS: it takes "
            f"{after.lds_bytes:,}, and the least found is {least_bytes:,}. "
            "Use smaller blocks, or fewer ring slots (num_stages)."
        )
    for fault in faults(after.diagnostics):
        if fault.code != "lds-overflow":
            fix = f" Fix: {fault.fix}." if fault.fix else ""
            yield f"No layout mends this: {fault.message} [{fault.code}].{fix}"
