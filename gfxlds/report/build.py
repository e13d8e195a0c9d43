"""Builds the report of a module that has been allocated and selected."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import cast

from xdsl.ir import Operation

from gfxlds.analysis.findings.checks import Given, KernelChecks, spill_findings
from gfxlds.analysis.ir.calls import function_name, is_private
from gfxlds.analysis.ir.choices import outstanding, why_not_analysed
from gfxlds.analysis.ir.loops import Loop
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.performance.bounds import LoopBound, dots_of
from gfxlds.analysis.performance.prefetch import prefetch_of
from gfxlds.analysis.performance.registers import Registers
from gfxlds.analysis.triton.early_dumps import EARLY_STAGE
from gfxlds.analysis.triton.wait_counts import stated_count
from gfxlds.dialects import tt
from gfxlds.dialects.common import num_ctas, num_warps, position_of, source_of
from gfxlds.report.access_rows import access_rows
from gfxlds.report.barrier_rows import barrier_rows
from gfxlds.report.ds_totals import ds_totals
from gfxlds.report.lds_map import build_lds_map
from gfxlds.report.records import AccessRow, AnalysedKernel, DotRow, LoopRow, ReportData, WaitRow
from gfxlds.support.diagnostics import Diagnostic


class Report(ReportData):
    """Everything that `gfxlds.analyze` knows about a module. `str` gives the command's text."""

    def __str__(self) -> str:
        from gfxlds.report.terminal.report import report_page

        return str(report_page(self))

    def _repr_html_(self) -> str:
        """How a notebook shows it."""
        from gfxlds.report.html import notebook

        return notebook(self)


def build_report(
    kernel: LdsKernel,
    diagnostics: Sequence[Diagnostic] = (),
    optimize: bool = False,
    given: Given | None = None,
) -> Report:
    """`diagnostics` are those of the passes; the report adds those of `check-lds`."""
    module, rows = kernel.module, access_rows(kernel)
    checks = KernelChecks(kernel, given)
    busy = (loop for loop, bound in checks.bounds.items() if loop and bound.score)
    bodies: dict[Loop | None, list[AccessRow]] = {loop: [] for loop in busy}
    for row in rows:
        bodies.setdefault(kernel.loop_of(cast(Operation, row.operation)), []).append(row)
    kernels = (op for op in module.ops if isinstance(op, tt.FuncOp) and not is_private(op))
    return Report(
        file=position_of(module).file,
        kernel=next(map(function_name, kernels), None),
        target=kernel.target.name,
        optimize=optimize,
        warps=num_warps(module),
        workgroups=num_ctas(module),
        complete=not kernel.unknown_users
        and not any(map(why_not_analysed, kernel.lds_ops))
        and all(each.code != EARLY_STAGE for each in diagnostics),
        lds_map=build_lds_map(kernel, checks.registers),
        accesses=tuple(rows),
        loops=tuple(sorted(_loop_rows(bodies, checks), key=lambda loop: loop.line or 0)),
        diagnostics=tuple(sorted([*diagnostics, *checks.diagnostics()], key=lambda d: d.line)),
        barriers=tuple(barrier_rows(checks)),
        dots=tuple(_dot_rows(kernel)),
        waits=tuple(_wait_rows(kernel)),
        registers=checks.registers,
        ds_instructions=ds_totals(checks, rows),
        streaming=checks.given.is_streaming,
        unchecked=tuple(checks.synchronisation.gaps),
        analysed=AnalysedKernel(kernel),
    )


def _summed(counts: Iterable[Mapping[str, int]]) -> dict[str, int]:
    return dict(sum(map(Counter, counts), Counter[str]()))


def with_registers(report: Report, registers: Registers) -> Report:
    """As `build_report` would have made it with these."""
    kernel = report.analysed.kernel
    registers = replace(registers, waves_per_eu=report.registers.waves_per_eu)
    kept = (each for each in report.diagnostics if each.code != "register-spill")
    found = sorted([*kept, *spill_findings(kernel, registers)], key=lambda each: each.line)
    lds_map = build_lds_map(kernel, registers)
    return replace(report, registers=registers, lds_map=lds_map, diagnostics=tuple(found))


def _line_of(loop: Loop | None) -> int | None:
    return position_of(loop.head).line if loop else None


def _dot_rows(kernel: LdsKernel) -> Iterator[DotRow]:
    for op, work in sorted(dots_of(kernel).items(), key=lambda item: position_of(item[0]).line):
        yield DotRow(
            line=position_of(op).line,
            op=op.name,
            shape=work.shape,
            instructions=work.count,
            matrix_cycles=work.cycles,
            loop_line=_line_of(kernel.loop_of(op)),
        )


def _wait_rows(kernel: LdsKernel) -> Iterator[WaitRow]:
    for op in (each.op for each in kernel.events if each.kind == "wait"):
        yield WaitRow(
            line=position_of(op).line,
            op=op.name,
            count=stated_count(op),
            outstanding=outstanding(op),
            loop_line=_line_of(kernel.loop_of(op)),
        )


def _loop_rows(
    bodies: dict[Loop | None, list[AccessRow]], checks: KernelChecks
) -> Iterator[LoopRow]:
    for loop, rows in bodies.items():
        source, bound = source_of(loop.head) if loop else None, checks.bounds.get(loop, LoopBound())
        compute_cycles = checks.given.compute_cycles or max(bound.cycles, bound.matrix_cycles)
        yield LoopRow(
            line=_line_of(loop),
            depth=loop.depth if loop else 0,
            parent_line=_line_of(loop.parent) if loop else None,
            trips=loop.trips if loop else 1,
            source_file=source.file if source else None,
            source_line=source.line if source else None,
            instructions=_summed(row.instructions for row in rows),
            likely_instructions=_summed(row.likely_instructions for row in rows),
            bank_cycles=sum(row.bank_cycles or 0 for row in rows),
            cycles=sum(row.cycles or 0 for row in rows),
            ideal_cycles=sum(row.ideal_cycles or 0 for row in rows),
            worst_cycles=sum(row.worst_cycles or 0 for row in rows),
            access_lines=tuple(row.line for row in rows),
            unpriced_lines=tuple(row.line for row in rows if row.cycles is None),
            barriers=bound.barriers,
            matrix_cycles=bound.matrix_cycles,
            global_bytes=bound.global_bytes,
            hbm_cycles=bound.hbm_cycles,
            bound_cycles=bound.bound_cycles,
            limited_by=bound.limited_by,
            score=bound.score,
            prefetch=loop and prefetch_of(checks.kernel, loop, compute_cycles),
            weight=loop.weight if loop else 1,
        )
