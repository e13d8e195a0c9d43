"""Ops that run regions: branches, loops, calls, warp specialisation, reductions and scans."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, cast

import numpy as np
from xdsl.dialects import cf
from xdsl.ir import Operation, Region

from gfxlds.analysis.ir import flow
from gfxlds.analysis.ir.decisions import offsets_of
from gfxlds.analysis.races.happens_before.trace import Fork, Join
from gfxlds.dialects import scf, tt, ttg
from gfxlds.dialects.cf import cases_of
from gfxlds.execution.runtime.tensors import undefined_value
from gfxlds.execution.runtime.warp_group import Pause, Running, WarpGroup, merged
from gfxlds.execution.simulator.dtypes import Array, unsigned
from gfxlds.execution.simulator.faults import Fault

_ITERATIONS_PER_TURN = 64
"""The number of iterations after which a loop of unknown length lets other warps run.

The loop may be spinning until one of them changes memory.
"""

Results = Running[list[Any]]


def run_region(group: WarpGroup, region: Region, arguments: Sequence[Any] = ()) -> Results:
    """Execute a region's blocks, and return the operands of the terminator that exits it."""
    block = region.first_block
    polls = group.run.polls
    iteration = 0
    while block is not None:
        iteration += 1
        last = yield from group.execute(block, arguments)
        if not last.successors:
            return group.all(last.operands)
        block, passed = flow.edges(last)[_edge_taken(last, group)]
        arguments = group.all(passed)
        if iteration % _ITERATIONS_PER_TURN == 0:
            try:
                group.require_steps()
            except Fault as fault:
                raise group.program.fault(last, fault) from None
            yield Pause((last,), stuck=False, polling=group.run.polls > polls)
    return []


def _edge_taken(branch: Operation, group: WarpGroup) -> int:
    match branch:
        case cf.ConditionalBranchOp():
            return 0 if group[branch.cond] else 1
        case cf.SwitchOp():
            return _case_taken(cases_of(branch), group[branch.flag])
        case _:
            return 0


def _case_taken(cases: Sequence[int], chooser: Any) -> int:
    """Return the index of the successor that a switch takes on `chooser`; 0 is the default."""
    return cases.index(chooser) + 1 if chooser in cases else 0


def _index_switch(op: scf.IndexSwitchOp, group: WarpGroup) -> Results:
    return run_region(group, op.regions[_case_taken(op.cases.get_values(), group[op.arg])])


def _if(op: scf.IfOp, group: WarpGroup) -> Results:
    """Execute an `scf.if`.

    If the condition differs between threads, both branches run and each thread selects its results.
    This is safe because such an `scf.if` is accepted only if it holds just barriers and scalar ops.
    """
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
    operands = group.all(op.operands)
    bounds, carried = operands[:3], operands[3:]
    start, stop, step = map(int, map(unsigned, bounds) if op.unsigned else bounds)
    if start >= stop:
        return carried
    if step <= 0:
        raise Fault("step-limit", f"this loop never ends: it goes from {start} in steps of {step}")
    body = op.body.block
    yielded = tuple(cast(Operation, body.last_op).operands)
    group.require_steps(-((start - stop) // step) * group.run.code.sizes[body])
    counter, stride = bounds[0], bounds[2]
    outer = group.trace.warp_trace.iterations
    for number in range(len(range(start, stop, step))):
        group.trace.iterate((*outer, (op, number)))
        yield from group.execute(body, (counter, *carried))
        carried, counter = group.all(yielded), counter + stride
        group.require_steps()
    group.trace.iterate(outer)
    return carried


def _while(op: scf.WhileOp, group: WarpGroup) -> Results:
    run = group.run
    carried = group.all(op.inits)
    polls = run.polls
    outer = group.trace.warp_trace.iterations
    iteration = 0
    while True:
        group.trace.iterate((*outer, (op, iteration)))
        iteration += 1
        before, changes = carried, run.changes
        going, *passed = yield from run_region(group, op.before, carried)
        if not going:
            group.trace.iterate(outer)
            return passed
        carried = yield from run_region(group, op.after, passed)
        group.require_steps()
        # An iteration that changed nothing repeats exactly, until another group changes memory.
        stuck = run.changes == changes and all(map(_same, before, carried))
        if stuck or iteration % _ITERATIONS_PER_TURN == 0:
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
    """Execute a `warp_specialize` op by running its partitions round-robin until all end.

    Each partition runs until it has to wait.
    """
    results: list[Any] = []

    def default() -> Running[None]:
        results.extend((yield from run_region(group, op.defaultRegion)))
        leave(group, op.defaultRegion)

    def work(worker: WarpGroup, region: Region) -> Running[None]:
        worker.trace.iterate(iterations)
        yield from run_region(worker, region, captures)
        leave(worker, region)
        worker.end()

    def leave(warps: WarpGroup, region: Region) -> None:
        if terminator := region.blocks[-1].last_op:
            warps.trace.add(*warps.trace.table.fixed(terminator, 0))

    iterations = group.trace.warp_trace.iterations
    captures, machine = group.all(op.partitions.operands), group.program.machine
    workers = [
        WarpGroup(
            group.run, group.program, machine.warps(size, group.warps.frame_base_bytes), first
        )
        for size, first in zip(op.partitionNumWarps.get_values(), group.run.code.first_warps[op])
    ]
    group.trace.add(Fork(op, tuple(worker.trace.warp_trace for worker in workers)))
    running = [default(), *map(work, workers, op.partitions.regions)]
    while paused := {partition: pause for partition in running if (pause := next(partition, None))}:
        running = list(paused)
        yield merged(list(paused.values()))
    group.trace.add(group.trace.table.step(Join, op))
    return results


def _poll(op: tt.AtomicPollOp, group: WarpGroup) -> Results:
    """Execute an atomic poll: reload global memory until it holds the expected value.

    If the op has a timeout, it gives up after the other warps and programs have had one chance to
    run.
    """
    expected, timed_out = group[op.expected], False
    while True:
        seen = group.run.memory.load(group[op.ptr], expected.dtype) == expected
        group.run.meter.charge_global_bytes(op)
        group.trace.touch_global(op)
        if seen.all() or timed_out:
            return [seen]
        yield Pause((op,), stuck=not op.timeout, polling=True)
        timed_out = op.timeout is not None


CONTROL_OPS: dict[type[Operation], Callable[[Any, WarpGroup], Results]] = {
    scf.ForOp: _for,
    scf.WhileOp: _while,
    scf.IfOp: _if,
    scf.IndexSwitchOp: _index_switch,
    scf.ExecuteRegionOp: lambda op, group: run_region(group, op.body),
    ttg.MaskOp: _mask,
    tt.CallOp: _call,
    ttg.WarpSpecializeOp: _warp_specialize,
    tt.AtomicPollOp: _poll,
}


def _apply(group: WarpGroup, region: Region, arguments: Sequence[Array]) -> Results:
    """Apply a scalar region to each element of equally shaped arrays, and return its results."""
    shape = arguments[0].shape
    if region.first_block in group.run.code.elementwise and len(region.blocks) == 1:
        results = yield from run_region(group, region, arguments)
        return [x if np.shape(x) == shape else np.broadcast_to(x, shape) for x in results]
    # Each element may take its own path.
    rows: list[list[Any]] = []
    for elements in zip(*(argument.ravel() for argument in arguments)):
        rows.append((yield from run_region(group, region, elements)))
    return [np.array(column).reshape(shape) for column in zip(*rows)]


def _reduce(op: tt.ReduceOp, group: WarpGroup) -> Results:
    """Reduce by combining neighbours in a tree, which keeps the order of the operands."""
    axis, sources = op.axis.value.data, group.all(op.srcs)
    order = axis, *(other for other in range(sources[0].ndim) if other != axis)
    values = [x.transpose(order) for x in sources]
    while len(values[0]) > 1:
        pairs = [x[0::2] for x in values] + [x[1::2] for x in values]
        values = yield from _apply(group, op.body, pairs)
    return [x[0] for x in values]


def reduce_with(combine: Callable[[Array, Array], Array], axis: int, x: Array) -> Array:
    """Reduce in the same tree as `_reduce`, with a function in place of the op's region."""
    shape = x.shape[:axis] + x.shape[axis + 1 :]
    inner = prod(x.shape[axis + 1 :])
    rows = x.reshape(-1, inner) if inner > 1 else x.ravel()
    for _ in range(x.shape[axis].bit_length() - 1):
        rows = combine(rows[0::2], rows[1::2])
    return rows.reshape(shape)[()]


def _scan(op: tt.ScanOp, group: WarpGroup) -> Results:
    """Scan in rounds, each of which doubles the number of earlier elements combined."""
    axis = op.axis.value.data
    direction = -1 if op.reverse.value.data else 1
    values = [x.swapaxes(axis, 0)[::direction] for x in group.all(op.srcs)]
    span = 1
    while span < len(values[0]):
        pairs = [x[:-span] for x in values] + [x[span:] for x in values]
        combined = yield from _apply(group, op.body, pairs)
        values = [np.concatenate([x[:span], rest]) for x, rest in zip(values, combined)]
        span *= 2
    return [x[::direction].swapaxes(0, axis) for x in values]


def _map(op: tt.MapElementwiseOp, group: WarpGroup) -> Results:
    """Execute `tt.map_elementwise`, passing the region `pack` consecutive elements at a time.

    Triton does not specify which elements are grouped together.
    """
    pack, sources = op.pack.value.data, group.all(op.srcs)
    columns = [column for x in sources for column in np.resize(x, (-(-x.size // pack), pack)).T]
    results = yield from _apply(group, op.body, columns)
    packs = [np.stack(results[at : at + pack], 1) for at in range(0, len(results), pack)]
    return [np.resize(packed, sources[0].shape) for packed in packs]


COMBINING_OPS: dict[type[Operation], Callable[[Any, WarpGroup], Results]] = {
    tt.ReduceOp: _reduce,
    tt.ScanOp: _scan,
    tt.MapElementwiseOp: _map,
}
