"""The values of a loop's counters as terms over the number of its iteration."""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

from gfxlds.analysis.symbolic import ranges, terms
from gfxlds.analysis.symbolic.program import Assign, Block, Program, defined_by
from gfxlds.analysis.symbolic.terms import Role, Symbol, Term, constant
from gfxlds.dialects import scf

_MAX_PERIOD = 16


class CountedLoop:
    """A loop of a program. `entry` and `latches` are the blocks that lead to its header."""

    def __init__(
        self, program: Program, header: Block, entry: Block, latches: Sequence[Block]
    ) -> None:
        self.entry = entry
        self.trip = Symbol(Role.VARIABLE, "iteration", ranges.NATURAL)
        blocks = (block for block in program.blocks if header.loops[-1] in block.loops)
        statements = (statement for block in blocks for statement in block.statements)
        self._changing = {symbol for statement in statements for symbol in defined_by(statement)}
        self._changing.update(_assigned(entry))
        self.counters: dict[Symbol, Term] = {}
        """The variables that move by a fixed step or go round a ring, each with its value."""
        for variable, first in _assigned(entry).items():
            following = {_assigned(latch)[variable] for latch in latches}
            if len(following) == 1 and (value := self._value(variable, first, following.pop())):
                self.counters[variable] = value
        self._guard = header.condition if isinstance(header.loops[-1], scf.ForOp) else None

    def _value(self, variable: Symbol, first: Term, following: Term) -> Term | None:
        if variable.role is Role.BUFFER:
            return None
        step = following - variable
        if self._changing.isdisjoint(step.symbols):
            return first + step * self.trip
        if following.symbols - {variable} or first.value is None:
            return None
        cycle = [first]
        while (value := terms.substitute(following, {variable: cycle[-1]})) is not first:
            if len(cycle) == _MAX_PERIOD:
                return None
            cycle.append(value)
        turn = terms.modulo(self.trip, len(cycle))
        if cycle == list(map(constant, range(len(cycle)))):
            return turn
        return terms.linear((terms.equal(turn, n) * number, 1) for n, number in enumerate(cycle))

    def is_reached(self, condition: Term) -> Term | None:
        """Return whether the loop gets to the iteration `trip`, and `condition` holds at its start.

        Return None if that cannot be told without going through the earlier iterations.
        """
        if self._guard is None or not self._changing.isdisjoint(condition.symbols):
            return None
        went_on = terms.substitute(self._guard, self.counters)
        if not self._changing.isdisjoint(went_on.symbols):
            return None
        went_on = terms.substitute(went_on, {self.trip: self.trip - 1})
        return terms.conjunction(condition, terms.disjunction(terms.equal(self.trip, 0), went_on))


def _assigned(block: Block) -> dict[Symbol, Term]:
    return dict(cast(Assign, block.statements[-1]).values)
