# ruff: noqa
from gfxlds.selection.plan import distinct_registers  # FORWARD
from gfxlds.selection.plan import plan_with  # FORWARD
