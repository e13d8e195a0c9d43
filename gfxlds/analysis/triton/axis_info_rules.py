# ruff: noqa
from gfxlds.analysis.triton.attributes import integers_in as integers  # FORWARD
