"""The whole pseudo-ISA. It is kept out of `__init__`, since a report needs only its attributes."""

from importlib import import_module

from gfxlds.dialects.definition import dialect
from gfxlds.dialects.gfx1250.attributes import NumberAttr, NumbersAttr, PlanAttr, SgprType, VgprType
from gfxlds.dialects.gfx1250.tdm import TileType

for _module in ("alu", "bridge", "direct", "ds", "lanes"):
    import_module(f"gfxlds.dialects.gfx1250.{_module}")  # which registers its ops

PSEUDO_ISA = dialect("gfx1250", VgprType, SgprType, NumberAttr, NumbersAttr, PlanAttr, TileType)
