"""What a proof found."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from gfxlds.diagnostics import Diagnostic

Coordinates = tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Failure(Diagnostic):
    """A counterexample. A field is None where it does not apply, and the message says the rest."""

    op: str = ""
    workgroup: int | None = None
    warp: int | None = None
    lane: int | None = None
    register: int | None = None
    """As the tensor's layout numbers them: one for each element."""
    expected: Coordinates | None = None
    found: Coordinates | None = None
    """None also where the bytes belong to no element of the access."""

    def to_dict(self) -> dict[str, Any]:
        fields = {name: _as_json(value) for name, value in asdict(self).items()}
        del fields["position"]
        return {"line": self.line, **fields}


@dataclass(frozen=True, slots=True)
class Checked:
    """An access that was proved."""

    line: int
    op: str
    cases: int
    """One for each buffer, ring slot and call frame that it may meet."""


@dataclass(frozen=True, slots=True)
class Unchecked:
    """A use of LDS about which nothing was proved."""

    line: int
    op: str
    reason: str


@dataclass(frozen=True, slots=True)
class Verdict:
    """Every op that touches LDS is in one of the three lists, each in line order."""

    checked: tuple[Checked, ...] = ()
    failures: tuple[Failure, ...] = ()
    unchecked: tuple[Unchecked, ...] = ()

    @property
    def ok(self) -> bool:
        return not self.failures

    @property
    def complete(self) -> bool:
        return not self.unchecked

    def __bool__(self) -> bool:
        return self.ok

    def to_dict(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "complete": self.complete,
            "checked": [asdict(each) for each in self.checked],
            "failures": [each.to_dict() for each in self.failures],
            "unchecked": [asdict(each) for each in self.unchecked],
        }

    @property
    def summary(self) -> str:
        """The verdict and what it leaves out, without the failures' text."""
        cases = _count(sum(each.cases for each in self.checked), "case", "cases")
        parts = [f"{_count(len(self.checked), 'access', 'accesses')} proved in {cases}"]
        if self.failures:
            parts.insert(0, _count(len(self.failures), "failure", "failures"))
        if self.unchecked:
            parts.append(f"{len(self.unchecked)} not checked")
        skipped = [f"  line {each.line}: {each.op}: {each.reason}" for each in self.unchecked]
        return "\n".join([f"{'ok' if self.ok else 'FAILED'}: {', '.join(parts)}", *skipped])

    def __str__(self) -> str:
        return "\n".join([*map(str, self.failures), self.summary])


class Refuted(Exception):
    """Ends a trial that went wrong. The fields are those of `Failure`."""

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
    """Ends a proof that cannot be attempted. The message says why."""


def _count(number: int, one: str, many: str) -> str:
    return f"{number} {one if number == 1 else many}"


def _as_json(value: Any) -> Any:
    return list(value) if isinstance(value, tuple) else value
