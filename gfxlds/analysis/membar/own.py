# ruff: noqa
from gfxlds.analysis.membar.barriers import LOCAL_FENCE  # FORWARD
from gfxlds.analysis.membar.barriers import drains  # FORWARD
from gfxlds.analysis.membar.barriers import fences_of  # FORWARD
from gfxlds.analysis.membar.barriers import has_pingpong_barrier as meets_halfway  # FORWARD
