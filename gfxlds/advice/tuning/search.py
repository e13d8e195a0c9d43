"""The search: ctaLayouts in order of promise, and under each the buffers' candidates in turn."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from gfxlds.advice.tuning.buffer_classes import BufferClass
from gfxlds.advice.tuning.candidate_sets import CandidateSets
from gfxlds.advice.tuning.candidates import Candidate, Speed
from gfxlds.advice.tuning.cta_candidates import cta_layouts
from gfxlds.advice.tuning.dot_classes import DotClass, Tiling
from gfxlds.advice.tuning.legality import is_legal_tiling
from gfxlds.advice.tuning.priced_plans import PricedPlans
from gfxlds.advice.tuning.scratch_uses import ScratchUses
from gfxlds.advice.tuning.search_space import SearchSpace
from gfxlds.advice.tuning.trials import KernelEvaluator, Registers, Score, Trial, layout_under
from gfxlds.analysis.points_to import memdesc_of
from gfxlds.layout import gf2
from gfxlds.layout.linear import LayoutError
from gfxlds.target import Target

BUDGET = 200_000
"""In units of one buffer or access looked at once, which take about 40 microseconds. The dearest
corpus kernel needs a third. Counting work, not time, gives every machine the same result."""
_UNITS_PER_CANDIDATE_SET = 250
_UNITS_PER_SCRATCH_USE = 50

Progress = Callable[[int, int], None]
Tilings = Mapping[DotClass, Tiling]


@dataclass(frozen=True)
class Outcome:
    original: Trial
    finalists: list[Trial]
    """Each was the best so far. The best of all comes first."""
    trials: int
    budget_exhausted: bool


class Search:
    def __init__(
        self,
        space: SearchSpace,
        errors: Mapping[BufferClass, int],
        limit_bytes: int,
        target: Target,
    ) -> None:
        """`errors` counts the diagnostics of each class that another layout might mend."""
        plans = PricedPlans(target)
        self._space, self._target = space, target
        self._scratch_uses, self._evaluator = (
            ScratchUses(plans),
            KernelEvaluator(space, plans, limit_bytes),
        )
        self._sets = {g: CandidateSets(space, g, plans, errors[g]) for g in space.buffer_classes}
        self._units_per_look = len(space.scratch_users) + sum(
            len(buffers.allocs) + len(transfers) for buffers, transfers in space.transfers.items()
        )
        self._looks, self._trials, self._is_cut_short = 0, 0, False
        registers = Registers(space, {f: f.original for f in space.dot_classes}, self._scratch_uses)
        kept = {g: sets.original(registers.layouts(g)) for g, sets in self._sets.items()}
        self._leaders = [self._evaluator.trial(registers, kept)]
        self._evaluator.hot_loop_limit = self._leaders[0].hot_loop_cycles

    def run(self, report: Callable[[float], None]) -> Outcome:
        """`report` hears the share of the work that is done. The buffers always get one turn."""
        self._settle(self._best.registers)
        free = [dots for dots in self._space.dot_classes if not dots.why_fixed]
        free.sort(key=lambda dots: -sum(map(self._space.kernel.executions, dots.dot_ops)))
        # A buffer may feed two classes of dots, so each gets a second turn after the others.
        turns = free + free[:-1]
        for turn, dots in enumerate(turns):
            for share in self._retile(dots):
                report((turn + share) / len(turns))
        original, *improved = self._leaders
        return Outcome(original, improved[::-1], self._trials, self._is_cut_short)

    @property
    def _best(self) -> Trial:
        return self._leaders[-1]

    def _may_look(self) -> bool:
        """Spend what one pass over the kernel takes, if the budget allows."""
        if not self._is_cut_short:
            self._looks += 1
            spent = (
                self._looks * self._units_per_look
                + len(self._scratch_uses) * _UNITS_PER_SCRATCH_USE
            )
            spent += sum(map(len, self._sets.values())) * _UNITS_PER_CANDIDATE_SET
            self._is_cut_short = spent > BUDGET
        return not self._is_cut_short

    def _retile(self, dots: DotClass) -> Iterator[float]:
        """Try the class's ctaLayouts, fewest bytes first, and yield the share that is done."""
        current, by_bound = self._best.registers.tilings, defaultdict[int, list[Tilings]](list)
        for tiling in self._tilings(dots):
            tilings = {**current, dots: tiling}
            by_bound[self._least_cycles(tilings)].append(tilings)
        done, total = 0, sum(map(len, by_bound.values()))
        for bound in sorted(by_bound):
            if not _may_beat(Speed(bound), self._best.score):
                return
            best_cases: dict[Registers, Speed] = {}
            for tilings in by_bound[bound]:
                if self._may_look():
                    registers = Registers(self._space, tilings, self._scratch_uses)
                    best_cases[registers] = self._best_case(registers)
                    yield (done := done + 1) / total
            for registers in sorted(best_cases, key=best_cases.__getitem__):
                if _may_beat(best_cases[registers], self._best.score) and self._may_look():
                    self._settle(registers)

    def _tilings(self, dots: DotClass) -> Iterator[Tiling]:
        if self._may_look():
            yield dots.original
        for cta in cta_layouts(dots):
            if not self._may_look():
                return
            try:
                tiling = dots.tiled(cta)
                if cta != dots.original.cta and is_legal_tiling(tiling, self._target):
                    yield tiling
            except LayoutError:
                continue

    def _least_cycles(self, tilings: Tilings) -> int:
        """A bound from the bytes alone. Pairs that want the same bytes get one port."""
        total = 0
        for transfer in (
            transfer for transfers in self._space.transfers.values() for transfer in transfers
        ):
            layout = layout_under(self._space, tilings, transfer.tensor)
            threads = layout.in_size("lane") * layout.in_size("warp")
            moved_bytes = threads * memdesc_of(transfer.memdesc).element_bytes << gf2.rank(
                layout.columns("register")
            )
            ports = self._target.ports if any(layout.columns("warp")[:1]) else 1
            cycles = moved_bytes // (ports * self._target.port_bytes_per_cycle)
            total += cycles * self._space.kernel.executions(transfer.op)
        return total

    def _best_case(self, registers: Registers) -> Speed:
        best_cases = (
            min(candidate.best_case for candidate in candidates)
            for candidates in self._offers(registers).values()
        )
        return Speed.total([registers.best_case(), *best_cases])

    def _offers(self, registers: Registers) -> dict[BufferClass, list[Candidate]]:
        return {g: sets.under(registers.layouts(g)) for g, sets in self._sets.items()}

    def _settle(self, registers: Registers) -> None:
        """Start from the fastest candidates; if placement spoils them, from the smallest too."""
        offered = self._offers(registers)
        fastest = {
            buffers: min(candidates, key=_by_speed) for buffers, candidates in offered.items()
        }
        score = self._descend(registers, offered, fastest)
        if not score.is_sound or score.speed > self._best_case(registers):
            smallest = {
                buffers: min(candidates, key=_by_footprint)
                for buffers, candidates in offered.items()
            }
            self._descend(registers, offered, smallest)

    def _descend(
        self,
        registers: Registers,
        offered: Mapping[BufferClass, list[Candidate]],
        start: dict[BufferClass, Candidate],
    ) -> Score:
        """Change one class at a time, the largest gain first, while that helps."""
        moves = [
            (buffers, candidate)
            for buffers, candidates in offered.items()
            for candidate in candidates
        ]
        moves.sort(key=lambda move: move[1].best_case.cycles - start[move[0]].best_case.cycles)
        current, last = self._try(registers, start), None
        while current is not last:
            last, best_case = current, current.best_case
            for buffers, candidate in moves:
                old = current.candidates[buffers]
                new_best_case = best_case.swapped(old.best_case, candidate.best_case)
                if candidate is old or not _may_beat(new_best_case, current.score):
                    continue
                if not self._may_look():
                    return current.score
                trial = self._try(registers, {**current.candidates, buffers: candidate})
                if trial.score < current.score:
                    current, best_case = trial, trial.best_case
        return current.score

    def _try(self, registers: Registers, candidates: Mapping[BufferClass, Candidate]) -> Trial:
        self._trials += 1
        trial = self._evaluator.trial(registers, candidates)
        if trial.score < self._best.score:
            self._leaders.append(trial)
        return trial


def _may_beat(best_case: Speed, score: Score) -> bool:
    return not score.is_sound or best_case <= score.speed


def _by_speed(candidate: Candidate) -> tuple[int, Speed, int]:
    return candidate.errors, candidate.best_case, candidate.size_bytes


def _by_footprint(candidate: Candidate) -> tuple[int, int, int]:
    return candidate.errors, candidate.retyping.root.partitions, candidate.size_bytes
