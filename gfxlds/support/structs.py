"""Copies a value with some fields changed, whether it is a `Struct` or a dataclass.

Internal values are msgspec's `Struct`s, which are much quicker than dataclasses to define, create
and compare. The results that users get are dataclasses, as are the classes that extend xDSL's.
"""

from __future__ import annotations

import dataclasses
from typing import Any, TypeVar, cast

from msgspec import Struct, structs

_Value = TypeVar("_Value")


def replace(value: _Value, /, **changes: Any) -> _Value:
    """Return a copy of `value` with new values in some fields, as Python 3.13's `copy.replace`."""
    if isinstance(value, Struct):
        return structs.replace(value, **changes)
    return dataclasses.replace(cast(Any, value), **changes)
