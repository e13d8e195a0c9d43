"""What is known, beyond its dump, of the launch for which a kernel was compiled."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

from gfxlds.support.captures import is_as_captured, read_beside, read_description


@dataclass(frozen=True)
class Launch:
    constants: Mapping[str, object] = field(default_factory=dict[str, object])
    """The constexprs' values. Anything but a number, a string or None is given as its `str`."""
    digests: Mapping[str, object] = field(default_factory=dict[str, object])
    """The SHA-256 that each Python file had, by the name that the dump gives the file."""
    passed: frozenset[str] | None = None
    """The parameters that were passed, if it is known that all others took their defaults."""
    has_overrides: bool = False
    """Whether some of the dump's layouts were replaced after it was compiled."""


def launch_of(source: object, dump: str) -> Launch:
    """Ask a `Dump` or a compiled kernel, or else read the JSON that capture saved."""
    if getattr(source, "overrides", None):
        return Launch(has_overrides=True)
    if (arguments := getattr(source, "arguments", None)) is not None:
        return _launch_with(arguments)
    compiled: Any = getattr(source, "src", None)
    if hasattr(compiled, "fn"):
        names = compiled.fn.arg_names
        whole = {path[0]: value for path, value in compiled.constants.items() if len(path) == 1}
        return Launch({names[index]: _recorded(value) for index, value in whole.items()})
    return _captured(Path(dump))


def _launch_with(arguments: Mapping[str, str]) -> Launch:
    """Return the launch that the texts of `--arg` describe. Only literals are understood."""
    constants: dict[str, object] = {}
    for name, text in arguments.items():
        with suppress(ValueError, SyntaxError):
            constants[name] = _recorded(ast.literal_eval(text))
    return Launch(constants, passed=frozenset(arguments))


def _captured(dump: Path) -> Launch:
    """Return the launch that capture recorded, if its JSON was written for this very dump."""
    description = read_description(dump)
    if not is_as_captured(read_beside(dump, dump.suffix), ".ttgir", description):
        return Launch()
    return Launch(_as_dict(description.get("constants")), _as_dict(description.get("sources")))


def _as_dict(value: object) -> dict[str, object]:
    return cast(dict[str, object], value) if isinstance(value, dict) else {}


def _recorded(value: Any) -> object:
    if type(value).__name__ == "constexpr":
        value = value.value
    return value if value is None or type(value) in (bool, int, float, str) else str(value)
