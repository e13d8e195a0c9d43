"""Diagnostics, the exceptions that carry them, and the way in which passes report them."""

from __future__ import annotations

import warnings
from collections.abc import Generator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Literal

from gfxlds.support.escapes import printable

Severity = Literal["error", "warning", "remark"]
Status = Literal["proved", "conditional", "failed", "unknown"]
"""The outcome of a proof. A `conditional` kernel is unsafe for some small sizes only."""


@dataclass(frozen=True, slots=True)
class Position:
    """A place in a file. Lines and columns count from 1."""

    file: str = "<input>"
    line: int = 1
    column: int = 1

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


@dataclass(frozen=True, slots=True)
class Diagnostic:
    """One finding: its cause in `message`, and what to change in `fix` where that is known."""

    severity: Severity
    code: str
    message: str
    position: Position
    fix: str | None = None
    notes: tuple[str, ...] = ()

    @property
    def line(self) -> int:
        return self.position.line

    def __str__(self) -> str:
        lines = [f"{self.position}: {self.severity}: {self.message} [{self.code}]"]
        lines += [f"  note: {note}" for note in self.notes]
        if self.fix:
            lines.append(f"  fix: {self.fix}")
        return printable("\n".join(lines))


@dataclass(frozen=True, slots=True)
class Unchecked:
    """An op that the race check or the proof of the lowering could not cover, and why."""

    line: int
    op: str
    reason: str


def status_of(failures: Sized, unchecked: Sized, conditions: Sized) -> Status:
    if failures:
        return "failed"
    if unchecked:
        return "unknown"
    return "conditional" if conditions else "proved"


class GfxldsError(Exception):
    """An exception that carries a diagnostic."""

    def __init__(self, diagnostic: Diagnostic) -> None:
        super().__init__(diagnostic)
        self.diagnostic = diagnostic

    @property
    def line(self) -> int:
        """The number of the input line that the error is about."""
        return self.diagnostic.line


class InputError(GfxldsError):
    """The input cannot be read or compiled."""


class KernelFault(GfxldsError):
    """A running kernel did something whose result on hardware is undefined."""


_sink: ContextVar[list[Diagnostic] | None] = ContextVar("diagnostics", default=None)


@contextmanager
def collecting() -> Generator[list[Diagnostic]]:
    """Yield a list that gathers the diagnostics which this thread emits inside the block."""
    diagnostics: list[Diagnostic] = []
    token = _sink.set(diagnostics)
    try:
        yield diagnostics
    finally:
        _sink.reset(token)


def emit(diagnostic: Diagnostic) -> None:
    """Report a diagnostic to the enclosing `collecting()` block, and return.

    Outside such a block, as in a user's own pass pipeline, an error is raised as InputError and a
    warning becomes a Python warning, so that neither is lost.
    """
    if (diagnostics := _sink.get()) is not None:
        diagnostics.append(diagnostic)
    elif diagnostic.severity == "error":
        raise InputError(diagnostic)
    elif diagnostic.severity == "warning":
        warnings.warn(str(diagnostic), stacklevel=2)
