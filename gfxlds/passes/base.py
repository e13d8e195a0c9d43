"""The base class of the passes, all of which read one analysis of the kernel."""

from __future__ import annotations

from abc import abstractmethod
from io import StringIO

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnregisteredOp
from xdsl.passes import ModulePass
from xdsl.printer import Printer

from gfxlds.analysis.kernel import LdsKernel
from gfxlds.dialects import tt
from gfxlds.dialects.syntax import parse_module
from gfxlds.passes.requirements import analyze_unlowered


class LdsPass(ModulePass):
    """An xDSL pass that works on an `LdsKernel`.

    `apply` analyses the module afresh, while `run_passes` shares one analysis between passes.
    """

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if _has_unregistered_ttgir(op):
            _reparse(op)
        # A module of other dialects' ops has no LDS work, and stays as it is.
        if not op.ops or any(isinstance(child, tt.FuncOp) for child in op.ops):
            self.run(analyze_unlowered(op))

    @abstractmethod
    def run(self, kernel: LdsKernel) -> None: ...


def _has_unregistered_ttgir(module: ModuleOp) -> bool:
    """Return whether xDSL's own parser read TTGIR here, under `--allow-unregistered-dialect`."""
    return any(
        isinstance(op, UnregisteredOp) and op.op_name.data.startswith(("tt.", "ttg.", "amdg."))
        for op in module.walk()
    )


def _reparse(module: ModuleOp) -> None:
    """Replace the contents of `module` by what the TTGIR parser makes of their text."""
    text = StringIO()
    Printer(text, print_generic_format=True, print_debuginfo=True).print_op(module)
    parsed = parse_module(text.getvalue(), "<the module in generic form>")
    module.attributes = parsed.attributes
    module.body.erase_block(0, safe_erase=False)
    parsed.body.move_blocks(module.body)
