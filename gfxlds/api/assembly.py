"""The registers and options of a kernel that Triton has built already."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from xdsl.dialects.builtin import ModuleOp

from gfxlds.analysis.calls import function_name
from gfxlds.analysis.registers import Registers
from gfxlds.dialects import tt
from gfxlds.dialects.common import position_of, target_of

_MOST_BYTES = 1 << 26


def known_registers(source: object, module: ModuleOp) -> Registers | None:
    """From a compiled kernel, or from the `.amdgcn` beside a dump in Triton's cache."""
    if getattr(source, "overrides", None):  # no longer the kernel that was built
        return None
    stages = getattr(source, "asm", None)
    text = stages.get("amdgcn") if isinstance(stages, Mapping) else None
    if not isinstance(text, str):
        text = "" if isinstance(source, ModuleOp) else _beside(module, ".amdgcn")
    kernels = (function_name(op) for op in module.ops if isinstance(op, tt.FuncOp))
    is_its_own = target_of(module).name in text and any(
        f".amdhsa_kernel {name}\n" in text for name in kernels
    )
    return Registers.in_assembly(text) if is_its_own else None


def known_options(source: object, module: ModuleOp) -> Mapping[str, Any]:
    """A compiled kernel's metadata, or the `.json` beside a dump in Triton's cache."""
    if as_dict := getattr(getattr(source, "metadata", None), "_asdict", None):
        return as_dict()
    with suppress(ValueError, RecursionError):
        if isinstance(found := json.loads(_beside(module, ".json")), dict):
            options = found.get("options")  # as `gfxlds capture` writes them
            return cast(dict[str, Any], options if isinstance(options, dict) else found)
    return {}


def _beside(module: ModuleOp, suffix: str) -> str:
    with suppress(OSError, ValueError):
        path = (dump := Path(position_of(module).file)).with_suffix(suffix)
        if dump.is_file() and path.is_file() and path.stat().st_size <= _MOST_BYTES:
            return path.read_text(encoding="utf-8", errors="replace")
    return ""
