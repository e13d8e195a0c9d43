# ruff: noqa
from gfxlds.advice.tuning.legality import pointer_layouts  # FORWARD
