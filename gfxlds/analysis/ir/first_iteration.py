"""A kernel's integers in the first iteration in which an op runs, with its inputs taken as 0."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import TypeVar

from xdsl.ir import BlockArgument, Operation, OpResult, SSAValue

from gfxlds.analysis.ir import flow
from gfxlds.analysis.ir.guards import Guard, Guards, surroundings
from gfxlds.analysis.ir.integers import EVALUATED, constant_of, evaluator
from gfxlds.analysis.ir.loops import ASSUMED_TRIPS, Loop, Loops
from gfxlds.dialects import arith, scf

When = tuple[tuple[Loop, int], ...]
"""The loops that are past their first iteration, outermost first, and the one that each is in."""
Timed = tuple[SSAValue, When]

_Key = TypeVar("_Key")
_MOST_ITERATIONS = 256
"""That are searched for one op, over all the loops around it."""


class FirstIteration:
    """Evaluates scalars on demand, each once."""

    def __init__(self, loops: Loops | None = None) -> None:
        self._loops, self._guards = loops or Loops(), Guards()
        self._known: dict[Timed, int] = {}
        self._from_inputs: set[Timed] = set()

    def value(self, wanted: SSAValue, when: When = ()) -> int:
        known, from_inputs = self._known, self._from_inputs
        if (wanted, when) not in known:
            for key, operands, compute in _in_order([(wanted, when)], self._define):
                if key not in known:
                    known[key] = compute(*(known.get(each, 0) for each in operands))
                    is_input = not operands and constant_of(key[0]) is None
                    if is_input or not from_inputs.isdisjoint(operands):
                        from_inputs.add(key)
        return known[wanted, when]

    def source(self, merged: SSAValue) -> SSAValue | None:
        """Which of the values that can flow into `merged` does so first."""
        found = self.source_at(merged, ())
        return found and found[0]

    def source_at(self, merged: SSAValue, when: When) -> Timed | None:
        """What flows into `merged` then, and when that was computed."""
        if not (sources := flow.sources(merged)):
            return None
        if (condition := _condition(merged)) is not None:
            return sources[0 if self.value(condition, when) else -1], when
        earlier = self._one_before(merged, when)
        return (sources[0], when) if earlier is None else (sources[-1], earlier)

    def runs(self, op: Operation) -> Iterator[When]:
        """The early iterations in which the op runs, in order. There is always one.

        A guard counts only if it can hold. One that the kernel's inputs decide gives way to those
        that they do not, since the inputs are seldom 0.
        """
        guards = self._guards.of(op)
        sure = [each for each in guards if not self._depends_on_inputs(each)]
        heeded: list[Guard] = []
        for guard in (*sure, *(each for each in guards if each not in sure)):
            if next(self._meeting(op, [guard, *heeded]), None) is not None:
                heeded.append(guard)
        return self._meeting(op, heeded)

    def _meeting(self, op: Operation, guards: Sequence[Guard]) -> Iterator[When]:
        for when in self._iterations(op):
            if all(each.holds(*(self.value(v, when) for v in each.values)) for each in guards):
                yield when

    def _iterations(self, op: Operation) -> Iterator[When]:
        yield ()
        around = (self._loops.around(each) for each in surroundings(op))
        loops = list(dict.fromkeys(filter(None, around)))[::-1]
        most = int(_MOST_ITERATIONS ** (1 / max(len(loops), 1)))
        for numbers in product(*(range(min(each.trips or ASSUMED_TRIPS, most)) for each in loops)):
            if when := tuple((loop, number) for loop, number in zip(loops, numbers) if number):
                yield when

    def _depends_on_inputs(self, guard: Guard) -> bool:
        for each in guard.values:
            self.value(each)
        return any((each, ()) in self._from_inputs for each in guard.values)

    def _define(self, key: Timed) -> tuple[Sequence[Timed], Callable[..., int]]:
        value, when = key
        if key in self._known:
            return (), int
        if (condition := _condition(value)) is not None:
            return [(each, when) for each in (condition, *flow.sources(value))], _select
        if (earlier := self._one_before(value, when)) is not None:
            if (loop := _counting(value)) is not None:
                return [(value, earlier), (loop.step, earlier)], lambda last, step: last + step
            return [(each, earlier) for each in flow.sources(value)[-1:]], int
        operands, compute = _definition(value)
        return [(each, when) for each in operands], compute

    def _one_before(self, value: SSAValue, when: When) -> When | None:
        """For an argument of a loop that has gone round: the iteration that handed it on."""
        if when and isinstance(value, BlockArgument):
            block = value.block
            for index, (loop, number) in enumerate(when):
                head = loop.head
                if block is (head.regions[0].first_block if head.regions else head.parent):
                    return (*when[:index], (loop, number - 1)) if number > 1 else when[:index]
        return None


def definitions(
    wanted: Sequence[SSAValue], is_given: Callable[[SSAValue], bool]
) -> Iterator[tuple[SSAValue, Sequence[SSAValue], Callable[..., int]]]:
    """Each value that these need in the first iteration, after its operands, with its formula."""
    return _in_order(wanted, lambda value: ((), int) if is_given(value) else _definition(value))


def _in_order(
    wanted: Sequence[_Key], define: Callable[[_Key], tuple[Sequence[_Key], Callable[..., int]]]
) -> Iterator[tuple[_Key, Sequence[_Key], Callable[..., int]]]:
    # A work list, since an unrolled kernel's chains are deeper than Python's stack.
    pending, done = list(wanted), set[_Key]()
    entered: dict[_Key, tuple[Sequence[_Key], Callable[..., int]]] = {}
    while pending:
        if (value := pending[-1]) not in entered:
            entered[value] = define(value)
            pending += [each for each in entered[value][0] if each not in entered]
        elif pending.pop() not in done:
            done.add(value)
            yield value, *entered[value]


def _definition(value: SSAValue) -> tuple[Sequence[SSAValue], Callable[..., int]]:
    if isinstance(value, OpResult):
        op = value.op
        if op.name in EVALUATED:
            compute = evaluator(op)
            return op.operands, lambda *operands: compute(*operands) or 0
        if isinstance(op, arith.SelectOp):
            return op.operands, _select
    elif (loop := _counting(value)) is not None:
        return loop.operands[:1], int
    if sources := flow.sources(value):
        return sources[:1], int
    constant = constant_of(value) or 0
    return (), lambda: constant


def _select(condition: int, chosen: int, other: int) -> int:
    return chosen if condition else other


def _condition(value: SSAValue) -> SSAValue | None:
    """What chooses between a value's two sources."""
    owner = value.owner
    return owner.operands[0] if isinstance(owner, arith.SelectOp | scf.IfOp) else None


def _counting(value: SSAValue) -> scf.ForOp | None:
    """The loop whose induction variable this is."""
    loop = value.block.parent_op() if isinstance(value, BlockArgument) and not value.index else None
    return loop if isinstance(loop, scf.ForOp) else None
