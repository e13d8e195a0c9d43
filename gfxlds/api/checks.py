"""Checks of the arguments that the API's functions are given."""

from __future__ import annotations

from math import inf
from numbers import Integral

from gfxlds.support.diagnostics import Diagnostic, InputError, Position


def whole_number(value: object, requirement: str, least: float = -inf) -> int:
    """Return an argument as an `int`, or raise `InputError`. Numpy's integers count too."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise bad_argument(f"{requirement}, not {value!r}")
    return int(value)


def bad_argument(message: str) -> InputError:
    return InputError(Diagnostic("error", "bad-argument", message, Position()))
