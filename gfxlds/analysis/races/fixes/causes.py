"""Sorts a kernel's faults into independent causes, each with a witness and, if proved, a fix."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

from msgspec import Struct, field
from xdsl.ir import Operation

from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.races.calls import call_site
from gfxlds.analysis.races.fixes.edits import AssumeSize, Edit, latest_edits
from gfxlds.analysis.races.fixes.search import (
    LONG_RUN,
    FixStep,
    Search,
    TrialFault,
    changes_slots,
    length_of,
    misuse_in,
)
from gfxlds.analysis.races.fixes.trials import Trial
from gfxlds.analysis.races.happens_before.faults import OrderingFault
from gfxlds.analysis.races.happens_before.schedule import play
from gfxlds.analysis.races.happens_before.witness import moments_of
from gfxlds.analysis.races.prover import Prover
from gfxlds.analysis.races.replay import Run, replay
from gfxlds.analysis.symbolic import terms
from gfxlds.analysis.symbolic.terms import Role
from gfxlds.support.structs import replace
from gfxlds.support.witnesses import Witness

_MAX_FAULTS = 1000


class Cause(Struct):
    """One bug, with a run of the unedited kernel that shows it."""

    run: Run
    fault: OrderingFault
    edits: list[Edit] = field(default_factory=list[Edit])
    """Its fix. The kernel is proved with the edits of all its causes."""
    notes: list[str] = field(default_factory=list[str])

    @property
    def advice(self) -> str | None:
        return "; and ".join(dict.fromkeys(edit.advice() for edit in self.edits)) or None

    @property
    def fixed_ops(self) -> tuple[Operation, ...]:
        return tuple(op for edit in self.edits for op in edit.named_ops)

    @property
    def is_unconditional(self) -> bool:
        return not any(isinstance(edit, AssumeSize) for edit in self.edits)

    @property
    def conditions(self) -> list[str]:
        """The lower bounds on sizes that rule the fault out, if its fix is nothing more."""
        assumed = [edit.condition for edit in self.edits if isinstance(edit, AssumeSize)]
        return assumed if len(assumed) == len(self.edits) else []


def find_causes(kernel: LdsKernel, prover: Prover, run: Run, assume: Sequence[str]) -> list[Cause]:
    """Return the causes of a kernel's faults, given a run that has one.

    They have edits only if the kernel is proved with all of those, for the inputs that `assume`
    allows and that are not an empty problem.
    """
    search = Search(Trial(kernel, kernel, prover), run, assume)
    steps = search.run()
    return _fixed_causes(search, steps) if steps else _unfixed_causes(search)


def _fixed_causes(search: Search, steps: Sequence[FixStep]) -> list[Cause]:
    """Sort the steps of a proved fix into independent causes."""
    causes: list[Cause] = []
    for found, edits in steps:
        shown = _in_unedited_kernel(search, found)
        sites = _sites(shown, edits) if shown else set[object]()
        same = (cause for cause in causes if sites & _sites(cause, cause.edits))
        cause = next(same, None) or shown or causes[-1]
        if cause is shown:
            causes.append(cause)
        cause.edits = latest_edits([*cause.edits, *edits])
    for cause in causes:
        if changes_slots(cause.edits):
            _note_wrong_slot(search, cause)
    return causes


def _unfixed_causes(search: Search) -> list[Cause]:
    """Return the causes of a kernel for which no fix was proved: one, or two independent ones."""
    causes = list(
        filter(None, (_in_unedited_kernel(search, found) for found in search.independent))
    )
    if len(causes) < 2:
        causes = [Cause(search.first.run, search.first.fault)]
    for cause in causes:
        _note_wrong_slot(search, cause)
    return causes


def _note_wrong_slot(search: Search, cause: Cause) -> None:
    buffers = TrialFault(search.original, cause.run, cause.fault).buffers
    if not cause.run.trace.workers and (misuse := misuse_in(search.original, cause.run, buffers)):
        cause.notes.append(f"{misuse.note}: a slot index may be wrong")


def _in_unedited_kernel(search: Search, found: TrialFault) -> Cause | None:
    """Return a fault as the unedited kernel has it for the same inputs, if it does."""
    if found.trial is search.original:
        return Cause(found.run, found.fault)
    shown = _shown_by(search, found.run.witness, found)
    if shown and shown.fault is not shown.run.faults[0]:
        # `run` stops at the first fault, so look for inputs that avoid the other.
        others = (
            _shown_by(search, witness, found) for witness in _nearby_witnesses(search, found.run)
        )
        return next((c for c in others if c and c.fault is c.run.faults[0]), shown)
    return shown


def _shown_by(search: Search, witness: Witness, found: TrialFault) -> Cause | None:
    """Return the same fault in a run of the unedited kernel on a witness, if that has it."""
    wanted, shown = found.trial.identity(found.fault), None
    for guess in (1, 0) if found.run.guessed else (0,):
        run = replay(search.original.prover.precise, witness, guess)
        faults = [*run.faults, *play(run.trace, _MAX_FAULTS).faults]
        fault = next((f for f in faults if search.original.identity(f) == wanted), None)
        if fault is None or run.breaks_assumption or (run.guessed and not found.run.guessed):
            return None
        shown = Cause(run, fault)
    return shown


def _nearby_witnesses(search: Search, run: Run) -> Iterator[Witness]:
    """Yield the allowed witnesses that differ from a short run's in one argument."""
    prover, witness = search.original.prover, run.witness
    premise = prover.premise(search.assumed(search.original))
    arguments = [s for s in prover.program.symbols if s.role is Role.ARGUMENT]
    arguments.sort(key=lambda argument: argument.data.index)
    for argument in arguments if length_of(run) <= LONG_RUN else ():
        for value in (0, argument.range.stride):
            other = replace(witness, arguments={**witness.arguments, argument.name: value})
            if terms.evaluate(premise, {}, partial(prover.inputs.read, other)):
                yield other


def _sites(cause: Cause, edits: Sequence[Edit]) -> set[object]:
    """Return the calls that a fault is reported at or that its edits change."""
    blamed = call_site(moments_of(cause.fault)[0].step.op)
    return {("blamed", blamed), *(call_site(op) for edit in edits for op in edit.ops)}
