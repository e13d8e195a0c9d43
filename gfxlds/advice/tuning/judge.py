"""Whether a trial holds: it gains something, and does no harm but those that are tolerated."""

from __future__ import annotations

from collections.abc import Collection

from gfxlds.advice.tuning.baseline import Baseline
from gfxlds.advice.tuning.finalists import Finalists, Result
from gfxlds.advice.tuning.harms import Harm, Kind, faults, harms
from gfxlds.advice.tuning.trials import Trial
from gfxlds.analysis.findings.checks import Given


class Judge:
    def __init__(
        self,
        finalists: Finalists,
        original: Result,
        baseline: Baseline,
        limit_bytes: int,
        takes_ties: bool,
    ) -> None:
        """With `takes_ties`, as many cycles will do: the search has then gained something else."""
        self.original, self._finalists, self._baseline = original, finalists, baseline
        self._limit_bytes, self._takes_ties = limit_bytes, takes_ties
        self._seen: dict[Trial, Result] = {}
        """Every finalist, as far as it was checked."""

    def harms_of(self, result: Result) -> list[Harm]:
        return [] if result is self.original else harms(self.original, result, self._baseline)

    def kinds_of(self, trial: Trial) -> frozenset[Kind]:
        """The harms that a finalist has been seen to do."""
        found = self.harms_of(self._seen[trial]) if trial in self._seen else ()
        return frozenset(each.kind for each in found)

    def checked(self, trial: Trial, tolerated: Collection[Kind] = ()) -> Result | None:
        """The cheap checks come first. Where a build will tell, no estimate of registers counts."""
        if not (result := self._finalist(trial)):
            return None
        if self._baseline.will_build and result.report.registers.source == "estimate":
            has_room = self._baseline.lds_allows(trial) or "workgroup" in tolerated
            if not has_room or self.kinds_of(trial) - {*tolerated, "spill", "workgroup"}:
                return None
            self._seen[trial] = self._finalists.built(result)
        if self.kinds_of(trial) - {*tolerated} or not self._gains(result := self._seen[trial]):
            return None
        failed = result.failed_proofs
        return result if not failed or failed <= self.original.failed_proofs else None

    def harmless_on_paper(self, trial: Trial) -> Result | None:
        """By its report alone, with no build and no proof."""
        result = self._analysed(trial)
        return result if result and self._gains(result) and not self.harms_of(result) else None

    def passed_over(self, tuned: Result, fewest: Trial) -> list[Result]:
        """The finalists that have fewer cycles but do harm: the fastest for each set of harms."""
        self._finalist(fewest)
        found: dict[frozenset[Kind], Result] = {}
        for each in sorted(self._seen.values(), key=lambda each: each.report.weighted_cycles):
            is_faster = each.report.weighted_cycles < tuned.report.weighted_cycles
            if is_faster and (kinds := self.kinds_of(each.trial)):
                found.setdefault(kinds, each)
        return list(found.values())

    def damage(self, result: Result) -> tuple[bool, int]:
        """Whether it is over the limit, and its faults."""
        report = result.report
        return report.lds_bytes > self._limit_bytes, len(faults(report.diagnostics))

    def _finalist(self, trial: Trial) -> Result | None:
        if trial not in self._seen and (result := self._analysed(trial)):
            self._seen[trial] = result
        return self._seen.get(trial)

    def _analysed(self, trial: Trial) -> Result | None:
        if not trial.changes or trial.lds_bytes > self._limit_bytes:
            return None
        given = Given(self._baseline.estimate_of(trial), self.original.report.streaming)
        result = self._finalists.analysed(trial, given)
        return result if result and result.report.lds_bytes <= self._limit_bytes else None

    def _gains(self, result: Result) -> bool:
        before, after = self.original.report, result.report
        old, new = (each.lds_map.occupancy.workgroups_per_wgp for each in (before, after))
        return (
            after.weighted_cycles < before.weighted_cycles + self._takes_ties
            or result.score < self.original.score
            or new > old
            or self.damage(result) < self.damage(self.original)
        )
