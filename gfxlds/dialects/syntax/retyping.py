"""Changing a value's type in place. xDSL would make a new value, which loses name and location."""

# pyright: reportPrivateUsage=false

from __future__ import annotations

from xdsl.ir import Attribute, SSAValue


def retype(value: SSAValue, type: Attribute) -> None:
    value._type = type
