"""The barriers of warp pipelines, in which the later half of the warps runs one barrier behind."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import product, starmap
from typing import cast

from xdsl.ir import Operation

from gfxlds.analysis.ir.aliases import allocations
from gfxlds.analysis.ir.calls import enclosing_function
from gfxlds.analysis.ir.points_to import allocated_bytes, buffer_offsets
from gfxlds.analysis.ir.traversal import ops_in
from gfxlds.analysis.ir.warp_roles import PRIORITY, is_pipelined_loop, is_stage
from gfxlds.analysis.membar.own import drains
from gfxlds.analysis.membar.records import Barrier, Barriers
from gfxlds.analysis.membar.uses import SYNCED, Use, hazard_between, is_wait
from gfxlds.analysis.triton.axis_info_rules import integers
from gfxlds.analysis.triton.cfg.effects import has_effect, is_flagged
from gfxlds.dialects import amdg, arith, tt, ttg
from gfxlds.dialects.common import target_of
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
    given_local: set[int] = field(default_factory=set[int])
    """Those of them where it is a `ttg.barrier` that drains."""
    draining: set[int] = field(default_factory=set[int])
    """The stages before which a barrier of the pipeline's own must drain."""
    opens_with_barrier: bool = False
    """Whether a loop's wrap-around barrier stands before its first stage, and not after its last.

    The last stage of the last iteration then needs one more, after the loop.
    """

    @property
    def is_loop(self) -> bool:
        return is_pipelined_loop(self.head)

    @property
    def tail(self) -> Operation:
        return self.head if self.is_loop else self.stages[-1]

    @property
    def local_boundaries(self) -> set[int]:
        """The stages before which a draining barrier ends up. A wait's barrier comes later."""
        return (self.draining - self.wrapped(self.given)) | self.wrapped(self.given_local)

    def wrapped(self, boundaries: set[int]) -> set[int]:
        """In a loop, the boundary after the last stage is the one before the first."""
        return {index % len(self.stages) for index in boundaries} if self.is_loop else boundaries

    def add(self, op: Operation) -> None:
        if is_stage(op):
            self.stages.append(op)
            return
        self.given.add(len(self.stages))
        if _is_local_barrier(op):
            self.given_local.add(len(self.stages))


def place_pipeline_barriers(marked: Sequence[Operation], barriers: Barriers) -> set[Operation]:
    """For these stages and pipelined loops. Gives the waits that stand between two stages."""
    pipelines, conflict = list(_pipelines(marked)), cache(_conflict)
    for pipeline in pipelines:
        _choose_drains(pipeline.stages, pipeline.draining, pipeline.is_loop, conflict)
        if pipeline.is_loop:
            pipeline.opens_with_barrier = 0 in pipeline.given or _is_rotated(pipeline)
    by_head = {pipeline.head: pipeline for pipeline in pipelines}
    joins = {
        first.head: second.head
        for first in pipelines
        if (second := _successor(first, by_head)) and _may_join(first, second, conflict)
    }
    for pipeline in pipelines:
        _place_entry(pipeline.head, joins, barriers)
        _place_boundaries(pipeline, barriers)
        if pipeline.head not in joins:
            tail = pipeline.tail
            last = Barrier(pipeline.head, "pipeline", tail, drains=False, half="early")
            barriers.after[tail].append(last)
    between = (op for pipeline in pipelines for op in _glue(pipeline))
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
            op = _next(op) if op.next_op else None
        taken.update(pipeline.stages)
        if len(pipeline.stages) >= 2 - pipeline.is_loop:
            yield pipeline


def _is_boundary(op: Operation) -> bool:
    return is_wait(op) or isinstance(op, ttg.BarrierOp | GpuBarrierOp)


def _is_local_barrier(op: Operation) -> bool:
    return isinstance(op, ttg.BarrierOp) and drains(op)


def _is_rotated(loop: _Pipeline) -> bool:
    """Whether this is the four-stage attention loop whose wrap-around Triton moves to the top."""
    if not target_of(loop.head).rotates_attention_pipelines:
        return False
    if 0 not in loop.draining or 0 in loop.wrapped(loop.given):
        return False
    priorities = [integers(stage.attributes.get(PRIORITY)) for stage in loop.stages]
    if [list(found) for found in priorities] != [[0], [1], [0], [1]]:
        return False
    return all(any(type(op) is tt.DotOp for op in ops_in(stage)) for stage in loop.stages[::2])


def _successor(first: _Pipeline, by_head: Mapping[Operation, _Pipeline]) -> _Pipeline | None:
    """The pipeline to which Triton tries to carry this loop's skew over.

    It looks for a draining barrier straight after the loop, and takes that for the one which opens
    the next pipeline. If the kernel wrote that barrier, any ops may stand between the two.
    """
    is_outermost = isinstance(first.head.parent_op(), tt.FuncOp)
    if not (first.is_loop and is_outermost) or first.opens_with_barrier:
        return None
    op = _next(first.head)
    if _is_local_barrier(op):
        while op.next_op and op not in by_head and not isinstance(op, amdg.CondBarrierOp):
            op = op.next_op
    return by_head.get(op)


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
    draining = first.local_boundaries - {0}
    draining |= {seam + index for index in second.local_boundaries - {0}}
    if 0 in first.local_boundaries:
        draining.add(seam)
    stages = [*first.stages, *second.stages]
    return not any(
        draining.isdisjoint(range(early + 1, max(late, early + 2)))
        and conflict(stages[early], stages[late])
        for early in range(seam)
        for late in range(seam, len(stages))
    )


def _place_entry(head: Operation, joins: Mapping[Operation, Operation], barriers: Barriers) -> None:
    """`joins` gives the head of the pipeline to which each loop's skew carries over."""
    entry = Barrier(head, "pipeline", head)
    earlier = next((first for first, second in joins.items() if second is head), None)
    if earlier is None:
        barriers.before[head] += [entry, Barrier(head, "pipeline", head, drains=False, half="late")]
    elif (written := _next(earlier)) is not head:
        barriers.removed.add(written)
        barriers.before[head].append(entry)


def _place_boundaries(pipeline: _Pipeline, barriers: Barriers) -> None:
    head, stages = pipeline.head, pipeline.stages
    given = pipeline.wrapped(pipeline.given)
    for index in sorted(set(range(not pipeline.is_loop, len(stages))) - given):
        is_last = index == 0 and not pipeline.opens_with_barrier
        site = stages[-1] if is_last else stages[index]
        boundary = Barrier(head, "pipeline", site, index in pipeline.draining)
        (barriers.after if is_last else barriers.before)[site].append(boundary)
    if pipeline.opens_with_barrier:
        barriers.after[head].append(Barrier(head, "pipeline", head, 0 in pipeline.draining))


def _conflict(earlier: Operation, later: Operation) -> bool:
    """By whole buffers: slots and scratch are not looked at.

    Triton decides this before it inlines, so it also misses the buffers of other functions.
    """
    return any(starmap(hazard_between, product(_uses(earlier), _uses(later))))


def _uses(stage: Operation) -> list[Use]:
    found: list[Use] = []
    function = enclosing_function(stage)
    for op in ops_in(stage):
        for effect in effects_of(type(op)):
            if isinstance(op, ttg.LocalAllocOp) and op.src is None:
                continue
            is_awaited = is_flagged(op, SYNCED)
            for memdesc in values_in_field(op, effect.memdesc):
                for alloc in allocations(memdesc):
                    if enclosing_function(alloc) is not function:
                        continue
                    size, owners = allocated_bytes(alloc), frozenset([alloc])
                    spans = [Footprint.span(at, at + size) for at in buffer_offsets(alloc)]
                    found += [Use(op, effect.kind != "read", s, owners, is_awaited) for s in spans]
    return found
