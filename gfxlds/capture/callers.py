"""What the program's own frames say about a launch."""

from __future__ import annotations

import ast
import linecache
import traceback
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from types import FrameType

from gfxlds.support.diagnostics import Diagnostic

_OURS = ("triton", "gfxlds")


def with_launch_site(found: Diagnostic) -> Diagnostic:
    """Return the diagnostic with a note of the program's line that launched the kernel."""
    for frame, line in _frames():
        note = f"launched from {frame.f_code.co_filename}:{line}"
        return replace(found, notes=(*found.notes, note))
    return found


def is_awaited(error: BaseException) -> bool:
    """Whether the program stands ready to catch it, as to try a smaller block."""
    names = {kind.__name__ for kind in type(error).__mro__}
    return any(
        line in lines and caught & names
        for frame, line in _frames()
        for lines, caught in _guards(frame.f_code.co_filename)
    )


def _frames() -> Iterator[tuple[FrameType, int]]:
    for frame, line in traceback.walk_stack(None):
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in _OURS:
            yield frame, line


@lru_cache(maxsize=256)
def _guards(file: str) -> list[tuple[range, set[str]]]:
    """The lines under each `try` and `with`, and the names that may be those of what it catches."""
    try:
        tree = ast.parse("".join(linecache.getlines(file)))
    except (SyntaxError, ValueError):
        return []
    found: list[tuple[range, set[str]]] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Try):
            kinds = [each.type or ast.Name("Exception") for each in node.handlers if _stops(each)]
        elif isinstance(node, ast.With):
            kinds = [each.context_expr for each in node.items]
        else:
            continue
        parts = (part for kind in kinds for part in ast.walk(kind))
        names = {getattr(part, "id", "") or getattr(part, "attr", "") for part in parts}
        found.append((range(node.body[0].lineno, (node.body[-1].end_lineno or 0) + 1), names))
    return found


def _stops(handler: ast.ExceptHandler) -> bool:
    return not (isinstance(last := handler.body[-1], ast.Raise) and last.exc is None)
