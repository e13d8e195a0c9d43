"""The barriers of warp pipelines, in which the later half of the warps runs one barrier behind."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import product, starmap
from typing import cast

from xdsl.ir import Operation

from gfxlds.analysis.ir.aliases import allocations
from gfxlds.analysis.ir.points_to import allocated_bytes, buffer_offsets
from gfxlds.analysis.ir.traversal import ops_in
from gfxlds.analysis.ir.warp_roles import is_pipelined_loop, is_stage
from gfxlds.analysis.membar.records import Barrier, Barriers
from gfxlds.analysis.membar.uses import SYNCED, Use, hazard_between, is_wait
from gfxlds.analysis.triton.cfg.effects import has_effect, is_flagged
from gfxlds.dialects import arith, ttg
from gfxlds.dialects.effects import effects_of, values_in_field
from gfxlds.dialects.gpu import GpuBarrierOp
from gfxlds.layout.footprint import Footprint


@dataclass
class _Pipeline:
    head: Operation
    """The loop, or the first stage of an unrolled pipeline."""
    stages: list[Operation] = field(default_factory=list[Operation])
    given: set[int] = field(default_factory=set[int])
    """The stages before which the kernel has a wait or a barrier of its own."""
    draining: set[int] = field(default_factory=set[int])
    """Those before which the barrier must drain."""

    @property
    def is_loop(self) -> bool:
        return is_pipelined_loop(self.head)

    @property
    def tail(self) -> Operation:
        return self.head if self.is_loop else self.stages[-1]

    def add(self, op: Operation) -> None:
        if is_stage(op):
            self.stages.append(op)
        else:
            self.given.add(len(self.stages))


def place_pipeline_barriers(marked: Sequence[Operation], barriers: Barriers) -> set[Operation]:
    """For these stages and pipelined loops. Gives the waits that stand between two stages."""
    pipelines, conflict = list(_pipelines(marked)), cache(_conflict)
    for each in pipelines:
        _choose_drains(each.stages, each.draining, each.is_loop, conflict)
    by_head = {each.head: each for each in pipelines}
    joined = {
        following.head
        for each in pipelines
        if each.is_loop and (following := by_head.get(_next(each.head)))
        if _may_join(each, following, conflict)
    }
    for each in pipelines:
        _place(each, barriers, each.head in joined, _next(each.tail) in joined)
    between = (op for each in pipelines for op in _glue(each))
    return {op for op in between if is_wait(op)}


def _pipelines(marked: Sequence[Operation]) -> Iterator[_Pipeline]:
    taken: set[Operation] = set()
    for head in marked:
        if head in taken:
            continue
        pipeline = _Pipeline(head)
        op = head.regions[0].block.first_op if pipeline.is_loop else head
        while op is not None and (is_stage(op) or _is_boundary(op) or pipeline.is_loop):
            if is_stage(op) or _is_boundary(op):
                pipeline.add(op)
            op = op.next_op
        taken.update(pipeline.stages)
        if len(pipeline.stages) >= 2 - pipeline.is_loop:
            yield pipeline


def _is_boundary(op: Operation) -> bool:
    return is_wait(op) or isinstance(op, ttg.BarrierOp | GpuBarrierOp)


def _glue(pipeline: _Pipeline) -> Iterator[Operation]:
    op = pipeline.head.regions[0].block.first_op if pipeline.is_loop else pipeline.head
    while op is not None and op is not pipeline.tail:
        yield op
        op = op.next_op


def _next(op: Operation) -> Operation:
    """Triton gathers constants at the start of the function, and drops dead code."""
    following = cast(Operation, op.next_op)
    while isinstance(following, arith.ConstantOp) or _is_dead(following):
        following = cast(Operation, following.next_op)
    return following


def _is_dead(op: Operation) -> bool:
    pending, seen = [op], {op}
    for each in pending:
        if has_effect(each) or each.regions or not each.results:
            return False
        users = {use.operation for result in each.results for use in result.uses} - seen
        pending += users
        seen |= users
    return True


def _choose_drains(
    stages: Sequence[Operation],
    draining: set[int],
    is_circular: bool,
    conflict: Callable[[Operation, Operation], bool],
) -> None:
    """The last boundary before the later stage comes too late for the other half of the warps."""
    count = len(stages)
    for distance in range(1, count + is_circular):
        for first in range(count if is_circular else count - distance):
            between = [(first + step) % count for step in range(1, max(distance, 2))]
            later = stages[(first + distance) % count]
            if draining.isdisjoint(between) and conflict(stages[first], later):
                draining.add(between[-1])


def _may_join(
    first: _Pipeline, second: _Pipeline, conflict: Callable[[Operation, Operation], bool]
) -> bool:
    """Whether the skew can carry over, with no meeting of the halves between the two."""
    seam = len(first.stages)
    ours, theirs = (each.draining - _given(each) for each in (first, second))
    draining = (
        (ours - {0}) | {seam + index for index in theirs - {0}} | {seam for i in ours if not i}
    )
    stages = [*first.stages, *second.stages]
    return not any(
        draining.isdisjoint(range(early + 1, max(late, early + 2)))
        and conflict(stages[early], stages[late])
        for early in range(seam)
        for late in range(seam, len(stages))
    )


def _given(pipeline: _Pipeline) -> set[int]:
    count = len(pipeline.stages)
    return {index % count for index in pipeline.given} if pipeline.is_loop else pipeline.given


def _place(pipeline: _Pipeline, barriers: Barriers, is_skewed: bool, stays_skewed: bool) -> None:
    head, stages = pipeline.head, pipeline.stages
    if not is_skewed:
        barriers.before[head] += [
            Barrier(head, "pipeline", head),
            Barrier(head, "pipeline", head, drains=False, half="late"),
        ]
    for index in sorted(set(range(not pipeline.is_loop, len(stages))) - _given(pipeline)):
        site = stages[index] if index else stages[-1]
        boundary = Barrier(head, "pipeline", site, index in pipeline.draining)
        (barriers.before if index else barriers.after)[site].append(boundary)
    if not stays_skewed:
        tail = pipeline.tail
        barriers.after[tail].append(Barrier(head, "pipeline", tail, drains=False, half="early"))


def _conflict(earlier: Operation, later: Operation) -> bool:
    """By whole buffers: slots and scratch are not looked at."""
    return any(starmap(hazard_between, product(_uses(earlier), _uses(later))))


def _uses(stage: Operation) -> list[Use]:
    found: list[Use] = []
    for op in ops_in(stage):
        for effect in effects_of(type(op)):
            if isinstance(op, ttg.LocalAllocOp) and op.src is None:
                continue
            is_awaited = is_flagged(op, SYNCED)
            for memdesc in values_in_field(op, effect.memdesc):
                for alloc in allocations(memdesc):
                    size, owners = allocated_bytes(alloc), frozenset([alloc])
                    spans = [Footprint.span(at, at + size) for at in buffer_offsets(alloc)]
                    found += [Use(op, effect.kind != "read", s, owners, is_awaited) for s in spans]
    return found
