"""Proves a module: notes what each access must do, lowers the module, and tries every case."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from operator import attrgetter

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from gfxlds.analysis.findings.checks import KernelChecks
from gfxlds.analysis.ir.aliases import is_view
from gfxlds.analysis.ir.choices import why_not_analysed
from gfxlds.analysis.ir.flow import only_carries
from gfxlds.analysis.ir.offsets import is_dropped, lds_bytes_of, recorded_size_bytes
from gfxlds.analysis.ir.traversal import ops_in_order, without_unreachable
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.triton.early_dumps import early_signs
from gfxlds.dialects import ttg
from gfxlds.dialects.common import OpaqueOp, name_of, num_ctas, position_of, target_of
from gfxlds.dialects.effects import Mechanism, mechanism_of
from gfxlds.dialects.gfx1250.bridge import ReserveOp
from gfxlds.execution.proof import accesses, copies
from gfxlds.execution.proof.accesses import Checks, Test
from gfxlds.execution.proof.cases import Case, CaseFinder
from gfxlds.execution.proof.tags import TagMachine
from gfxlds.execution.proof.trial import Trial
from gfxlds.execution.proof.verdict import (
    Checked,
    Failure,
    Refuted,
    TracedLoop,
    Unprovable,
    Verdict,
)
from gfxlds.execution.simulator.faults import Fault, LaneFault
from gfxlds.layout.linear import LayoutError
from gfxlds.passes.lowering import Lowered, lower_module
from gfxlds.support.diagnostics import Diagnostic, Position, Unchecked

_CHECKS: Checks = accesses.CHECKS | copies.CHECKS
_PLAIN = (Mechanism.DS, Mechanism.SCRATCH)


@dataclass
class _Obligation:
    """An op that touches LDS. It has a test and cases, or the reason why not."""

    op: Operation
    name: str
    position: Position
    test: Test | None = None
    cases: Sequence[Case] = field(default_factory=list)
    excuse: str = ""


def verify_kernel(kernel: LdsKernel, diagnostics: Sequence[Diagnostic] = ()) -> Verdict:
    """Check its synchronisation, then lower it in place and prove each access.

    `diagnostics` are those of allocation and selection.
    """
    illegal = list(_illegal_copies(kernel, diagnostics))
    sync = KernelChecks(kernel).synchronisation
    found, gaps = (
        [_as_failure(each.diagnostic, each.op, each.other) for each in sync.findings],
        sync.gaps,
    )
    loops = (TracedLoop(position_of(op).line, tuple(sorted(n))) for op, n in sync.trips.items())
    proved, by_line = prove_module(kernel.module), attrgetter("line")
    outside = {
        (each.line, "slot-out-of-range")
        for each in proved.failures
        if each.code == "verify-out-of-buffer"
    }
    found = [each for each in found if (each.line, each.code) not in outside]
    errors = [each for each in found if each.severity == "error"]
    return Verdict(
        proved.checked,
        tuple(sorted([*illegal, *errors, *proved.failures], key=by_line)),
        tuple(sorted([*proved.unchecked, *gaps], key=by_line)),
        tuple(sorted((each for each in found if each not in errors), key=by_line)),
        len(sync.traces),
        tuple(sorted(loops, key=by_line)),
    )


def _illegal_copies(kernel: LdsKernel, diagnostics: Sequence[Diagnostic]) -> Iterator[Failure]:
    """Triton refuses these, or compiles them to code that moves the wrong bytes."""
    unplanned = (op for op in kernel.lds_ops if why_not_analysed(op))
    ops = {position_of(op): op for op in unplanned if mechanism_of(op) not in _PLAIN}
    for each in diagnostics:
        if each.severity == "error" and each.position in ops:
            yield _as_failure(each, ops[each.position])


def _as_failure(diagnostic: Diagnostic, op: Operation, other: Operation | None = None) -> Failure:
    said = {each.name: getattr(diagnostic, each.name) for each in fields(Diagnostic)}
    return Failure(**said, op=name_of(op), other_line=position_of(other).line if other else None)


def prove_module(module: ModuleOp, lower: Callable[[ModuleOp], Lowered] = lower_module) -> Verdict:
    """Lower a module in place, after allocation and selection, and prove the code that results."""
    overflows = list(_overflow(module))
    finder = CaseFinder(num_ctas(module), target_of(module))
    ops = without_unreachable(ops_in_order(module))
    obligations = [_obligation(op, finder) for op in ops if _touches_lds(op)]
    signs = early_signs(module, ops)
    early = [Unchecked(position_of(each.op).line, each.op.name, each.reason) for each in signs]
    lowered = lower(module)
    machine = TagMachine(target_of(module), num_ctas(module))
    outcomes = [*overflows, *early, *(_discharge(each, lowered, machine) for each in obligations)]
    outcomes.sort(key=lambda outcome: outcome.line)
    return Verdict(
        tuple(each for each in outcomes if isinstance(each, Checked)),
        tuple(each for each in outcomes if isinstance(each, Failure)),
        tuple(each for each in outcomes if isinstance(each, Unchecked)),
    )


def _overflow(module: ModuleOp) -> Iterator[Failure]:
    needed, limit = lds_bytes_of(module), target_of(module).lds_bytes
    if needed > limit:
        message = f"the kernel needs {needed} B of LDS, and a workgroup can have {limit} B"
        fix = "use fewer stages or smaller tiles; `gfxlds report` lists the buffers at the peak"
        yield Failure("error", "lds-overflow", message, position_of(module), fix, op=module.name)


def _touches_lds(op: Operation) -> bool:
    """By its types and not its declared effects, so that a missing declaration shows."""
    if isinstance(op, ttg.LocalAllocOp):
        return op.src is not None
    if isinstance(op, OpaqueOp):
        return op.may_use_lds
    if is_view(op) or only_carries(op) or isinstance(op, ttg.LocalDeallocOp):
        return False
    has_memdesc = any(isinstance(each.type, ttg.MemDescType) for each in op.operands)
    return has_memdesc or recorded_size_bytes(op) > 0 or is_dropped(op)


def _obligation(op: Operation, finder: CaseFinder) -> _Obligation:
    obligation = _Obligation(op, name_of(op), position_of(op))
    if (mechanism := mechanism_of(op)) and (check := _CHECKS.get(mechanism)):
        try:
            obligation.test, obligation.cases = check(op), finder.cases_of(op)
        except (Unprovable, LayoutError) as error:
            obligation.excuse = str(error)
    elif isinstance(op, OpaqueOp):
        obligation.excuse = "gfxlds does not know this op"
    elif recorded_size_bytes(op) or is_dropped(op):
        obligation.excuse = "its traffic through scratch is not lowered"
    else:
        obligation.excuse = "there is no proof for this kind of op"
    return obligation


def _discharge(
    obligation: _Obligation, lowered: Lowered, machine: TagMachine
) -> Checked | Failure | Unchecked:
    op, name, line = obligation.op, obligation.name, obligation.position.line
    if obligation.test is None:
        return Unchecked(line, name, obligation.excuse)
    if all(isinstance(each, ReserveOp) for each in lowered.ops_of.get(op, ())):
        if is_dropped(op):
            return Unchecked(line, name, "it is dead code, for which nothing is emitted")
        if op.parent is not None:
            return Unchecked(line, name, why_not_analysed(op) or "it is not lowered")
        message = "the lowering removed it and emitted nothing"
        return _failure(obligation, obligation.cases[0], Refuted("verify-missing-code", message))
    for case in obligation.cases:
        try:
            refuted = _attempt(obligation.test, op, case, lowered, machine)
        except Unprovable as error:
            return Unchecked(line, name, str(error))
        if machine.misalignment:
            refuted = _blame_misalignment(machine.misalignment, refuted)
        if refuted:
            return _failure(obligation, case, refuted)
    return Checked(line, name, len(obligation.cases))


def _attempt(
    test: Test, op: Operation, case: Case, lowered: Lowered, machine: TagMachine
) -> Refuted | None:
    try:
        test(Trial(op, case, lowered, machine))
    except Fault as fault:
        return _refuted_by(fault)
    except Refuted as refuted:
        return refuted
    return None


def _refuted_by(fault: Fault) -> Refuted:
    thread = (fault.workgroup, fault.warp, fault.lane) if isinstance(fault, LaneFault) else ()
    return Refuted(fault.code, fault.message, thread=thread, fix=fault.fix)


def _blame_misalignment(fault: Fault, outcome: Refuted | None) -> Refuted:
    """It fails whatever came of it; a wrong register only shows the harm."""
    if outcome is None or outcome.register is None:
        return _refuted_by(fault)
    outcome.code, outcome.fix = fault.code, fault.fix
    outcome.message = f"{fault.message}, so the data stays untransposed; {outcome.message}"
    return outcome


def _failure(obligation: _Obligation, case: Case, refuted: Refuted) -> Failure:
    return Failure(
        "error",
        refuted.code,
        f"{obligation.name}: {refuted.message}",
        obligation.position,
        refuted.fix,
        tuple(f"in {lineage.description}" for lineage in case.lineages),
        obligation.name,
        refuted.workgroup,
        refuted.warp,
        refuted.lane,
        refuted.register,
        refuted.expected,
        refuted.found,
    )
