"""A trial written out, read back and analysed afresh; then built by Triton, and proved."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from concurrent.futures import Executor, Future
from dataclasses import dataclass, replace
from functools import cached_property

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from gfxlds.advice.tuning.rewrite import rewrite
from gfxlds.advice.tuning.search_space import SearchSpace
from gfxlds.advice.tuning.trials import Trial
from gfxlds.analysis.findings.checks import Given
from gfxlds.analysis.ir.traversal import ops_in
from gfxlds.analysis.performance.registers import Registers
from gfxlds.dialects.common import position_of
from gfxlds.dialects.syntax import parse_module, print_module
from gfxlds.execution.proof import prove_module
from gfxlds.passes.pipeline import deciding_passes, run_passes
from gfxlds.report.build import Report, build_report, with_registers
from gfxlds.report.records import AccessRow
from gfxlds.support.diagnostics import InputError

Build = Callable[[ModuleOp], Registers]
"""Raises InputError if Triton cannot compile the module."""

_FILENAME = "<tuned>"


@dataclass(frozen=True, eq=False)
class Result:
    trial: Trial
    ttgir: str
    report: Report
    origins: Mapping[Operation, Operation]
    """For each op of the report's module, that of the input."""
    build_error: str | None = None

    @cached_property
    def rows(self) -> dict[Operation, AccessRow]:
        """By the op of the input."""
        return {self.origins[row.operation]: row for row in self.report.accesses if row.operation}

    @property
    def score(self) -> int:
        return self.report.hot_loop.score if self.report.hot_loop else 0

    @cached_property
    def input_lines(self) -> dict[int | None, int | None]:
        """For each line of the report, that of the input."""
        pairs = self.origins.items()
        return {None: None} | {position_of(new).line: position_of(old).line for new, old in pairs}

    @cached_property
    def failed_proofs(self) -> set[Operation]:
        """The ops of the input whose accesses `gfxlds.verify` refutes."""
        module = parse_module(self.ttgir, _FILENAME)
        run_passes(module, deciding_passes())
        lines = {failure.line for failure in prove_module(module).failures}
        return {old for new, old in self.origins.items() if position_of(new).line in lines}


class Finalists:
    """The search has a model of its own, so nothing that it says is shown unchecked."""

    def __init__(self, space: SearchSpace, build: Build | None, pool: Executor) -> None:
        """Builds run in `pool`, beside the search."""
        self._space, self._build, self._pool = space, build, pool
        self._analysed: dict[Trial, Result | None] = {}
        self._builds: dict[Trial, Future[Registers]] = {}

    def analysed(self, trial: Trial, given: Given) -> Result | None:
        """None if its text is no valid kernel."""
        if trial not in self._analysed:
            try:
                self._analysed[trial] = self._analyse(trial, given)
            except InputError:
                self._analysed[trial] = None
        return self._analysed[trial]

    def start_build(self, trial: Trial) -> None:
        if self._build and trial not in self._builds:
            self._builds[trial] = self._pool.submit(self._build, self._rewritten(trial)[0])

    def built(self, result: Result) -> Result:
        """With Triton's registers, or its error."""
        self.start_build(result.trial)
        try:
            registers = self._builds[result.trial].result()
        except InputError as error:
            return replace(result, build_error=error.diagnostic.message)
        return replace(result, report=with_registers(result.report, registers))

    def _analyse(self, trial: Trial, given: Given) -> Result:
        module, origins = self._rewritten(trial)
        report = report_of_text(ttgir := print_module(module), given)
        in_order = (origins[op] for op in ops_in(module))
        return Result(trial, ttgir, report, dict(zip(ops_in(report.module), in_order, strict=True)))

    def _rewritten(self, trial: Trial) -> tuple[ModuleOp, dict[Operation, Operation]]:
        retypings = (each.retyping for each in trial.candidates.values())
        return rewrite(self._space.kernel.module, retypings, trial.tensors.changed)


def report_of(
    module: ModuleOp, transposed_loads: bool = True, given: Given | None = None
) -> Report:
    kernel, found = run_passes(module, deciding_passes(False, transposed_loads))
    return build_report(kernel, found, given=given)


def report_of_text(ttgir: str, given: Given) -> Report:
    return report_of(parse_module(ttgir, _FILENAME), given=given)
