"""Finds the build that Triton has already made of a kernel, and the options that it had."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

from xdsl.dialects.builtin import ModuleOp

from gfxlds.analysis.ir.call_graph import function_name
from gfxlds.analysis.performance.registers import Registers
from gfxlds.dialects import tt
from gfxlds.dialects.common import target_of
from gfxlds.support.captures import DIGEST_FIELDS, is_as_captured, read_beside, read_description

_THREADS = re.compile(r"\.max_flat_workgroup_size: +(\d{1,9})\b")


@dataclass(frozen=True)
class EarlierBuild:
    """What is known of Triton's build of a kernel."""

    options: Mapping[str, Any] = field(default_factory=dict[str, Any])
    """Triton's compiler options, which still hold once the TTGIR is edited."""
    assembly: str = ""
    """Empty if there is no build, or if it was made from other TTGIR."""
    is_certain: bool = False
    """Whether more than the files' times shows that the assembly was made from this TTGIR."""
    is_stale: bool = False
    """Whether a build lies beside the dump, but one of the two has changed since."""

    @staticmethod
    def of_compiled(kernel: Any) -> EarlierBuild:
        """Return the build that `triton.compile` or a launch returned."""
        as_dict = getattr(getattr(kernel, "metadata", None), "_asdict", dict)
        options = {name: value for name, value in as_dict().items() if name != "target"}
        return EarlierBuild(options, kernel.asm.get("amdgcn", ""), is_certain=True)

    @staticmethod
    def beside(dump: Path, text: str | None) -> EarlierBuild:
        """Return the build beside a dump. With no `text` to check it against, only its options."""
        description, assembly = read_description(dump), read_beside(dump, ".amdgcn")
        options = description.get("options")  # a capture nests them; Triton's cache does not
        options = cast(dict[str, Any], options if isinstance(options, dict) else description)
        if text is None or not assembly:
            return EarlierBuild(options)
        is_captured = DIGEST_FIELDS[".ttgir"] in description
        is_certain = is_captured and DIGEST_FIELDS[".amdgcn"] in description
        if is_captured:
            is_current = is_as_captured(text, ".ttgir", description)
            if is_certain:
                is_current = is_current and is_as_captured(assembly, ".amdgcn", description)
        else:  # Triton writes the assembly after the TTGIR
            is_current = dump.stat().st_mtime_ns <= dump.with_suffix(".amdgcn").stat().st_mtime_ns
        if not is_current:
            return EarlierBuild(options, is_stale=True)
        return EarlierBuild(options, assembly, is_certain)

    def with_options(self, options: Mapping[str, Any] | None) -> EarlierBuild:
        """Return this build if it had these options, and otherwise only the merged options."""
        merged = {**self.options, **(options or {})}
        return self if merged == self.options else EarlierBuild(merged)

    def registers(self, module: ModuleOp, warps: int) -> Registers | None:
        """Return the assembly's registers, unless it is for another chip, kernel or workgroup."""
        target = target_of(module)
        names = (function_name(op) for op in module.ops if isinstance(op, tt.FuncOp))
        has_kernel = any(f".amdhsa_kernel {name}\n" in self.assembly for name in names)
        if not has_kernel or target.name not in self.assembly:
            return None
        if any(int(threads) != warps * target.lanes for threads in _THREADS.findall(self.assembly)):
            return None
        return Registers.in_assembly(self.assembly, target)
