"""Quotes the line of the user's kernel that a finding is about."""

from __future__ import annotations

import ast
import tokenize
from functools import lru_cache
from pathlib import Path

from gfxlds.report.terminal.page import Page, Span
from gfxlds.report.terminal.wording import QUIET
from gfxlds.support.source_files import find_python

_MAX_FILE_BYTES = 4 << 20
_KERNEL_PACKAGES = {"triton", "gluon"}


def add_source_line(
    page: Page, dump: str, file: str | None, line: int | None, name: str | None, indent: int
) -> None:
    """Add a line of Python source to a page, if the file is found and the line is in a kernel.

    `dump` is the path of the TTGIR file that refers to the line. `name` is a variable that the line
    must contain: if it does not, the source has probably been edited, and nothing is added.
    """
    path = find_python(file, dump, _MAX_FILE_BYTES) if file else None
    if not path or not line:
        return
    stat = path.stat()
    text = _kernel_lines(path.absolute(), stat.st_mtime_ns, stat.st_size).get(line)
    # A line that lacks the variable has probably been edited since the dump was made.
    if text and (name or "") in text:
        margin = f"{line} | "
        room = page.width - indent - len(margin)
        shown = text if len(text) <= room else f"{text[: room - 3]}..."
        page.verbatim(Span(margin, QUIET), shown, indent=indent)


@lru_cache(maxsize=16)
def _kernel_lines(path: Path, *version: int) -> dict[int, str]:
    """Return the lines of a file's Triton and Gluon functions, keyed by line number.

    Other lines are never quoted: a TTGIR location can point at any line of any file, such as a
    password, and people share reports. `version` is the file's modification time and size, and
    serves only as part of the cache key.
    """
    try:
        with tokenize.open(path) as source:
            lines = source.readlines()
        tree = ast.parse("".join(lines))
    except (OSError, SyntaxError, ValueError, RecursionError, MemoryError):
        return {}
    origins = _imported_names(tree)
    return {
        number: lines[number - 1].strip()
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef)
        and any(_is_jit(decorator, origins) for decorator in node.decorator_list)
        for number in range(node.lineno, (node.end_lineno or node.lineno) + 1)
    }


def _imported_names(tree: ast.Module) -> dict[str, str]:
    """Return the dotted path that each imported name stands for."""
    origins: dict[str, str] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            origins |= {alias.asname: alias.name for alias in node.names if alias.asname}
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                origins[alias.asname or alias.name] = f"{node.module}.{alias.name}"
    return origins


def _is_jit(decorator: ast.expr, origins: dict[str, str]) -> bool:
    """Return whether a decorator is `triton.jit` or `gluon.jit`, under whatever name."""
    function = decorator.func if isinstance(decorator, ast.Call) else decorator
    first, *rest = ast.unparse(function).split(".")
    path = [*origins.get(first, first).split("."), *rest]
    return path[-1] == "jit" and not _KERNEL_PACKAGES.isdisjoint(path)
