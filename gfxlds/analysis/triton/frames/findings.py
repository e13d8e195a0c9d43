# ruff: noqa
from gfxlds.analysis.triton.frames.placement import headroom_remark as headroom  # FORWARD
from gfxlds.analysis.triton.frames.placement import placement_diagnostics as findings  # FORWARD
