"""Finds the Python files that the locations in a dump name."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path, PureWindowsPath


def base_name(file: str) -> str:
    """Return the last part of a path, which may be a Windows or a POSIX one."""
    return PureWindowsPath(file).name or file


def find_python(file: str, dump: str, most_bytes: int) -> Path | None:
    """Return a source file, sought where the dump says and then beside the dump, or None.

    A dump may name any file at all, so only a `.py` file of modest size counts.
    """
    for path in (Path(file), Path(dump).parent / base_name(file)):
        with suppress(OSError, ValueError):
            if path.suffix == ".py" and path.is_file() and path.stat().st_size <= most_bytes:
                return path
    return None
