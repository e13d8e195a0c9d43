"""Reads the captured program's stack: where a launch is, and whether its errors are caught."""

from __future__ import annotations

import ast
import linecache
import traceback
from collections.abc import Iterator
from functools import lru_cache
from types import FrameType

from gfxlds.support.diagnostics import Diagnostic, Position
from gfxlds.support.structs import replace

_OURS = ("triton", "gfxlds")


def with_launch_site(diagnostic: Diagnostic) -> Diagnostic:
    """Return the diagnostic with a note of the program's line that launched the kernel."""
    if not (place := calling_line()):
        return diagnostic
    return replace(
        diagnostic, notes=(*diagnostic.notes, f"launched from {place.file}:{place.line}")
    )


def calling_line() -> Position | None:
    """Return the innermost line of the program that is running, outside Triton and torch."""
    for frame, line in _frames():
        module = frame.f_globals.get("__name__")  # Inductor's generated launchers have none
        if module and module.partition(".")[0] != "torch":
            return Position(frame.f_code.co_filename, line)
    return None


def is_awaited(error: BaseException) -> bool:
    """Return whether a `try` or `with` on the program's call stack may catch `error`.

    A program may do so on purpose, for example to retry with a smaller block size.
    """
    names = {kind.__name__ for kind in type(error).__mro__}
    return any(
        line in lines and caught & names
        for frame, line in _frames()
        for lines, caught in _guards(frame.f_code.co_filename)
    )


def _frames() -> Iterator[tuple[FrameType, int]]:
    """Yield the program's own frames and their lines, the innermost first."""
    for frame, line in traceback.walk_stack(None):
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in _OURS:
            yield frame, line


@lru_cache(maxsize=256)
def _guards(file: str) -> list[tuple[range, set[str]]]:
    """Return the lines of each `try` or `with` body in a file, and the names it may catch.

    The names are all the identifiers in its `except` types or its `with` items, as in
    `pytest.raises(OutOfResources)`.
    """
    try:
        tree = ast.parse("".join(linecache.getlines(file)))
    except (SyntaxError, ValueError):
        return []
    guards: list[tuple[range, set[str]]] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Try):
            kinds = [
                clause.type or ast.Name("Exception") for clause in node.handlers if _handles(clause)
            ]
        elif isinstance(node, ast.With):
            kinds = [clause.context_expr for clause in node.items]
        else:
            continue
        parts = (part for kind in kinds for part in ast.walk(kind))
        names = {getattr(part, "id", "") or getattr(part, "attr", "") for part in parts}
        guards.append((range(node.body[0].lineno, (node.body[-1].end_lineno or 0) + 1), names))
    return guards


def _handles(handler: ast.ExceptHandler) -> bool:
    """Return whether an `except` clause handles its error, and does not just raise it again."""
    last = handler.body[-1]
    return not (isinstance(last, ast.Raise) and last.exc is None)
