"""Reads the metadata file NAME.json that lies beside a dump NAME.ttgir.

Both `gfxlds capture` and Triton's cache write such files.
"""

from __future__ import annotations

import json
from contextlib import suppress
from math import isfinite
from pathlib import Path
from typing import Any, cast

DIGEST_FIELDS = {".ttgir": "sha256", ".ttir": "ttir_sha256", ".amdgcn": "amdgcn_sha256"}
"""For each file suffix, the JSON field in which `gfxlds capture` stores the file's hash."""
_MOST_BYTES = 1 << 26


def digest(content: bytes) -> str:
    import hashlib  # slow, and only captures need it

    return hashlib.sha256(content).hexdigest()


def unwrap_constexpr(value: Any) -> Any:
    """Return the value inside a `tl.constexpr`, and any other value as it is."""
    return value.value if type(value).__name__ == "constexpr" else value


def recorded_constant(value: Any) -> object:
    """Return a kernel's constant in the form that NAME.json holds: as itself, or as its `str`."""
    value = unwrap_constexpr(value)
    if value is None or type(value) in (bool, int, str):
        return value
    return value if type(value) is float and isfinite(value) else str(value)


def compiled_constants(src: Any) -> dict[str, Any]:
    """Return the values that Triton compiled in, by names such as `BLOCK` or `strides[1]`."""
    found: dict[str, Any] = {}
    for (parameter, *members), value in getattr(src, "constants", {}).items():
        name = src.fn.arg_names[parameter] + "".join(f"[{member}]" for member in members)
        found[name] = unwrap_constexpr(value)
    return found


def is_as_captured(text: str, suffix: str, description: dict[str, Any]) -> bool:
    """Return whether a file's text is unchanged since `gfxlds capture` saved it.

    The text is compared with the hash in `description`, the capture's JSON metadata. A byte order
    mark and CRLF line endings, which an editor may add, are ignored.
    """
    plain = text.removeprefix("\ufeff").replace("\r\n", "\n")
    return description.get(DIGEST_FIELDS[suffix]) == digest(plain.encode(errors="backslashreplace"))


def read_description(dump: Path) -> dict[str, Any]:
    """Return the metadata in the `.json` file beside a TTGIR dump, or {} if there is none."""
    with suppress(ValueError, RecursionError):
        found = json.loads(read_beside(dump, ".json"))
        if isinstance(found, dict):
            return cast(dict[str, Any], found)
    return {}


def read_beside(dump: Path, suffix: str) -> str:
    """Return the text of the file with a dump's name and this suffix, or "" if there is none."""
    with suppress(OSError, ValueError):
        file = dump.with_suffix(suffix)
        if dump.is_file() and file.is_file() and file.stat().st_size <= _MOST_BYTES:
            return file.read_text(encoding="utf-8-sig", errors="replace")
    return ""
