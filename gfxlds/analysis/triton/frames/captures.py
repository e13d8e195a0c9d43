# ruff: noqa
from gfxlds.analysis.triton.scratch import worker_warps  # FORWARD
