"""MLIR's math dialect on Triton's encoded tensors. See `arith` for why xDSL's does not serve."""

from __future__ import annotations

from xdsl.irdl import result_def

from gfxlds.dialects.arith import FloatBinaryOp, FloatUnaryOp, UnaryOp, WithFastMath
from gfxlds.dialects.constraints import FLOATS, same_as
from gfxlds.dialects.definition import PURE, define, dialect, operand, variant
from gfxlds.dialects.traits import Elementwise

_FLOAT_FUNCTIONS = """
    absf ceil floor round roundeven trunc sqrt rsqrt cbrt exp exp2 expm1 log log2 log10 log1p
    sin cos tan sinh cosh tanh asin acos atan erf erfc
"""


@define("math.fma", PURE, Elementwise())
class FmaOp(WithFastMath):
    a = operand(same_as("result"))
    b = operand(same_as("result"))
    c = operand(same_as("result"))
    result = result_def(FLOATS)

    assembly_format = "$a `,` $b `,` $c (`fastmath` `` $fastmath^)? attr-dict `:` type($result)"


for _name in _FLOAT_FUNCTIONS.split():
    variant(FloatUnaryOp, f"math.{_name}", PURE)
for _name in ("powf", "atan2", "copysign"):
    variant(FloatBinaryOp, f"math.{_name}", PURE)
for _name in ("absi", "ctlz", "cttz", "ctpop"):
    variant(UnaryOp, f"math.{_name}", PURE)

MATH = dialect("math")
