"""What one search may spend, and how it ranks the trials."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import NamedTuple

from gfxlds.advice.tuning.baseline import Baseline
from gfxlds.advice.tuning.buffer_classes import BufferClass
from gfxlds.advice.tuning.candidates import Candidate
from gfxlds.advice.tuning.dot_classes import DotClass
from gfxlds.advice.tuning.tensor_layouts import TensorLayouts
from gfxlds.advice.tuning.trials import Trial
from gfxlds.allocation.problem import align_up
from gfxlds.analysis.performance.occupancy import lds_room

Choice = BufferClass | DotClass


class Rank(NamedTuple):
    """Most important first. Lower is better."""

    excess_bytes: int
    errors: int
    breaches: int
    """Of the rules. LDS counts by the block, so that a descent can find its way back."""
    cycles: int
    negated_workgroups: int
    changes: int
    """Ahead of all that is no gain by itself."""
    copy_instructions: int
    cache_lines: int
    lds_blocks: int
    complexity: int
    lds_bytes: int

    @property
    def is_sound(self) -> bool:
        return not (self.excess_bytes or self.errors or self.breaches)


@dataclass(frozen=True)
class Rules:
    """The defaults leave the search free, but for the hot loop's cycles, which may never rise."""

    baseline: Baseline
    limit_bytes: int
    choices: Collection[Choice]
    """Those that may change."""
    least_workgroups: int = 0
    keeps_score: bool = False
    """And risks no spill."""
    wants_gain: bool = False
    """Whether each change must gain cycles or a workgroup."""
    keeps_barriers: bool = False
    keeps_rows: bool = False
    # The rest are for a retreat from a finalist that failed.
    keeps_vgprs: bool = False
    keeps_scratch: bool = False
    keeps_copies: bool = False
    keeps_partitions: bool = False
    banned: Collection[TensorLayouts] = ()

    def admits_tensors(self, tensors: TensorLayouts) -> bool:
        """All that can be told before any buffer is looked at."""
        old = self.baseline.trial.tensors
        if tensors is old:
            return True
        if tensors in self.banned or (self.keeps_vgprs and tensors.vgprs > old.vgprs):
            return False
        if self.keeps_scratch:
            uses = tensors.scratch_uses.items()
            return all(use.barriers <= old.scratch_uses[op].barriers for op, use in uses)
        watched = self.baseline.watched if self.keeps_barriers else ()
        return all(tensors.barriers[loop] <= old.barriers[loop] for loop in watched)

    def admits(self, candidate: Candidate) -> bool:
        old = self.baseline.trial.candidates[candidate.retyping.buffers]
        more_copies = candidate.best_case.copy_instructions > old.best_case.copy_instructions
        more_partitions = candidate.retyping.root.partitions > old.retyping.root.partitions
        return not (
            (self.keeps_rows and candidate.cuts_rows)
            or (self.keeps_copies and more_copies)
            or (self.keeps_partitions and more_partitions)
        )

    def free(self) -> Rules:
        """These, and no cost at all."""
        kept = replace(self, keeps_score=True, keeps_barriers=True, keeps_rows=True)
        return replace(kept, wants_gain=True, least_workgroups=self.baseline.workgroups)

    def rank(self, trial: Trial) -> Rank:
        return Rank(
            max(trial.lds_bytes - self.limit_bytes, 0),
            trial.errors,
            self._breaches(trial),
            trial.speed.cycles,
            -self.baseline.fewest_workgroups_of(trial) if self.wants_gain else 0,
            trial.changes if self.wants_gain else 0,
            trial.speed.copy_instructions,
            trial.speed.cache_lines,
            self._blocks(trial.lds_bytes),
            trial.complexity,
            trial.lds_bytes,
        )

    def is_as_good(self, trial: Trial, other: Trial) -> bool:
        """Whether it matches the other in soundness, in workgroups and in each loop's figures."""
        own, theirs = self.rank(trial), self.rank(other)
        return (
            own.is_sound
            and own.negated_workgroups <= theirs.negated_workgroups
            and trial.loop_cycles <= other.loop_cycles
            and trial.worst_loop_cycles <= other.worst_loop_cycles
            and trial.tensors.barriers <= other.tensors.barriers
            and trial.tensors.matrix_cycles <= other.tensors.matrix_cycles
        )

    def _breaches(self, trial: Trial) -> int:
        baseline, count = self.baseline, 0
        for loop in baseline.watched if self.keeps_score else [baseline.hot_loop]:
            old, new = (baseline.bound_of(each, loop) for each in (baseline.trial, trial))
            count += new.cycles > old.cycles or (self.keeps_score and new.score > old.score)
        if baseline.workgroups_of(trial) < self.least_workgroups:
            room_bytes = lds_room(self.least_workgroups, baseline.target)
            count += 1 + self._blocks(max(trial.lds_bytes - room_bytes, 0))
        count += self.keeps_score and baseline.may_spill(trial)
        return count + (self.keeps_vgprs and baseline.more_vgprs(trial) > 0)

    def _blocks(self, size_bytes: int) -> int:
        block = self.baseline.target.allocation_block_bytes
        return align_up(size_bytes, block) // block
