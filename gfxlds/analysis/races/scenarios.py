"""Chooses arguments that wrap every ring and take every branch.

From a *base*, each loop climbs a ladder of trip counts while the rest stays as it is. Each
comparison that the inputs can reverse gives another base.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import product
from typing import NamedTuple

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation, SSAValue

from gfxlds.analysis.ir.integers import width
from gfxlds.analysis.races.inputs import Arguments, Input, Probe, find_inputs
from gfxlds.analysis.races.interpreter import counters_of
from gfxlds.analysis.races.recurrence import recurrence
from gfxlds.analysis.races.relevance import CHECKS, Slice, ancestors, choosers, steering_operands
from gfxlds.analysis.races.scalars import Undefined
from gfxlds.dialects import amdg, arith, scf, tt, ttg
from gfxlds.dialects.effects import effects_of

MOST_BASES = 32
_LARGE = 4096
_MOST_RUNGS, _MOST_TRIPS = 40, 600

_Trips = Callable[[Arguments], int]


class _Ladder(NamedTuple):
    loop: Operation
    trips: _Trips
    inputs: Sequence[Input]
    is_outer: bool


class Scenarios:
    def __init__(
        self,
        function: Operation,
        sliced: Slice,
        depth: int,
        measure: Callable[[Operation, Arguments], int],
    ) -> None:
        """`measure` counts the trips of a loop that has no stated bounds, by running it."""
        self._depth, self.inputs = depth, find_inputs(function, sliced)
        self._steering = ancestors(_steering(sliced.ops))
        self._checks = self._probes(op.operands[0] for op in sliced.ops if isinstance(op, CHECKS))
        ladders = (self._ladder(op, sliced, measure) for op in sliced.loops)
        self._ladders = sorted(
            (each for each in ladders if each.inputs), key=lambda e: not e.is_outer
        )
        self._bounding = {source for each in self._ladders for source in each.inputs}
        indices = ancestors(_indices(sliced.ops), through=lambda value: width(value.type) > 1)
        self.indexing = [each for each in self._inputs_among(indices) if each not in self._bounding]
        """The inputs that reach a ring index or a phase, and decide no trip count."""
        tests = [each for each in self._steering if width(each.type) == 1]
        self._tests = self._probes(
            each for each in tests if each in self.inputs or isinstance(each.owner, arith.CmpIOp)
        )
        self._onset, self._period = recurrence(self._steering)
        self.is_complete = True

    @property
    def is_exhaustive(self) -> bool:
        """Whether other arguments can only repeat what these show."""
        varying = (probe for probe in self._tests if probe.varies)
        is_climbed = self._onset + self._period < _MOST_RUNGS
        return (
            is_climbed
            and not self.indexing
            and all(probe.inputs.keys() <= self._bounding for probe in varying)
        )

    def __iter__(self) -> Iterator[Arguments]:
        """The first runs every pipeline for long enough."""
        bases = [self._base()]
        seen = {self._signature(bases[0])}
        climbed: set[object] = set()
        for base in bases:
            yield base
            for ladder in self._ladders:
                least = self._raised(ladder, base, 1) if len(ladder.inputs) > 1 else None
                for start, source in product(filter(None, (base, least)), ladder.inputs):
                    if (
                        key := (ladder.loop, source, *{**start, source: 0}.values())
                    ) not in climbed:
                        climbed.add(key)
                        yield from self._climb(ladder, start, source)
            for probe in self._tests:
                other = self._solve(probe, not probe(base)[0], base)
                if (
                    other
                    and (signature := self._signature(other := self._repaired(other))) not in seen
                ):
                    seen.add(signature)
                    self.is_complete &= len(bases) < MOST_BASES
                    bases += [other] * self.is_complete

    def with_other_indices(self, base: Arguments) -> Iterator[tuple[Arguments, bool]]:
        """Each with whether an index was changed, and not just the program's share of a loop."""
        places = [each for each in self.inputs.values() if isinstance(each.op, tt.GetProgramIdOp)]
        for source in dict.fromkeys([*self.indexing, *filter(self._bounding.__contains__, places)]):
            for step in range(1, (self._depth if source in self.indexing else 1) + 1):
                value = min(base[source] + step * source.multiple, source.most)
                yield self._repaired({**base, source: value}), source in self.indexing

    def _inputs_among(self, values: Iterable[SSAValue]) -> list[Input]:
        return list(dict.fromkeys(self.inputs[each] for each in values if each in self.inputs))

    def _probes(self, values: Iterable[SSAValue]) -> list[Probe]:
        return [probe for value in values if (probe := Probe([value], self.inputs)).inputs]

    def _signature(self, arguments: Arguments) -> tuple[bool, ...]:
        return tuple(bool(probe(arguments)[0]) for probe in self._tests)

    def _ladder(
        self, loop: Operation, sliced: Slice, measure: Callable[[Operation, Arguments], int]
    ) -> _Ladder:
        is_outer = loop in sliced.outer_loops
        if isinstance(loop, scf.ForOp):
            probe = Probe(choosers(loop), self.inputs)
            inputs, trips = list(probe.inputs), lambda given: _trips(loop, probe(given))
        else:
            ends = sliced.loops[loop]
            inputs, trips = self._inputs_among(ancestors(ends)), lambda given: measure(loop, given)
        inputs.sort(key=lambda each: (each.op is not None and not each.is_loaded, each.bits == 1))
        return _Ladder(loop, trips, inputs, is_outer)

    def _base(self) -> Arguments:
        """Sizes that only masks use are large, so that the masks are on."""
        arguments: Arguments = {each: self._default(each) for each in self.inputs.values()}
        for ladder in self._ladders:
            wanted = 3 if ladder.is_outer else 2 * self._depth + 2
            if ladder.trips(arguments) < wanted:
                arguments = self._raised(ladder, arguments, wanted) or arguments
        return self._repaired(arguments)

    def _default(self, source: Input) -> int:
        if isinstance(source.op, tt.GetProgramIdOp) or source in self.indexing or source.is_loaded:
            return 0
        is_small = source in self._bounding or source.op is not None
        return source.multiple if is_small else _rounded(source, _LARGE)

    def _raised(self, ladder: _Ladder, base: Arguments, wanted: int) -> Arguments | None:
        """All sizes together, as for a product of tile counts; failing that, one input alone."""
        sizes = [each for each in ladder.inputs if each.op is None and each.bits > 1]
        large = _with(base, sizes, _LARGE)
        tries = [(base, sizes)] + [
            (start, [each]) for start in (base, large) for each in ladder.inputs
        ]
        for start, raised in (each for each in tries if each[1]):
            trips = partial(_trips_with, ladder, start, raised)
            if trips(0) < wanted and (value := _least(raised[0], trips, wanted)) is not None:
                return _with(start, raised, value)
        return None

    def _climb(self, ladder: _Ladder, base: Arguments, source: Input) -> Iterator[Arguments]:
        """Each trip count in turn, until every ring has wrapped twice and ended on every slot."""
        trips = cache(partial(_trips_with, ladder, base, [source]))
        enough = self._depth + 1 if ladder.is_outer else 2 * self._depth + 2
        if (cycle := self._onset + self._period + 1) <= _MOST_RUNGS:
            enough = max(enough, cycle)
        value, rungs = _least(source, trips, trips(0) + 1), 0
        if value is None:
            return
        yield from ({**base, source: each} for each in (0, value - source.multiple))
        while value is not None:
            yield (arguments := self._repaired({**base, source: value}))
            reached, rungs = trips(max(arguments[source], value)), rungs + 1
            is_done = reached >= enough and rungs >= self._depth
            value = None if is_done else _least(source, trips, reached + 1)
        longest = min(cycle + self._period, _MOST_TRIPS)
        if longest > enough and not ladder.is_outer and (value := _least(source, trips, longest)):
            yield self._repaired({**base, source: value})

    def _repaired(self, arguments: Arguments) -> Arguments:
        """As near as can be found, so that the kernel's assumptions hold."""
        for probe in self._checks * 2:
            if not probe(arguments)[0]:
                arguments = self._solve(probe, True, arguments) or arguments
        return arguments

    def _solve(self, probe: Probe, truth: bool, base: Arguments) -> Arguments | None:
        """By changing one input; if it will do, one that decides no trip count."""
        for source in sorted(probe.inputs, key=self._bounding.__contains__):
            for value in _candidates(
                source, base[source], probe.constants | {base[each] for each in probe.inputs}
            ):
                if bool(probe(changed := {**base, source: value})[0]) is truth:
                    return changed
        return None


def _candidates(source: Input, now: int, constants: set[int]) -> Iterator[int]:
    """The nearest first, and higher before lower."""
    step, units = source.multiple, now // source.multiple
    marks = {
        mark // step + by
        for each in constants
        if each
        for mark in (each, now + each - now % each)
        for by in (-1, 0, 1)
    }
    near = {*range(units - 2, units + 3), *range(4), *marks, *(1 << bit for bit in range(21))}
    allowed = (each * step for each in near if 0 <= each * step <= source.most)
    return iter(sorted(allowed, key=lambda each: (each < now, abs(each - now))))


def _least(source: Input, trips: Callable[[int], int], wanted: int) -> int | None:
    """The least value that gives so many trips, where more gives more."""
    step, high = source.multiple, 1
    while trips(high * step) < wanted:
        if (high := high * 2) * step > source.most:
            return None
    return step * bisect_left(range(high + 1), wanted, high // 2, key=lambda n: trips(n * step))


def _with(base: Arguments, sources: Sequence[Input], value: int) -> Arguments:
    return {**base, **{each: value and _rounded(each, value) for each in sources}}


def _trips_with(ladder: _Ladder, base: Arguments, sources: Sequence[Input], value: int) -> int:
    return ladder.trips(_with(base, sources, value))


def _rounded(source: Input, value: int) -> int:
    return max(min(value, source.most) // source.multiple, 1) * source.multiple


def _trips(loop: scf.ForOp, bounds: Sequence[int]) -> int:
    try:
        counters = counters_of(loop, *bounds)
    except Undefined:
        return 0
    return max(-((counters.start - counters.stop) // counters.step), 0)


def _steering(ops: Iterable[Operation]) -> Iterator[SSAValue]:
    """The scalars that decide which steps are taken."""
    for op in ops:
        yield from choosers(op)
        if effects_of(type(op)):
            yield from (v for v in steering_operands(op) if not isinstance(v.type, TensorType))


def _indices(ops: Iterable[Operation]) -> Iterator[SSAValue]:
    chosen = (
        op
        for op in ops
        if isinstance(op, ttg.MemDescIndexOp | amdg.WaitBarrierOp | scf.IndexSwitchOp)
    )
    return (op.operands[-1] for op in chosen)
