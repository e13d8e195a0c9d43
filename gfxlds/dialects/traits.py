"""Facts about ops that passes ask for, so that no pass needs a list of op names.

    if is_a(op, Elementwise): ...       # `op.has_trait`, which also knows xDSL's own ops

Which question to ask, and where:

- What does it do to a tensor? `Elementwise`, `MovesBits`, `Rearranges`, `SharesRegisters` and
  `BuildsIndices`. To tell single ops apart, use their classes: `isinstance(op, arith.AddiOp)`, or
  a dictionary keyed by `definition.class_of(op)`.
- Which layouts does Triton accept on it? `AnyWarpLayout` and `UnswizzledWarpLayout`.
- Does it touch memory? Ops declare xDSL's memory effects, so `xdsl.traits.get_effects`, `cse` and
  `dce` work. `must_be_kept` is the test of Triton's dead-code elimination, `global_data` gives the
  value moved to or from global memory, and `effects.effects_of` details the uses of LDS.
- Where does control go? `ControlFlow` and `control_operands`. An op with regions is a
  `regions.RegionOp`: see its `predecessors_of`, `incoming` and `entry_condition`.
- How does a view treat an encoding? See `infer_encoding` and `accepts` of `ttg.ViewOp`.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import cast

from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import Operation, SSAValue
from xdsl.traits import (
    EffectInstance,
    MemoryEffect,
    MemoryEffectKind,
    NoMemoryEffect,
    OpTrait,
    RecursiveMemoryEffect,
    get_effects,
)

READ, WRITE = EffectInstance(MemoryEffectKind.READ), EffectInstance(MemoryEffectKind.WRITE)


class MovesBits(OpTrait):
    """The op computes nothing: its results hold bits of its operands, as in a join or a bitcast."""


class Rearranges(MovesBits):
    """The op's one result holds all the elements of its one operand, perhaps moved or repeated."""


class SharesRegisters(OpTrait):
    """The op's result needs no new registers: it renames those of its operand, or is a constant."""


class BuildsIndices(OpTrait):
    """The op is used to build tensors of indices or pointers, and is not an arith op.

    Examples are `tt.make_range`, `tt.splat` and `tt.addptr`.
    """


class UnswizzledWarpLayout(OpTrait):
    """Triton compiles the op for any layout of warps that is not swizzled.

    A layout is swizzled if one of its warp basis vectors has more than one bit set.
    """


class AnyWarpLayout(OpTrait):
    """Triton compiles the op for any layout of warps, even a swizzled one.

    A layout is swizzled if one of its warp basis vectors has more than one bit set.
    """


class Elementwise(AnyWarpLayout):
    """Each element of the op's result depends only on the same element of each operand."""


@dataclass(frozen=True)
class ControlFlow(OpTrait):
    """The op branches, loops, calls or returns, and passes values on without looking at them."""

    control_operands: int = 0
    """How many of the op's first operands decide where control goes."""


@dataclass(frozen=True)
class GlobalAccess(MemoryEffect):
    """The op moves a value between registers and global memory."""

    data: str
    """The name of the operand or result that is moved."""
    is_plain_load: bool = False
    """Whether the op only reads. An atomic load also orders other accesses, so it is not plain."""

    @classmethod
    def get_effects(cls, op: Operation) -> set[EffectInstance]:
        access = cast(GlobalAccess, op.get_trait(cls))
        if access.is_plain_load and not _is_true(op, "isVolatile"):
            return {READ}
        return {READ, WRITE}


class AllocatesResult(MemoryEffect):
    """The op allocates the memory that its result points to."""

    @classmethod
    def get_effects(cls, op: Operation) -> set[EffectInstance]:
        return {EffectInstance(MemoryEffectKind.ALLOC, op.results[0])}


class PureIfMarked(MemoryEffect):
    """The op has no effects if its `pure` property is true, and unknown effects otherwise."""

    @classmethod
    def get_effects(cls, op: Operation) -> set[EffectInstance] | None:
        return set() if _is_true(op, "pure") else None


# The traits of ops whose classes are xDSL's, and so not ours to change, by dialect and by op.
_TRAITS_BY_NAME: dict[str, tuple[OpTrait, ...]] = {
    "arith": (Elementwise(),),
    "math": (Elementwise(),),
    "arith.constant": (SharesRegisters(),),
    "arith.bitcast": (MovesBits(), SharesRegisters()),
    "cf.br": (ControlFlow(),),
    "cf.cond_br": (ControlFlow(1),),
    "cf.switch": (ControlFlow(1),),
}


@cache
def _trait_of(op_class: type[Operation], trait: type[OpTrait]) -> OpTrait | None:
    traits = (
        *op_class.traits,
        *_TRAITS_BY_NAME.get(op_class.dialect_name(), ()),
        *_TRAITS_BY_NAME.get(op_class.name, ()),
    )
    return next((candidate for candidate in traits if isinstance(candidate, trait)), None)


def is_a(op: Operation, trait: type[OpTrait]) -> bool:
    """Return whether `op` has a trait, even if its class is one of xDSL's. This is cached."""
    return _trait_of(type(op), trait) is not None


def control_operands(op: Operation) -> Sequence[SSAValue]:
    """Return the operands that decide where control goes, such as a condition or loop bounds."""
    trait = cast(ControlFlow | None, _trait_of(type(op), ControlFlow))
    return () if trait is None else op.operands[: trait.control_operands]


def global_data(op: Operation) -> SSAValue | None:
    """Return the operand or result that `op` moves between registers and global memory, if any."""
    if not is_a(op, GlobalAccess):
        return None
    return getattr(op, cast(GlobalAccess, op.get_trait(GlobalAccess)).data)


def must_be_kept(op: Operation) -> bool:
    """Return whether dead-code elimination must keep `op` even if nothing uses its results.

    The ops in its regions are not considered. An op with unknown effects must be kept.
    """
    if is_a(op, NoMemoryEffect) or is_a(op, RecursiveMemoryEffect):
        return bool(op.successor_uses)  # xDSL calls `cf.switch` pure.
    effects = get_effects(op)
    harmless = (MemoryEffectKind.READ, MemoryEffectKind.ALLOC)
    return effects is None or any(effect.kind not in harmless for effect in effects)


def _is_true(op: Operation, name: str) -> bool:
    flag = op.properties.get(name)
    return isinstance(flag, IntegerAttr) and flag.value.data != 0
