"""Finds the Python files that the locations in a dump name."""

from __future__ import annotations

import ast
from contextlib import suppress
from functools import lru_cache
from pathlib import Path, PureWindowsPath

_MOST_BYTES = 1 << 20


def base_name(file: str) -> str:
    """Return the last part of a path, which may be a Windows or a POSIX one."""
    return PureWindowsPath(file).name or file


def find_python(file: str, dump: str, most_bytes: int) -> Path | None:
    """Return the path of a Python file that a TTGIR location names, or None if not found.

    The path `file` is tried first, and then the same file name in the folder of `dump`. A location
    may name any file at all, so only a `.py` file of at most `most_bytes` is accepted.
    """
    for path in (Path(file), Path(dump).parent / base_name(file)):
        with suppress(OSError, ValueError):
            if path.suffix == ".py" and path.is_file() and path.stat().st_size <= most_bytes:
                return path
    return None


@lru_cache(maxsize=64)
def is_gluon_function(file: str, line: int, dump: str) -> bool:
    """Return whether the function defined at a line of a Python file has Gluon's `jit`."""
    with suppress(OSError, ValueError, SyntaxError, RecursionError, MemoryError):
        if path := find_python(file, dump, _MOST_BYTES):
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.FunctionDef) and node.lineno == line:
                    return any("gluon" in ast.unparse(wrapper) for wrapper in node.decorator_list)
    return False
