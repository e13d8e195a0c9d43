"""Relates an access through a memdesc to the one element of a buffer that the search follows."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from xdsl.ir import SSAValue

from gfxlds.analysis.ir.memdesc import Route, memdesc_of, routes_of
from gfxlds.analysis.races.masked_copies.elements import is_inside
from gfxlds.analysis.symbolic import terms
from gfxlds.analysis.symbolic.program import Allocate, Program
from gfxlds.analysis.symbolic.semantics import reshaped
from gfxlds.analysis.symbolic.terms import Symbol, Term, constant
from gfxlds.dialects import ttg

_SLOTS_PER_BUFFER = 1 << 20


class Hit(NamedTuple):
    """Whether a memdesc holds the followed element, and where in its tile it is."""

    condition: Term
    position: list[Term]


class Places:
    """Turns each memdesc into an integer that names its buffer and its ring slot."""

    def __init__(self, program: Program) -> None:
        allocations = [s for s in program.statements if isinstance(s, Allocate)]
        self._bases = {s.origin: _SLOTS_PER_BUFFER * n for n, s in enumerate(allocations)}
        self._numbers: Mapping[Symbol, Term] = {
            allocation.symbol: constant(self._bases[allocation.origin])
            for allocation in allocations
        }

    def number(self, term: Term) -> Term:
        """Return the integer for a memdesc's term. Any other term is returned as it is."""
        if not term.has(terms.Role.BUFFER):
            return term
        if term.operator is terms.VIEW:
            return sum(term.operands[1:], self.number(term.operands[0]))
        if term.operator is terms.SELECT:
            return terms.select(term.operands[0], *map(self.number, term.operands[1:]))
        return terms.substitute(term, self._numbers)

    def hit(self, buffer: SSAValue, memdesc: SSAValue, term: Term) -> Hit | None:
        """Return where a memdesc holds the followed element of a buffer, or None if not known."""
        paths = {_through(route) for route in routes_of(memdesc) if route.root is buffer}
        if len(paths) != 1 or (path := paths.pop()) is None or buffer not in self._bases:
            return None
        slot, is_covered, position = path
        is_same = terms.equal(self.number(term), slot + self._bases[buffer])
        return Hit(terms.conjunction(is_same, is_covered), list(position))


def followed_element(buffer: SSAValue) -> list[Term]:
    """Return the coordinates of the followed element in a buffer."""
    return [terms.coordinate(f"lds {n}", size) for n, size in enumerate(memdesc_of(buffer).shape)]


def _through(route: Route) -> tuple[Term, Term, tuple[Term, ...]] | None:
    """Return the element's slot, whether a route's subslices keep it, and its final position."""
    position, slots, is_covered = followed_element(route.root), list[Term](), constant(1)
    for view in route.views:
        old, new = memdesc_of(view.operands[0]).shape, memdesc_of(view.results[0]).shape
        match view:
            case ttg.MemDescIndexOp() if not slots:
                slots.append(position.pop(0))
            case ttg.MemDescSubsliceOp():
                position = [at - start for at, start in zip(position, view.offsets.get_values())]
                is_covered = terms.conjunction(is_covered, is_inside(position, new))
            case ttg.MemDescTransOp():
                position = [position[axis] for axis in view.order.get_values()]
            case ttg.MemDescReshapeOp():
                position = reshaped(position, old, new)
            case _:
                return None
    return slots[0] if slots else constant(0), is_covered, tuple(position)
