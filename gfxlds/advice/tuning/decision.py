"""Which searches to run, and which of their results to advise."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from itertools import islice

from gfxlds.advice.tuning import search
from gfxlds.advice.tuning.buffer_classes import BufferClass
from gfxlds.advice.tuning.finalists import Finalists, Result
from gfxlds.advice.tuning.harms import COSTLY, Harm, Kind, faults, harms
from gfxlds.advice.tuning.rules import Choice, Rules
from gfxlds.advice.tuning.trials import KernelEvaluator, Trial
from gfxlds.analysis.bounds import BARRIER_CYCLES
from gfxlds.analysis.checks import Given

WORTH_A_COST = 1.5
"""How many times better than the best free result's a score must be, to buy a costly harm."""
_MOST_FINALISTS = 8
"""For one set of rules. The first nearly always holds."""
_MOST_ALONE = 4
_SLOWER = COSTLY | frozenset[Kind]({"spill", "score"})


class Decision:
    def __init__(
        self,
        evaluator: KernelEvaluator,
        finalists: Finalists,
        original: Result,
        loosest: Rules,
        keep_occupancy: bool,
    ) -> None:
        self._evaluator, self._finalists, self._original = evaluator, finalists, original
        self._loosest, self._baseline, self._keep_occupancy = (
            loosest,
            loosest.baseline,
            keep_occupancy,
        )
        self._free = replace(
            loosest,
            least_workgroups=self._baseline.workgroups,
            keeps_score=True,
            keeps_barriers=True,
            keeps_rows=True,
        )
        self._budget, self.is_cut_short = 2 * search.BUDGET, False
        self._by_cycles_alone = False
        self._seen: dict[Trial, Result] = {}
        """Every finalist, as far as it was checked."""

    def harms_of(self, result: Result) -> list[Harm]:
        return [] if result is self._original else harms(self._original, result, self._baseline)

    def harmless(self, fewest: Trial, report: Callable[[float], None]) -> Result:
        """The best free result, unless a costly one scores much better or mends the kernel."""
        free = self._first_to_hold(self._free, (), report)
        if self._is_broken(free):
            return self._mended(free)
        # The rules go by estimates, and a build may show that they were too careful.
        if fewest.speed.cycles < free.trial.speed.cycles:
            free = self._checked(fewest, ()) or free
        return self._bought(free, fewest) or free

    def fewest_cycles(self) -> Result:
        """Of two that tie, the one with fewer TDM instructions, or less LDS."""
        tolerated, self._by_cycles_alone = self._allowed(_SLOWER), True
        found = self._first_to_hold(self._loosest, tolerated)
        return self._mended(found) if self._is_broken(found) else found

    def alone(self, tuned: Result) -> Iterator[Result]:
        """What each of its changes gains without the others, if that is free. None is built."""
        changed: list[Choice] = [each.retyping.buffers for each in tuned.trial.changed]
        changed += [each.dots for each in tuned.trial.tensors.changed]
        unbuilt = replace(self._free, baseline=replace(self._baseline, will_build=False))
        trials = [self._best(replace(unbuilt, choices=[c])) for c in changed if len(changed) > 1]
        for trial in sorted(trials, key=unbuilt.rank)[:_MOST_ALONE]:
            result = self._analysed(trial)
            if result and self._gains(result) and not self.harms_of(result):
                yield result

    def passed_over(self, tuned: Result, fewest: Trial) -> list[Result]:
        """The finalists that have fewer cycles but do harm: the fastest for each set of harms."""
        if fewest not in self._seen and (result := self._analysed(fewest)):
            self._seen[fewest] = result
        found: dict[frozenset[Kind], Result] = {}
        for each in sorted(self._seen.values(), key=lambda each: each.report.weighted_cycles):
            kinds = frozenset[Kind](harm.kind for harm in self.harms_of(each))
            if kinds and each.report.weighted_cycles < tuned.report.weighted_cycles:
                found.setdefault(kinds, each)
        return list(found.values())

    def _mended(self, best: Result) -> Result:
        """A kernel that does not fit or is wrong has no speed to lose."""
        for rules, tolerated in (
            (self._open, COSTLY),
            (self._loosest, _SLOWER | frozenset[Kind]({"cycles"})),
        ):
            found = self._first_to_hold(rules, self._allowed(tolerated))
            if self._damage(found) < self._damage(best):
                best = found
            if not self._is_broken(best):
                break
        return best

    def _bought(self, free: Result, fewest: Trial) -> Result | None:
        """A result with costly harms that earns them, and has none that it does not need."""
        baseline, most = self._baseline, _score(free) / WORTH_A_COST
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
        found = self._first_to_hold(rules, self._allowed(COSTLY))
        return found if found is not self._original and _score(found) <= most else None

    @property
    def _open(self) -> Rules:
        return replace(self._loosest, keeps_score=True)

    def _allowed(self, kinds: frozenset[Kind]) -> frozenset[Kind]:
        return kinds - frozenset[Kind]({"workgroup"}) if self._keep_occupancy else kinds

    def _first_to_hold(
        self,
        rules: Rules,
        tolerated: Collection[Kind],
        report: Callable[[float], None] = lambda share: None,
    ) -> Result:
        tried = {self._original.trial}
        fresh = (t for t in self._retreat(rules, report) if t not in tried and not tried.add(t))
        held = (self._checked(trial, tolerated) for trial in islice(fresh, _MOST_FINALISTS))
        return next(filter(None, held), self._original)

    def _retreat(self, rules: Rules, report: Callable[[float], None]) -> Iterator[Trial]:
        """The best trial, then ever more careful ones, for as long as the caller finds fault."""
        yield (trial := self._best(rules, report))
        if not trial.changes:
            return
        if trial in self._seen and any(h.kind == "queue" for h in self.harms_of(self._seen[trial])):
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
        one = search.Search(self._evaluator, rules, min(self._budget, search.BUDGET))
        trial = one.run(report)
        self._budget = max(self._budget - one.spent, search.BUDGET // 20)
        self.is_cut_short |= one.is_cut_short
        return trial

    def _analysed(self, trial: Trial) -> Result | None:
        if not trial.changes or trial.lds_bytes > self._loosest.limit_bytes:
            return None
        given = Given(self._baseline.estimate_of(trial), self._original.report.streaming)
        return self._finalists.analysed(trial, given)

    def _checked(self, trial: Trial, tolerated: Collection[Kind]) -> Result | None:
        """The cheap checks come first. Where a build will tell, no estimate of registers counts."""
        result = self._seen.get(trial) or self._analysed(trial)
        if not result or result.report.lds_bytes > self._loosest.limit_bytes:
            return None
        self._seen[trial], left = (
            result,
            {each.kind for each in self.harms_of(result)} - {*tolerated},
        )
        if self._baseline.will_build and result.report.registers.source == "estimate":
            fits = self._baseline.lds_allows(trial) or "workgroup" in tolerated
            if not fits or left - {"spill", "workgroup"} or not self._gains(result):
                return None
            self._finalists.start_build(trial)
            _ = result.failed_proofs  # while it builds
            self._seen[trial] = built = self._finalists.built(result)
            left = {each.kind for each in self.harms_of(built)} - {*tolerated}
        if left or not self._gains(self._seen[trial]):
            return None
        failed = result.failed_proofs
        return self._seen[trial] if not failed or failed <= self._original.failed_proofs else None

    def _gains(self, result: Result) -> bool:
        before, after = self._original.report, result.report
        old, new = (each.lds_map.occupancy.workgroups_per_wgp for each in (before, after))
        return (
            after.weighted_cycles < before.weighted_cycles
            or _score(result) < _score(self._original)
            or new > old
            or (self._by_cycles_alone and after.weighted_cycles == before.weighted_cycles)
            or self._damage(result) < self._damage(self._original)
        )

    def _damage(self, result: Result) -> tuple[bool, int]:
        report = result.report
        return report.lds_bytes > self._loosest.limit_bytes, len(faults(report.diagnostics))

    def _is_broken(self, result: Result) -> bool:
        return any(self._damage(result))


def _score(result: Result) -> int:
    return result.report.hot_loop.score if result.report.hot_loop else 0
