# ruff: noqa
from gfxlds.dialects.gfx1250.attributes import NumbersAttr  # FORWARD
from gfxlds.dialects.gfx1250.attributes import SgprType  # FORWARD
from gfxlds.dialects.gfx1250.attributes import VgprType  # FORWARD
from gfxlds.dialects.gfx1250.attributes import vgpr  # FORWARD
