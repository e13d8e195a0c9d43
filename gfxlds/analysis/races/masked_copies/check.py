"""The verdict on a kernel's masked copies that have no `other`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING, cast

from xdsl.ir import Operation, SSAValue

from gfxlds.analysis.ir.memdesc import allocations, origins
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.races.calls import is_from_jit, is_gluon, place_of
from gfxlds.analysis.races.findings import SyncFinding
from gfxlds.analysis.races.masked_copies.flows import Flows
from gfxlds.analysis.races.premises import nonempty, premise_of
from gfxlds.analysis.races.search import OutOfBudget
from gfxlds.analysis.races.sizes import size_arguments
from gfxlds.analysis.symbolic import terms
from gfxlds.analysis.symbolic.inputs import Inputs
from gfxlds.analysis.symbolic.program import Execute, Program, Unsupported
from gfxlds.analysis.symbolic.terms import Role, Symbol, Term
from gfxlds.analysis.symbolic.translation import translate
from gfxlds.analysis.triton import copies
from gfxlds.dialects import ttg
from gfxlds.dialects.common import name_of, position_of, source_of, target_of
from gfxlds.support.diagnostics import Diagnostic
from gfxlds.support.structs import replace
from gfxlds.support.witnesses import Witness

if TYPE_CHECKING:
    from gfxlds.analysis.races.masked_copies.leads import Lead

_Copy = ttg.AsyncCopyGlobalToLocalOp
_MAX_LEADS = 8
"""The most uses of old data for which inputs are sought."""


def check_masked_copies(
    kernel: LdsKernel, inputs: Inputs, assumed: Sequence[Term]
) -> tuple[list[SyncFinding], dict[Operation, str]]:
    """Return the uses of old data, and the copies that are undecided, each with the reason."""
    failures: dict[str, SyncFinding] = {}
    undecided: dict[Operation, str] = {}
    for masked in _masked_groups(kernel):
        verdict = _decide(kernel, inputs, masked, assumed)
        if isinstance(verdict, str):
            undecided[masked[0]] = f"{verdict}. To rule that out, edit {_fix(masked)}"
        elif verdict:
            fix = _fix(_copies_to_fix(kernel, inputs, masked, assumed, verdict))
            failures.setdefault(fix, verdict.changed(fix=fix))
    return list(failures.values()), undecided


def _copies_to_fix(
    kernel: LdsKernel,
    inputs: Inputs,
    masked: Sequence[_Copy],
    assumed: Sequence[Term],
    failure: SyncFinding,
) -> Sequence[Operation]:
    """Return copies such that the kernel is proved once they have an `other`."""
    rest, verdict = masked, failure
    while isinstance(verdict, SyncFinding):
        place = place_of(cast(_Copy, verdict.other))
        rest = [copy for copy in rest if place_of(copy) != place]
        verdict = _decide(kernel, inputs, rest, assumed) if rest else None
    return masked if verdict else [copy for copy in masked if copy not in rest]


def _masked_groups(kernel: LdsKernel) -> Iterator[list[_Copy]]:
    """Yield the copies that may skip elements, in groups that write to the same buffers."""
    loads = [op for op in kernel.lds_ops if isinstance(op, _Copy)]
    if not any(map(_may_skip, loads)):
        return
    by_buffer: dict[frozenset[SSAValue], list[_Copy]] = {}
    for load in loads:
        buffers = frozenset(origins(load.result))
        joined = [key for key in by_buffer if key & buffers]
        earlier = [copy for key in joined for copy in by_buffer.pop(key)]
        by_buffer[buffers.union(*joined)] = [*earlier, load]
    for group in by_buffer.values():
        masked = list(filter(_may_skip, group))
        if masked and not _is_prologue(masked, group):
            yield masked


def _may_skip(copy: _Copy) -> bool:
    return copy.other is None and copies.may_be_masked(copy)


def _is_prologue(masked: Sequence[_Copy], group: Sequence[_Copy]) -> bool:
    """Return whether the masks are only those by which Triton's pipeliner skips its first copies.

    It does so in a loop that is too short, and then uses no such tile. The author's own mask would
    be on the copy inside the loop too.
    """
    is_pipelined = all(copy.token.first_use and copies.has_scalar_mask(copy) for copy in masked)
    has_no_mask = any(copy.mask is None for copy in group)
    return is_pipelined and has_no_mask and is_from_jit(masked[0])


def _decide(
    kernel: LdsKernel, inputs: Inputs, masked: Sequence[_Copy], assumed: Sequence[Term]
) -> SyncFinding | str | None:
    """Return a use of what some copies skip, or why there may be one, or None if there is none."""
    from gfxlds.analysis.races.masked_copies.search import Search

    flows = Flows(kernel, masked)
    program = translate(kernel, inputs, flows.watched)
    for statement in program.statements:
        if isinstance(statement, Unsupported) or (
            isinstance(statement, Execute) and statement.active.value != 1
        ):
            line = position_of(statement.op).line
            return f"the data that its mask leaves in LDS may be used past line {line}"
    premise = premise_of(program, [*assumed, *nonempty(size_arguments(program))])
    try:
        doubt = next(Search(program, flows, masked, premise, is_strict=False).leads(), None)
        if doubt is None:
            return None
        reason = (
            f"the data that its mask leaves in LDS may reach line {position_of(doubt.use).line}"
        )
    except OutOfBudget:
        reason = "the data that its mask leaves in LDS may be used, on a path beyond the budget"
    with suppress(OutOfBudget):
        leads = Search(program, flows, masked, premise, is_strict=True).leads()
        for lead in islice(leads, _MAX_LEADS):
            if witness := _witness(program, terms.conjunction(premise, lead.condition)):
                return _failure(lead, witness)
    return reason


def _witness(program: Program, condition: Term) -> Witness | None:
    from gfxlds.analysis.symbolic.choosing import choose_witness
    from gfxlds.analysis.symbolic.solver import Solver

    if condition.has(Role.UNKNOWN):
        return None
    # The witness leaves out the loads whose index has a coordinate.
    positions = sorted(
        (s for s in condition.symbols if s.has(Role.COORDINATE)), key=terms.serial_of
    )
    chosen = {at: Symbol(Role.VARIABLE, at.name, at.range) for at in positions}
    condition = terms.substitute(condition, chosen)
    arrays = (term.data.name for term in terms.subterms([condition]) if term.operator is terms.LOAD)
    fills = dict.fromkeys(arrays, 0)
    # Divisions of the program id are hard for the solver, and most faults show in program 0.
    is_first = [terms.equal(index, 0) for index in program.inputs.program_ids]
    for conditions in ([condition, *is_first], [condition]):
        if witness := choose_witness(Solver(is_exact=True), program.inputs, conditions):
            return replace(witness, fills=fills)
    return None


def _failure(lead: Lead, witness: Witness) -> SyncFinding:
    """Return the finding for a use of old data. Its `op` is the load, and `other` is the copy."""
    load, copy = cast(Operation, lead.load), cast(_Copy, lead.copy)
    name = next((source_of(alloc).variable for alloc in allocations(copy.result)), None)
    message = (
        f"reads elements of {repr(name) if name else 'LDS'} that the masked copy of "
        f"{place_of(copy)} left as they were, since it has no `other`"
    )
    notes = [f"they reach `{name_of(lead.use)}` on {place_of(lead.use)}"]
    if inputs := str(witness):
        notes.append(f"with {inputs}")
    code = "masked-copy-keeps-old-data"
    diagnostic = Diagnostic("error", code, message, position_of(load), notes=tuple(notes))
    return SyncFinding(diagnostic, load, copy, witness)


def _fix(masked: Sequence[Operation]) -> str:
    copy = masked[0]
    if source_of(copy).file is None:
        change = f"give `{name_of(copy)}` an `other`"
    elif not is_gluon(copy):
        change = "pass `other=0` to `tl.load`"
    elif target_of(copy).async_copy == "direct":
        change = (
            "pass `other=0` to `async_copy.global_load_to_shared`, "
            "or use `async_copy.buffer_load_to_shared`, which fills in zeros"
        )
    else:
        change = "pass `other=0` to `async_copy.global_to_shared`"
    places = " and ".join(dict.fromkeys(map(place_of, masked)))
    return f"{places}: {change}"
