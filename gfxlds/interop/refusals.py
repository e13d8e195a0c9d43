"""Turns what Triton raised or printed, when it refused a kernel, into a diagnostic."""

from __future__ import annotations

import gc
import re
import sys
from collections.abc import Iterator
from typing import Any

from gfxlds.interop.worker import with_causes
from gfxlds.support.diagnostics import Diagnostic, Position
from gfxlds.target import Target

_MOST_NOTES, _LONGEST_NOTE = 8, 300
_MLIR_ERROR = re.compile(r"(?m)^(?:(\S.*?):(\d+):(\d+): )?error: (.+)$")
_ABORT = re.compile(r"(?m)(Assertion .+ failed|LLVM ERROR: .+|UNREACHABLE .+)")
_ABOUT_THE_CHIP = re.compile(r"invalid layout|per warp|gfx[0-9]|mfma|wmma", re.IGNORECASE)
_BOILERPLATE = "Failures have been detected"


def position_of_function(function: Any) -> Position:
    """Return where a `triton.jit` or Gluon function is defined."""
    code = getattr(getattr(function, "fn", None), "__code__", None)
    return Position(code.co_filename, code.co_firstlineno) if code else Position()


def refusal(
    name: str, position: Position, chip: Target, error: BaseException, stderr: str = ""
) -> Diagnostic:
    """Return the diagnostic for a kernel that Triton did not compile.

    `position` is used where the error names no line. MLIR's passes only print their errors, and
    then raise an exception that says that they failed, so `stderr` often holds the real cause.
    """
    headline, *notes = _raised_lines(error)
    if places := list(_places(error)):
        position, text = places.pop()
        callers = [f"called from {caller}" for caller, _ in reversed(places)]
        notes = [f"in `{text}`", *callers, *notes]
    printed_cause, printed_position = _printed_cause(stderr)
    if printed_cause:
        headline, notes = printed_cause, [headline]
    fix = None
    if _ABOUT_THE_CHIP.search(headline):
        fix = (
            f"it was compiled for {chip.arch}, whose warps have {chip.lanes} lanes; if it is "
            "written for another chip, name that with --target, or with target= in Python"
        )
    return Diagnostic(
        "error",
        "kernel-not-compiled",
        f"Triton cannot compile {name}: {headline[: 2 * _LONGEST_NOTE]}",
        printed_position or position,
        fix,
        notes=tuple(note[:_LONGEST_NOTE] for note in notes if note.strip())[:_MOST_NOTES],
    )


def reason_of(error: BaseException, stderr: str) -> str:
    """Return in one line why Triton did not compile a kernel."""
    printed_cause, _ = _printed_cause(stderr)
    return (printed_cause or _raised_lines(error)[0])[:_LONGEST_NOTE]


def _printed_cause(stderr: str) -> tuple[str | None, Position | None]:
    for error in _MLIR_ERROR.finditer(stderr):
        file, line, column, message = error.groups()
        if _BOILERPLATE not in message:
            return message, Position(file, int(line), int(column)) if file else None
    abort = _ABORT.search(stderr)
    return abort[1] if abort else None, None


def _raised_lines(error: BaseException) -> list[str]:
    """Return the message lines of the innermost cause of a compilation error.

    Triton wraps the original error in a new one for each level of nested `triton.jit` calls.
    """
    cause = with_causes(error)[-1]
    reason = getattr(cause, "error_message", None) or f"{type(cause).__name__}: {cause}"
    return str(reason).strip().splitlines() or [""]


def _places(outermost: BaseException) -> Iterator[tuple[Position, str]]:
    """Yield the position and text of each source line that an error names, outermost first.

    Triton's errors carry a function's source text but not its file, so the file is found by looking
    that text up among all `triton.jit` functions.
    """
    by_text = {function.src: function for function in _jit_functions()}
    for error in with_causes(outermost):
        text = getattr(error, "src", "")
        line = getattr(getattr(error, "node", None), "lineno", 0)
        if line and (function := by_text.get(text)):
            decorator_lines = "".join(function.raw_src).count("\n") - text.count("\n")
            number = function.starting_line_number + decorator_lines + line - 1
            file = position_of_function(function).file
            yield Position(file, number), text.splitlines()[line - 1].strip()


def _jit_functions() -> list[Any]:
    jit: Any = sys.modules.get("triton.runtime.jit")
    if jit is None:
        return []
    if hasattr(jit, "_triton_jit_function_registry"):  # since Triton 3.7
        return list(jit._triton_jit_function_registry.values())
    # isinstance would wake lazy modules.
    return [found for found in gc.get_objects() if issubclass(type(found), jit.JITFunction)]
