"""Which searches to run, and which of their results to advise."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from gfxlds.advice.tuning import search
from gfxlds.advice.tuning.buffer_classes import BufferClass
from gfxlds.advice.tuning.finalists import Result
from gfxlds.advice.tuning.harms import COSTLY, Kind
from gfxlds.advice.tuning.judge import Judge
from gfxlds.advice.tuning.rules import Choice, Rules
from gfxlds.advice.tuning.trials import KernelEvaluator, Trial
from gfxlds.analysis.performance.bounds import BARRIER_CYCLES

WORTH_A_COST = 1.5
"""How many times better than the best free result's a score must be, to buy a costly harm."""
_MOST_FINALISTS = 8
"""For one set of rules. The first nearly always holds."""
_MOST_ALONE = 4
_SLOWER = COSTLY | frozenset[Kind]({"spill", "score"})


class Decision:
    def __init__(
        self, evaluator: KernelEvaluator, judge: Judge, loosest: Rules, keep_occupancy: bool
    ) -> None:
        self._evaluator, self._judge, self._loosest = evaluator, judge, loosest
        self._open = replace(loosest, keeps_score=True, wants_gain=True)
        self._forbidden = frozenset[Kind]({"workgroup"} if keep_occupancy else ())
        self._budget, self.is_cut_short = 2 * search.BUDGET, False

    def harmless(self, fewest: Trial, report: Callable[[float], None]) -> Result:
        """The best free result, unless a costly one scores much better or mends the kernel."""
        free = self._first_to_hold(self._loosest.free(), frozenset(), report)
        if self._is_broken(free):
            return self._mended(free)
        # The rules go by estimates, and a build may show that they were too careful.
        if fewest.speed.cycles < free.trial.speed.cycles:
            free = self._judge.checked(self._best(replace(self._loosest, wants_gain=True))) or free
        return self._bought(free, fewest) or free

    def fewest_cycles(self) -> Result:
        found = self._first_to_hold(self._loosest, _SLOWER)
        return self._mended(found) if self._is_broken(found) else found

    def alone(self, tuned: Result) -> Iterator[Result]:
        """What each of its changes gains without the others, if that is free. None is built."""
        changed: list[Choice] = [each.retyping.buffers for each in tuned.trial.changed]
        changed += [each.dots for each in tuned.trial.tensors.changed]
        free = self._loosest.free()
        unbuilt = replace(free, baseline=replace(free.baseline, will_build=False))
        trials = [self._best(replace(unbuilt, choices=[c])) for c in changed if len(changed) > 1]
        best = sorted(trials, key=unbuilt.rank)[:_MOST_ALONE]
        return filter(None, map(self._judge.harmless_on_paper, best))

    def _mended(self, best: Result) -> Result:
        """A kernel that does not fit or is wrong has no speed to lose."""
        for rules, tolerated in (
            (self._open, COSTLY),
            (self._loosest, _SLOWER | frozenset[Kind]({"cycles"})),
        ):
            found = self._first_to_hold(rules, tolerated)
            if self._judge.damage(found) < self._judge.damage(best):
                best = found
            if not self._is_broken(best):
                break
        return best

    def _bought(self, free: Result, fewest: Trial) -> Result | None:
        """A result with costly harms that earns them, and has none that it does not need."""
        baseline, most = self._loosest.baseline, free.score / WORTH_A_COST
        if baseline.hot_loop is None and any(baseline.bounds):
            return None  # a gain that comes once, at the cost of loops that use no LDS
        at_best, now = (baseline.bound_of(t, baseline.hot_loop) for t in (fewest, free.trial))
        if at_best.bound_cycles + BARRIER_CYCLES * min(at_best.barriers, now.barriers) > most:
            return None

        def score_under(rules: Rules) -> int:
            return baseline.bound_of(self._best(rules), baseline.hot_loop).score

        rules = self._open
        least = score_under(rules)
        fewer = range(baseline.workgroups_of(self._best(rules)) + 1, baseline.workgroups + 1)
        for tighter in (
            *({"least_workgroups": count} for count in fewer),
            {"keeps_barriers": True},
            {"keeps_rows": True},
        ):
            if least <= most and (score := score_under(replace(rules, **tighter))) <= least:
                rules, least = replace(rules, **tighter), score
        if least > most:
            return None
        found = self._first_to_hold(rules, COSTLY)
        return found if found is not self._judge.original and found.score <= most else None

    def _first_to_hold(
        self,
        rules: Rules,
        tolerated: frozenset[Kind],
        report: Callable[[float], None] = lambda share: None,
    ) -> Result:
        tried: set[Trial] = set()
        for trial in self._retreat(rules, report):
            if trial not in tried and (
                result := self._judge.checked(trial, tolerated - self._forbidden)
            ):
                return result
            tried.add(trial)
            if len(tried) == _MOST_FINALISTS:
                break
        return self._judge.original

    def _retreat(self, rules: Rules, report: Callable[[float], None]) -> Iterator[Trial]:
        """The best trial, then ever more careful ones, for as long as the caller finds fault."""
        yield (trial := self._best(rules, report))
        if not trial.changes:
            return
        if "queue" in self._judge.kinds_of(trial):
            yield self._best(rules := replace(rules, keeps_copies=True))
        yield self._best(rules := replace(rules, keeps_scratch=True))
        yield (trial := self._best(careful := replace(rules, keeps_vgprs=True)))
        yield self._best(replace(careful, banned=[trial.tensors]))
        buffers = [each for each in rules.choices if isinstance(each, BufferClass)]
        yield self._best(rules := replace(rules, choices=buffers))
        yield self._best(rules := replace(rules, keeps_vgprs=True))
        yield (trial := self._best(rules := replace(rules, keeps_partitions=True)))
        each_alone = (replace(rules, choices=[each.retyping.buffers]) for each in trial.changed)
        yield from sorted(map(self._best, each_alone), key=rules.rank)

    def _best(self, rules: Rules, report: Callable[[float], None] = lambda share: None) -> Trial:
        trial = self._searched(rules, report)
        return self._without_idle_changes(trial, rules) if rules.wants_gain else trial

    def _without_idle_changes(self, trial: Trial, rules: Rules) -> Trial:
        """Undo each change that the result is as good without.

        The search ranks by the mean over a ring's slots. A change can lower that by luck, as when
        one slot comes to straddle two partitions, and leave every loop's figures as they were.
        """
        for dots in [tiling.dots for tiling in trial.tensors.changed]:
            fewer = replace(
                rules, choices=[choice for choice in rules.choices if choice is not dots]
            )
            if rules.is_as_good(simpler := self._searched(fewer), trial):
                trial, rules = simpler, fewer
        for buffers in [candidate.retyping.buffers for candidate in trial.changed]:
            kept = {**trial.candidates, buffers: self._evaluator.kept(trial.tensors)[buffers]}
            if rules.is_as_good(simpler := self._evaluator.trial(trial.tensors, kept), trial):
                trial = simpler
        return trial

    def _searched(
        self, rules: Rules, report: Callable[[float], None] = lambda share: None
    ) -> Trial:
        one = search.Search(self._evaluator, rules, min(self._budget, search.BUDGET))
        trial = one.run(report)
        self._budget = max(self._budget - one.spent, search.BUDGET // 20)
        self.is_cut_short |= one.is_cut_short
        return trial

    def _is_broken(self, result: Result) -> bool:
        return any(self._judge.damage(result))
