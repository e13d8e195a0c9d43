"""Scratch: the LDS that an op borrows while it runs, and the accesses that it makes to it.

A `convert_layout` needs scratch when registers and lane shuffles cannot do its work. So do the ops
in which warps combine data: reductions, scans, gathers, histograms and atomics. The IR shows none
of this, so this package repeats Triton's decisions from the ops' layouts. Each `*_bytes`
function gives a size, for the allocator. Each `*_traffic` function gives a sequence of accesses
and barriers, for the cost model and the race check.

Read the files in this order:

1. `conversion`: how a `convert_layout` picks registers, shuffles or LDS (`plan_conversion`).
2. `swizzle`: how the layout of a conversion's scratch is chosen to avoid bank conflicts.
3. `collectives`: the other ops. A reduction is built from conversions.
4. `reduction_table`: the reduction of older releases, which is not.
"""

from gfxlds.scratch.collectives import (
    BROADCAST,
    gather_bytes,
    gather_traffic,
    histogram_bytes,
    histogram_traffic,
    reduction_bytes,
    reduction_traffic,
    replicated_result_bytes,
    scan_bytes,
    scan_traffic,
)
from gfxlds.scratch.conversion import (
    Conversion,
    ScratchAccess,
    ScratchSteps,
    Staging,
    conversion_traffic,
    plan_conversion,
)

__all__ = [
    "BROADCAST",
    "Conversion",
    "ScratchAccess",
    "ScratchSteps",
    "Staging",
    "conversion_traffic",
    "gather_bytes",
    "gather_traffic",
    "histogram_bytes",
    "histogram_traffic",
    "plan_conversion",
    "reduction_bytes",
    "reduction_traffic",
    "replicated_result_bytes",
    "scan_bytes",
    "scan_traffic",
]
