"""Says what is wrong or slow in a kernel, and changes nothing."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from gfxlds.analysis import offsets
from gfxlds.passes.requirements import admit, require_sound_offsets
from gfxlds.support.diagnostics import emit


@dataclass(frozen=True)
class CheckLds(ModulePass):
    """Emit the findings of `gfxlds report` as diagnostics, after allocation and selection."""

    name = "check-lds"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        from gfxlds.analysis.checks import check_kernel

        kernel = admit(op)
        offsets.lds_bytes_of(op)  # raises unless allocation has run
        require_sound_offsets(kernel)
        for diagnostic in sorted(check_kernel(kernel), key=lambda each: each.line):
            emit(diagnostic)
