"""Limits on the solver's work, which several queries or proofs can share."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import contextmanager
from contextvars import ContextVar

from msgspec import Struct


class Exhausted(Exception):
    """Raised when the queries within `spending` have used up their allowance."""


class Allowance(Struct):
    """The work that is left for several proofs together, in z3's own units."""

    left: int


_allowances: ContextVar[tuple[Allowance, ...]] = ContextVar("allowances", default=())


@contextmanager
def spending(allowance: Allowance) -> Generator[None]:
    """Charge every query inside the block to `allowance`, and to those of enclosing blocks."""
    token = _allowances.set((*_allowances.get(), allowance))
    try:
        yield
    finally:
        _allowances.reset(token)


def charge(work: int) -> None:
    """Take some work from each allowance in force. Raise `Exhausted` if one is used up."""
    for allowance in _allowances.get():
        allowance.left -= work
    if any(allowance.left < 0 for allowance in _allowances.get()):
        raise Exhausted
