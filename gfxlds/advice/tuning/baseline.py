"""The kernel as it came, and how far a trial may grow from it before something is lost."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from gfxlds.advice.tuning.candidates import FEW_VGPRS
from gfxlds.advice.tuning.trials import Trial
from gfxlds.analysis.ir.loops import Loop
from gfxlds.analysis.kernel import hottest
from gfxlds.analysis.performance.bounds import LoopBound
from gfxlds.analysis.performance.occupancy import lds_room, occupancy
from gfxlds.analysis.performance.registers import Registers
from gfxlds.target import Target

_BELOW, _ABOVE = 0.9, 4 / 3
"""The margin: how far from an estimate of VGPRs the truth is taken to lie, either way."""


@dataclass(frozen=True)
class Baseline:
    trial: Trial
    bounds: Mapping[Loop | None, LoopBound]
    registers: Registers
    warps: int
    target: Target
    most_vgprs: int
    """What a wave can have before it spills."""
    will_build: bool = False
    """Whether a build has the last word, so that no margin is needed."""

    @cached_property
    def hot_loop(self) -> Loop | None:
        return hottest({loop: (_depth(loop), each.cycles) for loop, each in self.bounds.items()})

    @cached_property
    def watched(self) -> list[Loop | None]:
        """The loops that may not get worse: any of these could be the real hot one."""
        return [loop for loop in self.bounds if _depth(loop) >= _depth(self.hot_loop)]

    @cached_property
    def workgroups(self) -> int:
        """The most that the kernel may have."""
        return self.workgroups_of(self.trial)

    def bound_of(self, trial: Trial, loop: Loop | None) -> LoopBound:
        """The loop's own figures, moved by what the trial changes."""
        old, bound = self.trial, self.bounds.get(loop, LoopBound())
        matrix_cycles = trial.tensors.matrix_cycles[loop] - old.tensors.matrix_cycles[loop]
        barriers = trial.tensors.barriers[loop] - old.tensors.barriers[loop]
        return replace(
            bound,
            cycles=bound.cycles + trial.loop_cycles[loop] - old.loop_cycles[loop],
            matrix_cycles=bound.matrix_cycles + matrix_cycles,
            barriers=max(bound.barriers + barriers, 0),
        )

    def more_vgprs(self, trial: Trial) -> int:
        return trial.vgprs - self.trial.vgprs

    def estimate_of(self, trial: Trial) -> Registers:
        vgprs = max(self.registers.vgprs + self.more_vgprs(trial), 1)
        return Registers(min(vgprs, self.most_vgprs), None, "estimate", self.registers.waves_per_eu)

    def workgroups_of(self, trial: Trial) -> int:
        """To hold against `workgroups`: a trial that takes more VGPRs has the margin against it."""
        if self.more_vgprs(trial) > FEW_VGPRS:
            return self.fewest_workgroups_of(trial)
        is_unchecked = self.registers.source == "build" and not self.will_build
        noise = FEW_VGPRS if is_unchecked and trial.tensors.changed else 0
        return self._workgroups(trial, self._vgprs(_BELOW) + noise)

    def fewest_workgroups_of(self, trial: Trial) -> int:
        more = self.more_vgprs(trial)
        return self._workgroups(trial, self._vgprs(_ABOVE) + more * (more > FEW_VGPRS))

    def lds_allows(self, trial: Trial) -> bool:
        """Whether its LDS, whatever its registers, leaves room for as many workgroups."""
        return trial.lds_bytes <= lds_room(self.workgroups, self.target)

    def may_spill(self, trial: Trial) -> bool:
        """Near the limit, another ctaLayout can tip LLVM over it. At the limit, anything can."""
        more, vgprs = self.more_vgprs(trial), self.registers.vgprs
        if self.will_build:
            return more > FEW_VGPRS and vgprs + more > self.most_vgprs
        if self.registers.spills or vgprs >= self.most_vgprs:
            return trial.changes > 0
        is_new = more > FEW_VGPRS or bool(trial.tensors.changed)
        return is_new and vgprs * _ABOVE + more > self.most_vgprs

    def _vgprs(self, margin: float) -> int:
        return round(self.registers.vgprs * (margin if self.registers.source == "estimate" else 1))

    def _workgroups(self, trial: Trial, vgprs: int) -> int:
        waves = self.registers.waves_per_eu
        return occupancy(trial.lds_bytes, self.warps, self.target, vgprs, waves).workgroups_per_wgp


def _depth(loop: Loop | None) -> int:
    return loop.depth if loop else 0
