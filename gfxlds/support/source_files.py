"""The kernel's Python files, which the locations in a dump name."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path, PureWindowsPath


def base_name(file: str) -> str:
    """The dump may come from either kind of system."""
    return PureWindowsPath(file).name or file


def find_python(file: str, dump: str, most_bytes: int) -> Path | None:
    """Where the dump says, else beside it.

    A dump may name any file at all, so only a `.py` file of modest size counts.
    """
    for path in (Path(file), Path(dump).parent / base_name(file)):
        with suppress(OSError, ValueError):
            if path.suffix == ".py" and path.is_file() and path.stat().st_size <= most_bytes:
                return path
    return None
