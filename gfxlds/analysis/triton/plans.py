# ruff: noqa
from gfxlds.analysis.triton.events import scratch_plan  # FORWARD
from gfxlds.analysis.triton.events import triton_plan  # FORWARD
