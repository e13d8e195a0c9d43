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
from gfxlds.support.structs import replace
from gfxlds.target.releases import series_of

_THREADS = re.compile(r"\.max_flat_workgroup_size: +(\d{1,9})\b")
_COPYING_SECONDS = 2
"""A dump that is no newer than this is taken to have been copied with its metadata, not edited."""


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
    version: str | None = None
    """The version of the Triton that compiled it. Like the options, it outlasts an edit."""
    lds_bytes: int | None = None
    """Triton's own total of LDS, if it is known to be for this TTGIR."""

    @staticmethod
    def of_compiled(kernel: Any) -> EarlierBuild:
        """Return the options and assembly of a kernel that Triton has compiled."""
        as_dict = getattr(getattr(kernel, "metadata", None), "_asdict", dict)
        options = {name: value for name, value in as_dict().items() if name != "target"}
        assembly, ttir = (kernel.asm.get(stage, "") for stage in ("amdgcn", "ttir"))
        version, total = _version_in(options), _lds_bytes_in(options)
        return EarlierBuild(
            options, assembly, is_certain=True, ttir=ttir, version=version, lds_bytes=total
        )

    @staticmethod
    def beside(dump: Path, text: str | None) -> EarlierBuild:
        """Return the options and assembly found in the files next to the TTGIR file `dump`.

        `text` is the TTGIR, used to check that the assembly is current. If it is None, only the
        options and the version are returned.
        """
        description = read_description(dump)
        options = description.get("options")  # a capture nests them; Triton's cache does not
        options = cast(dict[str, Any], options if isinstance(options, dict) else description)
        build = EarlierBuild(options, version=_version_in(description))
        if text is None:
            return build
        assembly = read_beside(dump, ".amdgcn")
        if DIGEST_FIELDS[".ttgir"] in description:
            is_certain = DIGEST_FIELDS[".amdgcn"] in description
            has_total = is_current = is_as_captured(text, ".ttgir", description)
            if is_certain:
                is_current = is_current and is_as_captured(assembly, ".amdgcn", description)
        else:  # Triton writes the TTGIR, then the assembly, and then the metadata
            is_certain = False
            is_current = not assembly or _seconds_newer(dump, ".amdgcn") <= 0
            slack = _COPYING_SECONDS if is_current else 0
            has_total = bool(description) and _seconds_newer(dump, ".json") <= slack
        if has_total:
            build = replace(build, lds_bytes=_lds_bytes_in(description))
        if not (assembly and is_current):
            return replace(build, is_stale=bool(assembly))
        return replace(build, assembly=assembly, is_certain=is_certain)

    def after_edit(self) -> EarlierBuild:
        """Return what still holds once the TTGIR has been changed."""
        return EarlierBuild(self.options, version=self.version)

    def with_options(self, options: Mapping[str, Any] | None) -> EarlierBuild:
        """Return this record with `options` overriding its compiler options.

        If that changes any option, the assembly no longer applies and is dropped.
        """
        merged = {**self.options, **(options or {})}
        return self if merged == self.options else replace(self.after_edit(), options=merged)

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


def _version_in(metadata: Mapping[str, Any]) -> str | None:
    version = metadata.get("triton_version")
    return version if series_of(version) else None


def _lds_bytes_in(metadata: Mapping[str, Any]) -> int | None:
    total = metadata.get("shared")
    return total if type(total) is int and 0 <= total < 1 << 63 else None


def _seconds_newer(dump: Path, suffix: str) -> float:
    """Return how long after the file beside it a dump was last changed."""
    return (dump.stat().st_mtime_ns - dump.with_suffix(suffix).stat().st_mtime_ns) / 1e9
