"""Finds the Python files that the locations in a dump name."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path, PureWindowsPath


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
