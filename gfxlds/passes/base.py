"""The base class of the passes, all of which read one analysis of the kernel."""

from __future__ import annotations

from abc import abstractmethod

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnregisteredOp
from xdsl.passes import ModulePass

from gfxlds.analysis.kernel import LdsKernel
from gfxlds.dialects import tt
from gfxlds.dialects.common import error_at
from gfxlds.passes.requirements import analyze_unlowered


class LdsPass(ModulePass):
    """An xDSL pass that works on an `LdsKernel`.

    `apply` analyses the module afresh, while `run_passes` shares one analysis between passes.
    """

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if _is_triton(op):  # A module of other dialects' ops has no LDS work, and stays as it is.
            self.run(analyze_unlowered(op))

    @abstractmethod
    def run(self, kernel: LdsKernel) -> None: ...


def _is_triton(module: ModuleOp) -> bool:
    """Return whether `module` is TTGIR.

    Raise an error if it holds Triton ops that were parsed as unregistered ops, by a parser other
    than gfxlds's.
    """
    if all(isinstance(op, tt.FuncOp) for op in module.ops):
        return True
    for op in module.walk():
        if isinstance(op, UnregisteredOp) and op.op_name.data.startswith(("tt.", "ttg.", "amdg.")):
            message = f"{op.op_name.data} was parsed as an unregistered op"
            raise error_at(op, message, "wrong-file", "read the module with gfxlds.parse")
    return any(isinstance(op, tt.FuncOp) for op in module.ops)
