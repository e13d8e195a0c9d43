# ruff: noqa
from gfxlds.passes.lowering.driver import RULES  # FORWARD
