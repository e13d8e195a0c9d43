"""The result of `gfxlds.verify`, and the exceptions that end a proof."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from gfxlds.support.diagnostics import Diagnostic, Status, Unchecked, status_of, texts_of
from gfxlds.support.escapes import one_line
from gfxlds.support.phrases import counted
from gfxlds.support.plain import NOT_IN_JSON, plain
from gfxlds.support.witnesses import Witness
from gfxlds.target.prediction import Prediction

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
    """A loop that the race check covers for every trip count."""

    line: int
    trips: tuple[int, ...]
    """The trip counts that it has in the verdict's witnesses."""


@dataclass(frozen=True, slots=True)
class Verdict:
    """What `verify` proved of a kernel, what failed and what it could not decide, in line order."""

    checked: tuple[Checked, ...] = ()
    failures: tuple[Failure, ...] = ()
    """The faults. If there are `conditions`, they rule out every one."""
    unchecked: tuple[Unchecked, ...] = ()
    warnings: tuple[Failure, ...] = ()
    """The faults that need an empty problem, and the copies that Triton's own code gets wrong."""
    conditions: tuple[str, ...] = ()
    """Lower bounds on sizes under which the kernel is proved, in the form that `assume` takes."""
    assumptions: tuple[str, ...] = ()
    """The conditions that the user gave."""
    out_of_scope: tuple[Unchecked, ...] = ()
    """The ops whose code is outside the proof's scope, though their races are checked."""
    traces: int = 0
    """The number of pieces of trace in the proof that nothing races."""
    loops: tuple[TracedLoop, ...] = ()
    triton: Prediction = field(default=Prediction(), metadata=NOT_IN_JSON)
    """The release of Triton whose offsets and barriers the verdict is about."""

    @property
    def predicts(self) -> str:
        return str(self.triton.release)

    @property
    def status(self) -> Status:
        return status_of(() if self.conditions else self.failures, self.unchecked, self.conditions)

    @property
    def ok(self) -> bool:
        return self.status == "proved"

    @property
    def complete(self) -> bool:
        return not self.unchecked

    def __bool__(self) -> bool:
        return self.ok

    def to_dict(self) -> dict[str, Any]:
        outcome = {"status": self.status, "ok": self.ok, "complete": self.complete}
        return outcome | self.triton.to_dict() | plain(self)

    @property
    def summary(self) -> str:
        """A short text with the outcome, the counts, and each op that was not checked.

        It does not include the failures' messages.
        """
        cases = counted(sum(access.cases for access in self.checked), "case")
        accesses = f"{counted(len(self.checked), 'access', 'accesses')} proved in {cases}"
        if self.status == "proved":
            headline = f"ok: {accesses}, and no race for any input"
            if self.assumptions:
                headline += f" with {' and '.join(self.assumptions)}"
            if any(warning.witness for warning in self.warnings):
                headline += ", unless the problem is empty"
        elif self.status == "conditional":
            headline = f"CONDITIONAL: {accesses}, and no race if {' and '.join(self.conditions)}"
        elif self.status == "failed":
            headline = f"FAILED: {counted(len(self.failures), 'failure')}, {accesses}"
        else:
            headline = f"UNKNOWN: {accesses}"
        if self.unchecked:
            headline += f", {len(self.unchecked)} not checked"
        gaps = [f"  line {gap.line}: {gap.op}: {gap.reason}" for gap in self.unchecked]
        return "\n".join(map(one_line, [f"{headline} ({self.triton})", *gaps]))

    def __str__(self) -> str:
        return "\n".join([*texts_of(self.failures + self.warnings), self.summary])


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
