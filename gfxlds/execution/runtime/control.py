"""Branches, loops, calls and warp specialisation."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from xdsl.ir import Operation, Region

from gfxlds.analysis.ir import flow
from gfxlds.analysis.ir.offsets import offsets_of
from gfxlds.analysis.ir.warp_roles import first_warps
from gfxlds.analysis.races.happens_before.trace import Fork, Join
from gfxlds.dialects import cf, scf, tt, ttg
from gfxlds.execution.runtime.tensors import undefined_value
from gfxlds.execution.runtime.warp_group import Pause, Running, WarpGroup, merged
from gfxlds.execution.simulator.dtypes import unsigned
from gfxlds.execution.simulator.faults import Fault

_LAPS_PER_TURN = 64
"""A loop with no stated end may be waiting for another warp group, so it gives way now and then."""

Results = Running[list[Any]]


def run_region(group: WarpGroup, region: Region, arguments: Sequence[Any] = ()) -> Results:
    """Follow branches to the op that leaves the region, and return its operands."""
    block, polls, lap = region.first_block, group.run.polls, 0
    while block is not None:
        lap += 1
        last = yield from group.execute(block, arguments)
        if not last.successors:
            return group.all(last.operands)
        block, passed = flow.edges(last)[_edge_taken(last, group)]
        arguments = group.all(passed)
        if lap % _LAPS_PER_TURN == 0:
            try:
                group.require_steps()
            except Fault as fault:
                raise group.program.fault(last, fault) from None
            yield Pause((last,), stuck=False, polling=group.run.polls > polls)
    return []


def _edge_taken(branch: Operation, group: WarpGroup) -> int:
    match branch:
        case cf.CondBranchOp():
            return 0 if group[branch.condition] else 1
        case cf.SwitchOp():
            return _case_taken(branch.cases, group[branch.flag])
        case _:
            return 0


def _case_taken(cases: Sequence[int], chooser: Any) -> int:
    """The default comes first."""
    return cases.index(chooser) + 1 if chooser in cases else 0


def _index_switch(op: scf.IndexSwitchOp, group: WarpGroup) -> Results:
    return run_region(group, op.regions[_case_taken(op.cases.get_values(), group[op.arg])])


def _if(op: scf.IfOp, group: WarpGroup) -> Results:
    """Where the threads disagree, the arms hold only barriers and scalars, and both are run."""
    if np.ndim(condition := group[op.condition]) == 0:
        return (yield from run_region(group, op.then_region if condition else op.else_region))
    arms: list[list[Any]] = []
    for region, taken in zip(op.regions, (condition, ~condition)):
        with group.trace.among(op, group.warps_where(taken)):
            arms.append((yield from run_region(group, region)))
    return [np.where(condition, *pair) for pair in zip(*arms)]


def _mask(op: ttg.MaskOp, group: WarpGroup) -> Results:
    if group[op.pred]:
        return (yield from run_region(group, op.body))
    return [undefined_value(result) for result in op.outputs]


def _for(op: scf.ForOp, group: WarpGroup) -> Results:
    bounds = group.all((op.lower_bound, op.upper_bound, op.step))
    start, stop, step = (int(unsigned(bound) if op.unsigned else bound) for bound in bounds)
    carried = group.all(op.init_args)
    if start >= stop:
        return carried
    if step <= 0:
        raise Fault("step-limit", f"this loop never ends: it goes from {start} in steps of {step}")
    body = op.body.block
    group.require_steps(-((start - stop) // step) * group.run.code.sizes[body])
    counter, stride = bounds[0], bounds[2]
    outer = group.trace.strand.iterations
    for number in range(len(range(start, stop, step))):
        group.trace.iterate((*outer, (op, number)))
        last = yield from group.execute(body, (counter, *carried))
        carried, counter = group.all(last.operands), counter + stride
        group.require_steps()
    group.trace.iterate(outer)
    return carried


def _while(op: scf.WhileOp, group: WarpGroup) -> Results:
    run, carried = group.run, group.all(op.inits)
    polls, lap, outer = run.polls, 0, group.trace.strand.iterations
    while True:
        group.trace.iterate((*outer, (op, lap)))
        lap += 1
        before, changes = carried, run.changes
        going, *passed = yield from run_region(group, op.before, carried)
        if not going:
            group.trace.iterate(outer)
            return passed
        carried = yield from run_region(group, op.after, passed)
        group.require_steps()
        # A lap that changed nothing will repeat exactly, until somebody else does.
        stuck = run.changes == changes and all(map(_same, before, carried))
        if stuck or lap % _LAPS_PER_TURN == 0:
            yield Pause((op,), stuck, polling=stuck or run.polls > polls)


def _same(one: Any, other: Any) -> bool:
    if isinstance(one, np.ndarray | np.generic):
        return one.tobytes() == other.tobytes()
    return one is other


def _call(op: tt.CallOp, group: WarpGroup) -> Results:
    frame_bytes = sum(offsets_of(op))
    group.warps.frame_base_bytes += frame_bytes
    body = group.run.code.callees[op].regions[0]
    results = yield from run_region(group, body, group.all(op.args))
    group.warps.frame_base_bytes -= frame_bytes
    return results


def _warp_specialize(op: ttg.WarpSpecializeOp, group: WarpGroup) -> Results:
    """Each region runs until it must wait. The op ends when all of them have."""
    results: list[Any] = []

    def default() -> Running[None]:
        results.extend((yield from run_region(group, op.defaultRegion)))

    def work(worker: WarpGroup, region: Region) -> Running[None]:
        worker.trace.iterate(iterations)
        yield from run_region(worker, region, captures)
        worker.end()

    iterations = group.trace.strand.iterations
    captures, machine = group.all(op.partitions.operands), group.program.machine
    workers = [
        WarpGroup(
            group.run, group.program, machine.warps(size, group.warps.frame_base_bytes), first
        )
        for size, first in zip(op.partitionNumWarps.get_values(), first_warps(op))
    ]
    group.trace.add(Fork(op, tuple(each.trace.strand for each in workers)))
    going = [default(), *map(work, workers, op.partitions.regions)]
    while paused := {each: pause for each in going if (pause := next(each, None))}:
        going = list(paused)
        yield merged(list(paused.values()))
    group.trace.add(group.trace.table.step(Join, op))
    return results


def _poll(op: tt.AtomicPollOp, group: WarpGroup) -> Results:
    """With a timeout, which has no clock to go by, the other warp groups get one turn."""
    expected, timed_out = group[op.expected], False
    while True:
        seen = group.run.memory.load(group[op.ptr], expected.dtype) == expected
        group.run.meter.charge_global_bytes(op)
        group.trace.touch_global(op)
        if seen.all() or timed_out:
            return [seen]
        yield Pause((op,), stuck=not op.timeout, polling=True)
        timed_out = op.timeout is not None


CONTROL_OPS: dict[str, Callable[[Any, WarpGroup], Results]] = {
    "scf.for": _for,
    "scf.while": _while,
    "scf.if": _if,
    "scf.index_switch": _index_switch,
    "scf.execute_region": lambda op, group: run_region(group, op.body),
    "ttg.mask": _mask,
    "tt.call": _call,
    "ttg.warp_specialize": _warp_specialize,
    "tt.atomic_poll": _poll,
}
