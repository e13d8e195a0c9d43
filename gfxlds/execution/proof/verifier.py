"""Proves that the lowered code of each LDS access moves the right elements.

It records what each access must do, lowers the module, and then simulates the access for every
buffer, ring slot and call frame that it can use.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields
from operator import attrgetter

from msgspec import Struct, field
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from gfxlds.analysis.findings.checks import KernelChecks, KernelFacts
from gfxlds.analysis.ir.control_flow import ops_in_order, without_unreachable
from gfxlds.analysis.ir.decisions import (
    is_dropped,
    lds_bytes_of,
    recorded_size_bytes,
    why_not_analysed,
)
from gfxlds.analysis.ir.flow import only_carries
from gfxlds.analysis.ir.memdesc import is_view
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.races.check import Synchronisation
from gfxlds.analysis.races.findings import SyncFinding
from gfxlds.analysis.triton.early_dumps import early_signs
from gfxlds.dialects import ttg
from gfxlds.dialects.common import OpaqueOp, name_of, num_ctas, origin_of, position_of, target_of
from gfxlds.dialects.effects import Mechanism, mechanism_of
from gfxlds.dialects.gfx1250.bridge import ReserveOp
from gfxlds.execution.proof import accesses, copies
from gfxlds.execution.proof.accesses import Checks, Test
from gfxlds.execution.proof.cases import Case, CaseFinder, CaseRun
from gfxlds.execution.proof.tags import TagMachine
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
from gfxlds.support.structs import replace

_CHECKS: Checks = accesses.CHECKS | copies.CHECKS
_PLAIN = (Mechanism.DS, Mechanism.SCRATCH)


class _Obligation(Struct):
    """An LDS op to be proved, with the function that checks it and the cases to check.

    A case is one choice of buffer, ring slot and call frame. If the op cannot be proved,
    `skip_reason` says why.
    """

    op: Operation
    name: str
    position: Position
    test: Test | None = None
    cases: Sequence[Case] = field(default_factory=list)
    skip_reason: str = ""


def verify_kernel(
    kernel: LdsKernel, diagnostics: Sequence[Diagnostic] = (), assume: Sequence[str] = ()
) -> Verdict:
    """Prove a kernel's synchronisation, then lower it in place and prove each access.

    `diagnostics` are those of allocation and selection, and `assume` has conditions on the inputs.
    """
    illegal = list(_illegal_copies(kernel, diagnostics))
    sync = KernelChecks(kernel, KernelFacts(assume=assume)).synchronisation
    races = list(map(_race_as_failure, [*sync.failures, *sync.small_faults]))
    warnings = list(map(_race_as_failure, sync.warnings))
    warnings += _miscompiled_copies(kernel, diagnostics)
    gaps, loops = [*sync.gaps, *_misaddressed(kernel, diagnostics)], _loops_of(sync)
    proved = prove_module(kernel.module)
    # Both checks can find a slot that is out of range, or an op that is not known. Report it once.
    bad_slots = {race.line: race for race in races if race.code == "slot-out-of-range"}
    fixes = {found.code: found.fix for found in diagnostics if found.code == "lds-overflow"}
    wrong = [*illegal, *(replace(bad, fix=fixes.get(bad.code, bad.fix)) for bad in proved.failures)]
    for index, failure in enumerate(wrong):
        if failure.code == "verify-out-of-buffer" and (race := bad_slots.pop(failure.line, None)):
            races.remove(race)
            wrong[index] = replace(failure, witness=race.witness, fix=race.fix)
    unchecked = {(gap.line, gap.op): gap for gap in (*proved.unchecked, *gaps)}
    if kernel.triton_disagrees:  # Triton's own total decides whether the kernel fits
        wrong = [failure for failure in wrong if failure.code != "lds-overflow"]
        overflows = (found for found in diagnostics if found.code == "lds-overflow")
        wrong += [_as_failure(overflow, kernel.module) for overflow in overflows]
    by_line = attrgetter("line")
    is_conditional = sync.status == "conditional" and not wrong and not unchecked
    return replace(
        proved,
        failures=tuple(sorted([*wrong, *races], key=by_line)),
        unchecked=tuple(sorted(unchecked.values(), key=by_line)),
        warnings=tuple(sorted(warnings, key=by_line)),
        conditions=tuple(sync.conditions) if is_conditional else (),
        assumptions=tuple(assume),
        traces=sum(len(edges) for proof in sync.proofs for edges in proof.graph.values()),
        loops=tuple(sorted(loops, key=by_line)),
    )


def _loops_of(sync: Synchronisation) -> list[TracedLoop]:
    blocks = (block for prover in sync.provers for block in prover.program.blocks)
    runs = [finding.run for finding in sync.findings if finding.run]
    return [
        TracedLoop(position_of(loop).line, tuple(sorted({run.trips.get(loop, 0) for run in runs})))
        for loop in dict.fromkeys(block.loops[-1] for block in blocks if block.is_header)
    ]


def _race_as_failure(race: SyncFinding) -> Failure:
    return replace(_as_failure(race.diagnostic, race.op, race.other), witness=race.witness)


def _illegal_copies(kernel: LdsKernel, diagnostics: Sequence[Diagnostic]) -> Iterator[Failure]:
    """Yield a failure for each copy that Triton refuses, or compiles to wrong code."""
    unplanned = (op for op in kernel.lds_ops if why_not_analysed(op))
    ops = {position_of(op): op for op in unplanned if mechanism_of(op) not in _PLAIN}
    for diagnostic in diagnostics:
        if diagnostic.severity == "error" and diagnostic.position in ops:
            yield _as_failure(diagnostic, ops[diagnostic.position])


def _miscompiled_copies(kernel: LdsKernel, diagnostics: Sequence[Diagnostic]) -> list[Failure]:
    """Return a warning for each copy that is right as written, but which Triton misplaces."""
    ops = {position_of(op): op for op in kernel.lds_ops}
    misplaced = (diagnostic for diagnostic in diagnostics if diagnostic.code == "tdm-subslice")
    return [_as_failure(warning, ops[warning.position]) for warning in misplaced]


def _misaddressed(kernel: LdsKernel, diagnostics: Sequence[Diagnostic]) -> Iterator[Unchecked]:
    """Yield each access for which Triton's addresses are not those that the proof is about."""
    ops = {position_of(op): op for op in kernel.lds_ops}
    for warning in diagnostics:
        if warning.code == "misaddressed-access":
            yield Unchecked(warning.line, name_of(ops[warning.position]), warning.message)


def _as_failure(diagnostic: Diagnostic, op: Operation, other: Operation | None = None) -> Failure:
    inherited = {member.name: getattr(diagnostic, member.name) for member in fields(Diagnostic)}
    return Failure(
        **inherited, op=name_of(op), other_line=position_of(other).line if other else None
    )


def prove_module(module: ModuleOp, lower: Callable[[ModuleOp], Lowered] = lower_module) -> Verdict:
    """Lower a module in place, after allocation and selection, and prove the code that results."""
    overflows = list(_overflow(module))
    finder = CaseFinder(num_ctas(module), target_of(module))
    ops = without_unreachable(ops_in_order(module))
    touching = [(op, _why_out_of_scope(op)) for op in ops if _touches_lds(op)]
    obligations = [_obligation(op, finder) for op, why in touching if why is None]
    out_of_scope = [Unchecked(position_of(op).line, op.name, why) for op, why in touching if why]
    signs = early_signs(module, ops)
    early = [Unchecked(position_of(sign.op).line, sign.op.name, sign.reason) for sign in signs]
    lowered = lower(module)
    machine = TagMachine(target_of(module), num_ctas(module))
    outcomes = [
        *overflows,
        *early,
        *(_prove(obligation, lowered, machine) for obligation in obligations),
    ]
    outcomes.sort(key=lambda outcome: outcome.line)
    return Verdict(
        tuple(outcome for outcome in outcomes if isinstance(outcome, Checked)),
        tuple(outcome for outcome in outcomes if isinstance(outcome, Failure)),
        tuple(outcome for outcome in outcomes if isinstance(outcome, Unchecked)),
        out_of_scope=tuple(out_of_scope),
        triton=origin_of(module).triton,
    )


def _overflow(module: ModuleOp) -> Iterator[Failure]:
    needed, limit = lds_bytes_of(module), target_of(module).lds_bytes
    if needed > limit:
        message = f"the kernel needs {needed} B of LDS, and a workgroup can have {limit} B"
        fix = "use fewer stages or smaller tiles; `gfxlds report` lists the buffers at the peak"
        yield Failure("error", "lds-overflow", message, position_of(module), fix, op=module.name)


def _touches_lds(op: Operation) -> bool:
    """Return whether `op` reads or writes LDS.

    This looks at operand types and scratch sizes, not at declared memory effects, so that an op
    which fails to declare an effect is still noticed.
    """
    if isinstance(op, ttg.LocalAllocOp):
        return op.src is not None
    if isinstance(op, OpaqueOp):
        return op.may_use_lds
    if is_view(op) or only_carries(op) or isinstance(op, ttg.LocalDeallocOp):
        return False
    has_memdesc = any(isinstance(operand.type, ttg.MemDescType) for operand in op.operands)
    return has_memdesc or recorded_size_bytes(op) > 0 or is_dropped(op)


def _why_out_of_scope(op: Operation) -> str | None:
    """Return why an op that touches LDS needs no proof of its addresses, or None if it does."""
    if is_dropped(op):
        return "it is dead code, for which nothing is emitted"
    if mechanism_of(op) is Mechanism.INDEXED and not why_not_analysed(op):
        return "its addresses are data, and are taken to be in range"
    if recorded_size_bytes(op) and not isinstance(op, ttg.LocalAllocOp | ttg.ConvertLayoutOp):
        return "Triton's own code uses its scratch"
    return None


def _obligation(op: Operation, finder: CaseFinder) -> _Obligation:
    obligation = _Obligation(op, name_of(op), position_of(op))
    if (mechanism := mechanism_of(op)) and (check := _CHECKS.get(mechanism)):
        try:
            obligation.test, obligation.cases = check(op), finder.cases_of(op)
        except (Unprovable, LayoutError) as error:
            obligation.skip_reason = str(error)
    elif isinstance(op, OpaqueOp):
        obligation.skip_reason = "gfxlds does not know this op"
    else:
        obligation.skip_reason = "there is no proof for this kind of op"
    return obligation


def _prove(
    obligation: _Obligation, lowered: Lowered, machine: TagMachine
) -> Checked | Failure | Unchecked:
    op, name, line = obligation.op, obligation.name, obligation.position.line
    if obligation.test is None:
        return Unchecked(line, name, obligation.skip_reason)
    if all(isinstance(emitted, ReserveOp) for emitted in lowered.ops_of.get(op, ())):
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
        test(CaseRun(op, case, lowered, machine))
    except Fault as fault:
        return _refuted_by(fault)
    except Refuted as refuted:
        return refuted
    return None


def _refuted_by(fault: Fault) -> Refuted:
    thread = (fault.workgroup, fault.warp, fault.lane) if isinstance(fault, LaneFault) else ()
    return Refuted(fault.code, fault.message, thread=thread, fix=fault.fix)


def _blame_misalignment(fault: Fault, outcome: Refuted | None) -> Refuted:
    """Return the counterexample to report for a misaligned transposed load.

    If the proof also found a wrong register (`outcome`), the message gives it as the consequence.
    """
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
        tuple(f"in {chain.description}" for chain in case.chains),
        obligation.name,
        refuted.workgroup,
        refuted.warp,
        refuted.lane,
        refuted.register,
        refuted.expected,
        refuted.found,
    )
