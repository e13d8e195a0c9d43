# ruff: noqa
from gfxlds.dialects.intrinsics import AssumeOp  # FORWARD
