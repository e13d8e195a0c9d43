"""The verdict on a kernel's synchronisation: proved, conditional, failed or unknown."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec import Struct, field
from xdsl.ir import Operation

from gfxlds.analysis.ir.call_graph import calls_to
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.membar.barriers import Barriers
from gfxlds.analysis.races.calls import assumption_advice
from gfxlds.analysis.races.findings import SyncFinding, finding_for, unless_ordered_by
from gfxlds.analysis.races.global_memory.check import GlobalCheck
from gfxlds.analysis.races.happens_before.faults import Hang
from gfxlds.analysis.races.happens_before.witness import identity
from gfxlds.analysis.races.masked_copies.check import check_masked_copies
from gfxlds.analysis.races.older_lowering import unproved_copies
from gfxlds.analysis.races.op_steps import OpSteps
from gfxlds.analysis.races.premises import nonempty
from gfxlds.analysis.races.prover import Outcome, Prover
from gfxlds.analysis.races.replay import Run
from gfxlds.analysis.races.search import StateSpace
from gfxlds.analysis.races.sizes import example_run, has_other_work, least_safe_size, size_arguments
from gfxlds.analysis.symbolic import terms
from gfxlds.analysis.symbolic.assumptions import read_assumptions
from gfxlds.analysis.symbolic.inputs import Inputs
from gfxlds.analysis.symbolic.terms import Symbol, Term
from gfxlds.dialects import tt, ttg
from gfxlds.dialects.common import OpaqueOp, name_of, position_of
from gfxlds.support.diagnostics import InputError, Status, Unchecked, status_of

if TYPE_CHECKING:
    from gfxlds.analysis.races.fixes.causes import Cause

_MAX_CONDITIONS = 4
"""How often a size's lower bound is raised before the kernel is called failed."""
_ORDERING_WORDS = re.compile(r"wait|barrier|fence|sync")
_LDS_WORDS = re.compile(r"\bds_|lds|\btensor_")


class Synchronisation(Struct, dict=True):
    """The result of the race check."""

    failures: list[SyncFinding] = field(default_factory=list[SyncFinding])
    """The faults that some inputs lead to, however large the problem is."""
    conditions: list[str] = field(default_factory=list[str])
    """Lower bounds on sizes or flags, such as "n >= 2", under which the kernel is proved."""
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
        self.failures += check.failures
        self.small_faults += check.small_faults
        self.warnings += check.warnings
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
                prover = Prover(kernel, inputs, steps)
                _Check(kernel, barriers, prover, assume, result).run(assumed)
            if not result.failures:  # a wrong slot or wait would show here a second time
                old_data, undecided = check_masked_copies(kernel, inputs, assumed)
                result.failures += old_data
                result.unchecked |= undecided
            result.add(GlobalCheck(kernel, barriers, inputs, assumed, _fences_in(kernel)))
    for op in (*filter(_is_unknown, kernel.ops), *kernel.unknown_users):
        result.unchecked.setdefault(op, "gfxlds does not know what it does to LDS")
    for op, reason in unproved_copies(kernel):
        result.unchecked.setdefault(op, reason)
    if kernel.triton_disagrees:
        result.unchecked[kernel.module] = (
            f"Triton's own total of LDS is {kernel.required_lds_bytes:,} B, which is not "
            "gfxlds's, so Triton's offsets and barriers may not be those that were checked"
        )
    return result


class _Check:
    """Adds the verdict on one kernel to `result`."""

    def __init__(
        self,
        kernel: LdsKernel,
        barriers: Barriers,
        prover: Prover,
        assume: Sequence[str],
        result: Synchronisation,
    ) -> None:
        self._kernel = kernel
        self._barriers = barriers
        self._prover = prover
        self._assume = assume
        self._result = result
        result.provers.append(prover)

    def run(self, assumed: Sequence[Term]) -> None:
        outcome = self._prover.prove(assumed)
        if outcome.is_proved:
            self._record(outcome)
            return
        sizes = size_arguments(self._prover.program)
        if_nonempty = [*assumed, *nonempty(sizes)]
        run = outcome.counterexample
        empty = [size for size in sizes if run and run.witness.arguments.get(size.name) == 0]
        if sizes and (empty or any(suspect.is_fault for suspect in outcome.suspects)):
            outcome = self._prover.prove(if_nonempty)
        if run and empty and outcome.is_proved and has_other_work(self._prover.program, run, empty):
            conditions = [f"{size.name} >= 1" for size in empty]
            self._result.conditions += conditions
            self._record_small_fault(run, conditions)
        elif run and empty and not outcome.counterexample and not self._fences:
            conditions = [f"{size.name} >= 1" for size in empty]
            fix = self._assumption_advice(conditions) if outcome.is_proved else None
            warning = finding_for(
                run, run.faults[0], fix, conditions=conditions, severity="warning"
            )
            self._result.warnings.append(warning)
        if outcome.counterexample and self._fences:
            self._blame_unknown_ops(outcome.counterexample, if_nonempty)
        elif outcome.counterexample is None:
            self._record(outcome)
        elif not self._blame_negative_flags(outcome.counterexample):
            self._look_for_conditions(outcome.counterexample, sizes, if_nonempty)

    def _blame_negative_flags(self, run: Run) -> bool:
        """Record a fault as conditional if it needs a flag to be negative. Return whether it does.

        A kernel that tests both `flag > 0` and `flag == 0` is safe for the flags that it expects.
        """
        conditions = self._prover.inputs.against_negative_flags(run.witness)
        if not conditions:
            return False
        rest = Synchronisation()
        assume = [*self._assume, *conditions]
        inputs = Inputs(self._prover.inputs.function, self._kernel.ops)
        try:
            assumed = read_assumptions(assume, inputs)
        except InputError:  # the user asks about negative flags, or a name is a Python keyword
            return False
        prover = Prover(self._kernel, inputs, self._prover.steps)
        _Check(self._kernel, self._barriers, prover, assume, rest).run(assumed)
        if rest.status == "unknown":
            return False
        self._result.failures += rest.failures
        if not rest.failures:
            fix = f"test the flag in one way throughout, or pass --assume '{conditions[0]}'"
            self._result.small_faults.append(finding_for(run, run.faults[0], fix, (), conditions))
            self._result.small_faults += rest.small_faults
            self._result.conditions += (*conditions, *rest.conditions)
        return True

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
                self._record_small_fault(first_run, conditions)
                self._record(outcome)
                return
            if outcome.counterexample is None:
                break
            run = outcome.counterexample
        is_same = identity(run.faults[0]) == identity(first_run.faults[0])
        self._record_failures(first_run if is_same else run)

    def _record_small_fault(self, run: Run, conditions: Sequence[str]) -> None:
        """Record a fault that `conditions` rule out, with a fix that needs none if there is one."""
        cause, *others = self._causes(run)
        fix = self._assumption_advice(conditions)
        fixed_ops: tuple[Operation, ...] = ()
        if cause.edits and not others and cause.is_unconditional:
            fix, fixed_ops = f"{cause.advice}; or, {fix}", cause.fixed_ops
        finding = finding_for(run, run.faults[0], fix, cause.notes, conditions)
        self._result.small_faults.append(finding._replace(fixed_ops=fixed_ops))

    def _record_failures(self, run: Run) -> None:
        """Record one finding for each independent cause of the kernel's faults."""
        causes = self._causes(run)
        for cause in causes:
            notes = cause.notes
            if cause.edits and causes[1:]:
                notes = [*notes, f"the kernel is proved with all {len(causes)} fixes together"]
            finding = finding_for(cause.run, cause.fault, cause.advice, notes, cause.conditions)
            findings = self._result.small_faults if cause.conditions else self._result.failures
            findings.append(finding._replace(fixed_ops=cause.fixed_ops))

    def _causes(self, run: Run) -> list[Cause]:
        from gfxlds.analysis.races.fixes.causes import Cause, find_causes

        if self._kernel.unknown_users or any(map(_is_unknown, self._kernel.ops)):
            return [Cause(run, run.faults[0])]  # no fix could be proved
        return find_causes(self._kernel, self._prover, run, self._assume)

    def _assumption_advice(self, conditions: Sequence[str]) -> str:
        return assumption_advice(self._prover.inputs.function, conditions)

    @cached_property
    def _fences(self) -> list[Operation]:
        return _fences_in(self._kernel)

    def _blame_unknown_ops(self, run: Run, assumed: Sequence[Term]) -> None:
        """Record a fault only if it remains when every unknown op is a full barrier."""
        steps = OpSteps(self._kernel, self._barriers, self._fences)
        remaining = Prover(self._kernel, self._prover.inputs, steps).prove(assumed).counterexample
        may_arrive = bool(self._kernel.unknown_users)
        if remaining and not (may_arrive and isinstance(remaining.faults[0], Hang)):
            self._record_failures(remaining)
            return
        finding = finding_for(run, run.faults[0])
        caveat = unless_ordered_by(self._fences)
        self._result.unchecked[finding.op] = f"{caveat}, {finding.diagnostic.message}"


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
