# ruff: noqa
from gfxlds.target.record import FNUZ_FP8  # FORWARD
from gfxlds.target.record import OCP_FP8  # FORWARD
from gfxlds.target.record import FloatRules  # FORWARD
