"""From a kernel to its `Tuning`."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp

from gfxlds.advice.tuning import comparison, search
from gfxlds.advice.tuning.baseline import Baseline
from gfxlds.advice.tuning.buffer_classes import BufferClass
from gfxlds.advice.tuning.decision import Decision
from gfxlds.advice.tuning.editing.launch import Launch
from gfxlds.advice.tuning.editing.plan import EditPlan
from gfxlds.advice.tuning.editing.program import Program
from gfxlds.advice.tuning.editing.refusal import CannotPatch
from gfxlds.advice.tuning.finalists import Build, Finalists, Result, report_of, report_of_text
from gfxlds.advice.tuning.harms import faults
from gfxlds.advice.tuning.judge import Judge
from gfxlds.advice.tuning.names import variable_of
from gfxlds.advice.tuning.obstacles import nothing_to_gain, obstacles
from gfxlds.advice.tuning.paste import paste
from gfxlds.advice.tuning.records import Alternative, TuningData
from gfxlds.advice.tuning.rewrite import rewrite
from gfxlds.advice.tuning.rules import Choice, Rules
from gfxlds.advice.tuning.search_space import SearchSpace
from gfxlds.advice.tuning.text import tuning_page
from gfxlds.advice.tuning.trials import KernelEvaluator, Trial
from gfxlds.analysis.findings.checks import Given, KernelChecks
from gfxlds.analysis.performance.occupancy import lds_room, vgpr_budget
from gfxlds.dialects.common import error_at, position_of
from gfxlds.dialects.syntax import print_module
from gfxlds.report.build import Report
from gfxlds.support.codes import RACES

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
    launch: Launch = field(default_factory=Launch)


def tune_module(module: ModuleOp, request: Request, progress: Progress | None = None) -> Tuning:
    """The module gets the attributes of allocation and selection, but keeps its layouts."""
    show = progress or (lambda done, total: None)
    show(0, _STEPS)
    with ThreadPoolExecutor(_BUILDS_AT_ONCE) as pool:
        tuning = _Tuner(module, request, pool).run(show)
    show(_STEPS, _STEPS)
    return tuning


class _Tuner:
    def __init__(self, module: ModuleOp, request: Request, pool: Executor) -> None:
        text, before = print_module(rewrite(module)[0]), report_of(module, given=request.given)
        space = SearchSpace(kernel := before.analysed.kernel)
        self._request, self._space, target = request, space, space.target
        self._program = Program(kernel.module, space.ops if space.is_gluon else ())
        errors = {buffers: _errors_of(buffers, before) for buffers in space.buffer_classes}
        self._evaluator = KernelEvaluator(space, errors)
        trial, build = self._evaluator.original, request.build
        self._original = Result(trial, text, before, {op: op for op in space.ops})
        self._finalists = Finalists(space, None if isinstance(build, str) else build, pool)
        bounds = KernelChecks(kernel, request.given).bounds
        most_vgprs = vgpr_budget(kernel.warps, target, before.registers.waves_per_eu)
        self._rules = Rules(
            Baseline(trial, bounds, before.registers, kernel.warps, target, most_vgprs),
            min(target.lds_bytes, target.lds_bytes if request.max_lds is None else request.max_lds),
            _choices(space, request),
            # A barrier inside a stage would put the halves of a warp pipeline out of step.
            keeps_scratch=any("pipeline" in row.causes for row in before.barriers),
        )

    def run(self, show: Progress) -> Tuning:
        request, evaluator = self._request, self._evaluator
        first = search.Search(evaluator, self._rules, search.BUDGET)
        fewest = first.run(lambda share: show(int(share * 40), _STEPS))
        not_built = self._build_original(fewest)
        show(60, _STEPS)
        baseline, limit_bytes = self._rules.baseline, self._rules.limit_bytes
        if request.keep_occupancy and baseline.workgroups:
            limit_bytes = min(limit_bytes, lds_room(baseline.workgroups, baseline.target))
        self._rules = replace(self._rules, limit_bytes=limit_bytes)
        judge = Judge(self._finalists, self._original, baseline, limit_bytes, request.fewest_cycles)
        decision = Decision(evaluator, judge, self._rules, request.keep_occupancy)
        if request.fewest_cycles:
            tuned = decision.fewest_cycles()
        else:
            tuned = decision.harmless(fewest, lambda share: show(60 + int(share * 15), _STEPS))
        show(90, _STEPS)
        independent = tuple(self._alternative(each, judge) for each in decision.alone(tuned))
        return replace(
            self._described(tuned, fewest, judge),
            independent=independent,
            not_built=not_built,
            budget_exhausted=first.is_cut_short or decision.is_cut_short,
        )

    def _build_original(self, fewest: Trial) -> str | None:
        """Or say why not. The likeliest winner is built beside it."""
        if isinstance(self._request.build, str):
            return self._request.build
        if not fewest.changes:
            return "nothing changes"
        self._finalists.start_build(self._original.trial)
        if not self._request.fewest_cycles:
            fewest = search.Search(self._evaluator, self._rules.free(), search.BUDGET // 2).run()
        self._finalists.start_build(fewest)
        if (built := self._finalists.built(self._original)).build_error:
            return built.build_error
        baseline = replace(self._rules.baseline, registers=built.report.registers, will_build=True)
        self._original, self._rules = built, replace(self._rules, baseline=baseline)
        return None

    def _described(self, tuned: Result, fewest: Trial, judge: Judge) -> Tuning:
        space, original, limit_bytes = self._space, self._original, self._rules.limit_bytes
        passed_over, after = judge.passed_over(tuned, fewest), tuned.report
        plan = EditPlan(space, tuned.trial, self._program)
        left = obstacles(space, tuned, self._limit_in_words(), passed_over, self._rules.choices)
        if tuned is original:
            left = left or ([] if passed_over else [nothing_to_gain(space, original)])
            given = replace(self._request.given, registers=after.registers)
            after = report_of_text(original.ttgir, given)
        least_bytes = min(fewest.lds_bytes, original.report.lds_bytes)
        tuning = Tuning(
            ttgir=tuned.ttgir,
            gluon=paste(space, tuned.trial, plan),
            changes=tuple(comparison.changes(tuned.trial, plan)),
            figures_before=comparison.figures(original),
            figures_after=comparison.figures(tuned),
            accesses=tuple(comparison.compared_accesses(original, tuned)),
            costs=tuple(comparison.costs(original, tuned, judge.harms_of(tuned))),
            obstacles=tuple(left),
            unmet=tuple(_unmet(after, least_bytes, limit_bytes)),
            candidates=self._evaluator.trials,
            budget_exhausted=False,
            passed_over=tuple(self._alternative(each, judge) for each in passed_over),
            races=tuple(found for found in original.report.diagnostics if found.code in RACES),
            fewest_cycles=self._request.fewest_cycles,
            before=original.report,
            after=after,
        )
        return self._with_patch(tuning, plan)

    def _with_patch(self, tuning: Tuning, plan: EditPlan) -> Tuning:
        if not tuning.changed:
            return replace(tuning, patch="")
        try:
            patch = plan.patch(self._request.launch)
            text = patch.diff().decode(errors="surrogateescape")
        except CannotPatch as refusal:
            return replace(tuning, not_patched=refusal.reason, not_patched_fix=refusal.fix)
        folder = None if patch.folder == Path.cwd() else str(patch.folder)
        return replace(tuning, patch=text, patch_folder=folder)

    def _limit_in_words(self) -> str:
        """Return the limit on LDS, with whose it is."""
        size = f"{self._rules.limit_bytes:,} bytes"
        if self._rules.limit_bytes == self._space.target.lds_bytes:
            return f"the chip's {size}"
        if self._rules.limit_bytes == self._request.max_lds:
            return size
        return f"the {size} that keep the occupancy"

    def _alternative(self, result: Result, judge: Judge) -> Alternative:
        plan = EditPlan(self._space, result.trial, self._program)
        price = [harm.sentence for harm in judge.harms_of(result)]
        if self._request.keep_occupancy and any(
            harm.kind == "workgroup" for harm in judge.harms_of(result)
        ):
            price.append("--keep-occupancy forbids losing a workgroup.")
        return Alternative(
            changes=tuple(comparison.changes(result.trial, plan)),
            figures=comparison.figures(result),
            price=tuple(price),
        )


def _choices(space: SearchSpace, request: Request) -> list[Choice]:
    only = request.only
    names: dict[Choice, set[str]] = {
        **{g: {variable_of(op, "buffer") for op in g.allocs} for g in space.buffer_classes},
        **{dots: {variable_of(dots.dot_ops[0], "dot")} for dots in space.dot_classes},
    }
    known = sorted(name for each in names.values() for name in each)
    for name in (each for each in only if each not in known):
        fix = f"choose among {', '.join(dict.fromkeys(known))}" if known else None
        message = f"the kernel has no buffer or dot named {name!r}"
        raise error_at(space.kernel.module, message, "bad-argument", fix)
    kept = [g for g in space.buffer_classes if request.keep_arguments and g.has_host_descriptor]
    named = (choice for choice, own in names.items() if not only or own.intersection(only))
    return [each for each in named if each not in kept]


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
