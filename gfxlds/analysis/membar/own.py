"""The barriers that are part of an op's own code."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation

from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.membar.records import Barrier
from gfxlds.dialects import amdg, tt, ttg
from gfxlds.dialects.effects import effects_of
from gfxlds.dialects.gpu import GpuBarrierOp
from gfxlds.dialects.tt.memory import OrderedOp

LOCAL_FENCE = 1
_RELEASING, _ACQUIRING = ("release", "acq_rel"), ("acquire", "acq_rel")


class OwnBarriers(NamedTuple):
    """The flags say which of them Triton's analysis relies on: before, amid or after the op."""

    counted: Sequence[Barrier] = ()
    leads: bool = False
    inside: bool = False
    trails: bool = False


def own_barriers(kernel: LdsKernel, op: Operation) -> OwnBarriers:
    events = kernel.events_of(op) if effects_of(type(op)) else []
    if events and events[0].kind == "barrier":
        return OwnBarriers([Barrier(op, "written", op, drains(op))], leads=drains(op))
    if isinstance(op, ttg.WarpSpecializeOp):  # its own start and end are not counted
        return OwnBarriers(leads=not events, inside=bool(events))
    if isinstance(op, tt.AssertOp):
        after = [Barrier(op, "ordering", op)] * isinstance(op.condition.type, TensorType)
        return OwnBarriers([Barrier(op, "trap", op), *after])
    count = (events[-1].steps.count(None) + (events[0].kind == "init")) if events else 0
    inner = [Barrier(op, "inside", op) for _ in range(count)]
    is_inside = bool(inner) and events[0].kind != "init"
    leads, trails = fences_of(op)
    trails &= not is_inside
    fences = [Barrier(op, "ordering", op) for _ in range(leads + trails)]
    is_known = not isinstance(op, amdg.BufferAtomicRMWOp | amdg.BufferAtomicCASOp)
    return OwnBarriers([*fences, *inner], leads and is_known, is_inside, trails and is_known)


def fences_of(op: Operation) -> tuple[bool, bool]:
    """Whether a global atomic's ordering puts a barrier before it, and one after it."""
    if not isinstance(op, OrderedOp):
        return False, False
    is_poll, ordering = isinstance(op, tt.AtomicPollOp), op.keyword("sem")
    return ordering in _RELEASING and not is_poll, is_poll or ordering in _ACQUIRING


def meets_halfway(op: Operation) -> bool:
    """Whether a ping-pong schedule has put a bare barrier amid this dot's matrix instructions."""
    return type(op) is tt.DotScaledOp and "pingpong_2step" in op.attributes


def drains(barrier: Operation) -> bool:
    """Whether each warp waits for its DS instructions before it meets the others."""
    if isinstance(barrier, ttg.BarrierOp):
        return bool(barrier.addrSpace.value.data & LOCAL_FENCE)
    return isinstance(barrier, GpuBarrierOp)
