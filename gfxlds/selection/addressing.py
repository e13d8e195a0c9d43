"""Splitting a plan's addresses into a few VGPRs and many immediates.

An address is `base[partition] + pad(thread ^ constant)`, where `thread` comes from the lane and
warp ids. Bits of the constant that `thread` never sets can be added instead of XORed, and padded
on their own, so they become the instruction's `offset:`. Only the other bits cost a VGPR.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from gfxlds.layout import gf2
from gfxlds.layout.view import View
from gfxlds.selection.plan import Plan, thread_bits

if TYPE_CHECKING:
    from gfxlds.cost.traffic import Traffic


@dataclass(frozen=True, slots=True)
class AddressRegister:
    """A VGPR that holds the address of the thread's place ^ `flip`, plus `extra_bytes`."""

    flip: int
    extra_bytes: int


@dataclass(frozen=True, slots=True)
class Addressing:
    registers: tuple[AddressRegister, ...]
    issues: tuple[tuple[int, tuple[int, ...]], ...]
    """For each instruction, its address register and the byte offset of each of its addresses."""


def split_addresses(plan: Plan, origin: int | None = 0) -> Addressing:
    """`origin` is the subslice's, or None where the thread's place takes it in at run time."""
    access, instruction, layout = plan.access, plan.instruction, plan.addr_layout
    additive = _additive_bits(plan, access.origin_mask if origin is None else 0)
    places = [place ^ (origin or 0) for place in gf2.images(layout.columns("issue"))]
    offsets = [access.byte_offset(place & additive) for place in places]

    unit, per_issue = instruction.offset_unit_bytes, instruction.addresses
    reach = instruction.max_offset * unit
    registers: list[AddressRegister] = []
    newest: dict[tuple[int, int], int] = {}
    issues: dict[int, tuple[int, tuple[int, ...]]] = {}
    # Lowest offset first, so that each register serves all that it can reach.
    for first in sorted(range(0, len(places), per_issue), key=offsets.__getitem__):
        wanted = offsets[first : first + per_issue]
        flip, lowest = places[first] & ~additive, min(wanted)
        key = (flip, lowest % unit)
        if key not in newest or max(wanted) - registers[newest[key]].extra_bytes > reach:
            fits = key not in newest and max(wanted) - lowest % unit <= reach
            registers.append(AddressRegister(flip, lowest % unit if fits else lowest))
            newest[key] = len(registers) - 1
        extra = registers[newest[key]].extra_bytes
        issues[first] = (newest[key], tuple([offset - extra for offset in wanted]))
    return Addressing(tuple(registers), tuple([issues[first] for first in sorted(issues)]))


def traffic_of(plan: Plan, view: View) -> Traffic:
    """The byte addresses that the first workgroup's lanes issue, with immediates of any size."""
    import numpy as np

    from gfxlds.cost.traffic import Traffic

    access, layout = plan.access, plan.addr_layout
    additive = _additive_bits(plan, 0)
    issues = np.array(gf2.images(layout.columns("issue"))) ^ view.origin
    flips = np.array(sorted(set((issues & ~additive).tolist())))
    lanes, warps = (gf2.images(layout.columns(dim)) for dim in ("lane", "warp"))
    offsets, partitions = access.split((flips[:, None] ^ warps)[..., None] ^ lanes)
    held = np.array(view.bases_bytes)[partitions] + access.byte_offset(offsets)
    registers = flips.searchsorted(issues & ~additive)
    return Traffic(plan.instruction, held, registers, access.byte_offset(issues & additive))


def _additive_bits(plan: Plan, origin_mask: int) -> int:
    """The bits of an offset that no lane, warp, workgroup or run-time origin sets."""
    varying = origin_mask | thread_bits(plan.addr_layout)
    return (1 << plan.access.offset_bits) - 1 & ~varying
