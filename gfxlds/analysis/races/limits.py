# ruff: noqa
from gfxlds.analysis.races.check import arrays_of  # FORWARD
from gfxlds.analysis.races.check import copy_stores  # FORWARD
