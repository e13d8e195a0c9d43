"""What the passes have in common: each reads the one analysis of the kernel."""

from __future__ import annotations

from abc import abstractmethod

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from gfxlds.analysis.kernel import LdsKernel
from gfxlds.passes.requirements import admit


class LdsPass(ModulePass):
    """Applied alone, it analyses the module afresh. `run_passes` hands one analysis along."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        self.run(admit(op))

    @abstractmethod
    def run(self, kernel: LdsKernel) -> None: ...
