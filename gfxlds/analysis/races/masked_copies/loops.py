"""Rewrites a condition at a loop's header as one on the number of the iteration."""

from __future__ import annotations

from gfxlds.analysis.races.loops import Loop
from gfxlds.analysis.symbolic import terms
from gfxlds.analysis.symbolic.terms import Symbol, Term, constant
from gfxlds.dialects import scf

_MAX_PERIOD = 16


def counters_of(loop: Loop) -> dict[Symbol, Term]:
    """Return the variables that move by a fixed step or go round a ring, each with its value."""
    return {
        variable: value
        for variable in loop.following
        if (value := loop.counter_value(variable) or _periodic_value(loop, variable))
    }


def _periodic_value(loop: Loop, variable: Symbol) -> Term | None:
    """Return the value of a variable that repeats a short list of constants, as a slot does."""
    first, following = loop.first[variable], loop.following[variable]
    if following.symbols - {variable} or first.value is None:
        return None
    cycle = [first]
    while (value := terms.substitute(following, {variable: cycle[-1]})) is not first:
        if len(cycle) == _MAX_PERIOD:
            return None
        cycle.append(value)
    turn = terms.modulo(loop.iteration, len(cycle))
    if cycle == list(map(constant, range(len(cycle)))):
        return turn
    return terms.linear((terms.equal(turn, n) * number, 1) for n, number in enumerate(cycle))


def reaches_iteration(loop: Loop, counters: dict[Symbol, Term], condition: Term) -> Term | None:
    """Return the condition that a loop gets to its `iteration`, and that `condition` holds then.

    Return None if that cannot be told without going through the earlier iterations.
    """
    header, iteration = loop.header, loop.iteration
    if header.condition is None or not isinstance(header.loops[-1], scf.ForOp):
        return None
    went_on = terms.substitute(header.condition, counters)
    if not (loop.symbols - {iteration}).isdisjoint(condition.symbols | went_on.symbols):
        return None
    went_on = terms.substitute(went_on, {iteration: iteration - 1})
    return terms.conjunction(condition, terms.disjunction(terms.equal(iteration, 0), went_on))
