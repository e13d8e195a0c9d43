"""What Triton raised or printed when it gave up on a kernel, as a diagnostic."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from typing import Any

from gfxlds.support.diagnostics import Diagnostic, Position

_MOST_NOTES, _LONGEST_NOTE = 8, 300
_LOCATED = re.compile(r"(?m)^(?:(\S.*?):(\d+):(\d+): )?error: (.+)$")
_ASSERTED = re.compile(r"(?m)(Assertion .+ failed|LLVM ERROR: .+|UNREACHABLE .+)")
_BOILERPLATE = "Failures have been detected"


def position_of_function(function: Any) -> Position:
    """Of a `triton.jit` function."""
    code = getattr(getattr(function, "fn", None), "__code__", None)
    return Position(code.co_filename, code.co_firstlineno) if code else Position()


def refusal(name: str, position: Position, error: BaseException) -> Diagnostic:
    """Triton wraps the cause once for each call, and the innermost says the most.

    MLIR's passes only print theirs, and raise an exception that says that they failed.
    Where that text was kept, it is the error's `printed`.
    """
    chain, printed = [error], getattr(error, "printed", "")
    while (cause := chain[-1].__cause__) and cause not in chain:
        chain.append(cause)
    cause = chain[-1]
    reason = getattr(cause, "error_message", None) or f"{type(cause).__name__}: {cause}"
    headline, *notes = str(reason).strip().splitlines() or [""]
    if places := list(_places(chain)):
        position, text = places.pop()
        notes = [f"in `{text}`", *(f"called from {each}" for each, _ in reversed(places)), *notes]
    said = (each for each in _LOCATED.finditer(printed) if _BOILERPLATE not in each[4])
    if found := next(said, None):
        headline, notes = found[4], [headline]
        position = Position(found[1], int(found[2]), int(found[3])) if found[1] else position
    elif found := _ASSERTED.search(printed):
        headline, notes = found[1], [headline]
    return Diagnostic(
        "error",
        "kernel-not-compiled",
        f"Triton cannot compile {name}: {headline[: 2 * _LONGEST_NOTE]}",
        position,
        notes=tuple(note[:_LONGEST_NOTE] for note in notes if note.strip())[:_MOST_NOTES],
    )


def _places(chain: list[BaseException]) -> Iterator[tuple[Position, str]]:
    """The place and text of each line that an error names, the outermost first.

    An error has only its function's text, by which Triton's registry gives the file.
    """
    jit = sys.modules.get("triton.runtime.jit")
    functions = list(getattr(jit, "_triton_jit_function_registry", {}).values())
    for error in chain:
        text, node = getattr(error, "src", None), getattr(error, "node", None)
        function = next((each for each in reversed(functions) if each.src == text), None)
        if function and text and (line := getattr(node, "lineno", 0)):
            decorators = "".join(function.raw_src).count("\n") - text.count("\n")
            number = function.starting_line_number + decorators + line - 1
            file = position_of_function(function).file
            yield Position(file, number), text.splitlines()[line - 1].strip()
