"""The base class of the passes, all of which read one analysis of the kernel."""

from __future__ import annotations

from abc import abstractmethod
from typing import cast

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
        if is_valid_ttgir(op):
            self.run(analyze_unlowered(op))

    @abstractmethod
    def run(self, kernel: LdsKernel) -> None: ...


def is_valid_ttgir(module: ModuleOp) -> bool:
    """Return whether a pass has work to do, or raise InputError if `module` is invalid TTGIR.

    A module of other dialects' ops has no LDS work, and stays as it is.
    """
    from gfxlds.dialects.edited import verify_edited

    if isinstance(cast(object, module), ModuleOp) and not _is_triton(module):
        return False
    verify_edited(module)
    return True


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
