"""Partition-aware allocation: giving each buffer an offset in LDS.

This package implements the allocator from Part II of AMD's article "A Deep Dive into LDS
Optimizations on AMD Instinct MI450 GPUs". It works on plain records and knows nothing of the IR.

Each buffer has a size and a lifetime. Two buffers may share bytes only if they are never live
together. A partitioned tensor adds one rule: it consists of several *siblings*, no two of which may
touch the same physical partition. `place` finds Triton's offsets in two stages:

1. Keep a list of free slots, each an offset and a span of time. Give the lowest slot to the largest
   buffer that can take it. If siblings rule out every candidate, raise the slot to a partition
   above those siblings.
2. The first stage can leave conflicts. Lift conflicting buffers above one another until none is
   left.

Here the first sibling straddles two partitions, which pushes the second into the third partition.
`tighten` searches for a placement that takes less LDS:

>>> problem = Problem((Buffer(56, 0, 2, 8), Buffer(16, 0, 2, 8, siblings=2)), partition_bytes=64)
>>> place(problem)
((0,), (56, 128))
>>> problem.height_bytes(tighten(problem, place(problem)))
88

Read the files in this order:

1. `problem`: the input and output records, and a lower bound on the LDS that they need.
2. `validator`: the rules, as a check that shares no logic with the allocators.
3. `two_stage`: Triton's algorithm.
4. `search`: the search for a tighter placement.
5. `bitsets`: the data structures that keep both allocators fast.
"""

from gfxlds.allocation.problem import (
    Buffer,
    ConcurrentRegion,
    Placement,
    Problem,
    live_peak,
    lower_bound_bytes,
)
from gfxlds.allocation.search import tighten
from gfxlds.allocation.two_stage import FreeSlot, PlacementStep, never_ends, place, trace
from gfxlds.allocation.validator import InvalidPlacement, validate

__all__ = [
    "Buffer",
    "ConcurrentRegion",
    "FreeSlot",
    "InvalidPlacement",
    "Placement",
    "PlacementStep",
    "Problem",
    "live_peak",
    "lower_bound_bytes",
    "never_ends",
    "place",
    "tighten",
    "trace",
    "validate",
]
