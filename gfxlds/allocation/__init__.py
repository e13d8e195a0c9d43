"""Placement of buffers in LDS, on plain records that know nothing of the IR."""

from gfxlds.allocation.bounds import live_peak, lower_bound_bytes
from gfxlds.allocation.problem import Buffer, ConcurrentRegion, Placement, Problem
from gfxlds.allocation.search import tighten
from gfxlds.allocation.two_stage import Slot, Step, place, trace
from gfxlds.allocation.validator import InvalidPlacement, validate

__all__ = [
    "Buffer",
    "ConcurrentRegion",
    "InvalidPlacement",
    "Placement",
    "Problem",
    "Slot",
    "Step",
    "live_peak",
    "lower_bound_bytes",
    "place",
    "tighten",
    "trace",
    "validate",
]
