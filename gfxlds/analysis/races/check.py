"""The verdict on a kernel's synchronisation: proved, conditional, failed or unknown."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from xdsl.ir import Operation

from gfxlds.analysis.ir.call_graph import calls_to
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.membar.barriers import Barriers
from gfxlds.analysis.races.global_memory.check import GlobalCheck
from gfxlds.analysis.races.happens_before.faults import Hang, OrderingFault
from gfxlds.analysis.races.happens_before.witness import describe, identity, moments_of
from gfxlds.analysis.races.masked_copies.check import check_masked_copies
from gfxlds.analysis.races.op_steps import OpSteps
from gfxlds.analysis.races.prover import Outcome, Prover
from gfxlds.analysis.races.replay import Run
from gfxlds.analysis.races.search import StateSpace
from gfxlds.analysis.races.sizes import example_run, least_safe_size, size_arguments
from gfxlds.analysis.symbolic import terms
from gfxlds.analysis.symbolic.assumptions import read_assumptions
from gfxlds.analysis.symbolic.inputs import Inputs
from gfxlds.analysis.symbolic.terms import Symbol, Term
from gfxlds.dialects import tt, ttg
from gfxlds.dialects.common import OpaqueOp, name_of, position_of
from gfxlds.support.diagnostics import Diagnostic, Status, Unchecked, status_of
from gfxlds.support.witnesses import Witness

_MAX_CONDITIONS = 4
"""How often a size's lower bound is raised before the kernel is called failed."""
_ORDERING_WORDS = re.compile(r"wait|barrier|fence|sync")
_LDS_WORDS = re.compile(r"\bds_|lds|\btensor_")


class SyncFinding(NamedTuple):
    """A race, a deadlock or a bad access, with the inputs that show it."""

    diagnostic: Diagnostic
    op: Operation
    other: Operation | None
    witness: Witness
    fault: OrderingFault | None = None
    run: Run | None = None
    """The run of the witness, if the fault was found in one."""


@dataclass
class Synchronisation:
    """The result of the race check."""

    failures: list[SyncFinding] = field(default_factory=list[SyncFinding])
    """The faults that some inputs lead to, however large the problem is."""
    conditions: list[str] = field(default_factory=list[str])
    """Lower bounds on sizes, such as "n >= 2", under which the kernel is proved."""
    small_faults: list[SyncFinding] = field(default_factory=list[SyncFinding])
    """The faults that `conditions` rule out."""
    warnings: list[SyncFinding] = field(default_factory=list[SyncFinding])
    """The faults that need an empty problem."""
    unchecked: dict[Operation, str] = field(default_factory=dict[Operation, str])
    provers: list[Prover] = field(default_factory=list[Prover])
    """The prover of each kernel in the module."""
    proofs: list[StateSpace] = field(default_factory=list[StateSpace])
    """The state space of each kernel that is proved."""
    global_checks: list[GlobalCheck] = field(default_factory=list[GlobalCheck])

    def add(self, check: GlobalCheck) -> None:
        """Add the verdict on one kernel's global memory."""
        self.global_checks.append(check)
        self.failures += (SyncFinding(*race) for race in check.failures)
        self.small_faults += (SyncFinding(*race) for race in check.small_faults)
        self.warnings += (SyncFinding(*race) for race in check.warnings)
        self.conditions += check.conditions
        self.unchecked |= check.unchecked

    @property
    def status(self) -> Status:
        return status_of(self.failures, self.unchecked, self.conditions)

    @property
    def findings(self) -> list[SyncFinding]:
        return [*self.failures, *self.small_faults, *self.warnings]

    @property
    def gaps(self) -> list[Unchecked]:
        """The ops that stand in the way of a proof, in order of line."""
        reasons = self.unchecked.items()
        gaps = (Unchecked(position_of(op).line, name_of(op), reason) for op, reason in reasons)
        return sorted(gaps, key=lambda gap: gap.line)

    @cached_property
    def examples(self) -> list[Run]:
        """An ordinary run of each kernel. No verdict rests on them."""
        return [example_run(prover.coarse) for prover in self.provers]


def check_synchronisation(
    kernel: LdsKernel, barriers: Barriers, assume: Sequence[str] = ()
) -> Synchronisation:
    """Prove that no kernel of a module has a race, a deadlock or a ring index out of range.

    `assume` has conditions on the arguments, as Python expressions.
    """
    result = Synchronisation()
    steps = OpSteps(kernel, barriers)
    for function in kernel.ops:
        if isinstance(function, tt.FuncOp) and function.body.blocks and not calls_to(function):
            inputs = Inputs(function, kernel.ops)
            assumed = read_assumptions(assume, inputs)
            if steps:
                _Check(kernel, barriers, Prover(kernel, inputs, steps), result).run(assumed)
            if not result.failures:  # a wrong slot or wait would show here a second time
                old_data, undecided = check_masked_copies(kernel, inputs, assumed)
                result.failures += (SyncFinding(*failure) for failure in old_data)
                result.unchecked |= undecided
            result.add(GlobalCheck(kernel, barriers, inputs, assumed, _fences_in(kernel)))
    for op in filter(_is_unknown, kernel.ops):
        result.unchecked.setdefault(op, "gfxlds does not know what it does to LDS")
    for op in kernel.unknown_users:
        result.unchecked.setdefault(op, "gfxlds does not know what it does to LDS")
    return result


class _Check:
    """Adds the verdict on one kernel to `result`."""

    def __init__(
        self, kernel: LdsKernel, barriers: Barriers, prover: Prover, result: Synchronisation
    ) -> None:
        self._kernel = kernel
        self._barriers = barriers
        self._prover = prover
        self._result = result
        result.provers.append(prover)

    def run(self, assumed: Sequence[Term]) -> None:
        outcome = self._prover.prove(assumed)
        if outcome.is_proved:
            self._record(outcome)
            return
        sizes = size_arguments(self._prover.program)
        nonempty = [*assumed, *(terms.at_least(size, 1) for size in sizes)]
        run = outcome.counterexample
        empty = [size for size in sizes if run and run.witness.arguments.get(size.name) == 0]
        if sizes and (empty or run is None):
            outcome = self._prover.prove(nonempty)
        if run and empty and not outcome.counterexample and not self._fences:
            condition = " and ".join(f"{size.name} >= 1" for size in empty)
            self._result.warnings.append(_finding(run, condition, is_warning=True))
        if outcome.counterexample and self._fences:
            self._blame_unknown_ops(outcome.counterexample, nonempty)
        elif outcome.counterexample:
            self._look_for_conditions(outcome.counterexample, sizes, nonempty)
        else:
            self._record(outcome)

    def _record(self, outcome: Outcome) -> None:
        if outcome.space:
            self._result.proofs.append(outcome.space)
        for suspect in outcome.suspects:
            self._result.unchecked.setdefault(suspect.op, suspect.reason)

    def _look_for_conditions(
        self, first_run: Run, sizes: Sequence[Symbol], assumed: Sequence[Term]
    ) -> None:
        """Record a fault, with lower bounds on sizes if the kernel is proved under them."""
        run, bounds = first_run, dict[Symbol, int]()
        for _ in range(_MAX_CONDITIONS):
            guesses = ((size, least_safe_size(self._prover.precise, run, size)) for size in sizes)
            size, least = next((guess for guess in guesses if guess[1]), (None, None))
            if size is None or least is None:
                break
            bounds[size] = least
            outcome = self._prover.prove([*assumed, *map(terms.at_least, bounds, bounds.values())])
            if outcome.is_proved:
                conditions = [f"{size.name} >= {least}" for size, least in bounds.items()]
                self._result.conditions += conditions
                self._result.small_faults.append(_finding(first_run, " and ".join(conditions)))
                self._record(outcome)
                return
            if outcome.counterexample is None:
                break
            run = outcome.counterexample
        is_same = identity(run.faults[0]) == identity(first_run.faults[0])
        self._result.failures.append(_finding(first_run if is_same else run))

    @cached_property
    def _fences(self) -> list[Operation]:
        return _fences_in(self._kernel)

    def _blame_unknown_ops(self, run: Run, assumed: Sequence[Term]) -> None:
        """Record a fault only if it remains when every unknown op is a full barrier."""
        steps = OpSteps(self._kernel, self._barriers, self._fences)
        remaining = Prover(self._kernel, self._prover.inputs, steps).prove(assumed).counterexample
        may_arrive = bool(self._kernel.unknown_users)
        if remaining and not (may_arrive and isinstance(remaining.faults[0], Hang)):
            self._result.failures.append(_finding(remaining))
            return
        finding = _finding(run)
        lines = sorted({position_of(op).line for op in self._fences})
        caveat = f"unless line {' or '.join(map(str, lines[:3]))} orders them"
        self._result.unchecked[finding.op] = f"{caveat}, {finding.diagnostic.message}"


def _finding(run: Run, condition: str | None = None, is_warning: bool = False) -> SyncFinding:
    """Return the first fault of a run. `condition` rules it out, if given."""
    fault = run.faults[0]
    diagnostic = describe(
        [other for other in run.faults if identity(other) == identity(fault)], run.trace
    )
    if inputs := str(run.witness):
        diagnostic = replace(diagnostic, notes=(*diagnostic.notes, f"with {inputs}"))
    if condition:
        message = f"safe if {condition}; otherwise {diagnostic.message}"
        diagnostic = replace(
            diagnostic, message=message, severity="warning" if is_warning else "error"
        )
    op, *others = (moment.step.op for moment in moments_of(fault))
    return SyncFinding(diagnostic, op, others[0] if others else None, run.witness, fault, run)


def _fences_in(kernel: LdsKernel) -> list[Operation]:
    """Return the ops that may be the wait or the barrier that seems to be missing."""
    return [*kernel.unknown_users, *filter(_may_synchronise, kernel.ops)]


def _assembly_of(op: Operation) -> str:
    is_assembly = isinstance(op, tt.ElementwiseInlineAsmOp | ttg.InlineAsmOp)
    return op.asm_string.data if is_assembly else ""


def _is_unknown(op: Operation) -> bool:
    return type(op) is OpaqueOp or bool(_LDS_WORDS.search(_assembly_of(op)))


def _may_synchronise(op: Operation) -> bool:
    return type(op) is OpaqueOp or bool(_ORDERING_WORDS.search(_assembly_of(op)))
