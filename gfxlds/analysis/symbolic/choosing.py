"""Chooses a small and natural launch among those for which some conditions hold."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import cast

from gfxlds.analysis.symbolic import terms
from gfxlds.analysis.symbolic.inputs import Inputs
from gfxlds.analysis.symbolic.solver import Model, Solver, Undecided
from gfxlds.analysis.symbolic.terms import Role, Symbol, Term
from gfxlds.support.witnesses import Triple, Witness

_LARGEST = (1 << 31) - 1
_MAX_QUERIES = 300


def choose_witness(
    solver: Solver,
    inputs: Inputs,
    conditions: Sequence[Term],
    wishes: Sequence[Term] = (),
    mentioned: Iterable[Term] = (),
) -> Witness | None:
    """Return inputs that meet `conditions`, and as many of `wishes` as can be added in order.

    The witness names the arguments and the loaded values in those terms and in `mentioned`. Each is
    as small as possible, except that arguments are positive where they can be.
    """
    chosen = choose_model(solver, inputs, conditions, wishes, mentioned)
    return chosen and chosen[0]


def choose_model(
    solver: Solver,
    inputs: Inputs,
    conditions: Sequence[Term],
    wishes: Sequence[Term],
    mentioned: Iterable[Term],
) -> tuple[Witness, Model] | None:
    """Return the result of `choose_witness`, and a model that has the other symbols' values."""
    found = terms.subterms([*conditions, *wishes, *mentioned])
    parts = sorted((term for term in found if not term.has(Role.COORDINATE)), key=terms.serial_of)
    symbols = frozenset(part for part in parts if isinstance(part, Symbol))
    arguments = [part for part in parts if part in symbols and part.has(Role.ARGUMENT)]
    grid = [symbol for symbol in (*inputs.program_ids, *inputs.grid) if symbol in symbols]
    loads = [part for part in parts if part.operator is terms.LOAD]
    numbers = [*grid, *arguments, *loads]
    fits = (terms.within(number, terms.Range(-_LARGEST, _LARGEST)) for number in numbers)
    chooser = _Chooser(solver, [*conditions, inputs.within_grid(symbols), *fits])
    if chooser.model is None:
        return None
    in_arrays = (terms.at_least(load.operands[0], 0) for load in loads)
    for wish in (*wishes, *in_arrays, *(terms.at_least(argument, 1) for argument in arguments)):
        chooser.try_to_meet(wish)
    for number in numbers:
        chooser.minimise(number)
    model = chooser.model
    memory: dict[str, dict[int, int]] = defaultdict(dict)
    for load in loads:
        if value := model.value(load):
            memory[load.data.name][model.value(load.operands[0])] = value
    if any(offset < 0 for elements in memory.values() for offset in elements):
        return None
    program_id = [model.value(index) if index in symbols else 0 for index in inputs.program_ids]
    sizes = [model.value(size) if size in symbols else 1 for size in inputs.grid]
    in_order = sorted(cast(list[Symbol], arguments), key=lambda argument: argument.data.index)
    witness = Witness(
        {argument.name: model.value(argument) for argument in in_order},
        cast(Triple, tuple(program_id)),
        cast(Triple, tuple(max(size, index + 1) for size, index in zip(sizes, program_id))),
        {name: dict(sorted(elements.items())) for name, elements in memory.items()},
    )
    return witness, model


class _Chooser:
    """A model, and the conditions that it and all later ones must meet."""

    def __init__(self, solver: Solver, conditions: Sequence[Term]) -> None:
        self._solver = solver
        self._conditions = list(conditions)
        self._last_query = solver.queries + _MAX_QUERIES
        self.model = self._solve()

    def _solve(self, *more: Term) -> Model | None:
        if self._solver.queries >= self._last_query:
            return None
        try:
            return self._solver.model([*self._conditions, *more])
        except Undecided:
            return None

    def try_to_meet(self, wish: Term) -> bool:
        if wish.value is not None:
            return bool(wish.value)
        if not (self.model and self.model.value(wish)):
            if (model := self._solve(wish)) is None:
                return False
            self.model = model
        self._conditions.append(wish)
        return True

    def minimise(self, number: Term) -> None:
        """Make a number's magnitude as small as it can be, preferring one that is not negative."""
        magnitude = number if self.try_to_meet(terms.at_least(number, 0)) else -number
        low, limit = 0, 1
        while self.model and low < (high := self.model.value(magnitude)):
            bound = min(limit, (low + high + 1) // 2)
            if not self.try_to_meet(terms.less(magnitude, bound)):
                low, limit = bound, 4 * bound
        if self.model:
            self._conditions.append(terms.equal(number, self.model.value(number)))
