# ruff: noqa
from gfxlds.dialects.intrinsics import PoisonOp  # FORWARD
