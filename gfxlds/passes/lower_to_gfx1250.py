"""Rewrites LDS work as pseudo-ISA."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from gfxlds.passes.requirements import admit, require_sound_offsets


@dataclass(frozen=True)
class LowerToGfx1250(ModulePass):
    """Replace LDS ops and memdescs by gfx1250 instructions and address arithmetic."""

    name = "lower-to-gfx1250"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        from gfxlds.passes.lowering import lower_module

        require_sound_offsets(admit(op))
        lower_module(op)
