"""Splitting a plan's addresses into a few VGPRs and many immediates.

An address is `base[partition] + pad(thread ^ constant)`, where `thread` comes from the lane and
warp ids. Bits of the constant that `thread` never sets can be added instead of XORed, and padded
on their own, so they become the instruction's `offset:`. Only the other bits cost a VGPR.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import TYPE_CHECKING

from msgspec import Struct

from gfxlds.layout import gf2
from gfxlds.layout.memdesc import View
from gfxlds.selection.plan import Plan, fits_offset, thread_bits
from gfxlds.target import Instruction, Target

if TYPE_CHECKING:
    from gfxlds.cost.model import Traffic


class AddressRegister(Struct, frozen=True):
    """A VGPR that holds a base address for DS instructions.

    To compute it, XOR the thread's element offset with `flip`, convert the result to a byte
    address, and add `extra_bytes`.
    """

    flip: int
    extra_bytes: int


class Addressing(Struct, frozen=True):
    """The address registers of a plan, and the register and immediates of each instruction."""

    registers: tuple[AddressRegister, ...]
    issues: tuple[tuple[int, tuple[int, ...]], ...]
    """For each instruction, the index of its address register and its immediates in bytes."""


def split_addresses(plan: Plan, origin: int | None = 0) -> Addressing:
    """Split a plan's addresses into address registers and immediate offsets.

    `origin` is the element offset at which the accessed subslice starts. If it is None, the start
    is known only at run time, and must be XORed into each thread's offset.
    """
    access, instruction = plan.access, plan.instruction
    additive = _additive_bits(plan, access.origin_mask if origin is None else 0)
    places = [place ^ (origin or 0) for place in gf2.images(plan.addr_layout.columns("issue"))]
    offsets = [access.byte_offset(place & additive) for place in places]

    unit = instruction.offset_unit_bytes
    max_immediate = instruction.max_offset * unit
    registers: list[AddressRegister] = []
    # Instructions can share a register only if they agree in the flip and in the remainder.
    latest: dict[tuple[int, int], int] = {}
    issues: dict[int, tuple[int, tuple[int, ...]]] = {}
    # Lowest offset first, so that each register serves all that it can reach.
    for first in sorted(range(0, len(places), instruction.addresses), key=offsets.__getitem__):
        wanted = offsets[first : first + instruction.addresses]
        flip = places[first] & ~additive
        remainder = min(wanted) % unit
        key = (flip, remainder)
        extra = registers[latest[key]].extra_bytes if key in latest else remainder
        is_out_of_reach = max(wanted) - extra > max_immediate
        if is_out_of_reach:
            extra = min(wanted)
        if is_out_of_reach or key not in latest:
            latest[key] = len(registers)
            registers.append(AddressRegister(flip, extra))
        issues[first] = (latest[key], tuple([offset - extra for offset in wanted]))
    return Addressing(tuple(registers), tuple([issues[first] for first in sorted(issues)]))


def traffic_of(plan: Plan, view: View) -> Traffic:
    """Return the LDS byte addresses that a plan accesses in `view`, for the cost model.

    Only the cluster's first workgroup is covered. Each address is a register value plus an
    immediate, which here may be larger than an instruction can encode.
    """
    # Imported late, so that compiling without pricing never loads numpy.
    import numpy as np

    from gfxlds.cost.model import Traffic

    access, layout = plan.access, plan.addr_layout
    additive = _additive_bits(plan, 0)
    issues = np.array(gf2.images(layout.columns("issue"))) ^ view.origin
    flips = np.array(sorted(set((issues & ~additive).tolist())))
    lanes, warps = (gf2.images(layout.columns(dim)) for dim in ("lane", "warp"))
    offsets, partitions = access.split((flips[:, None] ^ warps)[..., None] ^ lanes)
    register_values = np.array(view.bases_bytes)[partitions] + access.byte_offset(offsets)
    registers = flips.searchsorted(issues & ~additive)
    return Traffic(
        plan.instruction, register_values, registers, access.byte_offset(issues & additive)
    )


def _additive_bits(plan: Plan, origin_mask: int) -> int:
    """Return the mask of the offset bits that can go into an instruction's immediate.

    These bits depend on neither the lane, warp or workgroup id nor the run-time start of a subslice
    (`origin_mask`), so they can be added instead of XORed.
    """
    varying = origin_mask | thread_bits(plan.addr_layout)
    return ((1 << plan.access.offset_bits) - 1) & ~varying


def is_misaddressed(plan: Plan, target: Target) -> bool:
    """Return whether Triton computes wrong addresses for a plan.

    An older release adds the offset of each register that shares no bit with the threads' offsets,
    and XORs those of the others. The sum is wrong if the two kinds share a bit.
    """
    access, release = plan.access, target.triton
    if release.adds_only_disjoint_offsets:
        return False
    if access.padding and access.origin_mask and not release.transposes_padded_subslices:
        return False  # such a release adds nothing in a padded subslice
    additive = _additive_bits(plan, access.origin_mask)
    offsets = [access.split(place)[0] for place in plan.addr_layout.columns("issue")]
    added = gf2.support(offset for offset in offsets if not offset & ~additive)
    return any(offset & added for offset in offsets if offset & ~additive)


def likely_instructions(plan: Plan, origin: int | None, target: Target) -> Counter[str]:
    """Estimate the count of each mnemonic after LLVM fuses pairs into two-address instructions.

    Two accesses pair up if they share an address register and the offset fields span their
    distance. The real LLVM may also pair accesses of different ops, and leaves some unpaired.
    """
    single = plan.instruction
    forms = [form for form in target.instructions if _is_paired_form(form, single)]
    if not forms:
        return Counter({single.mnemonic: plan.count})
    by_register: defaultdict[int, list[int]] = defaultdict(list)
    for register, (offset_bytes,) in split_addresses(plan, origin).issues:
        by_register[register].append(offset_bytes)
    counts = Counter[str]()
    for offsets in by_register.values():
        offsets.sort(reverse=True)
        while offsets:
            first = offsets.pop()
            fitting = (form for form in forms if offsets and fits_offset(form, offsets[-1] - first))
            if pair := next(fitting, None):
                offsets.pop()
            counts[(pair or single).mnemonic] += 1
    return counts


def _is_paired_form(pair: Instruction, single: Instruction) -> bool:
    """Return whether `pair` is a two-address form of the plain instruction `single`."""
    is_alike = (pair.direction, pair.bytes) == (single.direction, single.bytes)
    return is_alike and (pair.addresses, single.addresses) == (2, 1) and not single.exchange
