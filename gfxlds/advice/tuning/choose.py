"""Steps 4 and 5 of the tuner: sort the trials, and take the best that passes its checks.

A trial is one choice of layouts for the whole kernel, priced by a fast model. `shortlists` sorts
the trials, `choose` states the rules, and `Checker` analyses a trial in full, builds it with Triton
and verifies its lowering.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, islice
from typing import NamedTuple

from msgspec import Struct

from gfxlds.advice.tuning.candidates import FEW_VGPRS
from gfxlds.advice.tuning.records import Build, Request
from gfxlds.advice.tuning.regressions import (
    LAST_RESORT,
    NO_REGRESSION,
    SAME_OCCUPANCY,
    TRADE_OFFS,
    Regression,
    RegressionKind,
    faults,
    regressions,
)
from gfxlds.advice.tuning.search import Policy, Search
from gfxlds.advice.tuning.search_space import Choice
from gfxlds.advice.tuning.trials import KernelEvaluator, Trial
from gfxlds.advice.tuning.versions import Version, analyse, apply_trial
from gfxlds.report.build import with_registers
from gfxlds.support.diagnostics import InputError
from gfxlds.support.structs import replace

TRADE_OFF_GAIN = 1.15
"""The factor by which a kernel's score must improve to justify a regression.

The score is the hot loop's estimated cycles, which allow for barriers and occupancy. It is compared
with that of the best version that avoids the regression. The factor covers the model's error.
"""
_MOST_FAILURES = 3
"""How many trials may fail full analysis before the lower-ranked ones are skipped.

The limit applies to each ranked list of trials. Trials that change a ctaLayout and trials that do
not are counted separately.
"""
_MOST_BUILDS = 12
"""The most times that Triton may compile versions of one kernel during tuning.

A set of layouts that would need one more compilation is rejected.
"""
_MOST_INDEPENDENT = 4
_MOST_SEARCHED_ALONE = 12


class Shortlists(NamedTuple):
    """The priced trials, sorted once for each set of regressions that the tuner may accept."""

    no_regression: Shortlist
    same_occupancy: Shortlist
    trade_offs: Shortlist
    no_limits: Shortlist


def shortlists(evaluator: KernelEvaluator, policy: Policy) -> Shortlists:
    """Rank the priced trials under each of four policies, from strict to permissive.

    The policies allow no regression, the trade-offs that keep occupancy, all trade-offs, and
    whatever `policy` allows. The first three are derived from `policy`.
    """
    return Shortlists(
        Shortlist(evaluator, policy.allowing(NO_REGRESSION)),
        Shortlist(evaluator, policy.allowing(SAME_OCCUPANCY)),
        Shortlist(evaluator, policy.allowing(TRADE_OFFS)),
        Shortlist(evaluator, policy),
    )


def choose(lists: Shortlists, checker: Checker) -> Version:
    """Return the version of the kernel to advise, which is the input if no trial passes."""
    first_choice = lists.no_limits if checker.fewest_cycles else lists.no_regression
    best = checker.first_to_pass(first_choice) or checker.original
    if any(checker.defects(best)):
        return _least_defective(best, lists, checker)
    if checker.fewest_cycles:
        return best

    # The lists go by predicted regressions, so the fastest trial may turn out to have none.
    gainful = replace(checker.policy, needs_gain=True)
    fastest = replace(lists.no_limits, policy=gainful).best()
    if fastest.speed.cycles < best.trial.speed.cycles:
        best = checker.check(fastest, NO_REGRESSION) or best

    baseline = checker.policy.baseline
    if baseline.hot_loop and not baseline.trial.loop_cycles[baseline.hot_loop]:
        return best  # A trade-off would gain outside the hot loop, and cost in each iteration.
    # To lose a workgroup, a trial must also beat the trade-offs that lose none.
    for trade_offs in lists.same_occupancy, lists.trade_offs:
        most_score = baseline.score(best) / TRADE_OFF_GAIN
        traded = checker.first_to_pass(replace(trade_offs, most_score=most_score))
        if traded and baseline.score(traded) <= most_score:
            best = traded
    return best


def _least_defective(best: Version, lists: Shortlists, checker: Checker) -> Version:
    """Return a replacement for `best`, which exceeds the LDS limit or compiles wrongly.

    Mild regressions are accepted first, and worse ones only if a defect remains. Return `best`
    itself if no other version has fewer defects.
    """
    for shortlist, allowed in (lists.trade_offs, TRADE_OFFS), (lists.no_limits, LAST_RESORT):
        fixed = checker.first_to_pass(shortlist, allowed)
        if fixed and checker.defects(fixed) < checker.defects(best):
            best = fixed
        if not any(checker.defects(best)):
            break
    return best


class Shortlist(Struct, frozen=True, dict=True):
    """The trials (sets of layouts) that a policy allows and ranks above the original kernel."""

    evaluator: KernelEvaluator
    policy: Policy
    most_score: float | None = None
    """An optional upper limit on a trial's score, which models the time of the hot loop.

    If it is given, the trials are also sorted by score instead of by the policy's rank.
    """

    @cached_property
    def trials(self) -> list[Trial]:
        """The trials, best first."""
        policy, baseline = self.policy, self.policy.baseline
        ranks = {
            trial: policy.rank(trial)
            for trial in self.evaluator.trials
            if self.most_score is None or baseline.score(trial) <= self.most_score
            if policy.admits_tensors(trial.tensors) and all(map(policy.admits, trial.changed))
        }
        to_beat = policy.rank(baseline.trial)
        better = sorted((trial for trial in ranks if ranks[trial] < to_beat), key=ranks.__getitem__)
        if self.most_score is None:
            return better
        feasible = (trial for trial in better if ranks[trial].is_feasible)
        return sorted(feasible, key=self._score_then_cost)

    def best(self) -> Trial:
        return self.simplified(self.trials[0]) if self.trials else self.evaluator.original

    def simplified(self, trial: Trial, is_guess: bool = False) -> Trial:
        """Return `trial` without the layout changes that gain nothing.

        Such a buffer gets its original encoding back. To undo a ctaLayout, the best listed trial
        that keeps the original one is taken instead.

        These changes arise because the search ranks trials by their mean cycles over a ring's
        slots. A change can lower that mean by luck, as when one slot comes to straddle two
        partitions, without making any loop faster.

        With `is_guess`, the trials that are priced on the way do not join the evaluator's list.
        """
        if not self.policy.needs_gain:
            return trial
        others = self.trials
        for dots in [tiling.dots for tiling in trial.tensors.changed]:
            without = [other for other in others if other.tensors.tilings[dots].is_original]
            simpler = without[0] if without else self.evaluator.original
            if self.policy.is_as_good(simpler, trial):
                trial, others = simpler, without
        originals = self.evaluator.original_candidates(trial.tensors)
        price = self.evaluator.price if is_guess else self.evaluator.trial
        for buffers in [candidate.retyping.buffers for candidate in trial.changed]:
            if trial.best_case_with(originals[buffers]) > trial.speed.cycles:
                continue  # The change gains wherever the buffers lie, so spare placing them all.
            undone = {**trial.candidates, buffers: originals[buffers]}
            simpler = price(trial.tensors, undone)
            if self.policy.is_as_good(simpler, trial):
                trial = simpler
        return trial

    def _score_then_cost(self, trial: Trial) -> tuple[float, int, bool, bool]:
        """Return a key that sorts trials by score, and breaks ties by their regressions.

        Lost occupancy counts most, then added barriers, then shorter TDM rows.
        """
        baseline, strict = self.policy.baseline, self.policy.allowing(NO_REGRESSION)
        return (
            baseline.score(trial),
            max(baseline.workgroups - baseline.workgroups_of(trial), 0),
            not strict.admits_tensors(trial.tensors),
            not all(map(strict.admits, trial.changed)),
        )


class Checker:
    """Checks the layouts that the search proposes, without relying on its fast cost model.

    The rewritten kernel is analysed in full, compiled with Triton if possible, and verified as by
    `gfxlds verify`.
    """

    def __init__(self, original: Version, policy: Policy, request: Request) -> None:
        self.original = original
        self.policy = policy
        """The most permissive rules for how a trial may be worse than the original kernel.

        Once `build_original` has compiled the original with Triton, the rules compare against its
        real VGPR count.
        """
        self.fewest_cycles = request.fewest_cycles
        self._facts = request.facts
        self._keep_occupancy = request.keep_occupancy
        self._module = original.report.analysed.kernel.module
        self._versions: dict[Trial, Version] = {}
        """The analysed kernel of each checked trial, with Triton's registers if it was built."""
        self._builds: set[Trial] = set()
        """The trials that count against `_MOST_BUILDS`."""
        self._build: Build | None = None
        self._expect = request.expect

    def build_original(self, build: Build, likely_best: Callable[[], Trial]) -> str | None:
        """Compile the untuned kernel with Triton, and return the error message, if any.

        If that succeeds, later trials are compiled too, and their register counts are compared with
        this kernel's. The trial that `likely_best` returns may be compiled at the same time, to
        save a wait later.
        """
        self._build = build
        self._expect_builds([self.original.trial])
        likely = likely_best()
        self._builds.add(likely)
        self._expect_builds([self.original.trial, likely])
        built = self._built(self.original)
        if not built.build_error:
            baseline = replace(
                self.policy.baseline,
                model=built.report.analysed.model(built.report),
                registers=built.report.registers,
                will_build=True,
            )
            self.original = built
            self.policy = replace(self.policy, baseline=baseline)
        return built.build_error

    def first_to_pass(
        self, shortlist: Shortlist, allowed: frozenset[RegressionKind] | None = None
    ) -> Version | None:
        """Return the kernel version for the first shortlisted trial that passes `check`.

        `allowed` is the kinds of regression to tolerate, by default those of the shortlist's
        policy. Trials that resemble a failed one are skipped. Return None if none passes.
        """
        if allowed is None:
            allowed = shortlist.policy.allowed
        for turn, trial in enumerate(_in_turn(shortlist)):
            later = islice(_in_turn(shortlist, is_guess=True), turn + 1, None)
            if version := self.check(trial, allowed, later):
                return version
        return None

    def check(
        self, trial: Trial, allowed: frozenset[RegressionKind], later: Iterable[Trial] = ()
    ) -> Version | None:
        """Return the kernel rewritten with the trial's layouts, or None if it fails a check.

        It must improve on the original, have no regression outside `allowed`, and add no failure to
        `gfxlds verify`. `later` has the trials that will be checked if this one fails.
        """
        if self._keep_occupancy:
            allowed -= {"workgroup"}
        if self._would_spill(trial, allowed):
            return None
        version = self._version_of(trial)
        if not version:
            return None
        if self.policy.baseline.will_build and not version.is_built:
            if not self._deserves_build(version, allowed):
                return None
            likely = (other for other in later if self._may_deserve_build(other, allowed))
            self._expect_builds(chain([trial], likely))
            version = self._versions[trial] = self._built(version)
        if not self._kinds(version) <= allowed or not self._gains(version):
            return None
        if version.failed_proofs and not version.failed_proofs <= self.original.failed_proofs:
            return None
        return version

    def _deserves_build(self, version: Version, allowed: frozenset[RegressionKind]) -> bool:
        """Return whether a tuned kernel is worth compiling with Triton to count its VGPRs.

        It is if its only regressions outside `allowed` are ones that the real count may clear:
        spills, or occupancy lost to registers. It must also stay within the limit on compilations.
        """
        passes_otherwise = self._kinds(version) <= allowed | {"spill", "workgroup"}
        is_in_budget = version.trial in self._builds or len(self._builds) < _MOST_BUILDS
        return passes_otherwise and is_in_budget and self._may_deserve_build(version.trial, allowed)

    def _may_deserve_build(self, trial: Trial, allowed: frozenset[RegressionKind]) -> bool:
        """Return whether `check` may build a trial, as far as can be told without analysing it."""
        has_room = "workgroup" in allowed or self.policy.baseline.lds_allows(trial)
        fits = trial.lds_bytes <= self.policy.limit_bytes
        return has_room and fits and not self._would_spill(trial, allowed)

    def defects(self, version: Version) -> tuple[bool, int]:
        """Return whether a kernel exceeds the LDS limit, and its count of compile faults.

        A fault is an error, or a warning that Triton's binary would be wrong or missing.
        """
        report = version.report
        return report.lds_bytes > self.policy.limit_bytes, len(faults(report.diagnostics))

    def regressions_of(self, version: Version) -> list[Regression]:
        return regressions(self.original, version, self.policy.baseline)

    def passed_over(self, tuned: Version, fastest: Trial) -> list[Version]:
        """Return the rejected versions of the kernel that take fewer cycles than `tuned`.

        Of those that have the same kinds of regression, only the fastest is returned.
        """
        self._version_of(fastest)
        by_kinds: dict[frozenset[RegressionKind], Version] = {}
        for version in sorted(self._versions.values(), key=lambda v: v.report.weighted_cycles):
            is_faster = version.report.weighted_cycles < tuned.report.weighted_cycles
            if is_faster and (kinds := self._kinds(version)):
                by_kinds.setdefault(kinds, version)
        return list(by_kinds.values())

    def independent(self, tuned: Version, evaluator: KernelEvaluator) -> Iterator[Version]:
        """Yield the results of tuning each changed buffer or dot alone, as `--only` would.

        Only the best few that improve the kernel with no regression are yielded, and Triton does
        not compile them. Nothing is yielded unless `tuned` has at least two changes.
        """
        # Each search places all the buffers, so only those that gained most get one.
        by_gain = sorted(tuned.trial.changed, key=evaluator.original.best_case_with)
        searched = set(by_gain[:_MOST_SEARCHED_ALONE])
        changed: list[Choice] = [c.retyping.buffers for c in tuned.trial.changed if c in searched]
        changed += [tiling.dots for tiling in tuned.trial.tensors.changed]
        if len(changed) < 2:
            return
        unbuilt = replace(self.policy.baseline, will_build=False)
        policy = replace(self.policy.allowing(NO_REGRESSION), baseline=unbuilt)
        trials = [Search(evaluator, replace(policy, choices=[c])).run() for c in changed]
        for trial in sorted(trials, key=policy.rank)[:_MOST_INDEPENDENT]:
            is_idle = policy.is_as_good(evaluator.original, trial)
            version = None if is_idle else self._analysed(trial)
            if version and self._gains(version) and not self.regressions_of(version):
                yield version

    def _would_spill(self, trial: Trial, allowed: frozenset[RegressionKind]) -> bool:
        """Return whether an earlier build shows that a trial would spill, and that is forbidden.

        That is so if the trial needs clearly more VGPRs than the original kernel, and at least as
        many as a trial that spilled.
        """
        if "spill" in allowed:
            return False
        return self.policy.baseline.more_vgprs(trial) > FEW_VGPRS and any(
            other.vgprs <= trial.vgprs and "spill" in self._kinds(version)
            for other, version in self._versions.items()
            if version.is_built
        )

    def _kinds(self, version: Version) -> frozenset[RegressionKind]:
        return frozenset(regression.kind for regression in self.regressions_of(version))

    def _gains(self, version: Version) -> bool:
        """Return whether a version improves on the input's cycles, score, occupancy or defects."""
        before, after = self.original.report, version.report
        # With as many cycles, `--fewest-cycles` has gained in TDM instructions or in LDS.
        if self.fewest_cycles and after.weighted_cycles == before.weighted_cycles:
            return True
        old, new = before.lds_map.occupancy, after.lds_map.occupancy
        return (
            after.weighted_cycles < before.weighted_cycles
            or self.policy.baseline.score(version) < self.policy.baseline.score(self.original)
            or new.workgroups_per_wgp > old.workgroups_per_wgp
            or self.defects(version) < self.defects(self.original)
        )

    def _version_of(self, trial: Trial) -> Version | None:
        if trial not in self._versions and (version := self._analysed(trial)):
            self._versions[trial] = version
        return self._versions.get(trial)

    def _analysed(self, trial: Trial) -> Version | None:
        """Apply the trial's layouts to the kernel, and return the fully analysed result.

        Return None if the trial changes nothing, exceeds the LDS limit or gives invalid IR.
        """
        limit_bytes = self.policy.limit_bytes
        if not trial.changes or trial.lds_bytes > limit_bytes:
            return None
        registers = self.policy.baseline.estimate_of(trial)
        facts = replace(self._facts, registers=registers, reviews_written=False)
        try:
            version = analyse(self._module, trial, facts)
        except InputError:
            return None
        return version if version.report.lds_bytes <= limit_bytes else None

    def _expect_builds(self, trials: Iterable[Trial]) -> None:
        self._expect(apply_trial(self._module, trial)[0] for trial in trials)

    def _built(self, version: Version) -> Version:
        """Compile `version` with Triton, and add its register counts or Triton's error to it."""
        assert self._build
        self._builds.add(version.trial)
        try:
            registers = self._build(apply_trial(self._module, version.trial)[0])
        except InputError as error:
            return replace(version, build_error=error.diagnostic.message)
        return replace(version, report=with_registers(version.report, registers))


def _in_turn(shortlist: Shortlist, is_guess: bool = False) -> Iterator[Trial]:
    """Yield the trials to check, each for the case that all the earlier ones have failed."""
    failed: list[Trial] = []
    for listed in shortlist.trials:
        if not _is_worth_checking(listed, failed):
            continue
        trial = shortlist.simplified(listed, is_guess)
        if not trial.changes:
            return
        yield trial
        if listed.vgprs < trial.vgprs:
            yield listed  # What was dropped did save registers.
        failed.append(listed)


def _is_worth_checking(trial: Trial, failed: Sequence[Trial]) -> bool:
    """Return whether to check `trial`, given the trials that have failed their checks.

    It is skipped if too many similar trials have failed, or if it is no less risky than a failed
    one with the same ctaLayouts.
    """
    is_retiled = bool(trial.tensors.changed)
    alike = [other for other in failed if bool(other.tensors.changed) == is_retiled]
    if len(alike) >= _MOST_FAILURES:
        return False
    return all(_is_safer(trial, other) for other in alike if other.tensors is trial.tensors)


def _is_safer(trial: Trial, failed: Trial) -> bool:
    """Return whether `trial` might pass although `failed`, with the same ctaLayouts, did not.

    It might if it has fewer copy instructions. If the ctaLayouts are the original ones, fewer VGPRs
    or fewer changes are also enough.
    """
    if trial.speed.copy_instructions < failed.speed.copy_instructions:
        return True
    if failed.tensors.changed:  # New ctaLayouts are the likeliest cause of any other failure.
        return False
    return trial.vgprs < failed.vgprs or trial.changes < failed.changes
