"""Builds the blocks of a `Program`, and keeps the term of each SSA value."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from functools import reduce
from typing import cast

from msgspec import Struct
from xdsl.ir import Operation, SSAValue

from gfxlds.analysis.ir.arrays import is_address
from gfxlds.analysis.symbolic import ranges, terms
from gfxlds.analysis.symbolic.inputs import Inputs, range_of_type
from gfxlds.analysis.symbolic.program import (
    Allocate,
    Assign,
    Assume,
    Block,
    Havoc,
    Statement,
    Unsupported,
)
from gfxlds.analysis.symbolic.recurrences import moves_uniformly, stays_natural
from gfxlds.analysis.symbolic.semantics import Unknown, coordinates, shape_of
from gfxlds.analysis.symbolic.terms import Role, Symbol, Term, constant
from gfxlds.dialects import amdg, tt, ttg
from gfxlds.dialects.types import element_of, is_float

_MAX_DEPTH = 24
"""A deeper term is replaced by a variable, so that work on terms stays linear in the kernel."""
_DIVERGES = "it makes control flow differ from warp to warp in a way that is not modelled"

Terms = Sequence[Term | None]
"""The terms of some SSA values, with None for each that is not needed or not known."""
Path = tuple[Block, Terms]
"""The last block of a path, and the terms that it passes on."""


class OpenLoop(Struct, frozen=True):
    """A loop whose header exists, and whose back edges are still to be added."""

    header: Block
    carried: Sequence[SSAValue]
    variables: Mapping[SSAValue, tuple[Symbol, Term]]
    """For each carried value that has a formula, a variable and the term that it is added to."""


class ProgramBuilder:
    """Appends statements to `block`. Only the SSA values in `needed` get terms."""

    def __init__(self, inputs: Inputs, needed: Collection[SSAValue]) -> None:
        self._inputs = inputs
        self._needed = needed
        self.terms: dict[SSAValue, Term] = {}
        self.block = Block(())
        self.frame_bytes = 0

    def add(self, statement: Statement) -> None:
        self.block.statements.append(statement)

    def terms_of(self, values: Sequence[SSAValue]) -> Terms:
        return [self.terms.get(value) for value in values]

    def bind(self, values: Sequence[SSAValue], given: Terms) -> None:
        """Give each needed value its term. One that has none in `given` becomes unknown."""
        for index, value in enumerate(values):
            if value in self._needed:
                term = given[index] if index < len(given) else None
                self.define(value, Unknown() if term is None else term)

    def define(self, value: SSAValue, term: Term | Unknown) -> None:
        if isinstance(term, Term) and term.depth > _MAX_DEPTH:
            self._require_uniform(value, [term])
            term = self._named(value, term) if is_uniform(term) else Unknown()
        self.terms[value] = self._new_symbol(value, term) if isinstance(term, Unknown) else term

    def _named(self, value: SSAValue, term: Term) -> Symbol:
        variable = _variable(value, term.range)
        self.add(Assign({variable: term}))
        return variable

    def _new_symbol(self, value: SSAValue, unknown: Unknown) -> Term:
        name = value.name_hint or "unknown"
        if isinstance(value.type, ttg.MemDescType):
            buffer = _variable(value, ranges.ANY)
            self.add(Allocate(buffer, value, self.frame_bytes))
            return buffer
        known = range_of_type(value)
        if isinstance(value.owner, amdg.ArriveBarrierOp):
            known = ranges.BOOLEAN
        elif isinstance(value.owner, tt.LoadOp | tt.OrderedOp):
            known = self._inputs.range_of_input(value)
        if shape_of(value):
            symbol = Symbol(Role.UNKNOWN, name, origin=value)
            self.add(Havoc(symbol))
            return terms.apply(terms.ELEMENT, symbol, *coordinates(value), known=known)
        symbol = Symbol(Role.UNKNOWN, name, known, value)
        self.add(Havoc(symbol, *unknown))
        return symbol

    def assume(self, condition: Term) -> None:
        if is_uniform(condition) and condition.value != 1:
            self.add(Assume(condition))

    def diverge(self, op: Operation) -> None:
        """Record that the program cannot follow `op`, which acts differently in each warp."""
        self.add(Unsupported(op, _DIVERGES))

    def _require_uniform(self, value: SSAValue, given: Terms) -> None:
        """Give up if one symbol would stand for a scalar that differs between warps."""
        is_scalar = value in self._needed and not shape_of(value)
        if is_scalar and not all(map(is_uniform, filter(None, given))):
            owner = value.owner
            self.diverge(owner if isinstance(owner, Operation) else cast(Operation, owner.first_op))

    def new_block(self) -> Block:
        return Block(self.block.loops)

    def continue_in(self, block: Block) -> None:
        self.block.successors = [block]
        self.block = block

    def branch(self, op: Operation, condition: Term, if_true: Block, if_false: Block) -> None:
        if not is_uniform(condition):
            self.diverge(op)
        if condition.value is None:
            self.block.condition = condition
            self.block.successors = [if_true, if_false]
        else:
            self.block.successors = [if_true if condition.value else if_false]

    def merge(self, values: Sequence[SSAValue], paths: Sequence[Path], joined: Block) -> Terms:
        """Continue in the block `joined`, where `paths` meet. Return the terms of `values`."""
        self.block = joined
        merged: list[Term | None] = []
        assigned: list[dict[Symbol, Term]] = [{} for _ in paths]
        for index, value in enumerate(values):
            given = [passed[index] if index < len(passed) else None for _, passed in paths]
            known = list(filter(None, given))
            if value not in self._needed or not known or len(known) < len(given):
                merged.append(None)
            elif len(set(known)) == 1:
                merged.append(known[0])
            elif all(map(is_uniform, known)):
                merged.append(
                    variable := _variable(value, reduce(ranges.join, (t.range for t in known)))
                )
                for assignment, term in zip(assigned, known):
                    assignment[variable] = term
            else:
                self._require_uniform(value, known)
                merged.append(None)
        for (last, _), assignment in zip(paths, assigned):
            if assignment:
                last.statements.append(Assign(assignment))
            last.successors = [joined]
        return merged

    def open_loop(
        self,
        head: Operation,
        carried: Sequence[SSAValue],
        initial: Terms,
        counters: Mapping[Symbol, Term],
    ) -> OpenLoop:
        """Continue in the header of a new loop. `counters` has further variables' first values.

        A carried scalar becomes a variable. A pointer, or a tensor whose elements all move by the
        same step, becomes its first value plus a variable. Any other tensor is unknown.
        """
        assigned = dict(counters)
        variables: dict[SSAValue, tuple[Symbol, Term]] = {}
        for value, first in zip(carried, initial):
            if first is None or value not in self._needed or is_float(element_of(value.type)):
                continue
            is_plain = is_uniform(first) and not shape_of(value)
            is_moved = (is_address(value) or not is_plain) and moves_uniformly(value)
            if is_plain or is_moved:
                known = ranges.ANY if is_moved else range_of_type(value)
                if not is_moved and stays_natural(value, head, self.terms):
                    known = ranges.NATURAL
                variable = _variable(value, known, head)
                base = first if is_moved else constant(0)
                variables[value] = variable, base
                assigned[variable] = first - base
            else:
                self._require_uniform(value, [first])
        self._carry(head, assigned)
        self.continue_in(Block((*self.block.loops, head), is_header=True))
        sums = (variables.get(value) for value in carried)
        self.bind(carried, [pair and pair[0] + pair[1] for pair in sums])
        return OpenLoop(self.block, carried, variables)

    def close_loop(self, loop: OpenLoop, yielded: Terms, counters: Mapping[Symbol, Term]) -> None:
        """End the current block with a back edge, which passes `yielded` to the next iteration."""
        assigned = dict(counters)
        for value, term in zip(loop.carried, yielded):
            if value in loop.variables:
                variable, base = loop.variables[value]
                assigned[variable] = cast(Term, term) - base
            else:
                self._require_uniform(value, [term])
        self._carry(loop.header.loops[-1], assigned)
        self.block.successors = [loop.header]

    def _carry(self, head: Operation, assigned: Mapping[Symbol, Term]) -> None:
        if not all(map(is_uniform, assigned.values())):
            self.diverge(head)
        self.add(Assign(assigned, is_carried=True))


def is_uniform(term: Term) -> bool:
    """Return whether a term has the same value in every warp, lane and element."""
    return not term.has(Role.WARP, Role.COORDINATE)


def _variable(value: SSAValue, known: ranges.Range, loop: Operation | None = None) -> Symbol:
    role = Role.BUFFER if isinstance(value.type, ttg.MemDescType) else Role.VARIABLE
    return Symbol(role, value.name_hint or "value", known, loop)
