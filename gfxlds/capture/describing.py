"""Describes a kernel that Triton was asked to compile, for the NAME.json of its capture."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from importlib import import_module
from math import isfinite
from pathlib import Path
from typing import Any

from gfxlds.analysis.performance.registers import Registers
from gfxlds.capture.saving import KernelInfo
from gfxlds.interop.refusals import position_of_function
from gfxlds.support.captures import digest
from gfxlds.target import target_named

_ALWAYS_SHOWN = ("num_warps", "num_stages", "num_ctas")
_LOCATED_FILE = re.compile(rb'"([^"\n]+\.py)":\d+:\d+')
_ESCAPED_BYTE = re.compile(rb"\\(\\|[0-9A-F]{2})")


def describe(src: Any, backend: Any, options: Any, stages: Mapping[str, str]) -> KernelInfo:
    """Describe a kernel from the arguments of `triton.compile`, and the stages that it reached."""
    function = getattr(src, "fn", None)
    name = Path(src).stem if isinstance(src, str) else src.name
    place, chip = position_of_function(function), backend.target.arch
    constants, changed = _constants(src), _changed_options(backend, options)
    launch = (
        name,
        chip,
        os.path.abspath(src) if isinstance(src, str) else place.file,
        getattr(src, "signature", None),
        getattr(src, "attrs", None),
        {name: _plain(value) for name, value in constants.items() if not _is_layout(value)},
        changed,
    )
    registers = Registers.in_assembly(stages.get(".amdgcn", ""), target_named(chip))
    return KernelInfo(
        name=name,
        target=chip,
        source=f"{place.file}:{place.line}",
        constants={name: _plain(value) for name, value in constants.items()},
        options=changed,
        registers=asdict(registers) if registers else None,
        triton_version=import_module("triton").__version__,
        sources=_source_digests(stages[".ttgir"]),
        launch_key=digest(ascii(launch).encode()),
    )


def _constants(src: Any) -> dict[str, Any]:
    """Return the values that Triton compiled in, by names such as `BLOCK` or `strides[1]`."""
    found: dict[str, Any] = {}
    for (parameter, *members), value in getattr(src, "constants", {}).items():
        name = src.fn.arg_names[parameter] + "".join(f"[{member}]" for member in members)
        found[name] = value.value if type(value).__name__ == "constexpr" else value
    return found


def _changed_options(backend: Any, options: Any) -> dict[str, object]:
    """Return the compiler options that differ from Triton's defaults, and the usual three."""
    defaults = vars(backend.parse_options({}))
    given = vars(backend.parse_options(dict(options or {})))
    return {
        name: value
        for name, value in given.items()
        if isinstance(value, int | str) or name == "llvm_fn_attrs"
        if name in _ALWAYS_SHOWN or value != defaults[name]
    }


def _is_layout(value: Any) -> bool:
    layouts = import_module("triton.experimental.gluon.language._layouts")
    return isinstance(value, layouts.DistributedLayout | layouts.SharedLayout)


def _plain(value: Any) -> object:
    """Return a constant as JSON can hold it."""
    if value is None or type(value) in (bool, int, str):
        return value
    return value if type(value) is float and isfinite(value) else str(value)


def _source_digests(ttgir: str) -> dict[str, str]:
    digests: dict[str, str] = {}
    for escaped in sorted(set(_LOCATED_FILE.findall(ttgir.encode(errors="replace")))):
        file = os.fsdecode(_ESCAPED_BYTE.sub(_unescape, escaped))
        with suppress(OSError):
            digests[file] = digest(Path(file).read_bytes())
    return digests


def _unescape(found: re.Match[bytes]) -> bytes:
    return b"\\" if found[1] == b"\\" else bytes.fromhex(found[1].decode())
