"""A finding about a layout and its use, before it has a place in any file."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from gfxlds.support.diagnostics import Severity


@dataclass(frozen=True, slots=True)
class Finding:
    """An error means that Triton 3.9.0 refuses the use, or compiles it to wrong code."""

    code: str
    message: str
    fix: str | None = None
    severity: Severity = "error"


def first_error(problems: Iterable[Finding]) -> Finding | None:
    return next((problem for problem in problems if problem.severity == "error"), None)
