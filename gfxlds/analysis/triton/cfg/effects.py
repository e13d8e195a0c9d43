"""Which ops Triton drops when nothing uses their results."""

from __future__ import annotations

import functools

from xdsl.dialects.builtin import IntegerAttr, UnitAttr
from xdsl.ir import Operation
from xdsl.traits import Pure

from gfxlds.dialects.effects import effects_of

# These only read, or only write what they themselves allocate.
_HARMLESS = frozenset(
    {
        "tt.descriptor_gather",
        "tt.descriptor_load",
        "ttg.global_scratch_alloc",
        "ttg.local_alloc",
        "amdg.buffer_load",
    }
)

_PURE_IF_MARKED = frozenset(
    {"tt.elementwise_inline_asm", "tt.extern_elementwise", "ttg.inline_asm"}
)

HAS_EFFECTS_OF_BODY = frozenset(
    {"tt.map_elementwise", "ttg.warp_specialize", "ttg.warp_specialize.partitions"}
)


def has_effect(op: Operation) -> bool:
    """Whether the op itself, its regions aside, must stay. An unknown op must."""
    name = op.name
    if _is_always_droppable(type(op)):
        return False
    if name == "tt.load":
        return is_flagged(op, "isVolatile")
    return not (name in _PURE_IF_MARKED and is_flagged(op, "pure"))


@functools.cache
def _is_always_droppable(kind: type[Operation]) -> bool:
    effects = effects_of(kind)
    if effects and all(effect.kind == "read" and not effect.counter for effect in effects):
        return True
    return kind.has_trait(Pure) or kind.name in _HARMLESS | HAS_EFFECTS_OF_BODY


def is_flagged(op: Operation, name: str) -> bool:
    flag = op.get_attr_or_prop(name)
    return isinstance(flag, UnitAttr) or (isinstance(flag, IntegerAttr) and flag.value.data != 0)
