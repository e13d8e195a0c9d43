"""Follows an element backwards over one op: to an operand, into a buffer, or to old data.

An element of LDS is old if a masked copy skipped it while it was unwritten, or while it held an
earlier copy's data that had already been read. The kernel means to keep anything else: a value that
it stored, another copy's part of the same tile, or a whole tile that it skips with a scalar mask.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from enum import IntEnum, auto
from functools import cache
from math import isfinite
from typing import NamedTuple

from xdsl.dialects import arith
from xdsl.ir import Operation, OpResult, SSAValue

from gfxlds.analysis.ir.integers import width
from gfxlds.analysis.ir.memdesc import memdesc_of, origins
from gfxlds.analysis.races.masked_copies.elements import Hider, free_position, origin_of
from gfxlds.analysis.races.masked_copies.flows import Flows, lds_accesses_of
from gfxlds.analysis.races.masked_copies.places import Hit, Places, followed_element
from gfxlds.analysis.symbolic import terms
from gfxlds.analysis.symbolic.program import Execute
from gfxlds.analysis.symbolic.semantics import at_position, coordinates, shape_of
from gfxlds.analysis.symbolic.terms import Role, Term, conjunction, constant, negation
from gfxlds.analysis.triton import copies
from gfxlds.dialects import tt, ttg, types
from gfxlds.dialects.arith import numbers_of
from gfxlds.dialects.effects import Effect, Mechanism, values_in_field

_WHOLE_TILES = (Mechanism.DS, Mechanism.ASYNC, Mechanism.TDM)
_ABSORBING = (arith.MulfOp, arith.MuliOp, arith.AndIOp, arith.OrIOp, tt.DotOp, tt.DotScaledOp)


class Fate(IntEnum):
    """What happens to an element of LDS between a point and the load that uses it."""

    UNTOUCHED = auto()
    TILE_SKIPPED = auto()
    """A copy with a scalar mask skips its whole tile."""
    SKIPPED = auto()
    """A copy's mask skips this element."""
    READ_THEN_SKIPPED = auto()
    """A load reads the element, and then a copy's mask skips it."""


class Cell(NamedTuple):
    """The element that the search follows, while it is in a buffer."""

    buffer: SSAValue
    fate: Fate = Fate.UNTOUCHED


class Lead(NamedTuple):
    """An element that the op `use` uses later, if `condition` holds now."""

    subject: SSAValue | Cell | None
    """What holds the element. None means that it is old, and only the way here is to be found."""
    condition: Term
    use: Operation
    load: Operation | None = None
    copy: Operation | None = None
    may_be_cancelled: bool = False
    """Whether the element may meet a factor of zero, which cancels anything but a NaN."""

    def where(self, *conditions: Term) -> Lead:
        return self._replace(condition=conjunction(self.condition, *conditions))


class Tracer:
    """Carries leads backwards over ops. Only the copies in `masked` are taken to skip elements.

    If `is_strict`, it keeps only the leads that do happen. Otherwise it over-approximates.
    """

    def __init__(
        self,
        flows: Flows,
        places: Places,
        masked: Collection[Operation],
        can_hold: Callable[..., bool],
        is_strict: bool,
    ) -> None:
        self._flows, self._masked, self._can_hold = flows, masked, can_hold
        self._is_strict = is_strict
        self._hider = Hider()
        self._hit, self._origins = cache(places.hit), cache(origins)
        self._may_cancel = cache(self._other_operand_masks)

    def uses(self, execution: Execute) -> Iterator[Lead]:
        """Yield the elements that an op stores to global memory, or otherwise acts on."""
        op, mask, other = (
            execution.op,
            copies.mask_of(execution.op),
            copies.fill_value(execution.op),
        )
        is_on = execution.values[mask] if mask else constant(1)
        for value in self._flows.used_by(op):
            if value is not other or not self._is_strict:
                is_masked = mask and shape_of(value) and value not in (mask, other)
                yield Lead(value, is_on if is_masked else constant(1), op)
        # TDM leaves out what lies past the descriptor's bounds, which are not followed.
        if isinstance(op, copies.AsyncOp) or (isinstance(op, copies.TdmOp) and not self._is_strict):
            yield from self._into_lds(execution, Lead(None, is_on, op))

    def before(self, execution: Execute, lead: Lead) -> Iterator[Lead]:
        """Yield what a lead that holds after an op becomes before it."""
        subject, passed = lead.subject, self._flows.passed[execution.op]
        if carried := {value: passed[value] for value in passed if value in self._flows.carried}:
            lead = lead._replace(condition=_with_tensors_passed(lead.condition, carried, execution))
        if isinstance(subject, Cell):
            yield from self._before_accesses(execution, subject, lead)
        elif isinstance(subject, SSAValue) and subject in passed:
            if passed[subject] in self._flows.tainted:
                yield lead._replace(subject=passed[subject])
        elif isinstance(subject, OpResult) and subject.op is execution.op:
            yield from self._into_operands(execution, subject, lead)
            yield from self._into_lds(execution, lead)
        else:
            yield lead

    def _into_operands(self, execution: Execute, result: OpResult, lead: Lead) -> Iterator[Lead]:
        op = execution.op
        for index, operand in enumerate(op.operands):
            if operand not in self._flows.tainted or isinstance(operand.type, ttg.MemDescType):
                continue
            wanted = lead
            if isinstance(op, arith.SelectOp) and index:
                choice = execution.values[op.cond]
                wanted = lead.where(choice if index == 1 else negation(choice))
            condition, is_exact = origin_of(result, index, wanted.condition, self._hider)
            if self._is_strict and index < 2 and self._may_cancel(op, index):
                wanted = wanted._replace(may_be_cancelled=True)
                is_exact &= types.is_float(types.element_of(operand.type))
            if is_exact or not self._is_strict:
                yield wanted._replace(subject=operand, condition=condition)

    def _other_operand_masks(self, op: Operation, index: int) -> bool:
        """Return whether the other operand may be there to hide this one: a zero, or `-inf`."""
        if not isinstance(op, (*_ABSORBING, arith.AddfOp)):
            return False
        sources = self._flows.sources_of(op.operands[1 - index])
        if not isinstance(op, arith.AddfOp):
            return any(width(value.type) == 1 for value in sources)
        constants = (value.owner for value in sources if isinstance(value.owner, arith.ConstantOp))
        return not all(isfinite(number) for owner in constants for number in numbers_of(owner))

    def _into_lds(self, execution: Execute, lead: Lead) -> Iterator[Lead]:
        """Yield the elements of LDS that an op reads into those that meet a lead's condition."""
        for effect, memdesc in lds_accesses_of(execution.op):
            if effect.kind == "write":
                continue
            tensors = values_in_field(execution.op, effect.tensor)
            for buffer in filter(self._flows.tainted.__contains__, self._origins(memdesc)):
                loaded = lead._replace(subject=Cell(buffer), load=execution.op)
                if hit := self._hit_of(execution, effect, memdesc, buffer):
                    for tensor in tensors:
                        condition = at_position(lead.condition, tensor, hit.position)
                        loaded = loaded._replace(condition=condition)
                    yield loaded.where(hit.condition)
                elif not self._is_strict:
                    position = [at for tensor in tensors for at in coordinates(tensor)]
                    yield self._hidden(loaded, position, execution)

    def _hit_of(
        self, execution: Execute, effect: Effect, memdesc: SSAValue, buffer: SSAValue
    ) -> Hit | None:
        hit = self._hit(buffer, memdesc, execution.values[memdesc])
        if hit is None or effect.mechanism not in _WHOLE_TILES:
            return None
        values = execution.values.items()
        switches = (term for value, term in values if isinstance(value.type, tt.TensorDescType))
        is_on = (negation(terms.equal(switch, 0)) for switch in switches)
        return hit._replace(condition=conjunction(hit.condition, *is_on))

    def _hidden(self, lead: Lead, symbols: list[Term], execution: Execute) -> Lead:
        return lead._replace(condition=self._hider.hide(lead.condition, symbols, execution))

    def _before_accesses(self, execution: Execute, cell: Cell, lead: Lead) -> Iterator[Lead]:
        missed = lead
        for effect, memdesc in lds_accesses_of(execution.op):
            is_read = effect.kind == "read"
            matters = not is_read or cell.fate is Fate.SKIPPED
            if not matters or cell.buffer not in self._origins(memdesc):
                continue
            if hit := self._hit_of(execution, effect, memdesc, cell.buffer):
                if self._can_hold(lead.condition, hit.condition):
                    missed = missed.where(negation(hit.condition))
                    touched = lead.where(hit.condition)
                    yield from self._before_access(execution, effect, cell, touched, hit.position)
            elif not self._is_strict:  # it may touch the element at any position, or not at all
                position = free_position(memdesc_of(memdesc).shape)
                for earlier in self._before_access(execution, effect, cell, lead, position):
                    yield self._hidden(earlier, position, execution)
            elif not is_read:
                return
        if missed is lead or self._can_hold(missed.condition):
            yield missed

    def _before_access(
        self, execution: Execute, effect: Effect, cell: Cell, lead: Lead, position: list[Term]
    ) -> Iterator[Lead]:
        """Yield what an element of LDS was before an access that has it at `position`."""
        if effect.kind == "read":
            yield lead._replace(subject=cell._replace(fate=Fate.READ_THEN_SKIPPED))
            return
        op, mask = execution.op, copies.mask_of(execution.op)
        is_on = at_position(execution.values[mask], mask, position) if mask else constant(1)
        skipped = lead.where(negation(is_on))
        if op in self._masked and self._can_hold(skipped.condition):
            fate = Fate.TILE_SKIPPED if copies.has_scalar_mask(op) else Fate.SKIPPED
            # Of two copies that fill one tile, `other` must go to the first.
            is_blamed = fate >= cell.fate
            yield (
                skipped._replace(subject=Cell(cell.buffer, fate), copy=op) if is_blamed else skipped
            )
        if effect.counter:
            if cell.fate is Fate.READ_THEN_SKIPPED and not lead.may_be_cancelled:
                yield lead.where(is_on)._replace(subject=None)
            return
        for tensor in filter(self._flows.tainted.__contains__, values_in_field(op, effect.tensor)):
            is_whole = effect.mechanism is Mechanism.DS
            stored = lead.where(
                *map(terms.equal, coordinates(tensor), position if is_whole else ())
            )
            yield self._hidden(stored, followed_element(cell.buffer), execution)._replace(
                subject=tensor
            )


def _with_tensors_passed(
    condition: Term, passed: Mapping[SSAValue, SSAValue], execution: Execute
) -> Term:
    """Replace the elements of the tensors that an op passes on by their formulas.

    A program has none for a mask that a loop carries, and Triton's pipeliner makes many of those.
    """
    tensors = {s for s in condition.symbols if s.role is Role.UNKNOWN and s.data in passed}

    @cache
    def rebuilt(term: Term) -> Term:
        if tensors.isdisjoint(term.symbols) or not term.operands:
            return term
        first, *others = operands = list(map(rebuilt, term.operands))
        if term.operator is not terms.ELEMENT or first not in tensors:
            return terms.with_operands(term, operands)
        source = passed[first.data]
        return at_position(execution.values[source], source, others)

    return rebuilt(condition)
