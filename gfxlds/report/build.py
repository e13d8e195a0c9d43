"""Builds the report of a module whose buffers are allocated and whose instructions are selected."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from gfxlds.analysis.findings.checks import KernelChecks, KernelFacts
from gfxlds.analysis.findings.spills import spill_findings
from gfxlds.analysis.ir.call_graph import function_name, is_private
from gfxlds.analysis.ir.decisions import why_not_analysed
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.performance.registers import Registers
from gfxlds.analysis.triton.early_dumps import EARLY_STAGE
from gfxlds.dialects import tt
from gfxlds.dialects.common import num_ctas, num_warps, position_of
from gfxlds.report.lds_map import build_lds_map
from gfxlds.report.records import AnalysedKernel, ReportData
from gfxlds.report.rows import access_rows, barrier_rows, dot_rows, ds_totals, loop_rows, wait_rows
from gfxlds.support.diagnostics import Diagnostic


class Report(ReportData):
    """The result of `gfxlds.analyze`. `str(report)` is the text that `gfxlds report` prints."""

    def __str__(self) -> str:
        from gfxlds.report.terminal.report import report_page

        return str(report_page(self))

    def _repr_html_(self) -> str:
        """Return the HTML that a notebook shows for this report."""
        from gfxlds.report.html import render_in_iframe

        return render_in_iframe(self)


def build_report(
    kernel: LdsKernel,
    diagnostics: Sequence[Diagnostic] = (),
    optimize: bool = False,
    facts: KernelFacts | None = None,
) -> Report:
    """Run the checks of `check-lds` on a kernel, and return its report.

    `diagnostics` are those of the passes that have already run. The report includes them.
    """
    module = kernel.module
    accesses = access_rows(kernel)
    checks = KernelChecks(kernel, facts)
    public_functions = (op for op in module.ops if isinstance(op, tt.FuncOp) and not is_private(op))
    is_complete = (
        not kernel.unknown_users
        and not any(map(why_not_analysed, kernel.lds_ops))
        and all(diagnostic.code != EARLY_STAGE for diagnostic in diagnostics)
    )
    return Report(
        file=position_of(module).file,
        kernel=next(map(function_name, public_functions), None),
        target=kernel.target.name,
        optimize=optimize,
        warps=num_warps(module),
        workgroups=num_ctas(module),
        complete=is_complete,
        lds_map=build_lds_map(kernel, checks.registers),
        accesses=tuple(accesses),
        loops=tuple(loop_rows(checks, accesses)),
        diagnostics=_in_line_order([*diagnostics, *checks.diagnostics()]),
        barriers=tuple(barrier_rows(checks)),
        dots=tuple(dot_rows(kernel)),
        waits=tuple(wait_rows(checks)),
        registers=checks.registers,
        ds_instructions=ds_totals(checks, accesses),
        streaming=checks.facts.is_streaming,
        synchronisation=checks.synchronisation.status,
        assumptions=tuple(checks.facts.assume),
        conditions=tuple(checks.synchronisation.conditions),
        unchecked=tuple(checks.synchronisation.gaps),
        analysed=AnalysedKernel(kernel),
    )


def with_registers(report: Report, registers: Registers) -> Report:
    """Return a copy of `report` with new register counts, and the occupancy and spills to match."""
    kernel = report.analysed.kernel
    registers = replace(registers, waves_per_eu=report.registers.waves_per_eu)
    kept = (diagnostic for diagnostic in report.diagnostics if diagnostic.code != "register-spill")
    return replace(
        report,
        registers=registers,
        lds_map=build_lds_map(kernel, registers),
        diagnostics=_in_line_order([*kept, *spill_findings(kernel, registers)]),
    )


def _in_line_order(diagnostics: Iterable[Diagnostic]) -> tuple[Diagnostic, ...]:
    return tuple(sorted(diagnostics, key=lambda diagnostic: diagnostic.line))
