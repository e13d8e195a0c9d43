"""The records of a kernel's barriers, and the barriers that Triton's lowering puts inside ops."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec import Struct, field
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation

from gfxlds.analysis.kernel import LdsKernel
from gfxlds.dialects import amdg, tt, ttg
from gfxlds.dialects.common import target_of
from gfxlds.dialects.effects import effects_of
from gfxlds.dialects.intrinsics import GpuBarrierOp

LOCAL_FENCE = 1
"""The bit of a `ttg.barrier`'s address spaces that stands for LDS."""

Cause = Literal["hazard", "wait", "pipeline", "written", "inside", "ping-pong", "ordering", "trap"]
"""The reason for a barrier.

Triton's MembarAnalysis adds `hazard` barriers between conflicting accesses, and `wait` barriers
after async waits. A warp pipeline adds `pipeline`, and the kernel's author adds `written`. The
other causes are part of one op's lowering. A `trap` barrier runs only once an assertion has failed.
"""


class Hazard(Struct, frozen=True):
    """Two accesses that Triton takes to overlap, of which at least one writes."""

    earlier: Operation
    later: Operation
    earlier_writes: bool
    later_writes: bool
    start: int
    end: int
    """The end of the span of bytes, from `start`, that both accesses may touch."""
    is_carried: bool
    """Whether the earlier access is from a previous iteration of a loop."""


class Barrier(Struct, frozen=True, eq=False):
    """One workgroup barrier in Triton's code for a kernel."""

    op: Operation
    """The op on whose source line the barrier is reported."""
    cause: Cause
    site: Operation
    """The op that the barrier stands beside, or is part of."""
    drains: bool = True
    """Whether each warp first waits for its DS instructions."""
    half: Literal["early", "late"] | None = None
    """The half of a warp pipeline's warps that executes the barrier, or None if all do."""
    hazard: Hazard | None = None


def _by_op() -> defaultdict[Operation, list[Barrier]]:
    return defaultdict(list)


class Barriers(Struct, frozen=True):
    """The barriers of a kernel.

    `before` and `after` map an op to the barriers that the `insert-lds-barriers` pass adds just
    before and just after it, in program order.
    """

    before: defaultdict[Operation, list[Barrier]] = field(default_factory=_by_op)
    after: defaultdict[Operation, list[Barrier]] = field(default_factory=_by_op)
    removed: set[Operation] = field(default_factory=set[Operation])
    """The kernel's own barriers that Triton deletes when it joins two warp pipelines."""
    all: list[Barrier] = field(default_factory=list[Barrier])
    """Every barrier in Triton's code, including the author's and those inside lowered ops.

    A barrier is listed once for each copy that Triton makes of it, as by inlining. The list is
    empty for a workgroup of one warp, whose barriers order its accesses but cost nothing.
    """


class BuiltinBarriers(NamedTuple):
    """The barriers that are part of one op's lowering.

    The flags say whether Triton's MembarAnalysis assumes a barrier before, between or after the
    op's LDS accesses.
    """

    barriers: Sequence[Barrier] = ()
    before: bool = False
    inside: bool = False
    after: bool = False


def builtin_barriers(kernel: LdsKernel, op: Operation) -> BuiltinBarriers:
    events = kernel.events_of(op) if effects_of(type(op)) else []
    if events and events[0].kind == "barrier":
        return BuiltinBarriers([Barrier(op, "written", op, drains(op))], before=drains(op))
    if isinstance(op, ttg.WarpSpecializeOp):  # its own start and end are not counted
        return BuiltinBarriers(before=not events, inside=bool(events))
    if isinstance(op, tt.AssertOp):
        barriers = [Barrier(op, "trap", op)]
        if isinstance(op.condition.type, TensorType):
            barriers.append(Barrier(op, "ordering", op))
        return BuiltinBarriers(barriers)
    between_steps = events[-1].steps.count(None) if events else 0
    inner = [Barrier(op, "inside", op) for _ in range(between_steps)]
    if events and events[0].kind == "init":
        inner.append(Barrier(op, "inside", op))
    before, after = fences_of(op)
    after = after and not between_steps
    fences = [Barrier(op, "ordering", op) for is_fenced in (before, after) if is_fenced]
    if isinstance(op, amdg.BufferAtomicRMWOp | amdg.BufferAtomicCASOp):
        before = after = False  # Triton's analysis does not know of their fences.
    return BuiltinBarriers([*fences, *inner], before, between_steps > 0, after)


def fences_of(op: Operation) -> tuple[bool, bool]:
    """Return whether a global atomic's ordering puts a barrier before it, and one after it."""
    if not isinstance(op, tt.OrderedOp):
        return False, False
    if isinstance(op, tt.AtomicPollOp):
        return False, True
    if not target_of(op).triton.barriers_round_atomics:
        return False, False
    ordering = op.keyword("sem")
    return ordering in ("release", "acq_rel"), ordering in ("acquire", "acq_rel")


def has_pingpong_barrier(op: Operation) -> bool:
    """Return whether a ping-pong schedule puts a barrier amid a dot's matrix instructions."""
    return type(op) is tt.DotScaledOp and "pingpong_2step" in op.attributes


def drains(barrier: Operation) -> bool:
    """Return whether a barrier op makes each warp first wait for its DS instructions."""
    if isinstance(barrier, ttg.BarrierOp):
        return bool(barrier.addrSpace.value.data & LOCAL_FENCE)
    return isinstance(barrier, GpuBarrierOp)
