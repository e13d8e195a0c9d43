"""Placement of buffers in LDS, on plain records that know nothing of the IR."""

from gfxlds.planning.allocation.bounds import live_peak, lower_bound_bytes
from gfxlds.planning.allocation.problem import Buffer, ConcurrentRegion, Placement, Problem
from gfxlds.planning.allocation.search import tighten
from gfxlds.planning.allocation.two_stage import Slot, Step, place, trace
from gfxlds.planning.allocation.validator import InvalidPlacement, validate

Strand = ConcurrentRegion
"""Its released name."""

__all__ = [
    "Buffer",
    "ConcurrentRegion",
    "InvalidPlacement",
    "Placement",
    "Problem",
    "Slot",
    "Step",
    "Strand",
    "live_peak",
    "lower_bound_bytes",
    "place",
    "tighten",
    "trace",
    "validate",
]
