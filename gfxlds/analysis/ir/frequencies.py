"""How often each block of a kernel runs in one program of a launch.

Only the integers that steer control flow are evaluated. A loop whose iterations are all alike is
visited once. Long loops and large grids are sampled, so the work is bounded.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from itertools import count, islice
from math import gcd, prod
from typing import cast

from msgspec import Struct
from xdsl.dialects import arith, cf
from xdsl.ir import Block, Operation, Region, SSAValue

from gfxlds.analysis.ir import flow
from gfxlds.analysis.ir.call_graph import callee_of, calls_to, enclosing_function
from gfxlds.analysis.ir.control_flow import ASSUMED_TRIPS, Loop, Loops, count_trips
from gfxlds.analysis.ir.control_slice import ControlSlice, Values, guessed_shares, upper_bound
from gfxlds.analysis.ir.integers import INTEGER_OPS, constant_of, function_of
from gfxlds.dialects import scf, tt, ttg
from gfxlds.dialects.cf import cases_of
from gfxlds.dialects.common import parameter_name
from gfxlds.dialects.definition import class_of
from gfxlds.dialects.dominance import reverse_post_order
from gfxlds.dialects.regions import RegionOp
from gfxlds.support.launches import Launch

_MAX_STEPS = 4_000
"""The ops that may be evaluated for one launch. Each takes about a microsecond."""
_MAX_SAMPLES = 32
"""The most programs of a grid, or independent iterations of a loop, that are evaluated."""
_GOLDEN_RATIO = 0.618034

Numbers = Sequence[int | None]


class Frequencies(Struct, frozen=True):
    """The number of times that one program runs each block."""

    mean: Mapping[Block, float]
    """The mean over the grid's programs. A block that never runs may be missing."""
    longest: Mapping[Block, float]
    """The counts of the program that runs the most blocks."""
    guessed: frozenset[Operation]
    """The loops whose trips, and the branches whose outcomes, are not known."""

    def runs(self, op: Operation) -> float:
        return self.mean.get(cast(Block, op.parent), 0)

    def iterations(self, loop: Loop | None) -> float:
        """Return the iterations of a loop in one program. The code outside loops has one."""
        return self.mean.get(loop.body, 0) if loop else 1

    def trips(self, loop: Loop | None) -> float:
        """Return a loop's mean iterations for each time that it starts."""
        if loop is None:
            return 1
        if loop.body is loop.head.parent:  # a loop of `cf` ops
            return ASSUMED_TRIPS
        return self.iterations(loop) / self.runs(loop.head) if self.runs(loop.head) else 0

    def share(self, block: Block, loop: Loop | None) -> float:
        """Return how often a block runs in one iteration of its loop, or 1 if that never runs."""
        iterations = self.iterations(loop)
        return self.mean.get(block, 0) / iterations if iterations else 1


def frequencies_of(
    functions: Sequence[tt.FuncOp], control: ControlSlice, loops: Loops, launch: Launch | None
) -> Frequencies:
    """Return the frequencies of the blocks of a module's functions, guessing what is not known."""
    walker = _Walker(control, loops, launch)
    samples: list[Counter[Block]] = []
    for program_id in _sample_programs(launch, control.axes):
        samples.append(walker.run(functions, program_id))
        if walker.steps_left <= 0:
            break
    total = sum(samples, Counter[Block]())
    mean = {block: runs / len(samples) for block, runs in total.items()}
    return Frequencies(mean, max(samples, key=Counter[Block].total), frozenset(walker.guessed))


def _sample_programs(launch: Launch | None, axes: Sequence[int]) -> Iterator[dict[int, int]]:
    """Yield the program ids, by axis, of some programs that stand for the whole grid."""
    if launch is None:
        yield {}
        return
    for number in islice(_spread(prod(launch.grid[axis] for axis in axes)), _MAX_SAMPLES):
        program_id: dict[int, int] = {}
        for axis in axes:
            number, program_id[axis] = divmod(number, launch.grid[axis])
        yield program_id


def _spread(size: int) -> Iterator[int]:
    """Yield each of `range(size)`, the two ends first, so that any prefix is a fair sample."""
    stride = next(step for step in count(round(size * _GOLDEN_RATIO)) if gcd(step, size) == 1)
    yield from dict.fromkeys((0, size - 1))
    numbers = (index * stride % size for index in range(1, size))
    yield from (number for number in numbers if number != size - 1)


class _Walker:
    """Evaluates the control flow of one program at a time.

    Each method takes a `weight`: the number of real executions that this visit stands for. A method
    for an op with regions returns the op's results.
    """

    def __init__(self, control: ControlSlice, loops: Loops, launch: Launch | None) -> None:
        self._control, self._loops, self._launch = control, loops, launch
        self._function_of = cache(function_of)
        self._guessed_shares = cache(guessed_shares)
        self.steps_left = _MAX_STEPS
        self.guessed: set[Operation] = set()
        self._values: Values = {}
        self._runs = Counter[Block]()
        self._program_id: Mapping[int, int] = {}

    def run(self, functions: Sequence[tt.FuncOp], program_id: Mapping[int, int]) -> Counter[Block]:
        self._runs, self._program_id = Counter(), program_id
        given = self._launch.args if self._launch else {}

        @cache
        def visit(function: Operation) -> None:
            calls, body = calls_to(function), function.regions[0]
            for call in calls:
                visit(enclosing_function(call))
            if len(calls) > 1:  # one visit stands for all calls, which could be very many
                self._region(body, (), sum(self._runs[cast(Block, op.parent)] for op in calls))
            elif not calls and body.first_block:
                arguments = (given.get(parameter_name(arg)) for arg in body.first_block.args)
                self._region(body, [n if isinstance(n, int) else None for n in arguments], 1)

        for function in functions:
            visit(function)
        return self._runs

    def _bind(self, values: Sequence[SSAValue], numbers: Numbers) -> None:
        self._values.update(zip(values, numbers) if numbers else dict.fromkeys(values))

    def _numbers(self, values: Sequence[SSAValue]) -> Numbers:
        return list(map(self._values.get, values))

    def _region(self, region: Region, arguments: Numbers, weight: float) -> Numbers:
        if (block := region.first_block) is None:
            return ()
        if block.next_block is not None:
            self._branching_region(region, arguments, weight)
            return ()
        return self._block(block, arguments, weight)

    def _block(self, block: Block, arguments: Numbers, weight: float) -> Numbers:
        """Visit a block, and return the operands of its terminator."""
        self._runs[block] += weight  # pyright: ignore
        self._bind(block.args, arguments)
        steps = self._control.steps[block]
        self.steps_left -= len(steps) + 2
        for op in steps:
            if class_of(op) in INTEGER_OPS:
                operands = self._numbers(op.operands)
                is_known = None not in operands
                self._values[op.results[0]] = self._function_of(op)(*operands) if is_known else None
            else:
                self._bind(op.results, self._results(op, weight))
        return self._numbers(block.last_op.operands) if block.last_op else ()

    def _results(self, op: Operation, weight: float) -> Numbers:
        match op:
            case arith.ConstantOp():
                return [constant_of(op.result)]
            case arith.SelectOp():
                condition, if_true, if_false = self._numbers(op.operands)
                return [None if condition is None else if_true if condition else if_false]
            case tt.GetProgramIdOp():
                return [self._program_id.get(op.axis.value.data)]
            case tt.GetNumProgramsOp() if self._launch:
                return [self._launch.grid[op.axis.value.data]]
            case scf.ForOp():
                return self._for_loop(op, weight)
            case scf.WhileOp():
                return self._while_loop(op, weight)
            case scf.IfOp() | scf.IndexSwitchOp() | ttg.MaskOp():
                return self._conditional(op, weight)
            case tt.CallOp() if len(calls_to(callee_of(op))) == 1:
                return self._region(callee_of(op).regions[0], self._numbers(op.operands), weight)
            case RegionOp():  # each of its regions runs once
                operands = self._numbers(op.operands)
                return next(iter([self._region(part, operands, weight) for part in op.regions]), ())
            case _:
                return ()

    def _for_loop(self, op: scf.ForOp, weight: float) -> Numbers:
        start, stop, step, *carried = self._numbers(op.operands)
        trips = count_trips(op, start, stop, step)
        if trips is None:
            most = count_trips(op, start, upper_bound(op.upper_bound, self._values), step)
            trips = ASSUMED_TRIPS if most is None else min(most, ASSUMED_TRIPS)
            if trips:
                self.guessed.add(op)
        if not trips:
            return carried

        def iterate(number: int, carried: Numbers, stands_for: float) -> Numbers:
            index = None if start is None or step is None else start + number * step
            return self._block(op.body.block, [index, *carried], weight * stands_for)

        if self._control.carries_values(op):
            return self._in_order(op, iterate, carried, trips)
        if op.body.block.args[0] in self._control.values and self.steps_left > 0:
            numbers = list(islice(_spread(trips), _MAX_SAMPLES))
            for number in numbers[:2]:  # kernels often single out the first and the last
                iterate(number, carried, 1)
            for number in numbers[2:]:
                iterate(number, carried, (trips - 2) / (len(numbers) - 2))
        else:
            iterate(trips // 2, carried, trips)
        return ()

    def _in_order(
        self, op: scf.ForOp, iterate: Callable[..., Numbers], carried: Numbers, trips: int
    ) -> Numbers:
        """Follow a loop's first iterations, which stand for the rest if there are too many."""
        cost = len(self._control.steps[op.body.block]) + 2
        followed = min(trips, max(self.steps_left // cost, 1))
        for number in range(followed):
            carried = iterate(number, carried, trips / followed)
        return carried if followed == trips and op not in self.guessed else ()

    def _while_loop(self, op: scf.WhileOp, weight: float) -> Numbers:
        carried, trips = self._numbers(op.inits), 0
        while True:
            goes_on, *passed = self._block(op.before.block, carried, weight)
            if goes_on == 0:
                return passed
            if goes_on is None or self.steps_left <= 0:
                break
            carried, trips = self._region(op.after, passed, weight), trips + 1
        self.guessed.add(op)
        rest = weight * max(ASSUMED_TRIPS - trips, 1)
        self._block(op.before.block, (), rest)
        self._region(op.after, (), rest)
        return ()

    def _conditional(self, op: RegionOp, weight: float) -> Numbers:
        selector = op.operands[0]
        if (number := self._values.get(selector)) is not None:
            conditions = ((region, op.entry_condition(region)) for region in op.regions)
            taken = (region for region, test in conditions if test and test.holds(number))
            return next((self._region(region, (), weight) for region in taken), ())
        self.guessed.add(op)
        shares = self._guessed_shares(selector, tuple(region.first_block for region in op.regions))
        results = [self._region(arm, (), weight * share) for arm, share in zip(op.regions, shares)]
        return [one if others == [one] * len(others) else None for one, *others in zip(*results)]

    def _branching_region(self, region: Region, arguments: Numbers, weight: float) -> None:
        """Visit a region whose blocks are joined by `cf` ops. Its loops' trips are guessed."""
        entry = region.blocks[0]
        arriving: dict[Block, list[tuple[float, Numbers]]] = {entry: [(1, arguments)]}
        outer = self._loops.around(cast(Operation, region.parent))
        for block in reverse_post_order(entry):
            if block not in arriving:
                continue
            last = cast(Operation, block.last_op)
            loop = self._loops.around(last)
            is_header = loop is not None and loop is not outer and loop.body is block
            if loop and is_header:
                self.guessed.add(loop.head)
            share = min(sum(share for share, _ in arriving[block]), 1)
            passed = arriving[block][0][1] if len(arriving[block]) == 1 and not is_header else ()
            depth = (loop.depth if loop else 0) - (outer.depth if outer else 0)
            self._block(block, passed, weight * share * ASSUMED_TRIPS**depth)
            for (target, values), taken in zip(flow.edges(last), self._edge_shares(last)):
                if taken:
                    arriving.setdefault(target, []).append((share * taken, self._numbers(values)))

    def _edge_shares(self, branch: Operation) -> Sequence[float]:
        """Return how often a `cf` op takes each successor. A loop is both repeated and left."""
        targets = tuple(branch.successors)
        loops = {self._loops.around(cast(Operation, target.last_op)) for target in targets}
        if len(targets) < 2 or (self._loops.around(branch) in loops and len(loops) > 1):
            return [1] * len(targets)
        if (number := self._values.get(branch.operands[0])) is None:
            self.guessed.add(branch)
            return self._guessed_shares(branch.operands[0], targets)
        if isinstance(branch, cf.SwitchOp):
            cases = cases_of(branch)
            return [number not in cases, *(number == case for case in cases)]
        return [bool(number), not number]
