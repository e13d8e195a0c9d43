"""The barriers that Triton's ConvertWarpPipeline pass puts between pipeline stages.

In a warp pipeline, one half of the warps runs one barrier behind the other half. This lag is called
the skew. A barrier is said to drain if each warp first waits for its DS instructions.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import product
from typing import cast

from msgspec import Struct, field
from xdsl.dialects import arith
from xdsl.ir import Operation

from gfxlds.analysis.ir.call_graph import enclosing_function
from gfxlds.analysis.ir.control_flow import ops_in
from gfxlds.analysis.ir.memdesc import allocations
from gfxlds.analysis.ir.warp_roles import PRIORITY, is_pipelined_loop, is_stage
from gfxlds.analysis.membar.barriers import Barrier, Barriers, drains
from gfxlds.analysis.membar.slices import (
    SYNCED,
    AllocationSlice,
    encoded_window,
    hazard_between,
    whole,
)
from gfxlds.analysis.triton.attributes import integers_in, is_flagged
from gfxlds.analysis.triton.cfg.graph import reachable
from gfxlds.dialects import amdg, tt, ttg
from gfxlds.dialects.common import target_of
from gfxlds.dialects.effects import effects_of, values_in_field
from gfxlds.dialects.intrinsics import GpuBarrierOp
from gfxlds.dialects.traits import must_be_kept
from gfxlds.target.releases import Release


class _Pipeline(Struct):
    """One warp pipeline: a pipelined loop, or an unrolled sequence of stages.

    The boundaries between stages are numbered so that boundary `i` is just before stage `i`.
    """

    head: Operation
    """The op that starts the warp pipeline: its loop or, if unrolled, its first stage."""
    stages: list[Operation] = field(default_factory=list[Operation])
    written: set[int] = field(default_factory=set[int])
    """The stage boundaries at which the kernel's author wrote a wait or a barrier."""
    written_local: set[int] = field(default_factory=set[int])
    """The stage boundaries at which the author wrote a `ttg.barrier` that fences LDS."""
    draining: set[int] = field(default_factory=set[int])
    """The stage boundaries at which an added barrier must first wait for DS instructions."""
    opens_with_barrier: bool = False
    """Whether the barrier between iterations is at the top of the loop body, not the bottom.

    If so, the last stage of the last iteration needs one more barrier, after the loop.
    """

    @property
    def is_loop(self) -> bool:
        return is_pipelined_loop(self.head)

    @property
    def tail(self) -> Operation:
        return self.head if self.is_loop else self.stages[-1]

    @property
    def local_boundaries(self) -> set[int]:
        """The stage boundaries that end up with a barrier that waits for DS instructions.

        The barriers that Triton adds after async waits are not counted.
        """
        return (self.draining - self.wrapped(self.written)) | self.wrapped(self.written_local)

    def wrapped(self, boundaries: set[int]) -> set[int]:
        """Return the stage boundaries, taken modulo the number of stages if this is a loop.

        Boundary `i` is just before stage `i`. In a loop, the boundary after the last stage is
        therefore boundary 0.
        """
        return {index % len(self.stages) for index in boundaries} if self.is_loop else boundaries

    def add(self, op: Operation) -> None:
        if is_stage(op):
            self.stages.append(op)
            return
        self.written.add(len(self.stages))
        if _is_local_barrier(op):
            self.written_local.add(len(self.stages))


def place_pipeline_barriers(
    marked: Sequence[Operation], barriers: Barriers, release: Release
) -> set[Operation]:
    """Add the barriers of all warp pipelines, and return the waits that stand between stages.

    `marked` holds the kernel's stages and pipelined loops.
    """
    pipelines: list[_Pipeline] = []
    for pipeline in _pipelines(marked):
        if not (pipeline.is_loop or release.joins_pipelines):
            continue
        if _is_abandoned(pipeline.head):
            _place_entry(pipeline.head, {}, barriers)
        else:
            pipelines.append(pipeline)
    conflict = cache(partial(_have_hazard, release))
    for pipeline in pipelines:
        _choose_drains(pipeline, conflict, release)
        if pipeline.is_loop and release.places_loop_barriers:
            pipeline.opens_with_barrier = 0 in pipeline.written or _is_rotated(pipeline)
    by_head = {pipeline.head: pipeline for pipeline in pipelines}
    joins = {
        first.head: second.head
        for first in pipelines
        if release.joins_pipelines
        and (second := _following_pipeline(first, by_head))
        and _may_join(first, second, conflict)
    }
    for pipeline in pipelines:
        _place_entry(pipeline.head, joins, barriers)
        _place_boundaries(pipeline, barriers)
        if pipeline.head not in joins:
            tail = pipeline.tail
            last = Barrier(pipeline.head, "pipeline", tail, drains=False, half="early")
            barriers.after[tail].append(last)
    between = (op for pipeline in pipelines for op in _ops_between_stages(pipeline))
    return {op for op in between if isinstance(op, ttg.WaitOp)}


def _is_abandoned(loop: Operation) -> bool:
    """Return whether Triton gives a pipelined loop its skew, but none of its other barriers."""
    if target_of(loop).triton.pipelines_async_waits:
        return False
    obstacles = ttg.AsyncWaitOp | amdg.AsyncWaitOp | ttg.BarrierOp
    return any(isinstance(op, obstacles) for op in loop.regions[0].ops)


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
            op = _next_live(op) if op.next_op else None
        taken.update(pipeline.stages)
        if len(pipeline.stages) >= (1 if pipeline.is_loop else 2):
            yield pipeline


def _is_boundary(op: Operation) -> bool:
    return isinstance(op, ttg.WaitOp | ttg.BarrierOp | GpuBarrierOp)


def _is_local_barrier(op: Operation) -> bool:
    return isinstance(op, ttg.BarrierOp) and drains(op)


def _is_rotated(loop: _Pipeline) -> bool:
    """Return whether Triton moves the barrier between iterations to the top of the loop.

    On some targets, it does so for the four-stage pipeline that attention kernels use.
    """
    if not target_of(loop.head).rotates_attention_pipelines:
        return False
    if 0 not in loop.draining or 0 in loop.wrapped(loop.written):
        return False
    priorities = [integers_in(stage.attributes.get(PRIORITY)) for stage in loop.stages]
    if priorities != [[0], [1], [0], [1]]:
        return False
    return all(any(type(op) is tt.DotOp for op in ops_in(stage)) for stage in loop.stages[::2])


def _following_pipeline(
    first: _Pipeline, by_head: Mapping[Operation, _Pipeline]
) -> _Pipeline | None:
    """Return the warp pipeline that Triton tries to join to the loop `first`, if any.

    When two are joined, half of the warps stay one barrier behind between them. Triton looks for a
    barrier that fences LDS straight after the loop, and assumes that it opens the next pipeline. If
    the author wrote that barrier, any ops may stand between the two pipelines.
    """
    is_outermost = isinstance(first.head.parent_op(), tt.FuncOp)
    if not (first.is_loop and is_outermost) or first.opens_with_barrier:
        return None
    op = _next_live(first.head)
    if _is_local_barrier(op):
        while op.next_op and op not in by_head and not isinstance(op, amdg.CondBarrierOp):
            op = op.next_op
    return by_head.get(op)


def _ops_between_stages(pipeline: _Pipeline) -> Iterator[Operation]:
    op = pipeline.head.regions[0].block.first_op if pipeline.is_loop else pipeline.head
    while op is not None and op is not pipeline.tail:
        yield op
        op = op.next_op


def _next_live(op: Operation) -> Operation:
    """Return the op after `op`, skipping the constants and dead code that Triton has removed."""
    following = cast(Operation, op.next_op)
    while isinstance(following, arith.ConstantOp) or _is_dead(following):
        following = cast(Operation, following.next_op)
    return following


def _is_dead(op: Operation) -> bool:
    def users(op: Operation) -> list[Operation]:
        return [use.operation for result in op.results for use in result.uses]

    dependents = reachable([op], users)
    return all(user.results and not user.regions and not must_be_kept(user) for user in dependents)


def _choose_drains(
    pipeline: _Pipeline, conflict: Callable[[Operation, Operation], bool], release: Release
) -> None:
    """Choose the stage boundaries whose barriers must wait for DS instructions.

    Each pair of stages with a hazard needs one between them. Unless the two are adjacent, the
    boundary just before the later stage does not count: half of the warps run one barrier behind,
    so it comes too late for them.
    """
    stages, draining = pipeline.stages, pipeline.draining
    count = len(stages)
    # A release that skips adjacent stages still meets them last, a whole iteration further on.
    nearest = 1 if release.checks_all_stage_hazards else 2
    for distance in range(nearest, nearest + count if pipeline.is_loop else count):
        for first in range(count if pipeline.is_loop else count - distance):
            between = [(first + step) % count for step in range(1, max(distance, 2))]
            later = stages[(first + distance) % count]
            if draining.isdisjoint(between) and conflict(stages[first], later):
                draining.add(between[-1])


def _may_join(
    first: _Pipeline, second: _Pipeline, conflict: Callable[[Operation, Operation], bool]
) -> bool:
    """Return whether one warp pipeline can run straight into the next without a hazard.

    Half of the warps then stay one barrier behind, instead of catching up in between.
    """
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
    """Add the barriers at the start of the warp pipeline whose first op is `head`.

    Triton may join a pipelined loop to the pipeline that follows it. `joins` maps each such loop to
    the first op of the following pipeline.
    """
    entry = Barrier(head, "pipeline", head)
    earlier = next((first for first, second in joins.items() if second is head), None)
    if earlier is None:
        barriers.before[head] += [entry, Barrier(head, "pipeline", head, drains=False, half="late")]
    elif (written := _next_live(earlier)) is not head:
        barriers.removed.add(written)
        barriers.before[head].append(entry)


def _place_boundaries(pipeline: _Pipeline, barriers: Barriers) -> None:
    head, stages = pipeline.head, pipeline.stages
    written = pipeline.wrapped(pipeline.written)
    first = 0 if pipeline.is_loop else 1
    for index in sorted(set(range(first, len(stages))) - written):
        is_last = index == 0 and not pipeline.opens_with_barrier
        site = stages[-1] if is_last else stages[index]
        boundary = Barrier(head, "pipeline", site, index in pipeline.draining)
        (barriers.after if is_last else barriers.before)[site].append(boundary)
    if pipeline.opens_with_barrier:
        barriers.after[head].append(Barrier(head, "pipeline", head, 0 in pipeline.draining))


def _have_hazard(release: Release, earlier: Operation, later: Operation) -> bool:
    """Return whether two warp-pipeline stages use one buffer, and at least one writes it.

    Like Triton, this ignores scratch and does not tell ring slots apart. Triton decides this before
    it inlines, so the buffers of other functions are missed too.
    """
    pairs = product(_accesses_of(earlier, release), _accesses_of(later, release))
    return any(hazard_between(first, second, release) for first, second in pairs)


def _accesses_of(stage: Operation, release: Release) -> list[AllocationSlice]:
    accesses: list[AllocationSlice] = []
    function = enclosing_function(stage)
    for op in ops_in(stage) if release.checks_all_stage_hazards else stage.regions[0].ops:
        for effect in effects_of(type(op)):
            if isinstance(op, ttg.LocalAllocOp) and op.src is None:
                continue
            is_awaited = is_flagged(op, SYNCED)
            for memdesc in values_in_field(op, effect.memdesc):
                window = None
                if not release.compares_accessed_bytes:
                    window = encoded_window(memdesc.owner, release)
                writes = effect.kind != "read"
                for alloc in allocations(memdesc):
                    if enclosing_function(alloc) is function:
                        owners = frozenset([alloc])
                        access = AllocationSlice(op, writes, whole(owners), owners, is_awaited)
                        accesses.append(access._replace(window=window))
    return accesses
