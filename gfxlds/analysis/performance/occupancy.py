"""How many workgroups fit on one WGP or CU at a time."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from gfxlds.allocation.problem import align_up
from gfxlds.target import Target


@dataclass(frozen=True, slots=True)
class Occupancy:
    """The number of workgroups that fit on a WGP or CU, and the resource that limits it."""

    workgroups_per_wgp: int
    limited_by: Literal["lds", "warps", "registers"]
    """The resource that prevents one more workgroup from fitting.

    If LDS and another resource both prevent it, the other is named.
    """
    allocated_bytes: int
    """The workgroup's LDS, rounded up to whole allocation blocks."""
    bytes_over_next: int | None
    """The LDS bytes to save to fit one more workgroup, or None if LDS is not the limit."""


def occupancy(
    lds_bytes: int, warps: int, target: Target, vgprs: int = 0, waves_per_eu: int | None = None
) -> Occupancy:
    """Return how many workgroups fit on a WGP or CU, and what keeps out one more."""
    if waves_per_eu:  # LLVM pads the allocation, however few VGPRs are used
        vgprs = max(vgprs, vgpr_budget(warps, target, waves_per_eu))
    allocated_bytes = align_up(lds_bytes, target.allocation_block_bytes)
    by_warps = _workgroups_by_warps(warps, target)
    by_registers = workgroups_by_registers(vgprs, warps, target)
    if allocated_bytes * by_registers <= target.lds_bytes:
        limit = "registers" if by_registers < by_warps else "warps"
        return Occupancy(by_registers, limit, allocated_bytes, None)
    by_lds = target.lds_bytes // allocated_bytes
    return Occupancy(by_lds, "lds", allocated_bytes, lds_bytes - lds_room(by_lds + 1, target))


def heeded_waves_per_eu(requested: object, warps: int, target: Target) -> int | None:
    """Return Triton's `waves_per_eu` if LLVM heeds it.

    LLVM ignores a value below what one workgroup puts on a SIMD, or above the SIMD's wave slots.
    """
    possible = range(target.warps_per_simd(warps), target.max_warps // target.simds + 1)
    return requested if isinstance(requested, int) and requested in possible else None


def vgpr_budget(warps: int, target: Target, waves_per_eu: int | None = None) -> int:
    """Return the VGPRs that a wave can have before it spills."""
    return target.most_vgprs(waves_per_eu * target.simds if waves_per_eu else warps)


def waves_by_registers(vgprs: int, target: Target) -> int:
    """Return how many waves fit in one SIMD's registers if each uses `vgprs` VGPRs."""
    return target.vgprs // align_up(max(vgprs, 1), target.vgpr_block)


def workgroups_by_registers(vgprs: int, warps: int, target: Target) -> int:
    """Return how many workgroups the registers and the wave slots allow."""
    waves = waves_by_registers(vgprs, target)
    return min(max(target.simds * waves // max(warps, 1), 1), _workgroups_by_warps(warps, target))


def lds_room(workgroups: int, target: Target) -> int:
    """Return the most LDS bytes that a workgroup can use if `workgroups` of them must fit."""
    block_bytes = target.allocation_block_bytes
    return target.lds_bytes // max(workgroups, 1) // block_bytes * block_bytes


def _workgroups_by_warps(warps: int, target: Target) -> int:
    """Return how many workgroups fit in the wave slots of a WGP or CU.

    The target's `max_workgroups` also caps the number, except for workgroups of one warp.
    """
    return target.max_warps if warps <= 1 else min(target.max_workgroups, target.max_warps // warps)
