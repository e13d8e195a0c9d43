"""The loops of a program, with each counter as a formula of the iteration's number."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache

from xdsl.ir import Operation

from gfxlds.analysis.symbolic import terms
from gfxlds.analysis.symbolic.program import Assign, Block, Program, Statement, defined_by
from gfxlds.analysis.symbolic.ranges import NATURAL
from gfxlds.analysis.symbolic.terms import Role, Symbol, Term

_KNOWN_ITERATIONS = 8
"""For how many first iterations a variable with no formula, such as a doubling one, is exact."""


@dataclass(eq=False)
class Loop:
    header: Block
    iteration: Symbol = field(default_factory=lambda: Symbol(Role.VARIABLE, "iteration", NATURAL))
    symbols: set[Symbol] = field(default_factory=set[Symbol])
    """The symbols that may change from one iteration to the next."""
    latches: list[Block] = field(default_factory=list[Block])
    """The blocks that go back to the header."""
    first: dict[Symbol, Term] = field(default_factory=dict[Symbol, Term])
    following: dict[Symbol, Term] = field(default_factory=dict[Symbol, Term])
    """The next value of each variable that has no formula, if there is only one latch."""


class Loops:
    """Finds the loops around each block, and the variables that move by a fixed step."""

    def __init__(self, program: Program) -> None:
        self.all: dict[Block, Loop] = {}
        self.around: dict[Block, tuple[Loop, ...]] = {program.entry: ()}
        self._blocks: dict[Statement, Block] = {}
        self._formulas: dict[Symbol, Term] = {}
        for block in program.blocks:
            self._visit(block)
        for loop in self.all.values():
            self._find_formulas(loop)
        self.rewritten = cache(self._rewritten)
        """Returns a term with each counter replaced by its formula."""
        self.invariant = cache(self._invariant)

    def iterations_at(self, statement: Statement) -> dict[Operation, Term]:
        """Return the number of the current iteration of each loop around a statement."""
        around = self.around[self._blocks[statement]]
        return {loop.header.loops[-1]: loop.iteration for loop in around}

    def _visit(self, block: Block) -> None:
        around = self.around[block]
        self._blocks |= dict.fromkeys(block.statements, block)
        defined = [symbol for statement in block.statements for symbol in defined_by(statement)]
        for loop in around:
            loop.symbols.update(defined)
        for follower in block.followers:
            if follower in self.all:
                self.all[follower].latches.append(block)
            elif follower.is_header:
                first = _carried(block)
                loop = self.all[follower] = Loop(follower, first=first)
                self.around[follower] = (*around, loop)
                for outer in self.around[follower]:
                    outer.symbols.update([loop.iteration, *first])
            else:
                self.around[follower] = around[: len(follower.loops)]

    def _find_formulas(self, loop: Loop) -> None:
        if len(loop.latches) != 1:
            return
        for variable, following in _carried(loop.latches[0]).items():
            step = following - variable
            if loop.symbols.isdisjoint(step.symbols):
                formula = loop.first.pop(variable) + loop.iteration * step
                self._formulas[variable] = self._rewritten(formula)
            else:
                loop.following[variable] = following

    def _rewritten(self, term: Term) -> Term:
        return terms.substitute(term, self._formulas)

    def _invariant(self, loop: Loop) -> Term:
        """Return a condition that holds at the start of each iteration, and at the loop's exit."""
        first = {variable: self.rewritten(value) for variable, value in loop.first.items()}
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
                for variable, value in loop.following.items()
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
        for variable, value in loop.following.items():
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
            for variable, following in loop.following.items()
            if (self.rewritten(following) - variable).range.low >= 0
        ]


def _implies(condition: Term, consequence: Term) -> Term:
    return terms.disjunction(terms.negation(condition), consequence)


def _carried(block: Block) -> dict[Symbol, Term]:
    """Return the integers and pointers that a block passes to the header after it."""
    last = block.statements[-1]
    assert isinstance(last, Assign)
    return {symbol: term for symbol, term in last.values.items() if symbol.role is Role.VARIABLE}
