# ruff: noqa
from gfxlds.dialects.intrinsics import GpuBarrierOp  # FORWARD
