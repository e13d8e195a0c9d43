"""Interprets a kernel's scalar ops and control flow, to trace it for the race check.

A `Recorder` is told which ops run. For speed, each op is compiled to a closure over one shared list
of values, since a kernel is traced many times.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any, cast

from xdsl.dialects import cf
from xdsl.ir import Block, Operation, Region, SSAValue

from gfxlds.analysis.ir import flow
from gfxlds.analysis.ir.call_graph import callee_of
from gfxlds.analysis.ir.decisions import offsets_of
from gfxlds.analysis.ir.integers import unsigned, width
from gfxlds.analysis.ir.scalars import (
    Cases,
    Formula,
    UndefinedBehaviour,
    Value,
    formula_of,
    map_cases,
    select,
)
from gfxlds.analysis.races.recorder import Execution, Recorder, TraceCut, view_pointer
from gfxlds.analysis.races.relevance import ASSUMPTIONS, Slice, step_operands
from gfxlds.dialects import amdg, scf, tt, ttg
from gfxlds.dialects.cf import cases_of
from gfxlds.dialects.common import num_warps
from gfxlds.dialects.intrinsics import WorkitemIdOp

_Action = Callable[[], object]
# The two extra entries of the list of values, for those outside the slice.
_DISCARDED = -2
_UNKNOWN = -1


class Interpreter:
    """Executes only the ops that affect a kernel's synchronisation, to record a trace."""

    def __init__(self, recorder: Recorder, guessed_trips: int) -> None:
        self._recorder = recorder
        self._kernel = recorder.kernel
        self._guessed_trips = guessed_trips
        self.slice = Slice(recorder.kernel, recorder.watched_ops)
        self._values: list[Value] = [None] * (len(self.slice.values) + 2)
        self._compiled: dict[Block, tuple[list[int], list[_Action], list[int]]] = {}
        self._inputs: Mapping[SSAValue, int] = {}
        self._max_work = 0

    def run(
        self, function: Operation, inputs: Mapping[SSAValue, int], guess: bool, max_work: int
    ) -> Execution:
        """Interpret a function on `inputs`, and return the trace of that execution.

        A condition whose value is unknown is taken to be `guess`. Tracing stops early after
        `max_work` units of work. Raises `UndefinedBehaviour` for inputs that the kernel rules out.
        """
        execution = self._recorder.start(num_warps(function), guess)
        self._inputs = inputs
        self._max_work = max_work
        body = function.regions[0]
        arguments = [inputs.get(arg, self._recorder.argument(arg)) for arg in body.blocks[0].args]
        with suppress(TraceCut):
            self._run_region(body, arguments)
            self._recorder.finish()
        return execution

    def _indices(self, values: Sequence[SSAValue], default: int = _UNKNOWN) -> list[int]:
        return [self.slice.values.get(value, default) for value in values]

    def _compile_block(self, block: Block) -> tuple[list[int], list[_Action], list[int]]:
        """Compile a block to closures, and return them between two lists of indices.

        The lists say where the block's arguments and its terminator's operands are kept in
        `_values`.
        """
        *ops, last = block.ops
        actions = [action for op in ops if op in self.slice.ops for action in self._compile(op)]
        return self._indices(block.args, _DISCARDED), actions, self._indices(last.operands)

    def _compile(self, op: Operation) -> Iterator[_Action]:
        recorder = self._recorder
        is_alloc = isinstance(op, ttg.LocalAllocOp)  # whose steps need its own result
        yield from recorder.actions_before(op)
        if op in recorder.stepping_ops and not is_alloc:
            yield self._compile_steps(op)
        if type(op) in _CONTROL:
            yield self._compile_control(op)
        elif isinstance(op, ASSUMPTIONS):
            yield partial(_assume, self._values, *self._indices(op.operands))
        else:
            yield from map(self._compile_result, filter(self.slice.values.__contains__, op.results))
        if op in recorder.stepping_ops and is_alloc:
            yield self._compile_steps(op)
        yield from recorder.actions_after(op)

    def _compile_steps(self, op: Operation) -> _Action:
        operands = step_operands(op)
        record = self._recorder.step_recorder(op, operands)
        values, indices = self._values, self._indices(operands)
        return lambda: record(tuple([values[index] for index in indices]))

    def _compile_control(self, op: Operation) -> _Action:
        run = _CONTROL[type(op)]
        values = self._values
        operands, results = self._indices(op.operands), self._indices(op.results, _DISCARDED)

        def action() -> None:
            for index, value in zip(results, run(self, op, [values[at] for at in operands])):
                values[index] = value

        return action

    def _compile_result(self, result: SSAValue) -> _Action:
        op = cast(Operation, result.owner)
        operands, formula = formula_of(op) or self._formula_of_state(op, result)
        values, indices = self._values, self._indices(operands)
        target = self.slice.values[result]
        if len(indices) == 2:
            left, right = indices
            return lambda: values.__setitem__(target, formula(values[left], values[right]))
        return lambda: values.__setitem__(target, formula(*[values[index] for index in indices]))

    def _formula_of_state(
        self, op: Operation, result: SSAValue
    ) -> tuple[Sequence[SSAValue], Formula]:
        """Return the operands and the function for a result that is not plain arithmetic.

        Such results are memdescs, mbarrier parities, thread and warp ids, and the kernel's inputs.
        """
        match op:
            case ttg.ViewOp():
                return op.operands, cache(partial(map_cases, cache(partial(view_pointer, op))))
            case ttg.LocalAllocOp():
                return (), lambda: self._recorder.allocation(op, self._recorder.frame_bytes)
            case amdg.ArriveBarrierOp():
                return (), partial(Cases, (0, 1), op)
            case ttg.WarpIdOp() | WorkitemIdOp():
                return (), partial(self._thread_ids, isinstance(op, ttg.WarpIdOp))
            case _:
                return (), lambda: self._inputs.get(result)

    def _thread_ids(self, of_warp: bool) -> Value:
        lanes = self._kernel.target.lanes
        first = self._recorder.first_warp * lanes
        threads = Cases(tuple(range(self._recorder.warps * lanes)))
        return map_cases(lambda thread: thread // lanes if of_warp else first + thread, threads)

    def _run_block(self, block: Block, arguments: Sequence[Value]) -> list[Value]:
        """Run a block, and return the operands of its terminator."""
        if (compiled := self._compiled.get(block)) is None:
            compiled = self._compiled[block] = self._compile_block(block)
        indices, actions, yielded = compiled
        execution = self._recorder.execution
        execution.work += len(actions) + 1
        if execution.work > self._max_work:
            raise TraceCut
        values = self._values
        for index, value in zip(indices, arguments):
            values[index] = value
        for action in actions:
            action()
        return [values[index] for index in yielded]

    def _run_region(self, region: Region, arguments: Sequence[Value] = ()) -> list[Value]:
        """Follow branches to the op that leaves a region, and return that op's operands."""
        block = region.first_block
        visits = Counter[Block]()
        outer = self._recorder.iterations
        while block is not None:
            operands = self._run_block(block, arguments)
            last = cast(Operation, block.last_op)
            if not last.successors:
                if visits:
                    self._recorder.leave_loop(outer)
                return operands
            visits[block] += 1
            edges = flow.edges(last)
            taken = self._edge_taken(last, operands, visits[block])
            remaining = sum(len(passed) for _, passed in edges[taken:])
            block, arguments = edges[taken][0], operands[len(operands) - remaining :]
            if visits[block]:
                loop = self._kernel.own_loop_of(cast(Operation, block.first_op))
                if loop and loop.head is block.first_op:
                    self._recorder.begin_iteration(loop.head, visits[block], outer)
        return []

    def _edge_taken(self, branch: Operation, operands: Sequence[Value], visits: int) -> int:
        if isinstance(branch, cf.SwitchOp):
            return self._case_taken(branch, cases_of(branch), operands[0])
        return 0 if len(branch.successors) == 1 or self._holds(branch, operands[0], visits) else 1

    def _case_taken(self, op: Operation, cases: Sequence[int], flag: Value) -> int:
        """Return the number of the case that a switch takes, where 0 is the default."""
        if type(flag) is not int:
            return len(cases) if self._recorder.guess(op, "its case") else 0
        return cases.index(flag) + 1 if flag in cases else 0

    def _holds(self, op: Operation, condition: Value, visits: int = 1) -> bool:
        """Return whether a branch condition holds, guessing if its value is unknown.

        The guess is inverted once every few `visits`, so that a loop on an unknown condition ends.
        """
        if type(condition) is int:
            return bool(condition)
        is_reversed = visits % (self._guessed_trips + 1) == 0
        return self._recorder.guess(op, "its condition") != is_reversed

    def run_for(self, op: scf.ForOp, operands: list[Value]) -> list[Value]:
        bounds, carried = operands[:3], operands[3:]
        counters: Sequence[Value]
        if all(type(bound) is int for bound in bounds):
            counters = induction_values(op, *bounds)
        elif self._recorder.guess(op, "its trip count"):
            counters = [None] * self._guessed_trips
        else:
            counters = []
        outer = self._recorder.enter_loop(op)
        for number, counter in enumerate(counters):
            self._recorder.begin_iteration(op, number, outer)
            carried = self._run_block(op.body.block, (counter, *carried))
        self._recorder.leave_loop(outer)
        return carried

    def run_while(self, op: scf.WhileOp, carried: list[Value]) -> list[Value]:
        outer = self._recorder.enter_loop(op)
        number = 0
        while True:
            condition, *passed = self._run_region(op.before, carried)
            if not self._holds(op, condition, number + 1):
                self._recorder.leave_loop(outer)
                return passed
            self._recorder.begin_iteration(op, number, outer)
            carried = self._run_region(op.after, passed)
            number += 1

    def run_if(self, op: scf.IfOp | ttg.MaskOp, operands: list[Value]) -> list[Value]:
        """Run the arm of an `if` that its condition selects.

        If the condition differs by thread, run both arms, each with only the warps that take it.
        """
        recorder = self._recorder
        (condition,) = operands
        if type(condition) is not Cases or condition.arrival:
            taken = op.regions[:1] if self._holds(op, condition) else op.regions[1:]
            return self._run_region(taken[0]) if taken else [None] * len(op.results)
        active = recorder.active_warps
        arm_warps = [recorder.warps_where(condition, side) for side in (True, False)]
        arms: list[list[Value]] = []
        for region, warps in zip(op.regions, arm_warps):
            recorder.set_active_warps(op, warps)
            arms.append(self._run_region(region))
        recorder.set_active_warps(op, active)
        return [select(condition, *pair) for pair in zip(arms[0], arms[-1])]

    def run_switch(self, op: scf.IndexSwitchOp, operands: list[Value]) -> list[Value]:
        case = self._case_taken(op, op.cases.get_values(), operands[0])
        return self._run_region(op.regions[case])

    def run_body(self, op: scf.ExecuteRegionOp, operands: list[Value]) -> list[Value]:
        return self._run_region(op.body)

    def run_call(self, op: tt.CallOp, operands: list[Value]) -> list[Value]:
        frame_bytes = sum(offsets_of(op))
        self._recorder.frame_bytes += frame_bytes
        results = self._run_region(callee_of(op).regions[0], operands)
        self._recorder.frame_bytes -= frame_bytes
        return results + [None] * (len(op.results) - len(results))

    def run_warp_specialize(self, op: ttg.WarpSpecializeOp, operands: list[Value]) -> list[Value]:
        captures = [self._values[index] for index in self._indices(op.partitions.operands)]
        self._recorder.fork(op, lambda region: self._run_region(region, captures))
        results = self._run_region(op.defaultRegion)
        self._recorder.join(op)
        return results


def induction_values(loop: scf.ForOp, start: int, stop: int, step: int) -> range:
    """Return the values of a loop's induction variable. An endless loop is undefined behaviour."""
    if loop.unsigned:
        start, stop, step = (unsigned(n, width(loop.step.type)) for n in (start, stop, step))
    if step <= 0 and start < stop:
        raise UndefinedBehaviour
    return range(start, stop, max(step, 1))


def _assume(values: list[Value], index: int) -> None:
    if values[index] == 0:
        raise UndefinedBehaviour


_CONTROL: dict[type[Operation], Callable[[Interpreter, Any, list[Value]], list[Value]]] = {
    scf.ForOp: Interpreter.run_for,
    scf.WhileOp: Interpreter.run_while,
    scf.IfOp: Interpreter.run_if,
    ttg.MaskOp: Interpreter.run_if,
    scf.IndexSwitchOp: Interpreter.run_switch,
    scf.ExecuteRegionOp: Interpreter.run_body,
    tt.CallOp: Interpreter.run_call,
    ttg.WarpSpecializeOp: Interpreter.run_warp_specialize,
}
