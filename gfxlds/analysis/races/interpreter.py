"""Executes only the scalar and synchronising ops of a kernel.

Each op becomes a closure over one list of values, since a kernel is traced many times.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any, cast

from xdsl.ir import Block, BlockArgument, Operation, Region, SSAValue

from gfxlds.analysis.ir import flow, offsets
from gfxlds.analysis.ir.aliases import is_view
from gfxlds.analysis.ir.calls import callee_of
from gfxlds.analysis.ir.integers import unsigned, width
from gfxlds.analysis.ir.points_to import buffer_offsets, memdesc_of
from gfxlds.analysis.ir.warp_roles import first_warps
from gfxlds.analysis.races.accesses import Pointer
from gfxlds.analysis.races.happens_before.trace import Fork, Iterations, Strand
from gfxlds.analysis.races.recorder import Cut, Recorder, Tracing
from gfxlds.analysis.races.relevance import CHECKS, Slice, steering_operands
from gfxlds.analysis.races.scalars import (
    Cases,
    Formula,
    Undefined,
    Value,
    each_case,
    formula_of,
    select,
)
from gfxlds.dialects import amdg, cf, rocdl, scf, tt, ttg
from gfxlds.dialects.common import num_warps
from gfxlds.layout.memdesc import View

_Action = Callable[[], object]
_UNREAD, _UNKNOWN = -2, -1
"""Where the values outside the slice are written, and where they are read."""


class Interpreter:
    def __init__(self, recorder: Recorder, guessed_trips: int) -> None:
        self._recorder, self._kernel, self._guessed_trips = recorder, recorder.kernel, guessed_trips
        barriers = recorder.barriers
        self.slice = Slice(
            recorder.kernel,
            [*recorder.actors, *recorder.consumers, *barriers.before, *barriers.after],
        )
        self._values: list[Value] = [None] * (len(self.slice.values) + 2)
        self._blocks: dict[Block, tuple[list[int], list[_Action], list[int]]] = {}
        """The places of each block's arguments, its actions, and what its terminator reads."""
        self._given: Mapping[SSAValue, int] = {}
        self._most_work = self._first_warp = 0
        self._argument, self._pointer = cache(self._outside_pointer), cache(self._allocated)

    def trace(
        self, function: Operation, given: Mapping[SSAValue, int], guess: bool, most_work: int
    ) -> Tracing:
        """Raises `Undefined` for arguments that the kernel rules out."""
        tracing, body = self._recorder.start(num_warps(function), guess), function.regions[0]
        self._given, self._most_work, self._first_warp = given, most_work, 0
        with suppress(Cut):
            tracing.trace.is_cut = True
            self._region(
                body, [given.get(each, self._argument(each)) for each in body.blocks[0].args]
            )
            tracing.trace.is_cut = False
        return tracing

    def _outside_pointer(self, argument: BlockArgument) -> Value:
        """Buffers that a kernel is given lie apart, past its own."""
        if isinstance(argument.type, ttg.MemDescType):
            memdesc, size = memdesc_of(argument), self._kernel.target.lds_bytes
            return Pointer(
                None, View.apart(memdesc.partitions, size, size, size * (1 + 2 * argument.index))
            )
        return 1 if isinstance(argument.type, tt.TensorDescType) else None

    def _allocated(self, alloc: Operation, frame_bytes: int) -> Pointer:
        return Pointer(alloc, View(tuple([frame_bytes + at for at in buffer_offsets(alloc)])))

    def _places(self, values: Sequence[SSAValue], default: int = _UNKNOWN) -> list[int]:
        return [self.slice.values.get(each, default) for each in values]

    def _block(self, block: Block, arguments: Sequence[Value]) -> list[Value]:
        """Gives the operands of its terminator."""
        if (code := self._blocks.get(block)) is None:
            *ops, last = block.ops
            actions = [each for op in ops if op in self.slice.ops for each in self._actions(op)]
            code = self._blocks[block] = (
                self._places(block.args, _UNREAD),
                actions,
                self._places(last.operands),
            )
        values, (places, actions, yielded), now = self._values, code, self._recorder.now
        now.work += len(actions) + 1
        if now.work > self._most_work:
            raise Cut
        for place, value in zip(places, arguments):
            values[place] = value
        for action in actions:
            action()
        return [values[place] for place in yielded]

    def _actions(self, op: Operation) -> Iterator[_Action]:
        recorder, values = self._recorder, self._values
        if consumed := recorder.consumers.get(op):
            yield lambda: recorder.strand.steps.extend(consumed)
        yield from (partial(recorder.meet, each) for each in recorder.barriers.before.get(op, ()))
        if op in recorder.actors and not isinstance(op, ttg.LocalAllocOp):
            yield self._acting(op)
        if control := _CONTROL.get(op.name):
            given, results = self._places(op.operands), self._places(op.results, _UNREAD)

            def run() -> None:
                for place, value in zip(
                    results, control(self, op, [values[each] for each in given])
                ):
                    values[place] = value

            yield run
        elif isinstance(op, CHECKS):
            yield partial(_require, values, *self._places(op.operands))
        else:
            yield from (
                self._computing(op, each) for each in op.results if each in self.slice.values
            )
        if op in recorder.actors and isinstance(op, ttg.LocalAllocOp):
            yield self._acting(op)
        yield from (partial(recorder.meet, each) for each in recorder.barriers.after.get(op, ()))

    def _acting(self, op: Operation) -> _Action:
        operands = steering_operands(op)
        act, places, values = (
            self._recorder.actor(op, operands),
            self._places(operands),
            self._values,
        )
        return lambda: act(tuple([values[each] for each in places]))

    def _computing(self, op: Operation, result: SSAValue) -> _Action:
        operands, formula = formula_of(op) or self._formula(op, result)
        values, at, places = self._values, self.slice.values[result], self._places(operands)
        if len(places) == 2:
            left, right = places
            return lambda: values.__setitem__(at, formula(values[left], values[right]))
        return lambda: values.__setitem__(at, formula(*[values[each] for each in places]))

    def _formula(self, op: Operation, result: SSAValue) -> tuple[Sequence[SSAValue], Formula]:
        """For a result that is no function of the op's operands alone."""
        if is_view(op):
            return op.operands, cache(partial(each_case, cache(partial(_view, op))))
        match op:
            case ttg.LocalAllocOp():
                return (), lambda: self._pointer(op, self._recorder.frame_bytes)
            case amdg.ArriveBarrierOp():
                return (), partial(Cases, (0, 1), op)
            case ttg.WarpIdOp() | rocdl.WorkitemIdOp():
                return (), partial(self._thread_ids, isinstance(op, ttg.WarpIdOp))
            case _:
                return (), lambda: self._given.get(result)

    def _thread_ids(self, of_warp: bool) -> Value:
        lanes = self._kernel.target.lanes
        threads = Cases(tuple(range(self._recorder.strand.warps * lanes)))
        return each_case(lambda n: n // lanes if of_warp else n + self._first_warp * lanes, threads)

    def _region(self, region: Region, arguments: Sequence[Value] = ()) -> list[Value]:
        """Follow branches to the op that leaves the region, and give its operands."""
        block, visits = region.first_block, Counter[Block]()
        strand, outer = self._recorder.strand, self._recorder.strand.iterations
        while block is not None:
            operands, last = self._block(block, arguments), cast(Operation, block.last_op)
            if not last.successors:
                if visits:
                    strand.iterations = outer
                return operands
            visits[block] += 1
            edges = flow.edges(last)
            taken = self._edge(last, operands, visits[block])
            passed = sum(len(each) for _, each in edges[taken:])
            block, arguments = edges[taken][0], operands[len(operands) - passed :]
            if (
                visits[block]
                and (loop := self._kernel.own_loop_of(cast(Operation, block.first_op)))
                and loop.head is block.first_op
            ):
                self._iterate(loop.head, visits[block], outer)
        return []

    def _edge(self, branch: Operation, operands: Sequence[Value], visits: int) -> int:
        if isinstance(branch, cf.SwitchOp):
            return self._case(branch, branch.cases, operands[0])
        return 0 if len(branch.successors) == 1 or self._holds(branch, operands[0], visits) else 1

    def _case(self, op: Operation, cases: Sequence[int], chooser: Value) -> int:
        """The default comes first."""
        if type(chooser) is not int:
            return len(cases) * self._recorder.guess(op, "its case")
        return cases.index(chooser) + 1 if chooser in cases else 0

    def _holds(self, op: Operation, condition: Value, visits: int = 1) -> bool:
        """A guess is reversed now and then, so that a loop ends."""
        if type(condition) is int:
            return bool(condition)
        return self._recorder.guess(op, "its condition") == bool(visits % (self._guessed_trips + 1))

    def _iterate(self, loop: Operation, number: int, outer: Iterations) -> None:
        trips = self._recorder.now.trips
        trips[loop] = max(trips.get(loop, 0), number + 1)
        self._recorder.strand.iterations = (*outer, (loop, number))

    def loop(self, op: scf.ForOp, operands: list[Value]) -> list[Value]:
        bounds, carried, outer = operands[:3], operands[3:], self._recorder.strand.iterations
        counters: Sequence[Value]
        if all(type(each) is int for each in bounds):
            counters = counters_of(op, *bounds)
        else:
            counters = [None] * self._guessed_trips * self._recorder.guess(op, "its trip count")
        self._recorder.now.trips.setdefault(op, 0)
        for number, counter in enumerate(counters):
            self._iterate(op, number, outer)
            carried = self._block(op.body.block, (counter, *carried))
        self._recorder.strand.iterations = outer
        return carried

    def repeat(self, op: scf.WhileOp, carried: list[Value]) -> list[Value]:
        outer, number = self._recorder.strand.iterations, 0
        self._recorder.now.trips.setdefault(op, 0)
        while True:
            going, *passed = self._region(op.before, carried)
            if not self._holds(op, going, number + 1):
                self._recorder.strand.iterations = outer
                return passed
            self._iterate(op, number, outer)
            carried, number = self._region(op.after, passed), number + 1

    def branch(self, op: scf.IfOp | ttg.MaskOp, operands: list[Value]) -> list[Value]:
        """Where the warps disagree, each arm is taken by some."""
        (condition,), recorder = operands, self._recorder
        if type(condition) is not Cases or condition.arrival:
            taken = op.regions[:1] if self._holds(op, condition) else op.regions[1:]
            return self._region(taken[0]) if taken else [None] * len(op.results)
        active, arms = recorder.active, list[list[Value]]()
        for region, warps in zip(
            op.regions, [recorder.warps_where(condition, side) for side in (True, False)]
        ):
            recorder.narrow(op, warps)
            arms.append(self._region(region))
        recorder.narrow(op, active)
        return [select(condition, *pair) for pair in zip(arms[0], arms[-1])]

    def switch(self, op: scf.IndexSwitchOp, operands: list[Value]) -> list[Value]:
        return self._region(op.regions[self._case(op, op.cases.get_values(), operands[0])])

    def inline(self, op: scf.ExecuteRegionOp, operands: list[Value]) -> list[Value]:
        return self._region(op.body)

    def call(self, op: tt.CallOp, operands: list[Value]) -> list[Value]:
        self._recorder.frame_bytes += (frame_bytes := sum(offsets.offsets_of(op)))
        results = self._region(callee_of(op).regions[0], operands)
        self._recorder.frame_bytes -= frame_bytes
        return results + [None] * (len(op.results) - len(results))

    def specialize(self, op: ttg.WarpSpecializeOp, operands: list[Value]) -> list[Value]:
        recorder, captures = (
            self._recorder,
            [self._values[at] for at in self._places(op.partitions.operands)],
        )
        parent, active = recorder.strand, recorder.active
        workers = tuple(Strand(size, is_cut=True) for size in op.partitionNumWarps.get_values())
        parent.steps.append(Fork(op, workers))
        for region, worker, first in zip(op.partitions.regions, workers, first_warps(op)):
            recorder.strand, recorder.active, self._first_warp = (
                worker,
                (1 << worker.warps) - 1,
                first,
            )
            worker.iterations = parent.iterations
            with suppress(Cut):
                self._region(region, captures)
                worker.is_cut = False
        recorder.strand, recorder.active, self._first_warp = parent, active, 0
        results = self._region(op.defaultRegion)
        parent.steps.append(recorder.join(op))
        return results


def counters_of(loop: scf.ForOp, start: int, stop: int, step: int) -> range:
    if loop.unsigned:
        start, stop, step = (unsigned(each, width(loop.step.type)) for each in (start, stop, step))
    if step <= 0 and start < stop:
        raise Undefined
    return range(start, stop, max(step, 1))


def _view(op: Operation, source: Pointer | None, slot: Value = 0) -> Pointer | None:
    return source.through(op, slot) if source and type(slot) is int else None


def _require(values: list[Value], place: int) -> None:
    if values[place] == 0:
        raise Undefined


_CONTROL: dict[str, Callable[[Interpreter, Any, list[Value]], list[Value]]] = {
    "scf.for": Interpreter.loop,
    "scf.while": Interpreter.repeat,
    "scf.if": Interpreter.branch,
    "ttg.mask": Interpreter.branch,
    "scf.index_switch": Interpreter.switch,
    "scf.execute_region": Interpreter.inline,
    "tt.call": Interpreter.call,
    "ttg.warp_specialize": Interpreter.specialize,
}
