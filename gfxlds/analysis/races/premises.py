"""The conditions on a kernel's inputs that a proof may take for granted."""

from __future__ import annotations

from collections.abc import Iterable

from gfxlds.analysis.symbolic import terms
from gfxlds.analysis.symbolic.program import Program
from gfxlds.analysis.symbolic.terms import Symbol, Term


def nonempty(sizes: Iterable[Symbol]) -> list[Term]:
    """Return the conditions that a problem is not empty: each of its sizes is at least 1."""
    return [terms.at_least(size, 1) for size in sizes]


def premise_of(program: Program, assumed: Iterable[Term]) -> Term:
    """Return the condition that all of `assumed` hold, and that the program ids are in the grid."""
    premise = terms.conjunction(*assumed)
    return terms.conjunction(premise, program.inputs.within_grid(premise.symbols | program.symbols))
