"""MLIR's math dialect: xDSL's ops, and `erfc`, which it lacks."""

from __future__ import annotations

from xdsl.dialects import math
from xdsl.irdl import result_def

from gfxlds.dialects.arith import WithFastMath
from gfxlds.dialects.constraints import FLOATS, same_as
from gfxlds.dialects.definition import PURE, adopt, define, dialect
from gfxlds.dialects.definition import operand as operand_def


@define("math.erfc", PURE)
class ErfcOp(WithFastMath):
    operand = operand_def(same_as("result"))
    result = result_def(FLOATS)

    assembly_format = math.FloatingPointLikeUnaryMathOperation.assembly_format


# Triton does not emit these, and the runtime cannot compute them.
adopt(math.Math, without=[math.AcoshOp, math.AsinhOp, math.AtanhOp, math.FPowIOp, math.IPowIOp])

MATH = dialect("math")
