"""Finds the assembly that Triton already compiled for a kernel, and the options it used."""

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
    """The options and assembly of an earlier compilation of a kernel by Triton, where known."""

    options: Mapping[str, Any] = field(default_factory=dict[str, Any])
    """The options that Triton compiled with. They also apply to edited versions of the TTGIR."""
    assembly: str = ""
    """The AMDGCN assembly that Triton produced.

    It is empty if none was found, or if it was compiled from different TTGIR.
    """
    is_certain: bool = False
    """Whether the assembly is known for certain to have been compiled from this TTGIR.

    It is False if the only evidence is the files' modification times.
    """
    is_stale: bool = False
    """Whether an assembly file lies next to the TTGIR file, but no longer corresponds to it."""
    ttir: str = field(default="", repr=False)
    """The TTIR of a kernel that was compiled in memory. A file's is read only when needed."""

    @staticmethod
    def of_compiled(kernel: Any) -> EarlierBuild:
        """Return the options and assembly of a kernel that Triton has compiled."""
        as_dict = getattr(getattr(kernel, "metadata", None), "_asdict", dict)
        options = {name: value for name, value in as_dict().items() if name != "target"}
        assembly, ttir = (kernel.asm.get(stage, "") for stage in ("amdgcn", "ttir"))
        return EarlierBuild(options, assembly, is_certain=True, ttir=ttir)

    @staticmethod
    def beside(dump: Path, text: str | None) -> EarlierBuild:
        """Return the options and assembly found in the files next to the TTGIR file `dump`.

        `text` is the TTGIR, used to check that the assembly is current. If it is None, only the
        options are returned.
        """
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
        """Return this record with `options` overriding its compiler options.

        If that changes any option, the assembly no longer applies and is dropped.
        """
        merged = {**self.options, **(options or {})}
        return self if merged == self.options else EarlierBuild(merged)

    def registers(self, module: ModuleOp, warps: int) -> Registers | None:
        """Return the register usage that the assembly states, or None if it does not fit `module`.

        It does not fit if it is for another chip, kernel name or workgroup size.
        """
        target = target_of(module)
        names = (function_name(op) for op in module.ops if isinstance(op, tt.FuncOp))
        has_kernel = any(f".amdhsa_kernel {name}\n" in self.assembly for name in names)
        if not has_kernel or target.name not in self.assembly:
            return None
        if any(int(threads) != warps * target.lanes for threads in _THREADS.findall(self.assembly)):
            return None
        return Registers.in_assembly(self.assembly, target)
