"""A trial written out, read back, analysed afresh and proved."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from gfxlds.advice.tuning.rewrite import rewrite
from gfxlds.advice.tuning.search_space import SearchSpace
from gfxlds.advice.tuning.trials import Trial
from gfxlds.analysis.traversal import ops_in
from gfxlds.dialects.common import position_of
from gfxlds.dialects.syntax import parse_module, print_module
from gfxlds.execution.proof import prove_module
from gfxlds.passes.pipeline import deciding_passes, run_passes
from gfxlds.report.build import Report, build_report
from gfxlds.report.records import AccessRow
from gfxlds.support.diagnostics import Diagnostic, InputError

UNSAFE = frozenset({"misaligned-transposed-load", "buffer-too-small", "conversion-aborts-triton"})
"""Warnings that mean a wrong or missing binary, and so count as errors here."""

_FILENAME = "<tuned>"


@dataclass(frozen=True)
class Result:
    trial: Trial
    ttgir: str
    report: Report
    origins: Mapping[Operation, Operation]
    """For each op of the report's module, that of the input."""

    @staticmethod
    def of(space: SearchSpace, trial: Trial) -> Result:
        retypings = (each.retyping for each in trial.candidates.values())
        module, origins = rewrite(space.kernel.module, retypings, trial.registers.tilings.values())
        report = report_of_text(ttgir := print_module(module))
        in_order = (origins[op] for op in ops_in(module))
        return Result(trial, ttgir, report, dict(zip(ops_in(report.module), in_order, strict=True)))

    @property
    def rows(self) -> dict[Operation, AccessRow]:
        """By the op of the input."""
        return {self.origins[row.operation]: row for row in self.report.accesses if row.operation}

    def failed_proofs(self) -> set[Operation]:
        """The ops of the input whose accesses `gfxlds.verify` refutes."""
        module = parse_module(self.ttgir, _FILENAME)
        run_passes(module, deciding_passes())
        lines = {failure.line for failure in prove_module(module).failures}
        return {old for new, old in self.origins.items() if position_of(new).line in lines}


def report_of(module: ModuleOp, transposed_loads: bool = True) -> Report:
    return build_report(*run_passes(module, deciding_passes(False, transposed_loads)))


def report_of_text(ttgir: str) -> Report:
    return report_of(parse_module(ttgir, _FILENAME))


def faults(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    return [each for each in diagnostics if each.severity == "error" or each.code in UNSAFE]


def first_to_hold(
    space: SearchSpace, trials: Iterable[Trial], original: Result, limit_bytes: int
) -> Result | None:
    """The search has a model of its own, so nothing that it says is shown unchecked."""
    for trial in trials:
        try:
            result = Result.of(space, trial)
            if _holds(result, original, limit_bytes):
                return result
        except InputError:
            continue
    return None


def _holds(result: Result, original: Result, limit_bytes: int) -> bool:
    before, after = original.report, result.report
    old, new = (
        Counter(fault.code for fault in faults(each.diagnostics)) for each in (before, after)
    )
    is_mended = new.total() < old.total() or before.lds_bytes > limit_bytes
    if after.lds_bytes > limit_bytes or new - old:
        return False
    if not is_mended and _hot_loop_cycles(after) > _hot_loop_cycles(before):
        return False
    failed = result.failed_proofs()
    return not failed or failed <= original.failed_proofs()


def _hot_loop_cycles(report: Report) -> int:
    return report.hot_loop.cycles if report.hot_loop else 0
