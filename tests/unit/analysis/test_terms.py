"""The laws of terms and ranges: simplifying keeps a value, and a range holds every value."""

import operator
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gfxlds.analysis.symbolic import ranges, terms
from gfxlds.analysis.symbolic.ranges import Range
from gfxlds.analysis.symbolic.terms import Role, Symbol, constant

MEMBERS = {
    Range(-40, 40): range(-40, 41),
    Range(0, 48, 16, 0): range(0, 49, 16),
    Range(2, 4): range(2, 5),
    ranges.BOOLEAN: range(2),
    ranges.NATURAL: range(100),
    ranges.ANY: range(-100, 100),
}


def euclidean(x, y):
    remainder = x % abs(y)
    return (x - remainder) // y, remainder


OPERATIONS = [
    (operator.add, operator.add),
    (operator.sub, operator.sub),
    (operator.mul, operator.mul),
    (terms.divide, lambda x, y: euclidean(x, y)[0]),
    (terms.modulo, lambda x, y: euclidean(x, y)[1]),
    (terms.maximum, max),
    (terms.bitwise_and, operator.and_),
    (terms.at_least, operator.ge),
    (terms.equal, operator.eq),
    (lambda x, y: terms.select(terms.less(x, y), x, -y), lambda x, y: x if x < y else -y),
    (lambda x, y: terms.shift_left(x, terms.modulo(y, 12) + 1), lambda x, y: x << y % 12 + 1),
    (lambda x, y: terms.shift_right(x, terms.modulo(y, 12)), lambda x, y: x >> y % 12),
]


def random_term(rng, values, depth):
    """Return a term, and its value as Python computes it."""
    if depth == 0 or rng.random() < 0.2:
        number = rng.choice([-3, -1, 0, 1, 2, 3, 4, 6, 7, 16])
        return rng.choice([(constant(number), number), *rng.sample(list(values.items()), 2)])
    build, compute = rng.choice(OPERATIONS)
    (left, x), (right, y) = (random_term(rng, values, depth - 1) for _ in range(2))
    try:
        value = int(compute(x, y))
    except ZeroDivisionError:
        return left, x
    return build(left, right), value


@pytest.mark.parametrize("seed", range(8))
def test_a_term_keeps_its_value_when_it_is_simplified(seed):
    rng = random.Random(seed)
    for _ in range(250):
        values = {
            Symbol(Role.ARGUMENT, "x", known): rng.choice(MEMBERS[known]) for known in MEMBERS
        }
        term, expected = random_term(rng, values, 4)
        assert terms.evaluate(term, dict(values), None) == expected
        assert term.range.includes(ranges.exactly(expected))
        some = rng.sample(list(values), 3)
        partly = terms.substitute(term, {symbol: constant(values[symbol]) for symbol in some})
        assert terms.evaluate(partly, dict(values), None) == expected
        facts = {symbol: ranges.between(-200, values[symbol], 6, values[symbol]) for symbol in some}
        assert terms.range_of(term, facts, {}).includes(ranges.exactly(expected))


@pytest.mark.parametrize("is_exact", [False, True])
def test_the_solver_admits_every_real_value(is_exact):
    from gfxlds.analysis.symbolic.solver import Solver, Undecided

    rng, decided = random.Random(0), 0
    for _ in range(60):
        values = {
            Symbol(Role.ARGUMENT, "x", known): rng.choice(MEMBERS[known]) for known in MEMBERS
        }
        term, expected = random_term(rng, values, 3)
        facts = [*map(terms.equal, values, values.values()), terms.equal(term, expected)]
        try:
            assert Solver(is_exact).can_hold(facts)
            decided += 1
        except Undecided:
            pass
    assert decided > 50


RANGES = st.builds(
    lambda low, count, stride: ranges.between(low, low + count * stride, stride, low),
    st.integers(-20, 20),
    st.integers(0, 8),
    st.integers(1, 6),
)


def members(known):
    return set(range(known.low, known.high + 1, known.stride or 1)) if known else set()


@given(RANGES, RANGES)
def test_meet_is_exact_and_join_includes_both(one, other):
    assert members(ranges.meet(one, other)) == members(one) & members(other)
    assert members(ranges.join(one, other)) >= members(one) | members(other)
