"""Builds the report of a module whose buffers are allocated and whose instructions are selected."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cache, partial
from typing import Any

from gfxlds.analysis.findings.checks import KernelChecks, KernelFacts
from gfxlds.analysis.findings.spills import spill_findings
from gfxlds.analysis.ir.call_graph import function_name, is_private
from gfxlds.analysis.ir.control_flow import Loop
from gfxlds.analysis.ir.decisions import why_not_analysed
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.membar.membar import place_barriers
from gfxlds.analysis.performance.best_change import best_change
from gfxlds.analysis.performance.fetches import bodies_of
from gfxlds.analysis.performance.launch_model import LaunchModel
from gfxlds.analysis.performance.prefetch import Prefetch, prefetch_of
from gfxlds.analysis.performance.registers import Registers
from gfxlds.analysis.performance.work import KernelWork
from gfxlds.analysis.triton.early_dumps import EARLY_STAGE
from gfxlds.dialects import tt
from gfxlds.dialects.common import num_ctas, num_warps, position_of
from gfxlds.report.lds_map import build_lds_map
from gfxlds.report.loop_rows import PrefetchOf, loop_line, loop_rows
from gfxlds.report.records import AccessRow, AnalysedKernel, ReportData
from gfxlds.report.rows import access_rows, barrier_rows, dot_rows, ds_totals, wait_rows
from gfxlds.support.diagnostics import Diagnostic
from gfxlds.support.structs import replace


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
        and not kernel.triton_disagrees
        and not any(map(why_not_analysed, kernel.lds_ops))
        and all(diagnostic.code != EARLY_STAGE for diagnostic in diagnostics)
    )

    bodies = cache(partial(bodies_of, kernel))

    def prefetch_in(loop: Loop, busy_cycles: int) -> Prefetch | None:
        cycles, counts = checks.facts.compute_cycles or busy_cycles, checks.relaxation.safe_counts
        return prefetch_of(kernel, loop, cycles, checks.registers, counts, bodies)

    return Report(
        file=position_of(module).file,
        kernel=next(map(function_name, public_functions), None),
        target=kernel.target.name,
        triton=kernel.triton,
        optimize=optimize,
        warps=num_warps(module),
        workgroups=num_ctas(module),
        complete=is_complete,
        accesses=tuple(accesses),
        diagnostics=_in_line_order([*diagnostics, *checks.diagnostics()]),
        barriers=tuple(barrier_rows(checks)),
        dots=tuple(dot_rows(kernel)),
        waits=tuple(wait_rows(checks)),
        ds_instructions=ds_totals(checks, accesses),
        streaming=checks.facts.is_streaming,
        synchronisation=checks.synchronisation.status,
        assumptions=tuple(checks.facts.assume),
        conditions=tuple(checks.synchronisation.conditions),
        unchecked=tuple(checks.synchronisation.gaps),
        given_launch=checks.facts.launch,
        signature=checks.facts.signature,
        **_fields_of_model(checks.model, accesses, prefetch_in),
    )


def _fields_of_model(
    model: LaunchModel, accesses: Sequence[AccessRow], prefetch_in: PrefetchOf
) -> dict[str, Any]:
    """Return the fields of a report that depend on the kernel's registers."""
    kernel, registers = model.work.kernel, model.work.registers
    lds_map = build_lds_map(kernel, registers)
    loops = loop_rows(model, accesses, prefetch_in)
    prefetch = next((loop.prefetch for loop in loops if loop.is_hot), None)
    return {
        "registers": registers,
        "lds_map": lds_map,
        "loops": tuple(loops),
        "estimate": model.estimate,
        "best_change": best_change(model, lds_map.occupancy, prefetch),
        "analysed": AnalysedKernel(kernel, model),
    }


def with_registers(report: Report, registers: Registers) -> Report:
    """Return a copy of `report` with new register counts, and all that follows from them."""
    kernel = report.analysed.kernel
    registers = replace(registers, waves_per_eu=report.registers.waves_per_eu)
    kept = (diagnostic for diagnostic in report.diagnostics if diagnostic.code != "register-spill")
    work = KernelWork(kernel, place_barriers(kernel), registers)
    model = LaunchModel(work, report.given_launch, report.streaming)
    prefetches = {loop.line: loop.prefetch for loop in report.loops}
    return replace(
        report,
        diagnostics=_in_line_order([*kept, *spill_findings(kernel, registers)]),
        **_fields_of_model(model, report.accesses, lambda loop, _: prefetches.get(loop_line(loop))),
    )


def _in_line_order(diagnostics: Iterable[Diagnostic]) -> tuple[Diagnostic, ...]:
    return tuple(sorted(diagnostics, key=lambda diagnostic: diagnostic.line))
