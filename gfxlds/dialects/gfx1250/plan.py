# ruff: noqa
from gfxlds.dialects.gfx1250.attributes import Choice  # FORWARD
from gfxlds.dialects.gfx1250.attributes import PlanAttr  # FORWARD
