"""Ops on mbarriers (barriers held in LDS), barriers across a cluster, and waits."""

from __future__ import annotations

from xdsl.dialects.builtin import i64
from xdsl.ir import Attribute
from xdsl.irdl import opt_prop_def, prop_def, result_def

from gfxlds.dialects.common import num_ctas
from gfxlds.dialects.constraints import I1, I32, INT, Constraint
from gfxlds.dialects.definition import Op, define, operand, require
from gfxlds.dialects.effects import BARRIER_EFFECT, LdsEffects, on_mbarrier, waits_for
from gfxlds.dialects.ttg.memory import WaitOp
from gfxlds.dialects.types import MemDescType, signless
from gfxlds.layout.shared import Swizzled


def _is_barrier(type: Attribute) -> bool:
    if not isinstance(type, MemDescType) or signless(type.element_type) != i64:
        return False
    memdesc, encoding = type.memdesc, type.memdesc.encoding
    splits = [basis[0] for basis in encoding.cga if any(basis)]
    return (
        encoding == Swizzled(1, 1, 1, (0,), encoding.cga)
        and len(type.shape) == 1
        and memdesc.shape[0] <= 1 << len(encoding.cga)
        and not memdesc.is_subslice
        and splits == sorted(splits)
    )


BARRIER: Constraint[MemDescType] = Constraint(
    "a memdesc of one i64 (at most one for each workgroup, split in order) that is no slice, "
    "in a swizzled_shared layout whose vec, perPhase and maxPhase are 1",
    _is_barrier,
    base=MemDescType,
)


class _CountingOp(Op):
    alloc = operand(BARRIER)
    count = prop_def(INT)

    def check(self) -> None:
        require(self.count.value.data > 0, "the count must be at least 1")


@define("amdg.init_barrier", LdsEffects.of(on_mbarrier("init", "alloc")))
class InitBarrierOp(_CountingOp):
    assembly_format = "$alloc `,` $count attr-dict `:` type($alloc)"


@define("amdg.arrive_barrier", LdsEffects.of(on_mbarrier("arrive", "alloc")))
class ArriveBarrierOp(_CountingOp):
    result = result_def(I32)

    assembly_format = "$alloc `,` $count attr-dict `:` type($alloc) `->` type($result)"


@define("amdg.wait_barrier", LdsEffects.of(on_mbarrier("poll", "alloc")))
class WaitBarrierOp(Op):
    alloc = operand(BARRIER)
    phase = operand(I32)

    assembly_format = "$alloc `,` $phase attr-dict `:` type($alloc)"


@define("amdg.async_copy_mbarrier_arrive", LdsEffects.of(on_mbarrier("signal", "barrier", "async")))
class AsyncCopyMbarrierArriveOp(Op):
    barrier = operand(BARRIER)

    assembly_format = "$barrier attr-dict `:` type($barrier)"


class _ClusterOp(Op):
    def check(self) -> None:
        require(num_ctas(self) > 1, "there is no cluster: drop the op, or set num_ctas above 1")


@define("amdg.cluster_barrier_arrive")
class ClusterBarrierArriveOp(_ClusterOp):
    assembly_format = "attr-dict"


@define("amdg.cluster_barrier_wait")
class ClusterBarrierWaitOp(_ClusterOp):
    assembly_format = "attr-dict"


@define("amdg.cond_barrier", BARRIER_EFFECT)
class CondBarrierOp(Op):
    pred = operand(I1)

    assembly_format = "$pred attr-dict"


@define("amdg.async_wait", LdsEffects.of(waits_for("async")))
class AsyncWaitOp(WaitOp):
    """A wait for async copies that counts instructions, where `ttg.async_wait` counts groups."""

    num_inst = prop_def(INT)

    assembly_format = "($asyncToken^)? attr-dict"


@define("amdg.memory_counter_wait")
class MemoryCounterWaitOp(Op):
    ds = opt_prop_def(INT)
    load = opt_prop_def(INT)
    store = opt_prop_def(INT)

    assembly_format = (
        "(`load` `(` $load^ `)`)? (`store` `(` $store^ `)`)? (`ds` `(` $ds^ `)`)? attr-dict"
    )


@define("amdg.instruction_sched_hint")
class InstructionSchedHintOp(Op):
    """The mark that the option `schedule_hint` leaves in a loop, in Triton 3.7 and older."""

    assembly_format = "attr-dict"
