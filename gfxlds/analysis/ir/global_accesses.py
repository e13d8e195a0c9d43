"""Which ops load or store global memory, and which warps take part in each."""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property
from typing import NamedTuple, cast

from xdsl.dialects import arith
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation, SSAValue

from gfxlds.analysis.ir import flow
from gfxlds.analysis.ir.control_flow import ops_in
from gfxlds.analysis.ir.decisions import recorded_size_bytes
from gfxlds.dialects import amdg, tt, ttg
from gfxlds.dialects.common import tensor_layout
from gfxlds.dialects.effects import effects_of
from gfxlds.dialects.traits import (
    BuildsIndices,
    Elementwise,
    MovesBits,
    control_operands,
    global_data,
    is_a,
)
from gfxlds.layout import gf2

_Load = tt.LoadOp | amdg.BufferLoadOp | tt.DescriptorLoadOp | tt.DescriptorGatherOp
_Store = tt.StoreOp | amdg.BufferStoreOp | tt.DescriptorStoreOp | tt.DescriptorScatterOp


def is_plain_load(op: Operation) -> bool:
    """Return whether `op` loads global memory into registers, and is not atomic or volatile."""
    is_volatile = isinstance(op, tt.LoadOp) and op.isVolatile.value.data
    return isinstance(op, _Load) and not is_volatile


def is_plain_store(op: Operation) -> bool:
    """Return whether `op` stores registers to global memory, and is not atomic."""
    return isinstance(op, _Store)


def is_copy_to_lds(op: Operation) -> bool:
    return any(effect.counter and effect.kind == "write" for effect in effects_of(type(op)))


def is_copy_from_lds(op: Operation) -> bool:
    return any(effect.counter and effect.kind == "read" for effect in effects_of(type(op)))


class IdleBits(NamedTuple):
    """Masks of the bits of a warp's id and of a workgroup's id.

    A warp or workgroup whose id has one of these bits takes no part in an access.
    """

    warp: int
    workgroup: int

    def shared_with(self, other: IdleBits) -> IdleBits:
        return IdleBits(self.warp & other.warp, self.workgroup & other.workgroup)


_NONE_IDLE = IdleBits(0, 0)


def _replica_bits(value: SSAValue) -> IdleBits:
    """Return the id bits of the warps and workgroups that only hold copies of others' elements.

    Triton masks these off in a store, so a scalar is stored by warp 0 alone.
    """
    if not isinstance(value.type, TensorType):
        return IdleBits(-1, -1)
    layout = tensor_layout(value.type)
    within_warp = (*layout.columns("register"), *layout.columns("lane"))
    warps = layout.columns("warp")
    return IdleBits(
        gf2.redundant_bits(warps, within_warp),
        gf2.redundant_bits(layout.columns("block"), (*within_warp, *warps)),
    )


class Replicas:
    """Finds the warps that a load or a store can do without, since others hold the same elements.

    Every warp that holds an element loads it, but only the first one stores it. So in
    `store(p, load(p) + 1)` on a scalar, it does not matter what the other warps load.
    """

    def __init__(self, module: Operation) -> None:
        self._module = module

    def idle_in(self, op: Operation) -> IdleBits:
        """Return the id bits of the warps that skip a plain store, or whose load has no effect."""
        data = cast(SSAValue, global_data(op))
        idle = _replica_bits(data) if is_plain_store(op) else self._unused(data)
        is_in_every_workgroup = getattr(op, "ignore_cta", None) is not None
        return IdleBits(idle.warp, 0) if is_in_every_workgroup else idle

    def _unused(self, loaded: SSAValue) -> IdleBits:
        """Return the id bits of the warps whose `loaded` reaches only stores that they skip."""
        idle = _replica_bits(loaded)
        values, seen = [loaded], {loaded}
        for value in values:
            idle = idle.shared_with(_replica_bits(value))
            is_local = all(_stays_in_warp(value, use.operation) for use in value.uses)
            if idle == _NONE_IDLE or not is_local:
                return _NONE_IDLE
            unseen = set(self._successors(value)) - seen
            seen |= unseen
            values += unseen
        return idle

    def _successors(self, value: SSAValue) -> list[SSAValue]:
        users = (use.operation for use in value.uses)
        computing = (user for user in users if not _only_carries(user) and not _writes(user))
        return [result for user in computing for result in user.results] + self._carried_to[value]

    @cached_property
    def _carried_to(self) -> defaultdict[SSAValue, list[SSAValue]]:
        carried_to = defaultdict[SSAValue, list[SSAValue]](list)
        for op in ops_in(self._module):
            blocks = (block for region in op.regions for block in region.blocks)
            for value in (*op.results, *(argument for block in blocks for argument in block.args)):
                for source in flow.sources(value):
                    carried_to[source].append(value)
        return carried_to


def _stays_in_warp(value: SSAValue, user: Operation) -> bool:
    """Return whether a warp's copy of `value` affects only that warp's part in `user`."""
    if _only_carries(user):
        return value not in control_operands(user)
    if _writes(user) or isinstance(user, _Load):
        return True
    is_local = any(is_a(user, trait) for trait in (Elementwise, MovesBits, BuildsIndices))
    is_collective = isinstance(user, tt.ReduceOp | tt.ScanOp | ttg.ConvertLayoutOp)
    return (is_local or is_collective) and not recorded_size_bytes(user)


def _only_carries(op: Operation) -> bool:
    return flow.only_carries(op) and not isinstance(op, arith.SelectOp)


def _writes(op: Operation) -> bool:
    atomics = tt.AtomicRMWOp | tt.AtomicCASOp | amdg.BufferAtomicRMWOp | amdg.BufferAtomicCASOp
    return isinstance(op, _Store | atomics | tt.AtomicStoreOp)
