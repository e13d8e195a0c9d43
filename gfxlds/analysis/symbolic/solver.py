"""Asks z3 whether terms can hold, and for which values. Importing this module imports z3."""

from __future__ import annotations

import operator
from collections.abc import Generator, Iterable, Sequence
from contextlib import contextmanager
from math import inf
from typing import Any, cast

import z3

from gfxlds.analysis.symbolic import terms
from gfxlds.analysis.symbolic.allowances import charge
from gfxlds.analysis.symbolic.ranges import BOOLEAN, MAX_SHIFT, Range
from gfxlds.analysis.symbolic.terms import Symbol, Term

_EFFORT = 500_000
"""The limit on one query, in z3's own units. Unlike a time limit, it gives the same answer always.
"""
_TIMEOUT_MS = 3_000
"""A second limit, since z3 does not count its work on very large numbers."""
_QUERY_OVERHEAD = 2_000
"""The work outside z3 that goes with a typical query, in the same units. It is fitted."""
_UNDECIDED_COST = 4 * _EFFORT
_WITNESS_BITS = 32
_MAX_DIVISION_STEPS = 8
_SHIFTS = (terms.SHIFT_LEFT, terms.SHIFT_RIGHT)

Formula = Any
"""A z3 expression."""


class Undecided(Exception):
    """Raised when z3 gives up on a query."""


class Model:
    """Values of the inputs for which a query holds."""

    def __init__(self, solver: Solver, model: Any) -> None:
        self._solver = solver
        self._model = model
        self._values: dict[Term, int] = {}

    def value(self, term: Term) -> int:
        if (value := self._values.get(term)) is None:
            is_abstract = not self._solver.is_exact and is_nonlinear(term)
            if term.value is not None:
                value = term.value
            elif term.operator is terms.SUM:
                factors, offset = term.data
                value = sum(map(operator.mul, map(self.value, term.operands), factors), offset)
            elif term.operator.compute and not is_abstract:
                value = term.operator.compute(*map(self.value, term.operands))
            else:
                number = self._model.eval(self._solver.number(term), model_completion=True)
                value = int(z3.Z3_get_numeral_string(number.ctx_ref(), number.as_ast()))
            self._values[term] = value
        return value


class Solver:
    """A z3 solver that takes terms.

    Unless `is_exact`, it knows only simple facts about a product of two unknowns, a division by
    an unknown, and a bitwise and. It is then much faster. "Cannot hold" is still a proof, but a
    model may not be real.
    """

    def __init__(self, is_exact: bool = False) -> None:
        self.is_exact = is_exact
        self.queries = 0
        self._spent = 0
        # A context of its own makes the answers independent of earlier proofs and other threads.
        self._context = z3.Context()
        self._solver = z3.SimpleSolver(ctx=self._context)
        self._solver.set(rlimit=_EFFORT, timeout=_TIMEOUT_MS)
        self._integers = z3.IntSort(self._context)
        self._axioms: list[Formula] = []
        self._numbers: dict[Term, Formula] = {}
        self._truths: dict[Term, Formula] = {}
        self._functions: dict[object, Any] = {}

    def require(self, condition: Term) -> None:
        """Add a condition to every later query, until the current scope ends."""
        self._solver.add(self.truth(condition))

    @contextmanager
    def scope(self) -> Generator[None]:
        first_axiom = len(self._axioms)
        self._solver.push()
        try:
            yield
        finally:
            self._solver.pop()
            self._solver.add(self._axioms[first_axiom:])

    def _add_axioms(self, *axioms: Formula) -> None:
        """Add facts about a term. They outlast the scope, as the term's translation does."""
        self._axioms += axioms
        self._solver.add(axioms)

    def model(self, conditions: Iterable[Term]) -> Model | None:
        """Return values for which all the conditions hold, or None if there are none."""
        return Model(self, self._solver.model()) if self.can_hold(conditions) else None

    def can_hold(self, conditions: Iterable[Term]) -> bool:
        self.queries += 1
        answer = self._solver.check(self._conjunction(list(map(self.truth, conditions))))
        self._charge(_UNDECIDED_COST if answer == z3.unknown else _QUERY_OVERHEAD)
        if answer == z3.unknown:
            raise Undecided
        return answer == z3.sat

    def _charge(self, overhead: int) -> None:
        statistics = self._solver.statistics()
        # `get_key_value` would search from the start, which takes longer than most queries.
        entries = map(statistics.__getitem__, reversed(range(len(statistics))))
        spent = int(next(value for key, value in entries if key == "rlimit count"))
        work, self._spent = spent - self._spent, spent
        charge(overhead + work)

    def truth(self, condition: Term) -> Formula:
        if (formula := self._truths.get(condition)) is None:
            formula = self._truths[condition] = self._translate_truth(condition)
        return formula

    def _translate_truth(self, condition: Term) -> Formula:
        kind, operands = condition.operator, condition.operands
        if kind is terms.NOT:
            return z3.Not(self.truth(operands[0]))
        if kind is terms.AND:
            return self._conjunction(list(map(self.truth, operands)))
        if kind is terms.IS_NATURAL:
            return self.number(operands[0]) >= 0
        if kind is terms.IS_ZERO:
            return self.number(operands[0]) == 0
        if _is_flag(condition):
            return z3.FreshBool(ctx=self._context)
        return self.number(condition) == 1

    def _conjunction(self, parts: Sequence[Formula]) -> Formula:
        """Return `z3.And(parts)`, without the checks of types that take most of its time."""
        array = (z3.Ast * len(parts))(*(part.as_ast() for part in parts))
        return z3.BoolRef(z3.Z3_mk_and(self._context.ref(), len(parts), array), self._context)

    def number(self, term: Term) -> Formula:
        if (formula := self._numbers.get(term)) is None:
            formula = self._numbers[term] = self._translate_number(term)
        return formula

    def _translate_number(self, term: Term) -> Formula:
        kind = term.operator
        if term.value is not None:
            return z3.IntVal(term.value, self._context)
        if kind in (terms.NOT, terms.AND, terms.IS_NATURAL, terms.IS_ZERO) or _is_flag(term):
            return z3.If(self.truth(term), 1, 0, self._context)
        if kind is terms.SELECT:
            return z3.If(self.truth(term.operands[0]), *map(self.number, term.operands[1:]))
        operands = list(map(self.number, term.operands))
        if kind is terms.SUM:
            factors, offset = term.data
            parts = [
                part if factor == 1 else part * factor for part, factor in zip(operands, factors)
            ]
            return z3.Sum([*parts, offset] if offset else parts)
        if kind is terms.MAXIMUM:
            return z3.If(operands[0] >= operands[1], *operands)
        if kind.compute and (self.is_exact or not is_nonlinear(term)):
            return _arithmetic(term, *operands)
        result = self._function_of(term)(*operands)
        self._bound(result, term.range)
        if kind.compute:
            self._add_axioms(*_simple_facts(term, result, *operands))
        if kind in (terms.QUOTIENT, terms.REMAINDER):
            self._numbers[term] = result
            self._add_axioms(*map(self.truth, _division_steps(term)))
        return result

    def _function_of(self, term: Term) -> Any:
        """Return the function, of which z3 knows nothing, that stands for a term's operator."""
        key = term if isinstance(term, Symbol) else (term.operator, term.data, len(term.operands))
        if key not in self._functions:
            sorts = [self._integers] * (len(term.operands) + 1)
            self._functions[key] = z3.Function(f"f{len(self._functions)}", *sorts)
        return self._functions[key]

    def _bound(self, number: Formula, known: Range) -> None:
        if known.low != -inf:
            self._add_axioms(number >= known.low)
        if known.high != inf:
            self._add_axioms(number <= known.high)
        if known.stride > 1:
            multiple = cast(Formula, z3.FreshInt(ctx=self._context))
            self._add_axioms(number == multiple * known.stride + known.residue)


def _is_flag(term: Term) -> bool:
    return isinstance(term, Symbol) and term.range == BOOLEAN


def is_nonlinear(term: Term) -> bool:
    is_division = term.operator in (terms.QUOTIENT, terms.REMAINDER)
    if is_division:
        return term.operands[1].value is None
    return term.operator in (terms.PRODUCT, terms.BITWISE_AND, *_SHIFTS)


def _arithmetic(term: Term, left: Formula, right: Formula) -> Formula:
    if term.operator is terms.BITWISE_AND:
        bits = z3.Int2BV(left, _WITNESS_BITS) & z3.Int2BV(right, _WITNESS_BITS)
        return z3.BV2Int(bits, is_signed=True)
    if term.operator is terms.PRODUCT:
        return left * right
    if term.operator in _SHIFTS:
        scale = operator.mul if term.operator is terms.SHIFT_LEFT else operator.truediv
        shifted = scale(left, 1 << MAX_SHIFT)
        for amount in reversed(range(MAX_SHIFT)):
            shifted = z3.If(right <= amount, scale(left, 1 << amount), shifted)
        return shifted
    return left / right if term.operator is terms.QUOTIENT else left % right


def _division_steps(term: Term) -> list[Term]:
    """Return how dividing `x + 1` by an unknown relates to dividing `x`, for a few steps to 0."""
    dividend, divisor = term.operands
    offset = terms.summands(dividend)[1]
    if not 0 < abs(offset) <= _MAX_DIVISION_STEPS:
        return []
    lower, upper = (dividend - 1, dividend) if offset > 0 else (dividend, dividend + 1)
    following = terms.modulo(lower, divisor) + 1
    wraps = terms.equal(following, divisor)
    steps = terms.conjunction(
        terms.equal(
            terms.modulo(upper, divisor), terms.select(wraps, terms.constant(0), following)
        ),
        terms.equal(terms.divide(upper, divisor), terms.divide(lower, divisor) + wraps),
    )
    return [terms.disjunction(terms.less(divisor, 1), steps)]


def _simple_facts(term: Term, result: Formula, left: Formula, right: Formula) -> Sequence[Formula]:
    """Return linear facts about the result of a nonlinear op."""
    if term.operator is terms.PRODUCT:
        return [
            (result == 0) == z3.Or(left == 0, right == 0),
            z3.Implies(left == 1, result == right),
            z3.Implies(right == 1, result == left),
            z3.Implies(z3.And(left >= 1, right >= 1), result >= left + right - 1),
        ]
    if term.operator is terms.BITWISE_AND:
        return [z3.Implies(x >= 0, z3.And(result >= 0, result <= x)) for x in (left, right)]
    if term.operator in _SHIFTS:
        return [z3.Implies(right == 0, result == left)]
    is_small = z3.And(left >= 0, left < right)
    is_large = z3.And(right >= 1, left >= right)
    if term.operator is terms.QUOTIENT:
        return [
            z3.Implies(is_small, result == 0),
            z3.Implies(is_large, z3.And(result >= 1, result <= left - right + 1)),
            z3.Implies(right == 1, result == left),
        ]
    return [
        z3.Implies(right >= 1, z3.And(result >= 0, result < right)),
        z3.Implies(is_small, result == left),
        z3.Implies(is_large, result <= left - right),
    ]
