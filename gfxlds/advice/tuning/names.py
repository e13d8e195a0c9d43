"""The variable names and source locations by which the tuner's output refers to ops."""

from __future__ import annotations

import re

from xdsl.ir import Operation

from gfxlds.dialects.common import name_of, position_of, source_of
from gfxlds.support.source_files import base_name

_MAX_NAME = 48


def variable_of(op: Operation, fallback: str) -> str:
    """Return an ASCII identifier for an op's result, from the user's variable if possible."""
    variable = source_of(op).variable or op.results[0].name_hint or ""
    name = re.sub(r"[^0-9A-Za-z]+", "_", variable).strip("_")[:_MAX_NAME]
    if not name:
        return f"{fallback}_{position_of(op).line}"
    return f"{fallback}_{name}" if name[0].isdigit() else name


def mention(op: Operation) -> str:
    """Return a phrase such as "tt.dot on line 12"."""
    return f"{name_of(op)} on line {position_of(op).line}"


def place_of(op: Operation) -> str:
    """Return an op's source file and line, in characters that are safe in a Python comment."""
    source = source_of(op)
    if not source.file or not source.line:
        return f"line {position_of(op).line} of the dump"
    return f"{re.sub(r'[^ -~]', '?', base_name(source.file))[:_MAX_NAME]}:{source.line}"
