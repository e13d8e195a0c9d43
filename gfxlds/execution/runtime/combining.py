"""Reductions, scans and maps: ops whose region is a function of scalars."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from xdsl.ir import Region

from gfxlds.dialects import tt
from gfxlds.execution.runtime.control import Results, run_region
from gfxlds.execution.runtime.warp_group import WarpGroup
from gfxlds.execution.simulator.dtypes import Array


def _apply(group: WarpGroup, region: Region, arguments: Sequence[Array]) -> Results:
    """The region's results for each element of equally shaped arrays."""
    shape = arguments[0].shape
    if region.first_block in group.run.code.elementwise and len(region.blocks) == 1:
        results = yield from run_region(group, region, arguments)
        return [np.broadcast_to(result, shape) for result in results]
    # Each element may take its own path.
    rows: list[list[Any]] = []
    for elements in zip(*(argument.ravel() for argument in arguments)):
        rows.append((yield from run_region(group, region, elements)))
    return [np.array(column).reshape(shape) for column in zip(*rows)]


def _only_function(group: WarpGroup, region: Region) -> Callable[..., Array] | None:
    """That of a region which is one op on its two arguments, as most are."""
    block, code = region.blocks[0], group.run.code
    if len(block.args) != 2 or block not in code.elementwise or len(code.steps[block]) != 1:
        return None
    (step,), end = code.steps[block], block.last_op
    is_direct = end and not end.successors and step.results == tuple(end.operands)
    return step.function if is_direct and step.operands == block.args else None


def _reduce(op: tt.ReduceOp, group: WarpGroup) -> Results:
    """Combines neighbours in a tree, which keeps the operands' order."""
    values = [np.moveaxis(x, op.axis.value.data, 0) for x in group.all(op.srcs)]
    if combine := _only_function(group, op.body):
        rest = np.ascontiguousarray(values[0])
        while len(rest) > 1:
            rest = combine(rest[0::2], rest[1::2])
        return [rest[0]]
    while len(values[0]) > 1:
        pairs = [x[0::2] for x in values] + [x[1::2] for x in values]
        values = yield from _apply(group, op.body, pairs)
    return [x[0] for x in values]


def _scan(op: tt.ScanOp, group: WarpGroup) -> Results:
    """Each round doubles the run of earlier elements that every element has absorbed."""
    axis, direction = op.axis.value.data, -1 if op.reverse.value.data else 1
    values = [np.moveaxis(x, axis, 0)[::direction] for x in group.all(op.srcs)]
    span = 1
    while span < len(values[0]):
        pairs = [x[:-span] for x in values] + [x[span:] for x in values]
        combined = yield from _apply(group, op.body, pairs)
        values = [np.concatenate([x[:span], rest]) for x, rest in zip(values, combined)]
        span *= 2
    return [np.moveaxis(x[::direction], 0, axis) for x in values]


def _map(op: tt.MapElementwiseOp, group: WarpGroup) -> Results:
    """Which elements share a pack is unspecified; here they are neighbours."""
    pack, sources = op.pack.value.data, group.all(op.srcs)
    columns = [column for x in sources for column in np.resize(x, (-(-x.size // pack), pack)).T]
    results = yield from _apply(group, op.body, columns)
    packs = [np.stack(results[at : at + pack], 1) for at in range(0, len(results), pack)]
    return [np.resize(each, sources[0].shape) for each in packs]


COMBINING_OPS: dict[str, Callable[[Any, WarpGroup], Results]] = {
    "tt.reduce": _reduce,
    "tt.scan": _scan,
    "tt.map_elementwise": _map,
}
