"""MLIR's `expected-error` comments, which `--verify-diagnostics` checks diagnostics against."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from gfxlds.support.diagnostics import Diagnostic, InputError, Position

_COMMENT = re.compile(
    r"expected-(error|warning|remark|note)(-re)? *(?:@([+-][0-9]{1,9}|above|below|unknown))? *"
    r"\{\{(.*)\}\}"
)
_EMBEDDED_PATTERN = re.compile(r"\{\{(.*?)\}\}")


@dataclass(frozen=True, slots=True)
class Expectation:
    """One `expected-...` comment."""

    severity: str
    text: str
    pattern: re.Pattern[str]
    line: int | None
    written_at: Position

    def is_met_by(self, diagnostic: Diagnostic) -> bool:
        """Return whether `diagnostic` matches.

        Its code, notes and fix count as part of its message.
        """
        if self.line not in (None, diagnostic.line):
            return False
        if self.severity == "note":
            return any(map(self.pattern.search, (*diagnostic.notes, diagnostic.fix or "")))
        message = str(diagnostic).removeprefix(f"{diagnostic.position}: {self.severity}: ")
        return self.severity == diagnostic.severity and bool(self.pattern.search(message))


def mismatches(
    text: str, filename: str, diagnostics: Sequence[Diagnostic], *, all_remarks: bool
) -> list[Diagnostic]:
    """Return an error for each expected diagnostic that is missing, and for each unexpected one.

    Remarks need no comment, unless the text expects some or `all_remarks` is set.
    """
    expectations = _read_expectations(text, filename)
    errors: list[Diagnostic] = []
    unclaimed = list(diagnostics)
    for expected in expectations:
        candidates = diagnostics if expected.severity == "note" else unclaimed
        if (match := next(filter(expected.is_met_by, candidates), None)) is None:
            message = f'expected {expected.severity} "{expected.text}" was not produced'
            errors.append(Diagnostic("error", "missing-diagnostic", message, expected.written_at))
        elif expected.severity != "note":
            unclaimed.remove(match)
    all_remarks |= any(expected.severity == "remark" for expected in expectations)
    for extra in unclaimed:
        if extra.severity != "remark" or all_remarks:
            message = f"unexpected {extra.severity}: {extra.message}"
            errors.append(Diagnostic("error", extra.code, message, extra.position))
    return errors


def _read_expectations(text: str, filename: str) -> list[Expectation]:
    comments = {
        number: comment
        for number, line in enumerate(text.splitlines(), 1)
        if "expected-" in line and (comment := _COMMENT.search(line))
    }
    expectations: list[Expectation] = []
    for number, comment in comments.items():
        severity, is_pattern, where, message = comment.groups()
        line = None if where == "unknown" else number
        if line is not None and where in ("above", "below"):
            while line in comments:
                line += 1 if where == "below" else -1
        elif line is not None:
            line += int(where or 0)
        position = Position(filename, number, comment.start() + 1)
        pattern = _compile(message, position) if is_pattern else re.compile(re.escape(message))
        expectations.append(Expectation(severity, message, pattern, line, position))
    return expectations


def _compile(message: str, position: Position) -> re.Pattern[str]:
    """Compile an expected message, plain text with regular expressions in double braces."""
    parts = _EMBEDDED_PATTERN.split(message)
    try:
        return re.compile("".join(f"({p})" if i % 2 else re.escape(p) for i, p in enumerate(parts)))
    except re.error as error:
        invalid = f"the regular expression is invalid: {error.msg}"
        raise InputError(Diagnostic("error", "syntax", invalid, position)) from None
