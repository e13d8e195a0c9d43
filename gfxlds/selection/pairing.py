"""What LLVM is likely to make of a plan: it fuses two narrow accesses into one of two addresses."""

from __future__ import annotations

from collections import Counter, defaultdict

from gfxlds.selection.addressing import split_addresses
from gfxlds.selection.plan import Plan
from gfxlds.target import Instruction, Target


def likely_instructions(plan: Plan, origin: int | None, target: Target) -> Counter[str]:
    """Two pair up if they share an address register, and the pair's fields span their distance.

    An estimate: LLVM may also pair across ops, and leaves some alone.
    """
    single = plan.instruction
    forms = [each for each in target.instructions if _is_pair_of(each, single)]
    if not forms:
        return Counter({single.mnemonic: plan.count})
    by_register: defaultdict[int, list[int]] = defaultdict(list)
    for register, (offset_bytes,) in split_addresses(plan, origin).issues:
        by_register[register].append(offset_bytes)
    found = Counter[str]()
    for offsets in by_register.values():
        offsets.sort(reverse=True)
        while offsets:
            first = offsets.pop()
            fitting = (each for each in forms if offsets and _spans(each, offsets[-1] - first))
            if pair := next(fitting, None):
                offsets.pop()
            found[(pair or single).mnemonic] += 1
    return found


def _is_pair_of(pair: Instruction, single: Instruction) -> bool:
    is_alike = (pair.direction, pair.bytes) == (single.direction, single.bytes)
    return is_alike and (pair.addresses, single.addresses) == (2, 1) and not single.exchange


def _spans(pair: Instruction, distance_bytes: int) -> bool:
    steps, rest = divmod(distance_bytes, pair.offset_unit_bytes)
    return not rest and steps <= pair.max_offset
