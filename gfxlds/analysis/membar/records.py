# ruff: noqa
from gfxlds.analysis.membar.barriers import Barrier  # FORWARD
from gfxlds.analysis.membar.barriers import Barriers  # FORWARD
from gfxlds.analysis.membar.barriers import Hazard  # FORWARD
