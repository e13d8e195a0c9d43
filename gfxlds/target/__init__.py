"""The hardware, as data."""

from gfxlds.target.gfx1250 import GFX1250
from gfxlds.target.record import Banking, Evidence, Instruction, Target

__all__ = ["GFX1250", "Banking", "Evidence", "Instruction", "Target"]
