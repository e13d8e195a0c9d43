"""Chooses the sample kernel arguments for which the race check traces a kernel.

The samples aim to take every branch, and to run loops until every ring buffer wraps around. From a
starting set of arguments, called a *base*, each loop's trip count is varied while the other inputs
stay fixed. Flipping a comparison by changing an input gives another base.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import product
from typing import NamedTuple

from xdsl.dialects import arith
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation, SSAValue

from gfxlds.analysis.ir.flow import backward_slice
from gfxlds.analysis.ir.integers import width
from gfxlds.analysis.ir.scalars import UndefinedBehaviour
from gfxlds.analysis.races.inputs import Arguments, Input, Probe, find_inputs, recurrence
from gfxlds.analysis.races.interpreter import induction_values
from gfxlds.analysis.races.relevance import ASSUMPTIONS, Slice, inputs_of, step_operands
from gfxlds.dialects import amdg, scf, tt, ttg
from gfxlds.dialects.effects import effects_of
from gfxlds.dialects.traits import control_operands

MAX_BASES = 32
_LARGE = 4096
_MAX_SWEPT_TRIPS = 40
_MAX_TRIPS = 600

_CountTrips = Callable[[Operation, Arguments], int]


class _Sweep(NamedTuple):
    """A loop, with the inputs that decide its trip count."""

    loop: Operation
    trips: Callable[[Arguments], int]
    inputs: Sequence[Input]
    is_outer: bool

    def trips_with(self, base: Arguments, sources: Sequence[Input], value: int) -> int:
        return self.trips(_with_value(base, sources, value))


class Scenarios:
    """The sample arguments for one function, whose deepest ring has `depth` slots.

    `count_trips` runs the function, to count the trips of a loop that states no bounds.
    """

    def __init__(
        self, function: Operation, relevant: Slice, depth: int, count_trips: _CountTrips
    ) -> None:
        self._depth = depth
        self.inputs = find_inputs(function, relevant)
        assumed = (op.operands[0] for op in relevant.ops if isinstance(op, ASSUMPTIONS))
        self._assumptions = self._probes(assumed)
        sweeps = (self._sweep_of(loop, relevant, count_trips) for loop in relevant.loops)
        self._sweeps = [sweep for sweep in sweeps if sweep.inputs]
        self._sweeps.sort(key=lambda sweep: not sweep.is_outer)
        self._bounding = {source for sweep in self._sweeps for source in sweep.inputs}
        """The inputs that decide a trip count."""
        indexing = self._inputs_among(_index_slice(relevant.ops))
        self._indexing = [source for source in indexing if source not in self._bounding]
        """The inputs that feed a ring index, an mbarrier phase or a switch, but no trip count."""
        deciding = backward_slice(_deciding_scalars(relevant.ops), inputs_of)
        flags = (value for value in deciding if width(value.type) == 1)
        self._comparisons = self._probes(
            flag for flag in flags if flag in self.inputs or isinstance(flag.owner, arith.CmpiOp)
        )
        self._onset, self._period = recurrence(deciding)
        self.is_complete = True
        """Whether no combination of branch outcomes was skipped because of the limit `MAX_BASES`.
        """

    @property
    def is_exhaustive(self) -> bool:
        """Whether the samples cover every synchronisation pattern that any arguments can give."""
        varying = (probe for probe in self._comparisons if probe.varies)
        return (
            self._onset + self._period < _MAX_SWEPT_TRIPS
            and not self._indexing
            and all(probe.inputs.keys() <= self._bounding for probe in varying)
        )

    def __iter__(self) -> Iterator[Arguments]:
        """Yield the sets of kernel arguments for which the race check makes a trace.

        The first set aims to run each loop often enough to wrap its rings. Later sets vary the trip
        counts and flip the outcomes of comparisons.
        """
        bases = [self._first_base()]
        seen = {self._outcomes(bases[0])}
        swept: set[object] = set()
        for base in bases:
            yield base
            for sweep in self._sweeps:
                smallest = self._raise_trips(sweep, base, 1) if len(sweep.inputs) > 1 else None
                for start, source in product(filter(None, (base, smallest)), sweep.inputs):
                    key = sweep.loop, source, *{**start, source: 0}.values()
                    if key not in swept:
                        swept.add(key)
                        yield from self._sweep_input(sweep, start, source)
            for probe in self._comparisons:
                if not (flipped := self._solve(probe, not probe.holds(base), base)):
                    continue
                flipped = self._meet_assumptions(flipped)
                if (outcomes := self._outcomes(flipped)) not in seen:
                    seen.add(outcomes)
                    if len(bases) < MAX_BASES:
                        bases.append(flipped)
                    else:
                        self.is_complete = False

    def with_other_indices(self, base: Arguments) -> Iterator[tuple[Arguments, bool]]:
        """Yield variants of the arguments `base` that each change one input, paired with a flag.

        The flag is true if the input feeds a ring index, an mbarrier phase or a switch. It is false
        if the input is a program id that affects a trip count.
        """
        program_ids = [
            source
            for source in self.inputs.values()
            if isinstance(source.op, tt.GetProgramIdOp) and source in self._bounding
        ]
        for source in dict.fromkeys([*self._indexing, *program_ids]):
            is_index = source in self._indexing
            for step in range(1, self._depth + 1) if is_index else [1]:
                value = min(base[source] + step * source.divisibility, source.maximum)
                yield self._meet_assumptions({**base, source: value}), is_index

    def _inputs_among(self, values: Iterable[SSAValue]) -> list[Input]:
        return list(dict.fromkeys(self.inputs[value] for value in values if value in self.inputs))

    def _probes(self, values: Iterable[SSAValue]) -> list[Probe]:
        probes = (Probe([value], self.inputs) for value in values)
        return [probe for probe in probes if probe.inputs]

    def _outcomes(self, arguments: Arguments) -> tuple[bool, ...]:
        return tuple(probe.holds(arguments) for probe in self._comparisons)

    def _sweep_of(self, loop: Operation, relevant: Slice, count_trips: _CountTrips) -> _Sweep:
        if isinstance(loop, scf.ForOp):
            bounds = Probe(control_operands(loop), self.inputs)
            inputs = list(bounds.inputs)
            trips = partial(_trip_count, loop, bounds)
        else:
            inputs = self._inputs_among(backward_slice(relevant.loops[loop], inputs_of))
            trips = partial(count_trips, loop)
        # Ids and sizes of the grid go last, and flags after other integers.
        inputs.sort(key=lambda source: (bool(source.op) and not source.is_loaded, source.bits == 1))
        return _Sweep(loop, trips, inputs, loop in relevant.outer_loops)

    def _first_base(self) -> Arguments:
        arguments: Arguments = {source: self._default(source) for source in self.inputs.values()}
        for sweep in self._sweeps:
            wanted = 3 if sweep.is_outer else 2 * self._depth + 2
            if sweep.trips(arguments) < wanted:
                arguments = self._raise_trips(sweep, arguments, wanted) or arguments
        return self._meet_assumptions(arguments)

    def _default(self, source: Input) -> int:
        if isinstance(source.op, tt.GetProgramIdOp) or source in self._indexing or source.is_loaded:
            return 0
        # A size that only masks use is large, so that the masks are on.
        is_small = source in self._bounding or source.op is not None
        return source.divisibility if is_small else _rounded(source, _LARGE)

    def _raise_trips(self, sweep: _Sweep, base: Arguments, wanted: int) -> Arguments | None:
        """Increase inputs in `base` until the loop of `sweep` runs `wanted` times.

        Return the new kernel arguments, or None if none are found.
        """
        sizes = [source for source in sweep.inputs if source.op is None and source.bits > 1]
        large = _with_value(base, sizes, _LARGE)
        # First raise all sizes together, as a product of tile counts needs; then one input alone.
        attempts = [(base, sizes)] if sizes else []
        attempts += [(start, [source]) for start in (base, large) for source in sweep.inputs]
        for start, raised in attempts:
            trips = partial(sweep.trips_with, start, raised)
            if trips(0) < wanted and (value := _least_value(raised[0], trips, wanted)) is not None:
                return _with_value(start, raised, value)
        return None

    def _sweep_input(self, sweep: _Sweep, base: Arguments, source: Input) -> Iterator[Arguments]:
        """Yield copies of the arguments `base` that give a loop ever larger trip counts.

        Only the input `source` is varied. This goes on until every ring has wrapped twice, or once
        for an outer loop.
        """
        trips = cache(partial(sweep.trips_with, base, [source]))
        enough = self._depth + 1 if sweep.is_outer else 2 * self._depth + 2
        cycle = self._onset + self._period + 1
        if cycle <= _MAX_SWEPT_TRIPS:
            enough = max(enough, cycle)
        value = _least_value(source, trips, trips(0) + 1)
        if value is None:
            return
        yield {**base, source: 0}
        yield {**base, source: value - source.divisibility}
        count = 0
        while value is not None:
            arguments = self._meet_assumptions({**base, source: value})
            yield arguments
            count += 1
            reached = trips(max(arguments[source], value))
            if reached >= enough and count >= self._depth:
                break
            value = _least_value(source, trips, reached + 1)
        longest = min(cycle + self._period, _MAX_TRIPS)
        needs_long_run = longest > enough and not sweep.is_outer
        if needs_long_run and (value := _least_value(source, trips, longest)):
            yield self._meet_assumptions({**base, source: value})

    def _meet_assumptions(self, arguments: Arguments) -> Arguments:
        """Return nearby arguments for which the kernel's assumptions hold, as far as possible."""
        for probe in self._assumptions * 2:  # twice, since meeting one may break another
            if not probe.holds(arguments):
                arguments = self._solve(probe, True, arguments) or arguments
        return arguments

    def _solve(self, probe: Probe, outcome: bool, base: Arguments) -> Arguments | None:
        """Return `base` with one input changed so that the condition `probe` gives `outcome`.

        Inputs that decide no trip count are tried first. Return None if no such change is found.
        """
        constants = probe.constants | {base[source] for source in probe.inputs}
        for source in sorted(probe.inputs, key=self._bounding.__contains__):
            for value in _candidates(source, base[source], constants):
                changed = {**base, source: value}
                if probe.holds(changed) is outcome:
                    return changed
        return None


def _candidates(source: Input, current: int, constants: set[int]) -> list[int]:
    """Return the values to try for the kernel input `source` in place of `current`.

    They are small multiples of its known divisor, that divisor times powers of two, and values near
    `current` or near multiples of `constants`. Values above `current` come before those below it,
    each nearest first.
    """
    step = source.divisibility
    multiples = {*range(4), *(1 << bit for bit in range(21))}
    multiples.update(range(current // step - 2, current // step + 3))
    for constant in constants - {0}:
        for mark in (constant, current + constant - current % constant):
            multiples.update(range(mark // step - 1, mark // step + 2))
    allowed = (count * step for count in multiples if 0 <= count * step <= source.maximum)
    return sorted(allowed, key=lambda value: (value < current, abs(value - current)))


def _least_value(source: Input, trips: Callable[[int], int], wanted: int) -> int | None:
    """Return the least value of an input for which a loop runs at least `wanted` times.

    The search assumes that the trip count grows with the input, and returns None if it fails.
    """
    step = source.divisibility
    high = 1
    while trips(high * step) < wanted:
        high *= 2
        if high * step > source.maximum:
            return None
    return step * bisect_left(range(high + 1), wanted, high // 2, key=lambda n: trips(n * step))


def _with_value(base: Arguments, sources: Sequence[Input], value: int) -> Arguments:
    return {**base, **{source: _rounded(source, value) if value else 0 for source in sources}}


def _rounded(source: Input, value: int) -> int:
    return max(min(value, source.maximum) // source.divisibility, 1) * source.divisibility


def _trip_count(loop: scf.ForOp, bounds: Probe, arguments: Arguments) -> int:
    try:
        counters = induction_values(loop, *bounds(arguments))
    except UndefinedBehaviour:
        return 0
    return max(-((counters.start - counters.stop) // counters.step), 0)


def _deciding_scalars(ops: Iterable[Operation]) -> Iterator[SSAValue]:
    """Yield the non-tensor values that decide a kernel's control flow and its uses of LDS."""
    for op in ops:
        yield from control_operands(op)
        if effects_of(type(op)):
            yield from (v for v in step_operands(op) if not isinstance(v.type, TensorType))


def _index_slice(ops: Iterable[Operation]) -> list[SSAValue]:
    """Return the backward slice of ring indices, mbarrier phases and switch selectors.

    The slice does not pass through boolean values.
    """
    indexing = ttg.MemDescIndexOp | amdg.WaitBarrierOp | scf.IndexSwitchOp
    indices = (op.operands[-1] for op in ops if isinstance(op, indexing))
    return backward_slice(indices, lambda value: (v for v in inputs_of(value) if width(v.type) > 1))
