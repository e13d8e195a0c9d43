"""Static evaluation of a kernel's integers and masks.

`formula_of` says what each op computes. `Evaluator` applies the formulas backwards from a value,
for a chosen iteration of each loop. The race check's interpreter applies them in program order.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import product, starmap
from typing import Any

from msgspec import Struct
from xdsl.dialects import arith, cf
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Block, BlockArgument, Operation, Region, SSAValue

from gfxlds.analysis.ir import flow
from gfxlds.analysis.ir.call_graph import enclosing_ops
from gfxlds.analysis.ir.control_flow import ASSUMED_TRIPS, Loop, Loops
from gfxlds.analysis.ir.integers import INTEGER_OPS, constant_of, function_of, width
from gfxlds.dialects import amdg, scf, tt
from gfxlds.dialects.arith import numbers_of, predicate_of
from gfxlds.dialects.cf import cases_of
from gfxlds.dialects.definition import class_of
from gfxlds.dialects.dominance import Dominators, successors
from gfxlds.dialects.regions import EntryCondition, RegionOp
from gfxlds.dialects.traits import Rearranges, is_a

Value = Any
"""What is known of an SSA value: an int, an `Interval`, `Cases`, or None if unknown.

An int also stands for a tensor whose elements are all equal. A tensor descriptor is represented by
its predicate, which turns its copies on or off.
"""
Formula = Callable[..., Value]
Iteration = tuple[tuple[Loop, int], ...]
"""A position in a loop nest, as (loop, iteration number) pairs, outermost loop first.

Loops that are in their first iteration are left out.
"""
Instance = tuple[SSAValue, Iteration]
"""An SSA value in one iteration of the loops around it."""

_MAX_ITERATIONS = 256
"""The most iterations of a loop nest that are searched for one in which an op runs."""
_MONOTONE_OPS = (
    *(arith.AddiOp, arith.SubiOp, arith.MuliOp),
    *(arith.MinSIOp, arith.MaxSIOp, arith.ExtSIOp),
)
_MONOTONE_PREDICATES = ("slt", "sle", "sgt", "sge")
_ABSORBING: dict[type[Operation], int] = {arith.AndIOp: 0, arith.OrIOp: -1}


class UndefinedBehaviour(Exception):
    """Raised when the inputs break an assumption of the kernel, or make it divide by zero."""


class Interval(Struct, frozen=True):
    """Inclusive bounds on the elements of a tensor."""

    low: int
    high: int


class Cases(Struct, frozen=True):
    """A value with several alternatives: one per thread, or one per mbarrier phase parity.

    In the second case, `arrival` is the mbarrier arrive op whose result, 0 or 1, picks the
    alternative.
    """

    values: tuple[Value, ...]
    arrival: Operation | None = None


def formula_of(op: Operation) -> tuple[Sequence[SSAValue], Formula] | None:
    """Return the operands that determine an op's result, and the function that computes it.

    Return None for an op that cannot be evaluated statically, such as a load.
    """
    if class_of(op) in INTEGER_OPS:
        return op.operands, _integer_formula(op)
    if is_a(op, Rearranges):
        return op.operands, lambda value: None if type(value) is Cases else value
    match op:
        case arith.ConstantOp() if width(op.result.type):
            constant = _hull(*map(int, numbers_of(op)))
            return (), lambda: constant
        case tt.MakeRangeOp():
            bounds = _hull(op.start.value.data, op.end.value.data - 1)
            return (), lambda: bounds
        case arith.SelectOp():
            return op.operands, select
        case tt.MakeTensorDescOp():
            return (), lambda: 1
        case amdg.UpdateTensorDescriptorOp():
            return [op.pred or op.desc], lambda value: value
        case _:
            return None


def select(condition: Value, if_true: Value, if_false: Value) -> Value:
    if type(condition) is int:
        return if_true if condition else if_false
    if type(condition) is Cases:
        return map_cases(select, condition, if_true, if_false)
    return if_true if if_true == if_false else None


def map_cases(formula: Formula, *operands: Value) -> Value:
    """Apply `formula` to operands that may have a different value in each case.

    Such an operand is a `Cases`, with one value for each thread or for each mbarrier phase parity.
    The formula is applied to each case separately.
    """
    varying = [operand for operand in operands if type(operand) is Cases]
    if not varying:
        return formula(*operands)
    if any(cases.arrival is not varying[0].arrival for cases in varying):
        return None
    count = len(varying[0].values)
    columns = (value.values if type(value) is Cases else [value] * count for value in operands)
    rows = list(zip(*columns))
    results = {row: formula(*row) for row in set(rows)}
    distinct = set(results.values())
    if None in distinct:
        return None
    if len(distinct) == 1:
        return distinct.pop()
    return Cases(tuple(map(results.__getitem__, rows)), varying[0].arrival)


def _hull(*numbers: int) -> Value:
    low, high = min(numbers), max(numbers)
    return low if low == high else Interval(low, high)


def _integer_formula(op: Operation) -> Formula:
    """Extend an op's function on integers to intervals, cases and unknown values."""
    compute = function_of(op)
    absorbing = _ABSORBING.get(class_of(op))
    is_binary = len(op.operands) == 2
    is_monotone = isinstance(op, _MONOTONE_OPS) or (
        isinstance(op, arith.CmpiOp) and predicate_of(op) in _MONOTONE_PREDICATES
    )

    def formula(left: Value, right: Value = 0) -> Value:
        if type(left) is int and type(right) is int:
            result = compute(left, right) if is_binary else compute(left)
            if result is None:
                raise UndefinedBehaviour
            return result
        if absorbing is not None and absorbing in (left, right):
            return absorbing
        if left is None or right is None:
            return None
        if Cases in (type(left), type(right)):
            return map_cases(formula, left, right)
        ends = ((x.low, x.high) if type(x) is Interval else (x,) for x in (left, right))
        return _hull(*starmap(formula, product(*ends))) if is_monotone else None

    return formula


class Evaluator:
    """Evaluates a kernel's scalars on demand, treating inputs and unknown values as 0."""

    def __init__(self, loops: Loops | None = None) -> None:
        self._loops = loops or Loops()
        self._known: dict[Instance, int] = {}
        self._from_inputs: set[Instance] = set()
        self._block_guards = cache(partial(_block_guards, cache(_branch_guards)))

    def value(self, wanted: SSAValue, iteration: Iteration = ()) -> int:
        """Return a scalar's value in an iteration, by default the first of every loop."""
        known = self._known
        for instance, operands, compute in definitions([(wanted, iteration)], known.__contains__):
            if instance not in known:
                known[instance] = compute(*(known.get(operand, 0) for operand in operands))
                is_input = not operands and constant_of(instance[0]) is None
                if is_input or not self._from_inputs.isdisjoint(operands):
                    self._from_inputs.add(instance)
        return known[wanted, iteration]

    def source_at(self, merged: SSAValue, iteration: Iteration) -> Instance | None:
        """Return the incoming value that a control-flow merge takes in one loop iteration.

        The value is paired with the iteration that computed it. Return None if `merged` has no
        incoming values.
        """
        if not (sources := flow.sources(merged)):
            return None
        if (condition := _condition_of(merged)) is not None:
            return sources[0 if self.value(condition, iteration) else -1], iteration
        previous = _previous_iteration(merged, iteration)
        return (sources[0], iteration) if previous is None else (sources[-1], previous)

    def iterations_running(self, op: Operation) -> Iterator[Iteration]:
        """Yield the loop iterations in which `op` runs, in order, searching only the first few.

        At least one is always yielded. Each branch condition or mask that controls `op` is tested
        in turn, and is ignored if it never holds together with the earlier ones. Conditions on the
        kernel's inputs are tested last, since the inputs are evaluated as 0 and seldom really are.
        """
        guards = list(_predicate_guards(op))
        for outer in enclosing_ops(op):
            guards += self._block_guards(outer.parent) if outer.parent else ()
        kept: list[EntryCondition] = []
        for guard in sorted(guards, key=self._depends_on_inputs):
            if next(self._iterations_passing(op, [guard, *kept]), None) is not None:
                kept.append(guard)
        return self._iterations_passing(op, kept)

    def _iterations_passing(
        self, op: Operation, guards: Sequence[EntryCondition]
    ) -> Iterator[Iteration]:
        for iteration in self._early_iterations(op):
            value_of = partial(self.value, iteration=iteration)
            if all(guard.holds(*map(value_of, guard.values)) for guard in guards):
                yield iteration

    def _early_iterations(self, op: Operation) -> Iterator[Iteration]:
        yield ()
        innermost_first = filter(None, map(self._loops.around, enclosing_ops(op)))
        loops = list(dict.fromkeys(innermost_first))[::-1]
        most = int(_MAX_ITERATIONS ** (1 / max(len(loops), 1)))
        for numbers in product(*(range(min(loop.trips or ASSUMED_TRIPS, most)) for loop in loops)):
            if iteration := tuple((loop, number) for loop, number in zip(loops, numbers) if number):
                yield iteration

    def _depends_on_inputs(self, guard: EntryCondition) -> bool:
        for value in guard.values:
            self.value(value)
        return any((value, ()) in self._from_inputs for value in guard.values)


def definitions(
    wanted: Sequence[Instance], is_known: Callable[[Instance], bool]
) -> Iterator[tuple[Instance, Sequence[Instance], Callable[..., int]]]:
    """Yield the scalars in `wanted` and all that they depend on, dependencies first.

    Each comes with its operands and the function that computes it from them. A scalar for which
    `is_known` holds is yielded with no operands.
    """
    # A work list, since an unrolled kernel's chains are deeper than Python's stack.
    pending = list(wanted)
    entered: dict[Instance, tuple[Sequence[Instance], Callable[..., int]]] = {}
    done: set[Instance] = set()
    while pending:
        instance = pending[-1]
        if instance not in entered:
            entered[instance] = ((), int) if is_known(instance) else _definition(*instance)
            pending += [operand for operand in entered[instance][0] if operand not in entered]
        elif pending.pop() not in done:
            done.add(instance)
            yield instance, *entered[instance]


def _definition(
    value: SSAValue, iteration: Iteration
) -> tuple[Sequence[Instance], Callable[..., int]]:
    # As a formula, `int` copies its one operand, and gives 0 if it has none.
    if isinstance(value.type, TensorType):
        return (), int
    if isinstance(value.owner, Operation) and (definition := formula_of(value.owner)):
        operands, formula = definition
        return [(operand, iteration) for operand in operands], partial(_zero_if_undefined, formula)
    sources = flow.sources(value)
    if (condition := _condition_of(value)) is not None:
        return [(operand, iteration) for operand in (condition, *sources)], select
    previous = _previous_iteration(value, iteration)
    if loop := flow.loop_counted_by(value):
        if previous is None:
            return [(loop.lower_bound, iteration)], int
        return [(value, previous), (loop.step, previous)], lambda last, step: last + step
    if previous is None:
        return [(source, iteration) for source in sources[:1]], int
    return [(source, previous) for source in sources[-1:]], int


def _zero_if_undefined(formula: Formula, *operands: int) -> int:
    try:
        return formula(*operands)
    except UndefinedBehaviour:
        return 0


def _condition_of(value: SSAValue) -> SSAValue | None:
    """Return the condition of the `select` or `scf.if` that defines `value`, or None."""
    owner = value.owner
    return owner.operands[0] if isinstance(owner, arith.SelectOp | scf.IfOp) else None


def _previous_iteration(value: SSAValue, iteration: Iteration) -> Iteration | None:
    """Return the iteration that yielded a loop-carried value.

    Return None if `value` is not loop-carried, or its loop is in its first iteration.
    """
    if not isinstance(value, BlockArgument):
        return None
    for index, (loop, number) in enumerate(iteration):
        header = loop.head.regions[0].first_block if loop.head.regions else loop.head.parent
        if value.block is header:
            outer = iteration[:index]
            return (*outer, (loop, number - 1)) if number > 1 else outer
    return None


_BranchGuards = tuple[Dominators, list[tuple[Block, EntryCondition]]]


def _block_guards(
    branch_guards: Callable[[Region], _BranchGuards], block: Block
) -> list[EntryCondition]:
    """Return the conditions under which a block runs, given that its parent op runs."""
    region, owner = block.parent, block.parent_op()
    if region is None:
        return []
    guards: list[EntryCondition] = []
    if isinstance(owner, RegionOp) and (condition := owner.entry_condition(region)):
        first, *others = condition.values
        is_flag = not others and width(first.type) == 1
        guards += _flag_guards(first, condition.holds(1)) if is_flag else [condition]
    if block.prev_block is not None:
        dominators, entries = branch_guards(region)
        guards += [guard for target, guard in entries if dominators.dominates(target, block)]
    return guards


def _branch_guards(region: Region) -> _BranchGuards:
    """Return a region's dominators, and the branch conditions that lead into its blocks.

    Only blocks with a single incoming edge get conditions.
    """
    edges_into = Counter(target for block in region.blocks for target in successors(block))
    guards: list[tuple[Block, EntryCondition]] = []
    for block in region.blocks:
        branch = block.last_op
        for index, target in enumerate(successors(block)):
            if edges_into[target] > 1:
                continue
            if isinstance(branch, cf.SwitchOp):
                holds = partial(_is_case, cases_of(branch), index)
                guards.append((target, EntryCondition([branch.flag], holds)))
            elif isinstance(branch, cf.ConditionalBranchOp):
                guards += [(target, guard) for guard in _flag_guards(branch.cond, index == 0)]
    return Dominators(region), guards


def _is_case(cases: Sequence[int], successor: int, flag: int) -> bool:
    return flag == cases[successor - 1] if successor else flag not in cases


def _predicate_guards(op: Operation) -> Iterator[EntryCondition]:
    """Yield what must hold for a copy to move anything: its mask and its predicates."""
    if isinstance(mask := getattr(op, "mask", None), SSAValue):
        yield from _flag_guards(mask, True)
    for operand in op.operands:
        update = operand.owner
        while isinstance(update, amdg.UpdateTensorDescriptorOp) and update.pred is None:
            update = update.desc.owner
        if isinstance(update, amdg.UpdateTensorDescriptorOp) and update.pred is not None:
            yield from _flag_guards(update.pred, True)


def _flag_guards(flag: SSAValue, expected: bool) -> list[EntryCondition]:
    """Split the condition `flag == expected` into simpler conditions that must all hold.

    For example, a true `a and b` gives a true `a` and a true `b`. One can then be used even if the
    other is unknown.
    """
    junction = arith.AndIOp if expected else arith.OrIOp

    def terms_of(value: SSAValue) -> Sequence[SSAValue]:
        op = value.owner
        if isinstance(op, junction) and width(value.type) == 1:
            return op.operands
        return op.operands if isinstance(op, (tt.SplatOp, arith.ExtUIOp)) else ()

    terms = flow.backward_slice([flag], terms_of)
    return [EntryCondition.of_flag(term, expected) for term in terms if not terms_of(term)]
