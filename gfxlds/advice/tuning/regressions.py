"""The ways in which a tuned kernel can be worse than the original.

`Baseline` predicts them cheaply for a trial, which is a proposed set of layouts. `regressions`
finds them by comparing the full reports of the two kernels.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Literal, NamedTuple

from msgspec import Struct

from gfxlds.advice.tuning.candidates import FEW_VGPRS
from gfxlds.advice.tuning.trials import Trial
from gfxlds.advice.tuning.versions import Version
from gfxlds.analysis.ir.control_flow import Loop
from gfxlds.analysis.performance.launch_model import Iteration, LaunchModel
from gfxlds.analysis.performance.occupancy import lds_room, occupancy
from gfxlds.analysis.performance.registers import HIGH_MARGIN, LOW_MARGIN, Registers
from gfxlds.analysis.performance.work import Work
from gfxlds.analysis.triton import copies
from gfxlds.dialects.common import position_of
from gfxlds.report.records import LoopRow
from gfxlds.support.codes import RACES, Property, codes_with
from gfxlds.support.diagnostics import Diagnostic
from gfxlds.support.phrases import counted
from gfxlds.support.structs import replace
from gfxlds.target import Target

RegressionKind = Literal[
    "unsafe", "cycles", "spill", "score", "workgroup", "barrier", "rows", "queue"
]
"""A way in which a tuned kernel can be worse than the original.

In order, they are: a new race, error or miscompilation, or a worse verdict on its synchronisation;
more LDS cycles in the hot loop; more spills; more estimated cycles for a loop (its score) or for
the launch; lower occupancy; more barriers; TDM rows cut to less than a cache line; and more TDM
instructions in flight than a wave can have.
"""

NO_REGRESSION = frozenset[RegressionKind]()
TRADE_OFFS = frozenset[RegressionKind]({"workgroup", "barrier", "rows", "queue"})
"""The regressions that the tuner accepts if the hot loop gets much faster in return.

They are lower occupancy, more barriers, TDM rows shorter than a cache line, and too many TDM
instructions in flight.
"""
SAME_OCCUPANCY = TRADE_OFFS - {"workgroup"}
"""The regressions that the tuner may accept when it has to keep the occupancy.

As with `TRADE_OFFS`, the hot loop must get much faster in return.
"""
NO_LIMITS = TRADE_OFFS | frozenset[RegressionKind]({"spill", "score"})
"""The regressions that `--fewest-cycles` accepts."""
LAST_RESORT = NO_LIMITS | frozenset[RegressionKind]({"cycles"})
"""The regressions that are accepted to fix an LDS overflow, error or miscompilation."""

_MISCOMPILES = codes_with(Property.MISCOMPILE)
STATUSES = ("proved", "conditional", "unknown", "failed")
"""The verdicts on a kernel's synchronisation, from the best to the worst."""


class Regression(NamedTuple):
    kind: RegressionKind
    sentence: str


def faults(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    """Return the errors, and the warnings that mean a wrong or missing binary."""
    return [d for d in diagnostics if d.severity == "error" or d.code in _MISCOMPILES]


def regressions(original: Version, result: Version, baseline: Baseline) -> list[Regression]:
    """Return each way in which the report of `result` is worse than that of `original`."""
    if result is original:
        return []
    return [
        *_unsafe(original, result),
        *_registers(original, result, baseline),
        *_loops(original, result),
        *_queue(original, result),
        *_rows(original, result, baseline.target.cache_line_bytes),
    ]


def _unsafe(original: Version, result: Version) -> Iterator[Regression]:
    def findings(version: Version) -> Counter[tuple[str, int | None]]:
        diagnostics = version.report.diagnostics
        races = ((d.code, version.input_lines.get(d.line)) for d in diagnostics if d.code in RACES)
        return Counter([*races, *((d.code, None) for d in faults(diagnostics))])

    def unchecked(version: Version) -> set[int | None]:
        return {version.input_lines.get(gap.line) for gap in version.report.unchecked}

    for code, line in findings(result) - findings(original):
        yield Regression("unsafe", f"It has a new {code}{f' on line {line}' if line else ''}.")
    before, after = original.report, result.report
    if STATUSES.index(after.synchronisation) > STATUSES.index(before.synchronisation):
        statuses = f"{after.synchronisation}, where it was {before.synchronisation}"
        yield Regression("unsafe", f"Its synchronisation is {statuses}.")
    elif after.synchronisation == "conditional" and set(after.conditions) - set(before.conditions):
        yield Regression("unsafe", f"It is safe only if {' and '.join(after.conditions)}.")
    elif unchecked(result) - unchecked(original):
        yield Regression("unsafe", "Less of its synchronisation can be checked.")
    if result.build_error:
        yield Regression("unsafe", f"{result.build_error}.")


def _registers(original: Version, result: Version, baseline: Baseline) -> Iterator[Regression]:
    before, after = original.report, result.report
    old, new = (report.lds_map.occupancy.workgroups_per_wgp for report in (before, after))
    old_spills, new_spills = before.registers.spills, after.registers.spills
    more = f"about {counted(baseline.more_vgprs(result.trial), 'more VGPR')}"
    if old_spills is not None and new_spills is not None:
        if new_spills > old_spills:
            yield Regression("spill", f"It spills {new_spills:,} VGPRs, up from {old_spills:,}.")
    elif baseline.may_spill(result.trial):
        need = f", and needs {more}" if baseline.more_vgprs(result.trial) > 0 else ""
        yield Regression("spill", f"It may spill: it is near the limit of VGPRs{need}.")
    if new < old:
        fall = f"from {old} to {counted(new, 'workgroup')} on a {after.unit}"
        yield Regression("workgroup", f"Occupancy falls {fall}.")
    elif new_spills is None and baseline.workgroups_of(result.trial) < baseline.workgroups:
        yield Regression("workgroup", "It may lose a workgroup, which only a build can tell.")


def _loops(original: Version, result: Version) -> Iterator[Regression]:
    """Yield the regressions in the cycles, score and barriers of the kernel's loops.

    Every loop nested at least as deeply as the hot loop is compared, since run-time arguments
    decide which of them really runs most.
    """
    old_hot, new_hot = original.report.hot_loop, result.report.hot_loop
    before = {loop.line: loop for loop in original.report.loops}
    least_depth = old_hot.depth if old_hot else 0
    after = {
        result.input_lines.get(loop.line): loop
        for loop in result.report.loops
        if loop.depth >= least_depth
    }
    for line, new in after.items():
        old = before.get(line)
        is_hot = old is not None and old is old_hot
        name = "the hot loop" if is_hot else f"the loop on line {line}"
        yield from _loop(name if line else "the kernel", old, new, is_hot)
    if old_hot and new_hot and result.input_lines.get(new_hot.line) != old_hot.line:
        yield from _loop("the hot loop", old_hot, new_hot, is_hot=True)
    old, new = original.report.launch, result.report.launch
    if old and new and new.cycles > old.cycles:
        figures = f"{new.cycles:,} estimated cycles, up from {old.cycles:,}"
        yield Regression("score", f"The launch takes {figures}.")


def _loop(name: str, old: LoopRow | None, new: LoopRow, is_hot: bool) -> Iterator[Regression]:
    kinds: tuple[tuple[RegressionKind, str, str], ...] = (
        ("cycles" if is_hot else "score", "cycles", "LDS cycles"),
        ("score", "score", "estimated cycles"),
        ("barrier", "barriers", "barriers"),
    )
    for kind, field, noun in kinds:
        was, now = getattr(old, field, 0), getattr(new, field)
        if now > was:
            yield Regression(kind, f"{name.capitalize()} has {now:,} {noun}, up from {was:,}.")


def _queue(original: Version, result: Version) -> Iterator[Regression]:
    old, new = ({d.code for d in version.report.diagnostics} for version in (original, result))
    if "tdm-in-flight" in new - old:
        yield Regression(
            "queue", "It needs more tensor instructions in flight than a wave can have."
        )


def _rows(original: Version, result: Version, line_bytes: int) -> Iterator[Regression]:
    for (old, new), line in narrowed_rows(original, result).items():
        if new < line_bytes:
            rows = f"rows of {new} bytes, down from {old}"
            yield Regression(
                "rows", f"The copy on line {line} moves {rows}: less than a cache line."
            )


def narrowed_rows(original: Version, result: Version) -> dict[tuple[int, int], int]:
    """Find the TDM copies whose rows are shorter in `result` than in `original`.

    Return a map from (old row bytes, new row bytes) to the line of the first such copy.
    """
    return {
        (old.row_bytes, new.row_bytes): position_of(op).line
        for op, row in reversed(original.rows.items())
        if isinstance(op, copies.TdmOp) and op in result.rows
        for old, new in zip(row.copies, result.rows[op].copies)
        if new.row_bytes < old.row_bytes
    }


class Baseline(Struct, frozen=True, dict=True):
    """The original kernel's cycles, registers and occupancy.

    Its methods predict the same figures for a trial, which is a proposed set of layouts.
    """

    trial: Trial
    model: LaunchModel
    registers: Registers
    warps: int
    target: Target
    most_vgprs: int
    """The VGPRs that a wave can have before it spills."""
    will_build: bool = False
    """Whether trials will be compiled with Triton, which gives their real VGPR counts.

    If so, the search need not reject a trial whose estimated VGPRs are merely close to the limit.
    """

    @property
    def hot_loop(self) -> Loop | None:
        return self.model.hot_loop

    @cached_property
    def watched(self) -> list[Loop | None]:
        """The loops that tuning must not slow down: those nested as deeply as the hot loop.

        With other trip counts, any of them could be the one that matters most.
        """
        return [loop for loop in self.model.iterations if _depth(loop) >= _depth(self.hot_loop)]

    @cached_property
    def workgroups(self) -> int:
        """The original kernel's occupancy, in workgroups on one WGP or CU.

        If its VGPR count is only an estimate, this is the optimistic figure.
        """
        return self.workgroups_of(self.trial)

    @cached_property
    def scores(self) -> dict[Loop | None, int]:
        return {loop: self.score_of(self.trial, loop) for loop in self.watched}

    def score(self, version: Trial | Version) -> float:
        """Return the estimated cycles of one iteration of the hot loop.

        They are predicted for a `Trial`, and read from the report for an analysed `Version`.
        """
        if isinstance(version, Trial):
            return self.score_of(version, self.hot_loop)
        return version.report.hot_loop.score if version.report.hot_loop else 0

    def score_of(self, trial: Trial, loop: Loop | None) -> int:
        """Predict the estimated cycles of one iteration of a loop under a trial's layouts.

        Its work is the original kernel's, plus the change that the tuner's fast model finds.
        """
        old, (work, stalls) = self.trial, self.model.iterations[loop]
        change = Work(
            lds_cycles=trial.loop_cycles[loop] - old.loop_cycles[loop],
            bank_cycles=trial.loop_bank_cycles[loop] - old.loop_bank_cycles[loop],
            matrix_cycles=trial.tensors.matrix_cycles[loop] - old.tensors.matrix_cycles[loop],
            barriers=trial.tensors.barriers[loop] - old.tensors.barriers[loop],
        )
        work = Work(*(max(amount + more, 0) for amount, more in zip(work, change)))
        # The margins on VGPRs shift both predictions alike, so only their difference is used.
        workgroups = self.model.occupancy + self.workgroups_of(trial) - self.workgroups
        return round(self.model.time_of(Iteration(work, stalls), workgroups).cycles)

    def more_vgprs(self, trial: Trial) -> int:
        return trial.vgprs - self.trial.vgprs

    def estimate_of(self, trial: Trial) -> Registers:
        """Return a trial's estimated registers. The original's assembly still gives its work."""
        vgprs = min(max(self.registers.vgprs + self.more_vgprs(trial), 1), self.most_vgprs)
        estimate = Registers(vgprs, None, "estimate", self.registers.waves_per_eu)
        return replace(estimate, assembly=self.registers.assembly, demand=self.registers.demand)

    def workgroups_of(self, trial: Trial) -> int:
        """Predict how many workgroups fit on one WGP or CU under a trial's layouts.

        VGPR estimates are uncertain. The pessimistic one is used only if the trial needs clearly
        more VGPRs than the original kernel.
        """
        if self.more_vgprs(trial) > FEW_VGPRS:
            return self.fewest_workgroups_of(trial)
        is_unchecked = self.registers.source == "build" and not self.will_build
        noise = FEW_VGPRS if is_unchecked and trial.tensors.changed else 0
        return self._workgroups(trial, self._vgprs(LOW_MARGIN) + noise)

    def fewest_workgroups_of(self, trial: Trial) -> int:
        more = self.more_vgprs(trial)
        added = more if more > FEW_VGPRS else 0
        return self._workgroups(trial, self._vgprs(HIGH_MARGIN) + added)

    def lds_allows(self, trial: Trial) -> bool:
        """Return whether a trial's LDS size allows the original kernel's occupancy."""
        return trial.lds_bytes <= lds_room(self.workgroups, self.target)

    def may_spill(self, trial: Trial) -> bool:
        """Return whether a trial's layouts might make the kernel spill registers.

        If Triton will not compile the result, the test is cautious. A new ctaLayout or clearly more
        VGPRs count as a risk when the kernel is near the VGPR limit, and any change counts when it
        is already at the limit.
        """
        more, vgprs = self.more_vgprs(trial), self.registers.vgprs
        if self.will_build:
            return more > FEW_VGPRS and vgprs + more > self.most_vgprs
        if self.registers.spills or vgprs >= self.most_vgprs:
            return trial.changes > 0
        is_new = more > FEW_VGPRS or bool(trial.tensors.changed)
        return is_new and vgprs * HIGH_MARGIN + more > self.most_vgprs

    def _vgprs(self, margin: float) -> int:
        return round(self.registers.vgprs * (margin if self.registers.source == "estimate" else 1))

    def _workgroups(self, trial: Trial, vgprs: int) -> int:
        waves = self.registers.waves_per_eu
        return occupancy(trial.lds_bytes, self.warps, self.target, vgprs, waves).workgroups_per_wgp


def _depth(loop: Loop | None) -> int:
    return loop.depth if loop else 0
