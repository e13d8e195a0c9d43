"""Diagnostics, the exceptions that carry them, and the way in which passes report them."""

from __future__ import annotations

import warnings
from collections.abc import Generator, Iterable, Sequence, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Literal

from gfxlds.support.escapes import one_line, printable

Severity = Literal["error", "warning", "remark"]
Status = Literal["proved", "conditional", "failed", "unknown"]
"""The outcome of a proof. A `conditional` kernel is unsafe for some small sizes only."""
_ABOUT_THE_DUMP = frozenset(
    {"early-stage", "triton-disagrees", "no-ttir", "triton-missing", "missing-pass", "stale-plan"}
)
"""The codes whose cause is the dump or the set-up, so that they never point at Python code."""


@dataclass(frozen=True, slots=True)
class Position:
    """A place in a file. Lines and columns count from 1."""

    file: str = "<input>"
    line: int = 1
    column: int = 1
    source: Position | None = field(default=None, compare=False, repr=False)
    """For an op in a dump, the place in the user's Python code that it came from, if known."""

    def __str__(self) -> str:
        return f"{one_line(self.file)}:{self.line}:{self.column}"


@dataclass(frozen=True, slots=True)
class Diagnostic:
    """One finding: its cause in `message`, and what to change in `fix` where that is known.

    `position` is its place in the input, and `source` its place in the user's Python code. `str`
    points at the Python code if that is known, and gives the place in the input as a note.
    """

    severity: Severity
    code: str
    message: str
    position: Position
    fix: str | None = None
    notes: tuple[str, ...] = ()

    @property
    def line(self) -> int:
        return self.position.line

    @property
    def source(self) -> Position | None:
        return None if self.code in _ABOUT_THE_DUMP else self.position.source

    @property
    def place(self) -> Position:
        """The place to show to a user: `source` if it is known, and otherwise `position`."""
        return self.source or self.position

    @property
    def headline(self) -> str:
        """The first line of the diagnostic's text."""
        return printable(f"{self.place}: {self.severity}: {self.message} [{self.code}]")

    def in_ir(self) -> Diagnostic:
        """Return a copy that points at the IR alone, for tools whose users work on the IR."""
        return replace(self, position=replace(self.position, source=None))

    def text(self, repeat_lines: Sequence[int] = ()) -> str:
        """Return the text. `repeat_lines` are other lines of the dump with the same finding."""
        from gfxlds.support.phrases import numbered  # `import gfxlds` does without it

        notes = list(self.notes)
        if self.source:
            repeats = f", and again on {numbered('line', repeat_lines)}" if repeat_lines else ""
            notes.insert(0, f"in the TTGIR at {self.position}{repeats}")
        lines = [self.headline, *(f"  note: {note}" for note in notes)]
        if self.fix:
            lines.append(f"  fix: {self.fix}")
        return printable("\n".join(lines))

    def __str__(self) -> str:
        return self.text()


def without_repeats(diagnostics: Iterable[Diagnostic]) -> list[tuple[Diagnostic, list[int]]]:
    """Return the first diagnostic with each message at each Python line, with its repeats' lines.

    Unrolling and pipelining make many ops from one line of Python. Diagnostics that have no Python
    line are all kept.
    """
    groups: dict[object, list[Diagnostic]] = {}
    for index, diagnostic in enumerate(diagnostics):
        key: object = index
        if source := diagnostic.source:
            finding = diagnostic.severity, diagnostic.code, diagnostic.message
            key = diagnostic.position.file, source.file, source.line, finding
        groups.setdefault(key, []).append(diagnostic)
    return [
        (first, sorted({repeat.line for repeat in repeats} - {first.line}))
        for first, *repeats in groups.values()
    ]


def texts_of(diagnostics: Iterable[Diagnostic]) -> list[str]:
    """Return the diagnostics' texts, with each message once for each Python line."""
    return [diagnostic.text(lines) for diagnostic, lines in without_repeats(diagnostics)]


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
        warnings.warn(str(diagnostic.in_ir()), stacklevel=2)
