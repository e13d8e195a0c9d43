# ruff: noqa
from gfxlds.cost.model import Traffic  # FORWARD
