"""Converts records into the dicts and lists of JSON."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from math import isfinite
from typing import Any

from msgspec import Struct, structs

from gfxlds.support.diagnostics import Diagnostic

NOT_IN_JSON = {"json": False}
"""The metadata that marks a dataclass field as being for Python callers only."""


def plain(value: Any) -> Any:
    """Return a record, or a collection of records, as JSON data."""
    if isinstance(value, float) and not isfinite(value):  # JSON has no infinity
        return None
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, tuple | list):
        return [plain(item) for item in value]
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, Struct):
        return plain(structs.asdict(value))
    assert is_dataclass(value)
    shown = (field.name for field in fields(value) if field.metadata.get("json", True))
    data = {name: plain(getattr(value, name)) for name in shown}
    if isinstance(value, Diagnostic):  # its file is that of the record around it
        del data["position"]
        place = {"line": value.position.line, "column": value.position.column}
        source = {
            f"source_{part}": getattr(value.source, part) if value.source else None
            for part in ("file", "line", "column")
        }
        return {"severity": value.severity, "code": value.code} | place | source | data
    return data
