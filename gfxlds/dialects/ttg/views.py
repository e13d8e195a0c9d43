"""Views: new memdescs for the same LDS bytes."""

from __future__ import annotations

from xdsl.irdl import prop_def, result_def

from gfxlds.dialects.definition import PURE, Op, define, operand
from gfxlds.dialects.kinds import I32, MEMDESC
from gfxlds.dialects.properties import INTS
from gfxlds.dialects.tt.shapes import CONVERSION


class ViewOp(Op):
    src = operand(MEMDESC)
    result = result_def(MEMDESC)


@define("ttg.memdesc_index", "$src[$index] attr-dict : type($src) -> type($result)", PURE)
class MemDescIndexOp(ViewOp):
    """One slot of a ring buffer."""

    src = operand(MEMDESC)
    index = operand(I32)


@define("ttg.memdesc_subslice", "$src[$offsets] attr-dict : type($src) -> type($result)", PURE)
class MemDescSubsliceOp(ViewOp):
    offsets = prop_def(INTS)


@define("ttg.memdesc_trans", CONVERSION, PURE)
class MemDescTransOp(ViewOp):
    order = prop_def(INTS)


@define("ttg.memdesc_reshape", CONVERSION, PURE)
class MemDescReshapeOp(ViewOp):
    pass


@define("ttg.memdesc_reinterpret", CONVERSION, PURE)
class MemDescReinterpretOp(ViewOp):
    pass
