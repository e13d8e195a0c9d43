"""The search: ctaLayouts in order of promise, and under each the buffers' candidates in turn."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping

from gfxlds.advice.tuning.buffer_classes import BufferClass
from gfxlds.advice.tuning.candidates import Candidate, Speed
from gfxlds.advice.tuning.cta_candidates import cta_layouts
from gfxlds.advice.tuning.dot_classes import DotClass
from gfxlds.advice.tuning.rules import Rank, Rules
from gfxlds.advice.tuning.tensor_layouts import TensorLayouts
from gfxlds.advice.tuning.trials import KernelEvaluator, Trial
from gfxlds.analysis.ir.points_to import memdesc_of
from gfxlds.layout import gf2

BUDGET = 200_000
"""In units of one buffer or access looked at once, which take about 40 microseconds. The dearest
corpus kernel needs a third. Counting work, not time, gives every machine the same result."""

_Offers = Mapping[BufferClass, list[Candidate]]


class Search:
    """Under one set of rules."""

    def __init__(self, evaluator: KernelEvaluator, rules: Rules, budget: int) -> None:
        self._evaluator, self._space, self._rules = evaluator, evaluator.space, rules
        self._units_per_look = len(self._space.scratch_users) + sum(
            len(buffers.allocs) + len(each) for buffers, each in self._space.transfers.items()
        )
        self._budget, self._work_before, self._looks = budget, evaluator.work, 0
        self._best, self._best_rank = evaluator.original, rules.rank(evaluator.original)
        self.is_cut_short = False

    @property
    def spent(self) -> int:
        return self._looks * self._units_per_look + self._evaluator.work - self._work_before

    def run(self, report: Callable[[float], None] = lambda share: None) -> Trial:
        """`report` hears the share of the work that is done. The buffers always get one turn."""
        self._settle(self._best.tensors)
        free = [d for d in self._space.dot_classes if d in self._rules.choices and not d.why_fixed]
        free.sort(key=lambda dots: -sum(map(self._space.kernel.executions, dots.dot_ops)))
        # A buffer may feed two classes of dots, so each gets a second turn after the others.
        turns = free + free[:-1]
        for turn, dots in enumerate(turns):
            for share in self._retile(dots):
                report((turn + share) / len(turns))
        return self._best

    def _may_look(self) -> bool:
        """Spend what one pass over the kernel takes, if the budget allows."""
        if not self.is_cut_short:
            self._looks += 1
            self.is_cut_short = self.spent > self._budget
        return not self.is_cut_short

    def _retile(self, dots: DotClass) -> Iterator[float]:
        """Try the class's ctaLayouts, fewest bytes first, and yield the share that is done."""
        by_bound = defaultdict[int, list[TensorLayouts]](list)
        for tensors in self._retilings(dots):
            by_bound[self._least_cycles(tensors)].append(tensors)
        done, total = 0, sum(map(len, by_bound.values()))
        for bound in sorted(by_bound):
            if not _may_beat(bound, self._best_rank):
                return
            best_cases: dict[TensorLayouts, Speed] = {}
            for tensors in by_bound[bound]:
                if self._may_look() and self._is_worth_drawing_up(tensors, bound):
                    best_cases[tensors] = self._best_case(tensors)
                yield (done := done + 1) / total
            for tensors in sorted(best_cases, key=best_cases.__getitem__):
                if _may_beat(best_cases[tensors].cycles, self._best_rank) and self._may_look():
                    self._settle(tensors)

    def _retilings(self, dots: DotClass) -> Iterator[TensorLayouts]:
        current = self._best.tensors.tilings
        for cta in dict.fromkeys([dots.original.cta, *cta_layouts(dots)]):
            if self._may_look() and (tiling := self._evaluator.tiling(dots, cta)):
                yield self._evaluator.tensors({**current, dots: tiling})

    def _least_cycles(self, tensors: TensorLayouts) -> int:
        """A bound from the bytes alone. Pairs that want the same bytes get one port."""
        total, target = 0, self._space.target
        for transfer in (each for listed in self._space.transfers.values() for each in listed):
            layout = tensors.layout(transfer.tensor)
            threads = layout.in_size("lane") * layout.in_size("warp")
            held = 1 << gf2.rank(layout.columns("register"))
            moved_bytes = threads * held * memdesc_of(transfer.memdesc).element_bytes
            ports = target.ports if any(layout.columns("warp")[:1]) else 1
            cycles = moved_bytes // (ports * target.port_bytes_per_cycle)
            total += cycles * self._space.kernel.executions(transfer.op)
        return total

    def _is_worth_drawing_up(self, tensors: TensorLayouts, least_cycles: int) -> bool:
        return self._rules.admits_tensors(tensors) and _may_beat(
            least_cycles + tensors.best_case_cycles, self._best_rank
        )

    def _best_case(self, tensors: TensorLayouts) -> Speed:
        best_cases = (min(c.best_case for c in each) for each in self._offers(tensors).values())
        return Speed.total([Speed(tensors.best_case_cycles), *best_cases])

    def _offers(self, tensors: TensorLayouts) -> _Offers:
        """For each class, the encoding that it has comes first."""
        return {
            buffers: list(filter(self._rules.admits, self._evaluator.offers(tensors, buffers)))
            if buffers in self._rules.choices
            else [kept]
            for buffers, kept in self._evaluator.kept(tensors).items()
        }

    def _settle(self, tensors: TensorLayouts) -> None:
        """Start from the fastest candidates. If placement or a rule spoils them, from others."""
        offers, least_cycles = self._offers(tensors), self._best_case(tensors).cycles
        for merit in (_by_speed, _by_footprint, _by_change):
            start = {buffers: min(each, key=merit) for buffers, each in offers.items()}
            rank = self._descend(tensors, offers, start)
            if rank.is_sound and rank.cycles <= least_cycles:
                return

    def _descend(
        self, tensors: TensorLayouts, offers: _Offers, start: dict[BufferClass, Candidate]
    ) -> Rank:
        """Change one class at a time, the largest gain first, while that helps."""
        moves = [(buffers, candidate) for buffers, each in offers.items() for candidate in each]
        moves.sort(key=lambda move: move[1].best_case.cycles - start[move[0]].best_case.cycles)
        (current, rank), last = self._try(tensors, start), None
        while current is not last:
            last = current
            for buffers, new in moves:
                old = current.candidates[buffers]
                best_case = current.best_case_cycles - old.best_case.cycles + new.best_case.cycles
                if new is old or not _may_beat(best_case, rank):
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
        if (rank := self._rules.rank(trial)) < self._best_rank:
            self._best, self._best_rank = trial, rank
        return trial, rank


def _may_beat(best_case_cycles: int, rank: Rank) -> bool:
    return not rank.is_sound or best_case_cycles <= rank.cycles


def _by_speed(candidate: Candidate) -> tuple[int, ...]:
    return candidate.errors, *candidate.best_case, candidate.size_bytes


def _by_footprint(candidate: Candidate) -> tuple[int, ...]:
    return candidate.errors, candidate.retyping.root.partitions, candidate.size_bytes


def _by_change(candidate: Candidate) -> tuple[int, ...]:
    return candidate.errors, candidate.complexity
