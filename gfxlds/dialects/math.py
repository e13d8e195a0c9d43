"""MLIR's math dialect on Triton's encoded tensors."""

from __future__ import annotations

from xdsl.ir import Dialect
from xdsl.irdl import result_def

from gfxlds.dialects.arith import (
    FASTMATH,
    TYPED,
    FloatBinaryOp,
    FloatUnaryOp,
    UnaryOp,
    WithFastMath,
)
from gfxlds.dialects.definition import PURE, define, family, operand
from gfxlds.dialects.kinds import FLOATS, same_as
from gfxlds.dialects.traits import Elementwise

_FLOAT_FUNCTIONS = """
    absf ceil floor round roundeven trunc sqrt rsqrt cbrt exp exp2 expm1 log log2 log10 log1p
    sin cos tan sinh cosh tanh asin acos atan erf erfc
"""


@define("math.fma", f"$a, $b, $c{FASTMATH}{TYPED}", PURE, Elementwise())
class FmaOp(WithFastMath):
    a = operand(same_as("result"))
    b = operand(same_as("result"))
    c = operand(same_as("result"))
    result = result_def(FLOATS)


MATH = Dialect(
    "math",
    [
        FmaOp,
        *family(FloatUnaryOp, "math", _FLOAT_FUNCTIONS, f"$src{FASTMATH}{TYPED}"),
        *family(FloatBinaryOp, "math", "powf atan2 copysign", f"$lhs, $rhs{FASTMATH}{TYPED}"),
        *family(UnaryOp, "math", "absi ctlz cttz ctpop", f"$src{TYPED}"),
    ],
)
