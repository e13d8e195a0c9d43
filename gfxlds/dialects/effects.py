"""What an op does to LDS, declared where the op is defined.

    @define("ttg.local_load", ..., LdsEffects.of(reads("src", into="result")))

Selection, pricing, barriers, the race check and the tuner go by these, and not by an op's name.
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto
from functools import cache
from typing import Literal

from xdsl.ir import Operation, SSAValue
from xdsl.traits import EffectInstance, MemoryEffect

from gfxlds.dialects.traits import READ, WRITE, AllocatesResult


class Mechanism(Enum):
    """How an effect reaches LDS, which decides how it is planned, priced and proved."""

    DS = auto()
    """DS instructions, whose addresses follow from the tensor's layout and the buffer's."""
    PACKED = auto()
    """Likewise, but 4-bit numbers are paired afresh on the way."""
    INDEXED = auto()
    """DS instructions, with one coordinate of each element taken from a register."""
    ASYNC = auto()
    """Each lane copies one run between global memory and LDS."""
    TDM = auto()
    """The Tensor Data Mover copies a tile for each warp."""
    MBARRIER = auto()
    SCRATCH = auto()
    """Through bytes that the op borrows while it runs, and that Triton lays out."""
    NONE = auto()
    """It moves nothing, and only orders other effects."""


EffectKind = Literal[
    "read", "write", "update", "init", "arrive", "signal", "poll", "commit", "wait", "barrier"
]
"""An mbarrier has `init`, `arrive` and `poll`; a `signal` arrives once earlier copies are done."""
WaitCounter = Literal["async", "tensor"]
ScratchRule = Literal["conversion", "reduction", "scan", "gather", "histogram", "atomic", "poll"]


@dataclass(frozen=True, slots=True)
class Effect:
    """`memdesc` and `tensor` name fields of the op. Where one is absent, so is the effect."""

    kind: EffectKind
    mechanism: Mechanism = Mechanism.NONE
    memdesc: str | None = None
    tensor: str | None = None
    """The registers' side: the data, or the pointers of an asynchronous copy."""
    counter: WaitCounter | None = None
    """The one that it counts on, or waits for."""
    rule: ScratchRule | None = None


@dataclass(frozen=True)
class LdsEffects(MemoryEffect):
    """An op's effects, in the order in which they happen."""

    effects: tuple[Effect, ...]

    @staticmethod
    def of(*effects: Effect) -> LdsEffects:
        return LdsEffects(effects)

    @classmethod
    def get_effects(cls, op: Operation) -> set[EffectInstance] | None:
        """Summarise the effects for xDSL's passes.

        A wait or a barrier counts as a write, so no read is merged across it.
        """
        effects = [e for e in effects_of(type(op)) if e.mechanism is not Mechanism.SCRATCH]
        if not effects or op.has_trait(AllocatesResult):
            # No other op sees scratch or a new buffer, so the op's other traits decide.
            return set() if len(op.get_traits_of_type(MemoryEffect)) > 1 else None
        if all(effect.kind == "read" and effect.counter is None for effect in effects):
            return {READ}
        return {READ, WRITE}


_COUNTERS: dict[Mechanism, WaitCounter] = {Mechanism.ASYNC: "async", Mechanism.TDM: "tensor"}


def reads(memdesc: str, into: str | None = None, by: Mechanism = Mechanism.DS) -> Effect:
    return Effect("read", by, memdesc, into, _COUNTERS.get(by))


def writes(memdesc: str, source: str | None = None, by: Mechanism = Mechanism.DS) -> Effect:
    return Effect("write", by, memdesc, source, _COUNTERS.get(by))


def on_mbarrier(kind: EffectKind, memdesc: str, counter: WaitCounter | None = None) -> Effect:
    return Effect(kind, Mechanism.MBARRIER, memdesc, counter=counter)


def waits_for(counter: WaitCounter) -> Effect:
    return Effect("wait", counter=counter)


def uses_scratch(rule: ScratchRule) -> Effect:
    """The op may take scratch, by one of the rules in `analysis/scratch.py`."""
    return Effect("update", Mechanism.SCRATCH, rule=rule)


BARRIER_EFFECT = LdsEffects.of(Effect("barrier"))


@cache
def effects_of(kind: type[Operation]) -> tuple[Effect, ...]:
    trait = kind.get_trait(LdsEffects)
    return trait.effects if trait else ()


def mechanism_of(op: Operation) -> Mechanism | None:
    """That of the op's first effect, which is its main one."""
    effects = effects_of(type(op))
    return effects[0].mechanism if effects else None


def values_in_field(op: Operation, field: str | None) -> tuple[SSAValue, ...]:
    """None, one or several, as the field is optional, plain or variadic."""
    found = getattr(op, field) if field else None
    return () if found is None else (found,) if isinstance(found, SSAValue) else tuple(found)


def sides_of(op: Operation) -> tuple[SSAValue, SSAValue]:
    """The tensor and the memdesc of the op's main effect."""
    effect = effects_of(type(op))[0]
    return values_in_field(op, effect.tensor)[0], values_in_field(op, effect.memdesc)[0]
