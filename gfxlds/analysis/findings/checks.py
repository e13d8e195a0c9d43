"""The findings about a whole kernel, once its buffers are placed and its instructions chosen."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from xdsl.ir import Operation

from gfxlds.analysis.findings import access_findings, conflicts
from gfxlds.analysis.findings.in_flight import crowded_tdm
from gfxlds.analysis.findings.partitioning import useless_partitioning
from gfxlds.analysis.ir.loops import Loop
from gfxlds.analysis.kernel import LdsKernel, hottest
from gfxlds.analysis.membar.membar import place_barriers
from gfxlds.analysis.membar.records import Barriers
from gfxlds.analysis.performance.bounds import LoopBound, dots_of, loop_bounds
from gfxlds.analysis.performance.matrix import lacking_instruction
from gfxlds.analysis.performance.occupancy import heeded_waves_per_eu
from gfxlds.analysis.performance.registers import Pressure, Registers, estimate
from gfxlds.analysis.races.check import SyncFinding, Synchronisation, check_synchronisation
from gfxlds.analysis.races.needless import Needs, needed_barriers, needless_barriers
from gfxlds.dialects import tt
from gfxlds.dialects.common import name_of, position_of
from gfxlds.support.diagnostics import Diagnostic
from gfxlds.support.phrases import counted


@dataclass(frozen=True)
class Given:
    """What is known of a kernel beyond its text."""

    registers: Registers | None = None
    is_streaming: bool = False
    compute_cycles: int | None = None
    """One iteration's work, for the model of prefetching."""
    waves_per_eu: object = None
    """Triton's option, as the build or the user gave it."""
    why_estimated: str | None = None


class KernelChecks:
    """Each part is worked out on first use."""

    def __init__(self, kernel: LdsKernel, given: Given | None = None) -> None:
        self.kernel, self.given = kernel, given or Given()

    @cached_property
    def bounds(self) -> dict[Loop | None, LoopBound]:
        return loop_bounds(self.kernel, self.barriers, self.given.is_streaming)

    @cached_property
    def hot_loop(self) -> Loop | None:
        return hottest(
            {loop: (loop.depth if loop else 0, b.cycles) for loop, b in self.bounds.items()}
        )

    @cached_property
    def registers(self) -> Registers:
        kernel, built = self.kernel, self.given.registers
        waves = heeded_waves_per_eu(self.given.waves_per_eu, kernel.warps, kernel.target)
        if built:
            return replace(built, waves_per_eu=waves or built.waves_per_eu)
        demand = Pressure(kernel.module, kernel.target).demand()
        found = estimate(demand, kernel.warps, kernel.target, waves)
        return replace(found, why_estimated=self.given.why_estimated)

    @cached_property
    def barriers(self) -> Barriers:
        return place_barriers(self.kernel)

    @cached_property
    def synchronisation(self) -> Synchronisation:
        return check_synchronisation(self.kernel, self.barriers)

    @cached_property
    def needs(self) -> Needs:
        return needed_barriers(self.barriers, self.synchronisation)

    def diagnostics(self) -> list[Diagnostic]:
        """A race is a warning here, as the kernel still compiles; it is `verify` that fails."""
        kernel = self.kernel
        races = (each for each in self.synchronisation.findings if not _is_said_by_selection(each))
        return [
            *(replace(each.diagnostic, severity="warning") for each in races),
            *(
                d
                for op, priced in kernel.priced.items()
                for d in conflicts.of_access(priced, self._is_at_floor(op))
            ),
            *crowded_tdm(self.synchronisation.traces, kernel.target),
            *spill_findings(kernel, self.registers),
            *self._of_dots(),
            *map(_unknown_user, kernel.unknown_users),
            *useless_partitioning(kernel),
            *needless_barriers(kernel, self.barriers, self.needs),
        ]

    def _is_at_floor(self, op: Operation) -> bool:
        """Whether LDS sets the floor of the op's loop; or, with no loop, of the whole kernel."""
        loop = self.kernel.loop_of(op)
        return self.bounds[loop].limited_by == "lds" and (loop is not None or self.hot_loop is None)

    def _of_dots(self) -> Iterator[Diagnostic]:
        for op, work in dots_of(self.kernel).items():
            if lack := lacking_instruction(op, work, self.kernel.target):
                yield Diagnostic("error", "unsupported-op", lack[0], position_of(op), lack[1])
            if work.copies > 1:
                message = (
                    f"{work.copies} warps repeat one another's matrix instructions for this dot"
                )
                fix = "lay the warps along a dimension that has a tile for each, or use fewer warps"
                severity = "warning" if self.kernel.loop_of(op) else "remark"
                yield Diagnostic(severity, "repeated-matrix-work", message, position_of(op), fix)


def spill_findings(kernel: LdsKernel, registers: Registers) -> Iterator[Diagnostic]:
    if registers.spills:
        message = f"Triton's build spills {counted(registers.spills, 'VGPR')} to memory"
        fix = "use smaller tiles, or keep fewer of them live at once"
        function = next((op for op in kernel.ops if isinstance(op, tt.FuncOp)), kernel.module)
        yield Diagnostic("warning", "register-spill", message, position_of(function), fix)


def _is_said_by_selection(finding: SyncFinding) -> bool:
    """A constant index that is out of range has its own warning."""
    views = (each.owner for each in finding.op.operands if isinstance(each.owner, Operation))
    return finding.diagnostic.code == "slot-out-of-range" and any(
        each.code == "slot-out-of-range" for view in views for each in access_findings.of_op(view)
    )


def _unknown_user(op: Operation) -> Diagnostic:
    is_call = isinstance(op, tt.CallOp)
    what = "calls a function with no body" if is_call else "is not an op of Triton 3.9.0"
    message = (
        f"{name_of(op)} {what}. It keeps its buffers alive, "
        "but its traffic and any scratch of its own are missing from this report"
    )
    return Diagnostic("warning", "unknown-op", message, position_of(op))
