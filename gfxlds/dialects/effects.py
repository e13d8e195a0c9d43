"""The trait by which an op declares what it does to LDS.

    @define("ttg.local_load", LdsEffects.of(reads("src", into="result")))

Selection, pricing, barriers, the race check and the tuner read this trait, and not an op's name.
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto
from functools import cache
from typing import Literal

from msgspec import Struct
from xdsl.ir import Operation, SSAValue
from xdsl.traits import EffectInstance, MemoryEffect

from gfxlds.dialects.traits import READ, WRITE, AllocatesResult


class Mechanism(Enum):
    """The way in which an op reaches LDS, which decides how it is planned, priced and proved."""

    DS = auto()
    """DS instructions, whose addresses follow from the tensor's layout and the buffer's."""
    PACKED = auto()
    """DS loads that also repack 4-bit numbers, two to a byte, along another dimension."""
    INDEXED = auto()
    """DS instructions for a gather or scatter, whose indices are known only at run time."""
    ASYNC = auto()
    """An asynchronous copy, in which each lane moves some bytes between global memory and LDS."""
    TDM = auto()
    """A copy by the Tensor Data Mover, which moves one tile for each warp."""
    MBARRIER = auto()
    SCRATCH = auto()
    """Temporary LDS that the op uses while it runs, in a layout that Triton chooses."""
    NONE = auto()
    """No access at all: the effect only orders other effects."""


EffectKind = Literal[
    "read", "write", "update", "init", "arrive", "signal", "poll", "commit", "wait", "barrier"
]
"""The kinds of thing that an op can do to LDS, to an mbarrier or to a wait counter.

A `signal` is an arrival at an mbarrier that takes place once earlier copies are done.
"""
WaitCounter = Literal["async", "tensor"]
ScratchRule = Literal["conversion", "reduction", "scan", "gather", "histogram", "atomic", "poll"]


class Effect(Struct, frozen=True):
    """One thing that an op does to LDS.

    `memdesc` and `tensor` are names of the op's operands or results. If one names an optional
    operand that the op lacks, the effect does not happen.
    """

    kind: EffectKind
    mechanism: Mechanism = Mechanism.NONE
    memdesc: str | None = None
    tensor: str | None = None
    """The name of the operand or result that holds the data in registers.

    For an asynchronous copy, it names the tensor of global pointers or offsets.
    """
    counter: WaitCounter | None = None
    """The hardware counter that the effect increments, or waits for."""
    rule: ScratchRule | None = None


@dataclass(frozen=True)
class LdsEffects(MemoryEffect):
    """The trait that lists what an op does to LDS, in the order in which it happens."""

    effects: tuple[Effect, ...]

    @staticmethod
    def of(*effects: Effect) -> LdsEffects:
        return LdsEffects(effects)

    @classmethod
    def get_effects(cls, op: Operation) -> set[EffectInstance] | None:
        """Summarise the effects for xDSL's passes.

        A wait or a barrier counts as a write, so no read is merged across it.
        """
        effects = [
            effect for effect in effects_of(type(op)) if effect.mechanism is not Mechanism.SCRATCH
        ]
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
    """Return the effect of an op that may need temporary LDS (scratch) while it runs.

    `rule` names which of Triton's formulas gives the size.
    """
    return Effect("update", Mechanism.SCRATCH, rule=rule)


BARRIER_EFFECT = LdsEffects.of(Effect("barrier"))


@cache
def effects_of(op_class: type[Operation]) -> tuple[Effect, ...]:
    """Return the LDS effects that an op class declares."""
    trait = op_class.get_trait(LdsEffects)
    return trait.effects if trait else ()


def mechanism_of(op: Operation) -> Mechanism | None:
    """Return how an op's first LDS effect reaches LDS, or None if it has no LDS effects."""
    effects = effects_of(type(op))
    return effects[0].mechanism if effects else None


def values_in_field(op: Operation, field: str | None) -> tuple[SSAValue, ...]:
    """Return the values in the operand or result named `field`: none, one or several."""
    content = getattr(op, field) if field else None
    if content is None:
        return ()
    return (content,) if isinstance(content, SSAValue) else tuple(content)


def sides_of(op: Operation) -> tuple[SSAValue, SSAValue]:
    """Return the tensor and the memdesc that an op's first LDS effect moves data between."""
    effect = effects_of(type(op))[0]
    return values_in_field(op, effect.tensor)[0], values_in_field(op, effect.memdesc)[0]
