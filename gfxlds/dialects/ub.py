"""MLIR's undefined value."""

from __future__ import annotations

from xdsl.ir import Dialect
from xdsl.irdl import opt_prop_def, result_def

from gfxlds.dialects.attributes import verbatim
from gfxlds.dialects.definition import PURE, Op, define, defined_in
from gfxlds.dialects.kinds import ANY
from gfxlds.dialects.traits import AnyWarpLayout, SharesRegisters


@define("ub.poison", "attr-dict : type($result)", PURE, SharesRegisters(), AnyWarpLayout())
class PoisonOp(Op):
    value = opt_prop_def(ANY, verbatim("#ub.poison"))
    result = result_def(ANY)


UB = Dialect("ub", defined_in(globals(), "ub"))
