"""How many workgroups fit on one WGP. Registers, which can lower the number, are not counted."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from gfxlds.planning.allocation.problem import align_up
from gfxlds.target import Target


@dataclass(frozen=True, slots=True)
class Occupancy:
    workgroups_per_wgp: int
    limited_by: Literal["lds", "warps"]
    allocated_bytes: int
    """The workgroup's LDS in whole allocation blocks."""
    bytes_over_next: int | None
    """How many bytes less would fit one more workgroup; None if LDS is not the limit."""


def occupancy(lds_bytes: int, warps: int, target: Target) -> Occupancy:
    block_bytes = target.allocation_block_bytes
    allocated_bytes = align_up(lds_bytes, block_bytes)
    # The limit on workgroups is for those of several warps.
    by_warps = (
        target.max_warps if warps <= 1 else min(target.max_workgroups, target.max_warps // warps)
    )
    if allocated_bytes * by_warps <= target.lds_bytes:
        return Occupancy(by_warps, "warps", allocated_bytes, None)
    by_lds = target.lds_bytes // allocated_bytes
    next_bytes = target.lds_bytes // (by_lds + 1) // block_bytes * block_bytes
    return Occupancy(by_lds, "lds", allocated_bytes, lds_bytes - next_bytes)
