"""The `tune-lds` pass. It is not in `gfxlds.passes`, since the tuner imports those passes."""

from __future__ import annotations

from dataclasses import asdict, dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from gfxlds.api.tuning import tune
from gfxlds.dialects.common import position_of
from gfxlds.passes.base import is_valid_ttgir
from gfxlds.support.diagnostics import Diagnostic, emit


@dataclass(frozen=True)
class TuneLds(ModulePass):
    """Rewrite the kernel with the layouts and wait counts that `gfxlds tune` finds.

    The options are those of `gfxlds.tune`, but Triton compiles nothing unless `build` is set.
    """

    name = "tune-lds"

    fewest_cycles: bool = False
    max_lds: int | None = None
    keep_occupancy: bool = False
    streaming: bool = False
    only: tuple[str, ...] = ()
    keep_arguments: bool = False
    keep_waits: bool = False
    build: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        from gfxlds.advice.tuning.in_place import adopt_layouts, undecided_copy

        if not is_valid_ttgir(op):
            return
        tuning = tune(undecided_copy(op), **asdict(self))
        adopt_layouts(op, tuning.after.module)
        for sentence in tuning.unmet:
            emit(Diagnostic("error", "limit-unmet", sentence, position_of(op)))
