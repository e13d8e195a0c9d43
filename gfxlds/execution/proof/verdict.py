"""The result of `gfxlds.verify`, and the exceptions that end a proof."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gfxlds.support.diagnostics import Diagnostic, Unchecked
from gfxlds.support.escapes import one_line
from gfxlds.support.phrases import counted
from gfxlds.support.plain import plain
from gfxlds.support.witnesses import Witness

Coordinates = tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Failure(Diagnostic):
    """A counterexample to a proof. A field is None where it does not apply."""

    op: str = ""
    workgroup: int | None = None
    warp: int | None = None
    lane: int | None = None
    register: int | None = None
    """The index of the wrong register in the tensor's layout, counting one per element."""
    expected: Coordinates | None = None
    found: Coordinates | None = None
    """The coordinates of the element that was found in place of the expected one.

    It is None if the bytes belong to no element of the access.
    """
    other_line: int | None = None
    """The line of the other op, if the failure is a race."""
    witness: Witness | None = None
    """The launch for which `run` meets the fault, if it is a fault of synchronisation."""

    def to_dict(self) -> dict[str, Any]:
        return plain(self)


@dataclass(frozen=True, slots=True)
class Checked:
    """An LDS access whose lowered code was proved to move the right elements."""

    line: int
    op: str
    cases: int
    """The number of combinations of buffer, ring slot and call frame that were proved."""


@dataclass(frozen=True, slots=True)
class TracedLoop:
    """A loop, and the trip counts with which its synchronisation was checked."""

    line: int
    trips: tuple[int, ...]

    def __str__(self) -> str:
        first, last = self.trips[0], self.trips[-1]
        is_run = last - first + 1 == len(self.trips) > 2
        counts = f"{first} to {last}" if is_run else ", ".join(map(str, self.trips))
        return f"{counts} trips of the loop on line {self.line}"


@dataclass(frozen=True, slots=True)
class Verdict:
    """The outcome of each op that touches LDS: checked, failed or unchecked, in line order."""

    checked: tuple[Checked, ...] = ()
    failures: tuple[Failure, ...] = ()
    unchecked: tuple[Unchecked, ...] = ()
    warnings: tuple[Failure, ...] = ()
    """Synchronisation faults that occur only if the kernel's inputs break a precondition.

    Each message states its precondition, such as a minimum trip count.
    """
    traces: int = 0
    """The number of different executions whose synchronisation was checked."""
    loops: tuple[TracedLoop, ...] = ()

    @property
    def ok(self) -> bool:
        return not self.failures

    @property
    def complete(self) -> bool:
        return not self.unchecked

    def __bool__(self) -> bool:
        return self.ok

    def to_dict(self) -> dict[str, Any]:
        return {"ok": self.ok, "complete": self.complete, **plain(self)}

    @property
    def summary(self) -> str:
        """A short text with the outcome, the counts, and each op that was not checked.

        It does not include the failures' messages.
        """
        cases = counted(sum(access.cases for access in self.checked), "case")
        parts = [f"{counted(len(self.checked), 'access', 'accesses')} proved in {cases}"]
        if self.traces:
            parts.append(f"synchronisation checked in {counted(self.traces, 'trace')}")
        if self.failures:
            parts.insert(0, counted(len(self.failures), "failure"))
        if self.warnings:
            parts.append(counted(len(self.warnings), "precondition"))
        if self.unchecked:
            parts.append(f"{len(self.unchecked)} not checked")
        skipped = [f"  line {gap.line}: {gap.op}: {gap.reason}" for gap in self.unchecked]
        headline = f"{'ok' if self.ok else 'FAILED'}: {', '.join(parts)}"
        traced = [f"  traced for {'; '.join(map(str, self.loops))}"] if self.loops else []
        return "\n".join([headline, *traced, *map(one_line, skipped)])

    def __str__(self) -> str:
        return "\n".join([*map(str, self.failures + self.warnings), self.summary])


class Refuted(Exception):
    """Raised when a proof finds a counterexample to the lowered code.

    The fields have the same meanings as those of `Failure`.
    """

    def __init__(
        self,
        code: str,
        message: str,
        *,
        thread: Sequence[int] = (),
        register: int | None = None,
        expected: Coordinates | None = None,
        found: Coordinates | None = None,
        fix: str | None = None,
    ) -> None:
        super().__init__(message)
        self.code, self.message, self.fix = code, message, fix
        self.workgroup, self.warp, self.lane = thread or (None, None, None)
        self.register, self.expected, self.found = register, expected, found


class Unprovable(Exception):
    """Raised when a proof cannot be attempted. The message says why."""
