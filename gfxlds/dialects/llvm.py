"""The one op of the LLVM dialect that turns up in TTGIR: `tl.assume`."""

from __future__ import annotations

from xdsl.ir import Dialect
from xdsl.irdl import prop_def

from gfxlds.dialects.definition import Op, define, defined_in, operand
from gfxlds.dialects.kinds import I1
from gfxlds.dialects.properties import INTS, i32_array


@define("llvm.intr.assume", "$condition attr-dict : type($condition)")
class AssumeOp(Op):
    condition = operand(I1)
    op_bundle_sizes = prop_def(INTS, i32_array(()))


LLVM = Dialect("llvm", defined_in(globals(), "llvm"))
