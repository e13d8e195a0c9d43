# ruff: noqa
from gfxlds.target.record import GFX12  # FORWARD
