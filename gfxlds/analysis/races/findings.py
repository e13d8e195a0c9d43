"""A fault in a kernel's synchronisation, as it is reported: a diagnostic and its witness."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import Operation

from gfxlds.analysis.races.happens_before.faults import OrderingFault
from gfxlds.analysis.races.happens_before.witness import describe, moments_of
from gfxlds.analysis.races.replay import Run
from gfxlds.dialects.common import position_of
from gfxlds.support.diagnostics import Diagnostic, Severity
from gfxlds.support.structs import replace
from gfxlds.support.witnesses import Witness


class SyncFinding(NamedTuple):
    """A race, a deadlock or a bad access, with the inputs that show it."""

    diagnostic: Diagnostic
    op: Operation
    other: Operation | None
    witness: Witness
    fault: OrderingFault | None = None
    run: Run | None = None
    """The run of the witness, if the fault was found in one."""
    fixed_ops: tuple[Operation, ...] = ()
    """The ops that the diagnostic's fix changes or moves, or adds a call beside."""

    def changed(self, **fields: object) -> SyncFinding:
        """Return this finding with other values for some fields of its diagnostic."""
        return self._replace(diagnostic=replace(self.diagnostic, **fields))


def finding_for(
    run: Run,
    fault: OrderingFault,
    fix: str | None = None,
    notes: Sequence[str] = (),
    conditions: Sequence[str] = (),
    severity: Severity = "error",
) -> SyncFinding:
    """Return the finding for a fault of a run. `conditions` rule it out, if there are any."""
    diagnostic = describe(fault, run.trace)
    notes = [*diagnostic.notes, *notes]
    if inputs := str(run.witness):
        notes.append(f"with {inputs}")
    message = diagnostic.message
    if conditions:
        message = f"safe if {' and '.join(conditions)}; otherwise {message}"
    diagnostic = replace(
        diagnostic, severity=severity, message=message, fix=fix, notes=tuple(notes)
    )
    op, *others = (moment.step.op for moment in moments_of(fault))
    return SyncFinding(diagnostic, op, others[0] if others else None, run.witness, fault, run)


def unless_ordered_by(unknown_ops: Sequence[Operation]) -> str:
    """Return the words that qualify a race which one of some unknown ops may prevent."""
    lines = sorted({position_of(op).line for op in unknown_ops})
    return f"unless line {' or '.join(map(str, lines[:3]))} orders them"
