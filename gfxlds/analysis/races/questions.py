"""What must be decided before the steps of an op are known: its slots, predicates and phases."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple, cast

from xdsl.ir import Operation, SSAValue

from gfxlds.analysis.ir.memdesc import ring_size
from gfxlds.analysis.races.demands import FLAG, Demand
from gfxlds.analysis.symbolic import semantics, terms
from gfxlds.analysis.symbolic.program import Execute, Finish
from gfxlds.analysis.symbolic.terms import Role, Symbol, Term, constant
from gfxlds.analysis.triton import copies
from gfxlds.dialects import amdg, tt, ttg
from gfxlds.dialects.common import num_warps

PHASE = Demand.for_index(2)


class PhaseQuestion(NamedTuple):
    """The phase of a wait, if the arrive op `arrival` returned 0 and if it returned 1."""

    parities: tuple[Term, Term]
    arrival: Operation | None


class Questions(NamedTuple):
    """The terms that decide an op's steps in some warps. No term depends on the warp."""

    warps: int
    """The mask of those warps."""
    active: Term
    """Whether they run the op."""
    memdescs: Mapping[SSAValue, Term]
    switches: Mapping[SSAValue, Term]
    """For each mask, predicate or descriptor, whether it may turn the op on."""
    phases: Mapping[SSAValue, PhaseQuestion]
    masks: tuple[Term, ...]
    """The op's masks, element by element."""

    def demands(self) -> Iterator[tuple[Term, Demand]]:
        """Yield the integers that must be known exactly: ring indices and phases."""
        for memdesc in self.memdescs.values():
            yield from demands_in_memdesc(memdesc)
        for phase in self.phases.values():
            yield from ((parity, PHASE) for parity in phase.parities)

    @property
    def conditions(self) -> list[Term]:
        return [self.active, *self.switches.values()]


def questions_of(statement: Execute | Finish, follows_masks: bool) -> list[Questions]:
    """Return the questions of an op, for each set of warps in which they are the same.

    Unless `follows_masks`, a copy is taken to be on whenever it may be. That only adds accesses.
    """
    op = statement.op
    values = statement.values if isinstance(statement, Execute) else {}
    asked = (statement.active, *values.values())
    warps = num_warps(op)
    warp = semantics.warp_id(warps)
    masks: dict[tuple[Term, ...], int] = {asked: (1 << warps) - 1}
    if isinstance(warp, Symbol) and any(warp in term.symbols for term in asked):
        masks = {}
        for number in range(warps):
            in_warp = tuple(terms.substitute(term, {warp: constant(number)}) for term in asked)
            masks[in_warp] = masks.get(in_warp, 0) | 1 << number
    # A copy that is off also leaves out its signal, and a barrier that is off is no barrier.
    is_exact = isinstance(op, amdg.CondBarrierOp) or _signals(op) or _is_skipped_if_off(op)
    return [
        _sorted_by_kind(op, mask, active, dict(zip(values, others)), follows_masks or is_exact)
        for (active, *others), mask in masks.items()
        if active.value != 0
    ]


def _signals(op: Operation) -> bool:
    return isinstance(op, copies.TdmOp) and copies.signalled_barrier(op) is not None


def _is_skipped_if_off(op: Operation) -> bool:
    """Return whether an op is a copy whose scalar mask also decides whether waits can count it."""
    is_switched = isinstance(op, copies.AsyncOp) and copies.has_scalar_mask(op)
    return is_switched and copies.is_branched_round(op)


def _sorted_by_kind(
    op: Operation, warps: int, active: Term, values: Mapping[SSAValue, Term], follows_masks: bool
) -> Questions:
    memdescs: dict[SSAValue, Term] = {}
    switches: dict[SSAValue, Term] = {}
    phases: dict[SSAValue, PhaseQuestion] = {}
    masks: list[Term] = []
    for value, term in values.items():
        if isinstance(value.type, ttg.MemDescType):
            memdescs[value] = term
        elif isinstance(op, amdg.WaitBarrierOp):
            phases[value] = _phase_question(term)
        else:
            if isinstance(value.type, tt.TensorDescType):
                term = terms.negation(terms.equal(term, 0))
            elif term.has(Role.COORDINATE):
                masks.append(term)
            is_on = terms.for_some_element(term)
            switches[value] = is_on if follows_masks or is_on.value == 0 else constant(1)
    return Questions(warps, active, memdescs, switches, phases, tuple(masks))


def _phase_question(phase: Term) -> PhaseQuestion:
    unknown = (symbol for symbol in phase.symbols if symbol.role is Role.UNKNOWN)
    results = [symbol for symbol in unknown if isinstance(symbol.data.owner, amdg.ArriveBarrierOp)]
    if len(results) != 1:
        return PhaseQuestion((phase, phase), None)
    if_even, if_odd = (terms.substitute(phase, {results[0]: constant(n)}) for n in (0, 1))
    return PhaseQuestion((if_even, if_odd), cast(Operation, results[0].data.owner))


def demands_in_memdesc(memdesc: Term) -> Iterator[tuple[Term, Demand]]:
    """Yield the ring indices in a memdesc's term, and the conditions that select among memdescs."""
    if memdesc.operator is terms.SELECT:
        condition, *alternatives = memdesc.operands
        yield condition, FLAG
        for alternative in alternatives:
            yield from demands_in_memdesc(alternative)
    elif memdesc.operator is terms.VIEW:
        source, *indices = memdesc.operands
        yield from demands_in_memdesc(source)
        yield from ((index, Demand.for_index(ring_size(memdesc.data))) for index in indices)
