"""The LDS that ops borrow while they run: how much, and how a convert_layout uses it."""

from gfxlds.scratch.collectives import (
    gather_bytes,
    histogram_bytes,
    reduction_bytes,
    replicated_result_bytes,
    scan_bytes,
)
from gfxlds.scratch.conversion import Conversion, Staging, plan_conversion

__all__ = [
    "Conversion",
    "Staging",
    "gather_bytes",
    "histogram_bytes",
    "plan_conversion",
    "reduction_bytes",
    "replicated_result_bytes",
    "scan_bytes",
]
