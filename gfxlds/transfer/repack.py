# ruff: noqa
from gfxlds.selection.triton import plan_repack  # FORWARD
