"""Readers for the flags and hints that Triton attaches to ops, in any of their forms."""

from __future__ import annotations

from xdsl.dialects.builtin import DenseArrayBase, DenseIntOrFPElementsAttr, IntegerAttr, UnitAttr
from xdsl.ir import Attribute, Operation

from gfxlds.dialects.attributes import DenseAttr


def is_flagged(op: Operation, name: str) -> bool:
    """Return whether `op` has a unit attribute or a true boolean with this name."""
    flag = op.get_attr_or_prop(name)
    return isinstance(flag, UnitAttr) or (isinstance(flag, IntegerAttr) and flag.value.data != 0)


def integers_in(attribute: Attribute | None) -> list[int]:
    """Return the integers of a scalar, array or dense attribute. Other attributes have none."""
    if isinstance(attribute, DenseArrayBase):
        return [int(number) for number in attribute.get_values()]
    if isinstance(attribute, DenseIntOrFPElementsAttr):  # A user's pass made it.
        numbers: list[int | float] = list(attribute.get_values())
        kept = numbers[:1] if attribute.is_splat() else numbers
        return [number for number in kept if isinstance(number, int)]
    elements = attribute.elements.data if isinstance(attribute, DenseAttr) else [attribute]
    return [element.value.data for element in elements if isinstance(element, IntegerAttr)]
