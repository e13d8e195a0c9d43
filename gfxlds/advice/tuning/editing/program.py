# ruff: noqa
from gfxlds.advice.tuning.editing.source import KernelSource as Program  # FORWARD
