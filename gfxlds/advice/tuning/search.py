"""Step 3 of the tuner: a search for the set of layouts (trial) that a policy ranks best.

It tries ctaLayouts in order of a lower bound on their cycles. Under each, it changes the encoding
of one group of buffers at a time while that helps. Trials that cannot beat the best so far are not
priced.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import chain
from typing import NamedTuple

from msgspec import Struct

from gfxlds.advice.tuning.buffer_classes import BufferClass
from gfxlds.advice.tuning.candidates import Candidate, Speed
from gfxlds.advice.tuning.dot_classes import DotClass, cta_layouts
from gfxlds.advice.tuning.regressions import NO_LIMITS, Baseline, RegressionKind
from gfxlds.advice.tuning.search_space import Choice
from gfxlds.advice.tuning.trials import KernelEvaluator, TensorLayouts, Trial
from gfxlds.allocation.problem import align_up
from gfxlds.analysis.ir.memdesc import memdesc_of
from gfxlds.analysis.performance.occupancy import lds_room
from gfxlds.layout import gf2
from gfxlds.support.structs import replace

BUDGET = 200_000
"""The most work that one search may do. A unit is one look at a buffer or an access, and takes
about 40 microseconds. The most expensive kernel of the corpus needs a third of this. Counting
work instead of time gives every machine the same result."""

_Candidates = Mapping[BufferClass, list[Candidate]]


class Rank(NamedTuple):
    """A sort key for trials, with the most important field first. Lower is better."""

    excess_bytes: int
    errors: int
    violations: int
    """The number of the trial's regressions that the policy forbids.

    If occupancy is lost, each allocation block of excess LDS adds one, so that using less LDS ranks
    as progress.
    """
    cycles: int
    """The kernel's modelled LDS cycles, summed over all loop iterations.

    Each barrier of a layout conversion or a reduction adds a fixed charge of 32 cycles.
    """
    negated_workgroups: int
    changes: int
    copy_instructions: int
    cache_lines: int
    lds_blocks: int
    complexity: int
    lds_bytes: int

    @property
    def is_feasible(self) -> bool:
        return not (self.excess_bytes or self.errors or self.violations)


class Policy(Struct, frozen=True):
    """The rules of one search: what may change, and which regressions are allowed.

    It also ranks the proposed sets of layouts (trials) by those rules.
    """

    baseline: Baseline
    limit_bytes: int
    choices: Collection[Choice]
    """The groups of buffers, and of dots, whose layouts the search may change."""
    keeps_scratch: bool
    """Whether layouts are forbidden if they add scratch barriers to any op.

    This is set for a warp-pipelined kernel, where a barrier inside a stage would put the warps out
    of step.
    """
    allowed: frozenset[RegressionKind] = NO_LIMITS
    needs_gain: bool = False
    """Whether each layout change must save cycles or raise occupancy.

    If so, saving only copy instructions or bytes of LDS does not justify a change.
    """

    def allowing(self, allowed: frozenset[RegressionKind]) -> Policy:
        """Return a copy that allows these regressions and has `needs_gain` set.

        Under it, a layout changes only if that saves cycles or raises occupancy.
        """
        return replace(self, allowed=allowed, needs_gain=True)

    def admits_tensors(self, tensors: TensorLayouts) -> bool:
        """Return whether new register layouts add no barrier that this policy forbids."""
        old = self.baseline.trial.tensors
        if self.keeps_scratch:
            uses = tensors.scratch_uses.items()
            return all(use.barriers <= old.scratch_uses[op].barriers for op, use in uses)
        return "barrier" in self.allowed or all(
            tensors.barriers[loop] <= old.barriers[loop] for loop in self.baseline.watched
        )

    def admits(self, candidate: Candidate) -> bool:
        return "rows" in self.allowed or not candidate.cuts_rows

    def rank(self, trial: Trial) -> Rank:
        return Rank(
            max(trial.lds_bytes - self.limit_bytes, 0),
            trial.errors,
            self._violations(trial),
            trial.speed.cycles,
            -self.baseline.fewest_workgroups_of(trial) if self.needs_gain else 0,
            trial.changes if self.needs_gain else 0,
            trial.speed.copy_instructions,
            trial.speed.cache_lines,
            self._blocks(trial.lds_bytes),
            trial.complexity,
            trial.lds_bytes,
        )

    def is_as_good(self, trial: Trial, other: Trial) -> bool:
        """Return whether `trial` obeys the policy and is no worse than `other`.

        They are compared in occupancy, and in each loop's LDS cycles, matrix cycles and barriers.
        """
        rank = self.rank(trial)
        return (
            rank.is_feasible
            and rank.negated_workgroups <= self.rank(other).negated_workgroups
            and trial.loop_cycles <= other.loop_cycles
            and trial.worst_loop_cycles <= other.worst_loop_cycles
            and trial.tensors.barriers <= other.tensors.barriers
            and trial.tensors.matrix_cycles <= other.tensors.matrix_cycles
        )

    def _violations(self, trial: Trial) -> int:
        baseline, count = self.baseline, 0
        keeps_score = "score" not in self.allowed
        for loop in baseline.watched if keeps_score else [baseline.hot_loop]:
            is_slower = keeps_score and baseline.score_of(trial, loop) > baseline.scores[loop]
            if is_slower or trial.loop_cycles[loop] > baseline.trial.loop_cycles[loop]:
                count += 1
        if "workgroup" not in self.allowed and baseline.workgroups_of(trial) < baseline.workgroups:
            room_bytes = lds_room(baseline.workgroups, baseline.target)
            count += 1 + self._blocks(max(trial.lds_bytes - room_bytes, 0))
        if "spill" not in self.allowed and baseline.may_spill(trial):
            count += 1
        return count

    def _blocks(self, size_bytes: int) -> int:
        block = self.baseline.target.allocation_block_bytes
        return align_up(size_bytes, block) // block


class SearchOutcome(NamedTuple):
    """A summary of the tuner's searches. The trials themselves stay in the evaluator."""

    fastest: Trial
    """The best set of layouts found when regressions such as spills are allowed."""
    is_cut_short: bool
    not_built: str | None
    """The reason why the untuned kernel was not compiled with Triton, or None if it was."""


class Search:
    """A search for the layouts that one `Policy` ranks best, with work limited to `BUDGET`."""

    def __init__(self, evaluator: KernelEvaluator, policy: Policy) -> None:
        self._evaluator, self._policy = evaluator, policy
        self._space = evaluator.space
        self._units_per_look = len(self._space.scratch_users) + sum(
            len(buffers.allocs) + len(transfers)
            for buffers, transfers in self._space.transfers.items()
        )
        self._work_before = evaluator.work
        self._looks = 0
        self._best, self._best_rank = evaluator.original, policy.rank(evaluator.original)
        self.is_cut_short = False

    def run(self, report: Callable[[float], None] = lambda share: None) -> Trial:
        """Return the best trial found. `report` is told the share of the work that is done."""
        self._choose_buffers(self._best.tensors)
        tunable = [
            dots
            for dots in self._space.dot_classes
            if dots in self._policy.choices and not dots.why_fixed
        ]
        tunable.sort(key=lambda dots: -sum(map(self._space.kernel.executions, dots.dot_ops)))
        # A buffer may feed two classes of dots, so each gets a second turn after the others.
        turns = tunable + tunable[:-1]
        for turn, dots in enumerate(turns):
            for share in self._retile(dots):
                report((turn + share) / len(turns))
        return self._best

    def _may_look(self) -> bool:
        """Charge the budget for one pass over the kernel, and return whether any budget is left."""
        if not self.is_cut_short:
            self._looks += 1
            work = self._looks * self._units_per_look + self._evaluator.work - self._work_before
            self.is_cut_short = work > BUDGET
        return not self.is_cut_short

    def _retile(self, dots: DotClass) -> Iterator[float]:
        """Try other ctaLayouts for a group of dots, the most promising first.

        Yield the fraction of them that has been examined, for reporting progress.
        """
        by_bound = defaultdict[int, list[TensorLayouts]](list)
        for tensors in self._retilings(dots):
            by_bound[self._least_cycles(tensors)].append(tensors)
        total = sum(map(len, by_bound.values()))
        done = 0
        for bound in sorted(by_bound):
            if not _may_beat(bound, self._best_rank):
                return
            best_cases: dict[TensorLayouts, Speed] = {}
            for tensors in by_bound[bound]:
                if self._may_look() and self._is_promising(tensors, bound):
                    best_cases[tensors] = self._best_case(tensors)
                done += 1
                yield done / total
            for tensors in sorted(best_cases, key=best_cases.__getitem__):
                if _may_beat(best_cases[tensors].cycles, self._best_rank) and self._may_look():
                    self._choose_buffers(tensors)

    def _retilings(self, dots: DotClass) -> Iterator[TensorLayouts]:
        current = self._best.tensors.tilings
        for cta in dict.fromkeys([dots.original.cta, *cta_layouts(dots)]):
            if self._may_look() and (tiling := self._evaluator.tiling(dots, cta)):
                yield self._evaluator.tensors({**current, dots: tiling})

    def _least_cycles(self, tensors: TensorLayouts) -> int:
        """Return a lower bound on the buffers' LDS cycles, from bytes moved and port bandwidth.

        An access in which both SIMD pairs touch the same bytes gets the bandwidth of only one port.
        """
        total, target = 0, self._space.target
        for transfer in chain.from_iterable(self._space.transfers.values()):
            layout = tensors.layout(transfer.tensor)
            threads = layout.in_size("lane") * layout.in_size("warp")
            held = 1 << gf2.rank(layout.columns("register"))
            moved_bytes = threads * held * memdesc_of(transfer.memdesc).element_bytes
            ports = target.ports if any(layout.columns("warp")[:1]) else 1
            cycles = moved_bytes // (ports * target.port_bytes_per_cycle)
            total += cycles * self._space.kernel.executions(transfer.op)
        return total

    def _is_promising(self, tensors: TensorLayouts, least_cycles: int) -> bool:
        return self._policy.admits_tensors(tensors) and _may_beat(
            least_cycles + tensors.best_case_cycles, self._best_rank
        )

    def _best_case(self, tensors: TensorLayouts) -> Speed:
        best_cases = (
            min(c.best_case for c in options) for options in self._candidates(tensors).values()
        )
        return Speed.total([Speed(tensors.best_case_cycles), *best_cases])

    def _candidates(self, tensors: TensorLayouts) -> _Candidates:
        """Return the encodings that the search may try for each group of buffers.

        A group's original encoding comes first.
        """
        return {
            buffers: list(filter(self._policy.admits, self._evaluator.candidates(tensors, buffers)))
            if buffers in self._policy.choices
            else [kept]
            for buffers, kept in self._evaluator.original_candidates(tensors).items()
        }

    def _choose_buffers(self, tensors: TensorLayouts) -> None:
        """Search greedily for the best buffer encodings under the given register layouts.

        The search starts from each buffer's fastest candidate. If the result breaks the tuner's
        limits, or takes more cycles than the best case, it restarts from the candidates that take
        the least LDS, and then from those closest to the original.
        """
        candidates = self._candidates(tensors)
        least_cycles = self._best_case(tensors).cycles
        for preference in (_by_speed, _by_footprint, _by_change):
            start = {
                buffers: min(options, key=preference) for buffers, options in candidates.items()
            }
            rank = self._descend(tensors, candidates, start)
            if rank.is_feasible and rank.cycles <= least_cycles:
                return

    def _descend(
        self, tensors: TensorLayouts, candidates: _Candidates, start: dict[BufferClass, Candidate]
    ) -> Rank:
        """Swap in one candidate at a time, keeping each swap that improves the rank.

        The candidates that could save the most cycles are tried first.
        """
        moves = [
            (buffers, candidate) for buffers, options in candidates.items() for candidate in options
        ]
        moves.sort(key=lambda move: move[1].best_case.cycles - start[move[0]].best_case.cycles)
        current, rank = self._try(tensors, start)
        last = None
        while current is not last:
            last = current
            for buffers, new in moves:
                is_current = new is current.candidates[buffers]
                if is_current or not _may_beat(current.best_case_with(new), rank):
                    continue
                if not self._may_look():
                    return rank
                trial, its_rank = self._try(tensors, {**current.candidates, buffers: new})
                if its_rank < rank:
                    current, rank = trial, its_rank
        return rank

    def _try(
        self, tensors: TensorLayouts, candidates: Mapping[BufferClass, Candidate]
    ) -> tuple[Trial, Rank]:
        trial = self._evaluator.trial(tensors, candidates)
        if (rank := self._policy.rank(trial)) < self._best_rank:
            self._best, self._best_rank = trial, rank
        return trial, rank


def _may_beat(best_case_cycles: int, rank: Rank) -> bool:
    return not rank.is_feasible or best_case_cycles <= rank.cycles


def _by_speed(candidate: Candidate) -> tuple[int, ...]:
    return candidate.errors, *candidate.best_case, candidate.size_bytes


def _by_footprint(candidate: Candidate) -> tuple[int, ...]:
    return candidate.errors, candidate.retyping.root.partitions, candidate.size_bytes


def _by_change(candidate: Candidate) -> tuple[int, ...]:
    return candidate.errors, candidate.complexity
