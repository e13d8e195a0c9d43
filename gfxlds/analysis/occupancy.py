"""How many workgroups fit on one WGP or CU at a time."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from gfxlds.planning.allocation.problem import align_up
from gfxlds.target import Target


@dataclass(frozen=True, slots=True)
class Occupancy:
    workgroups_per_wgp: int
    limited_by: Literal["lds", "warps", "registers"]
    """Of two that tie, the one that less LDS would not lift."""
    allocated_bytes: int
    """The workgroup's LDS in whole allocation blocks."""
    bytes_over_next: int | None
    """How many bytes less would fit one more workgroup; None if LDS is not the limit."""


def occupancy(lds_bytes: int, warps: int, target: Target, vgprs: int = 0) -> Occupancy:
    allocated_bytes = align_up(lds_bytes, target.allocation_block_bytes)
    by_warps, by_registers = _by_warps(warps, target), workgroups_by_registers(vgprs, warps, target)
    if allocated_bytes * by_registers <= target.lds_bytes:
        limit = "registers" if by_registers < by_warps else "warps"
        return Occupancy(by_registers, limit, allocated_bytes, None)
    by_lds = target.lds_bytes // allocated_bytes
    return Occupancy(by_lds, "lds", allocated_bytes, lds_bytes - lds_room(by_lds + 1, target))


def workgroups_by_registers(vgprs: int, warps: int, target: Target) -> int:
    """Or by wave slots, if those allow fewer."""
    waves = target.vgprs // align_up(max(vgprs, 1), target.vgpr_block)
    return min(max(target.simds * waves // max(warps, 1), 1), _by_warps(warps, target))


def lds_room(workgroups: int, target: Target) -> int:
    """The most bytes that each of so many can have."""
    block_bytes = target.allocation_block_bytes
    return target.lds_bytes // max(workgroups, 1) // block_bytes * block_bytes


def _by_warps(warps: int, target: Target) -> int:
    """The limit on workgroups is for those of several warps."""
    return target.max_warps if warps <= 1 else min(target.max_workgroups, target.max_warps // warps)
