"""What is known of the variables of a loop in a given iteration, as formulas and invariants."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from functools import cache

from xdsl.ir import Operation

from gfxlds.analysis.races.loops import Loop, LoopNest
from gfxlds.analysis.symbolic import terms
from gfxlds.analysis.symbolic.program import Program, Statement
from gfxlds.analysis.symbolic.terms import Symbol, Term

_KNOWN_ITERATIONS = 8
"""For how many first iterations a variable with no formula, such as a doubling one, is exact."""


class Loops(LoopNest):
    """The loops of a program, in which each counter that has a fixed step gets a formula."""

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self._blocks = {
            statement: block for block in program.blocks for statement in block.statements
        }
        self._formulas: dict[Symbol, Term] = {}
        self._irregular: dict[Loop, dict[Symbol, Term]] = defaultdict(dict)
        """For each loop with one latch, the next value of each variable that has no formula."""
        for loop in self.by_header.values():
            self._find_formulas(loop)
        self.rewritten = cache(self._rewritten)
        """Returns a term with each counter replaced by its formula."""
        self.invariant = cache(self._invariant)

    def iterations_at(self, statement: Statement) -> dict[Operation, Term]:
        """Return the number of the current iteration of each loop around a statement."""
        around = self.around[self._blocks[statement]]
        return {loop.header.loops[-1]: loop.iteration for loop in around}

    def _find_formulas(self, loop: Loop) -> None:
        if len(loop.latches) != 1:
            return
        for variable, following in loop.following.items():
            if formula := loop.counter_value(variable):
                self._formulas[variable] = self._rewritten(formula)
            else:
                self._irregular[loop][variable] = following

    def _rewritten(self, term: Term) -> Term:
        return terms.substitute(term, self._formulas)

    def _invariant(self, loop: Loop) -> Term:
        """Return a condition that holds at the start of each iteration, and at the loop's exit."""
        first = {
            variable: self.rewritten(value)
            for variable, value in loop.first.items()
            if variable not in self._formulas
        }
        facts = [
            terms.at_least(variable, first[variable]) for variable in self._increasing_in(loop)
        ]
        values = first
        for number in range(_KNOWN_ITERATIONS):
            is_known = terms.conjunction(*map(terms.equal, values, values.values()))
            facts.append(_implies(terms.equal(loop.iteration, number), is_known))
            now = {**values, loop.iteration: terms.constant(number)}
            values = {
                variable: terms.substitute(self.rewritten(value), now)
                for variable, value in self._irregular[loop].items()
                if self._depends_only_on(value, loop, now)
            }
        header = loop.header
        stays = [loop in self.around[successor] for successor in header.successors]
        if (
            header.condition
            and stays == [True, False]
            and self._depends_only_on(header.condition, loop, {})
        ):
            before = {loop.iteration: loop.iteration - 1}
            held = terms.substitute(self.rewritten(header.condition), before)
            facts.append(_implies(terms.at_least(loop.iteration, 1), held))
        return terms.conjunction(*facts)

    def progress(
        self, loop: Loop, now: Mapping[Symbol, Term], later: Mapping[Symbol, Term], distance: Term
    ) -> Term:
        """Return what holds of a loop's symbols `distance` iterations after its back edge.

        Their values are `now` at the back edge, and `later` then.
        """
        facts = [terms.substitute(self.invariant(loop), later)]
        for variable, value in self._irregular[loop].items():
            growth = later[variable] - terms.substitute(self.rewritten(value), now)
            facts.append(_implies(terms.equal(distance, 1), terms.equal(growth, 0)))
            if variable in self._increasing_in(loop):
                facts.append(terms.at_least(growth, 0))
        return terms.conjunction(*facts)

    def _depends_only_on(self, term: Term, loop: Loop, known: dict[Symbol, Term]) -> bool:
        changing = self.rewritten(term).symbols & loop.symbols
        return changing <= {loop.iteration, *known}

    def _increasing_in(self, loop: Loop) -> list[Symbol]:
        """Return the variables with no formula that no iteration makes smaller."""
        return [
            variable
            for variable, following in self._irregular[loop].items()
            if (self.rewritten(following) - variable).range.low >= 0
        ]


def _implies(condition: Term, consequence: Term) -> Term:
    return terms.disjunction(terms.negation(condition), consequence)
